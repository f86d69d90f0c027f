//! Every figure about one table, from its manifest alone.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::clustering::total_depth;
use super::findings::{Finding, findings};
use super::{Skew, percent, ratio};
use crate::store::{ColumnId, Distribution, Run, Slice, Table};
use crate::types::TableName;

/// The `source` of the daemon's own tables.
pub const LOCAL_SOURCE: &str = "local";

/// A table's layout and skew. A figure that does not apply to the table, or that its source does not tell, is null.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TableFigures {
    /// `local` for the daemon's own tables.
    pub source: String,
    /// The table's schema.
    pub schema: String,
    /// The table's name.
    pub table: String,
    /// `EVEN`, `ALL`, `KEY(c)`, `AUTO(ALL)` and so on.
    pub diststyle: String,
    /// The distribution key's columns.
    pub distkey: Vec<String>,
    /// The sort key's columns.
    pub sortkey: Vec<String>,
    /// The hash family that places the key.
    pub hash: String,
    /// With deleted rows that are not yet vacuumed.
    pub rows: u64,
    /// The counts of rows are a planner's estimates.
    #[serde(default)]
    pub estimated: bool,
    /// Rows that are deleted but not yet vacuumed.
    pub deleted_rows: Option<u64>,
    /// As stored, after compression.
    pub bytes: Option<u64>,
    /// What a watched database calls each slice or partition. With none, slices are numbered from 0.
    #[serde(default)]
    pub slice_names: Vec<String>,
    /// The place in `slice_rows` of the slice that is furthest above its due.
    #[serde(skip)]
    pub(crate) fullest_slice: usize,
    /// Rows on each slice. An ALL table's are counted once, on slice 0. Empty if a source does not tell.
    pub slice_rows: Vec<u64>,
    /// Bytes on each slice, or empty likewise.
    pub slice_bytes: Vec<u64>,
    /// In the table's order.
    pub columns: Vec<ColumnFigures>,
    /// Rows on the fullest slice ÷ rows on the emptiest, for KEY tables; 100 if a slice is empty.
    pub skew_rows: Option<f64>,
    /// The same ratio among the slices that hold rows.
    pub skew_rows_nonempty: Option<f64>,
    /// Rows on the fullest slice ÷ the mean: how much longer the slowest slice takes.
    pub max_mean: Option<f64>,
    /// Slices with no rows.
    pub empty_slices: Option<u32>,
    /// Teradata's: 100 × (1 − mean ÷ max) of bytes.
    pub skew_factor: Option<f64>,
    /// Greenplum's: 100 × sample standard deviation ÷ mean of rows.
    pub skew_coefficient: Option<f64>,
    /// Greenplum's: 1 − mean ÷ max of rows.
    pub idle_fraction: Option<f64>,
    /// Spark's: the largest slice's bytes ÷ the median's.
    pub max_median: Option<f64>,
    /// Bytes of the largest column outside the sort key ÷ bytes of the first sort column.
    pub skew_sortkey1: Option<f64>,
    /// Percent of rows outside the sorted region.
    pub unsorted: Option<f64>,
    /// About how many pages of each slice a lookup on the first sort column reads; 1 or 2 when sorted.
    pub clustering_depth: Option<f64>,
    /// Percent of those pages that VACUUM would spare it.
    pub vacuum_sort_benefit: Option<f64>,
    /// Percent of rows changed since ANALYZE, at most 100.
    pub stats_off: Option<f64>,
    /// What is wrong, worst first.
    pub findings: Vec<Finding>,
}

/// One column's share of a table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ColumnFigures {
    /// The column's name.
    pub name: String,
    /// Its SQL type.
    #[serde(rename = "type")]
    pub column_type: String,
    /// As stored, after compression.
    pub bytes: u64,
}

impl TableFigures {
    pub(crate) fn of(table: &Table) -> Self {
        let definition = &table.definition;
        let names = |ids| definition.names(ids).into_iter().map(str::to_owned).collect_vec();
        let columns = definition.columns.iter().map(|column| ColumnFigures {
            name: column.name().to_owned(),
            column_type: column.column.column_type.to_string(),
            bytes: table.runs().filter_map(|run| run.columns.get(&column.id)).map(|stored| stored.bytes).sum(),
        });
        let (rows, visible_rows) = (table.rows(), table.visible_rows());
        let mut figures = Self {
            source: LOCAL_SOURCE.into(),
            schema: definition.name.schema.clone(),
            table: definition.name.table.clone(),
            diststyle: definition.diststyle(),
            distkey: names(definition.distribution_key()),
            sortkey: names(&definition.sort_key),
            hash: definition.hash.to_string(),
            rows,
            deleted_rows: Some(rows - visible_rows),
            bytes: Some(table.bytes()),
            slice_rows: table.slices.iter().map(|slice| slice.rows()).collect(),
            slice_bytes: table.slices.iter().map(|slice| slice.bytes()).collect(),
            columns: columns.collect(),
            stats_off: percent(table.rows_changed_since_analyze.min(rows), rows),
            ..Self::default()
        };
        if definition.distribution != Distribution::All {
            let (rows, bytes) = (figures.slice_rows.clone(), figures.slice_bytes.clone());
            figures = figures.with_slice_skew(&rows, &bytes);
        }
        if let Some(&first) = definition.sort_key.first() {
            figures.add_sort_skew(table, first);
        }
        figures.with_findings()
    }

    pub(crate) fn with_findings(self) -> Self {
        Self { findings: findings(&self), ..self }
    }

    /// From counts that would all be equal without skew. A `skew_rows` that the source gave stays.
    pub(crate) fn with_slice_skew(mut self, rows: &[u64], bytes: &[u64]) -> Self {
        self.fullest_slice = rows.iter().position_min_by_key(|&&rows| std::cmp::Reverse(rows)).unwrap_or(0);
        let (rows, bytes) = (Skew::of(rows), Skew::of(bytes));
        let keyed = rows.filter(|_| !self.distkey.is_empty());
        self.skew_rows = self.skew_rows.or(keyed.map(|skew| skew.skew_rows));
        self.skew_rows_nonempty = keyed.map(|skew| skew.among_used);
        self.max_mean = rows.map(|skew| skew.max_mean);
        self.empty_slices = rows.map(|skew| skew.empty_slices);
        self.skew_coefficient = rows.map(|skew| skew.skew_coefficient);
        self.idle_fraction = rows.map(|skew| skew.idle_fraction);
        self.skew_factor = bytes.map(|skew| skew.skew_factor);
        self.max_median = bytes.and_then(|skew| skew.max_median);
        self
    }

    fn add_sort_skew(&mut self, table: &Table, first: ColumnId) {
        let largest_other =
            self.columns.iter().filter(|column| !self.sortkey.contains(&column.name)).map(|c| c.bytes).max();
        let first_bytes = self.columns.iter().find(|column| column.name == self.sortkey[0]).map(|column| column.bytes);
        self.skew_sortkey1 = largest_other.zip(first_bytes).and_then(|(other, first)| ratio(other, first));
        self.unsorted =
            percent(self.rows - table.slices.iter().map(|slice| slice.sorted_rows()).sum::<u64>(), self.rows);
        let depth = |counted: fn(&Run) -> bool| {
            let of_slice = |slice: &Slice| {
                let pages = slice.runs.iter().filter(|run| counted(run)).filter_map(|run| run.columns.get(&first));
                let ranges = pages.flat_map(|column| &column.pages).filter_map(|page| page.bounds.as_ref());
                let ranges = ranges.map(|(low, high)| (low, high)).collect_vec();
                (total_depth(&ranges), ranges.len() as u64)
            };
            let (total, pages) =
                table.slices.iter().map(|slice| of_slice(slice)).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
            ratio(total, pages)
        };
        self.clustering_depth = depth(|_| true);
        // Sorted, the whole table would be about as deep as its sorted region is now.
        self.vacuum_sort_benefit = self.clustering_depth.map(|now| {
            let after = if self.unsorted == Some(0.0) { now } else { depth(|run| run.sorted).unwrap_or(1.0).min(now) };
            (10_000.0 * (1.0 - after / now)).round() / 100.0
        });
    }

    pub(crate) fn is_local(&self) -> bool {
        self.source == LOCAL_SOURCE
    }

    /// Its name, after its source's unless that is the local store.
    pub(crate) fn title(&self) -> String {
        if self.is_local() { self.name().to_string() } else { format!("{}: {}", self.source, self.name()) }
    }

    /// For a table that has no `max_mean`.
    pub(crate) fn why_no_slices(&self) -> &'static str {
        match self.diststyle.as_str() {
            _ if self.rows == 0 => "The table is empty.",
            "ALL" | "AUTO(ALL)" => "Every slice has every row, so there is no row skew.",
            _ => "Its source does not tell the rows on each slice.",
        }
    }

    pub(crate) fn slice_name(&self, slice: usize) -> String {
        self.slice_names.get(slice).cloned().unwrap_or_else(|| slice.to_string())
    }

    pub(crate) fn name(&self) -> TableName {
        TableName::new(&self.schema, &self.table)
    }
}

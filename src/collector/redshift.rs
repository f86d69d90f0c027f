//! A Redshift database: its own figures from `svv_table_info`, and rows per slice from the STV tables if it allows.

use async_trait::async_trait;
use itertools::Itertools;

use super::{Link, Reading, Row, Source, SourceConfig};
use crate::diagnostics::TableFigures;
use crate::error::Result;

/// It lists no empty table. A size is in blocks of 1 MB, and `tbl_rows` includes deleted rows.
const TABLES: &str = r#"SELECT table_id, "schema", "table", diststyle, sortkey1, size, tbl_rows, estimated_visible_rows,
    skew_rows, skew_sortkey1, unsorted, stats_off, vacuum_sort_benefit FROM svv_table_info"#;

/// The join leaves out the leader's slice, and the test those of type C, which compute and hold no rows.
/// `stv_tbl_perm` covers every database of the cluster.
const SLICES: &str = r#"SELECT p.id, p.slice, p."rows" FROM stv_tbl_perm p JOIN stv_slices s ON s.slice = p.slice
    WHERE s."type" <> 'C' AND p.id IN (SELECT CAST(table_id AS integer) FROM svv_table_info) ORDER BY 1, 2"#;

pub struct Redshift(pub SourceConfig);

#[async_trait]
impl Source for Redshift {
    fn name(&self) -> &str {
        &self.0.name
    }

    async fn read(&self) -> Result<Reading> {
        let link = Link::open(&self.0).await?;
        let tables = link.rows(TABLES).await?;
        let slices = link.rows_or_refusal(SLICES).await?;
        link.close().await?;
        let unknown = match &slices {
            Err(refusal) => Some(refusal.as_str()),
            Ok(slices) => (slices.is_empty() && !tables.is_empty()).then_some("it shows no rows"),
        };
        let note = |why| {
            format!(
                "Rows per slice are unknown, because stv_tbl_perm cannot be read ({why}). Only a superuser may read \
                 it, and only on a provisioned cluster in one zone. The figures are those of svv_table_info."
            )
        };
        let slices_of = slices.iter().flatten().into_group_map_by(|slice| slice.name(0));
        let tables = tables.iter().filter(|table| !table.name(1).starts_with("pg_temp"));
        let figures = tables.map(|table| self.figures(table, slices_of.get(table.name(0)).map_or(&[], Vec::as_slice)));
        Ok(Reading { tables: figures.collect(), notes: unknown.map(note).into_iter().collect() })
    }

    /// A user may be allowed to read a table, and not the view that describes it.
    async fn layouts(&self) -> Result<Vec<TableFigures>> {
        let link = Link::open(&self.0).await?;
        let is_allowed = link.rows_or_refusal("SELECT table_id FROM svv_table_info LIMIT 0").await?.is_ok();
        link.close().await?;
        Ok(if is_allowed { self.read().await?.tables } else { Vec::new() })
    }
}

impl Redshift {
    fn figures(&self, table: &Row, slices: &[&Row]) -> TableFigures {
        let (diststyle, rows) = (table.name(3), table.number::<u64>(6).unwrap_or(0));
        let (style, sort) = (inside("AUTO", diststyle).unwrap_or(diststyle), table.name(4));
        let sortkey = inside("AUTO", sort).map_or(Some(sort), |automatic| inside("SORTKEY", automatic));
        // Every node has all of an ALL table, so its slices say nothing of skew.
        let slices = if style == "ALL" { &[] } else { slices };
        let slice_rows = slices.iter().map(|slice| slice.number(2).unwrap_or(0)).collect_vec();
        let known = TableFigures {
            source: self.0.name.clone(),
            schema: table.name(1).into(),
            table: table.name(2).into(),
            diststyle: diststyle.into(),
            distkey: inside("KEY", style).map(str::to_owned).into_iter().collect(),
            sortkey: sortkey.filter(|key| !key.is_empty()).map(str::to_owned).into_iter().collect(),
            hash: "redshift".into(),
            rows,
            deleted_rows: table.number(7).map(|visible| rows.saturating_sub(visible)),
            bytes: table.number::<u64>(5).map(|blocks| blocks << 20),
            slice_names: slices.iter().map(|slice| slice.name(1).into()).collect(),
            slice_rows: slice_rows.clone(),
            skew_rows: table.number(8),
            skew_sortkey1: table.number(9),
            unsorted: table.number(10),
            stats_off: table.number(11),
            vacuum_sort_benefit: table.number(12),
            ..TableFigures::default()
        };
        known.with_slice_skew(&slice_rows, &[]).with_findings()
    }
}

/// The `x` of `word(x)`.
fn inside<'a>(word: &str, text: &'a str) -> Option<&'a str> {
    text.strip_prefix(word)?.strip_prefix('(')?.strip_suffix(')')
}

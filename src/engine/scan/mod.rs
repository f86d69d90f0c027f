//! Reads a stored table for a query: which zones, which rows of them, and which columns.

mod best;
mod bounds;
mod draw;
mod exec;
mod join_keys;
mod provider;
mod reader;
mod sample;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::new_null_array;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::ColumnStatistics;
use datafusion::common::stats::Precision;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use self::bounds::Test;
pub use self::draw::{Drawn, draw};
pub use self::exec::{ScanExec, in_parallel};
pub use self::join_keys::{Gathered, JoinKeys};
pub use self::provider::{Access, Hidden, StoredTable};
pub use self::reader::Bound;
use crate::error::Result;
use crate::store::{Run, Table};
use crate::types::Value;

/// Past this many values of a key, nearly every slice has one.
const KEY_VALUES_MAX: usize = 1024;

/// The rows of a run that its pages hold together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Zone {
    pub slice: u32,
    run: u32,
    number: u32,
}

impl Zone {
    fn run(self, table: &Table) -> &Run {
        &table.slices[self.slice as usize].runs[self.run as usize]
    }
}

/// A row to fetch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pick {
    zone: Zone,
    position: u32,
    sample: u8,
}

#[derive(Debug)]
struct Conjunct {
    condition: Bound,
    test: Test,
}

/// One reading of a table.
#[derive(Debug)]
pub struct Scan {
    source: StoredTable,
    /// Positions in the source's schema.
    projection: Vec<usize>,
    schema: SchemaRef,
    conjuncts: Vec<Conjunct>,
    limit: Option<usize>,
}

impl Scan {
    pub fn new(
        source: &StoredTable,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Self> {
        let projection = projection.cloned().unwrap_or_else(|| (0..source.schema.fields().len()).collect());
        let conjunct = |filter| {
            let condition = Bound::new(filter, &source.schema)?;
            Ok(Conjunct { test: Test::of(&condition.expr, &source.table.definition), condition })
        };
        let conjuncts = filters.iter().flat_map(split_conjunction).map(conjunct).collect::<Result<_>>()?;
        Ok(Self {
            schema: Arc::new(source.schema.project(&projection)?),
            source: source.clone(),
            projection,
            conjuncts,
            limit,
        })
    }

    fn table(&self) -> &Table {
        &self.source.table
    }

    /// The only slices that can hold matching rows, if the filters fix the distribution key.
    pub fn key_slices(&self) -> Option<Vec<u32>> {
        let definition = &self.table().definition;
        let values_of =
            |&column| self.conjuncts.iter().filter_map(|conjunct| conjunct.test.values_of(column)).min_by_key(Vec::len);
        let values: Vec<Vec<Option<ScalarValue>>> =
            definition.distribution_key().iter().map(values_of).collect::<Option<_>>()?;
        let combinations = values.iter().try_fold(1_usize, |count, values| count.checked_mul(values.len()))?;
        if values.is_empty() || combinations > KEY_VALUES_MAX {
            return None;
        }
        let (mut key, mut repeat) = (Vec::new(), 1);
        for (values, at) in values.iter().zip(definition.positions(definition.distribution_key())) {
            let null =
                ScalarValue::try_from_array(&new_null_array(self.source.schema.field(at).data_type(), 1), 0).ok()?;
            let distinct =
                ScalarValue::iter_to_array(values.iter().map(|value| value.clone().unwrap_or(null.clone()))).ok()?;
            let picks = (0..combinations).map(|combination| (combination / repeat % values.len()) as u32);
            key.push(take(&distinct, &picks.collect::<arrow::array::UInt32Array>(), None).ok()?);
            repeat *= values.len();
        }
        Some(definition.place_key(&key).ok()?.into_iter().sorted_unstable().dedup().collect())
    }

    /// The zones that may hold matching rows, slice by slice. With a limit and no filter, only as many as it needs.
    pub fn zones(&self) -> Vec<Zone> {
        let (table, key_slices) = (self.table(), self.key_slices());
        let mut slices = key_slices.clone().unwrap_or_else(|| (0..table.slices.len() as u32).collect());
        slices.retain(|&slice| self.source.reads_slice(slice) && !table.slices[slice as usize].runs.is_empty());
        if let Some(start) = self.source.first_slice_seed.filter(|_| self.limit.is_some() && !slices.is_empty()) {
            let start = start as usize % slices.len();
            slices.rotate_left(start);
        }
        let mut wanted = self.limit.filter(|_| self.conjuncts.is_empty()).map_or(u64::MAX, |limit| limit as u64);
        let (mut zones, mut pruned) = (Vec::new(), key_slices.is_some());
        for slice in slices {
            for (at, run) in (0..).zip(&table.slices[slice as usize].runs) {
                for number in 0..run.zone_count() {
                    let visible = run.visible_rows_in_zone(number);
                    if wanted == 0 {
                        return zones;
                    } else if !self.conjuncts.iter().all(|conjunct| conjunct.test.on(run, number).possible) {
                        pruned = true;
                    } else if visible > 0 {
                        zones.push(Zone { slice, run: at, number: number as u32 });
                        wanted = wanted.saturating_sub(visible);
                    }
                }
            }
        }
        self.source.counters.pruned.fetch_or(pruned, Relaxed);
        zones
    }

    fn visible_rows(&self, zones: &[Zone]) -> u64 {
        zones.iter().map(|zone| zone.run(self.table()).visible_rows_in_zone(zone.number as usize)).sum()
    }

    /// The least and greatest value of each integer column. From them DataFusion estimates a join's rows, and so
    /// chooses which side of the next join to hash.
    fn column_ranges(&self, zones: &[Zone]) -> Vec<ColumnStatistics> {
        let range = |&at: &usize| {
            let column =
                self.table().definition.columns.get(at).filter(|of| of.column.column_type.arrow().is_integer())?;
            let pages = zones.iter().filter_map(|zone| zone.run(self.table()).page(column.id, zone.number as usize));
            let bounds = pages.filter_map(|page| page.bounds.as_ref()).flat_map(|(low, high)| [low, high]);
            let (&Value::Integer(low), &Value::Integer(high)) = bounds.minmax().into_option()? else { return None };
            let typed = |value| ScalarValue::from(value).cast_to(&column.column.column_type.arrow()).ok();
            let (min_value, max_value) = (Precision::Inexact(typed(low)?), Precision::Inexact(typed(high)?));
            Some(ColumnStatistics { min_value, max_value, ..ColumnStatistics::new_unknown() })
        };
        self.projection.iter().map(|at| range(at).unwrap_or_default()).collect()
    }

    /// About how many rows pass the filters, from trying them on a few zones.
    pub fn estimate_rows(mut self) -> u64 {
        const TRIALS: usize = 3;
        self.source.counters = Arc::new(super::tracker::ScanCounters::new(self.table()));
        let zones = self.zones();
        let rows = self.visible_rows(&zones);
        if self.conjuncts.is_empty() || rows == 0 {
            return rows;
        }
        let trials = (0..TRIALS).map(|trial| zones[(2 * trial + 1) * zones.len() / (2 * TRIALS)]).dedup().collect_vec();
        let passed: usize = trials.iter().map(|&zone| self.select(zone).map_or(0, |rows| rows.count())).sum();
        (rows as f64 * (passed as f64).max(0.5) / self.visible_rows(&trials) as f64).ceil() as u64
    }
}

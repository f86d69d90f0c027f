//! Decodes one zone. Each filter sees only the rows that passed the one before, and other columns come last.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::*;
use arrow::compute::{FilterBuilder, prep_null_mask_filter};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use itertools::Itertools;

use super::{Hidden, Pick, Scan, Zone};
use crate::engine::tracker::Work;
use crate::error::Result;
use crate::store::{Rows, Run};

/// An expression over some of a table's columns.
#[derive(Debug)]
pub struct Bound {
    pub expr: Arc<dyn PhysicalExpr>,
    /// Positions in the table's schema.
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl Bound {
    pub fn new(expr: &Expr, table: &Schema) -> Result<Self> {
        let columns: Vec<usize> = expr.column_refs().iter().map(|column| table.index_of(&column.name)).try_collect()?;
        let columns = columns.into_iter().sorted_unstable().dedup().collect_vec();
        let schema = Arc::new(table.project(&columns)?);
        let (expr, input) = (unnormalize_col(expr.clone()), DFSchema::try_from(schema.clone())?);
        let expr = create_physical_expr(&expr, &input, &ExecutionProps::new(), &PhysicalPlanningContext::default())?;
        Ok(Self { expr, columns, schema })
    }

    /// The rows for which a condition is true. They have all the table's columns.
    pub fn filter(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let passes = self.expr.evaluate(&rows.project(&self.columns)?)?.into_array(rows.num_rows())?;
        Ok(arrow::compute::filter_record_batch(rows, datafusion::common::cast::as_boolean_array(&passes)?)?)
    }
}

/// Some rows of a zone, and the columns decoded for them so far. Its work is counted when it is dropped.
pub struct Selection<'a> {
    scan: &'a Scan,
    zone: Zone,
    run: &'a Run,
    /// `None` is every row.
    positions: Option<Vec<u32>>,
    decoded: Vec<(usize, ArrayRef)>,
    pub work: Work,
    started: Instant,
}

impl Scan {
    /// The visible rows of a zone that pass the filters.
    pub(super) fn select(&self, zone: Zone) -> Result<Selection<'_>> {
        let (run, number) = (zone.run(self.table()), zone.number as usize);
        let (positions, started) = (run.visible_in_zone(number), Instant::now());
        let mut selection =
            Selection { scan: self, zone, run, positions, decoded: Vec::new(), work: Work::default(), started };
        selection.work.rows_in = selection.count() as u64;
        selection.work.rows_deleted = run.zone_span(number).len() as u64 - selection.work.rows_in;
        for conjunct in &self.conjuncts {
            if selection.count() > 0 && !conjunct.test.on(run, number).certain {
                let passed = selection.evaluate(&conjunct.condition)?;
                selection.keep(arrow::compute::cast(&passed, &arrow::datatypes::DataType::Boolean)?.as_boolean())?;
            }
        }
        Ok(selection)
    }

    /// Decodes just these rows, which are in order of their zones. `fresh` says that no filter has seen them.
    pub(super) fn fetch(&self, picks: &[Pick], fresh: bool) -> Result<RecordBatch> {
        let (started, positions) = (Instant::now(), picks.iter().map(|pick| pick.position).collect_vec());
        let (by_zone, mut rest) = (picks.chunk_by(|a, b| a.zone == b.zone).collect_vec(), positions.as_slice());
        let zones = by_zone.iter().filter_map(|picks| {
            Some((picks[0].zone.run(self.table()), picks[0].zone.number as usize, rest.split_off(..picks.len())?))
        });
        let (zones, source) = (zones.collect_vec(), &self.source);
        let column = |&column: &usize| -> Result<ArrayRef> {
            Ok(match self.hidden(column) {
                Some(Hidden::SampleId) => {
                    Arc::new(picks.iter().map(|pick| i32::from(pick.sample)).collect::<Int32Array>())
                }
                Some(Hidden::Slice) => {
                    Arc::new(picks.iter().map(|pick| pick.zone.slice as i32).collect::<Int32Array>())
                }
                Some(Hidden::RowId) => {
                    let ids = zones.iter().flat_map(|&(run, zone, rows)| row_ids(run, zone, rows.iter().copied()));
                    Arc::new(ids.collect::<UInt64Array>())
                }
                None => {
                    source.counters.decoded(column, picks.len());
                    source.snapshot.gather(&source.table.definition.columns[column], &zones)?
                }
            })
        };
        let columns = self.projection.iter().map(column).try_collect()?;
        let row_time = started.elapsed() / picks.len() as u32;
        for of_slice in picks.chunk_by(|a, b| a.zone.slice == b.zone.slice) {
            let (rows, run) = (of_slice.len() as u64, of_slice[0].zone.run(self.table()));
            let stored = self.projection.iter().filter_map(|&at| source.table.definition.columns.get(at));
            let run_bytes: u64 = stored.filter_map(|column| run.columns.get(&column.id)).map(|pages| pages.bytes).sum();
            let work = Work {
                rows_in: if fresh { rows } else { 0 },
                rows_out: rows,
                rows_deleted: 0,
                bytes: run_bytes * rows / u64::from(run.rows),
                time: row_time * rows as u32,
            };
            source.counters.worked(of_slice[0].zone.slice, work);
        }
        batch(&self.schema, columns, picks.len())
    }

    fn hidden(&self, column: usize) -> Option<Hidden> {
        Hidden::ALL.get(column.checked_sub(self.table().definition.columns.len())?).copied()
    }
}

fn row_ids(run: &Run, zone: usize, positions: impl Iterator<Item = u32>) -> impl Iterator<Item = u64> {
    let ids = run.zone_row_ids(zone).collect_vec();
    positions.map(move |position| ids[position as usize])
}

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

impl Selection<'_> {
    pub fn count(&self) -> usize {
        self.positions.as_ref().map_or_else(|| self.run.zone_span(self.zone.number as usize).len(), Vec::len)
    }

    /// The position in the zone of each selected row.
    pub fn positions(&self) -> impl Iterator<Item = u32> {
        (0..self.count()).map(|row| self.positions.as_ref().map_or(row as u32, |positions| positions[row]))
    }

    pub fn keep(&mut self, mask: &BooleanArray) -> Result<()> {
        let mask = if mask.null_count() > 0 { prep_null_mask_filter(mask) } else { mask.clone() };
        if mask.true_count() == mask.len() {
            return Ok(());
        }
        let kept = mask.values().set_indices_u32();
        self.positions = Some(match &self.positions {
            None => kept.collect(),
            Some(positions) => kept.map(|row| positions[row as usize]).collect(),
        });
        let filter = FilterBuilder::new(&mask).build();
        self.decoded.iter_mut().try_for_each(|(_, values)| filter.filter(values).map(|kept| *values = kept))?;
        Ok(())
    }

    pub fn truncate(&mut self, rows: usize) {
        if rows < self.count() {
            self.positions = Some(self.positions().take(rows).collect());
            self.decoded.iter_mut().for_each(|(_, values)| *values = values.slice(0, rows));
        }
    }

    pub fn evaluate(&mut self, bound: &Bound) -> Result<ArrayRef> {
        let columns = bound.columns.iter().map(|&column| self.column(column)).try_collect()?;
        Ok(bound.expr.evaluate(&batch(&bound.schema, columns, self.count())?)?.into_array(self.count())?)
    }

    /// The scan's output columns.
    pub fn into_batch(mut self) -> Result<RecordBatch> {
        let columns = self.scan.projection.iter().map(|&column| self.column(column)).try_collect()?;
        self.work.rows_out += self.count() as u64;
        batch(&self.scan.schema, columns, self.count())
    }

    pub fn column(&mut self, column: usize) -> Result<ArrayRef> {
        if let Some((_, values)) = self.decoded.iter().find(|(known, _)| *known == column) {
            return Ok(values.clone());
        }
        let values = self.decode(column)?;
        self.decoded.push((column, values.clone()));
        Ok(values)
    }

    fn decode(&mut self, column: usize) -> Result<ArrayRef> {
        let (source, zone, count) = (&self.scan.source, self.zone.number as usize, self.count());
        Ok(match self.scan.hidden(column) {
            Some(Hidden::Slice) => Arc::new(Int32Array::from_value(self.zone.slice as i32, count)),
            Some(Hidden::SampleId) => Arc::new(Int32Array::new_null(count)),
            Some(Hidden::RowId) => Arc::new(UInt64Array::from_iter_values(row_ids(self.run, zone, self.positions()))),
            None => {
                let definition = &source.table.definition.columns[column];
                let page_bytes = self.run.page(definition.id, zone).map_or(0, |page| u64::from(page.extent.length));
                self.work.bytes += page_bytes * count as u64 / self.run.zone_span(zone).len() as u64;
                source.counters.decoded(column, count);
                source.snapshot.read(
                    self.run,
                    zone,
                    definition,
                    self.positions.as_deref().map_or(Rows::All, Rows::At),
                )?
            }
        })
    }
}

impl Drop for Selection<'_> {
    fn drop(&mut self) {
        self.scan.source.counters.worked(self.zone.slice, Work { time: self.started.elapsed(), ..self.work });
    }
}

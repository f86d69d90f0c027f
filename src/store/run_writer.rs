//! Turns one slice's rows into runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, partition, take_record_batch};
use arrow::datatypes::UInt64Type;
use itertools::Itertools;
use roaring::RoaringBitmap;

use super::order::stored_order;
use super::page::{Effort, Encoder};
use super::run::{RunColumn, RunContents};
use super::{PAGE_ROWS, Page, PageSink, Run, TableDefinition};
use crate::error::Result;
use crate::types::Value;

/// A run's positions are 32 bits wide.
const RUN_ROWS_MAX: u32 = 1 << 31;

/// The column that may follow a table's own in the writer's input: whether each row is deleted.
pub const DELETED_COLUMN: &str = "\u{1f}deleted";
/// Likewise: the ids that the rows keep. Without it they get new ones.
pub(super) const ROW_ID_COLUMN: &str = "\u{1f}row_id";

/// Takes rows in the table's order, and starts a new run with each partition.
pub struct RunWriter {
    sink: PageSink,
    table: Arc<TableDefinition>,
    encoders: Vec<Encoder>,
    /// Rows of the open run that do not fill a zone yet.
    pending: Vec<RecordBatch>,
    open: Option<(RunContents, RoaringBitmap)>,
    runs: Vec<Run>,
}

impl RunWriter {
    pub fn new(sink: PageSink, table: Arc<TableDefinition>) -> Self {
        let effort = |column| if table.is_raw(column) { Effort::Raw } else { Effort::Full };
        let encoders = table.columns.iter().map(effort).map(Encoder::new).collect();
        Self { sink, table, encoders, pending: Vec::new(), open: None, runs: Vec::new() }
    }

    /// Sorts the rows and writes them as runs of their own.
    pub fn sort_and_push(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(order) = stored_order(&self.table, batch)? else { return self.push(batch) };
        for zone in order.values().chunks(PAGE_ROWS) {
            self.push(&take_record_batch(batch, &UInt32Array::from(zone.to_vec()))?)?;
        }
        self.close_run()
    }

    /// Adds rows that are in order, and that follow those pushed before.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let positions = self.table.partition_positions();
        let columns = positions.iter().map(|&at| batch.column(at).clone()).collect_vec();
        let mut spans = if columns.is_empty() { vec![0..batch.num_rows(); 1] } else { partition(&columns)?.ranges() };
        spans.retain(|span| !span.is_empty());
        for span in spans {
            let partition = values_at(batch, &positions, span.start);
            if self.open.as_ref().is_some_and(|(run, _)| run.partition != partition || run.rows >= RUN_ROWS_MAX) {
                self.close_run()?;
            }
            let first_key = || values_at(batch, &self.table.positions(&self.table.sort_key), span.start);
            self.open.get_or_insert_with(|| {
                let (row_ids, last_key, columns) = (Vec::new(), Vec::new(), BTreeMap::new());
                let run = RunContents { id: 0, rows: 0, row_ids, partition, first_key: first_key(), last_key, columns };
                (run, RoaringBitmap::new())
            });
            let mut rest = batch.slice(span.start, span.len());
            while rest.num_rows() > 0 {
                let room = PAGE_ROWS - self.pending.iter().map(RecordBatch::num_rows).sum::<usize>();
                let taken = room.min(rest.num_rows());
                self.pending.push(rest.slice(0, taken));
                rest = rest.slice(taken, rest.num_rows() - taken);
                if taken == room {
                    self.write_zone()?;
                }
            }
        }
        Ok(())
    }

    fn write_zone(&mut self) -> Result<()> {
        let (Some((run, deleted)), Some(first)) = (&mut self.open, self.pending.first()) else { return Ok(()) };
        let zone =
            if self.pending.len() == 1 { first.clone() } else { concat_batches(first.schema_ref(), &self.pending)? };
        self.pending.clear();
        for ((column, encoder), values) in self.table.columns.iter().zip(&mut self.encoders).zip(zone.columns()) {
            let extent = self.sink.append(&encoder.encode(values)?)?;
            let stored: &mut RunColumn = run.columns.entry(column.id).or_default();
            stored.bytes += u64::from(extent.length);
            stored.pages.push(Page::new(extent, values));
        }
        if let Some(marks) = zone.column_by_name(DELETED_COLUMN) {
            deleted.extend(marks.as_boolean().values().set_indices_u32().map(|row| run.rows + row));
        }
        for &id in zone.column_by_name(ROW_ID_COLUMN).iter().flat_map(|ids| ids.as_primitive::<UInt64Type>().values()) {
            match run.row_ids.last_mut() {
                Some(range) if range.end == id => range.end += 1,
                _ => run.row_ids.push(id..id + 1),
            }
        }
        run.last_key = values_at(&zone, &self.table.positions(&self.table.sort_key), zone.num_rows() - 1);
        run.rows += zone.num_rows() as u32;
        Ok(())
    }

    fn close_run(&mut self) -> Result<()> {
        self.write_zone()?;
        if let Some((mut run, deleted)) = self.open.take() {
            run.id = self.sink.reserve_ids(1).start;
            if run.row_ids.is_empty() {
                run.row_ids.push(self.sink.reserve_ids(run.rows.into()));
            }
            let deleted = (!deleted.is_empty()).then(|| Arc::new(deleted));
            self.runs.push(Run { contents: Arc::new(run), sorted: false, deleted });
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.close_run()?;
        Ok(self.runs)
    }
}

fn values_at(batch: &RecordBatch, columns: &[usize], row: usize) -> Vec<Value> {
    columns.iter().map(|&at| Value::at(batch.column(at), row).unwrap_or(Value::Null)).collect()
}

/// Adds one of the writer's optional columns to a batch.
pub fn with_column(batch: &RecordBatch, name: &str, values: arrow::array::ArrayRef) -> Result<RecordBatch> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str()).chain([name]);
    let columns = batch.columns().iter().cloned().chain([values]);
    Ok(RecordBatch::try_from_iter_with_nullable(names.zip(columns).map(|(name, values)| (name, values, true)))?)
}

/// Whether each row of a zone is deleted, as the writer's [`DELETED_COLUMN`].
pub fn deleted_marks(run: &Run, zone: usize) -> arrow::array::ArrayRef {
    let marks = run.zone_span(zone).map(|row| Some(run.deleted.as_ref().is_some_and(|deleted| deleted.contains(row))));
    Arc::new(marks.collect::<arrow::array::BooleanArray>())
}

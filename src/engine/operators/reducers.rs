//! Hive's reducers: rows are dealt to them, each sorts its own, and their outputs follow one another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{SortOptions, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_stream::try_stream;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::exec::{BUNDLE_BATCHES, Gathering};
use super::ranges::Ranges;
use crate::engine::functions::hive_buckets;
use crate::engine::outcome::Batches;
use crate::engine::scan::in_parallel;
use crate::engine::shuffle::{Dealt, Room, Shuffle, Shuffled, bytes_of, joined, sorted_by};
use crate::engine::tracker::{Tracker, Work};
use crate::error::{Error, Result};
use crate::store::PAGE_ROWS;

const OUTPUT_ROWS: usize = 4 * PAGE_ROWS;
/// About as many rows as sort within a core's cache.
const BUCKET_ROWS: usize = 4 * PAGE_ROWS;
/// With more, a batch would give each too few rows to copy at once.
const BUCKETS_MAX: usize = 64;
/// A bucket this small is still in the cache after its sort, so its rows are put in order at once.
const EAGER_ROWS_MAX: u64 = 1 << 18;

pub struct Reducers {
    /// Under which the statement notes the reducers' work; `None` for the one reducer of an ORDER BY.
    pub number: Option<usize>,
    pub reducers: u32,
    pub order: Vec<SortOptions>,
    pub seed: u64,
    /// The keys to distribute by, then those to sort by.
    pub exprs: Vec<Arc<dyn PhysicalExpr>>,
    pub tracker: Arc<Tracker>,
    pub room: Room,
}

/// The rows as they are shuffled: the output's columns, then any sort keys that are not among them.
struct Shape {
    output: SchemaRef,
    schema: SchemaRef,
    computed: Vec<Arc<dyn PhysicalExpr>>,
    keys: Vec<(usize, SortOptions)>,
}

impl Gathering for Reducers {
    fn name(&self) -> &'static str {
        "ReducersExec"
    }

    fn run(self: Arc<Self>, input: Batches, schema: SchemaRef, _: Arc<TaskContext>) -> Batches {
        Box::pin(try_stream! {
            let shape = Arc::new(self.shape(schema)?);
            for await batch in self.reduce_all(input, &shape).await? {
                let batch = batch?;
                let columns = batch.columns()[..shape.output.fields().len()].to_vec();
                let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                yield RecordBatch::try_new_with_options(shape.output.clone(), columns, &options)?;
            }
        })
    }
}

impl Reducers {
    fn shape(&self, output: SchemaRef) -> Result<Shape> {
        let (mut fields, mut computed, mut keys) = (output.fields().to_vec(), Vec::new(), Vec::new());
        let mut compute = |expr: Arc<dyn PhysicalExpr>, data_type: DataType| {
            computed.push(expr);
            fields.push(Arc::new(Field::new(format!("\u{1f}{}", fields.len()), data_type, true)));
            fields.len() - 1
        };
        for (expr, &options) in self.exprs[self.exprs.len() - self.order.len()..].iter().zip(&self.order) {
            let column = expr.downcast_ref::<Column>().map(Column::index);
            keys.push((
                column.map_or_else(|| Ok::<_, Error>(compute(expr.clone(), expr.data_type(&output)?)), Ok)?,
                options,
            ));
        }
        if output.fields().is_empty() {
            // Arrow cannot gather rows that have no columns.
            compute(datafusion::physical_expr::expressions::lit(true), DataType::Boolean);
        }
        Ok(Shape { output, schema: Arc::new(Schema::new(fields)), computed, keys })
    }

    async fn reduce_all(self: &Arc<Self>, input: Batches, shape: &Arc<Shape>) -> Result<Batches> {
        let widen = shape.clone();
        let mut input = input.map(move |batch| widen.widened(&batch?)).fuse();
        // The first rows show where to cut the ranges.
        let (mut first, mut bytes) = (Vec::new(), 0);
        while bytes < self.room.buffer_bytes / 4
            && !shape.keys.is_empty()
            && let Some(batch) = input.try_next().await?
        {
            bytes += bytes_of(&batch);
            first.push(batch);
        }
        let rows: usize = first.iter().map(RecordBatch::num_rows).sum();
        if input.is_done() && rows <= PAGE_ROWS && self.number.is_none() {
            let sorted = |rows: RecordBatch| Ok(take_record_batch(&rows, &sorted_by(&rows, &shape.keys)?)?);
            return Ok(futures::stream::iter(joined(first)?.map(sorted)).boxed());
        }
        let buckets = if input.is_done() { (rows / BUCKET_ROWS).min(BUCKETS_MAX) } else { BUCKETS_MAX };
        let ranges = Arc::new(Ranges::of(&first, &shape.keys, buckets / self.reducers as usize)?);
        let shuffled = self.deal(futures::stream::iter(first).map(Ok).chain(input).boxed(), shape, &ranges).await?;
        let rows = shuffled.rows.chunks(ranges.count() as usize).map(|ranges| ranges.iter().sum());
        let work = rows.map(|rows| Work { rows_in: rows, rows_out: rows, ..Work::default() });
        self.tracker.notes.lock().reducers.extend(self.number.map(|number| (number, work.collect())));
        let used = shuffled.rows.iter().positions(|&rows| rows > 0).map(|bucket| bucket as u32).collect_vec();
        // Small buckets are sorted ahead of the client; large ones would not all fit in memory.
        let ahead = if shuffled.rows.iter().all(|&rows| rows <= EAGER_ROWS_MAX) { 2 } else { 1 } * crate::cores();
        let (this, shape) = (self.clone(), shape.clone());
        let outputs = futures::stream::iter(used).map(move |bucket| {
            let (this, shuffled, shape, reducer) =
                (this.clone(), shuffled.clone(), shape.clone(), bucket / ranges.count());
            let task = tokio::task::spawn_blocking(move || {
                let (started, rows) = (Instant::now(), reduce(shuffled, bucket, &shape));
                this.note_time(reducer, started.elapsed());
                rows
            });
            async move { task.await? }
        });
        Ok(outputs.buffered(ahead).try_flatten().boxed())
    }

    async fn deal(self: &Arc<Self>, input: Batches, shape: &Arc<Shape>, ranges: &Arc<Ranges>) -> Result<Arc<Shuffled>> {
        let mut shuffle = Shuffle::new(self.reducers * ranges.count(), self.room.clone());
        let (this, shape, ranges) = (self.clone(), shape.clone(), ranges.clone());
        let deal_one = move |(number, batch): (usize, Result<RecordBatch>)| {
            let batch = batch?;
            let mut buckets = this.reducers_of(&batch, number as u64)?;
            ranges.refine(&batch, &shape.keys, &mut buckets)?;
            Dealt::new(batch, &buckets)
        };
        let dealt = input.enumerate().ready_chunks(BUNDLE_BATCHES).map(move |bundle| {
            let deal_one = deal_one.clone();
            tokio::spawn(async move { bundle.into_iter().map(deal_one).collect::<Result<Vec<_>>>() })
        });
        let mut dealt = dealt.buffered(2 * crate::cores()).boxed();
        while let Some(bundle) = dealt.try_next().await? {
            for rows in bundle? {
                shuffle.push(rows).await?;
            }
        }
        shuffle.finish().await
    }

    /// The reducer of each row of the input's batch of this number.
    fn reducers_of(&self, batch: &RecordBatch, number: u64) -> Result<Vec<u32>> {
        let mut rng = Pcg64Mcg::seed_from_u64(self.seed.wrapping_add(number));
        match &self.exprs[..self.exprs.len() - self.order.len()] {
            _ if self.reducers == 1 => Ok(vec![0; batch.num_rows()]),
            [] => Ok((0..batch.num_rows()).map(|_| rng.random_range(0..self.reducers)).collect()),
            keys => hive_buckets(&evaluate(keys, batch)?, self.reducers),
        }
    }

    fn note_time(&self, reducer: u32, time: Duration) {
        let mut notes = self.tracker.notes.lock();
        if let Some(work) = self.number.and_then(|number| notes.reducers.get_mut(&number)) {
            work[reducer as usize].time += time;
        }
    }
}

impl Shape {
    fn widened(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.schema.clone(), [batch.columns(), &evaluate(&self.computed, batch)?].concat())?)
    }
}

fn evaluate(exprs: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs.iter().map(|expr| Ok(expr.evaluate(batch)?.into_array(batch.num_rows())?)).collect()
}

/// One bucket's output. Blocks.
fn reduce(shuffled: Arc<Shuffled>, bucket: u32, shape: &Shape) -> Result<Batches> {
    if shape.keys.is_empty() {
        return Ok(Box::pin(try_stream! {
            for batch in shuffled.batches(bucket) {
                tokio::task::coop::consume_budget().await;
                yield batch?;
            }
        }));
    }
    let Some(batch) = shuffled.fits(bucket).then(|| shuffled.parts(bucket).next()).flatten().transpose()? else {
        return shuffled.sorted(bucket, &shape.schema, &shape.keys);
    };
    let (order, starts) = (sorted_by(&batch, &shape.keys)?, (0..batch.num_rows()).step_by(OUTPUT_ROWS));
    let is_small = order.len() as u64 <= EAGER_ROWS_MAX;
    let part = move |start| Ok(take_record_batch(&batch, &order.slice(start, OUTPUT_ROWS.min(order.len() - start)))?);
    Ok(match is_small {
        true => futures::stream::iter(starts.map(part).collect_vec()).boxed(),
        false => in_parallel(starts.collect(), part),
    })
}

//! Deals rows into buckets, slices or reducers, in one buffer for all, and spills when that is full.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::{SortOptions, concat_batches, interleave_record_batch, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation, UnboundedMemoryPool};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::task::JoinHandle;

use super::Engine;
use super::operators::record_stream;
use super::outcome::Batches;
use super::spill::{Spill, Spilled};
use crate::error::Result;
use crate::store::{PAGE_ROWS, sorted_rows};

const MERGED_BATCH_BYTES: usize = 256 << 10;

/// What a shuffle may use.
#[derive(Clone)]
pub struct Room {
    /// For one buffer. Another may be spilling meanwhile, and each core then sorts a bucket of up to this size.
    pub buffer_bytes: usize,
    scratch: PathBuf,
    task: Arc<TaskContext>,
}

impl Room {
    pub fn of(engine: &Engine) -> Self {
        let buffer_bytes = engine.options.memory_bytes as usize / (8 + 4 * crate::cores());
        Self { buffer_bytes, scratch: engine.scratch_folder().to_owned(), task: engine.planners.serial.task.clone() }
    }
}

/// A batch, and the bucket and length of each stretch of its rows.
pub struct Dealt {
    batch: RecordBatch,
    spans: Vec<(u32, u32)>,
}

impl Dealt {
    /// Unless each bucket has only a few, brings its rows together, which is cheap while they are in the processor's
    /// cache.
    pub fn new(batch: RecordBatch, buckets: &[u32]) -> Result<Self> {
        let highest = buckets.iter().copied().max().unwrap_or(0) as usize;
        if highest == 0 || highest * LONG_SPAN_ROWS > buckets.len() {
            let spans = buckets.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u32)).collect();
            return Ok(Self { batch, spans });
        }
        let (mut next, mut order) = (vec![0; highest + 1], vec![0; buckets.len()]);
        buckets.iter().for_each(|&bucket| next[bucket as usize] += 1);
        let spans = (0..).zip(next.iter().copied()).filter(|&(_, rows)| rows > 0).collect();
        next.iter_mut().fold(0, |start, rows| start + std::mem::replace(rows, start));
        for (row, &bucket) in (0..).zip(buckets) {
            order[next[bucket as usize] as usize] = row;
            next[bucket as usize] += 1;
        }
        Ok(Self { batch: take_record_batch(&batch, &UInt32Array::from(order))?, spans })
    }
}

/// Rows in memory, and which bucket each is in.
pub struct Buffer {
    batches: Vec<RecordBatch>,
    /// Each bucket's rows.
    spans: Vec<Vec<Span>>,
    reservation: MemoryReservation,
    bytes_max: usize,
    refused: bool,
}

/// Rows that follow one another in a batch.
#[derive(Clone, Copy)]
struct Span {
    batch: u32,
    start: u32,
    rows: u32,
}

/// From this many rows a span, copying spans beats picking rows.
const LONG_SPAN_ROWS: usize = 32;

/// Batches on disk, each with its bucket.
type SpilledBuffer = Vec<(u32, Spilled)>;

impl Buffer {
    pub fn new(buckets: u32, room: &Room) -> Self {
        let reservation = MemoryConsumer::new("shuffle").with_can_spill(true).register(room.task.memory_pool());
        Self {
            batches: Vec::new(),
            spans: vec![Vec::new(); buckets as usize],
            reservation,
            bytes_max: room.buffer_bytes,
            refused: false,
        }
    }

    pub fn push(&mut self, Dealt { batch, spans }: Dealt) {
        self.refused |= self.reservation.try_grow(bytes_of(&batch) + spans.len() * size_of::<Span>()).is_err();
        let mut start = 0;
        for (bucket, rows) in spans {
            self.spans[bucket as usize].push(Span { batch: self.batches.len() as u32, start, rows });
            start += rows;
        }
        self.batches.push(batch);
    }

    pub fn is_full(&self) -> bool {
        self.refused || self.reservation.size() >= self.bytes_max
    }

    /// The buckets that have rows.
    pub fn used(&self) -> Vec<u32> {
        self.spans.iter().positions(|spans| !spans.is_empty()).map(|bucket| bucket as u32).collect()
    }

    /// The rows in each bucket.
    fn counts(&self) -> impl Iterator<Item = u64> {
        self.spans.iter().map(|spans| spans.iter().map(|span| u64::from(span.rows)).sum())
    }

    /// A bucket's rows in the order they came, in batches of up to `rows_max`.
    pub fn bucket(&self, bucket: u32, rows_max: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        let (mut spans, mut rest) = (self.spans[bucket as usize].iter().copied(), None::<Span>);
        std::iter::from_fn(move || {
            let (mut chunk, mut rows) = (Vec::new(), 0);
            while rows < rows_max
                && let Some(span) = rest.take().or_else(|| spans.next())
            {
                let taken = (span.rows as usize).min(rows_max - rows) as u32;
                rest =
                    (taken < span.rows).then_some(Span { start: span.start + taken, rows: span.rows - taken, ..span });
                chunk.push(Span { rows: taken, ..span });
                rows += taken as usize;
            }
            (rows > 0).then(|| self.gather(&chunk, rows))
        })
    }

    fn gather(&self, spans: &[Span], rows: usize) -> Result<RecordBatch> {
        let (first, last) = (spans[0].batch as usize, spans[spans.len() - 1].batch as usize);
        if rows >= LONG_SPAN_ROWS * spans.len() {
            let slice = |span: &Span| self.batches[span.batch as usize].slice(span.start as usize, span.rows as usize);
            return Ok(concat_batches(self.batches[first].schema_ref(), &spans.iter().map(slice).collect_vec())?);
        }
        let mut places = Vec::with_capacity(rows);
        for span in spans {
            places.extend((span.start..span.start + span.rows).map(|row| (span.batch as usize - first, row as usize)));
        }
        Ok(interleave_record_batch(&self.batches[first..=last].iter().collect_vec(), &places)?)
    }
}

/// The memory that a batch keeps alive, counting once a buffer that its columns share.
pub fn bytes_of(batch: &RecordBatch) -> usize {
    datafusion::common::utils::memory::get_record_batch_memory_size(batch)
}

fn has_slack(texts: &StringViewArray) -> bool {
    let held: usize = texts.data_buffers().iter().map(|buffer| buffer.len()).sum();
    held > 0 && (texts.data_buffers().len() > 2 || held > texts.total_buffer_bytes_used() * 9 / 8)
}

/// Copies text out of the buffers that it shares with other rows.
pub fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |values: &ArrayRef| match values.as_string_view_opt() {
        Some(texts) if has_slack(texts) => Arc::new(texts.gc()),
        _ => values.clone(),
    };
    let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), batch.columns().iter().map(compact).collect(), &options)?)
}

/// A buffer that spills, on other threads, whenever it is full.
pub struct Shuffle {
    buffer: Buffer,
    room: Room,
    spill: Option<Arc<Spill>>,
    /// For each bucket, its batches on disk.
    spilled: Vec<Vec<Spilled>>,
    /// Oldest first. Together they hold no more than one whole buffer may.
    spilling: VecDeque<JoinHandle<Result<SpilledBuffer>>>,
    rows: Vec<u64>,
}

impl Shuffle {
    pub fn new(buckets: u32, room: Room) -> Self {
        let (buffer, count) = (Buffer::new(buckets, &room), buckets as usize);
        Self {
            buffer,
            room,
            spill: None,
            spilled: vec![Vec::new(); count],
            spilling: VecDeque::new(),
            rows: vec![0; count],
        }
    }

    /// Spills once each bucket has a page or two, while they are still in the processor's cache. For rows that are
    /// likely to be many, that costs less than touching fresh memory for them.
    pub fn spilling_early(mut self) -> Self {
        const BUCKET_BYTES: usize = 2 << 20;
        self.buffer.bytes_max = self.room.buffer_bytes.min(self.rows.len().max(8) * BUCKET_BYTES);
        self
    }

    pub async fn push(&mut self, rows: Dealt) -> Result<()> {
        self.buffer.push(rows);
        if self.buffer.is_full() { self.spill_buffer().await } else { Ok(()) }
    }

    async fn spill_buffer(&mut self) -> Result<()> {
        let at_once = if self.buffer.refused { 1 } else { self.room.buffer_bytes / self.buffer.bytes_max };
        self.settle(at_once.clamp(1, crate::cores()) - 1).await?;
        let empty = Buffer { bytes_max: self.buffer.bytes_max, ..Buffer::new(self.rows.len() as u32, &self.room) };
        let full = std::mem::replace(&mut self.buffer, empty);
        let Some(first) = full.batches.first() else { return Ok(()) };
        self.rows.iter_mut().zip(full.counts()).for_each(|(total, rows)| *total += rows);
        let spill =
            self.spill.take().map_or_else(|| Spill::new(&self.room.scratch, first.schema()).map(Arc::new), Ok)?;
        self.spill = Some(spill.clone());
        self.spilling.push_back(tokio::task::spawn_blocking(move || {
            let batches = |bucket| full.bucket(bucket, 2 * PAGE_ROWS).map(move |batch| (bucket, batch));
            full.used().into_iter().flat_map(batches).map(|(bucket, batch)| Ok((bucket, spill.put(&batch?)?))).collect()
        }));
        Ok(())
    }

    /// Waits until only this many spills are under way.
    async fn settle(&mut self, left: usize) -> Result<()> {
        while self.spilling.len() > left
            && let Some(spilling) = self.spilling.pop_front()
        {
            spilling.await??.into_iter().for_each(|(bucket, batch)| self.spilled[bucket as usize].push(batch));
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Arc<Shuffled>> {
        if self.spill.is_some() {
            self.spill_buffer().await?;
            self.settle(0).await?;
        }
        let rows = self.rows.iter().zip(self.buffer.counts()).map(|(spilled, held)| spilled + held).collect();
        let place = self.spill.map_or(Place::Memory(self.buffer), |spill| Place::Disk(spill, self.spilled));
        Ok(Arc::new(Shuffled { room: self.room, place, rows }))
    }
}

enum Place {
    Memory(Buffer),
    Disk(Arc<Spill>, Vec<Vec<Spilled>>),
}

/// All the rows, ready to be read bucket by bucket from any thread. Each bucket's are in the order they came.
pub struct Shuffled {
    room: Room,
    place: Place,
    /// The count in each bucket.
    pub rows: Vec<u64>,
}

type Parts<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

impl Shuffled {
    /// Whether a bucket is small enough to sort in memory, and so has one part.
    pub fn fits(&self, bucket: u32) -> bool {
        let Place::Disk(_, spilled) = &self.place else { return true };
        spilled[bucket as usize].iter().map(|batch| batch.bytes).sum::<usize>() <= self.room.buffer_bytes
    }

    /// A bucket's rows in small batches. Blocks.
    pub fn batches(&self, bucket: u32) -> Parts<'_> {
        match &self.place {
            Place::Memory(buffer) => Box::new(buffer.bucket(bucket, 4 * PAGE_ROWS)),
            Place::Disk(spill, spilled) => Box::new(spilled[bucket as usize].chunks(1).map(|batch| spill.get(batch))),
        }
    }

    /// A bucket's rows in as few parts as each fit in memory. Blocks.
    pub fn parts(&self, bucket: u32) -> Parts<'_> {
        let (spill, mut rest) = match &self.place {
            Place::Memory(buffer) => return Box::new(buffer.bucket(bucket, usize::MAX)),
            Place::Disk(spill, spilled) => (spill, spilled[bucket as usize].as_slice()),
        };
        Box::new(std::iter::from_fn(move || {
            let totals = rest.iter().scan(0, |total, batch| {
                *total += batch.bytes;
                Some(*total)
            });
            let fitting = totals.take_while(|&total| total <= self.room.buffer_bytes).count();
            rest.split_off(..fitting.max(1)).map(|part| spill.get(part))
        }))
    }

    /// A bucket of any size in order of the given columns: its parts are sorted to a file, and then merged. Blocks.
    pub fn sorted(&self, bucket: u32, schema: &SchemaRef, keys: &[(usize, SortOptions)]) -> Result<Batches> {
        let (spill, mut streams) = (Arc::new(Spill::new(&self.room.scratch, schema.clone())?), Vec::new());
        for part in self.parts(bucket) {
            let (part, spill) = (part?, spill.clone());
            let order = sorted_by(&part, keys)?;
            // The merge holds one batch of every part, so they are small.
            let rows_max = (MERGED_BATCH_BYTES * part.num_rows() / bytes_of(&part).max(1)).clamp(1, PAGE_ROWS / 4);
            let put = |rows: &[u32]| spill.put(&take_record_batch(&part, &UInt32Array::from(rows.to_vec()))?);
            let spilled: Vec<Spilled> = order.values().chunks(rows_max).map(put).try_collect()?;
            let batches = futures::stream::iter(spilled).map(move |batch| spill.get(&[batch]));
            streams.push(record_stream(schema.clone(), batches.boxed()));
        }
        let column = |at: usize| Arc::new(Column::new(schema.field(at).name(), at));
        let Some(order) =
            LexOrdering::new(keys.iter().map(|&(at, options)| PhysicalSortExpr::new(column(at), options)))
        else {
            return Ok(futures::stream::iter(streams).flatten().err_into().boxed());
        };
        let unlimited: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merge =
            StreamingMergeBuilder::new().with_streams(streams).with_schema(schema.clone()).with_expressions(&order);
        let merge =
            merge.with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0)).with_batch_size(PAGE_ROWS);
        Ok(merge.with_reservation(MemoryConsumer::new("merge").register(&unlimited)).build()?.err_into().boxed())
    }
}

/// The row numbers in order of the given columns.
pub fn sorted_by(batch: &RecordBatch, keys: &[(usize, SortOptions)]) -> Result<UInt32Array> {
    sorted_rows(&keys.iter().map(|&(at, options)| (batch.column(at).clone(), options)).collect_vec(), batch.num_rows())
}

/// The batches as one; `None` if there are none.
pub fn joined(mut batches: Vec<RecordBatch>) -> Result<Option<RecordBatch>> {
    match batches.as_slice() {
        [first, _, ..] => Ok(Some(concat_batches(first.schema_ref(), &batches)?)),
        _ => Ok(batches.pop()),
    }
}

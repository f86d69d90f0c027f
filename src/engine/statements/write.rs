//! Writes a stream of rows as runs, on all cores and in bounded memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use crate::engine::outcome::Batches;
use crate::engine::shuffle::{Buffer, Dealt, Room, Shuffle, Shuffled};
use crate::error::{Error, Result};
use crate::store::{PAGE_ROWS, PageSink, Run, RunWriter, STORED_ORDER, TableDefinition, order_columns};

#[derive(Clone)]
pub struct Writer {
    pub sink: PageSink,
    pub table: Arc<TableDefinition>,
    pub room: Room,
}

impl Writer {
    /// `deal` gives each row's bucket. Returns each bucket's runs, which together are in the table's order.
    pub async fn write(
        &self,
        rows: Batches,
        buckets: u32,
        deal: impl FnMut(&RecordBatch) -> Result<Vec<u32>>,
    ) -> Result<Vec<(u32, Run)>> {
        if order_columns(&self.table).is_empty() {
            self.as_they_come(rows, buckets, deal).await
        } else {
            self.sorted(rows, buckets, deal).await
        }
    }

    fn run_writer(&self) -> RunWriter {
        RunWriter::new(self.sink.clone(), self.table.clone())
    }

    /// With no order to keep, each full buffer is written at once.
    async fn as_they_come(
        &self,
        mut rows: Batches,
        buckets: u32,
        mut deal: impl FnMut(&RecordBatch) -> Result<Vec<u32>>,
    ) -> Result<Vec<(u32, Run)>> {
        let (mut runs, mut is_last) = (Vec::new(), false);
        while !is_last {
            let mut buffer = Buffer::new(buckets, &self.room);
            while !buffer.is_full() && !is_last {
                match rows.try_next().await? {
                    Some(batch) => buffer.push(deal(&batch).and_then(|buckets| Dealt::new(batch, &buckets))?),
                    None => is_last = true,
                }
            }
            let (used, this) = (buffer.used(), self.clone());
            let write = move |bucket| {
                let mut writer = this.run_writer();
                buffer.bucket(bucket, PAGE_ROWS).try_for_each(|zone| writer.push(&zone?))?;
                writer.finish()
            };
            runs.extend(each_bucket(used, write).await?);
        }
        Ok(runs)
    }

    async fn sorted(
        &self,
        mut rows: Batches,
        buckets: u32,
        mut deal: impl FnMut(&RecordBatch) -> Result<Vec<u32>>,
    ) -> Result<Vec<(u32, Run)>> {
        let (mut shuffle, mut schema) =
            (Shuffle::new(buckets, self.room.clone()).spilling_early(), self.table.schema());
        while let Some(batch) = rows.try_next().await? {
            schema = batch.schema();
            let buckets = deal(&batch)?;
            shuffle.push(Dealt::new(batch, &buckets)?).await?;
        }
        let (shuffled, this) = (shuffle.finish().await?, self.clone());
        let used = shuffled.rows.iter().positions(|&rows| rows > 0).map(|bucket| bucket as u32).collect();
        each_bucket(used, move |bucket| this.sort_bucket(&shuffled, bucket, &schema)).await
    }

    /// Blocks.
    fn sort_bucket(
        &self,
        shuffled: &Arc<Shuffled>,
        bucket: u32,
        schema: &arrow::datatypes::SchemaRef,
    ) -> Result<Vec<Run>> {
        let mut writer = self.run_writer();
        // A Z-order rests on ranks, so each part that fits in memory gets one of its own.
        if shuffled.fits(bucket) || self.table.interleaved {
            shuffled.parts(bucket).try_for_each(|part| writer.sort_and_push(&part?))?;
        } else {
            let keys = order_columns(&self.table).into_iter().map(|at| (at, STORED_ORDER)).collect_vec();
            let mut sorted = shuffled.sorted(bucket, schema, &keys)?;
            while let Some(batch) = tokio::runtime::Handle::current().block_on(sorted.try_next())? {
                writer.push(&batch)?;
            }
        }
        writer.finish()
    }
}

/// Runs `write` for each bucket, as many at once as there are cores.
async fn each_bucket(
    buckets: Vec<u32>,
    write: impl Fn(u32) -> Result<Vec<Run>> + Send + Sync + 'static,
) -> Result<Vec<(u32, Run)>> {
    let write = Arc::new(write);
    let tasks = futures::stream::iter(buckets).map(move |bucket| {
        let write = write.clone();
        let task = tokio::task::spawn_blocking(move || write(bucket));
        async move { Ok::<_, Error>(task.await??.into_iter().map(|run| (bucket, run)).collect_vec()) }
    });
    let mut runs = tasks.buffer_unordered(crate::cores()).try_concat().await?;
    runs.sort_by_key(|(bucket, _)| *bucket);
    Ok(runs)
}

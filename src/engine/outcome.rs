//! A running statement's result, as the interfaces take it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::FutureExt;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};

use super::tracker::Tracker;
use super::{Engine, Finished, Stats};
use crate::error::{Error, Result};
use crate::types::{ColumnType, type_name};

/// One column of a result. Unlike a table's, two may share a name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ResultColumn {
    /// As the warehouse would name it.
    pub name: String,
    /// The type of its arrays.
    pub data_type: DataType,
    /// The type of the stored column that it shows unchanged, which says more: `varchar(9)`, not `text`.
    pub(crate) declared: Option<ColumnType>,
    /// That column is NOT CASESPECIFIC.
    pub(crate) ignores_case: bool,
}

impl ResultColumn {
    /// Its SQL type.
    pub fn type_name(&self) -> String {
        self.declared.as_ref().map_or_else(|| type_name(&self.data_type), ColumnType::to_string)
    }

    /// The type of a table's column that would hold it.
    pub(crate) fn column_type(&self) -> Option<ColumnType> {
        self.declared.clone().or_else(|| ColumnType::holding(&self.data_type))
    }
}

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Columns, and rows that are computed as they are taken.
pub struct Rows {
    pub columns: Vec<ResultColumn>,
    pub batches: Batches,
}

impl Rows {
    pub fn none() -> Self {
        Self { columns: Vec::new(), batches: futures::stream::empty().boxed() }
    }

    pub fn of(batch: RecordBatch) -> Self {
        let column = |field: &Arc<Field>| ResultColumn {
            ignores_case: false,
            name: field.name().clone(),
            data_type: field.data_type().clone(),
            declared: None,
        };
        Self {
            columns: batch.schema_ref().fields().iter().map(column).collect(),
            batches: futures::stream::iter([Ok(batch)]).boxed(),
        }
    }
}

/// Enters a statement in the history when it ends, however it ends.
pub struct Running {
    engine: Arc<Engine>,
    entry: Option<Finished>,
    timeout: Option<Duration>,
}

impl Running {
    pub fn new(engine: Arc<Engine>, entry: Option<Finished>, timeout: Option<Duration>) -> Self {
        engine.history.running.fetch_add(entry.iter().len(), Relaxed);
        Self { engine, entry, timeout }
    }

    /// Ends `work` at the statement's time limit. A panic in it is the statement's error, and no more.
    pub async fn within_time<T>(&self, tracker: &Tracker, work: impl Future<Output = Result<T>>) -> Result<T> {
        let longest = self.engine.options.limits.query_time;
        let own = self.timeout.filter(|&own| own <= longest).map(|own| ("statement_timeout", own));
        let (setting, limit) = own.unwrap_or(("[limits] query_time", longest));
        let late = |_| Error::TimedOut { setting, limit };
        let work = AssertUnwindSafe(work).catch_unwind().map(|ended| ended.map_err(Error::of_panic).flatten());
        tokio::time::timeout(limit.saturating_sub(tracker.started.elapsed()), work).await.map_err(late)?
    }

    fn end(&mut self, succeeded: bool) {
        if let Some(entry) = self.entry.take() {
            self.engine.history.running.fetch_sub(1, Relaxed);
            self.engine.history.record(Finished { succeeded, stats: entry.tracker.stats(), ..entry });
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end(false);
    }
}

/// A statement that has started. Whatever it changes is already done; dropping it stops its query.
pub struct Outcome {
    /// What kind of statement it is: `SELECT`, `CREATE TABLE` and so on.
    pub tag: &'static str,
    /// Empty for a statement that returns no rows.
    pub columns: Vec<ResultColumn>,
    batches: Batches,
    tracker: Arc<Tracker>,
    running: Running,
}

impl Outcome {
    pub(super) fn new(tag: &'static str, rows: Rows, tracker: Arc<Tracker>, mut running: Running) -> Self {
        if rows.columns.is_empty() {
            running.end(true);
        }
        Self { tag, columns: rows.columns, batches: rows.batches, tracker, running }
    }

    /// The next rows, in arrays of the columns' types; `None` at the end.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let batch = self.running.within_time(&self.tracker, self.batches.try_next()).await?;
        if batch.is_none() {
            self.running.end(true);
        }
        Ok(batch)
    }

    /// All the rows that are left.
    pub async fn collect(&mut self) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        while let Some(batch) = self.next().await? {
            batches.push(batch);
        }
        Ok(batches)
    }

    /// The columns as an Arrow schema.
    pub fn schema(&self) -> SchemaRef {
        let fields = self.columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// Complete once every row has been taken.
    pub fn stats(&self) -> Stats {
        self.tracker.stats()
    }

    /// Complete once every row has been taken.
    pub fn warnings(&self) -> Vec<String> {
        self.tracker.warnings()
    }
}

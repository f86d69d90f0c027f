//! The passes over a table's files, cut into jobs for workers. A job's answer is a survey or a summary, never a row.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytesize::ByteSize;
use futures::{Stream, StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::counter::{Counter, Selection};
use super::files::{Crew, FileTable};
use super::summary::{Plan, Summary, summarise};
use crate::engine::{Engine, ResultColumn, Study};
use crate::error::{Error, Result, unsupported};
use crate::ingest::{Dataset, InputFile, ReadOptions, Survey};
use crate::sql::Dialect;
use crate::types::{Column, counted};
use crate::workers::{Pool, Work};

/// More jobs even out the workers and cost less to do again; fewer send less.
const JOBS_PER_WORKER: usize = 3;

#[derive(Serialize, Deserialize)]
struct Job {
    files: Vec<InputFile>,
    options: ReadOptions,
    task: Task,
}

#[derive(Clone, Serialize, Deserialize)]
enum Task {
    Survey,
    Summarise {
        table: String,
        columns: Vec<Column>,
        survey: Arc<Survey>,
        dialect: Dialect,
        query: String,
        plan: Arc<Plan>,
    },
}

#[async_trait]
impl Crew for Pool {
    async fn survey(&self, dataset: &Dataset) -> Result<Survey> {
        answers(self, dataset, Task::Survey).try_fold(Survey::default(), async |all, next| all.merge(next)).await
    }

    fn counter(&self, table: FileTable) -> Box<dyn Counter + '_> {
        Box::new(Spread { pool: self, table })
    }

    fn reads_here(&self) -> bool {
        false
    }
}

struct Spread<'a> {
    pool: &'a Pool,
    table: FileTable,
}

#[async_trait]
impl Counter for Spread<'_> {
    fn columns(&self, study: &Study, selection: &Selection) -> Result<Vec<ResultColumn>> {
        if !study.is_row_by_row(&selection.query())? {
            unsupported!("with --workers, a subquery or a window in --key or --where");
        }
        study.columns(&selection.query())
    }

    async fn summarise(&self, study: &Study, selection: &Selection, plan: Arc<Plan>) -> Result<Summary> {
        let FileTable { dataset, columns, survey } = self.table.clone();
        let (table, dialect, query, none) =
            (selection.table.table.clone(), study.dialect(), selection.query(), Summary::new(&plan));
        let summaries = answers(self.pool, &dataset, Task::Summarise { table, columns, survey, dialect, query, plan });
        summaries.try_fold(none, async |mut all, next| all.merge(next).map(|()| all)).await
    }
}

/// In the files' order, whoever does each job, so that the merged answer does not depend on which workers last.
fn answers<'a, T: DeserializeOwned>(
    pool: &'a Pool,
    dataset: &Dataset,
    task: Task,
) -> impl Stream<Item = Result<T>> + use<'a, T> {
    let job = |files| encode(&Job { files, options: dataset.options().clone(), task: task.clone() });
    let jobs = shares(dataset.files(), JOBS_PER_WORKER * pool.size()).into_iter().map(job).collect_vec();
    futures::stream::iter(jobs).map(async |job| decode(&pool.run(job?).await?)).buffered(pool.jobs_at_once())
}

/// The files in order, in up to `count` runs of about equal bytes.
fn shares(files: &[InputFile], count: usize) -> Vec<Vec<InputFile>> {
    let (total, mut before) = (files.iter().map(|file| file.bytes).sum::<u64>() + 1, 0);
    let runs = files.iter().cloned().chunk_by(|file| {
        before += file.bytes;
        u128::from(before - file.bytes.div_ceil(2)) * count as u128 / u128::from(total)
    });
    runs.into_iter().map(|(_, run)| run.collect()).collect()
}

/// Does jobs with the `file_roots` and the limits of an engine, which needs no tables.
pub struct Worker(pub Arc<Engine>);

#[async_trait]
impl Work for Worker {
    async fn answer(&self, job: &[u8]) -> Result<Vec<u8>> {
        let (Job { files, options, task }, started) = (decode(job)?, Instant::now());
        let (count, bytes) = (counted(files.len() as u64, "file"), ByteSize(files.iter().map(|file| file.bytes).sum()));
        let options = ReadOptions { limits: self.0.options().limits.text, ..options };
        let dataset = Dataset::new(self.0.files().admit(files)?, options, Arc::default());
        let (done, answer) = match task {
            Task::Survey => ("surveyed", encode(&dataset.survey().await?)?),
            Task::Summarise { table, columns, survey, dialect, query, plan } => {
                let mut study = Study::new(&self.0, dialect);
                FileTable { dataset, columns, survey }.attach(&mut study, &table)?;
                ("summarised", encode(&summarise(plan, study.read(&query).await?.batches).await?)?)
            }
        };
        let seconds = started.elapsed().as_secs_f64();
        tracing::info!("{done} {count} of {bytes} in {seconds:.2} s; the answer has {} bytes", answer.len());
        Ok(answer)
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec(value).map_err(|error| Error::Internal(error.to_string()))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes)
        .map_err(|_| Error::Invalid("the message cannot be read; run one build of skewd everywhere".into()))
}

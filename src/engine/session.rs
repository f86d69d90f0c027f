//! One client's settings and transaction, and the life of each statement that it sends.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::context::{Client, Context, schema_named};
use super::outcome::{Rows, Running};
use super::tracker::Tracker;
use super::{Engine, Finished, Outcome, ResultColumn, Stats, limits, plan, statements};
use crate::error::{Error, Result};
use crate::ingest::Progress;
use crate::sql::{self, Dialect, Script, Settings, Source, Statement};
use crate::store::{Edit, Transaction};
use crate::types::quote_identifier;

/// A statement outside a transaction is run again if it meets a conflict, this many times in all.
const ATTEMPTS_MAX: u32 = 4;
const QUERY_TEXT_CHARS_MAX: usize = 16_000;

/// Where a session stands between statements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransactionState {
    /// Each statement commits by itself.
    Idle,
    /// After BEGIN.
    Open,
    /// A statement failed after BEGIN, and only ROLLBACK can follow.
    Failed,
}

/// One client's view of an engine. Dropping it rolls back its transaction and drops its temporary tables.
pub struct Session {
    engine: Arc<Engine>,
    client: Client,
    settings: Settings,
    transaction: Option<Transaction>,
    read_only: bool,
    failed: bool,
    is_recorded: bool,
}

impl Session {
    /// A session for `user`, whose name is only reported back.
    pub fn new(engine: &Arc<Engine>, dialect: Dialect, user: &str) -> Self {
        let client =
            Client { id: engine.sessions_opened.fetch_add(1, Relaxed) + 1, user: user.into(), ..Client::default() };
        Self {
            engine: engine.clone(),
            client,
            settings: Settings::new(dialect),
            transaction: None,
            read_only: false,
            failed: false,
            is_recorded: true,
        }
    }

    /// A session whose statements stay out of the history and the metrics.
    pub(crate) fn unrecorded(engine: &Arc<Engine>, dialect: Dialect) -> Self {
        let mut session = Self::new(engine, dialect, "skewd");
        session.is_recorded = false;
        session
    }

    /// Distinct among the engine's sessions.
    pub fn id(&self) -> u32 {
        self.client.id
    }

    /// The dialect that the next statement will be read in.
    pub fn dialect(&self) -> Dialect {
        self.settings.dialect
    }

    /// Where the session stands.
    pub fn state(&self) -> TransactionState {
        match (&self.transaction, self.failed) {
            (None, _) => TransactionState::Idle,
            (Some(_), false) => TransactionState::Open,
            (Some(_), true) => TransactionState::Failed,
        }
    }

    pub(crate) fn settings_mut(&mut self) -> &mut Settings {
        &mut self.settings
    }

    pub(crate) fn progress(&self) -> Arc<Progress> {
        self.client.progress.clone()
    }

    /// For an error that the caller met after a statement had started, such as in taking its rows.
    pub fn note_failure(&mut self) {
        self.failed = self.transaction.is_some();
    }

    /// Runs a script to its end or its first error, and returns the last statement with its rows yet to be taken.
    pub async fn run(&mut self, script: &str) -> Result<Outcome> {
        let (mut script, mut last) = (Script::new(script), None::<Outcome>);
        while let Some(source) = script.next(self.dialect()) {
            if let Some(mut earlier) = last.take() {
                while earlier.next().await?.is_some() {}
            }
            last = Some(self.execute(source).await?);
        }
        last.ok_or_else(|| Error::Invalid("there is no statement to run".into()))
    }

    /// Starts one statement.
    pub async fn execute(&mut self, source: Source<'_>) -> Result<Outcome> {
        let tracker = Tracker::start();
        let statement = self.parse(source, &mut sql::no_parameters).inspect_err(|_| {
            self.note_failure();
            drop(self.record("INVALID", None, &tracker));
        })?;
        self.start(&statement, source.text, None, tracker).await
    }

    /// `parameter` gives the SQL for each `$n`.
    pub(crate) fn parse(
        &self,
        source: Source<'_>,
        parameter: &mut dyn FnMut(usize) -> Result<String>,
    ) -> Result<Statement> {
        let (text, limits) = (self.settings.substitute(source.text), &self.engine.options.limits);
        if text.len() as u64 > limits.statement_bytes {
            let most = bytesize::ByteSize(limits.statement_bytes);
            return Err(Error::Limit(format!(
                "the statement is longer than [limits] statement, {most}; split it, or load the rows with COPY"
            )));
        }
        sql::parse(Source { text: &text, ..source }, self.dialect(), limits.depth, parameter)
    }

    /// Starts a statement that is already parsed. `input` holds the rows of a COPY FROM STDIN.
    pub(crate) async fn execute_parsed(
        &mut self,
        statement: &Statement,
        text: &str,
        input: Option<&Path>,
    ) -> Result<Outcome> {
        self.start(statement, text, input, Tracker::start()).await
    }

    /// The columns that a statement would return, without running it.
    pub(crate) async fn describe(&mut self, statement: &Statement) -> Result<Vec<ResultColumn>> {
        let tracker = Tracker::start();
        let mut context = self.context(&tracker, self.transaction.clone().unwrap_or_else(|| self.engine.store.begin()));
        match statement {
            Statement::Query(query) => Ok(plan::plan(&context, query, plan::Purpose::Result)?.columns),
            Statement::Explain { query, verbose, .. } => {
                Ok(plan::explain(&context, query, false, *verbose).await?.columns)
            }
            Statement::Show(_) => Ok(statements::run(&mut context, statement, None).await?.columns),
            _ => Ok(Vec::new()),
        }
    }

    async fn start(
        &mut self,
        statement: &Statement,
        text: &str,
        input: Option<&Path>,
        tracker: Arc<Tracker>,
    ) -> Result<Outcome> {
        let tag = if self.failed && matches!(statement, Statement::Commit) { "ROLLBACK" } else { statement.tag() };
        let query_text =
            matches!(statement, Statement::Query(_)).then(|| crate::types::excerpt(text, QUERY_TEXT_CHARS_MAX));
        let running = self.record(tag, query_text, &tracker)?;
        // Ending a transaction only ever frees something.
        if self.is_recorded && !matches!(statement, Statement::Commit | Statement::Rollback) {
            let most = self.engine.options.limits.queries;
            let room =
                limits::check("queries", self.engine.history.running(), most).inspect_err(|_| self.note_failure());
            room.map_err(|busy| Error::Unavailable(format!("{busy}; try again")))?;
        }
        if !matches!(statement, Statement::Query(_)) {
            self.engine.mend().await;
        }
        let rows = self.dispatch(statement, input, &tracker, &running).await;
        let load_errors = std::mem::take(&mut tracker.notes.lock().load_errors);
        if !load_errors.is_empty() {
            // In a transaction of their own, because they matter most when the load fails.
            let mut transaction = self.engine.store.begin();
            transaction.edit(Edit::LogLoadErrors(load_errors))?;
            self.commit(transaction, tracker.as_ref()).await?;
        }
        Ok(Outcome::new(tag, rows.inspect_err(|_| self.note_failure())?, tracker, running))
    }

    /// Enters a statement in the history and the metrics, once what is returned is dropped.
    fn record(&self, tag: &'static str, query_text: Option<String>, tracker: &Arc<Tracker>) -> Result<Running> {
        let entry = Finished {
            number: 0,
            label: self.settings.get("query_group")?.into(),
            session: self.client.id,
            tag,
            query_text,
            dialect: self.dialect(),
            succeeded: false,
            stats: Stats::default(),
            tracker: tracker.clone(),
        };
        Ok(Running::new(self.engine.clone(), self.is_recorded.then_some(entry), self.settings.statement_timeout))
    }

    async fn dispatch(
        &mut self,
        statement: &Statement,
        input: Option<&Path>,
        tracker: &Arc<Tracker>,
        running: &Running,
    ) -> Result<Rows> {
        match statement {
            Statement::Commit | Statement::Rollback => {
                let commits = matches!(statement, Statement::Commit) & !std::mem::take(&mut self.failed);
                if let Some(transaction) = self.transaction.take().filter(|_| commits) {
                    self.commit(transaction, tracker.as_ref()).await?;
                }
            }
            Statement::Deallocate(_) => {}
            _ if self.failed => return Err(Error::Aborted),
            Statement::Begin { .. } if self.transaction.is_some() => {
                tracker.warn("a transaction is already open".into())
            }
            Statement::Begin { read_only } => {
                (self.transaction, self.read_only) = (Some(self.engine.store.begin()), *read_only)
            }
            Statement::Set { name, value } => self.settings.set(name, value.as_deref())?,
            Statement::Use(schema) => {
                let transaction = self.transaction.clone().unwrap_or_else(|| self.engine.store.begin());
                if !transaction.catalog().has_schema(schema_named(schema)) {
                    return Err(Error::NotFound { kind: "schema", name: quote_identifier(schema) });
                }
                self.settings.use_schema(schema_named(schema));
            }
            _ => {
                let Some(transaction) = self.transaction.clone() else {
                    return self.run_alone(statement, input, tracker, running).await;
                };
                let only_reads = matches!(
                    statement,
                    Statement::Query(_) | Statement::Explain { .. } | Statement::Show(_) | Statement::Unload(_)
                );
                if self.read_only && !only_reads {
                    return Err(Error::ReadOnly(statement.tag()));
                }
                let mut context = self.context(tracker, transaction);
                let rows = running.within_time(tracker, statements::run(&mut context, statement, input)).await?;
                self.transaction = Some(context.transaction);
                return Ok(rows);
            }
        }
        Ok(Rows::none())
    }

    /// Runs a statement as a transaction of its own.
    async fn run_alone(
        &self,
        statement: &Statement,
        input: Option<&Path>,
        tracker: &Arc<Tracker>,
        running: &Running,
    ) -> Result<Rows> {
        let mut attempt = 1;
        loop {
            let mut context = self.context(tracker, self.engine.store.begin());
            let work = async {
                let mut tables = statements::written_tables(&context, statement);
                tables.values_mut().for_each(|exclusive| *exclusive |= attempt > 1);
                let turn = self.engine.locks.acquire(tables).await;
                if !turn.is_empty() {
                    context.transaction = self.engine.store.begin();
                }
                Ok((statements::run(&mut context, statement, input).await?, turn))
            };
            let (rows, _turn) = running.within_time(tracker, work).await?;
            match self.commit(context.transaction, tracker).await {
                Err(Error::Conflict(_)) if attempt < ATTEMPTS_MAX => *tracker.notes.lock() = Default::default(),
                committed => return committed.map(|()| rows),
            }
            attempt += 1;
        }
    }

    fn context<'a>(&'a self, tracker: &'a Arc<Tracker>, transaction: Transaction) -> Context<'a> {
        let seed = self.settings.sample_seed.unwrap_or_else(rand::random);
        Context { engine: &self.engine, client: &self.client, settings: &self.settings, tracker, transaction, seed }
    }

    async fn commit(&self, transaction: Transaction, tracker: &Tracker) -> Result<()> {
        if transaction.has_edits() {
            let (engine, started) = (self.engine.clone(), std::time::Instant::now());
            tokio::task::spawn_blocking(move || engine.store.commit(transaction)).await??;
            tracker.notes.lock().commit_time = Some(started.elapsed());
            self.engine.compact_later();
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let schema = self.client.temporary_schema();
        if self.engine.store.snapshot().catalog.has_schema(&schema) {
            self.engine.keep_house("drop temporary tables", |store| {
                let mut transaction = store.begin();
                transaction.edit(Edit::DropSchema(schema))?;
                store.commit(transaction)
            });
        }
    }
}

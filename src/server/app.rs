//! What the daemon's tasks and handlers share.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Notify;

use super::api::Sessions;
use super::metrics::Metrics;
use super::watch::Watch;
use crate::advisor::{self, Advice, Question};
use crate::config::Config;
use crate::engine::Engine;
use crate::error::Result;
use crate::lab::{self, Plan, Report};
use crate::token::Token;

/// A timing waits for users' statements to end, but at most this long at a time.
const YIELD_MAX: Duration = Duration::from_secs(2);
const YIELD_STEP: Duration = Duration::from_millis(20);

pub struct App {
    pub engine: Arc<Engine>,
    pub config: Config,
    pub token: Token,
    pub(super) page_secrets: super::page::Secrets,
    pub(super) metrics: Arc<Metrics>,
    pub(super) sessions: Sessions,
    /// Wakes the background timing.
    pub(super) timing_wanted: Notify,
    compute: Handle,
    pub(super) watch: Watch,
    timings: RwLock<Timings>,
}

#[derive(Clone, Default)]
pub struct Timings {
    pub latest: Arc<Report>,
    pub running: bool,
}

/// Aborts its task when dropped, as it is when a client goes away.
pub struct Computing<T>(tokio::task::JoinHandle<T>);

impl<T> Computing<T> {
    pub async fn finish(mut self) -> Result<T> {
        Ok((&mut self.0).await?)
    }
}

impl<T> Drop for Computing<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl App {
    /// Opens the data folder. Statements will run on `compute`. Blocks.
    pub fn open(
        config: Config,
        compute: Handle,
        token: impl FnOnce(&std::path::Path) -> Result<Token>,
    ) -> Result<Arc<Self>> {
        let (engine, metrics) = (Engine::open(&config.data_dir, config.engine_options()?)?, Arc::new(Metrics::new()?));

        let observer = metrics.clone();
        engine.history().observe(move |statement| observer.count(statement));
        Ok(Arc::new(Self {
            token: token(&config.data_dir)?,
            sessions: Sessions::default(),
            page_secrets: super::page::Secrets::new(),
            timing_wanted: Notify::new(),
            watch: Watch::new(&engine, &config),
            timings: RwLock::default(),
            engine,
            config,
            metrics,
            compute,
        }))
    }

    /// Ends the sessions and closes the store, if nothing else holds the app.
    pub async fn close(self: Arc<Self>) -> Result<()> {
        let Some(Self { engine, sessions, watch, .. }) = Arc::into_inner(self) else { return Ok(()) };
        drop((sessions, watch));
        engine.close().await
    }

    /// Runs work on the connection's own thread or, for want of one, a compute thread. All that it spawns runs on those.
    pub fn compute<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Computing<T> {
        if Handle::current().runtime_flavor() != RuntimeFlavor::CurrentThread {
            return Computing(self.compute.spawn(work));
        }
        let (compute, mut work) = (self.compute.clone(), Box::pin(work));
        Computing(tokio::spawn(std::future::poll_fn(move |context| {
            let _entered = compute.enter();
            work.as_mut().poll(context)
        })))
    }

    /// Runs work that blocks, and that no client can stop.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        Ok(self.compute.spawn_blocking(work).await?)
    }

    pub async fn advise(&self, tables: Vec<String>, question: Question) -> Result<Advice> {
        let engine = self.engine.clone();
        self.compute(async move { advisor::for_stored(&engine, &tables, &question).await }).finish().await?
    }

    pub fn timings(&self) -> Timings {
        self.timings.read().clone()
    }

    /// Publishes the last run that was kept. Only a daemon shows it, so other commands are spared the reading.
    pub(super) fn restore_timings(&self) -> Result<()> {
        let Some(latest) = lab::past_runs(&self.config.data_dir).pop() else { return Ok(()) };
        self.metrics.publish_timings(&latest)?;
        self.timings.write().latest = Arc::new(latest);
        Ok(())
    }

    pub(super) fn start_timing(&self) {
        if !std::mem::replace(&mut self.timings.write().running, true) {
            self.timing_wanted.notify_one();
        }
    }

    /// Runs the lab, giving way to users' statements, and publishes its report.
    pub async fn time(&self, plan: Plan) -> Result<Arc<Report>> {
        self.timings.write().running = true;
        let engine = self.engine.clone();
        let timed = self.compute(async move {
            let give_way = async |_| {
                for _ in
                    (0..YIELD_MAX.as_millis() / YIELD_STEP.as_millis()).take_while(|_| engine.history().running() > 0)
                {
                    tokio::time::sleep(YIELD_STEP).await;
                }
            };
            lab::run(&plan, engine.scratch_folder(), engine.options().clone(), give_way).await
        });
        let report = timed.finish().await;
        if let Ok(Ok(report)) = &report {
            lab::keep_run(&self.config.data_dir, report).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        let mut timings = self.timings.write();
        timings.running = false;
        timings.latest = Arc::new(report??);
        self.metrics.publish_timings(&timings.latest).map(|()| timings.latest.clone())
    }
}

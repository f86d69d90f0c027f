//! Times operators on scratch tables. `skewd bench`, the daemon and `cargo bench` all run the cases listed here.

mod cases;
mod chart;
mod history;
mod report;
mod scratch;
mod trial;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

pub use self::cases::{CASES, Case};
pub(crate) use self::chart::Chart;
pub(crate) use self::history::{keep_run, past_runs};
pub(crate) use self::report::duration;
pub use self::report::{Measurement, Report};
pub use self::scratch::Scratch;
pub use self::trial::{Subject, Trial};
use crate::engine::{Engine, EngineOptions, Study};
use crate::error::{Error, Result, invalid};
use crate::sql::{Dialect, ObjectName};

const ROWS_MAX: u64 = 1_000_000_000;
const WARM_UP_RUNS: usize = 3;
/// Enough for a median's confidence interval to lie within the samples.
const SAMPLES_MIN: u64 = 15;
const SAMPLES_MAX: u64 = 2000;
/// The cases take turns of this length, so that a slow moment of the machine falls on all of them.
const TURN: Duration = Duration::from_millis(5);

/// What to time: every case, with every `n`, on a table of every size.
#[derive(Debug, Clone)]
pub struct Plan {
    /// From [`CASES`].
    pub cases: Vec<&'static Case>,
    /// The tables' sizes.
    pub rows: Vec<u64>,
    /// The rows that each query asks for.
    pub n: Vec<u64>,
    /// How long to go on sampling each combination, once it has the least count of samples.
    pub time_each: Duration,
    /// The share of the rows that have one value of the distribution key.
    pub skew_percent: u8,
    /// Whether skewd's cache of pages is emptied before each run.
    pub cold: bool,
}

impl Default for Plan {
    fn default() -> Self {
        let rows = (3..=7).map(|zeros| 10_u64.pow(zeros)).collect();
        let cases = CASES.iter().filter(|case| case.takes_n()).collect();
        Self { cases, rows, n: vec![10], time_each: Duration::from_millis(150), skew_percent: 0, cold: false }
    }
}

impl Plan {
    pub(crate) fn check(&self) -> Result<()> {
        if self.rows.is_empty()
            || self.n.is_empty()
            || self.rows.iter().chain(&self.n).any(|count| !(1..=ROWS_MAX).contains(count))
        {
            invalid!("a benchmark's rows and n each need one or more counts from 1 to {ROWS_MAX}");
        }
        Ok(())
    }
}

/// Runs the plan in a store of its own under `folder`. `before_turn` is awaited between timings, with the table's size.
pub async fn run<F: Future>(
    plan: &Plan,
    folder: &Path,
    options: EngineOptions,
    before_turn: impl Fn(u64) -> F,
) -> Result<Report> {
    plan.check()?;
    let (slices, mut measurements) = (options.slices, Vec::new());
    let scratch = Scratch::open(folder, options).await?;
    for &rows in &plan.rows {
        before_turn(rows).await;
        measurements.extend(measure(plan, &scratch.table(rows, plan.skew_percent).await?, &before_turn).await?);
    }
    Ok(Report::new(measurements, slices, plan))
}

/// Runs the plan's cases on a stored table, which is only read.
pub(crate) async fn run_on(engine: &Arc<Engine>, table: &str, plan: &Plan) -> Result<Report> {
    plan.check()?;
    if let Some(case) = plan.cases.iter().find(|case| !case.fits_any_table()) {
        invalid!("the case {} runs only on scratch tables; leave out the table", case.name);
    }
    let table = Study::new(engine, Dialect::Redshift).table(&ObjectName::typed(table))?;
    let (name, rows) = (table.definition.name.as_sql(), table.visible_rows());
    let subject = Subject { engine: engine.clone(), name, rows, is_generated: false };
    Ok(Report::new(measure(plan, &subject, async |_| ()).await?, table.definition.slices, plan))
}

async fn measure<F: Future>(
    plan: &Plan,
    subject: &Subject,
    before_turn: impl Fn(u64) -> F,
) -> Result<Vec<Measurement>> {
    let mut timed = Vec::new();
    for &case in &plan.cases {
        for &n in &plan.n[..if case.takes_n() { plan.n.len() } else { 1 }] {
            let mut trial = subject.trial(case, n).await?;
            for _ in 0..WARM_UP_RUNS {
                trial.run().await?;
            }
            let nanos = Histogram::new(3).map_err(|error| Error::Internal(error.to_string()))?;
            timed.push(Timed { trial, nanos, spent: Duration::ZERO, rows_scanned: 0 });
        }
    }
    while timed.iter().any(|timed| timed.wants_more(plan)) {
        for timed in timed.iter_mut().filter(|timed| timed.wants_more(plan)) {
            before_turn(subject.rows).await;
            timed.take_turn(plan.cold.then_some(&subject.engine)).await?;
        }
    }
    Ok(timed.iter().map(|timed| Measurement::new(&timed.trial, &timed.nanos, timed.rows_scanned)).collect())
}

struct Timed {
    trial: Trial,
    nanos: Histogram<u64>,
    spent: Duration,
    rows_scanned: u64,
}

impl Timed {
    fn wants_more(&self, plan: &Plan) -> bool {
        self.nanos.len() < SAMPLES_MIN || self.spent < plan.time_each && self.nanos.len() < SAMPLES_MAX
    }

    async fn take_turn(&mut self, to_chill: Option<&Arc<Engine>>) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < TURN {
            to_chill.into_iter().for_each(|engine| engine.store().clear_cache());
            let (time, stats) = self.trial.run().await?;
            self.nanos.record(time.as_nanos() as u64).map_err(|error| Error::Internal(error.to_string()))?;
            self.rows_scanned = self.rows_scanned.max(stats.rows_scanned);
        }
        self.spent += started.elapsed();
        tokio::task::yield_now().await;
        Ok(())
    }
}

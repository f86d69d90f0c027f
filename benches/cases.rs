//! The lab's cases as criterion groups by table size, and the collector on a thousand tables.

use std::time::Duration;

use std::sync::Arc;

use criterion::{BenchmarkId, Criterion};
use skewd::Dialect;
use skewd::collector::{Local, Source};
use skewd::engine::{Engine, EngineOptions, Session};
use skewd::error::Result;
use skewd::lab::{CASES, Plan, Scratch, Trial};
use tokio::runtime::Runtime;

fn main() -> Result<()> {
    let (runtime, plan) = (Engine::runtime()?, Plan::default());
    let criterion =
        Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    let mut criterion = criterion.sample_size(30).configure_from_args();
    let scratch = runtime.block_on(Scratch::open(&std::env::temp_dir(), EngineOptions::default()))?;
    for (case, &n) in itertools::iproduct!(CASES, &plan.n) {
        let mut group = criterion.benchmark_group(format!("{}_{n}", case.name));
        for &rows in &plan.rows {
            let mut trial = None;
            group.bench_function(BenchmarkId::from_parameter(rows), |bencher| {
                // Made on first use, so that a filter on the command line spares the tables that it skips.
                let prepare = async { scratch.table(rows, 0).await?.trial(case, n).await };
                let trial = trial.get_or_insert_with(|| or_exit(runtime.block_on(prepare)));
                bencher.iter_custom(|runs| or_exit(runtime.block_on(time(trial, runs))));
            });
        }
        group.finish();
    }
    collect(&mut criterion, &runtime)?;
    criterion.final_summary();
    Ok(())
}

async fn time(trial: &mut Trial, runs: u64) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for _ in 0..runs {
        total += trial.run().await?.0;
    }
    Ok(total)
}

fn collect(criterion: &mut Criterion, runtime: &Runtime) -> Result<()> {
    let scratch = runtime.block_on(Scratch::open(&std::env::temp_dir(), EngineOptions::default()))?;
    let create = |number| {
        format!(
            "CREATE TABLE t{number} DISTKEY (k) SORTKEY (i) AS SELECT i, i % 97 AS k, 'v' || i AS v FROM generate_series(1, 1000) AS g(i);"
        )
    };
    let mut script = Some(format!("BEGIN; {} COMMIT", (0..1000).map(create).collect::<String>()));
    criterion.bench_function("collect/1000", |bencher| {
        if let Some(script) = script.take() {
            or_exit(runtime.block_on(Session::new(scratch.engine(), Dialect::Redshift, "bench").run(&script)));
        }
        let local = Local(Arc::clone(scratch.engine()));
        bencher.iter(|| or_exit(runtime.block_on(local.read())));
    });
    Ok(())
}

/// Criterion's closures cannot return an error.
fn or_exit<T>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        std::process::exit(1)
    })
}

//! Crashes at every sync of random statements, compactions and restarts, and compares what opens with the model.

#[path = "../../tests/it/model.rs"]
mod model;

use itertools::Itertools;
use rand::SeedableRng;

use self::model::{Model, Rows, is_long};
use super::*;
use crate::sql::Dialect;
use crate::store::crashes::Recorder;
use crate::types::Renderer;

fn run(runtime: &Runtime, engine: &Arc<Engine>, script: &str) -> Rows {
    let (mut session, text) = (Session::new(engine, Dialect::Redshift, "test"), script.to_owned());
    let batches = runtime.block_on(runtime.spawn(async move { session.run(&text).await?.collect().await })).unwrap();
    let rows = |batch: &arrow::array::RecordBatch| {
        let cell = |values: &arrow::array::ArrayRef, row| Renderer::new(values).unwrap().text(row).unwrap();
        (0..batch.num_rows()).map(|row| batch.columns().iter().map(|values| cell(values, row)).collect()).collect_vec()
    };
    batches.unwrap_or_else(|error| panic!("{error}\nin: {script}")).iter().flat_map(rows).collect()
}

#[test]
fn an_acknowledged_statement_is_whole_and_any_other_whole_or_absent() {
    let (runtime, mut crashes) = (Engine::runtime().unwrap(), 0);
    let open = |folder: &Path| Engine::open(folder, EngineOptions { slices: 2, ..EngineOptions::default() });
    for seed in 0..if is_long() { 12 } else { 1 } {
        let (home, rng) = (tempfile::tempdir().unwrap(), &mut rand_pcg::Pcg64::seed_from_u64(seed));
        let folder = home.path().join("data");
        let recorder = Recorder::start(&folder, seed);
        let (mut engine, mut model) = (open(&folder).unwrap(), Model::new("public"));
        let mut check = |allowed: &[&Model], what: &str| {
            for (cause, image) in recorder.take() {
                let (copy, context) = (tempfile::tempdir().unwrap(), format!("seed {seed}, {cause}, {what}"));
                image.write_to(copy.path());
                let reopened = open(copy.path()).unwrap_or_else(|error| panic!("{context}: {error}"));
                let found = allowed[0].found(|query| run(&runtime, &reopened, query));
                assert!(allowed.iter().any(|model| model.expected() == found), "{context}: {found:?}");
                run(&runtime, &reopened, "CREATE TABLE writable AS SELECT 1 AS i");
                crashes += 1;
            }
        };
        for step in 1..=if is_long() { 20 } else { 10 } {
            let (mut what, mut next) = model.step(rng, home.path(), 3000);
            match step % 10 {
                5 => (what, next) = (engine.store.compact().map(|()| "a compaction".into()).unwrap(), model.clone()),
                8 => {
                    runtime.block_on(engine.close()).unwrap();
                    (engine, what, next) = (open(&folder).unwrap(), "a restart".into(), model.clone());
                }
                _ => drop(run(&runtime, &engine, &what)),
            }
            check(&[&model, &next], &format!("during {what}"));
            recorder.crash("once it was acknowledged");
            check(&[&next], &format!("after {what}"));
            model = next;
        }
    }
    println!("{crashes} crashes");
    assert!(crashes >= 40);
}

#[test]
fn a_panic_is_its_statement_s_error() {
    let (runtime, folder) = (Engine::runtime().unwrap(), tempfile::tempdir().unwrap());
    let engine = Engine::open(folder.path(), EngineOptions::default()).unwrap();
    let running = outcome::Running::new(engine.clone(), None, None);
    let ended: Result<()> =
        runtime.block_on(running.within_time(&tracker::Tracker::start(), async { panic!("a fault") }));
    assert!(matches!(ended, Err(Error::Internal(message)) if message == "a fault"));
    assert_eq!(run(&runtime, &engine, "SELECT 1"), [["1"]]);
}

//! Kills the daemon at random moments, while it starts too.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::model::{Model, is_long};
use crate::support::{Daemon, QUIET, command};

#[test]
fn a_kill_loses_no_acknowledged_statement_and_tears_none() {
    let (home, rng) = (tempfile::tempdir().unwrap(), &mut Pcg64::seed_from_u64(1));
    let (kills, rows_max) = if is_long() { (1000, 100_000) } else { (6, 2000) };
    let (mut allowed, mut acknowledged, mut generations) = (vec![Model::new("public")], 0, 0);
    for kill in 0..kills {
        if kill % 5 == 4 {
            let mut starting = command(home.path(), &["verify"]).stdout(std::process::Stdio::null()).spawn().unwrap();
            std::thread::sleep(Duration::from_millis(rng.random_range(0..80)));
            starting.kill().and_then(|()| starting.wait()).unwrap();
        }
        let (daemon, files) = (Daemon::start(home.path(), QUIET), tempfile::tempdir().unwrap());
        let found = allowed[0].found(|query| daemon.rows(query));
        let mut model = allowed.iter().find(|model| model.expected() == found).cloned().unwrap_or_else(|| {
            panic!("kill {kill}: {found:?} is none of {:?}", allowed.iter().map(Model::expected).collect::<Vec<_>>())
        });
        let delay = Duration::from_millis(rng.random_range(0..300));
        allowed = std::thread::scope(|threads| {
            threads.spawn(|| {
                std::thread::sleep(delay);
                daemon.signal("-KILL");
            });
            loop {
                let (script, next) = model.step(rng, files.path(), rows_max);
                let Some(answer) = daemon.try_rows(&script) else { break vec![model, next] };
                answer.unwrap_or_else(|error| panic!("kill {kill}: {error}\nin: {script}"));
                (model, acknowledged) = (next, acknowledged + 1);
            }
        });
        let names = std::fs::read_dir(home.path().join("skewd-data")).unwrap().map(|entry| entry.unwrap().file_name());
        generations = names.filter_map(|name| name.to_str()?.strip_prefix("generation-")?.parse().ok()).max().unwrap();
    }
    println!("{kills} kills, {acknowledged} acknowledged scripts, {generations} compactions");
    assert!(acknowledged > 0);
}

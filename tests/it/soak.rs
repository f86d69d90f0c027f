//! Many clients at once, over HTTP and the Postgres wire, while Prometheus scrapes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::model::{Model, Rows, is_long};
use crate::support::{Daemon, skewd, wire_rows};

const ACCOUNTS: u64 = 1000;

/// One client changes tables of its own, moves money between shared accounts, and checks all that it reads.
fn client(number: u64, query: impl Fn(&str) -> Rows, end: Instant, scripts: &AtomicU64) {
    let (rng, mut model) = (&mut Pcg64::seed_from_u64(number), Model::new(&format!("client{number}")));
    query(&format!("CREATE SCHEMA client{number}"));
    let total = [[ACCOUNTS.to_string(), "0".into()]];
    loop {
        let (from, to) = (rng.random_range(1..=ACCOUNTS), rng.random_range(1..=ACCOUNTS));
        match rng.random_range(0..8) {
            0..3 => {
                let files = tempfile::tempdir().unwrap();
                let (script, next) = model.step(rng, files.path(), 5000);
                query(&script);
                model = next;
                assert_eq!(model.found(&query), model.expected(), "client {number}, after {script}");
            }
            3 => drop(query(&format!(
                "UPDATE accounts SET balance = balance + (id = {to})::int - (id = {from})::int WHERE id IN ({from}, {to})"
            ))),
            4 => assert_eq!(
                query("SELECT count(*), sum(a.balance) FROM accounts a JOIN accounts b ON a.id = b.id"),
                total
            ),
            5 => assert_eq!(query(&format!("SELECT * FROM accounts SAMPLE {from}")).len() as u64, from),
            6 => assert_eq!(query("SELECT TOP 1 id FROM accounts ORDER BY id DESC"), [[ACCOUNTS.to_string()]]),
            _ if from % 50 == 0 => drop(query("VACUUM accounts")),
            _ => assert_eq!(query("SELECT id FROM accounts CLUSTER BY id").len() as u64, ACCOUNTS),
        }
        scripts.fetch_add(1, Relaxed);
        if Instant::now() > end {
            return;
        }
        std::thread::sleep(Duration::from_millis(rng.random_range(0..400)));
    }
}

#[test]
fn mixed_clients_get_right_answers_in_level_memory() {
    let (clients, length) = if is_long() { (64, Duration::from_mins(15)) } else { (8, Duration::from_secs(3)) };
    let home = tempfile::tempdir().unwrap();
    // The page cache fills early, so that any growth after that is a leak.
    let daemon = Daemon::start(home.path(), "[store]\ncache = \"32MiB\"\n");
    daemon.sql(&format!(
        "CREATE TABLE accounts DISTKEY (id) AS SELECT i AS id, 0 AS balance FROM generate_series(1, {ACCOUNTS}) AS g(i)"
    ));
    let (end, scripts, mut resident) = (Instant::now() + length, AtomicU64::new(0), Vec::<f64>::new());
    std::thread::scope(|threads| {
        for number in 0..clients {
            let (daemon, scripts) = (&daemon, &scripts);
            threads.spawn(move || match (number % 2 == 0).then(|| daemon.wire().unwrap()) {
                Some(wire) => client(number, |script| wire_rows(&wire, script).unwrap(), end, scripts),
                None => client(number, |script| daemon.rows(script), end, scripts),
            });
        }
        while Instant::now() < end {
            let metrics = daemon.metrics();
            assert!(metrics.contains("skewd_collector_success{source=\"local\"} 1\n"));
            let bytes = metrics.lines().find_map(|line| line.strip_prefix("process_resident_memory_bytes "));
            resident.extend(bytes.map(|bytes| bytes.parse::<f64>().unwrap() / 1e6));
            std::thread::sleep(Duration::from_secs(1));
        }
    });
    assert_eq!(skewd(home.path(), &["verify"]).0, 0);
    if is_long() {
        let median = |third: &mut [f64]| *third.select_nth_unstable_by(third.len() / 2, f64::total_cmp).1;
        let third = resident.len().div_ceil(3);
        let medians: Vec<f64> = resident.chunks_mut(third).map(median).collect();
        println!("{} scripts; median megabytes in each third of the run: {medians:.0?}", scripts.into_inner());
        assert!(medians[2] < 1.15 * medians[1]);
    }
}

//! Disk space: running out of it, and giving it back.

use std::path::Path;

use serde_json::json;

use crate::model::is_long;
use crate::support::{Daemon, QUIET, eventually, files_under, skewd};

const OFTEN: &str = "[collector]\ninterval = \"200ms\"\n";

/// A statement that stores this many megabytes in `table`, which it makes.
fn load(table: &str, megabytes: u64) -> String {
    let rows = megabytes * 100;
    format!(
        "CREATE TABLE {table} (note text ENCODE RAW) DISTSTYLE EVEN; INSERT INTO {table}
         SELECT repeat('x', 10000 - i % 2) FROM generate_series(1, {rows}) AS g(i)"
    )
}

fn assert_shrinks(daemon: &Daemon) {
    let live: u64 = daemon.rows("SELECT coalesce(sum(bytes), 0) FROM skewd_tables")[0][0].parse().unwrap();
    let size = |file: &Path| file.metadata().map_or(0, |metadata| metadata.len());
    let stored = || files_under(&daemon.home.join("skewd-data")).iter().map(|file| size(file)).sum::<u64>();
    eventually("the folder shrink", || stored() <= 2 * live + 64_000_000);
    println!("{} bytes in the folder, for {live} live ones", stored());
}

#[test]
fn drop_truncate_and_vacuum_give_space_back() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), QUIET);
    daemon.sql(&load("kept", 1));
    for cycle in 0..if is_long() { 100 } else { 3 } {
        daemon.sql(&load(&format!("t{cycle}"), 70));
        daemon.sql(
            &["DROP TABLE t#", "TRUNCATE t#", "DELETE FROM t#; VACUUM t#"][cycle % 3].replace('#', &cycle.to_string()),
        );
        assert_shrinks(&daemon);
    }
    assert_eq!(daemon.rows("SELECT count(*) FROM kept"), [["100"]]);
}

#[test]
fn one_row_inserts_leave_little_waste() {
    let (home, each) = (tempfile::tempdir().unwrap(), if is_long() { 12_500 } else { 40 });
    let daemon = Daemon::start(home.path(), QUIET);
    daemon.sql("CREATE TABLE t (i int, note text) DISTKEY (i) SORTKEY (i)");
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads
                .spawn(|| (0..each).for_each(|i| drop(daemon.sql(&format!("INSERT INTO t VALUES ({i}, 'row {i}')")))));
        }
    });
    assert_eq!(daemon.rows("SELECT count(*) FROM t"), [[(8 * each).to_string()]]);
    assert_shrinks(&daemon);
}

#[test]
fn a_failed_load_leaves_nothing_for_good() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), &format!("{QUIET}{OFTEN}[limits]\nmemory = \"1GiB\"\n"));
    let script = format!("BEGIN; {}; SELECT 1 / 0", load("t", 110));
    assert!(daemon.try_rows(&script).unwrap().unwrap_err().contains("division by zero"));
    assert_shrinks(&daemon);
}

/// A limit on file sizes makes sled's own writes fail, as they do when another program fills the disk in an instant.
#[cfg(target_os = "linux")]
#[test]
fn writes_resume_without_a_restart_once_there_is_space() {
    let home = tempfile::tempdir().unwrap();
    let mut daemon = Daemon::start(home.path(), QUIET);
    let limit = |bytes| {
        rlimit::prlimit(daemon.process.id() as i32, rlimit::Resource::FSIZE, Some((bytes, rlimit::INFINITY)), None)
    };
    let is_ready = || daemon.request("GET /-/ready", &[], "").unwrap().0 == 200;
    daemon.sql(&load("kept", 1));
    let session = daemon.api("POST /api/v1/sessions", json!({})).1["id"].take();
    let in_session = |script: &str| daemon.api("POST /api/v1/sql", json!({ "sql": script, "session": session })).0;
    assert_eq!(in_session("BEGIN; INSERT INTO kept VALUES ('open')"), 200);
    for round in 0..2 {
        limit(4 << 20).unwrap();
        let message = daemon.try_rows(&format!("BEGIN; {}; COMMIT", load("t", 20))).unwrap().unwrap_err();
        assert!(message.contains("the disk is full"), "{message}");
        assert!(!is_ready() && daemon.metrics().contains("skewd_store_writable 0\n"));
        assert_eq!(daemon.rows("SELECT count(note) FROM kept WHERE note <> 'open'"), [[(100 + round).to_string()]]);
        limit(rlimit::INFINITY).unwrap();
        daemon.sql("INSERT INTO kept VALUES ('later')");
        assert!(is_ready());
    }
    assert_eq!(in_session("COMMIT"), 503);
    daemon.process.kill().and_then(|()| daemon.process.wait()).unwrap();
    let found = skewd(home.path(), &["sql", "--format", "csv", "-c", "SELECT count(*) FROM kept; SHOW TABLES"]).1;
    assert_eq!((&*found, skewd(home.path(), &["verify"]).0), ("count\n102\ntab_name\nkept\n", 0));
}

#[test]
fn a_backup_taken_during_writes_holds_whole_statements() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), QUIET);
    daemon.sql("CREATE TABLE t (i int) DISTKEY (i)");
    std::thread::scope(|threads| {
        let backups =
            threads.spawn(|| (0..4).map(|number| skewd(home.path(), &["backup", &format!("b{number}")]).0).max());
        while !backups.is_finished() {
            daemon.sql("INSERT INTO t SELECT i FROM generate_series(1, 100) AS g(i)");
        }
        assert_eq!(backups.join().unwrap(), Some(0));
    });
    let query = "SELECT count(*) > 0 AND sum(i) * 100 = count(*) * 5050 AS whole FROM t";
    assert_eq!(skewd(home.path(), &["sql", "--data-dir", "b3", "--format", "csv", "-c", query]).1, "whole\ntrue\n");
}

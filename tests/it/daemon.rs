//! The daemon, from outside.

use std::os::unix::fs::PermissionsExt;

use itertools::Itertools;
use serde_json::json;

use crate::support::{Daemon, QUIET, eventually, skewd, text_rows};

pub const SKEWED: &str = "CREATE TABLE lines (i int, k int) DISTKEY (k) SORTKEY (i) WITH (slices = 2, hash = 'hive1');
    INSERT INTO lines VALUES (1, 0), (2, 0), (3, 0), (4, 1)";

/// Compares with a file of `tests/golden`, or rewrites it if `SKEWD_TEST_BLESS` is set.
fn assert_golden(name: &str, found: &str) {
    let path = format!("{}/tests/golden/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("SKEWD_TEST_BLESS").is_some() {
        std::fs::write(&path, found).unwrap();
    }
    assert_eq!(found, std::fs::read_to_string(&path).unwrap(), "{path}");
}

#[test]
fn sql_and_the_admin_routes_need_the_token() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), QUIET);
    let (_, document) = daemon.api("GET /api/v1/openapi.json", json!(null));
    let paths = document["paths"].as_object().unwrap();
    let routes = paths.iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let (guarded, open): (Vec<_>, Vec<_>) = routes.partition(|route| route.contains("/api/"));
    assert_eq!((guarded.len(), open.len()), (14, 3));
    for (route, header) in
        guarded.iter().cartesian_product(["X: y", "Authorization: Bearer wrong", "Authorization: Bearer "])
    {
        assert_eq!(daemon.request(&route.replace("{id}", "0"), &[header], "").unwrap().0, 401, "{route}");
    }
    assert!(open.iter().all(|route| daemon.request(route, &[], "").unwrap().0 == 200));
    assert_eq!(std::fs::metadata(home.path().join("skewd-data/token")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn values_come_as_json_or_arrow_and_mistakes_as_4xx() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), &format!("{QUIET}[limits]\nresult = \"1MiB\"\n"));
    let values = "SELECT 1, 0.5::float, 1.50, true, 'a\"b', DATE '2024-01-31', NULL, array(1, 2), map('b', 2, 'a', 1), 'NaN'::float";
    assert_eq!(
        daemon.sql(values),
        json!([[1, 0.5, "1.50", true, "a\"b", "2024-01-31", null, [1, 2], {"b": 2, "a": 1}, "NaN"]])
    );
    let (status, answer) = daemon.api("POST /api/v1/sql", json!({ "sql": "SELECT 1;\nSELECT 1 +* 2; SELECT 3" }));
    assert_eq!((status, answer["results"].as_array().unwrap().len()), (400, 1));
    assert_eq!(answer["error"]["position"], json!({ "line": 2, "column": 11 }));
    let many = "SELECT i, 'x' AS i FROM generate_series(1, 200000) AS g(i)";
    for body in [
        json!({ "sql": "BEGIN" }),
        json!({ "sql": many }),
        json!({ "query": "" }),
        json!({ "sql": "", "dialect": "mysql" }),
    ] {
        let (status, answer) = daemon.api("POST /api/v1/sql", body);
        assert!(status == 400 && answer["error"]["message"].is_string(), "{answer}");
    }
    let headers = [&daemon.bearer(), "Accept: application/vnd.apache.arrow.stream"];
    let (_, _, stream) = daemon.request("POST /api/v1/sql", &headers, &json!({ "sql": many }).to_string()).unwrap();
    let batches: Vec<_> = arrow::ipc::reader::StreamReader::try_new(&*stream, None).unwrap().try_collect().unwrap();
    assert_eq!(text_rows(&batches).last().unwrap(), &["200000", "x"]);
    assert_eq!(daemon.request("POST /api/v1/sql", &headers, r#"{"sql": "SELECT 1 / 0"}"#).unwrap().0, 400);
}

#[test]
fn metrics_match_the_golden_file_and_follow_drops() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), &format!("{QUIET}rows = [100]\n[collector]\ninterval = \"50ms\"\n"));
    daemon.sql(&format!(r#"{SKEWED}; CREATE TABLE "odd\ ""name""" (i int) DISTSTYLE ALL WITH (slices = 1)"#));
    assert_eq!(daemon.api("POST /api/v1/benchmarks", json!({})).0, 202);
    eventually("timings and figures", || {
        ["skewd_bench_latency_seconds{", "odd"].iter().all(|part| daemon.metrics().contains(part))
    });
    // What depends on time or on the machine is pinned by its name and labels alone.
    let pinned = |line: &str| match line.rsplit_once(' ') {
        _ if line.contains("_bucket{") && !line.contains("+Inf")
            || line.contains(" process_")
            || line.starts_with("process_") =>
        {
            None
        }
        Some((series, _))
            if !line.starts_with('#') && ["seconds", "skewd_store_"].iter().any(|part| series.contains(part)) =>
        {
            Some(format!("{series} _\n"))
        }
        _ => Some(format!("{line}\n")),
    };
    assert_golden("metrics.txt", &daemon.metrics().lines().filter_map(pinned).collect::<String>());
    daemon.sql("DROP TABLE lines");
    eventually("the series go", || !daemon.metrics().contains("table=\"lines\""));
    drop(daemon);
    let restarted = Daemon::start(home.path(), QUIET);
    assert_eq!(restarted.api("GET /api/v1/benchmarks/history", json!(null)).1.as_array().unwrap().len(), 1);
    assert!(restarted.metrics().contains("skewd_bench_latency_seconds{"));
}

#[test]
fn the_worst_tables_keep_their_series_when_there_are_too_many() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), &format!("{QUIET}[collector]\nslice_series_max = 3\n"));
    daemon
        .sql(&format!("CREATE TABLE fine DISTSTYLE EVEN WITH (slices = 2) AS SELECT 1 AS i UNION SELECT 2; {SKEWED}"));
    daemon.api("POST /api/v1/collect", json!({}));
    let metrics = daemon.metrics();
    assert!(
        metrics
            .lines()
            .filter(|line| line.starts_with("skewd_slice_rows{"))
            .map(|line| line.contains("lines"))
            .eq([true; 2])
    );
    assert!(metrics.contains("skewd_collector_omitted_tables{level=\"slice\"} 1\n"));
}

#[test]
fn a_client_that_leaves_stops_its_query_and_sigterm_ends_cleanly() {
    let home = tempfile::tempdir().unwrap();
    let mut daemon = Daemon::start(home.path(), QUIET);
    daemon.sql(SKEWED);
    let endless = json!({ "sql": "SELECT max(i) FROM generate_series(1, 1000000000000) AS g(i)" }).to_string();
    let socket = daemon.send("POST /api/v1/sql", &[&daemon.bearer()], &endless).unwrap();
    eventually("the query start", || daemon.metrics().contains("skewd_queries_running 1\n"));
    drop(socket);
    eventually("the query stop", || daemon.metrics().contains("skewd_queries_running 0\n"));
    let count = ["sql", "-c", "SELECT count(*) FROM lines", "--format", "csv"];
    assert_eq!(skewd(&daemon.home, &count).1, "count\n4\n");
    daemon.signal("-TERM");
    assert!(daemon.process.wait().unwrap().success());
    let left = std::fs::read_dir(home.path().join("skewd-data")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.sorted().collect_vec(), ["HEAD", "generation-0", "token"]);
    assert_eq!(skewd(&daemon.home, &count).1, "count\n4\n");
}

#[test]
fn listening_beyond_loopback_needs_file_roots() {
    let home = tempfile::tempdir().unwrap();
    let (status, _, message) = skewd(home.path(), &["serve", "--http", "0.0.0.0:0"]);
    assert!(status == 1 && message.contains("file_roots"), "{message}");
}

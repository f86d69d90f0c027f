//! Work that is larger than memory, and input past the limits.

use std::io::Write;

use itertools::Itertools;
use skewd::engine::EngineOptions;

use crate::model::is_long;
use crate::support::{Daemon, Database, QUIET};

#[test]
fn loads_vacuum_and_reducers_spill_and_stay_in_order() {
    let database = Database::with(EngineOptions { memory_bytes: 64 << 20, slices: 2, ..EngineOptions::default() });
    let rows = "SELECT i * 7919 % 300007 AS k, 'a note that is long enough to lie outside its view ' || i AS note
                FROM generate_series(1, 300000) AS g(i)";
    let figures = || {
        database
            .run("SELECT rows, unsorted, clustering_depth < 3 FROM skewd_tables WHERE \"table\" = 't'")
            .rows
            .concat()
    };
    database.run(&format!("CREATE TABLE t DISTKEY (k) SORTKEY (k) AS {rows}"));
    assert_eq!(figures(), ["300000", "0.00", "true"]);
    assert!(database.column::<u64>("SELECT k FROM t WHERE slice_num() = 1").is_sorted());
    database.run(&format!("INSERT INTO t {rows}; VACUUM t"));
    assert_eq!(figures(), ["600000", "0.00", "true"]);
    database.run(&format!("CREATE TABLE z INTERLEAVED SORTKEY (k, note) AS {rows}"));
    assert_eq!(database.column::<u64>("SELECT count(DISTINCT k) FROM z"), [300_000]);
    let answer = database.run("SET mapred.reduce.tasks = 2; SELECT k, note FROM z CLUSTER BY k");
    let keys = answer.rows.iter().map(|row| row[0].parse::<u64>().unwrap()).collect_vec();
    let (first, second) = keys.split_at(answer.stats.reducer_rows.unwrap()[0] as usize);
    assert!(keys.len() == 300_000 && first.is_sorted() && second.is_sorted() && !keys.is_sorted());
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let database = Database::new();
    for (sql, wanted) in [
        (format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "brackets may nest 100 deep"),
        (format!("SELECT {}", ["1"; 50_000].join("+")), "an expression may chain"),
        (format!("SELECT {}1", "- ".repeat(3000)), "nests too deeply"),
        (["SELECT 1"; 5000].join(" UNION ALL "), "an expression may chain"),
        (format!("SELECT {}1{}", "pmod(1, ".repeat(40), ")".repeat(40)), "function calls nest too deeply"),
        (format!("CREATE TABLE t (a {}int{})", "array<".repeat(50), ">".repeat(50)), "types may nest"),
        (
            format!("CREATE TABLE t ({})", (0..1601).map(|at| format!("c{at} int")).join(", ")),
            "[limits] columns allows, which is 1600",
        ),
        ("CREATE TABLE t (i int) WITH (slices = 4097)".into(), "slices must be from 1 to 4096"),
        ("SET mapred.reduce.tasks = 10001".into(), "reducers must be from 1 to 10000"),
        (
            "SET statement_timeout = 1; SELECT max(i) FROM generate_series(1, 100000000000) AS g(i)".into(),
            "statement_timeout",
        ),
    ] {
        assert!(database.error(&sql).contains(wanted), "{}", database.error(&sql));
    }
}

#[test]
fn each_limit_can_be_set_and_its_refusal_names_it() {
    let home = tempfile::tempdir().unwrap();
    let limits = "statement = 300\ndepth = 3\nline = 100\nfield = 10\nslices = 8\nreducers = 2\ncolumns = 2\n\
        request = 2000\nresult = 1000\nquery_time = \"2s\"";
    let daemon = Daemon::start(home.path(), &format!("{QUIET}[limits]\n{limits}"));
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&vec![b'x'; 4 << 20]).unwrap();
    let files = [
        ("line", format!("{}\n", "x,".repeat(60)).into_bytes()),
        ("field", b"x,12345678901\n".into()),
        ("json", br#"{"a": "12345678901"}"#.into()),
        ("bomb", bomb.finish().unwrap()),
    ];
    files.iter().for_each(|(name, bytes)| std::fs::write(home.path().join(name), bytes).unwrap());
    daemon.sql("CREATE TABLE t (a text, b text)");
    for (script, limit) in [
        (&*format!("SELECT '{}'", "x".repeat(300)), "statement"),
        (&"SELECT 1;".repeat(300), "request"),
        ("SELECT ((((1))))", "depth"),
        ("COPY t FROM 'line' CSV", "line"),
        ("COPY t FROM 'bomb' CSV GZIP", "line"),
        ("COPY t FROM 'field' CSV", "field"),
        ("COPY t FROM 'json' JSON", "field"),
        ("CREATE TABLE u (i int) WITH (slices = 9)", "slices"),
        ("SET mapred.reduce.tasks = 3; SELECT a FROM t CLUSTER BY a", "reducers"),
        ("ALTER TABLE t ADD c int", "columns"),
        ("SELECT repeat('x', 2000)", "result"),
        ("SELECT max(i) FROM generate_series(1, 100000000000) AS g(i)", "query_time"),
    ] {
        let message = daemon.try_rows(script).unwrap().unwrap_err();
        assert!(message.contains(&format!("[limits] {limit}")), "{script}: {message}");
    }
}

/// Each needs about ten times the memory that the daemon is given, or in the quick version about as much.
#[test]
fn work_beyond_the_memory_limit_finishes_or_fails_alone() {
    let (home, rows) = (tempfile::tempdir().unwrap(), if is_long() { 5_000_000_u64 } else { 300_000 });
    let daemon =
        Daemon::start(home.path(), &format!("{QUIET}[store]\ncache = \"16MiB\"\n[limits]\nmemory = \"64MiB\""));
    daemon.sql(&format!(
        "CREATE TABLE t DISTSTYLE EVEN SORTKEY (k) AS
         SELECT i * 7919 % {rows} AS k, lpad(i::text, 110, '.') AS note FROM generate_series(1, {rows}) AS g(i)"
    ));
    daemon.sql("CREATE TABLE sorted DISTSTYLE ALL AS SELECT * FROM t ORDER BY note DESC");
    assert_eq!(daemon.rows("SELECT ltrim(note, '.') FROM sorted LIMIT 1"), [[rows.to_string()]]);
    for query in [
        "SELECT count(*) FROM t JOIN sorted ON t.note = sorted.note",
        "SELECT count(*) FROM (SELECT note FROM t GROUP BY note)",
        "SELECT max(place) FROM (SELECT row_number() OVER (ORDER BY note) AS place FROM t)",
        "SELECT count(DISTINCT note) + 0 * count(DISTINCT k) FROM t",
    ] {
        let answer = daemon.try_rows(query).unwrap();
        println!("{query}: {answer:?}");
        assert!(
            answer.map_or_else(|message| message.contains("[limits] memory"), |found| found == [[rows.to_string()]])
        );
    }
    if let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", daemon.process.id())) {
        println!("{}", status.lines().filter(|line| line.starts_with("VmHWM")).join(""));
    }
}

#[test]
fn input_within_the_limits_runs() {
    let database = Database::new();
    assert_eq!(database.column::<u64>(&format!("SELECT {}", ["1"; 300].join("+"))), [300]);
    assert_eq!(database.column::<u64>(&format!("SELECT {}1{}", "(".repeat(99), ")".repeat(99))), [1]);
    database
        .run("CREATE TABLE wide DISTKEY (i) WITH (slices = 4096) AS SELECT i FROM generate_series(1, 9000) AS g(i)");
    assert_eq!(database.column::<u64>("SELECT sum(i) FROM wide"), [40_504_500]);
}

#[test]
fn concurrent_writers_lose_nothing() {
    let database = Database::new();
    database.run("CREATE TABLE counter (n int); INSERT INTO counter VALUES (0); CREATE TABLE log (i int IDENTITY(1, 1), w int); CREATE TABLE dealt (i int) DISTSTYLE EVEN");
    std::thread::scope(|threads| {
        for session in [(); 8].map(|()| database.another_session()) {
            let script = "UPDATE counter SET n = n + 1; INSERT INTO log (w) VALUES (1); INSERT INTO dealt VALUES (1);"
                .repeat(10);
            threads.spawn(move || session.run(&script));
        }
    });
    assert_eq!(database.column::<u64>("SELECT n FROM counter UNION ALL SELECT count(DISTINCT i) FROM log"), [80, 80]);
    assert_eq!(database.column::<u64>("SELECT rows FROM stv_tbl_perm WHERE name = 'dealt'"), [10; 8]);
}

//! TLS, the token, `file_roots`, and clients that take more than their share.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

use crate::support::{Daemon, Database, QUIET, eventually, skewd, wire_rows};

#[test]
#[expect(deprecated, reason = "ring is the provider that skewd is built with")]
fn both_ports_speak_tls_and_this_machine_need_not() {
    let (home, made) =
        (tempfile::tempdir().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    std::fs::write(home.path().join("cert.pem"), made.cert.pem()).unwrap();
    std::fs::write(home.path().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    let daemon =
        Daemon::start(home.path(), &format!("{QUIET}[server]\ntls_cert = \"cert.pem\"\ntls_key = \"key.pem\"\n"));
    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone()).unwrap();
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();

    let connection = ClientConnection::new(Arc::new(config.clone()), "127.0.0.1".try_into().unwrap()).unwrap();
    let (mut stream, mut answer) =
        (StreamOwned::new(connection, TcpStream::connect(&daemon.http).unwrap()), String::new());
    write!(stream, "GET /api/v1/tables HTTP/1.0\r\n{}\r\n\r\n", daemon.bearer()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.0 200") && answer.ends_with("[]"), "{answer}");

    let wire = daemon.wire_with("require", tokio_postgres_rustls::MakeRustlsConnect::new(config)).unwrap();
    assert_eq!(wire_rows(&wire, "SELECT 1").unwrap(), [["1"]]);
    assert_eq!(skewd(home.path(), &["sql", "-c", "SELECT 1"]).0, 0);

    std::fs::write(home.path().join("key.pem"), rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    let (status, _, message) = skewd(home.path(), &["serve", "--data-dir", "other"]);
    assert!(status == 1 && message.contains("key.pem: it does not fit"), "{message}");
}

#[test]
fn the_token_stays_out_of_the_log() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), QUIET);
    daemon.request(&format!("GET /?token={}", daemon.token), &[], "").unwrap();
    daemon.request("POST /api/v1/sql", &[&format!("{}x", daemon.bearer())], "").unwrap();
    wire_rows(&daemon.wire().unwrap(), "SELECT nothing").unwrap_err();
    daemon.signal("-TERM");
    eventually("the daemon stop", || daemon.log.lock().unwrap().contains("stopping"));
    assert!(!daemon.log.lock().unwrap().contains(&daemon.token));
}

#[test]
fn file_roots_hold_against_dots_and_links() {
    let outer = tempfile::tempdir().unwrap();
    let (root, secret) = (outer.path().join("root"), outer.path().join("secret"));
    [&root.join("inner"), &secret].map(std::fs::create_dir_all).into_iter().for_each(Result::unwrap);
    std::fs::write(secret.join("rows.csv"), "1\n").unwrap();
    std::fs::write(root.join("own.csv"), "2\n").unwrap();
    symlink(&secret, root.join("folder")).unwrap();
    symlink(secret.join("rows.csv"), root.join("inner/file.csv")).unwrap();
    symlink(secret.join("new"), root.join("dangling000")).unwrap();
    let database =
        Database::with(skewd::engine::EngineOptions { file_roots: vec![root.clone()], ..Default::default() });
    database
        .run(&format!("CREATE TABLE t (i int); SET working_directory = '{}'; COPY t FROM 'own.csv'", root.display()));
    let reads =
        ["../secret/rows.csv", "missing/../../secret", "folder/rows.csv", "inner", "*/*.csv", "inner/fi", "../s*"];
    let writes = ["../secret/out", "missing/../../secret/out", "folder/out", "folder/deeper/out", "dangling"];
    let reads = reads
        .iter()
        .flat_map(|path| [format!("COPY t FROM '{path}'"), format!("LOAD DATA INPATH '{path}' INTO TABLE t")]);
    let unloads = writes.iter().map(|path| format!("UNLOAD ('SELECT 1') TO '{path}' PARALLEL OFF ALLOWOVERWRITE"));
    let folders = writes[..4].iter().map(|path| format!("INSERT OVERWRITE DIRECTORY '{path}' SELECT 1"));
    for statement in reads.filter(|read| !read.contains("'inner/fi' INTO")).chain(unloads).chain(folders) {
        assert!(
            database.error(&statement).contains("outside file_roots"),
            "{statement}: {}",
            database.error(&statement)
        );
    }
    assert_eq!((database.column::<u8>("SELECT i FROM t"), std::fs::read_dir(secret).unwrap().count()), (vec![2], 1));
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let (home, value) = (tempfile::tempdir().unwrap(), "chr(27) || '[2J' || chr(155) || chr(127)");
    let (select, cast) = (format!("SELECT {value}"), format!("SELECT ({value})::int"));
    for arguments in
        [vec!["-c", &select], vec!["-x", "-c", &select], vec!["--format", "json", "-c", &select], vec!["-c", &cast]]
    {
        let (_, out, error) = skewd(home.path(), &[&["sql"], &*arguments].concat());
        let shown = out + &error;
        assert!(
            shown.contains("[2J") && !shown.contains(|character: char| character.is_control() && character != '\n'),
            "{shown:?}"
        );
    }
}

#[test]
fn connections_past_the_limit_are_refused_by_name_and_scrapes_go_on() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), &format!("{QUIET}[limits]\nconnections = 1\n"));
    let seated = (TcpStream::connect(&daemon.http).unwrap(), daemon.wire().unwrap());
    let (status, answer) = daemon.api("POST /api/v1/sql", json!({ "sql": "SELECT 1" }));
    assert!(status == 503 && answer.to_string().contains("[limits] connections"), "{answer}");
    assert!(daemon.wire().unwrap_err().contains("[limits] connections"));
    assert!(daemon.metrics().contains("skewd_build_info"));
    drop(seated);
    eventually("free seats", || daemon.try_rows("SELECT 1").unwrap().is_ok() && daemon.wire().is_ok());
}

#[test]
fn the_command_line_runs_a_long_statement_on_the_last_connection() {
    let home = tempfile::tempdir().unwrap();
    let _daemon = Daemon::start(home.path(), &format!("{QUIET}[limits]\nconnections = 1\nquery_time = \"1s\"\n"));
    let endless = "SELECT sum(i % 7) FROM generate_series(1, 1000000000000) AS g(i)";
    eventually("the statement reach its time", || skewd(home.path(), &["sql", "-c", endless]).2.contains("query_time"));
}

#[test]
fn a_join_that_never_waits_is_still_timed_out_and_stopped_when_its_client_goes() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), QUIET);
    let running =
        |count| eventually("the count", || daemon.metrics().contains(&format!("skewd_queries_running {count}\n")));
    for condition in ["true", "a.i + b.i > 0", "a.i / 2000000 = b.i / 2000000"] {
        let series = "generate_series(1, 1000000)";
        let endless = format!("SELECT sum(a.i % b.i) FROM {series} a(i) JOIN {series} b(i) ON {condition}");
        let timed = daemon.try_rows(&format!("SET statement_timeout TO 200; {endless}")).unwrap();
        assert!(timed.unwrap_err().contains("statement_timeout"));
        let client = daemon.send("POST /api/v1/sql", &[&daemon.bearer()], &json!({ "sql": endless }).to_string());
        running(1);
        drop(client);
        running(0);
    }
    // Whether a join that gives no row stops soon shows only in time, so the plan is checked instead.
    let filtered = "generate_series(1, 9) a(i) JOIN generate_series(1, 9) b(i) ON a.i = b.i AND a.i + b.i < 0";
    let plan = daemon.rows(&format!("EXPLAIN VERBOSE SELECT count(*) FROM {filtered}")).concat().concat();
    assert!(plan.contains("HashJoinExec") && plan.contains("YieldingExec"), "{plan}");
    let no_match =
        "SELECT count(*) FROM generate_series(1, 1000) a(i) JOIN generate_series(1, 1000000) b(i) ON a.i + b.i < 0";
    assert!(
        daemon
            .try_rows(&format!("SET statement_timeout TO 20; {no_match}"))
            .unwrap()
            .unwrap_err()
            .contains("statement_timeout")
    );
}

#[test]
fn a_stalled_client_is_cut_off_and_its_query_stopped() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(home.path(), &format!("{QUIET}[limits]\nstall = \"1s\"\nidle = \"1s\"\nqueries = 1\n"));
    let endless = json!({ "sql": "SELECT i FROM generate_series(1, 1000000000000) AS g(i)" }).to_string();
    let headers = [&daemon.bearer(), "Accept: application/vnd.apache.arrow.stream"];
    let mut unread = daemon.send("POST /api/v1/sql", &headers, &endless).unwrap();
    eventually("the limit on queries", || {
        unread.read_exact(&mut vec![0; 1 << 20]).unwrap();
        daemon.try_rows("SELECT 1").unwrap().is_err_and(|message| message.contains("[limits] queries"))
    });
    eventually("the query stop", || daemon.metrics().contains("skewd_queries_running 0\n"));

    for unfinished in [
        "",
        "GET / HT",
        "POST /login HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 9\r\n\r\nt",
    ] {
        let mut socket = TcpStream::connect(&daemon.http).unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_mins(2))).unwrap();
        socket.write_all(unfinished.as_bytes()).and_then(|()| socket.read_to_end(&mut Vec::new())).unwrap();
    }

    let (idle, in_transaction) = (daemon.wire().unwrap(), daemon.wire().unwrap());
    wire_rows(&in_transaction, "BEGIN").unwrap();
    eventually("the transaction end", || in_transaction.is_closed());
    assert_eq!(wire_rows(&idle, "SELECT 1").unwrap(), [["1"]]);
}

//! An engine in a scratch folder, and a daemon as a child process.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use arrow::array::RecordBatch;
use itertools::Itertools;
use serde_json::{Value, json};
use skewd::engine::{Engine, EngineOptions, Session, Stats};
use skewd::error::Result;
use skewd::{Dialect, Renderer};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::model::Rows;

/// A configuration with no background timing.
pub const QUIET: &str = "[bench]\ninterval = \"0s\"\n";

static SOCKETS: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Engine::runtime().unwrap());

pub struct Database {
    session: Arc<tokio::sync::Mutex<Session>>,
    pub engine: Arc<Engine>,
    /// For the test's own files. The data folder is within it.
    pub folder: Arc<TempDir>,
}

#[derive(Debug, Default, Clone)]
pub struct Answer {
    /// Each as its name and type.
    pub columns: Vec<(String, String)>,
    pub rows: Vec<Vec<String>>,
    pub stats: Stats,
    pub warnings: Vec<String>,
}

impl Database {
    pub fn new() -> Self {
        Self::with(EngineOptions::default())
    }

    pub fn with(options: EngineOptions) -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        Self::connect(Engine::open(&folder.path().join("data"), options).unwrap(), folder)
    }

    fn connect(engine: Arc<Engine>, folder: Arc<TempDir>) -> Self {
        Self { session: Arc::new(Session::new(&engine, Dialect::Redshift, "test").into()), engine, folder }
    }

    pub fn another_session(&self) -> Self {
        Self::connect(self.engine.clone(), self.folder.clone())
    }

    /// The last statement's answer. `{dir}` is the scratch folder, and `{data}` is `tests/data`.
    pub fn try_run(&self, script: &str) -> Result<Answer> {
        let script = script.replace("{dir}", self.folder.path().to_str().unwrap());
        let script = script.replace("{data}", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data"));
        let session = self.session.clone();
        let running = RUNTIME.spawn(async move {
            let mut outcome = session.lock().await.run(&script).await?;
            let rows = text_rows(&outcome.collect().await?);
            let columns = outcome.columns.iter().map(|column| (column.name.clone(), column.type_name())).collect();
            Ok(Answer { columns, rows, stats: outcome.stats(), warnings: outcome.warnings() })
        });
        RUNTIME.block_on(running).unwrap()
    }

    pub fn run(&self, script: &str) -> Answer {
        self.try_run(script).unwrap_or_else(|error| panic!("{error}\nin: {script:.2000}"))
    }

    pub fn column<T: std::str::FromStr<Err: std::fmt::Debug>>(&self, query: &str) -> Vec<T> {
        self.run(query).rows.iter().map(|row| row[0].parse().unwrap()).collect()
    }

    pub fn error(&self, script: &str) -> String {
        self.try_run(script).map(drop).unwrap_err().to_string()
    }
}

pub fn text_rows(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let rows_of = |batch: &RecordBatch| {
        let columns: Vec<_> = batch.columns().iter().map(|values| Renderer::new(values).unwrap()).collect();
        let row = |row| columns.iter().map(|values| values.text(row).unwrap_or("NULL".into())).collect();
        (0..batch.num_rows()).map(row).collect::<Vec<_>>()
    };
    batches.iter().flat_map(rows_of).collect()
}

/// The binary, or the one that `SKEWD` names, run in `home` with none of this machine's settings.
pub fn command(home: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("SKEWD").unwrap_or(env!("CARGO_BIN_EXE_skewd").into()));
    command.args(arguments).current_dir(home).env_clear().env("TMPDIR", home).stdin(Stdio::null());
    command
}

/// The exit status, standard output and standard error.
pub fn skewd(home: &Path, arguments: &[&str]) -> (i32, String, String) {
    let Output { status, stdout, stderr } = command(home, arguments).output().unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// `skewd serve` on ports of the system's choosing. Dropping it kills it.
pub struct Daemon {
    pub process: Child,
    pub home: PathBuf,
    pub http: String,
    pub pg_port: u16,
    pub token: String,
    /// What it has written to standard error so far.
    pub log: Arc<Mutex<String>>,
}

impl Daemon {
    pub fn start(home: &Path, config: &str) -> Self {
        std::fs::write(home.join("config.toml"), config).unwrap();
        let mut serve = command(home, &["serve", "--http", "127.0.0.1:0", "--pg", "127.0.0.1:0"]);
        let mut process = serve.stderr(Stdio::piped()).spawn().unwrap();
        let (mut lines, log) = (
            BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap),
            Arc::<Mutex<String>>::default(),
        );
        let start = lines.by_ref().take_while_inclusive(|line| !line.contains("psql")).join("\n");
        let after = |words: &str| {
            start.split_once(words).unwrap_or_else(|| panic!("{start}")).1.split([' ', '/']).next().unwrap()
        };
        let (http, pg_port, written) =
            (after("Metrics     http://").to_owned(), after(" -p ").parse().unwrap(), log.clone());
        std::thread::spawn(move || {
            for line in [start].into_iter().chain(lines) {
                *written.lock().unwrap() += &format!("{line}\n");
            }
        });
        let token = std::fs::read_to_string(home.join("skewd-data/token")).unwrap().trim().to_owned();
        Self { process, home: home.to_owned(), http, pg_port, token, log }
    }

    /// Sends a request, given as its method and path, and leaves the answer unread.
    pub fn send(&self, request: &str, headers: &[&str], body: &str) -> std::io::Result<TcpStream> {
        let mut socket = TcpStream::connect(&self.http)?;
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        write!(
            socket,
            "{request} HTTP/1.0\r\nHost: {}\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            self.http,
            body.len()
        )?;
        Ok(socket)
    }

    /// The status, the headers and the body; `None` if the daemon is gone.
    pub fn request(&self, request: &str, headers: &[&str], body: &str) -> Option<(u16, String, Vec<u8>)> {
        let mut answer = Vec::new();
        self.send(request, headers, body).ok()?.read_to_end(&mut answer).ok()?;
        let body = answer.split_off(memchr::memmem::find(&answer, b"\r\n\r\n")? + 4);
        let head = String::from_utf8(answer).unwrap();
        Some((head[9..12].parse().unwrap(), head, body))
    }

    pub fn bearer(&self) -> String {
        format!("Authorization: Bearer {}", self.token)
    }

    pub fn api(&self, request: &str, body: Value) -> (u16, Value) {
        let (status, _, body) = self.request(request, &[&self.bearer()], &body.to_string()).unwrap();
        (status, serde_json::from_slice(&body).unwrap_or_default())
    }

    /// The last statement's rows.
    pub fn sql(&self, script: &str) -> Value {
        let (status, mut answer) = self.api("POST /api/v1/sql", json!({ "sql": script }));
        assert_eq!(status, 200, "{answer}");
        answer["results"].as_array_mut().unwrap().pop().unwrap()["rows"].take()
    }

    /// The last statement's rows, or the error's message; `None` if the daemon is gone.
    pub fn try_rows(&self, script: &str) -> Option<Result<Rows, String>> {
        let (_, _, body) =
            self.request("POST /api/v1/sql", &[&self.bearer()], &json!({ "sql": script }).to_string())?;
        let answer: Value = serde_json::from_slice(&body).ok()?;
        if let Some(message) = answer["error"]["message"].as_str() {
            return Some(Err(message.into()));
        }
        let text = |cell: &Value| cell.as_str().map_or(cell.to_string(), str::to_owned);
        let rows = answer["results"].as_array().unwrap().last().unwrap()["rows"].as_array().unwrap();
        Some(Ok(rows.iter().map(|row| row.as_array().unwrap().iter().map(text).collect()).collect()))
    }

    pub fn rows(&self, script: &str) -> Rows {
        self.try_rows(script).unwrap().unwrap_or_else(|message| panic!("{message}\nin: {script}"))
    }

    pub fn wire(&self) -> Result<tokio_postgres::Client, String> {
        self.wire_with("disable", tokio_postgres::NoTls)
    }

    pub fn wire_with<T>(&self, ssl_mode: &str, tls: T) -> Result<tokio_postgres::Client, String>
    where
        T: tokio_postgres::tls::MakeTlsConnect<tokio_postgres::Socket, Stream: Send + 'static>,
    {
        let url = format!("postgres://test:{}@127.0.0.1:{}/dev?sslmode={ssl_mode}", self.token, self.pg_port);
        let (client, connection) =
            SOCKETS.block_on(tokio_postgres::connect(&url, tls)).map_err(|error| format!("{error:?}"))?;
        SOCKETS.spawn(connection);
        Ok(client)
    }

    pub fn metrics(&self) -> String {
        String::from_utf8(self.request("GET /metrics", &[], "").unwrap().2).unwrap()
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("kill").args([name, &self.process.id().to_string()]).status().unwrap().success());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.log.lock().unwrap_or_else(|poisoned| poisoned.into_inner()));
        }
    }
}

/// Waits for something that the daemon does by itself. The deadline only keeps a failure from hanging.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..2400 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    panic!("never saw {what}");
}

pub fn wire_rows(client: &tokio_postgres::Client, script: &str) -> Result<Rows, String> {
    let messages = SOCKETS.block_on(client.simple_query(script)).map_err(|error| format!("{error:?}\nin: {script}"))?;
    let rows = messages.iter().filter_map(|message| match message {
        tokio_postgres::SimpleQueryMessage::Row(row) => Some(row),
        _ => None,
    });
    Ok(rows.map(|row| (0..row.len()).map(|at| row.get(at).unwrap_or("NULL").into()).collect()).collect())
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

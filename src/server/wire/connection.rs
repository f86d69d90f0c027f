//! One client's conversation: its messages in turn, and the simple query protocol.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use pgwire::api::ClientInfo;
use pgwire::messages::copy::{CopyDone, CopyOutResponse};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::extended::{Bound, Prepared};
use super::portal::{Event, Request, Run, SharedSession};
use super::rows::{Encoded, Formats, description};
use super::sqlstate::{error_response, idle_too_long, notice};
use super::{Server, Socket, login};
use crate::engine::{ResultColumn, TransactionState};
use crate::error::{Error, Result};
use crate::server::listener::Peer;
use crate::sql::{Script, Statement};

const LOGIN_TIME_MAX: Duration = Duration::from_secs(30);

/// Messages that are read ahead while a statement runs, in order to notice a client that has gone.
const READ_AHEAD_MAX: usize = 64;
const FLUSH_BYTES: usize = 64 << 10;

pub struct Connection {
    pub server: Arc<Server>,
    pub session: SharedSession,
    pub statements: HashMap<String, Prepared>,
    pub portals: HashMap<String, Bound>,
    /// The text that a syntax error would point into.
    pub script: Arc<str>,
    socket: Socket,
    ahead: VecDeque<Frontend>,
    cancel: Arc<Notify>,
    is_lost: bool,
}

/// A statement whose rows are being sent.
pub struct Open {
    pub columns: Vec<ResultColumn>,
    run: Run,
    is_copy: bool,
    /// Rows that an Execute with a limit has left, and how many of them it did send.
    held: Option<(Encoded, usize)>,
}

pub async fn serve(server: Arc<Server>, stream: TcpStream, peer: Peer) {
    let Ok(Some((socket, session))) = tokio::time::timeout(LOGIN_TIME_MAX, login::log_in(&server, stream, peer)).await
    else {
        return;
    };
    let ((pid, secret), cancel) = (socket.pid_and_secret_key(), Arc::new(Notify::new()));
    server.cancels.lock().insert((pid, secret.to_bytes()), cancel.clone());
    let (statements, portals, ahead) = (HashMap::new(), HashMap::new(), VecDeque::new());
    let session = Arc::new(session.into());
    let mut connection =
        Connection { server, session, statements, portals, script: "".into(), socket, ahead, cancel, is_lost: false };
    while !connection.is_lost && connection.turn().await.is_ok() {}
}

impl Drop for Connection {
    fn drop(&mut self) {
        let (pid, secret) = self.socket.pid_and_secret_key();
        self.server.cancels.lock().remove(&(pid, secret.to_bytes()));
    }
}

impl Connection {
    /// Handles one message. After an error in the extended protocol, those up to the next Sync are passed over.
    async fn turn(&mut self) -> Result<()> {
        let holds_nothing = self.portals.is_empty() && self.session.lock().await.state() == TransactionState::Idle;
        let message = if holds_nothing { self.receive_within(Duration::MAX).await? } else { self.receive().await? };
        let ends_turn = matches!(message, Frontend::Query(_) | Frontend::Sync(_));
        let handled = match message {
            Frontend::Query(query) => self.simple_query(query.query.into()).await,
            Frontend::Flush(_) => self.flush().await,
            Frontend::Terminate(_) => Err(self.lose()),
            other => self.extended(other).await,
        };
        let failed = handled.is_err();
        if let Err(error) = handled {
            self.session.lock().await.note_failure();
            self.send(error_response(&error, &self.script.clone())).await?;
            self.flush().await?;
            while !ends_turn && !matches!(self.receive().await?, Frontend::Sync(_)) {}
        }
        if ends_turn || failed { self.ready().await } else { Ok(()) }
    }

    async fn ready(&mut self) -> Result<()> {
        let status = match self.session.lock().await.state() {
            TransactionState::Idle => TransactionStatus::Idle,
            TransactionState::Open => TransactionStatus::Transaction,
            TransactionState::Failed => TransactionStatus::Error,
        };
        if status != TransactionStatus::Transaction {
            self.portals.clear();
        }
        self.send(Backend::ReadyForQuery(ReadyForQuery::new(status))).await?;
        self.flush().await
    }

    fn lose(&mut self) -> Error {
        self.is_lost = true;
        Error::Cancelled
    }

    /// The next message of something that the client has begun.
    pub async fn receive(&mut self) -> Result<Frontend> {
        self.receive_within(self.server.app.config.limits.idle).await
    }

    async fn receive_within(&mut self, patience: Duration) -> Result<Frontend> {
        if let Some(message) = self.ahead.pop_front() {
            return Ok(message);
        }
        let message = tokio::time::timeout(patience, self.socket.next()).await;
        if message.is_err() {
            self.send(idle_too_long()).await?;
            self.flush().await?;
        }
        message.ok().flatten().and_then(Result::ok).ok_or_else(|| self.lose())
    }

    pub async fn send(&mut self, message: Backend) -> Result<()> {
        if self.is_lost || message.encode(self.socket.write_buffer_mut()).is_err() {
            return Err(self.lose());
        }
        self.flush_if_full().await
    }

    async fn flush_if_full(&mut self) -> Result<()> {
        if self.socket.write_buffer().len() < FLUSH_BYTES { Ok(()) } else { self.flush().await }
    }

    pub async fn flush(&mut self) -> Result<()> {
        tokio::time::timeout(self.server.app.config.limits.stall, self.socket.flush())
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| self.lose())
    }

    /// Waits for work, unless the client cancels it or goes away first.
    pub async fn attend<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancel = self.cancel.clone();
        let (mut work, mut cancelled) = (std::pin::pin!(work), std::pin::pin!(cancel.notified()));
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = &mut cancelled => return Err(Error::Cancelled),
                // Work that never waits uses up the whole of each turn.
                message = tokio::task::unconstrained(self.socket.next()), if self.ahead.len() < READ_AHEAD_MAX => match message {
                    Some(Ok(message)) => self.ahead.push_back(message),
                    _ => return Err(self.lose()),
                },
            }
        }
    }

    async fn simple_query(&mut self, text: Arc<str>) -> Result<()> {
        self.script = text.clone();
        let (mut script, mut is_empty) = (Script::new(&text), true);
        loop {
            let dialect = self.session.lock().await.dialect();
            let Some(source) = script.next(dialect) else { break };
            let statement = self.session.lock().await.parse(source, &mut crate::sql::no_parameters)?;
            let mut open = self.open(statement, source.text.into(), Formats::default()).await?;
            if !open.columns.is_empty() && !open.is_copy {
                self.send(description(&open.columns, &Formats::default())).await?;
            }
            self.send_rows(&mut open, usize::MAX).await?;
            is_empty = false;
        }
        if is_empty { self.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new())).await } else { Ok(()) }
    }

    /// Starts a statement, first taking the rows of a COPY FROM STDIN.
    pub async fn open(&mut self, statement: Statement, text: Arc<str>, formats: Formats) -> Result<Open> {
        let spool = match &statement {
            Statement::Load(load) if load.locations.is_empty() => Some(self.receive_copy().await?),
            Statement::Deallocate(name) => {
                self.statements
                    .retain(|prepared, _| name.as_ref().is_some_and(|name| !name.eq_ignore_ascii_case(prepared)));
                None
            }
            _ => None,
        };
        let is_copy = matches!(&statement, Statement::Unload(unload) if unload.prefix.is_none());
        let request = Request { statement, text, formats, input: spool.as_ref().map(|spool| spool.to_path_buf()) };
        let mut run = Run::start(&self.server.app, &self.session, request);
        let columns = match self.attend(run.next()).await {
            Ok(Event::Started(columns)) => columns,
            Ok(_) => Vec::new(),
            Err(Error::BadRow(row)) if spool.is_some() => {
                return Err(Error::BadRow(Box::new(crate::error::BadRow { file: "the data".into(), ..*row })));
            }
            Err(error) => return Err(error),
        };
        if is_copy {
            self.send(Backend::CopyOutResponse(CopyOutResponse::new(0, 0, Vec::new()))).await?;
        }
        Ok(Open { columns, run, is_copy, held: None })
    }

    /// Sends up to `rows_max` rows, and says whether that ended the statement.
    pub async fn send_rows(&mut self, open: &mut Open, rows_max: usize) -> Result<bool> {
        let (mut sent, cancel) = (0, self.cancel.clone());
        let mut cancelled = std::pin::pin!(cancel.notified());
        while sent < rows_max {
            if futures::FutureExt::now_or_never(&mut cancelled).is_some() {
                return Err(Error::Cancelled);
            }
            let (rows, first) = match open.held.take() {
                Some(held) => held,
                None => match self.attend(open.run.next()).await? {
                    Event::Rows(rows) => (rows, 0),
                    Event::Started(_) => continue,
                    Event::Ended { tag, rows_affected, warnings } => {
                        return self
                            .complete(open, tag, rows_affected.unwrap_or(sent as u64), &warnings)
                            .await
                            .map(|()| true);
                    }
                },
            };
            let end = rows.ends.len().min(first.saturating_add(rows_max - sent));
            let offset = |row: usize| row.checked_sub(1).map_or(0, |previous| rows.ends[previous]);
            self.socket.write_buffer_mut().extend_from_slice(&rows.bytes[offset(first)..offset(end)]);
            self.flush_if_full().await?;
            sent += end - first;
            open.held = (end < rows.ends.len()).then_some((rows, end));
        }
        self.send(Backend::PortalSuspended(PortalSuspended::new())).await.map(|()| false)
    }

    async fn complete(&mut self, open: &Open, tag: &str, rows: u64, warnings: &[String]) -> Result<()> {
        if open.is_copy {
            self.send(Backend::CopyDone(CopyDone::new())).await?;
        }
        for warning in warnings {
            self.send(notice(warning)).await?;
        }
        let tag = match tag {
            "INSERT" => format!("INSERT 0 {rows}"),
            _ if open.is_copy => format!("COPY {rows}"),
            "SELECT" | "UPDATE" | "DELETE" | "COPY" => format!("{tag} {rows}"),
            _ => tag.into(),
        };
        self.send(Backend::CommandComplete(CommandComplete::new(tag))).await
    }
}

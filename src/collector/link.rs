//! A read-only session on a watched database.

use std::str::FromStr;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage, SimpleQueryRow};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Kind, SourceConfig};
use crate::error::{Error, Result, causes};

/// To connect and log in; also what a silent server gets beyond its statement timeout.
const PATIENCE: Duration = Duration::from_secs(15);

/// Every query runs in a read-only transaction, by the simple protocol, which Redshift and poolers all speak.
pub struct Link<'a> {
    client: Client,
    /// Left alone, the connection would outlive its client for as long as an answer is awaited.
    _connection: JoinSet<()>,
    source: &'a SourceConfig,
}

pub struct Row(SimpleQueryRow);

impl<'a> Link<'a> {
    pub async fn open(source: &'a SourceConfig) -> Result<Self> {
        let connect = async {
            let mut address = source.address()?;
            address.application_name("skewd").keepalives_idle(Duration::from_mins(1));
            if let Some(password) = source.password()? {
                address.password(password);
            }
            let connected = match address.get_ssl_mode() {
                SslMode::Disable => address.connect(NoTls).await.map(driven),
                _ => address
                    .connect(MakeRustlsConnect::new(crate::tls::client(source.ca_file.as_deref())?))
                    .await
                    .map(driven),
            };
            connected.map_err(|error| Error::Unavailable(format!("cannot connect: {}", reason(&error))))
        };
        let silent = |_| Error::Unavailable(format!("cannot connect: no answer within {} s", PATIENCE.as_secs()));
        let (client, _connection) =
            timeout(PATIENCE, connect).await.map_err(silent).flatten().map_err(|error| source.failed(error))?;
        let link = Self { client, _connection, source };
        link.rows(&link.begin()).await.map(|_| link)
    }

    fn begin(&self) -> String {
        let millis = self.source.timeout.as_millis();
        match self.source.kind {
            Kind::Redshift => format!("BEGIN READ ONLY; SET statement_timeout TO {millis}"),
            // A policy on rows would hide some from a count; with it off, the count fails instead.
            Kind::Postgres => format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout TO {millis};
                 SET LOCAL row_security TO off; SET LOCAL DateStyle TO ISO"
            ),
        }
    }

    pub async fn rows(&self, query: &str) -> Result<Vec<Row>> {
        self.send(query).await?.map_err(|error| self.failed(&error))
    }

    /// The rows, or the server's reason if the user may not read them or it has no such thing.
    pub async fn rows_or_refusal(&self, query: &str) -> Result<Result<Vec<Row>, String>> {
        let refusals = [SqlState::INSUFFICIENT_PRIVILEGE, SqlState::UNDEFINED_TABLE, SqlState::FEATURE_NOT_SUPPORTED];
        match self.send(query).await? {
            Err(error) if error.code().is_some_and(|code| refusals.contains(code)) => {
                self.rows(&format!("ROLLBACK; {}", self.begin())).await.map(|_| Err(reason(&error)))
            }
            other => other.map(Ok).map_err(|error| self.failed(&error)),
        }
    }

    /// Ends the transaction, so that the server logs no lost client.
    pub async fn close(self) -> Result<()> {
        self.rows("COMMIT").await.map(drop)
    }

    async fn send(&self, query: &str) -> Result<Result<Vec<Row>, tokio_postgres::Error>> {
        let answer = timeout(self.source.timeout + PATIENCE, self.client.simple_query(query)).await;
        let row = |message| if let SimpleQueryMessage::Row(row) = message { Some(Row(row)) } else { None };
        let answer = answer.map_err(|_| self.source.failed("no answer within its timeout"))?;
        Ok(answer.map(|messages| messages.into_iter().filter_map(row).collect()))
    }

    fn failed(&self, error: &tokio_postgres::Error) -> Error {
        let advice = if error.code() == Some(&SqlState::QUERY_CANCELED) { "; raise the source's timeout" } else { "" };
        self.source.failed(reason(error) + advice)
    }
}

fn driven((client, connection): (Client, impl Future + Send + 'static)) -> (Client, JoinSet<()>) {
    (client, JoinSet::from_iter([connection.map(drop)]))
}

fn reason(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(refusal) => refusal.message().into(),
        None => causes(error),
    }
}

/// A name as the database must be sent it, whatever its case or characters.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Row {
    /// As it was sent; `None` for NULL.
    pub fn cell(&self, column: usize) -> Option<&str> {
        self.0.try_get(column).ok().flatten()
    }

    /// Without the blanks that Redshift pads names with; empty for NULL.
    pub fn name(&self, column: usize) -> &str {
        self.cell(column).unwrap_or_default().trim_end_matches(' ')
    }

    pub fn number<T: FromStr>(&self, column: usize) -> Option<T> {
        self.cell(column)?.parse().ok()
    }
}

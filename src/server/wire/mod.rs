//! The Postgres wire protocol. pgwire frames the messages and does SCRAM; the conversation is here.

mod connection;
mod copy;
mod extended;
mod login;
mod parameters;
mod portal;
mod rows;
mod sqlstate;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::login::Credentials;
use super::App;
use super::listener::Peer;

type Socket =
    tokio_util::codec::Framed<pgwire::tokio::server::MaybeTls, pgwire::tokio::server::PgWireMessageServerCodec<()>>;

/// What all connections share.
pub struct Server {
    app: Arc<App>,
    credentials: Arc<Credentials>,
    tls: Option<TlsAcceptor>,
    /// Each open connection's signal to stop its statement, by the key that a cancel request must give.
    cancels: Mutex<HashMap<(i32, bytes::Bytes), Arc<Notify>>>,
    stopping: CancellationToken,
}

impl Server {
    pub fn new(app: Arc<App>, tls: Option<TlsAcceptor>, stopping: CancellationToken) -> Self {
        Self { credentials: Arc::new(Credentials::of(&app.token)), app, tls, cancels: Mutex::default(), stopping }
    }

    /// When the daemon stops, the connection ends at once, and its transaction is rolled back.
    pub async fn converse(self: Arc<Self>, stream: TcpStream, peer: Peer) {
        self.stopping.run_until_cancelled(connection::serve(self.clone(), stream, peer)).await;
    }
}

//! One HTTP connection, with TLS if its first byte asks for that.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::ApiError;
use super::listener::Peer;

/// The first byte of a TLS handshake, which starts no HTTP request.
const HANDSHAKE: u8 = 0x16;

pub struct Http {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    /// How long a client may take to send its next request, or any part of one, or to take part of an answer.
    pub stall: Duration,
    pub stopping: CancellationToken,
}

impl Http {
    pub async fn converse(self: Arc<Self>, stream: TcpStream, peer: Peer) {
        let mut first = [0];
        let Some(Ok(Ok(1))) = self.stopping.run_until_cancelled(timeout(self.stall, stream.peek(&mut first))).await
        else {
            return;
        };
        match self.tls.as_ref().filter(|_| first == [HANDSHAKE]) {
            Some(tls) => {
                if let Ok(Ok(stream)) = timeout(self.stall, tls.accept(stream)).await {
                    self.answer(stream, Peer { is_private: true, has_tls: true, ..peer }).await;
                }
            }
            None => self.answer(stream, peer).await,
        }
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Send + 'static, peer: Peer) {
        let (mut stream, stall) = (TimeoutWriter::new(stream), self.stall);
        stream.set_timeout(Some(stall));
        let service = hyper::service::service_fn(|mut request: Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(peer);
            self.router.clone().oneshot(request.map(|body| unless_stalled(Body::new(body), stall)))
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(stall).keep_alive(peer.is_seated);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(Box::pin(stream)), service));
        if self.stopping.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}

fn unless_stalled(body: Body, stall: Duration) -> Body {
    Body::from_stream(futures::stream::try_unfold(body.into_data_stream(), move |mut parts| async move {
        let stalled = |_| axum::Error::new("the client sent nothing for longer than [limits] stall");
        let part = timeout(stall, parts.next()).await.map_err(stalled)?.transpose()?;
        Ok::<_, axum::Error>(part.map(|part| (part, parts)))
    }))
}

/// Stands before every route that takes the token. A request with no [`Peer`] comes from within the process.
pub async fn require_private_seat(request: Request, next: Next) -> Response {
    match request.extensions().get() {
        Some(Peer { is_private: false, .. }) => {
            ApiError::new(StatusCode::FORBIDDEN, super::TLS_REQUIRED).into_response()
        }
        Some(Peer { is_seated: false, .. }) => {
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, super::NO_SEAT).into_response()
        }
        _ => next.run(request).await,
    }
}

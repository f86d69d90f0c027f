//! How the commands reach the tables: through the daemon that holds the folder, or else through the same API in
//! this process.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use indicatif::{ProgressBar, ProgressStyle};
use serde::de::DeserializeOwned;
use serde_json::json;
use tower::ServiceExt;

use super::Setup;
use super::output::{Failure, Outcome};
use crate::error::{Error, Result};
use crate::server::{App, ErrorBody, SessionInfo, SqlAnswer, router, running_daemon};
use crate::sql::Dialect;
use crate::store::Store;
use crate::token::Token;

/// How long to wait for a folder that another command holds, or that a daemon is still opening.
const WAIT_MAX: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(300);

pub struct Client {
    token: Token,
    route: Route,
}

enum Route {
    Daemon(SocketAddr, Box<hyper_util::client::legacy::Client<HttpConnector, Body>>),
    Here(Arc<App>, Router),
}

impl Client {
    /// Runs `work` with a client, and then closes the store if it was opened here.
    pub async fn with<T>(setup: Setup, creates: bool, work: impl AsyncFnOnce(&Self) -> Outcome<T>) -> Outcome<T> {
        let client = Self::connect(setup, creates).await?;
        let outcome = work(&client).await;
        if let Route::Here(app, router) = client.route {
            drop(router);
            app.close().await?;
        }
        outcome
    }

    async fn connect(setup: Setup, creates: bool) -> Result<Self> {
        let (folder, started) = (&setup.config.data_dir, Instant::now());
        if !creates && !Store::exists(folder) {
            return Err(Error::file(folder, "there are no tables here; name the data folder with --data-dir"));
        }
        loop {
            if let Some(address) = running_daemon(folder) {
                let unknown = || {
                    Error::Denied(
                        "a daemon holds the data folder; set SKEWD_TOKEN to the token that it was given".into(),
                    )
                };
                let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build_http();
                return Ok(Self {
                    token: Token::find(folder)?.ok_or_else(unknown)?,
                    route: Route::Daemon(address, Box::new(http)),
                });
            }
            match App::open(setup.config.clone(), setup.compute.clone(), |_| Ok(Token::random())) {
                Err(Error::InUse(_)) if started.elapsed() < WAIT_MAX => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                opened => return opened.map(Self::of),
            }
        }
    }

    pub fn of(app: Arc<App>) -> Self {
        Self { token: app.token.clone(), route: Route::Here(app.clone(), router(app)) }
    }

    /// The answer's body, and whether its status was a success.
    async fn send(&self, method: Method, path: &str, body: serde_json::Value) -> Result<(bool, bytes::Bytes)> {
        let lost = |error: &dyn std::error::Error| {
            Error::Unavailable(format!("the daemon did not answer ({error}); see its log"))
        };
        let origin =
            if let Route::Daemon(address, _) = &self.route { format!("http://{address}") } else { String::new() };
        let request = Request::builder().method(method).uri(format!("{origin}/api/v1/{path}"));
        let request = request.header("authorization", format!("Bearer {}", self.token.reveal()));
        let request = request
            .body(if body.is_null() { Body::empty() } else { body.to_string().into() })
            .map_err(|error| lost(&error))?;
        let response = match &self.route {
            Route::Daemon(_, http) => http.request(request).await.map_err(|error| lost(&error))?.map(Body::new),
            Route::Here(_, router) => router.clone().oneshot(request).await.map_err(|error| lost(&error))?,
        };
        Ok((
            response.status().is_success(),
            axum::body::to_bytes(response.into_body(), usize::MAX).await.map_err(|error| lost(&error))?,
        ))
    }

    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: serde_json::Value) -> Outcome<T> {
        match self.send(method, path, body).await? {
            (true, body) => Ok(decode(if body.is_empty() { b"null" } else { &body })?),
            (false, body) => Err(Failure::Answered(decode::<ErrorBody>(&body)?.error, None)),
        }
    }

    /// Runs `work` in a session, given by its id, and then ends it.
    pub async fn in_session<T>(&self, dialect: Dialect, work: impl AsyncFnOnce(&str) -> Outcome<T>) -> Outcome<T> {
        let session: SessionInfo = self.call(Method::POST, "sessions", json!({ "dialect": dialect })).await?;
        let outcome = work(&session.id).await;
        let closed = self.call::<()>(Method::DELETE, &format!("sessions/{}", session.id), json!(null)).await;
        outcome.and_then(|value| closed.map(|()| value))
    }

    pub async fn session(&self, id: &str) -> Outcome<SessionInfo> {
        self.call(Method::GET, &format!("sessions/{id}"), json!(null)).await
    }

    /// Runs a script, showing the progress of any long load. Ctrl-C stops it.
    pub async fn sql(&self, session: &str, script: &str) -> Outcome<SqlAnswer> {
        tokio::select! {
            answer = self.send(Method::POST, "sql", json!({ "sql": script, "session": session })) => Ok(decode(&answer?.1)?),
            never = self.show_progress(session) => match never {},
            _ = tokio::signal::ctrl_c() => Err(Error::Cancelled.into()),
        }
    }

    /// Draws only on a terminal. A daemon that is too busy to tell the progress may still be running the statement.
    async fn show_progress(&self, session: &str) -> std::convert::Infallible {
        let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}");
        let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            if let Ok(SessionInfo { bytes_read, bytes_total, .. }) = self.session(session).await
                && (bytes_read < bytes_total || bar.length().is_some())
            {
                bar.set_length(bytes_total);
                bar.set_position(bytes_read);
            }
        }
    }
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| {
        Error::Unavailable(format!("the daemon's answer cannot be read ({error}); is it another version?"))
    })
}

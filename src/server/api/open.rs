//! The routes that need no token. None shows a row's value.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::{ApiError, ErrorBody};
use crate::server::App;

/// The last collection, the last timings and the daemon's own metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics", security(()), responses((status = OK, description = "Prometheus's text format", body = String)))]
pub async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, ApiError> {
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], app.metrics.scrape(&app.engine)?))
}

/// Whether the daemon is running.
#[utoipa::path(get, path = "/-/healthy", security(()), responses((status = OK, description = "It is", body = String)))]
pub async fn healthy() -> &'static str {
    "healthy\n"
}

/// Whether the daemon accepts writes as well as reads.
#[utoipa::path(get, path = "/-/ready", security(()), responses(
    (status = OK, description = "It does", body = String),
    (status = SERVICE_UNAVAILABLE, description = "The disk is full, or a write has failed", body = ErrorBody),
))]
pub async fn ready(State(app): State<Arc<App>>) -> Result<&'static str, ApiError> {
    app.engine.mend().await;
    Ok(app.engine.store().check_ready().map(|()| "ready\n")?)
}

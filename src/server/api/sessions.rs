//! Sessions that last from one request to the next, for a prompt.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::Payload;
use super::{ApiError, ErrorBody};
use crate::engine::{Session, TransactionState};
use crate::error::{Error, Result};
use crate::ingest::Progress;
use crate::server::App;
use crate::sql::Dialect;

/// The name that `current_user` gives over HTTP.
pub const HTTP_USER: &str = "admin";

pub type Shared = Arc<tokio::sync::Mutex<Session>>;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Entry>>);

struct Entry {
    session: Shared,
    progress: Arc<Progress>,
    used_at: Instant,
}

impl Sessions {
    pub fn get(&self, id: &str) -> Result<(Shared, Arc<Progress>)> {
        let mut sessions = self.0.lock();
        let entry = sessions
            .get_mut(id)
            .ok_or_else(|| Error::NotFound { kind: "session", name: crate::types::excerpt(id, 40) })?;
        entry.used_at = Instant::now();
        Ok((entry.session.clone(), entry.progress.clone()))
    }

    /// Ends the sessions that their clients have abandoned.
    pub fn expire(&self, idle_max: Duration) {
        self.0.lock().retain(|_, entry| entry.used_at.elapsed() < idle_max || Arc::strong_count(&entry.session) > 1);
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenRequest {
    #[serde(default)]
    dialect: Dialect,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SessionInfo {
    pub id: String,
    /// Null while a statement runs.
    pub dialect: Option<Dialect>,
    /// Null while a statement runs.
    pub in_transaction: Option<bool>,
    /// How far its latest load has come in one pass over the files.
    pub bytes_read: u64,
    pub bytes_total: u64,
}

/// Opens a session, which keeps its settings, temporary tables and transaction between requests.
#[utoipa::path(post, path = "/api/v1/sessions", request_body = OpenRequest, responses((status = OK, description = "The session", body = SessionInfo)))]
pub async fn open(
    State(app): State<Arc<App>>,
    Payload(request): Payload<OpenRequest>,
) -> Result<Json<SessionInfo>, ApiError> {
    let (id, session) =
        (format!("{:032x}", rand::random::<u128>()), Session::new(&app.engine, request.dialect, HTTP_USER));
    {
        let mut sessions = app.sessions.0.lock();
        if sessions.len() >= app.config.limits.connections as usize {
            // A client that was killed never closes its session, so the longest idle one that would lose no work makes way.
            let idle = sessions
                .iter()
                .filter(|(_, entry)| {
                    entry.session.try_lock().is_ok_and(|session| session.state() == TransactionState::Idle)
                })
                .min_by_key(|(_, entry)| entry.used_at);
            let idle = idle.map(|(id, _)| id.clone()).ok_or_else(|| Error::Limit(crate::server::NO_SEAT.into()))?;
            sessions.remove(&idle);
        }
        sessions.insert(
            id.clone(),
            Entry { progress: session.progress(), session: Arc::new(session.into()), used_at: Instant::now() },
        );
    }
    show(State(app), Path(id)).await
}

/// Where a session stands, and how far its load has come.
#[utoipa::path(get, path = "/api/v1/sessions/{id}", params(("id" = String, Path)), responses(
    (status = OK, description = "The session", body = SessionInfo),
    (status = "4XX", description = "It has ended", body = ErrorBody),
))]
pub async fn show(State(app): State<Arc<App>>, Path(id): Path<String>) -> Result<Json<SessionInfo>, ApiError> {
    let (session, progress) = app.sessions.get(&id)?;
    let (dialect, in_transaction) =
        session.try_lock().ok().map(|idle| (idle.dialect(), idle.state() != TransactionState::Idle)).unzip();
    let (bytes_read, bytes_total) = progress.bytes();
    Ok(Json(SessionInfo { id, dialect, in_transaction, bytes_read, bytes_total }))
}

/// Ends a session, rolling back its transaction and dropping its temporary tables.
#[utoipa::path(delete, path = "/api/v1/sessions/{id}", params(("id" = String, Path)), responses((status = NO_CONTENT, description = "It has ended")))]
pub async fn close(State(app): State<Arc<App>>, Path(id): Path<String>) -> StatusCode {
    app.sessions.0.lock().remove(&id);
    StatusCode::NO_CONTENT
}

//! `POST /api/v1/sql`.

use std::io::Seek;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tempfile::{SpooledData, SpooledTempFile};
use tokio_util::codec::{BytesCodec, FramedRead};
use utoipa::ToSchema;

use super::error::Payload;
use super::sessions::{HTTP_USER, Shared};
use super::{ApiError, SqlAnswer, answer};
use crate::engine::Session;
use crate::error::{Error, Result, invalid};
use crate::server::App;
use crate::sql::Dialect;

const ARROW: &str = "application/vnd.apache.arrow.stream";

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlRequest {
    /// Statements separated by semicolons.
    sql: String,
    dialect: Option<Dialect>,
    /// An open session to run in. Without one, the request is a session of its own.
    session: Option<String>,
}

/// Runs a script. Closing the connection stops it.
#[utoipa::path(post, path = "/api/v1/sql", request_body = SqlRequest, responses(
    (status = OK, description = "A result for each statement or, if the request accepts Arrow, the last result",
        content((SqlAnswer = "application/json"), ("application/vnd.apache.arrow.stream"))),
    (status = "4XX", description = "A statement was at fault", body = SqlAnswer),
))]
pub async fn run(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Payload(request): Payload<SqlRequest>,
) -> Result<Response, ApiError> {
    let (session, lasts) = (session_of(&app, &request)?, request.session.is_some());
    if headers.get(ACCEPT).and_then(|accepted| accepted.to_str().ok()).is_some_and(|accepted| accepted.contains(ARROW))
    {
        return Ok(arrow(&app, session, request.sql, lasts).await?);
    }
    let scope = answer::Scope {
        lasts,
        room_bytes: app.config.limits.result.as_u64() as usize,
        rows_max: usize::MAX,
        explain: None,
    };
    let shared = app.clone();
    let answering = async move { answer::as_json(&shared, &mut *session.lock().await, &request.sql, scope).await };
    let (status, answer) = app.compute(answering).finish().await??;
    Ok((status, [(CONTENT_TYPE, "application/json")], spooled(&app, answer)?).into_response())
}

fn spooled(app: &App, answer: SpooledTempFile) -> Result<Response> {
    const READ_BYTES: usize = 256 << 10;
    let mut file = match answer.into_inner() {
        SpooledData::InMemory(bytes) => return Ok(bytes.into_inner().into_response()),
        SpooledData::OnDisk(file) => file,
    };
    let length = file.stream_position().and_then(|length| file.rewind().map(|()| length));
    let length = length.map_err(Error::io("read a temporary file in", app.engine.scratch_folder()))?;
    let parts = FramedRead::with_capacity(tokio::fs::File::from_std(file), BytesCodec::new(), READ_BYTES);
    Ok(([(CONTENT_LENGTH, length)], Body::from_stream(parts)).into_response())
}

fn session_of(app: &App, request: &SqlRequest) -> Result<Shared> {
    match (&request.session, request.dialect) {
        (Some(_), Some(_)) => invalid!("a session has its own dialect; change it with SET dialect"),
        (Some(id), None) => Ok(app.sessions.get(id)?.0),
        (None, dialect) => Ok(Arc::new(Session::new(&app.engine, dialect.unwrap_or_default(), HTTP_USER).into())),
    }
}

async fn arrow(app: &App, session: Shared, script: String, lasts: bool) -> Result<Response> {
    let (sender, mut chunks) = tokio::sync::mpsc::channel(8);
    let sending = app.compute(async move {
        let mut session = session.lock().await;
        super::arrow::as_arrow(&mut session, &script, lasts, &sender).await.inspect_err(|_| session.note_failure())
    });
    let Some(first) = chunks.recv().await else {
        return Ok(([(CONTENT_TYPE, ARROW)], sending.finish().await??).into_response());
    };
    // A later failure breaks the connection, so that a part is never taken for the whole.
    let body = async_stream::stream! {
        yield Ok(first);
        while let Some(chunk) = chunks.recv().await {
            yield Ok(chunk);
        }
        yield sending.finish().await.flatten();
    };
    Ok(([(CONTENT_TYPE, ARROW)], Body::from_stream(body)).into_response())
}

//! Figures, advice, timings, verifying and backing up.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::Payload;
use super::{ApiError, ErrorBody};
use crate::advisor::{Advice, Question};
use crate::collector::SourceStatus;
use crate::diagnostics::{LOCAL_SOURCE, TableFigures};
use crate::lab::{self, CASES, Case, Plan, Report};
use crate::server::App;

/// The tables' figures as last collected, worst first.
#[utoipa::path(get, path = "/api/v1/tables", responses((status = OK, description = "The tables", body = [TableFigures])))]
pub async fn tables(State(app): State<Arc<App>>) -> Result<Response, ApiError> {
    Ok(Json(&app.collection().await?.tables).into_response())
}

#[derive(Serialize, ToSchema)]
pub struct Collected {
    tables: usize,
    duration_seconds: f64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectRequest {
    /// A watched database to read now, in place of the local store.
    source: Option<String>,
}

/// Collects now, and returns once the fresh figures are published.
#[utoipa::path(post, path = "/api/v1/collect", request_body = CollectRequest, responses(
    (status = OK, description = "They are; /api/v1/sources tells whether the source could be read", body = Collected),
))]
pub async fn collect(
    State(app): State<Arc<App>>,
    Payload(request): Payload<Option<CollectRequest>>,
) -> Result<Json<Collected>, ApiError> {
    let (started, source) = (Instant::now(), request.and_then(|request| request.source));
    let collection = app.poll(source.as_deref().unwrap_or(LOCAL_SOURCE)).await?;
    Ok(Json(Collected { tables: collection.tables.len(), duration_seconds: started.elapsed().as_secs_f64() }))
}

/// The local store and each watched database, with how its last reading went.
#[utoipa::path(get, path = "/api/v1/sources", responses((status = OK, description = "The sources", body = [SourceStatus])))]
pub async fn sources(State(app): State<Arc<App>>) -> Result<Json<Vec<SourceStatus>>, ApiError> {
    Ok(Json(app.collection().await?.sources.clone()))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdviceRequest {
    /// Each `table` or `schema.table`; with none, all.
    tables: Vec<String>,
    question: Question,
}

/// Reads stored tables, judges each of their keys, and chooses keys for a workload or the recent queries.
#[utoipa::path(post, path = "/api/v1/advice", request_body = AdviceRequest, responses(
    (status = OK, description = "The advice", body = Advice),
    (status = "4XX", description = "The question cannot be answered", body = ErrorBody),
))]
pub async fn advise(
    State(app): State<Arc<App>>,
    Payload(request): Payload<AdviceRequest>,
) -> Result<Json<Advice>, ApiError> {
    Ok(Json(app.advise(request.tables, request.question).await?))
}

#[derive(Serialize, ToSchema)]
pub struct LatestTimings {
    #[serde(flatten)]
    report: Report,
    /// Whether a run is under way.
    running: bool,
}

/// The latest timings.
#[utoipa::path(get, path = "/api/v1/benchmarks", responses((status = OK, description = "The timings", body = LatestTimings)))]
pub async fn timings(State(app): State<Arc<App>>) -> Json<LatestTimings> {
    let timings = app.timings();
    Json(LatestTimings { report: Report::clone(&timings.latest), running: timings.running })
}

/// Starts a run of the timings, unless one is under way.
#[utoipa::path(post, path = "/api/v1/benchmarks", responses((status = ACCEPTED, description = "A run is under way", body = LatestTimings)))]
pub async fn start_timing(State(app): State<Arc<App>>) -> (StatusCode, Json<LatestTimings>) {
    app.start_timing();
    (StatusCode::ACCEPTED, timings(State(app)).await)
}

/// The last 200 runs of the timings, oldest first. They outlast a restart.
#[utoipa::path(get, path = "/api/v1/benchmarks/history", responses((status = OK, description = "The runs", body = [Report])))]
pub async fn past_timings(State(app): State<Arc<App>>) -> Result<Json<Vec<Report>>, ApiError> {
    let folder = app.config.data_dir.clone();
    Ok(Json(app.blocking(move || lab::past_runs(&folder)).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TableTimingRequest {
    /// `table` or `schema.table`.
    table: String,
    /// With none, all that name no column.
    #[serde(default)]
    cases: Vec<String>,
    /// The rows that each query asks for.
    n: Vec<u64>,
    #[serde(default)]
    cold: bool,
}

/// Times TOP, SAMPLE and LIMIT on a stored table, and answers when it is done.
#[utoipa::path(post, path = "/api/v1/benchmarks/table", request_body = TableTimingRequest, responses(
    (status = OK, description = "The timings", body = Report),
    (status = "4XX", description = "The table or a case cannot be used", body = ErrorBody),
))]
pub async fn time_table(
    State(app): State<Arc<App>>,
    Payload(request): Payload<TableTimingRequest>,
) -> Result<Json<Report>, ApiError> {
    let mut cases = request.cases.iter().map(|name| Case::named(name)).collect::<Result<Vec<_>, _>>()?;
    if cases.is_empty() {
        cases.extend(CASES.iter().filter(|case| case.fits_any_table()));
    }
    let (engine, plan) = (app.engine.clone(), Plan { cases, n: request.n, cold: request.cold, ..Plan::default() });
    Ok(Json(app.compute(async move { lab::run_on(&engine, &request.table, &plan).await }).finish().await??))
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Damage {
    /// The tables that were checked.
    pub tables: u64,
    /// The pages of those that are whole.
    pub pages: u64,
    /// Each damaged table, and its first fault.
    pub damaged: Vec<(String, String)>,
}

/// Reads and decodes every page.
#[utoipa::path(post, path = "/api/v1/verify", responses((status = OK, description = "What was found", body = Damage)))]
pub async fn verify(State(app): State<Arc<App>>) -> Result<Json<Damage>, ApiError> {
    let snapshot = app.engine.store().snapshot();
    let check = move || {
        let mut found = Damage::default();
        for table in snapshot.catalog.tables() {
            found.tables += 1;
            match snapshot.verify(table) {
                Ok(pages) => found.pages += pages,
                Err(fault) => found.damaged.push((table.definition.name.to_string(), fault.to_string())),
            }
        }
        Json(found)
    };
    Ok(app.blocking(check).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BackupRequest {
    /// A new or empty folder on the daemon's machine.
    folder: String,
}

/// Writes a consistent copy that opens as a data folder, while writes go on.
#[utoipa::path(post, path = "/api/v1/backup", request_body = BackupRequest, responses(
    (status = NO_CONTENT, description = "The copy is on disk"),
    (status = "4XX", description = "The folder cannot be used", body = ErrorBody),
))]
pub async fn backup(
    State(app): State<Arc<App>>,
    Payload(request): Payload<BackupRequest>,
) -> Result<StatusCode, ApiError> {
    let (engine, folder) = (app.engine.clone(), app.engine.files().resolve(&request.folder)?);
    app.blocking(move || engine.store().backup(&folder)).await??;
    Ok(StatusCode::NO_CONTENT)
}

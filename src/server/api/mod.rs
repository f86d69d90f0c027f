//! The HTTP API. Its OpenAPI document is generated from these handlers.

mod admin;
mod answer;
mod arrow;
mod error;
mod open;
mod sessions;
mod sql;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use utoipa::OpenApi;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::admin::Damage;
pub use self::answer::{Scope, SqlAnswer, StatementResult, as_json};
pub use self::error::{ApiError, ErrorBody};
pub use self::sessions::{HTTP_USER, SessionInfo, Sessions};
use super::App;

#[derive(OpenApi)]
#[openapi(info(title = "skewd"), security(("token" = [])))]
struct Document;

pub fn router(app: Arc<App>) -> Router {
    let guarded = OpenApiRouter::new()
        .routes(routes!(sql::run))
        .routes(routes!(sessions::open))
        .routes(routes!(sessions::show, sessions::close))
        .routes(routes!(admin::tables))
        .routes(routes!(admin::collect))
        .routes(routes!(admin::sources))
        .routes(routes!(admin::advise))
        .routes(routes!(admin::timings, admin::start_timing))
        .routes(routes!(admin::past_timings))
        .routes(routes!(admin::time_table))
        .routes(routes!(admin::verify))
        .routes(routes!(admin::backup))
        .route_layer(middleware::from_fn_with_state(app.clone(), require_token))
        .route_layer(middleware::from_fn(super::http::require_private_seat));
    let open = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(open::metrics))
        .routes(routes!(open::healthy))
        .routes(routes!(open::ready));
    let (router, mut document) = open.merge(guarded).split_for_parts();
    let bearer = SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).build());
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    router
        .merge(super::page::router(app.clone()))
        .route("/api/v1/openapi.json", get(async || Json(document)))
        .fallback(async || {
            ApiError::new(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method; see /api/v1/openapi.json")
        })
        .layer(DefaultBodyLimit::max(app.config.limits.request.as_u64() as usize))
        .with_state(app)
}

pub fn bears_token(app: &App, headers: &HeaderMap) -> bool {
    let header =
        headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()).and_then(|value| value.split_once(' '));
    header.is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && app.token.matches(token.trim()))
}

/// The page's cookie does not count here, so no other site's page can call the API.
async fn require_token(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    if bears_token(&app, request.headers()) {
        return next.run(request).await;
    }
    let message = "this needs the daemon's token as `Authorization: Bearer …`; it is SKEWD_TOKEN, or else in the data folder's file `token`";
    ([("www-authenticate", "Bearer")], ApiError::new(StatusCode::UNAUTHORIZED, message)).into_response()
}

//! The admin page. The server renders all of it; it runs no script and loads nothing from outside.

mod access;
mod advice;
mod sql;
mod tables;
mod timings;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::http::header::{self, HeaderValue};
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};

pub use self::access::Secrets;
use super::{ApiError, App};
use crate::error::Error;

type Page = Result<Html<String>, ApiError>;

pub fn router(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/", get(tables::all))
        .route("/table", get(tables::one))
        .route("/advice", get(advice::show))
        .route("/timings", get(timings::show).post(timings::start))
        .route("/sql", get(sql::show).post(sql::run))
        .route_layer(from_fn_with_state(app, access::guard))
        .route("/login", post(access::log_in))
        .route_layer(from_fn(super::http::require_private_seat))
        .route("/style.css", get(async || ([(header::CONTENT_TYPE, "text/css")], include_str!("style.css"))))
        .route("/icon.svg", get(async || ([(header::CONTENT_TYPE, "image/svg+xml")], include_str!("icon.svg"))))
        .layer(map_response(harden))
}

async fn harden(mut response: Response) -> impl IntoResponse {
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn render(template: &impl Template) -> Page {
    Ok(Html(template.render().map_err(|error| Error::Internal(error.to_string()))?))
}

/// What the templates format numbers with.
mod show {
    use std::borrow::Borrow;

    pub fn count(count: impl Borrow<u64>) -> String {
        crate::types::grouped(*count.borrow())
    }

    pub fn bytes(bytes: impl Borrow<u64>) -> String {
        bytesize::ByteSize(*bytes.borrow()).to_string()
    }

    pub fn time(seconds: impl Borrow<f64>) -> String {
        crate::lab::duration(*seconds.borrow())
    }

    pub fn figure(value: impl Borrow<Option<f64>>) -> String {
        value.borrow().map_or("–".into(), |value| format!("{value:.2}"))
    }
}

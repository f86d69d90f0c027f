//! The SQL box. An address can fill it in, but only its own form runs anything.

use std::io::{BufReader, Seek};
use std::sync::Arc;

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::{Page, render, show};
use crate::engine::Session;
use crate::error::Error;
use crate::server::api::{HTTP_USER, Scope, as_json};
use crate::server::{App, SqlAnswer};
use crate::sql::Dialect;

const ROWS_SHOWN_MAX: usize = 500;
const RESULT_BYTES_MAX: usize = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    sql: String,
    dialect: Dialect,
    action: Action,
    secret: String,
}

#[derive(Default, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    Run,
    Explain,
    Analyze,
}

#[derive(Template)]
#[template(path = "sql.html")]
struct SqlPage<'a> {
    entry: &'a Entry,
    answer: Option<SqlAnswer>,
    secret: &'a str,
}

pub async fn show(State(app): State<Arc<App>>, Query(entry): Query<Entry>) -> Page {
    render(&SqlPage { entry: &entry, answer: None, secret: app.page_secrets.for_forms() })
}

pub async fn run(State(app): State<Arc<App>>, Form(entry): Form<Entry>) -> Page {
    app.page_secrets.check_form(&entry.secret)?;
    let explain = match entry.action {
        Action::Run => None,
        Action::Explain => Some(false),
        Action::Analyze => Some(true),
    };
    let scope = Scope { lasts: false, room_bytes: RESULT_BYTES_MAX, rows_max: ROWS_SHOWN_MAX, explain };
    let (mut session, script) = (Session::new(&app.engine, entry.dialect, HTTP_USER), entry.sql.clone());
    let shared = app.clone();
    let (_, mut spool) =
        app.compute(async move { as_json(&shared, &mut session, &script, scope).await }).finish().await??;
    let answer = spool.rewind().and_then(|()| Ok(serde_json::from_reader(BufReader::new(spool))?));
    let answer = answer.map_err(Error::io("read a temporary file in", app.engine.scratch_folder()))?;
    render(&SqlPage { entry: &entry, answer: Some(answer), secret: app.page_secrets.for_forms() })
}

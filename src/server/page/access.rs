//! Who may see the page, and whose forms count.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, Request, State};
use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use serde::Deserialize;

use super::render;
use crate::error::{Error, Result};
use crate::server::App;
use crate::server::api::bears_token;
use crate::server::listener::Peer;
use crate::token::Token;

/// Made anew each time that the daemon starts.
pub struct Secrets {
    /// A browser sends a cookie to every port of its host, so the cookie holds this and not the token.
    cookie: Token,
    /// In every form. Another page can have the cookie sent for it, but cannot read this.
    form: Token,
}

impl Secrets {
    pub fn new() -> Self {
        Self { cookie: Token::random(), form: Token::random() }
    }

    pub(super) fn for_forms(&self) -> &str {
        self.form.reveal()
    }

    pub(super) fn check_form(&self, given: &str) -> Result<()> {
        let refused = || Error::Denied("this form did not come from the daemon's own page; load the page again".into());
        self.form.matches(given).then_some(()).ok_or_else(refused)
    }
}

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage {
    was_wrong: bool,
}

#[derive(Deserialize)]
pub struct Login {
    token: String,
}

/// Named for the port, so that two daemons on one host do not log each other out.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = headers.get(HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':')?.1.parse::<u16>().ok());
    format!("skewd_{}", port.unwrap_or(0))
}

fn refuse(was_wrong: bool) -> Response {
    (StatusCode::UNAUTHORIZED, render(&LoginPage { was_wrong })).into_response()
}

pub async fn log_in(
    State(app): State<Arc<App>>,
    peer: Option<Extension<Peer>>,
    headers: HeaderMap,
    Form(login): Form<Login>,
) -> Response {
    if !app.token.matches(login.token.trim()) {
        return refuse(true);
    }
    // The same port also speaks plain HTTP, over which a browser must not send it.
    let secure = if peer.is_some_and(|peer| peer.has_tls) { "; Secure" } else { "" };
    let (name, value) = (cookie_name(&headers), app.page_secrets.cookie.reveal());
    let cookie = format!("{name}={value}; Path=/; HttpOnly; SameSite=Strict{secure}");
    ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response()
}

/// A token in the address is exchanged for the cookie, which takes it out of the address bar.
pub async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    if let Ok(Query(login)) = Query::try_from_uri(request.uri()) {
        return log_in(State(app), request.extensions().get().copied().map(Extension), headers.clone(), Form(login))
            .await;
    }
    let (name, cookies) = (
        cookie_name(headers),
        headers.get_all(COOKIE).iter().filter_map(|all| all.to_str().ok()).flat_map(|all| all.split(';')),
    );
    let has_cookie = cookies
        .filter_map(|cookie| cookie.trim().split_once('='))
        .any(|(own, value)| own == name && app.page_secrets.cookie.matches(value));
    if has_cookie || bears_token(&app, headers) { next.run(request).await } else { refuse(false) }
}

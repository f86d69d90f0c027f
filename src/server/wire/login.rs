//! The start of a connection: a login with the token as the password, or else a request to cancel.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{SinkExt, StreamExt};
use pgwire::api::auth::md5pass::{Md5PasswordAuthStartupHandler, hash_md5_password};
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use pgwire::api::auth::{AuthSource, LoginInfo, Password, ServerParameterProvider, StartupHandler};
use pgwire::api::{ClientInfo, PgWireConnectionState};
use pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use tokio::net::TcpStream;

use super::{Server, Socket};
use crate::engine::Session;
use crate::server::listener::Peer;
use crate::server::{NO_SEAT, TLS_REQUIRED};
use crate::sql::{Dialect, Settings};
use crate::token::Token;
use crate::types::DATABASE;

/// The settings that clients read at the start.
const REPORTED: [&str; 7] = [
    "server_version",
    "server_encoding",
    "client_encoding",
    "DateStyle",
    "TimeZone",
    "integer_datetimes",
    "standard_conforming_strings",
];

pub struct Credentials {
    salt: [u8; 16],
    salted_token: Vec<u8>,
}

impl Credentials {
    pub fn of(token: &Token) -> Self {
        let salt: [u8; 16] = rand::random();
        Self { salted_token: gen_salted_password(token.reveal(), &salt, SCRAM_ITERATIONS), salt }
    }
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credentials")
    }
}

#[async_trait]
impl AuthSource for Credentials {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(Password::new(Some(self.salt.into()), self.salted_token.clone()))
    }
}

/// For Redshift's own drivers, which cannot do SCRAM.
struct Md5Credentials(Token);

impl std::fmt::Debug for Md5Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Md5Credentials")
    }
}

#[async_trait]
impl AuthSource for Md5Credentials {
    async fn get_password(&self, login: &LoginInfo) -> PgWireResult<Password> {
        let salt: [u8; 4] = rand::random();
        Ok(Password::new(
            Some(salt.into()),
            hash_md5_password(login.user().unwrap_or_default(), self.0.reveal(), &salt).into(),
        ))
    }
}

struct Reported;

impl ServerParameterProvider for Reported {
    fn server_parameters<C: ClientInfo>(&self, _: &C) -> Option<HashMap<String, String>> {
        let settings = Settings::new(Dialect::default());
        REPORTED.into_iter().map(|name| Some((name.into(), settings.get(&name.to_lowercase()).ok()?.into()))).collect()
    }
}

fn fatal(code: &str, message: String) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new("FATAL".into(), code.into(), message)))
}

/// A socket that is ready for queries, and its session; `None` if the connection is over.
pub async fn log_in(server: &Server, stream: TcpStream, peer: Peer) -> Option<(Socket, Session)> {
    let mut socket: Socket = pgwire::tokio::server::negotiate_tls(stream, server.tls.clone()).await.ok()??;
    let md5 =
        Md5PasswordAuthStartupHandler::new(Arc::new(Md5Credentials(server.app.token.clone())), Arc::new(Reported));
    let scram = SASLAuthStartupHandler::new(Arc::new(Reported)).with_scram(ScramAuth::new(server.credentials.clone()));
    let (mut session, mut is_redshift_driver) = (None, false);
    while !matches!(socket.state(), PgWireConnectionState::ReadyForQuery) {
        let message = socket.next().await?.ok()?;
        let step = match &message {
            PgWireFrontendMessage::CancelRequest(request) => {
                server.cancels.lock().get(&(request.pid, request.secret_key.to_bytes()))?.notify_waiters();
                return None;
            }
            PgWireFrontendMessage::Startup(_) if !peer.is_private && !socket.is_secure() => {
                Err(fatal("28000", TLS_REQUIRED.into()))
            }
            PgWireFrontendMessage::Startup(_) if !peer.is_seated => Err(fatal("53300", NO_SEAT.into())),
            PgWireFrontendMessage::Startup(startup) => {
                is_redshift_driver = startup.parameters.contains_key("client_protocol_version");
                open_session(server, &startup.parameters).map(|opened| session = Some(opened))
            }
            _ => Ok(()),
        };
        let step = match step {
            Ok(()) if is_redshift_driver => md5.on_startup(&mut socket, message).await,
            Ok(()) => scram.on_startup(&mut socket, message).await,
            refused => refused,
        };
        if let Err(error) = step {
            let error = match error {
                PgWireError::UserError(_) => error,
                _ => fatal("28P01", "password authentication failed; the password is the daemon's token".into()),
            };
            let _ = socket.send(PgWireBackendMessage::ErrorResponse(ErrorInfo::from(error).into())).await;
            return None;
        }
    }
    Some((socket, session?))
}

/// Drivers send many keys of their own. Only `options`, such as `-c dialect=hive`, and the encoding are binding.
fn open_session(server: &Server, keys: &std::collections::BTreeMap<String, String>) -> PgWireResult<Session> {
    if let Some(database) = keys.get("database").filter(|database| *database != DATABASE) {
        return Err(fatal("3D000", format!("database {database:?} does not exist; connect to {DATABASE}")));
    }
    let mut session = Session::new(&server.app.engine, Dialect::default(), keys.get("user").map_or("", String::as_str));
    let options = keys.get("options").into_iter().flat_map(|options| options.split_whitespace());
    let options = options.filter_map(|option| option.trim_start_matches("-c").trim_start_matches("--").split_once('='));
    let direct = ["dialect", "search_path", "client_encoding"]
        .into_iter()
        .filter_map(|name| Some((name, keys.get(name)?.as_str())));
    // A terminal with no locale asks for SQL_ASCII, which means that it takes the bytes as they are.
    for (name, value) in direct.chain(options).filter(|(_, value)| *value != "SQL_ASCII") {
        session
            .settings_mut()
            .set(&name.to_lowercase(), Some(value.trim_matches('\'')))
            .map_err(|error| fatal("22023", error.to_string()))?;
    }
    Ok(session)
}

//! `skewd serve`.

use std::io::IsTerminal;
use std::net::SocketAddr;

use tokio::signal::unix::{SignalKind, signal};

use super::Setup;
use super::output::{Outcome, note};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::server::{App, Daemon};
use crate::token::Token;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    addresses: Addresses,
    /// The slice count of tables that name none [default: 8]
    #[arg(long, value_name = "N")]
    slices: Option<u64>,
}

#[derive(clap::Args)]
pub struct Addresses {
    /// Where to serve the admin page, the API and the metrics [default: 127.0.0.1:9439]
    #[arg(long, env = "SKEWD_HTTP", value_name = "ADDR", value_parser = address)]
    pub http: Option<SocketAddr>,
    /// Where to serve the Postgres wire [default: 127.0.0.1:5439]
    #[arg(long, env = "SKEWD_PG", value_name = "ADDR", value_parser = address)]
    pub pg: Option<SocketAddr>,
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1)
        .parse()
        .map_err(|_| "write an IP address and a port, such as 127.0.0.1:9439")
}

impl Addresses {
    pub fn apply(&self, config: &mut Config) {
        config.server.http = self.http.unwrap_or(config.server.http);
        config.server.pg = self.pg.unwrap_or(config.server.pg);
    }
}

/// Ends at SIGTERM or Ctrl-C. Either is caught from this call on.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(|source| Error::Io { action: "listen for signals".into(), source });
    // A write past the limit on file sizes would end the process; caught, it fails as on a full disk.
    drop(listen(SignalKind::from_raw(libc::SIGXFSZ))?);
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The addresses to open, with the token if it is given.
pub fn addresses(daemon: &Daemon, token: Option<&Token>) -> String {
    let (http, pg) = (daemon.http_address, daemon.pg_address);
    let query = token.map(|token| {
        format!("?token={}", percent_encoding::utf8_percent_encode(token.reveal(), percent_encoding::NON_ALPHANUMERIC))
    });
    let tls = if daemon.has_tls() { "\n  Both ports also speak TLS, which other machines must use." } else { "" };
    format!(
        "  Admin page  http://{http}/{}\n  Metrics     http://{http}/metrics\n  SQL         psql -h {} -p {} -d dev   (the token is the password){tls}",
        query.unwrap_or_default(),
        pg.ip(),
        pg.port()
    )
}

impl Arguments {
    pub async fn run(self, Setup { mut config, compute, .. }: Setup) -> Outcome {
        self.addresses.apply(&mut config);
        config.store.slices = self.slices.unwrap_or(config.store.slices);
        let (stop, folder) = (stop_signal()?, config.data_dir.display().to_string());
        let app = App::open(config, compute, Token::find_or_create)?;
        let token = app.token.clone();
        let daemon = Daemon::bind(app).await?;
        // Output that is not a terminal is likely to be kept in a log, which is no place for the token.
        let shown = Some(&token).filter(|_| std::io::stderr().is_terminal());
        note(format_args!("skewd {} is serving {folder}\n{}", env!("CARGO_PKG_VERSION"), addresses(&daemon, shown)));
        if shown.is_none() {
            note(format_args!("The token is SKEWD_TOKEN, or else in {folder}/token."));
        }
        Ok(daemon.serve(stop).await?)
    }
}

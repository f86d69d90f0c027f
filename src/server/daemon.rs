//! Listens, keeps the collector and the timings going, and shuts down cleanly.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::http::Http;
use super::listener::Listener;
use super::{App, router, wire};
use crate::error::{Error, Result, invalid};

/// Names the daemon's address to the commands. It counts only while the daemon has it locked.
const ADDRESS_FILE: &str = "address";
/// How long running requests get to finish after a signal.
const GRACE: Duration = Duration::from_secs(10);
/// The first background timing waits this long at most, so that a new daemon soon has one.
const FIRST_TIMING_DELAY: Duration = Duration::from_secs(30);

/// The HTTP address of the daemon that holds a data folder, if one does.
pub fn running_daemon(folder: &Path) -> Option<SocketAddr> {
    let file = File::open(folder.join(ADDRESS_FILE)).ok().filter(|file| file.try_lock_shared().is_err())?;
    std::io::read_to_string(file).ok()?.trim().parse().ok()
}

pub struct Daemon {
    app: Arc<App>,
    http: TcpListener,
    /// Where a client on this machine finds it.
    pub http_address: SocketAddr,
    pg: TcpListener,
    pub pg_address: SocketAddr,
    http_tls: Option<TlsAcceptor>,
    pg_tls: Option<TlsAcceptor>,
    _address_file: File,
}

async fn listen(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let failed =
        |source| Error::Io { action: format!("listen on {address} (choose another address with {flag})"), source };
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let mut reachable = listener.local_addr().map_err(failed)?;
    if reachable.ip().is_unspecified() {
        reachable.set_ip(if reachable.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    Ok((listener, reachable))
}

impl Daemon {
    pub fn has_tls(&self) -> bool {
        self.http_tls.is_some()
    }

    pub async fn bind(app: Arc<App>) -> Result<Self> {
        let server = &app.config.server;
        let is_exposed = ![server.http, server.pg].iter().all(|address| address.ip().is_loopback());
        if server.file_roots.is_empty() && is_exposed {
            invalid!(
                "set [server] file_roots before listening beyond loopback: statements read and write files as this user"
            );
        }
        let tls = |protocol| server.tls().map(|(chain, key)| crate::tls::acceptor(chain, key, protocol)).transpose();
        let (http_tls, pg_tls) = (tls("http/1.1")?, tls("postgresql")?);
        if is_exposed && http_tls.is_none() {
            tracing::warn!(
                "other machines get only /metrics and the health checks until [server] has tls_cert and tls_key"
            );
        }
        // A connection takes five descriptors, and many systems allow a thousand until asked for more.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
        let (http, http_address) = listen(server.http, "--http").await?;
        let (pg, pg_address) = listen(server.pg, "--pg").await?;
        let path = app.config.data_dir.join(ADDRESS_FILE);
        let announce = |mut file: File| writeln!(file, "{http_address}").and_then(|()| file.lock()).map(|()| file);
        let address_file = File::create(&path).and_then(announce).map_err(Error::io("write", &path))?;
        app.restore_timings()?;
        app.collect().await?;
        Ok(Self { app, http, http_address, pg, pg_address, http_tls, pg_tls, _address_file: address_file })
    }

    /// Serves until `stop` ends. Whatever was acknowledged is already on disk.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<()> {
        let (app, stopping, mut background) = (self.app, CancellationToken::new(), JoinSet::new());
        background.spawn(keep_collecting(app.clone()));
        background.spawn(keep_timing(app.clone()));
        for source in &app.config.sources {
            background.spawn(super::watch::keep_polling(app.clone(), source.clone()));
        }
        let (seats, stall) = (app.config.limits.connections, app.config.limits.stall);
        let http =
            Arc::new(Http { router: router(app.clone()), tls: self.http_tls, stall, stopping: stopping.clone() });
        let http = Listener::new(self.http, seats)
            .serve(stopping.clone(), move |stream, peer| http.clone().converse(stream, peer));
        let wire = Arc::new(wire::Server::new(app.clone(), self.pg_tls, stopping.clone()));
        let wire = Listener::new(self.pg, seats)
            .serve(stopping.clone(), move |stream, peer| wire.clone().converse(stream, peer));
        let serving = tokio::spawn(futures::future::join(http, wire));
        stop.await;
        tracing::info!("stopping");
        stopping.cancel();
        background.shutdown().await;
        if tokio::time::timeout(GRACE, serving).await.is_err() {
            tracing::warn!("requests that were still running after {GRACE:?} are cut off, and change nothing");
        }
        let _ = fs::remove_file(app.config.data_dir.join(ADDRESS_FILE));
        app.close().await
    }
}

async fn keep_collecting(app: Arc<App>) {
    let mut ticks = tokio::time::interval(app.config.collector.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        app.sessions.expire(app.config.limits.idle);
        app.engine.mend().await;
        app.engine.compact_later();
        if let Err(error) = app.collect().await {
            tracing::error!("cannot collect: {error}");
        }
    }
}

async fn keep_timing(app: Arc<App>) {
    let interval = app.config.bench.interval;
    let mut pause = interval.min(FIRST_TIMING_DELAY);
    loop {
        tokio::select! {
            () = tokio::time::sleep(pause), if !interval.is_zero() => {}
            () = app.timing_wanted.notified() => {}
        }
        if let Err(error) = app.time(app.config.bench_plan()).await {
            tracing::error!("cannot run the timings: {error}");
        }
        pause = interval;
    }
}

//! Accepts connections, and gives each a thread of its own.
//!
//! A statement starts on its connection's thread, so a short one is answered without waking another, and a long one
//! holds up no other connection. Its parallel parts run on the compute threads.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::engine::STACK_BYTES;

/// What is known of a connection before a byte is read.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    /// It is within `[limits] connections`. One that is not may run no statement.
    pub is_seated: bool,
    /// Nobody on a network can read it: it stays on this machine, or has TLS.
    pub is_private: bool,
    pub has_tls: bool,
}

pub struct Listener {
    socket: TcpListener,
    seats: Arc<Semaphore>,
    seat_count: u32,
}

impl Listener {
    pub fn new(socket: TcpListener, connections_max: u32) -> Self {
        Self { socket, seats: Arc::new(Semaphore::new(connections_max as usize)), seat_count: connections_max }
    }

    /// Accepts until `stopping` is cancelled, and returns once every conversation has ended.
    pub async fn serve<F: Future<Output = ()> + Send + 'static>(
        self,
        stopping: CancellationToken,
        converse: impl Fn(TcpStream, Peer) -> F + Clone + Send + 'static,
    ) {
        let mut unseated = JoinSet::new();
        while let Some(accepted) = stopping.run_until_cancelled(self.socket.accept()).await {
            let started = accepted.and_then(|(stream, remote)| {
                stream.set_nodelay(true)?;
                let (seat, converse) = (self.seats.clone().try_acquire_owned().ok(), converse.clone());
                let peer = Peer {
                    is_seated: seat.is_some(),
                    is_private: is_local(stream.local_addr()?, remote),
                    has_tls: false,
                };
                match seat {
                    Some(seat) => on_own_thread(stream, seat, move |stream| converse(stream, peer))?,
                    None => drop(unseated.spawn(converse(stream, peer))),
                }
                Ok(())
            });
            if let Err(error) = started {
                tracing::warn!("cannot take a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            while unseated.try_join_next().is_some() {}
        }
        drop(self.socket);
        unseated.shutdown().await;
        drop(self.seats.acquire_many(self.seat_count).await);
    }
}

fn is_local(own: SocketAddr, remote: SocketAddr) -> bool {
    remote.ip().to_canonical().is_loopback() || remote.ip() == own.ip()
}

fn on_own_thread<F: Future<Output = ()>>(
    stream: TcpStream,
    seat: OwnedSemaphorePermit,
    converse: impl FnOnce(TcpStream) -> F + Send + 'static,
) -> std::io::Result<()> {
    let stream = stream.into_std()?;
    let run = move || {
        let served = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
            runtime.block_on(async {
                TcpStream::from_std(stream).map(converse)?.await;
                Ok(())
            })
        });
        served.unwrap_or_else(|error| tracing::warn!("cannot serve a connection: {error}"));
        drop(seat);
    };
    std::thread::Builder::new().name("skewd-client".into()).stack_size(STACK_BYTES).spawn(run).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_local() {
        let local = |own: &str, remote: &str| is_local(own.parse().unwrap(), remote.parse().unwrap());
        assert!(local("127.0.0.1:1", "127.0.0.2:2") && local("[::]:1", "[::ffff:127.0.0.1]:2"));
        assert!(local("192.0.2.1:1", "192.0.2.1:2"));
        assert!(!local("192.0.2.1:1", "192.0.2.7:2"));
    }
}

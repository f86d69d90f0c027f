//! The daemon: its background work, its metrics, and the ways in.

mod api;
mod app;
mod daemon;
mod http;
mod listener;
mod metrics;
mod page;

mod watch;
mod wire;

pub use self::api::{ApiError, Damage, ErrorBody, SessionInfo, SqlAnswer, StatementResult, router};
pub use self::app::App;
pub use self::daemon::{Daemon, running_daemon};

const TLS_REQUIRED: &str = "from another machine the token travels only over TLS; connect with TLS, once the daemon has \
    [server] tls_cert and tls_key";
const NO_SEAT: &str = "all of [limits] connections are in use; close some, or raise it";

//! skewd: a sliced table store that shows data skew, and times TOP against SAMPLE.
//!
//! Each module is a layer that uses only those declared before it. `docs/architecture.md` is the guide.

pub mod error;

mod tls;
mod token;
mod types;

mod placement;

mod ingest;

mod store;

pub mod diagnostics;

mod sql;

pub mod engine;

pub mod collector;

#[cfg(feature = "workers")]
mod workers;

mod advisor;

pub mod lab;

mod config;

mod server;

pub mod cli;

pub use self::sql::{Dialect, Script, Source};
pub use self::types::Renderer;

/// How many threads can run at once.
fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

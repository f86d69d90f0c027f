//! Jobs done in other processes, as plans of `datafusion-distributed`.
//!
//! That library fails a whole query when one of its workers does. So each job is a query of its own, with one stage
//! on one worker, and the pool gives it to another worker if the first is lost.

mod job;
mod pool;
mod service;

use async_trait::async_trait;

pub use self::pool::Pool;
pub use self::service::serve;
use crate::error::Result;

const TOKEN_HEADER: &str = "authorization";
const VERSION_HEADER: &str = "skewd-version";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a worker does. A job must have no effect but its answer, because it may be done twice.
#[async_trait]
pub trait Work: Send + Sync + 'static {
    async fn answer(&self, job: &[u8]) -> Result<Vec<u8>>;
}

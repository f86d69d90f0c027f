//! Runs a script, and writes its last result as an Arrow stream.

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::writer::StreamEncoder;
use bytes::Bytes;
use tokio::sync::mpsc::Sender;

use super::answer::check_ended;
use crate::engine::{Session, compacted};
use crate::error::{Error, Result};

/// Smaller parts of the stream are copied together; a larger one is sent from where it lies.
const CHUNK_BYTES: usize = 256 << 10;

/// Sends the last result through `chunks`, but for its end, which is returned.
///
/// Nothing is sent before there is a good deal, so most errors can still be a status, and a short result goes out whole.
pub async fn as_arrow(session: &mut Session, script: &str, lasts: bool, chunks: &Sender<Bytes>) -> Result<Bytes> {
    let mut outcome = session.run(script).await?;
    check_ended(session, lasts)?;
    let schema = outcome.schema();
    let (mut encoder, mut held) = (StreamEncoder::try_new(&schema)?, Vec::new());
    let send = async |chunk: Bytes| chunks.send(chunk).await.map_err(|_| Error::Cancelled);
    while let Some(batch) = outcome.next().await? {
        for part in encoder.encode(&compacted(&RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?)?)? {
            let is_large = part.len() >= CHUNK_BYTES;
            if !is_large {
                held.extend_from_slice(&part);
            }
            if is_large && !held.is_empty() || held.len() >= CHUNK_BYTES {
                send(std::mem::take(&mut held).into()).await?;
            }
            if is_large {
                send(Bytes::from_owner(Shared(part))).await?;
            }
        }
    }
    encoder.finish()?.iter().for_each(|part| held.extend_from_slice(part));
    Ok(held.into())
}

/// An array's memory, lent to the socket.
struct Shared(Buffer);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

//! The heap: one append-only space of bytes for pages and commit records.
//!
//! An address is never reused and never changes, so tiny pages share a sled value, large ones span several, and
//! compaction rewrites no manifest.

use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use arrow::buffer::{Buffer, MutableBuffer};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::Page;
use super::cache::{PageCache, Verified};
use super::generation::Generation;
use super::space::check_room;
use crate::error::{Error, Result};

/// sled wastes little space only when it is given many values at once.
pub const BATCH_BYTES: usize = 32 << 20;

/// Some bytes of the heap, and their CRC-32.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub address: u64,
    pub length: u32,
    pub checksum: u32,
}

impl Extent {
    pub fn of(address: u64, bytes: &[u8]) -> Result<Self> {
        let length = bytes.len().try_into().map_err(|_| Error::Limit("a page or manifest exceeds 4 GiB".into()))?;
        Ok(Self { address, length, checksum: crc32fast::hash(bytes) })
    }

    pub fn end(self) -> u64 {
        self.address + u64::from(self.length)
    }

    /// Reads straight from a generation.
    pub fn read(self, generation: &Generation) -> Result<Buffer> {
        let mut bytes = MutableBuffer::from_len_zeroed(self.length as usize);
        generation.read(self.address, &mut bytes)?;
        if crc32fast::hash(&bytes) != self.checksum {
            return Err(Error::Damaged(format!("the bytes at address {} fail their checksum", self.address)));
        }
        Ok(bytes.into())
    }
}

/// The pages that one open transaction has written. Compaction keeps them while this lives.
pub type Staged = Mutex<Vec<Extent>>;

pub struct Heap {
    folder: PathBuf,
    tail: Mutex<Tail>,
    pub cache: PageCache,
    stopped: Mutex<Option<Stop>>,
}

/// After a failed write, nothing more is acknowledged.
struct Stop {
    cause: String,
    is_for_space: bool,
}

/// The end of the heap: bytes that sled has not been given yet.
pub struct Tail {
    pub generation: Arc<Generation>,
    start: u64,
    pending: Vec<u8>,
    staged: Vec<Weak<Staged>>,
    /// What was written below this address, and not committed, may be lost.
    pub abandoned: u64,
}

impl Heap {
    pub fn new(folder: PathBuf, generation: Arc<Generation>, cache_bytes: u64) -> Self {
        let tail = Tail { start: generation.end(), generation, pending: Vec::new(), staged: Vec::new(), abandoned: 0 };
        Self { folder, tail: Mutex::new(tail), cache: PageCache::new(cache_bytes), stopped: Mutex::default() }
    }

    /// Holds off all writers.
    pub fn tail(&self) -> MutexGuard<'_, Tail> {
        self.tail.lock()
    }

    /// Appends a page for the transaction that owns `staged`.
    pub fn append_page(&self, bytes: &[u8], staged: &Arc<Staged>) -> Result<Extent> {
        let unplaced = Extent::of(0, bytes)?;
        let mut tail = self.tail();
        let mut extents = staged.lock();
        if extents.is_empty() || tail.pending.len() >= BATCH_BYTES {
            self.check_writable().and_then(|()| tail.check_kept(&extents))?;
            // What others left pending fits in the reserve, and must not hold up a small write after a large one failed.
            let own = if extents.is_empty() { 0 } else { tail.pending.len() };
            check_room(&self.folder, (own + bytes.len()) as u64)?;
        }
        if tail.pending.len() >= BATCH_BYTES {
            tail.flush().inspect_err(|error| self.stop_writes(error))?;
        }
        if extents.is_empty() {
            tail.staged.retain(|other| other.strong_count() > 0);
            tail.staged.push(Arc::downgrade(staged));
        }
        let extent = Extent { address: tail.push(bytes), ..unplaced };
        extents.push(extent);
        Ok(extent)
    }

    pub fn stop_writes(&self, cause: &Error) {
        let is_for_space = matches!(cause, Error::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded | FileTooLarge));
        let mut stopped = self.stopped.lock();
        if stopped.as_ref().is_none_or(|earlier| earlier.is_for_space) {
            *stopped = Some(Stop { cause: cause.to_string(), is_for_space });
        }
    }

    pub fn is_out_of_space(&self) -> bool {
        self.stopped.lock().as_ref().is_some_and(|stop| stop.is_for_space)
    }

    pub fn resume_writes(&self) {
        *self.stopped.lock() = None;
    }

    pub fn check_writable(&self) -> Result<()> {
        let Some(Stop { cause, is_for_space }) = &*self.stopped.lock() else { return Ok(()) };
        Err(Error::Unavailable(match is_for_space {
            true => format!("the disk is full ({cause}); writes resume once there is space"),
            false => format!("writes have stopped after an error ({cause}); fix that and restart skewd"),
        }))
    }

    /// `pinned` is the generation of the reader's snapshot.
    pub fn read(&self, Page { extent, handle, .. }: &Page, pinned: &Generation) -> Result<Arc<Verified>> {
        self.cache.get(extent.address, handle, || {
            if extent.end() <= pinned.end() {
                return extent.read(pinned);
            }
            let tail = self.tail();
            if let Some(offset) = extent.address.checked_sub(tail.start) {
                return Ok(Buffer::from_slice_ref(&tail.pending[offset as usize..][..extent.length as usize]));
            }
            let current = tail.generation.clone();
            drop(tail);
            extent.read(&current)
        })
    }
}

impl Tail {
    pub fn end(&self) -> u64 {
        self.start + self.pending.len() as u64
    }

    /// Returns the address of the bytes.
    pub fn push(&mut self, bytes: &[u8]) -> u64 {
        let address = self.end();
        // Doubling all the way would touch three times the memory.
        if (BATCH_BYTES / 32..BATCH_BYTES).contains(&self.pending.capacity()) {
            self.pending.reserve(BATCH_BYTES);
        }
        self.pending.extend_from_slice(bytes);
        address
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.pending.is_empty() {
            self.generation.write(&[(self.start, &self.pending)])?;
            self.start = self.end();
            self.pending = Vec::new();
        }
        Ok(())
    }

    /// Goes on at the end of a new generation. Nothing may be pending.
    pub fn continue_in(&mut self, generation: Arc<Generation>) {
        (self.start, self.generation) = (generation.end(), generation);
    }

    /// Gives up all that is not committed. No address is used again.
    pub fn abandon(&mut self) {
        self.start = self.end().max(self.generation.end()) + 1;
        (self.abandoned, self.pending, self.staged) = (self.start, Vec::new(), Vec::new());
    }

    pub fn check_kept(&self, staged: &[Extent]) -> Result<()> {
        if staged.first().is_some_and(|first| first.address < self.abandoned) { Err(abandoned()) } else { Ok(()) }
    }

    /// The pages of all open transactions.
    pub fn staged(&self) -> Vec<Extent> {
        self.staged.iter().filter_map(Weak::upgrade).flat_map(|staged| staged.lock().clone()).collect()
    }
}

pub fn abandoned() -> Error {
    Error::Unavailable("the disk was full while this transaction wrote; check its effect, and run it again".into())
}

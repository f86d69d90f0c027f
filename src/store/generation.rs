//! One sled database, holding stretches of the heap under their addresses. The only code that calls sled.

use std::fs::{self, File};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::disk::{sync_file, sync_folder};
use super::head::{Head, Tip};
use super::log_check::{self, SEGMENT_BYTES, Verdict};
use super::sled_snapshot;
use crate::error::{Error, Result};

/// The size of a sled value. Far larger ones would become blob files, which sled never syncs.
const CHUNK_BYTES: usize = 16 << 10;
/// Small, because verified pages have a cache of their own.
const SLED_CACHE_BYTES: u64 = 32 << 20;
const TIP_KEY: &[u8] = b"tip";
const FOLDER_PREFIX: &str = "generation-";

pub struct Generation {
    pub number: u64,
    /// `None` only if opening it again has failed.
    sled: RwLock<Option<Sled>>,
    file: File,
    /// The address after the last byte written.
    end: AtomicU64,
    unsynced_bytes: AtomicU64,
    /// Last, so that sled has closed by the time it acts.
    folder: Folder,
}

struct Sled {
    /// Holds only the tip, so that rewriting it never rewrites chunks.
    db: sled::Db,
    chunks: sled::Tree,
    snapshot_position: u64,
}

/// A generation's folder, removed with its last reader once a newer one has replaced it.
struct Folder {
    path: PathBuf,
    retired: AtomicBool,
}

impl Drop for Folder {
    fn drop(&mut self) {
        if *self.retired.get_mut()
            && let Err(error) = fs::remove_dir_all(&self.path)
        {
            tracing::warn!("cannot remove {}, which the next start will: {error}", self.path.display());
        }
    }
}

impl Generation {
    pub fn path(data_folder: &Path, number: u64) -> PathBuf {
        data_folder.join(format!("{FOLDER_PREFIX}{number}"))
    }

    /// The numbers of the generations in a data folder.
    pub fn list(data_folder: &Path) -> Vec<u64> {
        let names = fs::read_dir(data_folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.strip_prefix(FOLDER_PREFIX)?.parse().ok()).collect()
    }

    /// Opens the generation that `head` names or, if `head` names no commit, may create it.
    pub fn open(data_folder: &Path, head: &Head) -> Result<Self> {
        let path = Self::path(data_folder, head.generation);
        let (sled, end) = Sled::open(&path, head)?;
        let file = File::open(path.join("db")).map_err(Error::io("open", &path))?;
        sync_folder(data_folder)?;
        let (sled, folder) = (RwLock::new(Some(sled)), Folder { path, retired: AtomicBool::new(false) });
        Ok(Self { number: head.generation, sled, file, end: end.into(), unsynced_bytes: 0.into(), folder })
    }

    /// A new one, which is removed again unless it is made current.
    pub fn create(data_folder: &Path, number: u64) -> Result<Self> {
        let created = Self::open(data_folder, &Head { generation: number, ..Head::default() });
        created
            .inspect(|new| new.retire(true))
            .inspect_err(|_| drop(fs::remove_dir_all(Self::path(data_folder, number))))
    }

    /// Closes sled, which loses whatever it has not written, and opens it again. Readers wait meanwhile.
    pub fn reopen(&self, head: &Head) -> Result<()> {
        let mut sled = self.sled.write();
        *sled = None;
        let (opened, end) = Sled::open(&self.folder.path, head)?;
        self.end.fetch_max(end, Ordering::Release);
        *sled = Some(opened);
        Ok(())
    }

    fn sled(&self) -> Result<MappedRwLockReadGuard<'_, Sled>> {
        let closed = |_| Error::Unavailable(format!("{} cannot be opened; see the log", self.folder.path.display()));
        RwLockReadGuard::try_map(self.sled.read(), Option::as_ref).map_err(closed)
    }

    /// The log position that sled's snapshot file covers.
    pub fn snapshot_position(&self) -> u64 {
        self.sled().map_or(0, |sled| sled.snapshot_position)
    }

    pub fn end(&self) -> u64 {
        self.end.load(Ordering::Acquire)
    }

    /// Stores stretches of bytes. Their addresses ascend, and lie above all written before.
    pub fn write(&self, stretches: &[(u64, &[u8])]) -> Result<()> {
        let chunks = || {
            stretches.iter().flat_map(|(start, bytes)| (*start..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)))
        };
        let sled = self.sled()?;
        let insert = |address: u64, value: &[u8]| {
            self.insist(|| sled.chunks.insert(address.to_be_bytes(), value))?;
            // sled writes over a segment once it has moved its values and filled one more, whether synced or not.
            let is_due = self.unsynced_bytes.fetch_add(value.len() as u64, Ordering::Relaxed) > SEGMENT_BYTES;
            if is_due { self.sync_file() } else { Ok(()) }
        };
        // A leaf that splits rewrites its values, so let the leaves split while they are still empty.
        if chunks().nth(1).is_some() {
            chunks().try_for_each(|(address, _)| insert(address, &[]))?;
        }
        chunks().try_for_each(|(address, chunk)| insert(address, chunk))?;
        if let Some((start, bytes)) = stretches.last() {
            self.end.store(start + bytes.len() as u64, Ordering::Release);
        }
        Ok(())
    }

    /// Stores bytes at the address that it returns, in a leaf that holds nothing from before `start`. sled checks a
    /// leaf as a whole, so this keeps damage to earlier bytes from taking these with it.
    pub fn write_apart(&self, start: u64, bytes: &[u8]) -> Result<u64> {
        const LEAF_KEYS_MAX: u64 = 17;
        let padding = (start..start + LEAF_KEYS_MAX).map(|address| (address, &[0][..]));
        self.write(&padding.chain([(start + LEAF_KEYS_MAX, bytes)]).collect::<Vec<_>>()).map(|()| start + LEAF_KEYS_MAX)
    }

    /// Fills `out` with the bytes from `start` on.
    pub fn read(&self, start: u64, mut out: &mut [u8]) -> Result<()> {
        let missing =
            || Error::Damaged(format!("{} has lost the bytes at address {start}", self.folder.path.display()));
        let chunks = &self.sled()?.chunks;
        let first = self.insist(|| chunks.get_lt((start + 1).to_be_bytes()))?;
        let (key, mut chunk) = first.ok_or_else(missing)?;
        let (mut at, mut skipped) = (start, (start - address(&key)) as usize);
        loop {
            let part = chunk.get(skipped..).filter(|part| !part.is_empty()).ok_or_else(missing)?;
            let length = part.len().min(out.len());
            out.split_off_mut(..length).ok_or_else(missing)?.copy_from_slice(&part[..length]);
            if out.is_empty() {
                return Ok(());
            }
            (at, skipped) = (at + length as u64, 0);
            chunk = self.insist(|| chunks.get(at.to_be_bytes()))?.ok_or_else(missing)?;
        }
    }

    pub fn tip(&self) -> Result<Tip> {
        let db = &self.sled()?.db;
        let Some(bytes) = self.insist(|| db.get(TIP_KEY))? else {
            return Ok(Tip::default());
        };
        Tip::from_bytes(&bytes).ok_or_else(|| Error::Damaged(format!("{} has a bad tip", self.folder.path.display())))
    }

    /// Records the tip after all that was written so far, and returns once both would survive a power cut.
    pub fn sync(&self, tip: Tip) -> Result<()> {
        let db = &self.sled()?.db;
        self.insist(|| db.insert(TIP_KEY, tip.to_bytes()).and_then(|_| db.flush()))?;
        self.sync_file()
    }

    /// sled's flush only starts the write-back; it syncs neither the device nor the file's size.
    fn sync_file(&self) -> Result<()> {
        self.unsynced_bytes.store(0, Ordering::Relaxed);
        sync_file(&self.file, &self.folder.path.join("db"))
    }

    pub fn file_bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn retire(&self, retired: bool) {
        self.folder.retired.store(retired, Ordering::Release);
    }

    /// sled moves old leaves in the course of other calls, and fails such a call once for each leaf that is damaged.
    fn insist<T>(&self, call: impl Fn() -> sled::Result<T>) -> Result<T> {
        const TRIES_MAX: usize = 8;
        let passed = (1..TRIES_MAX).map(|_| call()).find(|tried| !matches!(tried, Err(sled::Error::Corruption { .. })));
        passed.unwrap_or_else(call).map_err(|error| describe(&self.folder.path, error))
    }
}

impl Sled {
    /// Returns the address after the last byte too. A folder that has lost the commit of `head` is left as it is.
    fn open(path: &Path, head: &Head) -> Result<(Self, u64)> {
        let verdict = log_check::check(path, head)?;
        sled_snapshot::remove_drafts(path)?;
        if verdict == Verdict::DamagedUnderSnapshot {
            tracing::warn!("{} is damaged; `skewd verify` tells whether any table is", path.display());
            sled_snapshot::close_segment(path)?;
        }
        // The snapshot that sled is about to write must not outlast the log that it describes.
        if let Ok(log) = File::open(path.join("db")) {
            sync_file(&log, &path.join("db"))?;
        }
        let (db, failed) = (open_sled(path)?, |error| describe(path, error));
        let chunks = db.open_tree("chunks").map_err(failed)?;
        // The last chunk may be one whose value a crash kept from being written.
        let end = chunks.last().map_err(failed)?.map_or(0, |(key, _)| address(&key) + CHUNK_BYTES as u64);
        let settings = path.join("conf");
        sync_file(&File::open(&settings).map_err(Error::io("open", &settings))?, &settings)?;
        sync_folder(path)?;
        Ok((Self { db, chunks, snapshot_position: sled_snapshot::position(path) }, end))
    }
}

fn open_sled(path: &Path) -> Result<sled::Db> {
    let config = || {
        let config = sled::Config::new().path(path).segment_size(SEGMENT_BYTES as usize);
        config.cache_capacity(SLED_CACHE_BYTES).flush_every_ms(None)
    };
    // sled's threads can hold its file lock for a moment after the database is dropped.
    let mut attempts_left = 100;
    loop {
        let opened = catch_unwind(|| config().open());
        match opened.map_err(|_| Error::Damaged(format!("sled cannot read {}", path.display())))? {
            Err(sled::Error::Io(error)) if attempts_left > 0 && error.to_string().contains("lock") => {
                attempts_left -= 1
            }
            other => return other.map_err(|error| describe(path, error)),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn describe(path: &Path, error: sled::Error) -> Error {
    match error {
        sled::Error::Io(source) => Error::io("use", path)(source),
        sled::Error::Corruption { .. } => Error::Damaged(format!("part of {} fails its checksum", path.display())),
        other => Error::Damaged(format!("sled cannot read {} ({other})", path.display())),
    }
}

fn address(key: &[u8]) -> u64 {
    key.first_chunk().map_or(0, |&bytes| u64::from_be_bytes(bytes))
}

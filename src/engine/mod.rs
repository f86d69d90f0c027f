//! Runs statements against the store: sessions, planning, operators and system views.

mod context;
#[cfg(test)]
mod crash_tests;
mod errors;
mod functions;
mod history;
mod limits;
mod locks;
mod operators;
mod outcome;
mod plan;
mod planners;
mod scan;
mod session;
mod shuffle;
mod spill;
mod statements;
mod streamed;
mod study;
mod tracker;
mod usage;
mod views;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

pub use self::history::{Finished, History};
pub use self::limits::Limits;
use self::locks::TableLocks;
pub(crate) use self::outcome::Batches;
pub use self::outcome::{Outcome, ResultColumn};
use self::planners::Planners;
pub use self::session::{Session, TransactionState};
pub(crate) use self::shuffle::compacted;
pub(crate) use self::statements::{ALL_ROWS_MAX, describe, new_table};

pub(crate) use self::study::Study;
pub use self::tracker::Stats;
pub(crate) use self::usage::{JoinUse, ScanUse, Usage};
use crate::error::{Error, Result};
use crate::ingest::FileAccess;
use crate::store::{Edit, Store, TEMPORARY_SCHEMA_PREFIX};

/// Planning recurses as deep as a statement nests. Only the pages that are touched take memory.
pub(crate) const STACK_BYTES: usize = 256 << 20;

/// What an engine needs to know that no statement says.
#[derive(Debug, Clone)]
pub struct EngineOptions {
    /// For tables that name no count of their own.
    pub slices: u32,
    /// Shared by all running statements, which spill to disk beyond it.
    pub memory_bytes: u64,
    /// For verified pages.
    pub cache_bytes: u64,
    /// The folders that statements may read and write; with none, all.
    pub file_roots: Vec<PathBuf>,
    /// On what one statement may ask for.
    pub limits: Limits,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            slices: 8,
            memory_bytes: 4 << 30,
            cache_bytes: 1 << 30,
            file_roots: Vec::new(),
            limits: Limits::default(),
        }
    }
}

/// A store and all that runs SQL on it.
pub struct Engine {
    store: Store,
    options: EngineOptions,
    files: FileAccess,
    planners: Planners,
    locks: TableLocks,
    history: History,
    sessions_opened: AtomicU32,
    housekeeping: Mutex<Vec<JoinHandle<()>>>,
    /// Last, so that it is removed after all that spills into it.
    scratch: tempfile::TempDir,
}

impl Engine {
    /// Opens or creates a data folder. Blocks.
    pub fn open(folder: &Path, options: EngineOptions) -> Result<Arc<Self>> {
        let store = Store::open(folder, options.cache_bytes)?;
        let mut transaction = store.begin();
        for schema in store.snapshot().catalog.schemas().filter(|name| name.starts_with(TEMPORARY_SCHEMA_PREFIX)) {
            transaction.edit(Edit::DropSchema(schema.to_owned()))?;
        }
        store.commit(transaction)?;
        let scratch = fresh_scratch_folder(folder).map_err(Error::io("make a scratch folder in", folder))?;
        Ok(Arc::new(Self {
            files: FileAccess::new(&options.file_roots, folder)?,
            planners: Planners::new(options.memory_bytes, scratch.path())?,
            store,
            options,
            locks: TableLocks::default(),
            history: History::default(),
            sessions_opened: AtomicU32::new(0),
            housekeeping: Mutex::default(),
            scratch,
        }))
    }

    /// A runtime to run statements on, apart from any that serves sockets.
    pub fn runtime() -> Result<Runtime> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.thread_name("skewd-compute").thread_stack_size(STACK_BYTES).enable_all().build();
        runtime.map_err(|source| Error::Io { action: "start threads".into(), source })
    }

    /// Waits for background work, and closes the store if nothing else holds the engine.
    pub async fn close(self: Arc<Self>) -> Result<()> {
        self.compact_later();
        loop {
            let Some(task) = self.housekeeping.lock().pop() else { break };
            task.await?;
        }
        let Some(Self { store, .. }) = Arc::into_inner(self) else { return Ok(()) };
        tokio::task::spawn_blocking(|| store.close()).await?
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn options(&self) -> &EngineOptions {
        &self.options
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// For files that nobody needs after a restart.
    pub(crate) fn scratch_folder(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn files(&self) -> &FileAccess {
        &self.files
    }

    /// Resumes writes, if they stopped for want of space and there is some now.
    pub(crate) async fn mend(self: &Arc<Self>) {
        if self.store.needs_mending() {
            let engine = self.clone();
            match tokio::task::spawn_blocking(move || engine.store.mend()).await.map_err(Error::from).flatten() {
                Ok(()) => tracing::info!("writes resume"),
                Err(error) => tracing::warn!("writes cannot resume yet: {error}"),
            }
        }
    }

    /// Gives space back in the background, if enough is wasted: by drops, or by loads that never committed.
    pub(crate) fn compact_later(self: &Arc<Self>) {
        if self.store.may_be_wasteful() {
            self.keep_house("compact the store", |store| store.compact_if_wasteful().map(drop));
        }
    }

    /// Runs `work` in the background; [`Self::close`] waits for it.
    fn keep_house(self: &Arc<Self>, what: &'static str, work: impl FnOnce(&Store) -> Result<()> + Send + 'static) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (engine, mut tasks) = (self.clone(), self.housekeeping.lock());
        tasks.retain(|task| !task.is_finished());
        tasks.push(runtime.spawn_blocking(move || {
            work(&engine.store).unwrap_or_else(|error| tracing::warn!("cannot {what}: {error}"));
        }));
    }
}

/// Removes what a killed process left in `folder`, which is ours alone, and makes a new place for temporary files.
fn fresh_scratch_folder(folder: &Path) -> std::io::Result<tempfile::TempDir> {
    const PREFIX: &str = "skewd-scratch-";
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(PREFIX) {
            std::fs::remove_dir_all(entry.path())?;
        }
    }
    tempfile::Builder::new().prefix(PREFIX).tempdir_in(folder)
}

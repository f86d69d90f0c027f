//! Tables on disk: sliced, columnar, and changed only by atomic, durable commits.
//!
//! `docs/architecture.md` specifies the format and argues the commit's safety.

mod cache;
mod catalog;
mod compaction;
#[cfg(test)]
pub mod crashes;
mod definition;
mod disk;
mod edit;
mod generation;
mod head;
mod heap;
mod journal;
mod log_check;
mod merge;
mod order;
mod page;
mod recovery;
mod run;
mod run_writer;
mod sled_snapshot;
mod snapshot;
mod space;
mod sync_turns;
mod table;
mod transaction;

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use itertools::Itertools;
use parking_lot::{Mutex, RwLock};

pub use self::catalog::{Catalog, LoadError, TEMPORARY_SCHEMA_PREFIX, View};
pub use self::compaction::Usage;
pub use self::definition::{ColumnDefault, ColumnDefinition, ColumnId, Distribution, TableDefinition};
pub use self::edit::{Change, Edit};
use self::generation::Generation;
pub use self::head::FORMAT;
use self::head::Head;
use self::heap::Heap;
use self::journal::Journal;
pub use self::order::{STORED_ORDER, narrow_integers, order_columns, sorted_rows};
pub use self::page::{Decoder, Effort, Encoder, PAGE_ROWS, Rows};
pub use self::run::{Page, Run, bounds_of};
pub use self::run_writer::{DELETED_COLUMN, RunWriter, deleted_marks, with_column};
pub use self::snapshot::Snapshot;
pub use self::space::{DiskSpace, check_room};
use self::sync_turns::{SyncTurns, Ticket};
pub use self::table::{Slice, Table, TableId};
use self::transaction::Ids;
pub use self::transaction::{PageSink, Transaction};
use crate::error::{Error, Result};

/// An open data folder. Locks are taken in the order of the fields, then the heap's tail.
pub struct Store {
    folder: PathBuf,
    compacting: Mutex<()>,
    sync_turns: SyncTurns,
    /// What is durable. Held while syncing.
    head: Mutex<Head>,
    journal: Mutex<Journal>,
    published: RwLock<Snapshot>,
    heap: Arc<Heap>,
    ids: Arc<Ids>,
    opened_at: Head,
    /// The size of sled's file when its waste was last added up.
    weighed_file_bytes: AtomicU64,
    _lock: File,
}

impl Store {
    /// Opens a data folder, or creates it. A folder that has lost a commit is refused, and left as it is.
    pub fn open(folder: &Path, cache_bytes: u64) -> Result<Self> {
        create_private_folder(folder).map_err(Error::io("create", folder))?;
        let lock = Self::try_lock(folder)?.ok_or_else(|| Error::InUse(folder.to_owned()))?;
        let head = match Head::read(folder)? {
            Some(head) => head,
            None if Generation::list(folder).is_empty() => Head::default().create(folder).map(|()| Head::default())?,
            None => return Err(Error::Damaged(format!("{} is missing", folder.join("HEAD").display()))),
        };
        let generation = Arc::new(Generation::open(folder, &head)?);
        // sled may be ahead: a crash can come between its sync and HEAD's.
        let tip = generation.tip()?;
        if tip.sequence < head.tip.sequence {
            let (folder, found, wanted) = (folder.display(), tip.sequence, head.tip.sequence);
            return Err(Error::Damaged(format!(
                "{folder} ends at commit {found}, but commit {wanted} was acknowledged"
            )));
        }
        let (journal, counters) = Journal::replay(&generation, tip)?;
        for leftover in Generation::list(folder).into_iter().filter(|&number| number != head.generation) {
            let path = Generation::path(folder, leftover);
            fs::remove_dir_all(&path).map_err(Error::io("remove", &path))?;
        }
        let heap = Arc::new(Heap::new(folder.to_owned(), generation.clone(), cache_bytes));
        Ok(Self {
            folder: folder.to_owned(),
            head: Mutex::new(head),
            published: RwLock::new(Snapshot { catalog: journal.catalog.clone(), generation, heap: heap.clone() }),
            journal: Mutex::new(journal),
            heap,
            ids: Arc::new(Ids::new(counters)),
            opened_at: head,
            sync_turns: SyncTurns::default(),
            compacting: Mutex::default(),
            weighed_file_bytes: AtomicU64::new(0),
            _lock: lock,
        })
    }

    /// Whether the folder holds a store.
    pub fn exists(folder: &Path) -> bool {
        !matches!(Head::read(folder), Ok(None)) || !Generation::list(folder).is_empty()
    }

    fn try_lock(folder: &Path) -> Result<Option<File>> {
        let file = File::open(folder).map_err(Error::io("open", folder))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", folder)(error)),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The last durable commit.
    pub fn snapshot(&self) -> Snapshot {
        self.published.read().clone()
    }

    pub fn begin(&self) -> Transaction {
        let sink = PageSink { heap: self.heap.clone(), ids: self.ids.clone(), staged: Arc::default() };
        Transaction { snapshot: self.snapshot(), sink, edits: imbl::Vector::new() }
    }

    /// Applies the edits to the latest state, and returns once they are durable and visible. Blocks.
    pub fn commit(&self, transaction: Transaction) -> Result<()> {
        if !transaction.has_edits() {
            return Ok(());
        }
        let ticket = self.record(&transaction)?;
        self.sync_turns.wait_for(ticket, || {
            let mut head = self.head.lock();
            if self.heap.tail().abandoned != ticket.abandoned {
                return Err(heap::abandoned());
            }
            if head.tip.sequence < ticket.sequence {
                self.heap.check_writable()?;
                *head = self.sync().map_err(|error| {
                    self.heap.stop_writes(&error);
                    self.heap.check_writable().err().unwrap_or(error)
                })?;
            }
            Ok(head.tip.sequence)
        })?;
        if transaction.edits.iter().any(Edit::may_free_pages) {
            self.weighed_file_bytes.store(0, Relaxed);
        }
        Ok(())
    }

    /// Writes the commit's record, with any merges that it makes due.
    fn record(&self, transaction: &Transaction) -> Result<Ticket> {
        let mut edits = transaction.edits.iter().cloned().collect_vec();
        let mut journal = self.journal.lock();
        self.heap.check_writable()?;
        let (generation, abandoned) = {
            let tail = self.heap.tail();
            tail.check_kept(&transaction.sink.staged.lock())?;
            (tail.generation.clone(), tail.abandoned)
        };
        let mut next = Snapshot { catalog: journal.catalog.clone(), generation, heap: self.heap.clone() };
        edits.iter().try_for_each(|edit| edit.apply(&mut next.catalog))?;
        let appended = edits.iter().filter_map(|edit| match edit {
            Edit::Change(id, Change::Append { .. }) => Some(*id),
            _ => None,
        });
        for id in appended.unique().collect_vec() {
            let Ok(table) = next.catalog.table_by_id(id) else { continue };
            let before = journal.catalog.table_by_id(id).ok().map(Arc::as_ref);
            for merge in merge::due(&next, &transaction.sink, before, table)? {
                let merge = Edit::Change(id, merge);
                merge.apply(&mut next.catalog)?;
                edits.push(merge);
            }
        }
        journal.commit(&edits, next.catalog, self.ids.counters(), &mut self.heap.tail())?;
        Ok(Ticket { sequence: journal.tip.sequence, abandoned })
    }

    /// Makes every record written so far durable, then visible.
    fn sync(&self) -> Result<Head> {
        let Journal { catalog, tip, .. } = self.journal.lock().clone();
        let generation = {
            let mut tail = self.heap.tail();
            tail.flush()?;
            tail.generation.clone()
        };
        generation.sync(tip)?;
        let head = Head::of(&generation, tip);
        head.write(&self.folder)?;
        self.publish(catalog, generation);
        Ok(head)
    }

    fn publish(&self, catalog: Catalog, generation: Arc<Generation>) {
        let snapshot = Snapshot { catalog, generation, heap: self.heap.clone() };
        // The old snapshot may be the last hold on a generation, so it is dropped outside the lock.
        let _old = std::mem::replace(&mut *self.published.write(), snapshot);
    }

    /// Why a load would be refused just now, if it would.
    pub fn check_ready(&self) -> Result<()> {
        self.heap.check_writable().and_then(|()| check_room(&self.folder, 0))
    }

    pub fn disk_space(&self) -> Result<DiskSpace> {
        DiskSpace::of(&self.folder)
    }

    /// Forgets the verified pages, so that the next reads go to sled.
    pub fn clear_cache(&self) {
        self.heap.cache.clear();
    }
}

/// Rows are private to the daemon's user, as SQL is to the token's holders.
fn create_private_folder(folder: &Path) -> std::io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

#[cfg(test)]
mod tests;

//! Copies the live bytes to a new sled database: to give space back, or as a backup.
//!
//! Removing values from sled returns no space, so nothing is ever removed from a generation.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;

use super::generation::Generation;
use super::head::Head;
use super::heap::{BATCH_BYTES, Extent};
use super::journal::Journal;
use super::log_check::SEGMENT_BYTES;
use super::space::{check_free, check_room};
use super::{Catalog, Store};
use crate::error::{Error, Result};

/// Dead bytes are tolerated up to half the live bytes plus this.
const SLACK_BYTES: u64 = 32 << 20;

/// How the store's file is used.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub file_bytes: u64,
    pub live_bytes: u64,
}

impl Store {
    pub fn usage(&self) -> Usage {
        let snapshot = self.snapshot();
        let pages: u64 = snapshot.catalog.tables().map(|table| table.bytes()).sum();
        Usage {
            file_bytes: snapshot.generation.file_bytes(),
            live_bytes: pages + self.journal.lock().checkpoint_bytes(),
        }
    }

    /// Whether enough has been written or removed since [`Self::compact_if_wasteful`] last added up the tables.
    pub fn may_be_wasteful(&self) -> bool {
        let file_bytes = self.snapshot().generation.file_bytes();
        file_bytes > SLACK_BYTES && file_bytes.abs_diff(self.weighed_file_bytes.load(Relaxed)) > SLACK_BYTES / 8
    }

    /// Compacts if that would give back enough space. Writers wait meanwhile; readers do not.
    pub fn compact_if_wasteful(&self) -> Result<bool> {
        let _turn = self.compacting.lock();
        let Usage { file_bytes, live_bytes } = self.usage();
        let staged: u64 = self.heap.tail().staged().iter().map(|page| u64::from(page.length)).sum();
        let kept = live_bytes + staged;
        let is_wasteful = file_bytes > kept + kept / 2 + SLACK_BYTES;
        if is_wasteful {
            // The reserve is there for this.
            check_free(&self.folder, kept + kept / 8 + SEGMENT_BYTES)?;
        }
        // A large load that is still open may yet fail, and leave the file as it is now.
        self.weighed_file_bytes.store(if staged > SLACK_BYTES / 8 { 0 } else { file_bytes }, Relaxed);
        if is_wasteful { self.compact().map(|()| true) } else { Ok(false) }
    }

    pub fn compact(&self) -> Result<()> {
        let (mut head, mut journal, mut tail) = (self.head.lock(), self.journal.lock(), self.heap.tail());
        self.heap.check_writable()?;
        tail.flush().inspect_err(|error| self.heap.stop_writes(error))?;
        let old = tail.generation.clone();
        let new = Arc::new(Generation::create(&self.folder, old.number + 1)?);
        let live = in_order(pages(&journal.catalog).chain(tail.staged()));
        copy(&old, &new, &live)?;

        self.checkpoint_in(new, &mut head, &mut journal, &mut tail)?;
        old.retire(true);
        // A dropped table's pages that were once popular would keep new ones out of the cache.
        self.heap.cache.retain(|address| live.binary_search_by_key(&address, |page| page.address).is_ok());

        Ok(())
    }

    /// Writes the last commit to `target` as a data folder of its own, while writes go on.
    pub fn backup(&self, target: &Path) -> Result<()> {
        if fs::read_dir(target).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::file(target, "the folder is not empty; name a new one"));
        }
        super::create_private_folder(target).map_err(|error| Error::file(target, error))?;
        check_room(target, self.usage().live_bytes)?;
        let (snapshot, copied) = (self.snapshot(), Generation::create(target, 0)?);
        copy(&snapshot.generation, &copied, &in_order(pages(&snapshot.catalog)))?;
        let tip = Journal::of(snapshot.catalog).checkpoint_apart(&copied, copied.end(), self.ids.counters())?.tip;
        let head = Head::of(&copied, tip);
        copied.retire(false);
        // As at a clean shutdown, this has sled write its snapshot.
        copied.reopen(&head)?;
        head.create(target)
    }
}

fn pages(catalog: &Catalog) -> impl Iterator<Item = Extent> {
    let runs = catalog.tables().flat_map(|table| table.runs());
    runs.flat_map(|run| run.columns.values()).flat_map(|column| &column.pages).map(|page| page.extent)
}

fn in_order(pages: impl Iterator<Item = Extent>) -> Vec<Extent> {
    pages.sorted_unstable_by_key(|page| page.address).dedup().collect()
}

/// Copies pages, which are in order, to the same addresses, verifying each and joining neighbours.
fn copy(from: &Generation, to: &Generation, pages: &[Extent]) -> Result<()> {
    let (mut stretches, mut held) = (Vec::<(u64, Vec<u8>)>::new(), 0);
    for (number, page) in pages.iter().enumerate() {
        let bytes = page.read(from)?;
        match stretches.last_mut() {
            Some((start, stretch)) if *start + stretch.len() as u64 == page.address => {
                stretch.extend_from_slice(&bytes)
            }
            _ => stretches.push((page.address, bytes.to_vec())),
        }
        held += bytes.len();
        if held >= BATCH_BYTES || number + 1 == pages.len() {
            to.write(&stretches.iter().map(|(start, bytes)| (*start, bytes.as_slice())).collect::<Vec<_>>())?;
            (stretches, held) = (Vec::new(), 0);
        }
    }
    Ok(())
}

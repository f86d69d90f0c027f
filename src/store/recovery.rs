//! Going on after the disk has run out, and closing so that damage costs little.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::generation::Generation;
use super::head::Head;
use super::heap::Tail;
use super::journal::Journal;
use super::log_check::SEGMENT_BYTES;
use super::{Store, check_room};
use crate::error::{Error, Result};

impl Store {
    /// Whether writes have stopped for want of space, so that [`Self::mend`] may resume them.
    pub fn needs_mending(&self) -> bool {
        self.heap.is_out_of_space()
    }

    /// Opens sled anew, which refuses all writes after one has failed, and goes on from the last acknowledged commit.
    /// Open transactions that have written pages can no longer commit. Blocks.
    pub fn mend(&self) -> Result<()> {
        let (mut head, mut journal, mut tail) = (self.head.lock(), self.journal.lock(), self.heap.tail());
        if !self.needs_mending() {
            return Ok(());
        }
        let generation = tail.generation.clone();
        // Reads stop while sled is closed, so it is closed only once it is sure to have room to open.
        self.try_room(generation.file_bytes())?;
        generation.reopen(&head)?;
        tail.abandon();
        journal.catalog = self.snapshot().catalog;
        self.checkpoint_in(generation, &mut head, &mut journal, &mut tail)?;
        self.heap.resume_writes();
        Ok(())
    }

    /// A quota or a limit on file sizes does not show in the disk's free space.
    fn try_room(&self, file_bytes: u64) -> Result<()> {
        check_room(&self.folder, 0)?;
        let write = |file: File| file.write_all_at(&vec![0; 2 * SEGMENT_BYTES as usize], file_bytes);
        tempfile::tempfile_in(&self.folder).and_then(write).map_err(Error::io("write in", &self.folder))
    }

    /// Makes a checkpoint in `generation` the last commit. Nothing may be pending in the tail.
    pub(super) fn checkpoint_in(
        &self,
        generation: Arc<Generation>,
        head: &mut Head,
        journal: &mut Journal,
        tail: &mut Tail,
    ) -> Result<()> {
        let next = journal.checkpoint_apart(&generation, tail.end(), self.ids.counters())?;
        generation.retire(false);
        let next_head = Head::of(&generation, next.tip);
        next_head.write(&self.folder).inspect_err(|error| self.heap.stop_writes(error))?;
        tail.continue_in(generation.clone());
        (*head, *journal) = (next_head, next);
        self.publish(journal.catalog.clone(), generation);
        Ok(())
    }

    /// Closes the store. If it was written to since it was last closed, it first gets a checkpoint, so that the catalog depends on no bytes
    /// that lie among pages. Then it is opened once more, because only then does sled write its snapshot, and damage
    /// that a snapshot covers costs single pages rather than the whole store.
    pub fn close(self) -> Result<()> {
        let (folder, written) = (self.folder.clone(), *self.head.lock() != self.opened_at);
        if !(written || self.journal.lock().has_deltas()) || self.check_ready().is_err() {
            return Ok(());
        }
        {
            let (mut head, mut journal, mut tail) = (self.head.lock(), self.journal.lock(), self.heap.tail());
            tail.flush()?;
            self.checkpoint_in(tail.generation.clone(), &mut head, &mut journal, &mut tail)?;
        }
        let unshared = Arc::strong_count(&self.heap) == 2;
        drop(self);
        match unshared.then(|| Self::open(&folder, 1)) {
            Some(Err(Error::InUse(_)) | Ok(_)) | None => Ok(()),
            Some(Err(error)) => Err(error),
        }
    }
}

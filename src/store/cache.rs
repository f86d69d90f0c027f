//! Verified pages in memory, up to a limit in bytes.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arrow::buffer::Buffer;
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::error::Result;
use crate::types::prefetch_value;

/// Of the uses through a handle, the cache is told of one in this many, which is enough for it to tell the popular pages.
const USES_PER_LOOKUP: u8 = 32;

pub struct PageCache(Cache<u64, Arc<Verified>, ByLength>);

/// The bytes of a page.
pub struct Verified {
    bytes: Buffer,
    uses: AtomicU8,
}

/// Leads from a manifest straight to a page, for as long as the cache keeps it. A lookup by address waits for memory
/// three times in a row, and a sample of a wide table would make a thousand.
#[derive(Default)]
pub struct Handle(Mutex<Weak<Verified>>);

#[derive(Clone)]
struct ByLength;

impl Weighter<u64, Arc<Verified>> for ByLength {
    fn weight(&self, _address: &u64, page: &Arc<Verified>) -> u64 {
        const OVERHEAD_BYTES: u64 = 256;
        page.len() as u64 + OVERHEAD_BYTES
    }
}

impl PageCache {
    pub fn new(bytes_max: u64) -> Self {
        let pages_expected = (bytes_max >> 15).clamp(16, 1 << 16) as usize;
        Self(Cache::with_weighter(pages_expected, bytes_max, ByLength))
    }

    /// The page at `address`, to which `handle` leads from now on.
    pub fn get(&self, address: u64, handle: &Handle, load: impl FnOnce() -> Result<Buffer>) -> Result<Arc<Verified>> {
        let load = || load().map(|bytes| Arc::new(Verified { bytes, uses: AtomicU8::new(1) }));
        self.0.get_or_insert_with(&address, load).inspect(|page| *handle.0.lock() = Arc::downgrade(page))
    }

    pub fn retain(&self, is_kept: impl Fn(u64) -> bool) {
        self.0.retain(|&address, _| is_kept(address));
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}

impl Deref for Verified {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.bytes
    }
}

impl Handle {
    /// `None` if the page must be asked of [`PageCache::get`].
    pub fn page(&self) -> Option<Arc<Verified>> {
        self.0.lock().upgrade().filter(|page| page.uses.fetch_add(1, Relaxed) % USES_PER_LOOKUP != 0)
    }

    /// Asks memory for what [`Self::page`] will read.
    pub fn prefetch(&self) {
        prefetch_value(self.0.lock().as_ptr());
    }
}

impl Clone for Handle {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const PAGE_BYTES: usize = 4096;

    /// Reads a page that is filled with its address, and tells whether it had to be loaded.
    fn read(cache: &PageCache, handles: &[Handle], address: usize) -> bool {
        let loaded = Cell::new(false);
        let load = || {
            loaded.set(true);
            Ok(Buffer::from_vec(vec![address as u8; PAGE_BYTES]))
        };
        let page =
            handles[address].page().unwrap_or_else(|| cache.get(address as u64, &handles[address], load).unwrap());
        assert_eq!(page[0], address as u8);
        loaded.get()
    }

    #[test]
    fn handles_keep_no_page_past_the_limit_or_a_clearing() {
        let (cache, handles) = (PageCache::new(64 * PAGE_BYTES as u64), vec![Handle::default(); 1000]);
        (0..1000).for_each(|address| assert!(read(&cache, &handles, address)));
        let kept = || handles.iter().filter(|handle| handle.0.lock().strong_count() > 0).count();
        assert!((32..=64).contains(&kept()), "{}", kept());
        cache.clear();
        assert_eq!(kept(), 0);
    }

    #[test]
    fn a_page_that_is_used_through_its_handle_outlasts_a_scan() {
        let (cache, handles) = (PageCache::new(64 * PAGE_BYTES as u64), vec![Handle::default(); 2000]);
        let loads = |address, uses| (0..uses).filter(|_| read(&cache, &handles, address)).count();
        assert_eq!(loads(0, 2 * USES_PER_LOOKUP), 1);
        for address in 1..2000 {
            // Each is used often enough to be promoted, and so pushes the older ones out.
            assert_eq!(loads(address, 2 * USES_PER_LOOKUP), 1);
            assert_eq!(loads(0, USES_PER_LOOKUP / 4), 0, "lost at {address}");
        }
    }
}

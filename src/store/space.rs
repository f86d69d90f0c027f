//! The room on the data folder's disk.

use std::path::Path;

use crate::error::{Error, Result};

/// Writes stop this far short of a full disk, which leaves room to commit a DROP and to reopen.
const RESERVE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Copy)]
pub struct DiskSpace {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

impl DiskSpace {
    pub fn of(folder: &Path) -> Result<Self> {
        let disk = rustix::fs::statvfs(folder).map_err(|error| Error::io("measure", folder)(error.into()))?;
        Ok(Self { free_bytes: disk.f_bavail * disk.f_frsize, total_bytes: disk.f_blocks * disk.f_frsize })
    }
}

/// Refuses a write of `bytes` that would leave the disk too full to recover from.
pub fn check_room(folder: &Path, bytes: u64) -> Result<()> {
    check_free(folder, bytes + RESERVE_BYTES)
}

/// Refuses a write of `bytes` that the disk cannot take at all.
pub fn check_free(folder: &Path, bytes: u64) -> Result<()> {
    let free = DiskSpace::of(folder)?.free_bytes;
    if free < bytes {
        let (folder, free) = (folder.display(), bytesize::ByteSize(free));
        return Err(Error::Unavailable(format!("the disk of {folder} is nearly full ({free} free); free some space")));
    }
    Ok(())
}

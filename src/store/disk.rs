//! The calls that make a write survive a power cut. Crash tests watch them, to know what would.

use std::fs::File;
use std::path::Path;

use crate::error::{Error, Result};

/// Makes a file's bytes and length durable.
pub fn sync_file(file: &File, path: &Path) -> Result<()> {
    watched(path, || file.sync_data())
}

/// Makes the creation, renaming and removal of a folder's entries durable.
pub fn sync_folder(folder: &Path) -> Result<()> {
    watched(folder, || File::open(folder)?.sync_all())
}

/// After a failed sync nobody knows what the disk holds, so its error is never one that freeing space mends.
fn watched(path: &Path, sync: impl FnOnce() -> std::io::Result<()>) -> Result<()> {
    #[cfg(test)]
    super::crashes::watch(path);
    sync().map_err(|error| Error::Unavailable(format!("cannot sync {}: {error}", path.display())))
}

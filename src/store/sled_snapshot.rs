//! sled's snapshot file, which says where each of its pages lay at one position of its log. This follows the layout of
//! sled 0.34.7.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::disk::{sync_file, sync_folder};
use super::log_check::{SEGMENT_BYTES, varint};
use crate::error::{Error, Result};

const PREFIX: &str = "snap.";
const DRAFT_SUFFIX: &str = ".generating";

fn names(folder: &Path) -> impl Iterator<Item = String> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

fn path(folder: &Path, position: u64) -> PathBuf {
    folder.join(format!("{PREFIX}{position:016X}"))
}

/// The log position that the newest snapshot covers; 0 if there is none.
pub fn position(folder: &Path) -> u64 {
    names(folder).filter_map(|name| u64::from_str_radix(name.strip_prefix(PREFIX)?, 16).ok()).max().unwrap_or(0)
}

/// sled would take a snapshot that a crash left unfinished for its newest, and refuse to open.
pub fn remove_drafts(folder: &Path) -> Result<()> {
    let mut drafts = names(folder).filter(|name| name.ends_with(DRAFT_SUFFIX)).map(|name| folder.join(name));
    drafts.try_for_each(|draft| fs::remove_file(&draft).map_err(Error::io("remove", &draft)))
}

/// Adds a copy of the snapshot that goes on at the next segment, so that sled never walks through its own again.
pub fn close_segment(folder: &Path) -> Result<()> {
    let (old, next) = (path(folder, position(folder)), position(folder).next_multiple_of(SEGMENT_BYTES));
    let bytes = fs::read(&old).map_err(Error::io("read", &old))?;
    let pages = pages_of(&bytes).ok_or_else(|| Error::Damaged(format!("{} fails its checksum", old.display())))?;
    // An optional number is stored plus one. The zero says that no segment is open.
    let body = [&(next + 1).to_le_bytes()[..], &[0], pages].concat();
    let whole = [&body[..], &(body.len() as u64).to_le_bytes(), &crc32fast::hash(&body).to_le_bytes()].concat();
    let (draft, new) = (folder.join(format!("{PREFIX}{DRAFT_SUFFIX}")), path(folder, next));
    let file = File::create(&draft).and_then(|mut file| file.write_all(&whole).map(|()| file));
    sync_file(&file.map_err(Error::io("write", &draft))?, &draft)?;
    fs::rename(&draft, &new).map_err(Error::io("create", &new))?;
    sync_folder(folder)
}

/// What follows the log position and the open segment, if the file is intact.
fn pages_of(file: &[u8]) -> Option<&[u8]> {
    let (rest, checksum) = file.split_last_chunk()?;
    let (body, _length) = rest.split_last_chunk::<8>()?;
    let mut pages = body.get(8..).filter(|_| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
    varint(&mut pages).map(|_| pages)
}

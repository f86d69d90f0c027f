//! The `HEAD` file: the format, the generation in use, and the last commit that was acknowledged.
//!
//! sled can open a damaged file at an older state without a word. `HEAD` lies outside it, so that this shows.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::Path;

use super::disk::{sync_file, sync_folder};
use super::generation::Generation;
use super::heap::Extent;
use crate::error::{Error, Result};

pub const FORMAT: u64 = 1;
const MAGIC: u64 = u64::from_le_bytes(*b"skewd\0\0\0");
const FILE_NAME: &str = "HEAD";

/// Where a commit's record lies. Sequence 0 is the empty store, which has none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tip {
    pub sequence: u64,
    pub record: Extent,
}

impl Tip {
    fn words(self) -> [u64; 4] {
        [self.sequence, self.record.address, self.record.length.into(), self.record.checksum.into()]
    }

    fn from_words([sequence, address, length, checksum]: [u64; 4]) -> Self {
        Self { sequence, record: Extent { address, length: length as u32, checksum: checksum as u32 } }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        seal(&self.words())
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self::from_words(unseal(bytes)?.try_into().ok()?))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head {
    pub generation: u64,
    /// The log position of sled's snapshot file when the commit was made.
    pub snapshot_position: u64,
    pub tip: Tip,
}

impl Head {
    pub fn of(generation: &Generation, tip: Tip) -> Self {
        Self { generation: generation.number, snapshot_position: generation.snapshot_position(), tip }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE_NAME);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(Error::io("read", &path))?,
        };
        match unseal(&bytes).as_deref() {
            Some(&[MAGIC, FORMAT, generation, snapshot_position, a, b, c, d]) => {
                Ok(Some(Self { generation, snapshot_position, tip: Tip::from_words([a, b, c, d]) }))
            }
            Some(&[MAGIC, format, ..]) if format > FORMAT => Err(Error::Unavailable(format!(
                "{} holds format {format}, and this skewd reads format {FORMAT}; use a newer skewd",
                folder.display()
            ))),
            _ => Err(Error::Damaged(format!("{} fails its checksum", path.display()))),
        }
    }

    /// Overwrites the file in place. It is smaller than a sector, so the write is atomic.
    pub fn write(&self, folder: &Path) -> Result<()> {
        self.write_to(&folder.join(FILE_NAME), OpenOptions::new().write(true))
    }

    /// Makes the file appear whole, or not at all.
    pub fn create(&self, folder: &Path) -> Result<()> {
        let (draft, path) = (folder.join("HEAD.new"), folder.join(FILE_NAME));
        self.write_to(&draft, OpenOptions::new().write(true).create(true).truncate(true))?;
        fs::rename(&draft, &path).map_err(Error::io("create", &path))?;
        sync_folder(folder)?;
        folder.canonicalize().ok().as_deref().and_then(Path::parent).map_or(Ok(()), sync_parent)
    }

    fn write_to(&self, path: &Path, how: &OpenOptions) -> Result<()> {
        let words = [[MAGIC, FORMAT, self.generation, self.snapshot_position], self.tip.words()].concat();
        let file = how.open(path).and_then(|mut file| file.write_all(&seal(&words)).map(|()| file));
        sync_file(&file.map_err(Error::io("write", path))?, path)
    }
}

/// The data folder itself may be new. Its parent need not be ours to read, and then we did not make it either.
fn sync_parent(parent: &Path) -> Result<()> {
    if fs::read_dir(parent).is_ok() { sync_folder(parent) } else { Ok(()) }
}

/// Little-endian words, then their CRC-32. Every later format keeps this frame and its first two words.
pub(super) fn seal(words: &[u64]) -> Vec<u8> {
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn unseal(bytes: &[u8]) -> Option<Vec<u64>> {
    let (body, checksum) = bytes.split_last_chunk()?;
    let words = || body.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_by_its_version() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FILE_NAME), seal(&[MAGIC, FORMAT + 1, 9])).unwrap();
        let message = Head::read(folder.path()).unwrap_err().to_string();
        assert!(message.ends_with("holds format 2, and this skewd reads format 1; use a newer skewd"), "{message}");
    }
}

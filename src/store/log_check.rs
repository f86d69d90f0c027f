//! A read-only check of sled's log, made before sled sees it.
//!
//! On opening, sled takes the first bad record for the torn end of its log and erases all that follows. That is
//! right after a crash, but not if acknowledged commits lie beyond. This follows the layout of sled 0.34.7.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::head::Head;
use super::sled_snapshot;
use crate::error::{Error, Result};

pub const SEGMENT_BYTES: u64 = 1 << 24;
const SEGMENT_HEADER_BYTES: usize = 20;
/// sled starts no record this close to a segment's end.
const RECORD_HEADER_BYTES_MAX: usize = 32;
/// The kind of record that ends a segment early.
const CAP: u8 = 2;
/// The tip has a tree of its own, so the records that hold it are small.
const TIP_RECORD_BYTES_MAX: usize = 1024;

/// The first records of a segment lie within this many bytes of its start.
const SEGMENT_START_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Intact,
    /// The snapshot covers every commit, but its own segment is damaged, which sled would cut short.
    DamagedUnderSnapshot,
}

/// Succeeds if sled, from where it will start reading its log, can reach the commit that `head` names.
pub fn check(folder: &Path, head: &Head) -> Result<Verdict> {
    if head.tip.sequence == 0 {
        return Ok(Verdict::Intact);
    }
    let path = folder.join("db");
    let damaged = |what: String| Error::Damaged(format!("{} {what}", path.display()));
    let file = File::open(&path).map_err(|error| damaged(format!("cannot be read ({error})")))?;
    let file_bytes = file.metadata().map_err(Error::io("read", &path))?.len();
    let snapshot = sled_snapshot::position(folder);
    if snapshot < head.snapshot_position {
        return Err(damaged("has lost its snapshot file".into()));
    }
    // A later snapshot was written by an opening that passed this check, so it covers the commit.
    let covered = snapshot > head.snapshot_position;
    if covered && snapshot.is_multiple_of(SEGMENT_BYTES) {
        return Ok(Verdict::Intact);
    }
    let (tip, segments, commit) = (head.tip.to_bytes(), Segments::of(&file).map_err(damaged)?, head.tip.sequence);
    let (mut bytes, mut expected) = (vec![0; SEGMENT_BYTES as usize], snapshot / SEGMENT_BYTES);
    for (&number, &offset) in segments.offsets.range(expected..) {
        if segments.have_lost(expected..number, &file) || covered && number != expected {
            return Err(damaged(format!("has lost a segment before commit {commit}")));
        }
        expected = number + 1;
        let segment = &mut bytes[..(file_bytes - offset).min(SEGMENT_BYTES) as usize];
        file.read_exact_at(segment, offset).map_err(Error::io("read", &path))?;
        let mut at = SEGMENT_HEADER_BYTES;
        while at + RECORD_HEADER_BYTES_MAX <= SEGMENT_BYTES as usize {
            let Some((kind, record)) = record(&segment[at..], |found| found == number) else {
                let is_last = segments.offsets.range(expected..).next().is_none();
                if covered && is_last && segment.len() as u64 >= snapshot % SEGMENT_BYTES {
                    return Ok(Verdict::DamagedUnderSnapshot);
                }
                let byte = offset + at as u64;
                return Err(damaged(format!("is cut short or altered at byte {byte}, before commit {commit}")));
            };
            at += record.len();
            let holds_tip = record.len() < TIP_RECORD_BYTES_MAX && memchr::memmem::find(record, &tip).is_some();
            if if covered { kind == CAP || at as u64 >= snapshot % SEGMENT_BYTES } else { holds_tip } {
                return Ok(Verdict::Intact);
            }
            if kind == CAP {
                break;
            }
        }
    }
    Err(damaged(format!("ends before commit {commit}")))
}

#[derive(Default)]
struct Segments {
    /// The file offset of each that is in use, by its number.
    offsets: BTreeMap<u64, u64>,
    /// The offsets of those whose header is all zeros.
    blank: Vec<u64>,
    /// From this one on, sled takes a missing segment for a torn write, and erases the later ones.
    first_unsettled: u64,
}

impl Segments {
    fn of(file: &File) -> Result<Self, String> {
        let (mut found, mut header) = (Self::default(), [0; SEGMENT_HEADER_BYTES]);
        let number = |field: &[u8]| (little_endian(field) ^ i64::MAX as u64) as i64 / SEGMENT_BYTES as i64;
        for offset in (0..).step_by(SEGMENT_BYTES as usize) {
            if file.read_exact_at(&mut header, offset).is_err() {
                break;
            } else if header == [0; SEGMENT_HEADER_BYTES] {
                found.blank.push(offset);
            } else if little_endian(&header[..4]) == u64::from(!crc32fast::hash(&header[4..])) {
                found.offsets.insert(number(&header[4..12]) as u64, offset);
                found.first_unsettled = found.first_unsettled.max(number(&header[12..]) as u64);
            } else {
                return Err(format!("has a bad segment header at byte {offset}"));
            }
        }
        Ok(found)
    }

    /// Whether one of these missing segments is lost, rather than emptied and used again.
    fn have_lost(&self, missing: Range<u64>, file: &File) -> bool {
        let holds_one = |&offset: &u64| {
            let mut start = vec![0; SEGMENT_START_BYTES];
            let length = file.read_at(&mut start, offset).unwrap_or(0);
            (0..length).any(|at| record(&start[at..length], |number| missing.contains(&number)).is_some())
        };
        !missing.is_empty() && (missing.end > self.first_unsettled || self.blank.iter().any(holds_one))
    }
}

/// The kind and bytes of the intact record that `bytes` starts with, if the number of its segment is a wanted one.
fn record(bytes: &[u8], is_wanted: impl Fn(u64) -> bool) -> Option<(u8, &[u8])> {
    let mut rest = bytes;
    let checksum = little_endian(rest.split_off(..4)?);
    let kind = rest.split_off_first().copied().filter(|&kind| kind != 0)?;
    let (length, number, _page) = (varint(&mut rest)?, varint(&mut rest)?, varint(&mut rest)?);
    let (header_bytes, mut hasher) = (bytes.len() - rest.len(), crc32fast::Hasher::new());
    hasher.update(rest.get(..length as usize).filter(|_| is_wanted(number))?);
    hasher.update(&bytes[4..header_bytes]);
    (checksum == u64::from(!hasher.finalize())).then(|| (kind, &bytes[..header_bytes + length as usize]))
}

pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut next = || bytes.split_off_first().map(|&byte| u64::from(byte));
    Some(match next()? {
        small @ ..=240 => small,
        high @ ..=248 => 240 + 256 * (high - 241) + next()?,
        249 => 2288 + 256 * next()? + next()?,
        marker => little_endian(bytes.split_off(..marker as usize - 247)?),
    })
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| (value << 8) | u64::from(byte))
}

//! Text, as a dictionary or in sequence, compressed with FSST in small groups so that one row is cheap to reach.

use std::hash::BuildHasher;

use arrow::array::{Array, MAX_INLINE_VIEW_LEN, StringViewArray, builder::make_view};
use arrow::buffer::{Buffer, NullBuffer};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::bytes::{Reader, Writer, shared};
use super::integers::{self, Integers, look_up};
use super::symbols::{self, SymbolCache, Symbols};
use super::{Decoded, Effort, Malformed, Rows};
use crate::error::{Error, Result};
use crate::types::prefetch;

const SEQUENCE: u8 = 0;
const DICTIONARY: u8 = 1;

const GROUP_ROWS: usize = 16;
const PREFETCHED_BYTES_MAX: usize = 512;
const PAGE_BYTES_MAX: usize = i32::MAX as usize;
/// Below this, a symbol table costs more than it saves.
const COMPRESSED_BYTES_MIN: usize = 8192;

pub fn write(array: &StringViewArray, effort: Effort, symbols: &mut SymbolCache, out: &mut Writer) -> Result<()> {
    let symbols = Some(symbols).filter(|_| effort == Effort::Full);
    if let Some((entries, codes)) = (effort != Effort::Raw).then(|| dictionary(array)).flatten() {
        out.byte(DICTIONARY);
        out.count(entries.len());
        integers::write(&codes, out);
        return write_sequence(&entries, symbols, out);
    }
    out.byte(SEQUENCE);
    write_sequence(&array.iter().map(|text| text.unwrap_or_default().as_bytes()).collect::<Vec<_>>(), symbols, out)
}

/// The distinct texts and each row's code, if most rows repeat an earlier one.
fn dictionary(array: &StringViewArray) -> Option<(Vec<&[u8]>, Vec<i64>)> {
    const TRIAL_ROWS: usize = 1024;
    let (mut entries, mut codes) = (IndexSet::with_hasher(FxBuildHasher), Vec::with_capacity(array.len()));
    // Equal views show equal texts, and a view is far quicker to look up.
    let mut seen = vec![(u128::MAX, 0); array.len().min(TRIAL_ROWS).next_power_of_two()];
    let slot_mask = seen.len() - 1;
    for (row, &view) in array.views().iter().enumerate() {
        let view = if array.is_valid(row) { view } else { 0 };
        let (known, code) = &mut seen[FxBuildHasher.hash_one(view) as usize & slot_mask];
        if *known != view {
            let text = if view == 0 { "" } else { array.value(row) };
            (*known, *code) = (view, entries.insert_full(text.as_bytes()).0 as i64);
        }
        codes.push(*code);
        if entries.len() > array.len() / 2 || row == TRIAL_ROWS && entries.len() > TRIAL_ROWS * 9 / 10 {
            return None;
        }
    }
    Some((entries.into_iter().collect(), codes))
}

fn write_sequence(texts: &[&[u8]], symbols: Option<&mut SymbolCache>, out: &mut Writer) -> Result<()> {
    let plain = texts.concat();
    if plain.len() > PAGE_BYTES_MAX {
        return Err(Error::Limit(format!("{} neighbouring values of one column hold over 2 GiB of text", texts.len())));
    }
    let mut rest = plain.as_slice();
    let groups =
        texts.chunks(GROUP_ROWS).filter_map(|group| rest.split_off(..group.iter().map(|t| t.len()).sum::<usize>()));
    let groups: Vec<&[u8]> = groups.collect();
    integers::write(&texts.iter().map(|text| text.len() as i64).collect::<Vec<_>>(), out);
    let compressed = symbols.filter(|_| plain.len() >= COMPRESSED_BYTES_MIN).and_then(|cache| cache.compress(&groups));
    let (bytes, ends) = match &compressed {
        Some((compressor, bytes, ends)) => {
            symbols::write(Some(compressor), out);
            (bytes, ends.clone())
        }
        None => {
            symbols::write(None, out);
            let ends = groups.iter().scan(0, |end, group| {
                *end += group.len() as i64;
                Some(*end)
            });
            (&plain, ends.collect())
        }
    };
    integers::write(&ends, out);
    out.count(bytes.len());
    out.bytes(bytes);
    Ok(())
}

/// What a page starts with. With none, the texts are in sequence.
pub fn dictionary_size(input: &mut Reader<'_>) -> Decoded<Option<usize>> {
    match input.byte()? {
        SEQUENCE => Ok(None),
        DICTIONARY => input.count().map(Some),
        _ => Err(Malformed),
    }
}

/// Texts from one page or many, on their way into an array.
#[derive(Default)]
pub struct Texts {
    views: Vec<u128>,
    /// Buffer 0 of the array: the texts that were fetched one by one.
    fetched: Vec<u8>,
    /// The buffers after it: the text of each page that was decoded whole.
    pages: Vec<Buffer>,
    /// Kept from page to page, so that none allocates.
    codes: Vec<u32>,
    scratch: Vec<u8>,
}

impl Texts {
    pub fn with_capacity(rows: usize) -> Self {
        Self { views: Vec::with_capacity(rows), ..Self::default() }
    }

    pub fn append(&mut self, input: &mut Reader<'_>, count: usize, rows: Rows<'_>) -> Decoded<()> {
        let mut codes = std::mem::take(&mut self.codes);
        codes.clear();
        let (sequence, rows) = match dictionary_size(input)? {
            None => (Sequence::read(input, count)?, rows),
            Some(entry_count) => {
                Integers::read(input, count)?.append(rows, &mut codes, |code| code as u32)?;
                (Sequence::read(input, entry_count.min(count))?, Rows::At(&codes))
            }
        };
        let rows_per_fetch = if sequence.symbols.is_empty() { 2 } else { GROUP_ROWS / 2 };
        match rows {
            Rows::At(positions) if positions.len() * rows_per_fetch <= sequence.count && self.has_room() => {
                self.fetch(&sequence, positions)?;
            }
            Rows::At(positions) => {
                let mut all = Vec::new();
                sequence.decode(&mut self.pages, &mut all)?;
                look_up(&all, positions, &mut self.views)?;
            }
            Rows::All => sequence.decode(&mut self.pages, &mut self.views)?,
        }
        self.codes = codes;
        Ok(())
    }

    /// A view's offset has 32 bits.
    fn has_room(&self) -> bool {
        self.fetched.len() <= PAGE_BYTES_MAX
    }

    fn fetch(&mut self, sequence: &Sequence<'_>, positions: &[u32]) -> Decoded<()> {
        for &row in positions {
            let text = sequence.get(row as usize, &mut self.scratch)?;
            if !text.is_ascii() {
                simdutf8::basic::from_utf8(text).or(Err(Malformed))?;
            }
            self.views.push(make_view(text, 0, self.fetched.len().try_into().or(Err(Malformed))?));
            if text.len() > MAX_INLINE_VIEW_LEN as usize {
                self.fetched.extend_from_slice(text);
            }
        }
        Ok(())
    }

    pub fn append_nulls(&mut self, count: usize) {
        self.views.resize(self.views.len() + count, 0);
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> StringViewArray {
        // Arrow compares and groups faster where it sees that every text lies within its view.
        let is_inline = self.fetched.is_empty() && self.pages.is_empty();
        let buffers = (!is_inline).then(|| Buffer::from_vec(self.fetched)).into_iter().chain(self.pages);
        // SAFETY: every view was made from valid UTF-8 in its buffer, and there is one for each bit of `nulls`.
        unsafe { StringViewArray::new_unchecked(self.views.into(), buffers.collect::<Vec<_>>(), nulls) }
    }
}

struct Sequence<'a> {
    count: usize,
    lengths: Integers<'a>,
    symbols: Symbols<'a>,
    group_ends: Integers<'a>,
    bytes: &'a [u8],
    page: &'a Buffer,
}

impl<'a> Sequence<'a> {
    fn read(input: &mut Reader<'a>, count: usize) -> Decoded<Self> {
        let (lengths, symbols) = (Integers::read(input, count)?, Symbols::read(input)?);
        let group_ends = Integers::read(input, count.div_ceil(GROUP_ROWS))?;
        let byte_count = input.count()?;
        Ok(Self { count, lengths, symbols, group_ends, bytes: input.bytes(byte_count)?, page: input.page })
    }

    fn get<'b>(&'b self, row: usize, scratch: &'b mut Vec<u8>) -> Decoded<&'b [u8]> {
        let (group, length) = (row / GROUP_ROWS, |row| self.lengths.get(row).map(|length| length as u32 as usize));
        let own @ 1.. = length(row)? else { return Ok(&[]) };
        let start = if group == 0 { 0 } else { self.group_ends.get(group - 1)? as usize };
        let stored = self.bytes.get(start..self.group_ends.get(group)? as usize).ok_or(Malformed)?;
        prefetch(&stored[..stored.len().min(PREFETCHED_BYTES_MAX)]);
        let skipped = (group * GROUP_ROWS..row).map(length).sum::<Decoded<usize>>()?;
        self.symbols.extract(stored, skipped..skipped + own, scratch)
    }

    /// Appends a view of every text, each checked to be UTF-8, and their buffer if any needs it.
    fn decode(&self, buffers: &mut Vec<Buffer>, views: &mut Vec<u128>) -> Decoded<()> {
        let data = match self.symbols.is_empty() {
            true => shared(self.page, self.bytes),
            false => Buffer::from_vec(self.symbols.expand(self.bytes)?),
        };
        let text =
            simdutf8::basic::from_utf8(&data).ok().filter(|text| text.len() <= PAGE_BYTES_MAX).ok_or(Malformed)?;
        let (lengths, mut start) = (self.lengths.decode(Rows::All)?, 0_usize);
        views.reserve(lengths.len());
        for &length in &lengths {
            let end = start.saturating_add(length as usize);
            let bytes = text.get(start..end).ok_or(Malformed)?.as_bytes();
            views.push(make_view(bytes, buffers.len() as u32 + 1, start as u32));
            start = end;
        }
        if lengths.iter().any(|&length| length > MAX_INLINE_VIEW_LEN.into()) {
            buffers.push(data);
        }
        Ok(())
    }
}

//! Text, as a dictionary or in sequence, compressed with FSST in small groups so that one row is cheap to reach.

use std::hash::BuildHasher;

use arrow::array::{Array, MAX_INLINE_VIEW_LEN, StringViewArray, builder::make_view};
use arrow::buffer::{Buffer, NullBuffer};
use fsst::{Compressor, Decompressor, Symbol};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::bytes::{Reader, Writer};
use super::integers::{self, Integers, look_up};
use super::{Decoded, Effort, Malformed, Rows};
use crate::error::{Error, Result};

const SEQUENCE: u8 = 0;
const DICTIONARY: u8 = 1;

const GROUP_ROWS: usize = 16;
const PAGE_BYTES_MAX: usize = i32::MAX as usize;
/// Below this, a symbol table costs more than it saves.
const COMPRESSED_BYTES_MIN: usize = 8192;
/// The decompressor writes whole symbols, several at a time, past the last byte that counts.
const DECOMPRESSION_SLACK: usize = 128;

/// The symbol table last trained, and the ratio it then reached. Training costs more than compressing a page.
#[derive(Default)]
pub struct SymbolCache(Option<(Compressor, f64)>);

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
            out.byte(compressor.n_symbols() as u8);
            let symbols = &compressor.symbol_table()[..compressor.n_symbols()];
            symbols.iter().for_each(|symbol| out.low_bytes(symbol.to_u64(), 8));
            out.bytes(&compressor.symbol_lengths()[..compressor.n_symbols()]);
            (bytes, ends.clone())
        }
        None => {
            out.byte(0);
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

impl SymbolCache {
    /// The compressed groups and where each ends, unless compression gains too little.
    fn compress(&mut self, groups: &Vec<&[u8]>) -> Option<(&Compressor, Vec<u8>, Vec<i64>)> {
        let plain_bytes: usize = groups.iter().map(|group| group.len()).sum();
        let run = |compressor: &Compressor| {
            let (mut bytes, mut ends) = (Vec::with_capacity(2 * plain_bytes + 16), Vec::with_capacity(groups.len()));
            for group in groups {
                // SAFETY: a byte compresses to at most two, so the spare capacity suffices, and the call returns
                // how much of it is now initialised.
                unsafe {
                    let written = compressor.compress_into(group, bytes.spare_capacity_mut());
                    bytes.set_len(bytes.len() + written);
                }
                ends.push(bytes.len() as i64);
            }
            (bytes.len() as f64 / plain_bytes as f64, bytes, ends)
        };
        let reused = self.0.as_ref().map(|(compressor, trained)| (run(compressor), trained));
        let (ratio, bytes, ends) = match reused {
            Some((result, trained)) if result.0 <= trained * 1.1 => result,
            _ => {
                let compressor = Compressor::train(groups);
                let result = run(&compressor);
                self.0 = Some((compressor, result.0));
                result
            }
        };
        let (compressor, _) = self.0.as_ref()?;
        (ratio < 0.9 && compressor.n_symbols() > 0).then_some((compressor, bytes, ends))
    }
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
    /// Room to decompress a group in.
    group: Vec<u8>,
}

impl Texts {
    pub fn with_capacity(rows: usize) -> Self {
        Self { views: Vec::with_capacity(rows), ..Self::default() }
    }

    pub fn append(&mut self, input: &mut Reader<'_>, count: usize, rows: Rows<'_>) -> Decoded<()> {
        let mut codes = Vec::new();
        let (sequence, rows) = match dictionary_size(input)? {
            None => (Sequence::read(input, count)?, rows),
            Some(entry_count) => {
                Integers::read(input, count)?.append(rows, &mut codes, |code| code as u32)?;
                (Sequence::read(input, entry_count.min(count))?, Rows::At(&codes))
            }
        };
        let rows_per_fetch = if sequence.symbols.is_empty() { 2 } else { GROUP_ROWS };
        match rows {
            Rows::At(positions) if positions.len() * rows_per_fetch <= sequence.count && self.has_room() => {
                self.fetch(&sequence, positions)
            }
            Rows::At(positions) => {
                let mut all = Vec::new();
                sequence.decode(&mut self.pages, &mut all)?;
                look_up(&all, positions, &mut self.views)
            }
            Rows::All => sequence.decode(&mut self.pages, &mut self.views),
        }
    }

    /// A view's offset has 32 bits.
    fn has_room(&self) -> bool {
        self.fetched.len() <= PAGE_BYTES_MAX
    }

    fn fetch(&mut self, sequence: &Sequence<'_>, positions: &[u32]) -> Decoded<()> {
        let symbols = sequence.symbol_table()?;
        for &row in positions {
            let (row, group) = (row as usize, row as usize / GROUP_ROWS);
            let start = if group == 0 { 0 } else { sequence.group_ends.get(group - 1)? as usize };
            let mut text = sequence.bytes.get(start..sequence.group_ends.get(group)? as usize).ok_or(Malformed)?;
            if let Some(symbols) = &symbols {
                text = symbols.expand(text, &mut self.group)?;
            }
            for earlier in group * GROUP_ROWS..row {
                text.split_off(..sequence.lengths.get(earlier)? as usize).ok_or(Malformed)?;
            }
            let text = text.get(..sequence.lengths.get(row)? as usize).ok_or(Malformed)?;
            simdutf8::basic::from_utf8(text).or(Err(Malformed))?;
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
    /// Empty unless the text is compressed.
    symbols: &'a [[u8; 8]],
    symbol_widths: &'a [u8],
    group_ends: Integers<'a>,
    bytes: Buffer,
}

impl<'a> Sequence<'a> {
    fn read(input: &mut Reader<'a>, count: usize) -> Decoded<Self> {
        let lengths = Integers::read(input, count)?;
        let symbol_count = usize::from(input.byte()?);
        let (symbols, symbol_widths) = (input.bytes(symbol_count * 8)?.as_chunks().0, input.bytes(symbol_count)?);
        let group_ends = Integers::read(input, count.div_ceil(GROUP_ROWS))?;
        let byte_count = input.count()?;
        Ok(Self { count, lengths, symbols, symbol_widths, group_ends, bytes: input.buffer(byte_count)? })
    }

    fn symbol_table(&self) -> Decoded<Option<Box<SymbolTable>>> {
        if self.symbols.is_empty() {
            return Ok(None);
        }
        if self.symbol_widths.iter().fold(false, |wide, &width| wide | (width > 8)) {
            return Err(Malformed);
        }
        let mut table = Box::new(SymbolTable { symbols: [Symbol::ZERO; 255], widths: [1; 255] });
        table.symbols.iter_mut().zip(self.symbols).for_each(|(symbol, bytes)| *symbol = Symbol::from_slice(bytes));
        table.widths[..self.symbols.len()].copy_from_slice(self.symbol_widths);
        Ok(Some(table))
    }

    /// Appends a view of every text, each checked to be UTF-8, and their buffer if any needs it.
    fn decode(&self, buffers: &mut Vec<Buffer>, views: &mut Vec<u128>) -> Decoded<()> {
        let mut data = self.bytes.clone();
        if let Some(symbols) = self.symbol_table()? {
            let mut plain = Vec::new();
            symbols.expand(&self.bytes, &mut plain)?;
            // The bound on the expansion is generous, and a result may be held for long.
            plain.shrink_to(plain.len() + DECOMPRESSION_SLACK);
            data = Buffer::from_vec(plain);
        }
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

struct SymbolTable {
    symbols: [Symbol; 255],
    widths: [u8; 255],
}

impl SymbolTable {
    /// The plain bytes of whole groups, which are left in `plain`.
    fn expand<'a>(&self, stored: &[u8], plain: &'a mut Vec<u8>) -> Decoded<&'a [u8]> {
        // The decompressor reads the byte after an escape without looking for the end.
        if stored.iter().rev().take_while(|&&code| code == fsst::ESCAPE_CODE).count() % 2 == 1 {
            return Err(Malformed);
        }
        let decompressor = Decompressor::new(&self.symbols, &self.widths);
        plain.clear();
        plain.reserve(decompressor.max_decompression_capacity(stored) + DECOMPRESSION_SLACK);
        let length = decompressor.decompress_into(stored, plain.spare_capacity_mut());
        // SAFETY: the call returned how many bytes of the spare capacity it wrote.
        unsafe { plain.set_len(length) };
        Ok(plain)
    }
}

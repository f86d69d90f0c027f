//! FSST: text as one-byte codes, each of which stands for a symbol of up to eight bytes.

use std::ops::Range;

use fsst::{Compressor, Decompressor, ESCAPE_CODE, Symbol};

use super::bytes::{Reader, Writer};
use super::{Decoded, Malformed};

/// The decompressor writes whole symbols, several at a time, past the last byte that counts.
const DECOMPRESSION_SLACK: usize = 128;

/// The symbol table last trained, and the ratio it then reached. Training costs more than compressing a page.
#[derive(Default)]
pub struct SymbolCache(Option<(Compressor, f64)>);

impl SymbolCache {
    /// The compressed groups and where each ends, unless compression gains too little.
    pub fn compress(&mut self, groups: &Vec<&[u8]>) -> Option<(&Compressor, Vec<u8>, Vec<i64>)> {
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

/// Writes the table, which is empty for text that is not compressed.
pub fn write(compressor: Option<&Compressor>, out: &mut Writer) {
    let Some(compressor) = compressor else { return out.byte(0) };
    let count = compressor.n_symbols();
    out.byte(count as u8);
    compressor.symbol_table()[..count].iter().for_each(|symbol| out.low_bytes(symbol.to_u64(), 8));
    out.bytes(&compressor.symbol_lengths()[..count]);
}

/// A table where it lies in its page.
pub struct Symbols<'a> {
    symbols: &'a [[u8; 8]],
    widths: &'a [u8],
}

impl<'a> Symbols<'a> {
    pub fn read(input: &mut Reader<'a>) -> Decoded<Self> {
        let count = usize::from(input.byte()?);
        Ok(Self { symbols: input.bytes(count * 8)?.as_chunks().0, widths: input.bytes(count)? })
    }

    /// Whether the text is stored as it is.
    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    /// The plain bytes of whole groups.
    pub fn expand(&self, stored: &[u8]) -> Decoded<Vec<u8>> {
        // The decompressor reads the byte after an escape without looking for the end.
        let ends_in_escape = stored.iter().rev().take_while(|&&code| code == ESCAPE_CODE).count() % 2 == 1;
        if ends_in_escape || self.widths.iter().any(|&width| width > 8) {
            return Err(Malformed);
        }
        let (mut symbols, mut widths) = ([Symbol::ZERO; 255], [1; 255]);
        symbols.iter_mut().zip(self.symbols).for_each(|(symbol, bytes)| *symbol = Symbol::from_slice(bytes));
        widths[..self.widths.len()].copy_from_slice(self.widths);
        let decompressor = Decompressor::new(&symbols, &widths);
        let mut plain = Vec::with_capacity(decompressor.max_decompression_capacity(stored) + DECOMPRESSION_SLACK);
        let length = decompressor.decompress_into(stored, plain.spare_capacity_mut());
        // SAFETY: the call returned how many bytes of the spare capacity it wrote.
        unsafe { plain.set_len(length) };
        // The bound on the expansion is generous, and a result may be held for long.
        plain.shrink_to(length + DECOMPRESSION_SLACK);
        Ok(plain)
    }

    /// Some plain bytes of one group. Only their own symbols are read, where [`Self::expand`] copies the whole table.
    pub fn extract<'b>(&self, stored: &'b [u8], wanted: Range<usize>, scratch: &'b mut Vec<u8>) -> Decoded<&'b [u8]> {
        if self.is_empty() {
            return stored.get(wanted).ok_or(Malformed);
        }
        let (mut codes, mut passed) = self.skip(stored, wanted.start);

        scratch.clear();
        while passed < wanted.end {
            let mut next = || codes.split_off_first().copied().ok_or(Malformed);
            let code = next()?;
            let escaped = (code == ESCAPE_CODE).then(next).transpose()?;
            let width = if escaped.is_some() { Some(1) } else { self.widths.get(usize::from(code)).copied() };
            let width = usize::from(width.filter(|&width| width <= 8).ok_or(Malformed)?);
            passed += width;
            if passed > wanted.start {
                let end = scratch.len() + width;
                scratch.extend_from_slice(&escaped.map_or_else(|| self.symbols[usize::from(code)], |byte| [byte; 8]));
                scratch.truncate(end);
            }
        }
        // The first symbol may start before the wanted bytes, and the last may go on after them.
        let start = scratch.len().checked_sub(passed - wanted.start).ok_or(Malformed)?;
        Ok(&scratch[start..][..wanted.len()])
    }

    /// Passes over codes for up to `bytes_max` plain bytes, eight at a time. Returns the rest, and the bytes passed.
    fn skip<'b>(&self, mut codes: &'b [u8], bytes_max: usize) -> (&'b [u8], usize) {
        let mut passed = 0;
        while let Some(eight) = codes.first_chunk::<8>() {
            // The table has no width for an escape.
            let width = |&code: &u8| self.widths.get(usize::from(code)).map(|&width| usize::from(width));
            let (count, bytes) = eight.iter().map_while(width).fold((0, 0), |(count, sum), own| (count + 1, sum + own));
            let escapes = usize::from(eight.get(count) == Some(&ESCAPE_CODE));
            match codes.get(count + 2 * escapes..) {
                Some(rest) if count + escapes > 0 && passed + bytes + escapes <= bytes_max => {
                    (codes, passed) = (rest, passed + bytes + escapes);
                }
                _ => break,
            }
        }
        (codes, passed)
    }
}

//! One column of up to [`PAGE_ROWS`] rows as bytes. Every encoding can decode a single row without the others.

mod bytes;
mod decoder;
mod floats;
mod integers;
mod packed;
mod prefetch;
mod symbols;
mod texts;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;

use self::bytes::Writer;
pub use self::decoder::{Decoder, decode};
pub use self::prefetch::{prefetch_headers, prefetch_rows};
use crate::error::{Error, Result};
use crate::types;

pub const PAGE_ROWS: usize = 8192;

const NO_NULLS: u8 = 0;
const ALL_NULL: u8 = 1;
const SOME_NULLS: u8 = 2;

/// The rows of a page to decode.
#[derive(Debug, Clone, Copy)]
pub enum Rows<'a> {
    All,
    /// In any order, with repeats allowed.
    At(&'a [u32]),
}

impl Rows<'_> {
    pub fn count(self, page_rows: usize) -> usize {
        match self {
            Self::All => page_rows,
            Self::At(positions) => positions.len(),
        }
    }
}

/// Bytes that no encoder wrote.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

impl From<arrow::error::ArrowError> for Malformed {
    fn from(_: arrow::error::ArrowError) -> Self {
        Self
    }
}

type Decoded<T> = Result<T, Malformed>;

/// How hard to try for a small page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Every value at its full width.
    Raw,
    /// Text is not compressed, unless by a dictionary.
    Quick,
    Full,
}

/// Encodes the successive pages of one column.
pub struct Encoder {
    effort: Effort,
    symbols: symbols::SymbolCache,
}

impl Encoder {
    pub fn new(effort: Effort) -> Self {
        Self { effort, symbols: symbols::SymbolCache::default() }
    }

    pub fn encode(&mut self, array: &dyn Array) -> Result<Vec<u8>> {
        let mut out = Writer::default();
        self.write(array, &mut out)?;
        Ok(out.finish())
    }

    fn write(&mut self, array: &dyn Array, out: &mut Writer) -> Result<()> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        match nulls {
            None => out.byte(NO_NULLS),
            Some(nulls) if nulls.null_count() == array.len() => {
                out.byte(ALL_NULL);
                return Ok(());
            }
            Some(nulls) => {
                out.byte(SOME_NULLS);
                out.bytes(&nulls.inner().sliced()[..array.len().div_ceil(8)]);
            }
        }
        match array.data_type() {
            DataType::Utf8View => texts::write(array.as_string_view(), self.effort, &mut self.symbols, out)?,
            DataType::Float32 => floats::write(&filled(values::<Float32Type>(array), nulls), self.is_raw(), out),
            DataType::Float64 => floats::write(&filled(values::<Float64Type>(array), nulls), self.is_raw(), out),
            DataType::Decimal128(precision, _) => {
                let wide = filled(values::<Decimal128Type>(array), nulls);
                let narrow =
                    (*precision <= 18 || !self.is_raw()) && wide.iter().all(|&value| value as i64 as i128 == value);
                out.byte(narrow.into());
                self.write_integers(&wide.iter().map(|&value| value as i64).collect::<Vec<_>>(), 8, out);
                if !narrow {
                    self.write_integers(&wide.iter().map(|value| (value >> 64) as i64).collect::<Vec<_>>(), 8, out);
                }
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                self.write_items(list.value_offsets(), list.values(), out)?;
            }
            DataType::Map(..) => self.write_items(array.as_map().value_offsets(), array.as_map().entries(), out)?,
            DataType::Struct(_) => array.as_struct().columns().iter().try_for_each(|member| self.write(member, out))?,
            other => {
                let values = types::integers(array).ok_or_else(|| Error::Internal(format!("cannot store {other}")))?;
                self.write_integers(&filled(values, nulls), other.primitive_width().unwrap_or(1), out);
            }
        }
        Ok(())
    }

    fn is_raw(&self) -> bool {
        self.effort == Effort::Raw
    }

    fn write_integers(&self, values: &[i64], width_bytes: usize, out: &mut Writer) {
        if self.is_raw() { integers::write_plain(values, width_bytes, out) } else { integers::write(values, out) }
    }

    fn write_items(&mut self, offsets: &[i32], items: &dyn Array, out: &mut Writer) -> Result<()> {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        integers::write(&offsets.windows(2).map(|pair| i64::from(pair[1] - pair[0])).collect::<Vec<_>>(), out);
        self.write(&items.slice(first, last - first), out)
    }
}

fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> Vec<T::Native> {
    array.as_primitive::<T>().values().to_vec()
}

/// Repeats a neighbour under each NULL, where it costs no range and breaks no run.
fn filled<T: Copy>(mut values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    if let Some((nulls, first)) = nulls.and_then(|nulls| Some((nulls, nulls.valid_indices().next()?))) {
        let mut last = values[first];
        for (value, valid) in values.iter_mut().zip(nulls) {
            last = if valid { *value } else { last };
            *value = last;
        }
    }
    values
}

#[cfg(test)]
mod tests;

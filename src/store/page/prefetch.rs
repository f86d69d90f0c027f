//! Asks memory for what decoding a few rows of a page will read, in two steps: the second reads what the first fetched.

use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::bytes::Reader;
use super::decoder::are_null;
use super::integers::Integers;
use super::{ALL_NULL, Decoded, SOME_NULLS, floats, texts};
use crate::types::prefetch;

const HEADER_BYTES: usize = 128;
/// More rows are read densely enough for the processor to foresee.
const ROWS_MAX: usize = 128;

fn prefetch_header(bytes: &[u8]) {
    prefetch(&bytes[..bytes.len().min(HEADER_BYTES)]);
}

/// The first step: the rows' bits in any bitmap of NULLs, and the header after it.
pub fn prefetch_headers(page: &[u8], page_rows: usize, has_nulls: bool, rows: &[u32]) {
    let byte = |at: usize| prefetch(page.get(at..=at).unwrap_or_default());
    if has_nulls {
        byte(0);
        rows.iter().take(ROWS_MAX).for_each(|&row| byte(1 + row as usize / 8));
    }
    prefetch_header(page.get(if has_nulls { page_rows.div_ceil(8) } else { 0 }..).unwrap_or_default());
}

/// The second step: the rows' words in the page's first list of integers, and any header after that.
pub fn prefetch_rows(page: &Buffer, data_type: &DataType, page_rows: usize, rows: &[u32]) -> Decoded<()> {
    let input = &mut Reader::new(page);
    match input.byte()? {
        _ if rows.len() > ROWS_MAX || data_type.is_nested() => return Ok(()),
        ALL_NULL => return Ok(()),
        SOME_NULLS if are_null(input.bytes(page_rows.div_ceil(8))?, rows) => return Ok(()),
        _ => {}
    }
    match data_type {
        DataType::Decimal128(..) => drop(input.byte()?),
        DataType::Float32 | DataType::Float64 => drop(floats::exponents(input)?),
        DataType::Utf8View => drop(texts::dictionary_size(input)?),
        _ => {}
    }
    let integers = Integers::read(input, page_rows)?;
    rows.iter().for_each(|&row| integers.prefetch(row as usize));
    prefetch_header(input.rest());
    Ok(())
}

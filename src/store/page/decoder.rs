//! Rows of one column, from one page or many, into one array.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use arrow::util::bit_util::get_bit;

use super::bytes::{Reader, shared};
use super::integers::Integers;
use super::texts::Texts;
use super::{ALL_NULL, Decoded, Malformed, NO_NULLS, PAGE_ROWS, Rows, SOME_NULLS, floats};

/// A few bytes can rightly stand for billions of equal items, which a fuzzer would take for a leak.
const ITEMS_MAX: i64 = if cfg!(fuzzing) { 1 << 16 } else { i32::MAX as i64 };

pub struct Decoder<'a> {
    data_type: &'a DataType,
    nulls: NullBufferBuilder,
    values: Values,
}

enum Values {
    /// Also booleans and the types that are narrower still.
    Narrow(Vec<i32>),
    Wide(Vec<i64>),
    Decimals(Vec<i128>),
    Reals(Vec<f32>),
    Doubles(Vec<f64>),
    Texts(Texts),
    /// An array for each page, with its own NULLs.
    Nested(Vec<ArrayRef>),
}

/// The wanted rows of a page of `page_rows` rows.
pub fn decode(page: &Buffer, data_type: &DataType, page_rows: usize, rows: Rows<'_>) -> Decoded<ArrayRef> {
    read(&mut Reader::new(page), data_type, page_rows, rows)
}

fn read(input: &mut Reader<'_>, data_type: &DataType, count: usize, rows: Rows<'_>) -> Decoded<ArrayRef> {
    let mut decoder = Decoder::new(data_type, rows.count(count).min(PAGE_ROWS));
    decoder.read(input, count, rows)?;
    decoder.finish()
}

impl<'a> Decoder<'a> {
    /// With room for `rows`.
    pub fn new(data_type: &'a DataType, rows: usize) -> Self {
        let values = match data_type {
            DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) => Values::Wide(Vec::with_capacity(rows)),
            DataType::Decimal128(..) => Values::Decimals(Vec::with_capacity(rows)),
            DataType::Float32 => Values::Reals(Vec::with_capacity(rows)),
            DataType::Float64 => Values::Doubles(Vec::with_capacity(rows)),
            DataType::Utf8View => Values::Texts(Texts::with_capacity(rows)),
            nested if nested.is_nested() => Values::Nested(Vec::new()),
            _ => Values::Narrow(Vec::with_capacity(rows)),
        };
        Self { data_type, nulls: NullBufferBuilder::new(rows), values }
    }

    /// Appends the wanted rows of a page of `page_rows` rows. `page` must be aligned to 8 bytes.
    pub fn append(&mut self, page: &Buffer, page_rows: usize, rows: Rows<'_>) -> Decoded<()> {
        self.read(&mut Reader::new(page), page_rows, rows)
    }

    fn read(&mut self, input: &mut Reader<'_>, count: usize, rows: Rows<'_>) -> Decoded<()> {
        match (input.byte()?, rows) {
            (NO_NULLS, _) => self.nulls.append_n_non_nulls(rows.count(count)),
            (ALL_NULL, _) => {
                self.append_nulls(rows.count(count));
                return Ok(());
            }
            (SOME_NULLS, Rows::All) => {
                let bits = shared(input.page, input.bytes(count.div_ceil(8))?);
                self.nulls.append_buffer(&BooleanBuffer::new(bits, 0, count).into());
            }
            (SOME_NULLS, Rows::At(positions)) => {
                let bits = input.bytes(count.div_ceil(8))?;
                if are_null(bits, positions) {
                    self.append_nulls(positions.len());
                    return Ok(());
                }
                positions.iter().for_each(|&at| self.nulls.append(get_bit(bits, at as usize)));
            }
            _ => return Err(Malformed),
        }
        match &mut self.values {
            Values::Narrow(out) => Integers::read(input, count)?.append(rows, out, |value| value as i32),
            Values::Wide(out) => Integers::read(input, count)?.append(rows, out, |value| value),
            Values::Decimals(out) => append_decimals(input, count, rows, out),
            Values::Reals(out) => floats::append(input, count, rows, out),
            Values::Doubles(out) => floats::append(input, count, rows, out),
            Values::Texts(out) => out.append(input, count, rows),
            Values::Nested(out) => {
                out.push(read_nested(input, self.data_type, count, rows, self.nulls.finish())?);
                Ok(())
            }
        }
    }

    fn append_nulls(&mut self, count: usize) {
        fn pad<T: Default + Clone>(values: &mut Vec<T>, count: usize) {
            values.resize(values.len() + count, T::default());
        }
        match &mut self.values {
            Values::Narrow(out) => pad(out, count),
            Values::Wide(out) => pad(out, count),
            Values::Decimals(out) => pad(out, count),
            Values::Reals(out) => pad(out, count),
            Values::Doubles(out) => pad(out, count),
            Values::Texts(out) => out.append_nulls(count),
            Values::Nested(out) => return out.push(new_null_array(self.data_type, count)),
        }
        self.nulls.append_n_nulls(count);
    }

    pub fn finish(self) -> Decoded<ArrayRef> {
        let (exact, nulls) = (self.data_type, self.nulls.build());
        Ok(match (self.values, exact) {
            (Values::Narrow(bits), DataType::Boolean) => {
                Arc::new(BooleanArray::new(bits.into_iter().map(|bit| bit != 0).collect(), nulls))
            }
            (Values::Narrow(values), DataType::Int8) => {
                primitive::<Int8Type>(values.iter().map(|&value| value as i8).collect(), nulls, exact)
            }
            (Values::Narrow(values), DataType::Int16) => {
                primitive::<Int16Type>(values.iter().map(|&value| value as i16).collect(), nulls, exact)
            }
            (Values::Narrow(values), DataType::Int32) => primitive::<Int32Type>(values, nulls, exact),
            (Values::Narrow(values), DataType::Date32) => primitive::<Date32Type>(values, nulls, exact),
            (Values::Narrow(_), _) => return Err(Malformed),
            (Values::Wide(values), DataType::Int64) => primitive::<Int64Type>(values, nulls, exact),
            (Values::Wide(values), DataType::Time64(_)) => primitive::<Time64MicrosecondType>(values, nulls, exact),
            (Values::Wide(values), _) => primitive::<TimestampMicrosecondType>(values, nulls, exact),
            (Values::Decimals(values), _) => primitive::<Decimal128Type>(values, nulls, exact),
            (Values::Reals(values), _) => primitive::<Float32Type>(values, nulls, exact),
            (Values::Doubles(values), _) => primitive::<Float64Type>(values, nulls, exact),
            (Values::Texts(texts), _) => Arc::new(texts.finish(nulls)),
            (Values::Nested(parts), _) => arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        })
    }
}

/// Whether a bitmap of valid rows has none of these.
pub(super) fn are_null(bits: &[u8], rows: &[u32]) -> bool {
    !rows.iter().any(|&row| get_bit(bits, row as usize))
}

fn primitive<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>, exact: &DataType) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(exact.clone()))
}

fn append_decimals(input: &mut Reader<'_>, count: usize, rows: Rows<'_>, out: &mut Vec<i128>) -> Decoded<()> {
    let (is_narrow, start) = (input.byte()? == 1, out.len());
    Integers::read(input, count)?.append(rows, out, i128::from)?;
    if !is_narrow {
        for (value, high) in out[start..].iter_mut().zip(Integers::read(input, count)?.decode(rows)?) {
            *value = (i128::from(high) << 64) | i128::from(*value as u64);
        }
    }
    Ok(())
}

fn read_nested(
    input: &mut Reader<'_>,
    data_type: &DataType,
    count: usize,
    rows: Rows<'_>,
    nulls: Option<NullBuffer>,
) -> Decoded<ArrayRef> {
    Ok(match data_type {
        DataType::Struct(fields) => {
            let members = fields.iter().map(|field| read(input, field.data_type(), count, rows));
            Arc::new(StructArray::try_new(fields.clone(), members.collect::<Decoded<_>>()?, nulls)?)
        }
        DataType::List(field) => {
            let (offsets, items) = read_items(input, field.data_type(), count, rows)?;
            Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls)?)
        }
        DataType::Map(field, _) => {
            let (offsets, entries) = read_items(input, field.data_type(), count, rows)?;
            Arc::new(MapArray::try_new(field.clone(), offsets, entries.as_struct().clone(), nulls, false)?)
        }
        _ => return Err(Malformed),
    })
}

fn read_items(
    input: &mut Reader<'_>,
    item_type: &DataType,
    count: usize,
    rows: Rows<'_>,
) -> Decoded<(OffsetBuffer<i32>, ArrayRef)> {
    let (mut spans, mut total) = (Vec::with_capacity(count), 0);
    for length in Integers::read(input, count)?.decode(Rows::All)? {
        let end = Some(i64::from(total).saturating_add(length)).filter(|&end| length >= 0 && end <= ITEMS_MAX);
        let end = end.ok_or(Malformed)? as u32;
        spans.push(total..end);
        total = end;
    }
    if let Rows::At(positions) = rows {
        spans = positions.iter().map(|&at| spans[at as usize].clone()).collect();
    }
    let lengths = spans.iter().map(ExactSizeIterator::len);
    i32::try_from(lengths.clone().sum::<usize>()).or(Err(Malformed))?;
    let offsets = OffsetBuffer::from_lengths(lengths);
    let items = match rows {
        Rows::All => read(input, item_type, total as usize, Rows::All)?,
        Rows::At(_) => {
            read(input, item_type, total as usize, Rows::At(&spans.into_iter().flatten().collect::<Vec<_>>()))?
        }
    };
    Ok((offsets, items))
}

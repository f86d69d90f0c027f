//! The order of rows within a run.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{SortOptions, cast, rank};
use arrow::datatypes::{DataType, Decimal128Type};
use arrow::row::{RowConverter, SortField};
use itertools::Itertools;

use super::TableDefinition;
use crate::error::Result;
use crate::types::{integers, mapped, valid_extremes};

/// How stored keys order.
pub const STORED_ORDER: SortOptions = SortOptions { descending: false, nulls_first: false };

/// The positions of the columns that a slice's rows are ordered by: the partition, then the sort key.
pub fn order_columns(table: &TableDefinition) -> Vec<usize> {
    table.partition_positions().into_iter().chain(table.positions(&table.sort_key)).collect()
}

/// The rows of `batch` in the table's order; `None` if the table has no order.
pub fn stored_order(table: &TableDefinition, batch: &RecordBatch) -> Result<Option<UInt32Array>> {
    let mut keys = order_columns(table).into_iter().map(|at| batch.column(at).clone()).collect_vec();
    if table.interleaved {
        let interleaved = keys.split_off(keys.len() - table.sort_key.len());
        keys.push(z_order(&interleaved)?);
    }
    let keys = keys.into_iter().map(|key| (key, STORED_ORDER)).collect_vec();
    (!keys.is_empty()).then(|| sorted_rows(&keys, batch.num_rows())).transpose()
}

/// A stable sort: the row numbers in order of `keys`.
pub fn sorted_rows(keys: &[(ArrayRef, SortOptions)], rows: usize) -> Result<UInt32Array> {
    if let Some(fields) = keys.iter().map(|(key, options)| ordinals(key, *options)).collect::<Option<Vec<_>>>() {
        let row_bits = usize::BITS - rows.leading_zeros();
        let mask = (1 << row_bits) - 1;
        match row_bits + fields.iter().map(|(_, bits)| bits).sum::<u32>() {
            bits @ ..=63 => {
                let sorted = radix_sorted(packed(fields, rows, row_bits), row_bits..bits);
                return Ok(UInt32Array::from_iter_values(sorted.into_iter().map(|key| (key & mask) as u32)));
            }
            64..=127 => {
                let sorted = packed::<u128>(fields, rows, row_bits).into_iter().sorted_unstable();
                return Ok(UInt32Array::from_iter_values(sorted.map(|key| (key as u64 & mask) as u32)));
            }
            _ => {}
        }
    }
    let fields = keys.iter().map(|(key, options)| SortField::new_with_options(key.data_type().clone(), *options));
    let columns = keys.iter().map(|(key, _)| key.clone()).collect_vec();
    let encoded = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
    let mut order = encoded.iter().zip(0_u32..).collect_vec();
    order.sort_unstable();
    Ok(order.into_iter().map(|(_, row)| row).collect())
}

/// An integer-like key as small unsigned numbers in the wanted order, and the bits that they need.
fn ordinals(key: &ArrayRef, options: SortOptions) -> Option<(Vec<u64>, u32)> {
    let values = narrow_integers(key)?;
    let (low, high) = valid_extremes(&values, key.nulls()).unwrap_or_default();
    if key.data_type().is_decimal() && (low == i64::MIN || high == i64::MAX) {
        return None;
    }
    let last = high.abs_diff(low).checked_add(2)?;
    let origin = if options.descending { high } else { low };
    let mut ordinals = mapped(&values, |value| value.abs_diff(origin).wrapping_add(1));
    for (ordinal, _) in ordinals.iter_mut().zip(key.nulls().into_iter().flatten()).filter(|(_, valid)| !valid) {
        *ordinal = if options.nulls_first { 0 } else { last };
    }
    Some((ordinals, u64::BITS - last.leading_zeros()))
}

/// An integer-like key in 64 bits. A decimal that needs more is held at the nearer end of their range.
pub fn narrow_integers(key: &ArrayRef) -> Option<Vec<i64>> {
    let Some(decimals) = key.as_primitive_opt::<Decimal128Type>() else { return integers(key) };
    let narrow =
        |value: i128| if value as i64 as i128 == value { value as i64 } else { (value >> 127) as i64 ^ i64::MAX };
    Some(mapped(decimals.values(), narrow))
}

/// Each row's keys, and then its number, in one word.
fn packed<T>(fields: Vec<(Vec<u64>, u32)>, rows: usize, row_bits: u32) -> Vec<T>
where
    T: Copy + From<u64> + std::ops::Shl<u32, Output = T> + std::ops::BitOr<Output = T>,
{
    let mut fields = fields.into_iter();
    let mut packed: Vec<T> =
        fields.next().map_or_else(|| vec![0; rows], |(first, _)| first).into_iter().map(T::from).collect();
    for (ordinals, bits) in fields {
        packed.iter_mut().zip(ordinals).for_each(|(key, ordinal)| *key = (*key << bits) | ordinal.into());
    }
    packed.iter_mut().zip(0_u64..).for_each(|(key, row)| *key = (*key << row_bits) | row.into());
    packed
}

/// Sorts words that differ only in `bits` and below, and are already in order of the bits below.
fn radix_sorted(mut words: Vec<u64>, bits: std::ops::Range<u32>) -> Vec<u64> {
    const DIGIT_BITS_MAX: u32 = 11;
    if words.len() < 256 {
        words.sort_unstable();
        return words;
    }
    // Past the bits that tell nearly all words apart, comparing the few ties costs less than more passes.
    let passes = (bits.len() as u32).min(words.len().ilog2() + 3).div_ceil(DIGIT_BITS_MAX).max(1);
    let digit_bits = (bits.len() as u32).div_ceil(passes).clamp(1, DIGIT_BITS_MAX);
    let (lowest, mut moved) = (bits.start.max(bits.end.saturating_sub(passes * digit_bits)), vec![0; words.len()]);
    for shift in (lowest..bits.end).step_by(digit_bits as usize) {
        let digit = |word: u64| (word >> shift) as usize & ((1 << digit_bits) - 1) & ((1 << DIGIT_BITS_MAX) - 1);
        let mut next = [0_u32; 1 << DIGIT_BITS_MAX];
        words.iter().for_each(|&word| next[digit(word)] += 1);
        next[..1 << digit_bits].iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &word in &words {
            let place = &mut next[digit(word)];
            moved[*place as usize] = word;
            *place += 1;
        }
        std::mem::swap(&mut words, &mut moved);
    }
    if lowest > bits.start {
        words.chunk_by_mut(|a, b| a >> lowest == b >> lowest).for_each(<[u64]>::sort_unstable);
    }
    words
}

/// Interleaves the bits of each column's rank, so that every column counts equally whatever its values.
fn z_order(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = columns[0].len() as u64;
    let bits = (62 / columns.len() as u32).min(20);
    let mut curve = vec![0_u64; rows as usize];
    for (lane, column) in (0..).zip(columns.iter().rev()) {
        let column = if column.data_type().is_string() { cast(column, &DataType::LargeUtf8)? } else { column.clone() };
        for (point, rank) in curve.iter_mut().zip(rank(&column, Some(STORED_ORDER))?) {
            let cell = (u64::from(rank - 1) << bits) / rows;
            (0..bits).for_each(|bit| *point |= ((cell >> bit) & 1) << (bit * columns.len() as u32 + lane));
        }
    }
    Ok(cast(&UInt64Array::from(curve), &DataType::Int64)?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use arrow::compute::{SortColumn, lexsort, take};
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn keys_of_any_width_sort_as_arrow_sorts_them() {
        for seed in 0..200 {
            let rng = &mut rand_pcg::Pcg64::seed_from_u64(seed);
            let rows = if seed % 8 == 0 { 5000 } else { rng.random_range(0..60) };
            let keys = (0..rng.random_range(1..4)).map(|_| {
                let shift = rng.random_range(0..64);
                let values = (0..rows).map(|_| rng.random_bool(0.9).then(|| rng.random::<i64>() >> shift));
                let values: ArrayRef = Arc::new(values.collect::<Int64Array>());
                let values = if rng.random() { cast(&values, &DataType::Decimal128(30, 1)).unwrap() } else { values };
                (values, SortOptions { descending: rng.random(), nulls_first: rng.random() })
            });
            let keys = keys.collect_vec();
            let order = sorted_rows(&keys, rows).unwrap();
            let columns = keys.iter().map(|(key, options)| SortColumn { values: key.clone(), options: Some(*options) });
            let found = keys.iter().map(|(key, _)| take(key, &order, None).unwrap()).collect_vec();
            assert_eq!(found, lexsort(&columns.collect_vec(), None).unwrap(), "seed {seed}");
        }
    }
}

//! Hive's two bucketing versions: `hive1` (Java's `hashCode`) and `hive2` (Murmur3, from Hive 3).

use super::murmur3::{Tail, murmur3};
use super::{Datum, KeyColumn};
use crate::types::ColumnType::{self, *};
use crate::types::vectorized;

pub fn defines(column_type: &ColumnType) -> bool {
    column_type.is_text()
        || matches!(column_type, Boolean | TinyInt | SmallInt | Integer | BigInt | Real | Double | Date)
}

pub fn version_1(key: &[KeyColumn], rows: usize) -> Vec<i32> {
    let halves = |bits: i64| (bits >> 32) as i32 ^ bits as i32;
    combine(key, rows, |column_type, datum| match (datum, column_type) {
        (Datum::Integer(value), BigInt) => halves(value),
        (Datum::Integer(value), _) => value as i32,
        (Datum::Float(value), Real) => (value as f32).to_bits() as i32,
        (Datum::Float(value), _) => halves(value.to_bits() as i64),
        (Datum::Text(bytes), _) => {
            let start = i32::from(*column_type != Text);
            bytes.iter().fold(start, |hash, &byte| hash.wrapping_mul(31).wrapping_add((byte as i8).into()))
        }
        (Datum::Decimal { .. }, _) => 0,
    })
}

pub fn version_2(key: &[KeyColumn], rows: usize) -> Vec<i32> {
    let hash = |bytes: &[u8]| murmur3(bytes, 104_729, Tail::Signed);
    combine(
        key,
        rows,
        #[inline(always)]
        |column_type, datum| match (datum, column_type) {
            (Datum::Integer(value), Boolean | TinyInt) => value as i32,
            (Datum::Integer(value), SmallInt) => hash(&(value as i16).to_be_bytes()),
            (Datum::Integer(value), BigInt) => hash(&value.to_be_bytes()),
            (Datum::Integer(value), _) => hash(&(value as i32).to_be_bytes()),
            // Hive converts the float's bits to a float once more before it writes them.
            (Datum::Float(value), Real) => hash(&((value as f32).to_bits() as i32 as f32).to_be_bytes()),
            (Datum::Float(value), _) => hash(&(value.to_bits() as i64 as f64).to_be_bytes()),
            (Datum::Text(bytes), _) => hash(bytes),
            (Datum::Decimal { .. }, _) => 0,
        },
    )
}

fn combine(key: &[KeyColumn], rows: usize, field: impl Fn(&ColumnType, Datum<'_>) -> i32) -> Vec<i32> {
    let mut hashes = vec![0_i32; rows];
    for column in key {
        vectorized(
            #[inline(always)]
            // With its type a constant, an integer's loop has no branch and so runs on vectors.
            || match &column.column_type {
                Integer => add_field(column, &Integer, &mut hashes, &field),
                BigInt => add_field(column, &BigInt, &mut hashes, &field),
                other => add_field(column, other, &mut hashes, &field),
            },
        );
    }
    hashes
}

#[inline(always)]
fn add_field(
    column: &KeyColumn,
    column_type: &ColumnType,
    hashes: &mut [i32],
    field: &impl Fn(&ColumnType, Datum<'_>) -> i32,
) {
    column.fold_into(
        hashes,
        #[inline(always)]
        |hash, datum| {
            // Unlike `map_or`, this is inlined into each type's loop.
            let own = if let Some(datum) = datum { field(column_type, datum) } else { 0 };
            *hash = hash.wrapping_mul(31).wrapping_add(own);
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placement::tests::key;

    #[test]
    fn version_1_gives_hives_values() {
        assert_eq!(version_1(&key(Text, &["abc"]), 1), [96354]);
        assert_eq!(version_1(&key(Varchar(9), &["abc"]), 1), [96354 + 31 * 31 * 31]);
        assert_eq!(version_1(&key(BigInt, &["123456789012", ""]), 2), [-1_097_262_584, 0]);
        assert_eq!(version_1(&["1", "2", "3"].map(|text| key(Integer, &[text])).concat(), 1), [1026]);
    }

    #[test]
    fn version_2_gives_hives_values() {
        for (column_type, text, hash) in [
            (Integer, "300000", -678_663_480),
            (SmallInt, "300", 2_107_031_704),
            (BigInt, "300000000000", -888_935_297),
            (Text, "", -965_378_730),
            (Text, "test string", -138_301_454),
            (Date, "2015-11-19", 8_542_395),
        ] {
            assert_eq!(version_2(&key(column_type, &[text]), 1), [hash], "{text}");
        }
    }
}

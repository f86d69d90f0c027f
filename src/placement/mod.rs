//! Which slice a row goes to. Each hash family is part of the stored format and never changes.

mod hive;
mod iceberg;
mod kafka;
mod murmur3;
mod postgres;
mod spark;
mod xxh3;

use std::fmt;
use std::str::FromStr;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, invalid};
use crate::types::{ColumnType, integers};

pub use xxh3::{bucket_of, fingerprints, row_hashes};

pub const SLICES_MAX: u32 = 4096;

/// One column of a key: its values, and the type that decides how they hash.
#[derive(Debug, Clone)]
pub struct KeyColumn {
    pub values: ArrayRef,
    pub column_type: ColumnType,
}

impl KeyColumn {
    /// A computed key, hashed as the column type that would hold it.
    pub fn of(values: &ArrayRef) -> Result<Self> {
        let Some(column_type) = ColumnType::holding(values.data_type()) else {
            invalid!("a value of type {} cannot be hashed; cast it", crate::types::type_name(values.data_type()));
        };
        Ok(Self { values: arrow::compute::cast(values, &column_type.arrow())?, column_type })
    }

    /// Calls `update` with each row's state and value.
    #[inline(always)]
    fn fold_into<S>(&self, states: &mut [S], mut update: impl FnMut(&mut S, Option<Datum<'_>>)) {
        let (array, nulls) = (&self.values, self.values.nulls());
        macro_rules! each {
            ($values:expr) => {
                match nulls {
                    None => {
                        for (state, datum) in states.iter_mut().zip($values) {
                            update(state, Some(datum));
                        }
                    }
                    Some(nulls) => {
                        for ((state, datum), is_valid) in states.iter_mut().zip($values).zip(nulls) {
                            update(state, is_valid.then_some(datum));
                        }
                    }
                }
            };
        }
        match array.data_type() {
            DataType::Utf8View => each!(array.as_string_view().bytes_iter().map(Datum::Text)),
            DataType::Float32 => {
                each!(array.as_primitive::<Float32Type>().values().iter().map(|&real| Datum::float(real.into())));
            }
            DataType::Float64 => each!(array.as_primitive::<Float64Type>().values().iter().map(|&x| Datum::float(x))),
            DataType::Decimal128(_, scale) => {
                let values = array.as_primitive::<Decimal128Type>().values();
                each!(values.iter().map(|&unscaled| Datum::Decimal { unscaled, scale: *scale }));
            }
            _ => each!(integers(array).unwrap_or_default().iter().copied().map(Datum::Integer)),
        }
    }
}

/// A key's value, as a hash family sees it.
#[derive(Clone, Copy)]
enum Datum<'a> {
    /// Also a boolean, a date in days, or a time in microseconds.
    Integer(i64),
    Decimal {
        unscaled: i128,
        scale: i8,
    },
    Float(f64),
    Text(&'a [u8]),
}

impl Datum<'_> {
    /// Equal floats must meet, so both zeros hash alike, and so do all NaNs.
    fn float(value: f64) -> Self {
        Self::Float(if value.is_nan() { f64::NAN } else { value + 0.0 })
    }
}

/// A system's way of turning a key into a slice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HashFamily {
    #[default]
    Default,
    Hive1,
    Hive2,
    Spark,
    Iceberg,
    Postgres,
    Kafka,
}

impl HashFamily {
    const ALL: [Self; 7] =
        [Self::Default, Self::Hive1, Self::Hive2, Self::Spark, Self::Iceberg, Self::Postgres, Self::Kafka];

    /// Refuses a key that the family's own system does not define a hash for.
    pub fn check<'a>(self, key: impl ExactSizeIterator<Item = &'a ColumnType>) -> Result<()> {
        if key.len() > 1 && matches!(self, Self::Iceberg | Self::Kafka) {
            invalid!("the {self} hash takes a key of one column");
        }
        for column_type in key {
            let defined = match self {
                Self::Default => !column_type.is_nested(),
                Self::Hive1 | Self::Hive2 => hive::defines(column_type),
                Self::Spark => spark::defines(column_type),
                Self::Iceberg => iceberg::defines(column_type),
                Self::Postgres => postgres::defines(column_type),
                Self::Kafka => column_type.is_text(),
            };
            if !defined {
                invalid!("the {self} hash does not define type {column_type}; choose another column or hash");
            }
        }
        Ok(())
    }

    /// A number for each row whose remainder by the slice count is the row's slice.
    pub fn hashes(self, key: &[KeyColumn]) -> Result<Hashes> {
        self.check(key.iter().map(|column| &column.column_type))?;
        let rows = key.first().map_or(0, |column| column.values.len());
        let unsigned = |hashes: Vec<i32>| Hashes::Narrow(hashes.into_iter().map(|hash| hash & i32::MAX).collect());
        Ok(match self {
            Self::Default => Hashes::of_fingerprints(&fingerprints(key, rows)),
            Self::Hive1 => unsigned(hive::version_1(key, rows)),
            Self::Hive2 => unsigned(hive::version_2(key, rows)),
            Self::Spark => Hashes::Narrow(spark::hashes(key, rows)),
            Self::Iceberg => unsigned(iceberg::hashes(key, rows)),
            Self::Postgres => Hashes::Wide(postgres::hashes(key, rows)),
            Self::Kafka => unsigned(kafka::hashes(key, rows)),
        })
    }

    /// The slice of each row, among `slices`.
    pub fn place(self, key: &[KeyColumn], slices: u32) -> Result<Vec<u32>> {
        Ok(self.hashes(key)?.place(slices))
    }
}

/// Hashed keys, ready to be placed on any number of slices.
pub enum Hashes {
    Narrow(Vec<i32>),
    Wide(Vec<u64>),
}

impl Hashes {
    /// The `default` family's.
    pub fn of_fingerprints(fingerprints: &[u64]) -> Self {
        Self::Narrow(fingerprints.iter().map(|&key| bucket_of(xxh3::row_hash(key))).collect())
    }

    pub fn place(&self, slices: u32) -> Vec<u32> {
        match self {
            Self::Narrow(hashes) if slices.is_power_of_two() => {
                hashes.iter().map(|&h| h as u32 & (slices - 1)).collect()
            }
            Self::Narrow(hashes) => hashes.iter().map(|hash| hash.rem_euclid(slices as i32) as u32).collect(),
            Self::Wide(hashes) => hashes.iter().map(|hash| (hash % u64::from(slices)) as u32).collect(),
        }
    }
}

impl fmt::Display for HashFamily {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for HashFamily {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match Self::ALL.into_iter().find(|family| family.to_string().eq_ignore_ascii_case(name)) {
            Some(family) => Ok(family),
            None => invalid!("there is no hash named {name:?}; choose from {}", Self::ALL.iter().format(", ")),
        }
    }
}

/// Hive's `hash()` function.
pub fn java_hashes(key: &[KeyColumn]) -> Result<Vec<i32>> {
    HashFamily::Hive1.check(key.iter().map(|column| &column.column_type))?;
    Ok(hive::version_1(key, key.first().map_or(0, |column| column.values.len())))
}

/// Checks a slice count from a flag, a file or a table's options.
pub fn check_slices(slices: u64) -> Result<u32> {
    match u32::try_from(slices) {
        Ok(slices @ 1..=SLICES_MAX) => Ok(slices),
        _ => Err(Error::Limit(format!("slices must be from 1 to {SLICES_MAX}, not {slices}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Spelling, parse_column};

    pub fn key(column_type: ColumnType, texts: &[&str]) -> Vec<KeyColumn> {
        let cells = texts.iter().map(|text| Some(*text));
        let values = parse_column(&column_type, cells, &Spelling::default(), &mut Vec::new()).unwrap();
        vec![KeyColumn { values, column_type }]
    }

    #[test]
    fn a_type_that_the_real_system_cannot_hash_is_refused() {
        let error = HashFamily::Kafka.place(&key(ColumnType::Date, &["2020-01-01"]), 4).unwrap_err();
        assert_eq!(error.to_string(), "the kafka hash does not define type date; choose another column or hash");
    }
}

//! A single comparable value: a page's bound, a partition's value, the end of a sorted run.

use std::cmp::Ordering;

use arrow::array::{Array, AsArray};
use arrow::datatypes::*;
use serde::{Deserialize, Serialize};

/// Values of one column type order as the type does, with NULL last.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Value {
    /// A boolean, an integer, a date or a time, in the units of its Arrow type.
    #[serde(rename = "i")]
    Integer(i64),
    /// Unscaled.
    #[serde(rename = "d")]
    Decimal(i128),
    #[serde(rename = "f")]
    Float(f64),
    #[serde(rename = "t")]
    Text(Box<str>),
    #[serde(rename = "n")]
    Null,
}

impl Value {
    /// One row of an array; `None` for a type that has no order here.
    pub fn at(array: &dyn Array, row: usize) -> Option<Self> {
        if array.is_null(row) {
            return Some(Self::Null);
        }
        Some(match array.data_type() {
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Decimal128(..) => Self::Decimal(array.as_primitive::<Decimal128Type>().value(row)),
            DataType::Utf8View => Self::Text(array.as_string_view().value(row).into()),
            _ => Self::Integer(*integers(&array.slice(row, 1))?.first()?),
        })
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Integer(_) => 0,
            Self::Decimal(_) => 1,
            Self::Float(_) => 2,
            Self::Text(_) => 3,
            Self::Null => 4,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            // Adding zero turns −0 into 0, which SQL holds equal.
            (Self::Float(a), Self::Float(b)) => (a + 0.0).total_cmp(&(b + 0.0)),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

/// The values of a boolean, integer, date or time array, widened. What stands under a NULL is arbitrary.
pub fn integers(array: &dyn Array) -> Option<Vec<i64>> {
    fn widen<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Vec<i64> {
        super::mapped(array.as_primitive::<T>().values(), Into::into)
    }
    Some(match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Int8 => widen::<Int8Type>(array),
        DataType::Int16 => widen::<Int16Type>(array),
        DataType::Int32 => widen::<Int32Type>(array),
        DataType::Int64 => widen::<Int64Type>(array),
        DataType::Date32 => widen::<Date32Type>(array),
        DataType::Time64(TimeUnit::Microsecond) => widen::<Time64MicrosecondType>(array),
        DataType::Timestamp(TimeUnit::Microsecond, _) => widen::<TimestampMicrosecondType>(array),
        _ => return None,
    })
}

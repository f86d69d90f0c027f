//! Placement as SQL functions: Teradata's HASHROW, HASHBUCKET and HASHAMP, and Hive's `hash` and buckets.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type, UInt32Type};
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::{Function, cast_to};
use crate::error::{Result, invalid};
use crate::placement::{HashFamily, KeyColumn, bucket_of, java_hashes, row_hashes};
use crate::types::as_text;

pub fn find(name: &str, slices: u32) -> Option<Function> {
    let key = |columns: &[ArrayRef]| columns.iter().map(KeyColumn::of).collect::<Result<Vec<_>>>();
    Some(match name {
        "hashrow" => Function::on_arrays(name, 1..=usize::MAX, DataType::Int64, move |columns| {
            let key = key(columns)?;
            HashFamily::Default.check(key.iter().map(|column| &column.column_type))?;
            Ok(Arc::new(Int64Array::from_iter_values(row_hashes(&key, columns[0].len()).into_iter().map(i64::from))))
        }),
        "hashbucket" => step(name, bucket_of(u32::MAX), bucket_of),
        "hashamp" => step(name, slices as i32 - 1, move |bucket| (bucket % slices) as i32),
        "hash" => Function::on_arrays(name, 1..=usize::MAX, DataType::Int32, move |columns| {
            Ok(Arc::new(Int32Array::from(java_hashes(&key(columns)?)?)))
        }),
        _ => return None,
    })
}

/// A function of one unsigned number which, with no argument, gives its highest result.
fn step(name: &str, highest: i32, apply: impl Fn(u32) -> i32 + Send + Sync + 'static) -> Function {
    let called = name.to_owned();
    let output = move |_: &[Expr], types: &[DataType]| match types {
        [] | [_] => Ok(DataType::Int32),
        _ => invalid!("{called} takes one argument, or none"),
    };
    Function::new(name, output, move |arguments, _, rows| {
        let Some(argument) = arguments.first() else {
            return Ok(ColumnarValue::Scalar(ScalarValue::Int32(Some(highest))));
        };
        let numbers = cast_to(&argument.to_array(rows)?, &DataType::UInt32)?;
        Ok(ColumnarValue::Array(Arc::new(numbers.as_primitive::<UInt32Type>().unary::<_, Int32Type>(&apply))))
    })
}

/// Each row's `hive2` bucket. Where Hive's hash rests on its own memory layout, a decimal is hashed as the low 64 bits
/// of its digits, and any other type as its text.
pub fn hive_buckets(columns: &[ArrayRef], buckets: u32) -> Result<Vec<u32>> {
    let hashable = |values: &ArrayRef| match KeyColumn::of(values) {
        Ok(column) if HashFamily::Hive2.check([&column.column_type].into_iter()).is_ok() => Ok(column),
        _ if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() => {
            KeyColumn::of(&(Arc::new(decimals.unary::<_, Int64Type>(|digits| digits as i64)) as ArrayRef))
        }
        _ => KeyColumn::of(&(Arc::new(as_text(values)?) as ArrayRef)),
    };
    HashFamily::Hive2.place(&columns.iter().map(hashable).try_collect::<_, Vec<_>, _>()?, buckets)
}

/// The number, from 1, of the bucket that `columns` fall in.
pub fn hive_bucket(columns: Vec<Expr>, buckets: u32) -> Expr {
    let numbers = move |columns: &[ArrayRef]| -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(
            hive_buckets(columns, buckets)?.into_iter().map(|bucket| i64::from(bucket) + 1),
        )))
    };
    Function::on_arrays(format!("bucket_of_{buckets}"), 1..=usize::MAX, DataType::Int64, numbers).call(columns)
}

//! The macros around `sum` and `avg`. DataFusion's totals wrap around, so values are added in a type with room for
//! ten more digits, and the result is narrowed again.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, i256};
use datafusion::logical_expr::{ColumnarValue, Expr, cast, lit};

use super::decimals::too_many_digits;
use super::macros::expanding;
use super::{Function, as_number, cast_to};
use crate::error::{Error, Result, invalid, unsupported};
use crate::sql::Dialect;
use crate::types::DECIMAL_DIGITS_MAX;

const SPARE_DIGITS: u8 = 10;
/// A bigint is summed as a decimal of this many digits, which no other column is.
const BIGINT_DIGITS: u8 = 27;
const RESIZING: &str = "resize_";

/// Takes the value, and whether it is summed and not averaged.
pub fn input(name: &str, dialect: Dialect) -> Function {
    expanding(name, move |mut values, types| {
        let (is_sum, value) = (values.pop() == Some(lit(true)), values.swap_remove(0));
        Ok(match types[0] {
            ref text if text.is_string() && dialect == Dialect::Redshift => {
                invalid!("text cannot be summed or averaged; cast it, or SET dialect = hive")
            }
            ref text if text.is_string() => cast(as_number(value, dialect)?.0, DataType::Float64),
            DataType::Boolean | DataType::Date32 | DataType::Timestamp(..) => {
                invalid!("a boolean, date or timestamp cannot be summed or averaged; cast it to a number")
            }
            DataType::Interval(_) if !is_sum => unsupported!("avg of intervals (divide their sum by their count)"),
            DataType::Int64 | DataType::UInt64 if is_sum => widen_bigint().call(vec![cast(value, DataType::Int64)]),
            DataType::Decimal128(BIGINT_DIGITS, 0) => cast(value, DataType::Decimal128(BIGINT_DIGITS + 1, 0)),
            DataType::Decimal128(digits, _) if digits + SPARE_DIGITS > DECIMAL_DIGITS_MAX => {
                widen_decimal().call(vec![value])
            }
            _ => value,
        })
    })
}

pub fn output(name: &str) -> Function {
    expanding(name, |mut values, types| {
        Ok(match types[0] {
            DataType::Decimal128(digits, 0) if digits == BIGINT_DIGITS + SPARE_DIGITS => narrow_bigint().call(values),
            DataType::Decimal256(..) => narrow_decimal().call(values),
            _ => values.swap_remove(0),
        })
    })
}

/// Whether the call only changes the width of a value.
pub fn is_resizing(call: &Expr) -> bool {
    Function::called_by(call).is_some_and(|(function, _)| function.name.starts_with(RESIZING))
}

fn resizing(
    name: &str,
    output: fn(&DataType) -> DataType,
    resize: fn(&ArrayRef, DataType) -> Result<ArrayRef>,
) -> Function {
    Function::new(
        format!("{RESIZING}{name}"),
        move |_, types| Ok(output(&types[0])),
        move |values, output, rows| Ok(ColumnarValue::Array(resize(&values[0].to_array(rows)?, output.clone())?)),
    )
}

fn widen_bigint() -> Function {
    let output = |_: &_| DataType::Decimal128(BIGINT_DIGITS, 0);
    resizing("from_bigint", output, |values, output| {
        Ok(Arc::new(values.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from).with_data_type(output)))
    })
}

fn narrow_bigint() -> Function {
    let output = |_: &_| DataType::Int64;
    resizing("to_bigint", output, |sums, _| {
        let too_large =
            |sum| Error::Data(format!("the sum {sum} is out of range for bigint; cast the column to decimal(38,0)"));
        let narrowed = |sum: i128| i64::try_from(sum).map_err(|_| too_large(sum));
        Ok(Arc::new(sums.as_primitive::<Decimal128Type>().try_unary::<_, Int64Type, _>(narrowed)?))
    })
}

fn widen_decimal() -> Function {
    let output = |own: &_| match *own {
        DataType::Decimal128(digits, scale) => DataType::Decimal256(digits, scale),
        ref other => other.clone(),
    };
    resizing("from_decimal", output, |values, output| {
        let widened = values.as_primitive::<Decimal128Type>().unary::<_, Decimal256Type>(i256::from_i128);
        Ok(Arc::new(widened.with_data_type(output)))
    })
}

fn narrow_decimal() -> Function {
    let output = |own: &_| match *own {
        DataType::Decimal256(digits, scale) => {
            DataType::Decimal128(digits.min(DECIMAL_DIGITS_MAX), scale.min(DECIMAL_DIGITS_MAX as i8))
        }
        ref other => other.clone(),
    };
    resizing("to_decimal", output, |results, output| cast_to(results, &output).map_err(|_| too_many_digits()))
}

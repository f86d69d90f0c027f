//! The casts in which the warehouses differ from Arrow.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::logical_expr::{Expr, Operator, cast, try_cast};

use super::{Function, cast_to, opaque};
use crate::error::{Error, Result};
use crate::sql::Dialect;
use crate::types::{Column, ColumnType, DECIMAL_DIGITS_MAX, DateFormat, Spelling, as_text, assign, round_for};

/// `CAST(value AS to)`. Text is read as a load reads it, and written as a query prints it.
pub fn warehouse_cast(value: Expr, from: &DataType, to: &DataType, dialect: Dialect) -> Result<Expr> {
    let is_moment = |data_type: &DataType| matches!(data_type, DataType::Date32 | DataType::Timestamp(..));
    if is_moment(from) && to.is_numeric() || from.is_numeric() && is_moment(to) {
        return super::moments::number_cast(value, from, to, dialect);
    }
    let stored = ColumnType::holding(to).filter(|stored| stored.arrow() == *to);
    let has_fraction = from.is_floating() || from.is_decimal();
    let function = match (stored, from, to) {
        (_, DataType::Null, _) => None,
        (Some(ColumnType::Text), _, _) if !from.is_string() => {
            Some(Function::on_arrays("as_text", 1..=1, to.clone(), |values| Ok(Arc::new(as_text(&values[0])?))))
        }
        (Some(stored), _, _) if from.is_string() && !to.is_string() => {
            Some(from_text(stored, dialect == Dialect::Hive))
        }
        _ if has_fraction && to.is_integer() && dialect == Dialect::Redshift => {
            let target = to.clone();
            Some(Function::on_arrays(format!("round_to_{to}"), 1..=1, to.clone(), move |values| {
                cast_to(&round_for(&values[0], &target)?, &target)
            }))
        }
        (_, &DataType::Decimal128(_, scale), &DataType::Decimal128(_, smaller))
            if smaller < scale && is_quotient(&value) =>
        {
            return Ok(cast(cut(scale, smaller).call(vec![value]), to.clone()));
        }
        _ => None,
    };
    if let Some(function) = function {
        return Ok(function.call(vec![value]));
    }
    let is_lenient = dialect == Dialect::Hive;
    let converted = if is_lenient { try_cast(value, to.clone()) } else { cast(value, to.clone()) };
    // In a comparison with a literal, DataFusion would cast the literal back instead, even where that changes the answer.
    let changes_values = digits(from).zip(digits(to)).is_some_and(|((whole, places), (new_whole, new_places))| {
        new_places < places || is_lenient && from != to && new_whole < whole + i16::from(to.is_integer())
    });
    Ok(if changes_values { opaque(converted) } else { converted })
}

/// The most digits that an exact number has before its point, and after it.
fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    Some(match *data_type {
        DataType::Decimal128(precision, scale) => (i16::from(precision) - i16::from(scale), scale.into()),
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (19, 0),
        _ => return None,
    })
}

fn is_quotient(expr: &Expr) -> bool {
    Function::called_by(expr).is_some_and(|(function, _)| function.operator == Some(Operator::Divide))
}

/// If `lenient`, text that is no value of the type becomes NULL, as in Hive.
fn from_text(column_type: ColumnType, lenient: bool) -> Function {
    let name = format!("{}_as_{column_type}", if lenient { "try_reading" } else { "read" });
    let (output, column) = (column_type.arrow(), Column::new("the cast", column_type));
    // Hive reads '1.9' as the integer 1.
    let via = Column::new("the cast", ColumnType::Decimal { precision: DECIMAL_DIGITS_MAX, scale: 10 });
    let spelling = Spelling { date: DateFormat::MonthFirst, timestamp: DateFormat::MonthFirst, ..Spelling::default() };
    Function::on_arrays(name, 1..=1, output.clone(), move |values| {
        let mut rejects = Vec::new();
        let converted = assign(&values[0], &column, &spelling, &mut rejects)?;
        match rejects.first() {
            Some(_) if lenient && output.is_integer() => {
                Ok(arrow::compute::cast(&assign(&values[0], &via, &spelling, &mut Vec::new())?, &output)?)
            }
            Some(reject) if !lenient => Err(Error::Data(reject.reason.clone())),
            _ => Ok(converted),
        }
    })
}

/// Drops places without rounding, as Redshift does in casting a quotient.
fn cut(scale: i8, smaller: i8) -> Function {
    let (output, divisor) = (DataType::Decimal128(DECIMAL_DIGITS_MAX, smaller), 10_i128.pow((scale - smaller) as u32));
    Function::on_arrays(format!("cut_{scale}_to_{smaller}"), 1..=1, output.clone(), move |values| -> Result<ArrayRef> {
        let cut = values[0].as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(|unscaled| unscaled / divisor);
        Ok(Arc::new(cut.with_data_type(output.clone())))
    })
}

//! Converts typed values for storing in a column: numbers round, and what does not fit is rejected.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, can_cast_types, cast, cast_with_options};
use arrow::datatypes::{DataType, Float64Type};

use super::{Column, ColumnType, DECIMAL_DIGITS_MAX, Reject, Renderer, Spelling, excerpt, parse_column, type_name};
use crate::error::{Error, Result};

/// Rejects the NULLs of a NOT NULL column. A row that was already rejected may be so again.
pub fn check_not_null(values: &ArrayRef, column: &Column, rejects: &mut Vec<Reject>) {
    if column.not_null && values.null_count() > 0 {
        let missing = (0..values.len()).filter(|row| values.is_null(*row));
        rejects
            .extend(missing.map(|row| Reject { row, reason: "there is no value, and the column is NOT NULL".into() }));
    }
}

/// Converts `array` to the column's type, adding each value that it cannot hold to `rejects`.
pub fn assign(array: &ArrayRef, column: &Column, spelling: &Spelling, rejects: &mut Vec<Reject>) -> Result<ArrayRef> {
    let (from, to) = (array.data_type(), column.column_type.arrow());
    let bounded_text = matches!(column.column_type, ColumnType::Char(_) | ColumnType::Varchar(_));
    if *from == to && !bounded_text {
        return Ok(array.clone());
    }
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(&to, array.len()));
    }
    let source = ColumnType::holding(from);
    let through_text = column.column_type.is_text()
        || from.is_binary()
        || source.as_ref().is_some_and(|source| source.is_text() || source.is_nested() && to.is_nested());
    if through_text {
        return parse_column(&column.column_type, as_text(array)?.iter(), spelling, rejects);
    }
    if !can_cast_types(from, &to) || from.is_temporal() != to.is_temporal() || to.is_nested() {
        return Err(Error::Data(format!(
            "column {} is {}, but the value given is {}; cast it",
            column.name,
            column.column_type,
            type_name(from)
        )));
    }
    let converted = cast(&round_for(array, &to)?, &to)?;
    let overflowed = |row| to == DataType::Float32 && overflows_real(array, &converted, row);
    if converted.null_count() > array.logical_null_count() || to == DataType::Float32 {
        let renderer = Renderer::new(array)?;
        for row in (0..array.len()).filter(|&row| converted.is_null(row) && array.is_valid(row) || overflowed(row)) {
            let value = excerpt(&renderer.text(row).unwrap_or_default(), 60);
            rejects.push(Reject { row, reason: format!("{value} is out of range for {}", column.column_type) });
        }
    }
    Ok(converted)
}

fn overflows_real(wide: &ArrayRef, real: &ArrayRef, row: usize) -> bool {
    let was_finite = wide.as_primitive_opt::<Float64Type>().is_some_and(|wide| wide.value(row).is_finite());
    was_finite && real.is_valid(row) && real.as_primitive::<arrow::datatypes::Float32Type>().value(row).is_infinite()
}

/// Arrow's casts to an integer cut the fraction; storing rounds it.
pub fn round_for(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        from if target.is_integer() && from.is_floating() => {
            let wide = cast(array, &DataType::Float64)?;
            Arc::new(wide.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round))
        }
        from if target.is_integer() && from.is_decimal() => cast(array, &DataType::Decimal128(DECIMAL_DIGITS_MAX, 0))?,
        _ => array.clone(),
    })
}

/// Each value as a query would print it.
pub fn as_text(array: &ArrayRef) -> Result<StringViewArray> {
    if array.data_type().is_string() || array.data_type().is_binary() {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        return Ok(cast_with_options(array, &DataType::Utf8View, &strict)?.as_string_view().clone());
    }
    let (renderer, mut text) = (Renderer::new(array)?, String::new());
    let mut texts = arrow::array::StringViewBuilder::with_capacity(array.len());
    for row in 0..array.len() {
        if renderer.is_null(row) {
            texts.append_null();
        } else {
            text.clear();
            renderer.write_text(row, &mut text);
            texts.append_value(&text);
        }
    }
    Ok(texts.finish())
}

/// Text in the one case under which a NOT CASESPECIFIC column compares. Other types are unchanged.
pub fn fold_case(array: &ArrayRef) -> ArrayRef {
    match array.as_string_view_opt() {
        Some(texts) => Arc::new(texts.iter().map(|text| text.map(str::to_uppercase)).collect::<StringViewArray>()),
        None => array.clone(),
    }
}

//! Values as text and as JSON. Every interface prints through here, so all agree.

use std::fmt::Write;
use std::ops::Range;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};

use super::TextLayout;
use crate::error::Result;

const FORMAT: FormatOptions<'static> = FormatOptions::new()
    .with_display_error(false)
    .with_duration_format(DurationFormat::Pretty)
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:::z"));

/// Prints the rows of one array.
pub struct Renderer<'a> {
    nulls: Option<arrow::buffer::NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Text(StringViewArray),
    Integer(Int64Array),
    Unsigned(&'a UInt64Array),
    Boolean(&'a BooleanArray),
    Real(&'a Float32Array),
    Double(&'a Float64Array),
    Decimal(&'a Decimal128Array),
    /// Dates and the rest. Like decimals, they are strings in JSON.
    Other(ArrayFormatter<'a>),
    List {
        offsets: &'a [i32],
        items: Box<Renderer<'a>>,
    },
    Map {
        offsets: &'a [i32],
        keys: Box<Renderer<'a>>,
        values: Box<Renderer<'a>>,
    },
    Struct(Vec<(&'a str, Renderer<'a>)>),
}

impl<'a> Renderer<'a> {
    /// Fails for a type that has no text.
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let shape = match array.data_type() {
            text if text.is_string() => Shape::Text(cast(array, &DataType::Utf8View)?.as_string_view().clone()),
            DataType::UInt64 => Shape::Unsigned(array.as_primitive()),
            integer if integer.is_integer() => {
                Shape::Integer(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
            }
            DataType::Boolean => Shape::Boolean(array.as_boolean()),
            DataType::Float32 => Shape::Real(array.as_primitive::<Float32Type>()),
            DataType::Float64 => Shape::Double(array.as_primitive::<Float64Type>()),
            DataType::Decimal128(..) => Shape::Decimal(array.as_primitive()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Shape::List { offsets: list.value_offsets(), items: Box::new(Self::new(list.values())?) }
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (keys, values) = (Box::new(Self::new(map.keys())?), Box::new(Self::new(map.values())?));
                Shape::Map { offsets: map.value_offsets(), keys, values }
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members = members.map(|(field, column)| Ok((field.name().as_str(), Self::new(column)?)));
                Shape::Struct(members.collect::<Result<_>>()?)
            }
            _ => Shape::Other(ArrayFormatter::try_new(array, &FORMAT)?),
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The row as plain text, with nested values as JSON; `None` for NULL.
    pub fn text(&self, row: usize) -> Option<String> {
        (!self.is_null(row)).then(|| {
            let mut text = String::new();
            self.write_text(row, &mut text);
            text
        })
    }

    /// Appends a row that is not NULL as plain text.
    pub(crate) fn write_text(&self, row: usize, out: &mut String) {
        match &self.shape {
            Shape::Text(texts) => out.push_str(texts.value(row)),
            Shape::Integer(integers) => out.push_str(itoa::Buffer::new().format(integers.value(row))),
            Shape::Unsigned(integers) => out.push_str(itoa::Buffer::new().format(integers.value(row))),
            Shape::Boolean(booleans) => out.push_str(if booleans.value(row) { "true" } else { "false" }),
            Shape::Real(reals) => write_float(reals.value(row), out),
            Shape::Double(doubles) => write_float(doubles.value(row), out),

            Shape::Decimal(decimals) => write_decimal(decimals.value(row), decimals.scale(), out),
            // Writing to a string fails only for a date beyond the calendar, which prints as nothing.
            Shape::Other(formatter) => drop(write!(out, "{}", formatter.value(row))),
            Shape::List { .. } | Shape::Map { .. } | Shape::Struct(_) => self.write_json(row, out),
        }
    }

    pub(crate) fn write_json(&self, row: usize, out: &mut String) {
        if self.is_null(row) {
            return out.push_str("null");
        }
        match &self.shape {
            Shape::Text(texts) => write_json_string(texts.value(row), out),
            Shape::Integer(_) | Shape::Unsigned(_) | Shape::Boolean(_) => self.write_text(row, out),
            Shape::Real(reals) if reals.value(row).is_finite() => self.write_text(row, out),
            Shape::Double(doubles) if doubles.value(row).is_finite() => self.write_text(row, out),
            Shape::Real(_) | Shape::Double(_) | Shape::Decimal(_) | Shape::Other(_) => {
                let start = out.len();
                out.push('"');
                self.write_text(row, out);
                if needs_escape(&out[start + 1..]) {
                    let text = out.split_off(start);
                    return write_json_string(&text[1..], out);
                }
                out.push('"');
            }
            Shape::List { offsets, items } => {
                enclose(('[', ']'), span(offsets, row), out, |item, out| items.write_json(item, out));
            }
            Shape::Map { offsets, keys, values } => enclose(('{', '}'), span(offsets, row), out, |entry, out| {
                write_json_string(&keys.text(entry).unwrap_or_default(), out);
                out.push(':');
                values.write_json(entry, out);
            }),
            Shape::Struct(members) => enclose(('{', '}'), 0..members.len(), out, |at, out| {
                write_json_string(members[at].0, out);
                out.push(':');
                members[at].1.write_json(row, out);
            }),
        }
    }

    /// Appends the row as Hive writes it to a text file. Fails with an item that holds one of the `separators`.
    pub(crate) fn write_delimited(
        &self,
        row: usize,
        layout: &TextLayout,
        separators: &[u8],
        out: &mut String,
    ) -> Result<(), String> {
        self.write_nested(row, layout, separators, 0, out)
    }

    fn write_nested(
        &self,
        row: usize,
        layout: &TextLayout,
        separators: &[u8],
        depth: usize,
        out: &mut String,
    ) -> Result<(), String> {
        let separator = |inner: usize| char::from(separators.get(depth + inner).copied().unwrap_or(0));
        let part = |renderer: &Self, row, inner: usize, before: Option<char>, out: &mut String| {
            out.extend(before);
            renderer.write_nested(row, layout, separators, depth + inner, out)
        };
        let between = |at: usize| (at > 0).then(|| separator(0));
        match &self.shape {
            _ if self.is_null(row) => out.push_str(&layout.null),
            Shape::List { offsets, items } => {
                span(offsets, row).enumerate().try_for_each(|(at, item)| part(items, item, 1, between(at), out))?;
            }
            Shape::Map { offsets, keys, values } => span(offsets, row).enumerate().try_for_each(|(at, entry)| {
                part(keys, entry, 2, between(at), out).and_then(|()| part(values, entry, 2, Some(separator(1)), out))
            })?,
            Shape::Struct(members) => {
                members.iter().enumerate().try_for_each(|(at, (_, member))| part(member, row, 1, between(at), out))?;
            }
            _ => {
                let start = out.len();
                self.write_text(row, out);
                if out[start..].bytes().any(|byte| separators.iter().take(depth).any(|&used| used == byte)) {
                    return Err(out.split_off(start));
                }
            }
        }
        Ok(())
    }
}

fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn enclose((open, close): (char, char), items: Range<usize>, out: &mut String, write: impl Fn(usize, &mut String)) {
    out.push(open);
    for item in items.clone() {
        out.extend((item > items.start).then_some(','));
        write(item, out);
    }
    out.push(close);
}

/// Arrow's own allocates twice for each value, and cuts the digits of a sum that has passed its type's precision.
fn write_decimal(unscaled: i128, scale: i8, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(unscaled.unsigned_abs()) {
        Ok(short) => buffer.format(short),
        Err(_) => buffer.format(unscaled.unsigned_abs()),
    };
    let (places, zeros) = (scale.max(0) as usize, |count: usize| std::iter::repeat_n('0', count));
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    out.extend((unscaled < 0).then_some('-'));
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if places > 0 {
        out.push('.');
        out.extend(zeros(places - fraction.len()));
        out.push_str(fraction);
    } else if unscaled != 0 {
        out.extend(zeros(scale.unsigned_abs().into()));
    }
}

fn write_float<F: Into<f64> + Copy + std::fmt::Debug>(value: F, out: &mut String) {
    match value.into() {
        f64::INFINITY => out.push_str("Infinity"),
        f64::NEG_INFINITY => out.push_str("-Infinity"),
        _ => drop(write!(out, "{value:?}")),
    }
}

fn needs_escape(text: &str) -> bool {
    text.bytes().any(|byte| byte < 0x20 || byte == b'"' || byte == b'\\')
}

fn write_json_string(text: &str, out: &mut String) {
    if needs_escape(text) {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

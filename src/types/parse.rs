//! Cells of text to a typed array. Files and SQL strings both come through here.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use chrono::{NaiveDate, NaiveTime};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::dates::parse_time;
use super::numbers::{NumberFault, parse_decimal, parse_integer, places};
use super::{ColumnType, DateFormat, DecimalMark, parse_datetime, ungroup};
use crate::error::Result;

/// How values are written.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    pub date: DateFormat,
    pub timestamp: DateFormat,
    /// Without one, a number has a point and no grouping.
    pub decimal_mark: Option<DecimalMark>,
    /// What separates the items of nested values, outermost first. With none, nested values are JSON.
    pub separators: Vec<u8>,
    /// An item that stands for NULL between those separators.
    pub null_item: String,
    /// Cut text that is too long for its column instead of rejecting it.
    pub truncate: bool,
    /// Reject a decimal with more places than its column instead of rounding it.
    pub keeps_places: bool,
}

/// A cell that its type cannot hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject {
    pub row: usize,
    pub reason: String,
}

/// The start of a user's text, short enough for a message.
pub fn excerpt(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Parses each cell. A bad one becomes NULL and is added to `rejects`. Blank is NULL for all but text.
pub fn parse_column<'a>(
    column_type: &ColumnType,
    cells: impl ExactSizeIterator<Item = Option<&'a str>>,
    spelling: &Spelling,
    rejects: &mut Vec<Reject>,
) -> Result<ArrayRef> {
    let mut parser = Parser { column_type, spelling, rejects };
    Ok(match column_type {
        ColumnType::Boolean => {
            let bytes = parser.scalars::<UInt8Type>(cells, parse_boolean);
            Arc::new(BooleanArray::from_unary(&bytes, |byte| byte == 1))
        }
        ColumnType::TinyInt => parser.integers::<Int8Type>(cells),
        ColumnType::SmallInt => parser.integers::<Int16Type>(cells),
        ColumnType::Integer => parser.integers::<Int32Type>(cells),
        ColumnType::BigInt => parser.integers::<Int64Type>(cells),
        ColumnType::Real => parser.numbers::<Float32Type>(cells, "a number", |text| parse_float(text, f32::is_finite)),
        ColumnType::Double => {
            parser.numbers::<Float64Type>(cells, "a number", |text| parse_float(text, f64::is_finite))
        }
        ColumnType::Decimal { precision, scale } => parser.numbers::<Decimal128Type>(cells, "a number", |text| {
            match spelling.keeps_places && places(text) > i64::from(*scale) {
                true => parse_decimal(text, *precision, *scale).and(Err(NumberFault::TooFine)),
                false => parse_decimal(text, *precision, *scale),
            }
        }),
        ColumnType::Char(_) | ColumnType::Varchar(_) | ColumnType::Text => parser.texts(cells),
        ColumnType::Date => Arc::new(parser.scalars::<Date32Type>(cells, |text| parse_day(text, &spelling.date))),
        ColumnType::Time => Arc::new(
            parser.scalars::<Time64MicrosecondType>(cells, |text| parse_time(text).ok_or("is not a time".into())),
        ),
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            Arc::new(parser.scalars::<TimestampMicrosecondType>(cells, |text| {
                Ok(parse_datetime(text, &spelling.timestamp)?.and_utc().timestamp_micros())
            }))
        }
        ColumnType::Array(_) | ColumnType::Map(..) | ColumnType::Struct(_) => parser.nested(&cells.collect_vec())?,
    })
}

/// Why a cell is bad, to follow its quoted text.
type Why = Cow<'static, str>;

struct Parser<'a> {
    column_type: &'a ColumnType,
    spelling: &'a Spelling,
    rejects: &'a mut Vec<Reject>,
}

impl Parser<'_> {
    #[cold]
    fn reject(&mut self, row: usize, text: &str, why: &str) {
        self.rejects.push(Reject { row, reason: format!("{:?} {why}", excerpt(text, 60)) });
    }

    fn scalars<'a, T: ArrowPrimitiveType>(
        &mut self,
        cells: impl ExactSizeIterator<Item = Option<&'a str>>,
        parse: impl Fn(&str) -> Result<T::Native, Why>,
    ) -> PrimitiveArray<T> {
        let mut nulls = NullBufferBuilder::new(cells.len());
        let value = |(row, cell): (usize, Option<&str>)| {
            let text = Some(cell.unwrap_or_default().trim_ascii()).filter(|text| !text.is_empty());
            let value = text.and_then(|text| parse(text).map_err(|why| self.reject(row, text, &why)).ok());
            nulls.append(value.is_some());
            value.unwrap_or_default()
        };
        let values = PrimitiveArray::new(cells.enumerate().map(value).collect::<Vec<_>>().into(), nulls.build());
        if *self.column_type == ColumnType::Boolean { values } else { values.with_data_type(self.column_type.arrow()) }
    }

    fn numbers<'a, T: ArrowPrimitiveType>(
        &mut self,
        cells: impl ExactSizeIterator<Item = Option<&'a str>>,
        expected: &str,
        parse: impl Fn(&str) -> Result<T::Native, NumberFault>,
    ) -> ArrayRef {
        let (column_type, mark) = (self.column_type, self.spelling.decimal_mark);
        Arc::new(self.scalars::<T>(cells, |text| {
            let parsed = match mark {
                None => parse(text),
                Some(mark) => ungroup(text, mark).map_or(Err(NumberFault::Malformed), |plain| parse(&plain)),
            };
            parsed.map_err(|fault| match fault {
                NumberFault::OutOfRange => format!("is out of range for {column_type}").into(),
                NumberFault::TooFine => {
                    format!("has more places than {column_type}; to round it, use COPY with a named format").into()
                }
                NumberFault::Malformed
                    if mark.is_none() && parse(&text.replace([',', '.'], "")).is_ok() && text.contains(',') =>
                {
                    format!("is not {expected}; say what its comma means with --decimal-mark (DECIMAL in COPY)").into()
                }
                NumberFault::Malformed => format!("is not {expected}").into(),
            })
        }))
    }

    fn integers<'a, T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
        &mut self,
        cells: impl ExactSizeIterator<Item = Option<&'a str>>,
    ) -> ArrayRef {
        self.numbers::<T>(cells, "an integer", |text| parse_integer(text)?.try_into().or(Err(NumberFault::OutOfRange)))
    }

    fn texts<'a>(&mut self, cells: impl ExactSizeIterator<Item = Option<&'a str>>) -> ArrayRef {
        let (chars_max, padded) = match *self.column_type {
            ColumnType::Char(length) => (length as usize, true),
            ColumnType::Varchar(length) => (length as usize, false),
            _ => (usize::MAX, false),
        };
        let mut values = StringViewBuilder::with_capacity(cells.len());
        for (row, cell) in cells.enumerate() {
            let Some(mut text) = cell else {
                values.append_null();
                continue;
            };
            if text.len() > chars_max
                && let Some((end, _)) = text.char_indices().nth(chars_max)
            {
                // SQL drops surplus blanks without complaint.
                if !self.spelling.truncate && text[end..].bytes().any(|byte| byte != b' ') {
                    self.reject(row, text, &format!("is too long for {}", self.column_type));
                }
                text = &text[..end];
            }
            values.append_value(if padded { text.trim_end_matches(' ') } else { text });
        }
        Arc::new(values.finish())
    }

    fn nested(&mut self, cells: &[Option<&str>]) -> Result<ArrayRef> {
        let mut rows = Vec::with_capacity(cells.len());
        for (row, cell) in cells.iter().enumerate() {
            let entries = cell.filter(|text| !text.is_empty()).map(|text| (text, self.entries(text)));
            if let Some((text, None)) = entries {
                self.reject(row, text, &format!("is not a value of {}", self.column_type));
            }
            rows.push(entries.and_then(|(_, entries)| entries));
        }
        let nulls = Some(rows.iter().map(Option::is_some).collect::<NullBuffer>());
        let offsets = OffsetBuffer::from_lengths(rows.iter().map(|entries| entries.as_ref().map_or(0, Vec::len)));
        let flat =
            || rows.iter().enumerate().flat_map(|(row, entries)| entries.iter().flatten().map(move |e| (row, e)));
        let values = || flat().map(|(row, entry)| (row, entry.value.as_deref())).collect_vec();
        Ok(match self.column_type {
            ColumnType::Array(item) => {
                let items = self.children(item, &values(), 1)?;
                Arc::new(ListArray::try_new(ColumnType::item_field(item), offsets, items, nulls)?)
            }
            ColumnType::Map(key, value) => {
                let keys = flat().map(|(row, entry)| (row, Some(entry.key.as_str()))).collect_vec();
                let parsed_keys = self.children(key, &keys, 2)?;
                for (at, (row, text)) in keys.iter().enumerate() {
                    if parsed_keys.is_null(at) {
                        self.reject(*row, text.unwrap_or_default(), "cannot be a key of the map");
                    }
                }
                // A rejected row is never stored, so what stands under its NULL key does not matter.
                let parsed_keys = make_array(parsed_keys.to_data().into_builder().nulls(None).build()?);
                let columns = vec![parsed_keys, self.children(value, &values(), 2)?];
                let entries = StructArray::try_new(ColumnType::entry_fields(key, value), columns, None)?;
                Arc::new(MapArray::try_new(ColumnType::entries_field(key, value), offsets, entries, nulls, false)?)
            }
            ColumnType::Struct(members) => {
                let mut columns = Vec::new();
                for (name, member) in members {
                    let cell = |entries: &'_ Option<Vec<Entry>>| {
                        entries.iter().flatten().position(|entry| entry.key.eq_ignore_ascii_case(name))
                    };
                    let cells = rows.iter().enumerate().map(|(row, entries)| {
                        (row, cell(entries).and_then(|at| entries.as_ref()?[at].value.as_deref()))
                    });
                    columns.push(self.children(member, &cells.collect_vec(), 1)?);
                }
                Arc::new(StructArray::try_new(ColumnType::member_fields(members), columns, nulls)?)
            }
            _ => new_null_array(&self.column_type.arrow(), cells.len()),
        })
    }

    /// Parses the parts of nested values, `depth` separators further in, and blames their rows for bad ones.
    fn children(&mut self, child: &ColumnType, cells: &[(usize, Option<&str>)], depth: usize) -> Result<ArrayRef> {
        let separators = self.spelling.separators.iter().skip(depth).copied().collect();
        let (spelling, mut rejects) = (Spelling { separators, ..self.spelling.clone() }, Vec::new());
        let texts = cells.iter().map(|(_, text)| *text).collect_vec();
        let array = parse_column(child, texts.into_iter(), &spelling, &mut rejects)?;
        self.rejects.extend(rejects.into_iter().map(|reject| Reject { row: cells[reject.row].0, ..reject }));
        Ok(array)
    }

    /// Splits one nested value; `None` if it is malformed.
    fn entries(&self, text: &str) -> Option<Vec<Entry>> {
        let [separator, inner @ ..] = self.spelling.separators.as_slice() else { return self.json_entries(text) };
        let entry = |key: &str, value: Option<&str>| Entry {
            key: key.to_owned(),
            value: value.filter(|value| *value != self.spelling.null_item).map(str::to_owned),
        };
        let items = text.split(char::from(*separator));
        match self.column_type {
            ColumnType::Map(..) => {
                let between = char::from(*inner.first()?);
                let pair = |item: &str| item.split_once(between).map_or(entry(item, None), |(k, v)| entry(k, Some(v)));
                Some(items.map(pair).collect())
            }
            ColumnType::Struct(members) => {
                items.enumerate().map(|(at, item)| Some(entry(&members.get(at)?.0, Some(item)))).collect()
            }
            _ => Some(items.map(|item| entry("", Some(item))).collect()),
        }
    }

    fn json_entries(&self, text: &str) -> Option<Vec<Entry>> {
        let pairs: Vec<(String, &RawValue)> = match self.column_type {
            ColumnType::Array(_) => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                items.into_iter().map(|item| (String::new(), item)).collect()
            }
            _ => serde_json::from_str::<indexmap::IndexMap<String, &RawValue>>(text).ok()?.into_iter().collect(),
        };
        let entry = |(key, raw)| Some(Entry { key, value: json_cell(raw).ok()?.map(Cow::into_owned) });
        pairs.into_iter().map(entry).collect()
    }
}

/// An item of an array (with no key), an entry of a map or a member of a struct.
struct Entry {
    key: String,
    value: Option<String>,
}

/// A JSON value as a cell: a string's contents, and any other value exactly as written.
pub fn json_cell(raw: &RawValue) -> serde_json::Result<Option<Cow<'_, str>>> {
    Ok(match raw.get() {
        "null" => None,
        quoted if quoted.starts_with('"') && quoted.contains('\\') => {
            Some(serde_json::from_str::<String>(quoted)?.into())
        }
        quoted if quoted.starts_with('"') => Some(quoted[1..quoted.len() - 1].into()),
        other => Some(other.into()),
    })
}

fn parse_boolean(text: &str) -> Result<u8, Why> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (among(["t", "true", "y", "yes", "1"]), among(["f", "false", "n", "no", "0"])) {
        (false, false) => Err("is not a boolean".into()),
        (truth, _) => Ok(truth.into()),
    }
}

fn parse_float<F: std::str::FromStr + Copy>(text: &str, is_finite: fn(F) -> bool) -> Result<F, NumberFault> {
    let value = text.parse().or(Err(NumberFault::Malformed))?;
    let overflowed = !is_finite(value) && text.bytes().any(|byte| byte.is_ascii_digit());
    if overflowed { Err(NumberFault::OutOfRange) } else { Ok(value) }
}

fn parse_day(text: &str, format: &DateFormat) -> Result<i32, Why> {
    if let Some(day) = iso_day(text).filter(|_| !matches!(format, DateFormat::Pattern(_))) {
        return Ok(day);
    }
    let moment = parse_datetime(text, format)?;
    if moment.time() != NaiveTime::MIN && matches!(format, DateFormat::Unambiguous) {
        return Err("has a time of day, which a date column would lose".into());
    }
    Ok(Date32Type::from_naive_date(moment.date()))
}

#[inline]
fn iso_day(text: &str) -> Option<i32> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text.as_bytes() else { return None };
    let [a, b, c, d, e, f, g, h] = [a, b, c, d, e, f, g, h].map(|digit| u32::from(digit.wrapping_sub(b'0')));
    let year = ([a, b, c, d, e, f, g, h].iter().all(|&digit| digit < 10)).then_some(a * 1000 + b * 100 + c * 10 + d)?;
    Some(NaiveDate::from_ymd_opt(year as i32, e * 10 + f, g * 10 + h)?.to_epoch_days())
}

//! Finds a type for each column that changes none of its values, from every row.

use std::path::PathBuf;

use chrono::Timelike;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::convert::{Fields, Source, same_name};
use super::pieces::Piece;
use super::{ReadOptions, typed};
use crate::error::{Error, Result};
use crate::types::{
    Column, ColumnType, DECIMAL_DIGITS_MAX, DateFormat, DecimalMark, Spelling, excerpt, parse_datetime, read_date,
    type_name, ungroup,
};

/// With more places than this, a column holds measurements rather than amounts.
const DECIMAL_PLACES_MAX: usize = 9;
/// A value that makes its column text is a stray if this many others would not.
const NEIGHBOURS_TRIED: usize = 100;

/// What the values seen so far allow. Surveys of separate pieces merge.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    columns: IndexMap<String, Evidence>,
    /// A header or a schema names the columns, so one that it leaves out has no values at all.
    pub has_fixed_names: bool,
    /// The file of the first piece.
    file: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Evidence {
    /// The type that a typed file declares.
    declared: Option<ColumnType>,
    has_values: bool,
    boolean: bool,
    /// The numbers' shape if a point is their decimal mark, and if a comma is.
    with_point: Option<Digits>,
    with_comma: Option<Digits>,
    first_comma: Option<Example>,
    dates: Option<Dates>,
    first_ambiguous_date: Option<Example>,
    /// Such as the word in a row of totals or of units.
    stray: Option<Example>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Example {
    file: PathBuf,
    line: u64,
    text: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Digits {
    whole: usize,
    places: usize,
    beyond_bigint: bool,
    has_exponent: bool,
    has_signed_exponent: bool,
    beyond_double: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Dates {
    day_first: bool,
    month_first: bool,
    has_time: bool,
    some_zoned: bool,
    some_local: bool,
}

impl Survey {
    pub(super) fn of(piece: &Piece, options: &ReadOptions) -> Result<Self> {
        let fields = Fields::of(piece, options, None)?;
        let mut columns = IndexMap::new();
        for (at, source) in fields.sources.iter().enumerate() {
            let name = fields.names.as_ref().map_or_else(|| format!("column{}", at + 1), |names| names[at].clone());
            let mut evidence = Evidence::new(options.spelling.decimal_mark);
            match source {
                Source::Typed(values) => {
                    let unstorable =
                        format!("its column {name} is {}, which no table can hold", type_name(values.data_type()));
                    let declared = typed::holding(values);
                    evidence.declared = Some(declared.ok_or_else(|| Error::file(&piece.file.path, unstorable))?);
                }
                Source::Text { column, quoted } => {
                    if *quoted {
                        (evidence.boolean, evidence.with_point, evidence.with_comma) = (false, None, None);
                    }
                    let values = || {
                        let texts = fields.cells.column(*column).enumerate();
                        texts.filter_map(|(row, text)| {
                            Some((row, text.map(str::trim_ascii).filter(|text| !text.is_empty())?))
                        })
                    };
                    let takes = |evidence: &mut Evidence, (row, text): (usize, &str)| {
                        evidence.add(text, &options.spelling.date, || Example::of(piece, fields.line_of(row), text))
                    };
                    if let Some((row, text)) = values().find(|&value| !takes(&mut evidence, value)).filter(|_| !quoted)
                    {
                        let others =
                            values().filter(|&(other, _)| other != row).take(NEIGHBOURS_TRIED).collect::<Vec<_>>();
                        let mut without = Evidence::new(options.spelling.decimal_mark);
                        let is_stray = others.len() > 1 && others.into_iter().all(|value| takes(&mut without, value));
                        evidence.stray = is_stray.then(|| Example::of(piece, fields.line_of(row), text));
                    }
                }
            }
            columns.insert(name, evidence);
        }
        if let Some((_, reason)) = fields.cells.faults.first().filter(|_| columns.is_empty() && piece.is_first) {
            return Err(Error::file(&piece.file.path, reason));
        }
        Ok(Self {
            columns,
            file: piece.file.path.clone(),
            has_fixed_names: fields.names.is_some() && !matches!(piece.body, super::pieces::Body::Json(_)),
        })
    }

    /// With the survey of the pieces that follow.
    pub fn merge(mut self, later: Self) -> Result<Self> {
        if self.has_fixed_names && later.has_fixed_names && !later.columns.keys().any(|name| self.mentions(name)) {
            let problem =
                "its first row shares no name with the header of the files before it; give each file a header";
            return Err(Error::file(&later.file, problem));
        }
        for (name, evidence) in later.columns {
            self.columns.entry(name).and_modify(|known| known.merge(&evidence)).or_insert(evidence);
        }
        let file = if self.file.as_os_str().is_empty() { later.file } else { self.file };
        Ok(Self { has_fixed_names: self.has_fixed_names || later.has_fixed_names, file, ..self })
    }

    /// Whether the files have a field for this column.
    pub fn mentions(&self, column: &str) -> bool {
        self.columns.keys().any(|name| same_name(name, column))
    }

    /// A warning for each column that is text because of a value unlike the others.
    pub fn strays(&self) -> impl Iterator<Item = String> {
        self.columns.iter().filter_map(|(name, evidence)| {
            let Example { file, line, text } = evidence.stray.as_ref()?;
            let place = format!("{}, line {line}", file.display());
            Some(format!(
                "column {name} is text because of {text:?} ({place}); if that row holds totals or units, remove it"
            ))
        })
    }

    /// Whether a column's spelling could depend on rows not yet seen.
    pub fn is_unsettled(&self) -> bool {
        let unsettled = |evidence: &Evidence| {
            evidence.dates.is_some() && evidence.first_ambiguous_date.is_some()
                || evidence.with_point.is_some() && evidence.first_comma.is_some()
        };
        self.columns.values().any(unsettled)
    }

    pub(super) fn columns(&self, given: &Spelling) -> Result<Vec<Column>> {
        self.columns.iter().map(|(name, evidence)| Ok(Column::new(name, evidence.column_type(name, given)?))).collect()
    }

    /// `given`, with what the column's own values settle.
    pub(super) fn spelling(&self, column: &Column, given: &Spelling) -> Spelling {
        let mut spelling = given.clone();
        let Some((_, evidence)) = self.columns.iter().find(|(name, _)| same_name(name, &column.name)) else {
            return spelling;
        };
        if evidence.first_comma.is_some() && evidence.with_point.is_some() && evidence.with_comma.is_none() {
            spelling.decimal_mark = Some(DecimalMark::Point);
        }
        let settled = match evidence.dates {
            Some(Dates { day_first: true, month_first: false, .. }) => DateFormat::DayFirst,
            Some(Dates { day_first: false, month_first: true, .. }) => DateFormat::MonthFirst,
            _ => DateFormat::Unambiguous,
        };
        if given.date == DateFormat::Unambiguous {
            (spelling.date, spelling.timestamp) = (settled.clone(), settled);
        }
        spelling
    }
}

impl Example {
    fn of(piece: &Piece, line: u64, text: &str) -> Self {
        Self { file: piece.file.path.clone(), line, text: excerpt(text, 40) }
    }
}

impl Evidence {
    fn new(mark: Option<DecimalMark>) -> Self {
        let unless = |other| (mark != Some(other)).then(Digits::default);
        Self {
            declared: None,
            has_values: false,
            boolean: true,
            with_point: unless(DecimalMark::Comma),
            with_comma: unless(DecimalMark::Point),
            first_comma: None,
            dates: Some(Dates {
                day_first: true,
                month_first: true,
                has_time: false,
                some_zoned: false,
                some_local: false,
            }),
            first_ambiguous_date: None,
            stray: None,
        }
    }

    /// Takes one value into account, and says whether the column can still be anything but text.
    fn add(&mut self, text: &str, format: &DateFormat, example: impl Fn() -> Example) -> bool {
        self.has_values = true;
        self.boolean &= text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        let plain_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        let read = |known: Option<Digits>, mark| {
            let known = known?;
            Some(known.merge(if plain_digits { Digits::of(text)? } else { Digits::of(&ungroup(text, mark)?)? }))
        };
        (self.with_point, self.with_comma) =
            (read(self.with_point, DecimalMark::Point), read(self.with_comma, DecimalMark::Comma));
        let is_number = self.with_point.or(self.with_comma).is_some();
        if is_number && !plain_digits && self.first_comma.is_none() && text.contains(',') {
            self.first_comma = Some(example());
        }
        if let Some(known) = self.dates {
            let (dates, ambiguous) = Dates::of(text, format, plain_digits).unzip();
            self.dates = dates.and_then(|dates| known.merge(dates));
            if ambiguous == Some(true) && self.first_ambiguous_date.is_none() {
                self.first_ambiguous_date = Some(example());
            }
        }
        self.boolean || is_number || self.dates.is_some()
    }

    fn merge(&mut self, later: &Self) {
        let both = |a: Option<Digits>, b: Option<Digits>| Some(a?.merge(b?));
        self.declared = match (self.declared.take(), later.declared.clone()) {
            (Some(known), Some(later)) => Some(typed::holding_both(known, later)),
            (Some(_), None) | (None, Some(_)) if self.has_values || later.has_values => Some(ColumnType::Text),
            (known, later) => known.or(later),
        };
        self.has_values |= later.has_values;
        self.boolean &= later.boolean;
        (self.with_point, self.with_comma) =
            (both(self.with_point, later.with_point), both(self.with_comma, later.with_comma));
        self.dates = self.dates.zip(later.dates).and_then(|(known, later)| known.merge(later));
        self.stray = self.stray.take().or_else(|| later.stray.clone());
        self.first_comma = self.first_comma.take().or_else(|| later.first_comma.clone());
        self.first_ambiguous_date = self.first_ambiguous_date.take().or_else(|| later.first_ambiguous_date.clone());
    }

    fn column_type(&self, name: &str, given: &Spelling) -> Result<ColumnType> {
        let ask = |example: &Example, question: &str| {
            Err(Error::file(
                &example.file,
                format!("line {}, column {name}: {:?} {question}", example.line, example.text),
            ))
        };
        if let Some(declared) = &self.declared {
            return Ok(declared.clone());
        }
        if !self.has_values {
            return Ok(ColumnType::Text);
        }
        if let (Some(example), Some(_), None) = (&self.first_comma, self.with_comma, given.decimal_mark) {
            return ask(example, "may have a decimal comma; say --decimal-mark , if so, or else --decimal-mark .");
        }
        if let (Some(example), Some(Dates { day_first: true, month_first: true, .. })) =
            (&self.first_ambiguous_date, self.dates)
        {
            return ask(example, "could have its day or its month first; say which with --date-format dmy or mdy");
        }
        let number = if given.decimal_mark == Some(DecimalMark::Comma) { self.with_comma } else { self.with_point };
        Ok(match (self.dates, number) {
            (Some(Dates { some_zoned: true, .. }), _) => ColumnType::TimestampTz,
            (Some(Dates { has_time: true, .. }), _) => ColumnType::Timestamp,
            (Some(_), _) => ColumnType::Date,
            (_, Some(digits)) => digits.column_type(),
            _ if self.boolean => ColumnType::Boolean,
            _ => ColumnType::Text,
        })
    }
}

impl Digits {
    /// `None` unless the text is a number that would print back the same: `007` and `+49` are codes.
    fn of(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(m, e)| (m, Some(e)));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none()
            || !digits().all(|byte| byte.is_ascii_digit())
            || whole.len() > 1 && whole.starts_with('0')
        {
            return None;
        }
        let mut beyond_double = false;
        if exponent.is_some() || whole.len() + fraction.len() > f64::DIGITS as usize {
            let significant = |mantissa: &str| mantissa.replace('.', "").trim_matches('0').to_owned();
            let printed = format!("{:e}", unsigned.parse::<f64>().ok()?);
            beyond_double = printed.split_once('e').is_none_or(|(kept, _)| significant(kept) != significant(mantissa));
        }
        let beyond_bigint = whole.len() > 18 && text.parse::<i64>().is_err();
        Some(Self {
            whole: whole.len(),
            places: fraction.len(),
            beyond_bigint,
            has_exponent: exponent.is_some(),
            has_signed_exponent: exponent.is_some_and(|exponent| exponent.starts_with(['+', '-'])),
            beyond_double,
        })
    }

    fn merge(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            places: self.places.max(other.places),
            beyond_bigint: self.beyond_bigint || other.beyond_bigint,
            has_exponent: self.has_exponent || other.has_exponent,
            has_signed_exponent: self.has_signed_exponent || other.has_signed_exponent,
            beyond_double: self.beyond_double || other.beyond_double,
        }
    }

    /// Types are wider than the values need, so that the next file fits too.
    fn column_type(self) -> ColumnType {
        let (digits, scale) = (self.whole + self.places, self.places as u8);
        match self {
            Self { has_exponent: true, beyond_double: true, .. } => ColumnType::Text,
            // With no point or sign anywhere, `12E3` is a code.
            Self { has_exponent: true, has_signed_exponent: false, places: 0, .. } => ColumnType::Text,
            Self { has_exponent: true, .. } => ColumnType::Double,
            Self { places: 0, beyond_bigint: false, .. } => ColumnType::BigInt,
            Self { beyond_double: false, places, .. } if places > DECIMAL_PLACES_MAX => ColumnType::Double,
            _ if digits <= 15 => ColumnType::Decimal { precision: 18, scale },
            _ if digits <= DECIMAL_DIGITS_MAX.into() => ColumnType::Decimal { precision: DECIMAL_DIGITS_MAX, scale },
            _ => ColumnType::Text,
        }
    }
}

impl Dates {
    /// What one value allows, and whether its two readings differ.
    fn of(text: &str, format: &DateFormat, plain_digits: bool) -> Option<(Self, bool)> {
        let (day_first, month_first, has_time, has_zone) = match format {
            DateFormat::Pattern(pattern) => {
                let moment = parse_datetime(text, format).ok();
                (moment, moment, pattern.contains("%M"), pattern.contains("%#z"))
            }
            // Any integer could be a count of seconds, or eight digits a day.
            _ if plain_digits => return None,
            _ => {
                let reading = read_date(text).filter(|reading| {
                    !(reading.short_year && *format == DateFormat::Unambiguous && text.contains(['.', '-']))
                })?;
                let day_first = reading.day_first.filter(|_| *format != DateFormat::MonthFirst);
                let month_first = reading.month_first.filter(|_| *format != DateFormat::DayFirst);
                (day_first, month_first, reading.has_time, reading.has_zone)
            }
        };
        // A timestamp would drop digits beyond the microsecond.
        day_first.or(month_first).filter(|moment| moment.nanosecond().is_multiple_of(1000))?;
        let dates = Self {
            day_first: day_first.is_some(),
            month_first: month_first.is_some(),
            has_time,
            some_zoned: has_zone,
            some_local: !has_zone,
        };
        Some((dates, parse_datetime(text, format).is_err()))
    }

    fn merge(self, other: Self) -> Option<Self> {
        let merged = Self {
            day_first: self.day_first && other.day_first,
            month_first: self.month_first && other.month_first,
            has_time: self.has_time || other.has_time,
            some_zoned: self.some_zoned || other.some_zoned,
            some_local: self.some_local || other.some_local,
        };
        ((merged.day_first || merged.month_first) && !(merged.some_zoned && merged.some_local)).then_some(merged)
    }
}

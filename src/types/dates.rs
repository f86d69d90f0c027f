//! Dates and times as files spell them.

use std::str::FromStr;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

use crate::error::{Error, invalid};

/// How to read a date that does not start with its year.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateFormat {
    /// Every spelling that has a single meaning.
    #[default]
    Unambiguous,
    DayFirst,
    MonthFirst,
    /// A `strftime` pattern.
    Pattern(String),
    /// A count since 1970, in units of this many microseconds.
    Epoch(i64),
}

impl FromStr for DateFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(match text.to_lowercase().as_str() {
            "dmy" => Self::DayFirst,
            // Redshift's automatic recognition reads the month first.
            "mdy" | "auto" => Self::MonthFirst,
            "epochsecs" => Self::Epoch(1_000_000),
            "epochmillisecs" => Self::Epoch(1_000),
            lower if lower.contains("yy") && lower.contains("dd") => {
                Self::Pattern(super::strftime_pattern(text, false)?)
            }
            _ => invalid!(
                "{text:?} is not a date format; use dmy, mdy, auto, epochsecs, epochmillisecs or a pattern such as \
                 DD/MM/YYYY"
            ),
        })
    }
}

/// What a spelling can mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DateReading {
    pub day_first: Option<NaiveDateTime>,
    pub month_first: Option<NaiveDateTime>,
    pub has_time: bool,
    /// The spelling gave an offset, and the readings are in UTC.
    pub has_zone: bool,
    /// The year has two digits, so the spelling could as well be something else.
    pub short_year: bool,
}

/// Reads `text` under `format`, or says why not, to follow the quoted value in a message.
pub fn parse_datetime(text: &str, format: &DateFormat) -> Result<NaiveDateTime, &'static str> {
    const MALFORMED: &str = "is not a date";
    match format {
        DateFormat::Pattern(pattern) => by_pattern(text, pattern).ok_or("does not fit the date format that was given"),
        DateFormat::Epoch(micros) => {
            let micros = text.parse::<i64>().ok().and_then(|count| count.checked_mul(*micros));
            let moment = micros.and_then(chrono::DateTime::from_timestamp_micros);
            moment.map(|moment| moment.naive_utc()).ok_or("is not a count since 1970")
        }
        DateFormat::DayFirst => read_date(text).and_then(|reading| reading.day_first).ok_or(MALFORMED),
        DateFormat::MonthFirst => read_date(text).and_then(|reading| reading.month_first).ok_or(MALFORMED),
        DateFormat::Unambiguous => match read_date(text).ok_or(MALFORMED)? {
            DateReading { day_first: Some(one), month_first: Some(other), short_year, .. }
                if one != other || short_year =>
            {
                Err(
                    "could have its day or its month first; say which with --date-format dmy or mdy (DATEFORMAT in COPY)",
                )
            }
            reading => reading.day_first.or(reading.month_first).ok_or(MALFORMED),
        },
    }
}

fn by_pattern(text: &str, pattern: &str) -> Option<NaiveDateTime> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(&pattern.replace("%S", "%S%.f"))).ok()?;
    let time = if parsed.hour_mod_12().is_some() { parsed.to_naive_time().ok()? } else { NaiveTime::MIN };
    let offset = TimeDelta::seconds(parsed.offset().unwrap_or(0).into());
    parsed.to_naive_date().ok()?.and_time(time).checked_sub_signed(offset)
}

/// Reads a date in any common spelling, with an optional time and offset after it.
pub fn read_date(text: &str) -> Option<DateReading> {
    let mut cursor = Cursor(text.as_bytes());
    let (day_first, month_first, short_year) = cursor.date()?;
    // JDBC writes a zone after a date, where it means nothing.
    let has_time = Cursor(cursor.0).offset().is_none();
    let (time, offset) = if has_time {
        cursor.skip(b"T ,");
        (cursor.time()?, cursor.offset()?)
    } else {
        (NaiveTime::MIN, None)
    };
    let moment = |date: Option<NaiveDate>| match offset {
        Some(offset) => date?.and_time(time).checked_sub_signed(offset),
        None => Some(date?.and_time(time)),
    };
    let (day_first, month_first) = (moment(day_first), moment(month_first));
    day_first.or(month_first)?;
    Some(DateReading { day_first, month_first, has_time, has_zone: offset.is_some(), short_year })
}

/// Microseconds since midnight.
pub(super) fn parse_time(text: &str) -> Option<i64> {
    let mut cursor = Cursor(text.as_bytes());
    let time = cursor.time().filter(|_| cursor.offset().is_some_and(|offset| offset.is_none_or(|by| by.is_zero())))?;
    Some(i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1_000))
}

#[derive(Clone, Copy)]
enum Part {
    Number { value: u32, digits: usize },
    Month(u32),
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }

    fn skip(&mut self, bytes: &[u8]) -> Option<u8> {
        self.take_while(|byte| bytes.contains(byte)).first().copied()
    }

    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = self.take_while(u8::is_ascii_digit);
        let value = || digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        (1..=9).contains(&digits.len()).then(|| (value(), digits.len()))
    }

    fn part(&mut self) -> Option<Part> {
        if self.0.first()?.is_ascii_digit() {
            return self.number().map(|(value, digits)| Part::Number { value, digits });
        }
        let name = str::from_utf8(self.take_while(u8::is_ascii_alphabetic)).ok()?;
        Some(Part::Month(name.parse::<Month>().ok()?.number_from_month()))
    }

    /// The date read day first and month first, and whether its year is short.
    fn date(&mut self) -> Option<(Option<NaiveDate>, Option<NaiveDate>, bool)> {
        use Part::{Month, Number};
        let date = |year: u32, month, day| NaiveDate::from_ymd_opt(year as i32, month, day);
        let certain = |date| Some((date, date, false));
        let first = self.part()?;
        if let Number { value, digits: 8 } = first {
            return certain(date(value / 10_000, value / 100 % 100, value % 100));
        }
        let separator = self.skip(b"-/. ")?;
        let second = self.part()?;
        self.skip(b"-/., ")?;
        let Number { value: last, digits: last_digits } = self.part()? else { return None };
        let year = match last_digits {
            4 => Some(last),
            2 => Some(last + if last < 70 { 2000 } else { 1900 }),
            _ => None,
        };
        match (first, second) {
            (Number { value: year, digits: 4 }, Number { value: month, digits: ..=2 } | Month(month)) => {
                certain(date(year, month, last).filter(|_| last_digits <= 2))
            }
            (Number { value: day, digits: ..=2 }, Month(month))
            | (Month(month), Number { value: day, digits: ..=2 }) => certain(date(year?, month, day)),
            // No country writes the month first between dots.
            (Number { value: day, digits: ..=2 }, Number { value: month, digits: ..=2 })
                if separator == b'.' && last_digits == 4 =>
            {
                certain(date(year?, month, day))
            }
            (Number { value: a, digits: ..=2 }, Number { value: b, digits: ..=2 }) if separator != b' ' => {
                Some((date(year?, b, a), date(year?, a, b), last_digits == 2))
            }
            _ => None,
        }
    }

    fn time(&mut self) -> Option<NaiveTime> {
        let (mut hour, _) = self.number()?;
        self.skip(b":")?;
        let (minute, _) = self.number()?;
        let (second, _) = if self.skip(b":").is_some() { self.number()? } else { (0, 0) };
        let (fraction, digits) = if self.skip(b".").is_some() { self.number()? } else { (0, 0) };
        self.skip(b" ");
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = self.0 {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * u32::from(b"Pp".contains(half));
            self.0 = rest;
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second, fraction * 10_u32.pow(9 - digits as u32))
    }

    /// The offset that ends the text, if there is one; the outer `None` if something else follows.
    fn offset(&mut self) -> Option<Option<TimeDelta>> {
        self.skip(b" ");
        let sign = match self.0 {
            [] => return Some(None),
            b"Z" | b"UTC" | b"GMT" => return Some(Some(TimeDelta::zero())),
            _ => self.skip(b"+-")?,
        };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, _) if self.skip(b":").is_some() => (hours, self.number()?.0),
            (hours, _) => (hours, 0),
        };
        let offset = TimeDelta::hours(hours.into()) + TimeDelta::minutes(minutes.into());
        (self.0.is_empty() && hours < 24 && minutes < 60).then_some(Some(if sign == b'-' { -offset } else { offset }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, format: &str) -> String {
        let format = if format.is_empty() { DateFormat::Unambiguous } else { format.parse().unwrap() };
        parse_datetime(text, &format).map_or_else(str::to_owned, |moment| moment.to_string())
    }

    #[test]
    fn common_spellings_mean_one_day() {
        for text in [
            "2024-01-31",
            "2024/1/31",
            "20240131",
            "31.01.2024",
            "31/01/2024",
            "1/31/2024",
            "31-Jan-2024",
            "31-JAN-24",
            "Jan 31, 2024",
            "31 January 2024",
            "2024-01-31T02:00:00+02:00",
            "1/31/2024 12:00 AM",
        ] {
            assert_eq!(read(text, ""), "2024-01-31 00:00:00", "{text}");
        }
    }

    #[test]
    fn an_ambiguous_date_needs_its_format() {
        assert!(read("01/02/2024", "").contains("--date-format"));
        assert_eq!(read("01/02/2024", "dmy"), "2024-02-01 00:00:00");
        assert_eq!(read("01/02/2024", "auto"), "2024-01-02 00:00:00");
        assert_eq!(read("01/02/2024 13:04:05.5", "MM/DD/YYYY HH:MI:SS"), "2024-01-02 13:04:05.500");
        assert_eq!(read("86400", "epochsecs"), "1970-01-02 00:00:00");
    }

    #[test]
    fn other_text_is_no_date() {
        for text in ["2024-02-30", "1.2.3", "2024-01-31 25:00", "2024-01-31x", "555-12-3456", "10.0.0.1", "May"] {
            assert_eq!(read(text, ""), "is not a date", "{text}");
        }
    }
}

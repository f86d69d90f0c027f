//! Numbers as files spell them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// Which character is the decimal mark. The other one may then group thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// The plain spelling of a number written with `mark`, or `None` if its thousands are not in groups of three.
pub fn ungroup(text: &str, mark: DecimalMark) -> Option<Cow<'_, str>> {
    let (decimal, grouping) = match mark {
        DecimalMark::Point if !text.contains(',') => return Some(text.into()),
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
    if let Some((first, rest)) = whole.trim_start_matches(['-', '+']).split_once(grouping) {
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        if !leads || rest.split(grouping).any(|group| group.len() != 3) {
            return None;
        }
    }
    let whole = whole.replace(grouping, "");
    Some(fraction.map_or_else(|| whole.clone(), |fraction| format!("{whole}.{fraction}")).into())
}

/// A count with its thousands grouped, for people to read.
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum NumberFault {
    Malformed,
    OutOfRange,
    TooFine,
}

/// An integer. A fraction of zeros, as data frames write integers, is accepted.
pub(super) fn parse_integer(text: &str) -> Result<i64, NumberFault> {
    text.parse().or_else(|_| {
        let whole = text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|digit| digit == b'0'));
        whole.map_or(text, |(whole, _)| whole).parse().map_err(|error: std::num::ParseIntError| match error.kind() {
            std::num::IntErrorKind::PosOverflow | std::num::IntErrorKind::NegOverflow => NumberFault::OutOfRange,
            _ => NumberFault::Malformed,
        })
    })
}

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A decimal's unscaled value, rounded half away from zero to `scale` places.
pub(super) fn parse_decimal(text: &str, precision: u8, scale: u8) -> Result<i128, NumberFault> {
    let (negative, digits) = match text.as_bytes() {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        all => (false, all),
    };
    let magnitude = match short_decimal(digits, scale) {
        Some(magnitude) => magnitude,
        None => any_decimal(digits, scale)?,
    };
    if magnitude >= POWERS_OF_TEN[usize::from(precision)] {
        return Err(NumberFault::OutOfRange);
    }
    Ok(if negative { -magnitude } else { magnitude })
}

/// How many places a number needs.
pub(super) fn places(text: &str) -> i64 {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let fraction = mantissa.split_once('.').map_or("", |(_, fraction)| fraction.trim_end_matches('0'));
    fraction.len() as i64 - i64::from(exponent.parse::<i16>().unwrap_or(0))
}

/// The usual case in 64-bit arithmetic: few digits, no exponent and nothing to round.
fn short_decimal(digits: &[u8], scale: u8) -> Option<i128> {
    if digits.len() > 18 || scale > 18 || digits.is_empty() || digits == b"." {
        return None;
    }
    let (mut value, mut point) = (0_u64, None);
    for (at, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value * 10 + u64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(at),
            _ => return None,
        }
    }
    let places = point.map_or(0, |at| digits.len() - at - 1);
    Some(i128::from(value) * POWERS_OF_TEN[usize::from(scale).checked_sub(places)?])
}

fn any_decimal(text: &[u8], scale: u8) -> Result<i128, NumberFault> {
    let mut parts = text.splitn(2, |byte| byte.eq_ignore_ascii_case(&b'e'));
    let mut mantissa = parts.next().unwrap_or_default().splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (mantissa.next().unwrap_or_default(), mantissa.next().unwrap_or_default());
    let exponent: i16 = match parts.next() {
        Some(exponent) => String::from_utf8_lossy(exponent).parse().map_err(|_| NumberFault::Malformed)?,
        None => 0,
    };
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(NumberFault::Malformed);
    }
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + i64::from(scale)) else { return Ok(0) };
    let digit = |at: usize| digits.get(at).map_or(0, |digit| i128::from(digit - b'0'));
    let value = (0..kept).try_fold(0_i128, |value, at| value.checked_mul(10)?.checked_add(digit(at)));
    value.and_then(|value| value.checked_add(i128::from(digit(kept) >= 5))).ok_or(NumberFault::OutOfRange)
}

/// `1 row`, `2,000 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_round_half_away_from_zero() {
        for (text, unscaled) in
            [("1.5", 150), ("-.5", -50), ("7.", 700), ("1.005", 101), ("-1.004", -100), ("12e-3", 1), ("1E2", 10000)]
        {
            assert_eq!(parse_decimal(text, 5, 2), Ok(unscaled), "{text}");
        }
        assert_eq!(parse_decimal(&"9".repeat(38), 38, 0), Ok(10_i128.pow(38) - 1));
    }

    #[test]
    fn bad_decimals_say_which_way_they_are_bad() {
        for text in ["", ".", "-", "1.2.3", "1e", "e5", "1,5", "--1"] {
            assert_eq!(parse_decimal(text, 5, 2), Err(NumberFault::Malformed), "{text}");
        }
        for text in ["1000", "999.995", "1e400"] {
            assert_eq!(parse_decimal(text, 5, 2), Err(NumberFault::OutOfRange), "{text}");
        }
    }

    #[test]
    fn thousands_come_in_threes() {
        assert_eq!(ungroup("-1,234,567.5", DecimalMark::Point).unwrap(), "-1234567.5");
        assert_eq!(ungroup("1.234,5", DecimalMark::Comma).unwrap(), "1234.5");
        assert_eq!(ungroup("1,5", DecimalMark::Point), None);
        assert_eq!(ungroup("0,123", DecimalMark::Point), None);
    }
}

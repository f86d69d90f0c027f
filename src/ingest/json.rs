//! JSON lines: an object on each line, whose keys name the columns. Numbers keep every digit.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::TextLimits;
use super::cells::{Cells, Span};
use crate::types::json_cell;

/// A key, in lower case, and whether any of its values was written as a string.
pub type Keys = IndexMap<String, bool>;

const KEYS_MAX: usize = 1600;

pub fn split(text: &str, limits: TextLimits) -> (Cells<'_>, Keys) {
    let (mut cells, mut keys, mut found) = (Cells::new(text), Keys::new(), Vec::new());
    for line in text.lines().filter(|line| !line.trim_ascii().is_empty()) {
        let (start, known) = (line.as_ptr().addr() - text.as_ptr().addr(), found.len());
        let split = members(line, &mut cells, &mut keys, &mut found);
        let lengths = found[known..].iter().map(|(.., span)| cells.get(*span).map_or(0, str::len));
        match split.and_then(|()| limits.fault(line.len(), lengths).map_or(Ok(()), Err)) {
            Ok(()) => cells.starts.push(start),
            Err(reason) => {
                found.truncate(known);
                cells.faults.push((start, reason));
            }
        }
    }
    cells.width = keys.len();
    cells.spans = vec![Span::NULL; cells.starts.len() * cells.width];
    for (row, column, span) in found {
        cells.spans[row * cells.width + column] = span;
    }
    (cells, keys)
}

fn members<'a>(
    line: &'a str,
    cells: &mut Cells<'a>,
    keys: &mut Keys,
    found: &mut Vec<(usize, usize, Span)>,
) -> Result<(), String> {
    let malformed = |error: serde_json::Error| {
        format!(
            "the line is not one JSON object (see character {}); write each row on a line of its own",
            error.column()
        )
    };
    let object: IndexMap<String, &RawValue> = serde_json::from_str(line).map_err(malformed)?;
    let (has_capitals, mut keys_seen) =
        (object.keys().any(|key| key.contains(char::is_uppercase)), std::collections::HashSet::new());
    for (key, raw) in object {
        let key = key.to_lowercase();
        if keys.len() == KEYS_MAX && !keys.contains_key(&key) {
            return Err(format!("the rows have over {KEYS_MAX} different keys"));
        }
        let entry = keys.entry(key);
        let column = entry.index();
        if keys_seen.contains(&column) {
            return Err(format!("the key {:?} occurs twice, in different letter case", entry.key()));
        }
        keys_seen.extend(has_capitals.then_some(column));
        *entry.or_default() |= raw.get().starts_with('"');
        let span = match json_cell(raw).map_err(malformed)? {
            None => Span::NULL,
            Some(Cow::Borrowed(text)) => cells.borrow(text),
            Some(Cow::Owned(text)) => cells.keep(&text),
        };
        found.push((cells.starts.len(), column, span));
    }
    Ok(())
}

//! Hive's ROW FORMAT, and the table properties that bear on it.

use sqlparser::tokenizer::Token;

use crate::error::{Result, invalid, unsupported};
use crate::sql::cursor::Cursor;
use crate::types::TextLayout;

pub fn row_format(cursor: &mut Cursor<'_>, layout: &mut TextLayout) -> Result<()> {
    if cursor.eat("serde") {
        return serde(cursor, layout);
    }
    cursor.expect("delimited")?;
    loop {
        if cursor.eat("fields terminated by") {
            layout.field = cursor.character()?;
        } else if cursor.eat("escaped by") {
            layout.escape = Some(cursor.character()?);
        } else if cursor.eat("collection items terminated by") {
            layout.item = cursor.character()?;
        } else if cursor.eat("map keys terminated by") {
            layout.map_key = cursor.character()?;
        } else if cursor.eat("null defined as") {
            layout.null = cursor.escaped_string()?;
        } else if !cursor.eat("lines terminated by") {
            return Ok(());
        } else if !matches!(cursor.escaped_string()?.as_str(), "\n" | "\r\n") {
            unsupported!("LINES TERMINATED BY anything but a line break");
        }
    }
}

fn serde(cursor: &mut Cursor<'_>, layout: &mut TextLayout) -> Result<()> {
    match cursor.string()?.rsplit('.').next().unwrap_or_default() {
        "OpenCSVSerde" => (layout.field, layout.quote) = (b',', Some(b'"')),
        "LazySimpleSerDe" | "ParquetHiveSerDe" | "OrcSerde" | "AvroSerDe" => {}
        other => unsupported!("ROW FORMAT SERDE {other}"),
    }
    let mut changed = Some(layout.clone());
    if cursor.eat("with serdeproperties") {
        properties(cursor)?.iter().try_for_each(|(name, value)| apply_property(name, value, &mut changed))?;
    }
    *layout = changed.unwrap_or_default();
    Ok(())
}

pub fn properties(cursor: &mut Cursor<'_>) -> Result<Vec<(String, String)>> {
    // These are strings in every dialect, whichever quotes they have.
    let text = |item: &mut Cursor<'_>| item.try_identifier().map_or_else(|| item.escaped_string(), Ok);
    cursor.list(|item| {
        let name = text(item)?.to_lowercase();
        item.expect_token(&Token::Eq)?;
        Ok((name, text(item)?))
    })
}

/// A property that has no bearing on reading files is dropped.
pub fn apply_property(name: &str, value: &str, layout: &mut Option<TextLayout>) -> Result<()> {
    let character = || match value.as_bytes() {
        [byte] if !b"\n\r".contains(byte) => Ok::<u8, crate::error::Error>(*byte),
        _ => invalid!("{name} must be a single ASCII character, not {value:?}"),
    };
    match name {
        "skip.header.line.count" => match value.parse() {
            Ok(lines) => layout.get_or_insert_default().header_lines = lines,
            Err(_) => invalid!("{name} must be a whole number, not {value:?}"),
        },
        "skip.footer.line.count" | "serialization.encoding" | "timestamp.formats" => {
            unsupported!("the property {name}")
        }
        "serialization.null.format" => layout.get_or_insert_default().null = value.to_owned(),
        "field.delim" | "separatorchar" => layout.get_or_insert_default().field = character()?,
        "collection.delim" | "colelction.delim" => layout.get_or_insert_default().item = character()?,
        "mapkey.delim" => layout.get_or_insert_default().map_key = character()?,
        "quotechar" => layout.get_or_insert_default().quote = Some(character()?),
        "escape.delim" | "escapechar" => layout.get_or_insert_default().escape = Some(character()?),
        _ => {}
    }
    Ok(())
}

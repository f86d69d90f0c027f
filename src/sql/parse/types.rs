//! Type names, as any of the warehouses writes them.

use sqlparser::tokenizer::Token;

use crate::error::{Error, Result, invalid, unsupported};
use crate::sql::Dialect;
use crate::sql::cursor::Cursor;
use crate::types::{ColumnType, DECIMAL_DIGITS_MAX};

/// Hive's text format has separators for about this many levels.
const NESTING_MAX: usize = 8;

pub fn column_type(cursor: &mut Cursor<'_>) -> Result<ColumnType> {
    nested_type(cursor, 0)
}

fn nested_type(cursor: &mut Cursor<'_>, depth: usize) -> Result<ColumnType> {
    if depth > NESTING_MAX {
        return Err(Error::Limit(format!("types may nest {NESTING_MAX} deep")));
    }
    let Some(word) = cursor.take(|node| node.word()) else { return Err(cursor.expected("a type")) };
    Ok(match word {
        "boolean" | "bool" => ColumnType::Boolean,
        "tinyint" | "byteint" => ColumnType::TinyInt,
        "smallint" | "int2" => ColumnType::SmallInt,
        "integer" | "int" | "int4" | "oid" => ColumnType::Integer,
        "bigint" | "int8" => ColumnType::BigInt,
        "real" if cursor.dialect == Dialect::Teradata => ColumnType::Double,
        "real" | "float4" => ColumnType::Real,
        "float" => match (arguments(cursor)?.as_slice(), cursor.dialect) {
            ([..=24], _) | ([], Dialect::Hive) => ColumnType::Real,
            _ => ColumnType::Double,
        },
        "double" | "float8" => {
            cursor.eat("precision");
            ColumnType::Double
        }
        "decimal" | "dec" | "numeric" | "number" => decimal(word, cursor)?,
        "char" | "character" | "nchar" if cursor.eat("varying") => varchar(cursor)?,
        "char" | "character" | "nchar" => ColumnType::Char(length(cursor)?.unwrap_or(1)),
        "varchar" | "nvarchar" | "varchar2" | "bpchar" => varchar(cursor)?,
        "long" if cursor.eat("varchar") => ColumnType::Text,
        "text" | "string" | "clob" | "name" => {
            cursor.try_group();
            ColumnType::Text
        }
        "date" => ColumnType::Date,
        "timestamptz" => ColumnType::TimestampTz,
        "time" | "timestamp" | "datetime" => {
            arguments(cursor)?;
            let zoned = cursor.eat("with time zone") || cursor.eat("with local time zone");
            cursor.eat("without time zone");
            match (word, zoned) {
                ("time", true) => unsupported!("the type TIME WITH TIME ZONE"),
                ("time", false) => ColumnType::Time,
                (_, true) => ColumnType::TimestampTz,
                (_, false) => ColumnType::Timestamp,
            }
        }
        "array" | "map" | "struct" => {
            cursor.expect_token(&Token::Lt)?;
            let container = container(word, cursor, depth + 1)?;
            cursor.close_angle()?;
            container
        }
        other => unsupported!("the type {}", other.to_uppercase()),
    })
}

fn container(word: &str, cursor: &mut Cursor<'_>, depth: usize) -> Result<ColumnType> {
    if word == "struct" {
        return Ok(ColumnType::Struct(cursor.separated(|member| {
            let name = member.identifier()?;
            member.eat_token(&Token::Colon);
            Ok((name, nested_type(member, depth)?))
        })?));
    }
    let first = Box::new(nested_type(cursor, depth)?);
    if word == "array" {
        return Ok(ColumnType::Array(first));
    }
    if first.is_nested() {
        invalid!("a map's keys cannot be {first}");
    }
    cursor.expect_token(&Token::Comma)?;
    Ok(ColumnType::Map(first, Box::new(nested_type(cursor, depth)?)))
}

fn arguments(cursor: &mut Cursor<'_>) -> Result<Vec<u32>> {
    if cursor.at_group() { cursor.list(|item| item.number("a whole number")) } else { Ok(Vec::new()) }
}

fn length(cursor: &mut Cursor<'_>) -> Result<Option<u32>> {
    match arguments(cursor)?.as_slice() {
        [] => Ok(None),
        [length] if *length > 0 => Ok(Some(*length)),
        _ => invalid!("a text type takes one length, of at least 1"),
    }
}

fn varchar(cursor: &mut Cursor<'_>) -> Result<ColumnType> {
    if cursor.take(|node| node.inside()?.first().filter(|first| first.is("max"))).is_some() {
        return Ok(ColumnType::Text);
    }
    Ok(length(cursor)?.map_or(ColumnType::Text, ColumnType::Varchar))
}

fn decimal(word: &str, cursor: &mut Cursor<'_>) -> Result<ColumnType> {
    let (precision, scale) = match (arguments(cursor)?.as_slice(), cursor.dialect) {
        // Teradata's NUMBER floats; this holds 23 digits before the point and 15 after.
        ([], _) if word == "number" => (38, 15),
        ([], Dialect::Redshift) => (18, 0),
        ([], Dialect::Hive) => (10, 0),
        ([], Dialect::Teradata) => (5, 0),
        (&[precision], _) => (precision, 0),
        (&[precision, scale, ..], _) => (precision, scale),
    };
    if !(1..=DECIMAL_DIGITS_MAX.into()).contains(&precision) || scale > precision {
        invalid!(
            "decimal({precision},{scale}) must have 1 to {DECIMAL_DIGITS_MAX} digits, and no more places than digits"
        );
    }
    Ok(ColumnType::Decimal { precision: precision as u8, scale: scale as u8 })
}

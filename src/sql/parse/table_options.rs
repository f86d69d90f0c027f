//! The clauses that follow a table's columns.

use sqlparser::tokenizer::Token;

use super::column::column;
use super::row_format;
use crate::error::{Result, invalid, unsupported};
use crate::placement::{HashFamily, check_slices};
use crate::sql::cursor::Cursor;
use crate::sql::{Style, TableOptions};

/// Reads clauses for as long as they come.
pub fn table_options(cursor: &mut Cursor<'_>, options: &mut TableOptions) -> Result<()> {
    let mut wants_key = false;
    while redshift(cursor, options, &mut wants_key)? || hive(cursor, options)? || teradata(cursor, options)? {}
    if wants_key && !matches!(options.style, Some(Style::Key(_))) {
        invalid!("DISTSTYLE KEY needs a DISTKEY");
    }
    Ok(())
}

pub fn set_style(options: &mut TableOptions, style: Style) -> Result<()> {
    if options.style.replace(style.clone()).is_some_and(|earlier| earlier != style) {
        invalid!("the table's distribution is given twice; for a key of several columns write DISTKEY (a, b)");
    }
    Ok(())
}

/// Names, or with CREATE TABLE AS the columns' numbers. A direction is physical, and is dropped.
pub fn key_columns(cursor: &mut Cursor<'_>) -> Result<Vec<String>> {
    if !cursor.at_group() {
        return Ok(vec![cursor.identifier()?]);
    }
    cursor.list(|item| {
        let name = item.try_number::<u32>().map_or_else(|| item.identifier(), |number| Ok(number.to_string()))?;
        item.eat("asc|desc");
        Ok(name)
    })
}

pub fn redshift(cursor: &mut Cursor<'_>, options: &mut TableOptions, wants_key: &mut bool) -> Result<bool> {
    let interleaved = cursor.at("interleaved");
    if cursor.eat("diststyle") {
        match [("auto", Style::Auto), ("even", Style::Even), ("all", Style::All)]
            .into_iter()
            .find(|(w, _)| cursor.eat(w))
        {
            Some((_, style)) => set_style(options, style)?,
            None if cursor.eat("key") => *wants_key = true,
            None => return Err(cursor.expected("AUTO, EVEN, KEY or ALL")),
        }
    } else if cursor.eat("distkey") {
        set_style(options, Style::Key(key_columns(cursor)?))?;
    } else if cursor.eat("compound|interleaved sortkey") || cursor.eat("sortkey") {
        let key = if cursor.eat("auto|none") { Vec::new() } else { key_columns(cursor)? };
        if options.sort_key.replace((key, interleaved)).is_some() {
            invalid!("the table's sort key is given twice");
        }
    } else if cursor.rest.get(1).is_some_and(|node| node.inside().is_some()) && cursor.eat("with") {
        own_options(cursor, options)?;
    } else {
        return Ok(cursor.eat("backup yes|no") || cursor.eat("encode auto"));
    }
    Ok(true)
}

/// `(slices = 4, hash = 'hive1')`.
pub fn own_options(cursor: &mut Cursor<'_>, options: &mut TableOptions) -> Result<()> {
    let option = |item: &mut Cursor<'_>| {
        let name = item.identifier()?;
        item.expect_token(&Token::Eq)?;
        match name.as_str() {
            "slices" => options.slices = Some(check_slices(item.number("a count of slices")?)?),
            "hash" => options.hash = Some(item.try_identifier().map_or_else(|| item.string(), Ok)?.parse()?),
            _ => unsupported!("the table option {name} (there are slices and hash)"),
        }
        Ok(())
    };
    cursor.list(option).map(drop)
}

fn hive(cursor: &mut Cursor<'_>, options: &mut TableOptions) -> Result<bool> {
    if cursor.eat("partitioned by") {
        options.partition_columns = cursor.list(|item| column(item, &mut TableOptions::default()))?;
    } else if cursor.eat("clustered by") {
        set_style(options, Style::Key(key_columns(cursor)?))?;
        if cursor.eat("sorted by") {
            options.sort_key = Some((key_columns(cursor)?, false));
        }
        cursor.expect("into")?;
        options.slices = Some(check_slices(cursor.number("a count of buckets")?)?);
        options.hash.get_or_insert(HashFamily::Hive2);
        cursor.expect("buckets")?;
    } else if cursor.eat("row format") {
        row_format::row_format(cursor, options.text_layout.get_or_insert_default())?;
    } else if cursor.eat("tblproperties") {
        for (name, value) in row_format::properties(cursor)? {
            if (name.as_str(), value.as_str()) == ("bucketing_version", "1") {
                options.hash = Some(HashFamily::Hive1);
            }
            row_format::apply_property(&name, &value, &mut options.text_layout)?;
        }
    } else if cursor.eat("skewed by") {
        cursor.group()?;
        cursor.expect("on")?;
        cursor.group()?;
        cursor.eat("stored as directories");
    } else if cursor.eat("stored as inputformat") || cursor.eat("outputformat|comment") {
        cursor.string()?;
    } else if cursor.eat("stored as") {
        cursor.identifier()?;
    } else if cursor.at("location") {
        unsupported!("LOCATION (create the table without it, then LOAD DATA from that folder)");
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn teradata(cursor: &mut Cursor<'_>, options: &mut TableOptions) -> Result<bool> {
    let mut ahead = cursor.clone();
    ahead.eat_token(&Token::Comma);
    let (unique, primary) = (ahead.eat("unique"), ahead.eat("primary"));
    if ahead.eat("index") {
        ahead.try_identifier();
        let key = key_columns(&mut ahead)?;
        options.unique_keys.extend(unique.then(|| key.clone()));
        if primary {
            set_style(options, Style::Key(key))?;
        }
        *cursor = ahead;
    } else if cursor.eat("no primary index") {
        set_style(options, Style::Even)?;
    } else if cursor.eat("partition by") {
        // Teradata's partitioning only orders rows within an AMP.
        cursor.try_identifier();
        cursor.try_group();
    } else {
        return Ok(cursor.eat("on commit preserve rows"));
    }
    Ok(true)
}

/// Passes over `, NO FALLBACK, NO BEFORE JOURNAL` and the like, between a table's name and its columns.
pub fn skip_teradata_preamble(cursor: &mut Cursor<'_>) -> Result<()> {
    const PHYSICAL: &str = "no|fallback|before|after|dual|local|not|log|checksum|default|mergeblockratio|map|freespace|\
        datablocksize|minimum|maximum|blockcompression|with|journal";
    while cursor.eat_token(&Token::Comma) {
        if !cursor.at(PHYSICAL) {
            return cursor.refuse("CREATE TABLE");
        }
        cursor.until(|rest| matches!(rest[0].token(), Token::Comma | Token::LParen) || rest[0].is("as"));
    }
    Ok(())
}

//! Redshift's COPY and Hive's LOAD DATA.

use sqlparser::tokenizer::Token;

use super::table_options::table_options;
use crate::error::{Result, invalid, unsupported};
use crate::ingest::{Format, Header, ReadOptions, S3Login, parse_encoding};
use crate::sql::cursor::Cursor;
use crate::sql::tokens::Node;
use crate::sql::{Load, ObjectName, Statement, TableOptions};
use crate::types::DecimalMark;

const ERRORS_MAX: u64 = 100_000;

fn load(table: ObjectName, locations: Vec<String>) -> Load {
    Load {
        table,
        columns: Vec::new(),
        locations,
        options: None,
        partition: Vec::new(),
        overwrite: false,
        errors_max: 1,
        explicit_ids: false,
        dry_run: false,
        create: None,
        login: S3Login::default(),
    }
}

pub fn load_data(cursor: &mut Cursor<'_>) -> Result<Statement> {
    cursor.expect("data")?;
    cursor.eat("local");
    cursor.expect("inpath")?;
    let (location, overwrite) = (cursor.string()?, cursor.eat("overwrite"));
    cursor.expect("into table")?;
    let (table, partition) = (cursor.object_name()?, super::partition(cursor)?);
    Ok(Statement::Load(Box::new(Load { partition, overwrite, ..load(table, vec![location]) })))
}

pub fn copy(cursor: &mut Cursor<'_>) -> Result<Statement> {
    if cursor.rest.iter().take(7).any(|node| node.is("to")) {
        return super::unload::copy_to(cursor);
    }
    let table = cursor.object_name()?;
    let columns = if cursor.at_group() { cursor.list(Cursor::identifier)? } else { Vec::new() };
    cursor.expect("from")?;
    let locations = if cursor.eat("stdin") { Vec::new() } else { cursor.separated(Cursor::string)? };
    let mut load = Load { columns, ..load(table, locations) };
    let nodes = flat_options(cursor.until(|rest| rest[0].is("create")));
    let (mut rest, mut options) = (Cursor::new(&nodes, cursor.end, cursor.dialect), ReadOptions::default());
    let has = |word| nodes.iter().any(|node| node.is(word));
    if load.locations.is_empty() {
        // What Postgres's clients send.
        (options.delimiter, options.escape) = (Some(b'\t'), Some(b'\\'));
        options.c_escapes = !has("csv");
    }
    if has("auto") && !has("json") {
        options = ReadOptions::detect();
    } else if has("csv") {
        (options.delimiter, options.quote, options.escape) = (Some(b','), Some(b'"'), None);
        options.null = if load.locations.is_empty() { String::new() } else { options.null };
    }
    while !rest.is_done() {
        if !syntax_option(&mut rest, &mut options)?
            && !value_option(&mut rest, &mut options)?
            && !load_option(&mut rest, &mut load)?
        {
            return rest.refuse("COPY");
        }
    }
    if options.delimiter.is_some() && [options.quote, options.escape].contains(&options.delimiter) {
        invalid!("the delimiter cannot also be the quote or the escape");
    }
    if cursor.eat("create") {
        table_options(cursor, load.create.insert(TableOptions::default()))?;
    }
    Ok(Statement::Load(Box::new(Load { options: Some(options), ..load })))
}

/// Postgres's `WITH (FORMAT csv, HEADER)` as Redshift's bare words, less the AS that may follow any of them.
pub fn flat_options(nodes: &[Node]) -> Vec<Node> {
    let flat = nodes.iter().flat_map(|node| node.inside().unwrap_or(std::slice::from_ref(node)));
    flat.filter(|node| *node.token() != Token::Comma && !node.is("with|as|format")).cloned().collect()
}

/// An option's optional TRUE or FALSE.
pub fn switch(cursor: &mut Cursor<'_>) -> bool {
    cursor.eat("true|on") || !cursor.eat("false|off")
}

fn syntax_option(cursor: &mut Cursor<'_>, options: &mut ReadOptions) -> Result<bool> {
    if cursor.eat("parquet") {
        options.format = Format::Parquet;
    } else if cursor.eat("json") {
        if cursor.try_string().is_some_and(|mapping| !mapping.to_lowercase().starts_with("auto")) {
            unsupported!("a JSONPaths file (use JSON 'auto')");
        }
        options.format = Format::JsonLines;
    } else if cursor.eat("delimiter") {
        options.delimiter = Some(cursor.character()?);
    } else if cursor.eat("quote") {
        options.quote = (!cursor.eat("none")).then(|| cursor.character()).transpose()?;
    } else if cursor.eat("removequotes") {
        options.quote = Some(b'"');
    } else if cursor.eat("escape") {
        options.escape = Some(b'\\');
    } else if cursor.eat("ignoreheader") {
        options.skip_lines = cursor.number("a count of lines")?;
    } else if cursor.eat("header") {
        match (switch(cursor), options.format) {
            (true, Format::Detect) => options.header = Header::Present,
            (true, _) => options.skip_lines = 1,
            (false, _) => options.header = Header::Absent,
        }
    } else if cursor.eat("encoding") {
        options.encoding = Some(parse_encoding(&cursor.try_identifier().map_or_else(|| cursor.string(), Ok)?)?);
    } else if cursor.eat("fillrecord") {
        options.fill_short_rows = true;
    } else if cursor.eat("ignoreblanklines") {
        options.skip_blank_lines = true;
    } else {
        // A compressed file is known by its signature.
        return Ok(cursor.eat("auto|csv|text|gzip|zstd|bzip2"));
    }
    Ok(true)
}

fn value_option(cursor: &mut Cursor<'_>, options: &mut ReadOptions) -> Result<bool> {
    if cursor.eat("null") {
        options.null = cursor.escaped_string()?;
    } else if cursor.eat("dateformat") {
        options.spelling.date = cursor.string()?.parse()?;
        if options.format == Format::Detect {
            options.spelling.timestamp = options.spelling.date.clone();
        }
    } else if cursor.eat("timeformat") {
        options.spelling.timestamp = cursor.string()?.parse()?;
    } else if cursor.eat("decimal") {
        options.spelling.decimal_mark = Some(match cursor.character()? {
            b'.' => DecimalMark::Point,
            b',' => DecimalMark::Comma,
            _ => invalid!("the decimal mark is a point or a comma"),
        });
    } else if cursor.eat("emptyasnull") {
        options.empty_is_null = true;
    } else if cursor.eat("blanksasnull") {
        options.blank_is_null = true;
    } else if cursor.eat("trimblanks") {
        options.trim_end = true;
    } else if cursor.eat("truncatecolumns") {
        options.spelling.truncate = true;
    } else {
        // Stored values always round.
        return Ok(cursor.eat("roundec"));
    }
    Ok(true)
}

fn load_option(cursor: &mut Cursor<'_>, load: &mut Load) -> Result<bool> {
    if cursor.eat("maxerror") {
        load.errors_max = cursor.number::<u64>("a count of errors")?.max(1);
        if load.errors_max > ERRORS_MAX {
            invalid!("MAXERROR may be at most {ERRORS_MAX}");
        }
    } else if cursor.eat("explicit_ids") {
        load.explicit_ids = true;
    } else if cursor.eat("noload") {
        load.dry_run = true;
    } else if cursor.eat("compupdate|statupdate") {
        cursor.eat("on|off|true|false|preset");
    } else if cursor.eat("comprows") {
        cursor.number::<u64>("a count of rows")?;
    } else {
        let is_in_s3 = load.locations.iter().any(|location| location.starts_with("s3://"));
        return if is_in_s3 { login_option(cursor, &mut load.login) } else { skip_credentials(cursor) };
    }
    Ok(true)
}

fn login_option(cursor: &mut Cursor<'_>, login: &mut S3Login) -> Result<bool> {
    const ROLE: &str = "taking on a role (give keys, or say IAM_ROLE DEFAULT for skewd's own AWS settings)";
    if cursor.eat("iam_role") {
        if !cursor.eat("default") {
            unsupported!("IAM_ROLE: {ROLE}");
        }
    } else if cursor.eat("credentials") {
        for part in cursor.string()?.split(';').map(str::trim).filter(|part| !part.is_empty()) {
            let (name, value) = part.split_once('=').unwrap_or_default();
            *match name.to_lowercase().as_str() {
                "aws_access_key_id" => &mut login.key_id,
                "aws_secret_access_key" => &mut login.secret,
                "token" => &mut login.token,
                "aws_iam_role" => unsupported!("aws_iam_role: {ROLE}"),
                _ => invalid!("CREDENTIALS takes aws_access_key_id, aws_secret_access_key and token"),
            } = Some(value.into());
        }
    } else {
        let S3Login { key_id, secret, token, region } = login;
        let fields =
            [("access_key_id", key_id), ("secret_access_key", secret), ("session_token", token), ("region", region)];
        let Some((_, field)) = fields.into_iter().find(|(word, _)| cursor.eat(word)) else { return Ok(false) };
        *field = Some(cursor.string()?);
    }
    Ok(true)
}

/// A local file needs none, and they are kept nowhere.
pub fn skip_credentials(cursor: &mut Cursor<'_>) -> Result<bool> {
    let found = cursor.eat("iam_role|credentials|region|access_key_id|secret_access_key|session_token");
    if found && !cursor.eat("default") {
        cursor.string()?;
    }
    Ok(found)
}

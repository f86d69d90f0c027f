//! Redshift's UNLOAD, and the COPY … TO STDOUT that psql's `\copy` sends.

use super::load::{flat_options, skip_credentials, switch};
use crate::error::{Error, Result, unsupported};
use crate::sql::cursor::Cursor;
use crate::sql::tokens::{NESTING_MAX, Node, tokenize};
use crate::sql::{Compression, Query, Source, Statement, Unload, UnloadFormat};
use crate::types::TextLayout;

pub fn unload(cursor: &mut Cursor<'_>) -> Result<Statement> {
    let text = cursor.group()?.string()?;
    let query = tokenize(Source::whole(text.trim_end().trim_end_matches(';')), cursor.dialect, NESTING_MAX)
        .and_then(|(nodes, end)| Query::parse(&nodes, end, cursor.dialect))
        .map_err(|error| {
            if let Error::Syntax { .. } = error { Error::Invalid(format!("in UNLOAD's query: {error}")) } else { error }
        })?;
    cursor.expect("to")?;
    let prefix = Some(cursor.string()?);
    options(cursor, query, prefix, TextLayout { field: b'|', null: String::new(), ..TextLayout::default() })
}

pub fn copy_to(cursor: &mut Cursor<'_>) -> Result<Statement> {
    let source = cursor.until(|rest| rest[0].is("to"));
    let nodes = match source {
        [query] if query.inside().is_some() => source.to_vec(),
        _ => {
            let columns = source.last().and_then(Node::inside);
            let all = [Node::of(sqlparser::tokenizer::Token::Mul)];
            let table = &source[..source.len() - usize::from(columns.is_some())];
            [&[Node::keyword("select")], columns.unwrap_or(&all), &[Node::keyword("from")], table].concat()
        }
    };
    if !cursor.eat("to stdout") {
        unsupported!("COPY TO a file (use UNLOAD)");
    }
    let query = Query::parse(&nodes, cursor.end, cursor.dialect)?;
    options(cursor, query, None, TextLayout { field: b'\t', escape: Some(b'\\'), ..TextLayout::default() })
}

fn options(cursor: &mut Cursor<'_>, query: Query, prefix: Option<String>, layout: TextLayout) -> Result<Statement> {
    let nodes = flat_options(cursor.remainder());
    let mut cursor = Cursor::new(&nodes, cursor.end, cursor.dialect);
    let (format, compression, extension) = (UnloadFormat::Delimited, None, None);
    let mut unload = Unload {
        query,
        prefix,
        format,
        layout,
        header: false,
        compression,
        extension,
        overwrite: false,
        parallel: true,
    };
    if nodes.iter().any(|node| node.is("csv")) {
        unload.layout = TextLayout { field: b',', null: String::new(), ..TextLayout::default() };
    }
    let formats = [
        ("csv", UnloadFormat::Csv),
        ("addquotes", UnloadFormat::Quoted),
        ("json", UnloadFormat::Json),
        ("parquet", UnloadFormat::Parquet),
    ];
    let compressions = [("gzip", Compression::Gzip), ("zstd", Compression::Zstd), ("bzip2", Compression::Bzip2)];
    while !cursor.is_done() {
        if let Some((_, format)) = formats.into_iter().find(|(word, _)| cursor.eat(word)) {
            unload.format = format;
        } else if let Some((_, compression)) = compressions.into_iter().find(|(word, _)| cursor.eat(word)) {
            unload.compression = Some(compression);
        } else if cursor.eat("delimiter") {
            unload.layout.field = cursor.character()?;
        } else if cursor.eat("null") {
            unload.layout.null = cursor.escaped_string()?;
        } else if cursor.eat("escape") {
            unload.layout.escape = Some(b'\\');
        } else if cursor.eat("header") {
            unload.header = switch(&mut cursor);
        } else if cursor.eat("parallel") {
            unload.parallel = switch(&mut cursor);
        } else if cursor.eat("allowoverwrite") {
            unload.overwrite = true;
        } else if cursor.eat("extension") {
            unload.extension = Some(cursor.string()?);
        } else if !skip_credentials(&mut cursor)? && !cursor.eat("text") {
            return cursor.refuse("UNLOAD");
        }
    }
    if unload.format == UnloadFormat::Parquet && unload.compression.is_some() {
        unsupported!("compressing a Parquet file, which is compressed within,");
    }
    Ok(Statement::Unload(Box::new(unload)))
}

//! Finds a statement's kind from its first words, and reads the short ones.

mod alter;
mod column;
mod create;
mod dml;
mod load;
mod row_format;
mod session;
mod table_options;
mod types;
mod unload;

use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::tokens::{NESTING_MAX, Node, nodes_of, tokenize, tokenize_whole};
use super::{Dialect, ObjectName, PartitionSpec, Query, Source, Statement, ast};
use crate::error::{Result, invalid, unsupported};
use crate::types::{Column, ColumnType};

/// Statements of the warehouses that skewd has nothing to carry out with.
const REFUSED: &str = "grant|revoke|merge|comment|call|exec|execute|prepare|declare|fetch|close|lock|unlock|\
    savepoint|release|msck|import|export|add|refresh|cancel|help|give|modify|discard";

/// For a statement that is given none.
pub fn no_parameters(number: usize) -> Result<String> {
    invalid!("there is no parameter ${number}")
}

/// `parameter` gives the SQL, in the `redshift` dialect, for each `$n`. It is bound as one value, never as text.
pub fn parse(
    source: Source<'_>,
    dialect: Dialect,
    depth_max: u32,
    parameter: &mut dyn FnMut(usize) -> Result<String>,
) -> Result<Statement> {
    if let Some(statement) = session::hive_set(source.text, dialect) {
        return Ok(statement);
    }
    let (mut nodes, end) = tokenize(source, dialect, depth_max)?;
    if source.text.contains('$') {
        bind(&mut nodes, parameter)?;
    }
    statement(&mut Cursor::new(&nodes, end, dialect))
}

fn bind(nodes: &mut [Node], parameter: &mut dyn FnMut(usize) -> Result<String>) -> Result<()> {
    for node in nodes {
        if let Node::Group(group) = node {
            bind(&mut group.nodes, parameter)?;
        } else if let Token::Placeholder(name) = node.token()
            && let Ok(number) = name.trim_start_matches('$').parse()
        {
            let mut value = nodes_of(&parameter(number)?)?;
            *node = if value.len() == 1 { value.remove(0) } else { Node::parenthesized(value) };
        }
    }
    Ok(())
}

/// A stored query, whose tokens are spelled as the `redshift` dialect spells them but mean what `dialect` says.
pub fn parse_query(text: &str, dialect: Dialect) -> Result<Query> {
    let (nodes, end) = tokenize_whole(text)?;
    Query::parse(&nodes, end, dialect)
}

/// The expressions of a list, each spelled as [`parse_query`] reads it.
pub fn split_list(text: &str, dialect: Dialect) -> Result<Vec<String>> {
    let (nodes, end) = tokenize(Source::whole(text), dialect, NESTING_MAX)?;
    let item =
        |nodes: &[Node]| super::query::parse_expression(nodes, end, dialect).map(|_| super::tokens::text_of(nodes));
    nodes.split(|node| *node.token() == Token::Comma).map(item).collect()
}

pub fn parse_name(text: &str) -> Result<super::ObjectName> {
    let (nodes, end) = tokenize_whole(text)?;
    let mut cursor = Cursor::new(&nodes, end, Dialect::Redshift);
    let name = cursor.object_name()?;
    if cursor.is_done() { Ok(name) } else { Err(cursor.expected("the end of the name")) }
}

/// Columns as CREATE TABLE lists them.
pub fn parse_columns(text: &str) -> Result<Vec<Column>> {
    let (nodes, end) = tokenize_whole(text)?;
    Cursor::new(&nodes, end, Dialect::Redshift)
        .separated(|item| Ok(Column::new(item.identifier()?, types::column_type(item)?)))
}

/// The column type that a CAST names, if it is one.
pub fn column_type_of(data_type: &ast::DataType, dialect: Dialect) -> Option<ColumnType> {
    let (nodes, end) = tokenize_whole(&data_type.to_string()).ok()?;
    let mut cursor = Cursor::new(&nodes, end, dialect);
    types::column_type(&mut cursor).ok().filter(|_| cursor.is_done())
}

fn statement(cursor: &mut Cursor<'_>) -> Result<Statement> {
    skip_locking(cursor);
    if cursor.at("with|from") && cursor.rest.iter().any(|node| node.is("insert")) {
        return dml::prefixed_inserts(cursor);
    }
    if cursor.at_query() || cursor.at("from") {
        return create::select_into(cursor).unwrap_or_else(|| Ok(Statement::Query(query(cursor)?)));
    }
    let start = cursor.clone();
    let statement = match cursor.next().and_then(Node::word).unwrap_or_default() {
        "explain" => explain(cursor)?,
        "create" => create::create(cursor)?,
        "ct" => create::table(cursor, false, false)?,
        "replace" if cursor.eat("view") => create::view(cursor, true)?,
        "drop" => drop(cursor)?,
        "alter" if cursor.eat("table") => alter::alter_table(cursor)?,
        "rename" if cursor.eat("table") => alter::rename_table(cursor)?,
        "truncate" => {
            cursor.eat("table");
            Statement::Truncate { table: cursor.object_name()?, partition: partition(cursor)? }
        }
        "insert" | "ins" => Statement::Insert(vec![dml::insert(cursor, &[], &[])?]),
        "delete" | "del" => dml::delete(cursor)?,
        "update" | "upd" => dml::update(cursor)?,
        "copy" => load::copy(cursor)?,
        "load" => load::load_data(cursor)?,
        "unload" => unload::unload(cursor)?,
        "vacuum" => vacuum(cursor)?,
        "analyze" | "analyse" => analyze(cursor)?,
        "collect" => collect_statistics(cursor)?,
        "alter" => return cursor.refuse("ALTER"),
        word => match session::statement(word, cursor)? {
            Some(statement) => statement,
            None if start.at(REFUSED) => unsupported!("the statement {}", word.to_uppercase()),
            None => return Err(start.expected("a statement, such as SELECT, CREATE TABLE or COPY")),
        },
    };
    cursor.finish(statement.tag()).map(|()| statement)
}

/// Teradata's `LOCKING … FOR ACCESS`. A reader has a snapshot and never waits, so there is nothing to ask for.
fn skip_locking(cursor: &mut Cursor<'_>) {
    let mut ahead = cursor.clone();
    while ahead.eat("locking|lock") {
        ahead.until(|rest| rest[0].is("access|read"));
        if ahead.eat("access|read") {
            ahead.eat("mode");
            ahead.eat("nowait");
            *cursor = ahead.clone();
        }
    }
}

/// The rest of the statement, as a query.
fn query(cursor: &mut Cursor<'_>) -> Result<Query> {
    Query::parse(cursor.remainder(), cursor.end, cursor.dialect)
}

fn explain(cursor: &mut Cursor<'_>) -> Result<Statement> {
    let (analyze, verbose) = (cursor.eat("analyze"), cursor.eat("verbose|extended"));
    match statement(cursor)? {
        Statement::Query(query) => Ok(Statement::Explain { analyze, verbose, query }),
        other => unsupported!("EXPLAIN of {} (explain its SELECT instead)", other.tag()),
    }
}

fn drop(cursor: &mut Cursor<'_>) -> Result<Statement> {
    let (is_schema, is_view) = (cursor.at("schema|database"), cursor.at("view"));
    if !cursor.eat("table|view|schema|database") {
        return cursor.refuse("DROP");
    }
    let if_exists = cursor.eat("if exists");
    let names = cursor.separated(Cursor::object_name)?;
    let cascade = cursor.at("cascade");
    cursor.eat("cascade|restrict|purge");
    Ok(match is_schema {
        true => Statement::DropSchema { names: names.into_iter().map(|name| name.table).collect(), if_exists, cascade },
        false => Statement::Drop { is_view, names, if_exists, cascade },
    })
}

fn vacuum(cursor: &mut Cursor<'_>) -> Result<Statement> {
    let (sort, reclaim) = (!cursor.eat("delete only"), !cursor.eat("sort only"));
    let reindex = cursor.eat("reindex");
    cursor.eat("full");
    let table = optional_table(cursor, "to|boost")?;
    let mut threshold_percent = if reindex { 100 } else { 95 };
    if cursor.eat("to") {
        let before = cursor.clone();
        let percent = cursor.try_number().filter(|percent| *percent <= 100);
        threshold_percent = percent.ok_or_else(|| before.expected("a whole number from 0 to 100"))?;
        cursor.expect("percent")?;
    }
    cursor.eat("boost");
    Ok(Statement::Vacuum { table, sort, reclaim, threshold_percent })
}

fn optional_table(cursor: &mut Cursor<'_>, unless: &str) -> Result<Option<ObjectName>> {
    (!cursor.is_done() && !cursor.at(unless)).then(|| cursor.object_name()).transpose()
}

/// Statistics cover a whole table, so naming columns or partitions changes nothing.
fn analyze(cursor: &mut Cursor<'_>) -> Result<Statement> {
    if cursor.at("compression") {
        unsupported!("ANALYZE COMPRESSION (each page chooses its own encoding)");
    }
    cursor.eat("verbose|table");
    let table = optional_table(cursor, "predicate|all")?;
    partition(cursor)?;
    cursor.try_group();
    cursor.eat("predicate|all columns");
    if cursor.eat("compute statistics") {
        cursor.remainder();
    }
    Ok(Statement::Analyze { table })
}

fn collect_statistics(cursor: &mut Cursor<'_>) -> Result<Statement> {
    cursor.eat("summary");
    cursor.expect("statistics|stats|stat")?;
    if cursor.rest.iter().any(|node| node.is("on")) {
        cursor.until(|rest| rest[0].is("on"));
        cursor.next();
    }
    let table = cursor.object_name()?;
    cursor.remainder();
    Ok(Statement::Analyze { table: Some(table) })
}

/// `PARTITION (a = 1, b)`, if it comes next.
fn partition(cursor: &mut Cursor<'_>) -> Result<PartitionSpec> {
    if !cursor.eat("partition") {
        return Ok(Vec::new());
    }
    cursor.list(|item| {
        let column = item.identifier()?;
        Ok((column, item.eat_token(&Token::Eq).then(|| constant(item)).transpose()?))
    })
}

/// A string, number, boolean or `DATE '…'`, as text.
fn constant(cursor: &mut Cursor<'_>) -> Result<String> {
    cursor.eat("date|timestamp");
    let boolean = |node: &Node| node.word().filter(|_| node.is("true|false")).map(str::to_owned);
    let text = cursor.try_string().or_else(|| cursor.try_number()).or_else(|| cursor.take(boolean));
    text.ok_or_else(|| cursor.expected("a constant"))
}

//! INSERT, and DELETE and UPDATE as queries over hidden row ids, so that any predicate works.

use sqlparser::tokenizer::Token;

use super::row_format::row_format;
use crate::error::{Result, unsupported};
use crate::sql::cursor::{Cursor, starts_with};
use crate::sql::query::{ROW_ID_MARK, parse_expression};
use crate::sql::tokens::Node;
use crate::sql::{Insert, InsertSource, InsertTarget, ObjectName, Query, Statement};
use crate::types::TextLayout;

/// Hive's `WITH … INSERT …` and `FROM … INSERT … SELECT … INSERT … SELECT …`.
pub fn prefixed_inserts(cursor: &mut Cursor<'_>) -> Result<Statement> {
    let with = cursor.until(|rest| rest[0].is("from|insert"));
    let from = cursor.until(|rest| rest[0].is("insert"));
    let mut inserts = Vec::new();
    while cursor.eat("insert") {
        let nodes = cursor.until(|rest| rest[0].is("insert"));
        inserts.push(insert(&mut Cursor::new(nodes, cursor.end, cursor.dialect), with, from)?);
    }
    Ok(Statement::Insert(inserts))
}

/// What follows INSERT. `with` and `from` are parts of its query that stood before it.
pub fn insert(cursor: &mut Cursor<'_>, with: &[Node], from: &[Node]) -> Result<Insert> {
    let target = target(cursor)?;
    let to_table = matches!(target, InsertTarget::Table { .. });
    let source = if cursor.eat("default values") {
        InsertSource::Values(vec![Vec::new()])
    } else if to_table && (cursor.eat("values") || cursor.at_group() && !cursor.at_query()) {
        InsertSource::Values(cursor.separated(|row| row.list(cell))?)
    } else {
        let ends_select_list = |rest: &[Node]| {
            rest[0].is("where|having|limit")
                || starts_with(rest, "group|order|sort|distribute|cluster by")
                || starts_with(rest, "lateral view")
        };
        let select = cursor.until(ends_select_list);
        InsertSource::Query(Query::parse(
            &[with, select, from, cursor.remainder()].concat(),
            cursor.end,
            cursor.dialect,
        )?)
    };
    cursor.finish("INSERT").map(|()| Insert { target, source })
}

fn target(cursor: &mut Cursor<'_>) -> Result<InsertTarget> {
    if cursor.eat("overwrite local directory") || cursor.eat("overwrite directory") {
        let (path, mut layout) = (cursor.string()?, TextLayout::default());
        if cursor.eat("row format") {
            row_format(cursor, &mut layout)?;
        }
        if cursor.eat("stored as") && !cursor.eat("textfile") {
            unsupported!("a directory STORED AS anything but TEXTFILE (UNLOAD writes Parquet)");
        }
        return Ok(InsertTarget::Directory { path, layout });
    }
    let overwrite = cursor.eat("overwrite");
    cursor.eat("into");
    cursor.eat("table");
    let (table, partition) = (cursor.object_name()?, super::partition(cursor)?);
    if cursor.at("if not exists") {
        unsupported!("IF NOT EXISTS in INSERT");
    }
    // Teradata lets the values follow the table's name directly.
    let has_columns = cursor.at_group() && !cursor.at_query() && cursor.rest.len() > 1;
    let columns = if has_columns { cursor.list(Cursor::identifier)? } else { Vec::new() };
    Ok(InsertTarget::Table { table, columns, partition, overwrite })
}

fn cell(cursor: &mut Cursor<'_>) -> Result<Option<crate::sql::ast::Expr>> {
    if cursor.eat("default") {
        return Ok(None);
    }
    parse_expression(until_comma(cursor, ""), cursor.end, cursor.dialect).map(Some)
}

fn until_comma<'a>(cursor: &mut Cursor<'a>, or_words: &str) -> &'a [Node] {
    let is_clause = |at: usize| cursor.rest[at].is(or_words) && !(at > 0 && cursor.rest[at - 1].is("distinct"));
    let length = (0..cursor.rest.len()).find(|&at| *cursor.rest[at].token() == Token::Comma || is_clause(at));
    cursor.rest.split_off(..length.unwrap_or(cursor.rest.len())).unwrap_or_default()
}

/// The table to change, the nodes that name it in FROM, and the name that qualifies its columns.
fn changed_table<'a>(cursor: &mut Cursor<'a>) -> Result<(ObjectName, &'a [Node], String)> {
    let start = cursor.rest;
    let table = cursor.object_name()?;
    let has_alias = cursor.eat("as") || !cursor.at("set|from|using|where|all");
    let qualifier = has_alias.then(|| cursor.try_identifier()).flatten().unwrap_or_else(|| table.table.clone());
    Ok((table, &start[..start.len() - cursor.rest.len()], qualifier))
}

/// `SELECT row id, items FROM table, others WHERE …`.
fn changed_rows(cursor: &mut Cursor<'_>, items: Vec<Node>, table: &[Node], others: &[Node]) -> Result<Query> {
    if !cursor.is_done() && !cursor.at("where") {
        return cursor.refuse("a statement that changes rows");
    }
    let mut nodes = vec![Node::keyword("select"), Node::name(ROW_ID_MARK), Node::parenthesized(Vec::new())];
    nodes.extend(items.into_iter().chain([Node::keyword("from")]).chain(table.iter().cloned()));
    nodes.extend(others.first().map(|_| Node::of(Token::Comma)).into_iter().chain(others.iter().cloned()));
    let condition = cursor.remainder();
    if let Some((_, condition)) = condition.split_first() {
        // In parentheses, so that no other clause can follow it.
        nodes.extend([Node::keyword("where"), Node::parenthesized(condition.to_vec())]);
    }
    Query::parse(&nodes, cursor.end, cursor.dialect)
}

fn other_tables<'a>(cursor: &mut Cursor<'a>, keyword: &str) -> &'a [Node] {
    if cursor.eat(keyword) { cursor.until(|rest| rest[0].is("set|where")) } else { &[] }
}

pub fn delete(cursor: &mut Cursor<'_>) -> Result<Statement> {
    cursor.eat("from");
    let (table, named, _) = changed_table(cursor)?;
    let others = other_tables(cursor, "using");
    cursor.eat("all");
    Ok(Statement::Delete { table, rows: changed_rows(cursor, Vec::new(), named, others)? })
}

pub fn update(cursor: &mut Cursor<'_>) -> Result<Statement> {
    let (mut table, mut named, qualifier) = changed_table(cursor)?;
    // Teradata puts FROM first, and may name the changed table there and only its alias before.
    let mut others = Vec::new();
    for item in other_tables(cursor, "from").split(|node| *node.token() == Token::Comma).filter(|item| !item.is_empty())
    {
        match changed_table(&mut Cursor::new(item, cursor.end, cursor.dialect)) {
            Ok((listed, nodes, alias)) if alias == qualifier && nodes.len() == item.len() => {
                (table, named) = (listed, item)
            }
            _ => others.extend(others.first().map(|_| Node::of(Token::Comma)).into_iter().chain(item.iter().cloned())),
        }
    }
    cursor.expect("set")?;
    let mut items = Vec::new();
    let columns = cursor.separated(|assignment| {
        let column = assignment.object_name()?.table;
        assignment.expect_token(&Token::Eq)?;
        if assignment.at("default") {
            unsupported!("DEFAULT in UPDATE");
        }
        let value = Node::parenthesized(until_comma(assignment, "from|where").to_vec());
        items.extend([
            Node::of(Token::Comma),
            value,
            Node::keyword("as"),
            Node::name(&format!("\u{1f}{}", items.len())),
        ]);
        Ok(column)
    })?;
    items.extend([Node::of(Token::Comma), Node::name(&qualifier), Node::of(Token::Period), Node::of(Token::Mul)]);
    others.extend_from_slice(other_tables(cursor, "from"));
    Ok(Statement::Update { table, columns, rows: changed_rows(cursor, items, named, &others)? })
}

//! SET, SHOW, DESCRIBE, USE and transactions.

use sqlparser::tokenizer::Token;

use crate::error::{Result, unsupported};
use crate::sql::cursor::Cursor;
use crate::sql::{Dialect, Show, Statement};

/// Hive reads `SET name=value` as plain text, in which the value may be anything at all.
pub fn hive_set(text: &str, dialect: Dialect) -> Option<Statement> {
    let (keyword, rest) = text.split_once(char::is_whitespace)?;
    let (name, value) = rest.split_once('=').filter(|_| keyword.eq_ignore_ascii_case("set"))?;
    let name = name.trim().to_lowercase();
    let is_variable = name.starts_with("hivevar:") || name.starts_with("hiveconf:");
    let is_plain = dialect == Dialect::Hive && crate::sql::Settings::new(dialect).get(&name).is_err();
    (is_variable || is_plain).then(|| Statement::Set { name, value: Some(value.trim().to_owned()) })
}

/// The statement that starts with `word`, if it is one of these.
pub fn statement(word: &str, cursor: &mut Cursor<'_>) -> Result<Option<Statement>> {
    Ok(Some(match word {
        "set" => set(cursor)?,
        "reset" => Statement::Set { name: setting_name(cursor)?, value: None },
        "deallocate" => {
            cursor.eat("prepare");
            Statement::Deallocate((!cursor.eat("all")).then(|| cursor.identifier()).transpose()?)
        }
        "use" | "database" => Statement::Use(cursor.identifier()?),
        "show" => Statement::Show(show(cursor)?),
        "describe" | "desc" => {
            let detailed = cursor.eat("formatted|extended");
            Statement::Show(Show::Columns { table: cursor.object_name()?, detailed })
        }
        "help" if cursor.eat("table") => {
            Statement::Show(Show::Columns { table: cursor.object_name()?, detailed: false })
        }
        "help" if cursor.eat("database") => {
            Statement::Show(Show::Tables { schema: Some(cursor.identifier()?), pattern: None, views_only: false })
        }
        "begin" | "start" | "bt" => {
            cursor.eat("work|transaction");
            Statement::Begin { read_only: transaction_modes(cursor)? }
        }
        "commit" | "end" | "et" | "rollback" | "abort" => {
            cursor.eat("work|transaction");
            if matches!(word, "rollback" | "abort") { Statement::Rollback } else { Statement::Commit }
        }
        _ => return Ok(None),
    }))
}

/// Snapshot isolation gives all that the weaker levels promise. Returns whether READ ONLY is among the modes.
fn transaction_modes(cursor: &mut Cursor<'_>) -> Result<bool> {
    let mut read_only = false;
    loop {
        read_only |= cursor.eat("read only");
        if cursor.at("isolation level serializable") {
            unsupported!("ISOLATION LEVEL SERIALIZABLE (transactions have snapshot isolation)");
        }
        let modes = ["isolation level read committed|uncommitted", "isolation level repeatable read", "read write"];
        if !modes.iter().any(|mode| cursor.eat(mode)) && !cursor.eat_token(&Token::Comma) {
            return Ok(read_only);
        }
    }
}

fn setting_name(cursor: &mut Cursor<'_>) -> Result<String> {
    for (phrase, name) in [("time zone", "timezone"), ("transaction isolation level", "transaction_isolation")] {
        if cursor.eat(phrase) {
            return Ok(name.into());
        }
    }
    let mut name = cursor.identifier()?;
    while let Some(separator) =
        cursor.take(|node| matches!(node.token(), Token::Period | Token::Colon).then(|| node.token()))
    {
        name = format!("{name}{separator}{}", cursor.identifier()?);
    }
    Ok(name)
}

fn set(cursor: &mut Cursor<'_>) -> Result<Statement> {
    if cursor.at("transaction") {
        unsupported!("SET TRANSACTION (give the modes in BEGIN)");
    }
    if cursor.at("local") {
        return cursor.refuse("SET");
    }
    cursor.eat("session");
    let name = (!cursor.is_done()).then(|| setting_name(cursor)).transpose()?;
    let Some(name) = name.clone().filter(|_| !cursor.is_done()) else {
        return Ok(Statement::Show(Show::Setting { name, as_assignment: true }));
    };
    if !cursor.eat_token(&Token::Eq) && !cursor.eat("to") && name != "timezone" {
        return Err(cursor.expected("= or TO"));
    }
    if cursor.eat("default") {
        return Ok(Statement::Set { name, value: None });
    }
    let words = cursor.until(|rest| rest[0].is("for")).iter().map(|node| match node.token() {
        Token::SingleQuotedString(text) => text.clone(),
        Token::Word(word) => word.value.clone(),
        Token::Comma => ", ".into(),
        other => other.to_string(),
    });
    let value = Some(words.collect());
    cursor.eat("for session|transaction");
    Ok(Statement::Set { name, value })
}

fn show(cursor: &mut Cursor<'_>) -> Result<Show> {
    let pattern = |cursor: &mut Cursor<'_>| {
        cursor.eat("like");
        cursor.try_string()
    };
    let views_only = cursor.at("views");
    Ok(if cursor.eat("databases|schemas") {
        Show::Schemas { pattern: pattern(cursor) }
    } else if cursor.eat("tables|views") {
        let named = cursor.eat("from schema") || cursor.eat("in|from");
        let schema = named.then(|| cursor.object_name()).transpose()?.map(|name| name.table);
        Show::Tables { schema, pattern: pattern(cursor), views_only }
    } else if cursor.eat("columns from table") || cursor.eat("columns in|from") {
        Show::Columns { table: cursor.object_name()?, detailed: false }
    } else if cursor.eat("partitions") {
        Show::Partitions(cursor.object_name()?)
    } else if cursor.eat("create table|view") || cursor.eat("table|view") {
        Show::Definition(cursor.object_name()?)
    } else {
        Show::Setting { name: (!cursor.eat("all")).then(|| setting_name(cursor)).transpose()?, as_assignment: false }
    })
}

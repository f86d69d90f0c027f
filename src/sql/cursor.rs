//! Walks a list of nodes. A phrase is words separated by spaces, each of which may list alternatives with `|`.

use std::str::FromStr;

use sqlparser::tokenizer::{Location, Token};

use super::tokens::{Node, syntax_error, unescape};
use super::{Dialect, ObjectName};
use crate::error::{Error, Result, unsupported};
use crate::types::DATABASE;

#[derive(Clone)]
pub struct Cursor<'a> {
    pub rest: &'a [Node],
    pub end: Location,
    pub dialect: Dialect,
    /// A `>>` closes two type parameters; this says that its first half has been used.
    half_closed: bool,
}

/// Whether `nodes` start with the phrase.
pub fn starts_with(nodes: &[Node], phrase: &str) -> bool {
    phrase.split(' ').enumerate().all(|(at, words)| nodes.get(at).is_some_and(|node| node.is(words)))
}

impl<'a> Cursor<'a> {
    pub fn new(rest: &'a [Node], end: Location, dialect: Dialect) -> Self {
        Self { rest, end, dialect, half_closed: false }
    }

    pub fn peek(&self) -> Option<&'a Node> {
        self.rest.first()
    }

    pub fn next(&mut self) -> Option<&'a Node> {
        self.rest.split_off_first()
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn at(&self, phrase: &str) -> bool {
        starts_with(self.rest, phrase)
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            self.rest = &self.rest[phrase.split(' ').count()..];
        }
        found
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(&phrase.replace('|', " or ").to_uppercase())) }
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        self.take(|node| (node.token() == token).then_some(())).is_some()
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.expected(&token.to_string())) }
    }

    pub fn close_angle(&mut self) -> Result<()> {
        if self.peek().is_some_and(|node| *node.token() == Token::ShiftRight) {
            self.half_closed = !self.half_closed;
            self.rest = &self.rest[usize::from(!self.half_closed)..];
            return Ok(());
        }
        self.expect_token(&Token::Gt)
    }

    /// Consumes the next node if `read` accepts it.
    pub fn take<T>(&mut self, read: impl FnOnce(&'a Node) -> Option<T>) -> Option<T> {
        let value = read(self.peek()?)?;
        self.next();
        Some(value)
    }

    /// The nodes before the first place at which `stop` holds.
    pub fn until(&mut self, stop: impl Fn(&[Node]) -> bool) -> &'a [Node] {
        let length = (0..self.rest.len()).find(|&at| stop(&self.rest[at..])).unwrap_or(self.rest.len());
        self.rest.split_off(..length).unwrap_or_default()
    }

    pub fn remainder(&mut self) -> &'a [Node] {
        std::mem::take(&mut self.rest)
    }

    pub fn expected(&self, what: &str) -> Error {
        match self.peek() {
            Some(node) => node.error(format!("expected {what}, found {}", node.token())),
            None => syntax_error(self.end, format!("expected {what}, found the end")),
        }
    }

    /// Refuses, by its name, the clause that comes next.
    pub fn refuse<T>(&self, context: &str) -> Result<T> {
        let words: Vec<&str> = self.rest.iter().map_while(Node::word).take(2).collect();
        if words.is_empty() {
            return Err(self.expected(&format!("a clause of {context}")));
        }
        unsupported!("{} in {context}", words.join(" ").to_uppercase())
    }

    pub fn finish(&self, context: &str) -> Result<()> {
        if self.is_done() { Ok(()) } else { self.refuse(context) }
    }

    pub fn try_identifier(&mut self) -> Option<String> {
        self.take(|node| if let Token::Word(word) = node.token() { Some(word.value.clone()) } else { None })
    }

    pub fn identifier(&mut self) -> Result<String> {
        self.try_identifier().ok_or_else(|| self.expected("a name"))
    }

    /// `table`, `schema.table` or `dev.schema.table`.
    pub fn object_name(&mut self) -> Result<ObjectName> {
        let mut parts = vec![self.identifier()?];
        while self.eat_token(&Token::Period) {
            parts.push(self.identifier()?);
        }
        let (table, schema) = (parts.pop().unwrap_or_default(), parts.pop());
        if !parts.is_empty() && parts != [DATABASE] {
            return Err(Error::NotFound { kind: "database", name: parts.join(".") });
        }
        Ok(ObjectName { schema, table })
    }

    pub fn try_string(&mut self) -> Option<String> {
        self.take(|node| if let Token::SingleQuotedString(text) = node.token() { Some(text.clone()) } else { None })
    }

    pub fn string(&mut self) -> Result<String> {
        self.try_string().ok_or_else(|| self.expected("a quoted string"))
    }

    /// A string in which every dialect reads backslash escapes.
    pub fn escaped_string(&mut self) -> Result<String> {
        let text = self.string()?;
        Ok(if self.dialect == Dialect::Hive { text } else { unescape(&text) })
    }

    /// A delimiter, quote or escape.
    pub fn character(&mut self) -> Result<u8> {
        let before = self.clone();
        match self.escaped_string()?.as_bytes() {
            [byte] if !b"\n\r".contains(byte) => Ok(*byte),
            _ => Err(before.expected("a single ASCII character other than a line break")),
        }
    }

    pub fn try_number<T: FromStr>(&mut self) -> Option<T> {
        let mut ahead = self.clone();
        let sign = if ahead.eat_token(&Token::Minus) { "-" } else { "" };
        let number = ahead.take(|node| match node.token() {
            Token::Number(digits, _) => format!("{sign}{digits}").parse().ok(),
            _ => None,
        })?;
        *self = ahead;
        Some(number)
    }

    pub fn number<T: FromStr>(&mut self, what: &str) -> Result<T> {
        self.try_number().ok_or_else(|| self.expected(what))
    }

    /// A cursor over the parentheses that come next.
    pub fn try_group(&mut self) -> Option<Self> {
        let dialect = self.dialect;
        self.take(|node| match node {
            Node::Group(group) if node.inside().is_some() => {
                Some(Self::new(&group.nodes, group.close.span.start, dialect))
            }
            _ => None,
        })
    }

    pub fn group(&mut self) -> Result<Self> {
        self.try_group().ok_or_else(|| self.expected("("))
    }

    /// One or more items separated by commas.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Items separated by commas, in parentheses.
    pub fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut inner = self.group()?;
        let items = inner.separated(item)?;
        if inner.is_done() { Ok(items) } else { Err(inner.expected(", or )")) }
    }

    pub fn at_group(&self) -> bool {
        self.peek().is_some_and(|node| node.inside().is_some())
    }

    /// Whether a query, perhaps in parentheses, starts here.
    pub fn at_query(&self) -> bool {
        self.at("select|sel|with|values") || self.clone().try_group().is_some_and(|inner| inner.at_query())
    }
}

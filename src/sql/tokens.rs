//! A statement as a tree of tokens, in which whatever stands in brackets is one node.

use sqlparser::dialect as lexical;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Word};

use super::script::has_backslash_escapes;
use super::{Dialect, Source};
use crate::error::{Error, Position, Result};

pub const NESTING_MAX: u32 = 100;
/// Parsing, planning and dropping a tree all recurse, as deep as a chain of operators is long.
const CHAIN_TOKENS_MAX: usize = 4000;
const NAME_BYTES_MAX: usize = 255;

#[derive(Debug, Clone, PartialEq)]
pub enum Node {
    Token(TokenWithSpan),
    Group(Group),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Group {
    pub open: TokenWithSpan,
    pub nodes: Vec<Node>,
    pub close: TokenWithSpan,
}

impl Node {
    pub fn of(token: Token) -> Self {
        Self::Token(TokenWithSpan::wrap(token))
    }

    pub fn keyword(word: &str) -> Self {
        Self::of(Token::make_word(word, None))
    }

    pub fn name(name: &str) -> Self {
        Self::of(Token::Word(Word { value: name.into(), quote_style: Some('"'), keyword: Keyword::NoKeyword }))
    }

    pub fn parenthesized(nodes: Vec<Self>) -> Self {
        Self::Group(Group {
            open: TokenWithSpan::wrap(Token::LParen),
            nodes,
            close: TokenWithSpan::wrap(Token::RParen),
        })
    }

    /// The token, or a group's opening bracket.
    pub fn first(&self) -> &TokenWithSpan {
        match self {
            Self::Token(token) | Self::Group(Group { open: token, .. }) => token,
        }
    }

    pub fn token(&self) -> &Token {
        &self.first().token
    }

    /// An unquoted word, in lower case.
    pub fn word(&self) -> Option<&str> {
        match self.token() {
            Token::Word(Word { value, quote_style: None, .. }) => Some(value),
            _ => None,
        }
    }

    /// Whether this is one of the words, which are separated by `|`.
    pub fn is(&self, words: &str) -> bool {
        self.word().is_some_and(|word| words.split('|').any(|wanted| wanted.eq_ignore_ascii_case(word)))
    }

    /// What stands in the parentheses.
    pub fn inside(&self) -> Option<&[Self]> {
        match self {
            Self::Group(group) if group.open.token == Token::LParen => Some(&group.nodes),
            _ => None,
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        syntax_error(self.first().span.start, message)
    }
}

pub fn syntax_error(at: Location, message: impl Into<String>) -> Error {
    Error::Syntax { message: message.into(), at: Position { line: at.line.max(1), column: at.column.max(1) } }
}

/// Only what the tokenizer asks of a dialect.
#[derive(Debug)]
struct Lexicon {
    double_quoted_names: bool,
    backslashes: bool,
}

impl lexical::Dialect for Lexicon {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || matches!(character, '_' | '#')
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '#' | '$')
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`' || character == '"' && self.double_quoted_names
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.backslashes
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }
}

/// The statement's nodes and its end. Names are folded to lower case, quoted or not, as all three warehouses do.
pub fn tokenize(source: Source<'_>, dialect: Dialect, depth_max: u32) -> Result<(Vec<Node>, Location)> {
    let shift = |at: Location| Location {
        line: at.line + source.start.line - 1,
        column: at.column + if at.line == 1 { source.start.column - 1 } else { 0 },
    };
    let lexicon = Lexicon {
        double_quoted_names: dialect != Dialect::Hive,
        backslashes: has_backslash_escapes(source.text, dialect),
    };
    let tokens = Tokenizer::new(&lexicon, source.text).with_unescape(false).tokenize_with_location();
    let tokens = tokens.map_err(|error| syntax_error(shift(error.location), error.message.to_lowercase()))?;
    let (mut open, mut nodes, mut end) =
        (Vec::<(TokenWithSpan, Vec<Node>)>::new(), Vec::new(), shift(Location::new(1, 1)));
    for TokenWithSpan { token, span } in tokens {
        if matches!(token, Token::Whitespace(_)) {
            continue;
        }
        let span = Span::new(shift(span.start), shift(span.end));
        let token = TokenWithSpan { token: normalize(token, span.start, lexicon.backslashes)?, span };
        end = span.end;
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace if open.len() == depth_max as usize => {
                return Err(Error::Limit(format!(
                    "brackets may nest {depth_max} deep, by [limits] depth; simplify the statement"
                )));
            }
            Token::LParen | Token::LBracket | Token::LBrace => open.push((token, std::mem::take(&mut nodes))),
            Token::RParen | Token::RBracket | Token::RBrace => {
                let (open, outer) =
                    open.pop().ok_or_else(|| syntax_error(span.start, format!("this {token} closes nothing")))?;
                let inner = std::mem::replace(&mut nodes, outer);
                nodes.push(Node::Group(Group { open, nodes: inner, close: token }));
            }
            _ => nodes.push(Node::Token(token)),
        }
    }
    if let Some((token, _)) = open.pop() {
        return Err(syntax_error(token.span.start, format!("this {token} is never closed")));
    }
    if longest_chain(&nodes) > CHAIN_TOKENS_MAX {
        let advice = "use IN (…) for many alternatives, or a table";
        return Err(Error::Limit(format!("an expression may chain {CHAIN_TOKENS_MAX} terms and operators; {advice}")));
    }
    Ok((nodes, end))
}

/// A bound on the depth of the tree that the nodes parse to.
fn longest_chain(nodes: &[Node]) -> usize {
    const SET_OPERATOR_WEIGHT: usize = 4;
    let inner = |node: &Node| if let Node::Group(group) = node { longest_chain(&group.nodes) } else { 0 };
    let is_break = |node: &Node| *node.token() == Token::Comma || node.is("when|select");
    let chain = |part: &[Node]| part.len() + part.iter().map(inner).max().unwrap_or(0);
    let branches = nodes.iter().filter(|node| node.is("union|intersect|except|minus|join")).count();
    nodes.split(is_break).map(chain).max().unwrap_or(0) + branches * SET_OPERATOR_WEIGHT
}

fn normalize(token: Token, at: Location, backslashes: bool) -> Result<Token> {
    Ok(match token {
        Token::Word(Word { value, quote_style, keyword }) => {
            let value =
                quote_style.map_or_else(|| value.to_lowercase(), |quote| unquote(&value, quote, false).to_lowercase());
            // Our own marks start with a control character, so none can be typed.
            if value.is_empty() || value.len() > NAME_BYTES_MAX || value.contains(char::is_control) {
                return Err(syntax_error(
                    at,
                    format!("a name has 1 to {NAME_BYTES_MAX} bytes, and no control characters"),
                ));
            }
            Token::Word(Word { value, quote_style: quote_style.map(|_| '"'), keyword })
        }
        Token::SingleQuotedString(raw) => Token::SingleQuotedString(unquote(&raw, '\'', backslashes)),
        Token::DoubleQuotedString(raw) => Token::SingleQuotedString(unquote(&raw, '"', backslashes)),
        Token::NationalStringLiteral(raw) => Token::SingleQuotedString(unquote(&raw, '\'', false)),
        Token::EscapedStringLiteral(text) => Token::SingleQuotedString(text),
        Token::DollarQuotedString(quoted) => Token::SingleQuotedString(quoted.value),
        Token::Number(digits, _long_suffix) => Token::Number(digits, false),
        Token::DoubleEq => Token::Eq,
        Token::Char('‘' | '’' | '“' | '”') => {
            return Err(syntax_error(at, "this is a typographic quote; use a plain ' or \""));
        }
        other => other,
    })
}

fn unquote(raw: &str, quote: char, backslashes: bool) -> String {
    let (mut text, mut rest) = (String::with_capacity(raw.len()), raw);
    while let Some(at) = rest.find(|c| c == quote || backslashes && c == '\\') {
        text.push_str(&rest[..at]);
        let (character, length) = if rest[at..].starts_with(quote) { (quote, 2) } else { escape(&rest[at..]) };
        text.push(character);
        rest = rest.get(at + length..).unwrap_or_default();
    }
    text + rest
}

/// Reads the backslash escapes of an option's value, such as `'\t'`. An unknown one, such as `\N`, stays as typed.
pub fn unescape(text: &str) -> String {
    unquote(text, '\0', true)
}

/// What the escape at the start of `text` stands for, and its length.
fn escape(text: &str) -> (char, usize) {
    let coded = |digits: std::ops::Range<usize>, radix| {
        let code = u32::from_str_radix(text.get(digits.clone())?, radix).ok()?;
        Some((char::from_u32(code)?, digits.end))
    };
    match text[1..].chars().next() {
        Some('t') => ('\t', 2),
        Some('n') => ('\n', 2),
        Some('r') => ('\r', 2),
        Some(digit @ '0'..='3') => coded(1..4, 8).unwrap_or(if digit == '0' { ('\0', 2) } else { ('\\', 1) }),
        Some('u') => coded(2..6, 16).unwrap_or(('\\', 1)),
        Some(itself @ ('\\' | '\'' | '"' | ';')) => (itself, 2),
        _ => ('\\', 1),
    }
}

/// Text in the `redshift` dialect that is no part of a script.
pub fn tokenize_whole(text: &str) -> Result<(Vec<Node>, Location)> {
    tokenize(Source::whole(text), Dialect::Redshift, NESTING_MAX)
}

/// Our own SQL as nodes.
pub fn nodes_of(sql: &str) -> Result<Vec<Node>> {
    Ok(tokenize_whole(sql)?.0)
}

fn flatten(nodes: Vec<Node>, tokens: &mut Vec<TokenWithSpan>) {
    for node in nodes {
        match node {
            Node::Token(token) => tokens.push(token),
            Node::Group(Group { open, nodes, close }) => {
                tokens.push(open);
                flatten(nodes, tokens);
                tokens.push(close);
            }
        }
    }
}

/// The nodes as text that reads back the same in the `redshift` dialect.
pub fn text_of(nodes: &[Node]) -> String {
    let mut tokens = Vec::new();
    flatten(nodes.to_vec(), &mut tokens);
    let (mut text, mut previous) = (String::new(), Token::LParen);
    for TokenWithSpan { token, .. } in tokens {
        let tight = matches!(previous, Token::LParen | Token::Period | Token::DoubleColon)
            || matches!(token, Token::RParen | Token::Period | Token::Comma | Token::DoubleColon);
        text.push_str(if tight { "" } else { " " });
        match &token {
            Token::SingleQuotedString(value) => text.push_str(&crate::types::quote_literal(value)),
            Token::Word(word) if word.quote_style.is_some() => {
                text.push_str(&format!("\"{}\"", word.value.replace('"', "\"\"")))
            }
            other => text.push_str(&other.to_string()),
        }
        previous = token;
    }
    text
}

/// Hands nodes to sqlparser, which must use them all. `end` is blamed if they end too soon.
pub fn parse_all<T>(
    nodes: Vec<Node>,
    end: Location,
    parse: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T> {
    let mut tokens = Vec::new();
    flatten(nodes, &mut tokens);
    let mut parser = Parser::new(&super::grammar::Grammar)
        .with_recursion_limit(4 * NESTING_MAX as usize)
        .with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser).map_err(|error| match error {
        ParserError::RecursionLimitExceeded => Error::Limit("the statement nests too deeply; simplify it".into()),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
            // sqlparser gives the place only as the end of its message.
            let (what, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
            let place = place
                .split_once(", Column: ")
                .and_then(|(line, column)| Some(Location::new(line.parse().ok()?, column.parse().ok()?)));
            syntax_error(
                place.unwrap_or(end),
                what.replace("Expected:", "expected").replace("found: EOF", "found the end").replace("found:", "found"),
            )
        }
    })?;
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(parsed),
        TokenWithSpan { token, span } => Err(syntax_error(
            if span.start.line == 0 { end } else { span.start },
            format!("{token} was not expected here"),
        )),
    }
}

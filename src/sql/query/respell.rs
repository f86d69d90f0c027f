//! Spellings that mean something standard, replaced token for token.

use sqlparser::tokenizer::Token;

use crate::sql::cursor::starts_with;
use crate::sql::tokens::Node;

/// Respells one level of nodes.
pub fn respell(nodes: Vec<Node>) -> Vec<Node> {
    let mut respelled = Vec::<Node>::with_capacity(nodes.len());
    let mut rest = nodes.into_iter();
    while let Some(mut node) = rest.next() {
        let previous = respelled.last();
        let follows = |words: &str| previous.is_some_and(|previous| previous.is(words));
        let following = rest.as_slice().first();
        let next = following.map(Node::token);
        let is_infix = previous.is_some_and(ends_operand) && next.is_some_and(|next| *next != Token::Comma);
        match (node.word(), node.token()) {
            (Some("sel"), _)
                if previous.is_none_or(|last| last.inside().is_some())
                    || follows("union|all|intersect|except|minus") =>
            {
                let is_name = matches!(next, None | Some(Token::Comma | Token::Period | Token::RParen | Token::Eq));
                node = if is_name { node } else { Node::keyword("select") };
            }
            (Some("mod"), _) if is_infix && !following.is_some_and(|next| next.is("from")) => {
                node = Node::of(Token::Mod)
            }
            // psql writes every operator, type and collation of its catalog queries in full.
            (Some("operator"), _) if let Some([.., operator]) = following.and_then(Node::inside) => {
                node = operator.clone();
                rest.next();
            }
            (Some("pg_catalog"), _) if previous.is_some_and(|last| *last.token() == Token::DoubleColon) => {
                rest.next();
                continue;
            }
            (Some("collate"), _)
                if starts_with(rest.as_slice(), "pg_catalog")
                    && rest.as_slice().get(2).is_some_and(|name| name.is("default")) =>
            {
                rest.nth(2);
                continue;
            }
            // Hive's suffixes for the type of a number: `1Y`, `2S`, `1.5BD`.
            (Some("y" | "s" | "bd"), _)
                if previous.is_some_and(|last| {
                    matches!(last.token(), Token::Number(..)) && last.first().span.end == node.first().span.start
                }) =>
            {
                continue;
            }
            (Some("eq" | "ne" | "lt" | "le" | "gt" | "ge"), _)
                if is_infix
                    && following.is_some_and(|next| {
                        matches!(next.token(), Token::Number(..) | Token::SingleQuotedString(_))
                    }) =>
            {
                node = Node::of(match node.word() {
                    Some("eq") => Token::Eq,
                    Some("ne") => Token::Neq,
                    Some("lt") => Token::Lt,
                    Some("le") => Token::LtEq,
                    Some("gt") => Token::Gt,
                    _ => Token::GtEq,
                });
            }
            (Some("approximate"), _) if following.is_some_and(|next| next.is("count|percentile_disc")) => continue,
            (Some("as"), _) if let Some(Token::SingleQuotedString(label)) = next => {
                let label = Node::name(&label.to_lowercase().replace(char::is_control, " "));
                rest.next();
                respelled.push(std::mem::replace(&mut node, label));
            }
            (_, Token::Caret) if next == Some(&Token::Eq) => {
                rest.next();
                node = Node::of(Token::Neq);
            }
            // Teradata's `(TITLE '…')` and `(FORMAT '…')` after a value only change how its own client prints it.
            (_, Token::LParen) if is_display_phrase(&node) => continue,
            (_, Token::LParen) if follows("over") => respell_window(&mut node),
            _ => {}
        }
        respelled.push(node);
    }
    respelled
}

fn ends_operand(node: &Node) -> bool {
    matches!(node.token(), Token::Word(_) | Token::Number(..) | Token::LParen)
        && !node.is("select|where|and|or|not|by|on|when|then|else|as|having|distinct|qualify|between|case|set")
}

fn is_display_phrase(node: &Node) -> bool {
    matches!(node.inside(), Some([word, text, ..]) if word.is("title|format") && matches!(text.token(), Token::SingleQuotedString(_)))
}

/// Hive lets a window say DISTRIBUTE BY and SORT BY.
fn respell_window(window: &mut Node) {
    let Node::Group(group) = window else { return };
    for at in 0..group.nodes.len() {
        for (hives, standard) in [("distribute by", "partition"), ("sort by", "order")] {
            if starts_with(&group.nodes[at..], hives) {
                group.nodes[at] = Node::keyword(standard);
            }
        }
    }
}

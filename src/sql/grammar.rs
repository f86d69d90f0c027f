//! The grammar that sqlparser reads queries by: its generic one, with the warehouses' operator precedence.

use std::any::TypeId;

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword::{DISTINCT, FROM, IS, NOT};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

#[derive(Debug)]
pub struct Grammar;

macro_rules! accept {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    fn get_next_precedence(&self, parser: &Parser<'_>) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            // The generic grammar binds this as tightly as `*`, and so reads `'a' || n % 2` as `('a' || n) % 2`.
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus) - 1)),
            Token::Caret => Some(Ok(self.prec_value(Precedence::MulDivModOp) + 1)),
            _ => None,
        }
    }

    /// The generic grammar reads `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`.
    fn parse_infix(&self, parser: &mut Parser<'_>, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let test = match () {
            () if parser.parse_keywords(&[IS, DISTINCT, FROM]) => Expr::IsDistinctFrom,
            () if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) => Expr::IsNotDistinctFrom,
            () => return None,
        };
        Some(parser.parse_subexpr(precedence).map(|right| test(Box::new(left.clone()), Box::new(right))))
    }

    accept! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim supports_connect_by supports_dictionary_syntax
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_group_by_with_modifier supports_left_associative_joins_without_parens supports_limit_comma
        supports_parens_around_table_factor supports_pipe_operator supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_replace supports_struct_literal
        supports_values_as_table_factor supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}

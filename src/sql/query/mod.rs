//! Queries. sqlparser and DataFusion do the standard part; this turns the warehouses' clauses into things they carry.
//!
//! SAMPLE, TOP, TABLESAMPLE and Hive's reducer clauses are lifted out of each SELECT's tokens and put back as items of
//! its ORDER BY: first a mark that describes them, then their expressions. DataFusion thus resolves aliases, ordinals
//! and aggregates in those expressions, and the engine replaces the marked sort with the real operators.

mod clauses;
mod functions;
mod lift;
mod names;
mod patterns;
mod plain;
mod respell;
mod rewrite;
mod subqueries;
mod using;

use std::borrow::Cow;
use std::ops::ControlFlow;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Location;

pub use self::clauses::{Clauses, Sample, SampleSize, TableSample, Top};
pub use self::names::display_name;
pub use self::plain::{Groups, Pick, Plain, Work};
use super::tokens::{Node, parse_all};
use super::{Dialect, ast};
use crate::error::Result;

/// Functions that only the statement layer can name. The engine gives them their meaning.
pub const CLAUSES_MARK: &str = "\u{1f}clauses";
pub const SAMPLE_ID_MARK: &str = "\u{1f}sample_id";
pub const ROW_ID_MARK: &str = "\u{1f}row_id";
pub const LATERAL_MARK: &str = "\u{1f}lateral";
/// The alias of a subquery whose rows are counted to decide an IN or an EXISTS.
pub const COUNTED_MARK: &str = "\u{1f}counted";
pub const CAST_MARK: &str = "\u{1f}cast";
pub const SUM_INPUT_MARK: &str = "\u{1f}sum_input";
pub const SUM_OUTPUT_MARK: &str = "\u{1f}sum_output";

#[derive(Debug, Clone)]
pub struct Query {
    pub ast: Box<ast::Query>,
    /// It says TOP, which starts at a random slice where LIMIT starts at the first.
    pub has_top: bool,
    /// It may have a join with USING or NATURAL.
    merges_keys: bool,
}

impl Query {
    pub(super) fn parse(nodes: &[Node], end: Location, dialect: Dialect) -> Result<Self> {
        let mut lifter = lift::Lifter::new(dialect, end);
        let mut ast = parse_all(lifter.lift(nodes.to_vec())?, end, |parser| parser.parse_query())?;
        rewrite::rewrite(&mut ast, dialect)?;
        Ok(Self { ast, has_top: lifter.has_top, merges_keys: mentions(nodes, "using|natural") })
    }

    /// `SELECT` of expressions that have been through [`parse_expression`].
    pub fn of_expressions(expressions: impl IntoIterator<Item = ast::Expr>) -> Result<Self> {
        let mut query = super::parse_query("SELECT 1", Dialect::Redshift)?;
        if let ast::SetExpr::Select(select) = query.ast.body.as_mut() {
            let item = |(at, expr)| ast::SelectItem::ExprWithAlias { expr, alias: ast::Ident::new(format!("c{at}")) };
            select.projection = expressions.into_iter().enumerate().map(item).collect();
        }
        Ok(query)
    }

    /// The query with ON in place of USING and NATURAL. `columns_of` gives the qualified names of a query's columns.
    pub fn with_joins_spelled_out(&self, columns_of: using::ColumnsOf<'_>) -> Result<Cow<'_, Self>> {
        let mut query = Cow::Borrowed(self);
        if self.merges_keys {
            using::spell_out(&mut query.to_mut().ast, columns_of)?;
        }
        Ok(query)
    }

    /// Whether the query has this name in double quotes.
    pub fn quotes(&self, name: &str) -> bool {
        self.has(|expr| matches!(expr, ast::Expr::Identifier(used) if used.quote_style.is_some() && used.value == name))
    }

    pub fn is_random(&self) -> bool {
        self.has(
            |expr| matches!(expr, ast::Expr::Function(call) if matches!(names::function_name(call), "random" | "uuid")),
        )
    }

    fn has(&self, is_it: impl Fn(&ast::Expr) -> bool) -> bool {
        ast::visit_expressions(
            &self.ast,
            |expr| if is_it(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
        )
        .is_break()
    }

    /// Puts the expression of a select list's alias wherever that SELECT uses `name` before the alias takes effect.
    /// Returns whether there was such a use.
    pub fn inline_alias(&mut self, name: &str) -> bool {
        names::inline_alias(&mut self.ast, name)
    }
}

fn mentions(nodes: &[Node], words: &str) -> bool {
    nodes.iter().any(|node| node.is(words) || node.inside().is_some_and(|inside| mentions(inside, words)))
}

pub(super) fn parse_expression(nodes: &[Node], end: Location, dialect: Dialect) -> Result<ast::Expr> {
    let lifted = lift::Lifter::new(dialect, end).lift(nodes.to_vec())?;
    let mut expression = parse_all(lifted, end, |parser: &mut Parser<'_>| parser.parse_expr())?;
    rewrite::rewrite(&mut expression, dialect)?;
    Ok(expression)
}

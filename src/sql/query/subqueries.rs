//! IN and EXISTS where DataFusion cannot run them, or would take an unknown for false, written with counts.

use std::ops::ControlFlow;

use super::COUNTED_MARK;
use super::functions::fill;
use super::names::function_name;
use crate::error::{Error, Result};
use crate::sql::ast::*;

/// In these, each `(SELECT 1)` stands for the subquery.
const EXISTS: &str = "(SELECT count(*) FROM (SELECT 1) AS listed) > 0";
const IS_IN: &str = "CASE WHEN (SELECT count(*) FROM (SELECT 1) AS listed (v) WHERE listed_value = $1) > 0 THEN true
    WHEN (SELECT count(*) FROM (SELECT 1) AS listed (v)) = 0 THEN false
    WHEN $1 IS NOT NULL AND (SELECT count(*) FROM (SELECT 1) AS listed (v) WHERE listed_value IS NULL) = 0 THEN false END";
const LISTED_VALUE: &str = "\u{1f}listed";
const AGGREGATES: &str =
    "count sum avg min max median array_agg string_agg bool_ bit_ stddev var_ corr covar_ regr_ percentile_ approx_";

pub fn rewrite(select: &mut Select) -> Result<()> {
    own_expressions(&mut select.projection, by_counting)?;
    select.selection.iter_mut().chain(&mut select.having).try_for_each(|filter| condition(filter, true))
}

/// An aggregate with no GROUP BY gives a row even for no input, which DataFusion's semi-join would miss.
pub fn of_one_row(expr: &Expr) -> Result<Option<Expr>> {
    let (value, query, negated) = match expr {
        Expr::Exists { subquery, negated } => (None, subquery, negated),
        Expr::InSubquery { expr, subquery, negated } => (Some(&**expr), subquery, negated),
        _ => return Ok(None),
    };
    let mut test = query.clone();
    let SetExpr::Select(select) = test.body.as_mut() else { return Ok(None) };
    let mut aggregates = select.having.is_some();
    own_expressions(&mut select.projection, |part| {
        aggregates |= matches!(part, Expr::Function(call) if call.over.is_none() && is_aggregate(function_name(call)));
        Ok(())
    })?;
    if !aggregates
        || select.group_by != GroupByExpr::Expressions(Vec::new(), Vec::new())
        || query.limit_clause.is_some()
    {
        return Ok(None);
    }
    super::functions::check_repeatable(expr)?;
    let mut holds = Expr::value(Value::Boolean(true));
    if let Some(having) = select.having.take() {
        select.projection =
            vec![SelectItem::UnnamedExpr(fill("CASE WHEN count(*) >= 0 AND $1 THEN true ELSE false END", &[&having])?)];
        holds = Expr::Subquery(test);
    }
    if let Some(value) = value {
        holds = fill("$1 AND $2 = $3", &[&holds, value, &Expr::Subquery(query.clone())])?;
    }
    fill(if *negated { "NOT $1" } else { "$1" }, &[&holds]).map(Some)
}

fn is_aggregate(name: &str) -> bool {
    AGGREGATES.split(' ').any(|known| {
        name == known || (known.ends_with('_') || known == "stddev") && name.starts_with(known) && name != "bit_length"
    })
}

/// `is_required` says that only ANDs lie between the condition and its WHERE.
fn condition(expr: &mut Expr, is_required: bool) -> Result<()> {
    match expr {
        Expr::Nested(inner) => condition(inner, is_required),
        Expr::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } => {
            let is_required = is_required && *op == BinaryOperator::And;
            condition(left, is_required).and_then(|()| condition(right, is_required))
        }
        Expr::Exists { .. } => Ok(()),
        Expr::InSubquery { negated: false, .. } => Ok(()),
        // DataFusion's anti-join looks for a NULL only if it has a column to join on.
        Expr::InSubquery { expr: value, .. } if is_required && names_a_column(value) => Ok(()),
        _ => own_expressions(expr, by_counting),
    }
}

pub fn names_a_column(value: &Expr) -> bool {
    let found = visit_expressions(value, |part| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

fn by_counting(expr: &mut Expr) -> Result<()> {
    // DataFusion loses a correlation that lies inside a derived table, so a plain SELECT is counted in place.
    if let Expr::Exists { subquery, negated } = expr
        && let Some(select) = plain_select(subquery)
    {
        select.projection = vec![SelectItem::UnnamedExpr(fill("count(*)", &[])?)];
        *expr = fill(if *negated { "$1 = 0" } else { "$1 > 0" }, &[&Expr::Subquery(subquery.clone())])?;
    }
    if matches!(expr, Expr::Exists { .. } | Expr::InSubquery { .. }) {
        super::functions::check_repeatable(expr)?;
    }
    let (template, value, query, negated) = match expr {
        Expr::Exists { subquery, negated } => (EXISTS, None, subquery, *negated),
        Expr::InSubquery { expr, subquery, negated } => (IS_IN, Some(&**expr), subquery, *negated),
        _ => return Ok(()),
    };

    let mut counted = fill(template, &[])?;
    let _ = VisitMut::visit(&mut counted, &mut Filler { query, value });
    *expr = if negated { fill("NOT $1", &[&counted])? } else { counted };
    Ok(())
}

/// The query's SELECT, if it gives a row for each that passes its WHERE.
fn plain_select(query: &mut Query) -> Option<&mut Select> {
    let SetExpr::Select(select) = query.body.as_mut() else { return None };
    let calls = visit_expressions(&select.projection, |part| {
        if let Expr::Function(_) = part { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let is_grouped = select.group_by != GroupByExpr::Expressions(Vec::new(), Vec::new()) || select.having.is_some();
    (calls.is_continue()
        && !is_grouped
        && select.qualify.is_none()
        && query.limit_clause.is_none()
        && query.order_by.is_none())
    .then_some(select)
}

/// Works upwards, so that it never walks into what it has put in.
struct Filler<'a> {
    query: &'a Query,
    value: Option<&'a Expr>,
}

impl VisitorMut for Filler<'_> {
    type Break = ();

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Derived { subquery, alias: Some(alias), .. } = factor {
            **subquery = self.query.clone();
            alias.name = Ident::with_quote('"', COUNTED_MARK);
            alias.columns.iter_mut().for_each(|column| column.name = Ident::with_quote('"', LISTED_VALUE));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match (&mut *expr, self.value) {
            (Expr::Identifier(name), _) => *name = Ident::with_quote('"', LISTED_VALUE),
            (Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }), Some(value)) => *expr = value.clone(),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Calls `change` on each expression of `tree` that is not inside a subquery, innermost first.
pub fn own_expressions(tree: &mut impl VisitMut, change: impl FnMut(&mut Expr) -> Result<()>) -> Result<()> {
    struct Own<F>(usize, F);
    impl<F: FnMut(&mut Expr) -> Result<()>> VisitorMut for Own<F> {
        type Break = Error;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
            self.0 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
            self.0 -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
            super::rewrite::flow(if self.0 == 0 { self.1(expr) } else { Ok(()) })
        }
    }
    tree.visit(&mut Own(0, change)).break_value().map_or(Ok(()), Err)
}

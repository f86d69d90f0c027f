//! Expressions whose meaning the simplifier would change.

use std::sync::Arc;

use arrow::compute::kernels::{boolean, cmp, numeric};
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::expr::{InList, InSubquery};
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, Operator, cast, lit};
use datafusion::scalar::ScalarValue;

use super::zeros::merge_zeros;
use crate::engine::functions::{Function, opaque, opaque_with};

/// An expression that means the same as `expr`, whose parts have been through here already.
pub fn guarded(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    use Operator::*;
    merge_zeros(&mut expr, schema)?;
    match &mut expr {
        // Two lists on one value are merged as if items that are spelled differently were unequal, and none were NULL.
        // A list also takes any CASE among its items for a constant.
        Expr::InList(InList { expr: value, list, negated }) if !list.iter().all(is_known_value) => {
            if value.is_volatile() {
                return Ok(opaque(expr));
            }
            let (known, unknown): (Vec<_>, Vec<_>) = std::mem::take(list).into_iter().partition(is_known_value);
            let listed = (!known.is_empty()).then(|| value.clone().in_list(known, false));
            let tests = listed.into_iter().chain(unknown.into_iter().map(|item| Expr::eq(*value.clone(), item)));
            let is_in = disjunction(tests)
                .map(|any| if let Expr::BinaryExpr(BinaryExpr { op: Or, .. }) = any { opaque(any) } else { any });
            return Ok(is_in.map(|is_in| if *negated { !is_in } else { is_in }).unwrap_or_default());
        }
        // And where no item is left, the result is a constant, even for a value that is NULL.
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (And | Or), right })
            if (*op == And || matches!(**right, Expr::Not(_) | Expr::InList(InList { negated: true, .. })))
                && listed_value(right).is_some_and(|value| listed_value(left) == Some(value)) =>
        {
            **right = opaque(std::mem::take(right));
        }
        // The anti-join would stop looking for a NULL if its key were simplified to a constant.
        Expr::InSubquery(InSubquery { expr: value, negated: true, .. }) if value.try_as_col().is_none() => {
            let column = value.column_refs().into_iter().min().cloned().map(Expr::Column);
            **value = opaque_with(std::mem::take(value), column);
        }
        // The remainder by 1 would be 0, even of a decimal.
        Expr::BinaryExpr(BinaryExpr { left, op: Modulo, .. }) if left.get_type(schema)?.is_decimal() => {
            **left = opaque(std::mem::take(left));
        }
        // It is NULL if it has no row, even where its column cannot be.
        Expr::ScalarSubquery(query) if !query.subquery.schema().field(0).is_nullable() => return Ok(opaque(expr)),
        Expr::BinaryExpr(BinaryExpr { op: RegexMatch | RegexIMatch, right, .. }) => respell_match_all(right),
        Expr::ScalarFunction(call) => match (call.func.name(), call.args.as_mut_slice()) {
            ("regexp_like", [_, pattern, ..]) => respell_match_all(pattern),
            // The result's type depends on this literal, and would change while a cast hides it.
            ("round", [_, Expr::Literal(places @ ScalarValue::Int64(_), _)]) => {
                *places = places.cast_to(&DataType::Int32)?;
            }
            _ => {}
        },
        // A minus is taken for a bitwise NOT.
        Expr::Negative(value) if value.get_type(schema)?.is_signed_integer() => {
            let (output, value) = (value.get_type(schema)?, std::mem::take(&mut **value));
            return Ok(Function::on_arrays("negate", 1..=1, output, |of| Ok(numeric::neg(&of[0])?)).call(vec![value]));
        }
        // Each of its two comparisons would draw a random value of its own.
        Expr::Between(between) if between.expr.is_volatile() => return between_once(between, schema),
        _ => {}
    }
    Ok(expr)
}

fn is_known_value(item: &Expr) -> bool {
    let is_unknown = |part: &Expr| match part {
        Expr::Literal(value, _) => Ok(value.is_null()),
        Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_) => Ok(true),
        _ => Ok(part.is_volatile_node()),
    };
    !item.exists(is_unknown).unwrap_or(true)
}

/// The value that a condition tests, if the optimiser may make one IN list of it.
fn listed_value(condition: &Expr) -> Option<&Expr> {
    fn compared(condition: &Expr) -> Option<&Expr> {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
            return listed_value(condition);
        };
        [(left, right), (right, left)]
            .into_iter()
            .find(|(_, other)| !other.any_column_refs())
            .map(|(value, _)| &**value)
    }
    match condition {
        Expr::InList(list) => Some(&list.expr),
        Expr::Not(inner) => listed_value(inner),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            compared(right).filter(|&value| compared(left) == Some(value))
        }
        _ => None,
    }
}

/// `.*` would become IS NOT NULL, which is false and not NULL for a NULL. The empty pattern matches the same texts.
fn respell_match_all(pattern: &mut Expr) {
    if pattern.as_literal().and_then(ScalarValue::try_as_str) == Some(Some(".*")) {
        *pattern = lit("");
    }
}

fn between_once(Between { expr, negated, low, high }: &Between, schema: &DFSchema) -> Result<Expr> {
    let (parts, mut common) = ([expr, low, high], expr.get_type(schema)?);
    for part in parts {
        common = comparison_coercion(&common, &part.get_type(schema)?).unwrap_or(common);
    }
    let between = Function::on_arrays("between", 3..=3, DataType::Boolean, |of| {
        Ok(Arc::new(boolean::and_kleene(&cmp::gt_eq(&of[0], &of[1])?, &cmp::lt_eq(&of[0], &of[2])?)?))
    });
    let within = between.call(parts.map(|part| cast(Expr::clone(part), common.clone())).into());
    Ok(if *negated { !within } else { within })
}

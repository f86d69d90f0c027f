//! Correlated scalar subqueries with no aggregate, which DataFusion refuses: `(SELECT name FROM u WHERE u.id = t.id)`.
//!
//! Each becomes a left join, and it is an error for a row to find more than one match.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, Filter, JoinType, LogicalPlan, LogicalPlanBuilder, Subquery, lit, when,
};

use super::hidden::only;
use super::named::map_named;
use crate::engine::functions::Function;
use crate::error::Error;

/// Starts the names of the columns that a lookup adds.
pub const LOOKUP_PREFIX: &str = "\u{1f}lookup";

pub fn resolve(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut count = 0;
    let plan = plan.transform_up_with_subqueries(out_of_aggregate)?.data;
    let resolved = plan.transform_up_with_subqueries(|node| {
        if !matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Filter(_)) || !super::path::has_subquery(&node) {
            return Ok(Transformed::no(node));
        }
        let (shown, mut input) = (node.schema().columns(), node.inputs()[0].clone());
        let node = map_named(node, &mut |expr| {
            expr.transform_up(|part| {
                let Expr::ScalarSubquery(subquery) = &part else { return Ok(Transformed::no(part)) };
                let Some((value, filter)) = as_lookup(subquery) else { return Ok(Transformed::no(part)) };
                count += 1;
                look_up(&mut input, value, filter, count).map(Transformed::yes)
            })
        })?;
        node.map_data(|node| {
            only(shown, node.map_children(|_| Ok(Transformed::yes(input.clone())))?.data.recompute_schema()?)
        })
    });
    Ok(resolved?.data)
}

/// DataFusion joins a correlated subquery only for a projection or a filter, so an aggregate's are computed below it.
fn out_of_aggregate(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
    let (input, mut computed) = (aggregate.input.clone(), Vec::new());
    let node = map_named(node, &mut |expr| {
        expr.transform_up(|part| match &part {
            Expr::ScalarSubquery(subquery) if !subquery.outer_ref_columns.is_empty() => {
                let column = Column::new_unqualified(format!("\u{1f}subquery{}", computed.len()));
                computed.push(part.alias(&column.name));
                Ok(Transformed::yes(column.into()))
            }
            _ => Ok(Transformed::no(part)),
        })
    })?;
    node.map_data(|node| {
        if computed.is_empty() {
            return Ok(node);
        }
        let all = input.schema().columns().into_iter().map(Expr::Column).chain(computed);
        let input = LogicalPlanBuilder::from(input).project(all)?.build()?;
        Ok(node.map_children(|_| Ok(Transformed::yes(input.clone())))?.data)
    })
}

/// The value and the condition, if only the condition refers to the outer query and no aggregate makes one row.
fn as_lookup(subquery: &Subquery) -> Option<(&Expr, &Filter)> {
    let LogicalPlan::Projection(projection) = &*subquery.subquery else { return None };
    let LogicalPlan::Filter(filter) = &*projection.input else { return None };
    let is_lookup = filter.predicate.contains_outer() && filter.input.all_out_ref_exprs().is_empty();
    match projection.expr.as_slice() {
        [value] if is_lookup && !super::path::has_subquery(&projection.input) => Some((value, filter)),
        _ => None,
    }
}

fn look_up(input: &mut LogicalPlan, value: &Expr, filter: &Filter, number: usize) -> Result<Expr> {
    let named = |what: &str| format!("{LOOKUP_PREFIX}{number}_{what}");
    let column = |what: &str| Expr::Column(Column::new_unqualified(named(what)));
    // The subquery's columns get names of their own, because it may read the same table as the outer query.
    let inner = filter.input.schema();
    let renamed =
        inner.columns().into_iter().enumerate().map(|(at, own)| Expr::Column(own).alias(named(&at.to_string())));
    let right = LogicalPlanBuilder::from(Arc::clone(&filter.input))
        .project(renamed.chain([lit(true).alias(named("found"))]))?
        .build()?;
    let joined = |expr: &Expr| {
        let part = |part| match part {
            Expr::Column(own) => Ok(Transformed::yes(column(&inner.index_of_column(&own)?.to_string()))),
            Expr::OuterReferenceColumn(_, outer) if input.schema().has_column(&outer) => {
                Ok(Transformed::yes(Expr::Column(outer)))
            }
            other => Ok(Transformed::no(other)),
        };
        expr.clone().unalias().transform_up(part).map(|done| done.data)
    };
    let (condition, value) = (joined(&filter.predicate)?, joined(value)?);
    let matches =
        Expr::from(WindowFunction::new(count_udaf(), vec![lit(1)])).partition_by(vec![column("row")]).build()?;
    *input = LogicalPlanBuilder::from(input.clone())
        .window([row_number().alias(named("row"))])?
        .join_on(right, JoinType::Left, [condition])?
        .window([matches.alias(named("matches"))])?
        .filter(at_most_one().call(vec![column("matches")]))?
        .build()?;
    when(column("found"), value).end()
}

fn at_most_one() -> Function {
    Function::on_arrays("at_most_one", 1..=1, DataType::Boolean, |counts| -> crate::error::Result<ArrayRef> {
        let counts = counts[0].as_primitive::<Int64Type>();
        if counts.values().iter().any(|&count| count > 1) {
            return Err(Error::Data("a subquery that stands for one value returned more than one row".into()));
        }
        Ok(Arc::new(arrow::compute::is_not_null(counts)?))
    })
}

//! Moves ORDER BY … LIMIT and SAMPLE into the scan of a stored table, where they spare it most of its reading.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, Sort, SortExpr, TableScan,
};

use super::clauses::order_of;
use super::hidden::{column_of, only, widen};
use crate::engine::operators::{Node, Operator};
use crate::engine::scan::{Access, Hidden, StoredTable};
use crate::sql::SampleMethod;

/// Beyond this many winners, fetching them one by one costs more than sorting everything.
pub const BEST_ROWS_MAX: usize = 200_000;

pub fn push_into_scans(plan: LogicalPlan, method: SampleMethod) -> Result<LogicalPlan> {
    let pushed = plan.transform_up_with_subqueries(|node| {
        let replacement = match (&node, Node::of(&node)) {
            (LogicalPlan::Sort(sort @ Sort { fetch: Some(rows), .. }), _) => {
                best(&sort.input, &sort.expr, *rows, false)?
                    .map(|input| LogicalPlan::Sort(Sort { input: Arc::new(input), ..sort.clone() }))
            }
            (_, Some(Node { operator: Operator::Ties { rows, order }, exprs, input, .. })) => {
                let keys = exprs
                    .iter()
                    .zip(order)
                    .map(|(expr, order)| expr.clone().sort(!order.descending, order.nulls_first));
                Some(best(input, &keys.collect::<Vec<_>>(), *rows, true)?.unwrap_or_else(|| input.clone()))
            }
            (_, Some(sampled @ Node { operator: Operator::Sample { .. }, .. })) => {
                sample(sampled, method)?.map(|plan| requalified(plan, &node)).transpose()?
            }
            _ => None,
        };
        Ok(replacement.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(pushed?.data)
}

/// Hands a plan's last ORDER BY to one reducer, which sorts faster than DataFusion and in any amount of memory.
/// With a LIMIT it does so only if `is_small`, because DataFusion's then keeps just the best rows so far.
pub fn sort_in_ranges(plan: LogicalPlan, is_small: bool) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Sort(Sort { expr, input, fetch })
            if (fetch.is_none() || is_small)
                && expr.iter().all(|key| key.expr.get_type(input.schema()).is_ok_and(|of| !of.is_nested())) =>
        {
            let (operator, keys) = (Operator::Order { order: order_of(&expr) }, expr.into_iter().map(|key| key.expr));
            let sorted = Node::plan(operator, keys.collect(), Arc::unwrap_or_clone(input))?;
            if fetch.is_some() { LogicalPlanBuilder::from(sorted).limit(0, fetch)?.build() } else { Ok(sorted) }
        }
        LogicalPlan::Projection(_) | LogicalPlan::Limit(_) => {
            Ok(plan.map_children(|input| sort_in_ranges(input, is_small).map(Transformed::yes))?.data)
        }
        _ => Ok(plan),
    }
}

fn best(input: &LogicalPlan, keys: &[SortExpr], rows: usize, with_ties: bool) -> Result<Option<LogicalPlan>> {
    let found = scan_below(input, keys.iter().map(|key| key.expr.clone()).collect())?;
    let Some((_, stored, exprs)) = found.filter(|_| rows <= BEST_ROWS_MAX && !keys.is_empty()) else { return Ok(None) };
    let mut stored = stored.clone();
    stored.access =
        Access::Best { keys: keys.iter().zip(exprs).map(|(key, expr)| key.with_expr(expr)).collect(), rows, with_ties };
    with_source(input.clone(), stored).map(Some)
}

fn sample(node: &Node, method: SampleMethod) -> Result<Option<LogicalPlan>> {
    let Operator::Sample { sample, numbered, seed } = &node.operator else { return Ok(None) };
    let Some((_, stored, mut stratum)) = scan_below(&node.input, vec![node.exprs[0].clone()])? else { return Ok(None) };
    if method == SampleMethod::Scan {
        // The scan tells each row's slice, so that the allocation is the same as by position.
        let Some(input) = widen(node.input.clone(), Hidden::Slice)? else { return Ok(None) };
        return Node::plan(node.operator.clone(), vec![node.exprs[0].clone(), column_of(&input, Hidden::Slice)], input)
            .map(Some);
    }
    let mut stored = stored.clone();
    stored.access =
        Access::Sample { sample: sample.clone(), stratum: stratum.pop().filter(|_| sample.stratified), seed: *seed };
    let plan = with_source(node.input.clone(), stored)?;
    if *numbered { widen(plan, Hidden::SampleId) } else { Ok(Some(plan)) }
}

/// `plan`, with exactly the columns of the node that it replaces.
fn requalified(plan: LogicalPlan, replaced: &LogicalPlan) -> Result<LogicalPlan> {
    let columns = replaced.schema().columns();
    if columns.iter().all(|column| plan.schema().columns().contains(column)) {
        return only(columns, plan);
    }
    let id = Hidden::SampleId;
    let items = columns
        .into_iter()
        .map(|column| if column.name == id.name() { column_of(&plan, id).alias(id.name()) } else { column.into() });
    Projection::try_new(items.collect(), Arc::new(plan.clone())).map(LogicalPlan::Projection)
}

/// The stored table whose every matching row is one row of `plan`, and `exprs` in terms of its columns.
pub fn scan_below(plan: &LogicalPlan, exprs: Vec<Expr>) -> Result<Option<(&TableScan, &StoredTable, Vec<Expr>)>> {
    match plan {
        LogicalPlan::Projection(projection) => scan_below(
            &projection.input,
            exprs.into_iter().map(|expr| inline(expr, projection)).collect::<Result<_>>()?,
        ),
        LogicalPlan::SubqueryAlias(alias) => {
            let inner = alias.input.schema().columns();
            let renamed =
                |expr| replace_columns(expr, |column| Ok(inner[alias.schema.index_of_column(column)?].clone().into()));
            scan_below(&alias.input, exprs.into_iter().map(renamed).collect::<Result<_>>()?)
        }
        LogicalPlan::TableScan(scan) => {
            let needs_more = |part: &Expr| {
                Ok(part.is_volatile_node() || matches!(part, Expr::ScalarSubquery(_) | Expr::OuterReferenceColumn(..)))
            };
            let is_plain = scan.fetch.is_none() && !exprs.iter().any(|expr| expr.exists(needs_more).unwrap_or(true));
            let stored = StoredTable::of(scan).filter(|stored| is_plain && matches!(stored.access, Access::All));
            Ok(stored.map(|stored| (scan, stored, exprs)))
        }
        _ => Ok(None),
    }
}

/// `expr` over a projection's input instead of its output.
pub fn inline(expr: Expr, projection: &Projection) -> Result<Expr> {
    replace_columns(expr, |column| Ok(projection.expr[projection.schema.index_of_column(column)?].clone().unalias()))
}

fn replace_columns(expr: Expr, with: impl Fn(&datafusion::common::Column) -> Result<Expr>) -> Result<Expr> {
    let replace = |part: Expr| {
        Ok(if let Expr::Column(column) = &part { Transformed::yes(with(column)?) } else { Transformed::no(part) })
    };
    Ok(expr.transform_up(replace)?.data)
}

/// `plan`, whose one scan now reads `stored`.
pub fn with_source(plan: LogicalPlan, stored: StoredTable) -> Result<LogicalPlan> {
    let replace = |node| match &node {
        LogicalPlan::TableScan(scan) => Ok(Transformed::yes(stored.clone().replacing(scan))),
        _ => Ok(Transformed::no(node)),
    };
    Ok(plan.transform_up(replace)?.data)
}

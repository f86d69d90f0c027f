//! `slice_num()` and the row id of DELETE and UPDATE: columns that a scan gives only when a plan asks.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Projection, TableScan};

use super::named::map_named;
use crate::engine::functions::{Function, SLICE_NUM};
use crate::engine::scan::{Hidden, StoredTable};
use crate::error::invalid;
use crate::sql::ROW_ID_MARK;

/// Replaces each call with the column of the first table that its node reads.
pub fn resolve(plan: LogicalPlan) -> Result<LogicalPlan> {
    let resolved = plan.transform_up_with_subqueries(|node| {
        resolve_one(node, SLICE_NUM, Hidden::Slice)?
            .transform_data(|node| resolve_one(node, ROW_ID_MARK, Hidden::RowId))
    });
    Ok(resolved?.data)
}

fn resolve_one(node: LogicalPlan, function: &str, hidden: Hidden) -> Result<Transformed<LogicalPlan>> {
    if !node.expressions().iter().any(|expr| calls(expr, function)) {
        return Ok(Transformed::no(node));
    }
    let shown = node.schema().columns();
    let Some(node) = widen_first_input(node, hidden)? else { invalid!("slice_num() needs the rows of a stored table") };
    let column = column_of(node.inputs()[0], hidden);
    let node = map_named(node, &mut |expr| replace_calls(expr, function, &column))?;
    Ok(Transformed::yes(only(shown, node.data.recompute_schema()?)?))
}

pub fn calls(expr: &Expr, function: &str) -> bool {
    expr.exists(|part| Ok(Function::is_called_by(function, part))).unwrap_or(false)
}

pub fn replace_calls(expr: Expr, function: &str, with: &Expr) -> Result<Transformed<Expr>> {
    expr.transform_down(|part| {
        Ok(if Function::is_called_by(function, &part) { Transformed::yes(with.clone()) } else { Transformed::no(part) })
    })
}

/// The plan with just these of its columns.
pub fn only(columns: Vec<Column>, plan: LogicalPlan) -> Result<LogicalPlan> {
    if plan.schema().columns() == columns {
        return Ok(plan);
    }
    Projection::try_new(columns.into_iter().map(Expr::Column).collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}

/// The hidden column, under the qualifier that it has in `plan`.
pub fn column_of(plan: &LogicalPlan, hidden: Hidden) -> Expr {
    let found = plan.schema().iter().find(|(_, field)| field.name() == hidden.name());
    Expr::Column(found.map_or_else(|| Column::new_unqualified(hidden.name()), Column::from))
}

/// The plan with the hidden column added; `None` if its rows are not those of a stored table.
pub fn widen(plan: LogicalPlan, hidden: Hidden) -> Result<Option<LogicalPlan>> {
    if plan.schema().has_column_with_unqualified_name(hidden.name()) {
        return Ok(Some(plan));
    }
    match plan {
        LogicalPlan::TableScan(scan) => {
            let Some(mut stored) = StoredTable::of(&scan).cloned() else { return Ok(None) };
            let mut projection = scan.projection.unwrap_or_else(|| (0..scan.projected_schema.fields().len()).collect());
            projection.push(stored.expose(hidden));
            let builder =
                datafusion::logical_expr::TableScanBuilder::new(scan.table_name, provider_as_source(Arc::new(stored)));
            let widened: TableScan =
                builder.with_projection(Some(projection)).with_filters(scan.filters).with_fetch(scan.fetch).build()?;
            Ok(Some(LogicalPlan::TableScan(widened)))
        }
        LogicalPlan::Projection(Projection { mut expr, input, .. }) => {
            let Some(input) = widen(Arc::unwrap_or_clone(input), hidden)? else { return Ok(None) };
            expr.push(column_of(&input, hidden));
            Ok(Some(LogicalPlan::Projection(Projection::try_new(expr, Arc::new(input))?)))
        }
        LogicalPlan::Join(ref join) if matches!(join.join_type, JoinType::RightSemi | JoinType::RightAnti) => Ok(None),
        LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Extension(_) => widen_first_input(plan, hidden)?.map(LogicalPlan::recompute_schema).transpose(),
        _ => Ok(None),
    }
}

fn widen_first_input(node: LogicalPlan, hidden: Hidden) -> Result<Option<LogicalPlan>> {
    let Some(first) = node.inputs().first().map(|&input| input.clone()) else { return Ok(None) };
    let mut widened = widen(first, hidden)?;
    if widened.is_none() {
        return Ok(None);
    }
    Ok(Some(node.map_children(|input| Ok(widened.take().map_or(Transformed::no(input), Transformed::yes)))?.data))
}

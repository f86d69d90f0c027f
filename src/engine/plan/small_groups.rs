//! The [shortcut](super::shortcut) for a grouping whose filter leaves few pages to read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{Expr, ident};
use datafusion::physical_expr::aggregate::LoweredAggregateBuilder;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::bind::bind_expression;
use super::shortcut::{Source, in_order, result_column, sort_options};
use crate::engine::ResultColumn;
use crate::engine::context::Context;
use crate::engine::outcome::Rows;
use crate::engine::scan::{Access, ScanExec};
use crate::error::Result;
use crate::sql::{Groups, display_name};

/// Up to this many rows, one core has read them before a parallel plan is made.
const ROWS_MAX: u64 = 200_000;

pub(super) fn group(context: &Context<'_>, source: Source, groups: &Groups<'_>) -> Option<Rows> {
    let definition = source.table.definition.clone();
    let projection =
        groups.names.iter().unique().map(|name| definition.position(name).ok()).collect::<Option<Vec<_>>>()?;
    let used = || projection.iter().map(|&at| &definition.columns[at]);
    if used().any(|column| column.ignores_case || column.column.column_type.is_nested()) {
        return None;
    }
    let schema = Arc::new(
        DFSchema::from_unqualified_fields(used().map(|of| of.column.field()).collect(), Default::default()).ok()?,
    );
    let items = groups.items.iter().map(|(_, expr)| bind_expression(context, expr, &schema).ok());
    let items: Vec<Expr> = items.collect::<Option<_>>()?;
    let key = |(name, options): &(&str, _)| {
        let at = groups.items.iter().position(|(shown, _)| shown == name)?;
        Some((at, sort_options(*options, context)))
    };
    let keys: Vec<(usize, SortOptions)> = groups.order.iter().map(key).collect::<Option<_>>()?;
    let (stored, scan) = source.scan(context, Access::All, &projection, None)?;
    let scan = Some(ScanExec::new(scan, 1)).filter(|scan| scan.rows_max() <= ROWS_MAX)?;
    let (plan, outputs) = aggregate(scan, &schema, &groups.keys, &items).ok()?;
    let column = |((name, _), (item, output)): (&(&str, _), (&Expr, &Arc<dyn PhysicalExpr>))| {
        let (name, data_type) = (display_name(name).to_owned(), output.data_type(&plan.schema()).ok()?);
        match item.try_as_col() {
            Some(key) => {
                Some(ResultColumn { name, ..result_column(&definition.columns[definition.position(&key.name).ok()?]) })
            }
            None if data_type.is_string() || data_type.is_nested() || item.is_volatile() => None,
            None => Some(ResultColumn { name, data_type, declared: None, ignores_case: false }),
        }
    };
    let columns: Vec<_> = groups.items.iter().zip(items.iter().zip(&outputs)).map(column).collect::<Option<_>>()?;
    let show = move |groups: RecordBatch| -> Result<RecordBatch> {
        let values = outputs.iter().map(|output| output.evaluate(&groups)?.into_array(groups.num_rows()));
        Ok(RecordBatch::try_from_iter_with_nullable(
            values.map_ok(|values| ("", values, true)).collect::<Result<Vec<_>, _>>()?,
        )?)
    };
    let batches = plan.execute(0, context.engine.planners.direct.task.clone()).ok()?;
    let batches = batches.err_into().and_then(move |groups| std::future::ready(show(groups))).boxed();
    let steps = [groups.rows.map(|_| "Limit"), keys.first().map(|_| "Sort"), Some("HashAggregate")];
    source.note(context, &stored, &steps.into_iter().flatten().collect_vec());
    Some(Rows { batches: in_order(batches, keys, columns.len(), groups.rows), columns })
}

type Outputs = Vec<Arc<dyn PhysicalExpr>>;

/// A plan that gives the keys and the aggregates of `items`, and each item in terms of those.
fn aggregate(scan: ScanExec, schema: &DFSchema, keys: &[&str], items: &[Expr]) -> Result<(AggregateExec, Outputs)> {
    let (input, calls, name) = (scan.schema(), find_aggregate_exprs(items), |at: usize| format!("\u{1f}{at}"));
    let (props, planning) = (ExecutionProps::new(), PhysicalPlanningContext::default());
    let lower =
        |(at, call)| LoweredAggregateBuilder::new(call, schema, &input, &props, &planning).with_name(name(at)).build();
    let (aggregates, filters) =
        calls.iter().enumerate().map(lower).map_ok(|call| (call.aggregate, call.filter)).try_collect()?;
    let keys = keys.iter().map(|key| col(key, &input).map(|column| (column, key.to_string()))).try_collect()?;
    let plan = AggregateExec::try_new(
        AggregateMode::Single,
        PhysicalGroupBy::new_single(keys),
        aggregates,
        filters,
        Arc::new(scan),
        input,
    )?;
    let grouped = DFSchema::try_from(plan.schema())?;
    let output = |item: &Expr| {
        let computed = |part: Expr| {
            Ok(calls
                .iter()
                .position(|call| *call == part)
                .map_or(Transformed::no(part), |at| Transformed::yes(ident(name(at)))))
        };
        create_physical_expr(&item.clone().transform_down(computed)?.data, &grouped, &props, &planning)
    };
    Ok((plan, items.iter().map(output).try_collect()?))
}

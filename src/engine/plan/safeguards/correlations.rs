//! DataFusion turns a correlated subquery into a join by lifting its correlated conditions to the top, even past
//! operators whose results depend on them. These rewrites make each such lift sound.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Cast, Distinct, Expr, ExprSchemable, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
    Projection, Window, when,
};

use super::refusals::refuse_unsound;
use crate::engine::plan::lookups::LOOKUP_PREFIX;
use crate::engine::plan::path::has_subquery;
use crate::error::unsupported;

/// Starts the names of the columns that are added for correlated conditions.
const KEY_PREFIX: &str = "\u{1f}key";

/// Replaces a part of a condition by a new column, which is computed below the condition's filter.
type Rename<'a> = &'a mut dyn FnMut(&mut Expr);

/// Needs the plan's types to be coerced, because a cast on a key matters.
pub fn with_sound_correlations(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !plan.exists(|node| Ok(has_subquery(node) || matches!(node, LogicalPlan::Subquery(_))))? {
        return Ok(plan);
    }
    let plan = plan.transform_up_with_subqueries(|node| {
        node.map_expressions(|expr| expr.transform_up(with_one_row_on_top))?.transform_data(with_correlation_above_join)
    })?;
    plan.data.apply_with_subqueries(|node| refuse_unsound(node).map(|()| TreeNodeRecursion::Continue))?;
    let mut names = (1..).map(|number| format!("{KEY_PREFIX}{number}"));
    let sound = plan.data.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Filter(filter) => with_parts_as_columns(filter, &mut names, shares_its_name),
        LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) if is_correlated(&node) => {
            with_plain_keys(node, &mut names)
        }
        LogicalPlan::Window(window) if is_correlated(&window.input) => partitioned(window).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    });
    Ok(sound?.data)
}

/// Whether any of its subqueries refers to an outer query.
pub fn has_correlation(plan: &LogicalPlan) -> bool {
    let visit = |node: &LogicalPlan| {
        Ok(if node.contains_outer_reference() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    plan.apply_with_subqueries(visit).is_ok_and(|end| end == TreeNodeRecursion::Stop)
}

/// Whether it refers to an outer query. A LATERAL subquery's references are to its neighbours.
pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !matches!(plan, LogicalPlan::Subquery(_))
        && (plan.contains_outer_reference() || plan.inputs().into_iter().any(is_correlated))
}

/// Whether it shows the result of a correlated aggregate with no GROUP BY.
pub(super) fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(all) => all.group_expr.is_empty() && is_correlated(plan),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => plan.inputs().into_iter().any(is_one_row),
        _ => false,
    }
}

/// The subquery's own side of a condition that equates it with a value of the outer query.
pub(super) fn key_of(condition: &mut Expr) -> Option<&mut Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
    let (own, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
    let is_key = own.any_column_refs() && !own.contains_outer() && !own.is_volatile();
    (is_key && outer.contains_outer() && !outer.any_column_refs()).then_some(own)
}

/// In a scalar subquery of one row, DISTINCT does nothing and HAVING chooses between the value and NULL.
fn with_one_row_on_top(mut expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::ScalarSubquery(query) = &mut expr else { return Ok(Transformed::no(expr)) };
    let shown =
        if let LogicalPlan::Distinct(Distinct::All(shown)) = &*query.subquery { shown } else { &query.subquery };
    query.subquery = match &**shown {
        LogicalPlan::Projection(Projection { expr: items, input, schema, .. })
            if let (LogicalPlan::Filter(having), [value]) = (&**input, items.as_slice())
                && is_one_row(&having.input) =>
        {
            let value = when(having.predicate.clone(), value.clone().unalias()).end()?.alias(schema.field(0).name());
            LogicalPlan::Projection(Projection::try_new(vec![value], having.input.clone())?).into()
        }
        _ if is_one_row(shown) => shown.clone(),
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(expr))
}

/// So that every correlated condition is a filter's.
fn with_correlation_above_join(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, .. })
            if let Some(condition) = join.filter.clone().filter(Expr::contains_outer) =>
        {
            let unfiltered = Arc::new(LogicalPlan::Join(Join { filter: None, ..join }));
            Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(condition, unfiltered)?)))
        }
        other => Ok(Transformed::no(other)),
    }
}

/// A lifted column loses its table's name, so two tables' `id` would become one.
fn shares_its_name(condition: &mut Expr, schema: &DFSchema, rename: Rename<'_>) -> Result<()> {
    let renamed = std::mem::take(condition).transform_up(|mut part| {
        if part.try_as_col().is_some_and(|column| schema.fields_with_unqualified_name(&column.name).len() > 1) {
            rename(&mut part);
        }
        Ok(Transformed::yes(part))
    });
    *condition = renamed?.data;
    Ok(())
}

/// A grouping gains the columns that its keys are computed from. For `moment::date` it would count each moment apart.
fn with_plain_keys(node: LogicalPlan, names: &mut dyn Iterator<Item = String>) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Subquery(_) => Ok(Transformed::no(node)),
        _ => node.map_children(|input| with_plain_keys(input, names))?.transform_data(|node| match node {
            LogicalPlan::Filter(filter) => with_parts_as_columns(filter, names, merges_values),
            other => Ok(Transformed::no(other)),
        }),
    }
}

fn merges_values(condition: &mut Expr, schema: &DFSchema, rename: Rename<'_>) -> Result<()> {
    let is_exact = |of: &DataType| of.is_integer() || of.is_decimal();
    match key_of(condition) {
        None | Some(Expr::Column(_)) => {}
        // A cast that rounds has been made opaque, so this one only widens.
        Some(Expr::Cast(Cast { expr, field }))
            if expr.try_as_col().is_some() && is_exact(&expr.get_type(schema)?) && is_exact(field.data_type()) => {}
        Some(key) => rename(key),
    }
    Ok(())
}

/// Computes below the filter, as new columns, those parts of its correlated conditions that `choose` renames.
fn with_parts_as_columns(
    filter: Filter,
    names: &mut dyn Iterator<Item = String>,
    choose: fn(&mut Expr, &DFSchema, Rename<'_>) -> Result<()>,
) -> Result<Transformed<LogicalPlan>> {
    let conditions = split_conjunction_owned(filter.predicate.clone()).into_iter();
    let ((mut correlated, own), mut computed) = (conditions.partition::<Vec<_>, _>(Expr::contains_outer), Vec::new());
    let mut rename = |part: &mut Expr| {
        let name = names.next().unwrap_or_default();
        computed.push(std::mem::replace(part, Column::new_unqualified(&name).into()).alias(name));
    };
    correlated.iter_mut().try_for_each(|condition| choose(condition, filter.input.schema(), &mut rename))?;
    let Some(correlated) = conjunction(correlated).filter(|_| !computed.is_empty()) else {
        return Ok(Transformed::no(LogicalPlan::Filter(filter)));
    };
    let columns = filter.input.schema().columns().into_iter().map(Expr::Column).chain(computed);
    let input =
        conjunction(own).into_iter().try_fold(LogicalPlanBuilder::from(filter.input), |rows, own| rows.filter(own));
    input?.project(columns)?.filter(correlated)?.build().map(Transformed::yes)
}

/// A window over one outer row's matches is a window over all rows, partitioned by their keys.
fn partitioned(window: Window) -> Result<LogicalPlan> {
    let (mut keys, mut below) = (Vec::new(), &window.input);
    // The windows of a lookup tell its rows apart by number, wherever they lie.
    let is_lookup = window.window_expr.iter().all(|call| call.schema_name().to_string().starts_with(LOOKUP_PREFIX));
    while !is_lookup && is_correlated(below) {
        let (conditions, input) = match &**below {
            LogicalPlan::Filter(filter) => (split_conjunction(&filter.predicate), &filter.input),
            LogicalPlan::Window(Window { input, .. }) => (Vec::new(), input),
            LogicalPlan::Projection(keys)
                if keys.schema.fields().iter().any(|of| of.name().starts_with(KEY_PREFIX)) =>
            {
                (Vec::new(), &keys.input)
            }
            _ => {
                unsupported!("a window function over a correlated grouping, join or derived table (write it as a join)")
            }
        };
        for condition in conditions.into_iter().filter(|condition| condition.contains_outer()) {
            match key_of(&mut condition.clone()) {
                Some(key) => keys.push(key.clone()),
                None => unsupported!("a window function in a subquery that is correlated by more than equalities"),
            }
        }
        below = input;
    }
    let names = NamePreserver::new_for_projection();
    let by_keys = |call: Expr| {
        let name = names.save(&call);
        let changed = call.transform_up(|mut part| {
            if let Expr::WindowFunction(function) = &mut part {
                function.params.partition_by.extend(keys.iter().cloned());
            }
            Ok(Transformed::yes(part))
        });
        Ok(name.restore(changed?.data))
    };
    let calls = window.window_expr.iter().cloned().map(by_keys).collect::<Result<_>>()?;
    Window::try_new(calls, Arc::clone(&window.input)).map(LogicalPlan::Window)
}

//! DataFusion turns a correlated subquery into a join by lifting its correlated conditions to the top, even past
//! operators whose results depend on them. This makes each such lift sound, or refuses the query.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, Window,
};

use crate::engine::plan::lookups::LOOKUP_PREFIX;
use crate::error::unsupported;

/// Needs the plan's types to be coerced, because a cast on a key matters.
pub fn with_sound_correlations(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !plan_has(&plan, LogicalPlan::contains_outer_reference)? {
        return Ok(plan);
    }
    plan.apply_with_subqueries(|node| refuse_unsound(node).map(|()| TreeNodeRecursion::Continue))?;
    let mut keys = 0;
    let prepared = plan.transform_up_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::Filter(filter) if filter.predicate.contains_outer() => {
                Transformed::yes(with_keys_as_columns(filter, &mut keys)?)
            }
            LogicalPlan::Window(window) if is_correlated(&window.input) => Transformed::yes(partitioned(window)?),
            other => Transformed::no(other),
        })
    });
    Ok(prepared?.data)
}

fn plan_has(plan: &LogicalPlan, wanted: impl Fn(&LogicalPlan) -> bool) -> Result<bool> {
    let walk = |node: &_| Ok(if wanted(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    Ok(plan.apply_with_subqueries(walk)? == TreeNodeRecursion::Stop)
}

/// Whether it refers to an outer query. A LATERAL subquery's references are to its neighbours.
fn is_correlated(plan: &LogicalPlan) -> bool {
    !matches!(plan, LogicalPlan::Subquery(_))
        && (plan.contains_outer_reference() || plan.inputs().into_iter().any(is_correlated))
}

fn refuse_unsound(node: &LogicalPlan) -> Result<()> {
    match node {
        LogicalPlan::Aggregate(groups)
            if groups.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) && is_correlated(node) =>
        {
            unsupported!("ROLLUP, CUBE or GROUPING SETS in a correlated subquery (write it as a join)")
        }
        LogicalPlan::Join(join) if join.join_type != JoinType::Inner => {
            let padded = match join.join_type {
                JoinType::Full => vec![&join.left, &join.right],
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => vec![&join.left],
                _ => vec![&join.right],
            };
            if node.contains_outer_reference() || padded.into_iter().any(|side| is_correlated(side)) {
                unsupported!(
                    "a reference to the outer query in an outer join's ON or optional side (move it to WHERE)"
                );
            }
        }
        _ => {}
    }
    node.apply_expressions(|expr| {
        expr.apply(|part| {
            match part {
                Expr::Exists(Exists { subquery, .. }) => refuse_lost_row(subquery).and(refuse_lost_limit(subquery))?,
                Expr::InSubquery(InSubquery { subquery, .. }) => refuse_lost_row(subquery)?,
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(())
}

/// An aggregate with no GROUP BY gives a row even for no input, which a semi-join would miss. The statement layer
/// rewrites the usual such EXISTS and IN.
fn refuse_lost_row(query: &Subquery) -> Result<()> {
    let makes_one_row =
        |node: &_| Ok(matches!(node, LogicalPlan::Aggregate(all) if all.group_expr.is_empty() && is_correlated(node)));
    if query.subquery.exists(makes_one_row)? {
        unsupported!("a correlated EXISTS or IN on this aggregate (compare with it as a scalar subquery)");
    }
    Ok(())
}

/// In an EXISTS, DataFusion drops every LIMIT that it meets after a correlated condition, which suits only the last.
fn refuse_lost_limit(query: &Subquery) -> Result<()> {
    let below_last = match &*query.subquery {
        LogicalPlan::Limit(last) if last.skip.is_none() => &last.input,
        _ => &query.subquery,
    };
    if loses_limit(below_last, &mut false) {
        unsupported!("an OFFSET, or a LIMIT on a derived table, in a correlated EXISTS (write it as a join)");
    }
    Ok(())
}

fn loses_limit(node: &LogicalPlan, is_lifting: &mut bool) -> bool {
    let is_lost_below = node.inputs().into_iter().any(|input| loses_limit(input, is_lifting));
    *is_lifting |= node.contains_outer_reference();
    is_lost_below || *is_lifting && matches!(node, LogicalPlan::Limit(_))
}

/// The subquery's own side of a condition that equates it with a value of the outer query.
fn key_of(condition: &mut Expr) -> Option<&mut Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
    let (own, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
    let is_key = own.any_column_refs() && !own.contains_outer() && !own.is_volatile();
    (is_key && outer.contains_outer() && !outer.any_column_refs()).then_some(own)
}

/// An aggregate above is then grouped by the key's value. DataFusion would group it by the column that the key is cast
/// from, and so count a day's rows for each of its moments apart.
fn with_keys_as_columns(filter: Filter, count: &mut usize) -> Result<LogicalPlan> {
    let conditions = split_conjunction_owned(filter.predicate.clone()).into_iter();
    let ((mut correlated, own), mut computed) = (conditions.partition::<Vec<_>, _>(Expr::contains_outer), Vec::new());
    for key in correlated.iter_mut().filter_map(key_of).filter(|key| key.try_as_col().is_none()) {
        *count += 1;
        let name = format!("\u{1f}key{count}");
        computed.push(std::mem::replace(key, Column::new_unqualified(&name).into()).alias(name));
    }
    let Some(correlated) = conjunction(correlated).filter(|_| !computed.is_empty()) else {
        return Ok(LogicalPlan::Filter(filter));
    };
    let columns = filter.input.schema().columns().into_iter().map(Expr::Column).chain(computed);
    let input =
        conjunction(own).into_iter().try_fold(LogicalPlanBuilder::from(filter.input), |rows, own| rows.filter(own));
    input?.project(columns)?.filter(correlated)?.build()
}

/// A window over one outer row's matches is a window over all rows, partitioned by their keys.
fn partitioned(window: Window) -> Result<LogicalPlan> {
    let (mut keys, mut below) = (Vec::new(), &window.input);
    // The windows of a lookup tell its rows apart by number, wherever they lie.
    let is_lookup = window.window_expr.iter().all(|call| call.schema_name().to_string().starts_with(LOOKUP_PREFIX));
    while !is_lookup && is_correlated(below) {
        let (conditions, input) = match &**below {
            LogicalPlan::Filter(filter) => (split_conjunction(&filter.predicate), &filter.input),
            LogicalPlan::Window(lower) => (Vec::new(), &lower.input),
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

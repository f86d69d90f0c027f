//! The correlated subqueries that DataFusion would answer wrongly, and that no rewrite here mends.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::utils::{merge_schema, split_conjunction};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, JoinType, LogicalPlan, Subquery};

use super::correlations::{is_correlated, is_one_row, key_of};
use crate::engine::plan::path::{has_subquery, lateral_query};
use crate::error::unsupported;

pub fn refuse_unsound(node: &LogicalPlan) -> Result<()> {
    match node {
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Subquery(_) => {}
        // The row that stands for no input is made up only after the join, and so misses all that lies between.
        _ if node.inputs().into_iter().any(is_one_row) => {
            unsupported!("a filter, join, LIMIT or grouping of a correlated aggregate's result (write it as a join)")
        }
        LogicalPlan::Aggregate(groups)
            if groups.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) && is_correlated(node) =>
        {
            unsupported!("ROLLUP, CUBE or GROUPING SETS in a correlated subquery (write it as a join)")
        }
        LogicalPlan::Join(join) => refuse_padded_side(node, join).and_then(|()| refuse_lateral(&join.right))?,
        _ => {}
    }
    node.apply_expressions(|expr| expr.apply(|part| refuse_test(part, node).map(|()| TreeNodeRecursion::Continue)))?;
    Ok(())
}

fn refuse_padded_side(node: &LogicalPlan, join: &Join) -> Result<()> {
    let padded = match join.join_type {
        JoinType::Inner => return Ok(()),
        JoinType::Full => vec![&join.left, &join.right],
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => vec![&join.left],
        _ => vec![&join.right],
    };
    if node.contains_outer_reference() || padded.into_iter().any(|side| is_correlated(side)) {
        unsupported!(
            "a reference to the outer query in an outer join's ON or optional side, or after EXCEPT or INTERSECT"
        );
    }
    Ok(())
}

/// The columns of an inequality would be added to a grouping's keys, which only a semi-join does not mind.
fn refuse_lateral(side: &LogicalPlan) -> Result<()> {
    let Some(query) = lateral_query(side) else { return Ok(()) };
    let is_loose = |condition: &Expr| condition.contains_outer() && key_of(&mut condition.clone()).is_none();
    let has_loose = |node: &LogicalPlan| Ok(node.expressions().iter().flat_map(split_conjunction).any(is_loose));
    let is_complex =
        |node: &_| Ok(matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_)) || has_subquery(node));
    if query.exists(has_loose)? && query.exists(is_complex)? {
        unsupported!("a grouping, DISTINCT or subquery under a LATERAL that is correlated by more than equalities");
    }
    Ok(())
}

fn refuse_test(test: &Expr, node: &LogicalPlan) -> Result<()> {
    match test {
        Expr::Exists(Exists { subquery, .. }) => refuse_lost_row(subquery).and_then(|()| refuse_lost_limit(subquery)),
        Expr::SetComparison(SetComparison { subquery, .. }) => refuse_lost_row(subquery),
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            // The anti-join would count a NULL that the correlation leaves out.
            if *negated
                && is_correlated(&subquery.subquery)
                && (subquery.subquery.schema().field(0).is_nullable()
                    || expr.nullable(&merge_schema(&node.inputs()))?)
            {
                unsupported!("NOT IN with a correlated subquery (write NOT EXISTS)");
            }
            refuse_lost_row(subquery)
        }
        _ => Ok(()),
    }
}

/// An aggregate with no GROUP BY gives a row even for no input, which a semi-join would miss. The statement layer
/// rewrites the usual such EXISTS and IN.
fn refuse_lost_row(query: &Subquery) -> Result<()> {
    if is_one_row(&query.subquery) {
        unsupported!("a correlated EXISTS, IN, ANY or ALL on this aggregate (compare with it as a scalar subquery)");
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

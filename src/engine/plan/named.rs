//! Rewrites a node's expressions without changing the names that the nodes above know them by.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};

type Rewrite<'a> = dyn FnMut(Expr) -> Result<Transformed<Expr>> + 'a;

pub fn map_named(node: LogicalPlan, rewrite: &mut Rewrite<'_>) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    node.map_expressions(|expr| under_its_name(expr, &names, rewrite))
}

fn under_its_name(expr: Expr, names: &NamePreserver, rewrite: &mut Rewrite<'_>) -> Result<Transformed<Expr>> {
    // Each key of a ROLLUP is a column of its own, and the arguments of `grouping` must stay equal to the keys.
    if matches!(expr, Expr::GroupingSet(_))
        || matches!(&expr, Expr::AggregateFunction(call) if call.func.name() == "grouping")
    {
        return expr.map_children(|key| under_its_name(key, names, rewrite));
    }
    let name = names.save(&expr);
    Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
}

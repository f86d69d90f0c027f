//! Joins on IS NOT DISTINCT FROM. DataFusion makes NULLs equal for the whole of such a join, to which its other rules
//! then add plain keys. So these keys are found last.

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

static KEYS: ExtractEquijoinPredicate = ExtractEquijoinPredicate {};

/// Stands in for DataFusion's rule, and finds only the keys of `=`.
#[derive(Debug)]
pub struct PlainJoinKeys;

impl OptimizerRule for PlainJoinKeys {
    fn name(&self) -> &str {
        KEYS.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        KEYS.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let nulls_are_equal =
            |plan: &_| matches!(plan, LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull);
        if !matches!(plan, LogicalPlan::Join(_)) || nulls_are_equal(&plan) {
            return Ok(Transformed::no(plan));
        }
        let keyed = KEYS.rewrite(plan.clone(), config)?;
        Ok(if nulls_are_equal(&keyed.data) { Transformed::no(plan) } else { keyed })
    }
}

/// For a plan that is otherwise optimised.
pub fn with_null_safe_keys(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let keyed = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Join(join) if join.on.is_empty() => KEYS.rewrite(node, config),
        _ => Ok(Transformed::no(node)),
    });
    Ok(keyed?.data)
}

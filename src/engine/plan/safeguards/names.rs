//! DataFusion pushes a physical filter down by its columns' names, and so to the wrong one of two that share a name.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;

/// Runs the rule that it holds, unless a name is ambiguous somewhere in the plan.
#[derive(Debug)]
pub struct WhereNamesAreSafe(pub Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for WhereNamesAreSafe {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        if plan.exists(|node| Ok(has_ambiguous_name(node)))? { Ok(plan) } else { self.0.optimize(plan, config) }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

fn has_ambiguous_name(node: &Arc<dyn ExecutionPlan>) -> bool {
    let names = |plan: &Arc<dyn ExecutionPlan>| plan.schema().fields().iter().map(|of| of.name().clone()).collect_vec();
    let (own, inputs) = (names(node), node.children().into_iter().map(names).collect_vec());
    if node.is::<UnionExec>() {
        return !own.iter().all_unique() || inputs.iter().any(|input| *input != own);
    }
    let keys = node.downcast_ref::<AggregateExec>().into_iter().flat_map(|groups| groups.group_expr().expr());
    let computed = keys.filter(|(key, name)| key.downcast_ref::<Column>().is_none_or(|column| column.name() != name));
    !own.iter().all_unique() || !inputs.iter().flatten().chain(computed.map(|(_, name)| name)).all_unique()
}

//! Runs a join or a grouping on the distribution key with no shuffle: one whole plan for each group of slices.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream, displayable, execute_stream,
};

use super::{Planner, properties};
use crate::engine::scan::StoredTable;
use crate::store::Distribution;

#[derive(Debug)]
pub struct SliceWiseExec {
    /// One for each partition.
    pub plans: Vec<Arc<dyn ExecutionPlan>>,
    serial: Arc<TaskContext>,
    properties: Arc<PlanProperties>,
}

pub async fn plan(planner: &Planner, input: &LogicalPlan, groups: u32) -> Result<Arc<dyn ExecutionPlan>> {
    let mut plans = Vec::new();
    for group in 0..groups {
        let restricted = input.clone().transform_up(|node| {
            let LogicalPlan::TableScan(scan) = &node else { return Ok(Transformed::no(node)) };
            let sliced =
                StoredTable::of(scan).filter(|stored| stored.table.definition.distribution != Distribution::All);
            let Some(mut stored) = sliced.cloned() else { return Ok(Transformed::no(node)) };
            stored.slice_group = (group, groups);
            Ok(Transformed::yes(stored.replacing(scan)))
        })?;
        plans.push(planner.plan(&restricted.data, &planner.serial).await?);
    }
    let properties = properties(plans[0].schema(), plans.len());
    Ok(Arc::new(SliceWiseExec { plans, serial: planner.serial.task.clone(), properties }))
}

impl SliceWiseExec {
    /// The new plans must give the same columns.
    pub fn with_plans(&self, plans: Vec<Arc<dyn ExecutionPlan>>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { plans, serial: self.serial.clone(), properties: self.properties.clone() })
    }
}

impl DisplayAs for SliceWiseExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = displayable(self.plans[0].as_ref()).indent(false).to_string();
        write!(f, "SliceWiseExec: {} groups of slices, each:", self.plans.len())?;
        first.lines().try_for_each(|line| write!(f, "\n    | {line}"))
    }
}

impl ExecutionPlan for SliceWiseExec {
    fn name(&self) -> &str {
        "SliceWiseExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    /// The plans are finished, and no rule may put a shuffle into them.
    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let plans = args.partition().map_or(&self.plans[..], |partition| &self.plans[partition..=partition]);
        let of_plan =
            |plan: &Arc<dyn ExecutionPlan>| StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new());
        let parts = plans.iter().map(of_plan).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(Statistics::try_merge_iter(parts.iter().map(Arc::as_ref), &self.schema())?.to_inexact()))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        execute_stream(self.plans[partition].clone(), self.serial.clone())
    }
}

//! Makes joins give up their thread now and then. A statement that never does can be neither cancelled nor timed out.
//!
//! DataFusion yields only after many batches of a leaf, and a join can make minutes of work from those.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream,
};
use futures::{FutureExt, StreamExt};

type Plan = Arc<dyn ExecutionPlan>;

pub fn with_yielding_joins(plan: Plan) -> Result<Plan> {
    let wrapped = plan.transform_up(|mut node| {
        // It compares each batch on its right with every row on its left, and may give no row for it.
        if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            let mut children = [join.left().clone(), Arc::new(YieldingExec(join.right().clone()))].into_iter();
            node = node.map_children(|old| Ok(Transformed::yes(children.next().unwrap_or(old))))?.data;
        }
        let is_join = node.name().ends_with("JoinExec");
        Ok(if is_join { Transformed::yes(Arc::new(CooperativeExec::new(node))) } else { Transformed::no(node) })
    });
    Ok(wrapped?.data)
}

/// Yields before every batch.
#[derive(Debug)]
struct YieldingExec(Plan);

impl DisplayAs for YieldingExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for YieldingExec {
    fn name(&self) -> &str {
        "YieldingExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.0.execute(partition, task)?.then(|batch| tokio::task::yield_now().map(|()| batch));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

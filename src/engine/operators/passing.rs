//! The physical node of an operator that hands on its input's rows unchanged.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream,
};
use futures::{StreamExt, TryStreamExt};

use super::{Plan, record_stream};
use crate::engine::outcome::Batches;

/// It has no statistics, so it is added only after DataFusion's optimiser has run.
#[derive(Clone)]
pub struct PassingExec {
    name: &'static str,
    input: Plan,
    pass: Arc<dyn Fn(usize, Batches) -> Batches + Send + Sync>,
}

impl PassingExec {
    /// `pass` is given each partition's number and batches.
    pub fn plan(
        name: &'static str,
        input: Plan,
        pass: impl Fn(usize, Batches) -> Batches + Send + Sync + 'static,
    ) -> Plan {
        Arc::new(Self { name, input, pass: Arc::new(pass) })
    }
}

impl fmt::Debug for PassingExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl DisplayAs for PassingExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl ExecutionPlan for PassingExec {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.input.execute(partition, task)?.err_into().boxed();
        Ok(record_stream(self.schema(), (self.pass)(partition, batches)))
    }
}

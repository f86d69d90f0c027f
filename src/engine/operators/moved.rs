//! Counts what a cluster would send between slices, and passes the rows on untouched.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream,
};
use futures::TryStreamExt;

use crate::engine::tracker::Tracker;

#[derive(Debug, Clone)]
pub struct MovedExec {
    pub input: Arc<dyn ExecutionPlan>,
    pub join: usize,
    pub copies: u32,
    pub slices: u32,
    pub tracker: Arc<Tracker>,
}

/// The bytes of the values themselves.
fn payload_bytes(values: &ArrayRef) -> u64 {
    match (values.as_string_view_opt(), values.data_type().primitive_width()) {
        (Some(texts), _) => texts.lengths().map(u64::from).sum(),
        (_, Some(width)) => (width * values.len()) as u64,
        _ => values.to_data().get_slice_memory_size().unwrap_or(0) as u64,
    }
}

impl DisplayAs for MovedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MovedExec: copies={}", self.copies)
    }
}

impl ExecutionPlan for MovedExec {
    fn name(&self) -> &str {
        "MovedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    /// Never exact, or DataFusion could answer a count from them and run nothing.
    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::clone(&inputs[0]).to_inexact()))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Self { join, copies, slices, tracker, .. } = self.clone();
        // One copy in every `slices` lands on the slice that it came from.
        let sent = move |amount: u64| (amount * u64::from(copies) * u64::from(slices - 1)).div_ceil(slices.into());
        let (mut rows, mut bytes) = (0, 0);
        let counted = self.input.execute(partition, task)?.inspect_ok(move |batch| {
            let before = (sent(rows), sent(bytes));
            rows += batch.num_rows() as u64;
            bytes += batch.columns().iter().map(payload_bytes).sum::<u64>();
            let mut notes = tracker.notes.lock();
            let moved = notes.moved.entry(join).or_default();
            moved.is_broadcast = copies > 1;
            moved.rows += sent(rows) - before.0;
            moved.bytes += sent(bytes) - before.1;
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), counted)))
    }
}

//! The physical node of an operator that takes all its input before it gives any output.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream, execute_stream_partitioned,
};
use futures::{StreamExt, TryStreamExt};

use super::{properties, record_stream};
use crate::engine::outcome::Batches;

/// Waking another thread costs about as much as decoding a narrow batch, so batches are handed over this many at a time.
pub const BUNDLE_BATCHES: usize = 8;
const BUNDLE_BYTES: usize = 2 << 20;

pub trait Gathering: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    fn schema(&self, input: SchemaRef) -> SchemaRef {
        input
    }

    fn run(self: Arc<Self>, input: Batches, schema: SchemaRef, task: Arc<TaskContext>) -> Batches;
}

pub struct GatheringExec {
    operator: Arc<dyn Gathering>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl GatheringExec {
    pub fn plan(operator: impl Gathering, input: &Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self {
            properties: properties(operator.schema(input.schema()), 1),
            operator: Arc::new(operator),
            input: input.clone(),
        })
    }
}

impl fmt::Debug for GatheringExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.operator.name())
    }
}

impl DisplayAs for GatheringExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.operator.name())
    }
}

impl ExecutionPlan for GatheringExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            operator: self.operator.clone(),
            input: children.swap_remove(0),
            properties: self.properties.clone(),
        }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = merged(execute_stream_partitioned(self.input.clone(), task.clone())?);

        Ok(record_stream(self.schema(), self.operator.clone().run(input, self.schema(), task)))
    }
}

/// The batches of all partitions, which run side by side, in no order.
fn merged(mut partitions: Vec<SendableRecordBatchStream>) -> Batches {
    match partitions.len() {
        1 => partitions.swap_remove(0).err_into().boxed(),
        _ => futures::stream::select_all(partitions.into_iter().map(computed_ahead)).boxed(),
    }
}

fn computed_ahead(partition: SendableRecordBatchStream) -> Batches {
    let fill = |mut rest: SendableRecordBatchStream| {
        SpawnedTask::spawn(async move {
            let (mut bundle, mut bytes) = (Vec::new(), 0);
            while bundle.len() < BUNDLE_BATCHES && bytes < BUNDLE_BYTES {
                let Some(batch) = rest.try_next().await? else { return Result::<_>::Ok((bundle, None)) };
                bytes += batch.get_array_memory_size();
                bundle.push(batch);
            }
            Ok((bundle, Some(rest)))
        })
    };
    Box::pin(try_stream! {
        let mut next = Some(fill(partition));
        while let Some(filling) = next {
            let (bundle, rest) = filling.await??;
            next = rest.map(fill);
            for batch in bundle {
                yield batch;
            }
        }
    })
}

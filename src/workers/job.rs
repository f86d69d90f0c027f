//! A job as the leaf of a plan. It gives one row: the answer, or why there is none.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::FutureExt;

use super::Work;
use crate::error::Error;

#[derive(Debug)]
pub struct JobExec {
    job: Arc<[u8]>,
    properties: Arc<PlanProperties>,
}

/// The extension of a worker's session that does its jobs.
pub struct Doer(pub Arc<dyn Work>);

impl JobExec {
    pub fn new(job: Arc<[u8]>) -> Self {
        let fields =
            vec![Field::new("answer", DataType::LargeBinary, true), Field::new("failure", DataType::Utf8, true)];
        let (columns, one) =
            (EquivalenceProperties::new(Arc::new(Schema::new(fields))), Partitioning::UnknownPartitioning(1));
        Self { job, properties: Arc::new(PlanProperties::new(columns, one, EmissionType::Final, Boundedness::Bounded)) }
    }

    /// What the job came to, or `None` if these are not all of its output.
    pub fn outcome(batches: &[RecordBatch]) -> Option<Result<Vec<u8>, String>> {
        let row = batches.iter().find(|batch| batch.num_rows() == 1)?;
        let (answer, failure) = (row.column(0).as_binary_opt::<i64>()?, row.column(1).as_string_opt::<i32>()?);
        let answer = answer.iter().flatten().map(|answer| Ok(answer.to_vec()));
        answer.chain(failure.iter().flatten().map(|why| Err(why.into()))).next()
    }
}

impl DisplayAs for JobExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for JobExec {
    fn name(&self) -> &str {
        "JobExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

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

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let doer =
            task.session_config().get_extension::<Doer>().ok_or_else(|| exec_datafusion_err!("this is no worker"))?;
        let (job, schema) = (self.job.clone(), self.schema());
        let row = async move {
            let outcome = AssertUnwindSafe(doer.0.answer(&job)).catch_unwind().await.map_err(Error::of_panic).flatten();
            let answer: ArrayRef = Arc::new(LargeBinaryArray::from_iter([outcome.as_ref().ok()]));
            let failure = Arc::new(StringArray::from_iter([outcome.err().map(|error| error.to_string())]));
            Ok(RecordBatch::try_new(schema, vec![answer, failure])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(row))))
    }
}

#[derive(Debug)]
pub struct JobCodec;

impl PhysicalExtensionCodec for JobCodec {
    fn try_decode(
        &self,
        job: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(JobExec::new(job.into())))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let node =
            node.downcast_ref::<JobExec>().ok_or_else(|| internal_datafusion_err!("{} is no job", node.name()))?;
        out.extend_from_slice(&node.job);
        Ok(())
    }
}

//! The operators that DataFusion lacks, as one kind of logical node and the planner that makes them physical.

mod exec;
mod join_filters;
mod moved;
mod passing;
mod ranges;
mod reducers;
mod reservoir;
mod slice_wise;
mod yielding;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties, SendableRecordBatchStream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use futures::TryStreamExt;
use itertools::Itertools;

use self::exec::GatheringExec;
use self::moved::MovedExec;
use self::reducers::Reducers;
use self::reservoir::Reservoir;
use super::outcome::Batches;
use super::planners::Physical;
use super::scan::Hidden;
use super::shuffle::Room;
use super::tracker::Tracker;
use crate::error::Result;
use crate::sql::Sample;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash)]
pub enum Operator {
    /// Its expressions are each row's stratum and its slice. If `numbered`, it adds the sample's number as a column.
    Sample { sample: Sample, numbered: bool, seed: u64 },
    /// Its expressions are the keys to distribute by, then one to sort by for each of `order`.
    Reduce { number: usize, reducers: u32, order: Vec<SortOptions>, seed: u64 },
    /// An ORDER BY on its expressions, done by one reducer.
    Order { order: Vec<SortOptions> },
    /// A hint that only the first `rows` in order of its expressions, and their ties, are needed above.
    Ties { rows: usize, order: Vec<SortOptions> },
    /// Counts the rows that a cluster would send for a join: each goes to `copies` of the `slices`.
    Moved { join: usize, copies: u32, slices: u32 },
    /// Names the join below, for EXPLAIN.
    Joined { join: usize, label: &'static str },
    /// Runs its input apart for each group of slices. DataFusion sees it as a leaf.
    SliceWise { groups: u32 },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Node {
    pub operator: Operator,
    pub exprs: Vec<Expr>,
    pub input: LogicalPlan,
    schema: DFSchemaRef,
}

impl Node {
    fn new(operator: Operator, exprs: Vec<Expr>, input: LogicalPlan) -> PlanResult<Self> {
        let mut schema = input.schema().clone();
        if let Operator::Sample { numbered: true, .. } = operator {
            let number = DFSchema::from_unqualified_fields(vec![Hidden::SampleId.field()].into(), Default::default())?;
            schema = Arc::new(schema.join(&number)?);
        }
        Ok(Self { operator, exprs, input, schema })
    }

    pub fn plan(operator: Operator, exprs: Vec<Expr>, input: LogicalPlan) -> PlanResult<LogicalPlan> {
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(Self::new(operator, exprs, input)?) }))
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(extension) = plan { extension.node.as_any().downcast_ref() } else { None }
    }
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.operator, &self.exprs, &self.input).partial_cmp(&(&other.operator, &other.exprs, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for Node {
    fn name(&self) -> &str {
        "Skewd"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        if let Operator::SliceWise { .. } = self.operator { Vec::new() } else { vec![&self.input] }
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.exprs.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.operator, self.exprs.iter().format(", "))
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> PlanResult<Self> {
        Self::new(self.operator.clone(), exprs, inputs.pop().unwrap_or_else(|| self.input.clone()))
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![
            output_columns.iter().copied().filter(|&column| column < self.input.schema().fields().len()).collect(),
        ])
    }
}

/// Makes physical plans for one statement.
#[derive(Clone)]
pub struct Planner {
    pub tracker: Arc<Tracker>,
    pub room: Room,
    /// For the parts of a plan that run slice by slice.
    pub serial: Physical,
}

impl Planner {
    pub async fn plan(&self, plan: &LogicalPlan, how: &Physical) -> Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(self.clone())]);
        let plan = planner.create_physical_plan(plan, how.state.as_ref()).await?;
        Ok(yielding::with_yielding_joins(join_filters::with_join_filters(plan)?)?)
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        planning: &PhysicalPlanningContext,
    ) -> PlanResult<Option<Arc<dyn ExecutionPlan>>> {
        let Some(node) = node.as_any().downcast_ref::<Node>() else { return Ok(None) };
        let physical = |expr| planner.create_physical_expr(expr, node.input.schema(), session, planning);
        let (exprs, tracker) = (node.exprs.iter().map(physical).try_collect()?, self.tracker.clone());
        Ok(Some(match node.operator.clone() {
            Operator::Sample { sample, numbered, seed } => {
                GatheringExec::plan(Reservoir { sample, numbered, seed, exprs, tracker }, &inputs[0])
            }
            Operator::Reduce { number, reducers, order, seed } => GatheringExec::plan(
                Reducers { number: Some(number), reducers, order, seed, exprs, tracker, room: self.room.clone() },
                &inputs[0],
            ),
            Operator::Order { order } => GatheringExec::plan(
                Reducers { number: None, reducers: 1, order, seed: 0, exprs, tracker, room: self.room.clone() },
                &inputs[0],
            ),
            Operator::Moved { join, copies, slices } => {
                Arc::new(MovedExec { input: inputs[0].clone(), join, copies, slices, tracker })
            }
            Operator::Ties { .. } | Operator::Joined { .. } => inputs[0].clone(),
            Operator::SliceWise { groups } => slice_wise::plan(self, &node.input, groups).await?,
        }))
    }
}

type Plan = Arc<dyn ExecutionPlan>;

/// `node`, reading these instead.
fn with_inputs(node: Plan, inputs: impl IntoIterator<Item = Plan>) -> PlanResult<Plan> {
    let mut inputs = inputs.into_iter();
    Ok(node.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data)
}

/// Nothing is promised about which rows a partition has: DataFusion would take a hash to be its own.
pub fn properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let (equivalence, partitioning) =
        (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(partitions));
    let properties = PlanProperties::new(equivalence, partitioning, EmissionType::Incremental, Boundedness::Bounded);
    Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative))
}

pub fn record_stream(schema: SchemaRef, batches: Batches) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.err_into()))
}

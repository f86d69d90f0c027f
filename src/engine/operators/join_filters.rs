//! Tells the scans on a hash join's probing side which keys its hashed side has.
//!
//! A key is followed down the plan by its position. DataFusion 55 follows it by name, and so can filter the wrong one of
//! two tables that both have an `id`.

use std::sync::Arc;

use async_stream::try_stream;
use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::JoinType;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;

use super::passing::PassingExec;
use super::slice_wise::SliceWiseExec;
use super::{Plan, with_inputs};
use crate::engine::scan::{Gathered, JoinKeys, ScanExec};

pub fn with_join_filters(plan: Plan) -> Result<Plan> {
    let filtered = plan.transform_up(|node| {
        let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| ignores_unmatched(join)) else {
            return Ok(Transformed::no(node));
        };
        let (mut hashed, mut probing) = (join.left().clone(), join.right().clone());
        for (key, probe) in join.on() {
            let data_type = key.data_type(&hashed.schema())?;
            let keys = Arc::new(JoinKeys::new(hashed.output_partitioning().partition_count()));
            if let Some(column) = position(probe).filter(|_| JoinKeys::can_be(&data_type))
                && probe.data_type(&probing.schema())? == data_type
                && let Some(restricted) = restricted(&probing, column, &keys)?
            {
                (hashed, probing) = (gathering(hashed, key.clone(), keys), restricted);
            }
        }
        with_inputs(node, [hashed, probing]).map(Transformed::yes)
    });
    Ok(filtered?.data)
}

/// Whether a probing row that equals no key has any effect.
fn ignores_unmatched(join: &HashJoinExec) -> bool {
    use JoinType::*;
    matches!(join.join_type(), Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi)
        && join.null_equality() == NullEquality::NullEqualsNothing
        && !join.null_aware
}

fn gathering(input: Plan, key: Arc<dyn PhysicalExpr>, keys: Arc<JoinKeys>) -> Plan {
    PassingExec::plan("JoinKeysExec", input, move |partition, batches| {
        let (key, keys) = (key.clone(), keys.clone());
        Box::pin(try_stream! {
            let mut gathered = Gathered::default();
            for await batch in batches {
                let batch = batch?;
                gathered.add(key.evaluate(&batch)?.into_array(batch.num_rows())?);
                yield batch;
            }
            keys.end_partition(partition, gathered);
        })
    })
}

/// `plan`, in which the scans that an output column comes from use `keys`; `None` if no scan can.
fn restricted(plan: &Plan, column: usize, keys: &Arc<JoinKeys>) -> Result<Option<Plan>> {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Ok(scan.with_join_keys(column, keys).map(|scan| Arc::new(scan) as Plan));
    }
    let slice_wise = plan.downcast_ref::<SliceWiseExec>();
    let (mut inputs, mut is_changed) = (Vec::new(), false);
    for (number, input) in (0..).zip(slice_wise.map_or_else(|| plan.children(), |node| node.plans.iter().collect())) {
        let changed = origin(plan, column, number).map_or(Ok(None), |column| restricted(input, column, keys))?;
        is_changed |= changed.is_some();
        inputs.push(changed.unwrap_or_else(|| input.clone()));
    }
    Ok(match slice_wise {
        _ if !is_changed => None,
        Some(node) => Some(node.with_plans(inputs)),
        None => Some(with_inputs(plan.clone(), inputs)?),
    })
}

/// The column of one of a node's inputs that an output column repeats, if the node can do without some of its rows.
/// What a cluster would send is counted in full, so no filter goes below a `MovedExec`.
fn origin(node: &Plan, column: usize, input: usize) -> Option<usize> {
    let unprojected = |projection: Option<&[usize]>| projection.map_or(column, |projection| projection[column]);
    if node.fetch().is_some() {
        None
    } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        position(&projection.expr()[column].expr)
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        Some(unprojected(filter.projection().as_deref()))
    } else if let Some(groups) = node.downcast_ref::<AggregateExec>() {
        let is_plain = groups.group_expr().is_single() && groups.limit_options().is_none();
        position(&groups.group_expr().expr().get(column).filter(|_| is_plain)?.0)
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        let (column, left_width) = (unprojected(join.projection.as_deref()), join.left().schema().fields().len());
        match (join.join_type(), input) {
            (JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti, 0) => {
                Some(column).filter(|&column| column < left_width)
            }
            (JoinType::Inner | JoinType::Right, 1) => column.checked_sub(left_width),
            (JoinType::RightSemi | JoinType::RightAnti, 1) => Some(column),
            _ => None,
        }
    } else {
        let deals_rows = node.is::<RepartitionExec>() || node.is::<CoalescePartitionsExec>() || node.is::<UnionExec>();
        let passes_rows = node.is::<PassingExec>() || node.is::<CooperativeExec>() || node.is::<SliceWiseExec>();
        (deals_rows || passes_rows).then_some(column)
    }
}

fn position(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

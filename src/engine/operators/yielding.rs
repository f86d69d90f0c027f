//! Makes joins give up their thread now and then. A statement that never does can be neither cancelled nor timed out.
//!
//! DataFusion yields only after many batches of a leaf, and a join can make minutes of work from those.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use futures::{FutureExt, StreamExt};

use super::passing::PassingExec;
use super::{Plan, is_join, with_inputs};

pub fn with_yielding_joins(plan: Plan) -> Result<Plan> {
    let wrapped = plan.transform_up(|mut node| {
        // It compares each batch on its right with every row on its left, and may give no row for it.
        if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            let right = PassingExec::plan("YieldingExec", join.right().clone(), |_, batches| {
                batches.then(|batch| tokio::task::yield_now().map(|()| batch)).boxed()
            });
            node = with_inputs(node.clone(), [join.left().clone(), right])?;
        }
        Ok(if is_join(&node) { Transformed::yes(Arc::new(CooperativeExec::new(node))) } else { Transformed::no(node) })
    });
    Ok(wrapped?.data)
}

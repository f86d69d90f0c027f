//! Makes joins give up their thread now and then. A statement that never does can be neither cancelled nor timed out.
//!
//! DataFusion yields only after many batches of a leaf, and a join can make minutes of work from those.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::coop::CooperativeExec;
use futures::{FutureExt, StreamExt};

use super::passing::PassingExec;
use super::{Plan, with_inputs};

pub fn with_yielding_joins(plan: Plan) -> Result<Plan> {
    let wrapped = plan.transform_up(|node| {
        let (true, &[left, right]) = (node.name().ends_with("JoinExec"), node.children().as_slice()) else {
            return Ok(Transformed::no(node));
        };
        // One batch on the right may be compared with millions of rows on the left, and give no row.
        let right = PassingExec::plan("YieldingExec", right.clone(), |_, batches| {
            batches.then(|batch| tokio::task::yield_now().map(|()| batch)).boxed()
        });
        Ok(Transformed::yes(Arc::new(CooperativeExec::new(with_inputs(node.clone(), [left.clone(), right])?)) as Plan))
    });
    Ok(wrapped?.data)
}

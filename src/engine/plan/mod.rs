//! From a parsed query to a running plan.
//!
//! Binding gives DataFusion's logical plan with the warehouses' meaning. After DataFusion's optimiser, our own
//! rules move TOP and SAMPLE into scans and plan joins by the tables' layout.

mod bind;
mod clauses;
mod collation;
mod explain;
mod expressions;
mod hidden;
mod lateral;
mod layout;
mod lookups;
mod named;
mod origin;
mod path;
mod pushdown;
mod safeguards;
mod sentences;
mod shortcut;
mod small_groups;
mod table_sample;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};

pub use self::bind::{Bound, bind, bind_view, stored_scan};
pub use self::explain::{Step, explain};
use self::path::Path;
pub use self::safeguards::{PlainJoinKeys, WhereNamesAreSafe};
pub use self::shortcut::shortcut;
use super::context::Context;
use super::errors::of_correlation;
use super::operators::{Node, Operator, Planner};
use super::outcome::{Batches, ResultColumn, Rows};
use super::planners::Physical;
use super::shuffle::Room;
use crate::error::Result;
use crate::sql::Query;

/// Where a query's rows go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To the client. Only such a query can be a fetch task.
    Result,
    Write,
}

pub struct Planned {
    pub logical: LogicalPlan,
    pub columns: Vec<ResultColumn>,
    path: Path,
}

pub fn plan(context: &Context<'_>, query: &Query, purpose: Purpose) -> Result<Planned> {
    optimize(context, bind(context, query)?, purpose)
}

/// DataFusion's own passes.
pub fn simplify(context: &Context<'_>, plan: LogicalPlan, is_simple: bool) -> Result<LogicalPlan> {
    let planners = &context.engine.planners;
    let options = planners.parallel.state.config_options();
    let started = chrono::DateTime::from_timestamp_micros(context.tracker.started_micros).unwrap_or_default();
    let config = OptimizerContext::new_with_config_options(options.clone()).with_query_execution_start_time(started);
    let analyzed = planners.analyzer.execute_and_check(plan, options, |_, _| ())?;
    Ok(match is_simple {
        true => planners.short_optimizer.optimize(analyzed, &config.with_max_passes(1), |_, _| ())?,
        false => {
            let sound = safeguards::with_sound_correlations(analyzed)?;
            let is_correlated = safeguards::has_correlation(&sound);
            let optimized = planners.full_optimizer.optimize(sound, &config, |_, _| ());
            let optimized =
                optimized.map_err(|error| if is_correlated { of_correlation(error) } else { error.into() })?;
            safeguards::with_null_safe_keys(optimized, &config)?
        }
    })
}

pub fn optimize(context: &Context<'_>, bound: Bound, purpose: Purpose) -> Result<Planned> {
    let columns = bound.columns();
    let is_simple = path::is_simple(&bound.plan);
    let is_fetch_task = purpose == Purpose::Result && path::is_fetch_task(&bound, context.settings);
    let optimized = simplify(context, bound.plan, is_simple)?;
    if context.settings.strict {
        path::check_strict(&optimized)?;
    }
    let pushed = pushdown::push_into_scans(optimized, context.settings.sample_method)?;
    let (logical, largest_build_bytes) =
        if is_simple { (pushed, 0) } else { layout::plan_by_layout(pushed, context.engine.options.slices)? };
    let path = match () {
        () if is_fetch_task => Path::FetchTask,
        () if is_simple && path::picks_rows(&logical) => Path::Direct,
        // Rows that arrive in another order would make another draw.
        () if bound.samples && context.settings.sample_seed.is_some() => Path::SerialJob,
        () if largest_build_bytes > context.engine.options.memory_bytes / 4 => Path::SpillingJob,
        () => Path::Job,
    };
    // Coercion can widen the types that binding gave.
    let columns = columns.into_iter().zip(logical.schema().fields()).map(|(column, field)| ResultColumn {
        declared: column.declared.filter(|declared| declared.arrow() == *field.data_type()),
        data_type: field.data_type().clone(),
        ..column
    });
    Ok(Planned { columns: columns.collect(), logical, path })
}

impl Planned {
    pub async fn physical(&self, context: &Context<'_>) -> Result<(Arc<dyn ExecutionPlan>, Physical)> {
        let planners = &context.engine.planners;
        let (how, within_slices) = match self.path {
            Path::FetchTask | Path::Direct => (&planners.direct, &planners.serial),
            Path::SerialJob => (&planners.serial, &planners.serial),
            Path::SpillingJob => (&planners.spilling, &planners.spilling),
            Path::Job => (&planners.parallel, &planners.serial),
        };
        let planner =
            Planner { tracker: context.tracker.clone(), room: Room::of(context.engine), serial: within_slices.clone() };
        let steps = explain::outline(&self.logical);
        context.tracker.notes.lock().steps = steps;
        context.tracker.fetch_task.store(self.path == Path::FetchTask, Relaxed);
        Ok((
            planner.plan(&pushdown::sort_in_ranges(self.logical.clone(), self.path == Path::Direct)?, how).await?,
            how.clone(),
        ))
    }

    pub async fn batches(&self, context: &Context<'_>) -> Result<Batches> {
        let (plan, how) = self.physical(context).await?;
        Ok(execute_stream(plan, how.task)?.err_into().boxed())
    }

    pub async fn rows(self, context: &Context<'_>) -> Result<Rows> {
        Ok(Rows { batches: self.batches(context).await?, columns: self.columns })
    }

    /// Whether the rows are the outputs of reducers, one after another.
    pub fn ends_in_reducers(&self) -> bool {
        let mut node = &self.logical;
        while let (LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_), [input]) =
            (node, node.inputs().as_slice())
        {
            node = input;
        }
        Node::of(node).is_some_and(|node| matches!(node.operator, Operator::Reduce { .. }))
    }
}

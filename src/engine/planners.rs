//! DataFusion's planning state. It is built once and holds nothing of any session, so no statement copies it.

use std::path::Path;
use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{Analyzer, Optimizer, OptimizerRule};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;

use super::plan::{PlainJoinKeys, WhereNamesAreSafe};
use crate::error::Result;
use crate::store::PAGE_ROWS;

pub struct Planners {
    pub analyzer: Analyzer,
    pub full_optimizer: Optimizer,
    /// The only passes that can change a plan with one table and no subquery.
    pub short_optimizer: Optimizer,
    pub parallel: Physical,
    pub serial: Physical,
    /// One stream, and no physical optimiser: for a plan whose scan does nearly all the work.
    pub direct: Physical,
    /// Hash joins cannot spill, so this joins by sorting.
    pub spilling: Physical,
}

/// One way to turn a logical plan into a physical one.
#[derive(Clone)]
pub struct Physical {
    pub state: Arc<SessionState>,
    pub task: Arc<TaskContext>,
}

impl Planners {
    pub fn new(memory_bytes: u64, scratch: &Path) -> Result<Self> {
        let pool = FairSpillPool::new(memory_bytes as usize);
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).with_temp_file_path(scratch);
        let runtime = runtime.with_max_temp_directory_size(u64::MAX).build_arc()?;
        let builder = |partitions, hash_joins| state_builder(&runtime, partitions, hash_joins);
        let rules = Optimizer::new().rules.into_iter();
        let rules = rules.map(|rule| if rule.name() == PlainJoinKeys.name() { Arc::new(PlainJoinKeys) } else { rule });
        Ok(Self {
            analyzer: Analyzer::new(),
            full_optimizer: Optimizer::with_rules(rules.collect()),
            short_optimizer: Optimizer::with_rules(vec![
                Arc::new(SimplifyExpressions::new()),
                Arc::new(PushDownFilter::new()),
                Arc::new(PushDownLimit::new()),
                Arc::new(OptimizeProjections::new()),
            ]),
            parallel: Physical::new(builder(crate::cores(), true).with_default_features()),
            serial: Physical::new(builder(1, true)),
            direct: Physical::new(builder(1, true).with_physical_optimizer_rules(Vec::new())),
            spilling: Physical::new(builder(crate::cores().max(2), false)),
        })
    }
}

impl Physical {
    fn new(builder: SessionStateBuilder) -> Self {
        let state = builder.build();
        Self { task: state.task_ctx(), state: Arc::new(state) }
    }
}

fn state_builder(runtime: &Arc<RuntimeEnv>, partitions: usize, hash_joins: bool) -> SessionStateBuilder {
    let mut config = SessionConfig::new().with_target_partitions(partitions).with_batch_size(PAGE_ROWS);
    // DataFusion 55's repartitioning deadlocks if two of its spill files are open at once, so each batch ends its file.
    config = config.set_usize("datafusion.execution.max_spill_file_size_bytes", 1);
    let options = config.options_mut();
    // Scans bring their own partitions, and dealing batches around would lose the order of reducers' output.
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.prefer_hash_join = hash_joins;
    // Joins hand down their keys by a rule of ours.
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    // Most probes of a filtered dimension miss, and an array that is indexed by the key tells so soonest.
    options.execution.perfect_hash_join_small_build_threshold = 1 << 18;
    options.execution.perfect_hash_join_min_key_density = 0.04;
    // Under two windows that each look ahead, a LIMIT would leave rows for only one of them.
    options.optimizer.enable_window_limits = false;
    // A sort in a subquery may be the mark of a SAMPLE.
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.execution.skip_physical_aggregate_schema_check = true;
    options.execution.time_zone = Some("+00:00".into());
    let rules =
        PhysicalOptimizer::new().rules.into_iter().map(|rule| match rule.name().starts_with("FilterPushdown") {
            true => Arc::new(WhereNamesAreSafe(rule)),
            false => rule,
        });
    let builder = SessionStateBuilder::new().with_physical_optimizer_rules(rules.collect());
    builder.with_config(config).with_runtime_env(runtime.clone())
}

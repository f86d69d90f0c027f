//! The scan as a node of a physical plan.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_stream::try_stream;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Statistics, runtime::SpawnedTask};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as PlanResult;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream,
};
use futures::stream::{BoxStream, StreamExt};

use super::bounds::Test;
use super::join_keys::{JoinFilter, JoinKeys};
use super::{Access, Pick, Scan, Zone};
use crate::engine::operators::{properties, record_stream};
use crate::engine::outcome::Batches;
use crate::error::Result;
use crate::store::PAGE_ROWS;

/// A partition costs a task and a hand-over, so it must have about this much to read.
const PARTITION_ZONES_MIN: usize = 8;
/// Fetching is shared among cores in parts of this many rows.
const FETCH_ROWS: usize = PAGE_ROWS / 8;

#[derive(Debug, Clone)]
pub struct ScanExec {
    scan: Arc<Scan>,
    /// The zones of each partition. A scan that picks its rows has one partition, and finds its own zones.
    partitions: Vec<Arc<[Zone]>>,
    /// Filters that a sort or an aggregate above tightens as it runs. They only prune zones.
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    /// Positions among the table's columns, each with the keys that a join above will match it with.
    join_keys: Vec<(usize, Arc<JoinKeys>)>,
    properties: Arc<PlanProperties>,
    ranges: OnceLock<Vec<ColumnStatistics>>,
}

impl ScanExec {
    pub fn new(scan: Scan, partitions_max: usize) -> Self {
        let zones = if matches!(scan.source.access, Access::All) { scan.zones() } else { Vec::new() };
        // A plain LIMIT reads one slice, and more only if it must.
        let count =
            if scan.limit.is_some() && scan.conjuncts.is_empty() { 1 } else { zones.len() / PARTITION_ZONES_MIN };
        let count = count.clamp(1, partitions_max);
        let partitions =
            (0..count).map(|part| zones[part * zones.len() / count..(part + 1) * zones.len() / count].into());
        let properties = properties(scan.schema.clone(), count);
        Self {
            partitions: partitions.collect(),
            scan: Arc::new(scan),
            dynamic_filters: Vec::new(),
            join_keys: Vec::new(),
            properties,
            ranges: OnceLock::new(),
        }
    }

    /// The rows in the zones that it will read.
    pub fn rows_max(&self) -> u64 {
        self.partitions.iter().map(|zones| self.scan.visible_rows(zones)).sum()
    }

    /// A scan that may leave out the rows in which an output column is none of `keys`, if this one can.
    pub fn with_join_keys(&self, output: usize, keys: &Arc<JoinKeys>) -> Option<Self> {
        let column =
            Some(self.scan.projection[output]).filter(|&at| at < self.scan.table().definition.columns.len())?;
        let join_keys = self.join_keys.iter().cloned().chain([(column, keys.clone())]).collect();
        self.gives_all_matches().then(|| Self { join_keys, ..self.clone() })
    }

    fn gives_all_matches(&self) -> bool {
        self.scan.limit.is_none() && matches!(self.scan.source.access, Access::All)
    }

    pub fn batches(&self, partition: usize) -> Batches {
        if matches!(self.scan.source.access, Access::All) { self.read_zones(partition) } else { self.read_picks() }
    }

    fn read_zones(&self, partition: usize) -> Batches {
        let (scan, zones, dynamic_filters) =
            (self.scan.clone(), self.partitions[partition].clone(), self.dynamic_filters.clone());
        let mut joins: Vec<_> = self.join_keys.iter().cloned().map(JoinFilter::new).collect();
        Box::pin(try_stream! {
            let (mut wanted, mut tests) = (scan.limit.unwrap_or(usize::MAX), DynamicTests::default());
            for &zone in zones.iter() {
                tokio::task::coop::consume_budget().await;
                let (run, definition) = (zone.run(scan.table()), &scan.table().definition);
                let number = zone.number as usize;
                if !tests.current(&dynamic_filters, definition)?.all(|test| test.on(run, number).possible)
                    || !joins.iter().all(|join| join.may_match(definition, run, number))
                {
                    continue;
                }
                let mut selection = scan.select(zone)?;
                joins.iter_mut().try_for_each(|join| join.sift(&mut selection))?;
                selection.truncate(wanted);
                wanted -= selection.count();
                if selection.count() > 0 {
                    yield selection.into_batch()?;
                }
                if wanted == 0 {
                    break;
                }
            }
        })
    }

    fn read_picks(&self) -> Batches {
        let scan = self.scan.clone();
        Box::pin(try_stream! {
            let (mut picks, fresh) = match &scan.source.access {
                Access::Best { keys, rows, with_ties } => (scan.best(keys, *rows, *with_ties).await?, false),
                Access::Sample { sample, stratum, seed } => {
                    (scan.sample(sample, stratum.as_ref(), *seed).await?, scan.draws_from_counts(stratum.as_ref()))
                }
                Access::All => (Vec::new(), false),
            };
            picks.sort_unstable();
            // A part ends with a zone, so that no page is decoded twice.
            let mut parts: Vec<Vec<Pick>> = Vec::new();
            for zone in picks.chunk_by(|a, b| a.zone == b.zone).flat_map(|zone| zone.chunks(PAGE_ROWS)) {
                match parts.last_mut().filter(|part| part.len() < FETCH_ROWS.min(picks.len() / 4).max(64)) {
                    Some(part) => part.extend_from_slice(zone),
                    None => parts.push(zone.to_vec()),
                }
            }
            for await batch in in_parallel(parts, move |part| scan.fetch(&part, fresh)) {
                yield batch?;
            }
        })
    }
}

/// The dynamic filters as tests, compiled again only when one has changed.
#[derive(Default)]
struct DynamicTests(Vec<(Arc<dyn PhysicalExpr>, u64, Test)>);

impl DynamicTests {
    fn current(
        &mut self,
        filters: &[Arc<dyn PhysicalExpr>],
        table: &crate::store::TableDefinition,
    ) -> Result<impl Iterator<Item = &Test>> {
        self.0.extend(filters[self.0.len()..].iter().map(|filter| (filter.clone(), u64::MAX, Test::Unknown)));
        for (filter, generation, test) in &mut self.0 {
            let latest = filter.snapshot_generation();
            if std::mem::replace(generation, latest) != latest {
                *test = filter.snapshot()?.map_or(Test::Unknown, |expr| Test::of(&expr, table));
            }
        }
        Ok(self.0.iter().map(|(.., test)| test))
    }
}

/// Does the work for each task, on all cores unless there is only one task, and gives the results in order.
pub fn in_parallel<T, R, F>(tasks: Vec<T>, work: F) -> BoxStream<'static, Result<R>>
where
    T: Send + 'static,
    R: Send + 'static,
    F: Fn(T) -> Result<R> + Send + Sync + 'static,
{
    if tasks.len() <= 1 {
        return futures::stream::iter(tasks).map(work).boxed();
    }
    let work = Arc::new(work);
    let spawn = move |task| {
        let work = work.clone();
        let spawned = SpawnedTask::spawn(async move { work(task) });
        async move { spawned.await? }
    };
    futures::stream::iter(tasks).map(spawn).buffered(2 * crate::cores()).boxed()
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zones: usize = self.partitions.iter().map(|zones| zones.len()).sum();
        write!(
            f,
            "ScanExec: table={}, partitions={}, zones={zones}",
            self.scan.table().definition.name,
            self.partitions.len()
        )
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// The operators that feed the dynamic filters start afresh too, with new ones.
    fn reset_state(self: Arc<Self>) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { dynamic_filters: Vec::new(), join_keys: Vec::new(), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        self.dynamic_filters
            .iter()
            .try_fold(TreeNodeRecursion::Continue, |so_far, filter| so_far.visit_sibling(|| visit(filter)))
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> PlanResult<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let filters = offered.parent_filters.iter().map(|parent| parent.filter.clone());
        let dynamic: Vec<_> =
            filters.filter(|filter| filter.downcast_ref::<DynamicFilterPhysicalExpr>().is_some()).collect();
        let answer = FilterPushdownPropagation::all_unsupported(offered);
        if dynamic.is_empty() || !self.gives_all_matches() {
            return Ok(answer);
        }
        Ok(answer.with_updated_node(Arc::new(Self {
            dynamic_filters: [self.dynamic_filters.clone(), dynamic].concat(),
            ..self.clone()
        })))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> PlanResult<Arc<Statistics>> {
        let (scan, mut statistics) = (&self.scan, Statistics::new_unknown(&self.scan.schema));
        let partitions =
            args.partition().map_or(&self.partitions[..], |partition| &self.partitions[partition..=partition]);
        let visible = partitions.iter().map(|zones| scan.visible_rows(zones)).sum::<u64>() as usize;
        let shares = scan.source.slice_group.1 as usize * self.partitions.len() / partitions.len();
        let rows = match (&scan.source.access, scan.source.estimated_rows) {
            (Access::All, _) if scan.conjuncts.is_empty() => {
                Precision::Exact(visible.min(scan.limit.unwrap_or(visible)))
            }
            (_, Some(estimate)) => Precision::Inexact((estimate as usize).div_ceil(shares)),
            (Access::All, None) => Precision::Inexact(visible),
            _ => Precision::Absent,
        };
        let row_bytes: usize =
            scan.schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(32)).sum();
        (statistics.num_rows, statistics.total_byte_size) =
            (rows, rows.map(|rows| rows * row_bytes.max(1)).to_inexact());
        statistics
            .column_statistics
            .clone_from(self.ranges.get_or_init(|| scan.column_ranges(&self.partitions.concat())));
        Ok(Arc::new(statistics))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        Ok(record_stream(self.scan.schema.clone(), self.batches(partition)))
    }
}

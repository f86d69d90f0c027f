//! EXPLAIN: the plan as numbered steps in plain sentences and, with ANALYZE, what each slice and reducer did.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::displayable;
use futures::TryStreamExt;
use itertools::Itertools;

use super::path::Path;
use super::sentences::{count, sentence};
use super::{Purpose, plan};
use crate::engine::context::Context;
use crate::engine::operators::{Node, Operator};
use crate::engine::outcome::Rows;
use crate::engine::scan::StoredTable;
use crate::engine::tracker::{ScanCounters, Tracker, Work};
use crate::error::Result;
use crate::sql::Query;
use crate::store::Distribution;

/// With more slices or reducers than this, only the busiest are listed.
const PARTS_LISTED_MAX: usize = 32;

/// One node of a plan, as Redshift's logs name it.
#[derive(Debug, Clone)]
pub struct Step {
    /// The number of the step that takes its rows, from 1; 0 for the last.
    pub parent: usize,
    pub node: String,
    pub filter: Option<String>,
    pub estimated_rows: Option<u64>,
    pub scan: Option<Arc<ScanCounters>>,
}

impl Step {
    pub(super) fn named(name: &str, parent: usize) -> Self {
        Self { parent, node: format!("XN {name}"), filter: None, estimated_rows: None, scan: None }
    }

    pub(super) fn scan(stored: &StoredTable, filters: &[Expr], parent: usize) -> Self {
        Self {
            filter: (!filters.is_empty()).then(|| super::sentences::conditions(filters)),
            estimated_rows: stored.estimated_rows,
            scan: Some(stored.counters.clone()),
            ..Self::named(&format!("Seq Scan on {}", stored.table.definition.name.table), parent)
        }
    }
}

/// The inputs of a node, with its subqueries and what it hides from DataFusion.
fn inputs_of(node: &LogicalPlan) -> Vec<LogicalPlan> {
    let mut inputs = Vec::new();
    let _ = node.apply_subqueries(|query| {
        inputs.push(query.clone());
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    });
    inputs.extend(Node::of(node).map_or_else(|| node.inputs(), |node| vec![&node.input]).into_iter().cloned());
    inputs
}

/// The plan from its root down, in brief.
pub fn outline(plan: &LogicalPlan) -> Vec<Step> {
    fn add(node: &LogicalPlan, parent: usize, steps: &mut Vec<Step>) {
        let own = match (node, Node::of(node)) {
            (LogicalPlan::TableScan(scan), _) => StoredTable::of(scan).map(|of| Step::scan(of, &scan.filters, parent)),
            (_, Some(Node { operator: Operator::Joined { label, .. }, input: LogicalPlan::Join(join), .. })) => {
                let kind = if join.on.is_empty() { "Nested Loop" } else { "Hash Join" };
                Some(Step::named(&format!("{kind} {label}"), parent))
            }
            (LogicalPlan::Aggregate(_), _) => Some(Step::named("HashAggregate", parent)),
            (LogicalPlan::Sort(_), _) => Some(Step::named("Sort", parent)),
            (LogicalPlan::Limit(_), _) => Some(Step::named("Limit", parent)),
            (LogicalPlan::Window(_), _) => Some(Step::named("Window", parent)),
            _ => None,
        };
        let parent = if own.is_some() { steps.len() + 1 } else { parent };
        steps.extend(own);
        inputs_of(node).iter().for_each(|input| add(input, parent, steps));
    }
    let mut steps = Vec::new();
    add(plan, 0, &mut steps);
    steps
}

pub async fn explain(context: &Context<'_>, query: &Query, analyze: bool, verbose: bool) -> Result<Rows> {
    let planned = plan(context, query, Purpose::Result)?;
    let mut ending = String::new();
    if analyze {
        let rows =
            planned.batches(context).await?.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as u64)).await?;
        ending = format!(" That was {}, in {}.", count(rows, "row"), milliseconds(context.tracker.started.elapsed()));
    }
    let mut writer = Writer { lines: Vec::new(), steps: 0, tracker: analyze.then_some(context.tracker) };
    writer.step(match planned.path {
        Path::FetchTask => "This runs as a fetch task: rows stream straight from storage, with no parallel plan.",
        Path::Direct => "This runs as a job of one stream, because few rows leave storage.",
        Path::SerialJob => "This runs as a job on one core, so that sample_seed repeats the draw.",
        Path::SpillingJob => {
            "This runs as a job on all cores, and joins by sorting, because a hash table might not fit in memory."
        }
        Path::Job => "This runs as a job on all cores.",
    });
    let last = writer.node(&planned.logical, false)?;
    writer.step(&format!("The rows of step {last} go to the client.{ending}"));
    if verbose {
        let physical = displayable(planned.physical(context).await?.0.as_ref()).indent(false).to_string();
        writer.lines.extend(
            ["", "DataFusion's plan:"].into_iter().chain(physical.lines()).map(|line| line.replace('\u{1f}', "")),
        );
    }
    Ok(Rows::of(RecordBatch::try_from_iter([("QUERY PLAN", Arc::new(StringViewArray::from(writer.lines)) as _)])?))
}

struct Writer<'a> {
    lines: Vec<String>,
    steps: usize,
    /// Present if the query has run.
    tracker: Option<&'a Arc<Tracker>>,
}

impl Writer<'_> {
    fn step(&mut self, text: &str) -> usize {
        self.steps += 1;
        self.lines.push(format!("{}) {text}", self.steps));
        self.steps
    }

    /// Writes a node's steps after those of its inputs, and returns the number of the one that gives its rows.
    fn node(&mut self, node: &LogicalPlan, slice_wise: bool) -> Result<usize> {
        let operator = Node::of(node).map(|node| &node.operator);
        let slice_wise = slice_wise || matches!(operator, Some(Operator::SliceWise { .. }));
        let described = Node::of(node)
            .filter(|_| matches!(operator, Some(Operator::Joined { .. })))
            .map_or(node, |joined| &joined.input);
        let inputs: Vec<usize> = inputs_of(described).iter().map(|input| self.node(input, slice_wise)).try_collect()?;
        let own_inputs = &inputs[inputs.len() - described.inputs().len().max(usize::from(operator.is_some()))..];
        let Some(text) = sentence(node, own_inputs, slice_wise)? else {
            return Ok(inputs.last().copied().unwrap_or(self.steps));
        };
        let number = self.step(&text);
        let Some(notes) = self.tracker.map(|tracker| tracker.notes.lock()) else { return Ok(number) };
        let details = match (node, operator) {
            (LogicalPlan::TableScan(scan), _) if let Some(stored) = StoredTable::of(scan) => {
                let mut read = stored.counters.slices().into_iter().collect_vec();
                // An empty slice has no work to report, but lowers the mean.
                if scan.fetch.is_none()
                    && stored.table.definition.distribution != Distribution::All
                    && stored.scan_for(scan)?.key_slices().is_none()
                {
                    let idle =
                        (0..stored.table.definition.slices).filter(|slice| read.iter().all(|(busy, _)| busy != slice));
                    read.extend(idle.map(|slice| (slice, Work::default())).collect_vec());
                }
                parts("slice", read)
            }
            (_, Some(Operator::Reduce { number, .. })) => {
                parts("reducer", (0..).zip(notes.reducers.get(number).cloned().unwrap_or_default()).collect())
            }
            (_, Some(Operator::Joined { join, .. })) => {
                let moved = notes.moved.get(join).copied().unwrap_or_default();
                vec![format!(
                    "A cluster would move {} ({}).",
                    count(moved.rows, "row"),
                    bytesize::ByteSize(moved.bytes)
                )]
            }
            _ => Vec::new(),
        };
        self.lines.extend(details.into_iter().map(|line| format!("     {line}")));
        Ok(number)
    }
}

/// A line for each slice or reducer, with the straggler marked.
fn parts(noun: &str, mut parts: Vec<(u32, Work)>) -> Vec<String> {
    let (total, all) = (parts.iter().map(|(_, work)| work.rows_in).sum::<u64>(), parts.len());
    let busiest = parts.iter().map(|(_, work)| work.rows_in).max().unwrap_or(0);
    let max_mean = crate::diagnostics::ratio(busiest * all as u64, total)
        .filter(|&ratio| ratio > crate::diagnostics::MAX_MEAN_LIMIT);
    parts.sort_by_key(|(_, work)| std::cmp::Reverse(work.rows_in));
    parts.truncate(PARTS_LISTED_MAX);
    let lines = parts.iter().sorted_by_key(|(number, _)| *number).map(|(number, work)| {
        let passed =
            if work.rows_out == work.rows_in { String::new() } else { format!(", {} passed on", work.rows_out) };
        let straggler = max_mean
            .filter(|_| work.rows_in == busiest)
            .map(|ratio| format!("  <- the straggler, with {ratio:.2} times the mean"));
        format!(
            "{noun} {number}: {}{passed}, {}{}",
            count(work.rows_in, "row"),
            milliseconds(work.time),
            straggler.unwrap_or_default()
        )
    });
    lines.chain((all > parts.len()).then(|| format!("and {} more, with fewer rows", all - parts.len()))).collect()
}

fn milliseconds(time: std::time::Duration) -> String {
    format!("{:.3} ms", time.as_secs_f64() * 1e3)
}

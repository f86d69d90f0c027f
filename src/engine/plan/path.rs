//! Which way a query runs: as Hive's fetch task, as one stream, or as a parallel job. And what strict mode refuses.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use super::Bound;
use crate::engine::operators::{Node, Operator};
use crate::engine::scan::{Access, StoredTable};
use crate::error::{Result, invalid};
use crate::sql::{FetchConversion, Settings};
use crate::store::Table;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Path {
    FetchTask,
    /// One stream from a scan that picks its own rows.
    Direct,
    Job,
    SerialJob,
    /// A job whose joins may not fit in memory.
    SpillingJob,
}

/// The plan's nodes from the top, if each has at most one input.
fn chain(plan: &LogicalPlan) -> impl Iterator<Item = &LogicalPlan> {
    std::iter::successors(Some(plan), |node| node.inputs().first().copied())
}

fn scan_of(plan: &LogicalPlan) -> Option<(&TableScan, &StoredTable)> {
    let LogicalPlan::TableScan(scan) = chain(plan).last()? else { return None };
    Some((scan, StoredTable::of(scan)?))
}

pub fn has_subquery(node: &LogicalPlan) -> bool {
    node.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop)).is_ok_and(|walk| walk == TreeNodeRecursion::Stop)
}

fn streams(node: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    matches!(node, Projection(_) | Filter(_) | SubqueryAlias(_) | Limit(_) | TableScan(_) | EmptyRelation(_))
        && !has_subquery(node)
}

/// One table or none, and no join, grouping, window or subquery.
pub fn is_simple(plan: &LogicalPlan) -> bool {
    let orders = |node| {
        matches!(node, &LogicalPlan::Sort(_))
            || Node::of(node).is_some_and(|node| matches!(node.operator, Operator::Sample { .. }))
    };
    chain(plan).all(|node| streams(node) || orders(node) && !has_subquery(node))
}

/// Whether Hive would run a job rather than filter the table in a fetch task.
pub fn is_too_large_to_fetch(table: &Table, settings: &Settings) -> bool {
    settings.fetch_threshold_bytes.is_some_and(|threshold| table.bytes() > threshold)
}

/// Whether a simple plan has so few rows that partitions would only cost time.
pub fn picks_rows(plan: &LogicalPlan) -> bool {
    matches!(chain(plan).last(), Some(LogicalPlan::EmptyRelation(_)))
        || scan_of(plan).is_some_and(|(_, stored)| !matches!(stored.access, Access::All))
}

pub fn is_fetch_task(bound: &Bound, settings: &Settings) -> bool {
    let Some((scan, stored)) = scan_of(&bound.plan).filter(|_| chain(&bound.plan).all(streams)) else { return false };
    let definition = &stored.table.definition;
    let is_partition =
        |name: &str| definition.columns.iter().any(|column| column.is_partition && column.name() == name);
    let filters_rows = chain(&bound.plan).any(|node| match node {
        LogicalPlan::Filter(filter) => {
            filter.predicate.is_volatile()
                || !filter.predicate.column_refs().iter().all(|column| is_partition(&column.name))
        }
        _ => false,
    });
    let computes = chain(&bound.plan).any(|node| match node {
        LogicalPlan::Projection(projection) => projection.expr.iter().any(|item| {
            item.is_volatile() || item.any_column_refs() && !matches!(item.clone().unalias(), Expr::Column(_))
        }),
        _ => false,
    });

    match settings.fetch_conversion {
        FetchConversion::None => false,
        // Before optimising, a scan has a projection only if it has hidden columns.
        FetchConversion::Minimal => !(filters_rows || computes || stored.is_sampled || scan.projection.is_some()),
        FetchConversion::More => !(filters_rows && is_too_large_to_fetch(&stored.table, settings)),
    }
}

pub fn check_strict(plan: &LogicalPlan) -> Result<()> {
    let mut refused = None;
    plan.apply_with_subqueries(|node| {
        refused = match node {
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => Some("ORDER BY without LIMIT; add a LIMIT".to_owned()),
            LogicalPlan::Join(join)
                if join.on.is_empty() && join.left.max_rows() != Some(1) && join.right.max_rows() != Some(1) =>
            {
                Some("a cartesian product; join on an equality".into())
            }
            LogicalPlan::TableScan(scan) => unfiltered_partitions(scan),
            _ => None,
        };
        Ok(if refused.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    refused.map_or(Ok(()), |what| invalid!("strict mode refuses {what}, or SET hive.mapred.mode = nonstrict"))
}

fn unfiltered_partitions(scan: &TableScan) -> Option<String> {
    let definition = &StoredTable::of(scan)?.table.definition;
    let partitions: Vec<&str> =
        definition.columns.iter().filter(|column| column.is_partition).map(|column| column.name()).collect();
    let filtered =
        scan.filters.iter().flat_map(Expr::column_refs).any(|column| partitions.contains(&column.name.as_str()));
    (!filtered && !partitions.is_empty())
        .then(|| format!("to read {} with no partition filter; filter on {}", definition.name, partitions.join(" or ")))
}

/// The query, if a join's right side is LATERAL.
pub fn lateral_query(side: &LogicalPlan) -> Option<&LogicalPlan> {
    match side {
        LogicalPlan::SubqueryAlias(alias) => lateral_query(&alias.input),
        LogicalPlan::Subquery(lateral) => Some(&lateral.subquery),
        _ => None,
    }
}

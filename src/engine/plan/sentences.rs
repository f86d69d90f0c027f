//! What each node of a plan does, in words.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{BinaryExpr, Expr, FetchType, Join, JoinType, LogicalPlan, SortExpr, TableScan};
use itertools::Itertools;

use crate::engine::functions::{Function, OPAQUE, UNSIGNED_ZERO, is_resizing};
use crate::engine::operators::{Node, Operator};
use crate::engine::scan::{Access, StoredTable};
use crate::error::Result;
use crate::sql::Sample;
use crate::store::Distribution;
use crate::types::{Renderer, excerpt, quote_literal};

const EXPRESSION_CHARS_MAX: usize = 200;

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// An expression much as it was written.
fn written(expr: &Expr) -> String {
    let word = |text: String| Expr::Column(Column::new_unqualified(text));
    let plain = expr.clone().transform_up(|part| {
        Ok(Transformed::yes(match (&part, Function::called_by(&part)) {
            (_, Some((Function { operator: Some(operator), .. }, [left, right]))) => {
                Expr::BinaryExpr(BinaryExpr::new(Box::new(left.clone()), *operator, Box::new(right.clone())))
            }
            (_, Some((_, [value, ..])))
                if is_resizing(&part)
                    || [OPAQUE, UNSIGNED_ZERO].iter().any(|name| Function::is_called_by(name, &part)) =>
            {
                value.clone()
            }
            (Expr::Cast(cast), _) => *cast.expr.clone(),
            (Expr::Alias(alias), _) => *alias.expr.clone(),
            (Expr::Column(column), _) => word(column.name.clone()),
            (Expr::Literal(value, _), _) => {
                let text = Renderer::new(&value.to_array()?)?.text(0);
                let is_bare =
                    value.data_type().is_numeric() || value.data_type() == arrow::datatypes::DataType::Boolean;
                word(text.map_or("NULL".into(), |text| if is_bare { text } else { quote_literal(&text) }))
            }
            _ => part,
        }))
    });
    excerpt(
        &plain.map_or_else(|_| expr.to_string(), |plain| plain.data.human_display().to_string()).replace('\u{1f}', ""),
        EXPRESSION_CHARS_MAX,
    )
}

pub fn conditions(filters: &[Expr]) -> String {
    filters.iter().map(written).join(" and ")
}

fn list(exprs: &[Expr]) -> String {
    exprs.iter().map(written).join(", ")
}

fn order(keys: &[SortExpr]) -> String {
    keys.iter().map(|key| written(&key.expr) + if key.asc { "" } else { " descending" }).join(", ")
}

/// The sentence for a node whose inputs are the given steps; `None` if it is not worth a step.
pub fn sentence(node: &LogicalPlan, inputs: &[usize], slice_wise: bool) -> Result<Option<String>> {
    let from = format!("step {}", inputs.first().copied().unwrap_or_default());
    let how = if slice_wise { ", slice by slice with no shuffle" } else { "" };
    Ok(Some(match (node, Node::of(node)) {
        (LogicalPlan::TableScan(scan), _) => match StoredTable::of(scan) {
            Some(stored) => read(scan, stored)?,
            None => format!("We generate the rows of {}.", scan.table_name.table()),
        },
        (LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_), _) => {
            "We take the rows that the query itself gives.".into()
        }
        (LogicalPlan::Filter(filter), _) => format!("We keep the rows of {from} where {}.", written(&filter.predicate)),
        (LogicalPlan::Aggregate(aggregate), _) if aggregate.group_expr.is_empty() => {
            format!("We aggregate {from} into one row.")
        }
        (LogicalPlan::Aggregate(aggregate), _) => format!("We group {from} by {}{how}.", list(&aggregate.group_expr)),
        (LogicalPlan::Sort(sort), _) => format!("We sort {from} by {}, into one total order.", order(&sort.expr)),
        (LogicalPlan::Limit(limit), _) => match limit.get_fetch_type()? {
            FetchType::Literal(Some(rows)) => format!("We stop after {} of {from}.", count(rows as u64, "row")),
            _ => format!("We skip the first rows of {from}."),
        },
        (LogicalPlan::Window(_), _) => format!("We compute window functions over {from}."),
        (LogicalPlan::Unnest(_), _) => format!("We make a row of each item in the collections of {from}."),
        (LogicalPlan::Union(_), _) => format!("We put the rows of steps {} together.", inputs.iter().format(" and ")),
        (LogicalPlan::RecursiveQuery(_), _) => {
            format!("We repeat step {} until it gives no rows.", inputs[inputs.len() - 1])
        }
        (_, Some(Node { operator: Operator::Sample { sample, .. }, .. })) => {
            format!("We draw {} by an all-rows scan of {from}.", sample_sizes(sample))
        }
        (_, Some(Node { operator: Operator::Reduce { reducers, order, .. }, exprs, .. })) => {
            let (keys, sort_keys) = exprs.split_at(exprs.len() - order.len());
            let dealt =
                if keys.is_empty() { "at random".into() } else { format!("by the hive2 hash of {}", list(keys)) };
            let sorted = if sort_keys.is_empty() {
                String::new()
            } else {
                format!(", and each sorts its own rows by {}", list(sort_keys))
            };
            format!("We deal {from} to {} {dealt}{sorted}.", count((*reducers).into(), "reducer"))
        }
        (_, Some(Node { operator: Operator::Joined { label, .. }, input: LogicalPlan::Join(join), .. })) => {
            joined(join, label, inputs, how)
        }
        _ => return Ok(None),
    }))
}

fn read(scan: &TableScan, stored: &StoredTable) -> Result<String> {
    let (table, planned) = (&stored.table, stored.scan_for(scan)?);
    let (name, slices) = (&table.definition.name, table.slices.len());
    let place = match planned.key_slices().as_deref() {
        _ if table.definition.distribution == Distribution::All => format!("the one stored copy of {name}"),
        Some([slice]) => {
            format!("only slice {slice} of {name}, the one slice where its distribution key has this value")
        }
        Some(some) => {
            format!("only {} of the {slices} slices of {name}, where its distribution key has these values", some.len())
        }
        None if scan.fetch.is_some() => {
            let start = if stored.first_slice_seed.is_some() { "a slice picked at random" } else { "the first slice" };
            format!("{start} of {name}, and more slices only if that has too few rows")
        }
        None => format!("all {slices} slices of {name}"),
    };
    let mut text = format!("We read {place}");
    if !scan.filters.is_empty() {
        let zones: usize = table.runs().map(|run| run.zone_count()).sum();
        text += &format!(
            ", keeping rows where {}; the zone maps leave {} of {zones} pages of each column",
            conditions(&scan.filters),
            planned.zones().len()
        );
    }
    text += if stored.is_sampled { ", within its TABLESAMPLE." } else { "." };
    Ok(match &stored.access {
        Access::All => text,
        Access::Best { keys, rows, .. } => format!(
            "{text} To find the first {rows} by {} we visit pages in order of their bounds, and read the other columns for the winners only.",
            order(keys)
        ),
        Access::Sample { sample, .. } => {
            format!("{text} We draw {} by row position, and decode only the rows drawn.", sample_sizes(sample))
        }
    })
}

fn sample_sizes(sample: &Sample) -> String {
    let sizes = sample.strata.iter().map(|sizes| sizes.iter().join(" and ")).join("; ");
    let strata = if sample.stratified { format!(" from {} strata", sample.strata.len()) } else { String::new() };
    let replacement = if sample.with_replacement { "with replacement, " } else { "" };
    let allocation =
        if sample.randomized { "by randomized allocation" } else { "from each slice in proportion to its rows" };
    format!("a sample of {sizes}{strata} ({replacement}{allocation})")
}

fn joined(join: &Join, label: &str, inputs: &[usize], how: &str) -> String {
    let kind = match join.join_type {
        JoinType::Inner => "join",
        JoinType::Left => "left join",
        JoinType::Right => "right join",
        JoinType::Full => "full join",
        JoinType::LeftAnti | JoinType::RightAnti => "anti-join",
        _ => "semi-join",
    };
    let equalities = join.on.iter().map(|(left, right)| format!("{} = {}", written(left), written(right)));
    let on = equalities.chain(join.filter.iter().map(written)).join(" and ");
    let moved = [&join.left, &join.right].into_iter().zip(inputs);
    let moved =
        moved.filter(|(side, _)| Node::of(side).is_some_and(|node| matches!(node.operator, Operator::Moved { .. })));
    let moved = moved.map(|(_, step)| format!("step {step}")).join(" and of ");
    let meaning = match label {
        "DS_DIST_NONE" => "both sides already lie on the join key".into(),
        _ if moved.is_empty() => "every slice has all of one side, so nothing moves".into(),
        "DS_BCAST_INNER" => format!("a cluster would copy the rows of {moved} to every slice"),
        _ => format!("a cluster would send the rows of {moved} to the slices of the join key"),
    };
    let on = if on.is_empty() { "each row with each".into() } else { format!("on {on}") };
    format!("We {kind} steps {} {on}{how} ({label}: {meaning}).", inputs.iter().format(" and "))
}

//! Replaces each marked sort with the operators that the statement layer put there.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::expr_fn::{rank, row_number};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, Projection, Sort, SortExpr, cast, lit,
};
use datafusion::scalar::ScalarValue;

use super::hidden::{calls, column_of, only, replace_calls};
use super::pushdown::{inline, scan_below};
use super::table_sample::table_sample;
use crate::engine::context::Context;
use crate::engine::functions::Function;
use crate::engine::limits;
use crate::engine::operators::{Node, Operator};
use crate::engine::scan::{Hidden, StoredTable};
use crate::sql::{CLAUSES_MARK, Clauses, SAMPLE_ID_MARK, Sample, SampleSize, Top};

pub fn resolve(plan: LogicalPlan, context: &Context<'_>) -> Result<LogicalPlan> {
    let mut resolver = Resolver { context, reducer_stages: 0 };
    let limited = plan.transform_down_with_subqueries(limit_in_one_reducer)?.data;
    Ok(limited.transform_up_with_subqueries(|node| resolver.node(node))?.data)
}

fn clauses_of(sort: &Sort) -> Result<Option<Clauses>> {
    let mark = sort.expr.first().filter(|first| Function::is_called_by(CLAUSES_MARK, &first.expr));
    let argument = mark.and_then(|mark| Function::called_by(&mark.expr)?.1.first()?.as_literal()?.try_as_str()?);
    Ok(argument.map(Clauses::from_mark).transpose()?)
}

/// With a LIMIT, Hive merges its reducers' outputs in one last reducer, which gives the first rows of them all.
fn limit_in_one_reducer(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Limit(limit) = &node else { return Ok(Transformed::no(node)) };
    let below = if let LogicalPlan::Projection(projection) = &*limit.input { &projection.input } else { &limit.input };
    let LogicalPlan::Sort(sort) = &**below else { return Ok(Transformed::no(node)) };
    let Some(clauses @ Clauses { reducer_keys: Some(count), .. }) = clauses_of(sort)? else {
        return Ok(Transformed::no(node));
    };
    let (mut keys, first) =
        (sort.expr.clone(), 1 + usize::from(clauses.sample.as_ref().is_some_and(|sample| sample.stratified)));
    keys.drain(first..first + count);
    if let Expr::ScalarFunction(mark) = &mut keys[0].expr {
        mark.args = vec![lit(Clauses { reducer_keys: None, ..clauses }.to_mark()?)];
    }
    let (old, new) = (LogicalPlan::Sort(sort.clone()), LogicalPlan::Sort(Sort { expr: keys, ..sort.clone() }));
    let replace = |node| {
        Ok(if node == old {
            Transformed::new(new.clone(), true, TreeNodeRecursion::Stop)
        } else {
            Transformed::no(node)
        })
    };
    let last = Operator::Reduce { number: usize::MAX, reducers: 1, order: Vec::new(), seed: 0 };
    Ok(Transformed::yes(Node::plan(last, Vec::new(), node.transform_down(replace)?.data)?))
}

struct Resolver<'a> {
    context: &'a Context<'a>,
    reducer_stages: usize,
}

impl Resolver<'_> {
    fn node(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Sort(sort) = &node else { return Ok(Transformed::no(node)) };
        let Some(clauses) = clauses_of(sort)? else { return Ok(Transformed::no(node)) };
        let (shown, mut keys, mut plan) =
            (node.schema().columns(), sort.expr[1..].to_vec(), LogicalPlan::clone(&sort.input));
        if let Some(sample) = clauses.table_sample {
            return Ok(Transformed::yes(table_sample(
                plan,
                sample,
                keys.into_iter().map(|key| key.expr).collect(),
                self.context,
            )?));
        }
        if let Some(sample) = clauses.sample {
            let stratum = if sample.stratified { keys.remove(0).expr } else { lit(0_u32) };
            plan = self.sample(plan, sample, stratum, &mut keys)?;
        }
        plan = match (clauses.reducer_keys, clauses.top) {
            (Some(count), _) => self.reduce(plan, count, keys)?,
            (_, Some(top)) => first_rows(plan, top, keys)?,
            _ => sorted(plan, keys),
        };
        Ok(Transformed::yes(only(shown, plan)?))
    }

    /// Draws below the select list, so that it is computed for the drawn rows only and can show SAMPLEID.
    fn sample(&self, plan: LogicalPlan, sample: Sample, stratum: Expr, keys: &mut [SortExpr]) -> Result<LogicalPlan> {
        let (mut items, stratum, input) = match plan {
            LogicalPlan::Projection(projection) if !inline(stratum.clone(), &projection)?.is_volatile() => {
                (projection.expr.clone(), inline(stratum, &projection)?, Arc::unwrap_or_clone(projection.input))
            }
            other => (other.schema().columns().into_iter().map(Expr::Column).collect(), stratum, other),
        };
        let orders_by_id = keys.iter().any(|key| calls(&key.expr, SAMPLE_ID_MARK));
        let numbered = orders_by_id || items.iter().any(|item| calls(item, SAMPLE_ID_MARK));
        let seed = seed_of(&sample, self.context);
        let sampled = Node::plan(Operator::Sample { sample, numbered, seed }, vec![stratum, lit(0_u32)], input)?;
        let id = column_of(&sampled, Hidden::SampleId);
        for expr in items.iter_mut().chain(keys.iter_mut().map(|key| &mut key.expr)).filter(|_| numbered) {
            *expr = replace_calls(std::mem::take(expr), SAMPLE_ID_MARK, &id)?.data;
        }
        items.extend(orders_by_id.then_some(id));
        Projection::try_new(items, Arc::new(sampled)).map(LogicalPlan::Projection)
    }

    fn reduce(&mut self, plan: LogicalPlan, distribute_count: usize, keys: Vec<SortExpr>) -> Result<LogicalPlan> {
        let mut input_bytes = 0;
        plan.apply(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                input_bytes += StoredTable::of(scan).map_or(0, |stored| stored.table.bytes());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        self.reducer_stages += 1;
        let (reducers, order) = (self.context.settings.reducers_for(input_bytes), order_of(&keys[distribute_count..]));
        limits::check("reducers", reducers as usize, self.context.engine.options.limits.reducers)?;
        let operator = Operator::Reduce { number: self.reducer_stages, reducers, order, seed: self.context.seed };
        Node::plan(operator, keys.into_iter().map(|key| key.expr).collect(), plan)
    }
}

/// Each SAMPLE of a statement has a draw of its own.
pub fn seed_of(sample: &Sample, context: &Context<'_>) -> u64 {
    context.seed ^ sample.ordinal.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

pub fn order_of(keys: &[SortExpr]) -> Vec<SortOptions> {
    keys.iter().map(|key| SortOptions { descending: !key.asc, nulls_first: key.nulls_first }).collect()
}

fn sorted(plan: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() { plan } else { LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(plan), fetch: None }) }
}

/// TOP with PERCENT or WITH TIES, as a filter on each row's number or rank.
fn first_rows(mut plan: LogicalPlan, top: Top, keys: Vec<SortExpr>) -> Result<LogicalPlan> {
    let with_ties = top.with_ties && !keys.is_empty();
    let whole_table = scan_below(&plan, Vec::new())?.map(|(_, stored, _)| stored.table.visible_rows());
    let rows = match top.size {
        SampleSize::Rows(rows) => Some(rows as usize),
        share => whole_table.map(|rows| share.at_least_of(rows) as usize),
    };
    match rows {
        Some(rows) if !with_ties => return LogicalPlanBuilder::from(sorted(plan, keys)).limit(0, Some(rows))?.build(),
        Some(rows) => {
            plan = Node::plan(
                Operator::Ties { rows, order: order_of(&keys) },
                keys.iter().map(|key| key.expr.clone()).collect(),
                plan,
            )?
        }
        None => {}
    }
    let named = |expr: &Expr| Expr::Column(Column::new_unqualified(expr.schema_name().to_string()));
    let place = if keys.is_empty() {
        row_number()
    } else {
        if with_ties { rank() } else { row_number() }.order_by(keys.clone()).build()?
    };
    let total = Expr::from(WindowFunction::new(count_udaf(), vec![lit(1)]));
    let (windows, wanted) = match (rows, top.size) {
        // A row is within ⌈total × share⌉ if the rows before it are fewer than total × share.
        (None, SampleSize::Share(parts)) => {
            let exact = |expr| cast(expr, DataType::Decimal128(19, 0));
            let share = lit(ScalarValue::Decimal128(Some(parts.into()), 16, SampleSize::SHARE_PLACES));
            let wanted = exact(cast(named(&place), DataType::Int64) - lit(1_i64)).lt(exact(named(&total)) * share);
            (vec![place, total], wanted)
        }
        _ => (vec![place.clone()], named(&place).lt_eq(lit(rows.unwrap_or(0) as u64))),
    };
    Ok(sorted(LogicalPlanBuilder::from(LogicalPlanBuilder::window_plan(plan, windows)?).filter(wanted)?.build()?, keys))
}

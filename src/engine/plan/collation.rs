//! Columns that compare in their own way: NOT CASESPECIFIC without regard to case, CHAR to trailing blanks.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions::string::expr_fn::{rtrim, upper};
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::{
    Aggregate, Case, Distinct, Expr, Join, LogicalPlan, Operator as Op, Projection, Subquery,
};

use super::named::map_named;
use super::origin::{first_origin, origin_of};
use super::path::lateral_query;
use crate::engine::functions::Function;
use crate::engine::operators::{Node, Operator};
use crate::store::ColumnDefinition;
use crate::types::ColumnType;

pub fn is_collated(column: &ColumnDefinition) -> bool {
    column.ignores_case || matches!(column.column.column_type, ColumnType::Char(_))
}

/// Works from the top, while each node's inputs still show where their columns come from.
pub fn apply(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(within(&[], plan)?.data)
}

/// `outer` has the nodes that the plan is a subquery of, innermost last.
fn within(outer: &[LogicalPlan], plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_down(|plan| {
        let before = plan.clone();
        let inside = |query| within(&[outer, std::slice::from_ref(&before)].concat(), query);
        match node(plan, &Collation { node: &before, outer })?.data.map_subqueries(inside)?.data {
            LogicalPlan::Join(join) if lateral_query(&join.right).is_some() => {
                let left = Arc::new(within(outer, Arc::unwrap_or_clone(join.left))?.data);
                let right = Arc::new(inside(Arc::unwrap_or_clone(join.right))?.data);
                Ok(Transformed::new(LogicalPlan::Join(Join { left, right, ..join }), true, TreeNodeRecursion::Jump))
            }
            other => Ok(Transformed::yes(other)),
        }
    })
}

fn node(plan: LogicalPlan, collation: &Collation<'_>) -> Result<Transformed<LogicalPlan>> {
    let orders = matches!(plan, LogicalPlan::Sort(_))
        || Node::of(&plan).is_some_and(|node| matches!(node.operator, Operator::Reduce { .. } | Operator::Ties { .. }));
    let rewritten = map_named(plan, &mut |expr| {
        let mut expr = expr.transform_up(|part| Ok(Transformed::yes(collation.comparisons(part))))?.data;
        if orders {
            collation.fold(&mut expr);
        }
        Ok(Transformed::yes(expr))
    })?;
    rewritten.map_data(|mut plan| match &mut plan {
        LogicalPlan::Join(join) => {
            join.on.iter_mut().for_each(|(left, right)| collation.align([left, right]));
            Ok(plan)
        }
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) => {
            Ok(collation.group(input, group_expr, aggr_expr)?.unwrap_or(plan))
        }
        LogicalPlan::Distinct(Distinct::All(input)) => {
            let columns: Vec<Expr> = input.schema().columns().into_iter().map(Expr::Column).collect();
            Ok(collation.group(input, &columns, &[])?.unwrap_or(plan))
        }
        _ => Ok(plan),
    })
}

/// Knows the columns of one node's inputs.
struct Collation<'a> {
    node: &'a LogicalPlan,
    outer: &'a [LogicalPlan],
}

impl Collation<'_> {
    fn origin<'e>(&'e self, expr: &'e Expr) -> Option<&'e ColumnDefinition> {
        match expr {
            Expr::ScalarSubquery(query) => first_origin(&query.subquery),
            Expr::OuterReferenceColumn(_, column) => {
                let has_it = |node: &&LogicalPlan| node.inputs().iter().any(|input| input.schema().has_column(column));
                origin_of(&column.clone().into(), self.outer.iter().rfind(has_it)?)
            }
            _ => origin_of(expr, self.node),
        }
    }

    fn ignores_case(&self, expr: &Expr) -> bool {
        match expr {
            // Teradata carries a column's case rule through the functions that cut its text.
            Expr::ScalarFunction(call)
                if matches!(call.name(), "btrim" | "ltrim" | "rtrim" | "substr" | "left" | "right") =>
            {
                call.args.first().is_some_and(|text| self.ignores_case(text))
            }
            _ => self.origin(expr).is_some_and(|column| column.ignores_case),
        }
    }

    fn fold(&self, expr: &mut Expr) {
        if self.ignores_case(expr) {
            *expr = upper(std::mem::take(expr));
        }
    }

    /// Makes expressions that are compared with one another follow the rule that any of them has.
    fn align<'e>(&self, exprs: impl IntoIterator<Item = &'e mut Expr>) {
        let mut exprs: Vec<&mut Expr> = exprs.into_iter().collect();
        let is_padded = |expr: &Expr| {
            self.origin(expr).is_some_and(|column| matches!(column.column.column_type, ColumnType::Char(_)))
        };
        let is_unpadded_text = |expr: &Expr| {
            !is_padded(expr) && self.origin(expr).is_some_and(|column| column.column.column_type.is_text())
        };
        let (padded, folded) =
            (exprs.iter().any(|expr| is_padded(expr)), exprs.iter().any(|expr| self.ignores_case(expr)));
        for expr in &mut exprs {
            let literal = expr.as_literal();
            if literal.is_some_and(|value| !value.data_type().is_string()) {
                continue;
            }
            if padded && (literal.is_some() || is_unpadded_text(expr)) {
                **expr = rtrim(vec![std::mem::take(expr)]);
            }
            if folded {
                **expr = upper(std::mem::take(expr));
            }
        }
    }

    /// Aligns a value with the rows of a subquery.
    fn align_rows(&self, value: &mut Expr, rows: &mut Subquery) {
        let mut item = Expr::ScalarSubquery(rows.clone());
        self.align([value, &mut item]);
        let columns = rows.subquery.schema().columns();
        let of_column = |part| {
            Ok(Transformed::yes(if let Expr::ScalarSubquery(_) = part { columns[0].clone().into() } else { part }))
        };
        if matches!(item, Expr::ScalarFunction(_))
            && let Ok(item) = item.transform_up(of_column)
            && let Ok(aligned) = Projection::try_new(vec![item.data], rows.subquery.clone())
        {
            rows.subquery = Arc::new(LogicalPlan::Projection(aligned));
        }
    }

    fn comparisons(&self, mut expr: Expr) -> Expr {
        let hashes = Function::is_called_by("hashrow", &expr);
        match &mut expr {
            Expr::BinaryExpr(binary) => {
                if matches!(
                    binary.op,
                    Op::Eq
                        | Op::NotEq
                        | Op::Lt
                        | Op::LtEq
                        | Op::Gt
                        | Op::GtEq
                        | Op::IsDistinctFrom
                        | Op::IsNotDistinctFrom
                ) {
                    self.align([&mut *binary.left, &mut *binary.right]);
                }
            }
            Expr::Between(between) => self.align([&mut *between.expr, &mut *between.low, &mut *between.high]),
            Expr::InList(list) => self.align([&mut *list.expr].into_iter().chain(&mut list.list)),
            Expr::Like(like) => like.case_insensitive |= self.ignores_case(&like.expr),
            Expr::Case(Case { expr: Some(operand), when_then_expr, .. }) => {
                self.align([&mut **operand].into_iter().chain(when_then_expr.iter_mut().map(|(when, _)| &mut **when)));
            }
            Expr::InSubquery(InSubquery { expr: value, subquery, .. })
            | Expr::SetComparison(SetComparison { expr: value, subquery, .. }) => self.align_rows(value, subquery),
            Expr::AggregateFunction(call) if call.params.distinct && call.func.name() == "count" => {
                call.params.args.iter_mut().for_each(|argument| self.fold(argument));
            }
            Expr::WindowFunction(window) => {
                let params = &mut window.params;
                params
                    .partition_by
                    .iter_mut()
                    .chain(params.order_by.iter_mut().map(|key| &mut key.expr))
                    .for_each(|key| self.fold(key));
            }
            Expr::ScalarFunction(call) if hashes => call.args.iter_mut().for_each(|argument| self.fold(argument)),
            _ => {}
        }
        expr
    }

    /// Groups by the folded text, and shows the least spelling in each group. `None` if no key ignores case.
    fn group(&self, input: &Arc<LogicalPlan>, keys: &[Expr], aggregates: &[Expr]) -> Result<Option<LogicalPlan>> {
        if let [Expr::GroupingSet(sets)] = keys
            && sets.distinct_expr().into_iter().any(|key| self.ignores_case(key))
        {
            crate::error::unsupported!("ROLLUP, CUBE or GROUPING SETS on a NOT CASESPECIFIC column");
        }
        if !keys.iter().any(|key| self.ignores_case(key)) {
            return Ok(None);
        }
        let (mut folded, mut computed, mut sources) = (keys.to_vec(), aggregates.to_vec(), Vec::new());
        for (at, key) in folded.iter_mut().enumerate() {
            sources.push(if self.ignores_case(key) { keys.len() + computed.len() } else { at });
            if self.ignores_case(key) {
                computed.push(min(key.clone().unalias()).alias(format!("\u{1f}spelling{at}")));
                *key = upper(key.clone().unalias()).alias(format!("\u{1f}folded{at}"));
            }
        }
        let grouped = LogicalPlan::Aggregate(Aggregate::try_new(input.clone(), folded, computed)?);
        let (columns, sources) = (grouped.schema().columns(), sources.into_iter().chain(keys.len()..));
        let shown = self.node.schema().columns().into_iter().zip(sources);
        let items = shown
            .map(|(shown, source)| Expr::from(columns[source].clone()).alias_qualified(shown.relation, shown.name));
        Ok(Some(LogicalPlan::Projection(Projection::try_new(items.collect(), Arc::new(grouped))?)))
    }
}

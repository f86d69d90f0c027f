//! Rewrites that need the types of a node's columns.
//!
//! Until its types are coerced, DataFusion gives a CASE or a UNION the type of its first branch. So both get their own
//! type here, from the bottom up, before anything that reads them is rewritten, a correlated subquery included.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion, TreeNodeRewriter};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::error::Result;
use datafusion::logical_expr::type_coercion::other::get_coerce_type_for_case_expression;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, Values, cast};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::named::map_named;
use super::path::lateral_query;
use super::safeguards::guarded;
use crate::engine::functions::{Function, as_number, warehouse_cast};
use crate::sql::Dialect;

pub fn rewrite(plan: LogicalPlan, dialect: Dialect) -> Result<LogicalPlan> {
    Ok(plan.rewrite(&mut Rewriter { dialect, may_be_retyped: false, outer: Vec::new() })?.data)
}

struct Rewriter {
    dialect: Dialect,
    may_be_retyped: bool,
    /// The columns of the enclosing queries, innermost last.
    outer: Vec<DFSchema>,
}

impl Rewriter {
    fn within(&mut self, outer: DFSchema, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        self.outer.push(outer);
        let rewritten = plan.rewrite(self);
        self.outer.pop();
        rewritten
    }

    fn part(&mut self, mut part: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
        self.may_be_retyped |= matches!(part, Expr::Case(_));
        if let Expr::OuterReferenceColumn(field, column) = &mut part
            && let Some(own) = self.outer.iter().rev().find_map(|columns| columns.field_from_column(column).ok())
        {
            *field = own.clone();
        }
        expression(part, schema, self.dialect)
    }
}

impl TreeNodeRewriter for Rewriter {
    type Node = LogicalPlan;

    fn f_down(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        match node {
            LogicalPlan::Join(join) if lateral_query(&join.right).is_some() => {
                let left = Arc::new(Arc::unwrap_or_clone(join.left).rewrite(self)?.data);
                let right =
                    Arc::new(self.within(DFSchema::clone(left.schema()), Arc::unwrap_or_clone(join.right))?.data);
                Ok(Transformed::new(LogicalPlan::Join(Join { left, right, ..join }), true, TreeNodeRecursion::Jump))
            }
            other => Ok(Transformed::no(other)),
        }
    }

    fn f_up(&mut self, mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::Union(union) = node {
            self.may_be_retyped = true;
            return TypeCoercionRewriter::coerce_union(union).map(Transformed::yes);
        }
        if !node.expressions().iter().all(|expr| matches!(expr, Expr::Column(_) | Expr::Literal(..))) {
            let schema = merge_schema(&node.inputs());
            node = node.map_subqueries(|query| self.within(schema.clone(), query))?.data;
            node = map_named(node, &mut |expr| expr.transform_up(|part| self.part(part, &schema)))?.data;
        }
        Ok(Transformed::yes(match node {
            _ if !self.may_be_retyped => node,
            LogicalPlan::Values(rows) if has_other_types(&rows) => LogicalPlanBuilder::values(rows.values)?.build()?,
            _ => node.recompute_schema()?,
        }))
    }
}

fn has_other_types(Values { schema, values }: &Values) -> bool {
    let mut cells = values.iter().flat_map(|row| row.iter().zip(schema.fields()));
    cells.any(|(value, field)| value.get_type(&DFSchema::empty()).is_ok_and(|own| own != *field.data_type()))
}

pub fn expression(mut expr: Expr, schema: &DFSchema, dialect: Dialect) -> Result<Transformed<Expr>> {
    if let Some((Function { expand: Some(expand), .. }, arguments)) = Function::called_by(&expr) {
        let types = arguments.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>>>()?;
        expr = expand(arguments.to_vec(), &types)?;
        // An operator is yet to be treated as one that was written.
        if !matches!(expr, Expr::BinaryExpr(_)) {
            return Ok(Transformed::yes(expr));
        }
    }
    if let Expr::Case(case) = &mut expr {
        settle(case, schema)?;
    }
    let compared: Vec<&mut Expr> = match &mut expr {
        Expr::Cast(written) => {
            let (from, to) = (written.expr.get_type(schema)?, written.field.data_type());
            return Ok(Transformed::yes(warehouse_cast(std::mem::take(&mut written.expr), &from, to, dialect)?));
        }
        Expr::Like(like) => {
            let from = like.expr.get_type(schema)?;
            if !from.is_string() {
                *like.expr = warehouse_cast(std::mem::take(&mut like.expr), &from, &DataType::Utf8View, dialect)?;
            }
            Vec::new()
        }
        Expr::BinaryExpr(binary) if binary.op.negate().is_some() && binary.op.swap().is_some() => {
            vec![&mut binary.left, &mut binary.right]
        }
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(list) => [&mut *list.expr].into_iter().chain(&mut list.list).collect(),
        Expr::Case(Case { expr: Some(operand), when_then_expr, .. }) => {
            [&mut **operand].into_iter().chain(when_then_expr.iter_mut().map(|(when, _)| &mut **when)).collect()
        }
        _ => Vec::new(),
    };
    align(compared, schema, dialect)?;
    guarded(expr, schema).map(Transformed::yes)
}

/// Casts the results of a CASE to the type that they have in common, if they have one.
fn settle(case: &mut Case, schema: &DFSchema) -> Result<()> {
    let has_else = case.else_expr.is_some();
    let results: Vec<_> = case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr).collect();
    let types = results.iter().map(|result| result.get_type(schema)).collect::<Result<Vec<_>>>()?;
    let (thens, otherwise) = types.split_at(types.len() - usize::from(has_else));
    if let Some(common) = get_coerce_type_for_case_expression(thens, otherwise.first()) {
        for (result, _) in results.into_iter().zip(&types).filter(|(_, own)| **own != common) {
            **result = cast(std::mem::take(result), common.clone());
        }
    }
    Ok(())
}

/// Gives compared values one type: a literal yields to a boolean, a number to a date, text to a number, and a decimal
/// to a float.
fn align(mut compared: Vec<&mut Expr>, schema: &DFSchema, dialect: Dialect) -> Result<()> {
    let mut types = compared.iter().map(|expr| expr.get_type(schema)).collect::<Result<Vec<_>>>()?;
    if types.contains(&DataType::Boolean) {
        for (expr, from) in compared.into_iter().zip(&types).filter(|(expr, _)| expr.as_literal().is_some()) {
            *expr = warehouse_cast(std::mem::take(expr), from, &DataType::Boolean, dialect)?;
        }
        return Ok(());
    }
    if !types.iter().any(DataType::is_numeric) {
        return Ok(());
    }
    if types.contains(&DataType::Date32) {
        for (expr, from) in compared.into_iter().zip(&types).filter(|(_, from)| from.is_numeric()) {
            *expr = warehouse_cast(std::mem::take(expr), from, &DataType::Date32, dialect)?;
        }
        return Ok(());
    }
    // In Redshift only a literal gives way, so `code = 5` works where `code = amount` does not.
    let only_literals =
        compared.iter().zip(&types).all(|(expr, data_type)| !data_type.is_numeric() || expr.as_literal().is_some());
    let dialect = if only_literals && dialect == Dialect::Redshift { Dialect::Teradata } else { dialect };
    for (expr, data_type) in compared.iter_mut().zip(&mut types).filter(|(_, data_type)| data_type.is_string()) {
        (**expr, *data_type) = as_number(std::mem::take(expr), dialect)?;
    }
    if let Some(float) =
        types.iter().filter(|data_type| data_type.is_floating()).max_by_key(|float| float.primitive_width())
    {
        for (expr, _) in compared.into_iter().zip(&types).filter(|(_, data_type)| data_type.is_decimal()) {
            *expr = cast(std::mem::take(expr), float.clone());
        }
    }
    Ok(())
}

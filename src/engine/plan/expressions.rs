//! Rewrites that need the types of a node's columns, and that keep the type of what they rewrite.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, cast};

use super::safeguards::guarded;
use crate::engine::functions::{Function, as_number, warehouse_cast};
use crate::sql::Dialect;

pub fn rewrite(plan: LogicalPlan, dialect: Dialect) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        if node.expressions().iter().all(|expr| matches!(expr, Expr::Column(_) | Expr::Literal(..))) {
            return Ok(Transformed::no(node));
        }
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(|part| expression(part, &schema, dialect))?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(rewritten?.data)
}

pub fn expression(mut expr: Expr, schema: &DFSchema, dialect: Dialect) -> Result<Transformed<Expr>> {
    if let Some((Function { expand: Some(expand), .. }, arguments)) = Function::called_by(&expr) {
        let types = arguments.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>>>()?;
        return Ok(Transformed::yes(expand(arguments.to_vec(), &types)?));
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

//! A float's −0 equals 0 in DataFusion's comparisons, joins and groupings, but not where it compares bits.

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Case, Expr, ExprSchemable};

use crate::engine::functions::with_unsigned_zero;

/// Turns −0 into 0 in those parts of `expr` that would be told apart by it.
pub fn merge_zeros(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    let compared: Vec<&mut Expr> = match expr {
        Expr::ScalarFunction(call) if call.func.name() == "nullif" => call.args.iter_mut().collect(),
        Expr::AggregateFunction(call) if call.params.distinct => call.params.args.iter_mut().collect(),
        Expr::InList(list) => vec![&mut list.expr],
        Expr::Case(Case { expr: Some(operand), when_then_expr, .. }) => {
            [&mut **operand].into_iter().chain(when_then_expr.iter_mut().map(|(when, _)| &mut **when)).collect()
        }
        Expr::WindowFunction(window) => {
            let params = &mut window.params;
            params.partition_by.iter_mut().chain(params.order_by.iter_mut().map(|key| &mut key.expr)).collect()
        }
        _ => return Ok(()),
    };
    for part in compared {
        let data_type = part.get_type(schema)?;
        *part = with_unsigned_zero(std::mem::take(part), &data_type);
    }
    Ok(())
}

//! A float's −0 equals 0 in DataFusion's comparisons, joins and groupings, but not where it compares bits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Case, Expr, ExprSchemable};

use crate::engine::functions::Function;

pub const UNSIGNED_ZERO: &str = "unsigned_zero";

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
        if let float @ (DataType::Float32 | DataType::Float64) = part.get_type(schema)? {
            *part = unsigned_zero(float).call(vec![std::mem::take(part)]);
        }
    }
    Ok(())
}

fn unsigned_zero(float: DataType) -> Function {
    Function::on_arrays(UNSIGNED_ZERO, 1..=1, float, |values| -> crate::error::Result<ArrayRef> {
        Ok(match values[0].as_primitive_opt::<Float32Type>() {
            Some(reals) => Arc::new(reals.unary::<_, Float32Type>(|value| value + 0.0)),
            None => Arc::new(values[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0)),
        })
    })
}

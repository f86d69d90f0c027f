//! Arithmetic as the warehouses do it: overflow is an error, and the dialect decides what text and a quotient mean.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Datum};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as PlanResult;
use datafusion::functions::core::expr_fn::nullif;
use datafusion::functions_nested::expr_fn::{array_element, map_extract};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr};
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, GetFieldAccess, Operator, binary_expr, cast, lit};
use datafusion::physical_expr_common::datum::apply;
use datafusion::scalar::ScalarValue;
use sqlparser::ast::BinaryOperator;

use super::macros::expanding;
use super::{Function, decimals, moments, warehouse_cast};
use crate::error::{Result, invalid};
use crate::sql::Dialect;

pub const UNSIGNED_ZERO: &str = "unsigned_zero";

type Typed<'a> = (&'a Expr, &'a DataType);

/// Plans operators while a query's types are still being worked out, because it changes their results' types.
#[derive(Debug, Clone, Copy)]
pub struct Arithmetic(pub Dialect);

impl ExprPlanner for Arithmetic {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> PlanResult<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::StringConcat => Operator::StringConcat,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let (Ok(left), Ok(right)) = (raw.left.get_type(schema), raw.right.get_type(schema)) else {
            return Ok(PlannerResult::Original(raw));
        };
        let Some(planned) = self.operation((&raw.left, &left), operator, (&raw.right, &right))? else {
            return Ok(PlannerResult::Original(raw));
        };
        // The type of a CASE, and so of any column, is not yet the final one.
        let may_change = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::Case(_) | Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_)
            ))
        };
        if !raw.left.exists(may_change)? && !raw.right.exists(may_change)? {
            return Ok(PlannerResult::Planned(planned));
        }
        let this = *self;
        let later = expanding(&format!("operator{operator}"), move |values, types| {
            let planned = this.operation((&values[0], &types[0]), operator, (&values[1], &types[1]))?;
            Ok(planned.unwrap_or_else(|| binary_expr(values[0].clone(), operator, values[1].clone())))
        });
        Ok(PlannerResult::Planned(Function { operator: Some(operator), ..later }.call(vec![raw.left, raw.right])))
    }

    /// DataFusion and Teradata count an array's items from 1; Hive and Redshift, from 0.
    fn plan_field_access(
        &self,
        mut raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> PlanResult<PlannerResult<RawFieldAccessExpr>> {
        if let Ok(DataType::Map(entries, _)) = raw.expr.get_type(schema)
            && let DataType::Struct(entry) = entries.data_type()
        {
            let key = match raw.field_access {
                GetFieldAccess::NamedStructField { name } => lit(name),
                GetFieldAccess::ListIndex { key } => *key,
                GetFieldAccess::ListRange { .. } => return Ok(PlannerResult::Original(raw)),
            };
            // DataFusion's own look-up wants a constant key of just the map's own type.
            let found = map_extract(raw.expr, cast(key, entry[0].data_type().clone()));
            return Ok(PlannerResult::Planned(array_element(found, lit(1_i64))));
        }
        if let GetFieldAccess::ListIndex { key } = &mut raw.field_access
            && self.0 != Dialect::Teradata
            && raw.expr.get_type(schema).is_ok_and(|container| container.is_list())
        {
            let index = cast(*key.clone(), DataType::Int64);
            **key = datafusion::logical_expr::when(index.clone().gt_eq(lit(0_i64)), index + lit(1_i64)).end()?;
        }
        Ok(PlannerResult::Original(raw))
    }
}

impl Arithmetic {
    /// `None` where DataFusion's own operator is right.
    fn operation(&self, left: Typed<'_>, operator: Operator, right: Typed<'_>) -> Result<Option<Expr>> {
        let are_texts = left.1.is_string() && right.1.is_string();
        if operator == Operator::StringConcat || operator == Operator::Plus && self.0 == Dialect::Redshift && are_texts
        {
            let text = |(expr, own): Typed<'_>| {
                if own.is_string() { expr.clone() } else { cast(expr.clone(), DataType::Utf8View) }
            };
            let is_nested = left.1.is_nested() || right.1.is_nested();
            return Ok((!is_nested).then(|| binary_expr(text(left), Operator::StringConcat, text(right))));
        }
        let (planned, is_operand) =
            (moments::arithmetic(left, operator, right), |of: &DataType| of.is_numeric() || of.is_string());
        if planned.is_some() || !is_operand(left.1) || !is_operand(right.1) {
            return Ok(planned);
        }
        let operand = |(expr, own): Typed<'_>| self.operand(expr.clone(), own.clone());
        Ok(Some(self.numeric(operand(left)?, operator, operand(right)?)))
    }

    fn operand(&self, expr: Expr, data_type: DataType) -> Result<(Expr, DataType)> {
        match data_type {
            DataType::UInt64 | DataType::UInt32 => Ok((cast(expr, DataType::Int64), DataType::Int64)),
            text if text.is_string() => as_number(expr, self.0),
            other => Ok((expr, other)),
        }
    }

    fn numeric(
        &self,
        (left, left_type): (Expr, DataType),
        operator: Operator,
        (right, right_type): (Expr, DataType),
    ) -> Expr {
        let (integers, floats) =
            (left_type.is_integer() && right_type.is_integer(), left_type.is_floating() || right_type.is_floating());
        let digits = digits_of(&left, &left_type).zip(digits_of(&right, &right_type));
        let small_divisor = digits.is_some_and(|(_, (precision, _))| precision <= 10) && left_type == DataType::Int32;
        let divides = matches!(operator, Operator::Divide | Operator::Modulo);
        // Hive's division by zero is NULL.
        let right = match divides && self.0 == Dialect::Hive {
            true => nullif(with_unsigned_zero(right, &right_type), cast(lit(0), right_type.clone())),
            false => right,
        };
        let binary = |left, right| binary_expr(left, operator, right);
        let double = |expr| cast(expr, DataType::Float64);
        let widened = |expr, own: &DataType, to: &DataType| if own == to { expr } else { cast(expr, to.clone()) };
        match (operator, digits) {
            (Operator::Divide, _) if floats || integers && self.0 == Dialect::Hive => {
                float_quotient().call(vec![double(left), double(right)])
            }
            (Operator::Divide, Some((dividend, divisor))) if !integers => {
                let exact = |expr, (precision, scale)| cast(expr, DataType::Decimal128(precision, scale));
                decimals::quotient().call(vec![exact(left, dividend), exact(right, divisor)])
            }
            // A literal is an integer where it fits one, and the type of a remainder decides how it hashes.
            (Operator::Modulo, _) if integers && small_divisor => binary(left, cast(right, DataType::Int32)),
            _ if integers && !divides => {
                let wider = std::cmp::max_by_key(left_type.clone(), right_type.clone(), DataType::primitive_width);
                checked(operator).call(vec![widened(left, &left_type, &wider), widened(right, &right_type, &wider)])
            }
            _ if floats && (left_type.is_decimal() || right_type.is_decimal()) => binary(double(left), double(right)),
            (_, Some(_))
                if !divides
                    && let Ok((a, b)) =
                        BinaryTypeCoercer::new(&left_type, &Operator::Plus, &right_type).get_input_types() =>
            {
                decimals::exact(operator).call(vec![widened(left, &left_type, &a), widened(right, &right_type, &b)])
            }
            _ => binary(left, right),
        }
    }
}

/// Text that stands where a number should. A literal is the number it spells; the rest depends on the dialect.
pub fn as_number(text: Expr, dialect: Dialect) -> Result<(Expr, DataType)> {
    let literal = text.as_literal().map(|literal| literal.try_as_str().flatten().unwrap_or_default().trim());
    let exact = literal.and_then(|literal| {
        let places = literal.split_once('.').map_or(0, |(_, places)| places.len());
        let unscaled = literal.replacen('.', "", 1).parse::<i64>().ok().filter(|_| places <= 18)?;
        let digits = (unscaled.unsigned_abs().max(1).ilog10() as u8 + 1).max(places as u8);
        Some(if places == 0 {
            unscaled.into()
        } else {
            ScalarValue::Decimal128(Some(unscaled.into()), digits, places as i8)
        })
    });
    match exact {
        Some(number) => Ok((lit(number.clone()), number.data_type())),
        None if literal.is_none() && dialect == Dialect::Redshift => {
            invalid!("{} is text, and is used as a number; cast it, or SET dialect = hive", text.human_display())
        }
        None => Ok((warehouse_cast(text, &DataType::Utf8View, &DataType::Float64, dialect)?, DataType::Float64)),
    }
}

/// `value`, with a float's −0 turned into 0.
pub fn with_unsigned_zero(value: Expr, data_type: &DataType) -> Expr {
    if !matches!(data_type, DataType::Float32 | DataType::Float64) {
        return value;
    }
    let add_zero = |values: &[ArrayRef]| -> Result<ArrayRef> {
        Ok(match values[0].as_primitive_opt::<Float32Type>() {
            Some(reals) => Arc::new(reals.unary::<_, Float32Type>(|value| value + 0.0)),
            None => Arc::new(values[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0)),
        })
    };
    Function::on_arrays(UNSIGNED_ZERO, 1..=1, data_type.clone(), add_zero).call(vec![value])
}

/// The precision and scale of an exact number.
fn digits_of(expr: &Expr, data_type: &DataType) -> Option<(u8, i8)> {
    Some(match (data_type, expr.as_literal()) {
        (_, Some(ScalarValue::Int64(Some(value)))) if i32::try_from(*value).is_ok() => (10, 0),
        (DataType::Decimal128(precision, scale), _) => (*precision, *scale),
        (DataType::Int8 | DataType::Int16, _) => (5, 0),
        (DataType::Int32, _) => (10, 0),
        (DataType::Int64, _) => (19, 0),
        _ => return None,
    })
}

/// DataFusion's own integer operators wrap around.
fn checked(operator: Operator) -> Function {
    let kernel = checked_kernel(operator);
    let invoke = move |values: &[ColumnarValue], _: &DataType, _| Ok(apply(&values[0], &values[1], kernel)?);
    let output = |_: &[Expr], types: &[DataType]| Ok(types[0].clone());
    Function { operator: Some(operator), ..Function::new(format!("integer{operator}"), output, invoke) }
}

/// For `+`, `-` or `*`.
pub(super) fn checked_kernel(operator: Operator) -> fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError> {
    match operator {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        _ => numeric::mul,
    }
}

fn float_quotient() -> Function {
    let divide = |values: &[ArrayRef]| {
        let [a, b] = [0, 1].map(|at| values[at].as_primitive::<Float64Type>());
        let checked = |a: f64, b: f64| if b == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(a / b) };
        Ok(Arc::new(arrow::compute::try_binary::<_, _, _, Float64Type>(a, b, checked)?) as ArrayRef)
    };
    Function {
        operator: Some(Operator::Divide),
        ..Function::on_arrays("float_quotient", 2..=2, DataType::Float64, divide)
    }
}

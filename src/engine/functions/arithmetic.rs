//! Arithmetic as the warehouses do it: overflow is an error, and a decimal quotient has Redshift's scale.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Datum, Decimal128Array};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, i256};
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as PlanResult;
use datafusion::functions::core::expr_fn::nullif;
use datafusion::functions_nested::expr_fn::{array_element, map_extract};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr};
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, GetFieldAccess, Operator, binary_expr, cast, lit};
use datafusion::physical_expr_common::datum::apply;
use datafusion::scalar::ScalarValue;
use sqlparser::ast::BinaryOperator;

use super::macros::expanding;
use super::{Function, moments, warehouse_cast};
use crate::error::{Error, Result, invalid};
use crate::sql::Dialect;
use crate::types::DECIMAL_DIGITS_MAX;

const QUOTIENT_SCALE_MIN: i16 = 4;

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
        let may_change = |part: &Expr| Ok(matches!(part, Expr::Case(_) | Expr::Column(_) | Expr::ScalarSubquery(_)));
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
        let right =
            if divides && self.0 == Dialect::Hive { nullif(right, cast(lit(0), right_type.clone())) } else { right };
        let binary = |left, right| binary_expr(left, operator, right);
        let double = |expr| cast(expr, DataType::Float64);
        match (operator, digits) {
            (Operator::Divide, _) if floats || integers && self.0 == Dialect::Hive => {
                float_quotient().call(vec![double(left), double(right)])
            }
            (Operator::Divide, Some((dividend, divisor))) if !integers => {
                let exact = |expr, (precision, scale)| cast(expr, DataType::Decimal128(precision, scale));
                decimal_quotient().call(vec![exact(left, dividend), exact(right, divisor)])
            }
            // A literal is an integer where it fits one, and the type of a remainder decides how it hashes.
            (Operator::Modulo, _) if integers && small_divisor => binary(left, cast(right, DataType::Int32)),
            _ if integers && !divides => {
                let wider = std::cmp::max_by_key(left_type.clone(), right_type.clone(), DataType::primitive_width);
                let widened = |expr, own| if own == wider { expr } else { cast(expr, wider.clone()) };
                checked(operator).call(vec![widened(left, left_type), widened(right, right_type)])
            }
            _ if floats && (left_type.is_decimal() || right_type.is_decimal()) => binary(double(left), double(right)),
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
    type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;
    let (name, kernel): (_, Kernel) = match operator {
        Operator::Plus => ("add", numeric::add),
        Operator::Minus => ("subtract", numeric::sub),
        _ => ("multiply", numeric::mul),
    };
    let invoke = move |values: &[ColumnarValue], _: &DataType, _| Ok(apply(&values[0], &values[1], kernel)?);
    Function { operator: Some(operator), ..Function::new(name, |_, types| Ok(types[0].clone()), invoke) }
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

fn decimal_quotient() -> Function {
    let output = |_: &[Expr], types: &[DataType]| {
        let [DataType::Decimal128(p1, s1), DataType::Decimal128(p2, s2)] = *types else {
            return Err(Error::Internal("a decimal quotient needs decimals".into()));
        };
        let [p1, s1, p2, s2] = [p1 as i16, s1.into(), p2 as i16, s2.into()];
        let scale = QUOTIENT_SCALE_MIN.max(s1 + p2 - s2 + 1);
        let surplus = (p1 - s1 + s2 + scale - i16::from(DECIMAL_DIGITS_MAX)).max(0);
        Ok(DataType::Decimal128((p1 - s1 + s2 + scale - surplus) as u8, QUOTIENT_SCALE_MIN.max(scale - surplus) as i8))
    };
    let invoke = |values: &[ColumnarValue], output: &DataType, rows| {
        let (dividends, divisors) = (values[0].to_array(rows)?, values[1].to_array(rows)?);
        Ok(ColumnarValue::Array(Arc::new(divide(dividends.as_primitive(), divisors.as_primitive(), output)?)))
    };
    Function { operator: Some(Operator::Divide), ..Function::new("decimal_quotient", output, invoke) }
}

/// Cuts the quotient at the output's scale.
fn divide(dividends: &Decimal128Array, divisors: &Decimal128Array, output: &DataType) -> Result<Decimal128Array> {
    let &DataType::Decimal128(precision, scale) = output else {
        return Err(Error::Internal("a quotient is a decimal".into()));
    };
    let shift = i32::from(scale) + i32::from(divisors.scale()) - i32::from(dividends.scale());
    let power = |exponent: i32| i256::from_i128(10).wrapping_pow(exponent.max(0) as u32);
    let (up, down) = (power(shift), power(-shift));
    let narrow = up.to_i128().filter(|_| shift >= 0);
    let quotient = |a: i128, b: i128| {
        if b == 0 {
            return Err(ArrowError::DivideByZero);
        }
        let wide = || (i256::from_i128(a).checked_mul(up)? / i256::from_i128(b).checked_mul(down)?).to_i128();
        let quotient = narrow.and_then(|up| a.checked_mul(up)).map(|scaled| scaled / b).or_else(wide);
        let fits = |quotient: &i128| quotient.unsigned_abs() < 10_u128.pow(precision.into());
        quotient.filter(fits).ok_or_else(|| ArrowError::ArithmeticOverflow("in a decimal quotient".into()))
    };
    Ok(arrow::compute::try_binary::<_, _, _, Decimal128Type>(dividends, divisors, quotient)?
        .with_data_type(output.clone()))
}

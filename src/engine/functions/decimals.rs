//! Operators on decimals. A result of over 38 digits is an error, and a quotient has Redshift's scale.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Datum, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, i256};
use arrow::error::ArrowError;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{ColumnarValue, Expr, Operator};
use datafusion::physical_expr_common::datum::apply;

use super::Function;
use super::arithmetic::checked_kernel;
use crate::error::{Error, Result};
use crate::types::DECIMAL_DIGITS_MAX;

const QUOTIENT_SCALE_MIN: i16 = 4;

/// The sum, difference or product of two decimals, with the type that DataFusion's operator gives it.
pub fn exact(operator: Operator) -> Function {
    let output = move |_: &[Expr], types: &[DataType]| {
        BinaryTypeCoercer::new(&types[0], &operator, &types[1]).get_result_type().map_err(|_| too_many_digits())
    };
    let invoke = move |values: &[ColumnarValue], output: &DataType, _| {
        let compute = |a: &dyn Datum, b: &dyn Datum| match of_narrow(a, operator, b) {
            Some(results) => Ok(Arc::new(results.with_data_type(output.clone())) as ArrayRef),
            None => of_wide(a, operator, b),
        };
        apply(&values[0], &values[1], compute).map_err(|_| too_many_digits())
    };
    Function { operator: Some(operator), ..Function::new(format!("decimal{operator}"), output, invoke) }
}

/// `None` unless every operand's digits fit 64 bits. Then no result can overflow, so none is checked.
fn of_narrow(a: &dyn Datum, operator: Operator, b: &dyn Datum) -> Option<Decimal128Array> {
    let [a, b] = [narrow(a)?, narrow(b)?];
    let (a_scale, b_scale) = (a.0.scale(), b.0.scale());
    let factor = |scale: i8| 10_i64.checked_pow((a_scale.max(b_scale) - scale) as u32);
    let product = |a: i128, b: i64| i128::from(a as i64) * i128::from(b);
    if operator == Operator::Multiply {
        return pairwise(a, b, |a, b| product(a, b as i64));
    }
    let (a_factor, b_factor) = (factor(a_scale)?, factor(b_scale)? * if operator == Operator::Minus { -1 } else { 1 });
    pairwise(a, b, |a, b| product(a, a_factor) + product(b, b_factor))
}

/// Its values, and whether it is one value for all rows.
type Operand<'a> = (&'a Decimal128Array, bool);

fn narrow(operand: &dyn Datum) -> Option<Operand<'_>> {
    let (values, is_scalar) = operand.get();
    let decimals = values.as_primitive_opt::<Decimal128Type>().filter(|_| !is_scalar || values.is_valid(0))?;
    let excess =
        decimals.values().iter().fold(0, |excess, &value| excess | (value >> 64) as i64 ^ (value as i64 >> 63));
    (excess == 0).then_some((decimals, is_scalar))
}

fn pairwise(a: Operand<'_>, b: Operand<'_>, of: impl Fn(i128, i128) -> i128) -> Option<Decimal128Array> {
    match (a, b) {
        ((a, true), (b, false)) => Some(a.value(0)).map(|a| b.unary(|b| of(a, b))),
        ((a, false), (b, true)) => Some(b.value(0)).map(|b| a.unary(|a| of(a, b))),
        ((a, _), (b, _)) => arrow::compute::binary(a, b, of).ok(),
    }
}

fn of_wide(a: &dyn Datum, operator: Operator, b: &dyn Datum) -> Result<ArrayRef, ArrowError> {
    let results = checked_kernel(operator)(a, b)?;
    results.as_primitive::<Decimal128Type>().validate_decimal_precision(DECIMAL_DIGITS_MAX)?;
    Ok(results)
}

pub fn too_many_digits() -> Error {
    Error::Data(format!(
        "numeric overflow (a decimal has over {DECIMAL_DIGITS_MAX} digits, with those after the point); \
         cast its operands to a smaller scale, or to float"
    ))
}

pub fn quotient() -> Function {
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

#[cfg(test)]
mod tests {
    use arrow::array::Scalar;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn unchecked_results_equal_the_checked_ones() {
        let mut unchecked = 0;
        for seed in 0..600 {
            let rng = &mut rand_pcg::Pcg64::seed_from_u64(seed);
            let mut operand = |is_scalar: bool| -> Box<dyn Datum> {
                let (shift, scale) = (rng.random_range(62..70), rng.random_range(0..20));
                let edges = [i128::MIN, i128::MAX];
                let mut value = |_| {
                    let value = edges.get(rng.random_range(0..8)).copied().unwrap_or_else(|| rng.random());
                    rng.random_bool(0.9).then_some(value >> shift)
                };
                let values = Decimal128Array::from_iter((0..if is_scalar { 1 } else { 20 }).map(&mut value));
                let values = values.with_precision_and_scale(38, scale).unwrap();
                if is_scalar { Box::new(Scalar::new(values)) } else { Box::new(values) }
            };
            let (a, b) = (operand(seed % 2 == 0), operand(seed % 3 == 0));
            for operator in [Operator::Plus, Operator::Minus, Operator::Multiply] {
                if let Some(results) = of_narrow(&*a, operator, &*b) {
                    let checked = of_wide(&*a, operator, &*b).unwrap();
                    assert!(results.iter().eq(checked.as_primitive::<Decimal128Type>()), "seed {seed}, {operator}");
                    unchecked += 1;
                }
            }
        }
        assert!((500..1500).contains(&unchecked), "{unchecked}");
    }
}

//! Functions that become other expressions, depending on the types of their arguments.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::functions::{math, string};
use datafusion::functions_nested::expr_fn::array_to_string;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use datafusion::scalar::ScalarValue;

use super::{Function, as_number, sums, warehouse_cast};
use crate::error::{Error, Result, invalid};
use crate::sql::{CAST_MARK, Dialect, SUM_INPUT_MARK, SUM_OUTPUT_MARK};

/// A macro: `expand` gives the expression that replaces a call.
pub fn expanding(
    name: &str,
    expand: impl Fn(Vec<Expr>, &[DataType]) -> Result<Expr> + Send + Sync + 'static,
) -> Function {
    let expand = Arc::new(expand);
    let (typed, called) = (expand.clone(), name.to_owned());
    let output =
        move |values: &[Expr], types: &[DataType]| Ok(typed(values.to_vec(), types)?.get_type(&DFSchema::empty())?);
    let invoke = move |_: &[_], _: &_, _| Err(Error::Unsupported(format!("{called} in this place")));
    Function { expand: Some(expand), ..Function::new(name, output, invoke) }
}

pub fn constant(name: &str, value: ScalarValue) -> Function {
    expanding(name, move |_, _| Ok(lit(value.clone())))
}

pub fn find(name: &str, dialect: Dialect) -> Option<Function> {
    Some(match name {
        CAST_MARK => expanding(name, |mut values, _| Ok(values.swap_remove(0))),
        SUM_INPUT_MARK => sums::input(name, dialect),
        SUM_OUTPUT_MARK => sums::output(name),
        "trunc" => expanding(name, |mut values, types| match types {
            [moment] if moment.is_temporal() => Ok(cast(values.swap_remove(0), DataType::Date32)),
            _ => Ok(math::trunc().call(values)),
        }),
        "to_text" => expanding(name, move |mut values, types| match types {
            [text] if text.is_string() => Ok(values.swap_remove(0)),
            [other] => warehouse_cast(values.swap_remove(0), other, &DataType::Utf8View, dialect),
            _ => invalid!("to_text takes one argument"),
        }),
        // A literal takes the type of the values beside it. In Hive, numbers become text instead.
        "coalesce_with_text" => expanding(name, move |values, types| {
            let other = types.iter().find(|other| !other.is_string() && !other.is_null());
            let to =
                other.filter(|other| !other.is_numeric() || dialect != Dialect::Hive).unwrap_or(&DataType::Utf8View);
            let aligned = values.into_iter().zip(types).map(|(value, from)| match from.is_string() == to.is_string() {
                true => Ok(value),
                false if to.is_numeric() && from.is_string() => as_number(value, dialect).map(|(number, _)| number),
                false => warehouse_cast(value, from, to, dialect),
            });
            Ok(datafusion::functions::core::coalesce().call(aligned.collect::<Result<_>>()?))
        }),
        "concat_ws" => expanding(name, |values, types| {
            let joined = |(value, data_type): (&Expr, &DataType)| match data_type.is_list() {
                true => array_to_string(value.clone(), values[0].clone()),
                false => value.clone(),
            };
            Ok(string::concat_ws().call(values.iter().zip(types).map(joined).collect()))
        }),
        _ => return None,
    })
}

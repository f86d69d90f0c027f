//! Scalar functions that DataFusion lacks, or has with other rules.

mod arithmetic;
mod casts;
mod catalog;
mod dates;
mod decimals;
mod hashing;
mod macros;
mod moments;
mod sums;
mod text;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

pub use self::arithmetic::{Arithmetic, UNSIGNED_ZERO, as_number, with_unsigned_zero};
pub use self::casts::warehouse_cast;
pub use self::hashing::{hive_bucket, hive_buckets};
pub use self::sums::is_resizing;
use super::context::Context;
use crate::error::{Error, Result, invalid};
use crate::sql::{CLAUSES_MARK, Dialect, ROW_ID_MARK, SAMPLE_ID_MARK};
use crate::types::DATABASE;

pub const SLICE_NUM: &str = "slice_num";
const SPELLED_DEPTH_MAX: usize = 8;

type Output = dyn Fn(&[Expr], &[DataType]) -> Result<DataType> + Send + Sync;
type Invoke = dyn Fn(&[ColumnarValue], &DataType, usize) -> Result<ColumnarValue> + Send + Sync;
type Expand = dyn Fn(Vec<Expr>, &[DataType]) -> Result<Expr> + Send + Sync;

/// Any of our functions. Two with the same name must do the same.
pub struct Function {
    name: String,
    signature: Signature,
    /// Takes each argument's value if it is a literal, and its type.
    output: Box<Output>,
    invoke: Box<Invoke>,
    /// For a macro: the expression that replaces a call, once its arguments' types are known.
    pub expand: Option<Arc<Expand>>,
    /// The operator that the call was written as.
    pub operator: Option<Operator>,
    /// How many operators lie one within another, down from this call.
    depth: usize,
    /// A short name for a deep call. DataFusion spells out each part's name whenever it wants a type, so planning would
    /// take time in the cube of the length of `a + b + …`.
    label: Option<String>,
}

impl Function {
    fn new(
        name: impl Into<String>,
        output: impl Fn(&[Expr], &[DataType]) -> Result<DataType> + Send + Sync + 'static,
        invoke: impl Fn(&[ColumnarValue], &DataType, usize) -> Result<ColumnarValue> + Send + Sync + 'static,
    ) -> Self {
        let signature =
            Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable);
        Self {
            name: name.into(),
            signature,
            output: Box::new(output),
            invoke: Box::new(invoke),
            expand: None,
            operator: None,
            depth: 0,
            label: None,
        }
    }

    /// A function of whole arrays, which takes a count of arguments within `arity`.
    pub fn on_arrays(
        name: impl Into<String>,
        arity: std::ops::RangeInclusive<usize>,
        output: DataType,
        invoke: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let name = name.into();
        let called = name.clone();
        let output = move |_: &[Expr], types: &[DataType]| match arity.contains(&types.len()) {
            true => Ok(output.clone()),
            false => invalid!("{called} does not take {} arguments", types.len()),
        };
        Self::new(name, output, move |arguments, _, rows| {
            let arrays: Vec<ArrayRef> = arguments.iter().map(|argument| argument.to_array(rows)).try_collect()?;
            Ok(ColumnarValue::Array(invoke(&arrays)?))
        })
    }

    /// Stands for something that the planner supplies. `misplaced` is the error where it cannot.
    fn mark(name: &str, output: DataType, misplaced: &'static str) -> Self {
        let mut mark = Self::new(name, move |_, _| Ok(output.clone()), move |_, _, _| invalid!("{misplaced}"));
        mark.signature.volatility = Volatility::Volatile;
        mark
    }

    pub fn into_udf(self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(self))
    }

    pub fn call(mut self, arguments: Vec<Expr>) -> Expr {
        if self.operator.is_some() {
            self.depth = 1 + arguments.iter().map(operator_depth).max().unwrap_or(0);
        }
        if self.depth > SPELLED_DEPTH_MAX {
            let names = arguments.iter().map(Expr::schema_name).join(",");
            self.label = Some(format!("{}#{:x}", self.name, xxhash_rust::xxh3::xxh3_128(names.as_bytes())));
        }
        self.into_udf().call(arguments)
    }

    /// Our function that `expr` calls, and the arguments.
    pub fn called_by(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    pub fn is_called_by(name: &str, expr: &Expr) -> bool {
        Self::called_by(expr).is_some_and(|(function, _)| function.name == name)
    }
}

fn operator_depth(expr: &Expr) -> usize {
    match expr {
        Expr::Cast(cast) => operator_depth(&cast.expr),
        _ => Function::called_by(expr).map_or(0, |(function, _)| function.depth),
    }
}

/// Our function of this name, which comes before any of DataFusion's.
pub fn find(name: &str, context: &Context<'_>, dialect: Dialect) -> Option<Function> {
    let text = |value: &str| macros::constant(name, ScalarValue::from(value));
    Some(match name {
        CLAUSES_MARK => Function::mark(name, DataType::Boolean, "SAMPLE, TOP and SORT BY cannot stand here"),
        SAMPLE_ID_MARK => {
            Function::mark(name, DataType::Int32, "SAMPLEID can stand only in the select list and ORDER BY of a SAMPLE")
        }
        ROW_ID_MARK => Function::mark(name, DataType::UInt64, "these rows cannot be changed"),
        SLICE_NUM => Function::mark(name, DataType::Int32, "slice_num() needs the rows of a stored table"),
        "current_database" => text(DATABASE),
        "current_schema" => macros::constant(name, context.current_schema().into()),
        "current_user" | "session_user" | "user" => text(&context.client.user),
        "version" => text(concat!("PostgreSQL 8.0.2 on skewd ", env!("CARGO_PKG_VERSION"), ", speaking as Redshift")),
        "pg_backend_pid" => macros::constant(name, ScalarValue::Int32(Some(context.client.id as i32))),
        _ => {
            return macros::find(name, dialect)
                .or_else(|| dates::find(name))
                .or_else(|| text::find(name))
                .or_else(|| catalog::find(name, context))
                .or_else(|| hashing::find(name, context.engine.options.slices));
        }
    })
}

pub const OPAQUE: &str = "opaque";

/// `value`, with its form hidden from the optimiser's rules for what stands around it.
pub fn opaque(value: Expr) -> Expr {
    opaque_with(value, None)
}

/// As [`opaque`], and seeming to depend on `other` too.
pub fn opaque_with(value: Expr, other: Option<Expr>) -> Expr {
    let first = Function::new(OPAQUE, |_, types| Ok(types[0].clone()), |values, _, _| Ok(values[0].clone()));
    first.call([value].into_iter().chain(other).collect())
}

/// The argument as an array of the type that a function works on.
fn cast_to(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let strict = arrow::compute::CastOptions { safe: false, ..Default::default() };
    arrow::compute::cast_with_options(array, data_type, &strict).map_err(Error::from)
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> PlanResult<String> {
        let spelled = || format!("{}({})", self.name, arguments.iter().map(Expr::schema_name).format(","));
        Ok(self.label.clone().unwrap_or_else(spelled))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> PlanResult<DataType> {
        Ok((self.output)(&types.iter().map(unknown_value).collect_vec(), types)?)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> PlanResult<FieldRef> {
        let types = arguments.arg_fields.iter().map(|field| field.data_type().clone()).collect_vec();
        let values = types.iter().enumerate().map(|(at, data_type)| match arguments.scalar_arguments.get(at) {
            Some(Some(literal)) => Expr::Literal((*literal).clone(), None),
            _ => unknown_value(data_type),
        });
        Ok(Arc::new(Field::new(&self.name, (self.output)(&values.collect_vec(), &types)?, true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        Ok((self.invoke)(&call.args, call.return_field.data_type(), call.number_rows)?)
    }
}

/// Stands for an argument of which only the type is known.
fn unknown_value(data_type: &DataType) -> Expr {
    datafusion::logical_expr::cast(Expr::Literal(ScalarValue::Null, None), data_type.clone())
}

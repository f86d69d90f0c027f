//! The warehouses' functions, written in DataFusion's.

use std::ops::ControlFlow;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Location;

use super::names::function_name;
use super::patterns::undouble_backslashes;
use super::subqueries::names_a_column;
use super::{CAST_MARK, SUM_INPUT_MARK, SUM_OUTPUT_MARK};
use crate::error::{Error, Result, invalid, unsupported};
use crate::sql::Dialect::{self, Hive, Teradata};
use crate::sql::ast::*;
use crate::sql::column_type_of;
use crate::sql::tokens::{nodes_of, parse_all};
use crate::types::strftime_pattern;

const REPEATED_PARTS_MAX: usize = 2000;
const NOW: &str = "CAST(now() AS TIMESTAMP)";

/// Functions that differ only in name. They keep DISTINCT, FILTER and OVER.
fn renamed(name: &str, dialect: Dialect) -> Option<&'static str> {
    Some(match (name, dialect) {
        ("nvl", _) => "coalesce",

        ("len" | "chars" | "characters" | "textlen", _) => "character_length",
        ("index", _) => "strpos",
        ("rand", _) => "random",
        ("ceiling", _) => "ceil",
        ("lcase", _) => "lower",
        ("ucase", _) => "upper",
        ("oreplace", _) => "replace",
        ("otranslate", _) => "translate",
        ("replicate", _) => "repeat",
        ("array", _) => "make_array",
        ("sort_array", _) => "array_sort",
        ("explode", _) => "unnest",
        ("listagg", _) => "string_agg",
        ("average" | "ave", _) => "avg",
        ("maximum", _) => "max",
        ("minimum", _) => "min",
        ("percentile", _) => "percentile_cont",
        ("percentile_approx", _) => "approx_percentile_cont",
        ("std", _) | ("stddev", Hive) => "stddev_pop",
        ("variance", Hive) => "var_pop",
        ("variance", _) => "var_samp",
        _ => return None,
    })
}

/// Functions that are an expression of their arguments, `$1` and so on.
fn template(name: &str, arguments: usize, dialect: Dialect) -> Option<&'static str> {
    Some(match (name, arguments, dialect) {
        ("if", 3, _) => "CASE WHEN $1 THEN $2 ELSE $3 END",
        ("nvl2", 3, _) => "CASE WHEN $1 IS NOT NULL THEN $2 ELSE $3 END",
        ("dayofweek", 1, Hive) => "date_part('dow', CAST($1 AS TIMESTAMP)) + 1",
        ("random", 2, _) => "CAST(floor(random() * ($2 - $1 + 1)) AS BIGINT) + $1",
        ("current_timestamp", 1, _) => "now()",
        ("sign", 1, _) => "CAST(signum($1) AS INTEGER)",
        ("isnull", 1, _) => "$1 IS NULL",
        ("isnull", 2, _) => "coalesce($1, $2)",
        ("isnotnull", 1, _) => "$1 IS NOT NULL",
        ("zeroifnull", 1, _) => "coalesce($1, 0)",
        ("nullifzero", 1, _) => "nullif($1, 0)",
        ("mod", 2, _) => "$1 % $2",
        ("pmod", 2, _) => "(($1 % $2) + $2) % $2",
        ("log", 1, Hive) => "ln($1)",
        ("pow" | "power", 2, _) => "power(CAST($1 AS DOUBLE PRECISION), CAST($2 AS DOUBLE PRECISION))",
        ("charindex" | "locate", 2, _) => "strpos($2, $1)",
        ("regexp_replace", 2, _) => "regexp_replace($1, $2, '', 'g')",
        ("regexp_replace", 3, _) => "regexp_replace($1, $2, $3, 'g')",
        ("regexp_substr", 2, _) => "coalesce(array_element(regexp_match($1, '(' || $2 || ')'), 1), left($1, 0))",
        ("regexp_extract", 2, _) => "coalesce(array_element(regexp_match($1, $2), 1), left($1, 0))",
        ("regexp_extract", 3, _) => "coalesce(array_element(regexp_match($1, '(' || $2 || ')'), $3 + 1), left($1, 0))",
        ("size", 1, _) => {
            "CAST(coalesce(CAST(cardinality($1) AS BIGINT), CASE WHEN $1 IS NULL THEN -1 ELSE 0 END) AS INTEGER)"
        }
        ("collect_list", 1, _) => "array_agg($1) FILTER (WHERE $1 IS NOT NULL)",
        ("collect_set", 1, _) => "array_agg(DISTINCT $1) FILTER (WHERE $1 IS NOT NULL)",
        ("getdate", 0, _) => "date_trunc('second', CAST(now() AS TIMESTAMP))",
        ("to_date", 1, _) => "CAST(CAST($1 AS TIMESTAMP) AS DATE)",
        ("date_add", 2, _) => "CAST(CAST($1 AS TIMESTAMP) AS DATE) + CAST($2 AS INTEGER)",
        ("date_sub", 2, _) => "CAST(CAST($1 AS TIMESTAMP) AS DATE) - CAST($2 AS INTEGER)",
        ("datediff", 2, _) => "date_difference('day', CAST($2 AS TIMESTAMP), CAST($1 AS TIMESTAMP))",
        ("add_months", 2, Hive | Teradata) => "CAST(date_shift('month', $2, CAST($1 AS TIMESTAMP)) AS DATE)",
        ("add_months", 2, _) => "date_shift('month_keeping_end', $2, CAST($1 AS TIMESTAMP))",
        ("last_day", 1, _) => "CAST(date_shift('month', 1, date_trunc('month', CAST($1 AS TIMESTAMP))) AS DATE) - 1",
        ("unix_timestamp", 0, _) => "to_unixtime(now())",
        ("unix_timestamp", 1, _) => "to_unixtime(CAST($1 AS TIMESTAMP))",
        ("from_unixtime", 1, Hive) => "CAST(from_unixtime(CAST($1 AS BIGINT)) AS TEXT)",
        ("current_database", 0, Hive) => "current_schema()",
        _ => return None,
    })
}

/// Functions whose second argument is a date pattern.
fn pattern_template(name: &str) -> Option<&'static str> {
    Some(match name {
        "to_char" => "to_char($1, $2)",
        "date_format" => "to_char(CAST($1 AS TIMESTAMP), $2)",
        "to_date" => "to_date($1, $2)",
        "to_timestamp" => "to_timestamp_micros($1, $2)",
        "unix_timestamp" => "to_unixtime($1, $2)",
        "from_unixtime" => "to_char(from_unixtime(CAST($1 AS BIGINT)), $2)",
        _ => return None,
    })
}

/// Functions that are written without parentheses.
pub fn bare_function(name: &Ident) -> Option<&'static str> {
    match name.value.as_str() {
        _ if name.quote_style.is_some() => None,
        "sysdate" | "localtimestamp" => Some(NOW),
        "current_schema" => Some("\"current_schema\"()"),
        _ => None,
    }
}

/// The replacement for a call, if it needs one. A call that is only renamed is changed in place.
pub fn rewrite(function: &mut Function, dialect: Dialect) -> Result<Option<Expr>> {
    let name = function_name(function).to_owned();
    // Catalog queries qualify functions with pg_catalog.
    function.name = Ident::with_quote('"', renamed(&name, dialect).unwrap_or(&name)).into();
    // With no ROWS clause, Teradata takes the whole partition where the standard stops at the current row.
    if let Some(WindowType::WindowSpec(window)) = function.over.as_mut().filter(|_| dialect == Teradata) {
        let (start_bound, end_bound) = (WindowFrameBound::Preceding(None), Some(WindowFrameBound::Following(None)));
        window.window_frame.get_or_insert(WindowFrame { units: WindowFrameUnits::Rows, start_bound, end_bound });
    }
    let is_plain = function.over.is_none() && function.filter.is_none();
    let FunctionArguments::List(list) = &mut function.args else { return Ok(None) };
    let is_plain = is_plain && list.duplicate_treatment.is_none() && list.clauses.is_empty();
    if name == "listagg" {
        list.args.extend((list.args.len() == 1).then(|| FunctionArg::Unnamed(text("").into())));
        let order = std::mem::take(&mut function.within_group);
        list.clauses.extend((!order.is_empty()).then_some(FunctionArgumentClause::OrderBy(order)));
    }
    let arguments = list.args.iter_mut().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    let Some(mut arguments) = arguments.collect::<Option<Vec<_>>>() else { return Ok(None) };
    if name.starts_with("regexp_") {
        arguments.iter_mut().skip(1).for_each(|pattern| undouble_backslashes(pattern, dialect));
    }
    match (name.as_str(), arguments.as_mut_slice()) {
        ("replace" | "left" | "right" | "lpad" | "rpad" | "len" | "length", [value, ..]) => {
            **value = fill("to_text($1)", &[value])?
        }
        ("regexp_replace", [_, _, _, position, ..]) if string_of(position).is_none() => {
            unsupported!("a start position in regexp_replace")
        }
        ("coalesce" | "nvl", values) if values.iter().any(|value| string_of(value).is_some()) => {
            function.name = Ident::new("coalesce_with_text").into()
        }
        ("sum" | "avg", [value]) => {
            **value = call(SUM_INPUT_MARK, [(*value).clone(), Expr::value(Value::Boolean(name == "sum"))]);
            return Ok(Some(call(SUM_OUTPUT_MARK, [Expr::Function(function.clone())])));
        }
        ("convert", _) => unsupported!("CONVERT (write CAST)"),
        ("listagg", [value, ..]) => **value = fill("CAST($1 AS TEXT)", &[value])?,
        // Hive's replacements name groups as Java does.
        ("regexp_replace", [_, _, replacement])
            if dialect == Hive
                && let Some(java) = string_of(replacement) =>
        {
            **replacement =
                text(&(0..10).fold(java, |text, group| text.replace(&format!("${group}"), &format!("\\{group}"))));
        }
        _ => {}
    }
    let arguments: Vec<&Expr> = arguments.into_iter().map(|argument| &*argument).collect();
    if is_plain { expand(&name, &arguments, dialect) } else { Ok(None) }
}

fn expand(name: &str, arguments: &[&Expr], dialect: Dialect) -> Result<Option<Expr>> {
    if let Some(template) = template(name, arguments.len(), dialect) {
        return fill(template, arguments).map(Some);
    }
    let unit = |expr: &Expr| match expr {
        Expr::Identifier(word) => Some(word.value.clone()),
        other => string_of(other),
    };
    let expanded = match (name, arguments) {
        ("decode", [value, cases @ ..]) if cases.len() >= 2 => decode(value, cases)?,
        ("greatest" | "least", [first, rest @ ..]) if dialect != Dialect::Redshift => {
            let both = format!("CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN {name}($1, $2) END");
            rest.iter().try_fold((*first).clone(), |best, next| fill(&both, &[&best, next]))?
        }
        // In all three warehouses a NULL makes the whole result NULL.
        ("concat", [first, rest @ ..]) => rest
            .iter()
            .try_fold(fill("CAST($1 AS TEXT)", &[first])?, |all, next| fill("$1 || CAST($2 AS TEXT)", &[&all, next]))?,
        (
            "year" | "quarter" | "month" | "day" | "dayofmonth" | "weekofyear" | "hour" | "minute" | "second",
            [moment],
        ) => date_part(name, &fill("CAST($1 AS TIMESTAMP)", &[moment])?)?,
        ("date_part" | "datepart" | "pgdate_part", [part, moment]) if let Some(part) = unit(part) => {
            date_part(&part, moment)?
        }
        ("dateadd", [part, count, moment]) if let Some(part) = unit(part) => {
            fill("date_shift($1, $2, CAST($3 AS TIMESTAMP))", &[&text(date_unit(&part)), count, moment])?
        }
        ("datediff", [part, from, to]) if let Some(part) = unit(part) => fill(
            "date_difference($1, CAST($2 AS TIMESTAMP), CAST($3 AS TIMESTAMP))",
            &[&text(date_unit(&part)), from, to],
        )?,
        (_, [value, pattern]) if let Some(template) = pattern_template(name) => {
            let Some(pattern) = string_of(pattern).filter(|pattern| !pattern.contains(['9', '0'])) else {
                invalid!(
                    "{name} takes a constant pattern for dates, such as 'YYYY-MM-DD'; number patterns are not supported"
                )
            };
            let is_java = !name.starts_with("to_");
            let formatted = fill(template, &[value, &text(&strftime_pattern(&pattern, is_java)?)])?;
            // A name comes in the letter case of its pattern.
            match name {
                "to_char" if ["MON", "DAY", "DY"].iter().any(|word| pattern.contains(word)) => {
                    fill("upper($1)", &[&formatted])?
                }
                "to_char" if ["mon", "day", "dy"].iter().any(|word| pattern.contains(word)) => {
                    fill("lower($1)", &[&formatted])?
                }
                _ => formatted,
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(expanded))
}

fn decode(value: &Expr, cases: &[&Expr]) -> Result<Expr> {
    check_repeatable(value)?;
    let (pairs, otherwise) = cases.as_chunks::<2>();
    let mut case = fill("CASE WHEN true THEN NULL END", &[])?;
    if let Expr::Nested(inner) = &mut case
        && let Expr::Case { conditions, else_result, .. } = inner.as_mut()
    {
        let when = |[search, result]: &[&Expr; 2]| {
            Ok(CaseWhen { condition: fill("$1 IS NOT DISTINCT FROM $2", &[value, search])?, result: (*result).clone() })
        };
        *conditions = pairs.iter().map(when).collect::<Result<_>>()?;
        *else_result = otherwise.first().map(|&result| Box::new(result.clone()));
    }
    Ok(case)
}

pub fn date_part(part: &str, moment: &Expr) -> Result<Expr> {
    match date_unit(&part.to_lowercase()) {
        // DataFusion counts these from the start of the minute.
        "millisecond" => fill("date_part('millisecond', $1) % 1000", &[moment]),
        "microsecond" => fill("date_part('microsecond', $1) % 1000000", &[moment]),
        unit => fill("date_part($1, $2)", &[&text(unit), moment]),
    }
}

/// Redshift's abbreviations.
fn date_unit(part: &str) -> &str {
    match part.trim_matches('\'') {
        "y" | "yr" | "yrs" | "years" => "year",
        "qtr" | "qtrs" | "quarters" => "quarter",
        "mon" | "mons" | "months" => "month",
        "w" | "weeks" | "weekofyear" => "week",
        "d" | "days" | "dayofmonth" => "day",
        "dw" | "weekday" | "dayofweek" => "dow",
        "dy" | "yearday" | "dayofyear" => "doy",
        "h" | "hr" | "hrs" | "hours" => "hour",
        "m" | "min" | "mins" | "minutes" => "minute",
        "s" | "sec" | "secs" | "seconds" => "second",
        "ms" | "msec" | "millisec" | "milliseconds" => "millisecond",
        "us" | "usec" | "microsec" | "microseconds" => "microsecond",
        other => other,
    }
}

/// DataFusion names a cast as it does its operand, and would refuse `max(a::float)` beside `max(a)` as a repeat.
pub fn name_cast(expr: &mut Expr, dialect: Dialect) {
    if let Expr::Cast { expr: operand, data_type, .. } = expr
        && names_a_column(operand)
    {
        let plain = std::mem::replace(&mut **operand, Expr::value(Value::Null));
        // Two spellings of one type must still match, as an item does its key in the GROUP BY.
        let to = column_type_of(data_type, dialect).map_or_else(|| data_type.to_string(), |to| to.arrow().to_string());
        **operand = call(CAST_MARK, [plain, text(&to)]);
    }
}

pub fn text(value: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(value.to_owned()))
}

pub fn string_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(value) => value.value.clone().into_string(),
        Expr::Nested(inner) => string_of(inner),
        _ => None,
    }
}

fn call<const N: usize>(name: &str, arguments: [Expr; N]) -> Expr {
    let args = arguments.map(|argument| FunctionArg::Unnamed(argument.into())).into();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub fn check_repeatable(argument: &Expr) -> Result<()> {
    let mut parts = 0;
    let counted = visit_expressions(argument, |_| {
        parts += 1;
        if parts > REPEATED_PARTS_MAX { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    counted
        .continue_value()
        .ok_or_else(|| Error::Limit("function calls nest too deeply; compute a part in a subquery".into()))
}

/// The template's tree, with each `$n` replaced by that argument's.
pub fn fill(template: &str, arguments: &[&Expr]) -> Result<Expr> {
    // A template that repeats an argument doubles it, so nested calls could grow without bound.
    for (_, argument) in (1..).zip(arguments).filter(|(number, _)| template.matches(&format!("${number}")).count() > 1)
    {
        check_repeatable(argument)?;
    }
    let mut expr = parse_all(nodes_of(template)?, Location::empty(), |parser: &mut Parser<'_>| parser.parse_expr())?;
    let _ = visit_expressions_mut(&mut expr, |part| {
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = part
            && let Some(argument) = name[1..].parse::<usize>().ok().and_then(|number| arguments.get(number - 1))
        {
            *part = Expr::Nested(Box::new((*argument).clone()));
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(Expr::Nested(Box::new(expr)))
}

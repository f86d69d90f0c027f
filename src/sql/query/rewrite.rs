//! One walk over a parsed query: refuses what DataFusion would ignore, and rewrites what it would misread.

use std::ops::ControlFlow;

use super::names::{function_name, name_columns, order_distinct_by_names, spell_wildcards_as_their_tables};
use super::patterns::{similar_to, undouble_backslashes};
use super::{LATERAL_MARK, functions, subqueries};
use crate::error::{Error, Result, unsupported};
use crate::sql::ast::*;
use crate::sql::{Dialect, column_type_of};
use crate::types::{ColumnType, postgres_array, strftime_pattern};

/// Hive counts a negative start from the end, and takes 0 for 1.
const HIVE_START: &str = "CASE WHEN $2 > 0 THEN $2 WHEN $2 = 0 THEN 1 WHEN -$2 > length(to_text($1)) THEN 2147483647
    ELSE length(to_text($1)) + $2 + 1 END";

pub fn rewrite(tree: &mut impl VisitMut, dialect: Dialect) -> Result<()> {
    tree.visit(&mut Rewriter { dialect }).break_value().map_or(Ok(()), Err)
}

struct Rewriter {
    dialect: Dialect,
}

pub fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn refuse_any<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses.into_iter().find(|(present, _)| *present).map_or(Ok(()), |(_, name)| Err(Error::Unsupported(name.into())))
}

impl VisitorMut for Rewriter {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(refuse_any([
            (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (keeps_duplicates(&query.body), "EXCEPT ALL or INTERSECT ALL"),
            (query.for_clause.is_some(), "FOR XML, JSON or BROWSE"),
            (
                !matches!(
                    *query.body,
                    SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::SetOperation { .. } | SetExpr::Values(_)
                ),
                "a statement inside a query",
            ),
        ]))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        order_distinct_by_names(query);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        name_columns(select, self.dialect);
        spell_wildcards_as_their_tables(select);
        flow(
            refuse_any([
                (
                    matches!(select.distinct, Some(Distinct::On(_))),
                    "DISTINCT ON (use QUALIFY row_number() OVER (…) = 1)",
                ),
                (
                    self.dialect == Dialect::Teradata && select.projection.iter().any(is_interval_difference),
                    "a difference of dates as an interval (use datediff)",
                ),
                (select.into.is_some(), "INTO in a subquery"),
                (!select.connect_by.is_empty(), "CONNECT BY"),
                (select.exclude.is_some(), "EXCLUDE after the select list"),
                (select.value_table_mode.is_some(), "SELECT AS STRUCT or VALUE"),
                (!select.distribute_by.is_empty(), "DISTRIBUTE BY in this place"),
            ])
            .and_then(|()| group_modifiers(select))
            .and_then(|()| lateral_views(select)),
        )
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(subqueries::rewrite(select))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(self.format_as_text(expr))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(match factor {
            TableFactor::Table {
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
                ..
            } => refuse_any([
                (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                (version.is_some(), "time travel"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!partitions.is_empty(), "PARTITION after a table in FROM"),
                (json_path.is_some(), "a JSON path after a table"),
                (sample.is_some(), "this form of SAMPLE (write SAMPLE 10 or SAMPLE 0.1)"),
            ]),
            TableFactor::Derived { sample, .. } => {
                refuse_any([(sample.is_some(), "this form of SAMPLE (write SAMPLE 10 or SAMPLE 0.1)")])
            }
            TableFactor::Function { with_ordinality, .. } => refuse_any([(*with_ordinality, "WITH ORDINALITY")]),
            TableFactor::Pivot { .. } => refuse_any([(true, "PIVOT")]),
            TableFactor::Unpivot { .. } => refuse_any([(true, "UNPIVOT")]),
            _ => Ok(()),
        })
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let rewritten = self.expression(expr).map(|rewritten| rewritten.into_iter().for_each(|new| *expr = new));
        functions::name_cast(expr, self.dialect);
        flow(rewritten)
    }
}

impl Rewriter {
    /// In Teradata, a date that is cast with a FORMAT keeps it when it is cast on to text.
    fn format_as_text(&self, expr: &mut Expr) -> Result<()> {
        if let Expr::Cast { expr: inner, data_type, .. } = expr
            && let Expr::Cast { format: Some(CastFormat::Value(format)), .. } = &**inner
            && column_type_of(data_type, self.dialect).is_some_and(|outer| outer.is_text())
        {
            **inner = functions::fill("to_char($1, $2)", &[inner, &Expr::Value(format.clone())])?;
        }
        Ok(())
    }

    /// The replacement for an expression whose parts are already rewritten, if it needs one.
    fn expression(&self, expr: &mut Expr) -> Result<Option<Expr>> {
        let fill = |template: &str, arguments: &[&Expr]| functions::fill(template, arguments).map(Some);
        match expr {
            Expr::Function(function) => functions::rewrite(function, self.dialect),
            Expr::Identifier(name) => functions::bare_function(name).map_or(Ok(None), |template| fill(template, &[])),
            // A number with an exponent is a float; any other with a point is a decimal.
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) if digits.contains(['e', 'E']) => {
                fill("CAST($1 AS DOUBLE PRECISION)", &[&Expr::value(Value::SingleQuotedString(digits.clone()))])
            }
            // DataFusion would make this unsigned, a type that no warehouse has.
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. })
                if digits.parse::<u64>().is_ok_and(|number| number > i64::MIN.unsigned_abs()) =>
            {
                digits.push('.');
                Ok(None)
            }
            Expr::Cast { expr: value, data_type, format: Some(CastFormat::Value(format)), .. } => {
                let pattern =
                    functions::text(&strftime_pattern(&format.value.clone().into_string().unwrap_or_default(), false)?);
                match column_type_of(data_type, self.dialect) {
                    Some(ColumnType::Date) => fill("to_date($1, $2)", &[value, &pattern]),
                    Some(ColumnType::Timestamp) => fill("to_timestamp_micros($1, $2)", &[value, &pattern]),
                    _ => unsupported!("FORMAT in a CAST to {data_type}"),
                }
            }
            Expr::TypedString(TypedString { value, .. }) if value.to_string() == "'epoch'" => {
                value.value = Value::SingleQuotedString("1970-01-01".into());
                Ok(None)
            }
            Expr::Cast { expr: value, data_type: DataType::Date | DataType::Timestamp(..), .. }
                if functions::string_of(value).is_some_and(|text| text == "epoch") =>
            {
                **value = functions::text("1970-01-01");
                Ok(None)
            }
            Expr::Like { pattern, .. }
            | Expr::ILike { pattern, .. }
            | Expr::BinaryOp {
                op:
                    BinaryOperator::PGRegexMatch
                    | BinaryOperator::PGRegexIMatch
                    | BinaryOperator::PGRegexNotMatch
                    | BinaryOperator::PGRegexNotIMatch,
                right: pattern,
                ..
            } => {
                undouble_backslashes(pattern, self.dialect);
                Ok(None)
            }
            Expr::SimilarTo { negated, expr: text, pattern, escape_char } => {
                undouble_backslashes(pattern, self.dialect);
                let escape = escape_char.as_ref().and_then(|escape| escape.to_string().chars().nth(1));
                fill(if *negated { "$1 !~ $2" } else { "$1 ~ $2" }, &[text, &similar_to(pattern, escape)?])
            }
            Expr::Substring { expr: text, substring_from: start, .. } => {
                if let Some(start) = start.as_mut().filter(|_| self.dialect == Dialect::Hive) {
                    **start = functions::fill(HIVE_START, &[text, start])?;
                }
                **text = functions::fill("to_text($1)", &[text])?;
                Ok(None)
            }
            // This is how drivers pass a list of strings.
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. }
                if let Some(items) = functions::string_of(right).as_deref().and_then(postgres_array) =>
            {
                let list: Vec<_> = items
                    .iter()
                    .map(|item| item.as_deref().map_or(Expr::value(Value::Null), functions::text))
                    .collect();
                if list.is_empty() {
                    fill("false", &[])
                } else {
                    Ok(Some(Expr::InList { expr: left.clone(), list, negated: false }))
                }
            }
            Expr::Convert { .. } => unsupported!("CONVERT (write CAST)"),
            Expr::InSubquery { expr: value, .. } if matches!(**value, Expr::Tuple(_)) => {
                unsupported!("IN with a row and a subquery (write EXISTS)")
            }
            Expr::Exists { .. } | Expr::InSubquery { .. } => subqueries::of_one_row(expr),
            Expr::Cast { expr: value, data_type: DataType::Regclass, .. } => fill("regclass($1)", &[value]),
            Expr::Cast { expr: value, data_type, .. } if data_type.to_string() == "regtype" => {
                fill("format_type($1, -1)", &[value])
            }
            Expr::Cast { expr: value, data_type, .. } => match column_type_of(data_type, self.dialect) {
                Some(ColumnType::Varchar(length)) => fill(&format!("left(CAST($1 AS TEXT), {length})"), &[value]),
                Some(ColumnType::Char(length)) => fill(&format!("rtrim(left(CAST($1 AS TEXT), {length}))"), &[value]),
                _ => Ok(None),
            },
            Expr::RLike { negated, expr: text, pattern, .. } => {
                fill(if *negated { "NOT regexp_like($1, $2)" } else { "regexp_like($1, $2)" }, &[text, pattern])
            }
            Expr::BinaryOp { left, op: BinaryOperator::BitwiseXor, right } if self.dialect == Dialect::Redshift => {
                fill("power(CAST($1 AS DOUBLE PRECISION), $2)", &[left, right])
            }
            Expr::Extract { field, expr: moment, .. } => functions::date_part(&field.to_string(), moment).map(Some),
            _ => Ok(None),
        }
    }
}

fn keeps_duplicates(body: &SetExpr) -> bool {
    matches!(body, SetExpr::SetOperation { op, set_quantifier, left, right }
if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All || keeps_duplicates(left) || keeps_duplicates(right))
}

/// Teradata's `(a - b) MONTH`, which would pass for a number of days with an alias.
fn is_interval_difference(item: &SelectItem) -> bool {
    matches!(item, SelectItem::ExprWithAlias { expr: Expr::Nested(inner), alias }
if matches!(**inner, Expr::BinaryOp { op: BinaryOperator::Minus, .. })
&& matches!(&*alias.value, "year" | "month" | "hour" | "minute" | "second"))
}

/// Hive's `GROUP BY a, b WITH ROLLUP`, `WITH CUBE` and trailing `GROUPING SETS`, which DataFusion would drop.
fn group_modifiers(select: &mut Select) -> Result<()> {
    let (keys, modifiers) = match &mut select.group_by {
        GroupByExpr::Expressions(keys, modifiers) => (keys, modifiers),
        GroupByExpr::All(modifiers) => return refuse_any([(!modifiers.is_empty(), "a modifier of GROUP BY ALL")]),
    };
    for modifier in std::mem::take(modifiers) {
        let sets = std::mem::take(keys).into_iter().map(|key| vec![key]).collect();
        keys.push(match modifier {
            GroupByWithModifier::Rollup => Expr::Rollup(sets),
            GroupByWithModifier::Cube => Expr::Cube(sets),
            GroupByWithModifier::GroupingSets(sets) => sets,
            GroupByWithModifier::Totals => unsupported!("WITH TOTALS"),
        });
    }
    Ok(())
}

/// Turns each LATERAL VIEW into a nested join with a marked function, which the engine plans as an unnest.
fn lateral_views(select: &mut Select) -> Result<()> {
    for view in std::mem::take(&mut select.lateral_views) {
        let (Expr::Function(function), Some(mut from)) = (&view.lateral_view, select.from.pop()) else {
            unsupported!("LATERAL VIEW {}", view.lateral_view);
        };
        let (name, FunctionArguments::List(list)) = (function_name(function), &function.args) else {
            unsupported!("LATERAL VIEW {function}");
        };
        if !matches!(name, "explode" | "posexplode") || list.args.len() != 1 {
            unsupported!("LATERAL VIEW {name} (there are explode and posexplode, of one argument)");
        }
        let flags = [name == "posexplode", view.outer]
            .map(|flag| FunctionArg::Unnamed(Expr::value(Value::Boolean(flag)).into()));
        let alias = TableAlias {
            explicit: true,
            name: Ident::with_quote('"', view.lateral_view_name.to_string().trim_matches('"')),
            columns: view
                .lateral_col_alias
                .into_iter()
                .map(|name| TableAliasColumnDef { name, data_type: None })
                .collect(),
            at: None,
        };
        let (name, args) = (Ident::new(LATERAL_MARK).into(), [list.args.as_slice(), &flags].concat());
        let relation = TableFactor::Function { lateral: false, name, args, with_ordinality: false, alias: Some(alias) };
        from.joins.push(Join { relation, global: false, join_operator: JoinOperator::CrossJoin(JoinConstraint::None) });
        let relation = TableFactor::NestedJoin { table_with_joins: Box::new(from), alias: None };
        select.from.push(TableWithJoins { relation, joins: Vec::new() });
    }
    Ok(())
}

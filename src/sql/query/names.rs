//! The names of result columns. DataFusion needs them distinct, so a repeat gets a suffix that is never shown.

use std::ops::ControlFlow;

use itertools::Itertools;

use super::SAMPLE_ID_MARK;
use crate::sql::Dialect;
use crate::sql::ast::*;

const SUFFIX_START: char = '\u{1f}';

/// A plan's name for a result column, as the user sees it.
pub fn display_name(name: &str) -> &str {
    name.split(SUFFIX_START).next().filter(|shown| !shown.is_empty()).unwrap_or(name)
}

/// Gives every computed item a name, before its expression is rewritten.
pub fn name_columns(select: &mut Select, dialect: Dialect) {
    let qualifier_of = |item: &SelectItem| match item {
        SelectItem::Wildcard(_) => Some(None),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
            Some(name.0.last().and_then(ObjectNamePart::as_ident).map(|ident| ident.value.clone()))
        }
        _ => None,
    };
    let wildcards: Vec<Option<String>> = select.projection.iter().filter_map(qualifier_of).collect();
    let mut taken = std::collections::HashSet::new();
    for (at, item) in select.projection.iter_mut().enumerate() {
        let (expr, name, hidden_by_wildcard) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone(), false),
            SelectItem::UnnamedExpr(expr) => {
                let name = match (column_of(expr), dialect) {
                    (Some((_, column)), _) => column.to_owned(),
                    (None, Dialect::Hive) if !is_sample_id(expr) => format!("_c{at}"),
                    (None, _) => redshift_name(expr).unwrap_or("?column?".into()),
                };
                let hidden = match column_of(expr) {
                    Some((qualifier, _)) => {
                        wildcards.iter().any(|all| all.is_none() || qualifier.is_none() || all.as_deref() == qualifier)
                    }
                    None => !wildcards.is_empty() && !is_sample_id(expr) && !matches!(expr, Expr::Function(_)),
                };
                (expr, name, hidden)
            }
            _ => continue,
        };
        let repeated = !taken.insert(name.clone()) || hidden_by_wildcard;
        let is_plain_column = column_of(expr).is_some_and(|(_, column)| column == name) && !is_bare_function(expr);
        if repeated || !is_plain_column {
            let name = if repeated { format!("{name}{SUFFIX_START}{at}") } else { name };
            let expr = std::mem::replace(expr, Expr::value(Value::Null));
            *item = SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', name) };
        }
    }
}

/// After DISTINCT, DataFusion finds a computed key of the ORDER BY in the select list only by its name.
pub fn order_distinct_by_names(query: &mut Query) {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        (&*query.body, &mut query.order_by)
    else {
        return;
    };
    let is_computed = |key: &Expr| column_of(key).is_none() && !matches!(key, Expr::Value(_));
    for key in keys.iter_mut().filter(|key| select.distinct.is_some() && is_computed(&key.expr)) {
        let name = select.projection.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if *expr == key.expr => Some(alias),
            _ => None,
        });
        if let Some(name) = name {
            key.expr = Expr::Identifier(name.clone());
        }
    }
}

/// DataFusion finds `t.*` only if `t` is spelled just as in the FROM, with its schema or without.
pub fn spell_wildcards_as_their_tables(select: &mut Select) {
    let relations =
        select.from.iter().flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
    let tables = relations.filter_map(|relation| match relation {
        TableFactor::Table { name, alias: None, .. } => Some(name),
        _ => None,
    });
    for item in &mut select.projection {
        if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(qualifier), _) = item {
            let agrees = |table: &&ObjectName| {
                let text = |part: &ObjectNamePart| part.as_ident().map(|name| name.value.clone());
                table.0.iter().rev().zip(qualifier.0.iter().rev()).all(|(a, b)| text(a) == text(b))
            };
            if let Ok(table) = tables.clone().filter(agrees).exactly_one() {
                *qualifier = table.clone();
            }
        }
    }
}

pub fn is_bare_function(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(name) if super::functions::bare_function(name).is_some())
}

fn is_sample_id(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(function) if function_name(function) == SAMPLE_ID_MARK)
}

/// The qualifier and name of a plain column.
fn column_of(expr: &Expr) -> Option<(Option<&str>, &str)> {
    match expr {
        Expr::Identifier(column) => Some((None, &column.value)),
        Expr::CompoundIdentifier(parts) if let [.., table, column] = parts.as_slice() => {
            Some((Some(&table.value), &column.value))
        }
        Expr::Nested(inner) => column_of(inner),
        _ => None,
    }
}

pub fn function_name(function: &Function) -> &str {
    function.name.0.last().and_then(ObjectNamePart::as_ident).map_or("", |name| &name.value)
}

fn redshift_name(expr: &Expr) -> Option<String> {
    let type_name = |data_type: &DataType| {
        let name = data_type.to_string().to_lowercase();
        match name.split(['(', ' ']).next().unwrap_or_default() {
            "decimal" | "dec" => "numeric",
            "int" | "integer" => "int4",
            "bigint" => "int8",
            "smallint" => "int2",
            "float" | "double" => "float8",
            "real" => "float4",
            "boolean" => "bool",
            "char" | "character" if !name.contains("varying") => "bpchar",
            "char" | "character" => "varchar",
            other => other,
        }
        .to_owned()
    };
    Some(match expr {
        _ if is_sample_id(expr) => "sampleid".into(),
        Expr::Function(function) => function_name(function).trim_start_matches(SUFFIX_START).to_owned(),
        Expr::Nested(inner) => return redshift_name(inner),
        Expr::Cast { expr, data_type, .. } => match (column_of(expr), expr.as_ref()) {
            (Some((_, column)), _) => column.to_owned(),
            (_, Expr::Function(_)) => return redshift_name(expr),
            _ => type_name(data_type),
        },
        Expr::TypedString(typed) => type_name(&typed.data_type),
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::ExprWithAlias { alias, .. } => alias.value.clone(),
            SelectItem::UnnamedExpr(expr) => {
                column_of(expr).map(|(_, name)| name.to_owned()).or_else(|| redshift_name(expr))?
            }
            _ => return None,
        },
        Expr::Case { .. } => "case".into(),
        Expr::Exists { .. } => "exists".into(),
        Expr::Extract { .. } => "date_part".into(),
        Expr::Substring { .. } => "substring".into(),
        Expr::Position { .. } => "position".into(),
        Expr::Trim { .. } => "btrim".into(),
        Expr::Ceil { .. } => "ceil".into(),
        Expr::Floor { .. } => "floor".into(),
        Expr::Interval(_) => "interval".into(),
        _ => return None,
    })
}

/// Redshift and Teradata let WHERE, GROUP BY and later items use an alias of the select list.
pub fn inline_alias(query: &mut Query, name: &str) -> bool {
    struct Inliner<'a>(&'a str, bool);
    impl VisitorMut for Inliner<'_> {
        type Break = ();

        fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
            let is_alias =
                |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == self.0);
            let Some(at) = select.projection.iter().position(is_alias) else { return ControlFlow::Continue(()) };
            let (earlier, later) = select.projection.split_at_mut(at + 1);
            let SelectItem::ExprWithAlias { expr: meaning, .. } = &earlier[at] else {
                return ControlFlow::Continue(());
            };
            let mut replace = |expr: &mut Expr| {
                if matches!(expr, Expr::Identifier(used) if used.value == self.0) {
                    (*expr, self.1) = (Expr::Nested(Box::new(meaning.clone())), true);
                }
                ControlFlow::<()>::Continue(())
            };
            for item in later {
                if let SelectItem::UnnamedExpr(Expr::Identifier(used)) = item {
                    *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(used.clone()), alias: used.clone() };
                }
                visit_expressions_mut(item, &mut replace)?;
            }
            visit_expressions_mut(&mut select.selection, &mut replace)?;
            visit_expressions_mut(&mut select.from, &mut replace)
        }
    }
    let mut inliner = Inliner(name, false);
    let _ = VisitMut::visit(query, &mut inliner);
    inliner.1
}

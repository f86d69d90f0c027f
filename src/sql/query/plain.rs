//! Recognises the queries that only pick or group the rows of one table.

use super::names::{function_name, is_bare_function};
use super::{CLAUSES_MARK, Clauses, Query, SUM_INPUT_MARK, SUM_OUTPUT_MARK, Sample};
use crate::sql::ObjectName as Name;
use crate::sql::ast::*;

/// A SELECT from one table, whose WHERE has only names, literals and operators.
#[derive(Debug)]
pub struct Plain<'a> {
    pub table: Name,
    /// With the names that it uses.
    pub condition: Option<(&'a Expr, Vec<&'a str>)>,
    pub work: Work<'a>,
}

#[derive(Debug)]
pub enum Work<'a> {
    /// Of these columns or, with none, all.
    Pick(Option<Vec<&'a str>>, Pick<'a>),
    Group(Groups<'a>),
}

/// GROUP BY columns, with ORDER BY names of the select list.
#[derive(Debug)]
pub struct Groups<'a> {
    pub keys: Vec<&'a str>,
    /// Each with its name in the result.
    pub items: Vec<(&'a str, &'a Expr)>,
    /// All the names in the keys and the items.
    pub names: Vec<&'a str>,
    pub order: Order<'a>,
    pub rows: Option<usize>,
}

pub type Order<'a> = Vec<(&'a str, OrderByOptions)>;

#[derive(Debug)]
pub enum Pick<'a> {
    First { rows: usize, order: Order<'a> },
    Sample(Sample),
}

impl Query {
    /// Each pattern names every field, so a clause that sqlparser learns later cannot be passed over here.
    pub fn as_plain(&self) -> Option<Plain<'_>> {
        let crate::sql::ast::Query {
            body,
            order_by,
            limit_clause,
            with: None,
            fetch: None,
            for_clause: None,
            settings: None,
            format_clause: None,
            locks,
            pipe_operators,
        } = &*self.ast
        else {
            return None;
        };
        let SetExpr::Select(select) = &**body else { return None };
        let Select {
            projection,
            from,
            selection,
            distinct: None,
            select_modifiers: None,
            top: None,
            exclude: None,
            into: None,
            prewhere: None,
            having: None,
            qualify: None,
            value_table_mode: None,
            flavor: SelectFlavor::Standard,
            group_by: GroupByExpr::Expressions(group_by, modifiers),
            lateral_views,
            connect_by,
            cluster_by,
            distribute_by,
            sort_by,
            named_window,
            select_token: _,
            optimizer_hints: _,
            top_before_distinct: _,
            window_before_qualify: _,
        } = &**select
        else {
            return None;
        };
        let others = [locks.len(), pipe_operators.len(), modifiers.len(), lateral_views.len()];
        let more = [connect_by.len(), cluster_by.len(), distribute_by.len(), sort_by.len(), named_window.len()];
        if others != [0; 4] || more != [0; 5] {
            return None;
        }
        let keys = match order_by {
            None => &[],
            Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys.as_slice(),
            Some(_) => return None,
        };
        let (rows, mut names) = (limit_clause.as_ref().map_or(Some(None), |limit| count(limit).map(Some))?, Vec::new());
        if selection.as_ref().is_some_and(|condition| !is_made_of_names(condition, false, &mut names)) {
            return None;
        }
        let work = match (group_by.as_slice(), rows) {
            ([], None) => Work::Pick(columns(projection)?, Pick::Sample(sample(keys)?)),
            ([], Some(rows)) => Work::Pick(columns(projection)?, Pick::First { rows, order: order(keys)? }),
            _ => Work::Group(groups(selection.as_ref().and(Some(group_by))?, projection, order(keys)?, rows)?),
        };
        Some(Plain { table: table(from)?, condition: selection.as_ref().map(|expr| (expr, names)), work })
    }
}

fn name(expr: &Expr) -> Option<&str> {
    if let Expr::Identifier(name) = expr { (!is_bare_function(expr)).then_some(&name.value) } else { None }
}

fn columns(items: &[SelectItem]) -> Option<Option<Vec<&str>>> {
    fn column(item: &SelectItem) -> Option<&str> {
        if let SelectItem::UnnamedExpr(expr) = item { name(expr) } else { None }
    }
    match items {
        [SelectItem::Wildcard(options)] if *options == WildcardAdditionalOptions::default() => Some(None),
        [] => None,
        _ => items.iter().map(column).collect::<Option<_>>().map(Some),
    }
}

fn groups<'a>(keys: &'a [Expr], items: &'a [SelectItem], order: Order<'a>, rows: Option<usize>) -> Option<Groups<'a>> {
    let keys: Vec<&str> = keys.iter().map(name).collect::<Option<_>>()?;
    let mut names = keys.clone();
    let item = |item: &'a SelectItem| {
        let (shown, expr) = match item {
            SelectItem::UnnamedExpr(expr) => (name(expr)?, expr),
            // Such an alias could stand for its expression in the GROUP BY.
            SelectItem::ExprWithAlias { alias, .. } if keys.contains(&&*alias.value) => return None,
            SelectItem::ExprWithAlias { expr, alias } => (&*alias.value, expr),
            _ => return None,
        };
        is_made_of_names(expr, true, &mut names).then_some((shown, expr))
    };
    let items = items.iter().map(item).collect::<Option<Vec<_>>>().filter(|items| !items.is_empty())?;
    Some(Groups { keys, items, names, order, rows })
}

/// What else may follow a table's name has been refused already.
fn table(from: &[TableWithJoins]) -> Option<Name> {
    let [TableWithJoins { relation: TableFactor::Table { name, alias: None, args: None, .. }, joins }] = from else {
        return None;
    };
    let text = |part: &ObjectNamePart| Some(part.as_ident()?.value.clone());
    match name.0.as_slice() {
        [table] if joins.is_empty() => Some(Name { schema: None, table: text(table)? }),
        [schema, table] if joins.is_empty() => Some(Name { schema: Some(text(schema)?), table: text(table)? }),
        _ => None,
    }
}

fn count(limit: &LimitClause) -> Option<usize> {
    let LimitClause::LimitOffset { limit: Some(Expr::Value(count)), offset: None, limit_by } = limit else {
        return None;
    };
    let Value::Number(digits, _) = &count.value else { return None };
    digits.parse::<u32>().ok().filter(|&rows| rows > 0 && limit_by.is_empty()).map(|rows| rows as usize)
}

fn order(keys: &[OrderByExpr]) -> Option<Order<'_>> {
    keys.iter().map(|key| Some((name(&key.expr)?, key.options)).filter(|_| key.with_fill.is_none())).collect()
}

fn sample(keys: &[OrderByExpr]) -> Option<Sample> {
    let [OrderByExpr { expr: Expr::Function(mark), .. }] = keys else { return None };
    let [argument] = arguments(mark).filter(|_| function_name(mark) == CLAUSES_MARK)?[..] else { return None };
    match Clauses::from_mark(&super::functions::string_of(argument)?).ok()? {
        Clauses { sample, table_sample: None, top: None, reducer_keys: None } => sample,
        _ => None,
    }
}

/// The arguments of a call that has nothing besides: no DISTINCT, FILTER, ORDER BY or OVER.
fn arguments(call: &Function) -> Option<Vec<&Expr>> {
    let Function { args: FunctionArguments::List(list), filter: None, null_treatment: None, over: None, .. } = call
    else {
        return None;
    };
    let is_bare = list.duplicate_treatment.is_none() && list.clauses.is_empty() && call.within_group.is_empty();
    let mut arguments = Vec::new();
    for argument in &list.args {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => arguments.push(expr),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {}
            _ => return None,
        }
    }
    is_bare.then_some(arguments)
}

/// Whether the expression has only names, literals, operators and perhaps sums. Adds its names to `names`.
fn is_made_of_names<'a>(expr: &'a Expr, may_aggregate: bool, names: &mut Vec<&'a str>) -> bool {
    const AGGREGATES: [&str; 7] = ["count", "sum", "avg", "min", "max", SUM_INPUT_MARK, SUM_OUTPUT_MARK];
    let parts: Vec<&Expr> = match expr {
        Expr::Value(_) | Expr::TypedString(_) => Vec::new(),
        Expr::Nested(inner) | Expr::IsNull(inner) | Expr::IsNotNull(inner) | Expr::UnaryOp { expr: inner, .. } => {
            vec![inner]
        }
        Expr::Function(call) if may_aggregate && AGGREGATES.contains(&function_name(call)) => match arguments(call) {
            Some(arguments) => arguments,
            None => return false,
        },
        // An item may use a CHAR column, and these do not compare it.
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Plus | BinaryOperator::Minus | BinaryOperator::Multiply | BinaryOperator::Divide,
            right,
        } => vec![left, right],
        Expr::BinaryOp { left, right, .. } if !may_aggregate => vec![left, right],
        Expr::Between { expr, low, high, .. } if !may_aggregate => vec![expr, low, high],
        Expr::InList { expr, list, .. } if !may_aggregate => list.iter().chain([&**expr]).collect(),
        _ => return name(expr).map(|name| names.push(name)).is_some(),
    };
    parts.into_iter().all(|part| is_made_of_names(part, may_aggregate, names))
}

//! Follows a plan's column back to the stored column that it shows unchanged.

use std::sync::LazyLock;

use datafusion::common::Column;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use crate::engine::scan::StoredTable;
use crate::store::ColumnDefinition;
use crate::types::ColumnType;

/// Teradata's data dictionary, whose names compare without regard to case.
pub const DICTIONARY: &str = "dbc";
static DICTIONARY_NAME: LazyLock<ColumnDefinition> = LazyLock::new(|| ColumnDefinition {
    ignores_case: true,
    ..ColumnDefinition::new(0, crate::types::Column::new("name", ColumnType::Text))
});

/// The stored column that a plan's column shows, if it is text: only that has rules that Arrow's types do not tell.
pub fn shown_text(plan: &LogicalPlan, at: usize) -> Option<&ColumnDefinition> {
    plan.schema().field(at).data_type().is_string().then(|| origin(plan, at, false)).flatten()
}

/// The stored column behind an expression over the inputs of `node`.
pub fn origin_of<'a>(expr: &Expr, node: &'a LogicalPlan) -> Option<&'a ColumnDefinition> {
    through(expr, node, true)
}

/// The stored column behind a plan's first column.
pub fn first_origin(plan: &LogicalPlan) -> Option<&ColumnDefinition> {
    plan.schema().fields().first().and_then(|_| origin(plan, 0, true))
}

/// With `loosely`, a union is taken to be like its first branch.
fn origin(plan: &LogicalPlan, at: usize, loosely: bool) -> Option<&ColumnDefinition> {
    let (qualifier, field) = plan.schema().qualified_field(at);
    match plan {
        LogicalPlan::TableScan(scan)
            if scan.table_name.schema() == Some(DICTIONARY) && StoredTable::of(scan).is_none() =>
        {
            field.data_type().is_string().then(|| &*DICTIONARY_NAME)
        }
        LogicalPlan::TableScan(scan) => {
            StoredTable::of(scan)?.table.definition.columns.iter().find(|column| column.name() == field.name())
        }
        LogicalPlan::Projection(projection) => through(&projection.expr[at], plan, loosely),
        LogicalPlan::SubqueryAlias(alias) => origin(&alias.input, at, loosely),
        LogicalPlan::Union(union) if loosely => origin(&union.inputs[0], at, loosely),
        LogicalPlan::Aggregate(aggregate)
            if aggregate.group_expr.len() + aggregate.aggr_expr.len() == plan.schema().fields().len() =>
        {
            through(aggregate.group_expr.iter().chain(&aggregate.aggr_expr).nth(at)?, plan, loosely)
        }
        LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) | LogicalPlan::Distinct(Distinct::On(_)) => None,
        _ => through(&Expr::Column(Column::from((qualifier, field))), plan, loosely),
    }
}

fn through<'a>(expr: &Expr, node: &'a LogicalPlan, loosely: bool) -> Option<&'a ColumnDefinition> {
    match expr {
        Expr::Alias(alias) => through(&alias.expr, node, loosely),
        Expr::AggregateFunction(call) if matches!(call.func.name(), "min" | "max") => {
            through(call.params.args.first()?, node, loosely)
        }
        Expr::Column(column) => node
            .inputs()
            .into_iter()
            .find_map(|input| origin(input, input.schema().maybe_index_of_column(column)?, loosely)),
        _ => None,
    }
}

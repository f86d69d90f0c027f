//! Runs a query that only picks or groups a few rows of one stored table straight from its scan.
//!
//! Building and optimising a plan would take several times as long as reading those rows. Whatever is in doubt here,
//! a mistake included, is left to the planner.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::compute::{SortOptions, take_record_batch};
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, ident};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::explain::Step;
use super::pushdown::BEST_ROWS_MAX;
use super::{bind, clauses, collation, path, small_groups};
use crate::engine::ResultColumn;
use crate::engine::context::Context;
use crate::engine::outcome::{Batches, Rows};
use crate::engine::scan::{Access, Scan, ScanExec, StoredTable};
use crate::engine::shuffle::{joined, sorted_by};
use crate::sql::{FetchConversion, Pick, Plain, Query, SampleMethod, Work, ast};
use crate::store::{ColumnDefinition, Table, TableDefinition};

/// The table of a plain query, and its filter.
pub(super) struct Source {
    pub table: Arc<Table>,
    filters: Vec<Expr>,
    has_top: bool,
}

pub fn shortcut(context: &Context<'_>, query: &Query) -> Option<Rows> {
    let Plain { table, condition, work } = query.as_plain()?;
    let table =
        context.table(&table).ok().filter(|_| !context.settings.strict && context.client.attached.is_empty())?;
    let filters = condition.iter().map(|(condition, names)| filter(context, &table.definition, condition, names));
    let source = Source { filters: filters.collect::<Option<_>>()?, table, has_top: query.has_top };
    let scans_before = context.tracker.notes.lock().scans.len();
    let rows = match work {
        Work::Pick(columns, how) => pick(context, source, columns.as_deref(), how),
        Work::Group(groups) => small_groups::group(context, source, &groups),
    };
    if rows.is_none() {
        context.tracker.notes.lock().scans.truncate(scans_before);
    }
    rows
}

fn pick(context: &Context<'_>, source: Source, names: Option<&[&str]>, how: Pick<'_>) -> Option<Rows> {
    let (definition, settings) = (&*source.table.definition, context.settings);
    let mut projection: Vec<usize> = match names {
        None => (0..definition.columns.len()).collect(),
        Some(names) => names.iter().map(|name| definition.position(name).ok()).collect::<Option<_>>()?,
    };
    let columns = projection.iter().map(|&at| result_column(&definition.columns[at])).collect_vec();
    let (mut limit, mut keys, mut steps) = (None, Vec::new(), [].as_slice());
    let access = match how {
        Pick::Sample(sample) if settings.sample_method == SampleMethod::Auto => {
            Access::Sample { seed: clauses::seed_of(&sample, context), sample, stratum: None }
        }
        Pick::First { rows, order } if order.is_empty() && settings.fetch_conversion == FetchConversion::More => {
            if !source.filters.is_empty() && path::is_too_large_to_fetch(&source.table, settings) {
                return None;
            }
            (limit, steps) = (Some(rows), &["Limit"]);
            Access::All
        }
        Pick::First { rows, order } if !order.is_empty() && rows <= BEST_ROWS_MAX => {
            let mut sort_keys = Vec::new();
            for (name, options) in order {
                let (at, options) = (definition.position(name).ok()?, sort_options(options, context));
                if definition.columns[at].ignores_case || definition.columns[at].column.column_type.is_nested() {
                    return None;
                }
                let place = projection.iter().position(|&shown| shown == at).unwrap_or(projection.len());
                projection.extend((place == projection.len()).then_some(at));
                keys.push((place, options));
                sort_keys.push(ident(name).sort(!options.descending, options.nulls_first));
            }
            steps = &["Limit", "Sort"];
            Access::Best { keys: sort_keys, rows, with_ties: false }
        }
        _ => return None,
    };
    let (stored, scan) = source.scan(context, access, &projection, limit)?;
    source.note(context, &stored, steps);
    context.tracker.fetch_task.store(limit.is_some(), Relaxed);
    Some(Rows { batches: in_order(ScanExec::new(scan, 1).batches(0), keys, columns.len(), None), columns })
}

impl Source {
    pub fn scan(
        &self,
        context: &Context<'_>,
        access: Access,
        columns: &Vec<usize>,
        limit: Option<usize>,
    ) -> Option<(StoredTable, Scan)> {
        let mut stored = StoredTable::new(context.transaction.snapshot(), self.table.clone(), context.tracker);
        (stored.access, stored.first_slice_seed) = (access, self.has_top.then_some(context.seed));
        Scan::new(&stored, Some(columns), &self.filters, limit).ok().map(|scan| (stored, scan))
    }

    /// Records the plan for the views of past queries: these steps from the top, and then the scan.
    pub fn note(&self, context: &Context<'_>, stored: &StoredTable, steps: &[&str]) {
        let above = steps.iter().enumerate().map(|(parent, name)| Step::named(name, parent));
        context.tracker.notes.lock().steps = above.chain([Step::scan(stored, &self.filters, steps.len())]).collect();
    }
}

pub(super) fn result_column(stored: &ColumnDefinition) -> ResultColumn {
    let column_type = &stored.column.column_type;
    ResultColumn {
        name: stored.name().to_owned(),
        data_type: column_type.arrow(),
        declared: column_type.is_text().then(|| column_type.clone()),
        ignores_case: stored.ignores_case,
    }
}

fn filter(context: &Context<'_>, table: &TableDefinition, condition: &ast::Expr, names: &[&str]) -> Option<Expr> {
    let field = |name: &&str| {
        let stored = &table.columns[table.position(name).ok()?];
        (!collation::is_collated(stored)).then(|| Arc::new(stored.column.field()))
    };
    let fields = names.iter().unique().map(field).collect::<Option<_>>()?;
    let schema = DFSchema::from_unqualified_fields(fields, Default::default()).ok()?;
    let schema = Arc::new(schema);
    let is_a_filter =
        |expr: &Expr| expr.any_column_refs() && expr.get_type(&schema).is_ok_and(|of| of == DataType::Boolean);
    bind::bind_expression(context, condition, &schema).ok().filter(is_a_filter)
}

pub(super) fn sort_options(options: ast::OrderByOptions, context: &Context<'_>) -> SortOptions {
    let ascending = options.asc.unwrap_or(true);
    let usual = bind::null_ordering(context.settings.dialect).nulls_first(ascending);
    SortOptions { descending: !ascending, nulls_first: options.nulls_first.unwrap_or(usual) }
}

/// Few rows in order of `keys`, with only their first `shown` columns.
pub(super) fn in_order(rows: Batches, keys: Vec<(usize, SortOptions)>, shown: usize, limit: Option<usize>) -> Batches {
    if keys.is_empty() && limit.is_none() {
        return rows;
    }
    let sorted = async move {
        let Some(rows) = joined(rows.try_collect().await?)? else { return Ok(None) };
        let order = sorted_by(&rows, &keys)?.slice(0, limit.unwrap_or(usize::MAX).min(rows.num_rows()));
        Ok(Some(take_record_batch(&rows.project(&(0..shown).collect_vec())?, &order)?))
    };
    futures::stream::once(sorted).try_filter_map(async |rows| Ok(rows)).boxed()
}

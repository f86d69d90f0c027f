//! Carries out each kind of statement within its transaction.

mod alter;
mod append;
mod change;
mod create;
mod definitions;
mod encode;
mod export;
mod insert;
mod load;
mod shape;
mod show;
mod unique;
mod vacuum;
mod write;

use std::collections::BTreeMap;
use std::path::Path;

pub use self::append::ALL_ROWS_MAX;
pub use self::definitions::{describe, new_table};
use super::context::Context;
use super::outcome::Rows;
use super::plan::{self, Purpose};
use crate::error::{Error, Result};
use crate::sql::{InsertTarget, Statement};
use crate::store::{Change, TableId};

/// `input` holds the rows of a COPY FROM STDIN.
pub async fn run(context: &mut Context<'_>, statement: &Statement, input: Option<&Path>) -> Result<Rows> {
    match statement {
        Statement::Query(query) if let Some(rows) = plan::shortcut(context, query) => return Ok(rows),
        Statement::Query(query) => return plan::plan(context, query, Purpose::Result)?.rows(context).await,
        Statement::Explain { analyze, verbose, query } => {
            return plan::explain(context, query, *analyze, *verbose).await;
        }
        Statement::Show(show) => return show::show(context, show),
        Statement::Unload(unload) if unload.prefix.is_none() => return export::copy_out(context, unload).await,
        Statement::Unload(unload) => export::unload(context, unload).await?,
        Statement::CreateSchema { name, if_not_exists } => create::schema(context, name, *if_not_exists)?,
        Statement::DropSchema { names, if_exists, cascade } => {
            create::drop_schemas(context, names, *if_exists, *cascade)?
        }
        Statement::CreateTable(create) => create::table(context, create).await?,
        Statement::CreateView(create) => create::view(context, create)?,
        Statement::Drop { is_view, names, if_exists, cascade } => {
            create::drop(context, *is_view, names, *if_exists, *cascade)?
        }
        Statement::Alter { table, actions } => alter::alter(context, table, actions).await?,
        Statement::Truncate { table, partition } => drop(append::clear(context, &*context.table(table)?, partition)?),
        Statement::Insert(inserts) => insert::insert(context, inserts).await?,
        Statement::Delete { table, rows } => change::delete(context, table, rows).await?,
        Statement::Update { table, columns, rows } => change::update(context, table, columns, rows).await?,
        Statement::Load(load) => load::load(context, load, input).await?,
        Statement::Vacuum { table, sort, reclaim, threshold_percent } => {
            for table in context.table_or_all(table.as_ref())? {
                vacuum::vacuum(context, &table, *sort, *reclaim, *threshold_percent).await?;
            }
        }
        Statement::Analyze { table } => {
            for table in context.table_or_all(table.as_ref())? {
                context.transaction.change(table.id, Change::Analyze)?;
            }
        }
        Statement::Set { .. }
        | Statement::Use(_)
        | Statement::Deallocate(_)
        | Statement::Begin { .. }
        | Statement::Commit
        | Statement::Rollback => {
            return Err(Error::Internal(format!("{} is the session's to run", statement.tag())));
        }
    }
    Ok(Rows::none())
}

/// The tables that a statement will change, each marked if other writers must wait. Appends can go side by side.
pub fn written_tables(context: &Context<'_>, statement: &Statement) -> BTreeMap<TableId, bool> {
    let named = match statement {
        Statement::Insert(inserts) => inserts
            .iter()
            .filter_map(|insert| match &insert.target {
                InsertTarget::Table { table, overwrite, .. } => Some((Some(table), *overwrite)),
                InsertTarget::Directory { .. } => None,
            })
            .collect(),
        Statement::Load(load) => vec![(Some(&load.table), load.overwrite)],
        Statement::Alter { table, .. }
        | Statement::Truncate { table, .. }
        | Statement::Delete { table, .. }
        | Statement::Update { table, .. } => {
            vec![(Some(table), true)]
        }
        Statement::Vacuum { table, .. } => vec![(table.as_ref(), true)],
        _ => Vec::new(),
    };
    let mut tables = BTreeMap::new();
    for (name, exclusive) in named {
        for table in context.table_or_all(name).unwrap_or_default() {
            *tables.entry(table.id).or_default() |= exclusive || append::depends_on_rows(&table.definition);
        }
    }
    tables
}

//! ALTER TABLE. A change of layout writes the rows anew; any other touches only the manifest.

use std::sync::Arc;

use super::append::{Duplicates, append, clear, visible_rows};
use super::create::dependents;
use super::definitions::{add_column, apply_options};
use super::shape::{Shape, default_of};
use crate::engine::context::Context;
use crate::error::{Result, invalid, unsupported};
use crate::sql::{AlterAction, ObjectName};
use crate::store::{Change, Table, TableDefinition};
use crate::types::{Renderer, TableName};

pub async fn alter(context: &mut Context<'_>, name: &ObjectName, actions: &[AlterAction]) -> Result<()> {
    let mut table = context.table(name)?;
    context.transaction.expect_unchanged(&table)?;
    let mut definition = TableDefinition::clone(&table.definition);
    for action in actions {
        match action {
            AlterAction::DropPartition(partition) => table = clear(context, &table, partition)?,
            _ => change(context, &table, &mut definition, action).await?,
        }
    }
    context.engine.options.limits.check_table(&definition)?;
    if !needs_rewrite(&table.definition, &definition) {
        return context.transaction.change(table.id, Change::Redefine(Arc::new(definition))).map(drop);
    }
    // The rows are read with the new columns but the old types, then stored like any others.
    let mut readable = definition.clone();
    for column in &mut readable.columns {
        let old = table.definition.columns.iter().find(|old| old.id == column.id);
        column.column.column_type = old.unwrap_or(column).column.column_type.clone();
    }
    let rows = visible_rows(context, &Arc::new(Table { definition: Arc::new(readable), ..Table::clone(&table) }));
    clear(context, &table, &Vec::new())?;
    let emptied = context.transaction.change(table.id, Change::Redefine(Arc::new(definition)))?;
    append(context, &emptied, Shape::whole_rows(&emptied).apply(rows), Duplicates::Refuse).await?;
    context.transaction.change(table.id, Change::Analyze).map(drop)
}

fn needs_rewrite(old: &TableDefinition, new: &TableDefinition) -> bool {
    let recoded = old.columns.iter().any(|before| {
        let after = new.columns.iter().find(|after| after.id == before.id);
        after.is_some_and(|after| {
            after.column.column_type != before.column.column_type || old.is_raw(before) != new.is_raw(after)
        })
    });
    let layout = |table: &TableDefinition| {
        (
            table.distribution.clone(),
            table.hash,
            table.slices,
            table.sort_key.clone(),
            table.interleaved,
            table.unique_keys.clone(),
        )
    };
    recoded || layout(old) != layout(new)
}

async fn change(
    context: &Context<'_>,
    table: &Table,
    definition: &mut TableDefinition,
    action: &AlterAction,
) -> Result<()> {
    let renames =
        matches!(action, AlterAction::Rename(_) | AlterAction::RenameColumn { .. } | AlterAction::DropColumn(_));
    if let Some(view) = dependents(context, &table.definition.name).first().filter(|_| renames) {
        invalid!(
            "view {view} depends on {}; drop it first, or create it WITH NO SCHEMA BINDING",
            table.definition.name
        );
    }
    match action {
        AlterAction::Rename(ObjectName { schema: None, table }) => {
            definition.name = TableName::new(&definition.name.schema, table)
        }
        AlterAction::Rename(name) => definition.name = context.new_name(name, false)?,
        AlterAction::RenameColumn { old, new } => {
            if definition.position(new).is_ok() {
                invalid!("table {} already has a column named {new}", definition.name);
            }
            let at = definition.position(old)?;
            definition.columns[at].column.name.clone_from(new);
        }
        AlterAction::AddColumn(spec) => {
            if spec.identity.is_some() {
                unsupported!("adding an IDENTITY column");
            }
            add_column(definition, spec, false)?;
            let at = definition.position(&spec.column.name)?;
            definition.columns[at].backfill =
                Renderer::new(&default_of(context, &definition.columns[at]).await?)?.text(0);
            if spec.column.not_null && definition.columns[at].backfill.is_none() && table.rows() > 0 {
                invalid!("column {} is NOT NULL, so the rows that are there need a DEFAULT", spec.column.name);
            }
        }
        AlterAction::DropColumn(name) => drop_column(definition, name)?,
        AlterAction::ChangeType { column, column_type } => {
            let at = definition.position(column)?;
            definition.columns[at].column.column_type = column_type.clone();
            apply_options(definition, &Default::default())?;
        }
        AlterAction::Encode { column, encoding } => {
            let at = definition.position(column)?;
            definition.columns[at].encoding = Some(encoding.clone());
        }
        AlterAction::Layout(options) => apply_options(definition, options)?,
        AlterAction::DropPartition(_) => {}
    }
    Ok(())
}

fn drop_column(definition: &mut TableDefinition, name: &str) -> Result<()> {
    let column = definition.columns.remove(definition.position(name)?);
    let keys = [definition.distribution_key(), &definition.sort_key, &definition.unique_keys.concat()].concat();
    if column.is_partition || keys.contains(&column.id) {
        invalid!("column {name} is part of a key or partition of {}; change that first", definition.name);
    }
    if definition.unique_rows {
        unsupported!("dropping a column of a SET table, which could leave duplicate rows,");
    }
    if definition.columns.iter().all(|other| other.is_partition) {
        invalid!("column {name} is the only one of {}; drop the table", definition.name);
    }
    if definition.primary_key.contains(&column.id) {
        definition.primary_key.clear();
    }
    Ok(())
}

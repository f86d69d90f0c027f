//! CREATE and DROP of schemas, tables and views.

use std::sync::Arc;

use itertools::Itertools;

use super::append::{Duplicates, append, visible_rows};
use super::definitions::{apply_options, new_table};
use super::shape::{Shape, default_of};
use crate::engine::context::{Context, missing, schema_named};
use crate::engine::plan::{self, Purpose};
use crate::error::{Error, Result, invalid};
use crate::sql::{ColumnSpec, CreateTable, CreateView, ObjectName, TableSource};
use crate::store::{Change, Edit, TEMPORARY_SCHEMA_PREFIX, Table, TableDefinition, View};
use crate::types::{Column, DEFAULT_SCHEMA, TableName, quote_identifier};

pub fn schema(context: &mut Context<'_>, name: &str, if_not_exists: bool) -> Result<()> {
    if name.starts_with("pg_") || name == "dbc" || name == "information_schema" {
        invalid!("the schema name {name} is kept for the system's own views");
    }
    if if_not_exists && context.catalog().has_schema(schema_named(name)) {
        return Ok(());
    }
    context.transaction.edit(Edit::CreateSchema(schema_named(name).into()))
}

pub fn drop_schemas(context: &mut Context<'_>, names: &[String], if_exists: bool, cascade: bool) -> Result<()> {
    for name in names.iter().map(|name| schema_named(name)) {
        if name == DEFAULT_SCHEMA || name.starts_with(TEMPORARY_SCHEMA_PREFIX) {
            invalid!("the schema {name} cannot be dropped");
        }
        if !context.catalog().has_schema(name) && !if_exists {
            return Err(Error::NotFound { kind: "schema", name: quote_identifier(name) });
        }
        let contents = context.catalog().names_in(name).cloned().collect_vec();
        if let Some(first) = contents.first().filter(|_| !cascade) {
            invalid!("schema {name} still holds {first}; add CASCADE to drop all that it holds");
        }
        contents.iter().try_for_each(|relation| drop_one(context, relation, true))?;
        context.transaction.edit(Edit::DropEmptySchema(name.into()))?;
    }
    Ok(())
}

pub fn drop(
    context: &mut Context<'_>,
    is_view: bool,
    names: &[ObjectName],
    if_exists: bool,
    cascade: bool,
) -> Result<()> {
    for name in names {
        match context.find(name) {
            None if if_exists => {}
            None => return Err(missing(name)),
            Some(found) if context.catalog().find_view(&found).is_some() != is_view => {
                invalid!("{found} is a {}", if is_view { "table; use DROP TABLE" } else { "view; use DROP VIEW" })
            }
            Some(found) => drop_one(context, &found, cascade)?,
        }
    }
    Ok(())
}

/// The views that are bound to a table or view.
pub fn dependents(context: &Context<'_>, name: &TableName) -> Vec<TableName> {
    context.catalog().views().filter(|view| view.depends_on.contains(name)).map(|view| view.name.clone()).collect()
}

fn drop_one(context: &mut Context<'_>, name: &TableName, cascade: bool) -> Result<()> {
    let table = context.catalog().find_table(name).map(|table| table.id);
    context.transaction.edit(table.map_or_else(|| Edit::DropView(name.clone()), Edit::DropTable))?;
    for view in dependents(context, name) {
        if !cascade {
            invalid!("view {view} depends on {name}; drop it first, or add CASCADE");
        }
        drop_one(context, &view, true)?;
    }
    Ok(())
}

pub async fn table(context: &mut Context<'_>, create: &CreateTable) -> Result<()> {
    let name = context.new_name(&create.name, create.temporary)?;
    if create.if_not_exists && context.catalog().contains(&name) {
        return Ok(());
    }
    let (slices, dialect) = (context.engine.options.slices, context.settings.dialect);
    let (definition, rows) = match &create.source {
        TableSource::Columns(columns) => (new_table(name, columns, &create.options, slices, dialect)?, None),
        TableSource::Like { table, with_data } => {
            let model = context.table(table)?;
            let created_micros = context.tracker.started_micros;
            let mut definition = TableDefinition { name, created_micros, ..TableDefinition::clone(&model.definition) };
            apply_options(&mut definition, &create.options)?;
            (definition, with_data.then(|| visible_rows(context, &model)))
        }
        TableSource::Query { query, names, with_data } => {
            let planned = plan::plan(context, query, Purpose::Write)?;
            if names.len() > planned.columns.len() {
                invalid!("{} columns are named, but the query has {}", names.len(), planned.columns.len());
            }
            let columns = planned.columns.iter().enumerate().map(|(at, result)| match result.column_type() {
                Some(column_type) => Ok(ColumnSpec {
                    ignores_case: result.ignores_case,
                    ..plain_spec(Column::new(names.get(at).unwrap_or(&result.name), column_type))
                }),
                None => invalid!("column {} is {}, which no table can hold; cast it", result.name, result.type_name()),
            });
            let mut columns: Vec<ColumnSpec> = columns.collect::<Result<_>>()?;
            let mut options = create.options.clone();
            options.partition_columns =
                columns.split_off(columns.len().saturating_sub(options.partition_columns.len()));
            if !options
                .partition_columns
                .iter()
                .zip(&create.options.partition_columns)
                .all(|(a, b)| a.column.name == b.column.name)
            {
                invalid!("the partition columns must be the query's last columns, in their order");
            }
            let definition = new_table(name, &columns, &options, slices, dialect)?;
            (definition, if *with_data { Some(planned.batches(context).await?) } else { None })
        }
    };
    let table = add_table(context, definition).await?;
    if let Some(rows) = rows {
        let shape = Shape::whole_rows(&table);
        let added = append(context, &table, shape.apply(rows), Duplicates::Drop).await?;
        context.tracker.affected(added);
        context.transaction.change(table.id, Change::Analyze)?;
    }
    Ok(())
}

pub fn plain_spec(column: Column) -> ColumnSpec {
    ColumnSpec { column, encoding: None, ignores_case: false, default: None, identity: None }
}

pub async fn add_table(context: &mut Context<'_>, definition: TableDefinition) -> Result<Arc<Table>> {
    context.engine.options.limits.check_table(&definition)?;
    if definition.columns.iter().all(|column| column.is_partition) {
        invalid!("table {} needs at least one column", definition.name);
    }
    // A default that cannot be stored is refused now, and not by some later INSERT.
    for column in definition.columns.iter().filter(|column| column.default.is_some()) {
        default_of(context, column).await?;
    }
    let (id, schema) = (context.transaction.new_table_id(), &definition.name.schema);
    if *schema == context.client.temporary_schema() && !context.catalog().has_schema(schema) {
        context.transaction.edit(Edit::CreateSchema(schema.clone()))?;
    }
    context.transaction.edit(Edit::CreateTable(id, Arc::new(definition)))?;
    context.catalog().table_by_id(id).cloned()
}

pub fn view(context: &mut Context<'_>, create: &CreateView) -> Result<()> {
    let name = context.new_name(&create.name, false)?;
    match context.catalog().find_view(&name) {
        Some(_) if create.if_not_exists => return Ok(()),
        Some(_) if !create.or_replace => return Err(Error::AlreadyExists { kind: "view", name: name.to_string() }),
        _ => {}
    }
    let mut view = View {
        id: context.transaction.new_table_id(),
        name,
        query: create.text.clone(),
        dialect: context.settings.dialect.to_string(),
        search_path: context.settings.search_path.clone(),
        column_names: create.column_names.clone(),
        depends_on: Vec::new(),
    };
    // Put first, so that a view which is defined by itself fails to bind.
    context.transaction.edit(Edit::PutView(Arc::new(view.clone())))?;
    let bound = plan::bind_view(context, &view, 0)?;
    let relations = bound.relations.clone();
    if let Some(temporary) = relations.iter().find(|relation| relation.schema.starts_with(TEMPORARY_SCHEMA_PREFIX)) {
        invalid!("a view would outlive the temporary table {}", temporary.table);
    }
    plan::optimize(context, bound, Purpose::Write)?;
    // Only Redshift binds a view to its tables.
    if !create.late_binding && context.settings.dialect == crate::sql::Dialect::Redshift {
        view.depends_on = relations;
    }
    context.transaction.edit(Edit::PutView(Arc::new(view)))
}

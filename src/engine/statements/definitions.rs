//! Between what DDL says and what the store keeps.

use itertools::Itertools;

use crate::engine::limits;
use crate::error::{Error, Result, invalid};
use crate::placement::HashFamily;
use crate::sql::{ColumnSpec, Dialect, ObjectName, Style, TableOptions, TableText};
use crate::store::{ColumnDefault, ColumnDefinition, ColumnId, Distribution, TableDefinition};
use crate::types::{ColumnType, DEFAULT_SCHEMA, TableName, TextLayout};

/// Redshift's own limit.
const INTERLEAVED_COLUMNS_MAX: usize = 8;

pub fn new_table(
    name: TableName,
    columns: &[ColumnSpec],
    options: &TableOptions,
    slices: u32,
    dialect: Dialect,
) -> Result<TableDefinition> {
    let mut table = TableDefinition::new(name, Vec::new(), slices);
    for spec in columns {
        add_column(&mut table, spec, false)?;
    }
    for spec in &options.partition_columns {
        add_column(&mut table, spec, true)?;
    }
    let first = || {
        table
            .columns
            .iter()
            .find(|column| !column.column.column_type.is_nested())
            .map(|column| vec![column.name().to_owned()])
    };
    let style = options.style.clone().unwrap_or_else(|| match dialect {
        Dialect::Redshift => Style::Auto,
        Dialect::Hive => Style::Even,
        Dialect::Teradata => options.unique_keys.first().cloned().or_else(first).map_or(Style::Even, Style::Key),
    });
    apply_options(&mut table, &TableOptions { style: Some(style), ..options.clone() })?;
    Ok(table)
}

pub fn add_column(table: &mut TableDefinition, spec: &ColumnSpec, is_partition: bool) -> Result<()> {
    let column = &spec.column;
    if table.position(&column.name).is_ok() {
        invalid!("table {} would have two columns named {}; rename one, or give it an alias", table.name, column.name);
    }
    limits::check("columns", table.columns.len() + 1, limits::COLUMNS_MAX)?;
    if spec.identity.is_some()
        && !column.column_type.arrow().is_integer()
        && !matches!(column.column_type, ColumnType::Decimal { scale: 0, .. })
    {
        invalid!("the IDENTITY column {} must be an integer", column.name);
    }
    if is_partition && column.column_type.is_nested() {
        invalid!("a table cannot be partitioned by {}, which is {}", column.name, column.column_type);
    }
    let identity = spec.identity.map(|(seed, step)| ColumnDefault::Identity { seed, step });
    let definition = ColumnDefinition {
        encoding: spec.encoding.clone(),
        ignores_case: spec.ignores_case,
        is_partition,
        default: identity.or(spec.default.clone().map(ColumnDefault::Expression)),
        ..ColumnDefinition::new(table.next_column_id, column.clone())
    };
    // Partition columns stay last.
    let at = table.columns.iter().take_while(|earlier| is_partition || !earlier.is_partition).count();
    table.columns.insert(at, definition);
    table.next_column_id += 1;
    Ok(())
}

/// Sets what the options give, and checks that the result can be laid out.
pub fn apply_options(table: &mut TableDefinition, options: &TableOptions) -> Result<()> {
    let columns = table.clone();
    let ids = |names: &[String]| key_ids(&columns, names);
    if let Some(style) = &options.style {
        table.automatic = *style == Style::Auto;
        table.distribution = match style {
            Style::Auto | Style::All => Distribution::All,
            Style::Even => Distribution::Even,
            Style::Key(names) => Distribution::Key(ids(names)?),
        };
    }
    if let Some((names, interleaved)) = &options.sort_key {
        (table.sort_key, table.interleaved) = (ids(names)?, *interleaved && !names.is_empty());
    }
    if !options.primary_key.is_empty() {
        table.primary_key = ids(&options.primary_key)?;
    }
    for key in &options.unique_keys {
        table.unique_keys.push(ids(key)?);
    }
    table.slices = options.slices.unwrap_or(table.slices);
    table.hash = options.hash.unwrap_or(table.hash);
    table.unique_rows |= options.unique_rows;
    table.text_layout = options.text_layout.clone().unwrap_or(table.text_layout.clone());
    if table.interleaved && table.sort_key.len() > INTERLEAVED_COLUMNS_MAX {
        return Err(Error::Limit(format!("an interleaved sort key may have {INTERLEAVED_COLUMNS_MAX} columns")));
    }
    if table.unique_rows && table.columns.iter().any(|column| column.column.column_type.is_nested()) {
        invalid!("a SET table cannot have arrays, maps or structs");
    }
    check_hash(table, table.distribution_key())
}

pub fn check_hash(table: &TableDefinition, key: &[ColumnId]) -> Result<()> {
    table.hash.check(table.positions(key).into_iter().map(|at| &table.columns[at].column.column_type))
}

/// A column may be given by its number, as CREATE TABLE AS allows.
fn key_ids(table: &TableDefinition, names: &[String]) -> Result<Vec<ColumnId>> {
    let id = |name: &String| {
        let numbered =
            name.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).filter(|at| *at < table.columns.len());
        let column = &table.columns[table.position(name).or_else(|missing| numbered.ok_or(missing))?];
        if column.column.column_type.is_nested() {
            invalid!("column {name} is {}, which cannot be a key", column.column.column_type);
        }
        Ok(column.id)
    };
    let ids: Vec<ColumnId> = names.iter().map(id).collect::<Result<_>>()?;
    if ids.iter().all_unique() { Ok(ids) } else { invalid!("a key names a column twice: {}", names.join(", ")) }
}

/// The table's CREATE TABLE. A slice count of `usual_slices` is left out.
pub fn describe(table: &TableDefinition, dialect: Dialect, usual_slices: u32) -> String {
    let names = |ids: &[ColumnId]| table.names(ids).into_iter().map(str::to_owned).collect_vec();
    let specs = |is_partition| {
        let spec = |column: &ColumnDefinition| ColumnSpec {
            column: column.column.clone(),
            encoding: column.encoding.clone(),
            ignores_case: column.ignores_case,
            default: if let Some(ColumnDefault::Expression(sql)) = &column.default { Some(sql.clone()) } else { None },
            identity: if let Some(ColumnDefault::Identity { seed, step }) = column.default {
                Some((seed, step))
            } else {
                None
            },
        };
        table.columns.iter().filter(|column| column.is_partition == is_partition).map(spec).collect_vec()
    };
    let style = match &table.distribution {
        _ if table.automatic => Style::Auto,
        Distribution::Even => Style::Even,
        Distribution::All => Style::All,
        Distribution::Key(key) => Style::Key(names(key)),
    };
    let options = TableOptions {
        style: Some(style),
        sort_key: (!table.sort_key.is_empty()).then(|| (names(&table.sort_key), table.interleaved)),
        slices: Some(table.slices)
            .filter(|&slices| slices != usual_slices || matches!(table.hash, HashFamily::Hive1 | HashFamily::Hive2)),
        hash: Some(table.hash).filter(|&hash| hash != HashFamily::Default),
        primary_key: names(&table.primary_key),
        unique_keys: table.unique_keys.iter().map(|key| names(key)).collect(),
        unique_rows: table.unique_rows,
        partition_columns: specs(true),
        text_layout: Some(table.text_layout.clone()).filter(|layout| *layout != TextLayout::default()),
    };
    let name = ObjectName {
        schema: Some(table.name.schema.clone()).filter(|schema| schema != DEFAULT_SCHEMA),
        table: table.name.table.clone(),
    };
    TableText { name: &name, columns: &specs(false), options: &options }.render(dialect)
}

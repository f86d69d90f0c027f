//! Files as tables that the advisor can query, with names and types from DDL or else from the files themselves.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use itertools::Itertools;

use super::counter::{Counter, Here};
use crate::engine::{Engine, Study, new_table};
use crate::error::{Error, Result, invalid};
use crate::ingest::{Dataset, Header, InputFile, Loaded, ReadOptions, S3Login, Survey};
use crate::sql::{self, Dialect, Script, Statement, TableSource};
use crate::store::TableDefinition;
use crate::types::{Column, DEFAULT_SCHEMA, TableName, schema_of};

pub struct Files {
    /// Each a file, a folder or a glob, and each one table.
    pub locations: Vec<String>,
    pub options: ReadOptions,
    /// A script with the tables' CREATE TABLE statements.
    pub ddl: Option<String>,
}

/// Those who go through files.
#[async_trait]
pub trait Crew: Send + Sync {
    async fn survey(&self, dataset: &Dataset) -> Result<Survey>;

    fn counter(&self, table: FileTable) -> Box<dyn Counter + '_>;

    /// Whether the rows come to this process.
    fn reads_here(&self) -> bool;
}

#[async_trait]
impl Crew for Here {
    async fn survey(&self, dataset: &Dataset) -> Result<Survey> {
        dataset.survey().await
    }

    fn counter(&self, _: FileTable) -> Box<dyn Counter> {
        Box::new(Self)
    }

    fn reads_here(&self) -> bool {
        true
    }
}

/// Files, with all that it takes to read them as rows.
#[derive(Clone)]
pub struct FileTable {
    pub dataset: Dataset,
    pub columns: Vec<Column>,
    pub survey: Arc<Survey>,
}

impl FileTable {
    pub fn attach(self, study: &mut Study, name: &str) -> Result<()> {
        let (schema, Self { dataset, columns, survey }) = (schema_of(&self.columns), self);
        let good_rows = |loaded: Result<Loaded>| {
            let Loaded { batch, rejected, .. } = loaded?;
            rejected.into_iter().next().map_or(Ok(batch), |bad| Err(Error::BadRow(bad.into())))
        };
        let open = move || dataset.read(dataset.target(columns.clone(), Some(&survey))).map(good_rows).boxed();
        study.attach(name, schema, Box::new(open))
    }
}

pub async fn attach(engine: &Engine, study: &mut Study, files: &Files, crew: &dyn Crew) -> Result<Vec<Opened>> {
    let slices = engine.options().slices;
    let declared = files.ddl.as_ref().map(|ddl| declared_tables(ddl, study.dialect(), slices)).transpose()?;
    let options = ReadOptions { limits: engine.options().limits.text, ..files.options.clone() };
    let mut tables = Vec::<Opened>::new();
    for location in &files.locations {
        let (name, mut found) =
            (table_name(location), engine.files().find(location, false, &S3Login::default()).await?);
        // UNLOAD lists its files in one more.
        found.retain(|file| !file.path.to_string_lossy().ends_with("manifest"));
        let table = match declared.as_deref() {
            None => None,
            Some([only]) if files.locations.len() == 1 => Some(only.clone()),
            Some(all) => match all.iter().find(|table| table.name.table == name) {
                Some(table) => Some(table.clone()),
                None => invalid!("the DDL has no CREATE TABLE {name}; name each file after its table"),
            },
        };
        let (table, rows) = match table {
            Some(table) => as_declared(table, found, &options, crew).await?,
            None => as_found(TableName::new(DEFAULT_SCHEMA, name), found, &options, slices, crew).await?,
        };
        if table.columns.is_empty() {
            invalid!("{location} holds no rows and no header");
        }
        if tables.iter().any(|(other, _)| other.name == table.name) {
            invalid!("two of the files are named {}; for the parts of one table, give their folder", table.name.table);
        }
        rows.clone().attach(study, &table.name.table)?;
        tables.push((table, rows));
    }
    Ok(tables)
}

/// The file's name up to its first dot or, for a glob, its folder's.
fn table_name(location: &str) -> String {
    let path = Path::new(location);
    let named = path.ancestors().filter_map(Path::file_name).map(|name| name.to_string_lossy());
    let mut stems = named.map(|name| name.split(['.', '*', '?', '[']).next().unwrap_or_default().to_lowercase());
    stems.find(|stem| !stem.is_empty()).unwrap_or("data".into())
}

fn declared_tables(ddl: &str, dialect: Dialect, slices: u32) -> Result<Vec<TableDefinition>> {
    let (mut script, mut tables) = (Script::new(ddl), Vec::new());
    while let Some(source) = script.next(dialect) {
        // A dump also holds grants and comments, which say nothing about the tables.
        let words = source.text.split_whitespace().take(6).map(str::to_lowercase).collect_vec();
        if words.first().is_some_and(|first| first == "create")
            && words.iter().any(|word| word == "table")
            && let Statement::CreateTable(create) =
                sql::parse(source, dialect, sql::NESTING_MAX, &mut sql::no_parameters)?
            && let TableSource::Columns(columns) = &create.source
        {
            let name = TableName::new(DEFAULT_SCHEMA, &create.name.table);
            tables.push(new_table(name, columns, &create.options, slices, dialect)?);
        }
    }
    if tables.is_empty() { invalid!("the DDL has no CREATE TABLE with columns") } else { Ok(tables) }
}

type Opened = (TableDefinition, FileTable);

async fn as_found(
    name: TableName,
    files: Vec<InputFile>,
    options: &ReadOptions,
    slices: u32,
    crew: &dyn Crew,
) -> Result<Opened> {
    let dataset = Dataset::new(files, options.clone(), Arc::default());
    let survey = crew.survey(&dataset).await?;
    let table = TableDefinition::new(name, dataset.columns(&survey)?, slices);
    Ok(opened(table, dataset, survey))
}

/// The files have a header if their first row names a column of the table.
async fn as_declared(
    mut table: TableDefinition,
    files: Vec<InputFile>,
    options: &ReadOptions,
    crew: &dyn Crew,
) -> Result<Opened> {
    let dataset = |options: ReadOptions| Dataset::new(files.clone(), options, Arc::default());
    let mut options = options.clone();
    if options.header == Header::Expected {
        let first = dataset(options.clone()).glance().await;
        if !first.is_ok_and(|first| table.columns.iter().any(|column| first.mentions(column.name()))) {
            options.header = Header::Absent;
            // UNLOAD's files, which escape with backslashes.
            options.escape = options
                .escape
                .or(files.iter().all(|file| file.path.to_string_lossy().contains("_part_")).then_some(b'\\'));
        }
    }
    let dataset = dataset(options);
    let mut survey = dataset.spellings(crew.survey(&dataset)).await?;
    if survey.has_fixed_names && files.len() > 1 && !table.columns.iter().all(|column| survey.mentions(column.name())) {
        // A later file may have the column.
        survey = crew.survey(&dataset).await?;
    }
    if survey.has_fixed_names {
        let key = table.distribution_key().to_vec();
        table.columns.retain(|column| survey.mentions(column.name()) || key.contains(&column.id));
    }
    Ok(opened(table, dataset, survey))
}

fn opened(table: TableDefinition, dataset: Dataset, survey: Survey) -> Opened {
    let columns = table.columns.iter().map(|column| column.column.clone()).collect();
    (table, FileTable { dataset, columns, survey: survey.into() })
}

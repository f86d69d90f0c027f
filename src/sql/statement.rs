//! What a statement says, with nothing looked up yet.

use super::{Query, ast};
use crate::ingest::{ReadOptions, S3Login};
use crate::placement::HashFamily;
use crate::types::{Column, ColumnType, TextLayout};

#[derive(Debug, Clone)]
pub enum Statement {
    Query(Query),
    Explain {
        analyze: bool,
        verbose: bool,
        query: Query,
    },
    CreateSchema {
        name: String,
        if_not_exists: bool,
    },
    DropSchema {
        names: Vec<String>,
        if_exists: bool,
        cascade: bool,
    },
    CreateTable(Box<CreateTable>),
    CreateView(CreateView),
    Drop {
        is_view: bool,
        names: Vec<ObjectName>,
        if_exists: bool,
        cascade: bool,
    },
    Alter {
        table: ObjectName,
        actions: Vec<AlterAction>,
    },
    Truncate {
        table: ObjectName,
        partition: PartitionSpec,
    },
    /// Hive's `FROM … INSERT … INSERT …` has several.
    Insert(Vec<Insert>),
    /// The query gives each row's id.
    Delete {
        table: ObjectName,
        rows: Query,
    },
    /// The query gives each row's id, the new value of each of `columns`, then the row as it is.
    Update {
        table: ObjectName,
        columns: Vec<String>,
        rows: Query,
    },
    Load(Box<Load>),
    Unload(Box<Unload>),
    Vacuum {
        table: Option<ObjectName>,
        sort: bool,
        reclaim: bool,
        threshold_percent: u8,
    },
    Analyze {
        table: Option<ObjectName>,
    },
    /// With no value, back to the default.
    Set {
        name: String,
        value: Option<String>,
    },
    Use(String),
    Show(Show),
    /// One prepared statement of the connection, or all.
    Deallocate(Option<String>),
    Begin {
        read_only: bool,
    },
    Commit,
    Rollback,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ObjectName {
    pub schema: Option<String>,
    pub table: String,
}

impl ObjectName {
    /// From a flag or a request: `table` or `schema.table`, quoted as in SQL or not at all.
    pub fn typed(name: &str) -> Self {
        if let Ok(parsed) = super::parse::parse_name(name) {
            return parsed;
        }
        let name = name.to_lowercase();
        let (schema, table) =
            name.split_once('.').map_or((None, &*name), |(schema, table)| (Some(schema.into()), table));
        Self { schema, table: table.into() }
    }
}

/// Partition columns with their values, or with none where the rows supply them.
pub type PartitionSpec = Vec<(String, Option<String>)>;

#[derive(Debug, Clone)]
pub struct CreateTable {
    pub name: ObjectName,
    pub if_not_exists: bool,
    pub temporary: bool,
    pub source: TableSource,
    pub options: TableOptions,
}

#[derive(Debug, Clone)]
pub enum TableSource {
    Columns(Vec<ColumnSpec>),
    /// `names`, unless empty, replace the query's own.
    Query {
        query: Query,
        names: Vec<String>,
        with_data: bool,
    },
    Like {
        table: ObjectName,
        with_data: bool,
    },
}

#[derive(Debug, Clone)]
pub struct ColumnSpec {
    pub column: Column,
    pub encoding: Option<String>,
    pub ignores_case: bool,
    /// SQL in the `redshift` dialect.
    pub default: Option<String>,
    /// The seed and the step.
    pub identity: Option<(i64, i64)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Style {
    Auto,
    Even,
    All,
    Key(Vec<String>),
}

#[derive(Debug, Clone, Default)]
pub struct TableOptions {
    pub style: Option<Style>,
    /// The columns, and whether they are interleaved.
    pub sort_key: Option<(Vec<String>, bool)>,
    pub slices: Option<u32>,
    pub hash: Option<HashFamily>,
    pub primary_key: Vec<String>,
    /// Teradata's unique indexes.
    pub unique_keys: Vec<Vec<String>>,
    pub unique_rows: bool,
    pub partition_columns: Vec<ColumnSpec>,
    pub text_layout: Option<TextLayout>,
}

#[derive(Debug, Clone)]
pub struct CreateView {
    pub name: ObjectName,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub column_names: Vec<String>,
    /// With the tokens spelled as the `redshift` dialect spells them.
    pub text: String,
    /// Redshift's WITH NO SCHEMA BINDING: its tables may be dropped.
    pub late_binding: bool,
}

#[derive(Debug, Clone)]
pub enum AlterAction {
    Rename(ObjectName),
    RenameColumn {
        old: String,
        new: String,
    },
    AddColumn(ColumnSpec),
    DropColumn(String),
    ChangeType {
        column: String,
        column_type: ColumnType,
    },
    Encode {
        column: String,
        encoding: String,
    },
    DropPartition(PartitionSpec),
    /// The keys, slices and hash that are set replace the table's.
    Layout(Box<TableOptions>),
}

#[derive(Debug, Clone)]
pub struct Insert {
    pub target: InsertTarget,
    pub source: InsertSource,
}

#[derive(Debug, Clone)]
pub enum InsertTarget {
    Table { table: ObjectName, columns: Vec<String>, partition: PartitionSpec, overwrite: bool },
    Directory { path: String, layout: TextLayout },
}

#[derive(Debug, Clone)]
pub enum InsertSource {
    /// `None` is the keyword DEFAULT. A row with no cells is DEFAULT VALUES.
    Values(Vec<Vec<Option<ast::Expr>>>),
    Query(Query),
}

/// COPY and LOAD DATA.
#[derive(Debug, Clone)]
pub struct Load {
    pub table: ObjectName,
    pub columns: Vec<String>,
    /// None for `FROM STDIN`.
    pub locations: Vec<String>,
    /// `None` reads by the table's own ROW FORMAT.
    pub options: Option<ReadOptions>,
    pub partition: PartitionSpec,
    pub overwrite: bool,
    /// The load fails on reaching this many bad rows.
    pub errors_max: u64,
    pub explicit_ids: bool,
    /// NOLOAD: only check the rows.
    pub dry_run: bool,
    /// Create the table from the files, with these options, if it is missing.
    pub create: Option<TableOptions>,
    pub login: S3Login,
}

#[derive(Debug, Clone)]
pub struct Unload {
    pub query: Query,
    /// `None` for `TO STDOUT`.
    pub prefix: Option<String>,
    pub format: UnloadFormat,
    pub layout: TextLayout,
    pub header: bool,
    pub compression: Option<Compression>,
    pub extension: Option<String>,
    pub overwrite: bool,
    pub parallel: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnloadFormat {
    Delimited,
    /// ADDQUOTES: every field.
    Quoted,
    Csv,
    Json,
    Parquet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
}

#[derive(Debug, Clone)]
pub enum Show {
    /// Hive's `SET name`, which prints `name=value`, or `SHOW name`. With no name, all.
    Setting {
        name: Option<String>,
        as_assignment: bool,
    },
    Schemas {
        pattern: Option<String>,
    },
    Tables {
        schema: Option<String>,
        pattern: Option<String>,
        views_only: bool,
    },
    Columns {
        table: ObjectName,
        detailed: bool,
    },
    Partitions(ObjectName),
    Definition(ObjectName),
}

impl Statement {
    /// What kind of statement this is, as Postgres tags its completion.
    pub fn tag(&self) -> &'static str {
        match self {
            Self::Query(_) => "SELECT",
            Self::Explain { .. } => "EXPLAIN",
            Self::CreateSchema { .. } => "CREATE SCHEMA",
            Self::DropSchema { .. } => "DROP SCHEMA",
            Self::CreateTable(_) => "CREATE TABLE",
            Self::CreateView(_) => "CREATE VIEW",
            Self::Drop { is_view: true, .. } => "DROP VIEW",
            Self::Drop { .. } => "DROP TABLE",
            Self::Alter { .. } => "ALTER TABLE",
            Self::Truncate { .. } => "TRUNCATE TABLE",
            Self::Insert(_) => "INSERT",
            Self::Delete { .. } => "DELETE",
            Self::Update { .. } => "UPDATE",
            Self::Load(_) => "COPY",
            Self::Unload(_) => "UNLOAD",
            Self::Vacuum { .. } => "VACUUM",
            Self::Analyze { .. } => "ANALYZE",
            Self::Set { .. } | Self::Use(_) => "SET",
            Self::Show(_) => "SHOW",
            Self::Deallocate(_) => "DEALLOCATE",
            Self::Begin { .. } => "BEGIN",
            Self::Commit => "COMMIT",
            Self::Rollback => "ROLLBACK",
        }
    }
}

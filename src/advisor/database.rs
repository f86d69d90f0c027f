//! A table of a watched database. The database groups and counts, and only keys and their counts are fetched.

use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;

use super::counter::{Counter, Selection};
use super::summary::{Counted, Plan, Summary};
use crate::collector::{Kind, Link, Row, SourceConfig, quoted};
use crate::diagnostics::TableFigures;
use crate::engine::{ResultColumn, Study};
use crate::error::{Error, Result, invalid};
use crate::placement::{HashFamily, SLICES_MAX};
use crate::sql::{ObjectName, parse_columns};
use crate::store::{Distribution, TableDefinition};
use crate::types::{Column, ColumnType, DEFAULT_SCHEMA, TableName, quote_literal};

/// Of each candidate, this many of the most frequent keys are fetched. Any other is too small to tilt a slice.
const KEYS_MAX: usize = 300_000;

pub struct DatabaseTable<'a> {
    link: &'a Link<'a>,
    /// As the database must be sent it.
    name: String,
    columns: Vec<Selected>,
    /// Empty, or a WHERE clause as it was typed, because the database has its own rules for names.
    filter: String,
    /// Each row is taken to have the mean size.
    row_bytes: u64,
}

struct Selected {
    column: Column,
    /// How the database gives it.
    expression: String,
    /// Its type is one that skewd cannot hash as the database does, so its text stands in.
    stands_in: bool,
}

impl<'a> DatabaseTable<'a> {
    /// With its layout, as far as `layouts` has it, and with warnings.
    pub async fn find(
        link: &'a Link<'a>,
        source: &SourceConfig,
        layouts: &[TableFigures],
        name: &ObjectName,
        condition: Option<&str>,
    ) -> Result<(Self, TableDefinition, Vec<String>)> {
        let name = TableName::new(name.schema.as_deref().unwrap_or(DEFAULT_SCHEMA), &name.table);
        let described = describe(link, &name).await?;
        let found = described.iter().map(|column| (column.name(0), column.name(1))).unique().exactly_one();
        let Ok((schema, table)) = found else {
            let problem = if described.is_empty() { "no table that its user may read" } else { "more than one table" };
            invalid!("source {} has {problem} named {name}", source.name);
        };
        let hash = if source.kind == Kind::Postgres { HashFamily::Postgres } else { HashFamily::Default };
        let (columns, left_out): (Vec<_>, Vec<_>) =
            described.iter().map(|column| selected(column, hash).ok_or(column)).partition_result();
        let left_out = left_out.iter().map(|column| format!("{} ({})", column.name(2), column.name(3))).join(", ");
        let mut warnings = Vec::new();
        if !left_out.is_empty() {
            warnings.push(format!("These columns were left out for their types: {left_out}."));
        }
        if columns.is_empty() || !columns.iter().map(|each| &each.column.name).all_unique() {
            invalid!("{name} has no column to judge, or two whose names differ only in case; give a view of it");
        }
        let layout = layouts.iter().find(|each| (&*each.schema, &*each.table) == (schema, table));
        let slices = layout.map_or(0, |layout| layout.slice_rows.len()).min(SLICES_MAX as usize) as u32;
        if layout.is_some_and(|layout| layout.slice_names.len() != slices as usize) {
            warnings.push(format!(
                "Its partitions are not one for each remainder; the figures are for {slices} equal ones."
            ));
        }
        let mut definition =
            TableDefinition::new(name, columns.iter().map(|each| each.column.clone()).collect_vec(), slices);
        definition.hash = hash;
        definition.distribution = layout.map_or(Distribution::Even, |layout| distribution(layout, &definition));
        let row_bytes = layout.and_then(|layout| layout.bytes?.checked_div(layout.rows)).unwrap_or(1).max(1);
        let filter = condition.map(|condition| format!(" WHERE ({condition}\n)")).unwrap_or_default();
        let found = Self { link, name: format!("{}.{}", quoted(schema), quoted(table)), columns, filter, row_bytes };
        Ok((found, definition, warnings))
    }

    async fn count(&self, key: &[usize], selection: &Selection) -> Result<Vec<Row>> {
        let item = |at: usize| self.columns.get(at).map_or(selection.items[at].clone(), |own| quoted(&own.column.name));
        let items = key.iter().enumerate().map(|(place, &at)| format!("{} AS k{place}", item(at))).join(", ");
        let own =
            self.columns.iter().map(|own| format!("{} AS {}", own.expression, quoted(&own.column.name))).join(", ");
        let keys = (0..key.len()).map(|place| format!("k{place}")).join(", ");
        let query = format!(
            "SELECT count(*), count(*) OVER (), sum(count(*)) OVER (), {keys}
             FROM (SELECT {items} FROM (SELECT {own} FROM {}{}) AS chosen) AS keyed
             GROUP BY {keys} ORDER BY 1 DESC LIMIT {KEYS_MAX}",
            self.name, self.filter
        );
        self.link.rows(&query).await
    }
}

#[async_trait]
impl Counter for DatabaseTable<'_> {
    /// The condition is in the database's own SQL, so it is not planned here.
    fn columns(&self, study: &Study, selection: &Selection) -> Result<Vec<ResultColumn>> {
        study.columns(&selection.unfiltered())
    }

    async fn summarise(&self, _: &Study, selection: &Selection, plan: Arc<Plan>) -> Result<Summary> {
        let mut summary = Summary::new(&plan);
        for (at, key) in plan.keys.iter().enumerate() {
            let groups = self.count(key, selection).await?;
            let number = |group: &Row, column| {
                group
                    .number::<u64>(column)
                    .ok_or_else(|| Error::Unavailable("the source sent a count that is no number".into()))
            };
            let total = |column| groups.first().map_or(Ok(0), |first| number(first, column));
            let counted = Counted {
                texts: (0..key.len()).map(|place| groups.iter().map(|group| group.cell(3 + place)).collect()).collect(),
                rows: groups.iter().map(|group| number(group, 0)).try_collect()?,
                all_keys: total(1)?,
                all_rows: total(2)?,
                row_bytes: self.row_bytes,
                stands_in: key.iter().any(|&at| self.columns.get(at).is_some_and(|own| own.stands_in)),
            };
            summary.add_counted(&plan, at, &counted)?;
        }
        Ok(summary)
    }
}

async fn describe(link: &Link<'_>, name: &TableName) -> Result<Vec<Row>> {
    // Redshift takes a backslash in a literal as an escape, and PostgreSQL does not.
    if name.to_string().contains('\\') {
        invalid!("a table with a backslash in its name cannot be looked up; give a view of it");
    }
    let query = format!(
        "SELECT table_schema, table_name, column_name, data_type, numeric_precision, numeric_scale
         FROM information_schema.columns WHERE lower(table_schema) = {} AND lower(table_name) = {} ORDER BY ordinal_position",
        quote_literal(&name.schema.to_lowercase()),
        quote_literal(&name.table.to_lowercase())
    );
    link.rows(&query).await
}

/// `None` for a type that nobody distributes by, such as a document or a list.
fn selected(described: &Row, hash: HashFamily) -> Option<Selected> {
    let (name, kind) = (described.name(2), described.name(3));
    let declaration = match (kind, described.number::<u8>(4)) {
        ("numeric", Some(precision)) => format!("numeric({precision}, {})", described.name(5)),
        ("numeric", None) => String::new(),
        ("character", _) => "char(4096)".into(),
        ("character varying", _) => "text".into(),
        ("json" | "jsonb" | "xml" | "ARRAY" | "tsvector" | "super", _) => return None,
        _ => kind.into(),
    };
    let known = parse_columns(&format!("c {declaration}")).ok().and_then(|mut columns| columns.pop());
    let known = known
        .map(|column| column.column_type)
        .filter(|known| kind != "uuid" && hash.check([known].into_iter()).is_ok());
    let (column_type, expression, stands_in) = match known {
        Some(known) => (known, quoted(name), false),
        None if hash == HashFamily::Postgres => (ColumnType::Text, format!("CAST({} AS text)", quoted(name)), true),
        None => return None,
    };
    Some(Selected { column: Column::new(name.to_lowercase(), column_type), expression, stands_in })
}

/// A key that is an expression counts as none.
fn distribution(layout: &TableFigures, table: &TableDefinition) -> Distribution {
    let id = |name: &String| Some(table.columns[table.position(&name.to_lowercase()).ok()?].id);
    match layout.distkey.iter().map(id).collect::<Option<Vec<_>>>() {
        Some(key) if !key.is_empty() => Distribution::Key(key),
        _ if layout.diststyle.contains("ALL") && layout.distkey.is_empty() => Distribution::All,
        _ => Distribution::Even,
    }
}

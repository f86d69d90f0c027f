//! The list of tables, and one table's page.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::{Page, render, show};
use crate::collector::SourceStatus;
use crate::diagnostics::{LOCAL_SOURCE, Severity, TableFigures};
use crate::error::Error;
use crate::server::App;
use crate::types::TableName;

const TABLES_SHOWN_MAX: usize = 200;
/// A small chart has no room for more bars; each then shows the fullest of its slices.
const SPARK_BARS_MAX: usize = 32;
/// Up to this many slices, each has a row with its numbers.
const SLICE_ROWS_MAX: usize = 32;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    name: String,
}

#[derive(Template)]
#[template(path = "tables.html")]
struct TablesPage<'a> {
    all: &'a [TableFigures],
    sources: &'a [SourceStatus],
    matching: Vec<&'a TableFigures>,
    search: &'a str,
}

impl TablesPage<'_> {
    fn in_trouble(&self) -> usize {
        self.all.iter().filter(|table| severity(table) > Some(Severity::Note)).count()
    }

    fn total(&self) -> (u64, u64) {
        self.all.iter().fold((0, 0), |(rows, bytes), table| (rows + table.rows, bytes + table.bytes.unwrap_or(0)))
    }
}

pub async fn all(State(app): State<Arc<App>>, Query(search): Query<Search>) -> Page {
    let (collection, wanted) = (app.collect().await?, search.name.to_lowercase());
    let matching = collection.tables.iter().filter(|table| {
        let source = if table.is_local() { "" } else { &table.source };
        format!("{source}: {}.{}", table.schema, table.table).to_lowercase().contains(&wanted)
    });
    render(&TablesPage {
        all: &collection.tables,
        sources: &collection.sources,
        matching: matching.collect(),
        search: &search.name,
    })
}

#[derive(Template)]
#[template(path = "table.html")]
struct TablePage<'a> {
    table: &'a TableFigures,
}

impl TablePage<'_> {
    /// Each figure that the table has: its name, its value and what it means.
    fn figures(&self) -> Vec<(&'static str, String, &'static str)> {
        let table = self.table;
        let figures = [
            (
                "max ÷ mean",
                table.max_mean,
                "Rows on the fullest slice over the mean: how much longer the slowest slice takes. Above 1.2 the key is unsafe.",
            ),
            (
                "skew_rows",
                table.skew_rows,
                "Redshift's figure: the fullest slice over the emptiest. 100 only marks an empty slice. AWS advises acting at 4.",
            ),
            (
                "among used slices",
                table.skew_rows_nonempty.filter(|_| table.empty_slices > Some(0)),
                "The same ratio, leaving the empty slices out.",
            ),
            ("skew factor", table.skew_factor, "Teradata's figure: 100 × (1 − mean ÷ max) of bytes."),
            (
                "skew_sortkey1",
                table.skew_sortkey1,
                "The largest other column's size over the first sort column's. It measures compression, not values.",
            ),
            (
                "unsorted %",
                table.unsorted,
                "Rows outside the sorted region, which filters prune less well. AWS advises VACUUM at 20.",
            ),
            (
                "clustering depth",
                table.clustering_depth,
                "About how many pages of each slice a lookup on the first sort column reads; 1 or 2 when sorted.",
            ),
        ];
        figures
            .into_iter()
            .filter(|(_, value, _)| value.is_some())
            .map(|(name, value, meaning)| (name, show::figure(value), meaning))
            .collect()
    }

    fn largest_column(&self) -> u64 {
        self.table.columns.iter().map(|column| column.bytes).max().unwrap_or(0).max(1)
    }
}

#[derive(Deserialize)]
pub struct Place {
    source: Option<String>,
}

pub async fn one(State(app): State<Arc<App>>, Query(name): Query<TableName>, Query(place): Query<Place>) -> Page {
    let source = place.source.as_deref().unwrap_or(LOCAL_SOURCE);
    let collection = app.collect().await?;
    let table = collection.tables.iter().find(|table| table.name() == name && table.source == source);
    render(&TablePage { table: table.ok_or_else(|| Error::NotFound { kind: "table", name: name.to_string() })? })
}

fn severity(table: &TableFigures) -> Option<Severity> {
    table.findings.first().map(|worst| worst.severity)
}

/// The class, and the word, for a table's state.
fn state(table: &TableFigures) -> String {
    severity(table).map_or("fine".into(), |severity| severity.to_string())
}

fn fullest(table: &TableFigures) -> u64 {
    table.slice_rows.iter().copied().max().unwrap_or(0).max(1)
}

/// The height of each bar, out of 100.
fn heights(table: &TableFigures, bars_max: usize) -> Vec<f64> {
    let (groups, most) = (table.slice_rows.chunks(table.slice_rows.len().div_ceil(bars_max)), fullest(table));
    groups.map(|group| (1000.0 * group.iter().copied().max().unwrap_or(0) as f64 / most as f64).ceil() / 10.0).collect()
}

//! The figures of every table: those stored here, and those of the databases that are watched.

mod link;
mod local;
mod postgres;
mod redshift;
mod settings;

use std::cmp::Reverse;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::link::{Link, Row, quoted};
pub use self::local::Local;
pub(crate) use self::settings::{Kind, SourceConfig};
use crate::diagnostics::TableFigures;
use crate::error::Result;

/// A place that holds tables.
#[async_trait]
pub trait Source: Send + Sync {
    /// The `source` label of its tables.
    fn name(&self) -> &str;

    /// Its tables as they are now.
    async fn read(&self) -> Result<Reading>;

    /// Its tables' keys and slices, with no more work than those take. The other figures may be missing.
    async fn layouts(&self) -> Result<Vec<TableFigures>> {
        Ok(self.read().await?.tables)
    }
}

/// What a source gave.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// In no order.
    pub tables: Vec<TableFigures>,
    /// What it could not tell, and why.
    pub notes: Vec<String>,
}

/// How the last reading of a source went.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct SourceStatus {
    /// `local`, or the name of a `[[source]]`.
    pub name: String,
    /// Null until its first reading has ended.
    pub success: Option<bool>,
    /// Why the reading failed. The source's tables are then left out.
    pub error: Option<String>,
    /// What it could not tell, and why.
    pub notes: Vec<String>,
    /// How long the reading took.
    pub duration_seconds: Option<f64>,
    /// When one last succeeded, in seconds since 1970.
    pub last_success_at: Option<f64>,
}

/// The last reading of every source.
#[derive(Debug, Clone, Default)]
pub struct Collection {
    /// Worst first.
    pub tables: Vec<TableFigures>,
    /// The local store first.
    pub sources: Vec<SourceStatus>,
}

/// One attempt to read a source.
pub(crate) struct Poll {
    status: SourceStatus,
    tables: Vec<TableFigures>,
}

impl SourceConfig {
    pub(crate) fn source(&self) -> Box<dyn Source> {
        match self.kind {
            Kind::Redshift => Box::new(redshift::Redshift(self.clone())),
            Kind::Postgres => Box::new(postgres::Postgres(self.clone())),
        }
    }
}

impl Poll {
    pub async fn of(source: &dyn Source) -> Self {
        let started = Instant::now();
        let (Reading { tables, notes }, error) = match source.read().await {
            Ok(reading) => (reading, None),
            Err(error) => (Reading::default(), Some(error.to_string())),
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let status = SourceStatus {
            name: source.name().into(),
            success: Some(error.is_none()),
            duration_seconds: Some(started.elapsed().as_secs_f64()),
            last_success_at: error.is_none().then_some(now.as_secs_f64()),
            error,
            notes,
        };
        Self { status, tables }
    }
}

impl Collection {
    /// With the poll in place of all that its source gave before. A failed one leaves the source no tables.
    pub(crate) fn with(&self, Poll { status, mut tables }: Poll) -> Self {
        tables.extend(self.tables.iter().filter(|table| table.source != status.name).cloned());
        let cost =
            |table: &TableFigures| Reverse((table.findings.first().map(|worst| worst.severity), excess_rows(table)));
        tables.sort_by_cached_key(|table| (cost(table), table.source.clone()));
        let updated = |old: &SourceStatus| match old.name == status.name {
            true => SourceStatus { last_success_at: status.last_success_at.or(old.last_success_at), ..status.clone() },
            false => old.clone(),
        };
        Self { tables, sources: self.sources.iter().map(updated).collect() }
    }
}

/// The rows that the fullest slice has beyond an even share: what skew costs, where a ratio ignores a table's size.
fn excess_rows(table: &TableFigures) -> u64 {
    let fullest = table.slice_rows.get(table.fullest_slice).zip(table.max_mean);
    fullest.map_or(0, |(&rows, max_mean)| (rows as f64 * (1.0 - 1.0 / max_mean)) as u64)
}

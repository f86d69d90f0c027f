//! The limits on what one statement may ask for. `docs/operations.md` lists them all.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::ingest::TextLimits;
use crate::placement::SLICES_MAX;
use crate::sql::{NESTING_MAX, REDUCERS_MAX};
use crate::store::TableDefinition;

/// Redshift's own.
pub const COLUMNS_MAX: u32 = 1600;

/// Each is named for its key under `[limits]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limits {
    /// A statement's text.
    pub statement_bytes: u64,
    /// Brackets within brackets.
    pub depth: u32,
    /// The lines and fields of a file.
    pub text: TextLimits,
    /// Of a table.
    pub slices: u32,
    /// Of a query.
    pub reducers: u32,
    /// Of a table.
    pub columns: u32,
    /// Statements that run at once.
    pub queries: u32,
    /// From a statement's start to its last row.
    pub query_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            statement_bytes: 16 << 20,
            depth: NESTING_MAX,
            text: TextLimits::default(),
            slices: SLICES_MAX,
            reducers: REDUCERS_MAX,
            columns: COLUMNS_MAX,
            queries: 1000,
            query_time: Duration::from_hours(24),
        }
    }
}

impl Limits {
    pub(super) fn check_table(&self, table: &TableDefinition) -> Result<()> {
        check("slices", table.slices as usize, self.slices)?;
        check("columns", table.columns.len(), self.columns)
    }
}

/// Refuses more of `what` than the limit of that name allows.
pub fn check(what: &str, wanted: usize, most: u32) -> Result<()> {
    if wanted > most as usize {
        return Err(Error::Limit(format!("{wanted} {what} are more than [limits] {what} allows, which is {most}")));
    }
    Ok(())
}

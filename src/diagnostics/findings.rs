//! What a table's figures mean, in plain words.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::TableFigures;
use super::skew::EMPTY_SLICE_MARKER;

/// A key is unsafe above this max ÷ mean.
pub const MAX_MEAN_LIMIT: f64 = 1.2;
/// Where AWS advises acting.
const SKEW_LIMIT: f64 = 4.0;
const UNSORTED_PERCENT_LIMIT: f64 = 20.0;
/// VACUUM's own threshold.
const DELETED_PERCENT_LIMIT: u64 = 5;
/// With fewer rows on each slice, chance alone passes [`MAX_MEAN_LIMIT`].
const MEAN_SLICE_ROWS_MIN: u64 = 500;

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Worth knowing.
    Note,
    /// Costs time now.
    Warning,
    /// Past the point at which AWS advises acting.
    Critical,
}

impl std::fmt::Display for Severity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// One thing that is wrong with a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong, and what it costs.
    pub problem: String,
    /// A statement, in the `redshift` dialect, that would put it right.
    pub fix: Option<String>,
}

pub fn findings(table: &TableFigures) -> Vec<Finding> {
    let mut findings: Vec<_> =
        [row_skew, reported_skew, unsorted, sort_key_skew, deleted].iter().filter_map(|check| check(table)).collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    findings
}

fn row_skew(table: &TableFigures) -> Option<Finding> {
    let max_mean = table.max_mean.filter(|&max_mean| max_mean > MAX_MEAN_LIMIT && !table.distkey.is_empty())?;
    let slices = table.slice_rows.len() as u64;
    let (fullest, most) = (table.slice_name(table.fullest_slice), table.slice_rows.get(table.fullest_slice)?);
    let idle = match table.empty_slices? {
        0 => String::new(),
        1 => format!(", and 1 of the {slices} slices is empty"),
        empty => format!(", and {empty} of the {slices} slices are empty"),
    };
    let (key, share) = (table.distkey.join(", "), 100.0 * *most as f64 / table.rows as f64);
    let mut problem = format!(
        "The key ({key}) puts {share:.0}% of the rows on slice {fullest}{idle}. A query waits for its slowest slice, so \
         a scan takes {max_mean:.2} times as long as on even slices."
    );
    let severity = if table.rows < MEAN_SLICE_ROWS_MIN * slices {
        problem.push_str(" With so few rows this may be chance.");
        Severity::Note
    } else if table.skew_rows? >= SKEW_LIMIT {
        Severity::Critical
    } else {
        Severity::Warning
    };
    Some(Finding { severity, problem, fix: Some(made_even(table)) })
}

fn made_even(table: &TableFigures) -> String {
    format!("ALTER TABLE {} ALTER DISTSTYLE EVEN;", table.name())
}

/// For a source that gives its own `skew_rows`, and no rows per slice.
fn reported_skew(table: &TableFigures) -> Option<Finding> {
    /// Enough to fill even a large cluster's slices evenly.
    const ROWS_MIN: u64 = 128 * MEAN_SLICE_ROWS_MIN;
    let skew = table.skew_rows.filter(|&skew| skew >= SKEW_LIMIT && table.slice_rows.is_empty())?;
    let effect = match skew {
        EMPTY_SLICE_MARKER => "probably leaves a slice empty".into(),
        _ => format!("puts {skew:.2} times as many rows on the fullest slice as on the emptiest"),
    };
    let (severity, doubt) = if table.rows < ROWS_MIN {
        (Severity::Note, " With so few rows this may be chance.")
    } else {
        (Severity::Critical, "")
    };
    let problem = format!("The key ({}) {effect}.{doubt}", table.distkey.join(", "));
    Some(Finding { severity, problem, fix: Some(made_even(table)) })
}

fn unsorted(table: &TableFigures) -> Option<Finding> {
    let (unsorted, column) =
        (table.unsorted.filter(|&unsorted| unsorted >= UNSORTED_PERCENT_LIMIT)?, table.sortkey.first()?);
    let cost = match table.clustering_depth.zip(table.vacuum_sort_benefit) {
        Some((depth, benefit)) => format!(
            "a filter on one value of {column} reads about {depth:.1} pages of each slice; sorting would spare it \
             {benefit:.0}% of them"
        ),
        None => format!("a filter on {column} skips fewer blocks"),
    };
    let problem = format!("{unsorted:.0}% of the rows lie outside the sorted region, so {cost}.");
    Some(Finding { severity: Severity::Warning, problem, fix: Some(format!("VACUUM {};", table.name())) })
}

fn sort_key_skew(table: &TableFigures) -> Option<Finding> {
    let skew = table.skew_sortkey1.filter(|&skew| skew >= SKEW_LIMIT)?;
    let column = table.sortkey.first()?;
    let problem = format!(
        "The largest column is {skew:.0} times the size of the sort column {column}. In Redshift each block of {column} \
         that a filter keeps then brings about {skew:.0} blocks of that column with it."
    );
    // A narrow column that is already raw cannot be made any larger.
    let is_compressed = table.columns.iter().any(|stored| stored.name == *column && stored.bytes < table.rows);
    let fix =
        format!("ALTER TABLE {} ALTER COLUMN {} ENCODE RAW;", table.name(), crate::types::quote_identifier(column));
    Some(Finding {
        severity: if is_compressed { Severity::Warning } else { Severity::Note },
        problem,
        fix: is_compressed.then_some(fix),
    })
}

fn deleted(table: &TableFigures) -> Option<Finding> {
    let deleted = table.deleted_rows?;
    (deleted * 100 > table.rows * DELETED_PERCENT_LIMIT).then(|| Finding {
        severity: Severity::Warning,
        problem: format!("{} of the {} stored rows are deleted, and still take space and time.", deleted, table.rows),
        fix: Some(format!("VACUUM {};", table.name())),
    })
}

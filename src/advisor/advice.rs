//! What the advisor is asked, and what it answers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::sql::Dialect;

/// How to judge. Whatever is left out is as the table declares it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// The slice count to advise for, then any others to compare it with.
    pub slices: Vec<u64>,
    /// The hash family.
    pub hash: Option<String>,
    /// Keys to judge besides the single columns, each a list of columns or expressions.
    pub keys: Vec<String>,
    /// A condition that the rows must meet.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The size of the table, of which the rows are a random sample.
    pub total_rows: Option<u64>,
    /// A column that says how many rows each row stands for.
    pub weight: Option<String>,
    /// A script of the queries to lay the tables out for. Without it, stored tables go by the recent queries.
    pub workload: Option<String>,
    /// Of the workload, and of the DDL that is written.
    pub dialect: Dialect,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Advice {
    pub tables: Vec<TableAdvice>,
    /// Null without queries to go by.
    pub workload: Option<WorkloadAdvice>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TableAdvice {
    pub name: String,
    /// Of the whole table, if the rows are a sample.
    pub rows: u64,
    pub slices: u32,
    pub hash: String,
    /// `EVEN`, `ALL` or `KEY(column)`.
    pub diststyle: String,
    pub distkey: Option<Vec<String>>,
    pub sortkey: Vec<String>,
    /// Why, in plain words.
    pub reasons: Vec<String>,
    pub warnings: Vec<String>,
    /// Empty for a source's table.
    pub ddl: String,
    /// For a stored table, the statements that give it this layout.
    pub alter: Vec<String>,
    /// Best first.
    pub candidates: Vec<Candidate>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    /// Or expressions.
    pub columns: Vec<String>,
    /// As they were hashed.
    pub types: Vec<String>,
    /// It is the table's key now, or was asked about by name.
    pub declared: bool,
    /// Among the rows that were read, without NULL.
    pub distinct: u64,
    pub null_share: f64,
    /// The most frequent keys that would each fill a tenth of a slice or more.
    pub hot_keys: Vec<HotKey>,
    #[serde(flatten)]
    pub spread: Spread,
    /// The same at each further slice count.
    pub resized: Vec<Spread>,
    pub cause: Cause,
    pub explanation: String,
    pub remedies: Vec<Remedy>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HotKey {
    /// Null for the NULL key.
    pub value: Option<String>,
    pub share: f64,
    pub slice: u32,
}

/// One key on one count of slices. The figures are those of the rows that were read; the range is the table's.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    pub slice_rows: Vec<u64>,
    /// Before compression.
    pub slice_bytes: Vec<u64>,
    pub max_mean: f64,
    /// Nine in ten unknown hashes give a max ÷ mean within this.
    pub max_mean_range: [f64; 2],
    /// Redshift's figure.
    pub skew_rows: f64,
    /// Teradata's.
    pub skew_factor: f64,
    /// Greenplum's.
    pub skew_coefficient: f64,
    /// Greenplum's.
    pub idle_fraction: f64,
    /// Spark's; null if the median slice is empty.
    pub max_median: Option<f64>,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Safe,
    /// It depends on the hash.
    Luck,
    Unsafe,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    None,
    Nulls,
    HotKeys,
    FewValues,
    HashPattern,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Remedy {
    pub action: String,
    /// Predicted.
    pub max_mean: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WorkloadAdvice {
    /// How many were understood.
    pub queries: usize,
    /// Each of the others: its line and start, and why.
    pub unread: Vec<String>,
    /// Predicted for the joins, before and after.
    pub bytes_moved: [u64; 2],
    /// Predicted, before and after. A block is 8,192 rows of one column.
    pub blocks_read: [u64; 2],
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Question {
    /// The first of these command-line flags that is given.
    pub(super) fn flag_among(&self, flags: &[&str]) -> Option<&'static str> {
        let all = [
            ("key", !self.keys.is_empty()),
            ("where", self.filter.is_some()),
            ("total-rows", self.total_rows.is_some()),
            ("weight", self.weight.is_some()),
            ("workload", self.workload.is_some()),
        ];
        all.into_iter().find(|(flag, is_given)| *is_given && flags.contains(flag)).map(|(flag, _)| flag)
    }
}

impl Candidate {
    pub fn name(&self) -> String {
        self.columns.join(", ")
    }
}

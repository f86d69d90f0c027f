//! `skewd advise`.

use std::path::PathBuf;
use std::sync::Arc;

use axum::http::Method;
use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;

use super::client::Client;
use super::load::{Reading, absolute};
use super::output::{Format, Outcome, say, say_json};
use super::worker::Workers;
use super::{Setup, advice_text};
use crate::advisor::{self, Advice, Files, Here, Question, Verdict};
use crate::engine::{Engine, EngineOptions};
use crate::error::{Error, Result, invalid};
use crate::ingest::read_text;
use crate::placement::HashFamily;
use crate::sql::Dialect;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders or globs, as `skewd load` takes them. Each is one table
    #[arg(value_name = "FILE", required_unless_present = "tables", conflicts_with = "tables")]
    files: Vec<PathBuf>,
    /// A stored table; may be given more than once. Without --workload, a daemon's recent queries are used
    #[arg(long = "table", value_name = "TABLE", conflicts_with_all = ["ddl", "Reading", "Workers"])]
    tables: Vec<String>,
    /// The --table is in this [[source]] of the configuration, which does the counting
    #[arg(long, value_name = "NAME", requires = "tables", conflicts_with = "files")]
    source: Option<String>,
    /// The slice count, then any others to compare it with, such as 16,32,128 [default: the table's, or 8]
    #[arg(long, value_delimiter = ',', value_name = "N")]
    slices: Vec<u64>,
    /// hive1, hive2, spark, iceberg, postgres or kafka; or default, for Redshift and Teradata
    #[arg(long)]
    hash: Option<HashFamily>,
    /// A key to judge besides the single columns: columns or expressions, with commas. May be given more than once
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
    /// Judge only the rows that meet this condition
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Option<String>,
    /// A script of queries to choose the keys for
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,
    /// A script with the CREATE TABLE of each file, for its names, types and declared keys
    #[arg(long, value_name = "FILE")]
    ddl: Option<PathBuf>,
    /// The rows are a random sample of a table with this many
    #[arg(long, value_name = "N")]
    total_rows: Option<u64>,
    /// Each row stands for as many rows as this column says, as after GROUP BY with count(*)
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
    /// Of the workload, and of the DDL that is read and written
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    dialect: Dialect,
    /// Exit with 1 if a declared key, or one given with --key, is unsafe
    #[arg(long)]
    check: bool,
    /// How to print the advice
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    workers: Workers,
}

impl Arguments {
    pub async fn run(self, setup: Setup) -> Outcome {
        let question = Question {
            slices: self.slices,
            hash: self.hash.map(|hash| hash.to_string()),
            keys: self.keys,
            filter: self.filter,
            total_rows: self.total_rows,
            weight: self.weight,
            workload: self.workload.as_deref().map(read_text).transpose()?,
            dialect: self.dialect,
        };
        let advice = if self.files.is_empty() && self.source.is_none() {
            Client::with(setup, false, async |client| for_stored(client, &self.tables, &question).await).await?
        } else {
            let source = self.source.map(|name| setup.config.source(&name).cloned()).transpose()?;
            let files = Files {
                locations: self.files.iter().map(|file| absolute(file)).try_collect()?,
                options: self.reading.options()?,
                ddl: self.ddl.as_deref().map(read_text).transpose()?,
            };
            let crew = if self.workers.are_named() { self.workers.crew(&setup.config)? } else { Box::new(Here) };
            let options = EngineOptions { file_roots: Vec::new(), ..setup.config.engine_options()? };
            let advice = setup.compute.spawn(async move {
                let (_folder, engine) = empty_engine(options)?;
                match source {
                    Some(source) => advisor::for_source(&engine, &source, &self.tables, &question).await,
                    None => advisor::for_files(&engine, &files, &question, &*crew).await,
                }
            });
            tokio::select! {
                advice = advice => advice.map_err(Error::from)??,
                _ = tokio::signal::ctrl_c() => return Err(Error::Cancelled.into()),
            }
        };
        if self.format == Format::Json {
            say_json(&advice)?
        } else {
            say(advice_text::whole(&advice))?
        }
        if self.check { Ok(check(&advice)?) } else { Ok(()) }
    }
}

pub async fn for_stored(client: &Client, tables: &[String], question: &Question) -> Outcome<Advice> {
    client.call(Method::POST, "advice", json!({ "tables": tables, "question": question })).await
}

/// A store to plan queries in, so that no data folder is needed. It lasts as long as its folder.
pub fn empty_engine(options: EngineOptions) -> Result<(TempDir, Arc<Engine>)> {
    let folder = tempfile::tempdir().map_err(Error::io("make a folder in", &std::env::temp_dir()))?;
    Engine::open(folder.path(), options).map(|engine| (folder, engine))
}

fn check(advice: &Advice) -> Result<()> {
    let keys = advice.tables.iter().flat_map(|table| table.candidates.iter().map(move |key| (table, key)));
    let declared = keys.filter(|(_, key)| key.declared).collect_vec();
    let unsafe_keys = declared.iter().filter(|(_, key)| key.spread.verdict == Verdict::Unsafe);
    match unsafe_keys.map(|(table, key)| format!("({}) of {}", key.name(), table.name)).join(", ") {
        _ if declared.is_empty() => {
            invalid!("there is nothing to check; that takes some rows, and a key from --ddl or --key")
        }
        none if none.is_empty() => Ok(()),
        some => invalid!("unsafe key: {some}"),
    }
}

//! `skewd load`: a COPY that finds the format for itself, and makes the table if it is missing.

use std::path::PathBuf;

use itertools::Itertools;

use super::Setup;
use super::client::Client;
use super::output::{Failure, Outcome, note, say};
use crate::error::{Error, Result};
use crate::ingest::ReadOptions;
use crate::placement::HashFamily;
use crate::sql::{self, Dialect, Source, Statement};
use crate::types::{counted, quote_identifier, quote_literal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The table, or SCHEMA.TABLE
    table: String,
    /// CSV, TSV, pipe-delimited, JSON lines or Parquet, compressed or not: files, folders or globs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The distribution key of a new table
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    distkey: Vec<String>,
    /// The sort key of a new table
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    sortkey: Vec<String>,
    /// The slice count of a new table
    #[arg(long, value_name = "N")]
    slices: Option<u64>,
    /// The hash family of a new table: default, hive1, hive2, spark, iceberg, postgres or kafka
    #[arg(long)]
    hash: Option<HashFamily>,
    /// Leave out up to this many bad rows, and list them in stl_load_errors
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_errors: u32,
    #[command(flatten)]
    reading: Reading,
}

/// What to say about files that do not speak for themselves.
#[derive(clap::Args)]
#[command(next_help_heading = "Reading the files")]
pub struct Reading {
    /// The character between fields; \t or `tab` for a tab [default: found from the file]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// The quoting character, or `none` [default: "]
    #[arg(long, value_name = "CHAR")]
    quote: Option<String>,
    /// A backslash escapes the character after it
    #[arg(long)]
    escape: bool,
    /// The first row is the header, even if it looks like data
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// There is no header: fields go by position
    #[arg(long)]
    no_header: bool,
    /// Pass over this many lines first
    #[arg(long, value_name = "LINES")]
    skip: Option<u64>,
    /// The text that stands for NULL, besides an empty field [default: \N]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Option<String>,
    /// dmy, mdy, or a pattern such as DD/MM/YYYY
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// The decimal mark; the other of the two may then group thousands
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal_mark: Option<String>,
    /// The text's encoding, such as windows-1252 [default: UTF-8]
    #[arg(long)]
    encoding: Option<String>,
    /// Pad rows that have too few fields with NULL
    #[arg(long)]
    fill: bool,
}

impl Reading {
    pub fn options(&self) -> Result<ReadOptions> {
        let copy = format!("COPY t FROM 'f' {}", self.as_sql());
        match sql::parse(Source::whole(&copy), Dialect::Redshift, sql::NESTING_MAX, &mut sql::no_parameters) {
            Ok(Statement::Load(load)) => Ok(load.options.unwrap_or_default()),
            // The statement is ours, so a place in it would tell the user nothing.
            Err(Error::Syntax { message, .. }) => Err(Error::Invalid(message)),
            other => other.and(Err(Error::Internal("a COPY was not read as one".into()))),
        }
    }

    /// The same, as options of COPY.
    fn as_sql(&self) -> String {
        let valued = |word: &str, value: Option<&str>| value.map(|value| format!("{word} {}", quote_literal(value)));
        let options = [
            Some("FORMAT AUTO".into()),
            valued(
                "DELIMITER",
                self.delimiter.as_deref().map(|delimiter| if delimiter == "tab" { "\t" } else { delimiter }),
            ),
            if self.quote.as_deref() == Some("none") {
                Some("QUOTE NONE".into())
            } else {
                valued("QUOTE", self.quote.as_deref())
            },
            self.escape.then(|| "ESCAPE".into()),
            (self.header || self.no_header).then(|| format!("HEADER {}", self.header)),
            self.skip.map(|lines| format!("IGNOREHEADER {lines}")),
            valued("NULL AS", self.null.as_ref().map(|null| null.replace('\\', r"\\")).as_deref()),
            valued("DATEFORMAT", self.date_format.as_deref()),
            valued("DECIMAL", self.decimal_mark.as_deref()),
            valued("ENCODING", self.encoding.as_deref()),
            self.fill.then(|| "FILLRECORD".into()),
        ];
        options.into_iter().flatten().join(" ")
    }
}

/// A path as the daemon, which has another working folder, must be told it.
pub fn absolute(path: &std::path::Path) -> Result<String> {
    let is_remote = path.to_string_lossy().contains("://");
    let absolute = if is_remote {
        path.to_owned()
    } else {
        std::path::absolute(path).map_err(|error| Error::file(path, error))?
    };
    absolute.into_os_string().into_string().map_err(|_| Error::file(path, "the path is not UTF-8; rename it"))
}

impl Arguments {
    pub async fn run(self, setup: Setup) -> Outcome {
        let statement = self.statement()?;
        let copy = async |client: &Client| {
            client.in_session(Dialect::Redshift, async |session| client.sql(session, &statement).await).await
        };
        let answer = Client::with(setup, true, copy).await?;
        if let Some(mut error) = answer.error {
            // The statement is ours, so a place in it would tell the user nothing.
            if let Some((_, problem)) =
                error.message.split_once(": ").filter(|_| error.message.starts_with("syntax error"))
            {
                error.message = problem.to_owned();
            }
            return Err(Failure::Answered(error, None));
        }
        answer.results.iter().try_for_each(|result| {
            result.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
            let rows = counted(result.stats.rows_affected.unwrap_or(0), "row");
            say(format_args!("Loaded {rows} into {} in {:.2} s.", self.table, result.stats.elapsed_seconds))
        })
    }

    fn statement(&self) -> Result<String> {
        let name = |name: &str| quote_identifier(&name.trim().to_lowercase());
        let key = |word: &str, columns: &[String]| {
            (!columns.is_empty())
                .then(|| format!("{word} ({})", columns.iter().map(|column| name(column)).format(", ")))
        };
        let own =
            [self.slices.map(|slices| format!("slices = {slices}")), self.hash.map(|hash| format!("hash = '{hash}'"))]
                .into_iter()
                .flatten()
                .join(", ");
        let layout = [
            key("DISTKEY", &self.distkey),
            key("SORTKEY", &self.sortkey),
            (!own.is_empty()).then(|| format!("WITH ({own})")),
        ];
        let files: Vec<String> =
            self.files.iter().map(|file| absolute(file).map(|path| quote_literal(&path))).try_collect()?;
        Ok(format!(
            "COPY {} FROM {} {} MAXERROR {} CREATE {}",
            self.table.splitn(2, '.').map(name).format("."),
            files.join(", "),
            self.reading.as_sql(),
            u64::from(self.max_errors) + 1,
            layout.into_iter().flatten().format(" ")
        ))
    }
}

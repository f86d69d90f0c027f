//! Runs a script, and writes its results as JSON.

use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use axum::http::StatusCode;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::SpooledTempFile;
use utoipa::ToSchema;

use super::ApiError;
use crate::engine::{Outcome, ResultColumn, Session, Stats, TransactionState};
use crate::error::{Error, Result, invalid, unsupported};
use crate::server::App;
use crate::sql::{Script, Source, Statement, no_parameters};
use crate::store::check_room;
use crate::types::Renderer;

/// A longer answer waits for its client in a temporary file.
const IN_MEMORY_BYTES_MAX: usize = 4 << 20;

/// A script stops at its first error; the results before it stand.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SqlAnswer {
    #[serde(default)]
    pub results: Vec<StatementResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ApiError>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StatementResult {
    /// `SELECT`, `CREATE TABLE` and so on.
    pub command: String,
    pub columns: Vec<ColumnInfo>,
    /// Integers, floats and booleans are JSON's own; decimals, dates and times are strings; arrays and maps nest.
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    pub rows: Box<RawValue>,
    pub warnings: Vec<String>,
    pub stats: Stats,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ColumnInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub column_type: String,
}

impl ColumnInfo {
    pub fn is_number(&self) -> bool {
        ["tinyint", "smallint", "integer", "bigint", "real", "double", "numeric"]
            .iter()
            .any(|number| self.column_type.starts_with(number))
    }
}

impl StatementResult {
    /// Each value as text; `None` for NULL.
    pub fn cells(&self) -> Result<Vec<Vec<Option<std::borrow::Cow<'_, str>>>>> {
        let malformed = |error: serde_json::Error| Error::Internal(error.to_string());
        let rows: Vec<Vec<&RawValue>> = serde_json::from_str(self.rows.get()).map_err(malformed)?;
        rows.into_iter()
            .map(|row| row.into_iter().map(|cell| crate::types::json_cell(cell).map_err(malformed)).collect())
            .collect()
    }
}

/// A session that ends with its request must not end inside a transaction, or it would lose writes in silence.
pub fn check_ended(session: &Session, lasts: bool) -> Result<()> {
    if !lasts && session.state() != TransactionState::Idle {
        invalid!("the script ended inside a transaction, which was rolled back; end it with COMMIT");
    }
    Ok(())
}

/// How much of a script to run, and how much of its results to keep.
pub struct Scope {
    /// Whether the session goes on after the script.
    pub lasts: bool,
    /// Bounds the rows of all the results together.
    pub room_bytes: usize,
    /// A result is cut here, with a warning.
    pub rows_max: usize,
    /// Run each statement but SET and USE under EXPLAIN, with ANALYZE if true.
    pub explain: Option<bool>,
}

impl Scope {
    async fn start(&self, session: &mut Session, source: Source<'_>) -> Result<Outcome> {
        let Some(analyze) = self.explain else { return session.execute(source).await };
        let statement = match session.parse(source, &mut no_parameters)? {
            Statement::Query(query) => Statement::Explain { analyze, verbose: false, query },
            harmless @ (Statement::Set { .. } | Statement::Use(_) | Statement::Explain { .. }) => harmless,
            other => unsupported!("EXPLAIN of {}", other.tag()),
        };
        session.execute_parsed(&statement, source.text, None).await
    }
}

/// Writes a [`SqlAnswer`], and returns its status too. The status depends on the last row, so nothing can be sent sooner.
pub async fn as_json(
    app: &App,
    session: &mut Session,
    script: &str,
    mut scope: Scope,
) -> Result<(StatusCode, SpooledTempFile)> {
    let folder = app.engine.scratch_folder();
    let mut out = Writer { spool: tempfile::spooled_tempfile_in(IN_MEMORY_BYTES_MAX, folder), folder, length: 0 };
    let (mut script, mut separator) = (Script::new(script), "");
    out.write(r#"{"results":["#)?;
    let error = loop {
        let Some(source) = script.next(session.dialect()) else {
            break check_ended(session, scope.lasts).err().map(ApiError::from);
        };
        let start = out.length;
        if let Err(error) = async { out.result(separator, scope.start(session, source).await?, &mut scope).await }.await
        {
            session.note_failure();
            out.truncate(start)?;
            let error = ApiError::from(error);
            break Some(ApiError { position: error.position.or(Some(source.start)), ..error });
        }
        separator = ",";
    };
    out.write(
        &error.as_ref().map_or(Ok("]}".into()), |error| json(error).map(|error| format!(r#"],"error":{error}}}"#)))?,
    )?;
    Ok((error.map_or(StatusCode::OK, |error| error.status), out.spool))
}

struct Writer<'a> {
    spool: SpooledTempFile,
    folder: &'a Path,
    length: u64,
}

impl Writer<'_> {
    fn write(&mut self, text: &str) -> Result<()> {
        self.length += text.len() as u64;
        if self.length > IN_MEMORY_BYTES_MAX as u64 {
            check_room(self.folder, text.len() as u64)?;
        }
        self.spool.write_all(text.as_bytes()).map_err(Error::io("write a temporary file in", self.folder))
    }

    fn truncate(&mut self, length: u64) -> Result<()> {
        self.length = length;
        let cut = self.spool.seek(SeekFrom::Start(length)).and_then(|_| self.spool.set_len(length));
        cut.map_err(Error::io("write a temporary file in", self.folder))
    }

    /// Writes a [`StatementResult`].
    async fn result(&mut self, separator: &str, mut outcome: Outcome, scope: &mut Scope) -> Result<()> {
        let describe =
            |column: &ResultColumn| ColumnInfo { name: column.name.clone(), column_type: column.type_name() };
        let (command, columns) = (json(&outcome.tag)?, json(&outcome.columns.iter().map(describe).collect_vec())?);
        self.write(&format!(r#"{separator}{{"command":{command},"columns":{columns},"rows":["#))?;
        let (mut rows, mut count) = (String::new(), 0);
        while count <= scope.rows_max
            && let Some(batch) = outcome.next().await?
        {
            rows.clear();
            write_rows(&batch.slice(0, batch.num_rows().min(scope.rows_max - count)), &mut rows)?;
            scope.room_bytes = scope.room_bytes.checked_sub(rows.len()).ok_or_else(|| {
                let advice = "raise it, ask for fewer rows, or take them with UNLOAD or psql";
                Error::Limit(format!("the result is larger than [limits] result; {advice}"))
            })?;
            self.write(if count == 0 { rows.trim_start_matches(',') } else { &rows })?;
            count += batch.num_rows();
        }
        let cut = (count > scope.rows_max).then(|| format!("only the first {} rows are shown", scope.rows_max));
        let warnings = json(&outcome.warnings().into_iter().chain(cut).collect_vec())?;
        self.write(&format!(r#"],"warnings":{warnings},"stats":{}}}"#, json(&outcome.stats())?))
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::Internal(error.to_string()))
}

/// Each row follows a comma.
fn write_rows(batch: &RecordBatch, out: &mut String) -> Result<()> {
    let columns: Vec<Renderer<'_>> = batch.columns().iter().map(|values| Renderer::new(values)).try_collect()?;
    for row in 0..batch.num_rows() {
        out.push_str(",[");
        for (at, column) in columns.iter().enumerate() {
            if at > 0 {
                out.push(',');
            }
            column.write_json(row, out);
        }
        out.push(']');
    }
    Ok(())
}

//! Prints the results of a script.

use std::borrow::Cow;
use std::io::IsTerminal;

use itertools::Itertools;

use super::output::{Failure, Outcome, note, say, say_json, table, visible};
use crate::server::{ApiError, SqlAnswer, StatementResult};
use crate::types::grouped;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Clone, Copy)]
pub struct Printer {
    pub format: Format,
    /// Each row as a list of its columns.
    pub expanded: bool,
    pub timing: bool,
    /// CSV with no guard for spreadsheets.
    pub verbatim: bool,
}

impl Printer {
    /// Prints what succeeded, and returns the script's error if it had one.
    pub fn print(&self, answer: SqlAnswer, script: &str) -> Outcome {
        if self.format == Format::Json {
            say_json(&answer)?;
        }
        for result in &answer.results {
            match self.format {
                Format::Table if result.columns.is_empty() => {
                    say(format_args!(
                        "{}{}",
                        result.command,
                        result.stats.rows_affected.map(|rows| format!(" {rows}")).unwrap_or_default()
                    ))?;
                }
                Format::Table => self.table(result)?,
                Format::Csv if !result.columns.is_empty() => self.csv(result)?,
                Format::Csv | Format::Json => {}
            }
            result.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
            if self.timing {
                note(format_args!("Time: {:.3} ms", result.stats.elapsed_seconds * 1e3));
            }
        }
        answer.error.map_or(Ok(()), |error| Err(located(error, script)))
    }

    fn table(&self, result: &StatementResult) -> Outcome {
        let text = |cell: Option<Cow<'_, str>>| cell.map_or("NULL".into(), Cow::into_owned);
        let rows = result.cells()?.into_iter().map(|row| row.into_iter().map(text).collect_vec()).collect_vec();
        let count = format!("({} row{})", grouped(rows.len() as u64), if rows.len() == 1 { "" } else { "s" });
        if result.command == "EXPLAIN" {
            return rows.iter().flatten().try_for_each(say);
        }
        if self.expanded {
            let width = result.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
            for (number, row) in (1..).zip(&rows) {
                say(format_args!("─[ row {number} ]─"))?;
                result
                    .columns
                    .iter()
                    .zip(row)
                    .try_for_each(|(column, value)| say(format_args!("{:width$} │ {value}", column.name)))?;
            }
        } else {
            say(table(result.columns.iter().map(|column| (column.name.as_str(), column.is_number())), rows))?;
        }
        say(count)
    }

    fn csv(&self, result: &StatementResult) -> Outcome {
        let (mut out, to_terminal, mut guarded) =
            (csv::Writer::from_writer(std::io::stdout().lock()), std::io::stdout().is_terminal(), 0_u64);
        let header = result.columns.iter().map(|column| Some(Cow::from(&column.name))).collect();
        for row in std::iter::once(header).chain(result.cells()?) {
            let fields = row.into_iter().map(Option::unwrap_or_default).map(|text| {
                let is_formula = !self.verbatim
                    && text.starts_with(['=', '+', '-', '@', '\t', '\r'])
                    && text.len() > 1
                    && text.parse::<f64>().is_err();
                guarded += u64::from(is_formula);
                let text = if is_formula { format!("'{text}") } else { text.into_owned() };
                if to_terminal { visible(&text).into_owned() } else { text }
            });
            out.write_record(fields).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(source) => source,
                other => std::io::Error::other(format!("{other:?}")),
            })?;
        }
        out.flush()?;
        if guarded > 0 {
            note(format_args!(
                "warning: {guarded} values got a leading ' so that a spreadsheet will not run them; --verbatim leaves them as they are"
            ));
        }
        Ok(())
    }
}

/// Whether SQL may have keys for S3 in it, which are neither shown nor saved.
pub fn may_hold_secret(script: &str) -> bool {
    let script = script.to_lowercase();
    ["secret_access_key", "session_token", "credentials"].iter().any(|word| script.contains(word))
}

/// Shows the script's line with a mark under the place, for a syntax error or in a script of several lines.
fn located(error: ApiError, script: &str) -> Failure {
    const CONTEXT_CHARS: usize = 60;
    let is_worth_showing = error.message.starts_with("syntax error") || script.trim().lines().nth(1).is_some();
    let place = error.position.filter(|_| is_worth_showing && !may_hold_secret(script)).and_then(|at| {
        let line = script.lines().nth(at.line as usize - 1)?.replace('\t', " ");
        let skipped = (at.column as usize - 1).saturating_sub(CONTEXT_CHARS);
        let (label, shown) =
            (format!("line {}: ", at.line), line.chars().skip(skipped).take(2 * CONTEXT_CHARS).collect::<String>());
        Some(format!("{label}{shown}\n{}^", " ".repeat(label.len() + at.column as usize - 1 - skipped)))
    });
    Failure::Answered(error, place)
}

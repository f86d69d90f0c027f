//! Writing to the terminal, and the ways in which a command ends badly.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

use comfy_table::{CellAlignment, Table};

use crate::error::Error;
use crate::server::ApiError;

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    Error(Error),
    /// The daemon's own account, with the line of the script that it points at.
    Answered(ApiError, Option<String>),
    /// Whatever read the output, such as `head`, has had enough.
    OutputClosed,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(source: std::io::Error) -> Self {
        if source.kind() == ErrorKind::BrokenPipe {
            Self::OutputClosed
        } else {
            Error::Io { action: "write the output".into(), source }.into()
        }
    }
}

impl Failure {
    pub fn print(&self) {
        let (message, place) = match self {
            Self::Error(error) => (error.to_string(), None),
            Self::Answered(error, place) => (error.message.clone(), place.as_ref()),
            Self::OutputClosed => return,
        };
        note(format_args!("error: {message}{}", place.map(|place| format!("\n{place}")).unwrap_or_default()));
    }
}

/// Text with its control characters spelled out, so that a stored value cannot drive the terminal.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| character.is_control() && character != '\n';
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|character| if is_unsafe(character) { character.escape_default().to_string() } else { character.into() })
        .collect()
}

/// A line on standard output.
pub fn say(line: impl Display) -> Outcome {
    Ok(writeln!(std::io::stdout(), "{}", visible(&line.to_string()))?)
}

/// A line on standard error, where a failure to write has nowhere to be told.
pub fn note(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", visible(&line.to_string()));
}

pub fn say_json(value: &impl serde::Serialize) -> Outcome {
    let mut text = serde_json::to_string(value).map_err(std::io::Error::from)?;
    // JSON must escape only the first 32 control characters. The rest can stand nowhere but in a string.
    if text.contains(char::is_control) {
        let escaped = |character: char| format!("\\u{:04x}", u32::from(character));
        text = text
            .chars()
            .map(|character| if character.is_control() { escaped(character) } else { character.into() })
            .collect();
    }
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

/// A table in the manner of psql. Each heading says whether its column holds numbers.
pub fn table<'a>(
    headings: impl IntoIterator<Item = (&'a str, bool)>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let (mut table, (headings, numeric)) = (Table::new(), headings.into_iter().unzip::<_, _, Vec<_>, Vec<_>>());
    table.load_preset("     ─┼ │          ").set_header(headings.iter().map(|heading| visible(heading)));
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| visible(cell).into_owned()).collect::<Vec<_>>()));
    for (column, _) in table.column_iter_mut().zip(numeric).filter(|(_, numeric)| *numeric) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

/// A paragraph in lines of at most 100 characters, each after `indent`.
pub fn paragraph(text: &str, indent: &str) -> String {
    textwrap::fill(text, textwrap::Options::new(100).initial_indent(indent).subsequent_indent(indent))
}

/// `text` or `json`.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

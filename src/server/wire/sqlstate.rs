//! Errors and warnings as Postgres reports them.

use pgwire::error::ErrorInfo;
use pgwire::messages::PgWireBackendMessage;

use crate::error::{Error, Position};

fn code(error: &Error) -> &'static str {
    match error {
        Error::Syntax { .. } => "42601",
        Error::Unsupported(_) => "0A000",
        Error::Invalid(_) => "42000",
        Error::NotFound { kind: "schema", .. } => "3F000",
        Error::NotFound { kind: "column", .. } | Error::UnknownColumn { .. } => "42703",
        Error::NotFound { kind: "table", .. } => "42P01",
        Error::NotFound { kind: "prepared statement", .. } => "26000",
        Error::NotFound { kind: "portal", .. } => "34000",
        Error::NotFound { .. } => "42704",
        Error::AlreadyExists { kind: "schema", .. } => "42P06",
        Error::AlreadyExists { .. } => "42P07",
        Error::DivisionByZero => "22012",
        Error::Data(_) => "22000",
        Error::Missing(_) => "23502",
        Error::Duplicate(_) => "23505",
        Error::BadRow(_) => "22P04",
        Error::File { .. } => "58P01",
        Error::Conflict(_) => "40001",
        Error::Aborted => "25P02",
        Error::ReadOnly(_) => "25006",
        Error::Limit(_) => "54000",
        Error::Denied(_) => "42501",
        Error::Cancelled | Error::TimedOut { .. } => "57014",
        Error::Damaged(_) => "XX001",
        Error::InUse(_) | Error::Unavailable(_) => "53000",
        Error::Io { .. } => "58030",
        Error::Internal(_) => "XX000",
    }
}

/// `script` is what a syntax error's place refers to.
pub fn error_response(error: &Error, script: &str) -> PgWireBackendMessage {
    let mut info = ErrorInfo::new("ERROR".into(), code(error).into(), error.to_string().replace('\0', r"\0"));
    if let Error::Syntax { at: Position { line, column }, .. } = error {
        let before: usize =
            script.split_inclusive('\n').take(*line as usize - 1).map(|line| line.chars().count()).sum();
        info.position = Some((before + *column as usize).to_string());
    }
    PgWireBackendMessage::ErrorResponse(info.into())
}

pub fn idle_too_long() -> PgWireBackendMessage {
    let message = "the transaction was unused for longer than [limits] idle, and is rolled back";
    PgWireBackendMessage::ErrorResponse(ErrorInfo::new("FATAL".into(), "25P03".into(), message.into()).into())
}

pub fn notice(warning: &str) -> PgWireBackendMessage {
    PgWireBackendMessage::NoticeResponse(
        ErrorInfo::new("WARNING".into(), "01000".into(), warning.replace('\0', r"\0")).into(),
    )
}

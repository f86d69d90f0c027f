//! The one error type. Each message says what failed, where, and what to do.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use arrow::error::ArrowError;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong in skewd.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// SQL that does not parse.
    #[error("syntax error at line {}, column {}: {message}", at.line, at.column)]
    Syntax {
        /// What was expected.
        message: String,
        /// Where in the script.
        at: Position,
    },
    /// A clause or option that skewd refuses rather than ignores.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A request that is well formed but cannot be carried out.
    #[error("{0}")]
    Invalid(String),
    /// A name that stands for nothing.
    #[error("{kind} {name} does not exist")]
    NotFound {
        /// `table`, `schema` and so on.
        kind: &'static str,
        /// The name as SQL spells it.
        name: String,
    },
    /// A name in a query that none of its tables has.
    #[error("column {name} does not exist{}", hint.iter().map(|hint| format!("; {hint}")).collect::<String>())]
    UnknownColumn {
        /// As the query wrote it.
        name: String,
        /// What may have been meant.
        hint: Option<String>,
    },
    /// A name that is taken.
    #[error("{kind} {name} already exists")]
    AlreadyExists {
        /// `table`, `schema` and so on.
        kind: &'static str,
        /// The name as SQL spells it.
        name: String,
    },
    /// A value that a column or an operator cannot take.
    #[error("{0}")]
    Data(String),
    /// A quotient or a remainder by zero.
    #[error("division by zero")]
    DivisionByZero,
    /// No value for the NOT NULL column of this name.
    #[error("column {0}: there is no value, and the column is NOT NULL")]
    Missing(String),
    /// A statement in a transaction that has already failed.
    #[error("an earlier statement of this transaction failed; end it with ROLLBACK")]
    Aborted,
    /// A statement, by its tag, that would write after BEGIN READ ONLY.
    #[error("{0} cannot run in a READ ONLY transaction")]
    ReadOnly(&'static str),
    /// A statement that ran for longer than its session allows.
    #[error("the statement ran past {setting}, {} ms", limit.as_millis())]
    TimedOut {
        /// What allows it.
        setting: &'static str,
        /// How long.
        limit: std::time::Duration,
    },
    /// A row that a unique index or a SET table already has.
    #[error("{0}")]
    Duplicate(String),
    /// A row of a file that cannot be loaded.
    #[error("{0}")]
    BadRow(Box<BadRow>),
    /// A user's file that cannot be read or written as a whole.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// The cause, and the option that settles it if there is one.
        problem: String,
    },
    /// Another transaction changed the same thing first.
    #[error("{0} was changed by another transaction; run the statement again")]
    Conflict(String),
    /// Input past a stated limit.
    #[error("{0}")]
    Limit(String),
    /// A path outside `file_roots`, or a missing token.
    #[error("{0}")]
    Denied(String),
    /// The statement was stopped on request.
    #[error("the statement was cancelled")]
    Cancelled,
    /// Stored bytes that fail their checks.
    #[error("the store is damaged: {0}; restore the data folder from a copy")]
    Damaged(String),
    /// Another process has the data folder open.
    #[error("{} is in use by another skewd; stop it, or use another --data-dir", .0.display())]
    InUse(PathBuf),
    /// The store cannot be opened or written just now.
    #[error("{0}")]
    Unavailable(String),
    /// An operating system call that failed.
    #[error("cannot {action}: {source}")]
    Io {
        /// What was being done, and to what.
        action: String,
        /// The system's reason.
        source: io::Error,
    },
    /// A fault in skewd itself.
    #[error("internal error: {0}; please report it with the statement that caused it")]
    Internal(String),
}

impl Error {
    /// Whether the request is at fault, rather than the daemon or its machine.
    pub fn is_users_mistake(&self) -> bool {
        !matches!(self, Self::Damaged(_) | Self::Unavailable(_) | Self::Io { .. } | Self::Internal(_))
    }

    /// For `map_err`: an I/O error met while doing `action` to one of skewd's own files.
    pub(crate) fn io(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action: format!("{action} {}", path.display()), source }
    }

    pub(crate) fn of_panic(panic: Box<dyn std::any::Any + Send>) -> Self {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::Internal(message.unwrap_or("a panic").into())
    }

    /// A problem with a user's file.
    pub(crate) fn file(path: &Path, problem: impl fmt::Display) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }
}

/// A library's error, then what caused it, and so on.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).dedup().join(": ")
}

impl From<&ArrowError> for Error {
    fn from(error: &ArrowError) -> Self {
        match error {
            ArrowError::DivideByZero => Self::DivisionByZero,
            ArrowError::ArithmeticOverflow(message) => {
                Self::Data(format!("numeric overflow ({message}); cast to a wider type"))
            }
            ArrowError::CastError(message)
            | ArrowError::ParseError(message)
            | ArrowError::ComputeError(message)
            | ArrowError::InvalidArgumentError(message) => Self::Data(message.clone()),
            ArrowError::NotYetImplemented(what) => Self::Unsupported(what.clone()),
            ArrowError::IoError(message, _) => Self::Unavailable(format!("cannot use a temporary file: {message}")),
            other => Self::Internal(other.to_string()),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::from(&error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        if error.is_cancelled() { Self::Cancelled } else { Self::Internal(error.to_string()) }
    }
}

/// A place in a script, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Position {
    /// The line.
    pub line: u64,
    /// The character within the line.
    pub column: u64,
}

/// Where a file holds a bad row, and why it is bad.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadRow {
    /// The file's path.
    pub file: String,
    /// The line on which the row starts, or its number in a file that has no lines.
    pub line: u64,
    /// Whether `line` counts lines rather than rows.
    pub in_lines: bool,
    /// The column at fault, unless the whole row is.
    pub column: Option<String>,
    /// The start of the row's text.
    pub raw_line: String,
    /// The start of the field's text.
    pub raw_field: String,
    /// What is wrong.
    pub reason: String,
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.in_lines { "line" } else { "row" };
        write!(f, "{}, {unit} {}", self.file, self.line)?;
        if let Some(column) = &self.column {
            write!(f, ", column {column}")?;
        }
        write!(f, ": {}", self.reason)
    }
}

/// Returns early with [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Invalid(format!($($message)*)).into())
    };
}
pub(crate) use invalid;

/// Returns early with [`Error::Unsupported`]. The argument names the clause.
macro_rules! unsupported {
    ($($clause:tt)*) => {
        return Err($crate::error::Error::Unsupported(format!($($clause)*)).into())
    };
}
pub(crate) use unsupported;

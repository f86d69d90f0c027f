//! Carries errors into DataFusion and back out.

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;

use crate::error::Error;

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match cause(&error) {
            DataFusionError::External(inner) => {
                inner.downcast_ref().map_or_else(|| Self::Data(plain(inner)), duplicate)
            }
            DataFusionError::ArrowError(inner, _) => Self::from(&**inner),
            DataFusionError::SchemaError(inner, _) => schema_error(inner),
            DataFusionError::SQL(inner, _) => Self::Invalid(plain(inner)),
            DataFusionError::Plan(message) if let Some(rest) = message.strip_prefix("Invalid function '") => {
                Self::NotFound { kind: "function", name: rest.split('\'').next().unwrap_or_default().into() }
            }
            // The rest of the message spells out our macros.
            DataFusionError::Plan(message)
                if let Some((start, _)) = message.split_once(" must appear in the GROUP BY clause")
                    && let Some((_, column)) = start.split_once("column \"") =>
            {
                let column = plain(&column.trim_end_matches('"'));
                Self::Invalid(format!("column {column} must be in the GROUP BY, or inside an aggregate"))
            }
            DataFusionError::Plan(message) if message.starts_with("null_aware") => {
                Self::Unsupported("NOT IN with a correlated subquery (write NOT EXISTS)".into())
            }
            DataFusionError::NotImplemented(what)
                if ["<subquery>", "undecorrelated", "OuterReferenceColumn"].iter().any(|part| what.contains(part)) =>
            {
                Self::Unsupported("a subquery of this form (write it as a join)".into())
            }
            DataFusionError::NotImplemented(what) => Self::Unsupported(format!("this SQL ({})", plain(what))),
            DataFusionError::Plan(message) | DataFusionError::Configuration(message) => Self::Invalid(plain(message)),
            DataFusionError::Execution(message) => Self::Data(plain(message)),
            DataFusionError::ResourcesExhausted(_) => Self::Limit(
                "the statement needs more memory than is left under [limits] memory; raise it, or read less".into(),
            ),
            DataFusionError::IoError(source) => io_error("use a temporary file", source),
            // DataFusion also reports arguments of the wrong type this way.
            DataFusionError::Internal(message) => Self::Invalid(plain(message)),
            other => Self::Internal(other.to_string()),
        }
    }
}

/// An error of the optimiser's, on a plan with a correlated subquery. Its names and types have been checked by then,
/// so a complaint about those is about the join that the optimiser made.
pub(super) fn of_correlation(error: DataFusionError) -> Error {
    match cause(&error) {
        DataFusionError::SchemaError(..) | DataFusionError::Plan(_) => refused_correlation(),
        _ => error.into(),
    }
}

fn refused_correlation() -> Error {
    Error::Unsupported("a correlated subquery of this form (write it as a join)".into())
}

fn cause(error: &DataFusionError) -> &DataFusionError {
    let wrapped = match error {
        DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => Some(&**inner),
        DataFusionError::Shared(inner) => Some(&**inner),
        DataFusionError::Collection(all) => all.first(),
        DataFusionError::External(inner) => inner.downcast_ref(),
        DataFusionError::ArrowError(inner, _) if let ArrowError::ExternalError(inner) = &**inner => {
            inner.downcast_ref()
        }
        _ => None,
    };
    wrapped.map_or(error, cause)
}

/// Without our marks, or the advice to file a bug that DataFusion adds to some mistakes of the user's.
fn plain(message: &impl ToString) -> String {
    let message = message.to_string().replace('\u{1f}', "");
    let kept = message.split("\nThis issue was likely caused").next().unwrap_or_default();
    crate::types::excerpt(kept.trim(), 1000)
}

fn schema_error(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound { field, .. }
            if field.relation.as_ref().is_some_and(|table| table.table() == crate::sql::COUNTED_MARK) =>
        {
            refused_correlation()
        }
        SchemaError::FieldNotFound { field, valid_fields } => {
            let distance = |other: &&datafusion::common::Column| strsim::damerau_levenshtein(&other.name, &field.name);
            let near = valid_fields
                .iter()
                .min_by_key(distance)
                .filter(|other| (1..=field.name.len() / 3).contains(&distance(other)));
            Error::UnknownColumn {
                name: field.flat_name(),
                hint: near.map(|near| format!("did you mean {}?", near.name)),
            }
        }
        SchemaError::AmbiguousReference { field } => {
            Error::Invalid(format!("column {} is ambiguous; qualify it with its table, or rename one", field.name))
        }
        other => Error::Invalid(plain(other)),
    }
}

fn io_error(action: &str, source: &std::io::Error) -> Error {
    Error::Io { action: action.into(), source: std::io::Error::new(source.kind(), source.to_string()) }
}

/// DataFusion shares an error among partitions, so it can only be copied out.
fn duplicate(error: &Error) -> Error {
    match error {
        Error::Syntax { message, at } => Error::Syntax { message: message.clone(), at: *at },
        Error::NotFound { kind, name } => Error::NotFound { kind, name: name.clone() },
        Error::UnknownColumn { name, hint } => Error::UnknownColumn { name: name.clone(), hint: hint.clone() },
        Error::Unsupported(what) => Error::Unsupported(what.clone()),
        Error::Data(message) => Error::Data(message.clone()),
        Error::BadRow(row) => Error::BadRow(row.clone()),
        Error::Limit(message) => Error::Limit(message.clone()),
        Error::Damaged(what) => Error::Damaged(what.clone()),
        Error::Unavailable(message) => Error::Unavailable(message.clone()),
        Error::Io { action, source } => io_error(action, source),
        Error::Internal(message) => Error::Internal(message.clone()),
        Error::Cancelled => Error::Cancelled,
        Error::DivisionByZero => Error::DivisionByZero,
        Error::Missing(column) => Error::Missing(column.clone()),
        other => Error::Invalid(other.to_string()),
    }
}

//! Text to statements. One grammar takes Redshift's, Hive's and Teradata's clauses; the dialect settles conflicts.

mod cursor;
mod ddl_text;
mod dialect;
mod grammar;
mod parse;
mod query;
mod script;
mod settings;
mod statement;
mod tokens;

pub use sqlparser::ast;

pub use self::ddl_text::{TableText, type_text};
pub use self::dialect::Dialect;
pub use self::parse::{column_type_of, no_parameters, parse, parse_columns, parse_query, split_list};
pub use self::query::{
    CAST_MARK, CLAUSES_MARK, COUNTED_MARK, Clauses, Groups, LATERAL_MARK, Pick, Plain, Query, ROW_ID_MARK,
    SAMPLE_ID_MARK, SUM_INPUT_MARK, SUM_OUTPUT_MARK, Sample, SampleSize, TableSample, Top, Work, display_name,
};
pub use self::script::{Script, Source};
pub use self::settings::{FetchConversion, REDUCERS_MAX, SampleMethod, Settings};
pub use self::statement::*;
pub use self::tokens::NESTING_MAX;

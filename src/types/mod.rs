//! Column types, and how their values are read from text, converted and printed.

mod assign;
mod column_type;
mod date_pattern;
mod dates;
mod name;
mod numbers;
mod parse;
mod postgres;
mod render;
mod simd;
mod text_layout;
mod value;

pub use assign::{as_text, assign, check_not_null, fold_case, round_for};
pub use column_type::{Column, ColumnType, DECIMAL_DIGITS_MAX, schema_of, type_name};
pub use date_pattern::strftime_pattern;
pub use dates::{DateFormat, parse_datetime, read_date};
pub use name::{DATABASE, DEFAULT_SCHEMA, TableName, quote_identifier, quote_literal};
pub use numbers::{DecimalMark, counted, grouped, ungroup};
pub use parse::{Reject, Spelling, excerpt, json_cell, parse_column};
pub use postgres::{PG_EPOCH_DAYS, PG_EPOCH_MICROS, PG_TYPES, PgType, postgres_array};
pub use render::Renderer;
pub use simd::{append_mapped, extremes, mapped, prefetch, prefetch_value, valid_extremes, vectorized};
pub use text_layout::TextLayout;
pub use value::{Value, integers};

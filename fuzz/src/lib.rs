//! What the fuzzer does with its input. Any input may be refused, but none may panic or give an invalid array.
//!
//! skewd's lower layers are included by path: they are private, and this way DataFusion need not be built.

#![allow(dead_code, unused_imports, reason = "the layers above use the rest")]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/ingest/mod.rs"]
mod ingest;
#[path = "../../src/store/page/mod.rs"]
mod page;
#[path = "../../src/placement/mod.rs"]
mod placement;
#[path = "../../src/sql/mod.rs"]
mod sql;
#[path = "../../src/types/mod.rs"]
mod types;

use std::sync::{Arc, LazyLock};

use arrow::array::Array;
use arrow::buffer::Buffer;
use futures::TryStreamExt;
use tokio::runtime::{Builder, Runtime};

use self::ingest::{Dataset, Header, InputFile, ReadOptions};
use self::page::{PAGE_ROWS, Rows};
use self::sql::{Dialect, Script};
use self::types::Column;

static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let columns = "a boolean, b tinyint, c smallint, d int, e bigint, f real, g double, h decimal(9,2), i decimal(38,6), \
        j varchar(9), k date, l time, m timestamptz, n array<double>, o map<string,int>, p struct<x:array<string>>";
    sql::parse_columns(columns).unwrap()
});

fn cores() -> usize {
    1
}

/// A script, in each dialect.
pub fn statement(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    for dialect in [Dialect::Redshift, Dialect::Hive, Dialect::Teradata] {
        let mut script = Script::new(text);
        while let Some(source) = script.next(dialect) {
            let _ = sql::parse(source, dialect, sql::NESTING_MAX, &mut |_| Ok("'given'".into()));
        }
    }
}

/// A byte that picks the options, then a file.
pub fn delimited(input: &[u8]) {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().build().unwrap());
    // Parquet and the compressions are other people's parsers.
    let [choice, bytes @ ..] = input else { return };
    if [&b"PAR1"[..], b"BZh", b"\x1f\x8b", b"\x28\xb5"].iter().any(|signature| bytes.starts_with(signature)) {
        return;
    }
    let has = |bit: u8| choice >> bit & 1 == 1;
    let given = ReadOptions {
        delimiter: Some(b','),
        quote: has(1).then_some(b'"'),
        escape: has(2).then_some(b'\\'),
        c_escapes: has(3),
        skip_lines: has(4).into(),
        fill_short_rows: has(5),
        trim_end: has(6),
        ..ReadOptions::default()
    };
    let header = if has(1) { Header::Present } else { Header::Expected };
    let options = if has(0) { given } else { ReadOptions { header, ..ReadOptions::detect() } };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let dataset = Dataset::new(vec![InputFile::spooled(file.path()).unwrap()], options, Arc::default());
    let loaded: error::Result<Vec<_>> = RUNTIME.block_on(async {
        if has(0) {
            let columns = COLUMNS.iter().cycle().skip(bytes.len()).take(2).cloned().collect();
            return dataset.read(dataset.target(columns, None)).try_collect().await;
        }
        let survey = dataset.survey().await?;
        dataset.read(dataset.target(dataset.columns(&survey)?, Some(&survey))).try_collect().await
    });
    assert!(!matches!(loaded, Err(error::Error::Internal(_))), "{:?}", loaded.err());
    for loaded in loaded.unwrap_or_default() {
        loaded.batch.columns().iter().for_each(|values| values.to_data().validate_full().unwrap());
    }
}

/// A type, a count of rows and one of those rows, then a page.
pub fn page(input: &[u8]) {
    let [kind, low, high, picked, page @ ..] = input else { return };
    let data_type = COLUMNS[usize::from(*kind) % COLUMNS.len()].column_type.arrow();
    let (count, page) = (usize::from(u16::from_le_bytes([*low, *high])) % PAGE_ROWS + 1, Buffer::from_slice_ref(page));
    let row = usize::from(*picked) * count / 256;
    let _ = page::prefetch_rows(&page, &data_type, count, &[row as u32]);
    let [all, one] = [Rows::All, Rows::At(&[row as u32])].map(|rows| page::decode(&page, &data_type, count, rows).ok());
    all.iter().chain(&one).for_each(|values| values.to_data().validate_full().unwrap());
    assert!(all.is_none_or(|all| all.len() == count) && one.is_none_or(|one| one.len() == 1));
}

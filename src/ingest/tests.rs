use std::io::Write;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::chunks::last_record_end;
use super::delimited::{Splitter, Syntax};
use super::*;
use crate::types::{DecimalMark, Renderer};

/// The table that `skewd load` would make of a file, as `name type, …` and then a line for each row; or the error.
fn read(bytes: impl AsRef<[u8]>, adjust: impl FnOnce(&mut ReadOptions)) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    let files = vec![InputFile::spooled(file.path()).unwrap()];
    let mut options = ReadOptions::detect();
    adjust(&mut options);
    let dataset = Dataset::new(files, options, Arc::default());
    let table = async {
        let survey = dataset.survey().await?;
        let columns = dataset.columns(&survey)?;
        let mut lines = vec![columns.iter().map(|column| format!("{} {}", column.name, column.column_type)).join(", ")];
        for Loaded { batch, rejected, .. } in
            dataset.read(dataset.target(columns, Some(&survey))).try_collect::<Vec<_>>().await?
        {
            let renderers = batch.columns().iter().map(|values| Renderer::new(values).unwrap()).collect_vec();
            let row = |row| renderers.iter().map(|values| values.text(row).unwrap_or("NULL".into())).join("|");
            lines.extend((0..batch.num_rows()).map(row).chain(rejected.iter().map(ToString::to_string)));
        }
        Ok(lines.join("\n"))
    };
    let table: Result<String> = tokio::runtime::Runtime::new().unwrap().block_on(table);
    table.unwrap_or_else(|error| error.to_string()).replace(file.path().to_str().unwrap(), "FILE")
}

fn detected(bytes: impl AsRef<[u8]>) -> String {
    read(bytes, |_| ())
}

#[test]
fn everyday_spellings_give_the_same_table() {
    let clean = "id,city,day\n7,Köln,2024-01-31\n8,,2024-02-01\n";
    let wanted = "id bigint, city text, day date\n7|Köln|2024-01-31\n8|NULL|2024-02-01";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    for bytes in [gzip.finish().unwrap(), zstd::encode_all(clean.as_bytes(), 1).unwrap(), utf16] {
        assert_eq!(detected(bytes), wanted);
    }
    for text in [
        clean,
        "\u{feff}ID,City,Day\r\n7,Köln,2024-01-31\r\n,,\r\n8,,2024-02-01",
        "id,city,day\r7,Köln,2024-01-31\r8,,2024-02-01\r",
        "sep=;\nid;city;day\n7;Köln;31.01.2024\n8;;01.02.2024\n",
        "Cities, by id\n\nid\tcity\tday\n7\tKöln\t31/01/2024\n\n8\t\t01/02/2024\n",
        "Cities,,\n,,\nid,city,day\n7,Köln,1/31/2024\n8,,2/1/2024\n",
        "id|city|day|\n7|Köln|31-Jan-2024|\n8||1-Feb-2024|\n",
        "id, city, day\n7, Köln, \"Jan 31, 2024\"\n8, , \"Feb 1, 2024\"\n",
        "\"id\",\"city\",\"day\"\n\"7\",\"Köln\",\"2024-01-31\"\n\"8\",\"\",\"2024-02-01\"\n",
        "{\"id\":7,\"city\":\"K\\u00f6ln\",\"day\":\"2024-01-31\"}\n\n{\"day\":\"2024-02-01\",\"ID\":8}\n",
    ] {
        assert_eq!(detected(text), wanted, "{text}");
    }
}

#[test]
fn no_row_is_lost_to_a_stray_quote_a_null_or_a_short_header() {
    let stray = detected("a,b\n1,x\n2,\"y\n3,z\n4,\"q\"\n");
    assert!(stray.starts_with("a bigint, b text\n1|x\n3|z\n4|q\nFILE") && stray.contains("line 3"), "{stray}");
    assert_eq!(detected("code,x\n12E3,1e5\n4E10,2e-1\n"), "code text, x double precision\n12E3|100000.0\n4E10|0.2");
    assert_eq!(detected("k\n1\n\"\"\n\n2\n"), "k bigint\n1\nNULL\n2");
    assert!(detected("name,city\nann,rome,it\nbob,oslo,no\n").contains("the header has 2 fields and most rows have 3"));
    assert!(detected("{\"id\":1}\n{\"id\":1,\"ID\":2}\n").contains("occurs twice"));
    assert!(detected("[{\"a\":1},{\"a\":2}]").contains("a line of its own"));
}

#[test]
fn typed_values_are_neither_rounded_nor_cut() {
    use crate::types::ColumnType::*;
    use arrow::array::{ArrayRef, Date32Array, Float64Array};
    let rejected = |values: ArrayRef, to| {
        let mut rejects = Vec::new();
        typed::convert(&values, &Column::new("c", to), &Default::default(), &mut rejects).unwrap();
        rejects.iter().map(|reject| reject.row).collect_vec()
    };
    assert_eq!(rejected(Arc::new(Float64Array::from(vec![2.0, 1.7])), Integer), [1]);
    assert_eq!(rejected(Arc::new(Date32Array::from(vec![i32::MAX, 0])), Date), [0]);
    let decimal = |precision, scale| Decimal { precision, scale };
    assert_eq!(typed::holding_both(decimal(4, 1), decimal(8, 4)), decimal(38, 4));
    assert_eq!(typed::holding_both(Date, Timestamp), Timestamp);
    assert_eq!(typed::holding_both(Integer, Double), Double);
}

#[test]
fn an_ambiguous_file_names_the_flag_that_settles_it() {
    let (dates, commas, latin) = ("a,d\nx,01/02/2024\n", "a;n\nx;1,5\ny;2\n", b"a,b\nx,y\nK\xf6ln,z\n");
    assert!(
        detected(dates).starts_with("FILE: line 2, column d: \"01/02/2024\" could have its day or its month first")
    );
    assert!(read(dates, |options| options.spelling.date = "dmy".parse().unwrap()).ends_with("x|2024-02-01"));
    assert!(detected(commas).contains("--decimal-mark"));
    assert!(read(commas, |options| options.spelling.decimal_mark = Some(DecimalMark::Comma)).ends_with("x|1.5\ny|2.0"));
    assert!(detected(latin).starts_with("FILE: line 3 is not UTF-8 text; name its encoding with --encoding"));
    assert!(read(latin, |options| options.encoding = parse_encoding("latin1").ok()).ends_with("Köln|z"));
    assert!(detected("7,Köln\n8,Oslo\n").contains("--no-header"));
}

#[test]
fn inference_changes_no_value_even_on_the_last_line() {
    for (last, column_type) in [
        ("02134", "text"),
        ("+4930123", "text"),
        ("12345678901234567890", "numeric(38,0)"),
        ("1.25", "numeric(18,2)"),
        ("0.30000000000000004", "double precision"),
        ("0.1234567890123456789012", "numeric(38,22)"),
    ] {
        let table = detected(format!("v\n{}{last}\n", "90210\n".repeat(200_000)));
        assert_eq!(table.lines().next().unwrap(), format!("v {column_type}"));
        assert_eq!(table.lines().last().unwrap(), last);
    }
}

#[test]
fn a_bad_row_is_placed_by_its_line_past_quoted_breaks_and_chunks() {
    let table = detected(format!("a,b\n{}x,y,z\n", "\"two\nlines\",\"say \"\"hi\"\"\"\n".repeat(60_000)));
    assert!(table.starts_with("a text, b text\ntwo\nlines|say \"hi\"\n"));
    assert!(table.ends_with("FILE, line 120002: the row has 3 fields, not 2; check the delimiter and the quoting"));
}

#[test]
fn chunks_end_only_where_the_splitter_ends_a_record() {
    let options = ReadOptions::default();
    for seed in 0..3000 {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(seed);
        let text: String =
            (0..40).map(|_| *['a', ' ', ',', ',', '"', '"', '\\', '\n', '\r'].choose(rng).unwrap()).collect();
        let (quote, escape) = (rng.random_bool(0.8).then_some(b'"'), rng.random_bool(0.5).then_some(b'\\'));
        let syntax = Syntax { delimiter: b',', quote, escape, padded: false };
        let (mut splitter, mut ends) = (Splitter::new(&text, syntax, &options), Vec::new());
        while !splitter.is_done() {
            splitter.record();
            ends.push(splitter.at);
        }
        let cut = rng.random_range(0..40);
        match last_record_end(&text.as_bytes()[..cut], &syntax) {
            Some(end) => assert!(ends.contains(&end), "{text:?} cut at {cut} by {syntax:?}"),
            None => assert!(ends[0] >= cut, "{text:?} cut at {cut} by {syntax:?}"),
        }
    }
}

#[tokio::test]
async fn a_row_of_totals_or_units_is_pointed_out() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "id,name,price\n,,EUR\n1,a,1.50\n2,7,2.50\nTotal,b,4.00\n").unwrap();
    let dataset = Dataset::new(vec![InputFile::spooled(file.path()).unwrap()], ReadOptions::detect(), Arc::default());
    let strays = dataset.survey().await.unwrap().strays().join("\n").replace(file.path().to_str().unwrap(), "FILE");
    let causes = strays.lines().filter_map(|line| line.split(';').next()).collect_vec();
    assert_eq!(
        causes,
        [
            r#"column id is text because of "Total" (FILE, line 5)"#,
            r#"column price is text because of "EUR" (FILE, line 2)"#
        ]
    );
}

#[tokio::test]
async fn a_glob_gives_each_file_once_and_none_from_hidden_folders() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.csv", "b/c.csv", "b/d.csv/e.csv", "_temporary/f.csv", "b/_raw/g.csv"] {
        let file = folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).and_then(|()| std::fs::write(file, "1")).unwrap();
    }
    let all = "a.csv c.csv e.csv";
    for (glob, wanted) in
        [("**", all), ("**/*", all), ("**/*.csv", all), ("*/*.csv", "c.csv e.csv"), ("*/_raw/*", "g.csv")]
    {
        let found =
            FileAccess::default().find(folder.path().join(glob).to_str().unwrap(), false, &S3Login::default()).await;
        let names =
            found.unwrap().iter().map(|file| file.path.file_name().unwrap().display().to_string()).sorted().join(" ");
        assert_eq!(names, wanted, "{glob}");
    }
}

#[test]
fn a_first_line_longer_than_a_chunk_is_read_like_any_other() {
    let long = "x".repeat(3 << 20);
    assert!(detected(format!("{{\"a\":\"{long}\"}}\n{{\"a\":\"y\"}}\n")) == format!("a text\n{long}\ny"));
    assert_eq!(read(format!("{long}\na,b\n1,2\n"), |options| options.skip_lines = 1), "a bigint, b bigint\n1|2");
}

#[tokio::test]
async fn file_roots_hold_against_parents_and_links() {
    let folder = tempfile::tempdir().unwrap();
    let [root, secret, data] = ["root", "secret", "root/data"].map(|name| folder.path().join(name));
    std::fs::create_dir_all(&data).unwrap();
    std::fs::write(&secret, "x").unwrap();
    std::os::unix::fs::symlink(&secret, root.join("link")).unwrap();
    std::os::unix::fs::symlink(folder.path().join("unborn"), root.join("dangling")).unwrap();
    let access = FileAccess::new(std::slice::from_ref(&root), &data).unwrap();
    for name in ["../secret", "link", "dangling", "new/../../secret", "data/HEAD", "l*"] {
        let found = access.find(root.join(name).to_str().unwrap(), false, &S3Login::default()).await;
        assert!(matches!(found, Err(crate::error::Error::Denied(_))), "{name}");
    }
    assert!(FileAccess::new(&[], &data).unwrap().resolve(root.join("new/../data/x").to_str().unwrap()).is_err());
    assert!(access.resolve(root.join("new/file").to_str().unwrap()).is_ok());
}

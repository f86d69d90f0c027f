//! Flips bits, zeroes sectors, and cuts short or removes the files of a data folder.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::model::is_long;
use crate::support::{Daemon, QUIET, files_under, skewd};

const TABLES: usize = 4;
const SECTOR_BYTES: usize = 512;
const SEGMENT_BYTES: usize = 16 << 20;

/// A data folder, with what its tables answer.
struct Original {
    files: Vec<(PathBuf, Vec<u8>)>,
    answers: Vec<String>,
}

fn query(table: usize) -> String {
    format!("SELECT count(*), sum(k), max(note) FROM t{table}")
}

impl Original {
    fn new(rows: usize, ending: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut daemon = Daemon::start(home.path(), QUIET);
        for table in 0..TABLES {
            let rows = format!("SELECT i * i AS k, md5(i::text) AS note FROM generate_series({table}, {rows}) AS g(i)");
            daemon.sql(&format!("CREATE TABLE t{table} (k bigint, note text ENCODE RAW) DISTKEY (k)"));
            daemon.sql(&format!("INSERT INTO t{table} {rows}; DELETE FROM t{table} WHERE k % 7 = 0"));
        }
        let answers = (0..TABLES).map(|table| daemon.rows(&query(table)).concat().join(",")).collect();
        daemon.signal(ending);
        daemon.process.wait().unwrap();
        let folder = home.path().join("skewd-data");
        let read = |file: PathBuf| (file.strip_prefix(&folder).unwrap().to_owned(), fs::read(&file).unwrap());
        Self { files: files_under(&folder).into_iter().sorted().map(read).collect(), answers }
    }

    fn copy(&self) -> tempfile::TempDir {
        let home = tempfile::tempdir().unwrap();
        for (name, bytes) in &self.files {
            let path = home.path().join("skewd-data").join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
        }
        home
    }

    /// The tables that do not answer. Those that do must be right, and `verify` must name the others.
    fn lost_tables(&self, home: &Path, context: &str) -> Vec<usize> {
        let (status, named, message) = skewd(home, &["verify"]);
        assert!(status == 0 || status == 1 && message.contains("damaged"), "{context}: {status} {message}");
        assert!(!message.contains("panicked"), "{context}: {message}");
        let is_named = |table: &usize| named.contains(&format!("t{table}: ")) || status == 1 && named.is_empty();
        let (lost, whole): (Vec<_>, Vec<_>) = (0..TABLES).partition(is_named);
        for &table in lost.iter().take(1) {
            let (status, _, message) = skewd(home, &["sql", "-c", &query(table)]);
            assert!(status == 1 && message.contains("damaged"), "{context}: {status} {message}");
        }
        if !whole.is_empty() {
            let script = whole.iter().map(|&table| query(table)).join(";");
            let (_, found, message) = skewd(home, &["sql", "--format", "csv", "-c", &script]);
            let wanted = whole.iter().map(|&table| &self.answers[table]);
            assert!(found.lines().skip(1).step_by(2).eq(wanted), "{context}: {found} {message}");
        }
        lost
    }
}

#[test]
fn damage_is_harmless_or_reported_and_opening_does_not_add_to_it() {
    let sizes = if is_long() { vec![20_000, 250_000] } else { vec![8000] };
    let originals = itertools::iproduct!(sizes, ["-TERM", "-KILL"]).map(|(rows, ending)| Original::new(rows, ending));
    let (originals, mut outcomes) = (originals.collect_vec(), [0; 3]);
    for seed in 0..if is_long() { 1000 } else { 16 } {
        let (rng, original) = (&mut Pcg64::seed_from_u64(seed), &originals[seed as usize % originals.len()]);
        let weight = |(name, bytes): &(PathBuf, Vec<u8>)| if name.ends_with("db") { 16 } else { bytes.len().min(1) };
        let (name, bytes) = original.files.choose_weighted(rng, weight).unwrap();
        let filled =
            bytes.chunks(SECTOR_BYTES).rposition(|sector| *sector != [0; SECTOR_BYTES][..sector.len()]).unwrap();
        let mut at = rng.random_range(0..bytes.len().min((filled + 1) * SECTOR_BYTES));
        // The start of a segment and the end of the log matter far beyond their size.
        match rng.random_range(0..8) {
            0 => at = at / SEGMENT_BYTES * SEGMENT_BYTES + at % 24,
            1 => at = (filled * SECTOR_BYTES).saturating_sub(at % 4000),
            _ => {}
        }
        let (home, sector) = (original.copy(), at / SECTOR_BYTES * SECTOR_BYTES);
        let path = home.path().join("skewd-data").join(name);
        let open = || File::options().write(true).create(true).truncate(false).open(&path).unwrap();
        let (kind, span, done) = match rng.random_range(0..8) {
            0 => ("removal", 0..bytes.len(), fs::remove_file(&path)),
            1 => ("cut", at..bytes.len(), open().set_len(at as u64)),
            2..4 => {
                let span = sector..bytes.len().min(sector + SECTOR_BYTES);
                ("zeros", span.clone(), open().write_all_at(&vec![0; span.len()], sector as u64))
            }
            _ => ("flip", at..at + 1, open().write_all_at(&[bytes[at] ^ 1 << rng.random_range(0..8)], at as u64)),
        };
        let context = done.map(|()| format!("seed {seed}: {kind} at {at} of {}", name.display())).unwrap();
        let lost = original.lost_tables(home.path(), &context);
        outcomes[lost.len().min(1) + lost.len() / TABLES] += 1;
        if !lost.is_empty() {
            open().write_all_at(&bytes[span.clone()], span.start as u64).unwrap();
            assert!(original.lost_tables(home.path(), &context).is_empty(), "{context}, once it was undone");
        }
    }
    println!("harmless, cost some tables, refused: {outcomes:?}");
    assert!(outcomes[1] > 0 && outcomes[2] > 0);
}

#[test]
fn after_a_clean_shutdown_a_bad_page_costs_only_its_neighbours() {
    let original = Original::new(30_000, "-TERM");
    let (home, (name, bytes)) =
        (original.copy(), original.files.iter().find(|(name, _)| name.ends_with("db")).unwrap());
    // The MD5 of "0", which only the first table has.
    let file = File::options().write(true).open(home.path().join("skewd-data").join(name)).unwrap();
    for at in memchr::memmem::find_iter(bytes, "cfcd208495d565ef66e7dff9f98764da") {
        file.write_all_at(b"C", at as u64).unwrap();
    }
    assert_eq!(original.lost_tables(home.path(), "a bad page"), [0]);
    let (status, _, message) =
        skewd(home.path(), &["sql", "-c", "DROP TABLE t0; CREATE TABLE copied AS SELECT * FROM t1"]);
    assert_eq!(status, 0, "{message}");
    assert_eq!(skewd(home.path(), &["verify"]).0, 0);
}

#[test]
fn a_snapshot_that_sled_left_unfinished_is_passed_over() {
    let original = Original::new(10, "-KILL");
    let home = original.copy();
    fs::write(home.path().join("skewd-data/generation-0/snap.000000000000FFFF.generating"), "half").unwrap();
    assert!(original.lost_tables(home.path(), "a draft").is_empty());
}

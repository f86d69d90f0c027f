//! The commands, with no daemon.

use serde_json::Value;

use crate::daemon::SKEWED;
use crate::support::skewd;

#[test]
fn load_makes_a_table_then_appends_by_name_and_a_bad_file_leaves_nothing() {
    let home = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| skewd(home.path(), arguments);
    for (name, text) in [
        ("it's.csv", "Id;Day\n1;31/01/2024\n2;01/02/2024\n"),
        ("more.tsv", "day\tid\n2024-03-01\t3\n"),
        ("bad.csv", "id,day\n4,\nfive,\n"),
    ] {
        std::fs::write(home.path().join(name), text).unwrap();
    }
    assert!(run(&["load", "Days", "it's.csv", "--distkey", "id", "--sortkey", "day"]).1.starts_with("Loaded 2 rows"));
    assert_eq!(run(&["load", "days", "*.tsv"]).0, 0);
    let (status, _, message) = run(&["load", "days", "bad.csv"]);
    assert!(status == 1 && message.ends_with("bad.csv, line 3, column id: \"five\" is not an integer\n"), "{message}");
    assert!(run(&["load", "days", "more.tsv", "--distkey", "day"]).2.contains("already exists with another layout"));
    assert!(run(&["load", "other", "more.tsv", "--distkey", "nope"]).2.contains("column nope of other does not exist"));
    let (_, rows, _) = run(&["sql", "-c", "SELECT * FROM days ORDER BY id; SHOW TABLES", "--format", "csv"]);
    assert_eq!(rows, "id,day\n1,2024-01-31\n2,2024-02-01\n3,2024-03-01\ntab_name\ndays\n");
}

#[test]
fn a_script_stops_at_its_first_error_and_points_at_it() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("script.sql"), "\u{feff}SELECT 1 AS one;\r\nSELECT 1 +* 2;\r\nSELECT 3;").unwrap();
    let (status, output, message) = skewd(home.path(), &["sql", "-f", "script.sql"]);
    assert_eq!((status, output.as_str()), (1, " one\n─────\n   1\n(1 row)\n"));
    assert!(message.ends_with("\nline 2: SELECT 1 +* 2;\n                  ^\n"), "{message}");
    assert_eq!(skewd(home.path(), &["sql", "--dialect", "mysql"]).0, 2);
}

#[test]
fn values_stay_text_on_a_terminal_and_in_a_spreadsheet() {
    let home = tempfile::tempdir().unwrap();
    let run = |options: &[&str]| {
        skewd(home.path(), &[&["sql", "-c", "SELECT '=1+1' AS a, -5 AS b, chr(27) || '[2J' AS c"], options].concat()).1
    };
    assert!(run(&[]).contains(r"\u{1b}[2J") && !run(&["-x"]).contains('\u{1b}'));
    assert!(run(&["--format", "csv"]).starts_with("a,b,c\n'=1+1,-5,"));
    assert!(run(&["--format", "csv", "--verbatim"]).starts_with("a,b,c\n=1+1,-5,"));
}

#[test]
fn the_report_shows_bars_and_a_fix_that_runs() {
    let home = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| skewd(home.path(), arguments);
    assert!(run(&["report"]).2.contains("there are no tables here"));
    run(&["sql", "-c", SKEWED]);
    let (_, report, _) = run(&["report", "lines"]);
    assert!(
        report.contains(&format!("slice 0 │{} 3  75.0%", "█".repeat(40))) && report.contains("skew_rows 3.00"),
        "{report}"
    );
    assert_eq!(run(&["sql", "-c", report.lines().find(|line| line.starts_with("  ALTER")).unwrap()]).0, 0);
    assert_eq!(run(&["backup", "copy"]).0, 0);
    let tables: Value = serde_json::from_str(&run(&["report", "--format", "json", "--data-dir", "copy"]).1).unwrap();
    assert_eq!(tables[0]["slice_rows"], serde_json::json!([2, 2]));
    assert_eq!(run(&["verify", "--data-dir", "copy"]).1, "Checked 4 pages of 1 table: all are whole.\n");
}

#[test]
fn the_demo_and_the_bench_leave_nothing_behind() {
    let home = tempfile::tempdir().unwrap();
    let (status, output, message) = skewd(home.path(), &["demo", "--once"]);
    assert!(
        status == 0 && output.contains("Critical: The key (line_number)") && output.contains("SAMPLE 10 by scan"),
        "{output}{message}"
    );
    let report: Value =
        serde_json::from_str(&skewd(home.path(), &["bench", "--rows", "20000", "--format", "json"]).1).unwrap();
    let scanned = |case: &str| {
        report["measurements"].as_array().unwrap().iter().find(|timed| timed["case"] == case).unwrap()["rows_scanned"]
            .clone()
    };
    assert_eq!(["top", "sample", "sample_scan", "limit_fetch", "limit_job"].map(scanned), [10, 10, 20_000, 10, 10]);
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn every_case_gives_its_answer_and_a_saved_run_is_compared() {
    let home = tempfile::tempdir().unwrap();
    let bench = |flags: &str| skewd(home.path(), &[&["bench"], &*flags.split(' ').collect::<Vec<_>>()].concat());
    let (status, out, error) = bench("--all --rows 3000 --skew 40 --cold --save all.json");
    assert_eq!(status, 0, "{error}");
    assert!(skewd::lab::CASES.iter().all(|case| out.contains(case.name)) && out.contains("co-located join"), "{out}");
    let mut saved: serde_json::Value =
        serde_json::from_slice(&std::fs::read(home.path().join("all.json")).unwrap()).unwrap();
    for (seconds, status) in [(1e3, 0), (1e-9, 1)] {
        saved["measurements"][0]["p50_interval_seconds"] = serde_json::json!([seconds, seconds]);
        let baseline = saved.to_string();
        std::fs::write(home.path().join("all.json"), &baseline).unwrap();
        assert_eq!(bench("--case top --rows 3000 --skew 40 --cold --compare all.json --save all.json").0, status);
        let is_kept = std::fs::read_to_string(home.path().join("all.json")).unwrap() == baseline;
        assert_eq!(is_kept, status == 1);
    }
    for (flags, fault) in [("--compare all.json", "made with --skew 40"), ("--save none/all.json", "none")] {
        let (status, out, error) = bench(flags);
        assert!(status == 1 && out.is_empty() && error.contains(fault), "{error}");
    }
    skewd(home.path(), &["sql", "-c", "CREATE TABLE mine AS SELECT 'x' AS word FROM generate_series(1, 1234)"]);
    assert!(bench("--table mine --case sample").1.contains("1,234"));
    assert!(bench("--table mine --case order_by").2.contains("runs only on scratch tables"));
}

#[test]
fn a_later_load_is_not_rounded_to_fit() {
    let home = tempfile::tempdir().unwrap();
    let load = |amount: &str| {
        std::fs::write(home.path().join("in.csv"), format!("amount\n{amount}\n")).unwrap();
        skewd(home.path(), &["load", "prices", "in.csv"])
    };
    assert_eq!([load("4.25").0, load("4.2500").0, load("425e-2").0], [0; 3]);
    assert!(load("4.256").2.contains("has more places than"), "{:?}", load("4.256"));
}

//! The short ways to an answer give what the long way does.

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::Database;

const COLUMNS: [&str; 7] = ["id", "few", "price", "ratio", "day", "note", "code"];

fn database(rows: u64) -> Database {
    let database = Database::new();
    database.run(&format!(
        "CREATE TABLE t (id bigint, few int, price decimal(30, 2), ratio float, day date, note text, code char(3))
         DISTKEY (id) SORTKEY (day);
         INSERT INTO t SELECT i, nullif(i % 5, 0), (i * 7919 % 10007 - 5000) * CASE WHEN i % 999 = 0 THEN 1e22::decimal(23) ELSE 1 END,
             nullif(i * 31 % 1000, 7) / 8.0, DATE '2020-01-01' + (i % 400)::int, 'a shared beginning ' || nullif(i * i % 5003, 4), i % 50
         FROM generate_series(1, {rows}) AS g(i);
         DELETE FROM t WHERE id % 11 = 0"
    ));
    database
}

fn order(rng: &mut Pcg64) -> String {
    let count = rng.random_range(1..3);
    let keys = COLUMNS.sample(rng, count).filter(|key| **key != "id").collect_vec();
    let direction = |key| format!("{key} {}", ["", "DESC", "NULLS FIRST", "DESC NULLS LAST"].choose(rng).unwrap());
    keys.into_iter().map(direction).chain(["id".into()]).join(", ")
}

#[test]
fn a_sample_of_many_columns_keeps_each_in_its_place() {
    let database = Database::new();
    let columns = (0..90).map(|at| format!("i + {at} AS c{at}")).collect::<Vec<_>>().join(", ");
    database.run(&format!("CREATE TABLE t DISTSTYLE EVEN AS SELECT {columns} FROM generate_series(1, 200) AS g(i)"));
    let rows = database.run("SELECT * FROM t SAMPLE 60").rows;
    let counts_up = |row: &Vec<String>| {
        row.iter().zip(row[0].parse::<u32>().unwrap()..).all(|(cell, due)| *cell == due.to_string())
    };
    assert!(rows.len() == 60 && rows.iter().all(|row| row.len() == 90 && counts_up(row)));
}

#[test]
fn a_plain_query_answers_as_it_does_through_the_planner() {
    let database = database(20_000);
    let conditions = [
        "true",
        "few = 2",
        "few IS NULL OR price > 10.5",
        "day BETWEEN '2020-03-01' AND DATE '2020-03-05'",
        "NOT ratio <= 100",
        "few IN (1, '3') AND id % 2 = 1",
        "code = '7 '",
        "note > 'a shared beginning 4'",
        "id / 0 = 1",
        "few + 1",
        "nothing = 1",
    ];
    for seed in 0..150 {
        let (rng, rows) = (&mut Pcg64::seed_from_u64(seed), [1, 10, 3000][seed as usize % 3]);
        let shown = if rng.random() { "*".into() } else { COLUMNS.sample(rng, 3).join(", ") };
        let condition = if rng.random() { format!("WHERE {}", conditions.choose(rng).unwrap()) } else { String::new() };
        let pick = [format!("LIMIT {rows}"), format!("SAMPLE {rows}"), format!("ORDER BY {} LIMIT {rows}", order(rng))];
        let (pick, dialect) = (pick.choose(rng).unwrap(), ["redshift", "hive", "teradata"].choose(rng).unwrap());
        // An alias is enough to send a query through the planner.
        let [short, long] = ["", "t"].map(|alias| {
            let query = format!(
                "SET dialect = {dialect}; SET sample_seed = {seed}; SELECT {shown} FROM t {alias} {condition} {pick}"
            );
            let answer = database.try_run(&query).map_err(|error| error.to_string())?;
            Ok::<_, String>((answer.columns, answer.rows, answer.stats.fetch_task, answer.warnings))
        });
        assert!(short == long, "{dialect}: SELECT {shown} FROM t {condition} {pick}");
    }
}

#[test]
fn a_small_grouping_answers_as_it_does_through_the_planner() {
    let database = database(20_000);
    let items = [
        "count(*)",
        "sum(id)",
        "avg(few)",
        "sum(few * 2) / count(ratio)",
        "min(day)",
        "max(code)",
        "sum(note)",
        "max(price) - 1",
        "count(DISTINCT few)",
        "id",
        "1 + 1",
        "sum(sum(id))",
        "sum(id * 922337203685477)",
        "-min(ratio)",
    ];
    for seed in 0..120 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let keys = ["few", "code", "day, few", "note"].choose(rng).unwrap();
        let [one, other] = items.sample_array(rng).unwrap();
        let (day, limit) = (rng.random_range(1..29), ["", "LIMIT 3"].choose(rng).unwrap());
        let dialect = ["redshift", "hive", "teradata"].choose(rng).unwrap();
        let query = |alias| {
            format!(
            "SET dialect = {dialect}; SELECT {one} AS a, {keys}, {other} FROM t {alias} WHERE day {} '2020-01-{day:02}'
             GROUP BY {keys} ORDER BY a DESC, {keys} {limit}", ["=", "<"][seed as usize % 2]
        )
        };
        let [short, long] =
            ["", "t"].map(|alias| database.try_run(&query(alias)).map(|answer| (answer.columns, answer.rows)).ok());
        assert_eq!(short, long, "{}", query(""));
    }
}

#[test]
fn a_sort_in_ranges_gives_the_order_that_a_window_does() {
    let database = database(90_000);
    for seed in 0..12 {
        let keys = order(&mut Pcg64::seed_from_u64(seed));
        let places = format!("SELECT id, row_number() OVER (ORDER BY {keys}) AS place FROM t");
        let wanted = database.run(&places).rows.into_iter().sorted_by_cached_key(|row| row[1].parse::<u64>().unwrap());
        let found = database.run(&format!("SELECT id FROM t ORDER BY {keys}")).rows;
        assert!(found.iter().map(|row| &row[0]).eq(&wanted.map(|mut row| row.swap_remove(0)).collect_vec()), "{keys}");
    }
}

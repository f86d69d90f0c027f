//! No layout, hash, slice count, fetch mode or VACUUM changes any answer. DataFusion's in-memory table is the judge.

use std::sync::Arc;

use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::{Database, RUNTIME, text_rows};

const COLUMNS: &str = "(id bigint, k int, v bigint, s varchar(20), d decimal(9,2), f double precision)";
const LAYOUTS: [&str; 12] = [
    "",
    "DISTSTYLE EVEN",
    "DISTSTYLE ALL SORTKEY (s)",
    "DISTKEY (k)",
    "DISTKEY (k) SORTKEY (v)",
    "DISTKEY (v) SORTKEY (f, k)",
    "DISTKEY (k) WITH (slices = 3)",
    "DISTKEY (k, s) SORTKEY (d) WITH (slices = 64)",
    "DISTKEY (s) INTERLEAVED SORTKEY (k, v)",
    "DISTKEY (k) SORTKEY (s, k) WITH (hash = 'hive1')",
    "DISTKEY (v) WITH (hash = 'spark')",
    "CLUSTERED BY (k) SORTED BY (v) INTO 8 BUCKETS",
];

/// The same tables in both systems.
struct Twins {
    skewd: Database,
    judge: SessionContext,
    rng: Pcg64,
    next_id: u64,
    log: Vec<String>,
}

impl Twins {
    fn new(skewd: &Database, seed: u64) -> Self {
        let (judge, rng) = (SessionContext::new(), Pcg64::seed_from_u64(seed));
        Self { skewd: skewd.another_session(), judge, rng, next_id: 0, log: Vec::new() }
    }

    fn create(&mut self, table: &str, rows: u64) {
        let (layout, rows) = (self.pick(&LAYOUTS), self.new_rows(rows));
        self.judged(&format!("CREATE TABLE {table} {COLUMNS}"));
        let create = format!("DROP TABLE IF EXISTS {table}; CREATE TABLE {table} {COLUMNS} {layout}");
        self.change(format!("{create}; INSERT INTO {table} {rows}"), table, &rows);
    }

    fn compare(&mut self, query: &str, seed: u64) {
        let mode = self.pick(&["none", "minimal", "more"]);
        let mut found = self.skewd.run(&format!("SET hive.fetch.task.conversion = {mode}; {query}")).rows;
        let mut wanted = text_rows(&self.judged(query));
        if !query.contains("ORDER BY") {
            [&mut found, &mut wanted].into_iter().for_each(|rows| rows.sort());
        }
        assert!(found == wanted, "seed {seed}: {query}\nafter:\n{}", self.log.iter().format("\n"));
    }

    fn judged(&self, query: &str) -> Vec<arrow::array::RecordBatch> {
        RUNTIME.block_on(async { self.judge.sql(query).await.unwrap().collect().await.unwrap() })
    }

    /// Runs a statement in skewd, and makes the judge's table the rows of `effect`.
    fn change(&mut self, statement: String, table: &str, effect: &str) {
        self.skewd.run(&statement);
        self.log.push(statement);
        let rows = self.judged(effect);
        let schema = self.judge.deregister_table(table).unwrap().unwrap().schema();
        let cast = |batch: &arrow::array::RecordBatch| {
            let columns = batch
                .columns()
                .iter()
                .zip(schema.fields())
                .map(|(values, field)| arrow::compute::cast(values, field.data_type()).unwrap());
            arrow::array::RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()
        };
        self.judge
            .register_table(
                table,
                Arc::new(MemTable::try_new(schema.clone(), vec![rows.iter().map(cast).collect()]).unwrap()),
            )
            .unwrap();
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    fn new_rows(&mut self, count: u64) -> String {
        let [a, b, c] = [(); 3].map(|()| self.rng.random_range(3..1000));
        self.next_id += count;
        format!(
            "SELECT i AS id, CAST(nullif(i * {a} % 13, 12) AS int) AS k, nullif(i * {b} % 2003 - 1000, 7) AS v,
                    CASE i * {c} % 7 WHEN 0 THEN NULL WHEN 1 THEN '' ELSE 'é' || CAST(i * {b} % 11 AS text) END AS s,
                    CAST(i * {c} % 997 AS decimal(9,2)) AS d, CAST(nullif(i * {a} % 101, 3) AS double precision) AS f
             FROM generate_series({}, {}) AS g(i)",
            self.next_id - count + 1,
            self.next_id
        )
    }

    fn condition(&mut self) -> String {
        let (n, key) = (self.rng.random_range(-1100..1100), self.rng.random_range(0..13));
        self.pick(&[
            format!("a.v < {n}"),
            format!("a.v = {n}"),
            format!("a.k = {key}"),
            format!("a.k = {key} AND a.s = 'é3'"),
            format!("a.k IN ({key}, 1, 2, 3, 4) AND a.v >= {n}"),
            format!("(a.k = {key} OR a.k IS NULL)"),
            format!("a.k <> {key} AND a.s IS NOT NULL"),
            "a.s LIKE 'é1%'".into(),
            "a.s > 'é5'".into(),
            "1 = 0".into(),
            format!("a.v BETWEEN {n} AND {}", n + 40),
            format!("a.d <= {key} OR a.f > 99"),
            format!("a.k IN (SELECT k FROM b WHERE v = {n})"),
            "NOT EXISTS (SELECT 1 FROM b WHERE b.v = a.v)".into(),
        ])
    }

    fn random_change(&mut self) {
        let (table, condition, count) = (self.pick(&["a", "b"]), self.condition(), self.pick(&[1, 5, 300]));
        let others = format!("SELECT * FROM a WHERE id NOT IN (SELECT id FROM a WHERE {condition})");
        match self.rng.random_range(0..8) {
            0 => self.change(format!("DELETE FROM a WHERE {condition}"), "a", &others),
            1 => {
                let effect =
                    format!("{others} UNION ALL SELECT id, CAST(k + 1 AS int), -v, s, d, f FROM a WHERE {condition}");
                self.change(format!("UPDATE a SET k = k + 1, v = -v WHERE {condition}"), "a", &effect);
            }
            2 | 3 => {
                let statement = self.pick(&[
                    "VACUUM a TO 100 PERCENT",
                    "VACUUM SORT ONLY a TO 100 PERCENT",
                    "VACUUM DELETE ONLY a TO 100 PERCENT",
                    "ALTER TABLE a ALTER DISTKEY k",
                ]);
                self.change(statement.into(), "a", "SELECT * FROM a");
            }
            _ => {
                let rows = self.new_rows(count);
                self.change(
                    format!("INSERT INTO {table} {rows}"),
                    table,
                    &format!("SELECT * FROM {table} UNION ALL {rows}"),
                );
            }
        }
    }

    fn random_query(&mut self) -> String {
        let (condition, join) = (self.condition(), self.pick(&["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]));
        let on =
            self.pick(&["a.k = b.k AND b.v < -900", "a.v = b.v", "a.k = b.v", "a.k = b.k AND a.s = b.s AND a.d = b.d"]);
        let order = format!(
            "{} {} NULLS {}",
            self.pick(&["v", "s", "f", "d", "k"]),
            self.pick(&["ASC", "DESC"]),
            self.pick(&["FIRST", "LAST"])
        );
        let (column, limit) = (order.split(' ').next().unwrap().to_owned(), self.pick(&[1, 7, 400]));
        self.pick(&[
            format!("SELECT * FROM a WHERE {condition}"),
            format!("SELECT {column} FROM a WHERE {condition} ORDER BY {order} LIMIT {limit}"),
            format!("SELECT * FROM a ORDER BY {order}, id LIMIT {limit} OFFSET 2"),
            format!("SELECT k, s, count(*), sum(v), min(d) FROM a WHERE {condition} GROUP BY k, s"),
            format!("SELECT a.k, count(*), count(b.id), sum(b.v) FROM a {join} b ON {on} GROUP BY a.k"),
            format!("SELECT b.v, count(*) FROM a {join} b ON {on} JOIN b c ON c.v = b.v AND c.k = 1 GROUP BY b.v"),
            "SELECT count(*) FROM a WHERE v NOT IN (SELECT v FROM b WHERE k = 1)".into(),
        ])
    }

    /// Several joins of tables whose columns all have the same names.
    fn random_chain(&mut self) -> String {
        const SOURCES: [&str; 8] = [
            "a",
            "a",
            "b",
            "(SELECT * FROM b WHERE k = 1)",
            "(SELECT v AS id, id AS v FROM a)",
            "(SELECT id, v FROM a UNION ALL SELECT v, id FROM b)",
            "(SELECT * FROM a ORDER BY v, id LIMIT 2000)",
            "(SELECT min(id) AS id, v FROM a GROUP BY v)",
        ];
        let (tables, mut from) = (self.rng.random_range(2..5), format!("{} t0", self.pick(&SOURCES)));
        let column = |twins: &mut Self, tables: std::ops::Range<usize>| {
            format!("t{}.{}", twins.rng.random_range(tables), twins.pick(&["id", "v"]))
        };
        for table in 1..tables {
            let join = self.pick(&["JOIN", "JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
            let (source, equals) = (self.pick(&SOURCES), self.pick(&["=", "=", "=", "IS NOT DISTINCT FROM"]));
            let (earlier, own) = (column(self, 0..table), column(self, table..table + 1));
            from += &format!(" {join} {source} t{table} ON {earlier} {equals} {own}");
        }
        let (source, tested, other) = (self.pick(&SOURCES), column(self, 0..tables), column(self, 0..tables));
        let condition = self.pick(&[
            "true".into(),
            format!("{tested} + 1 < {other}"),
            format!("{tested} IN (SELECT v FROM {source} s)"),
            format!("{tested} NOT IN (SELECT v FROM b WHERE k = 2)"),
            format!("EXISTS (SELECT 1 FROM {source} s WHERE s.v = {tested} AND s.id <> {other})"),
            format!("NOT EXISTS (SELECT 1 FROM {source} s WHERE s.id = {tested})"),
            format!("{other} < 0 OR EXISTS (SELECT 1 FROM {source} s WHERE s.id = {tested})"),
        ]);
        let sums = (0..tables).map(|table| format!("sum(t{table}.id), sum(t{table}.v)")).join(", ");
        format!("SELECT count(*), {sums} FROM {from} WHERE {condition}")
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SKEWD_TEST_SEEDS").map_or(24, |count| count.parse().unwrap())
}

#[test]
fn no_layout_changes_an_answer() {
    let skewd = Database::new();
    for seed in seeds() {
        let mut twins = Twins::new(&skewd, seed);
        // Some tables are large enough to have several pages on a slice, and to run in several groups of slices.
        twins.create("a", if seed % 6 == 0 { 70_000 } else { 500 });
        twins.create("b", 400);
        for _ in 0..5 {
            twins.random_change();
            for _ in 0..3 {
                let query = twins.random_query();
                twins.compare(&query, seed);
            }
        }
    }
}

#[test]
fn a_joins_keys_filter_only_the_column_that_they_are_matched_with() {
    let skewd = Database::new();
    for seed in seeds() {
        let mut twins = Twins::new(&skewd, seed);
        twins.create("a", 3000);
        twins.next_id = 0;
        twins.create("b", 400);
        for _ in 0..6 {
            let query = twins.random_chain();
            twins.compare(&query, seed);
        }
    }
}

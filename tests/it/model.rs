//! Random statements, and what the tables must hold after each.

use std::collections::BTreeMap;
use std::path::Path;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

/// A query's rows, as text.
pub type Rows = Vec<Vec<String>>;

/// Whether to run the long versions of the fault tests, as `tests/long` does.
pub fn is_long() -> bool {
    std::env::var_os("SKEWD_TEST_LONG").is_some()
}

/// The tables of one schema.
#[derive(Debug, Clone)]
pub struct Model {
    schema: String,
    tables: BTreeMap<&'static str, Table>,
}

#[derive(Debug, Clone, Default)]
struct Table {
    /// `k` and `v`.
    rows: Vec<(i64, i64)>,
    has_extra: bool,
}

impl Model {
    pub fn new(schema: &str) -> Self {
        Self { schema: schema.into(), tables: BTreeMap::new() }
    }

    /// A script that commits once, and the tables after it. It loads up to `rows_max` rows, from `folder` at times.
    pub fn step(&self, rng: &mut Pcg64, folder: &Path, rows_max: i64) -> (String, Self) {
        let mut next = self.clone();
        if rng.random_bool(0.75) {
            return (next.change(rng, folder, rows_max), next);
        }
        let changes: Vec<String> = (0..3).map(|_| next.change(rng, folder, rows_max)).collect();
        let (ending, after) = if rng.random_bool(0.8) { ("COMMIT", next) } else { ("ROLLBACK", self.clone()) };
        (format!("BEGIN; {}; {ending}", changes.join("; ")), after)
    }

    fn change(&mut self, rng: &mut Pcg64, folder: &Path, rows_max: i64) -> String {
        let own = *["a", "b"].choose(rng).unwrap();
        let name = format!("{}.{own}", self.schema);
        let Some(table) = self.tables.get_mut(own) else {
            self.tables.insert(own, Table::default());
            let layout =
                ["DISTKEY (k) SORTKEY (v)", "DISTSTYLE EVEN", "SORTKEY (k)", "DISTKEY (v)"].choose(rng).unwrap();
            return format!("CREATE TABLE {name} (k bigint, v bigint, note text) {layout}");
        };
        let (first, factor, divisor) = (rng.random_range(0..9999), rng.random_range(1..9999), rng.random_range(2..5));
        let last = first + (rng.random::<f64>().powi(4) * rows_max as f64) as i64;
        let mut add = |last: i64| table.rows.extend((first..=last).map(|k| (k, k * factor % 1009)));
        match rng.random_range(0..16) {
            0..3 => {
                add(last);
                let rows = format!(
                    "SELECT i, i * {factor} % 1009, md5(i::text) FROM generate_series({first}, {last}) AS g(i)"
                );
                format!("INSERT INTO {name} (k, v, note) {rows}")
            }
            3..5 => {
                add(first);
                format!("INSERT INTO {name} (k, v) VALUES ({first}, {})", first * factor % 1009)
            }
            5..7 => {
                add(last);
                let file = folder.join(format!("{}-{:x}.csv", self.schema, rng.random::<u64>()));
                let lines: String = (first..=last).map(|k| format!("{k},{}\n", k * factor % 1009)).collect();
                std::fs::write(&file, lines).unwrap();
                format!("COPY {name} (k, v) FROM '{}' CSV", file.display())
            }
            7..9 => {
                table.rows.retain(|(k, _)| k % divisor != 0);
                format!("DELETE FROM {name} WHERE k % {divisor} = 0")
            }
            9..11 => {
                table.rows.iter_mut().filter(|(k, _)| k % divisor == 1).for_each(|(_, v)| *v += factor);
                format!("UPDATE {name} SET v = v + {factor} WHERE k % {divisor} = 1")
            }
            11 => format!("VACUUM {name} TO 100 PERCENT"),
            12 => {
                let change = ["DISTSTYLE EVEN", "DISTKEY k", "SORTKEY (v, k)", "DISTSTYLE ALL"].choose(rng).unwrap();
                format!("ALTER TABLE {name} ALTER {change}")
            }
            13 => {
                table.has_extra ^= true;
                format!("ALTER TABLE {name} {}", if table.has_extra { "ADD extra int DEFAULT 7" } else { "DROP extra" })
            }
            14 => {
                table.rows.clear();
                format!("TRUNCATE {name}")
            }
            _ => {
                self.tables.remove(own);
                format!("DROP TABLE {name}")
            }
        }
    }

    /// For each table its name, its count of columns, and sums that any lost or changed row would alter.
    pub fn expected(&self) -> Rows {
        let describe = |(name, table): (&&str, &Table)| {
            let sum = |term: fn(i64, i64) -> i64| table.rows.iter().map(|&(k, v)| term(k, v)).sum::<i64>();
            let figures = [3 + i64::from(table.has_extra), sum(|_, _| 1), sum(|k, _| k), sum(|k, v| (k + 1) * v)];
            [name.to_string()].into_iter().chain(figures.map(|figure| figure.to_string())).collect()
        };
        self.tables.iter().map(describe).collect()
    }

    /// The same, as `query` finds it.
    pub fn found(&self, mut query: impl FnMut(&str) -> Rows) -> Rows {
        let mut tables = query(&format!(
            "SELECT table_name, count(*) FROM information_schema.columns WHERE table_schema = '{}' GROUP BY 1 ORDER BY 1",
            self.schema
        ));
        for table in &mut tables {
            let sums = "count(v), coalesce(sum(k), 0), coalesce(sum((k + 1) * v), 0)";
            table.extend(query(&format!("SELECT {sums} FROM {}.{}", self.schema, table[0])).concat());
        }
        tables
    }
}

"""`skewd advise --source`, against a real PostgreSQL and, in Redshift's place, a second skewd."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import check_sources
from check_sources import MIXED, PASSWORD, QUARTERS, QUIET, quoted, source
from harness import Daemon

Done = subprocess.CompletedProcess[str]

COLUMNS = "id bigint, customer int, region varchar(10), day date, amount numeric(10, 2)"
ROWS = """
    SELECT i, CASE WHEN i % 10 < 4 THEN 7 WHEN i % 10 < 6 THEN NULL ELSE i % 997 END,
        CASE i % 3 WHEN 0 THEN 'north' WHEN 1 THEN 'south' ELSE 'öst' END, DATE '2024-01-01' + CAST(i % 366 AS int),
        i % 1201 * 0.25
    FROM generate_series(1, 4000) g(i)"""
EXAMPLE = "are an example"


def candidate(table: Any, *columns: str) -> Any:
    [found] = [key for key in table["candidates"] if key["columns"] == list(columns)]
    return found


def figures(table: Any) -> Any:
    """Bytes are left out: a source gives only the mean size of a row."""
    names = "slice_rows", "distinct", "null_share", "hot_keys", "verdict", "cause"
    keys = {", ".join(key["columns"]): {name: key[name] for name in names} for key in table["candidates"]}
    return json.loads(json.dumps(keys), parse_float=lambda text: round(float(text), 9))


class Asking(unittest.TestCase):
    maxDiff = 3000

    def configure(self, url: str, kind: str, password: str) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="skewd-advice-")))
        (self.home / "config.toml").write_text(source("db", url, kind))
        self.env = {"WATCHED_PASSWORD": password}

    def run_advise(self, *arguments: str) -> Done:
        command = [os.environ["SKEWD"], "advise", *arguments]
        return subprocess.run(command, cwd=self.home, env=self.env, capture_output=True, text=True, timeout=600)

    def only(self, *arguments: str) -> Any:
        done = self.run_advise("--format", "json", *arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        [table] = json.loads(done.stdout)["tables"]
        return table

    def advice(self, table: str, *options: str) -> Any:
        return self.only("--source", "db", "--table", table, *options)

    def refusal(self, table: str, *options: str) -> str:
        done = self.run_advise("--source", "db", "--table", table, *options)
        self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
        return done.stderr


class Postgres(check_sources.WithPostgres, Asking):
    def setUp(self) -> None:
        super().setUp()
        self.configure(self.url, "postgres", PASSWORD)

    def create(self, table: str, columns: str, key: str, rows: str, bounds: list[tuple[int, int]] = QUARTERS) -> None:
        self.db.execute(f"CREATE TABLE {quoted(table)} ({columns}) PARTITION BY HASH ({key})")
        # Last first, so that the order of the slices cannot come from the catalog's.
        for modulus, remainder in reversed(bounds):
            bound = f"FOR VALUES WITH (MODULUS {modulus}, REMAINDER {remainder})"
            self.db.execute(f"CREATE TABLE {quoted(f'{table}_{remainder}')} PARTITION OF {quoted(table)} {bound}")
        self.db.execute(f"INSERT INTO {quoted(table)} {rows}; ANALYZE {quoted(table)}")

    def assert_predicts(self, key: Any, table: str, bounds: list[tuple[int, int]] = QUARTERS) -> None:
        self.assertEqual(key["slice_rows"], list(self.counts(table, bounds).values()))

    def test_the_declared_key_gives_the_count_of_each_partition(self) -> None:
        twelfths = [(12, remainder) for remainder in range(12)]
        for at, key in enumerate(["id", "customer", "region", "day", "region, id"]):
            with self.subTest(key):
                self.create(f"t{at}", COLUMNS, key, ROWS, twelfths)
                table = self.advice(f"t{at}")
                self.assertEqual((table["rows"], table["slices"], table["hash"]), (4000, 12, "postgres"))
                [declared] = [each for each in table["candidates"] if each["declared"]]
                self.assertEqual(declared["columns"], key.split(", "))
                self.assert_predicts(declared, f"t{at}", twelfths)

    def test_a_table_that_was_never_analysed_keeps_its_key_and_slices(self) -> None:
        self.db.execute(check_sources.partitioned("fresh", check_sources.SKEWED))
        key = candidate(self.advice("fresh"), "k")
        self.assertTrue(key["declared"])
        self.assert_predicts(key, "fresh")

    def test_each_type_of_key_is_exact_or_called_an_example(self) -> None:
        self.db.execute("CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad'); CREATE DOMAIN code AS int")
        self.db.execute("ALTER DATABASE watched SET TimeZone = 'Asia/Kolkata'")
        self.db.execute("ALTER DATABASE watched SET DateStyle = 'SQL, DMY'")
        moment = "TIMESTAMP '1999-12-25' + i * INTERVAL '1 hour 0.25 seconds'"
        exact = {
            "smallint": "i - 250",
            "bigint": "(i - 250) * 10000000000",
            "text": r"CASE i % 9 WHEN 0 THEN '' WHEN 1 THEN '\N' WHEN 2 THEN NULL ELSE ' é' || i || ' ' END",
            "char(12)": "'c' || i",
            "code": "i",
        }
        others = {
            "boolean": "i % 3 = 0",
            "timestamp": moment,
            "timestamptz": moment,
            "date": "CASE WHEN i = 1 THEN DATE 'infinity' ELSE DATE '2024-01-01' + i END",
            "real": "i / 7.0",
            "double precision": "i / 7.0",
            "numeric(10, 2)": "i / 4.0",
            "numeric(60, 2)": "i * 1e50",
            "numeric": "i / 7.0",
            "uuid": "md5(i::text)",
            "mood": "(ARRAY['sad', 'ok', 'glad'])[1 + i % 3]",
            "bytea": "int4send(i)",
            "time": "TIME '00:00' + i * INTERVAL '1 second'",
            "interval": "i * INTERVAL '1 hour'",
            "inet": "INET '10.0.0.0' + i",
        }
        for at, (kind, value) in enumerate((exact | others).items()):
            with self.subTest(kind):
                self.create(f"t{at}", f"k {kind}", "k", f"SELECT ({value})::{kind} FROM generate_series(1, 500) g(i)")
                table = self.advice(f"t{at}")
                key, distinct = candidate(table, "k"), self.count(f"(SELECT DISTINCT k FROM t{at} WHERE k = k) AS keys")
                self.assertEqual((key["declared"], sum(key["slice_rows"]), key["distinct"]), (True, 500, distinct))
                if kind in exact or EXAMPLE not in " ".join(table["warnings"]):
                    self.assert_predicts(key, f"t{at}")

    def test_it_agrees_with_the_same_rows_as_a_file(self) -> None:
        columns = COLUMNS.replace("numeric(10, 2)", "int")
        self.create("orders", columns, "customer", ROWS)
        with self.db.cursor().copy("COPY (SELECT * FROM orders ORDER BY id) TO STDOUT (FORMAT csv, HEADER)") as copy:
            (self.home / "orders.csv").write_bytes(b"".join(copy))
        (self.home / "orders.sql").write_text(f"CREATE TABLE orders ({columns}) DISTKEY (customer)")
        file = ["orders.csv", "--ddl", "orders.sql", "--hash", "postgres", "--slices", "4"]
        for options in [], ["--key", "customer, day", "--key", "id % 5"], ["--where", "region <> 'öst'"]:
            with self.subTest(options):
                self.assertEqual(figures(self.advice("orders", *options)), figures(self.only(*file, *options)))

    def test_hot_keys_and_nulls_are_named(self) -> None:
        self.create("orders", COLUMNS, "customer", ROWS)
        table = self.advice("orders")
        key = candidate(table, "customer")
        self.assertEqual((key["verdict"], key["null_share"]), ("unsafe", 0.2))
        self.assertEqual([(hot["value"], round(hot["share"], 2)) for hot in key["hot_keys"]], [("7", 0.4), (None, 0.2)])
        self.assertEqual(candidate(table, "id")["verdict"], "safe")
        done = self.run_advise("--source", "db", "--table", "orders", "--check")
        self.assertEqual(done.returncode, 1)
        self.assertIn("unsafe key: (customer)", done.stderr)

    def test_another_key_predicts_the_table_that_has_it(self) -> None:
        self.create("orders", COLUMNS, "customer", ROWS)
        self.create("paired", COLUMNS, "customer, day", f"{ROWS} WHERE i > 1000")
        self.create("computed", COLUMNS, "(id % 50)", f"{ROWS} WHERE i > 1000")
        table = self.advice("orders", "--key", "customer, day", "--key", "id % 50", "--where", "id > 1000")
        self.assertEqual(table["rows"], 3000)
        self.assert_predicts(candidate(table, "customer", "day"), "paired")
        self.assert_predicts(candidate(table, "id % 50"), "computed")

    def test_the_condition_is_in_the_sql_of_the_database(self) -> None:
        rows = "SELECT i, jsonb_build_object('n', i % 4), '{}', ARRAY[i] FROM generate_series(1, 400) g(i)"
        self.create("docs", "id int, body jsonb, raw json, tags int[]", "id", rows)
        table = self.advice("docs", "--where", """body @> '{"n": 1}'""")
        self.assertEqual((table["rows"], list(figures(table))), (100, ["id"]))
        self.assertIn("body (jsonb), raw (json), tags (ARRAY)", " ".join(table["warnings"]))
        self.assertIn("nonesuch", self.refusal("docs", "--where", "nonesuch = 1"))

    def test_capitals_and_reserved_words(self) -> None:
        columns = '"UserId" int, "order" int, "select" text, "Odd ""one""" int, "user" text'
        rows = "SELECT i, i % 7, 's' || i, i % 50, 'u' || i % 9 FROM generate_series(1, 900) g(i)"
        self.create("Group", columns, '"UserId"', rows)
        for name in "Group", 'public."Group"':
            with self.subTest(name):
                table = self.advice(name, "--key", "order, UserId")
                self.assertTrue(candidate(table, "userid")["declared"])
                self.assert_predicts(candidate(table, "userid"), "Group")
                distinct = [candidate(table, column)["distinct"] for column in ("order", "select", 'odd "one"', "user")]
                self.assertEqual(distinct, [7, 900, 50, 9])
                self.assertEqual(candidate(table, "order", "userid")["distinct"], 900)

    def test_a_condition_may_name_a_column_with_capitals(self) -> None:
        self.create("t", '"UserId" int', '"UserId"', "SELECT i FROM generate_series(1, 900) g(i)")
        self.assertEqual(self.advice("t", "--where", '"UserId" > 400')["rows"], 500)

    def test_a_quoted_key_is_the_column_itself(self) -> None:
        self.create("t", '"UserId" uuid', '"UserId"', "SELECT md5(i::text)::uuid FROM generate_series(1, 900) g(i)")
        self.assertEqual(list(figures(self.advice("t", "--key", '"UserId"'))), ["userid"])

    def test_too_many_keys_to_fetch_give_a_warning_and_the_right_total(self) -> None:
        self.create("big", "k int", "k", "SELECT greatest(i, 0) FROM generate_series(-9999, 320000) g(i)")
        table = self.advice("big")
        key = candidate(table, "k")
        self.assertIn(EXAMPLE, " ".join(table["warnings"]))
        self.assertEqual((table["rows"], sum(key["slice_rows"]), key["verdict"]), (330_000, 330_000, "safe"))
        self.assertAlmostEqual(key["distinct"], 320_001, delta=32_000)
        self.assertEqual([hot["value"] for hot in key["hot_keys"]], ["0"])
        for predicted, counted in zip(key["slice_rows"], self.counts("big").values(), strict=True):
            self.assertAlmostEqual(predicted, counted, delta=1000)

    def test_mixed_moduli_are_exact_or_warned_of(self) -> None:
        self.create("mixed", "k int", "k", check_sources.EVEN, MIXED)
        table = self.advice("mixed")
        if not table["warnings"]:
            self.assert_predicts(candidate(table, "k"), "mixed", MIXED)

    def test_a_plain_table_or_a_view_takes_its_slices_from_the_flag(self) -> None:
        self.create("orders", COLUMNS, "id", ROWS)
        self.db.execute("CREATE SCHEMA shop; CREATE TABLE shop.plain AS TABLE orders; CREATE VIEW seen AS TABLE orders")
        for name in "shop.plain", "seen":
            with self.subTest(name):
                self.assertIn("give --slices", " ".join(self.advice(name)["warnings"]))
                self.assert_predicts(candidate(self.advice(name, "--slices", "4"), "id"), "orders")

    def test_an_empty_table(self) -> None:
        self.create("vacant", "k int", "k", "SELECT 1 WHERE false")
        table = self.advice("vacant")
        self.assertEqual(table["rows"], 0)
        self.assertIn("There are no rows to judge.", table["warnings"])

    def test_what_is_unknown_or_refused_is_named(self) -> None:
        self.db.execute("CREATE TABLE t (k int); CREATE TABLE closed (k int); REVOKE ALL ON closed FROM monitor")
        self.assertIn("named nonesuch", self.refusal("nonesuch"))
        self.assertIn("named closed", self.refusal("closed"))
        self.assertIn("nonesuch", self.refusal("t", "--key", "nonesuch"))
        self.assertIn("--weight", self.refusal("t", "--weight", "k"))
        self.assertIn("--total-rows", self.refusal("t", "--total-rows", "100"))
        self.assertIn("nonesuch", self.run_advise("--source", "nonesuch", "--table", "t").stderr)


class SecondSkewd(Asking):
    def setUp(self) -> None:
        self.other = Daemon(QUIET)
        self.addCleanup(self.other.close)
        self.other.sql(f"CREATE TABLE orders ({COLUMNS}) DISTKEY (customer); INSERT INTO orders {ROWS}")
        self.configure(f"postgres://ada@127.0.0.1:{self.other.pg_port}/dev", "redshift", self.other.token)

    def test_it_agrees_with_the_advice_of_the_store_itself(self) -> None:
        for options in [], ["--key", "customer, day", "--key", "id % 5"], ["--where", "region <> 'öst'"]:
            with self.subTest(options):
                done = self.other.command("advise", "--table", "orders", "--format", "json", *options)
                [theirs], ours = json.loads(done.stdout)["tables"], self.advice("orders", *options)
                self.assertEqual(figures(ours), figures(theirs))
                self.assertEqual((ours["rows"], ours["alter"]), (theirs["rows"], theirs["alter"]))

    def test_the_declared_key_gives_its_slices_and_the_statement_runs(self) -> None:
        table = self.advice("orders")
        self.other.api("POST", "/api/v1/collect", {})
        [stored] = self.other.api("GET", "/api/v1/tables")
        key = candidate(table, "customer")
        self.assertEqual((key["declared"], key["verdict"], key["slice_rows"]), (True, "unsafe", stored["slice_rows"]))
        [statement] = table["alter"]
        self.other.sql(statement)
        self.assertEqual(self.advice("orders")["alter"], [])

    def test_an_empty_table_and_an_unknown_one(self) -> None:
        self.other.sql("CREATE TABLE vacant (k int) DISTKEY (k)")
        self.assertEqual(self.advice("vacant")["rows"], 0)
        self.assertIn("named nonesuch", self.refusal("nonesuch"))

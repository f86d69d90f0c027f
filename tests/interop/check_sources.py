"""Watched databases: a real PostgreSQL, and in Redshift's place a second skewd and tables typed as AWS's views."""

import html
import json
import os
import re
import socket
import subprocess
import tempfile
import unittest
import urllib.error
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import Daemon, Postgres, wait_for

PASSWORD = "tr0ub4dor &'horse\""
WRONG = "wr0ngsecret"
QUIET = '[bench]\ninterval = "0s"\n'
EVEN = "SELECT i FROM generate_series(1, 8000) g(i)"
SKEWED = "SELECT CASE WHEN i % 10 < 6 THEN 0 ELSE i END FROM generate_series(1, 8000) g(i)"
QUARTERS = [(4, remainder) for remainder in range(4)]
# Half of the hashes, a quarter, and two eighths.
MIXED = [(2, 0), (4, 1), (8, 3), (8, 7)]

# Typed as AWS documents SVV_TABLE_INFO, STV_TBL_PERM and STV_SLICES.
REDSHIFT_VIEWS = """
    CREATE TABLE svv_table_info (
        database text, schema text, table_id oid, "table" text, encoded text, diststyle text, sortkey1 text,
        max_varchar integer, sortkey1_enc character(32), sortkey_num integer, size bigint, pct_used numeric(10, 4),
        empty bigint, unsorted numeric(5, 2), stats_off numeric(5, 2), tbl_rows numeric(38, 0),
        skew_sortkey1 numeric(19, 2), skew_rows numeric(19, 2), estimated_visible_rows numeric(38, 0), risk_event text,
        vacuum_sort_benefit numeric(12, 2), create_time timestamp);
    CREATE TABLE stv_tbl_perm (
        slice integer, id integer, name character(72), rows bigint, sorted_rows bigint, temp integer, db_id integer,
        insert_pristine integer, delete_pristine integer, backup integer, dist_style integer, block_count integer);
    CREATE TABLE stv_slices (node integer, slice integer, localslice integer, type character(1));
"""
REDSHIFT_ROWS = """
    INSERT INTO svv_table_info (schema, table_id, "table", diststyle, sortkey1, size, unsorted, tbl_rows,
        skew_sortkey1, skew_rows, estimated_visible_rows)
    VALUES ('public', 101, 'orders', 'KEY(customer_id)', 'day', 30, 25, 1000000, 1.5, 7, 990000),
        ('public', 102, 'events', 'AUTO(KEY(id))', 'AUTO(SORTKEY(at))', 8, 0, 400, 1, 1, 400),
        ('public', 103, 'regions', 'AUTO(ALL)', 'AUTO(SORTKEY)', 5, NULL, 50, NULL, NULL, 50),
        (rpad('Odd "One"', 128), 104, rpad('Padded Name', 128), 'EVEN', NULL, 4, NULL, 40, NULL, NULL, 40),
        ('pg_temp_3', 105, 'scratch', 'EVEN', NULL, 4, NULL, 4, NULL, NULL, 4);
    INSERT INTO stv_slices VALUES (0, 0, 0, 'D'), (0, 1, 1, 'D'), (1, 2, 0, 'D'), (1, 3, 1, 'D'), (1, 4, 2, 'C');
    -- Slice 6411 is the leader's, and table 999 is another database's.
    INSERT INTO stv_tbl_perm (id, name, slice, rows)
    SELECT id, name, unnest('{0, 1, 2, 3, 4, 6411}'::int[]), unnest(counts::bigint[] || '{0, 0}')
    FROM (VALUES (101, 'orders', '{100000, 700000, 100000, 100000}'), (102, 'events', '{100, 100, 100, 100}'),
        (103, 'regions', '{50, 0, 50, 0}'), (104, 'Padded Name', '{10, 10, 10, 10}'), (105, 'scratch', '{1, 1, 1, 1}'),
        (999, 'orders', '{5, 5, 5, 5}')) AS tables (id, name, counts);
"""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def partitioned(table: str, rows: str, bounds: Sequence[tuple[int, int]] = QUARTERS) -> str:
    """The statements for a table whose partitions are named TABLE_REMAINDER."""
    partitions = "".join(
        f"CREATE TABLE {quoted(f'{table}_{remainder}')} PARTITION OF {quoted(table)} "
        f"FOR VALUES WITH (MODULUS {modulus}, REMAINDER {remainder});"
        for modulus, remainder in bounds
    )
    return (
        f"CREATE TABLE {quoted(table)} (k int) PARTITION BY HASH (k); {partitions} INSERT INTO {quoted(table)} {rows};"
    )


def source(name: str, url: str, kind: str = "postgres", **keys: object) -> str:
    keys = {"name": name, "kind": kind, "url": url, **keys}
    if "password_file" not in keys:
        keys.setdefault("password_env", "WATCHED_PASSWORD")
    return "[[source]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


class Watcher(Daemon):
    def __init__(self, *sources: str) -> None:
        env = {"WATCHED_PASSWORD": PASSWORD, "WRONG_PASSWORD": WRONG, "OTHER_TOKEN": self.token}
        super().__init__(QUIET + "".join(sources), env)

    def status(self, name: str) -> Any:
        return next(status for status in self.api("GET", "/api/v1/sources") if status["name"] == name)

    def read(self, name: str) -> Any:
        """Its status after a new reading."""
        self.api("POST", "/api/v1/collect", {"source": name})
        return self.status(name)

    def tables(self, name: str) -> dict[str, Any]:
        status = self.read(name)
        if not status["success"]:
            raise AssertionError(status["error"])
        return {table["table"]: table for table in self.api("GET", "/api/v1/tables") if table["source"] == name}

    def series(self, **wanted: str) -> list[tuple[str, dict[str, str], float]]:
        found = []
        for name, text, value in re.findall(r"^(\w+)\{(.*)\} (\S+)$", self.text("GET", "/metrics"), re.MULTILINE):
            labels = {key: json.loads(label) for key, label in re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', text)}
            if wanted.items() <= labels.items():
                found.append((name, labels, float(value)))
        return found

    def gauges(self, **wanted: str) -> dict[str, float]:
        return {name: value for name, labels, value in self.series(**wanted) if "slice" not in labels}

    def slice_rows(self, **wanted: str) -> dict[str, float]:
        return {labels["slice"]: value for name, labels, value in self.series(**wanted) if name == "skewd_slice_rows"}

    def success(self, name: str) -> float | None:
        return self.gauges(source=name).get("skewd_collector_success")


class WithPostgres(unittest.TestCase):
    """One server for the class, and for each test a new database that the user `monitor` may log in to."""

    server: Postgres

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = Postgres()
        cls.addClassCleanup(cls.server.close)
        cls.server.start(**cls.settings())
        with cls.server.connect() as db:
            db.execute(f"CREATE USER monitor PASSWORD $${PASSWORD}$$")

    @classmethod
    def settings(cls) -> dict[str, object]:
        return {}

    def setUp(self) -> None:
        with self.server.connect() as db:
            db.execute("DROP DATABASE IF EXISTS watched WITH (FORCE)")
            db.execute("CREATE DATABASE watched")
        self.db = self.enterContext(self.server.connect("watched"))
        self.db.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO monitor")
        self.db.execute("ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO monitor")
        self.url = f"postgres://monitor@127.0.0.1:{self.server.port}/watched"

    def watch(self, *sources: str) -> Watcher:
        watcher = Watcher(*sources)
        self.addCleanup(watcher.close)
        return watcher

    def count(self, table: str) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0])

    def counts(self, table: str, bounds: Sequence[tuple[int, int]] = QUARTERS) -> dict[str, int]:
        return {f"{table}_{remainder}": self.count(quoted(f"{table}_{remainder}")) for _, remainder in bounds}


class Partitions(WithPostgres):
    def exact(self) -> Watcher:
        return self.watch(source("pg", self.url, exact=True))

    def test_exact_metrics_equal_the_count_of_each_partition(self) -> None:
        self.db.execute(partitioned("even", EVEN) + partitioned("skewed", SKEWED))
        self.db.execute("CREATE TABLE plain (k int); CREATE TABLE ranged (k int) PARTITION BY RANGE (k)")
        watcher = self.exact()
        tables = watcher.tables("pg")
        self.assertEqual(list(tables), ["skewed", "even"])
        for table in tables:
            counts, gauges = self.counts(table), watcher.gauges(source="pg", schema="public", table=table)
            self.assertEqual(watcher.slice_rows(source="pg", table=table), counts)
            self.assertEqual((gauges["skewd_table_rows"], gauges["skewd_table_slices"]), (8000, 4))
            self.assertAlmostEqual(gauges["skewd_table_max_mean_ratio"], max(counts.values()) / 2000, delta=0.01)
            self.assertFalse(gauges.get("skewd_table_rows_estimated"))
            self.assertNotIn("skewd_table_deleted_rows", gauges)
        self.assertEqual([len(table["findings"]) for table in tables.values()], [1, 0])

    def test_by_default_figures_are_marked_estimates_that_need_no_grant(self) -> None:
        self.db.execute(partitioned("skewed", SKEWED) + "REVOKE ALL ON ALL TABLES IN SCHEMA public FROM monitor")
        watcher = self.watch(source("pg", self.url))
        self.assertEqual(watcher.tables("pg"), {})
        self.assertRegex(watcher.status("pg")["notes"][0], "public.skewed is left out.*ANALYZE")
        self.db.execute("ANALYZE skewed")
        analyzed = self.counts("skewed")
        self.db.execute(f"INSERT INTO skewed {EVEN}")
        self.assertTrue(watcher.tables("pg")["skewed"]["estimated"])
        self.assertEqual(watcher.slice_rows(source="pg"), analyzed)
        self.assertEqual(watcher.gauges(source="pg")["skewd_table_rows_estimated"], 1)
        self.assertIn("8,000 rows (estimated)", watcher.command("report", "skewed").stdout)
        self.assertIn("about 8,000", watcher.text("GET", "/"))

    def test_a_table_that_may_not_be_counted_is_left_out_alone(self) -> None:
        self.db.execute("".join(partitioned(table, EVEN) for table in ("closed", "filtered", "open")))
        self.db.execute("REVOKE ALL ON closed FROM monitor; ALTER TABLE filtered ENABLE ROW LEVEL SECURITY")
        watcher = self.exact()
        self.assertEqual(list(watcher.tables("pg")), ["open"])
        self.assertEqual(
            [note.split()[0] for note in watcher.status("pg")["notes"]], ["public.closed", "public.filtered"]
        )

    def test_odd_names_stay_as_they_are(self) -> None:
        schema, names = 'My "Schema"', ["Orders", "orders", 'it\'s a "b"; \\c.d', "<b>雪</b>"]
        self.db.execute(f"CREATE SCHEMA {quoted(schema)}; SET search_path TO {quoted(schema)}")
        self.db.execute("".join(partitioned(name, f"{SKEWED} LIMIT {100 + at}") for at, name in enumerate(names)))
        watcher = self.exact()
        self.assertCountEqual(watcher.tables("pg"), names)
        for name in names:
            self.assertEqual(watcher.slice_rows(source="pg", schema=schema, table=name), self.counts(name))
        links = re.findall(r'href="(/table\?[^"]+)"', watcher.text("GET", "/"))
        self.assertEqual(len(links), len(names))
        for link in links:
            self.assertNotIn("<b>", watcher.text("GET", html.unescape(link)))

    def test_odd_key_columns_are_named_as_they_are(self) -> None:
        self.db.execute("""
            CREATE TABLE t ("Last, First" text, "a ""b" int) PARTITION BY HASH ("Last, First", "a ""b");
            CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)""")
        self.assertEqual(self.exact().tables("pg")["t"]["distkey"], ["Last, First", 'a "b'])

    def test_partitions_of_one_name_in_several_schemas_stay_apart(self) -> None:
        self.db.execute(partitioned("t", SKEWED))
        counts = list(self.counts("t").values())
        for at in range(4):
            self.db.execute(f"CREATE SCHEMA s{at}; ALTER TABLE t_{at} SET SCHEMA s{at}")
            self.db.execute(f"ALTER TABLE s{at}.t_{at} RENAME TO part")
        watcher = self.exact()
        self.assertEqual(watcher.tables("pg")["t"]["slice_rows"], counts)
        self.assertCountEqual(watcher.slice_rows(source="pg").values(), counts)

    def test_each_of_mixed_moduli_is_held_to_its_own_share(self) -> None:
        self.db.execute(partitioned("even", EVEN, MIXED))
        watcher = self.exact()
        table, counts = watcher.tables("pg")["even"], self.counts("even", MIXED)
        self.assertEqual(watcher.slice_rows(source="pg"), counts)
        self.assertLess(table["max_mean"], 1.1)
        self.assertEqual(table["findings"], [])

    def test_with_mixed_moduli_the_finding_names_the_overloaded_partition(self) -> None:
        # The smallest partition gets three times its share, and still holds less than the largest.
        self.db.execute(partitioned("t", EVEN, MIXED) + "INSERT INTO t SELECT k FROM t_7, generate_series(1, 2)")
        (finding,) = self.exact().tables("pg")["t"]["findings"]
        self.assertIn("t_7", finding["problem"])

    def test_sub_partitions_count_towards_their_partition(self) -> None:
        self.db.execute("""
            CREATE TABLE t (k int, day int) PARTITION BY HASH (k);
            CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0) PARTITION BY RANGE (day);
            CREATE TABLE old PARTITION OF t_0 FOR VALUES FROM (0) TO (3);
            CREATE TABLE recent PARTITION OF t_0 DEFAULT;
            CREATE TABLE t_1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1) PARTITION BY HASH (day);
            CREATE TABLE t_1_0 PARTITION OF t_1 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE t_1_1 PARTITION OF t_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            CREATE INDEX ON t (k);
            INSERT INTO t SELECT i, i % 10 FROM generate_series(1, 8000) g(i);
            ANALYZE t""")
        watcher = self.watch(source("counted", self.url, exact=True), source("estimated", self.url))
        for name in "counted", "estimated":
            self.assertCountEqual(watcher.tables(name), ["t", "t_1"])
            for table in "t", "t_1":
                self.assertEqual(watcher.slice_rows(source=name, table=table), self.counts(table, [(2, 0), (2, 1)]))

    def test_a_stopped_server_loses_its_series_until_it_is_back(self) -> None:
        self.db.execute(partitioned("even", EVEN))
        counts = self.counts("even")
        self.db.close()
        watcher = self.watch(source("pg", self.url, exact=True, interval="1s"))
        watcher.sql("CREATE TABLE own (k int)")
        watcher.read("local")
        wait_for(lambda: watcher.success("pg") == 1, "first reading")
        self.server.stop()
        try:
            wait_for(lambda: watcher.success("pg") == 0, "failed reading")
            self.assertEqual([name for name, labels, _ in watcher.series(source="pg") if "table" in labels], [])
            self.assertIn("skewd_collector_last_success_timestamp_seconds", watcher.gauges(source="pg"))
            self.assertIn("skewd_table_rows", watcher.gauges(source="local", table="own"))
            self.assertIn("source pg: ", watcher.text("GET", "/"))
            report = watcher.command("report")
            self.assertNotEqual(report.returncode, 0)
            self.assertIn("own", report.stdout)
            self.assertIn("source pg: ", report.stderr)
        finally:
            self.server.start()
        wait_for(lambda: watcher.success("pg") == 1, "reading after the restart")
        self.assertEqual(watcher.slice_rows(source="pg"), counts)

    def test_the_report_and_the_page_show_tables_under_their_source(self) -> None:
        self.db.execute(partitioned("orders", SKEWED))
        watcher = self.exact()
        watcher.sql("CREATE TABLE orders (k int)")
        watcher.read("pg")
        fullest = f"{max(self.counts('orders').values()):,}"
        self.assertRegex(
            watcher.command("report", "--source", "pg").stdout, rf"(?s)pg: \S*orders.*orders_\d.*{fullest}"
        )
        for arguments, sources in [([], ["pg", "local"]), (["--source=pg"], ["pg"]), (["--source=local"], ["local"])]:
            tables = json.loads(watcher.command("report", "--format=json", *arguments).stdout)
            self.assertEqual([table["source"] for table in tables], sources)
        self.assertRegex(watcher.text("GET", "/"), r'source=pg">pg: \S*orders<')
        self.assertIn(fullest, watcher.text("GET", "/table?schema=public&table=orders&source=pg"))
        self.assertIn("The table is empty", watcher.text("GET", "/table?schema=public&table=orders"))

    def test_the_report_needs_no_daemon(self) -> None:
        self.db.execute(partitioned("orders", SKEWED))
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (home / "config.toml").write_text(source("pg", self.url, exact=True))
        command = [os.environ["SKEWD"], "report", "--source=pg", "--format=json"]
        output = subprocess.check_output(command, cwd=home, env={"WATCHED_PASSWORD": PASSWORD}, timeout=300)
        self.assertEqual([table["slice_rows"] for table in json.loads(output)], [list(self.counts("orders").values())])

    def test_an_unknown_source_is_an_error(self) -> None:
        watcher = self.exact()
        with self.assertRaisesRegex(urllib.error.HTTPError, "400"):
            watcher.read("absent")
        report = watcher.command("report", "--source=absent")
        self.assertNotEqual(report.returncode, 0, report.stdout)
        self.assertIn("absent", report.stderr)


class SecondSkewd(unittest.TestCase):
    def test_the_figures_equal_its_own(self) -> None:
        other = Watcher()
        self.addCleanup(other.close)
        other.sql(f"""
            CREATE TABLE even (k int) DISTKEY (k); INSERT INTO even {EVEN};
            CREATE TABLE skewed (k int) DISTKEY (k) SORTKEY (k); INSERT INTO skewed {SKEWED}; INSERT INTO skewed {EVEN};
            DELETE FROM skewed WHERE k > 7000;
            CREATE TABLE lonely (k int) DISTKEY (k); INSERT INTO lonely VALUES (1);
            CREATE TABLE "round robin" (k int) DISTSTYLE EVEN; INSERT INTO "round robin" {EVEN};
            CREATE TABLE everywhere (k int) DISTSTYLE ALL; INSERT INTO everywhere {EVEN};
            CREATE TABLE vacant (k int)""")
        url = f"postgres://ada@127.0.0.1:{other.pg_port}/dev"
        watcher = Watcher(source("other", url, "redshift", password_env="OTHER_TOKEN"))
        self.addCleanup(watcher.close)
        theirs, ours = other.tables("local"), watcher.tables("other")
        self.assertEqual(set(ours), set(theirs) - {"vacant"})
        self.assertEqual(watcher.status("other")["notes"], [])
        for table in ours:
            for figure in "schema", "diststyle", "distkey", "sortkey", "rows", "deleted_rows", "max_mean":
                with self.subTest(table=table, figure=figure):
                    self.assertEqual(ours[table][figure], theirs[table][figure])
            for figure in "skew_rows", "skew_sortkey1", "unsorted", "empty_slices":
                with self.subTest(table=table, figure=figure):
                    self.assertAlmostEqual(ours[table][figure], theirs[table][figure], delta=0.01)
            if table != "everywhere":
                self.assertEqual(watcher.slice_rows(source="other", table=table), other.slice_rows(table=table))


class RedshiftViews(WithPostgres):
    def setUp(self) -> None:
        super().setUp()
        self.db.execute(REDSHIFT_VIEWS + REDSHIFT_ROWS)
        self.watcher = self.watch(source("prod", self.url, "redshift"))

    def test_each_table_gets_its_figures_and_its_data_slices(self) -> None:
        tables = self.watcher.tables("prod")
        self.assertEqual(
            {name: (of["schema"], of["distkey"], of["sortkey"], of["slice_rows"]) for name, of in tables.items()},
            {
                "orders": ("public", ["customer_id"], ["day"], [100_000, 700_000, 100_000, 100_000]),
                "events": ("public", ["id"], ["at"], [100] * 4),
                "regions": ("public", [], [], []),
                "Padded Name": ('Odd "One"', [], [], [10] * 4),
            },
        )
        expected = {"rows": 10**6, "deleted_rows": 10**4, "bytes": 30 << 20, "slices": 4, "max_mean_ratio": 2.8}
        gauges = self.watcher.gauges(source="prod", table="orders")
        self.assertEqual({name: gauges[f"skewd_table_{name}"] for name in expected}, expected)
        self.assertEqual(self.watcher.slice_rows(table="Padded Name"), dict.fromkeys("0123", 10))
        self.assertNotIn("skewd_slice_bytes", [name for name, _, _ in self.watcher.series(source="prod")])

    def test_without_the_stv_tables_the_rest_is_kept_with_a_note(self) -> None:
        for change in (
            "DELETE FROM stv_tbl_perm",
            "REVOKE ALL ON stv_tbl_perm, stv_slices FROM monitor",
            "DROP TABLE stv_tbl_perm, stv_slices",
        ):
            with self.subTest(change):
                self.db.execute(change)
                orders = self.watcher.tables("prod")["orders"]
                self.assertIn("7.00 times", orders["findings"][0]["problem"])
                known = {"rows": 10**6, "rows_estimated": 0, "deleted_rows": 10**4, "bytes": 30 << 20}
                known_ratios = {"skew_rows": 7, "skew_sortkey1": 1.5, "unsorted_ratio": 0.25}
                self.assertEqual(
                    self.watcher.gauges(source="prod", table="orders"),
                    {f"skewd_table_{name}": value for name, value in (known | known_ratios).items()},
                )
                self.assertEqual(self.watcher.slice_rows(source="prod"), {})
                report = self.watcher.command("report", "orders")
                self.assertEqual(report.returncode, 0, report.stderr)
                self.assertIn("7.00 times", " ".join(report.stdout.split()))
                for text in report.stderr, self.watcher.text("GET", "/"):
                    self.assertIn("Rows per slice are unknown", text)
                self.assertIn(
                    "does not tell", self.watcher.text("GET", "/table?schema=public&table=orders&source=prod")
                )

    def test_without_svv_table_info_the_reading_fails(self) -> None:
        self.db.execute("REVOKE ALL ON svv_table_info FROM monitor")
        self.assertIn("svv_table_info", self.watcher.read("prod")["error"])
        self.assertEqual(self.watcher.success("prod"), 0)


class Sessions(WithPostgres):
    @classmethod
    def settings(cls) -> dict[str, object]:
        return {"log_statement": "all"}

    def test_no_password_is_shown_whether_right_or_wrong(self) -> None:
        self.db.execute(partitioned("even", EVEN) + "ANALYZE even")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "right").write_text(PASSWORD + "\n")
        (folder / "wrong").write_text(WRONG + "\n")
        watcher = self.watch(
            source("env", self.url),
            source("file", self.url, password_file=str(folder / "right")),
            source("wrong_env", self.url, password_env="WRONG_PASSWORD"),
            source("wrong_file", self.url, password_file=str(folder / "wrong")),
            source("misplaced", self.url, password_env=WRONG),
        )
        outcomes = {"env": True, "file": True, "wrong_env": False, "wrong_file": False, "misplaced": False}
        self.assertEqual({name: watcher.read(name)["success"] for name in outcomes}, outcomes)
        self.assertIn("password authentication failed", watcher.status("wrong_file")["error"])
        log = watcher.home / "log"
        wait_for(lambda: all(name in log.read_text() for name in outcomes if not outcomes[name]), "logged failures")
        paths = ["/metrics", "/", "/table?schema=public&table=even&source=env", "/api/v1/sources", "/api/v1/tables"]
        report = watcher.command("report")
        for text in log.read_text(), report.stdout, report.stderr, *(watcher.text("GET", path) for path in paths):
            self.assertNotRegex(text, f"{PASSWORD.split()[0]}|{WRONG}")
        (folder / "wrong").write_text(PASSWORD)
        self.assertTrue(watcher.read("wrong_file")["success"])

    def test_a_password_in_the_configuration_is_refused_and_not_repeated(self) -> None:
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for config in (
            source("pg", self.url, password=WRONG),
            source("pg", self.url.replace("@", f":{WRONG}@")),
            source("pg", f"{self.url}?password={WRONG}"),
            source("pg", self.url) + f"password = {WRONG}",
        ):
            with self.subTest(config):
                (home / "config.toml").write_text(config)
                command = [os.environ["SKEWD"], "report"]
                done = subprocess.run(command, cwd=home, env={}, capture_output=True, text=True, timeout=300)
                self.assertIn("config.toml", done.stderr)
                self.assertNotIn(WRONG, done.stdout + done.stderr)

    def test_a_silent_source_delays_no_other(self) -> None:
        self.db.execute(partitioned("even", EVEN))
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(120)
        silent = source("silent", f"postgres://monitor@127.0.0.1:{listener.getsockname()[1]}/watched")
        watcher = self.watch(silent, source("pg", self.url, exact=True))
        self.enterContext(listener.accept()[0])
        self.assertTrue(watcher.read("pg")["success"] and watcher.read("local")["success"])
        # Had they waited for it, its first reading would have ended.
        self.assertIsNone(watcher.status("silent")["success"])
        wait_for(lambda: watcher.success("silent") == 0, "end to the wait", 120)
        self.assertIn("no answer", watcher.status("silent")["error"])
        # It is tried again long before its interval of an hour.
        listener.accept()[0].close()

    def test_a_redshift_session_is_read_only_and_timed(self) -> None:
        self.db.execute(f"""{REDSHIFT_VIEWS} {REDSHIFT_ROWS}
            ALTER TABLE svv_table_info RENAME TO info;
            ALTER TABLE info DROP "table";
            CREATE VIEW svv_table_info AS SELECT *,
                current_setting('transaction_read_only') || ' ' || current_setting('statement_timeout') AS "table"
            FROM info WHERE table_id = 101""")
        self.assertEqual(list(self.watch(source("prod", self.url, "redshift")).tables("prod")), ["on 5min"])

    def test_a_postgres_session_is_read_only_and_timed(self) -> None:
        self.db.execute(partitioned("even", EVEN))
        with self.db.transaction():
            self.db.execute("LOCK even")
            watcher = self.watch(source("pg", self.url, exact=True, timeout="1234ms"))
            self.assertIn("statement timeout", watcher.read("pg")["error"])
        self.assertRegex((self.server.home / "log").read_text(), "BEGIN .*READ ONLY.*statement_timeout TO 1234")
        wait_for(lambda: watcher.read("pg")["success"], "reading after the lock")

    def test_a_scrape_and_the_page_send_no_query(self) -> None:
        watcher = self.watch(source("pg", self.url, timeout="77s"))
        wait_for(lambda: watcher.success("pg") == 1, "first reading")
        for path in "/metrics", "/", "/api/v1/tables", "/api/v1/sources":
            watcher.text("GET", path)
        watcher.api("POST", "/api/v1/collect")
        self.assertEqual((self.server.home / "log").read_text().count("statement_timeout TO 77000"), 1)

    def test_a_server_without_tls_is_refused_when_tls_is_asked_for(self) -> None:
        watcher = self.watch(source("pg", f"{self.url}?sslmode=verify-full"))
        self.assertIn("TLS", watcher.read("pg")["error"])


class Tls(WithPostgres):
    """The server takes only TLS, with a certificate for 127.0.0.1 from the authority `ours`."""

    @classmethod
    def settings(cls) -> dict[str, object]:
        home = cls.server.home

        def issue(name: str, options: str = "") -> None:
            key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
            command = f"openssl req -x509 -days 2 -subj /CN={name} {key} -out {name}.pem {options}"
            subprocess.run(command.split(), cwd=home, capture_output=True, check=True)

        issue("ours")
        issue("theirs")
        leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        issue("server", f"-CA ours.pem -CAkey ours.key {leaf}")
        cls.server.give(home / "server.key")
        (home / "data/pg_hba.conf").write_text("local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n")
        return {"ssl": "on", "ssl_cert_file": home / "server.pem", "ssl_key_file": home / "server.key"}

    def test_only_the_right_authority_and_name_are_accepted(self) -> None:
        ours, theirs = (str(self.server.home / f"{name}.pem") for name in ("ours", "theirs"))
        misnamed = self.url.replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1"
        watcher = self.watch(
            source("trusted", self.url, ca_file=ours),
            source("stranger", self.url, ca_file=theirs),
            source("system", f"{self.url}?sslmode=require"),
            source("misnamed", misnamed, ca_file=ours),
            source("plain", self.url),
        )
        self.assertIsNone(watcher.read("trusted")["error"])
        for name in "stranger", "system", "misnamed":
            with self.subTest(name):
                self.assertIn("invalid peer certificate", watcher.read(name)["error"])
        self.assertIn("no encryption", watcher.read("plain")["error"])

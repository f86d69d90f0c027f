"""Reading from a real S3 server, and advice through workers.

Every skewd process here is given the endpoint and keys, so that none looks for them elsewhere.
"""

import gzip
import io
import json
import os
import random
import subprocess
import tempfile
import unittest
import urllib.error
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psycopg
import pyarrow.csv  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]

from harness import Daemon, Proxy, Seaweed, Worker, free_port, wait_for

QUIET = '[bench]\ninterval = "0s"\n'
WRONG = "wr0ngSecretOfNobody"
COLUMNS = "id bigint, customer bigint, region varchar(10), day date, note varchar(2000)"
PARTS, PART_ROWS = 9, 1500
LARGE_ROWS = 9000
SECONDS_MAX = 600

Done = subprocess.CompletedProcess[str]

s3: Seaweed
shared: Path
"""Holds the same files as the bucket `lake`."""


def orders(part: int, rows: int = PART_ROWS, note_bytes: int = 4) -> bytes:
    """CSV with a unique key, one that is hot or NULL, one with few values, a date and noise."""
    draw, lines = random.Random(part), ["id,customer,region,day,note"]
    for row in range(rows):
        customer = draw.choices(["7", "", str(draw.randrange(2000))], [3, 1, 6])[0]
        region, day = draw.choice(["north", "south", "öst"]), f"2024-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}"
        lines.append(f"{part * 100_000 + row},{customer},{region},{day},n{draw.randbytes(note_bytes).hex()}")
    return "\n".join([*lines, ""]).encode()


def parquet(text: bytes, group_rows: int) -> bytes:
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(text)), out, row_group_size=group_rows)
    return out.getvalue()


def put(key: str, content: bytes) -> None:
    (shared / key).parent.mkdir(parents=True, exist_ok=True)
    (shared / key).write_bytes(content)
    s3.put(f"lake/{key}", content)


def setUpModule() -> None:
    global s3, shared
    s3 = Seaweed()
    unittest.addModuleCleanup(s3.close)
    shared = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory(prefix="skewd-shared-"))).resolve()
    s3.put("lake")
    for part in range(PARTS):
        put(f"csv/part-{part}.csv", orders(part))
        put(f"parquet/part-{part}.parquet", parquet(orders(part), 400))
    put("csv-old/part-0.csv", orders(20, 10))
    put("packed/orders.csv.gz", gzip.compress(orders(0)))
    put("untidy/orders.csv", orders(0, 100))
    put("untidy/deeper/orders.csv", orders(1, 100))
    for hidden in "_SUCCESS", ".orders.csv.crc", "_temporary/0/orders.csv":
        put(f"untidy/{hidden}", b"not,rows\n\x00\n")
    for part, folder in enumerate(
        ["year=2023/shop=a%2Fb", "year=2024/shop=c", "year=2024/shop=__HIVE_DEFAULT_PARTITION__"]
    ):
        put(f"hive/{folder}/orders.csv", orders(part, 100))
    for part, name in enumerate(["año 2024", "注文 a+b", "50% & #1"]):
        put(f"odd names é/{name}.csv", orders(part, 100))


def skewd(*arguments: str, env: Mapping[str, str] | None = None, config: str = "") -> Done:
    with tempfile.TemporaryDirectory(prefix="skewd-command-") as home:
        Path(home, "config.toml").write_text(config)
        command, env = [os.environ["SKEWD"], *arguments], {"SKEWD_TOKEN": Daemon.token, **s3.env(), **(env or {})}
        return subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, timeout=SECONDS_MAX)


def output(done: Done) -> str:
    if done.returncode:
        raise AssertionError(f"exit {done.returncode}: {done.stderr}")
    return done.stdout


def advice(*arguments: str) -> Any:
    [table] = json.loads(output(skewd("advise", "--format", "json", *arguments)))["tables"]
    return table


def roots(*places: object) -> str:
    return f"[server]\nfile_roots = {json.dumps([str(place) for place in places])}\n"


def named(*workers: Worker | Proxy) -> list[str]:
    return ["--workers", ",".join(worker.address for worker in workers)]


class Check(unittest.TestCase):
    maxDiff = 2000

    def daemon(self, config: str = "", **env: str) -> Daemon:
        daemon = Daemon(QUIET + config, s3.env() | env)
        self.addCleanup(daemon.close)
        return daemon

    def worker(self, config: str = "", **env: str) -> Worker:
        worker = Worker(s3.env() | env, config)
        self.addCleanup(worker.close)
        return worker

    def assert_fails(self, done: Done, *words: str) -> None:
        """With no advice, and with the words in its last line."""
        self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
        for word in words:
            self.assertIn(word, done.stderr.splitlines()[-1])

    def refusal(self, daemon: Daemon, statement: str) -> str:
        with self.assertRaises(urllib.error.HTTPError) as raised:
            daemon.sql(statement)
        with raised.exception as answer:
            return answer.read().decode()


class SameAsLocal(Check):
    def assert_same(self, key: str, rows: int, copy: str = "CSV IGNOREHEADER 1") -> list[Any]:
        """Through advise, load and COPY. Gives the rows that were loaded."""
        places, daemon = {"near": f"{shared}/{key}", "far": f"s3://lake/{key}"}, self.daemon()
        near, far = (advice(place) for place in places.values())
        self.assertEqual((far["rows"], far), (rows, near))
        for name, place in places.items():
            output(daemon.command("load", f"loaded_{name}", place))
            daemon.sql(f"CREATE TABLE copied_{name} ({COLUMNS}); COPY copied_{name} FROM '{place}' {copy}")
        for way in "copied", "loaded":
            near, far = (daemon.sql(f"SELECT * FROM {way}_{name} ORDER BY id") for name in places)
            self.assertEqual(len(far), rows)
            self.assertTrue(far == near, f"the {way} rows differ")
        return list(far)

    def test_one_object(self) -> None:
        self.assert_same("csv/part-3.csv", PART_ROWS)

    def test_a_folder_without_its_namesakes(self) -> None:
        for key in "csv", "csv/":
            with self.subTest(key):
                self.assert_same(key, PARTS * PART_ROWS)

    def test_globs(self) -> None:
        for key, rows in (
            ("csv/part-[12].csv", 2 * PART_ROWS),
            ("cs*/part-0.?sv", PART_ROWS + 10),
            ("untidy/*.csv", 100),
        ):
            with self.subTest(key):
                self.assert_same(key, rows)

    def test_copy_takes_a_prefix(self) -> None:
        daemon = self.daemon()
        for name, place in ("near", shared), ("far", "s3://lake"):
            daemon.sql(f"CREATE TABLE {name} ({COLUMNS}); COPY {name} FROM '{place}/csv/part-' CSV IGNOREHEADER 1")
            self.assertEqual(daemon.sql(f"SELECT count(DISTINCT id), count(*) FROM {name}"), [[PARTS * PART_ROWS] * 2])

    def test_hidden_files_are_passed_over(self) -> None:
        self.assert_same("untidy", 200)

    def test_folders_give_columns(self) -> None:
        for key in "hive", "hive/*/*/*.csv":
            with self.subTest(key):
                values = {tuple(row[5:]) for row in self.assert_same(key, 300)}
                self.assertEqual(values, {("2023", "a/b"), ("2024", "c"), ("2024", None)})

    def test_gzip(self) -> None:
        self.assert_same("packed/orders.csv.gz", PART_ROWS, "CSV IGNOREHEADER 1 GZIP")

    def test_parquet_with_several_row_groups(self) -> None:
        self.assert_same("parquet", PARTS * PART_ROWS, "FORMAT AS PARQUET")

    def test_objects_of_more_than_one_request(self) -> None:
        text = orders(0, LARGE_ROWS, 500)
        for key, content, copy in (
            ("large/orders.csv", text, "CSV IGNOREHEADER 1"),
            ("large/orders.parquet", parquet(text, LARGE_ROWS), "FORMAT AS PARQUET"),
        ):
            with self.subTest(key):
                self.assertGreater(len(content), (8 << 20) + (16 << 10))
                put(key, content)
                self.assert_same(key, LARGE_ROWS, copy)

    def test_keys_with_spaces_and_other_scripts(self) -> None:
        for key, rows in ("", 300), ("/注文 a+b.csv", 100), ("/50% & #1.csv", 100), ("/año *", 100):
            with self.subTest(key):
                self.assert_same(f"odd names é{key}", rows)

    def test_load_needs_no_daemon(self) -> None:
        self.assertIn(f"Loaded {PART_ROWS:,} rows", output(skewd("load", "t", "s3://lake/parquet/part-0.parquet")))


class Keys(Check):
    COPY = "COPY t FROM 's3://lake/csv/part-0.csv' CSV IGNOREHEADER 1"

    def with_table(self, config: str = "", **env: str) -> Daemon:
        daemon = self.daemon(config, **env)
        daemon.sql(f"CREATE TABLE t ({COLUMNS})")
        return daemon

    def logins(self, secret: str) -> list[str]:
        return [
            f"ACCESS_KEY_ID '{s3.key_id}' SECRET_ACCESS_KEY '{secret}' REGION '{s3.region}'",
            f"CREDENTIALS 'aws_access_key_id={s3.key_id};aws_secret_access_key={secret}'",
        ]

    def test_keys_in_copy_replace_wrong_ones_in_the_environment(self) -> None:
        daemon = self.with_table(AWS_SECRET_ACCESS_KEY=WRONG, AWS_SESSION_TOKEN="stale")
        self.assertIn("check the location, the keys", self.refusal(daemon, self.COPY))
        for login in self.logins(s3.secret):
            daemon.sql(f"{self.COPY} {login}")
        self.assertEqual(daemon.sql("SELECT count(*) FROM t"), [[2 * PART_ROWS]])

    def test_wrong_keys_in_copy_do_not_fall_back_on_the_environment(self) -> None:
        daemon = self.with_table()
        for login in self.logins(WRONG):
            self.assertIn("SignatureDoesNotMatch", self.refusal(daemon, f"{self.COPY} {login}"))
        self.assertIn("give both", self.refusal(daemon, f"{self.COPY} ACCESS_KEY_ID '{s3.key_id}'"))
        daemon.sql(f"{self.COPY} IAM_ROLE DEFAULT")
        self.assertEqual(daemon.sql("SELECT count(*) FROM t"), [[PART_ROWS]])

    def test_errors_name_the_location_and_the_cause(self) -> None:
        for location, env, cause in (
            ("s3://lake/csv/part-0.csv", {"AWS_SECRET_ACCESS_KEY": WRONG}, "SignatureDoesNotMatch"),
            ("s3://lake/csv", {"AWS_ACCESS_KEY_ID": "AKIANOBODY"}, "InvalidAccessKeyId"),
            ("s3://puddle/csv", {}, "NoSuchBucket"),
            ("s3://lake/csv/part-99.csv", {}, "no such object"),
            ("s3://lake/csv/*.json", {}, "no such object"),
        ):
            for command in ["advise"], ["load", "t"]:
                with self.subTest(command=command[0], cause=cause):
                    done = skewd(*command, location, env=env)
                    self.assert_fails(done, location, cause)
                    self.assertNotIn(env.get("AWS_SECRET_ACCESS_KEY", s3.secret), done.stderr)

    def test_the_secret_is_shown_nowhere(self) -> None:
        daemon, token, seen = self.with_table(), "SessionT0kenOfNobody", {}
        good = [f"{self.COPY} {login}" for login in self.logins(s3.secret)]
        bad = [f"{self.COPY} {login}" for login in self.logins(WRONG)]
        bad += [statement.replace("part-0", "missing") for statement in good]
        bad += [statement.replace(" IGNOREHEADER 1", "") for statement in good]
        bad += [f"{statement} NONSENSE" for statement in good]
        bad += [f"{bad[0]} SESSION_TOKEN '{token}'", f"{self.COPY} CREDENTIALS '{WRONG}'"]
        bad += [f"{self.COPY} SECRET_ACCESS_KEY = '{WRONG}'", f"{self.COPY} SECRET_KEY '{WRONG}'"]
        bad += [f"UNLOAD ('SELECT * FROM t') TO 's3://lake/out/' {login}" for login in self.logins(s3.secret)]
        for statement in good:
            daemon.sql(statement)
        with psycopg.connect(
            host="127.0.0.1", port=daemon.pg_port, user="ada", password=daemon.token, dbname="dev", autocommit=True
        ) as db:
            for statement in bad:
                seen[f"HTTP: {statement}"] = self.refusal(daemon, statement)
                seen[f"command: {statement}"] = daemon.command("sql", "-c", statement).stderr
                with self.assertRaises(psycopg.Error) as raised:
                    db.execute(statement)
                # The client library quotes the statement from its own copy.
                fields = raised.exception.diag
                seen[f"wire: {statement}"] = f"{fields.message_primary} {fields.message_detail} {fields.message_hint}"
        views = "stl_query stl_querytext stl_explain stl_plan_info stl_alert_event_log stl_load_errors"
        seen |= {view: json.dumps(daemon.sql(f"SELECT * FROM {view}")) for view in views.split()}
        self.assertIn("COPY", seen["stl_querytext"])
        self.assertIn("s3://lake/csv/part-0.csv", seen["stl_load_errors"])
        daemon.api("POST", "/api/v1/collect", {})
        table = "source=local&schema=public&table=t"
        pages = "/", f"/table?{table}", f"/advice?{table}", "/sql", "/timings", "/metrics"
        seen |= {page: daemon.text("GET", page) for page in pages}
        seen |= {str(path): path.read_text("latin-1") for path in daemon.home.rglob("*") if path.is_file()}
        shown = [place for place, text in seen.items() if any(each in text for each in (s3.secret, WRONG, token))]
        self.assertEqual(shown, [])

    def test_roles_and_writing_are_refused_by_name(self) -> None:
        daemon, role = self.with_table(), "arn:aws:iam::123456789012:role/loader"
        self.assertIn("IAM_ROLE", self.refusal(daemon, f"{self.COPY} IAM_ROLE '{role}'"))
        self.assertIn("aws_iam_role", self.refusal(daemon, f"{self.COPY} CREDENTIALS 'aws_iam_role={role}'"))
        self.assertIn("S3 is only read", self.refusal(daemon, "UNLOAD ('SELECT * FROM t') TO 's3://lake/out/'"))

    def test_file_roots_hold_for_s3(self) -> None:
        daemon = self.with_table(roots("s3://lake/csv"))
        for location in "s3://lake/csv", "s3://lake/csv/part-", "s3://lake/csv/*.csv":
            daemon.sql(f"COPY t FROM '{location}' CSV IGNOREHEADER 1")
        outside = "lake/csv-old/part-0.csv", "lake/csv*/part-0.csv", "lake/", "lake2/csv/"
        for location in *(f"s3://{key}" for key in outside), f"{shared}/csv":
            with self.subTest(location):
                self.assertIn("file_roots", self.refusal(daemon, f"COPY t FROM '{location}' CSV IGNOREHEADER 1"))
        self.refusal(daemon, "COPY t FROM 's3://lake/csv/../csv-old/part-0.csv' CSV IGNOREHEADER 1")
        self.assertEqual(daemon.sql("SELECT count(*) FROM t"), [[3 * PARTS * PART_ROWS]])

    def test_file_roots_of_folders_alone_close_s3(self) -> None:
        self.assertIn("file_roots", self.refusal(self.with_table(roots(shared)), self.COPY))


def exact_part(table: Any) -> Any:
    """What does not depend on how the rows were shared out."""
    figures = "types", "declared", "slice_rows", "slice_bytes", "null_share", "verdict", "cause"
    keys = {
        ", ".join(key["columns"]): (
            {figure: key[figure] for figure in figures},
            [(hot["value"], hot["slice"]) for hot in key["hot_keys"] if hot["share"] > 0.05],
            [(spread["slice_rows"], spread["verdict"]) for spread in key["resized"]],
        )
        for key in table["candidates"]
    }
    return table["rows"], table["ddl"], keys


class ThreeWorkers(Check):
    workers: list[Worker]

    @classmethod
    def setUpClass(cls) -> None:
        cls.workers = []
        for _ in range(3):
            cls.workers.append(Worker(s3.env()))
            cls.addClassCleanup(cls.workers[-1].close)

    def assert_same(self, *options: str, keys: Sequence[str] = ("csv", "parquet")) -> Any:
        for key in keys:
            alone = advice(f"{shared}/{key}", *options)
            for place in "s3://lake", shared:
                with self.subTest(f"{place}/{key}"):
                    spread = advice(f"{place}/{key}", *options, *named(*self.workers))
                    self.assertEqual(exact_part(spread), exact_part(alone))
        return alone

    def test_every_column_and_every_worker(self) -> None:
        before = [worker.log().count("summarised") for worker in self.workers]
        table = self.assert_same("--slices", "8,32")
        verdicts = {key["columns"][0]: key["verdict"] for key in table["candidates"] if len(key["columns"]) == 1}
        self.assertEqual((table["rows"], verdicts["id"], verdicts["customer"]), (PARTS * PART_ROWS, "safe", "unsafe"))
        for worker, jobs in zip(self.workers, before, strict=True):
            self.assertGreater(worker.log().count("summarised"), jobs)

    def test_key_and_where(self) -> None:
        table = self.assert_same("--key", "customer, day", "--key", "id % 5", "--where", "region <> 'öst'")
        self.assertLess(table["rows"], PARTS * PART_ROWS)

    def test_published_hashes(self) -> None:
        for family in "spark", "postgres":
            self.assertEqual(self.assert_same("--hash", family)["hash"], family)

    def test_ddl(self) -> None:
        ddl = shared / "orders.sql"
        ddl.write_text(f"CREATE TABLE orders ({COLUMNS.replace('bigint', 'integer')}) DISTKEY (customer);")
        declared = [key for key in self.assert_same("--ddl", str(ddl))["candidates"] if key["declared"]]
        self.assertEqual([(key["columns"], key["types"]) for key in declared], [(["customer"], ["int"])])

    def test_folder_columns_odd_names_and_fewer_files_than_workers(self) -> None:
        self.assert_same(keys=["hive", "odd names é", "packed/orders.csv.gz"])

    def test_types_come_from_the_files_of_all_workers(self) -> None:
        for part, row in enumerate(["1,2024-01-01,5", "2.25,2024-01-01 10:00:00,6", "3,2024-01-02,x"]):
            put(f"widening/part-{part}.csv", f"amount,at,code\n{row}\n".encode())
        self.assertIn("decimal(18,2)", self.assert_same(keys=["widening"])["ddl"])

    def test_a_bad_row_is_named(self) -> None:
        for part in range(3):
            put(f"spoilt/part-{part}.csv", orders(part, 50) + (b"1,2,north,2024-01-01,n,extra\n" if part == 1 else b""))
        for place in "s3://lake", shared:
            done = skewd("advise", f"{place}/spoilt", *named(*self.workers))
            self.assert_fails(done, "worker 127.0.0.1:", f"{place}/spoilt/part-1.csv", "line 52")
            self.assertNotIn("is lost", done.stderr)

    def test_what_needs_all_rows_in_one_place_is_refused(self) -> None:
        (shared / "queries.sql").write_text("SELECT * FROM csv WHERE id = 1;")
        for option, value, word in (
            ("--workload", f"{shared}/queries.sql", "--workload"),
            ("--total-rows", "1000000", "--total-rows"),
            ("--where", "id > (SELECT avg(id) FROM csv)", "subquery"),
            ("--key", "row_number() OVER (ORDER BY id)", "window"),
        ):
            with self.subTest(option):
                self.assert_fails(skewd("advise", "s3://lake/csv", option, value, *named(*self.workers)), word)

    def test_a_wrong_token_is_turned_away(self) -> None:
        before = [worker.log().count("surveyed") for worker in self.workers]
        done = skewd("advise", "s3://lake/csv", *named(*self.workers), env={"SKEWD_TOKEN": WRONG})
        self.assert_fails(done, "SKEWD_TOKEN")
        self.assertNotIn(WRONG, done.stderr + "".join(worker.log() for worker in self.workers))
        self.assertEqual([worker.log().count("surveyed") for worker in self.workers], before)


class LostWorkers(Check):
    def stalling(self, done: str | None) -> tuple[Worker, Proxy]:
        """A worker whose reads from S3 hang, at once or after its log has this word."""
        proxy = Proxy(s3.port)
        self.addCleanup(proxy.close)
        worker = self.worker(**s3.env(proxy.port))
        proxy.holds = lambda _: done is None or done in worker.log()
        return worker, proxy

    def advise_until(self, midway: Callable[[], bool], victims: Sequence[Worker], *arguments: str) -> Done:
        command = [os.environ["SKEWD"], "advise", "--format", "json", *arguments]
        env, pipe = {"SKEWD_TOKEN": Daemon.token, **s3.env()}, subprocess.PIPE
        with subprocess.Popen(command, cwd=shared, env=env, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                wait_for(lambda: midway() or process.poll() is not None, "held read", SECONDS_MAX)
                self.assertIsNone(process.poll(), "it ended before a worker could be killed")
                for victim in victims:
                    victim.process.kill()
                stdout, stderr = process.communicate(timeout=SECONDS_MAX)
            finally:
                process.kill()
        return Done(command, process.returncode, stdout, stderr)

    def test_killing_one_midway_changes_no_byte(self) -> None:
        first, second, third = (self.worker() for _ in range(3))
        for location in "s3://lake/csv", "s3://lake/parquet":
            undisturbed = output(skewd("advise", "--format", "json", location, *named(first, second, third)))
            # In the pass that finds the types, and once it has sent a summary.
            for after in None, "summarised":
                with self.subTest(location=location, after=after):
                    victim, proxy = self.stalling(after)
                    done = self.advise_until(proxy.holding.is_set, [victim], location, *named(victim, second, third))
                    self.assertEqual(output(done), undisturbed)
                    self.assertIn(f"{victim.address} is lost", done.stderr)

    def test_one_that_never_started_is_passed_over(self) -> None:
        workers = f"127.0.0.1:{free_port()},{self.worker().address}"
        self.assertEqual(exact_part(advice("s3://lake/csv", "--workers", workers)), exact_part(advice("s3://lake/csv")))

    def test_losing_all_gives_no_advice(self) -> None:
        workers, proxies = zip(*(self.stalling("summarised") for _ in range(3)), strict=True)
        done = self.advise_until(
            lambda: any(proxy.holding.is_set() for proxy in proxies), workers, "s3://lake/csv", *named(*workers)
        )
        self.assert_fails(done, "no worker is left")


class Admission(Check):
    def test_a_worker_reads_only_within_its_file_roots(self) -> None:
        worker = self.worker(roots("s3://lake/csv", shared / "csv"))
        for place in "s3://lake", shared:
            with self.subTest(place):
                self.assertEqual(advice(f"{place}/csv", *named(worker))["rows"], PARTS * PART_ROWS)
                self.assert_fails(skewd("advise", f"{place}/csv-old", *named(worker)), worker.address, "file_roots")

    def test_a_worker_uses_its_own_keys(self) -> None:
        worker = self.worker(AWS_SECRET_ACCESS_KEY=WRONG)
        done = skewd("advise", "s3://lake/csv", *named(worker))
        self.assert_fails(done, worker.address, "SignatureDoesNotMatch")
        self.assertNotIn(WRONG, done.stderr + worker.log())

    def test_neither_keys_nor_rows_cross_the_network(self) -> None:
        requests: list[bytes] = []

        def record(data: bytes) -> bool:
            requests.append(data)
            return False

        proxy = Proxy(self.worker().port, record)
        self.addCleanup(proxy.close)
        put("repeated/orders.csv", b"k,note\n" + b"".join(b"%d,%s\n" % (row % 50, b"n" * 50) for row in range(20_000)))
        self.assertEqual(advice("s3://lake/repeated", *named(proxy))["rows"], 20_000)
        self.assertIn(b"repeated/orders.csv", b"".join(requests))
        self.assertNotIn(s3.secret.encode(), b"".join(requests))
        self.assertLess(proxy.answered, 50_000)

    def test_tls_needs_the_right_authority(self) -> None:
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        leaf = "-CA ours.pem -CAkey ours.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        for name, options in ("ours", ""), ("theirs", ""), ("worker", leaf):
            key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
            command = f"openssl req -x509 -days 2 -subj /CN={name} {key} -out {name}.pem {options}"
            subprocess.run(command.split(), cwd=home, capture_output=True, check=True)
        worker = self.worker(f'[server]\ntls_cert = "{home}/worker.pem"\ntls_key = "{home}/worker.key"\n')
        ask = ["s3://lake/csv", *named(worker)]
        self.assert_fails(skewd("advise", *ask, "--ca-file", f"{home}/theirs.pem"), "certificate")
        self.assert_fails(skewd("advise", *ask), "no worker is left")
        self.assertNotIn("surveyed", worker.log())
        self.assertEqual(exact_part(advice(*ask, "--ca-file", f"{home}/ours.pem")), exact_part(advice(ask[0])))

    def test_beyond_loopback_it_does_not_start_without_tls(self) -> None:
        self.assert_fails(skewd("worker", "--listen", f"0.0.0.0:{free_port()}", config=roots(shared)), "tls_cert")

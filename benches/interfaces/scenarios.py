"""What is timed. Each scenario gets a caller on a new data folder and a size, and gives a figure for each step."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from threading import Event

from common.daemon import Daemon
from common.markdown import CORES
from interfaces.callers import COMMANDS, CONNECTIONS, Caller, Figure, Json, require, skewd_sql, watch

Steps = Iterator[tuple[str, Figure]]

SALES = "CREATE TABLE sales (id bigint, customer int, amount decimal(12,2), note varchar) DISTKEY (id) SORTKEY (id)"
BUSY = "SELECT count(DISTINCT md5(CAST(i AS text))) FROM generate_series(1, 1000000) AS g(i)"
ROWS_PER_SLICE, SCRAPES_MAX, NOISE_COLUMNS = 250, 200, 10


def _sales(rows: int) -> str:
    return f"SELECT i, i % 9973, i % 100000 / 100.0, 'note ' || i % 1000 FROM generate_series(1, {rows}) AS g(i)"


def _filled_sales(rows: int) -> str:
    return f"{SALES}; INSERT INTO sales {_sales(rows)}"


def _insert(number: int) -> str:
    return f"INSERT INTO sales VALUES ({number}, 1, 9.50, 'one')"


def _expect(caller: Caller, rows: int, source: str) -> None:
    require(int(skewd_sql(caller.daemon, f"SELECT count(*) FROM {source}").output.split()[-1]), rows, source)


def _median(caller: Caller, query: str, rows: int) -> Figure:
    figures = [caller.time(query, rows=rows) for _ in range(3)]
    return Figure(statistics.median(each.seconds for each in figures), max(each.peak for each in figures))


def _collect(daemon: Daemon, tables: int) -> Figure:
    with watch(daemon) as figure:
        require(daemon.client.post("collect")["tables"], tables, "the count of tables")
    return figure


def _start(caller: Caller, table: str) -> Figure:
    """From starting the daemon to its first answer."""
    start = time.perf_counter()
    caller.open()
    seconds, peak = time.perf_counter() - start, caller.daemon.take_peak()
    query = caller.time(f"SELECT TOP 1 * FROM {table}", rows=1)
    return Figure(seconds + query.seconds, max(peak, query.peak))


@contextmanager
def _all_cores_busy(daemon: Daemon) -> Iterator[None]:
    done = Event()

    def keep_busy() -> None:
        with closing(daemon.connect()) as client:
            while not done.is_set():
                client.json(BUSY)

    with ThreadPoolExecutor(2 * CORES) as pool:
        clients = [pool.submit(keep_busy) for _ in range(2 * CORES)]
        try:
            yield
        finally:
            done.set()
    for client in clients:
        client.result()


def _scrapes(daemon: Daemon, count: int) -> list[Figure]:
    """Fastest first."""
    figures = []
    for _ in range(count):
        time.sleep(0.02)
        with watch(daemon) as figure:
            metrics = daemon.client.get("/metrics")
        require(b"\nskewd_table_rows{" in metrics, True, "looking for the tables' metrics")
        figures.append(figure)
    return sorted(figures, key=lambda figure: figure.seconds)


def selects(caller: Caller, count: int) -> Steps:
    caller.time("SELECT 1", rows=1)
    yield "SELECT 1", replace(caller.time(*["SELECT 1"] * count, rows=1), statements=count)


def inserts(caller: Caller, count: int) -> Steps:
    yield "one-row INSERT", replace(caller.time(*map(_insert, range(count))), statements=count)
    _expect(caller, count, "sales")


def result(caller: Caller, rows: int) -> Steps:
    yield "result of 4 columns", _median(caller, "SELECT * FROM sales", rows)


def changes(caller: Caller, rows: int) -> Steps:
    yield "UPDATE of a tenth", caller.time("UPDATE sales SET customer = -1 WHERE id % 10 = 0")
    yield "DELETE of a tenth", caller.time("DELETE FROM sales WHERE id % 10 = 1")
    yield "VACUUM", caller.time("VACUUM sales TO 100 PERCENT")
    _expect(caller, rows // 10, "sales WHERE customer = -1")
    _expect(caller, rows - (rows + 9) // 10, "sales")


def _sliced_sales(slices: int) -> str:
    unload = f"UNLOAD ($${_sales(slices * ROWS_PER_SLICE)}$$) TO 'sales/' CSV"
    return f"{SALES} WITH (slices = {slices}); {unload}"


def many_slices(caller: Caller, slices: int) -> Steps:
    yield f"slices: COPY of {ROWS_PER_SLICE} rows for each", caller.time("COPY sales FROM 'sales/' CSV")
    yield "slices: SAMPLE 10", _median(caller, "SELECT * FROM sales SAMPLE 10", 10)
    yield "slices: one-row INSERT", _median(caller, _insert(0), 0)
    _expect(caller, slices * ROWS_PER_SLICE + 3, "sales")
    if isinstance(caller, Json):
        yield "slices: collect", _collect(caller.daemon, 1)


def _create_tables(count: int, definition: str) -> str:
    return f"BEGIN; {''.join(f'CREATE TABLE t{number} {definition};' for number in range(count))} COMMIT"


def empty_tables(caller: Caller, count: int) -> Steps:
    yield "empty tables: create in one transaction", caller.time(_create_tables(count, "(i int, k int) DISTKEY (k)"))
    yield "empty tables: query one", _median(caller, f"SELECT count(*) FROM t{count - 1}", 1)
    _expect(caller, count, "pg_tables WHERE schemaname = 'public'")


def filled_tables(caller: Caller, count: int) -> Steps:
    definition = "DISTKEY (k) SORTKEY (i) AS SELECT i, i % 97 AS k FROM generate_series(1, 1000) AS g(i)"
    yield "filled tables: create with 1,000 rows each", caller.time(_create_tables(count, definition))
    yield "filled tables: query one", _median(caller, f"SELECT * FROM t{count - 1}", 1000)
    yield "filled tables: collect", _collect(caller.daemon, count)
    yield "filled tables: scrape", _scrapes(caller.daemon, 3)[1]
    with _all_cores_busy(caller.daemon):
        busy = _scrapes(caller.daemon, min(count, SCRAPES_MAX))
    yield "filled tables: scrape with all cores busy, median", busy[len(busy) // 2]
    yield "filled tables: the same, 99th percentile", busy[len(busy) * 99 // 100]
    caller.daemon.stop()
    yield "filled tables: restart", _start(caller, "t0")


def start_up(caller: Caller, megabytes: int) -> Steps:
    rows = megabytes * 1_000_000 // (8 * NOISE_COLUMNS)
    noise = ", ".join(f"CAST((random() - 0.5) * 1.8e19 AS bigint) AS c{n}" for n in range(NOISE_COLUMNS))
    yield "start-up: the load", caller.time(f"CREATE TABLE noise AS SELECT {noise} FROM generate_series(1, {rows})")
    caller.daemon.kill()
    yield "start-up: after kill -9", _start(caller, "noise")
    caller.daemon.stop()
    yield "start-up: after a clean stop", _start(caller, "noise")
    _expect(caller, rows, "noise")


@dataclass(frozen=True)
class Scenario:
    name: str
    steps: Callable[[Caller, int], Steps]
    larger: int
    """10 N at scale 1."""
    unit: str
    callers: tuple[type[Caller], ...] = COMMANDS + CONNECTIONS
    setup: Callable[[int], str] = lambda _: "SELECT 1"
    """Gives a script for the size. A process of its own runs it, so that it adds nothing to the peak memory."""


SCENARIOS = (
    Scenario("SELECT 1", selects, 50, "statements", COMMANDS),
    Scenario("SELECT 1", selects, 2000, "statements", CONNECTIONS),
    Scenario("one-row INSERT", inserts, 50, "statements", COMMANDS, lambda _: SALES),
    Scenario("one-row INSERT", inserts, 500, "statements", CONNECTIONS, lambda _: SALES),
    Scenario("result", result, 1_000_000, "rows", setup=_filled_sales),
    Scenario("UPDATE, DELETE and VACUUM", changes, 10_000_000, "rows", setup=_filled_sales),
    Scenario("slices", many_slices, 4096, "slices", setup=_sliced_sales),
    Scenario("empty tables", empty_tables, 10_000, "tables"),
    Scenario("filled tables: collect, scrape and restart", filled_tables, 10_000, "tables", (Json,)),
    Scenario("start-up", start_up, 10_000, "MB", (Json,)),
)

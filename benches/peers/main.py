"""Times skewd, DuckDB and ClickHouse on the same data and cores. Exits with 1 if a case fails or an answer is wrong."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common.markdown import size
from common.options import parse
from peers import advisor, operators, shapes, tpch
from peers.checks import same
from peers.data import Data, Table
from peers.engines import ClickHouse, DuckDB, Engine, Skewd, warm
from peers.report import Report
from peers.timing import FEWEST_REPEATS, MOST_REPEATS, USUAL_TURN, Case, measure

LOAD, SIZE = "lineitem: durable CSV load", "lineitem: size on disk"
QUERIES, MEAN = {number: f"TPC-H: Q{number:02}" for number in tpch.NUMBERS}, "TPC-H: geometric mean"
ADVICE_TIME, ADVICE_MEMORY = "advisor: time", "advisor: peak memory"
NAMES = [
    *(LOAD, SIZE, *(name for subject in operators.SUBJECTS for name in operators.cases(subject))),
    *(*QUERIES.values(), MEAN, ADVICE_TIME, ADVICE_MEMORY),
]


@dataclass
class Run:
    wanted: set[str]
    repeats: int | None
    turn: int
    show_spellings: bool
    data: Data
    scratch: Path
    engines: tuple[Skewd, DuckDB, ClickHouse]
    report: Report

    def time_case(self, name: str, case: Case, engines: tuple[Engine, ...]) -> dict[str, float] | None:
        with self.report.attempt(name):
            medians, spellings = measure(case, engines, self.repeats, self.turn, cold=name.endswith(operators.COLD))
            self.report.row(name, medians)
            if self.show_spellings:
                self.report.notes += [f"{name}, {who}: `{' '.join(sql.split())}`" for who, sql in spellings.items()]
            return medians
        return None

    def load(self, table: Table, key: str) -> tuple[dict[str, float], int]:
        """Each engine's seconds for one load, and the table's row count. The sum of `key` is checked."""
        with open(table.file, "rb") as file:
            while file.read(1 << 24):  # Warms the system's cache.
                pass
            os.fsync(file.fileno())  # A new file's own writing must not slow the first engine.
        seconds = {}
        for engine in self.engines:
            start = time.perf_counter()
            engine.load(table)
            seconds[engine.name] = time.perf_counter() - start
            engine.settle(table)
        for engine in self.engines:
            warm(engine, table)
        totals = f"SELECT count(*), sum({key}) FROM {table.name}"
        results = {engine.name: engine.fetch(totals) for engine in self.engines}
        same()(results)
        return seconds, results["skewd"][0][0].as_py()

    def time_operators(self, subject: operators.Subject, shape: shapes.Shape | None) -> None:
        cases = {name: case for name, case in operators.cases(subject).items() if name in self.wanted}
        storage = self.wanted & {LOAD, SIZE} if subject is operators.LINEITEM else set()
        if not cases and not storage:
            return
        table = self.data.of_shape(shape) if shape else self.data.lineitem()
        seconds, rows = self.load(table, subject.identity[0])
        if LOAD in storage:
            self.report.row(f"{LOAD} (once)", seconds)
        if SIZE in storage:
            self.report.row(SIZE, {engine.name: engine.stored_bytes() for engine in self.engines}, size)
        for name, template in cases.items():
            self.time_case(name, partial(template, rows), self.engines)
        for engine in self.engines:
            engine.run(f"DROP TABLE {table.name}")

    def time_tpch(self) -> None:
        queries = {number: name for number, name in QUERIES.items() if self.wanted & {name, MEAN}}
        if not queries:
            return
        pair = self.engines[:2]
        self.report.notes.append(f"TPC-H's advised keys: {'; '.join(tpch.load(self.data, self.scratch, pair))}.")
        times = [self.time_case(name, partial(tpch.work, n, self.data.scale), pair) for n, name in queries.items()]
        found = [medians for medians in times if medians]
        if len(found) == len(QUERIES):
            self.report.row(MEAN, {name: statistics.geometric_mean(row[name] for row in found) for name in found[0]})

    def time_advisor(self) -> None:
        if self.wanted & {ADVICE_TIME, ADVICE_MEMORY}:
            seconds, peaks = advisor.measure(self.data.tpch_file("lineitem", "parquet"), self.scratch, self.repeats)
            self.report.row(ADVICE_TIME, seconds)
            self.report.row(ADVICE_MEMORY, peaks, size)


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/peers/run", description=__doc__)
    option, usual = (
        parser.add_argument,
        f"{FEWEST_REPEATS} to {MOST_REPEATS}, by the case's speed; {FEWEST_REPEATS} if cold",
    )
    option("--repeats", type=int, metavar="N", help=f"timed runs of each query (default: {usual})")
    option("--turn", type=int, default=USUAL_TURN, metavar="N", help="short queries that an engine runs in a row")
    option("--seed", type=int, default=1, metavar="N", help="draws the columns of the table `drawn` (default: 1)")
    option("--data", type=Path, metavar="DIR", help="keep the generated files here between runs")
    option("--spellings", action="store_true", help="also list the query that each engine was timed with")
    options, wanted = parse(parser, NAMES, "TPC-H's scale, and the other tables' millions of rows")
    if options.repeats is not None and options.repeats <= 0:
        parser.error("--repeats must be above zero")

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skewd-peers-")))

        def folder(name: str) -> Path:
            (scratch / name).mkdir()
            return scratch / name

        engines = (
            stack.enter_context(closing(Skewd(folder("skewd")))),
            stack.enter_context(closing(DuckDB(folder("duckdb")))),
            stack.enter_context(closing(ClickHouse(folder("clickhouse")))),
        )
        data, report = Data((options.data or scratch).resolve(), options.scale), Report(engines, options.scale)
        run = Run(wanted, options.repeats, options.turn, options.spellings, data, scratch, engines, report)
        for subject, shape in zip(operators.SUBJECTS, (None, shapes.wide(), shapes.drawn(options.seed)), strict=True):
            with report.attempt(subject.name):
                run.time_operators(subject, shape)
        with report.attempt("TPC-H"):
            run.time_tpch()
        with report.attempt("advisor"):
            run.time_advisor()
        report.finish()
        return int(report.failed)


if __name__ == "__main__":
    sys.exit(main())

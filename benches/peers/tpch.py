"""TPC-H's 22 queries, and its tables under the keys that `skewd advise` chooses."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from common.daemon import environment
from peers.checks import same
from peers.data import Data, tpch_catalog
from peers.engines import Engine, warm
from peers.timing import Work

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
NUMBERS = range(1, 23)

# For each query without a date: one of its literals, then others that the specification allows in its place.
LITERALS = {
    2: ("EUROPE", "ASIA", "AFRICA", "AMERICA"),
    9: ("green", "ivory", "khaki", "olive"),
    11: ("GERMANY", "FRANCE", "JAPAN", "PERU"),
    13: ("requests", "packages", "accounts", "deposits"),
    16: ("Brand#45", "Brand#44", "Brand#43", "Brand#42"),
    17: ("Brand#23", "Brand#24", "Brand#25", "Brand#22"),
    18: ("300", "312", "313", "314"),
    19: ("Brand#12", "Brand#13", "Brand#14", "Brand#15"),
    21: ("SAUDI ARABIA", "FRANCE", "JAPAN", "PERU"),
    22: ("'13'", "'14'", "'15'", "'16'"),
}


def query(number: int, scale: float, repeat: int) -> str:
    """The text of a query. Each repeat moves its dates by a day, or takes the next of its literals."""
    text: str = tpch_catalog().execute(f"SELECT query FROM tpch_queries() WHERE query_nr = {number}").fetchone()[0]
    text = re.sub(r"\d{4}-\d\d-\d\d", lambda day: str(date.fromisoformat(day[0]) + timedelta(days=repeat)), text)
    if literals := LITERALS.get(number):
        text = text.replace(literals[0], literals[repeat % len(literals)])
    return text.replace("0.0001000000", f"{0.0001 / scale:.10f}").strip().removesuffix(";")


def work(number: int, scale: float, repeat: int) -> Work:
    text = query(number, scale, repeat)
    return Work({"skewd": [text], "DuckDB": [text]}, [same(ties=True)])


def load(data: Data, scratch: Path, engines: Sequence[Engine]) -> list[str]:
    """Stores the tables in each engine, with the same sort keys, and describes the keys."""
    tables = {name: data.tpch(name) for name in TABLES}
    (scratch / "ddl.sql").write_text("".join(f"{table.create()} DISTSTYLE EVEN;\n" for table in tables.values()))
    (scratch / "workload.sql").write_text(";\n".join(query(number, data.scale, 0) for number in NUMBERS))
    command = [os.environ["SKEWD"], "advise", *(str(table.file) for table in tables.values())]
    command += ["--ddl", "ddl.sql", "--workload", "workload.sql", "--format", "json"]
    advice = json.loads(subprocess.check_output(command, cwd=scratch, env=environment()))
    if unread := advice["workload"]["unread"]:
        raise RuntimeError(f"the advisor could not read {unread}")
    described = []
    for advised in advice["tables"]:
        table = replace(tables[advised["name"]], diststyle=advised["diststyle"], sortkey=tuple(advised["sortkey"]))
        for engine in engines:
            engine.run(f"DROP TABLE IF EXISTS {table.name}")
            engine.load(table)
            engine.settle(table)
            warm(engine, table)
        order = f" sorted by {', '.join(table.sortkey)}" if table.sortkey else ""
        described.append(f"{table.name} {table.diststyle}{order}")
    return described

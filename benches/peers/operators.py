"""The cases for SAMPLE, TOP and the sorts, in each engine's words."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

from peers.checks import above, arranged, distinct, same, shaped
from peers.engines import REDUCERS
from peers.timing import Work


@dataclass(frozen=True)
class Subject:
    """What the cases need to know of a table."""

    name: str
    columns: int
    identity: tuple[str, ...]
    sortkey: str
    other: str
    filtered: str
    bounds: range
    """Values of `filtered` that about a tenth of the rows exceed."""


LINEITEM = Subject(
    "lineitem", 16, ("l_orderkey", "l_linenumber"), "l_shipdate", "l_extendedprice", "l_quantity", range(42, 49)
)
WIDE = Subject("wide", 100, ("id",), "seen", "score", "price_1", range(870, 921))
DRAWN = replace(WIDE, name="drawn")
SUBJECTS = (LINEITEM, WIDE, DRAWN)


COLD = ", cold"
"""Ends the name of a case that is timed with empty caches."""

Template = Callable[[int, int], Work]
"""Gives the work from the table's row count and the repeat's number."""


def _nudge(repeat: int) -> int:
    """Moves a size a little to either side, so that a query's text differs from the last."""
    return (0, 1, -1)[repeat % 3]


def _spelled(skewd: str, duckdb: list[str], clickhouse: list[str] | None = None) -> dict[str, list[str]]:
    return {"skewd": [skewd], "DuckDB": duckdb, "ClickHouse": clickhouse or duckdb}


def _exact_samples(table: str, n: int) -> tuple[list[str], list[str]]:
    """The peers' ways to draw n rows, each with the same chance. Samples of whole blocks are other work."""
    every, place = f"SELECT * FROM {table}", "_part, _part_offset"
    duckdb = [
        f"{every} WHERE rowid IN (SELECT rowid FROM {table} USING SAMPLE reservoir({n} ROWS))",
        f"{every} WHERE rowid IN (SELECT rowid FROM {table} ORDER BY random() LIMIT {n})",
        f"{every} USING SAMPLE reservoir({n} ROWS)",
        f"{every} ORDER BY random() LIMIT {n}",
    ]
    clickhouse = [
        f"{every} ORDER BY rand() LIMIT {n}",
        f"{every} WHERE ({place}) IN (SELECT {place} FROM {table} ORDER BY rand() LIMIT {n})",
    ]
    return duckdb, clickhouse


def _sample(table: Subject, size: int, rows: int, repeat: int) -> Work:
    n = size + _nudge(repeat)
    spellings = _spelled(f"SELECT * FROM {table.name} SAMPLE {n}", *_exact_samples(table.name, n))
    return Work(spellings, [shaped(min(n, rows), table.columns), distinct(table.identity)])


def _sample_percent(table: Subject, rows: int, repeat: int) -> Work:
    """The peers may also toss a coin for each row, which gives only about the right count."""
    basis_points = 100 + _nudge(repeat)
    n, share, every = (rows * basis_points + 5000) // 10000, basis_points / 10000, f"SELECT * FROM {table.name}"
    duckdb, clickhouse = _exact_samples(table.name, n)
    spellings = _spelled(
        f"{every} SAMPLE {share}",
        [f"{every} USING SAMPLE {basis_points / 100}% (bernoulli)", f"{every} WHERE random() < {share}", duckdb[0]],
        [f"{every} WHERE rand() < {round(share * 2**32)}", clickhouse[0]],
    )
    return Work(spellings, [shaped(n, table.columns, peers_slack=6 * math.sqrt(n)), distinct(table.identity)])


def _top_spellings(table: Subject, n: int, clause: str) -> dict[str, list[str]]:
    limited = f"SELECT * FROM {table.name} {clause} LIMIT {n}"
    # Small blocks on one thread spare ClickHouse reading rows that it will not return.
    lean = f"{limited} SETTINGS max_threads = 1, max_block_size = 256"
    return _spelled(f"SELECT TOP {n} * FROM {table.name} {clause}", [limited], [limited, lean])


def _top(table: Subject, rows: int, repeat: int) -> Work:
    n = 10 + _nudge(repeat)
    return Work(_top_spellings(table, n, ""), [shaped(n, table.columns), distinct(table.identity)])


def _top_filtered(table: Subject, rows: int, repeat: int) -> Work:
    bound = table.bounds[repeat % len(table.bounds)]
    checks = [shaped(10, table.columns), distinct(table.identity), above(table.filtered, bound)]
    return Work(_top_spellings(table, 10, f"WHERE {table.filtered} > {bound}"), checks)


def _top_ordered(table: Subject, column: str, direction: str, rows: int, repeat: int) -> Work:
    n = 10 + _nudge(repeat)
    checks = [shaped(n, table.columns), distinct(table.identity), same(column)]
    return Work(_top_spellings(table, n, f"ORDER BY {column} {direction}"), checks)


def _one_day(rows: int, repeat: int) -> Work:
    rest = (
        "l_shipmode, sum(l_extendedprice) AS total FROM lineitem "
        f"WHERE l_shipdate = DATE '{date(1994, 1, 1) + timedelta(days=repeat * 17 % 1400)}' "
        "GROUP BY l_shipmode ORDER BY total DESC, l_shipmode"
    )
    limited = f"SELECT {rest} LIMIT 3"
    return Work(_spelled(f"SELECT TOP 3 {rest}", [limited], [limited, f"{limited} SETTINGS max_threads = 1"]), [same()])


def _arrange(clause: str, rows: int, repeat: int) -> Work:
    """The peers have no reducers. They may sort everything, or ask for each reducer's rows in turn."""
    pair = "l_extendedprice, l_orderkey"
    scan = f"SELECT {pair} FROM lineitem"
    full = f"{scan} ORDER BY {pair}"

    def in_turn(key: str, order: str = "") -> str:
        return "; ".join(f"{scan} WHERE {key} % {REDUCERS} = {at} {order}" for at in range(REDUCERS))

    def peers(hash_function: str) -> list[str]:
        if clause == "ORDER BY":
            return [full]
        if clause == "SORT BY":
            return [full, in_turn("l_orderkey", f"ORDER BY {pair}")]
        if clause == "CLUSTER BY":
            return [full, in_turn(f"{hash_function}({pair})", f"ORDER BY {pair}")]
        key = f"{hash_function}(l_extendedprice)"
        return [in_turn(key), f"{scan} ORDER BY {key} % {REDUCERS}"]

    if clause == "DISTRIBUTE BY":
        keys, check = "l_extendedprice", arranged(groups=REDUCERS)
    else:
        keys, check = pair, arranged(runs=1 if clause == "ORDER BY" else REDUCERS)
    return Work(_spelled(f"{scan} {clause} {keys}", peers("hash"), peers("cityHash64")), [shaped(rows, 2)], [check])


def cases(table: Subject) -> dict[str, Template]:
    found: dict[str, Template] = {
        "SAMPLE 10": partial(_sample, table, 10),
        "SAMPLE 1,000": partial(_sample, table, 1000),
        "SAMPLE 1%": partial(_sample_percent, table),
        "TOP 10": partial(_top, table),
        "TOP 10 with a filter": partial(_top_filtered, table),
        "TOP 10 by the sort key": partial(_top_ordered, table, table.sortkey, "ASC"),
        "TOP 10 by another column": partial(_top_ordered, table, table.other, "DESC"),
    }
    if table is LINEITEM:
        found["one day, grouped, top 3"] = _one_day
        cold = {name + COLD: template for name, template in found.items()}
        for clause in ("ORDER BY", "SORT BY", "DISTRIBUTE BY", "CLUSTER BY"):
            found[f"two columns, {clause}"] = partial(_arrange, clause)
        found |= cold  # Last, because they empty the caches.
    return {f"{table.name}: {name}": template for name, template in found.items()}

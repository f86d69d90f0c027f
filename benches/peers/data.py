"""The tables, and their generated files."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Table:
    name: str
    file: Path
    columns: dict[str, str]
    diststyle: str = "EVEN"
    """For skewd, as the advisor spells it: EVEN, ALL or KEY(column)."""
    sortkey: tuple[str, ...] = ()
    few_valued: tuple[str, ...] = ()
    """The text columns that ClickHouse is told to keep in a dictionary; the others find this out themselves."""

    def create(self) -> str:
        return f"CREATE TABLE {self.name} ({', '.join(f'{name} {kind}' for name, kind in self.columns.items())})"


@cache
def tpch_catalog() -> Any:
    """A DuckDB connection that has TPC-H's queries and its empty tables."""
    extension = files("duckdb_extension_tpch") / "extensions" / f"v{duckdb.__version__}" / "tpch.duckdb_extension"
    return duckdb.connect().execute(f"LOAD '{extension}'; CALL dbgen(sf = 0)")


def wide_columns() -> list[tuple[str, str, str]]:
    """The name, type and formula of 100 columns. Every value depends on the row number `i` alone."""
    columns = [
        ("id", "BIGINT NOT NULL", "i"),
        ("seen", "TIMESTAMP NOT NULL", "TIMESTAMP '2024-01-01' + to_seconds((hash(i) % 31536000)::BIGINT)"),
        ("score", "DOUBLE PRECISION NOT NULL", "hash(i, 'score') % 1000000007 / 1e6"),
    ]
    families = [
        ("note", 4, "VARCHAR", "repeat(hex({h}) || ' lorem ipsum ', (1 + {h} % 8)::INT)"),
        ("tag", 15, "VARCHAR", "'tag-' || {h} % (4 + {n} * {n} * 10)"),
        ("ratio", 15, "DOUBLE PRECISION", "{h} / 1.8e19"),
        ("price", 20, "DOUBLE PRECISION", "{h} % 100000 / 100"),
        ("count", 30, "INTEGER", "{h} % (2::UBIGINT << {n})"),
        ("day", 8, "DATE", "DATE '2020-01-01' + ({h} % 2000)::INT"),
        ("flag", 5, "BOOLEAN", "{h} % 3 = 0"),
    ]
    for family, count, kind, formula in families:
        for n in range(count):
            noise, null_percent = f"hash(i * 100 + {len(columns)})", (0, 10, 50, 90)[n % 4]
            value = formula.format(h=noise, n=n)
            columns.append(
                (f"{family}_{n}", kind, f"CASE WHEN ({noise} >> 40) % 100 >= {null_percent} THEN {value} END")
            )
    return columns


class Data:
    """Generates each file when it is first asked for, unless an earlier run left it in the folder."""

    def __init__(self, folder: Path, scale: float) -> None:
        self.folder, self.scale = folder / f"scale-{scale:g}", scale
        self.unfinished = self.folder / "unfinished"
        self.unfinished.mkdir(parents=True, exist_ok=True)

    def tpch_file(self, name: str, form: str) -> Path:
        path = self.folder / f"{name}.{form}"
        if not path.exists():
            options = ["--quiet", "--overwrite", "-s", str(self.scale), "-T", name, "-o", str(self.unfinished)]
            subprocess.run([Path(sys.executable).with_name("tpchgen-cli"), form, *options], check=True)
            (self.unfinished / path.name).rename(path)
        return path

    def tpch(self, name: str) -> Table:
        described = tpch_catalog().execute(f"DESCRIBE {name}").fetchall()
        return Table(name, self.tpch_file(name, "csv"), {row[0]: f"{row[1]} NOT NULL" for row in described})

    def lineitem(self) -> Table:
        plain, few_valued = self.tpch("lineitem"), ("l_returnflag", "l_linestatus", "l_shipinstruct", "l_shipmode")
        return Table(plain.name, plain.file, plain.columns, "KEY(l_orderkey)", ("l_shipdate",), few_valued)

    def wide(self) -> Table:
        path, columns, rows = self.folder / "wide.parquet", wide_columns(), round(self.scale * 1_000_000)
        if not path.exists():
            values = ", ".join(f"({formula})::{kind.split()[0]} AS {name}" for name, kind, formula in columns)
            draft = self.unfinished / path.name
            with duckdb.connect(config={"preserve_insertion_order": False}) as connection:
                connection.execute(f"CREATE TABLE numbers AS FROM range({rows}) AS r(i)")  # Scanned in parallel.
                connection.execute(f"COPY (SELECT {values} FROM numbers) TO '{draft}'")
            draft.rename(path)
        assert pq.read_metadata(path).num_rows == rows
        tags = tuple(name for name, _, _ in columns if name.startswith("tag_"))
        return Table("wide", path, {name: kind for name, kind, _ in columns}, "KEY(id)", ("seen",), tags)

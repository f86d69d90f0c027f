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

from peers.shapes import Shape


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

    def of_shape(self, shape: Shape) -> Table:
        path, rows = self.folder / f"{shape.file_stem}.parquet", round(self.scale * 1_000_000)
        if not path.exists():
            values = ", ".join(f"({c.formula})::{c.kind.removesuffix(' NOT NULL')} AS {c.name}" for c in shape.columns)
            draft = self.unfinished / path.name
            with duckdb.connect(config={"preserve_insertion_order": False}) as connection:
                connection.execute(f"CREATE TABLE numbers AS FROM range({rows}) AS r(i)")  # Scanned in parallel.
                connection.execute(f"COPY (SELECT {values} FROM numbers) TO '{draft}'")
            draft.rename(path)
        assert pq.read_metadata(path).num_rows == rows
        tags = tuple(column.name for column in shape.columns if column.name.startswith("tag_"))
        return Table(shape.name, path, {c.name: c.kind for c in shape.columns}, "KEY(id)", ("seen",), tags)

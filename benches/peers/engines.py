"""The three engines behind one interface. Each keeps its tables on disk, in a folder of its own."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import duckdb
import pyarrow as pa
from chdb.session import Session

from common import daemon
from common.markdown import CORES
from peers.data import Table

REDUCERS = 4


class Engine(Protocol):
    name: str
    version: str
    folder: Path

    def open(self) -> None: ...

    def run(self, sql: str) -> None: ...

    def fetch(self, sql: str) -> pa.Table:
        """The whole result of one query."""

    def load(self, table: Table) -> None:
        """Creates and fills the table, and returns once it is durable."""

    def settle(self, table: Table) -> None:
        """Finishes what a load left to the background, so that it takes no time from the queries."""

    def stored_bytes(self) -> int: ...

    def close(self) -> None: ...


def warm(engine: Engine, table: Table) -> None:
    """Has the engine read all of the table, which it then keeps in whatever caches it has."""
    for column in table.columns:
        engine.fetch(f"SELECT {column} FROM {table.name}")


def chill(engine: Engine) -> None:
    """Leaves the engine ready for a query, with its tables in no cache of its own or of the system's."""
    engine.close()
    engine.open()
    engine.fetch("SELECT 1")
    # Evicted last, because opening may read the files.
    for path in _files(engine.folder):
        with suppress(FileNotFoundError), open(path, "rb") as file:  # ClickHouse removes merged parts meanwhile.
            os.fsync(file.fileno())  # Only clean pages can be evicted.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _files(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in _files(folder))


class Skewd:
    name = "skewd"

    def __init__(self, home: Path) -> None:
        self.daemon = daemon.Daemon(home)
        self.folder, self.version = self.daemon.data, daemon.version()
        self.open()

    def open(self) -> None:
        self.daemon.start()
        self.run(f"SET mapreduce.job.reduces = {REDUCERS}")

    def run(self, sql: str) -> None:
        self.daemon.client.json(sql)

    def fetch(self, sql: str) -> pa.Table:
        return self.daemon.client.arrow(sql)

    def load(self, table: Table) -> None:
        columns = dict(table.columns)
        keys = f"DIST{table.diststyle}" if table.diststyle.startswith("KEY") else f"DISTSTYLE {table.diststyle}"
        if table.sortkey:
            columns[table.sortkey[0]] += " ENCODE AZ64"  # Unless it names an encoding, this column is stored raw.
            keys += f" SORTKEY ({', '.join(table.sortkey)})"
        form = "CSV IGNOREHEADER 1" if table.file.suffix == ".csv" else "PARQUET"
        self.run(f"{replace(table, columns=columns).create()} {keys}; COPY {table.name} FROM '{table.file}' {form}")

    def settle(self, table: Table) -> None:
        pass

    def stored_bytes(self) -> int:
        return _folder_bytes(self.folder)

    def close(self) -> None:
        self.daemon.stop()


class DuckDB:
    name = "DuckDB"

    def __init__(self, folder: Path) -> None:
        self.folder, self.version = folder, duckdb.__version__
        self.open()

    def open(self) -> None:
        config = {"threads": CORES, "storage_compatibility_version": "latest"}
        self.connection = duckdb.connect(self.folder / "peers.duckdb", config=config)
        self.run("SET enable_progress_bar = false")

    def run(self, sql: str) -> None:
        self.connection.execute(sql)

    def fetch(self, sql: str) -> pa.Table:
        return self.connection.execute(sql).to_arrow_table()

    def load(self, table: Table) -> None:
        source = f"read_parquet('{table.file}')"
        if table.file.suffix == ".csv":
            types = {name: kind.removesuffix(" NOT NULL") for name, kind in table.columns.items()}
            source = f"read_csv('{table.file}', header = true, auto_detect = false, columns = {types})"
        order = f"ORDER BY {', '.join(table.sortkey)}" if table.sortkey else ""
        self.run(f"{table.create()}; INSERT INTO {table.name} FROM {source} {order}")

    def settle(self, table: Table) -> None:
        self.run("CHECKPOINT")

    def stored_bytes(self) -> int:
        return _folder_bytes(self.folder)

    def close(self) -> None:
        self.connection.close()


class ClickHouse:
    name = "ClickHouse"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.open()
        self.version = str(self.fetch("SELECT version()")[0][0])

    def open(self) -> None:
        self.session = Session(str(self.folder))
        self.run(f"SET max_threads = {CORES}, max_insert_threads = {CORES}")
        self.run("SET output_format_arrow_compression_method = 'none'")
        self.run("SET query_plan_max_limit_for_lazy_materialization = 0")  # No limit: it helps the larger samples.
        self.run("SET use_query_condition_cache = 0")  # It would remember which rows an earlier repeat matched.

    def run(self, sql: str) -> None:
        self.session.query(sql)

    def fetch(self, sql: str) -> pa.Table:
        result = self.session.query(sql, "ArrowStream")
        # Reads the result where it lies; the table keeps it alive.
        memory = result.get_memview()
        view = pa.py_buffer(memory.view())
        return pa.ipc.open_stream(pa.foreign_buffer(view.address, view.size, (result, memory))).read_all()

    def load(self, table: Table) -> None:
        def column(name: str, declared: str) -> str:
            kind = declared.removesuffix(" NOT NULL")
            kind = "DateTime64(6, 'UTC')" if kind == "TIMESTAMP" else kind
            kind = kind if declared.endswith(" NOT NULL") else f"Nullable({kind})"
            return f"{name} LowCardinality({kind})" if name in table.few_valued else f"{name} {kind}"

        self.run(
            f"CREATE TABLE {table.name} ({', '.join(column(*item) for item in table.columns.items())}) "
            f"ENGINE = MergeTree ORDER BY ({', '.join(table.sortkey)}) "
            "SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"
        )
        form = "CSVWithNames" if table.file.suffix == ".csv" else "Parquet"
        self.run(f"INSERT INTO {table.name} SELECT * FROM file('{table.file}', {form})")

    def settle(self, table: Table) -> None:
        self.run(f"OPTIMIZE TABLE {table.name} FINAL")

    def stored_bytes(self) -> int:
        return int(self.fetch("SELECT sum(bytes_on_disk) FROM system.parts WHERE active")[0][0].as_py())

    def close(self) -> None:
        self.session.close()

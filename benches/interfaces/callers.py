"""The ways to call skewd, each of which times a script and counts the rows of its answer."""

import gc
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg

from common.daemon import Daemon
from common.launch import Finished, launch


@dataclass
class Figure:
    seconds: float = 0
    peak: int = 0
    """The most resident bytes of the process that held the store."""
    statements: int = 0
    """How many ran one after another, if their rate is of interest."""


def require(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what} gave {found}, not {wanted}")


@contextmanager
def watch(daemon: Daemon) -> Iterator[Figure]:
    """Fills in the figure of the daemon's work in the block."""
    figure = Figure()
    daemon.take_peak()
    gc.disable()  # Python's collections over a million new rows would take longer than the daemon does.
    try:
        start = time.perf_counter()
        yield figure
        figure.seconds = time.perf_counter() - start
    finally:
        gc.enable()

    figure.peak = daemon.take_peak()


def skewd_sql(daemon: Daemon, script: str) -> Finished:
    """Runs the command on the daemon's folder, whether or not the daemon is running."""
    return launch([os.environ["SKEWD"], "sql", "--format", "csv"], daemon.home, daemon.environment, script)


class Caller(ABC):
    name: str

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon

    def open(self) -> None:
        self.daemon.start()

    def close(self) -> None:
        self.daemon.kill()

    @abstractmethod
    def time(self, *scripts: str, rows: int = 0) -> Figure:
        """Sends the scripts one after another. Each must answer with `rows` rows."""


class Command(Caller):
    name = "skewd sql"

    def time(self, *scripts: str, rows: int = 0) -> Figure:
        with watch(self.daemon) as figure:
            seconds = self._launch(scripts, rows).seconds
        return Figure(seconds, figure.peak)

    def _launch(self, scripts: tuple[str, ...], rows: int) -> Figure:
        runs = [skewd_sql(self.daemon, script) for script in scripts]
        for run in runs:
            require(len(run.output.splitlines()[1:]), rows, "the count of rows")
        return Figure(sum(run.seconds for run in runs), max(run.peak for run in runs))


class LoneCommand(Command):
    name = "skewd sql, no daemon"

    def open(self) -> None:
        pass

    def time(self, *scripts: str, rows: int = 0) -> Figure:
        return self._launch(scripts, rows)


class Connection(Caller):
    @abstractmethod
    def _count(self, script: str) -> int:
        """Fetches and decodes all rows."""

    def time(self, *scripts: str, rows: int = 0) -> Figure:
        with watch(self.daemon) as figure:
            counts = {self._count(script) for script in scripts}
        require(counts, {rows}, "the count of rows")
        return figure


class Json(Connection):
    name = "HTTP JSON"

    def _count(self, script: str) -> int:
        return len(self.daemon.client.json(script)["rows"])


class Arrow(Connection):
    name = "HTTP Arrow"

    def _count(self, script: str) -> int:
        return len(self.daemon.client.arrow(script))


class Postgres(Connection):
    name = "psycopg"
    connection: psycopg.Connection | None = None

    def open(self) -> None:
        super().open()
        address = f"host=127.0.0.1 port={self.daemon.pg} dbname=dev user=bench"
        # Nothing is prepared, as on the other interfaces.
        self.connection = psycopg.connect(address, password=self.daemon.token, autocommit=True, prepare_threshold=None)

    def _count(self, script: str) -> int:
        assert self.connection
        cursor = self.connection.execute(script)
        return len(cursor.fetchall()) if cursor.description else 0

    def close(self) -> None:
        if self.connection:
            self.connection.close()
        super().close()


COMMANDS, CONNECTIONS = (LoneCommand, Command), (Json, Arrow, Postgres)

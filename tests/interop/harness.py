"""A real daemon and a real PostgreSQL, each on loopback in a scratch folder, for the checks to drive."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import psycopg

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ["SKEWD_INTEROP_TOOLS"])
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"no {what} within {seconds} s")
        time.sleep(0.1)


class Daemon:
    token = "interop-token"

    def __init__(self, config: str = "", env: Mapping[str, str] | None = None) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="skewd-interop-"))
        self.http_port, self.pg_port = free_port(), free_port()
        self.env = {"SKEWD_TOKEN": self.token, **(env or {})}
        (self.home / "config.toml").write_text(config)
        addresses = ["--http", f"127.0.0.1:{self.http_port}", "--pg", f"127.0.0.1:{self.pg_port}"]
        with open(self.home / "log", "wb") as log:
            self.process = subprocess.Popen(
                [os.environ["SKEWD"], "serve", *addresses], cwd=self.home, env=self.env, stderr=log
            )
        wait_for(self._is_ready, "ready daemon")

    def _is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError((self.home / "log").read_text())
        try:
            return bool(DIRECT.open(f"http://127.0.0.1:{self.http_port}/-/ready").read())
        except OSError:
            return False

    def text(self, method: str, path: str, body: object = None) -> str:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.http_port}{path}", data, headers, method=method)
        with DIRECT.open(request) as response:
            return str(response.read().decode())

    def api(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.text(method, path, body))

    def command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs skewd in the daemon's folder, where it finds the daemon."""
        command = [os.environ["SKEWD"], *arguments]
        return subprocess.run(command, cwd=self.home, env=self.env, capture_output=True, text=True, timeout=300)

    def sql(self, text: str) -> Any:
        """The rows of the last statement."""
        return self.api("POST", "/api/v1/sql", {"sql": text})["results"][-1]["rows"]

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.home)


class Postgres:
    """Over TCP every user needs a password. The superuser `ada` needs none on the Unix socket in its folder."""

    def __init__(self) -> None:
        self.home, self.port = Path(tempfile.mkdtemp(prefix="skewd-postgres-")), free_port()
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.give(self.home)
        logins = ["--username=ada", "--auth-local=trust", "--auth-host=scram-sha-256"]
        self._run("initdb", *logins, "--encoding=UTF8", "--no-locale", "--no-sync")

    def _run(self, program: str, *arguments: str) -> None:
        newest = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
        command = [str(newest.with_name(program)), "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self.home, env={}, user=self.user, stdout=subprocess.DEVNULL, check=True, timeout=180
        )

    def give(self, path: Path) -> None:
        """Makes the server's user the owner."""
        if self.user:
            shutil.chown(path, self.user)

    def start(self, **settings: object) -> None:
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "fsync": "off", "autovacuum": "off", **settings}
        options = " ".join(f"-c {name}={value}" for name, value in settings.items())
        self._run("pg_ctl", "start", "--timeout=170", "-l", "log", "-o", f"-k {self.home} {options}")

    def stop(self) -> None:
        if (self.home / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--timeout=170", "--mode=fast")

    def connect(self, database: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(host=str(self.home), port=self.port, user="ada", dbname=database, autocommit=True)

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.home)

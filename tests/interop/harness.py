"""Real servers, each on loopback in a scratch folder, for the checks and for benches/scale to drive."""

import contextlib
import hashlib
import hmac
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import psycopg

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ["SKEWD_INTEROP_TOOLS"])
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SEAWEEDFS = "seaweedfs=4.18"
RATTLER = "py-rattler==0.28.0"
RATTLER_INSTALL = """
import asyncio, sys, rattler
async def main():
    records = await rattler.solve(["conda-forge"], [sys.argv[1]], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, sys.argv[2], show_progress=False)
asyncio.run(main())
"""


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


def install_seaweedfs() -> Path:
    """Its program, from conda-forge. Where there is no conda client, the conda project's library stands in."""
    prefix = TOOLS / SEAWEEDFS.replace("=", "-")
    program = prefix / "bin/weed"
    if program.exists():
        return program
    shutil.rmtree(prefix, ignore_errors=True)
    if client := shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda"):
        channel = ["--override-channels", "--channel", "conda-forge"]
        create = [client, "create", "--quiet", "--yes", "--prefix", str(prefix), *channel, SEAWEEDFS]
        subprocess.run(create, stdout=sys.stderr, check=True)
    else:
        with tempfile.TemporaryDirectory() as library:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, "--target", library, RATTLER], check=True)
            subprocess.run([sys.executable, "-c", RATTLER_INSTALL, SEAWEEDFS, prefix], cwd=library, check=True)
    return program


class Seaweed:
    """An S3 server that admits one pair of keys."""

    key_id, secret, region = "AKIAINTEROP", "r1ght/Secret+0f/the/S3/server", "us-east-1"

    def __init__(self) -> None:
        program, self.home = install_seaweedfs(), Path(tempfile.mkdtemp(prefix="skewd-s3-"))
        keys = [{"accessKey": self.key_id, "secretKey": self.secret}]
        identity = {"name": "ada", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}
        (self.home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        with contextlib.ExitStack() as held:
            ports = {
                name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names
            }
        self.port: int = ports["s3.port"]
        # It also listens on these, and they cannot be moved.
        self.sockets = [Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock") for part in parts]
        settings = {
            **ports,
            "dir": self.home,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": self.home / "filer.sock",
            "s3": "true",
            "s3.config": self.home / "s3.json",
            "s3.localSocket": self.home / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [str(program), "server", *(f"-{name}={value}" for name, value in settings.items())]
        with open(self.home / "log", "wb") as log:
            env = {"HOME": str(self.home), "TMPDIR": str(self.home)}
            self.process = subprocess.Popen(command, cwd=self.home, env=env, stdout=log, stderr=log)
        try:
            wait_for(self._is_ready, "ready S3 server", 300)
        except BaseException:
            self.close()
            raise

    def _is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError((self.home / "log").read_text())
        try:
            self.put("ready")
        except OSError:
            return False
        return True

    def env(self, port: int | None = None) -> dict[str, str]:
        """Everything that a client needs, so that it looks nowhere else. `port` is that of a proxy."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": self.region,
        }

    def put(self, name: str, content: bytes = b"") -> None:
        """Makes a bucket, or writes `bucket/key`."""
        path, now = urllib.parse.quote(f"/{name}"), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest, scope = hashlib.sha256(content).hexdigest(), f"{now[:8]}/{self.region}/s3/aws4_request"
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": digest, "x-amz-date": now}
        signed = ";".join(headers)
        request = ["PUT", path, "", *(f"{header}:{value}" for header, value in headers.items()), "", signed, digest]
        claim = ["AWS4-HMAC-SHA256", now, scope, hashlib.sha256("\n".join(request).encode()).hexdigest()]
        key = f"AWS4{self.secret}".encode()
        for part in [*scope.split("/"), "\n".join(claim)]:
            key = hmac.digest(key, part.encode(), "sha256")
        proof = f"Credential={self.key_id}/{scope}, SignedHeaders={signed}, Signature={key.hex()}"
        headers |= {"authorization": f"AWS4-HMAC-SHA256 {proof}", "content-type": "application/octet-stream"}
        upload = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", content, headers, method="PUT")
        DIRECT.open(upload, timeout=300).close()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.home)
        for path in self.sockets:
            path.unlink(missing_ok=True)


class Worker:
    """A `skewd worker`, which has `env` and the daemons' token for its whole environment."""

    def __init__(self, env: Mapping[str, str], config: str = "") -> None:
        self.home = Path(tempfile.mkdtemp(prefix="skewd-worker-"))
        (self.home / "config.toml").write_text(config)
        env = {"SKEWD_TOKEN": Daemon.token, "TMPDIR": str(self.home), **env}
        with open(self.home / "log", "wb") as log:
            command = [os.environ["SKEWD"], "worker", "--listen", "127.0.0.1:0"]
            self.process = subprocess.Popen(command, cwd=self.home, env=env, stderr=log)
        try:
            wait_for(self._ports, "listening worker", 300)
        except BaseException:
            self.close()
            raise
        self.port = int(self._ports()[0])
        self.address = f"127.0.0.1:{self.port}"

    def _ports(self) -> list[str]:
        if self.process.poll() is not None:
            raise RuntimeError(self.log())
        return re.findall(r"listening on 127\.0\.0\.1:(\d+)\n", self.log())

    def log(self) -> str:
        return (self.home / "log").read_text()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.home)


class Proxy:
    """Passes TCP on to another loopback port, and counts the bytes. A request that `holds` picks is never passed on."""

    def __init__(self, target: int, holds: Callable[[bytes], bool] = lambda _: False) -> None:
        self.target, self.holds, self.holding = target, holds, threading.Event()
        self.sent = self.answered = 0
        self.lock, self.listener = threading.Lock(), socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.address, self.sockets = f"127.0.0.1:{self.port}", [self.listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                self.sockets.append(client)
                server = socket.create_connection(("127.0.0.1", self.target))
                self.sockets.append(server)
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source: socket.socket, sink: socket.socket, is_request: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                if is_request and self.holds(data):
                    return self.holding.set()
                with self.lock:
                    if is_request:
                        self.sent += len(data)
                    else:
                        self.answered += len(data)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

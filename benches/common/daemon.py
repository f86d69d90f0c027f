"""Starts and stops a skewd daemon, with its configuration, log and data folder in one home folder."""

import os
import re
import secrets
import socket
import subprocess
import time
from pathlib import Path

from common.client import Client

START_SECONDS_MAX = 600


def version() -> str:
    return subprocess.check_output([os.environ["SKEWD"], "--version"], text=True).split()[-1]


def environment() -> dict[str, str]:
    """The environment without the variables that would configure skewd."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SKEWD_")}


def _free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


class Daemon:
    def __init__(self, home: Path) -> None:
        self.home, self.data, self.token = home, home / "skewd-data", secrets.token_hex()
        self.environment = environment() | {"SKEWD_TOKEN": self.token}
        self.process: subprocess.Popen[bytes] | None = None
        (home / "config.toml").write_text('[bench]\ninterval = "0s"\n')

    def start(self) -> None:
        """Returns once `client` has a session."""
        self.http, self.pg = _free_ports()
        command = [os.environ["SKEWD"], "serve", "--http", f"127.0.0.1:{self.http}", "--pg", f"127.0.0.1:{self.pg}"]
        with open(self.home / "log", "wb") as log:
            self.process = subprocess.Popen(command, cwd=self.home, env=self.environment, stdout=log, stderr=log)
        try:
            self.client = self._await_client(self.process)
        except BaseException:
            self.kill()
            raise

    def _await_client(self, process: subprocess.Popen[bytes]) -> Client:
        deadline = time.monotonic() + START_SECONDS_MAX
        while process.poll() is None and time.monotonic() < deadline:
            try:
                return self.connect()
            except ConnectionError:
                time.sleep(0.002)
        raise RuntimeError(f"skewd did not start: {(self.home / 'log').read_text()}")

    def connect(self) -> Client:
        return Client(self.http, self.token)

    def take_peak(self) -> int:
        """The most bytes that were resident since the last call, or since the start."""
        assert self.process
        folder = Path("/proc", str(self.process.pid))
        [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())
        (folder / "clear_refs").write_text("5")
        return int(kibibytes) * 1024

    def stop(self) -> None:
        assert self.process
        self.client.close()
        self.process.terminate()
        if self.process.wait():
            raise RuntimeError(f"skewd did not stop cleanly: {(self.home / 'log').read_text()}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

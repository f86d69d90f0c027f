"""Runs a command, and measures its time and peak memory."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's size, so a small process stands between this one and the one measured.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024, file=sys.stderr)
sys.exit(status != 0)
"""


class Finished(NamedTuple):
    seconds: float
    peak: int
    output: bytes


def launch(command: list[str], folder: Path, environment: dict[str, str], script: str = "") -> Finished:
    """`script` is the command's standard input."""
    launcher = [sys.executable, "-S", "-c", LAUNCHER, *command]
    done = subprocess.run(launcher, cwd=folder, env=environment, input=script.encode(), capture_output=True)
    *errors, figures = done.stderr.decode().splitlines()
    if done.returncode:
        raise RuntimeError(" ".join(errors))
    seconds, peak = figures.split()
    return Finished(float(seconds), int(peak), done.stdout)

"""Measures `skewd advise --workers` on TPC-H's lineitem in S3, as files and workers grow. Exits with 1 if a case fails.

Installs SeaweedFS if it is missing. The files lie in TMPDIR, which needs 1 GB at scale 1.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.daemon import version
from common.launch import Finished, launch
from common.markdown import Sheet, duration, hardware, size
from common.options import parse
from scale.harness import Daemon, Proxy, Seaweed, Worker

FILES, WORKERS = (9, 90), (0, 1, 3, 6)
FILE_ROWS, LINEITEM_ROWS = 100_000, 6_000_000
CASES = {f"{files} files, {workers} workers": (files, workers) for files in FILES for workers in WORKERS}
HEADINGS = (
    *("Files", "Rows", "Parquet", "Workers", "Sent to workers", "Sent back"),
    *("CPU per worker", "Coordinator's CPU", "Worker's peak", "Coordinator's peak", "Wall time"),
)

# What the estimate assumes.
TARGET_BYTES, TARGET_FILE_BYTES, TARGET_WORKERS, TARGET_CORES, TARGET_S3_RATE = 10e12, 256e6, 50, 8, 500e6


@dataclass
class Measured:
    files: int
    stored: int
    table: Any
    command: Finished
    command_cpu: float
    sent: int
    answered: int
    worker_cpu: list[float]
    worker_peak: int
    passes: float
    """How many times the workers summarised each file."""


def _upload(s3: Seaweed, home: Path, scale: float) -> dict[int, int]:
    """Fills a folder of the bucket for each count of files, and gives the bytes in each."""
    parts = max(FILES)
    options = ["--quiet", "-T", "lineitem", "-s", str(scale * parts * FILE_ROWS / LINEITEM_ROWS), "--parts", str(parts)]
    subprocess.run([Path(sys.executable).with_name("tpchgen-cli"), "parquet", *options, "-o", home], check=True)
    files = sorted(home.rglob("*.parquet"), key=lambda path: int(re.findall(r"\d+", path.name)[-1]))
    s3.put("tpch")
    for count in FILES:
        for at, path in enumerate(files[:count]):
            s3.put(f"tpch/{count}/lineitem/part-{at:05}.parquet", path.read_bytes())
    return {count: sum(path.stat().st_size for path in files[:count]) for count in FILES}


def _cpu(worker: Worker) -> float:
    fields = Path(f"/proc/{worker.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _peak(worker: Worker) -> int:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())
    return int(kibibytes) * 1024


def _launch(command: list[str], home: Path, environment: dict[str, str]) -> tuple[Finished, float]:
    """With the CPU seconds of the command and its launcher."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    finished = launch(command, home, environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return finished, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _measure(s3: Seaweed, home: Path, files: int, stored: int, count: int) -> Measured:
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(s3.env()))) for _ in range(count)]
        proxies = [stack.enter_context(closing(Proxy(worker.port))) for worker in workers]
        command = [os.environ["SKEWD"], "advise", f"s3://tpch/{files}/lineitem", "--format", "json"]
        if workers:
            command += ["--workers", ",".join(proxy.address for proxy in proxies)]
        idle, (_, launcher_cpu) = [_cpu(worker) for worker in workers], _launch(["/bin/true"], home, {})
        finished, cpu = _launch(command, home, s3.env() | {"SKEWD_TOKEN": Daemon.token})
        summarised = re.findall(r"summarised ([\d,]+) file", "".join(worker.log() for worker in workers))
        return Measured(
            files=files,
            stored=stored,
            table=json.loads(finished.output)["tables"][0],
            command=finished,
            command_cpu=max(0, cpu - launcher_cpu),
            sent=sum(proxy.sent for proxy in proxies),
            answered=sum(proxy.answered for proxy in proxies),
            worker_cpu=[_cpu(worker) - before for worker, before in zip(workers, idle, strict=True)],
            worker_peak=max(map(_peak, workers), default=0),
            passes=sum(int(each.replace(",", "")) for each in summarised) / files,
        )


def _slice_rows(case: Measured) -> dict[str, list[int]]:
    return {key["columns"][0]: key["slice_rows"] for key in case.table["candidates"] if len(key["columns"]) == 1}


def _cells(case: Measured) -> list[str]:
    count = len(case.worker_cpu)
    sent, answered, cpu, peak = (
        (
            f"{case.sent / 1e3:,.0f} kB",
            size(case.answered),
            duration(sum(case.worker_cpu) / count),
            size(case.worker_peak),
        )
        if count
        else [""] * 4
    )
    data = [str(case.files), f"{case.table['rows']:,}", size(case.stored), str(count or "none")]
    command = [duration(case.command_cpu), peak, size(case.command.peak), duration(case.command.seconds)]
    return [*data, sent, answered, cpu, *command]


def _estimate(case: Measured) -> str:
    """From the case with the most files and workers."""
    growth, more_workers = TARGET_BYTES / case.stored, TARGET_WORKERS / len(case.worker_cpu)
    files, share = TARGET_BYTES / TARGET_FILE_BYTES, TARGET_BYTES / TARGET_WORKERS
    cpu, reading = sum(case.worker_cpu) * growth / TARGET_WORKERS, share * case.passes / TARGET_S3_RATE
    shortest, longest = max(cpu / TARGET_CORES, reading), cpu / TARGET_CORES + reading
    return f"""
**An estimate, not a measurement**, for {TARGET_BYTES / 1e12:.0f} TB of such Parquet \
({case.table["rows"] * growth / 1e9:,.0f} billion rows) on {TARGET_WORKERS} workers, from the last row:

| Figure | Estimate | Assumes |
|---|--:|---|
| CPU per worker | {cpu / 60:,.0f} min | the same CPU for each byte, with fixed costs scaled up too, \
and files that share out evenly |
| Read from S3 per worker | {share * case.passes / 1e9:,.0f} GB | as many passes as here: {case.passes:g} |
| Wall time | {shortest / 60:,.0f} to {longest / 60:,.0f} min | {TARGET_CORES} such cores kept busy and \
{TARGET_S3_RATE / 1e6:.0f} MB/s from S3 for each worker; reading overlaps computing wholly, or not at all |
| Sent to workers | {size(case.sent / case.files * files)} | {files:,.0f} files of {TARGET_FILE_BYTES / 1e6:.0f} MB, \
and the same bytes for each file |
| Sent back | {size(case.answered * more_workers)} | the same bytes from each worker, as summaries are bounded |
| Coordinator's CPU | {duration(case.command_cpu * more_workers)} | \
the same CPU for each summary, and none for listing the files |"""


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/scale/run", description=__doc__)
    options, wanted = parse(parser, list(CASES), f"multiplies the {FILE_ROWS:,} rows of each file")
    cases: dict[tuple[int, int], Measured] = {}
    with tempfile.TemporaryDirectory(prefix="skewd-scale-") as home, closing(Seaweed()) as s3:
        stored = _upload(s3, Path(home), options.scale)
        sheet = Sheet(f"skewd {version()}; {hardware()}, shared by all workers and the S3 server.", [], HEADINGS)
        for name, (files, workers) in CASES.items():
            if name in wanted:
                with sheet.attempt(name):
                    case = _measure(s3, Path(home), files, stored[files], workers)
                    if any(_slice_rows(case) != _slice_rows(other) for other in cases.values() if other.files == files):
                        raise ValueError("its rows per slice differ from those with another count of workers")
                    cases[files, workers] = case
                    sheet.line(*_cells(case))
    sheet.finish()
    if largest := cases.get((max(FILES), max(WORKERS))):
        print(_estimate(largest))
    return int(sheet.failed)


if __name__ == "__main__":
    sys.exit(main())

"""Times `skewd advise` on a Parquet file against a DuckDB query for the same figures, each in a process of its own."""

import json
import os
import statistics
import sys
from pathlib import Path

import pyarrow.parquet as pq

from common.daemon import environment
from common.launch import launch
from common.markdown import CORES
from peers.checks import require
from peers.timing import repeat_numbers

SLICES = 8

# DuckDB's time leaves out starting Python and importing the module.
DUCKDB = """
import duckdb, json, sys, time
connection = duckdb.connect(config={"threads": sys.argv[1]}).execute("SET enable_progress_bar = false")
start = time.perf_counter()
row = connection.execute(sys.argv[2]).fetchone()
print(json.dumps([time.perf_counter() - start, row], default=str))
"""


def measure(file: Path, scratch: Path, repeats: int | None) -> tuple[dict[str, float], dict[str, float]]:
    """Each engine's median seconds, and its median peak memory in bytes."""
    columns, rows = pq.read_schema(file).names, pq.read_metadata(file).num_rows
    figures = (
        f"histogram_exact((hash({c}) % {SLICES})::UTINYINT, range({SLICES})), "
        f"approx_count_distinct({c}), approx_top_k({c}, 10)"
        for c in columns
    )
    query = f"SELECT {', '.join(figures)} FROM '{file}'"
    advise = [os.environ["SKEWD"], "advise", str(file), "--format", "json"]
    file.read_bytes()  # Warms the system's cache.
    runs: dict[str, list[tuple[float, float]]] = {"skewd": [], "DuckDB": []}
    for _ in repeat_numbers(repeats):
        seconds, peak, advice = launch(advise, scratch, environment())
        require(json.loads(advice)["tables"][0]["rows"] == rows, "skewd", "miscounted the rows")
        runs["skewd"].append((seconds, peak))
        _, peak, output = launch([sys.executable, "-c", DUCKDB, str(CORES), query], scratch, environment())
        seconds, row = json.loads(output)
        require(all(sum(slices.values()) == rows for slices in row[::3]), "DuckDB", "miscounted the rows")
        runs["DuckDB"].append((seconds, peak))
    times = {name: statistics.median(seconds for seconds, _ in found) for name, found in runs.items()}
    return times, {name: statistics.median(peak for _, peak in found) for name, found in runs.items()}

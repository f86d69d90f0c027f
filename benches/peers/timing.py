"""Times one case on each engine in turn, and checks every repeat."""

import gc
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from peers.checks import Check
from peers.engines import Engine, chill

FEWEST_REPEATS, MOST_REPEATS, SECONDS_PER_CASE = 3, 51, 1.0
USUAL_TURN, SECONDS_PER_TURN = 10, 1.0
KEPT_BYTES_MAX = 4 << 20
"""A turn's answers are kept until it ends. Keeping larger ones would time the client's search for fresh memory."""


@dataclass(frozen=True)
class Work:
    """One repeat of a case."""

    spellings: dict[str, list[str]]
    """For each engine, the ways to ask. One with semicolons is several queries, whose results are joined."""
    checks: list[Check]
    slow_checks: list[Check] = field(default_factory=list)
    """Made on the untimed first run alone."""


Case = Callable[[int], Work]
"""Gives the work of a repeat, with literals that depend on its number."""


def repeat_numbers(repeats: int | None) -> Iterator[int]:
    """Counts from 1 to `repeats`, or else for as long as a case may take."""
    deadline = time.monotonic() + SECONDS_PER_CASE
    for number in range(1, (repeats or MOST_REPEATS) + 1):
        if not repeats and number > FEWEST_REPEATS and time.monotonic() > deadline:
            return
        yield number


def _timed(engine: Engine, spelling: str, cold: bool) -> tuple[float, pa.Table]:
    if cold:
        chill(engine)
    queries = spelling.split(";")
    gc.disable()
    try:
        start = time.perf_counter()
        parts = [engine.fetch(query) for query in queries]
        seconds = time.perf_counter() - start
    finally:
        gc.enable()
    return seconds, pa.concat_tables(parts)


def _fastest(engine: Engine, spellings: list[str], cold: bool) -> tuple[int, float, pa.Table]:
    """The number of the fastest spelling, its seconds and its result. Those in the running get a second try."""
    tries = [_timed(engine, spelling, cold) for spelling in spellings]
    least = min(seconds for seconds, _ in tries)
    close = [at for at, (seconds, _) in enumerate(tries) if at == 0 or seconds < 1.5 * least]
    best = close[0]
    if len(close) > 1:
        best = min(close, key=lambda at: min(tries[at][0], _timed(engine, spellings[at], cold)[0]))
    return best, *tries[best]


def measure(
    case: Case, engines: Sequence[Engine], repeats: int | None, turn: int, cold: bool
) -> tuple[dict[str, float], dict[str, str]]:
    """Each engine's median in seconds, and the spelling that it was timed with.

    The engines take turns of up to `turn` repeats. The first query of a turn finds the processor's caches full of
    another engine's code and rows.
    """
    first, chosen, results, slowest = case(0), {}, {}, 0.0
    for engine in engines:
        chosen[engine.name], seconds, results[engine.name] = _fastest(engine, first.spellings[engine.name], cold)
        slowest = max(slowest, seconds)
    for check in first.checks + first.slow_checks:
        check(results)
    times: dict[str, list[float]] = {engine.name: [] for engine in engines}
    numbers, order = repeat_numbers(repeats or (FEWEST_REPEATS if cold else None)), deque(engines)
    is_large = any(answer.nbytes > KEPT_BYTES_MAX for answer in results.values())
    length = 1 if cold or is_large else max(1, min(turn, int(SECONDS_PER_TURN / slowest)))
    while works := [case(number) for number in islice(numbers, length)]:
        answers: list[dict[str, pa.Table]] = [{} for _ in works]
        order.rotate()
        for engine in order:
            for work, results in zip(works, answers, strict=True):
                seconds, results[engine.name] = _timed(engine, work.spellings[engine.name][chosen[engine.name]], cold)
                times[engine.name].append(seconds)
        for work, results in zip(works, answers, strict=True):
            for check in work.checks:
                check(results)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    return medians, {name: first.spellings[name][at] for name, at in chosen.items()}

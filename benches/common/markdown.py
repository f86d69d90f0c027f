"""Prints a Markdown table of figures, a row at a time."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:#.3g}".removesuffix(".") + " ms"


def size(count: float) -> str:
    return f"{count / 1e6:,.1f} MB"


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{CORES} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, {platform.system()}"


class Sheet:
    def __init__(self, caption: str, labels: Sequence[str], figures: Sequence[str]) -> None:
        """`labels` and `figures` are the headings of the columns of text and of numbers."""
        self.width = len(labels) + len(figures)
        self.notes: list[str] = []
        self.failed = False
        print(caption, end="\n\n")
        self.line(*labels, *figures)
        print("|" + "---|" * len(labels) + "--:|" * len(figures), flush=True)

    def line(self, *cells: str) -> None:
        print("|", " | ".join(cells), "|", flush=True)

    @contextmanager
    def attempt(self, case: str) -> Iterator[None]:
        """Reports an error or a wrong answer in place of the case's figures, and lets the run go on."""
        try:
            yield
        except Exception as error:
            self.failed = True
            self.line(case, *[""] * (self.width - 2), "failed")
            self.notes.append(f"{case} failed: {type(error).__name__}: {error}")

    def finish(self) -> None:
        if self.notes:
            print("", *(f"- {note}" for note in self.notes), sep="\n")

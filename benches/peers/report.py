"""The table that sets the engines' figures side by side."""

from collections.abc import Callable, Sequence

from common.markdown import Sheet, duration, hardware
from peers.engines import Engine


class Report(Sheet):
    def __init__(self, engines: Sequence[Engine], scale: float) -> None:
        self.names = [engine.name for engine in engines]
        versions = ", ".join(f"{engine.name} {engine.version}" for engine in engines)
        caption = f"{versions}; {hardware()}. Scale {scale:g}; medians, warm unless marked. Above 1×, skewd is ahead."
        super().__init__(caption, ["Case"], [*self.names, "Better peer ÷ skewd"])

    def row(self, case: str, values: dict[str, float], unit: Callable[[float], str] = duration) -> None:
        ratio = min(value for name, value in values.items() if name != "skewd") / values["skewd"]
        self.line(case, *(unit(values[name]) if name in values else "" for name in self.names), f"{ratio:.2f}×")

"""Times skewd through each of its interfaces, at a size N and at 10 N. Exits with 1 if a case fails.

The stores lie in TMPDIR, where start-up needs over 10 GB at scale 1.
"""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from common.daemon import Daemon, version
from common.markdown import Sheet, duration, hardware, size
from common.options import parse
from interfaces.callers import Caller, Figure, skewd_sql
from interfaces.scenarios import SCENARIOS, Scenario

CASES = {f"{scenario.name} ({kind.name})": (scenario, kind) for scenario in SCENARIOS for kind in scenario.callers}
HEADINGS = ("N", "Time at N", "At 10 N", "Growth", "Peak memory at N", "At 10 N", "Growth")


def _measure(scenario: Scenario, kind: type[Caller], count: int) -> dict[str, Figure]:
    with tempfile.TemporaryDirectory(prefix="skewd-interfaces-") as home, closing(kind(Daemon(Path(home)))) as caller:
        skewd_sql(caller.daemon, scenario.setup(count))
        caller.open()
        return dict(scenario.steps(caller, count))


def _cells(small: Figure, large: Figure) -> list[str]:
    def time(figure: Figure) -> str:
        rate = f" ({figure.statements / figure.seconds:,.0f}/s)" if figure.statements else ""
        return duration(figure.seconds) + rate

    times = [time(small), time(large), f"{large.seconds / small.seconds:.1f}×"]
    return [*times, size(small.peak), size(large.peak), f"{large.peak / small.peak:.1f}×"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/interfaces/run", description=__doc__)
    options, wanted = parse(parser, list(CASES), "multiplies every size")
    caption = f"skewd {version()}; {hardware()}. Memory is the daemon's, or with no daemon the command's."
    sheet = Sheet(caption, ["Case", "Interface"], HEADINGS)
    for name, (scenario, kind) in CASES.items():
        if name in wanted:
            with sheet.attempt(name):
                larger = max(10, round(scenario.larger * options.scale))
                n = round(larger / 10)
                small, large = _measure(scenario, kind, n), _measure(scenario, kind, larger)
                for step in small:
                    sheet.line(step, kind.name, f"{n:,} {scenario.unit}", *_cells(small[step], large[step]))
    sheet.finish()
    return int(sheet.failed)


if __name__ == "__main__":
    sys.exit(main())

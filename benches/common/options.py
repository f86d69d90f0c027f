"""The options that choose a run's cases and their size."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence


def parse(parser: ArgumentParser, cases: Sequence[str], scale_help: str) -> tuple[Namespace, set[str]]:
    """Adds the shared options to the parser's own. Gives all of their values, and the cases chosen."""
    option = parser.add_argument
    option("--scale", type=float, default=1, help=f"{scale_help} (default: 1)")
    option("--only", action="append", metavar="TEXT", help="the cases whose names hold this text; may be repeated")
    option("--skip", action="append", metavar="TEXT", help="leave out those whose names hold it; may be repeated")
    options = parser.parse_args()
    if options.scale <= 0:
        parser.error("--scale must be above zero")

    def holding(texts: Sequence[str]) -> set[str]:
        return {name for name in cases if any(text.lower() in name.lower() for text in texts)}

    wanted = holding(options.only or [""]) - holding(options.skip or [])
    if not wanted:
        parser.error("--only and --skip leave none of these cases:\n" + "\n".join(cases))
    return options, wanted

"""The commands, their arguments and their help."""

import argparse
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NoReturn

PROGRAM = "botorch-feasible"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{PROGRAM}: error: {message}; see {self.prog} --help\n")


class _CommandParser(_Parser):
    """Its options may stand between its other arguments."""

    _within = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._within:  # intermixed parsing calls this in turn
            return super().parse_known_args(args, namespace)
        self._within = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._within = False


def _version() -> str:
    with suppress(PackageNotFoundError):
        return version(PROGRAM)
    return "(not installed)"


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, got {text!r}")
    return int(text)


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        PROGRAM,
        description="Learn which designs meet a specification, from few calls of a simulator.",
        epilog=f"To try it: {PROGRAM} init, then {PROGRAM} run study.toml",
    )
    top.add_argument("--traceback", action="store_true", help="show where an error arose")
    top.add_argument("--version", action="version", version=f"{PROGRAM} {_version()}")
    commands = top.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=_CommandParser
    )

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose)
        if name != "init":
            own.add_argument("file", type=Path, metavar="FILE", help="the study file")
            own.add_argument("--device", help="where the model is fitted: cpu (default) or cuda")
        return own

    add = command("init", "write a commented study file, with a small solver").add_argument
    add("file", type=Path, nargs="?", default=".", metavar="FILE", help="a .toml file or a folder")

    add = command("run", "run the simulator until the set is known; it resumes").add_argument
    add("--max-calls", type=count, default=100, metavar="N", help="in all, earlier ones too (100)")
    add("-j", "--jobs", type=count, default=1, metavar="J", help="calls at a time (1)")
    add("-q", "--quiet", action="store_true", help="show no progress bar")

    add = command("ask", "print the next rows to simulate, as CSV").add_argument
    add("-n", type=count, default=1, metavar="Q", help="how many (1)")

    add = command("tell", "record the results in a CSV file or a workbook").add_argument
    add("results", type=Path, metavar="RESULTS", help="the outputs, with an id or the inputs")
    add("--sheet", help="the workbook's sheet; by default the one that has the columns")

    add = command("status", "print what is known, and whether the study may stop").add_argument
    add("--json", action="store_true", help="print it as JSON")

    add = command("report", "write the report, as one HTML page").add_argument
    add("-o", "--output", type=Path, metavar="PAGE", help="by default beside the study file")

    add = command("cancel", "withdraw pending rows that will not be simulated").add_argument
    add("ids", type=count, nargs="*", metavar="ID", help="as ask gave them")
    add("--all", action="store_true", help="all pending rows")

    add = command("retract", "take back results that are wrong").add_argument
    add("ids", type=count, nargs="*", metavar="ID", help="as ask gave them")
    add("--call", type=int, nargs="+", default=[], metavar="N", help="as export numbers them")
    add("--failed", action="store_true", help="all failed calls")

    add = command("export", "print calls or designs, as CSV").add_argument
    add(
        "what",
        nargs="?",
        default="calls",
        choices=["calls", "pending", "designs", "safest", "best", "nearest", "box"],
        help="all calls (default), pending rows, designs spread over the set, one design, or a box",
    )
    add("-n", type=count, default=100, help="how many designs (100)")
    add("--level", type=float, default=0.95, help="the confidence of safest, best and box (0.95)")
    return top

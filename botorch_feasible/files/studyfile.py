"""The study file: a problem, a study's settings and its simulator. It is data, and runs nothing."""

import math
import os
import shlex
import warnings
from pathlib import Path
from typing import Any

from botorch_feasible import problems
from botorch_feasible.files.sections import NUMBER, Section
from botorch_feasible.files.sources import SOURCES, read_sources
from botorch_feasible.numerics.arrays import listing
from botorch_feasible.numerics.spelling import ALIKE, nearest
from botorch_feasible.problems import Choice, Integers, Problem, Region, Values, between, passes
from botorch_feasible.problems.regions import as_region
from botorch_feasible.worker.command import Command

_GOALS = "minimize", "maximize"
_SETTINGS: dict[str, Any] = {"seed": int, "n_initial": int, "tolerance": NUMBER}
_KEYS = {
    "study": ["alpha", "mean", "complement", *_GOALS, *_SETTINGS, "codes", "plateaus", "journal"],
    "simulator": ["command", "templates", "files", "results", "folder", "timeout"],
}
# The keys of each kind of design input. The first of the kinds whose first key it has is its own.
_INPUTS = [
    ("choice",),
    ("fixed",),
    ("values", "log"),
    ("integers", "log"),
    ("low", "high", "log", "integer"),
]


class StudyFile:
    """A TOML file, read and checked. Its paths are relative to its folder.

    Attributes:
        options: the other arguments of its `Study`, the journal's `path` among them.
        timeout: for `Study.run`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        file = Section.read(self.path)
        with Section({}, str(self.path)).blaming():
            file.allow(["design", *SOURCES, "limits", *_KEYS], "section")
            study, self._simulator = (_settings(file, name) for name in _KEYS)
            self.problem = _problem(file, study, self.path.parent)
            self.options = _options(study, self.problem)
            journal = study.get("journal", str, f"{self.path.stem}.jsonl")
            self.options["path"] = self.path.parent / Path(journal).expanduser()
            self.timeout: float | None = self._simulator.get("timeout", NUMBER)
            if self.timeout is not None and not self.timeout > 0:
                raise self._simulator.error("timeout must be a positive number of seconds.")

    def command(self) -> Command:
        """Its simulator, checked against the problem's inputs."""
        entry, problem = self._simulator, self.problem
        with Section({}, str(self.path)).blaming():
            if not entry:
                raise ValueError("it has no [simulator] to run: add one, or use ask and tell.")
            with entry.blaming():
                line = entry.need("command", (list, str))
                words = entry.several("command", (str, *NUMBER))
                command = Command(
                    shlex.split(line) if isinstance(line, str) else words,
                    templates=entry.several("templates", str),
                    folder=entry.get("folder", str, f"{self.path.stem}.calls"),
                    files=entry.several("files", str),
                    results=entry.get("results", str),
                    home=self.path.parent,
                )
                row = problem.bounds.new_zeros(len(problem.row_names))
                unused = command.check(problem.keywords(row))
        if unused:
            message = f"No template or argument has a placeholder for {listing(unused)}."
            warnings.warn(message, stacklevel=2)
        return command


def _settings(file: Section, name: str) -> Section:
    section = file.section(name)
    for other, keys in _KEYS.items():
        if other != name and (misplaced := [key for key in section if key in keys]):
            raise section.error(f"the key {misplaced[0]!r} belongs in [{other}].")
    return section.allow(_KEYS[name])


def _problem(file: Section, study: Section, home: Path) -> Problem:
    design = file.section("design")
    bounds = {name: _input(design, name) for name in design}
    logs = [
        name
        for name, entry in design.entries.items()
        if isinstance(entry, dict) and design.section(name).get("log", bool)
    ]
    sources = read_sources(file, home, bounds)
    fixed = bounds and all(isinstance(own, int | float | str) for own in bounds.values())
    if fixed and sources and "tolerances" not in file:
        raise design.error(
            "all its inputs are fixed. For the failure probability of that one design, drop "
            "[design] and write the values into the deck."
        )
    uncertain = {name for own in sources for name in getattr(own, "names", own)} - set(bounds)
    for goal in _GOALS:
        if (name := study.get(goal, str)) in uncertain:
            raise study.error(f"{goal} names the uncertain input {name!r}, which no design sets.")
    feasible, alpha = _specification(file.section("limits"), study, list(bounds))
    mean = study.get("mean", bool, False)
    if not (bounds or sources):
        raise ValueError("it needs [design] inputs, [uncertain] ones, or both.")
    if not (bounds and sources):
        if mean or alpha is not None:
            key = "mean" if mean else "alpha"
            raise study.error(f"{key} needs both design inputs and uncertain ones.")
    elif mean == (alpha is not None):
        raise study.error(
            "uncertain inputs need either alpha, the allowed failure probability, or mean = true."
        )
    problem: Problem
    if not bounds:
        problem = problems.FailureSet(sources, feasible)
    elif not sources:
        problem = problems.FeasibleSet(bounds, feasible, log_scale=logs)
    elif mean:
        problem = problems.MeanSet(bounds, sources, feasible, log_scale=logs)
    else:
        problem = problems.QuantileSet(bounds, sources, feasible, alpha, log_scale=logs)
    if both := [name for name in problem.output_names if name in problem.row_names]:
        raise ValueError(f"{both[0]!r} is the name of both an input and an output.")
    return problem


def _input(design: Section, name: str) -> Any:
    """Its entry in a problem's `bounds`."""
    if isinstance(given := design.entries[name], list):
        raise design.error(
            f"{name} is a bare list: write {{ low = ..., high = ... }} or {{ values = [...] }}."
        )
    if not isinstance(given, dict):
        return design.get(name, (*NUMBER, str, bool))
    entry = design.section(name).allow(dict.fromkeys(key for keys in _INPUTS for key in keys))
    kind, *rest = next((keys for keys in _INPUTS if keys[0] in entry), _INPUTS[-1])
    with entry.blaming():
        if foreign := [key for key in entry if key not in (kind, *rest)]:
            raise ValueError(f"{foreign[0]} cannot stand beside {kind}.")
        if kind == "fixed":
            return entry.get(kind, (*NUMBER, str, bool))
        if kind == "choice":
            return Choice(entry.get(kind, list))
        if kind == "values":
            return Values(entry.several(kind, NUMBER))
        if kind == "integers":
            if len(ends := entry.several(kind, int)) != 2:
                raise ValueError("integers must be [low, high].")
            return Integers(*ends)
        if entry.get("integer", bool):
            return Integers(entry.need("low", int), entry.need("high", int))
        return entry.need("low", NUMBER), entry.need("high", NUMBER)


def _specification(limits: Section, study: Section, design: list[str]) -> tuple[Region, Any]:
    """A problem's `feasible` and its `alpha`, if there is one."""
    entries = {name: limits.section(name) for name in limits}
    regions = {name: _limit(entry) for name, entry in entries.items()}
    if not any(regions.values()):
        raise limits.error("some output needs a limit, as in: stress = { high = 200 }")
    for goal in _GOALS:
        if (name := study.get(goal, str)) not in (None, *regions, *design):
            if alike := nearest(name, [*regions, *design], ALIKE):
                raise study.error(
                    f"{goal} names {name!r}; the nearest is {alike!r}. If it is another output, "
                    f"add it to [limits] as: {name} = {{}}"
                )
            regions[name] = None
    alpha = study.get("alpha", (*NUMBER, dict))
    if own := {name: e.get("alpha", NUMBER) for name, e in entries.items() if "alpha" in e}:
        limited = [name for name, region in regions.items() if region]
        shared = dict.fromkeys(limited if alpha is not None else (), alpha)
        alpha = (alpha if isinstance(alpha, dict) else shared) | own
    region = as_region(regions, None)
    return ~region if study.get("complement", bool) else region, alpha


def _limit(entry: Section) -> Region | None:
    entry.allow(["low", "high", "passes", "alpha"])
    low, high = entry.get("low", NUMBER, -math.inf), entry.get("high", NUMBER, math.inf)
    limited = (low, high) != (-math.inf, math.inf)
    with entry.blaming():
        if "passes" in entry:
            if limited or not 0 < (chance := entry.get("passes", (bool, *NUMBER))) <= 1:
                raise ValueError("passes must be true or a probability, with no low or high.")
            return passes(None if chance == 1 else chance)
        if not low < high:
            raise ValueError(f"low must be less than high, got {low} and {high}.")
        return between(low, high) if limited else None


def _options(study: Section, problem: Problem) -> dict[str, Any]:
    options = {key: study.get(key, kinds) for key, kinds in _SETTINGS.items() if key in study}
    options |= {key: study.several(key, NUMBER) for key in ("codes", "plateaus")}
    for goal in filter(study.__contains__, _GOALS):
        options[goal] = name = study.get(goal, str)
        if name in problem.names and problem.names.index(name) in problem.space.choices:
            raise study.error(f"{goal} names {name!r}, whose labels have no order.")
    return options

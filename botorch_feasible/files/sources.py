"""The uncertain inputs of a study file: laws, correlations, tolerances, scenarios and curves."""

import inspect
import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from botorch_feasible.files.sections import NUMBER, Section
from botorch_feasible.files.sheets import read_sheet
from botorch_feasible.laws import gumbel, lognormal, weibull
from botorch_feasible.problems import Correlated, Curves, Scenarios, Tolerances

SOURCES = "tolerances", "uncertain", "correlations", "scenarios", "curves"


def _normal(mean: float, sd: float, low: float = -math.inf, high: float = math.inf) -> Any:
    if (low, high) == (-math.inf, math.inf):
        return stats.norm(mean, sd)
    return stats.truncnorm((low - mean) / sd, (high - mean) / sd, mean, sd)


def _beta(mean: float, sd: float, low: float = 0, high: float = 1) -> Any:
    size, share = (mean - low) * (high - mean) / sd**2 - 1, (mean - low) / (high - low)
    return stats.beta(size * share, size * (1 - share), low, high - low)


# The names of their arguments are the keys in a file.
_LAWS: dict[str, Callable[..., Any]] = {
    "normal": _normal,
    "lognormal": lognormal,
    "gumbel": gumbel,
    "weibull": weibull,
    "gamma": lambda mean, sd: stats.gamma((mean / sd) ** 2, scale=sd**2 / mean),
    "beta": _beta,
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "loguniform": lambda low, high: stats.loguniform(low, high),
    "triangular": lambda low, mode, high: stats.triang(
        (mode - low) / (high - low), low, high - low
    ),
    "exponential": lambda mean: stats.expon(scale=mean),
    "poisson": lambda mean: stats.poisson(mean),
}


def read_sources(file: Section, home: Path, design: Collection[str]) -> list[Any]:
    """As a problem's `uncertain` takes them. Tables lie relative to `home`."""
    sources, laws, lists = list[Any](), {}, []
    tolerances, uncertain = file.section("tolerances"), file.section("uncertain")
    errors: dict[bool, dict[str, Any]] = {}
    for name in tolerances.allow(design, "design input"):
        entry = tolerances.section(name)
        law = _law(entry, ["relative"], mean=0)
        errors.setdefault(entry.get("relative", bool, False), {})[name] = law
    sources += [Tolerances(own, relative) for relative, own in errors.items()]
    for name in uncertain:
        if "values" in (entry := uncertain.section(name)):
            values = entry.allow(["values", "weights"]).several("values", NUMBER)
            with entry.blaming():
                lists.append(
                    Scenarios(values, entry.several("weights", NUMBER) or None, names=name)
                )
        else:
            laws[name] = _law(entry)
    if correlations := file.section("correlations"):
        sources.append(_correlated(laws, correlations))
    elif laws:
        sources.append(laws)
    lists += [
        _scenarios(Section(own, "[scenarios]"), home) for own in file.several("scenarios", dict)
    ]
    return sources + lists + ([_curves(file.section("curves"), home)] if "curves" in file else [])


def _law(entry: Section, others: Collection[str] = (), **defaults: float) -> Any:
    if "law" not in entry:
        entry.allow(["law", "mean", "sd", "low", "mode", "high", *(others or ["values"])])
    entry.check(name := entry.need("law", str).lower(), _LAWS, "law")
    parameters = inspect.signature(_LAWS[name]).parameters
    entry.allow(["law", *parameters, *others])
    given = Section(defaults | entry.entries, entry.where)
    keys = [key for key, own in parameters.items() if key in given or own.default is own.empty]
    values = {key: given.need(key, NUMBER) for key in keys}
    if not values.get("sd", 1) > 0:
        raise entry.error(f"sd must be positive, got {values['sd']}.")
    if not values.get("low", -math.inf) < values.get("high", math.inf):
        raise entry.error("low must be less than high.")
    with entry.blaming():
        if math.isnan((law := _LAWS[name](**values)).median()):
            raise ValueError(f"no {name} law has these parameters.")
    return law


def _correlated(laws: dict[str, Any], pairs: Section) -> Correlated:
    names, given = list(laws), dict[frozenset[str], float]()
    for first in pairs.allow(names, "input with a law"):
        for second in (row := pairs.section(first).allow(names, "input with a law")):
            value = row.need(second, NUMBER)
            if given.setdefault(frozenset((first, second)), value) != value:
                raise pairs.error(f"{first} and {second} have two different correlations.")
    matrix = [[given.get(frozenset((a, b)), float(a == b)) for b in names] for a in names]
    with pairs.blaming():
        return Correlated(laws, matrix)


def _scenarios(entry: Section, home: Path) -> Scenarios:
    entry.allow(["file", "sheet", "columns", "weights"])
    with entry.blaming():
        columns, weights = _columns(entry, home / entry.need("file", str), "weights")
        return Scenarios(columns, weights)


def _curves(entry: Section, home: Path) -> Curves:
    """Each file is one channel, with a column for each curve."""
    entry.allow(["file", "sheet", "columns", "times", "weights", "n_components"])
    entry.need("file", (str, list))
    with entry.blaming():
        (first, times), *others = (
            _columns(entry, home / file, "times") for file in entry.several("file", str)
        )
        if any(set(columns) != set(first) or own != times for columns, own in others):
            raise ValueError("the files of all channels must have the same curves and times.")
        channels = [first, *(columns for columns, _ in others)]
        values = np.array([[columns[name] for columns in channels] for name in first])
        weights, count = entry.several("weights", NUMBER) or None, entry.get("n_components", int)
        return Curves(values if others else values[:, 0], times, weights, count)


def _columns(
    entry: Section, path: Path, key: str
) -> tuple[dict[str, list[float]], list[float] | None]:
    """The numbers of the entry's columns, and apart from them those of the column at that key."""
    names, apart = entry.several("columns", str), entry.get(key, str)
    wanted = names + [apart] * (apart is not None)
    sheet = read_sheet(path, wanted if names else None, wanted, entry.get("sheet", str))
    names = names or [own for own in sheet.columns if own != apart and not sheet.holds_words(own)]
    if not (names and sheet.rows):
        raise ValueError(f"{path} needs a header that names its columns, and numbers below it.")
    return {name: sheet.numbers(name) for name in names}, sheet.numbers(apart) if apart else None

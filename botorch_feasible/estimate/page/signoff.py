"""The design and the box to sign off, and how that design fares against each limit."""

import math
from typing import cast

from torch import Tensor

from botorch_feasible.estimate.fields import alphas
from botorch_feasible.estimate.page import markup
from botorch_feasible.estimate.page.markup import Html
from botorch_feasible.estimate.page.specification import limits_of
from botorch_feasible.estimate.page.subject import Subject
from botorch_feasible.estimate.report import Report
from botorch_feasible.estimate.risk import FailureProbability
from botorch_feasible.problems import Box, QuantileSet
from botorch_feasible.problems.failure import LEAST_PROBABILITY

# The digits of a range that are shown: of a box's side, and of the range of a design that has none.
_BOX_DIGITS, _DESIGN_DIGITS = 5, 8
# An end this share of the last digit inside a round number is that number.
_HAIR = 1e-6


def section(subject: Subject, summary: Report) -> Html:
    heading, design, box = "The design and the box to sign off", subject.design, subject.box
    if design is None:
        return markup.section(heading, *_nothing(subject, summary))
    words = "The design is the one with the most margin, the model's doubt counted."
    if subject.of_best:
        words = "The design is the best found. It may have next to no margin, so do not round it."
    if box is None:
        words += f" No box of ranges around it can be promised with {subject.confidence}."
    else:
        words += (
            f" With {subject.confidence}, every design in the box meets the specification: "
            "its ranges are safe in any combination."
        )
    if subject.stop_reason != "converged":
        words += " All this is provisional: see the warning above."
    space = subject.problem.space
    rows = [["input", "design", "box from", "box to"]]
    for j, name in enumerate(space.names):
        ends = None if box is None else box[:, j].tolist()
        rows.append([name, *_values(space, j, float(design[j]), ends)])
    fares = risks if isinstance(subject.problem, QuantileSet) else _outputs
    return markup.section(
        heading, markup.paragraph(words), markup.table(rows), *fares(subject, design)
    )


def _nothing(subject: Subject, summary: Report) -> list[Html]:
    if subject.plain.volume > 0:
        words = f"No design and no box can be promised with {subject.confidence}."
        return [markup.paragraph(f"{words} The model is too unsure: it needs more calls.")]
    miss = dict(summary.facts)["Nearest design"].rpartition(";")[0]
    words = f"There is none. The design below comes nearest, and is not for signing off: it {miss}."
    return [markup.paragraph(words), markup.table(summary.table)]


def _values(space: Box, j: int, value: float, ends: list[float] | None) -> list[str]:
    """Of one input: the design's, and the box's ends. Rounding takes nothing out of the box."""
    numbers = [value, *(ends or ())]
    if j not in space.discrete:
        ranged = ends is not None and ends[0] < ends[1]
        low, high = ends if ends and ranged else space.bounds[:, j].tolist()
        length = min(high - low, low) if j in space.logged else high - low
        places = (_BOX_DIGITS if ranged else _DESIGN_DIGITS) - math.ceil(math.log10(length))
        low, high = _rounded(low, places, 1), _rounded(high, places, -1)
        value = min(max(_rounded(value, places), low), high)
        numbers = [value, low, high] if ranged else [value] * len(numbers)
    return [*(space.text(j, number, 15) for number in numbers), "", ""][:3]


def _rounded(number: float, places: int, side: int = 0) -> float:
    """Up, down or to the nearest. A small number gets further places, unless it is only noise."""
    if abs(number) > _HAIR * 10.0**-places:
        places = max(places, _BOX_DIGITS - math.ceil(math.log10(abs(number))))
    if side:
        number = side * math.ceil(side * number * 10.0**places - _HAIR) / 10.0**places
    return round(number, places) + 0.0


def risks(subject: Subject, design: Tensor | None) -> list[Html]:
    """How often the design misses each output's limits, and any of them."""
    problem, ask = subject.problem, subject.estimate.failure_probability
    each: dict[str, FailureProbability] = {}
    if several := len(problem.feasible.limited) > 1 and not problem.feasible.complement:
        by_output = cast(dict, ask(design, subject.level, by_output=True))
        each = {
            limits_of(problem, i): by_output[problem.output_names[i]]
            for i in problem.feasible.limited
        }
    label = "any of these" if several else limits_of(problem)
    each[label] = cast(FailureProbability, ask(design, subject.level))
    allowed = [f"{alpha:g}" for alpha in alphas(problem)] or [""]
    allowed = [*allowed, ""] if problem.parts else [""] * (len(each) - 1) + allowed
    rows = [("limit", "chance of missing it", f"with {subject.confidence}", "allowed")]
    for (name, (mean, _, lower, upper)), most in zip(each.items(), allowed, strict=True):
        likely = f"{mean:.3g}" if mean >= LEAST_PROBABILITY else "about 0"
        span = f"{lower:.3g} to " if lower >= LEAST_PROBABILITY else "at most "
        rows.append((name, likely, f"{span}{max(float(upper), LEAST_PROBABILITY):.3g}", most))
    return [markup.subheading("The risk of this design"), markup.table(rows)]


def _outputs(subject: Subject, design: Tensor) -> list[Html]:
    posterior, problem = subject.assessment.posterior, subject.problem
    latent = posterior.deciding_outputs(design[None].to(posterior.device))[0]
    rows = [("output", "by the model" if problem.uncertainty is None else "mean", "limits")]
    for i, own in zip(posterior.outputs, latent, strict=False):
        scale = posterior.whole_kriging.scales[i]
        value = scale.user(own).clamp(scale.floor, scale.ceiling)
        shown = "one of two values, within the limits" if scale.two_valued else f"{value:.6g}"
        rows.append((problem.output_names[i], shown, limits_of(problem, i)))
    return [markup.subheading("The outputs of this design"), markup.table(rows)]

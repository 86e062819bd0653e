"""Every call of the simulator, and first those that did not go well."""

import math
import re
from collections.abc import Sequence

from botorch_feasible.estimate.page import markup
from botorch_feasible.estimate.page.markup import Html
from botorch_feasible.estimate.page.subject import Subject
from botorch_feasible.estimate.provenance import STATUSES, Provenance
from botorch_feasible.problems import Curves, Observations

# More inputs and outputs than this do not fit across a sheet, so they share a cell.
_COLUMNS = 8
_DIGITS = 6
# The characters of a message that are kept at each of its ends.
_ENDS = 400
# The frames of a Python traceback, which come before the error itself.
_FRAMES = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)*", re.MULTILINE)
_CAUSES = {
    "failed": "Its result was read as an error code.",
    "suspect": "The other results contradict it, so the model leaves it out.",
    "retracted": "It was taken back, and is not used.",
}


def section(subject: Subject) -> Html:
    study, calls, statuses = subject.study, subject.calls, subject.statuses
    if study is None or calls is None:
        return markup.section("Every call", markup.paragraph("No study has kept a record of them."))
    counts = ", ".join(f"{statuses.count(own):,} {own}" for own in STATUSES if own in statuses)
    words = f"{len(statuses):,} in all: {counts}. Calls are numbered from 0, as they came in."
    if any(study.ids):
        words += " An id is the number under which a call was asked for."
    if study.problem.uncertainty is not None:
        words += " A call meets or misses the limits at its own uncertain values."
    if isinstance(study.problem.source, Curves):
        words += " A curve is given by its components."
    blocks = [markup.table(_rows(study, calls, statuses), statuses, "calls")]
    if mishaps := _mishaps(study, statuses):
        table = markup.table([("calls", "status", "why"), *mishaps], kind="calls")
        blocks[:0] = (
            markup.subheading("Failures and suspects"),
            table,
            markup.subheading("All calls"),
        )
    return markup.section("Every call", markup.paragraph(words), *blocks)


def _mishaps(study: Provenance, statuses: Sequence[str]) -> list[tuple[str, ...]]:
    """Calls with the same message share a row."""
    groups: dict[tuple[str, str], list[str]] = {}
    for i, status in enumerate(statuses):
        if status in _CAUSES:
            cause = (
                study.failures.get(i, _CAUSES[status]) if status == "failed" else _CAUSES[status]
            )
            if len(cause := _FRAMES.sub("", cause).strip()) > 2 * _ENDS:
                cause = f"{cause[:_ENDS]}\n[...]\n{cause[-_ENDS:]}"
            groups.setdefault((status, cause), []).append(str(i))
    return [(", ".join(numbers), *why) for why, numbers in groups.items()]


def _rows(study: Provenance, calls: Observations, statuses: Sequence[str]) -> list[list[str]]:
    space, outputs = study.problem.input_space, study.problem.output_names
    wide = space.dim + len(outputs) > _COLUMNS
    names = ("inputs", "outputs") if wide else space.names + outputs
    meets, violates = (own.tolist() for own in calls.verdicts(study.problem.feasible))
    rows = [["call", "id", "status", "limits", *names]]
    for i, (x, y) in enumerate(zip(calls.X.tolist(), study.Y.tolist(), strict=True)):
        given = [space.text(j, value, _DIGITS) for j, value in enumerate(x)]
        found = ["none" if math.isnan(value) else f"{value:.{_DIGITS}g}" for value in y]
        values = [_named(space.names, given), _named(outputs, found)] if wide else given + found
        verdict = "met" * meets[i] + "missed" * violates[i]
        rows.append([str(i), str(study.ids[i] or ""), statuses[i], verdict, *values])
    return rows


def _named(names: Sequence[str], values: Sequence[str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in zip(names, values, strict=True))

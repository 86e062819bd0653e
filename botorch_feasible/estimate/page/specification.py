"""What was asked: the limits, the ranges of the design, and the laws of the uncertain inputs."""

from collections.abc import Iterator
from itertools import combinations

import torch

from botorch_feasible.estimate.page import markup
from botorch_feasible.estimate.page.markup import Html
from botorch_feasible.problems import Box, Correlated, Curves, Problem, Tolerances
from botorch_feasible.problems.compound import Compound
from botorch_feasible.problems.laws import Laws
from botorch_feasible.problems.scenarios import Listed
from botorch_feasible.problems.source import Source

# The most values of a catalogue, and the most correlations, that are spelt out.
_VALUES, _CORRELATIONS = 12, 45
# The characters of a specification that can be read as one sentence.
_SPELT_OUT = 160
# The quantiles by which a law is shown.
_QUANTILES = (0.01, 0.5, 0.99)


def section(problem: Problem) -> Html:
    blocks = [markup.paragraph(f"What is required: {in_brief(problem)}.")]
    if len(problem.specification) > _SPELT_OUT:
        each = [own.specification for own in problem.parts] or [
            limits_of(problem, i) for i in problem.feasible.limited
        ]
        blocks.append(markup.table([["limits"], *([own] for own in each)]))
    if problem.design_columns:
        space = problem.space
        rows = [(name, allowed_values(space, j)) for j, name in enumerate(space.names)]
        blocks.append(markup.table([("design input", "range studied"), *rows]))
    if problem.constraint is not None:
        blocks.append(markup.paragraph("A known constraint forbids some designs in these ranges."))
    sources = _sources(problem)
    header = ["uncertain input", "law", *(f"{level:.0%} below" for level in _QUANTILES)]
    blocks.append(markup.table([header, *(row for own in sources for row in _laws(own))]))
    blocks += [markup.paragraph(_remark(source)) for source in sources]
    return markup.section("The specification", *blocks)


def in_brief(problem: Problem) -> str:
    """The specification, or for a long one what its own section lists."""
    if len(whole := problem.specification) <= _SPELT_OUT:
        return whole
    which = "any" if problem.feasible.complement else "all"
    listed = f"{which} of the {len(problem.face_labels)} limits below"
    if problem.parts:
        return f"{listed}, each output with a probability of its own"
    return whole.replace(limits_of(problem), listed)


def limits_of(problem: Problem, output: int | None = None) -> str:
    """Of one output, or of all."""
    pairs = zip(problem.feasible.faces, problem.face_labels, strict=True)
    labels = (label for (own, _, _), label in pairs if output in (None, own))
    return (" or " if problem.feasible.complement else " and ").join(labels)


def allowed_values(space: Box, j: int) -> str:
    low, high = (space.text(j, end, 12) for end in space.bounds[:, j].tolist())
    if j not in space.varying:
        return f"fixed at {low}"
    if (values := space.discrete.get(j)) is None:
        return f"{low} to {high}" + ", in logs" * (j in space.logged)
    if j in space.choices or len(values) <= _VALUES:
        return ", ".join(space.text(j, number, 0) for number in values.numbers.tolist())
    return f"{low} to {high}, {len(values):,} values"


def _sources(problem: Problem) -> list[Source]:
    if problem.uncertainty is not None:
        return problem.uncertainty.sources
    if isinstance(source := problem.source, Compound):
        return list(source._parts)
    return [] if source is None else [source]


def _laws(source: Source) -> Iterator[list[str]]:
    if isinstance(source, Curves):
        return
    kinds, names = ["listed"] * len(source.names), source.names
    if isinstance(source, Laws):
        given = (own.law for own in source._laws)
        kinds = [law.dist.name if hasattr(law, "dist") else type(law).__name__ for law in given]
    if isinstance(source, Tolerances):
        names = tuple(f"{'relative ' * source.relative}error of {name}" for name in names)
    scores = torch.special.ndtri(source.dependence.new_tensor(_QUANTILES))
    values = source.at_own_scores(scores[:, None].repeat(1, len(names))).T.tolist()
    for name, kind, own in zip(names, kinds, values, strict=True):
        # The median of a centred law is 0 but for rounding.
        yield [name, kind, *(f"{v if abs(v) > 1e-9 * (own[-1] - own[0]) else 0:.5g}" for v in own)]


def _remark(source: Source) -> str:
    if isinstance(source, Curves):
        return (
            f"The uncertain input is one of {len(source):,} curves. The model sees "
            f"{source.n_components} components, which miss {source.missed:z.2%} of the variance."
        )
    if isinstance(source, Listed):
        return f"The listed values are those of {len(source):,} scenarios."
    if not isinstance(source, Correlated):
        return ""
    matrix, names = source.correlation, source.names
    pairs = [pair for pair in combinations(range(len(names)), 2) if matrix[pair].abs() > 1e-9]
    pairs.sort(key=lambda pair: -abs(float(matrix[pair])))
    listed = [f"{names[i]} with {names[j]}, {matrix[i, j]:.3g}" for i, j in pairs[:_CORRELATIONS]]
    listed += [f"and {len(pairs) - _CORRELATIONS} weaker ones"] * (len(pairs) > _CORRELATIONS)
    return f"Correlations of the normal scores: {'; '.join(listed) or 'none'}."

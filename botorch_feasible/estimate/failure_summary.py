"""A failure probability in an engineer's words: how large, how well known, and how it comes."""

from collections.abc import Sequence

import torch
from scipy.special import ndtri

from botorch_feasible.estimate.assessment import LEVEL
from botorch_feasible.estimate.importance import Shares
from botorch_feasible.estimate.modes import FailureMode
from botorch_feasible.estimate.reliability import Reliability
from botorch_feasible.estimate.report import Report
from botorch_feasible.estimate.summary import ROUGH, Facts, call_facts, importance_facts, percent
from botorch_feasible.numerics.arrays import listing

# The most ways to fail in the table, and the most inputs: those that lie furthest out.
_WAYS, _INPUTS = 4, 12
# A value under this share of its law's width is 0.
_ROUNDING = 1e-12


def summarise_failure(
    whole: Reliability, modes: Sequence[FailureMode], stop_reason: str | None, shares: Shares | None
) -> Report:
    problem = whole.coarse.problem
    facts = [("Specification", problem.specification), *_probability(whole)]
    facts += [(f"Way {i + 1}", mode_text(mode)) for i, mode in enumerate(modes[: 2 * _WAYS])]
    if rest := modes[2 * _WAYS :]:
        facts.append(("Other ways", f"{len(rest)}, with {percent(sum(m.share for m in rest))}"))
    if whole.blind:
        names = listing([problem.output_names[i] for i in whole.constant])
        words = (
            f"so the model cannot tell where it would fail; that may add up to {whole.blind:.1g}"
        )
        facts.append(("Never varied", f"{names}, {words}"))
    facts += importance_facts(shares)
    if whole.evidence is not None:
        facts += call_facts(whole, whole.evidence.calls, stop_reason)
    if whole.unseen is not None:
        words = "a way to fail that no call has touched, and that the model does not foresee, could"
        facts.append(("Unseen", f"{words} have a probability of up to {whole.unseen:.1g}"))
    title = "Estimate of a FailureSet"
    if not modes:
        return Report(title, facts)
    caption = "The most likely point of each way, and in brackets its normal scores:"
    return Report(title, facts, caption, _points(whole, modes[:_WAYS]))


def mode_text(mode: FailureMode) -> str:
    cause = "calls fail" if mode.limit == "failing calls" else f"breaks {mode.limit}"
    return f"{percent(mode.share)} of the failures; {cause}"


def _probability(whole: Reliability) -> Facts:
    mean, _, lower, upper = map(float, whole.probability(LEVEL))
    if whole.sample.volume == 0:
        bound = f"no failure found: at most {upper:.2g}, with {LEVEL:.0%} confidence"
        index = [("Reliability index", f"at least {-ndtri(upper):.2f}")] * (upper < 1)
        return [("Failure probability", bound), *index]
    interval = f"from {lower:.3g} to {upper:.3g} with {LEVEL:.0%} confidence"
    error = f"{percent(whole.expected_error)} of that probability"
    if whole.expected_error > ROUGH:
        error += ". It is only roughly known: run more simulations before acting on it."
    indices = [f"{-ndtri(probability):.2f}" for probability in (mean, upper, lower)]
    return [
        ("Failure probability", f"{mean:.3g}, {interval}"),
        ("Reliability index", "{}, from {} to {}".format(*indices)),
        ("Expected error", error),
    ]


def leading_inputs(modes: Sequence[FailureMode], most: int = _INPUTS) -> list[int]:
    """The inputs that lie furthest out in any of these ways, in their own order."""
    weights = torch.stack([mode.share**0.5 * mode.scores.abs() for mode in modes]).sum(0)
    return sorted(weights.argsort(descending=True)[:most].tolist())


def _points(whole: Reliability, modes: Sequence[FailureMode]) -> list[list[str]]:
    problem = whole.coarse.problem
    values = problem.encode(torch.stack([mode.point for mode in modes]))
    values = values * (values.abs() > _ROUNDING * problem.space.core.bounds.diff(dim=0))
    table = [["input", *(f"way {i + 1}" for i in range(len(modes)))]]
    for j in leading_inputs(modes):
        cells = (f"{v[j]:z.5g} ({m.scores[j]:+z.2f})" for v, m in zip(values, modes, strict=True))
        table.append([problem.names[j], *cells])
    return table

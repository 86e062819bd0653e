"""An estimate in an engineer's words: how large, how well known, what binds, and where it lies."""

import math

from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.designs import Nearest, nearest
from botorch_feasible.estimate.importance import Shares, leading
from botorch_feasible.estimate.limits import boundary_shares
from botorch_feasible.estimate.report import Report
from botorch_feasible.estimate.unseen import gap_in_box, gap_in_set, widest_peak
from botorch_feasible.problems import Observations

# Above this expected error, the reader is told not to act on the estimate.
ROUGH = 0.25
# A set that no ray leaves, and that measures at least this much, is called the whole box.
_WHOLE = 0.95

_ENDINGS = {
    "converged": "converged: the expected error stayed under the tolerance through an audit",
    "empty": "the run stopped because the model is sure that the set is empty",
    "exhausted": "no row was left to try, and the model still leaves the set in doubt",
    "budget": "the run ended because its budget was spent",
    None: "no run has ended on these data",
}

# What crashes do that look like accidents, and what those do that follow a pattern.
_CRASHES = (
    "they look like accidents, so no design is left out for them",
    "the region where calls fail is left out of the set",
)
_CRASHES_AS_FAILURES = (
    "they look like accidents, so they do not count as failures of the design",
    "the region where calls fail counts as failure",
)
Facts = list[tuple[str, str]]


def summarise(
    estimator: Estimator, calls: Observations | None, stop_reason: str | None, shares: Shares | None
) -> Report:
    problem = estimator.assessment.coarse.problem
    title = f"{estimator.title} of a {type(problem).__name__}"
    facts = [("Specification", problem.specification)]
    study = (
        []
        if calls is None
        else [*call_facts(estimator, calls, stop_reason), _unseen(estimator, calls)]
    )
    if estimator.sample.volume > 0:
        caption = (
            "Extent of each input in the set. This is a projection, not a safe box: see box()."
        )
        facts += _found(estimator) + importance_facts(shares)
        return Report(title, facts + study, caption, _extents(estimator))
    if estimator.assessment.sample.volume > 0:
        reason = "0: no design is known well enough. The plain estimate is not empty."
        return Report(title, [*facts, ("Volume", reason), *study])
    best = nearest(estimator.assessment)
    values = [problem.space.text(j, value, 5) for j, value in enumerate(best.design.tolist())]
    table = [("input", "value"), *zip(problem.names, values, strict=True)]
    facts += _empty(estimator, best, stop_reason)
    return Report(title, facts + study, "The design that comes nearest, from nearest():", table)


def importance_facts(shares: Shares | None) -> Facts:
    return [("Leading inputs", leading(shares))] if shares and len(shares) > 1 else []


def _found(estimator: Estimator) -> Facts:
    assessment, volume = estimator.assessment, estimator.sample.volume
    shares, error = boundary_shares(estimator), estimator.expected_error
    if not shares and volume >= _WHOLE:
        size = "the whole design box"
    elif volume >= 1e-3:
        size = f"{percent(volume)} of the design box"
    else:
        size = f"{volume:.2g} of the design box, or 1 design in {float(f'{1 / volume:.2g}'):,.0f}"
    if assessment.coarse.space.logged:
        size += ", with log-scaled inputs measured in logs"
    known = f"{percent(error)} of that volume is wrongly in or out"
    if assessment.node_error > error / 10:
        known += f", {percent(assessment.node_error)} from sampling the uncertain inputs"
    if error > ROUGH and estimator.level is None:
        known += ". The set is only roughly known: run more simulations before acting on it."
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    binding = [f"{label} ({percent(share)})" for label, share in ranked if share > 0]
    binds = f"{', '.join(binding)}, by share of the boundary" if binding else "none"
    facts = [("Volume", size), ("Expected error", known), ("Binding limits", binds)]
    if idle := [label for label, share in shares.items() if share == 0]:
        facts.append(("Not binding", ", ".join(idle)))
    return facts


def _empty(estimator: Estimator, best: Nearest, stop_reason: str | None) -> Facts:
    assessment = estimator.assessment
    if stop_reason == "empty":
        verdict = "0: the set is empty. No design qualifies; by the model, none exists."
    else:
        verdict = "0: no design has been found yet. There may still be one; more calls can tell."
    limit = f"the limit {best.limit:g} on {best.output}"
    if best.miss > 0:
        miss = f"misses {limit} by {best.miss:.3g}"
    elif assessment.posterior.crashes is not None:
        miss = f"meets {limit}, but lies where calls fail"
    else:
        miss = f"meets {limit} by {-best.miss:.3g}, in a region too small to measure"
    chance = float(
        assessment.posterior.probability(best.design[None].to(assessment.posterior.device))
    )
    odds = f"a probability of {percent(chance)}" if chance >= 1e-3 else "a probability under 0.1%"
    return [("Volume", verdict), ("Nearest design", f"{miss}; it is in the set with {odds}")]


def call_facts(estimator: Estimator, calls: Observations, stop_reason: str | None) -> Facts:
    ending, problem = _ENDINGS[stop_reason], estimator.assessment.coarse.problem
    if stop_reason == "converged" and problem.finite:
        ending += ", or no row was left to try"
    facts = [("Calls", f"{len(calls)}; {ending}")]
    if crashed := int(calls.crashed.sum()):
        effects = _CRASHES if problem.design_columns else _CRASHES_AS_FAILURES
        effect = effects[estimator.assessment.posterior.crashes is not None]
        facts.append(("Failed calls", f"{crashed}; {effect}"))
    return facts


def _unseen(estimator: Estimator, calls: Observations) -> tuple[str, str]:
    inputs = calls.X[calls.answered]
    part = percent(gap_in_box(estimator, inputs))
    words = f"between the calls there is room for a round part of {part} of the design box"
    if estimator.sample.volume > 0:
        words += f", and for a round hole of {percent(gap_in_set(estimator, inputs))} of the set"
    if peak := widest_peak(estimator.assessment.coarse.problem, inputs):
        words += (
            f"; a peak in {peak.name} up to {peak.high - peak.low:.2g} wide could be missed, from "
            f"{peak.low:.4g} to {peak.high:.4g}, where {percent(peak.share)} of its law lies"
        )
    return "Unseen", words


def _extents(estimator: Estimator) -> list[tuple[str, ...]]:
    space = estimator.assessment.coarse.space
    ends, bounds = space.from_unit(estimator.extent).T.tolist(), space.bounds.T.tolist()
    table: list[tuple[str, ...]] = [("input", "from", "to", "design box")]
    designs = space.from_unit(estimator.sample.points)
    for j, (name, (low, high), (least, most)) in enumerate(
        zip(space.names, ends, bounds, strict=True)
    ):
        if choice := space.choices.get(j):
            found = ", ".join(space.text(j, index, 0) for index in designs[:, j].unique().tolist())
            table.append((name, found, "", ", ".join(map(str, choice.labels))))
            continue
        # Enough digits to tell the ends of a narrow range apart.
        relative = (high - low) / max(abs(low), abs(high), 1e-300)
        digits = min(12, 3 + math.ceil(-math.log10(min(0.5, max(relative, 1e-12)))))
        whole = f"{least:g} to {most:g}" if least < most else "fixed"
        if least < most and j in space.discrete:
            whole += f", {len(space.discrete[j]):,} values"
        table.append((name, space.text(j, low, digits), space.text(j, high, digits), whole))
    return table


def percent(share: float) -> str:
    if share < 1e-5:
        return "under 0.001%"
    return f"{100 * share:.2g}%" if share < 0.1 else f"{100 * share:,.0f}%"

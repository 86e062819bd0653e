"""The best design in an engineer's words: how good, how safe, what binds, and what is left."""

from scipy.special import ndtr
from torch import Tensor

from botorch_feasible.estimate.assessment import LEVEL
from botorch_feasible.estimate.importance import at_design
from botorch_feasible.estimate.limits import binding
from botorch_feasible.estimate.optimum import Best, Optimum
from botorch_feasible.estimate.report import Report
from botorch_feasible.estimate.risk import risk
from botorch_feasible.estimate.summary import ROUGH, Facts, call_facts, importance_facts, percent
from botorch_feasible.estimate.unseen import gap_in_box
from botorch_feasible.problems import QuantileSet

# The most limits whose risks are listed: the nearest to their bounds.
_LISTED = 12
# The share of its range by which a search may leave an input short of its bound.
_AT_BOUND = 1e-4
_REST = "not studied: calls went only where they could change the best design"


def summarise_optimum(optimum: Optimum, best: Best, stop_reason: str | None) -> Report:
    problem, space = optimum.coarse.problem, optimum.coarse.space
    words = optimum.coarse.costs.objective.words(problem)
    value = f"{best.objective:.6g}" + f" +- {best.doubt:.2g}" * (best.doubt > 0)
    gain = f"at most {best.gain:.2g} ({percent(best.share)}), by a design that might qualify"
    if best.gain == 0:
        gain = "nothing: no design that might qualify is better"
    if best.share > ROUGH:
        gain += ". Run more simulations before taking this design for the best."
    facts = [
        ("Specification", problem.specification),
        ("Objective", f"{words}: {value}, at a design that qualifies with {LEVEL:.0%} confidence"),
        ("Still to gain", gain),
        ("Binding limits", ", ".join(binding(optimum, best.design)) or "none"),
        *_risks(optimum, best.design),
    ]
    if problem.uncertainty is not None:
        facts += importance_facts(at_design(optimum.coarse.whole, best.design))
    table = [("input", "value", "")]
    at_bound = space.centred(best.design).abs() > 0.5 - _AT_BOUND
    for j, (name, number) in enumerate(zip(space.names, best.design.tolist(), strict=True)):
        bounded = bool(at_bound[j]) and j in space.varying and j not in space.choices
        table.append((name, space.text(j, number, 6), "at its bound" * bounded))
    title, caption = f"Best design of a {type(problem).__name__}", "The design, from best():"
    return Report(title, facts + study_facts(optimum, stop_reason), caption, table)


def study_facts(optimum: Optimum, stop_reason: str | None) -> Facts:
    if optimum.evidence is None:
        return []
    calls = optimum.evidence.calls
    gap = percent(gap_in_box(optimum, calls.X[calls.answered]))
    unseen = f"a better design could lie in a round part of {gap} of the box, which holds no call"
    return [
        *call_facts(optimum, calls, stop_reason),
        ("Rest of the set", _REST),
        ("Unseen", unseen),
    ]


def _risks(optimum: Optimum, design: Tensor) -> Facts:
    """For each limit: how often the design violates it, or else what the output is."""
    posterior, designs = optimum.posterior, design[None]
    problem, rows = posterior.problem, []
    if isinstance(problem, QuantileSet):
        for i in posterior.outputs:
            mean, _, _, upper = risk(optimum, LEVEL, i, designs)[0].tolist()
            allowed = problem.only(i).uncertainty.alpha
            shared = " for all limits together" * (len(posterior.outputs) > 1 and not problem.parts)
            text = f"{mean:.3g}, and at most {upper:.3g}" if mean > 0 else f"under {upper:.1g}"
            rows.append((-upper / (allowed or 1), i, f"{text}; {allowed:.3g} is allowed{shared}"))
    else:
        margin, scales = posterior.margin(designs), posterior.kriging.scales
        for k, i in enumerate(posterior.outputs):
            value = scales[k].user(margin.mean[0, k]).clamp(scales[k].floor, scales[k].ceiling)
            depth = float(margin.upper[0, k].minimum(-margin.lower[0, k]))
            chance = f"the chance that it is outside its limits is {percent(float(ndtr(-depth)))}"
            rows.append((depth, i, f"it is {value:.6g}; by the model, {chance}"))
    facts = [(f"Risk in {problem.output_names[i]}", text) for _, i, text in sorted(rows)]
    rest = [("Other limits", f"{len(facts) - _LISTED}, each with less risk")] * (
        len(facts) > _LISTED
    )
    return facts[:_LISTED] + rest

"""Where the set lies, how the design can fail, and which inputs decide that."""

from functools import partial
from typing import Any

from torch import Tensor

from botorch_feasible.estimate.importance import Shares
from botorch_feasible.estimate.page import markup
from botorch_feasible.estimate.page.markup import Html
from botorch_feasible.estimate.page.signoff import risks
from botorch_feasible.estimate.page.subject import Subject, unless_refused
from botorch_feasible.estimate.report import Report
from botorch_feasible.problems import QuantileSet

# The most inputs of a corner plot that can be read on a page, and the most that get a bar.
_CORNER, _BARS = 4, 12
# The corners of a box that are ranked by their margin, and the worst that are tried: the very worst
# may lie at a limit that no uncertain input moves.
_CORNERS, _TRIED = 128, 4
#: How the labels start of the summary's facts that these sections give.
WAYS, BINDING = ("Way ", "Other ways"), ("Binding limits", "Not binding", "Nearest design")


def picture(subject: Subject) -> Html:
    estimate, space = subject.estimate, subject.problem.space
    options: dict[str, Any] = {"box": subject.box, "design": subject.design}
    numeric = [j for j in space.varying if j not in space.choices]
    name, words = "Map of the set", "The colour is the model's confidence that a design qualifies."
    if of_yield := isinstance(subject.problem, QuantileSet):
        options["show"], name = "yield", "Map of the yield"
        words = "The colour is the yield: how often a design meets the limits, by the model."
    if len(numeric) < len(space.varying) <= 3 and numeric:
        # A panel for each label would be too small to read.
        through = estimate.nearest().design if subject.design is None else subject.design
        options |= {"inputs": numeric, "through": through}
    elif len(space.varying) > 2 and not of_yield and estimate.volume > 0:
        name, words = "Corner plot", "Designs drawn from the set, seen along each pair of inputs."
        if len(space.varying) > _CORNER:
            ranked = map(space.names.index, unless_refused(subject.plain.importance) or space.names)
            options["inputs"] = sorted([j for j in ranked if j in space.varying][:_CORNER])
            words += f" It shows the {_CORNER} that matter most, of {len(space.varying)}."
    if subject.of_best:
        words += " Away from the best design this is a guess, since that part was not studied."
    draw = partial(estimate.plot, **options)
    return markup.section("Where the designs lie", markup.picture(draw, name, words))


def ways_to_fail(subject: Subject, summary: Report) -> Html:
    ways = [fact for fact in summary.facts if fact[0].startswith(WAYS)]
    blocks = [markup.facts(ways) if ways else markup.paragraph("None was found.")]
    if summary.table:
        words = "The most likely values of each way. In brackets is how far out in its law each"
        words += " lies, in standard deviations of a normal law."
        blocks += [markup.paragraph(words), markup.table(summary.table)]
    caption = "Where the design fails, among the values of the uncertain inputs."
    blocks.append(markup.picture(subject.estimate.plot, "The ways to fail", caption))
    return markup.section("The ways to fail", *blocks, *risks(subject, None))


def section(subject: Subject, summary: Report) -> Html:
    importance, blocks = subject.plain.importance, []
    if subject.design is not None and isinstance(subject.problem, QuantileSet):
        designs, name = _at_risk(subject, subject.design)
        shares = next(filter(None, (unless_refused(importance, own) for own in designs)), None)
        words = f"The uncertain inputs that decide whether a limit is missed, at {name}:"
        idle = f"At {name}, a limit is missed too seldom to tell which uncertain inputs do it."
        blocks += _shares(shares, words, idle)
    if subject.of_failure:
        words = "The inputs that decide whether the design fails:"
        when = "always" if subject.estimate.volume > 0.5 else "hardly ever"
        idle = f"No input stands out: by the model, the design {when} fails."
        blocks += _shares(unless_refused(importance), words, idle)
    elif not subject.of_best:
        words = "The design inputs that decide whether a design meets the specification:"
        which = "every design qualifies" if subject.plain.volume else "no design qualifies"
        idle = f"No design input stands out: by the model, {which}."
        blocks += _shares(unless_refused(importance), words, idle)
    if not blocks:
        blocks.append(markup.paragraph("No input is ranked, since the set was not studied."))
    blocks += [markup.facts(fact for fact in summary.facts if fact[0] in BINDING)]
    return markup.section("What drives the risk", *blocks)


def _at_risk(subject: Subject, design: Tensor) -> tuple[Tensor, str]:
    """Designs to try in turn. The safest hardly ever fails, so its box's corners tell more."""
    if subject.of_best or subject.box is None:
        return design[None], "this design"
    posterior = subject.assessment.posterior
    low, high = subject.box.to(posterior.device)
    corners = low.where(posterior.stream(20).sobol(_CORNERS, len(low)) < 0.5, high).unique(dim=0)
    order = posterior.value(corners).argsort(descending=True)
    return corners[order[:_TRIED]], "a corner of the box with little margin"


def _shares(shares: Shares | None, words: str, idle: str) -> list[Html]:
    if shares is None:
        return [markup.paragraph(idle)]
    if len(shares) == 1:
        return [markup.paragraph(f"{words} {next(iter(shares))} is the only one.")]
    ranked = list(shares.items())
    if len(rest := ranked[_BARS:]) > 1:
        ranked[_BARS:] = [(f"{len(rest)} others together", sum(share for _, share in rest))]
    note = "Shapley effects on the model. They add up to 100%."
    return [markup.paragraph(words), markup.bars(dict(ranked)), markup.paragraph(note, "note")]

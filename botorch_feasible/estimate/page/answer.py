"""The answer in plain words, the warnings that go with it, and the figures behind it."""

import math
from collections.abc import Iterator
from typing import cast

from botorch_feasible.estimate.conservative import Conservative
from botorch_feasible.estimate.page import markup
from botorch_feasible.estimate.page.drivers import BINDING, WAYS
from botorch_feasible.estimate.page.markup import Html
from botorch_feasible.estimate.page.specification import in_brief
from botorch_feasible.estimate.page.subject import Subject
from botorch_feasible.estimate.reliability import Reliability
from botorch_feasible.estimate.report import Report
from botorch_feasible.estimate.risk import FailureProbability
from botorch_feasible.estimate.summary import ROUGH, percent
from botorch_feasible.posterior import OptimumPosterior

# The summary's facts that other sections give in full.
_ELSEWHERE = ("Specification", "Leading inputs", "Risk in ", "Other limits", *WAYS, *BINDING)


def title(subject: Subject) -> str:
    if subject.of_failure:
        return "Report: the probability of failure"
    if subject.of_best:
        return "Report: the best design that meets the specification"
    return "Report: the designs that meet the specification"


def section(subject: Subject) -> Html:
    say = _of_failure if subject.of_failure else _of_best if subject.of_best else _of_set
    lead, *rest = say(subject)
    return markup.section(
        "The answer",
        markup.paragraph(lead, "lead"),
        markup.paragraph(" ".join(rest)),
        markup.facts([("Specification", in_brief(subject.problem))]),
        _standing(subject),
        *_cautions(subject),
    )


def figures(subject: Subject, summary: Report) -> Html:
    blocks = [markup.facts(fact for fact in summary.facts if not fact[0].startswith(_ELSEWHERE))]
    if not (subject.of_failure or subject.of_best) and subject.estimate.volume > 0:
        words = "How far the set reaches along each input. These ranges are not safe together."
        blocks += [markup.paragraph(words), markup.table(summary.table)]
    return markup.section("The figures", *blocks)


def _of_failure(subject: Subject) -> Iterator[str]:
    mean, _, lower, upper = map(
        float, cast(FailureProbability, subject.estimate.failure_probability())
    )
    if subject.assessment.sample.volume == 0:
        yield "No way to fail was found."
        yield f"With {subject.confidence}, the probability of failure is at most {upper:.2g}."
        return
    yield f"The specification is missed with a probability of {mean:.3g}{_odds(mean)}."
    yield f"With {subject.confidence}, it lies between {lower:.3g} and {upper:.3g}."


def _of_best(subject: Subject) -> Iterator[str]:
    objective = cast(OptimumPosterior, subject.assessment.coarse).costs.objective
    if (best := subject.best) is None:
        sure = subject.stop_reason == "empty"
        yield f"No design {'meets' if sure else 'is known yet to meet'} the specification."
    else:
        yield f"The best design found meets the specification, with {subject.confidence}."
    yield f"The aim was to {objective.words(subject.problem)}."
    if best is not None:
        yield f"This design reaches {best.objective:.6g}."
        yield f"A design that might qualify could be better by at most {best.gain:.2g}."
    yield _promise(subject)


def _of_set(subject: Subject) -> Iterator[str]:
    volume, rule = subject.estimate.volume, subject.rule
    if volume > 0 and isinstance(rule, Conservative):
        yield f"{_share(volume).capitalize()} are known to meet the specification."
        yield f"This is a conservative estimate: with {subject.confidence}, all of them do."
    elif volume > 0 and subject.estimate.expected_error >= 1:
        yield "It is too early to say which designs meet the specification."
        yield f"The best guess is {_share(volume)}, but its expected error is larger than itself."
    elif volume > 0:
        unsettled = subject.estimate.expected_error > ROUGH
        yield f"{_share(volume).capitalize()} {'may ' * unsettled}meet the specification."
        yield "That is a share of the ranges studied."
        if rule is not None:
            yield "They are the likeliest designs, up to the expected size (Vorob'ev expectation)."
        error = percent(subject.estimate.expected_error)
        yield f"The designs expected to be wrongly in or out amount to {error} of this set."
    elif subject.plain.volume > 0:
        yield "No design is known well enough for this estimate."
        yield f"By the best guess, {_share(subject.plain.volume)} meet the specification."
    elif subject.stop_reason == "empty":
        yield "No design meets the specification."
        yield "The model is sure that none exists within the ranges studied."
    else:
        yield "No design that meets the specification has been found."
        yield "There may still be one: more calls of the simulator can tell."
    yield _promise(subject)


def _promise(subject: Subject) -> str:
    if subject.design is None:
        return "There is no design to sign off."
    what = "A design is" if subject.box is None else "A design and a box of ranges around it are"
    return f"{what} given below, with {subject.confidence}."


def _share(volume: float) -> str:
    if volume < 1e-3:
        return f"about 1 in {_rounded(1 / volume)} designs"
    return (
        "all designs, or nearly all,"
        if volume > 0.995
        else f"about {percent(volume)} of the designs"
    )


def _odds(probability: float) -> str:
    return f", or about 1 in {_rounded(1 / probability)}" * (probability < 0.2)


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.0f}"


def _standing(subject: Subject) -> Html:
    """Whether the study has converged."""
    if (study := subject.study) is None:
        text = "This is a model on its own: nothing shows that it has converged, or was audited."
        return markup.notice("warning", "No study stands behind this report.", text)
    count, reason, error = len(study.ids), subject.stop_reason, subject.plain.headline[1]
    calls = f"{count:,} simulator call{'s' * (count != 1)}"
    if reason in ("converged", "empty"):
        text = f"It met its stop rule after {calls}."
        return markup.notice(
            "remark" if reason == "empty" else "passed", "The study has converged.", text
        )
    lead, name = "The study has not converged.", "expected error"
    if subject.of_best:
        name = "share that might still be gained"
    size = percent(error) if error <= 1 else "over 100%" if math.isfinite(error) else "unknown"
    stands = f"After {calls}, the {name} is {size}"
    stands += f"; the tolerance is {100 * study.tolerance:.3g}%." if study.tolerance else "."
    if count < study.n_initial:
        text = f"It is too young: it has had {calls}, and takes {study.n_initial} just to start."
    elif reason == "exhausted":
        text = f"{stands} Nothing is left to simulate, and the model is still in doubt."
    elif error < study.tolerance:
        lead = "The study is not known to have converged."
        text = f"{stands} But its stop rule, which tests that by further calls, has not ended it."
    else:
        text = stands + " Its budget is spent." * (reason == "budget")
    advice = " The answer may still change: run more simulations before signing off."
    return markup.notice("warning", lead, text + advice * (reason != "exhausted"))


def _cautions(subject: Subject) -> Iterator[Html]:
    if subject.of_best:
        text = "Calls went only where they could change the best design."
        yield markup.notice("remark", "The rest of the set was not studied.", text)
    if isinstance(whole := subject.assessment, Reliability) and (
        (unseen := whole.unseen or 0) > subject.estimate.volume
    ):
        text = (
            "A way to fail that no call has touched, and that the model does not foresee, could "
            f"have a probability of up to {unseen:.1g}."
        )
        yield markup.notice("remark", "The answer rests on the model.", text)
    if subject.of_one_output:
        text = "The study has other limits too, which the designs on this page may break."
        yield markup.notice("warning", "This report covers one output only.", text)
    if failed := subject.statuses.count("failed"):
        text = "They look like accidents, and are not held against any design."
        if subject.assessment.coarse.crashes is not None:
            text = "The region where calls fail counts as missing the specification."
        yield markup.notice("remark", f"Failed calls: {failed:,}.", text)
    if suspects := subject.statuses.count("suspect"):
        text = "The other results contradict these, so the model leaves them out. Check them."
        yield markup.notice("warning", f"Suspect results: {suspects:,}.", text)
    if subject.study and subject.study.pending:
        text = "Their results are not in, and may change the answer."
        yield markup.notice("warning", f"Pending calls: {subject.study.pending:,}.", text)

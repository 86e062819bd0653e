"""Why the answer may be trusted: the model's record, the study's course, and what made both."""

import math
import platform
from functools import partial
from importlib import metadata

import torch
from torch import Tensor

from botorch_feasible import plots
from botorch_feasible.estimate.page import markup
from botorch_feasible.estimate.page.markup import Html
from botorch_feasible.estimate.page.subject import Subject

# Standard deviations within which 95% of a true model's errors lie.
_BAND = 2
# With more outputs than this, the picture shows each call's worst one.
_DRAWN = 4
_COLUMNS = "results", f"within {_BAND} sd", "worst, in sd"
_PACKAGES = "botorch_feasible", "botorch", "gpytorch", "torch", "numpy", "scipy"


def unseen_results(subject: Subject) -> Html:
    words = (
        "The answer comes from a model of the simulator, which states its own doubt as a standard "
        f"deviation (sd). If that is right, about 95% of its errors lie within {_BAND} sd. For the "
        "promises of this report, that doubt was widened to match the model's latest errors."
    )
    heading = "How the model did on results that it had not seen"
    return markup.section(
        heading, markup.paragraph(words), *_predicted(subject), *_left_out(subject)
    )


def _predicted(subject: Subject) -> list[Html]:
    names, calls = subject.problem.output_names, subject.calls
    if calls is None or not (foreseen := ~calls.scores.isnan().all(-1)).any():
        return [markup.paragraph("No result was predicted before it came in.")]
    calls = calls[foreseen]
    scores, errors = calls.scores.cpu(), (calls.Y - calls.predicted).abs()
    rows = [
        (name, *_record(scores[:, i]), f"{errors[:, i].nanmedian():.2g}")
        for i, name in enumerate(names)
        if not scores[:, i].isnan().all()
    ]
    drawn = dict(zip(names, scores.T.numpy(), strict=True))
    if len(names) > _DRAWN:
        worst = scores.gather(1, scores.nan_to_num().abs().argmax(-1, keepdim=True))
        drawn = {f"worst of {len(names)} outputs": worst[:, 0].numpy()}
    draw = partial(plots.prediction_errors, calls.number.cpu().numpy(), drawn, _BAND)
    caption = "Each result against the prediction that was made when it was asked for."
    return [
        markup.subheading("Predicted before they were simulated"),
        markup.table([("output", *_COLUMNS, "median error, in its units"), *rows]),
        markup.picture(draw, "Errors of the predictions", caption),
    ]


def _left_out(subject: Subject) -> list[Html]:
    posterior = subject.assessment.coarse
    kriging = posterior.whole_kriging.select(posterior.outputs)
    names, scores = (
        [subject.problem.output_names[i] for i in posterior.outputs],
        kriging.left_out_scores,
    )
    if kriging.coupled:
        names, scores = ["all together"], [torch.cat(scores)]
    rows = [(name, *_record(own)) for name, own in zip(names, scores, strict=True)]
    note = "This test flatters the model, whose settings were fitted to all these results."
    return [
        markup.subheading("Left out one at a time, and predicted from the others"),
        markup.table([("output", *_COLUMNS), *rows]),
        markup.paragraph(note, "note"),
    ]


def _record(scores: Tensor) -> tuple[str, str, str]:
    if len(sizes := scores[~scores.isnan()].abs()) == 0:
        return "0", "", ""
    worst = float(sizes.max())
    within = f"{(sizes <= _BAND).double().mean():.0%}"
    return f"{len(sizes):,}", within, f"{worst:.2g}" if worst < 10 else f"{worst:,.0f}"


def convergence(subject: Subject) -> Html:
    if (study := subject.study) is None:
        block = markup.paragraph("There is no record of it: no study stands behind this model.")
    elif subject.of_one_output:
        block = markup.paragraph("The study's record is of all its limits: see the whole report.")
    elif not (earlier := study.history.affordable()):
        block = markup.paragraph("There is no earlier answer to compare this one with.")
    elif not any(error < math.inf for *_, error in [*earlier, subject.plain.headline]):
        sought = "way to fail" if subject.of_failure else "design that qualifies"
        block = markup.paragraph(f"At none of {len(earlier) + 1} steps was a {sought} found.")
    else:
        caption = (
            "The answer as the results came in; the points before the last are rough, and "
            "leave some errors out. In a study "
            "that has settled, the solid line is level and the dashed one is low."
        )
        draw = partial(study.history.plot, earlier, subject.plain.headline)
        block = markup.picture(draw, "The answer against the number of calls", caption)
    return markup.section("Convergence", block)


def versions(subject: Subject) -> Html:
    facts = [("Seed", str(subject.assessment.coarse.seed))]
    if (study := subject.study) is not None:
        facts = [("Seed", str(study.seed)), ("Initial calls", str(study.n_initial)), *study.methods]
        facts += [("Journal", study.journal.name)] if study.journal else []
    software = [f"{name} {_version(name)}" for name in _PACKAGES]
    facts.append(("Software", ", ".join([*software, f"Python {platform.python_version()}"])))
    facts.append(("Device", str(subject.assessment.coarse.device)))
    return markup.section("Versions and seed", markup.facts(facts))


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"

"""Input constructors, by which Ax and other callers of BoTorch's registry build a criterion.

A problem's limits are in the user's units. Ax transforms the data before it fits a model, and tells
a constructor neither that it did nor how. Some transforms leave a trace and others none, so a
caller that hands over its data must also vouch for them, by `untransformed=True`.
"""

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any, NoReturn

import torch
from botorch.acquisition.input_constructors import acqf_input_constructor
from botorch.acquisition.objective import PosteriorTransform, ScalarizedPosteriorTransform
from botorch.models.model import Model
from botorch.utils.datasets import SupervisedDataset

from botorch_feasible.acquisition.base import Criterion
from botorch_feasible.inference.kriging import side_by_side
from botorch_feasible.inference.stock import read_model
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import as_float64
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Problem

# Numbers this close, as a share of their range, differ by rounding alone, in float32 too.
_ROUNDING = 1e-5


def register(*criteria: type[Criterion]) -> None:
    """Registers, for each criterion, a constructor that takes the criterion's own arguments."""
    for criterion in criteria:
        _register(criterion)


def _register(criterion: type[Criterion]) -> None:
    own = signature(criterion)
    context = [p for p in signature(_aligned).parameters.values() if p.kind is p.KEYWORD_ONLY]

    def construct_inputs(*args: Any, **kwargs: Any) -> dict[str, Any]:
        given = {p.name: kwargs.pop(p.name) for p in context if p.name in kwargs}
        bound = own.bind(*args, **kwargs)
        bound.apply_defaults()
        inputs = dict(bound.arguments)
        return inputs | {"problem": _aligned(inputs["model"], inputs["problem"], **given)}

    # BoTorch passes on only the arguments that the signature names, `X_pending` among them.
    named = own.replace(parameters=[*own.parameters.values(), *context])
    construct_inputs.__signature__ = named  # type: ignore[attr-defined]
    acqf_input_constructor(criterion)(construct_inputs)


def _aligned(
    model: Model,
    problem: Problem | SetPosterior,
    *,
    training_data: SupervisedDataset | Mapping[Any, SupervisedDataset] | None = None,
    bounds: Sequence[tuple[float, float]] | None = None,
    posterior_transform: PosteriorTransform | None = None,
    objective: Any = None,
    constraints: Any = None,
    constraints_tuple: Any = None,
    untransformed: bool = False,
) -> Problem | SetPosterior:
    """The criterion's `problem`, read by name from the caller's data, if it is the same set."""
    if objective is not None:
        _refuse("An objective would be ignored: the problem's limits are on the outputs themselves")
    if constraints or constraints_tuple is not None:
        _refuse("Outcome constraints would be ignored: state them as the problem's limits instead")
    if posterior_transform is not None and not _harmless(
        posterior_transform, named=training_data is not None
    ):
        _refuse(
            "A posterior_transform that changes the outputs would be ignored: model the quantity "
            "that has the limit, and give Ax a single metric as its objective"
        )
    if training_data is None:
        return problem
    if not isinstance(problem, Problem):
        _refuse(f"With training_data, problem must be a problem, not a {type(problem).__name__}")
    datasets = [*training_data.values()] if isinstance(training_data, Mapping) else [training_data]
    _check_inputs(problem, datasets, bounds)
    _check_units(datasets, untransformed)
    return _by_name(model, problem, [name for data in datasets for name in data.outcome_names])


def _harmless(transform: PosteriorTransform, named: bool) -> bool:
    """Whether it is the identity or, on named outputs, Ax's way to minimise or maximise one."""
    if type(transform) is not ScalarizedPosteriorTransform or transform.offset != 0:
        return False
    weights = torch.as_tensor(transform.weights)
    return (weights[weights != 0].abs() if named else weights).tolist() == [1]


def _check_inputs(problem: Problem, datasets: list[SupervisedDataset], bounds: Any) -> None:
    names, box = list(problem.input_space.names), problem.input_bounds.T
    for data in datasets:
        if list(data.feature_names) != names:
            _refuse(
                f"The model's inputs are {data.feature_names}, but must be the problem's, in its "
                f"order: {names}"
            )
    if bounds is None:
        return
    searched = as_float64(bounds, "bounds", CPU)
    if searched.shape != box.shape or ((searched - box).abs() > _ROUNDING * box.diff()).any():
        _refuse(
            f"The inputs span {searched.tolist()}, but the problem's span {box.tolist()}: they "
            "were transformed, or the search space is another box"
        )


def _check_units(datasets: list[SupervisedDataset], untransformed: bool) -> None:
    for data in datasets:
        for name, y in zip(data.outcome_names, data.Y.T, strict=True):
            if len(y) > 1 and max(y.mean().abs(), (y.std() - 1).abs()) < _ROUNDING:
                _refuse(
                    f"The output {name!r} was standardised, and the problem's limits were not: "
                    "give Ax transforms=[]"
                )
    if untransformed is not True:
        _refuse(
            "The data may have been transformed, which cannot be told from them: give Ax "
            "transforms=[], and say so by untransformed=True beside the problem"
        )


def _by_name(model: Model, problem: Problem, outcomes: list[str]) -> SetPosterior:
    """The posterior of the set, from a model whose outputs are these `outcomes`."""
    names = list(problem.output_names)
    if names == ["y1"] and len(outcomes) == 1:
        names = outcomes
    if not set(names) <= set(outcomes):
        _refuse(f"The problem's output_names, {names}, must be among the outcomes, {outcomes}")
    kriging = read_model(model)
    if kriging.n_outputs != len(outcomes):
        _refuse(
            f"The model holds {kriging.n_outputs} of the outcomes {outcomes}, and does not say "
            'which: give Ax acquisition_options={"subset_model": False}'
        )
    order = [outcomes.index(name) for name in names]
    if kriging.coupled:
        return SetPosterior.of(kriging.select(order), problem)
    # Selected together, outputs in a new order would count as coupled, and lose their closed forms.
    return SetPosterior.of(side_by_side([kriging.select([i]) for i in order]), problem)


def _refuse(cause: str) -> NoReturn:
    raise ValueError(f'{cause}. See the recipe under "With Ax" in docs/criteria.md.')

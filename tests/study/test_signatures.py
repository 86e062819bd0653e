from typing import TYPE_CHECKING

from botorch_feasible import FeasibleSet, Study, Surrogate, below

if TYPE_CHECKING:
    from torch import Tensor


def test_annotations_may_name_what_only_a_type_checker_imports():
    def simulator(a: Tensor, b: Tensor) -> float:
        return a + b

    def fit(X: Tensor, Y: Tensor, Yvar: Tensor | None):
        return Surrogate(kernels=("rbf",)).fit(X, Y, Yvar)

    study = Study(FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(1)), surrogate=fit, seed=0)
    study.run(simulator, 9, progress=False)
    assert study.Y[:, 0].equal(study.X.sum(-1))

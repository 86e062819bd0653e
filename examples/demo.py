"""Learn a set that is a millionth of its design box from 40 simulator calls.

Which resistances keep a circuit's midpoint voltage under 2.65 V for 95% of transistors?
"""

from scipy import stats

from botorch_feasible import QuantileSet, Study, below
from botorch_feasible.test_functions import OTLCircuit, error

problem = QuantileSet(
    bounds={
        "Rb1": (50, 150),
        "Rb2": (25, 70),
        "Rf": (0.5, 3),
        "Rc1": (1.2, 2.5),
        "Rc2": (0.25, 1.2),
    },
    uncertain={"beta": stats.truncnorm(-2.5, 2.5, loc=175, scale=50)},
    feasible=below(2.65),
    alpha=0.05,
)


def simulator(x, s):
    rb1, rb2, rf, rc1, rc2 = x
    (beta,) = s
    t = beta * (rc2 + 9)
    return ((12 * rb2 / (rb1 + rb2) + 0.74) * t + 11.35 * rf + 0.74 * rf * t / rc1) / (t + rf)


study = Study(problem, seed=0)
estimate = study.run(simulator, max_calls=40, tolerance=0)
print(estimate)

# This circuit's true set has a closed form, so the estimate can be checked.
truth = OTLCircuit()
print(f"\n{'':8}{'estimated':>12}{'true':>12}")
print(f"{'volume':8}{estimate.volume:12.2e}{truth.volume:12.2e}")
print(f"{'error':8}{estimate.expected_error:12.2%}{error(estimate, truth):12.2%}")

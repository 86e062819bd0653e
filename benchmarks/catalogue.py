"""Designs from a catalogue: a coil spring, and a Sallen-Key filter whose parts have tolerances.

The spring's error is the misclassified share of its true set, on Sobol points. The filter's yield
is that of the design from `safest()`, on 200,000 draws of its parts.
"""

import time

import numpy as np
from scipy import stats

from benchmarks.harness import Benchmark, Job, Result, median, percent, worst
from botorch_feasible import (
    Choice,
    FeasibleSet,
    Integers,
    QuantileSet,
    Study,
    Tolerances,
    Values,
    above,
    below,
    between,
)
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream

SEEDS, CALLS = 10, 60
# The shear modulus, and the strength of a wire 1 mm thick, in MPa; and its fall with thickness.
METALS = {"music wire": (81.7e3, 2211, 0.145), "stainless": (69e3, 1867, 0.146)}
METALS["bronze"] = (41.4e3, 1000, 0.028)
SPRING = FeasibleSet(
    {
        "wire": Values([1.0, 1.2, 1.4, 1.6, 2.0, 2.5, 3.0]),
        "coils": Integers(4, 20),
        "metal": Choice(METALS),
        "bore": (8, 30),
    },
    {"rate": between(2, 12), "stress": below(0.45)},
)
E24 = [
    10,
    11,
    12,
    13,
    15,
    16,
    18,
    20,
    22,
    24,
    27,
    30,
    33,
    36,
    39,
    43,
    47,
    51,
    56,
    62,
    68,
    75,
    82,
    91,
]
# The gain-bandwidth product, in kHz.
OPAMPS = {"slow": 300.0, "fast": 5000.0}
ERRORS = {"R1": 0.01, "R2": 0.01, "C1": 0.025, "C2": 0.025}
FILTER = QuantileSet(
    {
        **dict.fromkeys(("R1", "R2"), Values([r / 10 for r in E24] + E24[:9])),  # kilo-ohms
        "C1": Values([c / 10 for c in E24[::2]] + E24[:9:2]),  # nanofarads
        "C2": Values([c / 10 for c in E24[::2]]),
        "opamp": Choice(OPAMPS),
    },
    Tolerances({name: stats.norm(0, sd) for name, sd in ERRORS.items()}, relative=True),
    {"droop": between(-4.0, -2.0), "peaking": below(0.3), "rejection": above(30)},
    alpha=0.05,
)


def spring(wire, coils, metal, bore):
    """The rate in N/mm, and the stress under 60 N as a share of the strength."""
    modulus, strength, fall = np.array([METALS[name] for name in np.atleast_1d(metal)]).T
    diameter = bore + wire
    index = diameter / wire
    stress = (4 * index + 2) / (4 * index - 3) * 8 * 60 * diameter / (np.pi * wire**3)
    rate = modulus * wire**4 / (8 * diameter**3 * coils)
    return {"rate": rate, "stress": stress * wire**fall / strength}


def sallen_key(R1, R2, C1, C2, opamp):
    """In decibels: the gain at 10 kHz, its peak, and the loss at 80 kHz."""
    kilohertz = np.concatenate([[10, 80], np.geomspace(0.1, 150, 120)])[:, None]
    s = 2e-3j * np.pi * kilohertz
    follower = 1 / (1 + 1j * kilohertz / OPAMPS[opamp])
    ladder = 1 + s * ((R1 + R2) * C2 + R1 * C1 * (1 - follower)) + s**2 * R1 * R2 * C1 * C2
    gain = 20 * np.log10(np.abs(follower / ladder))
    return {"droop": gain[0], "peaking": gain.max(0).clip(0), "rejection": -gain[1]}


def meets(problem, outputs):
    return problem.feasible.contains(outputs).numpy()


def learnt_spring(seed: int) -> Result:
    start, study = time.process_time(), Study(SPRING, seed=seed)
    estimate = study.run(spring, CALLS, progress=False)
    seconds, designs = time.process_time() - start, Stream(CPU, 0).sobol(2**16, SPRING.dim)
    table = SPRING.to_frame(SPRING.space.from_unit(designs))
    inside = meets(SPRING, spring(**{name: table[name].to_numpy() for name in table}))
    error = (estimate.contains(table).numpy() != inside).sum() / inside.sum()
    return {"figure": float(error), "calls": len(study.X), "seconds": seconds}


def learnt_filter(seed: int) -> Result:
    start, study = time.process_time(), Study(FILTER, seed=seed)
    estimate = study.run(sallen_key, CALLS, progress=False)
    design, seconds = estimate.safest(), time.process_time() - start
    parts, rng = FILTER.to_frame(design).iloc[0].to_dict(), np.random.default_rng(seed)
    made = {name: parts[name] * rng.normal(1, sd, 200_000) for name, sd in ERRORS.items()}
    batches = ({name: own[i::20] for name, own in made.items()} for i in range(20))
    share = np.mean([meets(FILTER, sallen_key(**parts | batch)) for batch in batches])
    loss = 1 - float(share) * bool(FILTER.space.contains(design))
    return {"figure": loss, "calls": len(study.X), "seconds": seconds}


def main() -> None:
    bench = Benchmark("catalogue", __doc__)
    jobs = {"spring: error": learnt_spring, "filter: loss of yield": learnt_filter}
    results = bench.run(Job(name, job, SEEDS) for name, job in jobs.items())
    rows = [
        [
            name,
            *(percent(of(runs, "figure")) for of in (median, worst)),
            *(f"{of(runs, 'calls'):g}" for of in (median, worst)),
            f"{median(runs, 'seconds'):.0f}",
        ]
        for name, runs in results.items()
    ]
    columns = ["Run", "Median", "Worst seed", "Median calls", "Most calls", "Seconds"]
    bench.report(columns, rows, "Designs from a catalogue")


if __name__ == "__main__":
    main()

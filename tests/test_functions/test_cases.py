"""Each true set against its definition, computed here from the simulator alone."""

import math
import pickle

import numpy as np
import pytest
import torch
from scipy import integrate, linalg, stats

from botorch_feasible import test_functions as cases
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream

ALL = [
    kind()
    for name in cases.__all__
    if isinstance(kind := getattr(cases, name), type) and cases.Case in kind.__mro__[1:]
]


def uniform(case, n, seed=0):
    return case.problem.space.from_unit(Stream(CPU, seed).sobol(n, case.problem.dim))


@pytest.mark.parametrize("case", ALL, ids=repr)
def test_a_pickled_simulator_agrees_with_the_batched_function(case):
    problem = case.problem
    unit = 0.5 * Stream(CPU, 0).uniform(3, problem.input_space.dim)
    arguments = [
        problem.arguments(row) for row in problem.decode(problem.input_space.from_unit(unit))
    ]
    simulator = pickle.loads(pickle.dumps(case.simulator))
    single = np.array([simulator(*point) for point in arguments]).reshape(3, problem.n_outputs)
    batched = case.function(
        *(torch.tensor(np.stack(part)) for part in zip(*arguments, strict=True))
    )
    noise = 5 if isinstance(case, cases.NoisyBranin) else 0
    np.testing.assert_allclose(single, batched, rtol=1e-9, atol=noise)
    assert case.contains(uniform(case, 6).view(2, 3, -1)).shape == (2, 3)


@pytest.mark.parametrize(
    ("case", "volume"),
    [
        (cases.Intro(), 0.617),
        (cases.Branin(), 0.157),
        (cases.TwoBranins(), 0.0864),
        (cases.TwoBranins().only(1), 0.441),
        (cases.BraninMod(), 0.156),
        (cases.DoubleCamel(), 0.122),
        (cases.Hartmann4(), 0.208),
        (cases.Tower(), 0.017),
        (cases.Catalyst(), 0.42),
        (cases.ZeroDamage(), 1 - 0.018 * math.pi),
        (cases.CrashInside(), 0.65 - 0.02 * math.pi),
        (cases.CrashOrViolate(), 1 / 3),
        (cases.OTLCircuit(), 8.0e-7),
        (cases.Trid7(), 1.8e-6),
    ],
    ids=repr,
)
def test_volumes_are_the_known_ones(case, volume):
    assert case.volume == pytest.approx(volume, rel=0.04 if case.small else 0.005)
    assert case.contains(case.sample(128)).all()


@pytest.mark.parametrize(
    "case",
    [
        *map(cases.Bowl, ("height", "verdict", "clipped", "rounded")),
        cases.CodedBowl(),
        cases.ZeroDamage(),
        cases.CrashInside(),
        cases.CrashOrViolate(),
        cases.FourBranch(),
    ],
    ids=repr,
)
def test_a_closed_form_agrees_with_the_results(case):
    problem, designs = case.problem, uniform(case, 32)
    if problem.source is None:
        inside = problem.feasible.contains(case.function(designs))
    else:
        values = problem.source.draw(Stream(CPU, 3).sobol(2**17, problem.source.unit_dim))
        good = problem.feasible.contains(case.function(designs[:, None], values))
        inside = 1 - good.double().mean(-1) <= problem.alpha
    assert torch.equal(case.contains(designs), inside)


def test_the_reactor_solves_its_equations():
    minutes, kelvin, rates = 300.0, 290.0, [2500.2, 5000.1, 0.0641, 9938.1]
    k1, k2 = (k * math.exp(-e / kelvin) for e, k in zip(rates[:2], rates[2:], strict=True))

    def change(_, c):
        return [-2 * k1 * c[0] ** 2, k1 * c[0] ** 2 - k2 * c[1], k2 * c[1]]

    a, b, c = integrate.solve_ivp(change, (0, minutes), [2000, 0, 0], rtol=1e-9).y[:, -1]
    expected = [b / (a + b + c), (100 * b - 20 * 2000) / (minutes + 30)]
    assert cases.BatchReactor().simulator([minutes, kelvin], rates) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("case", [cases.OTLCircuit(), cases.Piston(), cases.Trid7()], ids=repr)
def test_small_volumes_against_plain_points_in_a_box_around_the_set(case):
    space = case.problem.space
    inside = space.to_unit(case.sample(512))
    width = inside.amax(0) - inside.amin(0)
    low, high = (inside.amin(0) - 0.2 * width).clamp(0), (inside.amax(0) + 0.2 * width).clamp(max=1)
    count = 2**21 if isinstance(case, cases.OTLCircuit) else 2**16
    hits = case.contains(
        space.from_unit(low + (high - low) * Stream(CPU, 5).sobol(count, space.dim))
    )
    assert hits.sum() > 200
    volume = float(hits.double().mean() * (high - low).prod())
    assert case.volume == pytest.approx(volume, rel=0.01 + 3 / math.sqrt(hits.sum()))


def test_the_compressor_has_a_set_where_at_most_25_scenarios_fail():
    case = cases.Compressor()
    x = torch.tensor([0.3 + 0.1 * (i % 5) for i in range(13)], dtype=torch.float64)
    x = x + 0.05 * torch.linspace(0, 2, 64)[:, None] * Stream(CPU, 0).normal(64, 13)
    x[0] = 0.3 + 0.1 * (torch.arange(13) % 5)
    y = case.function(x[:, None], case.problem.source.values)
    expected = (y.abs() > 0.175).any(-1).sum(-1) <= 25
    assert expected.any()
    assert not expected.all()
    assert torch.equal(case.contains(x), expected)


def test_trid5_is_empty():
    case = cases.Trid5()
    assert case.volume == 0
    with pytest.raises(ValueError, match="empty"):
        case.sample(1)


def test_trid_is_the_textbook_function():
    u = np.array([3.0, -1.0, 4.0, 1.5, -9.0, 2.0, 6.0])
    expected = ((u - 1) ** 2).sum() - (u[1:] * u[:-1]).sum()
    assert cases.Trid7().simulator(u[:4], u[4:]) == pytest.approx(expected)


def test_the_tower_against_a_tridiagonal_solver():
    def modes(x1, x2):
        k = np.array([x1] * 4 + [1] * 5 + [x2] * 4 + [0.0])
        return linalg.eigh_tridiagonal(k[:-1] + k[1:], -k[1:-1])[1]

    j, i = np.mgrid[1:14, 1:14]
    measured = modes(1, 1) * np.sign(modes(1, 1)[0]) + 0.02 * np.sin(7 * j + 3 * i**2)
    mac = (modes(0.9, 1.2) * measured).sum(0) ** 2 / (measured**2).sum(0)
    np.testing.assert_allclose(cases.Tower().simulator([0.9, 1.2]), np.log((1 - mac) / mac))


def test_the_otl_closed_form_is_the_quantile():
    case = cases.OTLCircuit()
    x = uniform(case, 64)
    beta = stats.truncnorm(-2.5, 2.5, loc=175, scale=50).ppf(np.linspace(0, 1, 2001))
    quantile = case.function(x[:, None], torch.tensor(beta)[:, None])[..., 0].quantile(0.95, dim=1)
    torch.testing.assert_close(case.margin(x), quantile - 2.65)


def test_branin_mod_against_a_fine_grid():
    case = cases.BraninMod()
    x = uniform(case, 256)
    s = torch.linspace(0, 15, 30001, dtype=torch.float64)
    mass = torch.tensor(stats.beta(7.5, 1.9, scale=15).pdf(s)) * 15 / 30000
    excess = (case.function(x[:, None], s[:, None])[..., 0] < 7.5).double() @ mass - 0.05
    clear = excess.abs() > 1e-4  # the grid's own error
    assert torch.equal(case.contains(x)[clear], excess[clear] <= 0)
    assert clear.sum() > 250


@pytest.mark.parametrize("alpha", [0.05, 1e-3, 1e-4])
def test_the_corner_fails_with_probability_alpha_on_its_boundary(alpha):
    case = cases.CornerRisk(alpha)
    x = torch.tensor([0.3, 0.8], dtype=torch.float64)
    level = 1.6 + float(case.margin(x))
    # The output rises with s2, so for each s1 the failing s2 are an interval up to 1.
    s2 = np.linspace(0, 1, 4001)

    def failing(s1):
        y = case.function(x, torch.tensor(np.column_stack([np.full_like(s2, s1), s2])))
        return 1 - np.interp(level, y[:, 0], s2)

    s1 = 1 - np.linspace(0, 1, 401) ** 2
    assert -integrate.trapezoid([failing(s) for s in s1], s1) == pytest.approx(alpha, rel=0.01)


def test_the_almost_sure_corner_is_the_worst_case():
    case = cases.CornerRisk(0)
    x = uniform(case, 32)
    torch.testing.assert_close(case.margin(x), case.function(x, torch.ones(2))[:, 0] - 1.6)


def test_the_ball_fails_5_times_in_100_on_its_boundary():
    case, twin = cases.ToleranceBall(), cases.ToleranceBallTwin()
    x = torch.tensor([0.45, 0.5, 0.55, 0.5], dtype=torch.float64)
    radius = -float(case.margin(x))
    x[0] += radius
    errors = 0.04 * torch.special.ndtri(Stream(CPU, 0).sobol(2**16, 4))
    good = twin.problem.feasible.contains(twin.function(x, errors))
    assert float(good.double().mean()) == pytest.approx(0.95, abs=1e-3)
    assert case.volume == pytest.approx(math.pi**2 / 2 * radius**4, rel=2e-3)
    assert (case.problem.input_space.dim, twin.problem.input_space.dim) == (4, 8)


def test_the_catalyst_against_a_plain_loop():
    noise, k = np.random.RandomState(0).standard_normal((100, 200)), math.exp(-1 / 30)
    x1, x2 = 0.41, 0.17
    u, a, slip = noise[:, 0], 0, 0
    for t in range(200):
        u = k * u + math.sqrt(1 - k**2) * noise[:, t] if t else u
        v = np.log(1 + np.exp(1 + u))
        a = a + 0.05 * ((x1 * v + x2**2) * (1 - a) - 0.5 * v * a)
        slip = slip + a**3 * v
    y = slip * (1 + 0.3 * math.sin(12 * x1 - 8 * x2))
    case = cases.Catalyst()
    assert case.simulator([x1, x2], case.problem.source.values[7]) == pytest.approx(y[7])
    assert float(case.margin([x1, x2])) == pytest.approx(y.mean() - 15, abs=1e-8)
    assert float(cases.Catalyst(0.1).margin([x1, x2])) == pytest.approx(np.sort(y)[89] - 15)


def test_the_shield_depends_on_timing():
    case = cases.Shield()
    record = case.problem.source.values[0]
    assert case.simulator([0.4, 0.2], record.roll(30)) > 1.3 * case.simulator([0.4, 0.2], record)


def test_the_log_twin_has_the_same_set_in_the_unit_square():
    unit = Stream(CPU, 0).sobol(256, 2)
    logged = cases.LogBranin()
    torch.testing.assert_close(
        logged.margin(logged.problem.space.from_unit(unit)), cases.Branin().margin(unit)
    )


def test_the_island_holds_about_a_tenth_of_its_set():
    x = cases.Island().sample(2048)
    assert 0.07 < float((x[:, 0] > 0.6).double().mean()) < 0.13
    assert not ((x[:, 0] > 0.55) & (x[:, 0] < 0.65)).any()


def test_noise_is_standard_normal_and_follows_the_seed():
    x, case = np.array([0.2, 0.7]), cases.NoisyBranin(seed=3)
    noise = np.array([case.simulator(x) for _ in range(500)]) - cases.Branin().simulator(x)
    assert stats.kstest(noise, "norm").pvalue > 0.01
    first = [cases.NoisyBranin(seed).simulator(x) for seed in (3, 3, 4)]
    assert first[0] == first[1] != first[2]


def test_the_failing_part_cuts_a_component_and_is_not_in_the_truth():
    case, plain = cases.FailingBranin(), cases.Branin()
    left, middle, right = plain.components_found(case)
    assert left == right == 1
    assert 0.3 < middle < 0.7
    with pytest.raises(RuntimeError, match="converge"):
        case.simulator(np.array([0.57, 0.15]))
    x = uniform(case, 1024)
    assert torch.equal(case.contains(x), case.problem.feasible.contains(case.function(x)))

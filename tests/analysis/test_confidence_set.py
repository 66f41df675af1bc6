import jax
import numpy as np
import oracles
import pytest
import sympy as sp
from oracles import theta

import symbandit as sb
from symbandit.sets.engine import engine_of

GRID = np.arange(-40_000, 60_001) / 20_000


@pytest.mark.parametrize("seed", range(21))
def test_random_formulas_agree_with_a_scan_and_with_jax(seed, x64):
    problem, arms, rng = oracles.random_problem(seed)
    values = oracles.evaluate(arms, [theta], [GRID])
    engine = engine_of(problem)
    lowered = jax.jit(lambda *edges: (engine.possible(*edges), engine.highest(*edges)))
    for trial in range(25):
        tally = oracles.random_tally(rng, problem.names, values[:, rng.integers(len(GRID))], 0.5)
        low, high = oracles.band_edges(tally, problem.names, 0.5)
        inside = oracles.inside_bands(values, low, high)
        found = sb.confidence_set(problem, tally)
        if trial < 4:
            claimed, ends = oracles.members(found.set, GRID)
            assert (claimed == inside)[oracles.away_from(GRID, ends)].all()
        scanned = (oracles.best_mask(values) & inside).any(1) | ~inside.any()
        candidates = np.isin(problem.names, found.candidates)
        assert (candidates == scanned).all()
        possible, highest = lowered(low, high)
        assert (possible == (candidates & (not found.is_empty))).all()
        if inside.any():
            assert highest == pytest.approx(values[:, inside].max(1), abs=0.02)


def test_the_set_is_written_in_closed_form(three_arm):
    found = sb.confidence_set(
        three_arm, sb.Tally({"arm1": 40, "arm2": 900}, {"arm1": 2.1, "arm2": 3.4})
    )
    width = sp.sqrt(24 * sp.log(940) / 900)
    assert found.exact and found.candidates == ("arm2", "arm3")
    assert found.set == sp.Interval.open(sp.Rational(3, 5) - width, sp.Rational(3, 5) + width)


def test_a_spike_one_millionth_wide_is_found(x64):
    spike = "3*exp(-((theta - 0.31415)/1e-6)^2) + theta/10"
    problem = sb.Problem({"spike": spike, "flat": 1}, {"theta": (0, 1)}, sigma=1)
    tally = sb.Tally({"spike": 5000}, {"spike": 2})
    found = sb.confidence_set(problem, tally)
    assert found.candidates == ("spike",) and not found.exact
    assert len(found.set.args) == 2 and abs(found.set.inf - 0.31415) < 1e-6
    possible = engine_of(problem).possible(*oracles.band_edges(tally, problem.names, 1))
    assert possible.tolist() == [True, False]


def test_bands_of_a_sine():
    problem = sb.Problem({"wave": "sin(theta)"}, {"theta": (0, 20)}, sigma=1)
    found = sb.confidence_set(problem, sb.Tally({"wave": 2000}, {"wave": 0.5}))
    width = np.sqrt(6 * np.log(2000) / 2000)
    a, b = np.arcsin([0.5 - width, 0.5 + width])
    ends = np.add.outer(2 * np.pi * np.arange(4), [a, b, np.pi - b, np.pi - a]).ravel()
    assert found.exact
    assert sorted(map(float, found.set.boundary)) == pytest.approx(ends[ends < 20], abs=1e-13)


@pytest.mark.parametrize(
    ("formula", "domain", "form"),
    [
        ("theta*exp(-theta)", (0, "oo"), sp.LambertW),
        ("expit(theta)", ("-oo", "oo"), sp.log),
        ("log(theta)", sp.Interval.Lopen(0, 5), sp.exp),
        ("1/(1 + theta^2)", ("-oo", "oo"), sp.Pow),
        ("erf(theta)", (-3, 3), sp.erfinv),
    ],
)
def test_end_points_solve_the_band_equation(formula, domain, form):
    problem = sb.Problem({"a": formula}, {theta: domain}, sigma=0.1)
    found = sb.confidence_set(problem, sb.Tally({"a": 500}, {"a": 0.2}))
    assert found.exact and found.set.has(form)
    for end in (found.set.inf, found.set.sup):
        miss = abs(float(problem.arms["a"].subs(theta, end.evalf(30))) - 0.2)
        assert miss == pytest.approx(0.1 * np.sqrt(6 * np.log(500) / 500), rel=1e-12)


@pytest.mark.parametrize("counts", [{}, {"arm1": 1}])
def test_no_data_and_the_first_round_keep_every_arm(three_arm, counts):
    found = sb.confidence_set(three_arm, sb.Tally(counts, dict.fromkeys(counts, 2)))
    assert found.set == (sp.EmptySet if counts else sp.Interval(0, 6))
    assert found.candidates == three_arm.names


def test_an_arm_that_is_best_at_one_point_is_a_candidate(x64):
    arms = {"flat": 0, "touch": "-(theta - 1/3)^2", "jump": "5 if theta == 0.7 else -1"}
    problem = sb.Problem(arms, {"theta": (0, 1)}, sigma=1)
    for tally, expected in [
        (sb.Tally({"flat": 50}, {"flat": 0}), [True, True, True]),
        (sb.Tally({"jump": 50}, {"jump": -1}), [True, True, False]),
        (sb.Tally({"jump": 50}, {"jump": 5}), [False, False, True]),
    ]:
        assert (
            np.isin(problem.names, sb.confidence_set(problem, tally).candidates).tolist()
            == expected
        )
        edges = oracles.band_edges(tally, problem.names, 1)
        assert engine_of(problem).possible(*edges).tolist() == expected


def test_unions_and_finite_sets():
    tally = sb.Tally({"up": 10_000}, {"up": 2})
    arms = {"up": "theta", "down": "3 - theta"}
    union = sb.Problem(arms, {"theta": sp.Interval.Ropen(0, 1) | sp.FiniteSet(2)}, sigma=1)
    finite = sb.Problem(arms, {"theta": sp.Range(4)}, sigma=1)
    for problem in (union, finite):
        found = sb.confidence_set(problem, tally)
        assert (found.set, found.candidates, found.exact) == (sp.FiniteSet(2), ("up",), True)


def test_decimals_that_tie_exactly_stay_tied_on_a_finite_set():
    problem = sb.Problem({"a": "theta + 0.2", "b": "3*theta"}, {"theta": {0.1}}, sigma=1)
    assert sb.confidence_set(problem, sb.Tally()).candidates == ("a", "b")


def test_utility_decides_the_best_arm_and_bands_stay_on_the_mean():
    arms = sb.each("expit(theta - price/4)", price=[2, 8])
    problem = sb.Problem(arms, {"theta": (-4, 4)}, family="bernoulli", utility="price*mean")
    found = sb.confidence_set(problem, sb.Tally({"2": 9000}, {"2": 0.8}))
    assert found.candidates == ("8",) and found.set.contains(sp.log(4) + sp.S.Half)

import jax
import numpy as np
import oracles
import pytest
import sympy as sp
import xarray as xr

import symbandit as sb
from symbandit.plot.maps import tiles
from symbandit.problem.parts import Line, Linear
from symbandit.sets import memo
from symbandit.sets.engine import engine_of


def test_without_structure_ucb_c_is_ucb():
    names = [f"theta{k}" for k in range(20)]
    problem = sb.Problem(names, dict.fromkeys(names, ("-oo", "oo")), sigma=1)
    result = sb.simulate(
        problem, np.linspace(0, 3, 20), ["ucb", "ucb-c"], 1500, 4, checkpoints=1500
    )
    np.testing.assert_array_equal(*result["pulls"].values)


@pytest.mark.parametrize(("seed", "size"), [(0, 2), (3, 3)])
def test_outer_sets_drop_no_arm_and_keep_few_extra(seed, size, x64):
    """benchmarks/guarantees.py runs more problems."""
    dropped, extra = oracles.outer_set_errors(seed, size, tallies=110)
    assert dropped == [0, 0]
    assert extra[0] < 0.02 and extra[1] < 0.1


@pytest.mark.parametrize("link", ["{}", "expit({})", "exp(-({}))"])
@pytest.mark.parametrize("limits", [(-1, 1), ("-oo", "oo")])
def test_linear_programs_agree_with_a_scan_and_with_jax(link, limits, x64):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(6, 2)).round(1)
    arms = [link.format(f"{x}*a + {y}*b + 0.1*{k}") for k, (x, y) in enumerate(features)]
    problem = sb.Problem(arms, dict.fromkeys("ab", limits), sigma=0.1)
    assert isinstance(problem.parts[0], Linear)
    axis = np.linspace(-1, 1, 500)
    values = oracles.evaluate(
        problem.means, problem.symbols, [x.ravel() for x in np.meshgrid(axis, axis)]
    )
    lowered, missed = jax.jit(engine_of(problem).possible), 0
    for _ in range(15):
        tally = oracles.random_tally(rng, problem.names, values[:, rng.integers(500**2)], 0.1, 40)
        edges = oracles.band_edges(tally, problem.names, 0.1)
        found = sb.confidence_set(problem, tally)
        possible = np.isin(problem.names, found.candidates) & (not found.is_empty)
        scanned = (oracles.best_mask(values) & oracles.inside_bands(values, *edges)).any(1)
        assert found.exact and (possible >= scanned).all() and (lowered(*edges) == possible).all()
        missed += (possible != scanned).any()
    assert missed <= 1 or limits[0] == "-oo"


def test_independent_groups_stay_exact(x64):
    a, b, c = sp.symbols("a b c")
    arms = [sp.sin(3 * a), a**2, 1 - b, sp.Max(b, 0.3), c / 4]
    problem = sb.Problem(arms, {a: (0, 1), b: (0, 1), c: {1, 2, 3}}, sigma=0.3)
    assert isinstance(problem.parts[0], Line) and len(problem.parts) == 3
    axis, rng = np.linspace(0, 1, 401), np.random.default_rng(0)
    points = [x.ravel() for x in np.meshgrid(axis, axis, [1.0, 2, 3])]
    values = oracles.evaluate(arms, [a, b, c], points)
    best, analysis = oracles.best_mask(values), sb.analyze(problem)
    lowered = jax.jit(engine_of(problem).possible)
    for i in rng.integers(len(points[0]), size=15):
        tally = oracles.random_tally(rng, problem.names, values[:, i], 0.3, 500)
        edges = oracles.band_edges(tally, problem.names, 0.3)
        found = sb.confidence_set(problem, tally)
        scanned = (best & oracles.inside_bands(values, *edges)).any(1)
        assert (np.isin(problem.names, found.candidates) & (not found.is_empty) == scanned).all()
        assert (lowered(*edges) == scanned).all() and found.exact
        point = analysis.at([x[i] for x in points])
        away = abs(values[best[:, i]] - values[best[:, i], i, None]).min(0)
        assert [*map(float, point.epsilon.values())] == pytest.approx(
            [away[own].min() for own in best], abs=0.01
        )
        assert set(point.witnesses) == set(point.competitive)
        for name, witness in point.witnesses.items():
            there = [float(arm.subs(witness.theta)) for arm in arms]
            assert there[problem.names.index(name)] > max(there) - 1e-9


@pytest.mark.parametrize(("name", "truth"), [("linear", [0.8, 0.3]), ("logistic", [1, 0.05])])
def test_epsilon_is_bracketed_and_witnesses_hold(name, truth):
    problem = sb.load(name)
    axes = [np.linspace(d.starts[0], d.ends[0], 1000) for d in problem.domains]
    points = [x.ravel() for x in np.meshgrid(*axes)]
    means, payoffs = (
        oracles.evaluate(f, problem.symbols, points) for f in (problem.means, problem.payoffs)
    )
    point = sb.analyze(problem).at(truth)
    j = problem.names.index(point.best[0])
    away = abs(means[j] - float(point.means[point.best[0]]))
    for own, (low, high) in zip(
        oracles.best_mask(payoffs), point.epsilon_bounds.values(), strict=True
    ):
        scanned = away[own].min(initial=np.inf)
        assert float(low) <= scanned + 1e-12 and float(high) == pytest.approx(scanned, abs=3e-3)
    for arm, witness in point.witnesses.items():
        there = sb.analyze(problem).at(witness.theta)
        assert float(there.gaps[arm]) < 1e-8
        assert float(there.means[witness.best]) == pytest.approx(float(point.means[witness.best]))
    boxes, place = tiles(sb.analyze(problem)), np.array(truth)[:, None]
    is_in = ((boxes[:2] <= place) & (place <= boxes[2:4])).all(0)
    assert {*boxes[-1, is_in]} == {len(point.competitive)}


def test_a_discrete_and_a_continuous_parameter():
    problem = sb.Problem(["n*x", "2 - n*x", "x"], {"n": range(1, 4), "x": (0, 1)}, sigma=1)
    found = sb.confidence_set(
        problem, sb.Tally({"arm1": 10**5, "arm3": 10**5}, {"arm1": 1.8, "arm3": 0.9})
    )
    assert found.candidates == ("arm1",) and not found.exact and "resolution" in found.notes[0]
    between = sb.Tally({"arm1": 10**5, "arm3": 10**5}, {"arm1": 1.35, "arm3": 0.9})
    assert sb.confidence_set(problem, between).is_empty


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("log(a + b)", {"sigma": 1}, "logarithm"),
        ("1/(a - b + 1/7)", {"sigma": 1}, "divides by zero"),
        ("1/((a - 1/3)^2 + (b - 1/7)^2)", {"sigma": 1}, "divides by zero"),
        ("a*b + 0.1", {"family": "bernoulli"}, r"must lie in \[0, 1\]"),
    ],
)
def test_a_formula_that_fails_somewhere_is_refused(formula, options, message):
    with pytest.raises(sb.InputError, match=f'arm "odd".*{message}'):
        sb.Problem({"odd": formula}, dict.fromkeys("ab", (0, 1)), **options)


def test_the_memo_changes_no_choice(monkeypatch):
    class Fresh(sb.UCB):  # a user's class, so that nothing compiled is shared
        traceable = True

    problem = sb.Problem(
        sb.each("sin(k*theta) + theta/k", k=[1, 2, 3, 4]), {"theta": (0, 3)}, sigma=1
    )
    results = []
    for threshold in (0, np.inf):
        monkeypatch.setattr(memo, "_WORTH_IT", threshold)
        results.append(sb.simulate(problem, 1.3, sb.Competitive(Fresh()), 1500, 6))
    xr.testing.assert_identical(*results)


def test_the_engine_uses_or_refuses_every_entry_of_an_array(three_arm, x64):
    engine, thetas = sb.Agent(three_arm, "ucb").engine, np.array([0.5, 1.5, 2.6, 4, 6])
    expected = [np.maximum(2, thetas - 1), 4 - thetas, np.minimum(3, 7 - 2 * thetas)]
    assert np.asarray(engine.values(thetas)[0]) == pytest.approx(np.array(expected))
    with pytest.raises(sb.InputError, match="5 entries on its first axis"):
        sb.Agent(sb.load("logistic"), "ucb").engine.values(thetas)
    with pytest.raises(sb.InputError, match="one entry for each arm"):
        engine.possible(thetas - 1, thetas + 1)

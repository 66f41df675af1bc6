import math

import numpy as np
import oracles
import pytest
import sympy as sp
from oracles import theta
from scipy import optimize, special

import symbandit as sb

R, Interval = sp.Rational, sp.Interval


def test_three_arm_sets_are_the_hand_derived_ones(three_arm):
    analysis = sb.analyze(three_arm)
    assert analysis.exact
    assert list(analysis.optimal.values()) == [
        Interval(R(5, 2), 6),
        Interval(0, 1),
        Interval(1, R(5, 2)),
    ]
    assert list(analysis.competitive.values()) == [
        Interval(R(5, 2), 6),
        Interval(0, 2) | Interval(R(5, 2), 3),
        Interval(1, 3),
    ]
    assert (analysis.counts[2], analysis.counts[3]) == (Interval(1, 2), Interval(R(5, 2), 3))
    assert analysis.bounded == Interval(0, 1) | Interval.open(2, R(5, 2)) | Interval.Lopen(3, 6)


@pytest.mark.parametrize(
    ("truth", "means", "best", "epsilon", "constant"),
    [
        (0.5, [2, R(7, 2), 3], "arm2", [2, 0, R(1, 2)], 0),
        (1.5, [2, R(5, 2), 3], "arm3", [1, 0, 0], 16),
        (2.6, [2, R(7, 5), R(9, 5)], "arm1", [0, 0, 0], 40),
    ],
)
def test_three_arm_points_are_exact_rationals(three_arm, truth, means, best, epsilon, constant):
    point = sb.analyze(three_arm).at({"theta": truth})
    assert point.exact and point.best == (best,)
    assert list(point.means.values()) == means and list(point.epsilon.values()) == epsilon
    assert list(point.gaps.values()) == [max(means) - mean for mean in means]
    assert point.lower_bound().constant == constant
    assert ("bound no arm's pulls" in repr(point)) == (truth == 2.6)


def test_global_bandits_cross_at_radicals():
    analysis = sb.analyze(sb.load("global"))
    first, second = analysis.optimal["line"].boundary.args[::-1]
    crossings = sorted((first, second))
    assert sp.expand(crossings[0]) == (65 - 5 * sp.sqrt(105)) / 32 and crossings[1] == R(4, 5)
    assert analysis.counts[2] == sp.FiniteSet(*crossings) and set(analysis.counts) == {1, 2}
    assert analysis.at(crossings[0]).best == ("root", "line")
    assert analysis.at(0.3).lower_bound().constant == 0


@pytest.mark.parametrize("seed", range(12, 30))
def test_random_problems_agree_with_the_definitions(seed):
    problem, arms, rng = oracles.random_problem(seed)
    grid = np.arange(-40_000, 60_001) / 20_000
    values = oracles.evaluate(arms, [theta], [grid])
    best, analysis = oracles.best_mask(values), sb.analyze(problem)
    for name, own in zip(problem.names, best, strict=True):
        claimed, ends = oracles.members(analysis.optimal[name], grid)
        assert (claimed == own)[oracles.away_from(grid, ends, 1e-5)].all()
    maps = [oracles.members(analysis.competitive[name], grid) for name in problem.names]
    for i in [*rng.integers(len(grid), size=6), 40_000, 60_000]:
        point = analysis.at(grid[i])
        assert np.isin(problem.names, point.best).tolist() == best[:, i].tolist()
        away = abs(values[best[:, i]] - values[best[:, i], i, None]).min(0)
        for k, name in enumerate(problem.names):
            assert float(point.epsilon[name]) == pytest.approx(
                away[best[k]].min(initial=np.inf), abs=0.02 if i < 100 else 2e-3
            )
            assert maps[k][0][i] == (name in point.competitive)
        for name, witness in point.witnesses.items():
            at = np.array([float(witness.theta["theta"]) + 1e-10 * witness.side])
            there, j = (
                oracles.evaluate(arms, [theta], [at])[:, 0],
                problem.names.index(witness.best),
            )
            assert there[problem.names.index(name)] > there.max() - 1e-4
            assert there[j] == pytest.approx(values[j, i], abs=1e-4)


def test_a_witness_can_be_a_one_sided_limit():
    arms = {"tent": "1 - Abs(theta)", "late": "5 if theta > 0.5 else 0"}
    point = sb.analyze(sb.Problem(arms, {theta: (-1, 1)}, sigma=1)).at(-0.5)
    assert (point.witnesses["late"].theta, point.witnesses["late"].side) == ({"theta": R(1, 2)}, 1)
    assert "from above" in repr(point)


def test_curves_that_touch_unprovably_keep_the_arm_and_say_so():
    touch = "exp(theta) + theta - (exp(theta) + theta - 2*cos(theta))^2"
    analysis = sb.analyze(
        sb.Problem(
            {"a": "exp(theta) + theta", "b": sp.expand(sp.sympify(touch))},
            {"theta": (0, 1)},
            sigma=1,
        )
    )
    assert not analysis.exact and "Undecided" in analysis.notes[0]
    root = optimize.brentq(lambda x: np.exp(x) + x - 2 * np.cos(x), 0, 1)
    assert [*map(float, analysis.optimal["b"])] == pytest.approx([root])


def test_degenerate_problems():
    twins = sb.analyze(
        sb.Problem({"a": "theta", "b": "theta", "never": -1}, {theta: (0, 1)}, sigma=1)
    )
    assert twins.optimal == {"a": Interval(0, 1), "b": Interval(0, 1), "never": sp.EmptySet}
    point = twins.at(0.5)
    assert point.best == point.competitive == ("a", "b") and point.epsilon["never"] == sp.oo
    assert point.lower_bound().constant == 0 and point.pull_bound(10**6)["never"] < 10**4
    alone = sb.analyze(sb.Problem({"only": 1}, {theta: (0, 1)}, sigma=1))
    assert alone.bounded == Interval(0, 1) and alone.at(0).pull_bound(100).regret == 0
    assert "0 × log T" in repr(alone.at(0).lower_bound())


@pytest.mark.parametrize("alpha", [2, 2.5, 3, 4])
def test_the_theorems_match_their_sums_term_by_term(three_arm, alpha):
    horizon, t = 200_000, np.arange(1.0, 200_001)
    bound = sb.analyze(three_arm).at(0.5).pull_bound(horizon, alpha)
    t0 = t[1:][4 * np.sqrt(3 * alpha * 4 * np.log(t[1:]) / t[1:]) <= 0.5][0]
    misses = (6 * t ** (1 - alpha)).sum()
    first = 3 * t0 + misses + 27 * (6 * (t[t >= 3 * t0] / 3) ** (2 - alpha)).sum()
    tail = 2 * alpha / (alpha - 2) if alpha > 2 else math.inf
    second = 8 * alpha * 4 * np.log(horizon) / 0.25 + tail + misses
    assert (bound.t0["arm3"], bound.theorem1["arm3"], bound.theorem2["arm3"]) == pytest.approx(
        (t0, first, second)
    )
    assert bound["arm3"] == pytest.approx(min(first, second, horizon))


def test_bounds_under_a_utility_are_rescaled_or_refused(three_arm):
    def point(utility):
        return sb.analyze(
            sb.Problem(three_arm.arms, three_arm.params, sigma=2, utility=utility)
        ).at(0.5)

    assert point("10*mean").pull_bound(1e12).theorem1 == point("mean").pull_bound(1e12).theorem1
    with pytest.raises(sb.InputError, match="linear in the mean"):
        point("-Abs(mean - 3)").pull_bound(100)


def test_without_usable_structure_the_bound_is_lai_and_robbins():
    problem = sb.Problem([1, "1/2 + Max(θ, 0)", "Max(−2θ, 0)"], {"θ": (-1, 1)}, sigma=1)
    bound = sb.analyze(problem).at(0).lower_bound()
    assert bound.constant == bound.lai_robbins == 6 and bound.rates == {"arm2": 8, "arm3": 2}
    means = np.array([0.45, 0.43, 0.4])
    kl = special.rel_entr(means, 0.5) + special.rel_entr(1 - means, 0.5)
    classic = sb.analyze(sb.load("classic")).at([0.5, *means]).lower_bound()
    assert (float(classic), float(classic.lai_robbins)) == pytest.approx(
        (((0.5 - means) / kl).sum(),) * 2, rel=1e-4
    )


def test_a_constraint_inside_a_flat_stretch_binds():
    problem = sb.Problem(
        [0, "theta", "-1 - (theta - 1/2)^2 + 4*Min(theta, 0)^2 - 10*Max(theta, 0)"],
        {theta: (-0.1, 1)},
        sigma=1,
    )
    bound = sb.analyze(problem).at(-0.1).lower_bound()
    x = np.linspace(0, 1, 20_001)
    kl = np.array([(x + 0.1) ** 2, (-1 - (x - 0.5) ** 2 - 10 * x + 1.32) ** 2]).T / 2
    assert float(bound) == pytest.approx(
        optimize.linprog([0.1, 1.32], -kl, -np.ones(len(x))).fun, rel=1e-4
    )


def test_reports_render_as_latex():
    problem = sb.Problem({"50%_off": "theta", "$5 {x}": "1 - theta"}, {theta: (0, 1)}, sigma=1)
    point = sb.analyze(problem).at(0.2)
    for report in (sb.analyze(problem), point, point.lower_bound(), point.pull_bound(100)):
        assert r"\text{50}\%\_\text{off}" in report._repr_latex_() and "50%_off" in repr(report)

"""Unusual scales, ends and tails, against answers derived by hand."""

from itertools import pairwise

import formulas
import numpy as np
import oracles
import pytest
import sympy as sp
from scipy import optimize, special

import symbandit as sb
from symbandit.sets.engine import engine_of


def seen(means):
    return sb.Tally(dict.fromkeys(means, 10_000), means)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e5])
def test_linear_answers_do_not_depend_on_units(unit):
    arms = sb.each("a + b*dose + c*dose^2", dose=[unit / 100, unit / 2, unit])
    problem = sb.Problem(arms, {"a": (0, 1), "b": (0, 10 / unit), "c": (-10 / unit**2, 0)}, 1)
    assert (
        sb.confidence_set(problem, seen(problem.by_name([0.51, 0.75, 0.5]))).candidates
        == problem.names[1:2]
    )
    assert sb.analyze(problem).at([0.5, 1 / unit, -1 / unit**2]).competitive == problem.names
    tiny = sb.Problem(["a", "b"], dict.fromkeys("ab", (0, 1e-10)), 1e-11, prior="Normal([0, 0], 1)")
    assert sb.confidence_set(tiny, seen({"arm1": 2e-11, "arm2": 5e-11})).candidates == ("arm2",)


def test_an_open_end_of_a_linear_problem_is_left_out():
    problem = sb.Problem(["a", "a + b"], {"a": "(-inf, inf)", "b": "(0, inf)"}, 1)
    assert sb.analyze(problem).at(a=0, b=1).epsilon["arm1"] == sp.oo


@pytest.mark.parametrize(
    ("formula", "domain"),
    [
        ("(1 - cos(x))/x^2", "(0, 5]"),
        ("1/x - 1/(exp(x) - 1)", "(0, 5]"),
        ("log(1 + exp(100*x))/100", (0, 10)),
    ],
)
def test_floats_that_cancel_or_overflow_do_not_mislead_jax(formula, domain, x64):

    level = float(sp.sympify(formula).subs("x", 9 if "log" in formula else 1))
    problem = sb.Problem({"curve": formula, "flat": level}, {"x": domain}, 0.01)
    for mean, expected in (
        (level + 0.01, [True, False]),
        (level, [True, True]),
        (level - 0.01, [False, True]),
    ):
        edges = oracles.band_edges(seen({"curve": mean}), problem.names, 0.01)
        assert engine_of(problem).possible(*edges).tolist() == expected


def test_a_truth_with_many_digits_is_analysed():
    point = sb.analyze(sb.Problem(["tanh(x)", "1/cosh(x)"], {"x": (-5, 5)}, 1)).at(-4.321)
    assert point.epsilon["arm1"] == 0 and float(
        point.witnesses["arm1"].theta["x"]
    ) == pytest.approx(4.321)


@pytest.mark.parametrize(
    ("arms", "domain", "optimal"),
    [
        (["log(x)", 80], "(0, inf)", sp.Interval(sp.exp(80), sp.oo)),
        ([-100, "log(x)"], "(0, inf)", sp.Interval.Lopen(0, sp.exp(-100))),
        (["asinh(x)", 0], "(-inf, inf)", sp.Interval(0, sp.oo)),
        (["sqrt(x^2 + 1) - x", 0.5], "(0, inf)", sp.Interval.Lopen(0, sp.Rational(3, 4))),
        (["log(1 + exp(x))", "x"], "(-inf, inf)", sp.Reals),
    ],
)
def test_far_tails(arms, domain, optimal):
    assert sb.analyze(sb.Problem(arms, {"x": domain}, 1)).optimal["arm1"] == optimal


@pytest.mark.parametrize(
    ("params", "constant"),
    [
        ({"a": (0, 1), "b": (0, 0.5)}, 0),
        ({"a": {0.5, 0.6}, "b": {0.2, 0.9}}, 0.6 / 0.49),
        ({"a": (0, 1), "b": [(0, 0.3), (0.8, 1)]}, 0.6 / 0.36),
    ],
)
def test_lower_bounds_with_ties_values_and_unions(params, constant):
    bound = sb.analyze(sb.Problem(["a", "b"], params, 1)).at([0.5, 0.2]).lower_bound()
    np.testing.assert_allclose(float(bound), constant, rtol=1e-4)


def test_an_alternative_that_one_reward_rules_out_is_free():
    problem = sb.Problem([0.5, "x"], {"x": {0, 1}}, family="bernoulli")
    assert sb.analyze(problem).at(0).lower_bound().constant == 0


def ends(interval):
    return [float(interval.inf), float(interval.sup)]


def test_a_vertex_at_a_rational_point_is_no_crossing():
    problem = sb.Problem({"a": "1 - theta**2", "b": "cos(theta)/2"}, {"theta": (-2, 2)}, 1)
    edge = optimize.brentq(lambda x: 1 - x**2 - np.cos(x) / 2, 0, 2)
    assert ends(sb.analyze(problem).optimal["a"]) == pytest.approx([-edge, edge])

    agent, rng = sb.Agent(problem, "ucb-c", seed=0), np.random.default_rng(0)
    means, chosen = {"a": 1 - 0.3**2, "b": np.cos(0.3) / 2}, []
    for _ in range(1_000):
        chosen.append(arm := agent.choose())
        agent.observe(arm, rng.normal(means[arm]))
    assert chosen[500:].count("a") > 400


def test_a_parabola_against_an_irrational_constant():
    analysis = sb.analyze(sb.Problem(["1 - (theta-1)**2", "expit(-1)"], {"theta": (-2, 2)}, 1))
    half = np.sqrt(1 - special.expit(-1))
    assert analysis.exact and ends(analysis.optimal["arm1"]) == pytest.approx([1 - half, 1 + half])


def test_a_number_to_a_varying_power_on_the_whole_line():
    problem = sb.Problem(["0.05**exp(b)", 0.5], {"b": "(-inf, inf)"}, family="bernoulli")
    found = sb.confidence_set(problem, sb.Tally({"arm1": 48}, {"arm1": 2 / 3}), sb.Bands(sigma=0.5))
    lowest = 2 / 3 - np.sqrt(1.5 * np.log(48) / 48)
    assert ends(found.set) == pytest.approx([-np.inf, np.log(np.log(lowest) / np.log(0.05))])
    assert found.exact and found.candidates == problem.names


@pytest.mark.parametrize("utility", ["-Abs(mean - 0.2)", "-(mean - 0.2)^2"])
def test_the_power_model_of_dose_finding_has_one_competitive_dose(utility, x64):
    doses = [0.05, 0.1, 0.2, 0.35, 0.5, 0.7]
    arms = sb.each("p**exp(b)", p=doses)
    problem = sb.Problem(arms, {"b": "(-inf, inf)"}, family="bernoulli", utility=utility)
    analysis = sb.analyze(problem)
    ties = [
        optimize.brentq(lambda b, p=p, q=q: p ** np.exp(b) + q ** np.exp(b) - 0.4, -5, 5)
        for p, q in pairwise(doses)
    ]
    assert not analysis.notes and set(analysis.counts) == {1, 2}
    assert sorted(map(float, analysis.counts[2])) == pytest.approx(ties)
    possible = engine_of(problem).possible(np.array(doses) - 0.02, np.array(doses) + 0.02)
    assert possible.tolist() == [p == 0.2 for p in doses]


@pytest.mark.parametrize(
    ("arms", "domain"),
    [
        ([f"{p}*Phi(2 - {p}*x)" for p in (6, 12, 24, 48)], (0, 10)),
        ([f"{p}*Phi(2 - {p}*x)" for p in (6, 12, 24, 48)], "(0, inf)"),
        (["Phi(x)", "expit(1.7*x)"], "(-inf, inf)"),
        (["erf(x)", "tanh(x)"], (-100, 100)),
        (["x^2/3 - 1", "3*acosh(2 + x^2)"], "(0, inf)"),
        (["logit(x/(1 + x))", "asinh(x - 3)"], "(0, inf)"),
        (["(1 - exp(-x))/x + asinh(log(2 + (x - 1)^2)) + (x + pi/4)^2", "3"], "(0, 1)"),
        (["x*exp(-x)*2^x", "erf(x)/(1 + (x*log(x))^2)"], "(0, 4]"),
        (["x^1.5*log(1 + expit(x)^2)", "1"], "(0, inf)"),
        (["cosh(x)^2 - sinh(x)^2", "x"], "(-inf, inf)"),
    ],
)
def test_tails_that_saturate_or_cancel_are_decided(arms, domain):
    domain = domain if isinstance(domain, str) else str(list(domain))
    case = formulas.Case(tuple(arm.replace("^", "**") for arm in arms), domain, "mean", 0)
    assert not formulas.check(case, with_engine=False)


@pytest.mark.parametrize("mean", [-900, 900])
def test_a_set_beyond_the_range_of_floats_is_found(mean):
    problem = sb.Problem(["log(x)", 0], {"x": "(0, inf)"}, 1)
    found = sb.confidence_set(problem, seen({"arm1": mean}))
    width = np.sqrt(6 * np.log(10_000) / 10_000)
    logs = [float(sp.log(end)) for end in (found.set.inf, found.set.sup)]
    assert logs == pytest.approx([mean - width, mean + width])


@pytest.mark.parametrize(
    ("formula", "domain", "cause"),
    [
        ("exp(exp(exp(exp(x))))", (0, 3), "too large"),
        ("exp(exp(exp(exp(x))))", "(0, 3)", "too large"),
        ("Abs(exp(exp(exp(exp(x)))) - 100*x)", (0, 3), "too large"),
        ("x^(x^(x^(x^x)))", (1, 5), "too large"),
        ("sin(exp(exp(exp(x))))", (0, 3), "cannot be computed"),
        ("floor(exp(exp(exp(x))))", (0, 3), "2,000 cells"),
    ],
)
def test_a_tower_of_powers_is_refused(formula, domain, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.Problem([formula, 1], {"x": domain}, 1)


@pytest.mark.parametrize(
    ("formula", "level"),
    [
        ("exp(-exp(exp(exp(exp(x)))))", np.exp(-100)),
        ("atan(exp(exp(exp(exp(x)))))", np.arctan(100)),
    ],
)
def test_a_tower_of_powers_with_tame_values_is_solved(formula, level):
    analysis = sb.analyze(sb.Problem([formula, level], {"x": (-3, 3)}, 1))
    assert analysis.at(2.5).best == ("arm1" if "atan" in formula else "arm2",)
    optimal = analysis.optimal["arm1"]
    edge = np.log(np.log(np.log(np.log(100))))
    assert ends(optimal) == pytest.approx([edge, 3] if "atan" in formula else [-3, edge])

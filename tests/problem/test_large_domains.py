"""Finite parameters with very many values, on both sides of MAX_TABULATED."""

import json
import pickle

import numpy as np
import pytest
import sympy as sp

import symbandit as sb
from symbandit.problem.model_file import from_dict
from symbandit.problem.parts import MAX_TABULATED, Boxes, Table


def lines(n):
    arms = {"up": f"t/{n}", "down": f"1 - t/{n}"}
    return sb.Problem(arms, {"t": range(n)}, sigma=1)


@pytest.mark.parametrize(
    ("n", "kind"),
    [(MAX_TABULATED // 2, Table), (MAX_TABULATED // 2 + 1, Boxes), (10**6, Boxes)],
)
def test_a_long_range(n, kind):
    problem = lines(n)
    assert type(problem.parts[0]) is kind
    assert problem.params["t"] == sp.Range(n)
    assert f"{{0, 1, …, {n - 1}}}" in repr(problem)
    assert problem.to_dict()["params"]["t"] == {"integers": [0, n - 1]}
    assert pickle.loads(pickle.dumps(problem)) == problem
    confidence = sb.confidence_set(problem, sb.Tally({"up": 10_000}, {"up": 0.8}))
    assert confidence.candidates == ("up",)
    assert 8 * n // 10 in confidence.set and n // 2 not in confidence.set
    assert list(sb.analyze(problem).at(n // 3).best) == ["down"]


def test_an_agent_on_a_long_range(tmp_path):
    agent = sb.Agent(lines(250_000), seed=0)
    agent.observe(sb.Tally({"up": 10_000, "down": 10_000}, {"up": 0.8, "down": 0.2}))
    agent.save(tmp_path / "agent.json")
    assert (tmp_path / "agent.json").stat().st_size < 100_000
    assert sb.Agent.load(tmp_path / "agent.json").choose() == "up"


def test_long_sets_are_exact():
    assert sb.analyze(lines(10_000)).optimal == {
        "up": sp.Range(5000, 10_000),
        "down": sp.Range(5001),
    }
    arms = {"a": "Mod(t^2, 7)", "b": "log(t) - log(t/2) if t > 0 else 0.5"}
    optimal = sb.analyze(sb.Problem(arms, {"t": range(-10, 9000)}, sigma=1)).optimal["a"]
    assert set(optimal) == {n for n in range(-10, 9000) if n % 7}


def test_long_sets_of_decimals_and_pairs_equal_sympys_own():
    tenths = sb.Problem({"a": "t"}, {"t": {n / 10 for n in range(-600, 600)}}, sigma=1)
    assert sb.analyze(tenths).optimal["a"] == sp.FiniteSet(
        *(sp.Rational(n, 10) for n in range(-600, 600))
    )
    assert from_dict(json.loads(json.dumps(tenths.to_dict()))) == tenths
    pairs = sb.Problem({"a": "t*u", "b": -1}, {"t": range(40), "u": range(40, 0, -1)}, sigma=1)
    expected = sp.FiniteSet(*((t, u) for t in range(40) for u in range(1, 41)))
    assert sb.analyze(pairs).optimal["a"] == expected


def test_a_long_list_of_decimals_past_the_table():
    values = (np.arange(MAX_TABULATED // 2 + 1) / 4).tolist()
    problem = sb.Problem({"up": "t", "down": "100 - t"}, {"t": set(values)}, sigma=1)
    members = problem.params["t"]
    assert len(members) == len(values) and 0.75 in members and 0.8 not in members
    assert "{0, 1/4, 1/2," in repr(problem)
    assert pickle.loads(pickle.dumps(members)) == members
    allowed = sb.confidence_set(problem, sb.Tally({"up": 100}, {"up": 80})).set
    assert 80.25 in allowed and 80.1 not in allowed and 70 not in allowed
    assert r"\frac{1}{4}" in sp.latex(allowed)
    up = sb.analyze(problem).optimal["up"]
    assert (50,) in up and (49.75,) not in up


def test_a_long_range_saved_value_by_value():
    saved = lines(2000).to_dict() | {"params": {"t": {"values": [*map(str, range(2000))]}}}
    assert from_dict(saved) == lines(2000)


def test_a_table_of_many_blocks_agrees_with_numpy():
    arms = {"a": "sin(t/1000)", "b": "sqrt(t)/300 if t > 0 else 0"}
    table = sb.Problem(arms, {"t": range(-100, 60_000)}, sigma=1, utility="2*mean").parts[0]
    t = np.arange(-100, 60_000)
    means = np.stack([np.sin(t / 1000), np.sqrt(t.clip(0)) / 300], axis=1)
    np.testing.assert_allclose(table.payoff_table, 2 * means, atol=1e-13)
    assert (table.best == (means == means.max(axis=1, keepdims=True))).all()


def test_mistakes_in_a_long_range():
    with pytest.raises(sb.InputError, match=r"at t = 70001.*by zero"):
        sb.Problem({"a": "1/(t - 70001)"}, {"t": range(10**5)}, sigma=1)
    with pytest.raises(sb.InputError, match="limit of 1,000,000 values"):
        lines(10**30)
    with pytest.raises(sb.InputError, match="nearest is 999999"):
        lines(10**6).point(10**6)

"""A formula at a setting of 0. The limits are derived by hand."""

import numpy as np
import pytest
import sympy as sp

import symbandit as sb
from symbandit.problem import asymptotics
from symbandit.problem.model_file import from_dict

a, b, e, x = sp.symbols("a b e x")
LOGISTIC = ["8/(1 + exp(b*(log(x) - log(e))))", "8 - 8/(1 + (e/x)^b)"]
EMAX = "a + 3*x^b/(e^b + x^b)"


def trial(mean, doses=(0, 1), utility=None, **ranges):
    arms = sb.each(mean, **(doses if isinstance(doses, dict) else {"x": [*doses]}))
    ranges = {"a": (-1, 1), "b": (0.5, 8), "e": (1, 5)} | ranges
    options = {"utility": {"0": utility}} if utility else {}
    return sb.Problem(arms | {"other": "a + b + e"}, ranges, sigma=1, **options)


def placebo(*args, **options):
    return next(iter(trial(*args, **options).arms.values()))


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        *((mean, 8) for mean in LOGISTIC),
        (8 / (1 + sp.exp(b * (sp.log(x) - sp.log(e)))), 8),
        (8 - 8 / (1 + (e / x) ** b), 8),
        (EMAX, a),
        ("a + (e - a)*Phi(b*log(x/e))", a),
        ("a + exp(-exp(b*(log(x) - log(e))))", a + 1),
        ("expit(a + b*log10(x))", 0),
        ("a + x*log(x)", a),
        ("x^0.001*log(x)", 0),
        ("a + sin(x)/x", a + 1),
        ("(exp(a*x) - 1)/x", a),
        ("(1 - cos(a*x))/x^2", a**2 / 2),
        ("(x - sin(x))/x^3", sp.Rational(1, 6)),
        ("asinh(x)/x", 1),
        ("1/x - 1/sin(x)", 0),
        ("(1 + a*x)^(1/x)", sp.exp(a)),
        ("x*sin(a/x)", 0),
        ("exp(-1/x)/x", 0),
        ("Max(log(x), a)", a),
        ("a*sign(x) + x^b", 0),
        ("a*log(x) if x > 0 else 3", 3),
        ("(a if x > 0 else 0) + x*log(x)", 0),
    ],
    ids=str,
)
def test_the_placebo_takes_the_limit_or_its_stated_value(mean, expected):
    assert placebo(mean) == expected


@pytest.mark.parametrize(
    ("mean", "ranges", "values"),
    [
        *((mean, {"b": (-1, 1)}, {-0.5: 0, 0: 4, 0.5: 8}) for mean in LOGISTIC),
        (LOGISTIC[0], {"b": (-2, -1)}, {-1: 0}),
        (LOGISTIC[1], {"b": {0, 1}}, {0: 4, 1: 8}),
        (EMAX, {"b": (0, 4)}, {0: 1.5, 1: 0}),
    ],
)
def test_a_limit_that_differs_over_the_range(mean, ranges, values):
    problem = trial(mean, **ranges)
    assert from_dict(problem.to_dict()) == problem
    for at, expected in values.items():
        assert float(problem.evaluate(problem.point([0, at, 2]))[0][0]) == expected


def test_an_open_end_at_zero_needs_no_case():
    assert placebo(LOGISTIC[1], b="(0, inf)", e="(0, inf)") == 8
    assert placebo(EMAX, b="(0, 4)") == a


def test_the_limit_comes_from_where_the_other_settings_lie():
    assert placebo("|x|/x", (0, 1)) == 1
    assert placebo("|x|/x", (0, -1)) == -1
    assert placebo("sin(a*x)/x", (0, -1, 1)) == a


def test_two_settings_of_zero():
    both = {"x": [0, 1], "y": [0, 1]}
    assert placebo("a + x*log(x) + sin(y)/y", both) == a + 1
    assert placebo("8/(1 + exp(b*log(x) + a*y))", both) == 8


def test_a_utility_takes_its_limit():
    for utility, expected in [("mean - x*log(x)", "mean"), ("log(mean + x)", "log(mean)")]:
        assert str(trial("a + 2 + x", utility=utility).utilities[0]) == expected


@pytest.mark.parametrize(
    ("mean", "options", "cause"),
    [
        ("a*log(x)", {}, "infinite where a > 0"),
        ("x^a", {}, "infinite where a < 0"),
        ("sin(1/x)", {}, "no limit"),
        ("|x|/x", {"doses": (0, 1, -1)}, "from above and from below differ"),
        ("a*sign(x) + x*log(x)", {}, "may jump"),
        ("x*y/(x^2 + y^2)", {"doses": {"x": [0, 1], "y": [0, 1]}}, "how these settings approach"),
        ("a + x", {"utility": "mean/x"}, "infinite"),
        ("a*x", {"utility": "mean/x"}, "do not settle"),
    ],
)
def test_no_limit_is_refused_with_a_remedy(mean, options, cause):
    with pytest.raises(sb.InputError, match=f'arm "0.*no value at x = .*{cause}.*state the value'):
        trial(mean, **options)


def test_a_wrong_limit_is_caught_by_the_values_next_to_zero(monkeypatch):
    monkeypatch.setattr(asymptotics.Asymptotics, "limit", lambda *_: sp.Rational(7999, 1000))
    with pytest.raises(sb.InputError, match="do not settle"):
        trial(LOGISTIC[0])


def test_a_trial_with_a_placebo_from_analysis_to_agent(tmp_path):
    doses = np.array([0, 1, 2, 4])
    problem = sb.Problem(sb.each(LOGISTIC[0], x=doses), {"b": (0.5, 8), "e": (1, 5)}, sigma=1)
    means = problem.by_name((8 / (1 + (doses / 2) ** 2)).tolist())
    tally = sb.Tally(dict.fromkeys(means, 400), means)
    assert list(sb.analyze(problem).at(b=2, e=2).best) == ["0"]
    assert sb.check(problem, tally).ok
    draws = sb.posterior(problem, tally, method="nuts", draws=300, chains=1)["posterior"]
    assert [float(draws[name].mean()) for name in "be"] == pytest.approx([2, 2], abs=0.1)
    agent = sb.Agent(problem, seed=0)
    agent.observe(tally)
    agent.save(tmp_path / "agent.json")
    assert sb.Agent.load(tmp_path / "agent.json").choose() == "0"


def test_a_placebo_gets_no_jump_from_an_end_of_the_range():
    arms = sb.each("emax*dose/(ed50 + dose)", dose=[0, 1])
    assert sb.Problem(arms, {"emax": (0, 2), "ed50": (0, 6)}, 1).arms["0"] == 0

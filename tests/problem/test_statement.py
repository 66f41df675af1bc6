import json
import pickle
import subprocess
import sys

import pytest
import sympy as sp

import symbandit as sb
from symbandit.problem.model_file import from_dict

t, p = sp.symbols("theta p")
half = sp.S.Half


def state(formula, domain=(-1, 1), **options):
    options = options if "family" in options else {"sigma": 1} | options
    return sb.Problem({"odd": formula, "plain": "(theta + 1)/4"}, {"theta": domain}, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("theta^2 + 0.1", t**2 + sp.Rational(1, 10)),
        ("2θ² − 3·θ⁻¹", 2 * t**2 - 3 / t),
        ("√θ × π ÷ 2", sp.sqrt(t) * sp.pi / 2),
        ("max(θ, 1.5) + Min(θ, 2)", sp.Max(t, 3 * half) + sp.Min(t, 2)),
        ("ln(theta) + e^theta", sp.log(t) + sp.exp(t)),
        ("|θ − 2| + ½", abs(t - 2) + half),
        ("(1 − θ)(1 + θ)", (1 - t) * (1 + t)),
        ("1 if 1 < θ ≤ 2 else 0", sp.Piecewise((1, (t > 1) & (t <= 2)), (0, True))),
        (
            "Piecewise((1, θ < 2 | θ > 2.5), (0, True))",
            sp.Piecewise((1, (t < 2) | (t > 5 * half)), (0, True)),
        ),
        ("-theta^2", -(t**2)),
        (0.1 * t, t / 10),
        (sp.Symbol("theta", positive=True) ** 2, t**2),
    ],
)
def test_ordinary_spellings(text, expected):
    assert state(text, (1, 3)).arms["odd"] == expected


def test_a_formula_pasted_from_a_paper():
    problem = sb.Problem(sb.each("p(1 − θp)²", p=[0.5, 1]), {"θ": (0, 1)}, sigma=1)
    assert problem.names == ("0.5", "1")
    assert problem.arms["0.5"].subs(sp.Symbol("θ"), 1) == sp.Rational(1, 8)


@pytest.mark.parametrize("name", ["lambda", "beta", "gamma", "E", "N", "pi", "I", "S", "λ", "phi"])
def test_parameter_names_that_python_or_sympy_reserve(name):
    problem = sb.Problem({"a": f"2*{name} + exp(1) + acos(-1)"}, {name: (0, 1)}, sigma=1)
    assert problem.arms["a"] == 2 * sp.Symbol(name) + sp.E + sp.pi
    assert from_dict(problem.to_dict()).arms == problem.arms


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("tehta", {}, 'arm "odd" uses "tehta".*Did you mean "theta"'),
        (sp.Symbol("tehta"), {}, 'arm "odd" uses "tehta".*Did you mean "theta"'),
        ("sqr(theta)", {}, 'arm "odd" calls "sqr".*"sqrt"'),
        ("log(theta)", {}, 'arm "odd" is undefined for theta between -1 and 0.*logarithm'),
        ("1/(3*theta - 1)", {}, 'arm "odd" is undefined for theta at 0.333.*divides by zero'),
        ("sqrt(theta)", {}, "root of a negative"),
        ("sqrt(-1)", {}, "not a finite real number"),
        ("Piecewise((1, theta > 0))", {}, "no condition"),
        ("theta", {"domain": (1, 0)}, 'parameter "theta" has an empty range'),
        ("theta", {"domain": sp.Interval(1, 0)}, "empty range"),
        ("theta", {"sigma": 0}, "sigma is 0"),
        ("theta", {"sigma": {"odd": -1, "plain": 1}}, 'sigma of arm "odd" is -1'),
        ("theta", {"sigma": float("nan")}, "sigma"),
        ("theta", {"family": "bernoulli"}, r'arm "odd" has mean -1 at theta = -1.*\[0, 1\]'),
        ("theta", {"family": "bernouli"}, 'Did you mean "bernoulli"'),
        ("theta", {"utility": "maen"}, 'Did you mean "mean"'),
        ("theta > 0", {}, "condition, not a number"),
        ("0,5*theta", {}, "decimals with a point"),
        ("1/2theta", {}, "two ways"),
        ("theta +", {}, "not a formula"),
        ("sin(theta)", {"domain": ("-oo", "oo")}, "endless cells"),
        ("9**9**9", {}, "power that is too large"),
        ("exp(9^9*log(9))", {}, "too large"),
        ("exp(exp(exp(9)))", {}, "limit"),
        ("1e999999999", {}, "limit"),
        ("(theta + 1)^999 + theta", {}, "degree"),
        ("theta+" * 5000 + "1", {}, "limit is 10,000"),
        ("(" * 400 + "theta" + ")" * 400, {}, "brackets"),
        ("floor(1e9*theta)", {}, "limit of 2,000 cells"),
        ("sin(1e6*theta)", {}, "limit of 2,000 cells"),
        (sp.gamma(t), {}, '"gamma", which formulas do not support'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_cause(formula, options, message):
    with pytest.raises(sb.InputError, match=message):
        state(formula, **options)


@pytest.mark.parametrize(
    "code", ['__import__("os").mkdir("{}")', "open('{}', 'w')", "theta.__class__"]
)
def test_text_runs_nothing(code, tmp_path):
    with pytest.raises(sb.InputError):
        state(code.format(tmp_path / "made"))
    assert not list(tmp_path.iterdir())


def test_an_assumption_that_the_range_contradicts_is_refused():
    positive = sp.Symbol("theta", positive=True)
    with pytest.raises(sb.InputError, match="assumption"):
        sb.Problem({"a": abs(positive)}, {positive: (-1, 1)}, sigma=1)


def test_one_arm_name_twice():
    with pytest.raises(sb.InputError, match='"1" is given twice'):
        sb.Problem({1: "theta", "1": "-theta"}, {"theta": (0, 1)}, sigma=1)
    with pytest.raises(sb.InputError, match='"6" is given twice'):
        sb.each("theta*dose", dose=[6, 6.0])


MODEL = 'sigma = 1\n[params]\ntheta = { range = [0, 1] }\n[arms]\nlow = "theta"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL.replace("sigma", "sigam"), 'm.toml: .*"sigam".*Did you mean "sigma"'),
        (MODEL.replace("range", "rnage"), 'Did you mean "range"'),
        (MODEL + 'low = "1"\n', "low is given twice"),
        (MODEL + "high = 1 - theta\n", "not valid TOML"),
        (MODEL.replace("sigma = 1\n", "") + "sigma = 1\n", "Move it to the top"),
        ("format = 2\n" + MODEL, "newer symbandit"),
    ],
)
def test_bad_model_files(text, message, tmp_path):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(sb.InputError, match=message):
        sb.load(tmp_path / "m.toml")


def test_a_model_file_saved_on_windows(tmp_path):
    (tmp_path / "m.toml").write_bytes(
        MODEL.replace("sigma", "Sigma").replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert sb.load(tmp_path / "m.toml") == sb.Problem({"low": "theta"}, {"theta": (0, 1)}, sigma=1)


def test_a_problem_survives_json_and_pickle():
    problem = sb.Problem(
        {
            "a": "Heaviside(theta - 1/3) + floor(theta)",
            "b": "1 if not (0 < theta < 1) else tanh(theta)",
        },
        {"theta": sp.Interval.open(-1, sp.pi) | sp.FiniteSet(5)},
        sigma={"a": "sqrt(2)", "b": 0.1},
        utility={"b": "2*mean"},
        prior={"theta": "Normal(0, scale=2)"},
    )
    for copy in (
        from_dict(json.loads(json.dumps(problem.to_dict()))),
        pickle.loads(pickle.dumps(problem)),
    ):
        assert (copy.arms, copy.params, copy.utilities) == (
            problem.arms,
            problem.params,
            problem.utilities,
        )
        assert copy == problem


def test_using_symbandit_changes_no_global_setting():
    code = """
import flint, jax, matplotlib, numpy, sympy
def settings():
    return jax.config.jax_enable_x64, numpy.geterr(), matplotlib.rcParams.copy(), flint.ctx.prec
matplotlib.use("Agg")
before = settings()
import symbandit as sb
sb.plot.regret(sb.simulate(sb.load("three-arm"), 1, "ucb-c", 5, 2))
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("mean", "options", "message"),
    [
        ("a*dose/(b + dose - 3)", {}, 'arm "1" is undefined'),
        ("a + sqrt(b + 4 - dose)", {}, 'arm "6" is undefined'),
        ("a*b*dose/10", {"family": "bernoulli"}, 'arm "6" has mean'),
        ("a + b*dose", {"utility": "log(12 - mean)"}, 'the utility of arm "6" is undefined'),
    ],
)
def test_one_bad_arm_on_a_curve_is_found(mean, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.Problem(sb.each(mean, dose=[0, 1, 4, 6]), {"a": (0, 1), "b": (1, 2)}, **options)


def test_a_curve_need_have_cases_only_for_its_arms():
    arms = sb.each("Piecewise((a*d, d < 2), (a + b*d, d < 10))", d=[1, 3])
    assert sb.Problem(arms, {"a": (0, 1), "b": (0, 1)}, family="poisson").names == ("1", "3")

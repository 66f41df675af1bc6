"""Text means one thing or is refused, and saved text means what it meant."""

import json
import math
import pickle
import random
from fractions import Fraction

import pytest
import sympy as sp

import symbandit as sb
from symbandit.problem.formula import formula, written
from symbandit.problem.model_file import from_dict

t, p = sp.symbols("theta p", real=True)
e, half = sp.E, sp.S.Half


def read(text, *others):
    return formula(text, {s.name: s for s in (t, p, *(sp.Symbol(n, real=True) for n in others))})


@pytest.mark.parametrize(
    "text",
    [
        *("1 - e^-2θ", "e^2θ", "e^(2)θ", "e^+2θ", "e^½θ", "2^θ(1-θ)", "2^-θp", "e^θ²p", "10^3θ"),
        *("θ^-2p", "θ^p(1-θ)", "e^sin(θ)p", "e^2sin(θ)", "2^θ^2p", "θ²^3", "e^√2θ"),
        *("1/-2θ", "1/−2θ", "1/--2θ", "1/2(θ+1)", "1/(2)θ", "1/√2θ", "1/θ²p", "1/θ^2p", "1/θp"),
        *("1/sqrt(2)θ", "1/|θ|p", "1/(1+θ)(1-θ)", "1/2√θ", "1÷2θ", "1/½θ", "1/θ⁻¹p", "θ%2p"),
        *("√2θ", "√θp", "√θ(1-θ)", "√θ²", "√(θ-1)^2", "2e-θ", "2E+θ", "2 ½θ", "1.5½"),
        *("5% + θ", "10%θ", "max(θ, 1,000)"),
    ],
)
def test_two_readings_are_refused(text):
    with pytest.raises(sb.InputError, match="two ways"):
        read(text)


@pytest.mark.parametrize("text", ["2ᶿ", "θᵖ", "θₚ", "e⁻²ᶿ", "θ₋₁", "θ⁽²⁾"])
def test_a_raised_letter_is_not_a_factor(text):
    with pytest.raises(sb.InputError, match="raised or lowered"):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2θ/3", 2 * t / 3),
        ("p(1 − θp)²", p * (1 - t * p) ** 2),
        ("θ^2(1-θ)", t**2 * (1 - t)),
        ("3θ^2p", 3 * t**2 * p),
        ("θ^(1/2)(1-θ)", sp.sqrt(t) * (1 - t)),
        ("e^(-θ)(1-θ)", sp.exp(-t) * (1 - t)),
        ("e^(-2θ)", sp.exp(-2 * t)),
        ("e²θ", e**2 * t),
        ("10⁻³θ", t / 1000),
        ("1/θ - 2p", 1 / t - 2 * p),
        ("θ^2 - 2p", t**2 - 2 * p),
        ("(1/2)θ + ½p + 2½", t / 2 + p / 2 + 5 * half),
        ("1/2*θp", t * p / 2),
        ("2√θ + √(2)p", 2 * sp.sqrt(t) + sp.sqrt(2) * p),
        ("√2√θ", sp.sqrt(2) * sp.sqrt(t)),
        ("√|θ| + √√p", sp.sqrt(abs(t)) + sp.root(p, 4)),
        ("sin(θ)²p", sp.sin(t) ** 2 * p),
        ("2e - θ + 2e-1p", 2 * e - t + p / 5),
        ("2θ%3", 2 * t - 3 * sp.floor(2 * t / 3)),
    ],
)
def test_one_reading_is_taken(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("phi", "phi(1-phi)", lambda x: x * (1 - x)),
        ("φ", "φ(1-phi)", lambda x: x * (1 - x)),
        ("Phi", "Phi(1-Phi)", lambda x: x * (1 - x)),
        ("phi", "Phi(phi)", lambda x: (1 + sp.erf(x / sp.sqrt(2))) / 2),
        ("logit", "logit(1-θ)", lambda x: x * (1 - t)),
        ("max", "max(1-θ) + max(max, θ)", lambda x: x * (1 - t) + sp.Max(x, t)),
        ("Abs", "|θ| + Abs", lambda x: abs(t) + x),
        ("sqrt", "√θ + sqrt", lambda x: sp.sqrt(t) + x),
        ("sign", "SIGN(θ) + sign*(θ)", lambda x: sp.sign(t) + x * t),
        ("e", "2e-θ + 1e-3", lambda x: 2 * x - t + sp.Rational(1, 1000)),
    ],
)
def test_a_parameters_name_wins(name, text, expected):
    assert read(text, name) == expected(sp.Symbol(name, real=True))


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (["sign"], "sign(θ)"),
        (["frac"], "frac(1 - frac)"),
        (["e"], "2e-1"),
        (["e0"], "2e0 + θ"),
        (["a", "b", "ab"], "θab"),
        (["x"], "θexp(θ)"),
    ],
)
def test_a_name_that_gives_a_second_reading(names, text):
    with pytest.raises(sb.InputError, match="two ways"):
        read(text, *names)


def test_a_settings_name_wins():
    problem = sb.Problem(sb.each("phi(1 - θ)", phi=[2, 3]), {t: (0, 1)}, sigma=1)
    assert problem.arms["3"] == 3 * (1 - t)


@pytest.mark.parametrize("name", ["sign", "exp", "acos", "Abs", "sqrt", "Piecewise", "True", "θ̂"])
def test_saved_text_reads_back_beside_any_name(name):
    x = sp.Symbol(name, real=True)
    mean = sp.sign(x - 1) + e + sp.pi * abs(x - 1) + sp.Piecewise((sp.sqrt(x), x < 1), (2, True))
    utility = sp.exp(sp.Symbol("mean")) + sp.sign(x)
    problem = sb.Problem({"a": mean}, {x: {0, 1, 2}}, sigma=1, utility=utility)
    saved = json.loads(json.dumps(problem.to_dict()))
    typed = sb.Problem(saved["arms"], {x: {0, 1, 2}}, sigma=1, utility=saved["utility"])
    for copy in (from_dict(saved), pickle.loads(pickle.dumps(problem)), typed):
        assert (copy.means, copy.utilities) == ((mean,), problem.utilities)


def test_saved_text_with_a_function_spelled_like_a_parameter():
    sign = sp.Symbol("sign", real=True)
    saved = {"sigma": ["1"], "params": {"sign": {"range": ["[-1, 1]"]}}}
    problem = from_dict(saved | {"arms": {"a": "sign*sign(sign)"}, "utility": ["sign(mean)"]})
    assert problem.means == (sign * sp.sign(sign),)
    assert problem.utilities[0].func is sp.sign


def test_whatever_is_accepted_can_be_read_back():
    tiny = read("1.5e-300*θ")
    assert read(written(tiny)) == tiny
    with pytest.raises(sb.InputError, match="10,000 characters when written out"):
        read(sp.Add(*(sp.sin(t / 10**30 + n) for n in range(300))))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("Mod(Min(frac(theta), 1), 1.5)", lambda x: x % 1),
        (sp.Mod(sp.Min(sp.frac(sp.Symbol("theta")), 1), 1.5), lambda x: x % 1),
        ("Max(frac(theta), 1)", lambda x: 1),
        ("2 if frac(theta) >= 1 else theta", lambda x: x),
        ("Mod(-theta/2, theta) if theta > 0 else 0", lambda x: max(x, 0) / 2),
    ],
)
def test_mod_and_frac(given, expected):
    problem = sb.Problem({"a": given}, {"theta": (-2, 2)}, sigma=1, utility="Min(mean, 3)")
    for x in (-1.25, -1, 0, 0.5, 1.75):
        means, payoffs = problem.evaluate(problem.point(x))
        assert float(means[0]) == float(payoffs[0]) == expected(x)


def steps(rng, depth):
    """A formula with jumps as text, and as a function of exact fractions."""
    if not depth or rng.random() < 0.15:
        c = Fraction(rng.choice([-3, -2, -1, 1, 2, 3, 4]), rng.choice([1, 1, 2]))
        return rng.choice([(f"({c})", lambda x: c), (f"({c}*θ)", lambda x: c * x)])
    (a, f), (b, g) = steps(rng, depth - 1), steps(rng, depth - 1)
    pattern, apply = rng.choice(
        [
            *(("Mod({}, {})", lambda u, v: u % v), ("Min({}, {})", min), ("Max({}, {})", max)),
            *(("({} + {})", lambda u, v: u + v), ("({} * {})", lambda u, v: u * v)),
            ("frac({})", lambda u, _: u % 1),
            ("floor({})", lambda u, _: Fraction(math.floor(u))),
            ("ceil({})", lambda u, _: Fraction(math.ceil(u))),
            ("(1 if {} >= {} else 2)", lambda u, v: Fraction(1 if u >= v else 2)),
        ]
    )
    return pattern.format(a, b), lambda x: apply(f(x), g(x))


def test_nested_jumps_agree_with_exact_fractions():
    points = [Fraction(n, 4) for n in (-9, -4, -1, 2, 4, 7, 12)]
    compared = 0
    for seed in range(150):
        text, exact = steps(random.Random(seed), 3)
        try:
            expected = [float(exact(x)) for x in points]
        except ZeroDivisionError:
            continue
        problem = sb.Problem({"a": text, "b": "θ"}, {t: set(points)}, sigma=1)
        assert problem.parts[0].mean_table[:, 0].tolist() == expected, text
        compared += 1
    assert compared > 100

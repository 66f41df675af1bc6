"""What ball arithmetic cannot decide is never taken for an answer."""

import numpy as np
import pytest
import sympy as sp
from flint import arb

import symbandit as sb
from symbandit.calculus import balls, limits, work
from symbandit.calculus.balls import Sign
from symbandit.calculus.core import Undecided, X
from symbandit.calculus.growth import Growth
from symbandit.calculus.real import Real

VAGUE = [arb.nan(), arb(0, 1), arb(0, "inf")]


@pytest.mark.parametrize("ball", VAGUE, ids=str)
def test_a_vague_ball_has_no_sign_and_is_no_number(ball):
    assert balls.sign(ball) is Sign.UNDECIDED and np.isnan(balls.to_float(ball))
    with pytest.raises(Undecided):
        assert balls.sign(ball).unit
    with pytest.raises(Undecided):
        Real(ball)


@pytest.mark.parametrize("sign", Sign)
def test_a_sign_has_no_truth_value_and_no_arithmetic(sign):
    for use in (bool, int, lambda s: s * 1, lambda s: s < 0):
        with pytest.raises(TypeError):
            use(sign)


@pytest.mark.parametrize("ball", VAGUE, ids=str)
@pytest.mark.parametrize(
    "formula",
    [sp.log(X), sp.sqrt(X), 1 / X, 2**X / X, sp.floor(X), sp.Piecewise((1, X < 0), (2, True))],
)
def test_a_vague_ball_gives_neither_a_value_nor_an_undefined_formula(formula, ball):
    assert not balls.BALLS(formula, {X: ball}).is_finite()


def test_a_limit_from_sympy_counts_only_if_values_confirm_it(monkeypatch):
    cancels, far = sp.sqrt(X**2 + X) - X, Real.of(sp.oo)
    with balls.precise():
        assert limits.limit(cancels, far, arb(1)).expr == sp.S.Half
        for wrong in (sp.S.Zero, sp.Rational(501, 1000), sp.oo):
            monkeypatch.setattr(limits, "_proposal", lambda *_, wrong=wrong: wrong)
            with pytest.raises(Undecided):
                limits.limit(cancels, far, arb(1))


@pytest.mark.parametrize(
    ("formula", "end", "inner", "expected"),
    [
        (X**2 - 1000 * sp.log(X), sp.oo, 1000, Sign.POSITIVE),
        (X**2 - 1000 * sp.log(X), sp.oo, 10, Sign.UNDECIDED),  # it has a root near 65
        (sp.exp(X / 1000) - X, sp.oo, 100, Sign.UNDECIDED),  # and this near 9,118
        (sp.log(X) - sp.asinh(X), sp.oo, 10, Sign.NEGATIVE),
        (1 + sp.erf(X) - sp.exp(X), -sp.oo, -10, Sign.NEGATIVE),
        (sp.atan(X) - sp.pi / 2 + 2 / X, sp.oo, 10, Sign.POSITIVE),
        ((X - sp.sin(X)) / X**3 + X * sp.log(X), 0, 0.001, Sign.POSITIVE),
        ((X - sp.sin(X)) / X**3 + X * sp.log(X), 0, 0.1, Sign.UNDECIDED),  # a root near 0.06
    ],
)
def test_orders_of_growth_prove_a_sign_only_beyond_the_last_root(formula, end, inner, expected):
    with balls.precise():
        assert Growth(Real.of(end), arb(inner)).sign(formula) is expected


def test_work_past_the_budget_is_refused(monkeypatch):
    monkeypatch.setattr(work, "MAX_WORK", 2_000)
    with pytest.raises(sb.InputError, match=r"limit of 2,000 operations\. Narrow the range"):
        sb.Problem(["sin(20*x) + x", 0], {"x": (0, 30)}, 1)


ONE = "sin(3*x/31)^2 + cos(3*x/31)^2"
"""An identity that is not tried, so the sign of ONE - 1 is undecided."""


def test_an_undecided_branch_keeps_both_outcomes():
    problem = sb.Problem([f"3 if {ONE} > 1 else -3", 0], {"x": (0, 1)}, 0.1)
    for mean in (3, -3):
        found = sb.confidence_set(problem, sb.Tally({"arm1": 100}, {"arm1": mean}))
        assert found.set.measure == 1 and found.candidates == ("arm1", "arm2")
        assert not found.exact and "Undecided" in found.notes[0]


def test_an_undecided_order_does_not_let_a_third_arm_drop_either():
    """The second arm is 3 or -3, for all that is known. It may beat 1, though the first cannot."""
    arms = [0, f"3 if {ONE} > 1 else -3", 1, -1]
    optimal = sb.analyze(sb.Problem(arms, {"x": (0, 1)}, 1)).optimal
    assert [where.measure for where in optimal.values()] == [0, 1, 1, 0]


def test_an_undecided_order_of_two_losers_needs_no_note():
    analysis = sb.analyze(
        sb.Problem(["2 + x", "x", "x + (exp(x) + x - 2*cos(x))^2/99"], {"x": (0, 1)}, 1)
    )
    assert analysis.exact and analysis.optimal["arm1"] == sp.Interval(0, 1)


def test_the_end_of_a_proved_tie_needs_no_note():
    arms = [f"Max(cos(x), {slope}*x)" for slope in (1, 2)]
    assert not sb.analyze(sb.Problem(arms, {"x": (0, 1)}, 1)).notes


@pytest.mark.parametrize(
    ("formula", "domain", "mean", "end"),
    [("log(1 - x)", "[0, 1)", -500, 1), ("log(log(x))", "[2, inf)", 50, sp.oo)],
)
def test_a_set_that_is_pressed_against_an_end_is_kept(formula, domain, mean, end):
    problem = sb.Problem([formula, 1], {"x": domain}, 1)
    found = sb.confidence_set(problem, sb.Tally({"arm1": 100}, {"arm1": mean}))
    assert found.set.sup == end and found.candidates == ("arm1" if mean > 1 else "arm2",)
    assert not found.exact and "widened" in found.notes[0]

"""Lower bounds where one gap is many powers of ten below the others."""

import pytest
import sympy as sp

import symbandit as sb
from symbandit.analysis.competitor import Competitor

PLANE = dict.fromkeys("ab", ("-oo", "oo"))


@pytest.mark.parametrize("angle", ["0.001", "0.0001", "1e-9"])
def test_an_arm_that_nearly_is_the_best_must_be_pulled_itself(angle):
    problem = sb.Problem(["a", "b", f"cos({angle})*a + sin({angle})*b"], PLANE, 1)
    point, gap = sb.analyze(problem).at((2, 0)), float(4 * sp.sin(sp.Rational(angle) / 2) ** 2)
    assert float(point.lower_bound()) == pytest.approx(2 / gap, rel=1e-5)
    # The elements of (1 - cos w, -sin w) are the design, and their sum squared the variance.
    time = 2 * (gap / 2 + float(sp.sin(sp.Rational(angle)))) ** 2 / gap**2
    assert point.sample_bound().characteristic_time == pytest.approx(time, rel=1e-5)


@pytest.mark.parametrize("domain", [("-oo", "oo"), (-5, 5)])
@pytest.mark.parametrize("share", ["0.1", "1e-6", "1e-20"])
def test_another_arm_may_tell_it_from_the_best(share, domain):
    problem = sb.Problem(
        ["a", "b", f"(1 - {share})*a + 2*{share}*b"], dict.fromkeys("ab", domain), 1
    )
    point = sb.analyze(problem).at((1, 0))
    assert float(point.lower_bound()) == pytest.approx(8, rel=1e-5)
    assert point.sample_bound().characteristic_time == pytest.approx(18, rel=1e-5)


@pytest.mark.parametrize("arms", [["a", "b", "c"], ["1/2", "Min(b, 0.2)", "b"]], ids=str)
def test_free_bernoulli_arms_meet_lai_and_robbins(arms):
    near, names = "0.499999999999", [name for name in "abc" if name in arms]
    problem = sb.Problem(arms, dict.fromkeys(names, (0, 1)), family="bernoulli")
    point = sb.analyze(problem).at([0.5, 0.2, near][-len(names) :])
    rates = point.lower_bound().rates
    assert float(rates["arm3"]) == pytest.approx(1 / (2 * 1e-24), rel=1e-5)
    if len(names) == 3:
        divergence = 0.2 * sp.log(0.2 / 0.5) + 0.8 * sp.log(0.8 / 0.5)
        assert float(rates["arm2"]) == pytest.approx(float(1 / divergence), rel=1e-5)


def test_an_undecided_arm_does_not_make_regret_unbounded(three_arm, monkeypatch):
    witness = Competitor.witness
    monkeypatch.setattr(
        Competitor, "witness", lambda self: None if self._arm == 1 else witness(self)
    )
    text = repr(sb.analyze(three_arm).at(1.5))
    assert "C is 1 to 2: it is undecided whether" in text and "not bounded" not in text

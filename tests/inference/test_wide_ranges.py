"""Ranges that are 1e12 times as wide as the posterior, and priors that floats can hardly hold."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, stats

import symbandit as sb

WIDE = -1e12, 1e12


def tally(problem, means, count, sd=None):
    squares = {} if sd is None else dict.fromkeys(problem.names, (count - 1) * sd**2)
    return sb.Tally(dict.fromkeys(problem.names, count), problem.by_name(means), squares)


def posterior_means(problem, data):
    return (
        sb.posterior(problem, data, draws=500)["posterior"]["mean"].mean(["chain", "draw"]).values
    )


@pytest.mark.parametrize("unit", [1, 0.1, 1e-6])
def test_a_parabola_in_large_settings(unit):
    arms = sb.each("a + b*s + c*s^2", s=[1e5, 2e5, 4e5, 8e5])
    problem = sb.Problem(arms, dict.fromkeys("abc", (-100, 100)))
    means = unit * np.array([0.01, 0.016, 0.022, 0.01])  # they lie on a parabola
    data, error = tally(problem, means, 400, 0.01 * unit), 0.01 * unit / 20
    report = sb.report(problem, data)
    assert report.table["utility"].values == pytest.approx(means, abs=error / 2)
    assert report.table["lift"].values == pytest.approx(means / means[0] - 1, abs=0.05)
    assert posterior_means(problem, data) == pytest.approx(means, abs=error / 2)
    assert sb.confidence_set(problem, data).candidates == ("400000",)
    agent = sb.Agent(problem, "uniform-c")
    agent.observe(data)
    assert agent.probabilities()["400000"] == 1


def test_one_parameter():
    problem = sb.Problem(sb.each("t*x", x=[1, 2, 3]), {"t": WIDE}, sigma=1)
    report = sb.report(problem, tally(problem, [0.7, 1.4, 2.1], 400))
    assert report.table["utility"].values == pytest.approx([0.7, 1.4, 2.1], abs=0.02)
    assert (report.table["high"] - report.table["low"]).max() < 0.25


@pytest.mark.parametrize(
    ("outer", "family", "law"),
    [
        ("expit", "bernoulli", sm.families.Binomial()),
        ("Phi", "bernoulli", sm.families.Binomial(sm.families.links.Probit())),
        ("exp", "poisson", sm.families.Poisson()),
    ],
)
def test_a_curve_that_is_flat_on_nearly_all_of_its_range(outer, family, law):
    prices, means = np.array([6, 10, 14, 18]), np.array([0.075, 0.045, 0.026, 0.015])
    arms = sb.each(f"{outer}(a - b*price)", price=prices)
    problem = sb.Problem(arms, {"a": WIDE, "b": WIDE}, family=family)
    data, expected = tally(problem, means, 9000), sm.GLM(means, sm.add_constant(prices), law).fit()
    assert posterior_means(problem, data) == pytest.approx(expected.fittedvalues, abs=0.001)
    assert sb.check(problem, data).ok


@pytest.mark.parametrize(
    ("prior", "domain", "law"),
    [
        ("Gamma(0.001, 0.001)", "(0, inf)", stats.gamma(0.001, scale=1000)),
        ("Beta(0.001, 0.003)", "(0, 1)", stats.beta(0.001, 0.003)),
        ("Beta(0.5, 0.5)", "(0, 1)", stats.beta(0.5, 0.5)),
        ("InverseGamma(0.001, 0.001)", "(0, inf)", stats.invgamma(0.001, scale=0.001)),
    ],
)
def test_a_prior_with_mass_beyond_the_floats(prior, domain, law):
    """Integrating by parts leaves only the prior's CDF, which is exact. The first gives 0.043."""
    arms = {"t": "1 - exp(-t)" if prior.startswith("Inverse") else "t", "half": 0.5}
    problem = sb.Problem(arms, {"t": domain}, sigma=1, prior={"t": prior})
    cdf = (lambda m: law.cdf(-np.log1p(-m))) if prior.startswith("Inverse") else law.cdf
    top = 9 if prior.startswith("Gamma") else 1

    def mass(low):
        def likelihood(mean):
            return np.exp(-5 * (mean - 0.9) ** 2)

        rest = integrate.quad(lambda m: 10 * (m - 0.9) * likelihood(m) * cdf(m), low, top)[0]
        return likelihood(top) - likelihood(low) * cdf(low) + rest

    expected = mass(0.5) / mass(0)
    idata = sb.posterior(problem, sb.Tally({"t": 10}, {"t": 0.9}), draws=10_000)
    error = (expected * (1 - expected) / 40_000) ** 0.5
    assert idata["constant_data"]["p_best"].values[0] == pytest.approx(expected, abs=5 * error)

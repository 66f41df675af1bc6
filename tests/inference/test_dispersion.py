"""Posteriors where the data must show the noise."""

import numpy as np
import pandas as pd
import pytest
import rewards
import statsmodels.api as sm
from scipy import stats

import symbandit as sb


@pytest.mark.parametrize(
    ("family", "draw", "method"),
    [
        ("poisson", lambda rng, mean, size: rng.poisson(mean), "auto"),
        ("poisson", rewards.negative_binomial, "nuts"),
        ("tweedie", rewards.revenue, "auto"),
    ],
)
def test_posteriors_agree_with_a_glm(family, draw, method):
    x = np.repeat(rewards.X.round(6), 600 if family == "poisson" else 6000)
    y = draw(np.random.default_rng(0), np.exp(0.3 + 0.2 * x), len(x))
    law = sm.families.Poisson() if family == "poisson" else sm.families.Tweedie(var_power=1.5)
    glm = sm.GLM(y, sm.add_constant(x), law).fit(scale="X2")
    problem = sb.Problem(
        sb.each("exp(a + b*x)", x=np.unique(x)), dict.fromkeys("ab", (-3, 3)), family=family
    )
    tally = problem.statistics(pd.DataFrame({"arm": x, "reward": y})).tally
    draws = sb.posterior(problem, tally, method=method)["posterior"]
    for name, value, error in zip("ab", glm.params, glm.bse, strict=True):
        assert float(draws[name].mean()) == pytest.approx(value, abs=0.2 * error)
        assert float(draws[name].std()) == pytest.approx(error, rel=0.12)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_a_sigma_that_is_left_out_gives_students_t(method):
    y = np.random.default_rng(0).normal(100, 300, 40)
    problem = sb.Problem({"a": "theta"}, {"theta": (-5000, 5000)})
    draws = sb.posterior(problem, pd.DataFrame({"arm": "a", "reward": y}), method=method)[
        "posterior"
    ]
    for found, law in (
        (draws["theta"], stats.t(39, y.mean(), stats.sem(y))),
        (40 * y.var() / draws["sigma"] ** 2, stats.chi2(39)),
    ):
        assert stats.kstest(np.ravel(found[:, ::8]), law.cdf).pvalue > 1e-6

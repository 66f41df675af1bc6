import numpy as np
import pytest

import symbandit as sb
from symbandit.inference import samplers


def test_a_thin_ridge_is_sampled_until_the_chains_agree():
    arms = sb.each("e0 + top*dose^h/(ed^h + dose^h)", dose=[0, 10, 25, 50, 100])
    ranges = {"e0": (-5, 5), "top": (0, 10), "ed": (1, 200), "h": (0.5, 6)}
    counts = {"0": 10, "10": 10, "25": 10**6, "50": 10, "100": 10**6}
    means = {dose: 1 + 3 * int(dose) / (30 + int(dose)) for dose in counts}
    idata = sb.posterior(sb.Problem(arms, ranges, sigma=1), sb.Tally(counts, means))
    assert idata["posterior"].attrs["ess"] > 400


def test_chains_that_never_agree_are_refused(monkeypatch):
    problem = sb.Problem({"x": "a*b", "y": "a"}, {"a": (0, 4), "b": (0, 4)}, 1)
    apart = np.random.default_rng(0).random((4, 1000, 2)) + np.arange(4)[:, None, None]
    monkeypatch.setattr(samplers, "by_grids", lambda *_: (apart, None))
    with pytest.raises(sb.InputError, match="do not agree"):
        sb.posterior(problem, sb.Tally())
    with pytest.warns(UserWarning, match="R-hat"):
        sb.posterior(problem, sb.Tally(), method="smc")


def test_smc_takes_over_where_nuts_fails(monkeypatch):
    monkeypatch.setattr("symbandit.inference.sampling.MANY_PARAMETERS", 1)
    two = sb.Problem({"a": "theta^2 + b", "b": "b"}, {"theta": (-2, 3), "b": (-0.1, 0.1)}, 1)
    draws = sb.posterior(two, sb.Tally({"a": 10_000}, {"a": 1}), chains=8, draws=200)["posterior"]
    assert draws.attrs["method"] == "smc" and abs((draws["theta"] > 0).mean() - 0.5) < 0.1

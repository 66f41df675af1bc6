import numpy as np
import pytest

import symbandit as sb


@pytest.mark.parametrize("robust", [False, True])
def test_target_finds_a_spike_between_its_scan_points(robust):
    arms = sb.each("b*dose + 9*exp(-((dose - 0.31415)/1e-6)^2)", dose=[0, 1, 2])
    problem = sb.Problem(arms, {"b": (0, 2)}, sigma=1)
    data = sb.Tally(dict.fromkeys("012", 9000), {"0": 0, "1": 1, "2": 2})
    idata = sb.posterior(problem, data, draws=50, robust=robust)
    for options in ({"effect": 1.5}, {"mean": 5}, {"share": 0.5}):
        np.testing.assert_allclose(sb.target(idata, **options), 0.31415, atol=2e-6)
    assert sb.target(idata, mean=10).isnull().all()

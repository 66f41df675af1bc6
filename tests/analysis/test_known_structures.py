"""Lower bounds under the known structures, against published constants."""

import numpy as np
import pytest
from oracles import kl
from scipy import optimize

import symbandit as sb
from symbandit.structures import lipschitz, unimodal

NOISES = {"gaussian": {"sigma": 1}, "bernoulli": {"family": "bernoulli"}}


@pytest.mark.parametrize("family", NOISES)
@pytest.mark.parametrize(("size", "peak"), [(5, 0), (7, 3), (9, 7), (50, 20)])
def test_the_unimodal_constant_of_combes_and_proutiere(family, size, peak):
    steps = np.random.default_rng(size).integers(5, 25, size) / 1000
    heights = np.cumsum(np.where(np.arange(size) <= peak, steps, -steps))
    means = (0.9 + heights - heights.max()).round(3)
    bound = sb.analyze(unimodal(size, (0, 1), **NOISES[family])).at(means).lower_bound()
    near = means[[k for k in (peak - 1, peak + 1) if k >= 0]]
    assert bound.exact
    assert float(bound.constant) == pytest.approx(((0.9 - near) / kl(family, near, 0.9)).sum())


@pytest.mark.parametrize("family", NOISES)
@pytest.mark.parametrize("size", [4, 9, 17])
def test_the_lipschitz_program_of_magureanu_combes_and_proutiere(family, size):
    rng = np.random.default_rng(size)
    x = np.sort(rng.choice(100, size, replace=False)) / 100
    means = (0.5 + np.cumsum(np.diff(x, prepend=x[0]) * rng.uniform(-0.7, 0.7, size))).round(5)
    top, worse = means.max(), means < means.max()
    confusing = np.maximum(means, top - 0.8 * abs(x - x[:, None]))
    table = kl(family, means, confusing)[np.ix_(worse, worse)]
    wanted = optimize.linprog(top - means[worse], -table, -np.ones(size - 1)).fun
    bound = sb.analyze(lipschitz(x, 0.8, (0, 1), **NOISES[family])).at(means).lower_bound()
    assert float(bound.constant) == pytest.approx(wanted, rel=1e-5)

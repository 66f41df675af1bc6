"""Each family's own formulas and draws, against SciPy."""

import gamma_family
import jax
import numpy as np
import pytest
from scipy import integrate, optimize, stats

from symbandit._jax import keys
from symbandit._jax.backend import JAX
from symbandit._jax.draws import Draws
from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.inference.numpyro_model import log_density
from symbandit.problem.families.catalogue import family_named
from symbandit.run.rewards import Kinds, Source, delivered

ALARM = 1e-6
FAMILIES = {
    "gaussian": (family_named("gaussian"), lambda u: 1 + 0 * u),
    "bernoulli": (family_named("bernoulli"), lambda u: u * (1 - u)),
    "poisson": (family_named("poisson"), lambda u: u),
    "tweedie": (family_named("tweedie"), lambda u: u**1.5),
    "tweedie 1.9": (family_named("tweedie", power=1.9), lambda u: u**1.9),
    "gamma": (gamma_family.Gamma(), lambda u: u**2),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_kl_is_the_integral_that_the_variance_gives(name):
    family, variance = FAMILIES[name]
    for p, q in ((0.2, 0.7), (0.9, 0.01), (0.3, 0.3), *[(0, 0.4)] * (name != "gamma")):
        expected = integrate.quad(lambda u, p=p: (u - p) / variance(u), p, q)[0]
        assert family.divergence(NUMPY, np.float64(p), np.float64(q)) == pytest.approx(
            expected, abs=1e-7
        )


@pytest.mark.parametrize("name", list(FAMILIES)[1:])
def test_intervals_match_a_root_finder(name, x64):
    family = FAMILIES[name][0]
    means = (
        [0] * (name != "gamma") + [1e-4, 0.02, 0.5, 0.97] + ([1] if name == "bernoulli" else [3e4])
    )
    p, budget = (x.ravel() for x in np.meshgrid(means, [1e-6, 1e-3, 0.05, 0.3, 4]))
    intervals = np.array(family.interval(JAX, p, budget))
    for edges, end in zip(intervals, (1e-250, min(family.link.high - 1e-16, 1e60)), strict=True):
        for mean, level, edge in zip(p, budget, edges, strict=True):

            def excess(u, mean=mean, level=level):
                return family.divergence(NUMPY, mean, np.exp(u)) - level

            expected = end
            if excess(np.log(end)) > 0:
                expected = np.exp(
                    optimize.brentq(excess, np.log(max(mean, 1e-250)), np.log(end), xtol=1e-14)
                )
            assert edge == pytest.approx(expected, rel=1e-5, abs=1e-9 * mean + 1e-200)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "tweedie"])
@pytest.mark.usefixtures("optimised")
def test_a_batch_has_the_mean_and_variance_of_its_family(name, x64):
    (family, variance), counts, runs = FAMILIES[name], np.array([0.0, 1, 3, 150]), 20_000
    means, dispersion = np.array([0.5, 0.3, 0.9, 0.02]), family.dispersion or 2.0
    source, kinds = Source(means, np.full(4, dispersion), False, 0, 0), Kinds(family, False, False)
    before = TallyArrays.empty(4)._replace(pending=counts)

    def one(run):
        return delivered(kinds, 160, source, None, before, keys.stream(0, run, keys.Purpose.REWARD))

    after = jax.device_get(jax.jit(jax.vmap(one))(np.arange(runs)))
    assert (after.counts == counts).all() and not after.pending.any()
    spread = dispersion * variance(means)
    for drawn, expected in (
        (after.sums, counts * means),
        ((after.sums - counts * means) ** 2, counts * spread),
        (after.squares, np.maximum(counts - 1, 0) * spread),
    ):
        assert (abs(drawn.mean(0) - expected) <= 6 * drawn.std(0) / runs**0.5 + 1e-9).all()


def test_draws_have_the_right_laws(x64):
    def one(run):
        draws = Draws(keys.stream(0, run, keys.Purpose.CHOOSE))
        betas = draws.beta(np.array([1.0, 2, 81]), np.array([1.0, 5, 3921]))
        return (
            betas,
            draws.standard_gamma(np.array([0.2, 1, 30])),
            draws.poisson(np.array([0.5, 900, 1e9])),
        )

    betas, gammas, counts = jax.device_get(jax.jit(jax.vmap(one))(np.arange(20_000)))
    laws = [
        stats.beta(1, 1),
        stats.beta(2, 5),
        stats.beta(81, 3921),
        *map(stats.gamma, (0.2, 1, 30)),
    ]
    for column, law in zip(np.hstack([betas, gammas]).T, laws, strict=True):
        assert stats.kstest(column, law.cdf).pvalue > ALARM
    law, blur = stats.poisson([0.5, 900, 1e9]), np.random.default_rng(0).random(counts.shape)
    assert (
        stats.kstest(law.cdf(counts - 1) + blur * law.pmf(counts), "uniform").pvalue > ALARM
    ).all()
    assert abs(np.corrcoef(betas[1:, 0], betas[:-1, 0])[0, 1]) < 5 / np.sqrt(20_000)


def test_densities_of_totals():
    def density(name, counts, sums, mean, dispersion):
        arrays = map(np.asarray, (float(counts), sums, mean, dispersion))
        return np.exp(log_density(NUMPY, FAMILIES[name][0], *arrays))

    sums = np.arange(8.0)
    np.testing.assert_allclose(density("bernoulli", 7, sums, 0.3, 1), stats.binom.pmf(sums, 7, 0.3))
    np.testing.assert_allclose(density("poisson", 7, sums, 0.3, 1), stats.poisson.pmf(sums, 2.1))
    np.testing.assert_allclose(density("gaussian", 4, sums, 0.5, 9), stats.norm.pdf(sums, 2, 6))
    for counts, total in ((1, 0.7), (20, 55.0), (5000, 20_300.0)):
        # At a power of 1.5, a mean of 4 and φ = 3: 4/3 events a reward, exponential with mean 3.
        events = np.arange(1, 20_000)
        mixed = stats.poisson.pmf(events, counts * 4 / 3) @ stats.gamma.pdf(total, events, scale=3)
        assert density("tweedie", counts, total, 4.0, 3.0) == pytest.approx(mixed)
    assert density("tweedie", 1, 0.0, 4.0, 3.0) == pytest.approx(np.exp(-4 / 3))

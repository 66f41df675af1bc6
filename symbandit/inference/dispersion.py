"""The treatment of noise: the dispersion φ that a tally shows, and how sure that estimate is.

    φ̂ = Σ_k squares_k / Σ_k dof_k V(μ̂_k)

Policies, sets and the posterior take the `estimate`. The working model multiplies a stated σ² by
any `excess_scatter`. The verdict and the check, which promise an error rate, are `cautious`.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from symbandit._jax.backend import JAX, Array
from symbandit._jax.draws import Draws
from symbandit.calculus.arrays import Backend, Scalar
from symbandit.data.arrays import TallyArrays
from symbandit.inference.deviance import Deviance, mean_square
from symbandit.inference.prior import sigma_law
from symbandit.inference.truncated import Truncated
from symbandit.problem.noise import Noise

UNKNOWN = 1e150
"""Stands for φ while all rewards are alike, and so give no scale at all."""

LEVEL_95 = 1.96**2 / 2
"""The n·KL/φ at the ends of a 95% interval."""

SIGMA_TOLERANCE, KURTOSIS = 1.1, 6.0
"""A test of a stated σ lets one pass that is a tenth too small, and tails like an exponential's."""

_Z_99 = 2.326
_DOF_OF_THE_LEAST = 4.0
_SURE = 1e12
"""The degrees of freedom of a φ that is taken as given, while no scatter shows another."""


class Dispersion(NamedTuple):
    """φ by arm or for all, with the degrees of freedom behind it; None if it is known."""

    value: Array
    dof: Array | None = None

    def upper(self, level: Array | float, backend: Backend = JAX) -> Array:
        """The φ at which n·KL/φ < level is as safe as under a known φ: Student's t, not z."""
        if self.dof is None:
            return self.value
        x = backend[0].clip(2 * level / self.dof, 1e-12, 300)
        return self.value * backend[0].expm1(x) / x

    def draw(self, draws: Draws) -> Array:
        """Draw φ from its posterior, φ̂·ν/χ²."""
        return self.value / self.draw_share(draws)

    def draw_share(self, draws: Draws) -> Scalar:
        """Draw φ̂/φ, the factor on the data's weight."""
        return 1.0 if self.dof is None else mean_square(self.dof, draws.standard_normal(()))


def _expected_squares(noise: Noise, tally: TallyArrays, backend: Backend) -> Array:
    """Each arm's expected sum of squared deviations, at the known φ or else at φ = 1."""
    expected = tally.freedom * noise.family.variance(backend, tally.means)
    return expected if noise.known is None else expected * noise.known


def _beyond_rounding(squares: Array, counts: Array, means: Array) -> Array:
    """The squares, or 0 where they are only the rounding error of rewards that are all alike."""
    return squares * (squares > 1e-26 * counts * means**2)


def scatter(noise: Noise, tally: TallyArrays, backend: Backend = JAX) -> tuple[Array, Array]:
    """φ pooled over the arms, as a multiple of a known φ; and its degrees of freedom, perhaps 0.

    These are Satterthwaite's, and allow for the family's kurtosis. So for amounts that are
    mostly 0 they count the rewards that are not 0.
    """
    xp, expected = backend[0], _expected_squares(noise, tally, backend)
    shares = expected / xp.maximum(expected.sum(), 1e-300)
    squares = _beyond_rounding(tally.squares, tally.counts, tally.means)
    value = squares.sum() / xp.maximum(expected.sum(), 1e-300)
    kurtosis = value * noise.family.kurtosis(backend, xp.where(expected > 0, tally.means, 1.0))
    errors = 1 / xp.maximum(tally.freedom, 1) + kurtosis / (2 * xp.maximum(tally.counts, 1))
    dof = xp.where(expected.sum() > 0, 1 / xp.maximum((shares**2 * errors).sum(), 1e-300), 0)
    return value, dof


def estimate(noise: Noise, tally: TallyArrays, backend: Backend = JAX) -> Dispersion:
    """φ for policies and sets: as it is known, or else pooled from the scatter and a first guess.

    The guess is σ's prior or the family's least φ. Failing both it is the scatter between the
    arms, which errs on the high side and fades as the scatter within them shows.
    """
    if noise.known is not None:
        return Dispersion(noise.known)
    xp, family = backend[0], noise.family
    value, dof = scatter(noise, tally, backend)
    guess: Scalar
    weight: Scalar
    if noise.sigma_prior is not None:
        guess, weight = _as_observations(sigma_law(noise))
    elif family.least_dispersion:
        guess, weight = family.least_dispersion, xp.where(dof > 0, _DOF_OF_THE_LEAST, _SURE)
    else:
        overall = tally.sums.sum() / xp.maximum(tally.counts.sum(), 1)
        between = (tally.counts * (tally.means - overall) ** 2).sum()
        between = _beyond_rounding(between, tally.counts.sum(), overall)
        expected = xp.maximum((tally.counts > 0).sum() - 1, 1) * family.variance(backend, overall)
        guess, weight = between / xp.maximum(expected, 1e-300), 1 / (1 + dof)
    value = xp.maximum((dof * value + weight * guess) / (dof + weight), family.least_dispersion)
    return Dispersion(xp.where(value > 0, value, UNKNOWN), dof + weight)


def cautious(noise: Noise, tally: TallyArrays, backend: Backend = JAX) -> Dispersion:
    """φ for the verdict and the check: the largest of an arm's own, the pooled and the stated.

    Once the data show scatter, only their own degrees of freedom count.
    """
    xp, first = backend[0], estimate(noise, tally, backend)
    if noise.family.dispersion is not None:
        return first
    expected = _expected_squares(noise, tally, backend)
    by_arm = xp.where(expected > 0, tally.squares / xp.maximum(expected, 1e-300), 0)
    pooled, dof = scatter(noise, tally, backend)
    shown = xp.maximum(by_arm, pooled) * (1 if noise.known is None else noise.known)
    assumed = _SURE if first.dof is None else first.dof
    return Dispersion(xp.maximum(shown, first.value), xp.where(dof > 0, dof, assumed))


def excess_scatter(noise: Noise, tally: TallyArrays, backend: Backend = JAX) -> Array:
    """The rewards' variance over a stated σ² that they refute at the level of 1%; else 1."""
    xp = backend[0]
    if not noise.sigmas:
        return xp.ones(())
    ratio, dof = scatter(noise, tally, backend)
    by_luck = mean_square(xp.maximum(dof, 1) / (1 + KURTOSIS / 2), _Z_99, backend)
    return xp.where((dof > 0) & (ratio > SIGMA_TOLERANCE**2 * by_luck), ratio, 1.0)


def deviance_of(noise: Noise, tally: TallyArrays) -> Deviance:
    """The tally's deviance at the estimated φ."""
    return Deviance.of(noise.family, tally, *estimate(noise, tally))


@lru_cache(maxsize=64)
def _as_observations(law: Truncated) -> tuple[float, float]:
    """The σ² and degrees of freedom of imagined data that say as much as σ's prior does."""
    logs = 2 * np.log(law.quantiles((np.arange(999) + 0.5) / 999))
    spread = np.clip(logs.var(), 1e-8, special.polygamma(1, 0.5))
    half = optimize.brentq(lambda x: special.polygamma(1, x) - spread, 0.4, 1e9)
    return float(np.exp(np.median(logs))), 2 * half

"""The laws of the check's two statistics under a true model.

The deviance is χ², with the arms that have data less the rank of the fit as its degrees of
freedom. Bartlett's corrections allow for an estimated dispersion and for discrete rewards. Where
arms expect few events, the exact laws of their terms are convolved on a lattice by FFT. The
scatter is χ² too, with fewer degrees of freedom to allow for heavy tails.

Terms, counts and means are by arm. The exact laws are arrays of arms by outcomes.
"""

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit.calculus.arrays import Backend
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import KURTOSIS, SIGMA_TOLERANCE
from symbandit.problem.families.family import Family

_FEW_EVENTS = 15.0
_NEAR_CHI2 = 10.0
_OUTCOMES = 64
_LATTICE = 512
_LARGEST_TERM = 70.0


def chi2_tail(statistic: Array, dof: Array, backend: Backend = JAX) -> Array:
    """The chance that χ² is at least the statistic. With no degrees of freedom it is 0."""
    xp, special = backend
    tail = special.gammaincc(xp.maximum(dof, 1e-3) / 2, xp.maximum(statistic, 0) / 2)
    return xp.where(dof > 0, tail, statistic <= 0)


def scatter_tail(ratio: Array, dof: Array, backend: Backend = JAX) -> Array:
    """The chance that rewards show so many times the stated variance.

    The χ² law holds only for normal noise. This allows for tails as heavy as an exponential's,
    and lets pass a σ that is a tenth too small, which does no harm.
    """
    dof = dof / (1 + KURTOSIS / 2)
    return chi2_tail(dof * ratio / SIGMA_TOLERANCE**2, dof, backend)


def deviance_tail(
    deviance: Deviance, terms: Array, counts: Array, means: Array, rank: Array | int
) -> Array:
    """The chance of so large a sum of terms, if the means are true and `rank` parameters fit them.

    Each arm adds χ² with one degree of freedom, and each parameter takes one away.
    """
    dof = (counts > 0).sum() - rank
    if deviance.dof is not None:
        # Bartlett's map of an F statistic, for an estimated dispersion, onto the χ² law.
        total = jnp.maximum(terms.sum(), 1e-9)
        weight = jnp.maximum(deviance.dof + dof / 2 - 1, deviance.dof / 2)
        terms *= jnp.where(deviance.dof < 1e9, weight * jnp.log1p(total / deviance.dof) / total, 1)
    if deviance.family.is_discrete:
        return _discrete_tail(deviance.family, terms, counts, means, rank)
    return chi2_tail(terms.sum(), dof)


def _discrete_tail(
    family: Family, terms: Array, counts: Array, means: Array, rank: Array | int
) -> Array:
    """Where an arm expects few events χ² fails, so the exact laws of those arms are convolved.

    The others get Bartlett's correction. A parameter uses up an arm whose term is near χ²; if
    there is none, the test errs toward passing.
    """
    variances = counts * family.variance(JAX, means)
    is_used = (jnp.argsort(jnp.argsort(-variances)) < rank) & (variances > _NEAR_CHI2)
    is_left, is_few = (counts > 0) & ~is_used, variances < _FEW_EVENTS
    statistic = jnp.where(is_few, terms, terms / (1 + 1 / (6 * variances))).sum()

    n, p = counts[:, None], means[:, None]
    sums = jnp.maximum(jnp.round(n * p) - _OUTCOMES / 2, 0) + np.arange(_OUTCOMES)
    values = 2 * n * family.divergence(JAX, sums / n, p)
    chances = jnp.exp(family.log_saturated(JAX, n, sums, jnp.ones(())) - values / 2)
    is_real = (is_left & is_few)[:, None] & ~family.impossible(n, sums)
    chances, values = (
        jnp.where(is_real, x, 0) for x in (chances, jnp.minimum(values, _LARGEST_TERM))
    )
    masses, step = _sum_on_lattice(chances, values)
    # Two steps of room keep an outcome from being rounded to below itself.
    rest = statistic - step * (np.arange(_LATTICE) + 2 * is_real.any())
    return jnp.clip(masses @ chi2_tail(rest, (is_left & ~is_few).sum()), 0, 1)


def _sum_on_lattice(chances: Array, values: Array) -> tuple[Array, Array]:
    """The masses of a sum of independent terms, a row each, at multiples of the returned step.

    Each value is shared between its two neighbours on the lattice, which keeps its mean.
    """
    mean = (chances * values).sum(1)
    variance = (chances * values**2).sum(1) - mean**2
    step = (mean.sum() + 8 * jnp.sqrt(abs(variance.sum())) + _LARGEST_TERM + 1) / _LATTICE
    below, share = jnp.divmod(values / step, 1)
    rows, below = np.arange(len(values))[:, None], below.astype(int)
    masses = jnp.zeros((len(values), _LATTICE)).at[:, 0].set(1 - chances.sum(1))
    masses = masses.at[rows, below].add(chances * (1 - share))
    masses = masses.at[rows, below + 1].add(chances * share)
    return jnp.fft.irfft(jnp.fft.rfft(masses).prod(0)), step

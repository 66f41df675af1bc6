"""The law of the deviance under a true model, also where events are too few for χ²."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaincc, gammaln, xlog1py, xlogy

from symbandit.engine.backend import JAX, Array
from symbandit.problem.noise import divergence

_FEW_EVENTS = 15.0
_NEAR_CHI2 = 10.0
_OUTCOMES = 64
_LATTICE = 512
_LARGEST_TERM = 70.0


def chi2_tail(statistic: Array, dof: Array) -> Array:
    """The chance that χ² is at least the statistic. With no degrees of freedom it is 0."""
    tail = gammaincc(jnp.maximum(dof, 1e-3) / 2, jnp.maximum(statistic, 0) / 2)
    return jnp.where(dof > 0, tail, statistic <= 0)


def binomial_tail(terms: Array, counts: Array, means: Array, rank: Array) -> Array:
    """The chance of so large a deviance, if the fitted means are the true ones.

    An arm that expects many events adds χ² with one degree of freedom, after Bartlett's
    correction. The exact laws of the others are convolved on a lattice. Each fitted parameter
    uses up one arm whose term is near χ²; if there is none, the test errs toward passing.
    """
    variances = counts * means * (1 - means)
    is_used = (jnp.argsort(jnp.argsort(-variances)) < rank) & (variances > _NEAR_CHI2)
    is_left, is_few = (counts > 0) & ~is_used, variances < _FEW_EVENTS
    dof = (is_left & ~is_few).sum()
    statistic = jnp.where(is_few, terms, terms / (1 + 1 / (6 * variances))).sum()

    n, p = counts[:, None], means[:, None]
    first = jnp.clip(jnp.round(n * p) - _OUTCOMES / 2, 0, jnp.maximum(n + 1 - _OUTCOMES, 0))
    sums = first + np.arange(_OUTCOMES)
    ways = gammaln(n + 1) - gammaln(sums + 1) - gammaln(n - sums + 1)
    chances = jnp.exp(ways + xlogy(sums, p) + xlog1py(n - sums, -p))
    is_real = (is_left & is_few)[:, None] & (sums <= n)
    values = jnp.minimum(2 * n * divergence(JAX, sums / n, p, None), _LARGEST_TERM)
    chances, values = (jnp.where(is_real, x, 0) for x in (chances, values))
    masses, step = _sum_on_lattice(chances, values)
    # Two steps of room keep an outcome from being rounded to below itself.
    rest = statistic - step * (np.arange(_LATTICE) + 2 * is_real.any())
    return jnp.clip(masses @ chi2_tail(rest, dof), 0, 1)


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

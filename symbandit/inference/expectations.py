"""Posterior means and tail chances under the formulas, as a function of the tally alone.

    E[f] = Σ_i w_i L(θ_i) f(θ_i) / Σ_i w_i L(θ_i)

Safety rules rest on these, so they take no seed and no cache. A trial has few patients, and fixed
points of the prior, weighed by the likelihood, then serve. Once too few of those points carry
weight, the posterior's own method builds a grid for the tally.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array, refresh
from symbandit.data.arrays import TallyArrays
from symbandit.inference.deviance import Deviance
from symbandit.inference.factors import Prior
from symbandit.inference.methods import FINE, QUICK, Grid, Method, Rows
from symbandit.inference.model import Indices
from symbandit.inference.posterior import Posterior

_ONE, _SEVERAL, _JOINT = (2**12, 200), (2**15, 1000), (2**17, 4000)
"""The fixed points, and the least effective number that serves. A joint prior's are random."""
_MOST_MEANS = 2**22


class Expectations(NamedTuple):
    """By arm: the posterior means of its mean and its utility, and P(mean > limit)."""

    means: Array
    payoffs: Array
    above: Array


def _sizes(prior: Prior) -> tuple[int, int]:
    if len(prior.factors) < prior.size:
        return _JOINT
    return _ONE if prior.size == 1 else _SEVERAL


def _averaged(
    grid: Grid, deviance: Deviance, payoffs: Array, above: Array
) -> tuple[Expectations, Array]:
    """The expectations on a grid, and its effective size."""
    weights = jax.nn.softmax(grid.log_posterior(deviance)[0])
    values = (jnp.nan_to_num(x * 1.0).clip(-1e150, 1e150) for x in (grid.means, payoffs, above))
    return Expectations(*(x @ weights for x in values)), 1 / (weights @ weights)


def _of_part(method: Method, deviance: Deviance, limit: float) -> Expectations:
    def on_new_grid(_: object) -> Expectations:
        grid = method.build(deviance, keys.key(0), FINE if method.prior.size > 1 else QUICK)
        # The limit cuts some cells of a line. Their means are taken as straight from end to end.
        low, high = (method.values(corner)[0] - limit for corner in (grid.low, grid.high))
        is_cut = (low > 0) != (high > 0)
        above = jnp.where(is_cut, jnp.maximum(low, high) / jnp.abs(high - low), grid.means > limit)
        return _averaged(grid, deviance, method.values(grid.points())[1], jnp.nan_to_num(above))[0]

    if isinstance(method, Rows):
        return on_new_grid(None)
    count, least_effective = _sizes(method.prior)
    count = min(count, _MOST_MEANS >> len(deviance.weights).bit_length())
    theta = method.prior.evenly(count)
    means, payoffs = method.values(theta)
    fixed = Grid(theta, theta, means, np.zeros(count))
    expected, effective = _averaged(fixed, deviance, payoffs, means > limit)
    return refresh(~(effective >= least_effective), on_new_grid, expected)


def expectations(posterior: Posterior, tally: TallyArrays, limit: float) -> Expectations:
    """The expectations of all the arms, under a stated posterior."""
    deviance, methods = posterior.deviance(tally), posterior.methods

    def of_part(method: Method, at: Indices) -> Expectations:
        return _of_part(method, deviance.part(at.arms), limit)

    return Expectations(*map(methods.by_arm, zip(*methods.map(of_part), strict=True)))

"""Posterior means and tail chances under the formulas, as a function of the tally alone.

Safety rules rest on these, so they take no seed and no cache. A trial has few patients, and a fixed
table of prior points, weighed by the likelihood, then serves. Once too few of those points carry
weight, a grid is built for the tally.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array, refresh
from symbandit._jax.programs import constant, kept
from symbandit.data.arrays import TallyArrays
from symbandit.inference.approximation import Approximation, Grid, approximations
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import deviance_of
from symbandit.sets.engine import Engine

_ONE, _SEVERAL, _JOINT = (2**12, 200), (2**15, 1000), (2**17, 4000)
"""The table's size, and the least effective size that serves. A joint prior's points are random."""
_MOST_MEANS = 2**22


class Expectations(NamedTuple):
    """By arm: the posterior means of its mean and its utility, and P(mean > limit)."""

    means: Array
    payoffs: Array
    above: Array


def _sizes(part: Approximation) -> tuple[int, int]:
    if len(part.prior.factors) < len(part.params):
        return _JOINT
    return _ONE if len(part.params) == 1 else _SEVERAL


@kept
def prior_table(part: Approximation) -> tuple[Grid, np.ndarray]:
    """Points that stand for a part's prior, and the arms' utilities there."""
    if part.blank() is None:
        return part.first_grid, np.asarray(part.first.payoffs)
    count = min(_sizes(part)[0], _MOST_MEANS >> len(part.arms).bit_length())
    z = part.prior.evenly(count)
    means, payoffs = constant(lambda: part.part.values(part.prior.theta(z)))
    return Grid(z, z, means, np.zeros(count)), np.asarray(payoffs)


def _of(part: Approximation, deviance: Deviance, limit: float) -> Expectations:
    def averages(grid: Grid, payoffs: Array, above: Array) -> tuple[Expectations, Array]:
        weights = jax.nn.softmax(grid.log_weight)
        found = (jnp.nan_to_num(x * 1.0).clip(-1e150, 1e150) for x in (grid.means, payoffs, above))
        return Expectations(*(x @ weights for x in found)), 1 / (weights @ weights)

    def anew(_: Expectations, deviance: Deviance) -> Expectations:
        grid = part.build(deviance, keys.key(0), fine=len(part.params) > 1).weighed(deviance)
        # The limit cuts some cells of a line. Their means are taken as straight from end to end.
        low, high = (part.part.values(part.points(grid, end))[0] - limit for end in (0.0, 1.0))
        is_cut = (low > 0) != (high > 0)
        above = jnp.where(is_cut, jnp.maximum(low, high) / jnp.abs(high - low), grid.means > limit)
        return averages(grid, part.part.values(part.points(grid))[1], jnp.nan_to_num(above))[0]

    table, payoffs = prior_table(part)
    found, effective = averages(table.weighed(deviance), payoffs, table.means > limit)
    if part.blank() is None:
        return found
    return refresh(~(effective >= _sizes(part)[1]), anew, found, deviance)


def expectations(engine: Engine, tally: TallyArrays, limit: float) -> Expectations:
    """For all the arms."""
    deviance = deviance_of(engine.problem.noise, tally)
    found = [_of(part, deviance.part(part.arms), limit) for part in approximations(engine)]
    return Expectations(*map(engine.by_arm, zip(*found, strict=True)))

"""The posterior of arms that are tied only to their neighbours, by sums forward and backward.

Each arm's density is constant on the cells between some knots, which all arms share. A draw picks
the mean of one arm, the pivot, and goes outward from there: each next mean comes from its summed
density, cut to what its neighbour allows. Unimodal arms have their pivot at the mode. All sums are
logarithms, and are kept from both ends, so that data against the constraints lose no precision.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit._jax.programs import constant
from symbandit.inference.deviance import Deviance
from symbandit.inference.truncated import Truncated
from symbandit.problem.orders import Differences, extent

_NONE = -1e200
"""The logarithm of no mass. Unlike -inf, it can be subtracted from itself."""
_LEFT, _RIGHT, _PIVOT = range(3)


class Sums(NamedTuple):
    """The cumulated log masses from which the arms' means are drawn.

    Attributes:
        knots: The edges of the cells, which all arms share.
        below: By component of the likelihood, role of the arm, arm, end to count from and knot.
        pivots: The log weights by component and pivot, which add up to the evidence.
    """

    knots: Array
    below: Array
    pivots: Array


def _position(rising: Array, x: Array) -> tuple[Array, Array, Array]:
    """The number of the step that holds x, and the step's two ends."""
    i = jnp.clip(
        jnp.searchsorted(rising, x, side="right", method="scan_unrolled") - 1, 0, len(rising) - 2
    )
    return i, rising[i], rising[i + 1]


def _place(knots: Array, x: Array) -> Array:
    """The position of x, counted in cells from the first knot."""
    i, low, high = _position(knots, x)
    return i + jnp.clip(jnp.where(high > low, (x - low) / (high - low), 1), 0, 1)


def _upto(sums: Array, place: Array) -> Array:
    """The log mass up to a place, which may lie within a cell."""
    i = jnp.minimum(place.astype(int), len(sums) - 2)
    return jnp.logaddexp(sums[i] + jnp.log1p(i - place), sums[i + 1] + jnp.log(place - i))


def _cumulated(masses: Array) -> Array:
    """The log mass up to each knot, counted from the first knot and from the last."""
    both = jnp.stack([masses, masses[..., ::-1]], axis=-2)
    padded = jnp.concatenate([jnp.full((*both.shape[:-1], 1), _NONE), jnp.maximum(both, _NONE)], -1)
    return jax.lax.cumlogsumexp(padded, padded.ndim - 1)


def _between(sums: Array, start: Array, stop: Array) -> Array:
    """The log mass between places, counted from the end that is nearer."""
    cells = sums.shape[-1] - 1
    first, last = _upto(sums[0], start), _upto(sums[0], stop)
    is_high = first > sums[0, -1] - np.log(2)
    first = jnp.where(is_high, _upto(sums[1], cells - stop), first)
    last = jnp.where(is_high, _upto(sums[1], cells - start), last)
    return jnp.maximum(last + jnp.log(-jnp.expm1(jnp.minimum(first - last, 0))), _NONE)


def _drawn(sums: Array, knots: Array, low: Array, high: Array, u: Array) -> Array:
    """The point at the share u of the mass from `low` to `high`."""
    cells, start, stop = len(knots) - 1, _place(knots, low), _place(knots, high)
    is_high = _upto(sums[0], start) > sums[0, -1] - np.log(2)
    from_nearer_end = sums[is_high.astype(int)]
    ends = jnp.where(is_high, cells - jnp.stack([stop, start]), jnp.stack([start, stop]))
    level = jax.nn.logsumexp(_upto(from_nearer_end, ends) + jnp.log(jnp.stack([1 - u, u])))
    i, before, after = _position(from_nearer_end, level)
    share = jnp.clip(jnp.nan_to_num(1 - jnp.expm1(level - after) / jnp.expm1(before - after)), 0, 1)
    i, share = jnp.where(is_high, cells - 1 - i, i), jnp.where(is_high, 1 - share, share)
    return jnp.clip(knots[i] + share * (knots[i + 1] - knots[i]), low, high)


class ChainLaw:
    """The prior `laws` of the parameters, truncated to a chain of constraints."""

    def __init__(self, form: Differences, laws: Sequence[Truncated]) -> None:
        assert form.chain is not None
        self._form, (self._order, steps) = form, form.chain
        arm_laws = [laws[i] for i in form.params[self._order]]
        self._laws = [*dict.fromkeys(arm_laws)]
        self._kinds, size = np.array([*map(self._laws.index, arm_laws)]), len(arm_laws)
        lowest, highest = map(np.asarray, extent(np, form.reach, form.low, form.high))
        self._low, self._high = lowest.min(0)[self._order], highest.max(0)[self._order]
        # By role and arm: its least and most rise over its neighbour toward the pivot.
        self._rises = np.tile([-np.inf, 0.0 if steps is None else np.inf], (3, size, 1))
        self._rises[_PIVOT] = -np.inf, np.inf
        self._is_pivot = np.arange(size) >= (0 if steps is None else size - 1)
        if steps is not None:
            self._rises[_LEFT, :-1] = -steps[::-1].T

    def _prior_knots(self, count: int) -> np.ndarray:
        shares = np.r_[
            np.linspace(0, 1, count // len(self._laws) + 3)[1:-1], 1e-9, 1e-5, 1e-3, 1e-2
        ]
        quantiles = [law.quantiles(np.r_[shares, 1 - shares[-4:]]) for law in self._laws]
        ends = np.r_[self._low, self._high]
        return np.unique(np.concatenate([*quantiles, ends[np.isfinite(ends)]]))

    def _sums(self, knots: Array, weights: Array, fits: Array) -> Sums:
        """The sums, given the components' log `weights` and their `fits` by arm and cell."""
        middles = (knots[:-1] + knots[1:]) / 2
        masses = jnp.stack([law.log_mass(knots[:-1], knots[1:]) for law in self._laws])[self._kinds]
        is_in = (self._low[:, None] <= middles) & (middles <= self._high[:, None])
        masses = jnp.where(is_in & (masses > _NONE), masses, _NONE)
        places = _place(knots, middles + self._rises[:2, ..., None])

        def onward(inflow: Array, arm: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            arm_masses, allowed_places = arm
            sums = _cumulated(arm_masses + inflow)
            return _between(sums, *allowed_places), (sums, inflow)

        def component(log_masses: Array) -> Array:
            start: Array = jnp.zeros(len(middles))
            left, from_left = jax.lax.scan(onward, start, (log_masses, places[_LEFT]))[1]
            right, from_right = left, 0 * from_left
            if self._is_pivot[0]:
                right, from_right = jax.lax.scan(
                    onward, start, (log_masses, places[_RIGHT]), reverse=True
                )[1]
            return jnp.stack([left, right, _cumulated(log_masses + from_left + from_right)])

        below = jax.vmap(component)(masses + jnp.maximum(fits, _NONE))
        pivots = jnp.where(self._is_pivot, weights[:, None] + below[:, _PIVOT, :, 0, -1], -jnp.inf)
        return Sums(knots, below, pivots)

    @cached_property
    def prior(self) -> Sums:
        """The sums of the prior, before any data."""
        knots = self._prior_knots(max(512, 16 * len(self._order)))
        return constant(lambda: self._sums(jnp.asarray(knots), np.zeros(1), np.zeros((1, 1, 1))))

    @property
    def log_total(self) -> float:
        """The log of the share of the laws' mass that meets the constraints."""
        return float(np.logaddexp.reduce(self.prior.pivots, axis=None))

    def posterior(self, deviance: Deviance, rng: Array, passes: int, fineness: int = 1) -> Sums:
        """The sums of the posterior.

        The knots lie around each arm's observed mean; in later passes, around its draws.
        """
        size, family = len(self._order), deviance.family
        fixed = self._prior_knots(max(32, 2 * size) * fineness)
        steps = np.linspace(-4, 4, 8 * fineness + 1)[:, None]
        budget = steps**2 / 2 / jnp.maximum(deviance.weights, 1e-300)
        near = jnp.where(steps < 0, *family.interval(JAX, deviance.observed, budget))
        for i in range(passes):
            knots = jnp.sort(
                jnp.r_[fixed, jnp.clip(jnp.nan_to_num(near), fixed[0], fixed[-1]).ravel()]
            )
            middles = (knots[:-1] + knots[1:]) / 2
            weights, latent = deviance.components()
            fits = deviance.factors(deviance.terms(middles[None]), latent[:, None, None])
            sums = self._sums(knots, weights - self.log_total, fits[:, self._order])
            if i + 1 < passes:
                draws = self.sample(sums, jax.random.fold_in(rng, 2**31 + i), 64)
                near = draws.mean(1) + 1.2 * steps * draws.std(1)
        return sums

    def draw(self, sums: Sums, rng: Array) -> Array:
        """Draw the parameters once, from the pivot outward."""
        knots, below, pivots = map(jnp.asarray, sums)
        size, u = len(self._order), jax.random.uniform(rng, (len(self._order) + 1,))
        chances = jax.nn.softmax(pivots.ravel()).cumsum()
        component, pivot = jnp.divmod((chances[:-1] <= u[-1] * chances[-1]).sum(), size)

        def place(means: jax.Array, i: Array) -> tuple[jax.Array, None]:
            role = jnp.where(i == 0, _PIVOT, jnp.where(i <= pivot, _LEFT, _RIGHT))
            arm = jnp.where(i <= pivot, pivot - i, i)
            low, high = (
                means[arm + jnp.where(i <= pivot, 1, -1)] + jnp.asarray(self._rises)[role, arm]
            )
            return means.at[arm].set(
                _drawn(below[component, role, arm], knots, low, high, u[i])
            ), None

        means, _ = jax.lax.scan(place, jnp.zeros(size), np.arange(size))
        return means[np.argsort(self._form.params[self._order])]

    def sample(self, sums: Sums, rng: Array, count: int) -> Array:
        """Draw the parameters `count` times, a column each."""
        return jax.lax.map(
            lambda key: self.draw(sums, key),
            jax.random.split(rng, count),
            batch_size=min(count, 256),
        ).T

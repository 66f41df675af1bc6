"""An adaptive partition of Θ, with sound bounds on one run's deviance over each cell.

It serves the likelihood sets, stopping, and the policies that look for the nearest rival. The
partition is rebuilt only now and then, but the bounds always use the current tally.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.cache import Cache
from symbandit._jax.programs import constant, kept
from symbandit.analysis.enclosure import Enclosure
from symbandit.data.arrays import TallyArrays
from symbandit.inference.deviance import HUGE, Deviance
from symbandit.inference.dispersion import deviance_of
from symbandit.inference.prior import prior_of
from symbandit.inference.refinement import Divisible, refine
from symbandit.sets.best_fit import coarse_cover
from symbandit.sets.bounds import Bounds
from symbandit.sets.engine import Engine
from symbandit.sets.polytopes import Polytopes
from symbandit.sets.table import LoweredTable

_REACH = 60.0
"""Cells whose deviance is this far above the evidence are not worth refining."""

Partitions = tuple[Cache | None, ...]
"""One run's state: an entry for each part, which is None for a table."""


class Cells(NamedTuple):
    """One part's cells and their log prior masses."""

    cells: Enclosure
    log_mass: Array


class Partition:
    """Of one part. Without `uses_prior` every cell has the mass 1."""

    def __init__(self, engine: Engine, g: int, uses_prior: bool) -> None:
        self._engine, self._arms = engine, engine.arms[g]
        self._part, stated = engine.parts[g], engine.problem.parts[g]
        self._prior = prior_of(engine.problem, stated.params) if uses_prior else None
        first = (
            self._part.cover(self._prior.knots(24))
            if self._prior
            else coarse_cover(self._part, stated)
        )
        self._first = Cells(first, constant(lambda: self._mass(first)))
        self._is_fixed = isinstance(self._part, LoweredTable)

    def _mass(self, cells: Enclosure) -> Array:
        return (
            self._prior.log_mass(cells.low, cells.high)
            if self._prior
            else jnp.zeros(len(cells.axis))
        )

    def _own(self, tally: TallyArrays) -> Deviance:
        return deviance_of(self._engine.problem.noise, tally).part(self._arms)

    def _build(
        self, deviance: Deviance, fine: bool = False, available: Array | None = None
    ) -> Cells:
        """Cells that are finest where the evidence lies and where each arm nearly wins."""

        def measure(cells: Enclosure) -> Array:
            cells = cells.among(jnp, available)
            return jnp.vstack(
                [cells.possible, deviance.least(cells), deviance.most(cells), self._mass(cells)]
            )

        def urgency(measures: Array, _: Array) -> Array:
            possible, (least, most, mass) = measures[:-3] == 1, measures[-3:]
            upper, lower = (
                jnp.where(jnp.isnan(mass), -jnp.inf, mass - x / 2) for x in (least, most)
            )
            nearest = jnp.where(possible, least, HUGE).min(1, keepdims=True)
            behind = jnp.minimum(
                jnp.where(possible, least - nearest, HUGE).min(0), 2 * (upper.max() - upper)
            )
            doubt = jnp.minimum(most - least, 50) + (possible.sum(0) > 1) + 1e-3
            is_near = least < _REACH - 2 * jax.nn.logsumexp(lower)
            return jnp.where(is_near, jnp.log(doubt) - 0.12 * behind, -jnp.inf)

        sizes = ((20, 6), (100, 32)) if len(self._first.cells.low) == 1 else ((28, 24), (160, 256))
        assert isinstance(self._part, Divisible)
        cells, is_real = refine(
            self._part, self._first.cells, deviance.importance, measure, urgency, sizes[fine]
        )
        return Cells(cells, jnp.where(is_real, self._mass(cells), -jnp.inf))

    def init(self) -> Cache | None:
        """The state before any data."""
        if self._is_fixed:
            return None
        arms = self._engine.n_arms
        shapes = jax.eval_shape(
            lambda tally: self._build(self._own(tally)), TallyArrays.empty(arms)
        )
        return Cache.blank(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes), arms)

    def _bounds(self, found: Cells, deviance: Deviance) -> Bounds:
        cells, deviance = jax.tree.map(jnp.asarray, found.cells), deviance.part(self._arms)
        evidence = jax.nn.logsumexp(found.log_mass - deviance.most(cells) / 2)
        is_outside = jnp.isnan(cells.mean_low).any(0)  # of the constraints
        return Bounds(cells, deviance, jnp.where(is_outside, HUGE, deviance.least(cells)), evidence)

    def current(
        self, cache: Cache | None, tally: TallyArrays, deviance: Deviance
    ) -> tuple[Bounds, Cache | None]:
        """The bounds now, and the state for the next round."""
        if cache is None:
            return self._bounds(self._first, deviance), None
        cache = cache.current(
            tally,
            self._own(tally).outdates(self._own(cache.tally), 1.7),
            lambda _, tally, __: self._build(self._own(tally)),
        )
        return self._bounds(cache.value, deviance), cache

    def thorough(self, deviance: Deviance, available: Array | None) -> Bounds:
        """The bounds on many more cells, for a single look."""
        if self._is_fixed:
            return self._bounds(self._first, deviance)
        own = None if available is None else available[self._arms]
        return self._bounds(self._build(deviance.part(self._arms), True, own), deviance)


@kept
def _partitions(engine: Engine, uses_prior: bool) -> list[Partition | Polytopes]:
    if (found := Polytopes.of(engine, uses_prior)) is not None:
        return [found]
    return [Partition(engine, g, uses_prior) for g in range(len(engine.parts))]


def blank(engine: Engine, uses_prior: bool = True) -> Partitions:
    """The state of all parts before any data."""
    return tuple(partition.init() for partition in _partitions(engine, uses_prior))


def current(
    engine: Engine,
    state: Partitions,
    tally: TallyArrays,
    deviance: Deviance,
    uses_prior: bool = True,
) -> tuple[tuple[Bounds, ...], Partitions]:
    """Every part's bounds on the tally's `deviance`, and the state for the next round."""
    pairs = zip(_partitions(engine, uses_prior), state, strict=True)
    bounds, state = zip(*(own.current(cache, tally, deviance) for own, cache in pairs), strict=True)
    return bounds, state


def thorough(engine: Engine, deviance: Deviance, available: Array | None) -> tuple[Bounds, ...]:
    """Every part's bounds from a fine partition, for a single look."""
    return tuple(own.thorough(deviance, available) for own in _partitions(engine, True))

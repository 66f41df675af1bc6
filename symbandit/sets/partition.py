"""An adaptive partition of Θ, with sound bounds on one run's deviance over each cell.

    least(cell) ≤ D(θ) for every θ in the cell,   evidence ≥ Σ mass(cell) × exp(−most(cell) / 2)

It serves the likelihood sets, stopping, and the policies that look for the nearest alternative.
The partition is rebuilt only now and then, but the bounds always use the current tally.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.cache import Cache
from symbandit._jax.forms import Numeric
from symbandit._jax.programs import cached
from symbandit.analysis.enclosure import Enclosure
from symbandit.data.arrays import TallyArrays
from symbandit.inference.deviance import HUGE, Deviance
from symbandit.inference.dispersion import deviance_of
from symbandit.inference.factors import log_masses
from symbandit.inference.prior import prior_of
from symbandit.inference.refinement import refine
from symbandit.problem.parts import Line, Ordered, Part, Table
from symbandit.problem.problem import Problem
from symbandit.sets.covers import TableCover, cover_of, first_cells
from symbandit.sets.deviance_bounds import Bounds
from symbandit.sets.polytopes import Polytopes

_REACH = 60.0
"""Cells whose deviance is this far above the evidence are not worth refining."""

_STEPS = {1: ((20, 6), (100, 32)), 2: ((28, 24), (96, 64)), 3: ((28, 24), (160, 256))}
"""By the number of parameters, the steps and the cells halved in each: in a run, and for a look."""

PartitionState = tuple[Cache | None, ...]
"""One run's state: an entry for each part, which is None for a table."""


class Weighed(NamedTuple):
    """One part's cells and their log prior masses."""

    cells: Enclosure
    log_mass: Array


class Partition(Numeric):
    """The partition of one part. Without `uses_prior` every cell has the mass 1."""

    numeric = "_cover", "_first"

    def __init__(self, problem: Problem, part: Part, uses_prior: bool) -> None:
        self._noise, self._arms, self._cover = problem.noise, np.array(part.arms), cover_of(part)
        self._prior = prior = prior_of(problem, part.params) if uses_prior else None
        first = first_cells(part, prior.knots(24) if prior else None)
        log_mass = log_masses(prior, first.low, first.high) if prior else 0.0 * first.axis
        self._first = Weighed(first, log_mass)

    def _mass(self, cells: Enclosure) -> Array:
        if self._prior is None:
            return jnp.zeros(len(cells.axis))
        return self._prior.log_mass(cells.low, cells.high)

    def _deviance(self, tally: TallyArrays) -> Deviance:
        return deviance_of(self._noise, tally).part(self._arms)

    def _build(
        self, deviance: Deviance, fine: bool = False, available: Array | None = None
    ) -> Weighed:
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

        if isinstance(self._cover, TableCover):
            return self._first
        first = self._first.cells
        steps = _STEPS[min(len(first.low), max(_STEPS))]
        cells, is_real = refine(
            self._cover, first, deviance.importance, measure, urgency, steps[fine]
        )
        return Weighed(cells, jnp.where(is_real, self._mass(cells), -jnp.inf))

    def init(self, arms: int) -> Cache | None:
        """The state before any data."""
        if isinstance(self._cover, TableCover):
            return None
        shapes = jax.eval_shape(lambda x: self._build(self._deviance(x)), TallyArrays.empty(arms))
        return Cache.blank(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes), arms)

    def _bounds(self, weighed: Weighed, deviance: Deviance) -> Bounds:
        cells, deviance = jax.tree.map(jnp.asarray, weighed.cells), deviance.part(self._arms)
        evidence = jax.nn.logsumexp(weighed.log_mass - deviance.most(cells) / 2)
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
            self._deviance(tally).outdates(self._deviance(cache.tally), 1.7),
            lambda _, tally, __: self._build(self._deviance(tally)),
        )
        return self._bounds(cache.value, deviance), cache

    def thorough(self, deviance: Deviance, available: Array | None) -> Bounds:
        """The bounds on many more cells, for a single look."""
        in_part = None if available is None else available[self._arms]
        return self._bounds(self._build(deviance.part(self._arms), True, in_part), deviance)


class Partitions(Numeric):
    """The partitions of all the parts of a problem.

    Attributes:
        arms: Each part's arms.
        is_exact: For each part, whether an arm that may be best in a cell is best in all of it.
    """

    numeric = ("_parts",)

    def __init__(self, problem: Problem, uses_prior: bool) -> None:
        polytopes = Polytopes.of(problem, uses_prior)
        self._parts: list[Partition | Polytopes] = (
            [polytopes] if polytopes else [Partition(problem, x, uses_prior) for x in problem.parts]
        )
        self.arms = [np.array(part.arms) for part in problem.parts]
        self.is_exact = [isinstance(part, Line | Table | Ordered) for part in problem.parts]

    def init(self) -> PartitionState:
        """The state before any data."""
        return tuple(part.init(sum(map(len, self.arms))) for part in self._parts)

    def current(
        self, state: PartitionState, tally: TallyArrays, deviance: Deviance
    ) -> tuple[tuple[Bounds, ...], PartitionState]:
        """Every part's bounds on the tally's `deviance`, and the state for the next round."""
        by_part = (x.current(state[i], tally, deviance) for i, x in enumerate(self._parts))
        bounds, state = zip(*by_part, strict=True)
        return bounds, state

    def thorough(self, deviance: Deviance, available: Array | None) -> tuple[Bounds, ...]:
        """Every part's bounds from a fine partition, for a single look."""
        return tuple(part.thorough(deviance, available) for part in self._parts)


_partitions = cached(Partitions)


def partitions_of(problem: Problem, uses_prior: bool = True) -> Partitions:
    """The partitions of a problem."""
    return _partitions(problem, uses_prior)

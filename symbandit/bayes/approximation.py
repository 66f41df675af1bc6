"""One run's posterior over one part, kept so that a draw each round is cheap.

It is approximated on a grid of weighted cells or particles. The weights follow the tally exactly
in every round; the grid is rebuilt whenever the posterior may have moved or narrowed.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.bayes import smc
from symbandit.bayes.dispersion import deviance_of
from symbandit.bayes.prior import prior_of
from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import Array, constant
from symbandit.engine.cache import Cache
from symbandit.engine.cover import refine
from symbandit.engine.deviance import Deviance
from symbandit.engine.engine import Engine
from symbandit.engine.line import LoweredLine
from symbandit.engine.table import LoweredTable
from symbandit.exact.enclosure import Enclosure


class Grid(NamedTuple):
    """Cells or particles, on the last axis, with their means and log weights."""

    low: Array
    high: Array
    means: Array
    log_weight: Array

    def weighed(self, deviance: Deviance) -> "Grid":
        """With the posterior's log weights."""
        return self._replace(
            log_weight=self.log_weight + deviance.log_likelihood(deviance(self.means))
        )


def pick(log_weights: Array, u: Array) -> Array:
    """The index at the share `u` of the weights. Two short sums are faster than one long one."""
    side = int(np.ceil(len(log_weights) ** 0.5))
    weights = jnp.exp((log_weights - log_weights.max()).astype(jnp.float32))
    rows = jnp.pad(weights, (0, side**2 - len(weights))).reshape(side, side)
    upto = np.tri(side, dtype=bool)

    def find(weights: Array, u: Array) -> tuple[Array, Array]:
        sums = jnp.where(upto, weights.astype(float), 0).sum(1)
        i = (sums <= u * sums[-1]).sum()
        rest = (sums[i] - u * sums[-1]) / weights[i]
        return i, jnp.clip(1 - rest, 0, 1 - 1e-15)

    row, u = find(rows.sum(1), u)
    return row * side + find(rows[row], u)[0]


class Approximation:
    """Of a finite part, whose grid is the rows of its table. Deviances are of the part's arms."""

    def __init__(self, engine: Engine, g: int) -> None:
        self.engine, self.arms, self.params = engine, engine.arms[g], engine.params[g]
        self.part = engine.parts[g]
        self.prior = prior_of(engine.problem, engine.problem.parts[g].params)
        self.first = self.part.cover(self.prior.knots(32))
        self.first_grid = constant(lambda: self._grid(self.first))

    def _grid(self, cells: Enclosure, is_real: Array | bool = True) -> Grid:
        mass = jnp.where(is_real, self.prior.log_mass(cells.low, cells.high), -jnp.inf)
        is_finite = jnp.isfinite(cells.high - cells.low)
        low, high = (jnp.where(is_finite, end, cells.centre) for end in (cells.low, cells.high))
        return Grid(low, high, cells.means, mass)

    def _means(self, z: Array) -> Array:
        return self.part.values(self.prior.theta(z))[0]

    def fit_of(self, deviance: Deviance) -> smc.LogDensity:
        """The log likelihood of one point's coordinates."""
        return lambda z: deviance.log_likelihood(deviance(self._means(z[:, None])))[0]

    def build(self, deviance: Deviance, rng: Array, fine: bool = False) -> Grid:
        """A grid for this deviance; a much larger one if `fine`."""
        return self.first_grid

    def init(self) -> Cache | None:
        """The state before any data."""
        return None

    def current(
        self, cache: Cache | None, tally: TallyArrays, beta: float, rng: Array
    ) -> tuple[Grid, Deviance, Cache | None]:
        """The grid with its posterior weights, the deviance, and the state for the next round."""

        def own(tally: TallyArrays) -> Deviance:
            return deviance_of(self.engine.problem.noise, tally, beta).part(self.arms)

        if cache is not None:
            cache = cache.current(
                tally,
                own(tally).outdates(own(cache.tally), 2),
                lambda _, tally, rng: self.build(own(tally), rng),
                rng,
            )
        deviance = own(tally)
        return (
            (self.first_grid if cache is None else cache.value).weighed(deviance),
            deviance,
            cache,
        )

    def draw(self, grid: Grid, deviance: Deviance, rng: Array) -> Array:
        """The part's parameters, drawn from a weighed grid."""
        u = jax.random.uniform(rng, (2,))
        i = pick(grid.log_weight, u[0])
        low, high = jnp.asarray(grid.low)[:, i], jnp.asarray(grid.high)[:, i]
        return low + u[1] * (high - low)

    def points(self, grid: Grid) -> Array:
        """The parameters at each cell or particle."""
        return (grid.low + grid.high) / 2

    def _blank(self, count: int) -> Cache:
        corners = np.zeros((len(self.params), count))
        grid = Grid(corners, corners, np.zeros((len(self.arms), count)), np.zeros(count))
        return Cache.blank(grid, self.engine.n_arms)


class _OnLine(Approximation):
    """Cells of the atlas, halved where bounds say that the mass may be: no mode can hide."""

    part: LoweredLine

    def _size(self, fine: bool) -> tuple[int, int]:
        width = int(np.clip(len(self.part.spans) // 4, 5, 24))
        return (120, 30) if fine else (20, width)

    def init(self) -> Cache:
        return self._blank(len(self.first.axis) + int(np.prod(self._size(False))))

    def build(self, deviance: Deviance, rng: Array, fine: bool = False) -> Grid:
        def measure(cells: Enclosure) -> Array:
            bounds = jnp.stack([deviance.least(cells), deviance.most(cells)])
            return self.prior.log_mass(cells.low, cells.high) + deviance.log_likelihood(bounds)

        def urgency(measures: Array, _: Array) -> Array:
            upper, lower = jnp.where(jnp.isnan(measures), -jnp.inf, measures)
            doubt = jnp.minimum(upper - lower, 4)
            score = upper - jax.nn.logsumexp(lower) + 2 * jnp.log(doubt + 0.1)
            return jnp.where(
                score > (-30 if fine else -6), upper + 2 * jnp.log(doubt + 0.1), -jnp.inf
            )

        return self._grid(
            *refine(self.part, self.first, deviance.importance, measure, urgency, self._size(fine))
        )


class _OnBoxes(Approximation):
    """Particles from tempered SMC. A draw takes a few Metropolis steps from one of them."""

    _PARTICLES = 256
    _MOVES = 4

    def init(self) -> Cache:
        return self._blank(self._PARTICLES)

    def build(self, deviance: Deviance, rng: Array, fine: bool = False) -> Grid:
        moves = 4 + 2 * len(self.params)
        z = smc.temper(rng, self.prior, self.fit_of(deviance), self._PARTICLES, moves).T
        means = self._means(z)
        return Grid(z, z, means, -deviance.log_likelihood(deviance(means)))

    def draw(self, grid: Grid, deviance: Deviance, rng: Array) -> Array:
        from blackjax.mcmc import random_walk

        def log_density(z: Array) -> Array:
            return self.prior.log_prob(z) + self.fit_of(deviance)(z)

        def move(i: Array, state: Any) -> Any:
            return smc.move(jax.random.fold_in(rng, i), state, log_density, grid.low.T)[0]

        start = random_walk.init(super().draw(grid, deviance, rng), log_density)
        return self.prior.theta(jax.lax.fori_loop(0, self._MOVES, move, start).position)

    def points(self, grid: Grid) -> Array:
        return self.prior.theta(grid.low)


@lru_cache(maxsize=64)
def approximations(engine: Engine) -> list[Approximation]:
    """One for each part of the problem."""
    kinds = {LoweredTable: Approximation, LoweredLine: _OnLine}
    return [kinds.get(type(part), _OnBoxes)(engine, g) for g, part in enumerate(engine.parts)]

"""One run's posterior over one part, kept so that a draw each round is cheap.

It is approximated on a grid of weighted cells or particles. The weights follow the tally exactly
in every round; the grid is rebuilt whenever the posterior may have moved or narrowed.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array, Scalar
from symbandit._jax.cache import Cache
from symbandit._jax.programs import constant, kept
from symbandit.analysis.enclosure import Enclosure
from symbandit.data.arrays import TallyArrays
from symbandit.inference import smc
from symbandit.inference.chain import ChainLaw, Sums
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import deviance_of
from symbandit.inference.prior import prior_of, rival_weights
from symbandit.inference.refinement import refine
from symbandit.inference.values import saturation_depth
from symbandit.problem.parts import Part, Rivals
from symbandit.sets.engine import Engine
from symbandit.sets.line import LoweredLine
from symbandit.sets.rivals import LoweredRivals
from symbandit.sets.table import LoweredTable
from symbandit.sets.utility_bounds import Lowered

_NO_MASS, _IN_DOUBT = 40, 0.5
"""Differences of log mass: by which a cell is negligible, and by which bounds are too far apart."""


class Grid(NamedTuple):
    """Cells or particles, on the last axis, with their means and log weights.

    Once they are `weighed`, the weights add up to the evidence.
    """

    low: Array
    high: Array
    means: Array
    log_weight: Array

    def at(self, index: Array | slice) -> "Grid":
        """One or some of them."""
        return Grid(*(jnp.asarray(x)[..., index] for x in self))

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

    def __init__(self, engine: Engine, part: Lowered, stated: Part) -> None:
        self.engine, self.part, self.kept = engine, part, engine.kept
        self.arms, self.params = np.array(stated.arms), np.array(stated.params)
        self.prior, self._stated_part = prior_of(engine.problem, stated.params), stated

    @cached_property
    def first(self) -> Enclosure:
        """The cells before any refinement."""
        with jax.core.eval_context():
            return self.part.cover(self.prior.knots(32))

    @cached_property
    def first_grid(self) -> Grid:
        """Those cells with their prior masses."""
        first = self.first
        return constant(lambda: self._grid(first))

    def _grid(self, cells: Enclosure, is_real: Array | bool = True) -> Grid:
        mass = jnp.where(is_real, self.prior.log_mass(cells.low, cells.high), -jnp.inf)
        is_finite = jnp.isfinite(cells.high - cells.low)
        low, high = (jnp.where(is_finite, end, cells.centre) for end in (cells.low, cells.high))
        return Grid(low, high, cells.means, mass)

    def _means(self, z: Array) -> Array:
        return self.part.values(self.prior.theta(z))[0]

    def fit_of(self, deviance: Deviance) -> smc.LogLikelihood:
        """The log likelihood of coordinates."""
        depth = saturation_depth(self._stated_part)

        def fit(z: Array, share: Scalar) -> Array:
            tempered = deviance.tempered(share)(self._means(z), depth(self.prior.theta(z)))
            return deviance.log_likelihood(tempered)

        return fit

    def build(self, deviance: Deviance, rng: Array, fine: bool = False) -> Grid:
        """A grid for this deviance; a much larger one if `fine`."""
        return self.first_grid

    def blank(self) -> Grid | None:
        """A grid of the shape that `build` gives; None if that is always the first."""
        return None

    def init(self) -> Cache | None:
        """The state before any data."""
        return (grid := self.blank()) and Cache.blank(grid, self.engine.n_arms)

    def current(
        self, cache: Cache | None, tally: TallyArrays, beta: float, rng: Array
    ) -> tuple[Grid, Deviance, Cache | None]:
        """The grid with its posterior weights, the deviance, and the state for the next round."""

        deviance, cache = self._kept(cache, tally, beta, rng, self.build, 2)
        return (
            (self.first_grid if cache is None else cache.value).weighed(deviance),
            deviance,
            cache,
        )

    def _kept(
        self,
        cache: Cache | None,
        tally: TallyArrays,
        beta: float,
        rng: Array,
        build: Callable[[Deviance, Array], Any],
        growth: float,
    ) -> tuple[Deviance, Cache | None]:
        def own(tally: TallyArrays) -> Deviance:
            return deviance_of(self.engine.problem.noise, tally, beta).part(self.arms)

        if cache is not None:
            is_old = own(tally).outdates(own(cache.tally), growth)
            cache = cache.current(tally, is_old, lambda _, x, rng: build(own(x), rng), rng)
        return own(tally), cache

    def as_grid(self, found: Grid, deviance: Deviance) -> Grid:
        """What `current` gave, as weighted points."""
        return found

    def draw(self, grid: Grid, deviance: Deviance, rng: Array) -> Array:
        """The part's parameters, drawn from a weighed grid."""
        u = jax.random.uniform(rng, (2,))
        return self.points(grid.at(pick(grid.log_weight, u[0])), u[1])

    def points(self, grid: Grid, share: Scalar = 0.5) -> Array:
        """The parameters at each particle, or at a share of the way across each cell."""
        return grid.low + share * (grid.high - grid.low)

    def _blank(self, count: int) -> Grid:
        corners = np.zeros((len(self.params), count))
        return Grid(corners, corners, np.zeros((len(self.arms), count)), np.zeros(count))


class _OnLine(Approximation):
    """Cells of the atlas, halved where bounds say that the mass may be: no mode can hide."""

    part: LoweredLine

    def _size(self, fine: bool) -> tuple[int, int]:
        width = int(np.clip(len(self.part.spans) // 4, 5, 24))
        return (120, 30) if fine else (20, width)

    def blank(self) -> Grid:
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

        def dispensable(measures: Array) -> Array:
            """The cells that surely have no mass, while that of the others is still in doubt."""
            upper, lower = jnp.where(jnp.isnan(measures), -jnp.inf, measures)
            least = jax.nn.logsumexp(lower)
            return (upper < least - _NO_MASS) & (jax.nn.logsumexp(upper) > least + _IN_DOUBT)

        args = self.part, self.first, deviance.importance, measure, urgency, self._size(fine)
        return self._grid(*refine(*args, dispensable))


class _OnBoxes(Approximation):
    """Particles from tempered SMC. A draw takes a few Metropolis steps from one of them."""

    _PARTICLES = 256
    _MOVES = 4

    def blank(self) -> Grid:
        return self._blank(self._PARTICLES)

    def build(self, deviance: Deviance, rng: Array, fine: bool = False) -> Grid:
        moves, count = (
            (4 + 2 * len(self.params)) * (1 + fine),
            self._PARTICLES * (16 if fine else 1),
        )
        (z, fit), evidence = smc.temper(rng, self.prior, self.fit_of(deviance), count, moves)
        return Grid(z, z, self._means(z), evidence - np.log(count) - fit)

    def draw(self, grid: Grid, deviance: Deviance, rng: Array) -> Array:
        def fit(z: Array) -> Array:
            return self.fit_of(deviance)(z, 1.0)

        def move(i: Array, particle: smc.Particles) -> smc.Particles:
            return smc.move(jax.random.fold_in(rng, i), particle, self.prior, fit, grid.low)

        z = grid.at(pick(grid.log_weight, jax.random.uniform(rng))[None]).low
        moved = jax.lax.fori_loop(0, self._MOVES, move, smc.Particles(z, fit(z)))
        return self.prior.theta(moved.z)[:, 0]

    def points(self, grid: Grid, share: Scalar = 0.5) -> Array:
        return self.prior.theta(grid.low)


class OnChain(_OnBoxes):
    """Keeps sums along the arms, since particles' weights soon collapse in so many parameters."""

    def __init__(self, engine: Engine, part: Lowered, stated: Part, law: ChainLaw) -> None:
        super().__init__(engine, part, stated)
        self._law = law

    def _sums(self, deviance: Deviance, rng: Array) -> Sums:
        return self._law.posterior(deviance, rng, passes=1)

    def init(self) -> Cache:
        own = deviance_of(self.engine.problem.noise, TallyArrays.empty(self.engine.n_arms))
        shapes = jax.eval_shape(self._sums, own.part(self.arms), keys.key(0))
        return Cache.blank(jax.tree.map(lambda x: np.zeros(x.shape), shapes), self.engine.n_arms)

    def current(self, cache: Cache | None, tally: TallyArrays, beta: float, rng: Array) -> Any:
        deviance, cache = self._kept(cache, tally, beta, rng, self._sums, 1.1)
        return cache and cache.value, deviance, cache

    def sample(self, deviance: Deviance, rng: Array, count: int, fine: bool) -> tuple[Array, Array]:
        """Draws, a column each, and the log of the evidence."""
        sums = self._law.posterior(deviance, rng, 2 + fine, 1 + 3 * fine)
        return self._law.sample(sums, rng, count), jax.nn.logsumexp(sums.pivots)

    def build(self, deviance: Deviance, rng: Array, fine: bool = False) -> Grid:
        z, evidence = self.sample(deviance, rng, self._PARTICLES * (16 if fine else 1), fine)
        fit = self.fit_of(deviance)(z, 1.0)
        return Grid(z, z, self._means(z), evidence - np.log(z.shape[1]) - fit)

    def as_grid(self, found: Grid, deviance: Deviance) -> Grid:
        z = self._law.sample(cast(Sums, found), keys.key(0), self._PARTICLES)
        return Grid(z, z, self._means(z), np.zeros(self._PARTICLES))

    def draw(self, grid: Grid | Sums, deviance: Deviance, rng: Array) -> Array:
        is_rival = isinstance(grid, Grid)  # rivals keep particles, to weigh them against each other
        return (
            super().draw(cast(Grid, grid), deviance, rng)
            if is_rival
            else self._law.draw(cast(Sums, grid), rng)
        )


class _OnRivals(Approximation):
    """The rivals' own grids side by side, so that each weighs as much as its evidence."""

    def __init__(self, engine: Engine, part: Lowered, stated: Part) -> None:
        super().__init__(engine, part, stated)
        assert isinstance(part, LoweredRivals) and isinstance(stated, Rivals)
        self._stated, pairs = stated, zip(part.rivals, stated.rivals, strict=True)
        self._rivals = [_approximation(engine, *pair) for pair in pairs]
        sizes = [len((own.blank() or own.first_grid).log_weight) for own in self._rivals]
        self._ends = np.cumsum([0, *sizes])

    def blank(self) -> Grid:
        return self._blank(self._ends[-1])

    def build(self, deviance: Deviance, rng: Array, fine: bool = False) -> Grid:
        grids = []
        for i, weight in enumerate(rival_weights(self.engine.problem)):
            grid = self._rivals[i].build(deviance, jax.random.fold_in(rng, i), fine)
            low, high = (self._stated.embedded(jnp, i, corner) for corner in grid[:2])
            grids.append(Grid(low, high, grid.means, grid.log_weight + weight))
        return Grid(*(jnp.concatenate(field, -1) for field in zip(*grids, strict=True)))

    def _own(self, i: int, grid: Grid) -> Grid:
        rows = self._rivals[i].params
        return grid._replace(low=grid.low[rows], high=grid.high[rows])

    def _chosen(self, number: Array, points: list[Array]) -> Array:
        points = [self._stated.embedded(jnp, i, own) for i, own in enumerate(points)]
        return jnp.choose(number.astype(int), points, mode="clip")

    def draw(self, grid: Grid, deviance: Deviance, rng: Array) -> Array:
        u = jax.random.uniform(jax.random.fold_in(rng, 2**31))
        number = grid.at(pick(grid.log_weight, u)).low[0]
        grids = [self._own(i, grid.at(slice(*ends))) for i, ends in enumerate(pairwise(self._ends))]
        pairs = zip(self._rivals, grids, strict=True)
        return self._chosen(number, [rival.draw(own, deviance, rng) for rival, own in pairs])

    def points(self, grid: Grid, share: Scalar = 0.5) -> Array:
        own = [rival.points(self._own(i, grid), share) for i, rival in enumerate(self._rivals)]
        return self._chosen(grid.low[0], own)


def _approximation(engine: Engine, part: Lowered, stated: Part) -> Approximation:
    if law := getattr(prior_of(engine.problem, stated.params).factors[0][0], "chain", None):
        return OnChain(engine, part, stated, law)
    kinds = {LoweredTable: Approximation, LoweredLine: _OnLine, LoweredRivals: _OnRivals}
    return kinds.get(type(part), _OnBoxes)(engine, part, stated)


@kept
def approximations(engine: Engine) -> list[Approximation]:
    """One for each part of the problem."""
    pairs = zip(engine.parts, engine.problem.parts, strict=True)
    return [_approximation(engine, *pair) for pair in pairs]

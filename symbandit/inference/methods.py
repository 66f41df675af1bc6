"""The methods that approximate one part's posterior, each suited to a kind of Θ.

Every method gives a `Grid` of weighted cells or particles θ_i, so that

    p(θ | data) ≈ Σ_i w_i L(θ_i) δ(θ_i) / Σ_i w_i L(θ_i)

The weights w_i are kept without the likelihood L, and so a grid follows new data for a while.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar
from symbandit._jax.forms import Numeric
from symbandit.analysis.enclosure import Enclosure
from symbandit.inference import smc
from symbandit.inference.blocks import Blocks, by_blocks
from symbandit.inference.deviance import Deviance, Terms
from symbandit.inference.even import Densities, evened
from symbandit.inference.factors import Prior, log_masses
from symbandit.inference.monotone import Monotone, monotone_cells
from symbandit.inference.prior import prior_of, rival_weights
from symbandit.inference.refinement import refine
from symbandit.inference.values import Lookup, values_of
from symbandit.problem.parts import Line, Part, Rivals, Table
from symbandit.problem.problem import Problem

_NO_MASS, _IN_DOUBT = 40, 0.5
"""Differences of log mass: by which a cell is negligible, and by which bounds are too far apart."""


class Quality(NamedTuple):
    """How much work a grid gets.

    Attributes:
        particles: The number of particles, where a method has them.
        effort: A factor on the Metropolis steps of each stage of SMC.
        is_fine: Whether a line and a chain get many more cells.
    """

    particles: int
    effort: Array | int
    is_fine: bool


QUICK, FINE = Quality(256, 1, False), Quality(4096, 2, True)


class Grid(NamedTuple):
    """Cells or particles on the last axis: their corners in θ, their means and their log weights.

    With the likelihood, the weights add up to the evidence.
    """

    low: Array
    high: Array
    means: Array
    log_weight: Array

    def log_posterior(self, deviance: Deviance) -> Array:
        """The log weights with the likelihood, in one row for each size of the misfit."""
        return self.log_weight + deviance.log_weights(deviance.terms(self.means))

    def points(self, indices: Array | slice = slice(None), share: Scalar = 0.5) -> Array:
        """θ at some particles, or at a share of the way across some cells."""
        low, high = jnp.asarray(self.low)[:, indices], jnp.asarray(self.high)[:, indices]
        return low + share * (high - low)


class Method(Numeric):
    """A way to make one part's grid. Deviances are of the part's own arms."""

    numeric: ClassVar[tuple[str, ...]] = ("values",)

    def __init__(self, problem: Problem, part: Part, stand_ins: bool) -> None:
        self.values, self.prior = values_of(part), prior_of(problem, part.params, stand_ins)

    def build(
        self, deviance: Deviance, rng: Array, quality: Quality, even: Densities | None = None
    ) -> Grid:
        """A grid for this deviance. The `even` priors take the place of the uniform ones."""
        raise NotImplementedError

    def size(self) -> int:
        """The length of a quick grid."""
        return QUICK.particles

    def by_rival(self, grid: Grid, log_weights: Array) -> Array | None:
        """The log of each rival's share of the weights, if there are rivals."""
        return None


class Rows(Method):
    """A finite Θ: the grid is its table, whatever the data are."""

    numeric = "values", "_points", "_log_masses"
    values: Lookup

    def __init__(self, problem: Problem, part: Table, stand_ins: bool) -> None:
        super().__init__(problem, part, stand_ins)
        self._points = part.points.T.copy()
        self._log_masses = log_masses(self.prior, self._points, self._points)

    def build(
        self, deviance: Deviance, rng: Array, quality: Quality, even: Densities | None = None
    ) -> Grid:
        return Grid(self._points, self._points, self.values.means, self._log_masses)

    def size(self) -> int:
        return self._points.shape[1]


class Intervals(Method):
    """One parameter: cells are halved wherever bounds leave room for mass, so no mode can hide."""

    numeric = "values", "_first"

    def __init__(self, problem: Problem, part: Line, stand_ins: bool) -> None:
        super().__init__(problem, part, stand_ins)
        knots = self.prior.knots(32)
        self._first = monotone_cells(part, knots)
        self._at_once = int(np.clip((len(self._first.axis) - len(knots)) // 4, 5, 24))

    def _steps(self, quality: Quality) -> tuple[int, int]:
        """The most steps of refinement, and the number of cells halved in each."""
        return (120, 30) if quality.is_fine else (20, self._at_once)

    def size(self) -> int:
        return len(self._first.axis) + int(np.prod(self._steps(QUICK)))

    def build(
        self, deviance: Deviance, rng: Array, quality: Quality, even: Densities | None = None
    ) -> Grid:
        prior = evened(self.prior, even)

        def measure(cells: Enclosure) -> Array:
            least, most = deviance.least(cells), deviance.most(cells)
            bounds = jnp.stack([jnp.minimum(least, most), jnp.maximum(least, most)])
            return prior.log_mass(cells.low, cells.high) + deviance.log_likelihood(bounds)

        def urgency(measures: Array, _: Array) -> Array:
            upper, lower = jnp.where(jnp.isnan(measures), -jnp.inf, measures)
            log_error = upper + 2 * jnp.log(jnp.minimum(upper - lower, 4) + 0.1)
            matters = log_error - jax.nn.logsumexp(lower) > (-30 if quality.is_fine else -6)
            return jnp.where(matters, log_error, -jnp.inf)

        def dispensable(measures: Array) -> Array:
            """The cells that surely have no mass, while that of the others is still in doubt."""
            upper, lower = jnp.where(jnp.isnan(measures), -jnp.inf, measures)
            least = jax.nn.logsumexp(lower)
            return (upper < least - _NO_MASS) & (jax.nn.logsumexp(upper) > least + _IN_DOUBT)

        line, steps = Monotone(self.values), self._steps(quality)
        cells, is_real = refine(
            line, self._first, deviance.importance, measure, urgency, steps, dispensable
        )
        log_mass = jnp.where(is_real, prior.log_mass(cells.low, cells.high), -jnp.inf)
        is_finite = jnp.isfinite(cells.high - cells.low)
        low, high = (jnp.where(is_finite, end, cells.centre) for end in (cells.low, cells.high))
        return Grid(low, high, cells.means, log_mass)


class Tempering(Method):
    """Several parameters: tempered SMC, block by block where the parameters fall into blocks."""

    def __init__(self, problem: Problem, part: Part, stand_ins: bool) -> None:
        super().__init__(problem, part, stand_ins)
        self.blocks = Blocks.of(part, self.prior, problem.cells)

    def _sample(
        self, prior: Prior, deviance: Deviance, rng: Array, quality: Quality
    ) -> tuple[Array, Array]:
        """The coordinates of equally weighted draws, and the log of the evidence."""

        def divergences(z: Array) -> Terms:
            theta = prior.theta(z)
            return deviance.divergences(self.values(theta)[0], self.values.depth(theta))

        def log_likelihood(z: Array) -> smc.ByShare:
            at_z = divergences(z)

            def at_share(share: Scalar) -> Array:
                tempered = deviance.tempered(share)
                return tempered.log_likelihood(tempered.total(tempered.weighted(at_z)))

            return at_share

        if self.blocks is None:
            mover = smc.together(prior, log_likelihood, steps(quality, prior.size))
        else:
            moves = steps(quality, sum(self.blocks.sizes))
            mover = by_blocks(self.blocks, prior, deviance, divergences, moves)
        return smc.temper(rng, prior, log_likelihood, quality.particles, mover)

    def build(
        self, deviance: Deviance, rng: Array, quality: Quality, even: Densities | None = None
    ) -> Grid:
        z, log_evidence = self._sample(evened(self.prior, even), deviance, rng, quality)
        theta = self.prior.theta(z)
        means = self.values(theta)[0]
        log_likelihood = deviance.log_likelihood(deviance(means))
        log_weight = log_evidence - np.log(quality.particles) - log_likelihood
        return Grid(theta, theta, means, log_weight)


def steps(quality: Quality, size: int) -> Array | int:
    """The Metropolis steps in each stage of SMC, where so many parameters move together."""
    return quality.effort * (4 + 2 * size)


class ChainSums(Tempering):
    """Arms that constraints tie to their neighbours: exact draws by sums along the arms."""

    def _sample(
        self, prior: Prior, deviance: Deviance, rng: Array, quality: Quality
    ) -> tuple[Array, Array]:
        law = prior.chain
        assert law is not None
        passes, fineness = (3, 4) if quality.is_fine else (2, 1)
        sums = law.posterior(deviance, rng, passes, fineness)
        return law.sample(sums, rng, quality.particles), jax.nn.logsumexp(sums.pivots)


class Mixture(Method):
    """Rival formulas: the rivals' own grids side by side, so that each weighs as its evidence."""

    numeric = "values", "rivals"

    def __init__(self, problem: Problem, part: Rivals, stand_ins: bool) -> None:
        super().__init__(problem, part, stand_ins)
        self.rivals = [method_for(problem, rival, stand_ins) for rival in part.rivals]
        self.layout, self.log_chances = part.layout, rival_weights(problem)

    def size(self) -> int:
        return sum(rival.size() for rival in self.rivals)

    def build(
        self, deviance: Deviance, rng: Array, quality: Quality, even: Densities | None = None
    ) -> Grid:
        rngs = jax.random.split(rng, len(self.rivals))
        grids = []
        for i, (rival, params) in enumerate(zip(self.rivals, self.layout.rows, strict=True)):
            grids.append(
                rival.build(deviance, rngs[i], quality, even and even.part(np.array(params)))
            )
        return self.mixed(grids)

    def by_rival(self, grid: Grid, log_weights: Array) -> Array:
        is_of_rival = grid.low[0] == np.arange(len(self.rivals))[:, None]
        return jax.nn.logsumexp(jnp.where(is_of_rival, log_weights, -jnp.inf), 1)

    def mixed(self, by_rival: list[Grid]) -> Grid:
        """The rivals' grids as one, in the parameters of the joint problem."""
        grids = []
        for i, grid in enumerate(by_rival):
            low, high = (self.layout.embedded(jnp, i, corner) for corner in (grid.low, grid.high))
            grids.append(Grid(low, high, grid.means, grid.log_weight + self.log_chances[i]))
        return Grid(*(jnp.concatenate(field, -1) for field in zip(*grids, strict=True)))


def method_for(problem: Problem, part: Part, stand_ins: bool) -> Method:
    """The method that suits a part. With `stand_ins`, an endless range needs no stated prior."""
    if isinstance(part, Table):
        return Rows(problem, part, stand_ins)
    if isinstance(part, Line):
        return Intervals(problem, part, stand_ins)
    if isinstance(part, Rivals):
        return Mixture(problem, part, stand_ins)
    is_chain = prior_of(problem, part.params, stand_ins).chain is not None
    return (ChainSums if is_chain else Tempering)(problem, part, stand_ins)

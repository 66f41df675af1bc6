"""One run's posterior over one part, kept so that a draw each round is cheap.

A belief is a set of weighted atoms. Their weights follow the tally exactly in every round; the
atoms themselves are laid anew whenever the posterior may have moved or narrowed.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.bayes import smc
from symbandit.bayes.model import part_log_likelihood
from symbandit.bayes.prior import prior_of
from symbandit.engine.backend import Array, constant, refresh
from symbandit.engine.cover import refine
from symbandit.engine.deviance import Deviance, Stamp
from symbandit.engine.engine import Engine
from symbandit.engine.line import LoweredLine
from symbandit.engine.table import LoweredTable
from symbandit.engine.tally import TallyArrays
from symbandit.exact.enclosure import Enclosure


class Atoms(NamedTuple):
    """Cells or particles, on the last axis, with their means and log weights."""

    low: Array
    high: Array
    means: Array
    log_weight: Array


class Belief(NamedTuple):
    """Atoms, and the tally that they were laid for."""

    atoms: Atoms
    stamp: Stamp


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


class Believer:
    """A finite part: its atoms are the rows of its table, for good."""

    def __init__(self, engine: Engine, g: int, beta: float) -> None:
        self.engine, self.g, self.beta = engine, g, beta
        self.part: Any = engine.parts[g]
        self.prior = prior_of(engine.problem, engine.problem.parts[g].params)
        self.first = self.part.cover(self.prior.knots(32))
        self.first_atoms = constant(lambda: self._atoms(self.first))

    def _atoms(self, cells: Enclosure, is_real: Array = True) -> Atoms:
        mass = jnp.where(is_real, self.prior.log_mass(cells.low, cells.high), -jnp.inf)
        is_finite = jnp.isfinite(cells.high - cells.low)
        low, high = (jnp.where(is_finite, end, cells.centre) for end in (cells.low, cells.high))
        return Atoms(low, high, cells.means, mass)

    def log_likelihood(self, means: Array, tally: TallyArrays) -> Array:
        """Of the part's arms, at columns of means."""
        found = part_log_likelihood(self.engine, self.g, means, tally, self.beta)
        return jnp.where(found > -1e30, found, -1e30)

    def _means(self, z: Array) -> Array:
        return self.part.values(self.prior.theta(z))[0]

    def fit_of(self, tally: TallyArrays) -> smc.LogDensity:
        """The log likelihood of one point's coordinates."""
        return lambda z: self.log_likelihood(self._means(z[:, None]), tally)[0]

    def lay(self, tally: TallyArrays, rng: Array, fine: bool = False) -> Atoms:
        """Atoms for this tally; many more if `fine`."""
        return self.first_atoms

    def init(self) -> Belief | None:
        """The belief before any data."""
        return None

    def current(
        self, belief: Belief | None, tally: TallyArrays, rng: Array
    ) -> tuple[Atoms, Belief | None]:
        """The atoms with their posterior log weights, and the belief for the next round."""
        atoms = self.first_atoms
        if belief is not None:
            arms = self.engine.arms[self.g]

            def renew(_: Belief, tally: TallyArrays, rng: Array) -> Belief:
                return Belief(self.lay(tally, rng), Stamp(*tally.of(arms)[:2]))

            is_stale = belief.stamp.is_outdated(self.engine, tally, arms, 2)
            belief = refresh(is_stale, renew, belief, tally, rng)
            atoms = belief.atoms
        return self.weighed(atoms, tally), belief

    def weighed(self, atoms: Atoms, tally: TallyArrays) -> Atoms:
        """The atoms with their posterior log weights."""
        return atoms._replace(log_weight=atoms.log_weight + self.log_likelihood(atoms.means, tally))

    def draw(self, atoms: Atoms, tally: TallyArrays, rng: Array) -> Array:
        """The part's parameters, drawn from weighed atoms."""
        u = jax.random.uniform(rng, (2,))
        i = pick(atoms.log_weight, u[0])
        low, high = jnp.asarray(atoms.low)[:, i], jnp.asarray(atoms.high)[:, i]
        return low + u[1] * (high - low)

    def points(self, atoms: Atoms) -> Array:
        """The parameters at each atom."""
        return (atoms.low + atoms.high) / 2

    def _blank(self, count: int) -> Belief:
        arms, params = len(self.engine.arms[self.g]), len(self.engine.params[self.g])
        corners = np.zeros((params, count))
        atoms = Atoms(corners, corners, np.zeros((arms, count)), np.zeros(count))
        return Belief(atoms, Stamp.never(arms))


class _OnLine(Believer):
    """Cells of the atlas, halved where bounds say that the mass may be: no mode can hide."""

    def _size(self, fine: bool) -> tuple[int, int]:
        width = int(np.clip(len(self.part.spans) // 4, 5, 24))
        return (120, 30) if fine else (20, width)

    def init(self) -> Belief:
        return self._blank(len(self.first.axis) + int(np.prod(self._size(False))))

    def lay(self, tally: TallyArrays, rng: Array, fine: bool = False) -> Atoms:
        deviance = Deviance(self.engine, tally, self.engine.arms[self.g])

        def measure(cells: Enclosure) -> Array:
            mass = self.prior.log_mass(cells.low, cells.high)
            least, most = (
                bound(cells) / (2 * self.beta) for bound in (deviance.least, deviance.most)
            )
            return jnp.stack([mass - least, mass - most])

        def urgency(measures: Array, _: Array) -> Array:
            upper, lower = jnp.where(jnp.isnan(measures), -jnp.inf, measures)
            doubt = jnp.minimum(upper - lower, 4)
            score = upper - jax.nn.logsumexp(lower) + 2 * jnp.log(doubt + 0.1)
            return jnp.where(
                score > (-30 if fine else -6), upper + 2 * jnp.log(doubt + 0.1), -jnp.inf
            )

        return self._atoms(*refine(self.part, self.first, None, measure, urgency, self._size(fine)))


class _OnBoxes(Believer):
    """Particles from tempered SMC. A draw takes a few Metropolis steps from one of them."""

    _PARTICLES = 256
    _MOVES = 4

    def init(self) -> Belief:
        return self._blank(self._PARTICLES)

    def lay(self, tally: TallyArrays, rng: Array, fine: bool = False) -> Atoms:
        moves = 4 + 2 * len(self.engine.params[self.g])
        z = smc.temper(rng, self.prior, self.fit_of(tally), self._PARTICLES, moves).T
        means = self._means(z)
        return Atoms(z, z, means, -self.log_likelihood(means, tally))

    def draw(self, atoms: Atoms, tally: TallyArrays, rng: Array) -> Array:
        from blackjax.mcmc import random_walk

        def log_density(z: Array) -> Array:
            return self.prior.log_prob(z) + self.fit_of(tally)(z)

        def move(i: Array, state: Any) -> Any:
            return smc.move(jax.random.fold_in(rng, i), state, log_density, atoms.low.T)[0]

        start = random_walk.init(super().draw(atoms, tally, rng), log_density)
        return self.prior.theta(jax.lax.fori_loop(0, self._MOVES, move, start).position)

    def points(self, atoms: Atoms) -> Array:
        return self.prior.theta(atoms.low)


@lru_cache(maxsize=64)
def believers(engine: Engine, beta: float) -> list[Believer]:
    """One for each part of the problem."""
    kinds = {LoweredTable: Believer, LoweredLine: _OnLine}
    return [kinds.get(type(part), _OnBoxes)(engine, g, beta) for g, part in enumerate(engine.parts)]

"""How badly means fit a tally: the deviance 2 Σ n_k KL(μ̂_k, μ_k)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit.engine.backend import JAX, Array
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.exact.enclosure import Enclosure
from symbandit.problem.noise import divergence

HUGE = 1e30


class Deviance:
    """For one run and some of the arms. Means have those arms on their first axis."""

    def __init__(self, engine: Engine, tally: TallyArrays, arms: np.ndarray) -> None:
        own = tally.of(arms)
        self.counts, self.observed = own.counts[:, None], own.means[:, None]
        self._sigma = None if engine.problem.is_bernoulli else engine.sigma[arms, None]
        precision = jnp.sqrt(own.counts) / engine.sigma[arms]
        self.weights = precision / (precision.max() + 1e-300) + 1e-3

    def terms(self, means: Array) -> Array:
        """Each arm's share, at each column of means."""
        found = 2 * self.counts * divergence(JAX, self.observed, means, self._sigma)
        return jnp.where(self.counts > 0, jnp.where(found < HUGE, found, HUGE), 0)

    def __call__(self, means: Array) -> Array:
        """The deviance at each column of means."""
        return self.terms(means).sum(0)

    def least(self, cells: Enclosure) -> Array:
        """A lower bound on each cell."""
        return self(jnp.clip(self.observed, cells.mean_low, cells.mean_high))

    def most(self, cells: Enclosure) -> Array:
        """An upper bound on each cell."""
        return jnp.maximum(self.terms(cells.mean_low), self.terms(cells.mean_high)).sum(0)

    def variances(self, means: Array) -> Array:
        """The variance of one reward of each arm."""
        return jnp.maximum(means * (1 - means), 1e-12) if self._sigma is None else self._sigma**2


class Stamp(NamedTuple):
    """The counts and sums at which some costly work was last done."""

    counts: Array
    sums: Array

    @classmethod
    def never(cls, arms: int) -> "Stamp":
        """A stamp that any tally outdates."""
        return cls(-np.ones(arms), np.zeros(arms))

    def is_outdated(
        self, engine: Engine, tally: TallyArrays, arms: np.ndarray, growth: float
    ) -> Array:
        """Whether a count has grown by that factor, or the means have moved by more than chance."""
        counts = tally.of(arms).counts
        before = self.sums / jnp.maximum(self.counts, 1)
        drift = Deviance(engine, tally, arms)(before[:, None])[0]
        return (counts > growth * self.counts).any() | (drift > 2 * growth + 0.2 * len(arms))

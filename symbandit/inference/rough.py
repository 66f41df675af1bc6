"""The rough kind of misfit, in which each arm misses its formula on its own.

    m_k ~ μ_k(θ) ± τ, or for an outlier, μ_k(θ) ± 3S

A formula with an error of τ counts as V/τ² imagined rewards, which is the family's conjugate prior.
The m_k integrate out: each arm's deviance shrinks by the formula's share of its weight. That is
exact for Gaussian rewards, and quasi-likelihood for the others. Terms and means are arrays of arms
by columns.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit._jax.draws import Draws
from symbandit.inference.deviance import Deviance, Terms

Shares = tuple[tuple[float, float], ...]
"""The values of τ/S, each with its prior chance."""

OUTLIER_SHARE = 3
"""An outlier's τ/S."""


class Miss(NamedTuple):
    """The size of a misfit, and whether it is of the smooth kind."""

    tau: Array
    is_smooth: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class RoughDeviance(Deviance):
    """−2 log likelihood of one part's formulas, with τ and the true means integrated out."""

    spread: Array
    outlier: Array
    shares: Shares = field(metadata={"static": True})

    def components(self) -> tuple[Array, Array]:
        """The log prior chance of each value that τ may take, and those values."""
        sizes, chances = np.array(self.shares).T
        return np.log(chances), self.spread * jnp.asarray(sizes)

    def _vagueness(self, means: Array, tau: Array) -> Array:
        """τ²/V, one over the imagined rewards. V is taken at least τ from the means' ends."""
        low, high = self.family.link.low, self.family.link.high
        edge = jnp.minimum(tau, (high - low) / 2)
        variance = self.family.variance(JAX, jnp.clip(means, low + edge, high - edge))
        return tau**2 / jnp.maximum(variance, jnp.finfo(jnp.result_type(float)).tiny)

    def _evidence(self, terms: Array, tau: Array) -> Array:
        """By arm and column, the log likelihood if the formula is off by τ."""
        excess = self.weights[:, None] * self._vagueness(self.observed[:, None], tau)
        return -(jnp.log1p(excess) + terms * (1 / (1 + excess))) / 2

    def _outliers(self, terms: Array, tau: Array) -> tuple[Array, Array]:
        """Each arm's log weight as an outlier, and the log odds against its being one."""
        as_outlier = self._evidence(terms, OUTLIER_SHARE * self.spread)
        log_chance = jax.nn.log_sigmoid(self.outlier)
        return log_chance + as_outlier, self._evidence(terms, tau) - as_outlier - self.outlier

    def summed(self, terms: Array, mask: Array) -> Array:
        """By τ and column, the log likelihood of the arms that the mask marks."""
        _, taus = self.components()
        weight, odds = self._outliers(terms, taus[:, None, None])
        # This sum of softplus(odds) is most of the work: it takes one log, and exp in 32 bits.
        odds = odds.astype(jnp.float32)
        rests = (1 + jnp.exp(-jnp.abs(odds))) * 0.5**0.5  # so that their product fits in 64 bits
        rests = jnp.where(mask[:, None], rests, 1).astype(float)
        log_rests = jnp.log(rests.prod(1)) if rests.dtype == np.float64 else jnp.log(rests).sum(1)
        softplus = jnp.where(mask[:, None], jnp.maximum(odds, 0), 0).sum(1) + log_rests
        return (weight * mask[:, None]).sum(0) + softplus + mask.sum() * np.log(2) / 2

    def log_weights(self, terms: Terms) -> Array:
        """For each τ and column of the plain terms: the log of its prior times the likelihood."""
        log_chances, _ = self.components()
        return log_chances[:, None] + self.summed(terms, np.ones(len(terms), bool))

    def total(self, terms: Terms) -> Array:
        return -2 * jax.nn.logsumexp(self.log_weights(terms), 0)

    def factors(self, terms: Terms, latent: Any) -> Array:
        """Each arm's log likelihood, given τ."""
        weight, odds = self._outliers(terms, latent)
        return weight + jax.nn.softplus(odds)

    def draw_latent(self, terms: Terms, draws: Draws) -> Any:
        return self.draw_miss(self.log_weights(terms), draws).tau

    def draw_miss(self, log_weights: Array, draws: Draws) -> Miss:
        """Draw a misfit for each column of `log_weights`, in which any smooth rows come last."""
        cumulative = np.tri(len(log_weights)) @ jax.nn.softmax(log_weights, 0)
        row = (cumulative[:-1] < draws.random(log_weights.shape[1:])).sum(0)
        _, taus = self.components()
        return Miss(taus[row % len(taus)], row >= len(taus))

    def draw_means(self, means: Array, miss: Miss, draws: Draws) -> Array:
        """Draw the true means, given the formulas' `means` and each arm's misfit."""
        return self.draw_around(means, miss.tau, True, draws)

    def draw_around(
        self, centres: Array, tau: Array, may_stray: Array | bool, draws: Draws
    ) -> Array:
        """Draw the true means within τ of their centres. One that `may_stray` may be an outlier."""
        terms = Deviance(self.family, self.weights, self.observed).terms(centres[:, None])
        _, odds_against = self._outliers(terms, tau[:, None])
        is_outlier = may_stray & (draws.random(centres.shape) > jax.nn.sigmoid(odds_against[:, 0]))
        tau = jnp.where(is_outlier, OUTLIER_SHARE * self.spread, tau)
        imagined = 1 / self._vagueness(centres, jnp.where(tau > 0, tau, self.spread))
        counts = self.weights + imagined
        sums = self.weights * self.observed + imagined * centres
        drawn = self.family.draw_means(JAX, draws, counts, sums, np.ones(()))
        return jnp.where(tau > 0, drawn, centres)

"""The working model: the formulas are the prior of the means, and the data say how good they are.

    θ ~ the prior
    τ ~ one of `SHARES` × S, for each independent part of the problem
    m_k ~ μ_k(θ) ± τ, or for an outlier, μ_k(θ) ± 3S

S is the standard deviation of the means across the arms. A formula with an error of τ counts as
V/τ² imagined rewards, which is the family's conjugate prior. The m_k integrate out: each arm's
deviance shrinks by the formula's share of its weight. That is exact for Gaussian rewards, and
quasi-likelihood for the others. Terms and means are arrays of arms by columns.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit._jax.draws import Draws
from symbandit._jax.forms import Numeric
from symbandit._jax.programs import cached
from symbandit.calculus.arrays import NUMPY, Backend
from symbandit.inference.deviance import Deviance
from symbandit.inference.factors import STRATIFIED
from symbandit.inference.prior import prior_of
from symbandit.inference.values import values_of
from symbandit.problem.problem import Problem

Shares = tuple[tuple[float, float], ...]
"""The values of τ/S, each with its prior chance."""

SHARES: Shares = (0, 0.4), (1 / 32, 0.15), (1 / 8, 0.15), (1 / 4, 0.1), (1 / 2, 0.1), (1, 0.1)
OUTLIERS, OUTLIER_SHARE = 0.55, 3
"""Each of K arms is an outlier with the chance of the first over √K. Its τ/S is the second."""


@cached
def prior_means(problem: Problem) -> np.ndarray:
    """Each arm's mean at many draws of θ from the prior, cut off where it would overflow."""
    theta = prior_of(problem, stand_ins=True).typical
    means = np.empty((len(problem.names), theta.shape[1]))
    with np.errstate(all="ignore"):
        for part in problem.parts:
            means[[*part.arms]] = values_of(part)(theta[[*part.params]], NUMPY)[0]
    return np.asarray(np.nan_to_num(means).clip(-1e50, 1e50))


class Scale(NamedTuple):
    """The `spread` S, and the log odds that an arm is an `outlier`."""

    spread: Array
    outlier: Array


class Misfit(Numeric):
    """The prior of how far the true means lie from the formulas."""

    numeric = "_means", "_least", "_most"

    def __init__(self, problem: Problem, shares: Shares) -> None:
        means, self.shares = prior_means(problem), shares
        self._means, self._least, self._most = means[:, :STRATIFIED], means.min(1), means.max(1)

    def scale(self, plain: Deviance, is_counted: Array, backend: Backend = JAX) -> Scale:
        """The scale for these data, from the cells that are counted."""
        _, special = backend
        chance = OUTLIERS / is_counted.sum() ** 0.5
        return Scale(self._spread(plain, is_counted, backend), special.logit(chance))

    def _spread(self, plain: Deviance, is_counted: Array, backend: Backend) -> Array:
        """S: what the prior expects, held within what the data allow.

        A vague prior would otherwise make every misfit but 0 useless, and a narrow one would leave
        no room for any.
        """
        xp, is_seen, observed = backend[0], plain.weights > 0, plain.observed
        low, high = plain.family.interval(backend, observed, 0.5 / (plain.weights + ~is_seen))
        seen, arms = is_seen.sum(), is_counted.sum()
        seen_shares, counted_shares = is_seen / xp.maximum(seen, 1), is_counted / arms

        def variance(shares: Array, values: Array) -> Array:
            return shares @ (values - shares @ values) ** 2

        # The prior says how much wider all arms spread than those seen, of which few say little.
        between_arms = variance(counted_shares, self._means).mean()
        between_seen = variance(seen_shares, self._means).mean()
        wider = between_arms / between_seen * (1 + 6 / (seen - 1)) ** 2
        allowed = variance(seen_shares, observed) + seen_shares @ (high - low) ** 2 / 4
        allowed *= xp.where(seen < arms, wider, 1)
        between_draws = (counted_shares @ self._means).var()
        is_alike = between_arms <= 1e-28 * (counted_shares @ self._means[:, 0]) ** 2
        expected = xp.where(is_alike, xp.where(between_draws > 0, between_draws, 1), between_arms)
        capped = xp.sqrt(xp.where((seen > 1) & (allowed < expected), allowed, expected))

        low = xp.where(is_seen, 3 * low - 2 * observed, -np.inf)  # three standard errors out
        high = xp.where(is_seen, 3 * high - 2 * observed, np.inf)
        between_data = (low.max() - high.min()) / (2 * arms) ** 0.5
        beyond_prior = xp.maximum(low - self._most, self._least - high).max()
        return xp.maximum(capped, xp.maximum(between_data, beyond_prior / 2))

    def around(self, plain: Deviance, scale: Scale) -> "RobustDeviance":
        """The deviance of the same data in the working model. Their dispersion counts as known."""
        data = plain.family, plain.weights, plain.observed
        return RobustDeviance(*data, spread=scale.spread, outlier=scale.outlier, shares=self.shares)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class RobustDeviance(Deviance):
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

    def log_weights(self, terms: Array) -> Array:
        """For each τ and column of the plain terms: the log of its prior times the likelihood."""
        log_chances, taus = self.components()
        weight, odds = self._outliers(terms, taus[:, None, None])
        rest = jax.nn.softplus(odds.astype(jnp.float32)).sum(1)  # most of the work, so in 32 bits
        return log_chances[:, None] + weight.sum(0) + rest

    def total(self, terms: Array) -> Array:
        return -2 * jax.nn.logsumexp(self.log_weights(terms), 0)

    def factors(self, terms: Array, latent: Array) -> Array:
        """Each arm's log likelihood, given τ."""
        weight, odds = self._outliers(terms, latent)
        return weight + jax.nn.softplus(odds)

    def draw_latent(self, terms: Array, draws: Draws) -> Array:
        return self.draw_tau(self.log_weights(terms), draws)

    def draw_tau(self, log_weights: Array, draws: Draws) -> Array:
        """Draw a τ for each column of `log_weights`."""
        cumulative = np.tri(len(log_weights)) @ jax.nn.softmax(log_weights, 0)
        _, taus = self.components()
        return taus[(cumulative[:-1] < draws.random(log_weights.shape[1:])).sum(0)]

    def draw_means(self, means: Array, tau: Array, draws: Draws) -> Array:
        """Draw the true means, given the formulas' `means` and each arm's τ."""
        _, odds_against = self._outliers(self.terms(means[:, None]), tau[:, None])
        odds_against = odds_against[:, 0]
        is_outlier = draws.random(means.shape) > jax.nn.sigmoid(odds_against)
        tau = jnp.where(is_outlier, OUTLIER_SHARE * self.spread, tau)
        imagined = 1 / self._vagueness(means, jnp.where(tau > 0, tau, self.spread))
        counts = self.weights + imagined
        sums = self.weights * self.observed + imagined * means
        drawn = self.family.draw_means(JAX, draws, counts, sums, np.ones(()))
        return jnp.where(tau > 0, drawn, means)

"""The robust model: the formulas are the prior of the means, and the data say how good they are.

    θ ~ the prior
    τ ~ one of `SHARES` × S, for each independent part of the problem
    m_k ~ μ_k(θ) ± τ, or for an outlier, μ_k(θ) ± 3S

S is the standard deviation of the means across the arms. A formula with an error of τ counts as
V/τ² imagined rewards, which is the family's conjugate prior. The m_k integrate out: each arm's
deviance shrinks by the formula's share of its weight. That is exact for Gaussian rewards, and
quasi-likelihood for the others.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import JAX, Array
from symbandit._jax.draws import Draws
from symbandit._jax.programs import constant, kept
from symbandit.calculus.arrays import Backend
from symbandit.inference.deviance import Deviance
from symbandit.inference.prior import prior_of
from symbandit.sets.engine import Engine

Shares = tuple[tuple[float, float], ...]
"""The values of τ/S, each with its prior chance."""

SHARES: Shares = (0, 0.4), (1 / 32, 0.15), (1 / 8, 0.15), (1 / 4, 0.1), (1 / 2, 0.1), (1, 0.1)
OUTLIERS, OUTLIER_SHARE = 0.55, 3
"""Each of K arms is an outlier with the chance of the first over √K. Its τ/S is the second."""

_PRIOR_DRAWS = 4096


@kept
def prior_means(engine: Engine) -> np.ndarray:
    """Each arm's mean at many draws of θ from the prior, cut off where it would overflow."""
    prior = prior_of(engine.problem)
    means = constant(lambda: engine.values(prior.theta(prior.sample(keys.key(0), _PRIOR_DRAWS)))[0])
    return np.asarray(np.nan_to_num(means).clip(-1e50, 1e50))


def spread(engine: Engine, deviance: Deviance, backend: Backend = JAX) -> Array:
    """S: what the prior expects, held within what the data allow.

    A vague prior would otherwise make every misfit but 0 useless, and a narrow one would leave no
    room for any.
    """
    xp, means, arms = backend[0], prior_means(engine), engine.n_arms
    is_seen, observed = deviance.weights > 0, deviance.observed
    low, high = engine.family.interval(backend, observed, 0.5 / (deviance.weights + ~is_seen))
    count = is_seen.sum()
    shares = is_seen / xp.maximum(count, 1)

    def among_seen(x: Array) -> Array:
        return shares @ (x - shares @ x) ** 2

    # The prior says how much wider all the arms spread than those seen. Few say little of the rest.
    few = means[:, :256]
    wider = few.var(0).mean() / among_seen(few).mean() * (1 + 6 / (count - 1)) ** 2
    most = among_seen(observed) + shares @ (high - low) ** 2 / 4
    most *= xp.where(count < arms, wider, 1)
    expected = means.var(0).mean() ** 0.5 or means.std() or 1.0
    capped = xp.where((count > 1) & (most < expected**2), xp.sqrt(most), expected)

    low = xp.where(is_seen, 3 * low - 2 * observed, -np.inf)  # three standard errors out
    high = xp.where(is_seen, 3 * high - 2 * observed, np.inf)
    beyond = xp.maximum(low - means.max(1), means.min(1) - high).max()
    return xp.maximum(capped, xp.maximum((low.max() - high.min()) / (2 * arms) ** 0.5, beyond / 2))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class RobustDeviance(Deviance):
    """−2 log likelihood of one part's formulas, with τ and the true means integrated out."""

    spread: Array
    outlier: float = field(metadata={"static": True})
    shares: Shares = field(metadata={"static": True})

    @classmethod
    def around(cls, plain: Deviance, spread: Array, shares: Shares = SHARES) -> "RobustDeviance":
        """Of the same data, for all arms. An estimated dispersion counts as known."""
        data, chance = (plain.weights, plain.observed), OUTLIERS / len(plain.weights) ** 0.5
        return cls(plain.family, *data, spread=spread, outlier=chance, shares=shares)

    @property
    def taus(self) -> Array:
        """The values that τ may take."""
        return self.spread * jnp.array(self.shares)[:, 0]

    def _vagueness(self, means: Array, tau: Array) -> Array:
        """τ²/V, one over the imagined rewards. V is taken at least τ from the means' ends."""
        low, high = self.family.link[:2]
        edge = jnp.minimum(tau, (high - low) / 2)
        variance = self.family.variance(JAX, jnp.clip(means, low + edge, high - edge))
        return tau**2 / jnp.maximum(variance, jnp.finfo(jnp.result_type(float)).tiny)

    def _evidence(self, terms: Array, tau: Array) -> Array:
        """By arm and column, the log likelihood if the formula is off by τ."""
        excess = self.weights[:, None] * self._vagueness(self.observed[:, None], tau)
        return -(jnp.log1p(excess) + terms * (1 / (1 + excess))) / 2

    def _outliers(self, terms: Array, tau: Array) -> tuple[Array, Array]:
        """Each arm's log weight as an outlier, and the log odds against its being one."""
        weight = np.log(self.outlier) + self._evidence(terms, OUTLIER_SHARE * self.spread)
        return weight, np.log1p(-self.outlier) + self._evidence(terms, tau) - weight

    def by_tau(self, terms: Array) -> Array:
        """For each τ and column of the plain terms: the log of its prior times the likelihood."""
        weight, odds = self._outliers(terms, self.taus[:, None, None])
        rest = jax.nn.softplus(odds.astype(jnp.float32)).sum(1)  # most of the work, so in 32 bits
        return np.log(np.array(self.shares)[:, 1:]) + weight.sum(0) + rest

    def components(self, terms: Array) -> tuple[Array, Array]:
        weight, odds = self._outliers(terms, self.taus[:, None, None])
        return np.log(np.array(self.shares)[:, 1]), weight + jax.nn.softplus(odds)

    def total(self, terms: Array) -> Array:
        return -2 * jax.nn.logsumexp(self.by_tau(terms), 0)

    def draw_tau(self, by_tau: Array, draws: Draws) -> Array:
        """A τ for each column of `by_tau`."""
        sums = np.tri(len(by_tau)) @ jax.nn.softmax(by_tau, 0)
        return self.taus[(sums[:-1] < draws.random(by_tau.shape[1:])).sum(0)]

    def draw_means(self, means: Array, tau: Array, draws: Draws) -> Array:
        """The true means, given the formulas' `means` and each arm's τ."""
        odds = self._outliers(self.terms(means[:, None]), tau[:, None])[1][:, 0]
        is_outlier = draws.random(means.shape) > jax.nn.sigmoid(odds)
        tau = jnp.where(is_outlier, OUTLIER_SHARE * self.spread, tau)
        imagined = 1 / self._vagueness(means, jnp.where(tau > 0, tau, self.spread))
        counts, sums = self.weights + imagined, self.weights * self.observed + imagined * means
        drawn = self.family.draw_means(JAX, draws, counts, sums, np.ones(()))
        return jnp.where(tau > 0, drawn, means)

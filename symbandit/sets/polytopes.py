"""For many parameters, which no partition can cover: one cell for each arm that can be best.

Where the means are linear, the θ at which an arm is best form polytopes, and a convex program gives
the least deviance on each. The evidence is a sampler's estimate, less a margin for its error.
"""

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array
from symbandit._jax.cache import Cache
from symbandit._jax.forms import Numeric
from symbandit.analysis.enclosure import Enclosure
from symbandit.analysis.linear_region import LinearRegion
from symbandit.data.arrays import TallyArrays
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import deviance_of
from symbandit.inference.methods import QUICK
from symbandit.inference.posterior import stated_posterior
from symbandit.problem.parts import Linear, Ordered
from symbandit.problem.problem import Problem
from symbandit.sets.convex import Convex, Least, convex
from symbandit.sets.deviance_bounds import Bounds

_MOST_PROGRAMS = 2_500
_GROWTH, _MARGIN = 1.2, 1.0


def _is_unimodal(part: Linear) -> bool:
    chain = isinstance(part, Ordered) and part.differences.chain
    return bool(chain and chain.steps is None)


def _winning(part: Linear, pairs: np.ndarray) -> np.ndarray:
    """The pairs of an arm and a piece in which it can be best. A unimodal arm has just its own."""
    everyone = np.ones(len(part.arms), bool)
    if _is_unimodal(part) and part.differences and len(part.differences.reach) == len(everyone):
        return np.array(np.nonzero((part.differences.reach <= 0).all(2).T))
    regions = (LinearRegion(part, everyone, best=k, piece=i) for k, i in pairs.T.tolist())
    return pairs[:, [not region.is_empty() for region in regions]]


class Polytopes(Numeric):
    """What stands in for the partition of a problem that has one linear part.

    Between refreshes the bounds are those of the earlier tally. That is sound, since the
    likelihood set holds θ* at all times.
    """

    numeric = "_solver", "_method"

    def __init__(self, problem: Problem, part: Linear, solver: Convex, uses_prior: bool) -> None:
        self._noise, self._is_plain, self._solver = problem.noise, part.is_plain, solver
        self._n_arms, self._n_params = len(part.arms), len(part.params)
        self._method = stated_posterior(problem).methods.first if uses_prior else None
        self._all = np.indices((self._n_arms, len(solver.pieces))).reshape(2, -1)
        self._pairs = _winning(part, self._all)

    @classmethod
    def of(cls, problem: Problem, uses_prior: bool) -> "Polytopes | None":
        """The problem's polytopes, if they serve it better than a partition; else None."""
        part, *others = problem.parts
        if (
            others
            or not isinstance(part, Linear)
            or (len(part.params) < 4 and not isinstance(part, Ordered))
        ):
            return None
        if (solver := convex(part)) is None:
            return None
        is_affordable = _is_unimodal(part) or len(part.arms) * len(solver.pieces) <= _MOST_PROGRAMS
        return cls(problem, part, solver, uses_prior) if is_affordable else None

    def _build(
        self, deviance: Deviance, pairs: np.ndarray, available: Array
    ) -> tuple[Least, Array]:
        """The least deviance for each pair of an arm and a piece, and the log evidence."""

        def one(pair: Array) -> Least:
            piece, arm = pair[1], pair[0]
            return self._solver.least(deviance, piece, (arm, available))

        minima = jax.lax.map(one, pairs.T, batch_size=64 if pairs.shape[1] > 64 else pairs.shape[1])
        if self._method is None:
            return minima, jnp.zeros(())
        grid = self._method.build(deviance, keys.key(0), QUICK)
        return minima, jax.nn.logsumexp(grid.log_posterior(deviance)) - _MARGIN

    def _plain_deviance(self, tally: TallyArrays) -> Deviance:
        """The tally's deviance, with its estimated dispersion taken as known."""
        estimated = deviance_of(self._noise, tally)
        return Deviance(estimated.family, estimated.weights, estimated.observed)

    def _bounds(
        self, minima: Least, arms: np.ndarray, deviance: Deviance, evidence: Array
    ) -> Bounds:
        theta, means = jnp.asarray(minima.theta).T, jnp.asarray(minima.means).T
        far, wide = jnp.full_like(theta, jnp.inf), jnp.full_like(means, jnp.inf)
        is_best = np.arange(len(means))[:, None] == arms
        slopes, offsets = self._solver.ranking
        payoffs = means if self._is_plain else slopes @ theta + offsets[:, None]
        cells = Enclosure(-far, far, theta, means, -wide, wide, payoffs, -wide, wide, is_best, arms)
        return Bounds(cells, deviance, jnp.asarray(minima.bound), evidence)

    def init(self, arms: int) -> Cache:
        """The state before any data."""
        count = self._pairs.shape[1]
        theta, means = np.zeros((count, self._n_params)), np.zeros((count, arms))
        minima = Least(theta, means, np.zeros(count), np.zeros(count, int))
        return Cache.blank((minima, np.zeros(())), arms)

    def current(
        self, cache: Cache | None, tally: TallyArrays, deviance: Deviance
    ) -> tuple[Bounds, Cache]:
        """The bounds for a `deviance` that may have another dispersion, and the next state."""
        assert cache is not None
        plain, everyone = self._plain_deviance(tally), np.ones(self._n_arms, bool)
        cache = cache.current(
            tally,
            plain.outdates(self._plain_deviance(cache.tally), _GROWTH),
            lambda _, tally, __: self._build(self._plain_deviance(tally), self._pairs, everyone),
        )
        (minima, evidence), is_seen = cache.value, plain.weights > 0
        ratios = deviance.weights / jnp.where(is_seen, plain.weights, 1)
        minima = minima._replace(bound=minima.bound * jnp.where(is_seen, ratios, 1).min())
        evidence = evidence * jnp.maximum(ratios.max(), 1)
        return self._bounds(minima, self._pairs[0], deviance, evidence), cache

    def thorough(self, deviance: Deviance, available: Array | None) -> Bounds:
        """The bounds for a single look."""
        is_masked = available is not None and self._all.shape[1] <= _MOST_PROGRAMS
        pairs = self._all if is_masked else self._pairs
        marks = available if is_masked and available is not None else np.ones(self._n_arms, bool)
        minima, evidence = self._build(deviance, pairs, marks)
        arms = pairs[0]
        minima = minima._replace(bound=jnp.where(jnp.asarray(marks)[arms], minima.bound, jnp.inf))
        return self._bounds(minima, arms, deviance, evidence)

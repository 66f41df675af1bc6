"""The working model: the formulas are the prior of the means, and the data say how good they are.

    θ ~ the prior
    τ ~ one of `SHARES` × S, for each independent part of the problem
    m ~ μ(θ) with a misfit of size τ, which is either rough or smooth

S is the standard deviation of the means across the arms. `rough.py` and `smooth.py` have the two
kinds. Arms that have no settings can only miss in the rough way.
"""

from typing import NamedTuple

import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit._jax.forms import Numeric
from symbandit._jax.programs import cached
from symbandit.calculus.arrays import NUMPY, Backend
from symbandit.inference.deviance import Deviance
from symbandit.inference.factors import STRATIFIED
from symbandit.inference.kernel import Kernel
from symbandit.inference.prior import prior_of
from symbandit.inference.rough import RoughDeviance, Shares
from symbandit.inference.smooth import Curves, MixedDeviance
from symbandit.inference.values import values_of
from symbandit.problem.problem import Problem

SHARES: Shares = tuple(
    zip(
        (0, 1 / 32, 1 / 8, 1 / 4, 1 / 2, 1, 2), (0.35, 0.15, 0.15, 0.1, 0.1, 0.1, 0.05), strict=True
    )
)

OUTLIERS, MOST_OUTLIERS = 0.9, 4.0
"""Each of K cells is an outlier with the chance of the first over √K, but a segment expects no
more outliers than the second."""

MOST_ROUGH, FEW_ARMS = 0.9, 20
"""The chance of the rough kind. Past so many arms it falls as the cube of their number."""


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
    """What the data fix of the misfit before θ and τ are drawn.

    Attributes:
        spread: S.
        outlier: The log odds that an arm is an outlier.
        smooth: The log odds of the smooth kind.
        curves: That kind's random effects; None if the arms have no settings.
    """

    spread: Array
    outlier: Array
    smooth: Array
    curves: Curves | None


class Misfit(Numeric):
    """The prior of how far the true means lie from the formulas."""

    numeric = "kernel", "_means", "_least", "_most"

    def __init__(self, problem: Problem, shares: Shares) -> None:
        means, self.shares, self.kernel = prior_means(problem), shares, Kernel.of(problem)
        self._means, self._least, self._most = means[:, :STRATIFIED], means.min(1), means.max(1)
        self._shape = problem.cells.shape

    @property
    def rows(self) -> int:
        """The number of pairs of a kind and a size."""
        return len(self.shares) * (2 if self.kernel else 1)

    def scale(self, plain: Deviance, is_counted: Array, backend: Backend = JAX) -> Scale:
        """The scale for these data, from the cells that are counted."""
        (xp, special), by_segment = backend, is_counted.reshape(self._shape)
        spread = self._spread(plain, is_counted, backend)
        chance = xp.minimum(
            OUTLIERS / is_counted.sum() ** 0.5, MOST_OUTLIERS / by_segment.sum(1).max()
        )
        if self.kernel is None:
            return Scale(spread, special.logit(chance), xp.full((), -np.inf), None)
        rough = MOST_ROUGH * xp.minimum(1, FEW_ARMS / by_segment.sum(1).max()) ** 3
        curves = Curves.of(backend, self.kernel, plain, is_counted, spread)
        return Scale(spread, special.logit(chance), -special.logit(rough), curves)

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

    def around(self, plain: Deviance, scale: Scale) -> RoughDeviance:
        """The deviance of the same data in the working model. Their dispersion counts as known."""
        data = plain.family, plain.weights, plain.observed
        rough = RoughDeviance(*data, spread=scale.spread, outlier=scale.outlier, shares=self.shares)
        if self.kernel is None or scale.curves is None:
            return rough
        return MixedDeviance.of_whole(rough, scale.curves, scale.smooth, self.kernel.is_all_on)

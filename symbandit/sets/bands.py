"""The paper's confidence set: every arm's mean lies in a band around its observed mean.

    Θ̂_t = {θ : n_k KL(μ̂_k, μ_k(θ)) / φ_k < α log t for every arm k}

For Gaussian rewards that is the paper's Eq. (2). The bands' edges are arrays with one entry an arm.
"""

from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np
import sympy as sp

from symbandit._jax.backend import JAX, Array, Scalar, refresh
from symbandit._jax.cache import Cache
from symbandit.analysis.band import band
from symbandit.analysis.box_region import RESOLUTION, BoxRegion
from symbandit.analysis.product import Product
from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.cells import Stretch
from symbandit.data.arrays import TallyArrays
from symbandit.data.tally import Tally
from symbandit.errors import number
from symbandit.inference.dispersion import estimate
from symbandit.problem.families.gaussian import Gaussian
from symbandit.problem.formula import exact_number
from symbandit.problem.problem import Problem
from symbandit.sets import memo
from symbandit.sets.confidence_set import ConfidenceSet, Sets
from symbandit.sets.engine import Engine


@dataclass(frozen=True, repr=False)
class Bands(Sets):
    """The θ at which every arm has n_k·KL(μ̂_k, μ_k(θ)) < α log t, by the reward family's KL.

    For Gaussian rewards that is the paper's Eq. (2), |μ_k(θ) − μ̂_k| < sqrt(2 α σ_k² log t / n_k).
    A dispersion that is estimated is replaced by an upper bound, as in Student's t.

    Args:
        alpha: The α of the bands; larger is more cautious.
        slack: How far a formula or a table may be from the true mean. It widens each band.
        sigma: Use the paper's band with this σ, whatever the family.

    Examples:
        >>> problem = sb.load("three-arm")
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> sb.confidence_set(problem, data, sb.Bands(slack=0.5)).candidates
        ('arm2', 'arm3')
    """

    alpha: float = 3
    slack: float = 0
    sigma: float | None = None

    def __post_init__(self) -> None:
        number("alpha", self.alpha)
        number("slack", self.slack, closed=True)
        if self.sigma is not None:
            number("sigma", self.sigma)

    def __repr__(self) -> str:
        sigma = "" if self.sigma is None else f", sigma={self.sigma!r}"
        return f"Bands(alpha={self.alpha!r}, slack={self.slack!r}{sigma})"

    def edges(
        self, engine: Engine, tally: TallyArrays, anticipate: bool = False
    ) -> tuple[Array, Array]:
        """The edges of each arm's open band; if asked, as if pending rewards had come in."""
        ahead = tally.anticipated() if anticipate else tally
        level = self.alpha * jnp.log(jnp.maximum(ahead.t, 1))
        dispersion: Scalar
        if self.sigma is None:
            family, dispersion = engine.family, estimate(engine.problem.noise, tally).upper(level)
        else:
            family, dispersion = Gaussian(), self.sigma**2
        budget = jnp.where(ahead.counts > 0, dispersion * level / ahead.counts, jnp.inf)
        low, high = family.interval(JAX, ahead.means, budget)
        # A band that reaches an end of the means' range holds that end.
        if np.isfinite(family.link.low):
            low = jnp.where(low <= family.link.low, -jnp.inf, low)
        if np.isfinite(family.link.high):
            high = jnp.where(high >= family.link.high, jnp.inf, high)
        return (low - self.slack, high + self.slack) if self.slack else (low, high)

    def init(self, engine: Engine) -> Cache | None:
        return memo.blank(engine)

    def possible(
        self,
        engine: Engine,
        state: Cache | None,
        tally: TallyArrays,
        available: Array | None = None,
    ) -> tuple[Array, Cache | None]:
        possible, state = memo.possible(engine, state, tally, partial(self.edges, engine))
        if available is not None:
            is_open = (possible & ~available).any() & (available.sum() > 1)
            edges = self.edges(engine, tally)
            possible = refresh(is_open, lambda _: engine.possible(*edges, available), possible)
        return possible, state

    def exact_bands(self, problem: Problem, tally: Tally) -> dict[int, Stretch]:
        """The band of each arm that has data."""
        noise, arms = problem.noise, len(problem.names)
        family, level = noise.family, exact_number(self.alpha) * sp.log(max(tally.t, 1))
        if self.sigma is not None:
            family, dispersions = Gaussian(), [exact_number(self.sigma) ** 2] * arms
        elif noise.known is not None:
            dispersions = noise.assumed(None, "A band")
        else:
            estimated = estimate(noise, problem.statistics(tally).by_cell, NUMPY)
            upper = estimated.upper(float(level), NUMPY)
            dispersions = [exact_number(f"{upper:.15g}")] * arms
        bands = {}
        for k, (name, dispersion) in enumerate(zip(problem.names, dispersions, strict=True)):
            if (count := tally.counts[name]) and dispersion < 1e100:
                mean = exact_number(f"{tally.means[name]:.15g}")
                bands[k] = band(family, mean, dispersion * level / count, exact_number(self.slack))
        return bands

    def solve(self, problem: Problem, tally: Tally, available: np.ndarray) -> ConfidenceSet:
        allowed = Product(problem, self.exact_bands(problem, tally), available)
        arms = np.flatnonzero(available).tolist()
        winning = {} if allowed.is_empty else {k: allowed.winning(k) for k in arms}
        candidates = [k for k, region in winning.items() if not region.is_empty()]
        pieces = [x for region in allowed.regions for x in getattr(region, "regions", [region])]
        notes = [RESOLUTION for region in pieces if isinstance(region, BoxRegion)]
        notes += [
            note for region in (*allowed.regions, *winning.values()) for note in region.notes()
        ]
        return ConfidenceSet(
            problem,
            tally,
            tuple(problem.names[k] for k in candidates or arms),
            not candidates,
            tuple(dict.fromkeys(notes)),
            lambda: (allowed.to_set(), all(region.is_exact() for region in allowed.regions)),
        )

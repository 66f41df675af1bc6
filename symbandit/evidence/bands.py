"""The paper's confidence set: every arm's mean lies in a band around its observed mean."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import sympy as sp

from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real
from symbandit.data.tally import Tally
from symbandit.engine import memo
from symbandit.engine.backend import Array, refresh
from symbandit.engine.engine import Engine
from symbandit.engine.memo import Memo
from symbandit.engine.tally import TallyArrays
from symbandit.errors import number
from symbandit.evidence.sets import ConfidenceSet, Sets
from symbandit.exact.box_region import RESOLUTION, BoxRegion
from symbandit.exact.product import Product
from symbandit.problem.formula import exact_number
from symbandit.problem.problem import Problem


def band_width(tally: TallyArrays, sigma: Array, alpha: float) -> Array:
    """Half-width of each arm's band, Eq. (2); infinite for an arm with no data."""
    spread = 2 * alpha * jnp.log(jnp.maximum(tally.t, 1))
    return jnp.where(tally.counts > 0, sigma * jnp.sqrt(spread / tally.counts), jnp.inf)


@dataclass(frozen=True)
class Bands(Sets):
    """The θ with |μ_k(θ) − μ̂_k| < sqrt(2 α σ_k² log t / n_k) + slack for every arm.

    Args:
        alpha: The α of the bands; larger is more cautious.
        slack: How far a formula or a table may be from the true mean.
    """

    alpha: float = 3
    slack: float = 0

    def __post_init__(self) -> None:
        number("alpha", self.alpha)
        number("slack", self.slack, closed=True)

    def edges(self, engine: Engine, tally: TallyArrays) -> tuple[Array, Array]:
        """The lower and upper edge of each arm's band."""
        width = band_width(tally, engine.sigma, self.alpha) + self.slack
        return tally.means - width, tally.means + width

    def init(self, engine: Engine) -> Memo | None:
        return memo.blank(engine)

    def possible(
        self, engine: Engine, state: Memo | None, tally: TallyArrays, available: Array | None = None
    ) -> tuple[Array, Memo | None]:
        edges = self.edges(engine, tally)
        possible, state = memo.possible(engine, state, *edges)
        if available is not None:
            is_open = (possible & ~available).any() & (available.sum() > 1)
            possible = refresh(
                is_open, lambda _, *args: engine.possible(*args), possible, *edges, available
            )
        return possible, state

    def exact_bands(self, problem: Problem, tally: Tally) -> dict[int, Stretch]:
        """The band of each arm that has data."""
        bands = {}
        for k, (name, sigma) in enumerate(zip(problem.names, problem.sigmas, strict=True)):
            if count := tally.counts[name]:
                spread = 2 * exact_number(self.alpha) * sp.log(tally.t) / count
                width = sigma * sp.sqrt(spread) + exact_number(self.slack)
                mean = exact_number(f"{tally.means[name]:.15g}")
                bands[k] = Stretch(Real.of(mean - width), Real.of(mean + width), False, False)
        return bands

    def solve(self, problem: Problem, tally: Tally, available: np.ndarray) -> ConfidenceSet:
        allowed = Product(problem, self.exact_bands(problem, tally), available)
        arms = np.flatnonzero(available).tolist()
        winning = {} if allowed.is_empty else {k: allowed.winning(k) for k in arms}
        candidates = [k for k, region in winning.items() if not region.is_empty()]
        notes = [RESOLUTION for region in allowed.regions if isinstance(region, BoxRegion)]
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

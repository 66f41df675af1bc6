"""KL-UCB (Garivier and Cappé, 2011)."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit._jax.backend import JAX, Array
from symbandit.data.arrays import TallyArrays
from symbandit.errors import number
from symbandit.inference.dispersion import estimate
from symbandit.policies.index import IndexPolicy
from symbandit.sets.engine import Engine


@dataclass(frozen=True)
class KLUCB(IndexPolicy):
    """Takes the highest utility of a q with n_k KL(μ̂_k, q) <= log t + c log log t.

    Args:
        c: The weight of the second term; 0 works best in practice.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.KLUCB(c=3)).policy.name
        'kl-ucb(c=3)'
    """

    c: float = 0
    short = "kl-ucb"

    def __post_init__(self) -> None:
        number("c", self.c, closed=True)

    def index(self, engine: Engine, tally: TallyArrays, rng: Array) -> Array:
        dispersion, tally = estimate(engine.problem.noise, tally), tally.anticipated()
        level = jnp.log(jnp.maximum(tally.t, 1))
        if self.c:
            level += self.c * jnp.log(jnp.maximum(level, 1))
        budget = level * dispersion.upper(level) / jnp.maximum(tally.counts, 1)
        interval = engine.family.interval(JAX, tally.means, budget)
        return engine.utility.extremes(*interval)[1]

"""KL-UCB (Garivier and Cappé, 2011)."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.errors import number
from symbandit.policies.index import IndexPolicy


@dataclass(frozen=True)
class KLUCB(IndexPolicy):
    """Takes the highest utility of a q with n_k KL(μ̂_k, q) <= log t + c log log t."""

    c: float = 0
    short = "kl-ucb"

    def __post_init__(self) -> None:
        number("c", self.c, closed=True)

    def index(self, engine: Engine, tally: TallyArrays, rng: Array) -> Array:
        tally = tally.anticipated()
        level = jnp.log(jnp.maximum(tally.t, 1))
        if self.c:
            level += self.c * jnp.log(jnp.maximum(level, 1))
        interval = engine.family.interval(tally.means, level / jnp.maximum(tally.counts, 1))
        return engine.utility.extremes(*interval)[1]

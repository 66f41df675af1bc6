"""Thompson sampling on each arm's own posterior."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.errors import number
from symbandit.policies.index import IndexPolicy


def arm_draws(engine: Engine, tally: TallyArrays, beta: Array, rng: Array) -> Array:
    """The utility of one draw from each arm's own posterior."""
    if tally.pending is not None and not engine.problem.is_bernoulli:
        ahead = tally.anticipated().means  # an arm with no reward yet has no mean to draw around
        tally = tally._replace(sums=jnp.where(tally.counts > 0, tally.sums, ahead))
    return engine.utility(engine.family.draw(tally, beta, rng))


@dataclass(frozen=True)
class Thompson(IndexPolicy):
    """Draws each mean from Normal(μ̂_k, β σ_k² / n_k), or from a Beta for Bernoulli rewards."""

    beta: float = 1
    short = "ts"

    def __post_init__(self) -> None:
        number("beta", self.beta)

    def index(self, engine: Engine, tally: TallyArrays, rng: Array) -> Array:
        return arm_draws(engine, tally, self.beta, rng)

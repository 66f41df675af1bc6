"""Thompson sampling on each arm's own posterior."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit._jax.backend import JAX, Array
from symbandit._jax.draws import Draws
from symbandit.data.arrays import TallyArrays
from symbandit.errors import number
from symbandit.inference.dispersion import Dispersion, estimate
from symbandit.policies.index import IndexPolicy
from symbandit.problem.families.family import IDENTITY
from symbandit.sets.engine import Engine


def arm_draws(
    engine: Engine, tally: TallyArrays, dispersion: Dispersion, rng: Array, beta: float = 1
) -> Array:
    """The utility of one draw from each arm's own posterior."""
    sums, draws = tally.sums, Draws(rng)
    if tally.pending is not None and engine.family.link is IDENTITY:
        # An arm with no reward yet has no mean to draw around.
        sums = jnp.where(tally.counts > 0, sums, tally.anticipated().means)
    drawn = beta * dispersion.draw(draws)
    return engine.utility(engine.family.draw_means(JAX, draws, tally.counts, sums, drawn))


@dataclass(frozen=True)
class Thompson(IndexPolicy):
    """Draws each mean from its own posterior: Normal(μ̂_k, β σ_k² / n_k), a Beta or a gamma.

    Args:
        beta: Above 1 it widens the posteriors, and so explores more.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.Thompson(beta=2)).policy.name
        'ts(beta=2)'
    """

    beta: float = 1
    ignores_pending = True
    short = "ts"

    def __post_init__(self) -> None:
        number("beta", self.beta)

    def index(self, engine: Engine, tally: TallyArrays, rng: Array) -> Array:
        return arm_draws(engine, tally, estimate(engine.problem.noise, tally), rng, self.beta)

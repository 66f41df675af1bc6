"""UCB-S (Lattimore and Munos, 2014)."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.policies.index import IndexPolicy
from symbandit.sets.bands import Bands
from symbandit.sets.engine import Engine


@dataclass(frozen=True)
class UCBS(IndexPolicy):
    """Takes the highest utility that any θ in the bands allows; acts as UCB if none is left.

    Args:
        alpha: The α of the bands; larger explores more.
        slack: How far a formula or a table may be from the true mean. It widens each band.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.UCBS(slack=0.1)).policy.name
        'ucb-s(slack=0.1)'
    """

    alpha: float = 3
    slack: float = 0
    short = "ucb-s"

    def __post_init__(self) -> None:
        Bands(self.alpha, self.slack)

    def index(self, engine: Engine, tally: TallyArrays, rng: Array) -> Array:
        low, high = Bands(self.alpha, self.slack).edges(engine, tally, anticipate=True)
        index = engine.highest(low, high)
        # Where the utility needs θ there is no UCB to fall back on: gather data evenly.
        needs_theta = engine.problem.utility_needs_theta
        fallback = -tally.pulls if needs_theta else engine.utility.extremes(low, high)[1]
        return jnp.where((index > -jnp.inf).any(), index, fallback)

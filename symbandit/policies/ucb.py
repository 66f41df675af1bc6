"""UCB (Auer, Cesa-Bianchi and Fischer, 2002)."""

from dataclasses import dataclass

from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.errors import number
from symbandit.policies.index import IndexPolicy
from symbandit.sets.bands import Bands
from symbandit.sets.engine import Engine


@dataclass(frozen=True)
class UCB(IndexPolicy):
    """Takes the highest utility within μ̂_k ± sqrt(2 α σ_k² log t / n_k).

    For Bernoulli rewards σ is 1/2. Counts and amounts have no such σ, and take their `Bands`.

    Args:
        alpha: The α of the index; larger explores more.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.UCB(alpha=2)).policy.name
        'ucb(alpha=2)'
    """

    alpha: float = 3
    short = "ucb"

    def __post_init__(self) -> None:
        number("alpha", self.alpha)

    def index(self, engine: Engine, tally: TallyArrays, rng: Array) -> Array:
        bands = Bands(self.alpha, sigma=engine.family.scale)
        return engine.utility.extremes(*bands.edges(engine, tally, anticipate=True))[1]

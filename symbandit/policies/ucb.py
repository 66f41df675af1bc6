"""UCB (Auer, Cesa-Bianchi and Fischer, 2002)."""

from dataclasses import dataclass

from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.errors import number
from symbandit.evidence.bands import Bands
from symbandit.policies.index import IndexPolicy


@dataclass(frozen=True)
class UCB(IndexPolicy):
    """Takes the highest utility within μ̂_k ± sqrt(2 α σ_k² log t / n_k)."""

    alpha: float = 3
    short = "ucb"

    def __post_init__(self) -> None:
        number("alpha", self.alpha)

    def index(self, engine: Engine, tally: TallyArrays, rng: Array) -> Array:
        return engine.utility.extremes(*Bands(self.alpha).edges(engine, tally.anticipated()))[1]

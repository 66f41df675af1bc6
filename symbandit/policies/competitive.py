"""The paper's ALGORITHM-C."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.engine.backend import Array, unless_all
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.evidence.bands import Bands
from symbandit.evidence.confidence import checked_sets
from symbandit.evidence.sets import Sets
from symbandit.policies.policy import State, looks_best
from symbandit.policies.wrapper import Wrapper


class CompetitiveState(NamedTuple):
    """The states of the wrapped policy and of the sets, and the count of pruned choices."""

    inner: State
    sets: State
    pruned: Array


@partial(jax.jit, static_argnums=(0, 1), inline=True)
def _narrow(
    sets: Sets, engine: Engine, state: CompetitiveState, tally: TallyArrays, available: Array | None
) -> tuple[Array, CompetitiveState]:
    possible, memory = sets.possible(engine, state.sets, tally, available)
    allowed = np.ones(engine.n_arms, bool) if available is None else available
    narrowed = allowed & (possible | ~(allowed & possible).any())
    return narrowed, state._replace(sets=memory, pruned=state.pruned + (narrowed != allowed).any())


@dataclass(frozen=True)
class Competitive(Wrapper):
    """Lets a policy choose only the arms that can be best of those allowed, by the confidence set.

    If the set is empty, the policy chooses as it would alone.

    Args:
        policy: A policy, its short form, or an object of your own with a `choose` method.
        sets: `Bands(alpha=3)` as in the paper, or `Likelihood()`.
    """

    policy: Any
    sets: Sets = Bands()

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(uses_prior=checked_sets(self.sets).uses_prior or self.uses_prior)

    @property
    def name(self) -> str:
        return f"{self.policy.name}-c" + ("" if self.sets == Bands() else f" [{self.sets}]")

    def init(self, engine: Engine) -> CompetitiveState:
        return CompetitiveState(self.policy.init(engine), self.sets.init(engine), np.float64(0))

    def choose(
        self, engine: Engine, state: CompetitiveState, tally: TallyArrays, allowed: Array, rng: Any
    ) -> tuple[Array, CompetitiveState]:
        allowed, narrowed = _narrow(
            self.sets, engine, state._replace(inner=None), tally, unless_all(allowed)
        )
        arm, inner = self.policy.choose(engine, state.inner, tally, allowed, rng)
        return arm, narrowed._replace(inner=inner)

    def recommend(self, engine: Engine, state: CompetitiveState, tally: TallyArrays) -> Array:
        candidates, _ = _narrow(self.sets, engine, state._replace(inner=None), tally, None)
        arm = self.policy.recommend(engine, state.inner, tally)
        return jnp.where(candidates[arm], arm, looks_best(engine, tally, candidates))

    def pruned(self, state: CompetitiveState) -> Array:
        return state.pruned

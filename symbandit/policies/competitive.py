"""The paper's ALGORITHM-C: any policy, held to the arms that the confidence set leaves."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar, unless_all
from symbandit._jax.programs import jit
from symbandit.data.arrays import TallyArrays
from symbandit.policies.policy import Choice, Policy, Rng, Sampler, State, looks_best
from symbandit.policies.short_forms import as_policy
from symbandit.policies.user_policy import PolicyLike
from symbandit.sets.bands import Bands
from symbandit.sets.confidence import checked_sets
from symbandit.sets.confidence_set import Sets
from symbandit.sets.engine import Engine


class CompetitiveState(NamedTuple):
    """The states of the wrapped policy and of the sets."""

    inner: State
    sets: State


@jit("soon", 2)
def _candidates(
    sets: Sets, engine: Engine, state: State, tally: TallyArrays, available: Array | None
) -> tuple[Array, Array, State]:
    """The candidates' mask, whether it leaves out an available arm, and the sets' new state."""
    possible, state = sets.possible(engine, state, tally, available)
    allowed = np.ones(engine.n_arms, bool) if available is None else available
    narrowed = allowed & (possible | ~(allowed & possible).any())
    return narrowed, (narrowed != allowed).any(), state


@dataclass(frozen=True)
class Competitive(Policy):
    """Lets a policy choose only the arms that can be best of those allowed, by the confidence set.

    If the set is empty, the policy chooses as it would alone.

    Args:
        policy: A policy, its short form, or an object of your own with a `choose` method.
        sets: `Bands(alpha=3)` as in the paper, or `Likelihood()`.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.Competitive("ts")).policy.name
        'ts-c'
    """

    policy: PolicyLike
    sets: Sets = Bands()

    def __init_subclass__(cls) -> None:
        """It is as traceable as what it wraps, whichever methods a subclass overrides."""

    def __post_init__(self) -> None:
        inner = as_policy(self.policy, Competitive)
        vars(self).update(
            policy=inner,
            traceable=inner.traceable,
            reads_squares=inner.reads_squares,
            ignores_pending=inner.ignores_pending,
            uses_prior=checked_sets(self.sets).uses_prior or inner.uses_prior,
        )

    @property
    def wrapped(self) -> Policy:
        """`policy`, which is resolved as soon as the wrapper is made."""
        assert isinstance(self.policy, Policy)
        return self.policy

    @property
    def is_built_in(self) -> bool:
        return super().is_built_in and self.wrapped.is_built_in

    @property
    def learns(self) -> bool:
        return self.wrapped.learns

    @property
    def name(self) -> str:
        return f"{self.wrapped.name}-c" + ("" if self.sets == Bands() else f" [{self.sets}]")

    @property
    def kind_of_set(self) -> Sets:
        return self.sets

    def init(self, engine: Engine) -> CompetitiveState:
        return CompetitiveState(self.wrapped.init(engine), self.sets.init(engine))

    def choose(
        self, engine: Engine, state: CompetitiveState, tally: TallyArrays, allowed: Array, rng: Rng
    ) -> tuple[Array, State]:
        choice, state = self.decide(engine, state, tally, allowed, rng)
        return choice.arm, state

    def decide(
        self, engine: Engine, state: CompetitiveState, tally: TallyArrays, allowed: Array, rng: Rng
    ) -> tuple[Choice, CompetitiveState]:
        allowed, is_pruned, sets = _candidates(
            self.sets, engine, state.sets, tally, unless_all(allowed)
        )
        choice, inner = self.wrapped.decide(engine, state.inner, tally, allowed, rng)
        return choice._replace(is_pruned=is_pruned), CompetitiveState(inner, sets)

    def sampler(
        self,
        engine: Engine,
        state: CompetitiveState,
        tally: TallyArrays,
        allowed: Array,
        rng: Array,
    ) -> tuple[Sampler, CompetitiveState]:
        allowed, is_pruned, sets = _candidates(
            self.sets, engine, state.sets, tally, unless_all(allowed)
        )
        draw, inner = self.wrapped.sampler(engine, state.inner, tally, allowed, rng)
        state = CompetitiveState(inner, sets)
        return lambda *args: draw(*args)._replace(is_pruned=is_pruned), state

    def shares(self, state: CompetitiveState) -> np.ndarray | None:
        return self.wrapped.shares(state.inner) if self.wrapped.is_built_in else None

    def update(
        self,
        engine: Engine,
        state: State,
        tally: TallyArrays,
        arm: Array | int,
        reward: Scalar,
        rng: Rng,
    ) -> State:
        return state._replace(
            inner=self.wrapped.update(engine, state.inner, tally, arm, reward, rng)
        )

    def recommend(self, engine: Engine, state: CompetitiveState, tally: TallyArrays) -> Array:
        candidates, *_ = _candidates(self.sets, engine, state.sets, tally, None)
        arm = self.wrapped.recommend(engine, state.inner, tally)
        return jnp.where(candidates[arm], arm, looks_best(engine, tally, candidates))

"""A policy around another one."""

from typing import Any

from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.policies.policy import Policy, State


class Wrapper(Policy):
    """Passes on what it does not change. Its state is a named tuple with the field `inner`."""

    policy: Policy

    def __init_subclass__(cls) -> None:
        """A wrapper is as traceable as what it wraps, whichever methods it overrides."""

    def __post_init__(self) -> None:
        from symbandit.policies.catalogue import resolve  # it lists the wrappers

        inner = resolve(self.policy)
        vars(self).update(policy=inner, traceable=inner.traceable, uses_prior=inner.uses_prior)
        vars(self).update(reads_squares=self.reads_squares or inner.reads_squares)

    @property
    def is_built_in(self) -> bool:
        return super().is_built_in and self.policy.is_built_in

    @property
    def learns(self) -> bool:
        return self.policy.learns

    def update(
        self, engine: Engine, state: State, tally: TallyArrays, arm: Array, reward: Array, rng: Any
    ) -> State:
        return state._replace(
            inner=self.policy.update(engine, state.inner, tally, arm, reward, rng)
        )

    def pruned(self, state: State) -> Array:
        return self.policy.pruned(state.inner)

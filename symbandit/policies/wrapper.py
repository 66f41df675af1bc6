"""A policy around another one."""

from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.evidence.sets import Sets
from symbandit.policies.policy import Policy, Rng, State


class Wrapper(Policy):
    """States `decide`, and passes on the rest. Its state has the field `inner`."""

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
        self, engine: Engine, state: State, tally: TallyArrays, arm: Array, reward: Array, rng: Rng
    ) -> State:
        return state._replace(
            inner=self.policy.update(engine, state.inner, tally, arm, reward, rng)
        )

    @property
    def kind_of_set(self) -> Sets | None:
        return self.policy.kind_of_set

    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Rng
    ) -> tuple[Array, State]:
        choice, state = self.decide(engine, state, tally, allowed, rng)
        return choice.arm, state

"""A policy around another one."""

from symbandit._jax.backend import Array, Scalar
from symbandit.data.arrays import TallyArrays
from symbandit.policies.policy import Policy, Rng, State
from symbandit.policies.user_policy import PolicyLike
from symbandit.sets.confidence_set import Sets
from symbandit.sets.engine import Engine


class Wrapper(Policy):
    """A wrapper defines `decide` and passes the rest on. Its state has the field `inner`."""

    policy: PolicyLike

    def __init_subclass__(cls) -> None:
        """A wrapper is as traceable as what it wraps, whichever methods it overrides."""

    def __post_init__(self) -> None:
        from symbandit.policies.catalogue import resolve  # it lists the wrappers

        inner = resolve(self.policy)
        vars(self).update(policy=inner, traceable=inner.traceable, uses_prior=inner.uses_prior)
        vars(self).update(reads_squares=self.reads_squares or inner.reads_squares)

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

    @property
    def kind_of_set(self) -> Sets | None:
        return self.wrapped.kind_of_set

    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Rng
    ) -> tuple[Array, State]:
        choice, state = self.decide(engine, state, tally, allowed, rng)
        return choice.arm, state

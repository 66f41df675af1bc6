"""The one step that makes a choice and says why, for simulator, agent, `next_arms` and replay."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.forms import Numeric
from symbandit._jax.keys import Streams
from symbandit._jax.programs import jit
from symbandit.data.arrays import TallyArrays
from symbandit.policies.policy import Choice, Policy, Reason, Rng, State, overruled
from symbandit.policies.shares import reserved
from symbandit.sets.engine import Engine


class Step(Numeric):
    """Applies minimum shares, and then the policy, to the arms that are available and not barred.

    `t` counts the pulls so far, pending ones included, and picks the round's key from `streams`.
    `shares` are by arm, and hold in whichever segment is available. A choice serves a `cohort`
    of rounds, so that is what a share sets aside.
    """

    numeric = ("view",)

    def __init__(
        self, engine: Engine, policy: Policy, shares: tuple[float, ...], cohort: int
    ) -> None:
        self.view = policy.view(engine) if policy.is_built_in else engine
        self.policy, self.shares, self.cohort = policy, shares, cohort

    def choose(
        self,
        state: State,
        tally: TallyArrays,
        available: Array,
        streams: Streams,
        t: Array | int,
        rng: Rng | None = None,
    ) -> tuple[Choice, State]:
        """The choice, and the policy's new state.

        `rng` takes the place of the round's key: a plain policy's Generator, or a trial's key.
        At t = -1 no share is due, so the choice is the policy's own.
        """
        rng = jax.random.fold_in(streams.choose, t) if rng is None else rng
        args = self.view, state, tally, available, rng
        if not any(self.shares):
            return self.policy.decide(*args)
        due = _due(self.shares, available, streams.share, t // self.cohort)
        return overruled(self.policy, due, Reason.MIN_SHARE, *args)

    def sampler(
        self, state: State, tally: TallyArrays, available: Array, streams: Streams, t: Array
    ) -> tuple[Callable[[TallyArrays, Array], Choice], State]:
        """`choose` as a function of the tally and t, for rounds in which no reward comes in."""
        rng = jax.random.fold_in(streams.choose, t)
        draw, state = self.policy.sampler(self.view, state, tally, available, rng)

        def choose(tally: TallyArrays, t: Array) -> Choice:
            choice = draw(tally, jax.random.fold_in(streams.choose, t))
            if not any(self.shares):
                return choice
            return choice.unless(_due(self.shares, available, streams.share, t), Reason.MIN_SHARE)

        return choose, state

    def recommend(self, state: State, tally: TallyArrays, available: Array) -> Array:
        """The available arm that the policy would name at the end."""
        kind = type(self.policy) if self.policy.is_built_in else Policy  # which calls `recommend`
        return kind.best(self.policy, self.view, state, tally, available)

    def learn(
        self,
        state: State,
        tally: TallyArrays,
        arm: Array,
        reward: Array,
        streams: Streams,
        t: Array,
    ) -> State:
        """A traceable policy's state after the reward of round t, which the tally includes."""
        rng = jax.random.fold_in(streams.update, t)
        return self.policy.update(self.view, state, tally, arm, reward, rng)


@jit("soon", 1)
def _due(shares: tuple[float, ...], available: Array, stream: Array, t: Array | int) -> Array:
    """The available arm that the round is set aside for, or -1."""
    arm = reserved(np.array(shares), stream, t)
    cell = arm + available.argmax() // len(shares) * len(shares)
    return jnp.where(available[cell] & (arm >= 0) & (t >= 0), cell, -1)

"""The live agent's choices, on the simulator's own policy functions and random keys."""

import copy
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.engine import keys
from symbandit.engine.backend import Array, jit
from symbandit.engine.engine import Engine
from symbandit.engine.keys import Purpose
from symbandit.engine.tally import TallyArrays
from symbandit.policies.policy import Policy, State

_AT_ONCE = 128


class Desk(NamedTuple):
    """All that a choice depends on besides the policy's state: rows by arm, packed in one array.

    Each choice adds `shares` to what an allowed arm is `owed`; an arm owed a whole pull gets it.
    `allowed` is the last row.
    """

    counts: Array
    sums: Array
    squares: Array
    pending: Array
    owed: Array
    shares: Array
    allowed: Array

    @property
    def tally(self) -> TallyArrays:
        """The rewards seen and pending."""
        return TallyArrays(*self[:4])

    def narrowed(self, xp: Any) -> Array:
        """The arms that the policy may take."""
        owed = (self.owed + self.shares) * self.allowed
        is_first = np.arange(len(owed)) == owed.argmax()
        return xp.where(owed.max() >= 1, is_first, self.allowed > 0)

    def after(self, xp: Any, arm: Array) -> "Desk":
        """With one more pull pending."""
        is_chosen = np.arange(len(self.owed)) == arm
        owed = xp.maximum(self.owed + self.shares * self.allowed - is_chosen, 0)
        return self._replace(pending=self.pending + is_chosen, owed=owed)


class Plan(NamedTuple):
    """Some choices, with the packed desk and the policy's state after them."""

    packed: np.ndarray
    state: State
    arms: list[int]


class Planner:
    """For a traceable policy. Round t's key is that of the simulator's run 0."""

    def __init__(self, engine: Engine, policy: Policy) -> None:
        self.engine, self.policy = engine, policy
        self._choose, self._learn = jit("soon")(self._choices), jit("soon")(self._update)

    def _choices(self, order: Array, state: State, seed: Array) -> tuple[Array, State]:
        """Choices in a row, or trials of the next one from number `trial` on: one program.

        Each array that enters or leaves costs time. So `order` is the packed desk followed by
        the count and `trial`, and the arms follow the desk that comes back.
        """
        packed, (count, trial) = order[:-2].reshape(len(Desk._fields), -1), order[-2:].astype(int)
        is_trial = trial >= 0

        def step(i: Array, carry: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
            desk, before = Desk(*carry[0]), carry[1]
            stream = keys.stream(seed, 0, jnp.where(is_trial, Purpose.LOOK, Purpose.CHOOSE))
            rng = jax.random.fold_in(
                stream, jnp.where(is_trial, trial + i, desk.tally.pulls.sum().astype(int))
            )
            arm, state = self.policy.choose(
                self.engine, before, desk.tally, desk.narrowed(jnp), rng
            )
            if not self.policy.is_built_in:  # a built-in's choice only brings its caches up to date
                state = jax.tree.map(partial(jnp.where, is_trial & (count > 1)), before, state)
            after = jnp.where(is_trial, carry[0], jnp.stack(desk.after(jnp, arm)))
            return after, state, carry[2].at[i].set(arm)

        packed, state, arms = jax.lax.fori_loop(
            0, count, step, (packed, state, jnp.zeros(_AT_ONCE))
        )
        return jnp.concatenate([packed.ravel(), arms]), state

    def plan(
        self, packed: np.ndarray, state: State, seed: Any, count: int, is_trial: bool = False
    ) -> Plan:
        """So many choices, each made with the earlier ones pending; or so many trials of one."""
        arms: list[int] = []
        for done in range(0, count, _AT_ONCE):
            size = min(_AT_ONCE, count - done)
            order = np.concatenate([packed.ravel(), (size, done if is_trial else -1)])
            found, state = self._choose(order, state, seed)
            found = np.array(found)
            packed = found[:-_AT_ONCE].reshape(packed.shape)
            arms += found[-_AT_ONCE:][:size].astype(int).tolist()
        return Plan(packed, state, arms)

    def _update(
        self, state: State, tally: TallyArrays, arm: Array, reward: Array, seed: Array
    ) -> State:
        rng = jax.random.fold_in(keys.stream(seed, 0, Purpose.UPDATE), tally.t.astype(int) - 1)
        return self.policy.update(self.engine, state, tally, arm, reward, rng)

    def learn(self, state: State, tally: TallyArrays, arm: int, reward: float, seed: Any) -> State:
        """The state after a reward that the tally includes."""
        return self._learn(state, tally, arm, reward, seed)


class PlainPlanner(Planner):
    """For a policy that is not traceable. Its `seed` is a NumPy Generator."""

    def plan(
        self, packed: np.ndarray, state: State, seed: Any, count: int, is_trial: bool = False
    ) -> Plan:
        desk, arms = Desk(*packed.copy()), []
        start, rng = (self.policy, state), copy.deepcopy(seed) if is_trial else seed
        for _ in range(count):
            policy, state = (
                copy.deepcopy(start, {id(self.engine): self.engine})
                if is_trial
                else (self.policy, state)
            )
            arm, state = policy.choose(self.engine, state, desk.tally, desk.narrowed(np), rng)
            arms.append(int(arm))
            desk = desk if is_trial else desk.after(np, arms[-1])
        return Plan(np.array(desk), state, arms)

    def learn(self, state: State, tally: TallyArrays, arm: int, reward: float, seed: Any) -> State:
        return self.policy.update(self.engine, state, tally, arm, reward, seed)


_shared = lru_cache(maxsize=64)(Planner)


def planner(engine: Engine, policy: Policy) -> Planner:
    """The planner that suits the policy. Built-in ones share compiled code."""
    if policy.is_built_in:
        return _shared(engine, policy)
    return (Planner if policy.traceable else PlainPlanner)(engine, policy)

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
from symbandit.policies.policy import Policy, State, overruled
from symbandit.policies.shares import reserved

_AT_ONCE = 128


class Desk(NamedTuple):
    """All that a choice depends on besides the policy's state: rows by arm, packed in one array.

    `allowed` is the last row.
    """

    counts: Array
    sums: Array
    squares: Array
    pending: Array
    allowed: Array

    @property
    def tally(self) -> TallyArrays:
        """The rewards seen and pending."""
        return TallyArrays(*self[:4])

    def after(self, arm: Array) -> "Desk":
        """With one more pull pending."""
        return self._replace(pending=self.pending + (np.arange(len(self.pending)) == arm))


class Plan(NamedTuple):
    """Some choices, with the packed desk and the policy's state after them."""

    packed: np.ndarray
    state: State
    arms: list[int]


class Planner:
    """For a traceable policy. Round t's key is that of the simulator's run 0."""

    def __init__(self, engine: Engine, policy: Policy, shares: tuple[float, ...]) -> None:
        self.engine, self.policy, self.shares = engine, policy, np.array(shares)
        self._choose = jit("soon", static_argnums=0)(self._choices)
        self._learn, self._reserved = jit("soon")(self._update), jit("soon")(self._reserve)

    def _reserve(self, desk: Desk, seed: Array) -> Array:
        arm = reserved(
            self.shares, keys.stream(seed, 0, Purpose.SHARE), desk.tally.pulls.sum().astype(int)
        )
        return jnp.where(desk.allowed[arm] > 0, arm, -1)

    def _choices(
        self, is_everyone: bool, order: Array, state: State, seed: Array
    ) -> tuple[Array, State]:
        """Choices in a row, or trials of the next one from number `trial` on: one program.

        Each array that enters or leaves costs time. So `order` is the packed desk followed by
        the count and `trial`, and the arms follow the desk that comes back.
        """
        packed, (count, trial) = order[:-2].reshape(len(Desk._fields), -1), order[-2:].astype(int)
        is_trial = trial >= 0

        def step(i: Array, carry: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
            desk, before = Desk(*carry[0]), carry[1]
            # The first trial is the real choice, so the arm that is chosen never has no chance.
            stream = keys.stream(seed, 0, Purpose.CHOOSE)
            rng = jax.random.fold_in(stream, desk.tally.pulls.sum().astype(int))
            rng = keys.trial(rng, jnp.where(is_trial, trial + i, 0))
            allowed = np.ones(self.engine.n_arms, bool) if is_everyone else desk.allowed > 0
            args = self.engine, before, desk.tally, allowed, rng
            if self.shares.any():
                forced = jnp.where(is_trial, -1, self._reserve(desk, seed))
                arm, state = overruled(self.policy, forced, *args)
            else:
                arm, state = self.policy.choose(*args)
            if not self.policy.is_built_in:  # a built-in's choice only brings its caches up to date
                state = jax.tree.map(partial(jnp.where, is_trial & (count > 1)), before, state)
            after = jnp.where(is_trial, carry[0], jnp.stack(desk.after(arm)))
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
            found, state = self._choose(bool(packed[-1].all()), order, state, seed)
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
    """For a policy that is not traceable. Its `seed` is the number and a NumPy Generator."""

    def plan(
        self, packed: np.ndarray, state: State, seed: Any, count: int, is_trial: bool = False
    ) -> Plan:
        desk, arms = Desk(*packed.copy()), []
        start, rng = (self.policy, state), copy.deepcopy(seed[1]) if is_trial else seed[1]
        for _ in range(count):
            policy, state = (
                copy.deepcopy(start, {id(self.engine): self.engine})
                if is_trial
                else (self.policy, state)
            )
            forced = (
                int(self._reserved(desk, seed[0])) if self.shares.any() and not is_trial else -1
            )
            arm, state = overruled(
                policy, forced, self.engine, state, desk.tally, desk.allowed > 0, rng
            )
            arms.append(int(arm))
            desk = desk if is_trial else desk.after(arms[-1])
        return Plan(np.array(desk), state, arms)

    def learn(self, state: State, tally: TallyArrays, arm: int, reward: float, seed: Any) -> State:
        return self.policy.update(self.engine, state, tally, arm, reward, seed[1])


_shared = lru_cache(maxsize=64)(Planner)


def planner(engine: Engine, policy: Policy, shares: np.ndarray) -> Planner:
    """The planner that suits the policy. Built-in ones share compiled code."""
    if policy.is_built_in:
        return _shared(engine, policy, tuple(shares))
    return (Planner if policy.traceable else PlainPlanner)(engine, policy, tuple(shares))

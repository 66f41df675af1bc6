"""The live agent's choices, on the simulator's own policy functions and random keys."""

import copy
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.engine import keys
from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.engine.keys import Purpose
from symbandit.engine.tally import TallyArrays
from symbandit.policies.policy import Policy, State

_AT_ONCE = 1024
_SAMPLES = 10_240
_PLAIN_SAMPLES = 2_000


class Desk(NamedTuple):
    """All that a choice depends on besides the policy's state: rows by arm, packed in one array.

    Each choice adds `shares` to what an allowed arm is `owed`; an arm owed a whole pull gets it.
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


class Planner:
    """For a traceable policy. Round t's key is that of the simulator's run 0."""

    def __init__(self, engine: Engine, policy: Policy) -> None:
        self.engine, self.policy = engine, policy
        self._one, self._many, self._sample = map(jax.jit, (self._step, self._steps, self._draws))
        self._learn = jax.jit(self._update)

    def choose(self, desk: Desk, state: State, rng: Array) -> tuple[Array, State]:
        """One choice with the given key or generator."""
        return self.policy.choose(
            self.engine, state, desk.tally, desk.narrowed(jnp if self.policy.traceable else np), rng
        )

    def _step(self, packed: Array, state: State, seed: Array) -> tuple[Array, State]:
        desk = Desk(*packed)
        rng = jax.random.fold_in(
            keys.stream(seed, 0, Purpose.CHOOSE), desk.tally.pulls.sum().astype(int)
        )
        arm, state = self.choose(desk, state, rng)
        return jnp.stack(desk.after(jnp, arm)), state

    def _steps(
        self, packed: Array, state: State, seed: Array, count: Array
    ) -> tuple[Array, State, Array]:
        def step(i: Array, carry: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
            packed, state = self._step(carry[0], carry[1], seed)
            return packed, state, carry[2].at[i].set(Desk(*(packed - carry[0])).pending.argmax())

        done: tuple[Array, State, Array] = jax.lax.fori_loop(
            0, count, step, (packed, state, jnp.zeros(_AT_ONCE, int))
        )
        return done

    def plan(
        self, packed: np.ndarray, state: State, seed: Any, count: int
    ) -> tuple[np.ndarray, State, list[int]]:
        """So many choices, each made with the earlier ones pending."""
        if count == 1:
            new, state = self._one(packed, state, seed)
            new = np.array(new)
            return new, state, [int((new[3] - packed[3]).argmax())]
        arms: list[int] = []
        for done in range(0, count, _AT_ONCE):
            packed, state, found = self._many(packed, state, seed, min(_AT_ONCE, count - done))
            arms += np.asarray(found)[: count - done].tolist()
        return np.array(packed), state, arms

    def _update(
        self, state: State, tally: TallyArrays, arm: Array, reward: Array, seed: Array
    ) -> State:
        rng = jax.random.fold_in(keys.stream(seed, 0, Purpose.UPDATE), tally.t.astype(int) - 1)
        return self.policy.update(self.engine, state, tally, arm, reward, rng)

    def learn(self, state: State, tally: TallyArrays, arm: int, reward: float, seed: Any) -> State:
        """The state after a reward that the tally includes."""
        return self._learn(state, tally, arm, reward, seed)

    def _draws(self, packed: Array, state: State, seed: Array) -> Array:
        if self.policy.is_built_in:  # their choices only bring caches up to date: do that once
            _, state = self._step(packed, state, seed)
        rngs = jax.random.split(keys.stream(seed, 0, Purpose.LOOK), _SAMPLES)
        return jax.lax.map(
            lambda rng: self.choose(Desk(*packed), state, rng)[0], rngs, batch_size=64
        )

    def sample(self, packed: np.ndarray, state: State, seed: Any) -> np.ndarray:
        """The next choice under many other keys."""
        return np.asarray(self._sample(packed, state, seed))


class PlainPlanner(Planner):
    """For a policy that is not traceable. Its `seed` is a NumPy Generator."""

    def plan(
        self, packed: np.ndarray, state: State, seed: Any, count: int
    ) -> tuple[np.ndarray, State, list[int]]:
        desk, arms = Desk(*packed.copy()), []
        for _ in range(count):
            arm, state = self.choose(desk, state, seed)
            arms.append(int(arm))
            desk = desk.after(np, arms[-1])
        return np.array(desk), state, arms

    def learn(self, state: State, tally: TallyArrays, arm: int, reward: float, seed: Any) -> State:
        return self.policy.update(self.engine, state, tally, arm, reward, seed)

    def sample(self, packed: np.ndarray, state: State, seed: Any) -> np.ndarray:
        rng, arms = copy.deepcopy(seed), []
        for _ in range(_PLAIN_SAMPLES):
            policy, own = copy.deepcopy((self.policy, state), {id(self.engine): self.engine})
            desk = Desk(*packed.copy())
            arms.append(int(policy.choose(self.engine, own, desk.tally, desk.narrowed(np), rng)[0]))
        return np.array(arms)


_shared = lru_cache(maxsize=64)(Planner)


def planner(engine: Engine, policy: Policy) -> Planner:
    """The planner that suits the policy. Built-in ones share compiled code."""
    if policy.is_built_in:
        return _shared(engine, policy)
    return (Planner if policy.traceable else PlainPlanner)(engine, policy)

"""The live agent's calls of the step, on the random keys of the simulator's run 0."""

import copy
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array, while_loop
from symbandit._jax.cache import frozen, is_due
from symbandit._jax.forms import Numeric
from symbandit._jax.keys import Streams
from symbandit._jax.programs import cached, jit
from symbandit.data.arrays import TallyArrays
from symbandit.policies.drawing import DrawingPolicy
from symbandit.policies.policy import Choice, Policy, Reason, State
from symbandit.policies.step import Step
from symbandit.sets.engine import Engine

T = TypeVar("T")
_AT_ONCE = 32
"""The most choices in a call. XLA spreads larger arrays over threads, which doubles the time."""


class Position(NamedTuple):
    """All that a choice depends on. `generator` serves a policy that is not traceable.

    `seed` holds the seed and the number of the run, which is 0 outside a simulation.
    `ahead` are the pulls that a tally of effective counts lacks. They keep the rounds' keys apart.
    """

    tally: TallyArrays
    state: State
    seed: Array
    generator: np.random.Generator | None
    ahead: float = 0


class Plan(NamedTuple):
    """Some choices, how many had each `Reason`, the last one, and the position after them."""

    arms: list[int]
    reasons: np.ndarray
    last: Choice
    position: Position


class _Request(NamedTuple):
    """A request for choices in a row, or for trials of the next one from number `trial` on.

    It enters compiled code as one vector, since each array that enters or leaves costs time.
    """

    tally: TallyArrays
    available: Array
    size: Array
    trial: Array
    ahead: Array
    is_renewed: Array

    @classmethod
    def of(cls, vector: Array, is_everyone: bool) -> "_Request":
        *rows, marks = vector[:-4].reshape(6, -1)
        available = np.ones(len(marks), bool) if is_everyone else marks > 0
        return cls(TallyArrays(*rows), available, *vector[-4:].astype(int))

    @property
    def round(self) -> Array:
        """The pulls so far."""
        return self.tally.pulls.sum().astype(int) + self.ahead

    def key(self, seed: Array, i: Array | int) -> Array:
        """The key of trial i. The first trial is the real choice, so that never has no chance."""
        of_round = jax.random.fold_in(Streams.of(*seed).choose, self.round)
        return keys.trial(of_round, jnp.where(self.trial >= 0, self.trial + i, 0))


class _Chosen(NamedTuple):
    """The choices of one call so far. They leave compiled code as one vector, in this order.

    Attributes:
        size: The number of choices.
        arms: Their arms, padded to `_AT_ONCE`.
        last: The fields of the last `Choice`.
        reasons: How many choices had each `Reason`.
        pending: By arm, the pending pulls after them.
    """

    size: Any
    arms: Array
    last: Array
    reasons: Array
    pending: Array


class _Carry(NamedTuple):
    """What one choice hands to the next. `state` is None for a built-in policy."""

    waits_for_cache: Any
    made: _Chosen
    state: State


@jit("soon")
def _first_key(vector: Array, seed: Array) -> Array:
    return _Request.of(vector, True).key(seed, 0)


class Planner(Numeric):
    """Makes choices and updates for a traceable policy, in compiled code.

    A built-in's choice changes its state only by renewing caches, which is rare and takes most of
    the code. So choices are made with frozen caches, and a second program renews them when due.
    """

    numeric = ("step",)

    def __init__(self, step: Step, has_rules: bool) -> None:
        self.step, self._has_rules = step, has_rules

    def _choice(
        self, request: _Request, state: State, seed: Array, i: Array
    ) -> tuple[Choice, State]:
        t = jnp.where(request.trial >= 0, -1, request.round)
        args = request.tally, request.available, Streams.of(*seed), t, request.key(seed, i)
        return self.step.choose(state, *args)

    @jit("soon", 2)
    def _after_choice(self, is_everyone: bool, vector: Array, state: State, seed: Array) -> State:
        _, after = self._choice(_Request.of(vector, is_everyone), state, seed, np.array(0))
        return after

    def _renewed(self, is_everyone: bool, vector: np.ndarray, state: State, seed: Array) -> State:
        """The state with its caches renewed."""
        policy, request = self.step.policy, _Request.of(vector, False)
        if not isinstance(policy, DrawingPolicy):
            return self._after_choice(is_everyone, vector, state, seed)
        rng = _first_key(vector, seed)
        return policy.renewed(self.step.view, state, request.tally, request.available, rng)

    @jit("soon", 3)
    def _choices(
        self, is_everyone: bool, is_single: bool, vector: Array, state: State, seed: Array
    ) -> tuple[Array, State]:
        """Make the requested choices, up to the first for which a cache is due.

        Returns the fields of `_Chosen` as one vector, and the new state of a user's own policy.
        """
        request, is_built_in = _Request.of(vector, is_everyone), self.step.policy.is_built_in
        is_trial = request.trial >= 0

        def choose(carry: _Carry) -> _Carry:
            i, arms, _, reasons, pending = carry.made
            tally, before = request.tally._replace(pending=pending), carry.state
            choice, after = self._choice(
                request._replace(tally=tally), frozen(state) if is_built_in else before, seed, i
            )
            made = _Chosen(
                i + 1,
                jnp.asarray(arms).at[i].set(choice.arm),
                jnp.array(choice, float),
                reasons + (np.arange(len(Reason)) == choice.reason),
                jnp.where(is_trial, pending, tally.chosen(choice.arm).waiting),
            )
            if not is_built_in:
                after = jax.tree.map(partial(jnp.where, is_trial), before, after)
                return _Carry(False, made, after)
            waits = is_due(after) & (i >= request.is_renewed)
            return _Carry(waits, jax.tree.map(partial(jnp.where, waits), carry.made, made), None)

        def goes_on(carry: _Carry) -> Any:
            return ~carry.waits_for_cache & (carry.made.size < request.size)

        arms, last, reasons = map(jnp.zeros, (_AT_ONCE, len(Choice._fields), len(Reason)))
        nothing = _Chosen(0, arms, last, reasons, request.tally.waiting)
        start = _Carry(False, nothing, None if is_built_in else state)
        end = choose(start) if is_single else while_loop(goes_on, choose, start)
        return jnp.hstack(end.made), end.state

    def plan(
        self, position: Position, available: np.ndarray, count: int, is_trial: bool = False
    ) -> Plan:
        """Plan `count` pulls, each with the earlier ones pending; or `count` trials of one pull."""
        is_everyone = bool(available.all()) and not self._has_rules
        arms: list[int] = []
        tally, state, seed, _, ahead = position
        reasons, is_renewed = np.zeros(len(Reason)), False
        # These are the places at which three fields of `_Chosen` start in its vector.
        last_at, pending_at = 1 + _AT_ONCE, -len(available)
        reasons_at = last_at + len(Choice._fields)
        while (done := len(arms)) < count:
            wanted = min(_AT_ONCE, count - done)
            numbers = wanted, done if is_trial else -1, ahead, is_renewed
            columns = tally.counts, tally.sums, tally.squares, tally.freedom, tally.waiting
            request = np.concatenate([*columns, available, numbers])
            if is_renewed:
                state = self._renewed(is_everyone, request, state, seed)
            packed, new_state = self._choices(is_everyone, count == 1, request, state, seed)
            made, state = np.array(packed), state if new_state is None else new_state
            tally, size = tally._replace(pending=made[pending_at:]), int(made[0])
            arms += made[1 : 1 + size].astype(int).tolist()
            reasons += made[reasons_at:pending_at]
            is_renewed = size < wanted
        last = Choice(*made[last_at:reasons_at].tolist())
        return Plan(arms, reasons, last, Position(tally, state, seed, None))

    @jit("soon", 1)
    def _update(self, position: Position, arm: Array, reward: Array) -> State:
        tally, state, seed = position.tally, position.state, position.seed
        return self.step.learn(
            state, tally, arm, reward, Streams.of(*seed), tally.t.astype(int) - 1
        )

    def learn(self, position: Position, arm: int, reward: float) -> State:
        """The state after a reward that the tally includes."""
        return self._update(position, arm, reward)

    def observed(self, position: Position, arm: int, reward: float) -> Position:
        """The position after one more reward."""
        position = position._replace(tally=position.tally.observed(arm, reward))
        if not self.step.policy.learns:
            return position
        return position._replace(state=self.learn(position, arm, reward))

    def peek(self, position: Position, available: np.ndarray) -> Plan:
        """The next choice, without making it."""
        return self.plan(position, available, 1)

    def copied(self, position: Position) -> Position:
        """A position that can be played on without changing this one."""
        return position


class PlainPlanner(Planner):
    """The planner of a policy that is not traceable, and may change state or generator in place."""

    def plan(
        self, position: Position, available: np.ndarray, count: int, is_trial: bool = False
    ) -> Plan:
        tally, state, seed, rng, ahead = position
        arms, reasons = [], np.zeros(len(Reason))
        streams = streams_of(*seed.tolist())
        rng = copy.deepcopy(rng) if is_trial else rng
        for _ in range(count):
            step, t = self.step, int(tally.pulls.sum() + ahead)
            if is_trial:
                (step, state), t = self._copy((step, position.state)), -1
            choice, state = step.choose(state, tally, available, streams, t, rng)
            arms.append(int(choice.arm))
            reasons[int(choice.reason)] += 1
            tally = tally if is_trial else tally.chosen(arms[-1])
        return Plan(arms, reasons, choice, Position(tally, state, seed, rng))

    def learn(self, position: Position, arm: int, reward: float) -> State:
        tally, state, rng = position.tally, position.state, position.generator
        return self.step.policy.update(self.step.view, state, tally, arm, reward, rng)

    def peek(self, position: Position, available: np.ndarray) -> Plan:
        step, position = self._copy((self.step, position))
        return PlainPlanner(step, self._has_rules).plan(position, available, 1)

    def copied(self, position: Position) -> Position:
        return self._copy(position)

    def _copy(self, value: T) -> T:
        return copy.deepcopy(value, {id(self.step.view): self.step.view})


streams_of = lru_cache(maxsize=16)(jit("soon")(Streams.of))
"""The keys of a seed and a run, for code that is not compiled."""


def _made(engine: Engine, policy: Policy, shares: tuple[float, ...], cohort: int) -> Planner:
    step, has_rules = Step(engine, policy, shares, cohort), engine.problem.rules is not None
    return (Planner if policy.traceable else PlainPlanner)(step, has_rules)


_shared = cached(_made)


def planner(engine: Engine, policy: Policy, shares: tuple[float, ...], cohort: int) -> Planner:
    """The planner that suits the policy. A user's own policy may change, so it gets a new one."""
    return (_shared if policy.is_built_in else _made)(engine, policy, shares, cohort)

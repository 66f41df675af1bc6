"""The live agent's calls of the step, on the random keys of the simulator's run 0."""

import copy
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.engine import keys
from symbandit.engine.backend import Array, jit
from symbandit.engine.keys import Streams
from symbandit.live import cohorts
from symbandit.policies.policy import Choice, Reason, State
from symbandit.policies.step import Step

T = TypeVar("T")
_AT_ONCE = 32
"""Choices a call. With larger arrays XLA spreads a call over threads, which doubles its time."""


class Position(NamedTuple):
    """All that a choice depends on. `generator` serves a policy that is not traceable.

    `ahead` are the pulls that a tally of effective counts lacks. They keep the rounds' keys apart.
    `streak` tells which cohort is open, in a trial that has cohorts.
    """

    tally: TallyArrays
    state: State
    seed: Array
    generator: np.random.Generator | None
    ahead: float = 0
    streak: np.ndarray | None = None


class Plan(NamedTuple):
    """Some choices, how many had each `Reason`, the last one, and the position after them."""

    arms: list[int]
    reasons: np.ndarray
    last: Choice
    position: Position


class Planner:
    """For a traceable policy."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self._choose = jit("soon", static_argnums=0)(self._choices)
        self._learn = jit("soon")(self._update)

    def _choices(
        self, is_everyone: bool, order: Array, state: State, seed: Array
    ) -> tuple[Array, State]:
        """Choices in a row, or trials of the policy's next one from number `trial` on.

        Each array that enters or leaves costs time. So `order` holds the tally, the available
        arms, the count, `trial` and `ahead`; and back come the arms, the last choice, the count
        of each reason and the pending pulls.
        """
        *rows, marks = order[:-3].reshape(6, -1)
        count, trial, ahead = order[-3:].astype(int)
        available = np.ones(len(marks), bool) if is_everyone else marks > 0
        is_trial, streams = trial >= 0, Streams.of(seed)

        def choose(
            i: Array, carry: tuple[jax.Array, Array, Array, Array, State]
        ) -> tuple[jax.Array, Array, Array, Array, State]:
            arms, _, reasons, pending, before = carry
            tally = TallyArrays(*rows[:4])._replace(pending=pending)
            t = tally.pulls.sum().astype(int) + ahead
            # The first trial is the real choice, so the arm that is chosen never has no chance.
            rng = keys.trial(
                jax.random.fold_in(streams.choose, t), jnp.where(is_trial, trial + i, 0)
            )
            choice, state = self.step.choose(
                before, tally, available, streams, jnp.where(is_trial, -1, t), rng
            )
            if not self.step.policy.is_built_in:  # a built-in's choice only renews its caches
                state = jax.tree.map(partial(jnp.where, is_trial), before, state)
            pending = jnp.where(is_trial, pending, tally.chosen(choice.arm).waiting)
            reasons += np.arange(len(Reason)) == choice.reason
            return arms.at[i].set(choice.arm), jnp.array(choice, float), reasons, pending, state

        start = *map(jnp.zeros, (_AT_ONCE, len(Choice._fields), len(Reason))), rows[4], state
        *found, state = jax.lax.fori_loop(0, count, choose, start)
        return jnp.concatenate(found), state

    def plan(
        self, position: Position, available: np.ndarray, count: int, is_trial: bool = False
    ) -> Plan:
        """So many pulls, each chosen with the earlier ones pending; or so many trials of one.

        An open cohort is filled before the policy is asked again.
        """
        if (streak := position.streak) is None:
            return self._chosen(position, available, count, is_trial)
        arms: list[int] = []
        reasons, ahead = np.zeros(len(Reason)), position.ahead
        while len(arms) < count:
            arm, left = cohorts.places_left(streak, self.step.cohort, available)
            if not left:
                plan = self._chosen(position, available, count if is_trial else 1, is_trial)
                new, last, position = plan.arms, plan.last, plan.position._replace(ahead=ahead)
                reasons += plan.reasons
            else:
                new = [arm] * (count if is_trial else min(left, count - len(arms)))
                tally, last = position.tally, Choice(np.array(arm), int(Reason.COHORT))
                pending = tally.waiting + np.bincount(new, minlength=len(streak))
                position = position._replace(tally=tally._replace(pending=pending))
                reasons[Reason.COHORT] += len(new)
            arms += new
            streak = cohorts.extended(self.step.engine.problem, streak, new[-1], len(new))
        return Plan(arms, reasons, last, position._replace(ahead=0, streak=streak))

    def _chosen(
        self, position: Position, available: np.ndarray, count: int, is_trial: bool
    ) -> Plan:
        """The same with a choice for each pull."""
        is_everyone = bool(available.all()) and not self.step.engine.problem.rules
        (tally, state, seed, _, ahead, _), arms, reasons = position, [], np.zeros(len(Reason))
        end = _AT_ONCE + len(Choice._fields)
        for done in range(0, count, _AT_ONCE):
            size = min(_AT_ONCE, count - done)
            order = np.concatenate([*tally[:5], available, (size, done if is_trial else -1, ahead)])
            found, state = self._choose(is_everyone, order, state, seed)
            found = np.array(found)
            tally = tally._replace(pending=found[-len(available) :])
            arms += found[:size].astype(int).tolist()
            reasons += found[end : -len(available)]
        last = Choice(*found[_AT_ONCE:end].tolist())
        return Plan(arms, reasons, last, Position(tally, state, seed, None))

    def _update(self, position: Position, arm: Array, reward: Array) -> State:
        tally, state, seed = position[:3]
        return self.step.learn(state, tally, arm, reward, Streams.of(seed), tally.t.astype(int) - 1)

    def learn(self, position: Position, arm: int, reward: float) -> State:
        """The state after a reward that the tally includes."""
        return self._learn(position, arm, reward)

    def peek(self, position: Position, available: np.ndarray) -> Choice:
        """The next choice, without making it."""
        return self.plan(position, available, 1).last

    def copied(self, position: Position) -> Position:
        """A position that can be played on without changing this one."""
        return position


class PlainPlanner(Planner):
    """For a policy that is not traceable, which may change its state and generator in place."""

    def _chosen(
        self, position: Position, available: np.ndarray, count: int, is_trial: bool
    ) -> Plan:
        (tally, state, seed, rng, ahead, _), arms, reasons = position, [], np.zeros(len(Reason))
        streams = _streams(seed)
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
        tally, state, _, rng, *_ = position
        return self.step.policy.update(self.step.engine, state, tally, arm, reward, rng)

    def peek(self, position: Position, available: np.ndarray) -> Choice:
        step, position = self._copy((self.step, position))
        return PlainPlanner(step).plan(position, available, 1).last

    def copied(self, position: Position) -> Position:
        return self._copy(position)

    def _copy(self, value: T) -> T:
        return copy.deepcopy(value, {id(self.step.engine): self.step.engine})


_streams = jax.jit(Streams.of)
_shared = lru_cache(maxsize=64)(Planner)


def planner(step: Step) -> Planner:
    """The planner that suits the policy. Built-in ones share compiled code."""
    if step.policy.is_built_in:
        return _shared(step)
    return (Planner if step.policy.traceable else PlainPlanner)(step)

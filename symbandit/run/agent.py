"""A live experiment."""

import copy
import os
from collections.abc import Mapping
from typing import Any, overload

import jax
import numpy as np
import pandas as pd

from symbandit.data.names import Names
from symbandit.data.records import Records, to_tally
from symbandit.data.tally import MAX_REWARD, Tally
from symbandit.engine.backend import in_float64
from symbandit.engine.engine import engine_of
from symbandit.engine.keys import MAX_SEED
from symbandit.engine.tally import TallyArrays
from symbandit.errors import InputError, number, whole_number
from symbandit.evidence.verdict import Stopping, Verdict
from symbandit.policies.catalogue import default_policy, resolve
from symbandit.problem.problem import Problem
from symbandit.run import plain, storage
from symbandit.run.planner import Desk, planner
from symbandit.run.simulate import MAX_BATCH, warn_of_unused_prior
from symbandit.run.status import Status

_NO_REWARD: Any = object()


class Agent:
    """Picks arms for a real experiment, and takes their rewards whenever they come.

    A chosen arm counts as pending until a reward of that arm is observed.

    Args:
        problem: The problem.
        policy: A policy or its short form. The default is guarded "ts-theta-c", or guarded
            "ts-c" where an unbounded Θ has no prior.
        seed: Fixes all randomness.
        min_share: Arms mapped to the least share of the choices that they get, as for a control.
    """

    @in_float64
    def __init__(
        self,
        problem: Problem,
        policy: Any = None,
        seed: int = 0,
        *,
        min_share: Mapping[Any, float] | None = None,
    ) -> None:
        self.engine = engine_of(problem)
        self.problem, self.seed = problem, whole_number("seed", seed, 0, MAX_SEED)
        self.policy = default_policy(problem) if policy is None else resolve(policy)
        warn_of_unused_prior(problem, [self.policy])
        problem.sigma  # noqa: B018  A prior on σ is refused now, not at the first choice.
        self._names, self._planner = Names(problem.names), planner(self.engine, self.policy)
        self._packed = np.zeros((len(Desk._fields), len(problem.names)))
        self._state = self.policy.init(self.engine)
        self._rng: Any = (
            jax.device_put(self.seed) if self.policy.traceable else plain.generator(self.seed, 0)
        )
        self._has_chosen = False
        if not isinstance(min_share, Mapping | None):
            raise InputError('min_share must map arms to shares, such as {"control": 0.1}.')
        for arm, share in (min_share or {}).items():
            self._desk.shares[self._names.index(arm)] = number(
                f'The share of arm "{arm}"', share, 0, 1, closed=True
            )
        if self._desk.shares.sum() > 1 + 1e-9:
            raise InputError("The minimum shares add up to more than 1. Lower them.")

    @property
    def _desk(self) -> Desk:
        return Desk(*self._packed)

    @property
    def tally(self) -> Tally:
        """What has been observed, and what is pending."""
        return to_tally(self.problem.names, self._packed[:4])

    def _ready(self, among: Any) -> np.ndarray:
        """The packed desk for the next choice."""
        packed = self._packed.copy()
        packed[-1] = True if among is None else self._names.mask(among)
        if not self._has_chosen:
            desk = Desk(*packed)
            # A random start gives an arm its share even if each choice is made by a new agent.
            rng = np.random.default_rng([self.seed, int(desk.tally.pulls.sum())])
            desk.owed[:] = rng.random(len(desk.owed)) * (desk.shares > 0)
        return packed

    @overload
    def choose(self, n: None = None, among: Any = None) -> str: ...

    @overload
    def choose(self, n: int, among: Any = None) -> list[str]: ...

    @in_float64
    def choose(self, n: int | None = None, among: Any = None) -> str | list[str]:
        """The name of the arm to try next; with `n`, a list of so many.

        `among` names the arms that are available now.
        """
        count = 1 if n is None else whole_number("n", n, 1, MAX_BATCH)
        packed, state, arms = self._planner.plan(self._ready(among), self._state, self._rng, count)
        if not all(0 <= k < packed.shape[1] and packed[-1, k] for k in set(arms)):
            raise InputError(f"{self.policy.name}.choose returned an arm that was not allowed.")
        self._packed, self._state, self._has_chosen = packed, state, True
        return self.problem.names[arms[0]] if n is None else [self.problem.names[k] for k in arms]

    def observe(self, arm: Any, reward: Any = _NO_REWARD) -> None:
        """Take results, for any arms and in any order. If one is wrong, none is taken.

        Give an arm and its reward, a list of each, or data: a Tally, a data frame or a log's path.
        """
        is_sound = isinstance(reward, float | int) and (
            reward in (0, 1) if self.problem.is_bernoulli else abs(reward) < MAX_REWARD
        )
        if is_sound and isinstance(arm, str) and not self.policy.learns:
            tally = TallyArrays(*self._packed[:4])
            self._packed[:4] = tally.observed(self._names.index(arm), reward)[:4]
            return
        self._take(self.problem.records(arm if reward is _NO_REWARD else _frame(arm, reward)))

    @in_float64
    def _take(self, records: Records) -> None:
        is_blank = np.isnan(records.sums)
        if records.log is not None and "source" not in records.log.attrs and is_blank.any():
            row = records.log.index[is_blank.argmax()]
            raise InputError(
                f"The data, row {row}: the reward is NaN. Leave the row out until it is known."
            )
        tally, state, rng = self._desk.tally, self._state, self._rng
        if self.policy.learns or (len(records.arms) == 1 and records.has_rows):
            if (records.counts[~is_blank] > 1).any():
                raise InputError(
                    f"{self.policy.name} learns from single rewards. Give rows, not totals."
                )
            state, rng = (state, rng) if self.policy.traceable else copy.deepcopy((state, rng))
            is_in = ~is_blank & (records.counts > 0)
            for arm, reward in zip(
                records.arms[is_in].tolist(), records.sums[is_in].tolist(), strict=True
            ):
                tally = tally.observed(arm, reward)
                state = (
                    self._planner.learn(state, tally, arm, reward, rng)
                    if self.policy.learns
                    else state
                )
            totals = np.array(tally[:4])
        else:
            totals = records.added_to(self._packed[:3])
            totals[3] = np.maximum(tally.pending - (totals[0] - tally.counts), 0)
        # Once the agent has chosen, blank rows stand for its own choices, which it has counted.
        totals[3] = (np.maximum if self._has_chosen else np.add)(totals[3], records.totals()[3, 0])
        self._packed[:4], self._state, self._rng = totals, state, rng

    def cancel(self, arm: Any = None, n: int = 1) -> None:
        """Forget `n` pending pulls of an arm whose rewards will never come; or all pending."""
        if arm is None:
            self._desk.pending[:] = 0
        else:
            k = self._names.index(arm)
            self._desk.pending[k] = max(self._desk.pending[k] - whole_number("n", n), 0)

    @in_float64
    def probabilities(self, among: Any = None) -> dict[str, float]:
        """Each arm's chance of being the next choice, from some thousands of trial choices."""
        trials = 10_240 if self.policy.traceable else 2_000
        arms = self._planner.plan(self._ready(among), self._state, self._rng, trials, True).arms
        return self.problem.by_name(
            (np.bincount(arms, minlength=len(self.problem.names)) / len(arms)).tolist()
        )

    @in_float64
    def status(self) -> Status:
        """The tally, the confidence set, why each other arm is out, and the model check."""
        state = self._planner.plan(self._ready(None), self._state, self._rng, 1, True).state
        return Status(self.engine, self.policy, state, self._desk.tally)

    def verdict(self, delta: float = 0.05, margin: float = 0) -> Verdict:
        """Whether you may stop. It is wrong at most `delta` of the time, however often you ask.

        With a `margin`, any arm within that of the best is a right answer.
        """
        return Stopping(delta, margin).verdict(self.engine, self.tally)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent as JSON. A crash leaves the old file or the new one, whole."""
        generator = None if self.policy.traceable else self._rng.bit_generator.state
        storage.write(
            path,
            storage.Saved(
                self.problem,
                self.policy,
                self.seed,
                self._desk,
                self._has_chosen,
                generator,
                self._state,
            ),
        )

    @classmethod
    @in_float64
    def load(
        cls, path: str | os.PathLike[str], *, policy: Any = None, prior: Any = None
    ) -> "Agent":
        """A saved agent, which continues exactly as the unsaved one would.

        A `policy` or `prior` that was an object of your own must be given again.
        """
        saved = storage.read(path, policy, prior)
        agent = cls(saved.problem, saved.policy, saved.seed)
        agent._packed, agent._state, agent._has_chosen = (
            np.array(saved.desk),
            saved.state,
            saved.has_chosen,
        )
        if saved.generator is not None:
            agent._rng.bit_generator.state = saved.generator
        return agent

    def __repr__(self) -> str:
        return (
            f"Agent({self.policy.name}, {len(self.problem.names)} arms, {self.tally.t:,} rewards)"
        )


def _frame(arms: Any, rewards: Any) -> pd.DataFrame:
    arms, rewards = (np.atleast_1d(np.asarray(x, object)) for x in (arms, rewards))
    if rewards.ndim != 1 or arms.shape not in ((1,), rewards.shape):
        raise InputError(
            f"There are {arms.size} arms for {rewards.size} rewards. Give one of each a row."
        )
    return pd.DataFrame({"arm": np.broadcast_to(arms, rewards.shape), "reward": rewards.tolist()})

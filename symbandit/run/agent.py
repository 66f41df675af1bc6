"""A live experiment."""

import copy
import functools
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast, overload

import jax
import numpy as np
import pandas as pd

from symbandit.data.names import Names
from symbandit.data.records import Records, to_tally
from symbandit.data.tally import MAX_REWARD, Tally
from symbandit.engine.backend import in_float64, refuse_if_forked
from symbandit.engine.engine import engine_of
from symbandit.engine.keys import MAX_SEED
from symbandit.engine.tally import TallyArrays
from symbandit.errors import InputError, whole_number
from symbandit.evidence.verdict import Stopping, Verdict
from symbandit.policies.catalogue import default_policy, resolve
from symbandit.policies.shares import read_shares
from symbandit.problem.problem import Problem
from symbandit.run import plain, storage
from symbandit.run.planner import Desk, planner
from symbandit.run.simulate import MAX_BATCH, warn_of_unused_prior
from symbandit.run.status import Status

_NO_REWARD: Any = object()
F = TypeVar("F", bound=Callable[..., Any])


def _alone(method: F) -> F:
    """One thread at a time uses an agent."""

    @functools.wraps(method)
    def call(self: "Agent", *args: Any, **kwargs: Any) -> Any:
        refuse_if_forked()
        with self._lock:
            return method(self, *args, **kwargs)

    return cast(F, call)


class Agent:
    """Picks arms for a real experiment, and takes their rewards whenever they come.

    A chosen arm counts as pending until a reward of that arm is observed. Threads may share an
    agent; processes may not.

    Args:
        problem: The problem.
        policy: A policy or its short form. The default is guarded "ts-theta-c", or guarded
            "ts-c" where an unbounded Θ has no prior.
        seed: Fixes all randomness.
        min_share: Arms mapped to the share of the rounds that is set aside for them, as for a
            control. The policy may choose them in the other rounds too.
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
        self._names = Names(problem.names)
        self._shares = read_shares(min_share, self._names)
        self._planner = planner(self.engine, self.policy, self._shares)
        self._packed = np.zeros((len(Desk._fields), len(problem.names)))
        self._state = self.policy.init(self.engine)
        self._rng: Any = (
            jax.device_put(self.seed)
            if self.policy.traceable
            else (self.seed, plain.generator(self.seed, 0))
        )
        self._has_chosen = False
        self._lock = threading.RLock()
        self._versions: dict[Path, bytes] = {}

    @property
    def _desk(self) -> Desk:
        return Desk(*self._packed)

    @property
    @_alone
    def tally(self) -> Tally:
        """What has been observed, and what is pending."""
        return to_tally(self.problem.names, self._packed[:4])

    def _ready(self, among: Any) -> np.ndarray:
        """The packed desk for the next choice."""
        packed = self._packed.copy()
        packed[-1] = True if among is None else self._names.mask(among)
        return packed

    @overload
    def choose(self, n: None = None, among: Any = None) -> str: ...

    @overload
    def choose(self, n: int, among: Any = None) -> list[str]: ...

    @_alone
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

    @_alone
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

    @_alone
    def cancel(self, arm: Any = None, n: int = 1) -> None:
        """Forget `n` pending pulls of an arm whose rewards will never come; or all pending."""
        if arm is None:
            self._desk.pending[:] = 0
        else:
            k = self._names.index(arm)
            self._desk.pending[k] = max(self._desk.pending[k] - whole_number("n", n), 0)

    @_alone
    @in_float64
    def probabilities(self, among: Any = None) -> dict[str, float]:
        """Each arm's chance of being the next choice: its propensity, to log for `replay`.

        The policy's part comes from some thousands of trial choices.
        """
        trials, packed = 10_240 if self.policy.traceable else 2_000, self._ready(among)
        arms = self._planner.plan(packed, self._state, self._rng, trials, True).arms
        shares = self._shares * packed[-1]
        free = max(1 - shares.sum(), 0) * np.bincount(arms, minlength=len(shares)) / trials
        return self.problem.by_name(np.minimum(shares + free, 1).tolist())

    @_alone
    @in_float64
    def status(self, among: Any = None) -> Status:
        """The tally, the confidence set, why each other arm is out, and the model check."""
        packed = self._ready(among)
        state = self._planner.plan(packed, self._state, self._rng, 1, True).state
        return Status(self.engine, self.policy, state, self._desk.tally, packed[-1] > 0)

    def verdict(self, delta: float = 0.05, margin: float = 0, among: Any = None) -> Verdict:
        """Whether you may stop. It is wrong at most `delta` of the time, however often you ask.

        With a `margin`, any arm within that of the best is a right answer. With `among`, the
        question is which of those arms is best.
        """
        return Stopping(delta, margin).verdict(self.engine, self.tally, self._ready(among)[-1] > 0)

    @_alone
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent as JSON. A crash leaves the old file or the new one, whole.

        A file that has changed since this agent loaded or saved it is not overwritten.
        """
        generator = None if self.policy.traceable else self._rng[1].bit_generator.state
        saved = storage.Saved(
            self.problem,
            self.policy,
            self.seed,
            self._desk,
            self._shares,
            self._has_chosen,
            generator,
            self._state,
        )
        place = Path(path).resolve()
        self._versions[place] = storage.write(path, saved, self._versions.get(place))

    @classmethod
    @in_float64
    def load(
        cls, path: str | os.PathLike[str], *, policy: Any = None, prior: Any = None
    ) -> "Agent":
        """A saved agent, which continues exactly as the unsaved one would.

        A `policy` or `prior` that was an object of your own must be given again.
        """
        saved, version = storage.read(path, policy, prior)
        agent = cls(
            saved.problem, saved.policy, saved.seed, min_share=saved.problem.by_name(saved.shares)
        )
        agent._versions[Path(path).resolve()] = version
        agent._packed, agent._state, agent._has_chosen = (
            np.array(saved.desk),
            saved.state,
            saved.has_chosen,
        )
        if saved.generator is not None:
            agent._rng[1].bit_generator.state = saved.generator
        return agent

    @_alone
    def __deepcopy__(self, _: object) -> "Agent":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _lock=threading.RLock())
        for name in ("_packed", "_state", "_rng", "_versions"):
            setattr(twin, name, copy.deepcopy(getattr(self, name), {id(self.engine): self.engine}))
        return twin

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "An agent cannot be pickled: a copy in another process would repeat its choices and "
            "keep its rewards to itself. Use save(path) and Agent.load(path) to store or move it."
        )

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

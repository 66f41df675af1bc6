"""A live experiment."""

import functools
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast, overload

import jax
import numpy as np
import pandas as pd

from symbandit.bayes.dispersion import estimate
from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.data.names import Among, Arm, Names
from symbandit.data.records import Records, to_tally
from symbandit.data.tally import MAX_REWARD, Tally
from symbandit.engine import keys
from symbandit.engine.backend import in_float64, refuse_if_forked
from symbandit.engine.engine import engine_of
from symbandit.engine.keys import MAX_SEED
from symbandit.errors import InputError, whole_number
from symbandit.evidence.verdict import Stopping, Verdict
from symbandit.live import storage
from symbandit.live.planner import Position, planner
from symbandit.live.status import Status
from symbandit.policies.catalogue import resolve
from symbandit.policies.own import PolicyLike
from symbandit.policies.policy import Reason
from symbandit.policies.shares import read_shares
from symbandit.policies.step import Step
from symbandit.problem.problem import Problem
from symbandit.study.simulate import MAX_BATCH, warn_of_unused_prior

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
        policy: A policy or its short form. The default is "ts-robust".
        seed: Fixes all randomness.
        min_share: Arms mapped to the share of the rounds that is set aside for them, as for a
            control. The policy may choose them in the other rounds too.

    Example:
        >>> agent = sb.Agent(sb.load("three-arm"), "ts-c")
        >>> agent.observe(agent.choose(), 2.5)
        >>> agent
        Agent(ts-c, 3 arms, 1 rewards)
    """

    @in_float64
    def __init__(
        self,
        problem: Problem,
        policy: PolicyLike | None = None,
        seed: int = 0,
        *,
        min_share: Mapping[Any, float] | None = None,
    ) -> None:
        self.engine = engine_of(problem)
        self.problem, self.seed = problem, whole_number("seed", seed, 0, MAX_SEED)
        self.policy = resolve("ts-robust" if policy is None else policy)
        warn_of_unused_prior(problem, [self.policy])
        estimate(problem.noise, TallyArrays.empty(len(problem.names)), NUMPY)  # checks σ's prior
        self._names = Names(problem.names)
        self._planner = planner(Step(self.engine, self.policy, read_shares(min_share, self._names)))
        self._position = Position(
            TallyArrays(*np.zeros((5, len(problem.names)))),
            self.policy.init(self.engine),
            jax.device_put(self.seed),
            None if self.policy.traceable else keys.generator(self.seed),
        )
        self._has_chosen, self._reasons = False, np.zeros(len(Reason))
        self._lock = threading.RLock()
        self._versions: dict[Path, bytes] = {}

    @property
    def tally(self) -> Tally:
        """What has been observed, and what is pending."""
        return to_tally(self.problem.names, self._position.tally)

    @property
    def reasons(self) -> dict[str, int]:
        """What made the pulls of the last `choose`, with a count for each.

        That is the "policy", a "min_share", or a guard's "forced_exploration" or "misfit".
        """
        return {why.name.lower(): int(n) for why, n in zip(Reason, self._reasons, strict=True) if n}

    @overload
    def choose(self, n: None = None, among: Among = None) -> str: ...

    @overload
    def choose(self, n: int, among: Among = None) -> list[str]: ...

    @_alone
    @in_float64
    def choose(self, n: int | None = None, among: Among = None) -> str | list[str]:
        """The name of the arm to try next; with `n`, a list of so many.

        Args:
            n: The size of a batch to plan.
            among: The arms that are available; all by default.
        """
        count = 1 if n is None else whole_number("n", n, 1, MAX_BATCH)
        available = self._names.mask(among)
        arms, reasons, _, position = self._planner.plan(self._position, available, count)
        if not all(0 <= k < len(available) and available[k] for k in set(arms)):
            raise InputError(f"{self.policy.name}.choose returned an arm that was not allowed.")
        self._position, self._has_chosen, self._reasons = position, True, reasons
        return self.problem.names[arms[0]] if n is None else [self.problem.names[k] for k in arms]

    @_alone
    def observe(self, arm: Any, reward: Any = _NO_REWARD) -> None:
        """Take results, for any arms and in any order. If one is wrong, none is taken.

        Args:
            arm: An arm, or a list of them; or, with no `reward`, a Tally, a data frame or a log's
                path.
            reward: Its reward, or a list of them.
        """
        is_sound = (
            isinstance(reward, float | int)
            and abs(reward) < MAX_REWARD
            and not self.engine.family.impossible(1, reward)
        )
        if is_sound and isinstance(arm, str) and not self.policy.learns:
            tally = self._position.tally.observed(self._names.index(arm), reward)
            self._position = self._position._replace(tally=tally)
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
        position, rows = self._position, records.finished()
        if self.policy.learns or (len(rows.arms) == 1 and records.has_rows):
            if (rows.counts > 1).any():
                raise InputError(
                    f"{self.policy.name} learns from single rewards. Give rows, not totals."
                )
            position = self._planner.copied(position)
            for arm, reward in zip(rows.arms.tolist(), rows.sums.tolist(), strict=True):
                position = position._replace(tally=position.tally.observed(arm, reward))
                if self.policy.learns:
                    position = position._replace(state=self._planner.learn(position, arm, reward))
            tally = position.tally
        else:
            tally = position.tally.merged(records.arrays)
        # Once the agent has chosen, blank rows stand for its own choices, which it has counted.
        pending = (np.maximum if self._has_chosen else np.add)(
            tally.waiting, records.arrays.waiting
        )
        self._position = position._replace(tally=tally._replace(pending=pending))

    @_alone
    def cancel(self, arm: Arm | None = None, n: int = 1) -> None:
        """Forget `n` pending pulls of an arm whose rewards will never come; or all pending.

        Args:
            arm: The arm; every arm by default.
            n: How many of its pulls.
        """
        tally = self._position.tally
        gone = tally.waiting if arm is None else whole_number("n", n) * self._names.mask([arm])
        self._position = self._position._replace(
            tally=tally._replace(pending=np.maximum(tally.waiting - gone, 0))
        )

    @_alone
    @in_float64
    def probabilities(self, among: Among = None) -> dict[str, float]:
        """Each arm's chance of being the next choice: its propensity, to log for `replay`.

        The policy's part comes from some thousands of trial choices.

        Args:
            among: The arms that are available; all by default.

        Returns:
            The chances by arm.
        """
        trials, available = 10_240 if self.policy.traceable else 2_000, self._names.mask(among)
        arms = self._planner.plan(self._position, available, trials, is_trial=True).arms
        shares = np.array(self._planner.step.shares) * available
        free = max(1 - shares.sum(), 0) * np.bincount(arms, minlength=len(shares)) / trials
        return self.problem.by_name(np.minimum(shares + free, 1).tolist())

    @_alone
    @in_float64
    def status(self, among: Among = None) -> Status:
        """The tally, the confidence set, why each other arm is out, the fit and what is next.

        Args:
            among: The arms that are available; all by default.

        Returns:
            A `Status`, which prints as a table.
        """
        available = self._names.mask(among)
        choice = self._planner.peek(self._position, available)
        return Status(self.problem, self.policy, self.tally, available, choice)

    def verdict(self, delta: float = 0.05, margin: float = 0, among: Among = None) -> Verdict:
        """Whether you may stop. It is wrong at most `delta` of the time, however often you ask.

        Args:
            delta: The error rate.
            margin: Any arm within this of the best is a right answer.
            among: The arms to name the best of; all by default.

        Returns:
            A `Verdict`, with the `answer`, the `arm` and a sentence.
        """
        return Stopping(delta, margin).verdict(
            self.engine, self._position.tally, self._names.mask(among)
        )

    @_alone
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent as JSON. A crash leaves the old file or the new one, whole.

        A file that has changed since this agent loaded or saved it is not overwritten.

        Args:
            path: The file.
        """
        tally, state, _, generator = self._position
        saved = storage.Saved(
            self.problem,
            self.policy,
            self.seed,
            tally,
            self._planner.step.shares,
            self._has_chosen,
            None if generator is None else generator.bit_generator.state,
            state,
        )
        place = Path(path).resolve()
        self._versions[place] = storage.write(path, saved, self._versions.get(place))

    @classmethod
    @in_float64
    def load(
        cls, path: str | os.PathLike[str], *, policy: PolicyLike | None = None, prior: Any = None
    ) -> "Agent":
        """A saved agent, which continues exactly as the unsaved one would.

        A `policy` or `prior` that was an object of your own must be given again.

        Args:
            path: A file that `save` wrote.
            policy: Your own policy object, if the agent has one.
            prior: Your own prior object, or a mapping of them by parameter or "sigma".
        """
        saved, version = storage.read(path, policy, prior)
        agent = cls(
            saved.problem, saved.policy, saved.seed, min_share=saved.problem.by_name(saved.shares)
        )
        agent._versions[Path(path).resolve()] = version
        agent._position = agent._position._replace(tally=saved.tally, state=saved.state)
        agent._has_chosen = saved.has_chosen
        if agent._position.generator is not None:
            unchecked: Any = saved.generator  # JSON, which NumPy checks
            agent._position.generator.bit_generator.state = unchecked
        return agent

    @_alone
    def __deepcopy__(self, _: object) -> "Agent":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _lock=threading.RLock())
        twin._position, twin._versions = self._planner.copied(self._position), dict(self._versions)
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

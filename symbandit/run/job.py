"""A unit of simulation: one policy on a block of runs."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.decision import safety
from symbandit.decision.safety import Trial
from symbandit.decision.verdict import Stopping
from symbandit.errors import InputError
from symbandit.policies.policy import Policy, State, looks_best
from symbandit.policies.step import Step
from symbandit.problem.problem import Problem
from symbandit.run.rewards import Kinds, Pool, Source
from symbandit.sets.engine import engine_of


class Setup(NamedTuple):
    """All that compiled code depends on, besides the number of runs in a block."""

    problem: Problem
    policy: Policy
    kinds: Kinds
    cohort: int
    batch: int
    stopping: Stopping | None
    available: tuple[bool, ...]
    shares: tuple[float, ...]

    @property
    def step(self) -> Step:
        """What makes each choice."""
        return Step(engine_of(self.problem), self.policy, self.shares, self.cohort)

    @property
    def kept(self) -> dict[Hashable, Any]:
        """Code that is compiled for the setup belongs to its engine."""
        return engine_of(self.problem).kept

    def allowed(self, trial: Trial | None) -> Array:
        """The available arms that a trial's rules, if there are any, allow."""
        available = np.array(self.available)
        if trial is None:
            return available
        return available & safety.ruling(engine_of(self.problem), trial).allowed

    @property
    def no_data(self) -> TallyArrays:
        """The tally before the first round."""
        tally = TallyArrays.empty(len(self.available))
        return tally._replace(pending=tally.counts) if self.batch > 1 else tally

    def check_pulls(self, pulls: np.ndarray, rounds: np.ndarray | int) -> None:
        """Refuse pulls, by run and arm, unless every round went to an available arm."""
        if (pulls @ np.array(self.available) != rounds).any():
            raise InputError(
                f"{self.policy.name}.choose returned an index that is not an allowed arm's."
            )

    def recommend(self, state: State, tally: TallyArrays, trial: Trial | None) -> Array:
        """The policy's pick at the end; if that is not available, the arm that looks best.

        A trial's rules make their own, which is -1 if no arm that was tried is safe.
        """
        engine, available = engine_of(self.problem), np.array(self.available)
        if trial is not None:
            return safety.ruling(engine, trial).recommended(available)
        arm = self.policy.recommend(engine, state, tally)
        if available.all():
            return arm
        return jnp.where(jnp.asarray(available)[arm], arm, looks_best(engine, tally, available))


class Timing(NamedTuple):
    """The rounds in a batch, each batch's level, and the batches by which rewards are late."""

    batch: int
    levels: np.ndarray
    delay: int


class Job(NamedTuple):
    """`source` and `runs` have one entry for each run of the block."""

    setup: Setup
    source: Source
    pool: Pool
    runs: np.ndarray
    seed: int
    checkpoints: np.ndarray
    timing: Timing | None


class Outcome(NamedTuple):
    """A block's results, with the runs on the first axis. Only a trial has its rewards' `sums`."""

    pulls: np.ndarray
    sums: np.ndarray | None
    pruned: np.ndarray
    recommended: np.ndarray
    stops: np.ndarray | None


Report = Callable[[int], None]
"""Is told of rounds as they are done. It may raise to end the job."""

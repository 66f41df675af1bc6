"""A unit of simulation: one policy on a block of runs."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import Array, Scalar
from symbandit.engine.engine import engine_of
from symbandit.errors import InputError
from symbandit.evidence.ruling import at_the_start, permitted, ruling
from symbandit.evidence.verdict import Stopping
from symbandit.policies.policy import Policy, State, looks_best
from symbandit.policies.step import Step
from symbandit.problem.problem import Problem
from symbandit.study.rewards import Kinds, Pool, Source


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

    @property
    def first_allowed(self) -> np.ndarray:
        """The arms that may be chosen before any result. Refuses rules that leave none."""
        problem, available = self.problem, np.array(self.available)
        return permitted(problem, at_the_start(problem), available) if problem.rules else available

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

    def recommend(self, state: State, tally: TallyArrays, end: Scalar = np.inf) -> Array:
        """The policy's pick at the end; if that is not available, the arm that looks best.

        Rules make their own, which is -1 if the trial came to an early `end` or no arm is safe.
        """
        engine, available = engine_of(self.problem), np.array(self.available)
        if self.problem.rules:
            return jnp.where(end < np.inf, -1, ruling(engine, tally).recommended(available))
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
    """A block's results, with the runs on the first axis."""

    pulls: np.ndarray
    pruned: np.ndarray
    recommended: np.ndarray
    stops: np.ndarray | None


Report = Callable[[int], None]
"""Is told of rounds as they are done. It may raise to end the job."""

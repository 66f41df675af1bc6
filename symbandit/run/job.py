"""A unit of simulation: one policy on a block of runs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.decision.verdict import Stopping, Watch
from symbandit.errors import InputError
from symbandit.policies.policy import Policy
from symbandit.problem.problem import Problem
from symbandit.run.rewards import Kinds, Pool, Source


class Setup(NamedTuple):
    """How a study is run: all that its compiled code depends on, but the runs in a block.

    Attributes:
        cohort: The rounds that one choice serves.
        batch: The rounds after which rewards come in.
        is_timed: Whether there is drift or delay, so that each batch is a period of its own.
        keeps_tallies: Whether the tally at each checkpoint is needed for a decision.
    """

    problem: Problem
    policy: Policy
    kinds: Kinds
    cohort: int
    batch: int
    is_timed: bool
    stopping: Stopping | None
    keeps_tallies: bool
    available: tuple[bool, ...]
    shares: tuple[float, ...]

    @property
    def is_compiled(self) -> bool:
        """Whether the compiled loop can play it. A trial with late results needs an agent."""
        return self.policy.traceable and not (self.is_timed and self.problem.rules)

    def watch(self) -> Watch | None:
        """What records the verdicts, if they are asked for."""
        return (
            Watch(self.stopping, self.problem, np.array(self.available)) if self.stopping else None
        )

    def check_pulls(self, pulls: np.ndarray, rounds: np.ndarray | int) -> None:
        """Refuse pulls, by run and arm, unless every round went to an available arm."""
        if (pulls @ np.array(self.available) != rounds).any():
            raise InputError(
                f"{self.policy.name}.choose returned an index that is not an allowed arm's."
            )


class Timing(NamedTuple):
    """Each batch's level, and the batches by which rewards are late."""

    levels: np.ndarray
    delay: int


class Job(NamedTuple):
    """One policy's work on a block of runs. `source` and `runs` have an entry for each run."""

    setup: Setup
    source: Source
    pool: Pool
    runs: np.ndarray
    seed: int
    checkpoints: np.ndarray
    timing: Timing | None
    max_loss: float | None


class Outcome(NamedTuple):
    """A block's results, with the runs on the first axis.

    Attributes:
        pulls: By checkpoint and arm.
        sums: For a trial, the sum of the rewards by checkpoint and arm.
        pruned: The choices in which a confidence set ruled out an arm.
        recommended: The arm that is named at the end, or -1.
        stops: For each kind of verdict, the round and the arm of the first stop, or -1.
        tallies: What a decision would rest on at each checkpoint, until `safe` is worked out.
        safe: The round and the arm of the first safe choice, or -1.
    """

    pulls: np.ndarray
    sums: np.ndarray | None
    pruned: np.ndarray
    recommended: np.ndarray
    stops: np.ndarray | None
    tallies: TallyArrays | None
    safe: np.ndarray | None = None


Progress = Callable[[int], None]
"""A function that is told of rounds as they are done. It may raise to end the job."""

"""A unit of simulation: one policy on a block of runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symbandit.policies.policy import Policy
from symbandit.problem.problem import Problem
from symbandit.run.truth import Kinds, Pool, Source


class Rules(NamedTuple):
    """All that compiled code depends on, besides the number of runs in a block."""

    problem: Problem
    policy: Policy
    kinds: Kinds
    cohort: int
    batch: int
    stopping: Any


class Job(NamedTuple):
    """`source` and `runs` have one entry for each run of the block."""

    rules: Rules
    source: Source
    pool: Pool
    runs: np.ndarray
    seed: int
    checkpoints: np.ndarray


class Outcome(NamedTuple):
    """A block's results, with the runs on the first axis."""

    pulls: np.ndarray
    pruned: np.ndarray
    recommended: np.ndarray
    stops: Any


Report = Callable[[int], None]
"""Is told of rounds as they are done. It may raise to end the job."""

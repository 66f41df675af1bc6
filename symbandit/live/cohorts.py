"""The cohort that a live trial is filling.

A `streak` has, for the arm of each segment's latest pull, the pulls that it has had in a row; and 0
for the other arms. The cohort is open while that is no multiple of the cohort's size.
"""

import numpy as np

from symbandit.data.records import Records
from symbandit.problem.problem import Problem


def places_left(streak: np.ndarray, size: int, allowed: np.ndarray) -> tuple[int, int]:
    """The allowed arm whose cohort is open, and the places in it; 0 places if there is none."""
    left = (-streak % size) * allowed
    return int(left.argmax()), int(left.max())


def extended(problem: Problem, streak: np.ndarray, arm: int, pulls: float) -> np.ndarray:
    """After so many more pulls of one arm."""
    size = len(problem.roster.arms)
    found = np.where(np.arange(len(streak)) // size == arm // size, 0.0, streak)
    found[arm] = streak[arm] + pulls
    return found


def after(problem: Problem, streak: np.ndarray, new: np.ndarray, records: Records) -> np.ndarray:
    """After records that tell of so many `new` pulls of each arm.

    The latest is the last row of the latest time. Totals by arm have no order, so there it is the
    highest arm whose pulls do not make whole cohorts.
    """
    size = len(problem.roster.arms)
    for segment in np.unique(np.flatnonzero(new > 0) // size).tolist():
        is_own = (new[records.arms] > 0) & (records.arms // size == segment) & (records.counts > 0)
        arms, counts = records.arms[is_own], records.counts[is_own]
        if records.times is not None:
            order = np.lexsort([arms, records.times[is_own]])
        elif records.has_rows:
            order = np.arange(len(arms))
        else:
            order = np.lexsort([arms, new[arms] % problem.cohort > 0])
        arms, counts = arms[order], counts[order]
        arm, others = int(arms[-1]), np.flatnonzero(arms != arms[-1])
        if len(others):
            streak, counts = (
                extended(problem, streak, int(arms[others[-1]]), 0),
                counts[others[-1] + 1 :],
            )
        streak = extended(problem, streak, arm, min(counts.sum(), new[arm]))
    return streak

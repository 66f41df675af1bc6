"""New shares from the totals so far. Of an experiment's work, only this needs JAX."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from symbandit.errors import number
from symbandit.policies.shares import read_shares
from symbandit.policies.user_policy import PolicyLike
from symbandit.problem.problem import Problem
from symbandit.run.agent import Agent
from symbandit.serving.shares import floored

_BATCH = 200, 5_000


def refitted(
    problem: Problem,
    totals: pd.DataFrame,
    policy: PolicyLike | None,
    min_share: Mapping[Any, float] | None,
    floor: float,
    seed: int,
) -> np.ndarray:
    """The policy's shares of the traffic after these totals, as an array of segments by arms."""
    cells, agent = problem.cells, Agent(problem, policy, seed, min_share=min_share)
    has_floor = cells.spread(cells.active)
    floors = number("floor", floor, 0, 1, closed=True) * has_floor / has_floor.sum()
    owed = np.array(read_shares(min_share, cells.finder)) * cells.active
    agent.observe(totals)
    by_segment = []
    for segment in cells.segments or (None,):
        if agent.policy.ignores_pending:
            chances = np.array([*agent.probabilities(segment=segment).values()])
        else:  # its next choice is one arm, and only a batch shows how it would spread the traffic
            plan = agent.choose(int(np.clip(totals["count"].sum() / 10, *_BATCH)), segment=segment)
            chances = np.array([plan.count(arm) for arm in cells.arms]) / len(plan)
        by_segment.append(floored(chances, owed, floors))
    return np.array(by_segment)

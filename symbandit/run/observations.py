"""The arguments of `Agent.observe` as statistics, and a position after those."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from symbandit.data.log import read_log
from symbandit.data.statistics import Statistics
from symbandit.data.tally import Tally
from symbandit.errors import InputError
from symbandit.problem.between_steps import covered
from symbandit.problem.problem import Problem
from symbandit.run.planner import Planner, Position

NO_REWARD: Any = object()


def statistics_of(
    problem: Problem, data: Any, reward: Any, now: Any, **roles: Any
) -> tuple[Problem, Statistics]:
    """The problem with an arm for each row, and the arguments of `Agent.observe` as checked rows.

    With a `reward`, `data` are arms and the `roles` are values. Otherwise the roles name columns.
    """
    roles = {role: value for role, value in roles.items() if value is not None}
    if reward is not NO_REWARD:
        data, roles = _frame(reward, {"arm": data, **roles}), {role: role for role in roles}
    if roles or now is not None:
        if isinstance(data, Tally):
            raise InputError(
                'A Tally has no time, id or segment. Give rows; or name its arms like "9.99 (US)".'
            )
        data = read_log(data, now=now, settings=problem.cells.columns, **roles)
    problem, data = covered(problem, data)
    rows = problem.statistics(data)
    if (log := rows.log) is None or "source" in log.attrs:
        return problem, rows
    if not ("id" in log or ("time" in log and problem.window and reward is NO_REWARD)):
        for row in log.index[np.isnan(rows.sums)][:1]:
            raise InputError(
                f"The data, row {row}: the reward is NaN. Leave the row out until it is known, "
                "or give each row an id."
            )
    return problem, rows


def _frame(rewards: Any, others: Mapping[str, Any]) -> pd.DataFrame:
    rewards = np.atleast_1d(np.asarray(rewards, object))
    columns = {"reward": rewards.tolist()}
    for role, given in others.items():
        is_dates = getattr(getattr(given, "dtype", None), "kind", "") == "M"
        values = np.atleast_1d(np.asarray(given, None if is_dates else object))
        is_shared = values.shape == (1,) and role != "id"
        if rewards.ndim != 1 or not (is_shared or values.shape == rewards.shape):
            raise InputError(
                f"There are {values.size} {role}s for {rewards.size} rewards. "
                "Give one of each a row."
            )
        columns[role] = np.broadcast_to(values, rewards.shape)
    return pd.DataFrame(columns)


def after(planner: Planner, position: Position, given: Statistics) -> Position:
    """The position with the finished rows in the tally, and in a learning policy's state."""
    policy, rows = planner.step.policy, given.finished()
    if not (policy.learns or (len(rows) == 1 and given.is_single)):
        return position._replace(tally=position.tally.merged(given.by_cell))
    if (rows.counts > 1).any():
        raise InputError(f"{policy.name} learns from single rewards. Give rows, not totals.")
    if policy.learns and planner.step.view.problem.window:
        raise InputError(
            f"{policy.name} learns each reward as it comes, which a window forbids. "
            "Remove the window, and observe a row once it is final."
        )
    position = planner.copied(position)
    for arm, reward in zip(rows.arms.tolist(), rows.sums.tolist(), strict=True):
        position = planner.observed(position, arm, reward)
    return position

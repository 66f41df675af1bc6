"""Finds the column that holds the time of each pull, where the user has named none."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from symbandit.data import dates
from symbandit.data.names import loose
from symbandit.data.order import is_chronological
from symbandit.errors import InputError, listing

_USUAL_NAMES = (
    *("time", "date", "timestamp", "datetime", "day", "week", "hour", "period", "ts", "dt", "ds"),
    *("createdat", "created", "assignedat", "eventtime", "eventdate", "eventtimestamp"),
)
"""In the order of preference, and without the marks between their words."""
_LONGEST = 3650 * dates.DAY
"""Dates of which the middle 80% span more than this are births or the like."""


class TimeColumn(NamedTuple):
    """The times if any were found, notes for the user, and the column's name if it is a guess."""

    times: pd.Series | None
    notes: list[str]
    guessed: str


def _rank(name: object) -> int:
    key = re.sub(r"[\W_]", "", loose(name))
    return _USUAL_NAMES.index(key) if key in _USUAL_NAMES else len(_USUAL_NAMES)


def time_column(
    source: str, frame: pd.DataFrame, taken: Collection[int], log: pd.DataFrame
) -> TimeColumn:
    """The times of a log's rows from a column that is not `taken`, and what to tell the user.

    A column of dates is the time if it has a usual name, dates rows of totals, or is in order
    within each arm. In the first two cases dates that cannot be read are refused, unless another
    column serves.
    """
    usable: dict[object, pd.Series] = {}
    doubts: dict[object, str] = {}
    errors: list[InputError] = []
    free = [i for i in range(frame.shape[1]) if i not in taken and len(log)]
    for i in sorted(free, key=lambda i: _rank(frame.columns[i])):
        name, column = frame.columns[i], frame.iloc[:, i]
        is_usual = _rank(name) < len(_USUAL_NAMES)
        if not dates.holds_dates(column, is_expected=is_usual):
            doubts |= {name: "not every row has a date."} if is_usual else {}
            continue
        if not (is_usual or (column.groupby(_arm_numbers(log)).nunique() > 1).any()):
            continue  # it describes the file or the arms, and not the pulls
        try:
            times = dates.times(f'{source}, column "{name}"', column)
        except InputError as error:
            errors += [error] * (is_usual or "count" in log)
            continue
        seconds = dates.seconds(times)
        if np.ptp(np.quantile(seconds, [0.1, 0.9])) > _LONGEST:
            doubts |= {name: "its dates span decades."} if is_usual else {}
        elif is_usual or "count" in log or is_chronological(_arm_numbers(log), seconds):
            usable[name] = times
        else:
            doubts[name] = "its dates are not in order."
    if not usable:
        for unreadable in errors:
            raise InputError(f"{unreadable} If it is not the time, remove the column.")
        remedy = "If it holds the times of the pulls, name it."
        lines = (f'"{name}" was not taken for the time: {why}' for name, why in doubts.items())
        return TimeColumn(None, [f"The column {line} {remedy}" for line in lines], "")
    (name, times), *others = usable.items()
    unused = listing(f'"{other}"' for other, theirs in others if not theirs.equals(times))
    note = (
        f'The column "{name}" was taken for the time, and not {unused}. If that is wrong, name it.'
    )
    is_sure = _rank(name) < len(_USUAL_NAMES) and not unused
    return TimeColumn(times, [note] * bool(unused), "" if is_sure else str(name))


def _arm_numbers(log: pd.DataFrame) -> np.ndarray:
    arms = log.groupby([x for x in ("arm", "segment") if x in log], sort=False, dropna=False)
    return np.asarray(arms.ngroup())

"""The data of a log that count once delay and drift are allowed for, and its course over time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.data.names import Arm
from symbandit.data.records import Data
from symbandit.data.statistics import Statistics
from symbandit.errors import InputError
from symbandit.inference.periods import merged
from symbandit.inference.timeline import Timeline, closed
from symbandit.notes import Note
from symbandit.problem.problem import Problem, checked

_MOST_POINTS = 120


class Counted(NamedTuple):
    """The data that count.

    Attributes:
        rows: The rows as they were logged, with those that are held back as pending.
        adjusted: Those rows; or, if there is drift, one adjusted row for each arm.
        notes: A sentence each on a date that was ignored, the rows held back, and the drift.
    """

    rows: Statistics
    adjusted: Statistics
    notes: tuple[Note, ...]


def counted(problem: Problem, data: Data) -> Counted:
    """What any form of data says, once delay and drift are allowed for. A Tally is as it is."""
    given = checked(problem).statistics(data)
    if given.log is None:
        return Counted(given, given, ())
    timeline = Timeline.of(problem, given, given.now)
    rows, usable = closed(problem, given).with_pending(timeline.is_held), timeline.usable
    adjusted = Statistics.of(given.names, usable.cautious) if usable.has_drift else rows
    return Counted(rows, adjusted, (*given.notes, *usable.notes))


def over_time(
    problem: Problem, rows: Statistics, segment: Arm | None
) -> tuple[np.ndarray, TallyArrays]:
    """The edges of the periods as dates, days or whole pulls; and their tallies by plain arm."""
    cells = problem.cells
    segments, arms = np.divmod(rows.arms, len(cells.arms))
    rows = replace(rows.bare, names=cells.arms, arms=arms)
    if segment is not None:
        rows = rows.at(segments == cells.start(segment) // len(cells.arms))
    periods = replace(rows, sums=np.zeros(len(rows))).periods(problem.period)
    if len(starts := periods.starts) < 2:
        raise InputError(
            "This picture needs a log of two periods or more. Name its time, or keep its rows in "
            "the order of the pulls."
        )
    firsts = np.arange(0, len(starts), -(-len(starts) // _MOST_POINTS))
    table = merged(rows.by_period(periods), firsts)
    if not np.isfinite(starts[0]):
        return np.r_[0, table.pulls.sum(1).cumsum()].astype(int), table
    edges = np.r_[starts[firsts], starts[-1] + (problem.period or dates.DAY)]
    if dates.is_day_number(edges[0]):
        return edges / dates.DAY, table
    return edges.astype(int).astype("datetime64[s]"), table

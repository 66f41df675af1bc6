"""A log as it stands in time."""

from typing import NamedTuple

import numpy as np

from symbandit.data.records import Data, Records
from symbandit.problem.problem import Problem, checked
from symbandit.timing.periods import Rows
from symbandit.timing.timeline import Timeline


class Counted(NamedTuple):
    """The data that count.

    Attributes:
        rows: Those that are not held back, as they were logged; all others as pending.
        records: The same; or, if there is drift, one adjusted row for each arm.
        notes: A sentence each on a date that was ignored, the rows held back, and the drift.
    """

    rows: Records
    records: Records
    notes: tuple[str, ...]


def now_of(records: Records) -> float:
    """The time that was given with the log, or else its latest; -inf if it has none."""
    if records.log is None or records.times is None:
        return -np.inf
    return float(records.log.attrs.get("now", records.times.max(initial=-np.inf)))


def notes_of(records: Records) -> tuple[str, ...]:
    """What reading the log had to say."""
    return () if records.log is None else tuple(records.log.attrs.get("notes", ()))


def windowed(problem: Problem, records: Records) -> Records:
    """With young rows pending, and 0 for the older blanks."""
    if problem.window is None:
        return records
    rows = Rows.of(records).closed(problem)
    sums = np.where(rows.is_young(problem, now_of(records)), np.nan, rows.sums)
    return Records(records.names, *rows._replace(sums=sums)[:5], log=records.log)


def counted(problem: Problem, data: Data) -> Counted:
    """What any form of data says, once delay and drift are allowed for. A Tally is as it is."""
    records = checked(problem).records(data)
    if records.log is None:
        return Counted(records, records, ())
    rows, now = Rows.of(records), now_of(records)
    timeline, is_held = Timeline.of(problem, rows, now), rows.is_young(problem, now)
    usable, rows = timeline.usable, rows.closed(problem)
    is_held[~is_held] = rows.where(~is_held).periods(problem)[0] >= timeline.cut
    rows = rows._replace(sums=np.where(is_held, np.nan, rows.sums))
    found = Records(records.names, *rows[:5], log=records.log)
    adjusted = Records.of(records.names, usable.cautious) if usable.has_drift else found
    return Counted(found, adjusted, (*notes_of(records), *usable.notes))

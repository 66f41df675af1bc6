"""A log as it stands in time."""

from typing import NamedTuple

import numpy as np

from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.data.names import Arm
from symbandit.data.records import Data, Records
from symbandit.errors import InputError
from symbandit.inference.periods import Rows, by_period, merged
from symbandit.inference.timeline import Timeline
from symbandit.notes import Kind, Note
from symbandit.problem.problem import Problem, checked

_MOST_POINTS = 120


class Counted(NamedTuple):
    """The data that count.

    Attributes:
        rows: Those that are not held back, as they were logged; all others as pending.
        records: The same; or, if there is drift, one adjusted row for each arm.
        notes: A sentence each on a date that was ignored, the rows held back, and the drift.
    """

    rows: Records
    records: Records
    notes: tuple[Note, ...]


def now_of(records: Records) -> float:
    """The time that was given with the log, or else its latest; -inf if it has none."""
    if records.log is None or records.times is None:
        return -np.inf
    return float(records.log.attrs.get("now", records.times.max(initial=-np.inf)))


def notes_of(records: Records) -> tuple[Note, ...]:
    """What reading the log had to say."""
    sentences = () if records.log is None else records.log.attrs.get("notes", ())
    return tuple(Note(Kind.READING, sentence) for sentence in sentences)


def windowed(problem: Problem, records: Records) -> Records:
    """With young rows pending, and 0 for the older blanks."""
    if problem.window is None:
        return records
    rows = Rows.of(records).closed(problem)
    return _with_pending(records, rows, rows.is_young(problem, now_of(records)))


def _held_back(problem: Problem, records: Records) -> tuple[Records, Timeline]:
    """A log's records, with those that do not count yet as pending; and its timeline."""
    rows = Rows.of(records)
    timeline, rows = Timeline.of(problem, rows, now_of(records)), rows.closed(problem)
    return _with_pending(records, rows, timeline.is_held), timeline


def _with_pending(records: Records, rows: Rows, is_pending: np.ndarray) -> Records:
    rows = rows._replace(sums=np.where(is_pending, np.nan, rows.sums))
    return Records(records.names, *rows[:5], log=records.log)


def counted(problem: Problem, data: Data) -> Counted:
    """What any form of data says, once delay and drift are allowed for. A Tally is as it is."""
    records = checked(problem).records(data)
    if records.log is None:
        return Counted(records, records, ())
    found, timeline = _held_back(problem, records)
    usable = timeline.usable
    adjusted = Records.of(records.names, usable.cautious) if usable.has_drift else found
    return Counted(found, adjusted, (*notes_of(records), *usable.notes))


def over_time(problem: Problem, data: Data, segment: Arm | None) -> tuple[np.ndarray, TallyArrays]:
    """The edges of the periods as dates, days or whole pulls; and their tallies by plain arm."""
    records, roster = checked(problem).records(data), problem.roster
    rows = Rows.of(records if records.log is None else _held_back(problem, records)[0])
    pairs, arms = np.divmod(rows.arms, len(roster.arms))
    rows = rows._replace(arms=arms)
    if segment is not None:
        rows = rows.where(pairs == roster.start(segment) // len(roster.arms))
    codes, starts = rows._replace(sums=np.zeros(len(rows.arms))).periods(problem)
    if len(starts) < 2:
        raise InputError(
            "This picture needs a log of two periods or more. Name its time, or keep its rows in "
            "the order of the pulls."
        )
    firsts = np.arange(0, len(starts), -(-len(starts) // _MOST_POINTS))
    table = merged(by_period(rows, roster.arms, codes, len(starts)), firsts)
    if not np.isfinite(starts[0]):
        return np.r_[0, table.pulls.sum(1).cumsum()].astype(int), table
    edges = np.r_[starts[firsts], starts[-1] + (problem.period or dates.DAY)]
    if dates.is_day_number(edges[0]):
        return edges / dates.DAY, table
    return edges.astype(int).astype("datetime64[s]"), table

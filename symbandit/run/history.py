"""What an agent has been told, kept by period so that delay and drift can be seen."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from symbandit.data.arrays import TallyArrays
from symbandit.data.dates import DAY
from symbandit.data.statistics import TIMED, Statistics
from symbandit.decision.course import Course, as_patients
from symbandit.errors import InputError
from symbandit.inference.timeline import FEW, Timeline
from symbandit.notes import Note
from symbandit.problem.problem import Problem

_BUFFER = 512


class News(NamedTuple):
    """What some rows add to a history.

    Attributes:
        rows: The rows that are new, or that fill in a blank.
        ids: For each id among them, the number of its row.
        filled: The blank rows that they fill in.
        times: The times of known ids that had none.
    """

    rows: Statistics
    ids: dict[str, int]
    filled: Statistics
    times: dict[str, float]


class History:
    """The rows that an agent has observed, summed up by period.

    The agent's tally says how many pulls are pending. Those that no blank row tells of are its
    own choices, which stand at `_since`: the last moment at which all earlier ones had come in.
    Rows with an id are summed up apart from the others, so that this can be done again.

    Attributes:
        now: The latest time that is known.
        notes: What reading the last log had to say.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.now = problem, -np.inf
        self.notes: tuple[Note, ...] = ()
        self._rows = self._named = self._table([])
        self._size = 0.0
        self._blanks: np.ndarray = np.zeros(len(problem.names))
        self.has_blanks = False
        self._singles: list[tuple[float, ...]] = []
        self._ids: dict[str, Sequence[float]] = {}
        self._since = self._chosen_at = (self.now, self._size)
        self._batches: list[np.ndarray] = []

    def chose(self, tally: TallyArrays, count: int) -> None:
        """Note that `count` choices have been made, which the tally has as pending."""
        self._chosen_at = self.now, self._size
        if count > FEW:
            self.close_batch(tally)

    def close_batch(self, tally: TallyArrays) -> None:
        """Note that the choices so far make a batch, whose results may all come in at once."""
        self._batches.append(np.asarray(tally.pulls))

    def add_single(self, arm: int, reward: float, before: TallyArrays, after: TallyArrays) -> None:
        """Take in one reward with no time or id, while there is no blank row."""
        # Results come in an order of their own, so those between two choices share a place.
        when = self._chosen_at if before.waiting[arm] else (self.now, self._size)
        self._singles.append((arm, 1, reward, 0, 0, *when))
        self._size += 1
        self.settle(after)
        if len(self._singles) >= _BUFFER:
            self._keep(self._with(), self._named)

    def _table(self, rows: np.ndarray | Sequence[Sequence[float]]) -> Statistics:
        return Statistics.from_table(self.problem.names, rows)

    def _compacted(self, rows: Statistics) -> Statistics:
        return rows.compacted(self.problem.period, self.problem.window, self.now)

    def news(self, given: Statistics) -> News:
        """What some rows add. One that contradicts an earlier row of its id is refused."""
        if (ids := given.ids) is None:
            return News(given, {}, self._table([]), {})
        is_known = np.array([x in self._ids for x in ids], bool)
        old = self._table([self._ids[x] for x in ids if x in self._ids])
        again, is_new = given.bare.at(is_known), ~is_known
        differences = {
            "arm or segment": old.arms != again.arms,
            "count": old.counts != again.counts,
            "time": (old.places == TIMED) & (again.places == TIMED) & (old.times != again.times),
            "reward": abs(old.sums - again.sums) > 0,
        }
        for what, differs in differences.items():
            for i in np.flatnonzero(is_known)[differs][:1]:
                raise given.refusal(
                    i,
                    f'the id "{ids[i]}" has been observed with another {what}. Correct the row, '
                    "or let a new agent observe the corrected log.",
                )
        is_new[is_known] = is_filled = old.is_blank & ~again.is_blank
        row_of_id = {ids[i]: row for row, i in enumerate(np.flatnonzero(is_new).tolist())}
        if len(row_of_id) < is_new.sum():
            raise InputError("Two ids differ only in their spaces or type. Write each in one way.")
        is_dated = (old.places != TIMED) & (again.places == TIMED)
        dated = (ids[i] for i in np.flatnonzero(is_known)[is_dated])
        times = dict(zip(dated, again.times[is_dated].tolist(), strict=True))
        return News(given.at(is_new), row_of_id, old.at(is_filled), times)

    def add(self, given: Statistics, news: News, before: TallyArrays) -> None:
        """Take in the `news` of some rows. `settle` has to follow."""
        rows, ids, filled, times = news
        are_own_choices = rows.counts.sum() <= self._unlogged(before).sum()
        rows = rows.bare.after(*self._chosen_at if are_own_choices else (self.now, self._size))
        then, self._size = self.now, self._size + rows.counts.sum()
        self.now = given.now if "now" in given.attrs else max(then, given.now)
        self.notes = given.notes or (() if given.has_times else self.notes)
        if ids:
            table = rows.table
            table[[row for x, row in ids.items() if x in self._ids], -2:] = filled.table[:, -2:]
            self._ids |= zip(ids, table.tolist(), strict=True)
            changes = self._table(table), replace(filled, counts=-filled.counts)
            self._keep(self._rows, self._compacted(self._named.joined(*changes)))
        else:
            self._keep(self._with(rows), self._named)
        if times or self.now < then:
            self._ids |= {x: (*self._ids[x][:-2], time, TIMED) for x, time in times.items()}
            self._keep(self._rows, self._by_ids())

    def settle(self, tally: TallyArrays, is_by_arm: bool = False) -> TallyArrays:
        """Catch up on results or cancellations. Returns the tally with every blank row pending.

        Results that say only their arm (`is_by_arm`) may answer any blank row. Nobody knows
        which, so the rest then stand where the oldest did. A blank that a window will turn to 0
        is kept.
        """
        if self.has_blanks:
            if is_by_arm and (tally.waiting < self._blanks).any():
                self._loosen()
            tally = tally._replace(pending=np.maximum(tally.waiting, self._blanks))
        if not (self._unlogged(tally) if self.has_blanks else tally.waiting).any():
            self._since, self._batches = (self.now, self._size), []
        while self._batches and self._batches[0].sum() <= tally.t:
            if np.array_equal(self._batches.pop(0), tally.counts):  # that batch has come in whole
                self._since = self.now, self._size
        return tally

    def _loosen(self) -> None:
        def is_loose(rows: Statistics) -> np.ndarray:
            return np.asarray(
                rows.is_blank & ((rows.places != TIMED) | (not self.problem.blanks_become_zero))
            )

        for rows in (self._rows, self._named):
            loose = rows.at(is_loose(rows))
            self._since = min([self._since, *zip(loose.times, loose.places, strict=True)])
        if is_loose(self._named).any():
            is_kept = ~is_loose(self._table([*self._ids.values()]))
            self._ids = dict(compress(self._ids.items(), is_kept))
        self._keep(self._rows.at(~is_loose(self._rows)), self._named.at(~is_loose(self._named)))

    def _unlogged(self, tally: TallyArrays) -> np.ndarray:
        """By arm, the pending pulls that no blank row tells of: the agent's own choices."""
        return np.asarray(tally.waiting - self._blanks)

    def timeline(self, tally: TallyArrays) -> Timeline:
        """All that is known, in the order of the pulls."""
        pending, (time, place) = self._unlogged(tally), self._since
        if place < self._size and time > -np.inf:
            place = TIMED  # results of that very time may have overtaken them
        unlogged = [
            (k, pending[k], np.nan, 0, 0, time, place) for k in np.flatnonzero(pending).tolist()
        ]
        rows = self._rows.joined(self._named, self._table(self._singles))
        return Timeline.of(self.problem, rows, self.now, self._table(unlogged))

    def course(self, tally: TallyArrays, latest: np.ndarray) -> Course:
        """A trial's course, as far as the periods show it. In a tie, the `latest` arm is last."""
        pending, (time, place) = self._unlogged(tally), (self.now, self._size)
        chosen = [
            (k, pending[k], np.nan, 0, 0, time, place) for k in np.flatnonzero(pending).tolist()
        ]
        rows = self._rows.joined(self._named, self._table([*self._singles, *chosen]))
        order = np.lexsort([rows.arms, latest[rows.arms], rows.places, rows.times])
        patients = as_patients(replace(rows, times=np.full(len(rows), -np.inf)).at(order))
        return Course(self.problem, patients.at(patients.counts > 0))

    def _with(self, *more: Statistics) -> Statistics:
        """The rows that have no id, summed up with the single rewards and some more."""
        singles, self._singles = self._table(self._singles), []
        return self._compacted(self._rows.joined(singles, *more))

    def _by_ids(self) -> Statistics:
        return self._compacted(self._table([*self._ids.values()]))

    def _keep(self, rows: Statistics, named: Statistics) -> None:
        self._rows, self._named, both = rows, named, rows.joined(named)
        self._blanks = np.bincount(both.arms, both.counts * both.is_blank, len(self.problem.names))
        self.has_blanks = bool(self._blanks.any())

    def revised(self, problem: Problem, numbers: np.ndarray) -> "History":
        """The history for a revised problem, in which the arms with data have these numbers."""
        history, old = self.copied(), self.problem
        rows = history._with()
        if (old.window, old.period) != (problem.window, problem.period):
            # The results and the blanks of one period must pass the new limits together.
            periods = pd.Series(rows.times).groupby(np.floor(rows.times / (old.period or DAY)))
            rows = replace(rows, times=periods.transform("max").to_numpy())
        history.problem, history._batches = problem, []
        history._ids = {
            x: (int(numbers[int(row[0])]), *row[1:]) for x, row in self._ids.items() if row[1]
        }
        history._keep(
            replace(rows, names=problem.names, arms=numbers[rows.arms]), history._by_ids()
        )
        return history

    def copied(self) -> "History":
        """A copy that can be added to without changing this history."""
        history = copy.copy(self)
        history._singles, history._batches = [*self._singles], [*self._batches]
        history._ids = dict(self._ids)
        return history

    def to_json(self) -> dict[str, Any]:
        """The history as JSON values. A blank and an unknown time are null."""
        return {
            "rows": [*map(_written, self._rows.table.tolist())],
            "named": [*map(_written, self._named.table.tolist())],
            "singles": [*map(_written, self._singles)],
            "ids": {x: _written(row) for x, row in self._ids.items()},
            "moments": [*map(_written, ((self.now, self._size), self._since, self._chosen_at))],
            "batches": [pulls.tolist() for pulls in self._batches],
        }

    @classmethod
    def from_json(cls, problem: Problem, saved: Mapping[str, Any]) -> "History":
        """Read what `to_json` wrote."""

        def read(table: Iterable[Sequence[float]]) -> Statistics:
            rows = Statistics.from_table(problem.names, [*table])
            if ((rows.arms < 0) | (rows.arms >= len(problem.names))).any():
                raise ValueError("a row of the history has no arm")
            return replace(rows, times=np.nan_to_num(rows.times, nan=-np.inf))

        history, ids = cls(problem), saved["ids"]
        history._keep(read(saved["rows"]), read(saved["named"]))
        history._singles = [*map(tuple, read(saved["singles"]).table.tolist())]
        history._ids = dict(zip(ids, read(ids.values()).table.tolist(), strict=True))
        (history.now, history._size), history._since, history._chosen_at = (
            (-np.inf if time is None else float(time), float(place))
            for time, place in saved["moments"]
        )
        history._batches = [np.array(pulls, float) for pulls in saved["batches"]]
        return history


def _written(row: Sequence[float]) -> list[float | None]:
    return [float(x) if np.isfinite(x) else None for x in row]

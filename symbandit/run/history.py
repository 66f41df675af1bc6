"""What an agent has been told, kept by period so that delay and drift can be seen."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from symbandit.data.arrays import TallyArrays
from symbandit.data.dates import DAY
from symbandit.data.records import Records
from symbandit.decision.course import Course, Patients
from symbandit.errors import InputError
from symbandit.inference.logs import notes_of, now_of
from symbandit.inference.periods import TIMED, Rows
from symbandit.inference.timeline import FEW, Timeline
from symbandit.notes import Note
from symbandit.problem.problem import Problem

_BUFFER = 512


class News(NamedTuple):
    """Rows that are new or fill in a blank; the number of each id's row; those blanks; and
    the times of known ids that had none."""

    records: Records
    ids: dict[str, int]
    filled: Rows
    times: dict[str, float]


class History:
    """The agent's tally says how many pulls are pending. Those that no blank row tells of are its
    own choices, which stand at `_since`: the last moment at which all earlier ones had come in.
    Rows with an id are summed up apart from the others, so that this can be done again.

    Attributes:
        now: The latest time that is known.
        notes: What reading the last log had to say.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.now = problem, -np.inf
        self.notes: tuple[Note, ...] = ()
        self._rows = self._named = Rows.from_table([])
        self._size = 0.0
        self._blanks: np.ndarray = np.zeros(len(problem.names))
        self.has_blanks = False
        self._singles: list[tuple[float, ...]] = []
        self._ids: dict[str, Sequence[float]] = {}
        self._since = self._chosen_at = (self.now, self._size)
        self._batches: list[np.ndarray] = []

    def chose(self, tally: TallyArrays, count: int) -> None:
        """After so many choices, which the tally has as pending."""
        self._chosen_at = self.now, self._size
        if count > FEW:
            self._batches.append(np.asarray(tally.pulls))

    def add_single(self, arm: int, reward: float, before: TallyArrays, after: TallyArrays) -> None:
        """One reward with no time or id, while there is no blank row."""
        # Results come in an order of their own, so those between two choices share a place.
        when = self._chosen_at if before.waiting[arm] else (self.now, self._size)
        self._singles.append((arm, 1, reward, 0, 0, *when))
        self._size += 1
        self.settle(after)
        if len(self._singles) >= _BUFFER:
            self._keep(self._with(), self._named)

    def news(self, records: Records) -> News:
        """What the records add. One that contradicts an earlier row of its id is refused."""
        if records.log is None or (ids := records.ids) is None:
            return News(records, {}, Rows.from_table([]), {})
        is_known = np.array([x in self._ids for x in ids], bool)
        old = Rows.from_table([self._ids[x] for x in ids if x in self._ids])
        again, is_new = Rows.of(records.where(is_known)), ~is_known
        differences = {
            "arm or segment": old.arms != again.arms,
            "count": old.counts != again.counts,
            "time": (old.places == TIMED) & (again.places == TIMED) & (old.times != again.times),
            "reward": abs(old.sums - again.sums) > 0,
        }
        for what, differs in differences.items():
            for i in np.flatnonzero(is_known)[differs][:1]:
                raise InputError(
                    f"{records.log.attrs.get('source', 'The data')}, row {records.log.index[i]}: "
                    f'the id "{ids[i]}" has been observed with another {what}. Correct the row, '
                    "or let a new agent observe the corrected log."
                )
        is_new[is_known] = is_filled = old.is_blank & ~again.is_blank
        kept = {ids[i]: row for row, i in enumerate(np.flatnonzero(is_new).tolist())}
        if len(kept) < is_new.sum():
            raise InputError("Two ids differ only in their spaces or type. Write each in one way.")
        is_dated = (old.places != TIMED) & (again.places == TIMED)
        dated = (ids[i] for i in np.flatnonzero(is_known)[is_dated])
        times = dict(zip(dated, again.times[is_dated].tolist(), strict=True))
        return News(records.where(is_new), kept, old.where(is_filled), times)

    def add(self, whole: Records, news: News, before: TallyArrays) -> None:
        """The `news` of some records. `settle` has to follow."""
        records, ids, filled, times = news
        rows = Rows.of(records, (self.now, self._size))
        if records.times is None and records.arrays.pulls.sum() <= self._own(before).sum():
            rows = rows._replace(
                times=np.full(len(rows.arms), self._chosen_at[0]),
                places=np.full(len(rows.arms), self._chosen_at[1]),
            )
        then, self._size = self.now, self._size + rows.counts.sum()
        is_given = whole.log is not None and "now" in whole.log.attrs
        self.now = now_of(whole) if is_given else max(then, now_of(whole))
        self.notes = notes_of(whole) or (self.notes if whole.times is None else ())
        if ids:
            table = np.stack(rows, axis=1)
            table[[row for x, row in ids.items() if x in self._ids], -2:] = np.stack(filled[-2:], 1)
            self._ids |= zip(ids, table.tolist(), strict=True)
            changes = Rows.from_table(table), filled._replace(counts=-filled.counts)
            self._keep(self._rows, self._named.joined(*changes).compacted(self.problem, self.now))
        else:
            self._keep(self._with(rows), self._named)
        if times or self.now < then:
            self._ids |= {x: (*self._ids[x][:-2], time, TIMED) for x, time in times.items()}
            self._keep(self._rows, self._by_ids())

    def settle(self, tally: TallyArrays, is_by_arm: bool = False) -> TallyArrays:
        """After results or cancellations. Returns the tally, with every blank row as pending.

        Results that say only their arm (`is_by_arm`) may answer any blank row. Nobody knows
        which, so the rest then stand where the oldest did. A blank that a window will turn to 0
        is kept.
        """
        if self.has_blanks:
            if is_by_arm and (tally.waiting < self._blanks).any():
                self._loosen()
            tally = tally._replace(pending=np.maximum(tally.waiting, self._blanks))
        if not (self._own(tally) if self.has_blanks else tally.waiting).any():
            self._since, self._batches = (self.now, self._size), []
        while self._batches and self._batches[0].sum() <= tally.t:
            if np.array_equal(self._batches.pop(0), tally.counts):  # that batch has come in whole
                self._since = self.now, self._size
        return tally

    def _loosen(self) -> None:
        def is_loose(rows: Rows) -> np.ndarray:
            return np.asarray(
                rows.is_blank & ((rows.places != TIMED) | (not self.problem.blanks_become_zero))
            )

        for rows in (self._rows, self._named):
            loose = rows.where(is_loose(rows))
            self._since = min([self._since, *zip(loose.times, loose.places, strict=True)])
        if is_loose(self._named).any():
            is_kept = ~is_loose(Rows.from_table([*self._ids.values()]))
            self._ids = dict(compress(self._ids.items(), is_kept))
        self._keep(
            self._rows.where(~is_loose(self._rows)), self._named.where(~is_loose(self._named))
        )

    def _own(self, tally: TallyArrays) -> np.ndarray:
        return np.asarray(tally.waiting - self._blanks)

    def timeline(self, tally: TallyArrays) -> Timeline:
        """All that is known, in the order of the pulls."""
        own, (time, place) = self._own(tally), self._since
        if place < self._size and time > -np.inf:
            place = TIMED  # results of that very time may have overtaken them
        unlogged = [(k, own[k], np.nan, 0, 0, time, place) for k in np.flatnonzero(own).tolist()]
        rows = self._rows.joined(self._named, Rows.from_table(self._singles))
        return Timeline.of(self.problem, rows, self.now, Rows.from_table(unlogged))

    def course(self, tally: TallyArrays, latest: np.ndarray) -> Course:
        """A trial's course, as far as the periods show it. In a tie, the `latest` arm is last."""
        pending, (time, place) = self._own(tally), (self.now, self._size)
        chosen = [
            (k, pending[k], np.nan, 0, 0, time, place) for k in np.flatnonzero(pending).tolist()
        ]
        rows = self._rows.joined(self._named, Rows.from_table([*self._singles, *chosen]))
        order = np.lexsort([rows.arms, latest[rows.arms], rows.places, rows.times])
        patients = Patients.of(rows.records(self.problem.names)).at(order)
        return Course(self.problem, patients.at(patients.counts > 0))

    def _with(self, *more: Rows) -> Rows:
        """The rows that have no id, summed up with the single rewards and some more."""
        singles, self._singles = Rows.from_table(self._singles), []
        return self._rows.joined(singles, *more).compacted(self.problem, self.now)

    def _by_ids(self) -> Rows:
        return Rows.from_table([*self._ids.values()]).compacted(self.problem, self.now)

    def _keep(self, rows: Rows, named: Rows) -> None:
        self._rows, self._named, both = rows, named, rows.joined(named)
        self._blanks = np.bincount(both.arms, both.counts * both.is_blank, len(self.problem.names))
        self.has_blanks = bool(self._blanks.any())

    def revised(self, problem: Problem, numbers: np.ndarray) -> "History":
        """For another problem, in which the arms with data have these numbers."""
        found, old = self.copied(), self.problem
        rows = found._with()
        if (old.window, old.period) != (problem.window, problem.period):
            # The results and the blanks of one period must pass the new limits together.
            periods = pd.Series(rows.times).groupby(np.floor(rows.times / (old.period or DAY)))
            rows = rows._replace(times=periods.transform("max").to_numpy())
        found.problem, found._batches = problem, []
        found._ids = {
            x: (int(numbers[int(row[0])]), *row[1:]) for x, row in self._ids.items() if row[1]
        }
        found._keep(rows._replace(arms=numbers[rows.arms]), found._by_ids())
        return found

    def copied(self) -> "History":
        """One that can be added to without changing this one."""
        found = copy.copy(self)
        found._singles, found._batches = [*self._singles], [*self._batches]
        found._ids = dict(self._ids)
        return found

    def to_json(self) -> dict[str, Any]:
        """A blank and an unknown time are null."""
        return {
            "rows": [*map(_written, np.stack(self._rows, axis=1).tolist())],
            "named": [*map(_written, np.stack(self._named, axis=1).tolist())],
            "singles": [*map(_written, self._singles)],
            "ids": {x: _written(row) for x, row in self._ids.items()},
            "moments": [*map(_written, ((self.now, self._size), self._since, self._chosen_at))],
            "batches": [pulls.tolist() for pulls in self._batches],
        }

    @classmethod
    def from_json(cls, problem: Problem, saved: Mapping[str, Any]) -> "History":
        """What `to_json` wrote."""

        def read(table: Iterable[Sequence[float]]) -> Rows:
            rows = Rows.from_table([*table])
            if ((rows.arms < 0) | (rows.arms >= len(problem.names))).any():
                raise ValueError("a row of the history has no arm")
            return rows._replace(times=np.nan_to_num(rows.times, nan=-np.inf))

        found, ids = cls(problem), saved["ids"]
        found._keep(read(saved["rows"]), read(saved["named"]))
        found._singles = [*map(tuple, np.stack(read(saved["singles"]), axis=1).tolist())]
        found._ids = dict(zip(ids, np.stack(read(ids.values()), axis=1).tolist(), strict=True))
        (found.now, found._size), found._since, found._chosen_at = (
            (-np.inf if time is None else float(time), float(place))
            for time, place in saved["moments"]
        )
        found._batches = [np.array(pulls, float) for pulls in saved["batches"]]
        return found


def _written(row: Sequence[float]) -> list[float | None]:
    return [float(x) if np.isfinite(x) else None for x in row]

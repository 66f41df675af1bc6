"""The data of an experiment: its rows as they were given, and their sums by cell and period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.data.names import identity
from symbandit.data.order import places
from symbandit.data.tally import Tally
from symbandit.errors import InputError
from symbandit.notes import Kind, Note

if TYPE_CHECKING:
    from symbandit.calculus.arrays import Array

MAX_CELLS = 5_000_000
TIMED = -1.0
"""The place of a row that has a time of its own."""

_BLOCKS = 64
_COLUMNS = "arms", "counts", "sums", "squares", "dof", "times", "places"


class Periods(NamedTuple):
    """The number of each row's period, and each period's start; -inf if it has no time."""

    of_rows: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True, eq=False)
class Statistics:
    """Rows of totals. A single reward has a count of 1, and a pending row has a sum of NaN.

    A log, a `Tally`, an agent's history, a trial's patients and a database's sums take this form.

    Attributes:
        names: The names of the problem's cells.
        arms: The number of each row's cell.
        counts: Its number of pulls.
        sums: The sum of their rewards.
        squares: Their squared deviations from the row's own mean; 0 where unknown.
        dof: The degrees of freedom of those squares.
        times: Its time in seconds. A row without one has the latest that was known, or -inf.
        places: For a row without a time, the pulls that came before it; else `TIMED`.
        labels: Its id as it was given, if the rows have ids.
        is_single: Whether every reward stands on its own.
        is_ordered: Whether the order of the rows may be that of the pulls, as in a log.
        log: The source, if that was a log.
    """

    names: Sequence[str]
    arms: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    dof: np.ndarray
    times: np.ndarray
    places: np.ndarray
    labels: np.ndarray | None = None
    is_single: bool = False
    is_ordered: bool = False
    log: pd.DataFrame | None = None

    @classmethod
    def from_table(cls, names: Sequence[str], table: np.ndarray | Sequence[Any]) -> "Statistics":
        """Read seven numbers for each row, in the order of the attributes."""
        arms, *others = np.array(table, float).reshape(-1, len(_COLUMNS)).T
        return cls(names, arms.astype(int), *others)

    @classmethod
    def of(cls, names: Sequence[str], tally: TallyArrays, time: float = -np.inf) -> "Statistics":
        """Make a row for each cell from the rewards of a tally, all at one time or at none."""
        position = np.full((2, len(names)), [[time], [0 if time == -np.inf else TIMED]])
        sums = np.array([tally.counts, tally.sums, tally.squares, tally.freedom])
        return cls.from_table(names, np.vstack([np.arange(len(names)), sums, position]).T)

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def table(self) -> np.ndarray:
        """The seven numbers of each row."""
        return np.stack([getattr(self, name) for name in _COLUMNS], axis=1)

    @property
    def is_blank(self) -> np.ndarray:
        """Marks the rows whose result is not there."""
        return np.asarray(np.isnan(self.sums))

    @cached_property
    def has_times(self) -> bool:
        """Whether rows have a time of their own."""
        return bool((self.places == TIMED).any())

    @property
    def attrs(self) -> dict[Any, Any]:
        """What reading the log has noted on it."""
        return {} if self.log is None else self.log.attrs

    @property
    def now(self) -> float:
        """The time that was given with the log, or else its latest; -inf if it has none."""
        return float(self.attrs.get("now", self.times.max(initial=-np.inf)))

    @property
    def notes(self) -> tuple[Note, ...]:
        """What reading the log had to say."""
        return tuple(Note(Kind.READING, sentence) for sentence in self.attrs.get("notes", ()))

    @cached_property
    def ids(self) -> list[str] | None:
        """Each row's id as text, if the rows have ids."""
        if self.labels is None:
            return None
        # A data frame turns the id 7 into 7.0 as soon as its column has held a NaN.
        return [
            identity(int(label) if isinstance(label, float) and label.is_integer() else label)
            for label in self.labels.tolist()
        ]

    def refusal(self, row: int, cause: str) -> InputError:
        """An error about a row, which names it as the user knows it."""
        number = row if self.log is None else self.log.index[row]
        return InputError(f"{self.attrs.get('source', 'The data')}, row {number}: {cause}")

    def at(self, rows: np.ndarray | slice) -> "Statistics":
        """Some of the rows, by a mask, their numbers or a slice."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in _COLUMNS}
        labels = None if self.labels is None else self.labels[rows]
        log = None if self.log is None else self.log.iloc[rows]
        return replace(self, **columns, labels=labels, log=log)

    @property
    def bare(self) -> "Statistics":
        """The same rows without their log and their ids, which are costly to carry along."""
        return replace(self, labels=None, log=None)

    def finished(self) -> "Statistics":
        """The bare rows that hold rewards."""
        return self.bare.at((self.counts > 0) & ~self.is_blank)

    def joined(self, *others: "Statistics") -> "Statistics":
        """These rows and then those. They keep their ids only if all have some."""
        parts = self, *others
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS)
        labels = [part.labels for part in parts if part.labels is not None]
        rows = Statistics(self.names, *columns)  # type: ignore[arg-type]
        return replace(rows, labels=np.concatenate(labels)) if len(labels) == len(parts) else rows

    def after(self, time: float, place: float) -> "Statistics":
        """Put rows that have no time after this time and place, in the order of their log."""
        if self.has_times:
            return self
        before = places(self.arms, self.counts, self.sums, self.is_single) if self.is_ordered else 0
        return replace(
            self, times=np.full(len(self), time), places=np.full(len(self), place) + before
        )

    def with_pending(self, is_pending: np.ndarray) -> "Statistics":
        """The same rows, with the marked ones as if their results had not come in."""
        return replace(self, sums=np.where(is_pending, np.nan, self.sums))

    def is_young(self, window: float | None, now: float) -> np.ndarray:
        """Marks the rows that a window has not yet closed on."""
        if window is None:
            return np.zeros(len(self), bool)
        return np.asarray((self.places == TIMED) & (self.times > now - window))

    def with_zeros(self) -> "Statistics":
        """The same rows, with 0 for each blank that has a time."""
        is_zero = self.is_blank & (self.places == TIMED)
        return replace(
            self,
            sums=np.where(is_zero, 0, self.sums),
            squares=np.where(is_zero, 0, self.squares),
            dof=np.where(is_zero, np.maximum(self.counts - 1, 0), self.dof),
        )

    def by_group(self, groups: np.ndarray | int, size: int) -> TallyArrays:
        """The tally of each of so many groups of rows, as arrays of groups by cells."""
        totals = self._summed(groups * len(self.names) + self.arms, size * len(self.names))
        return TallyArrays(*totals.reshape(5, size, len(self.names)))

    def _summed(self, bins: np.ndarray, size: int) -> np.ndarray:
        """The five columns of a tally, for so many bins of rows."""

        def add(values: np.ndarray) -> np.ndarray:
            return np.bincount(bins, values, size).astype(float)

        is_in = (self.counts > 0) & ~self.is_blank
        counts, sums = np.where(is_in, self.counts, 0), np.where(is_in, self.sums, 0)
        count, total = add(counts), add(sums)
        offsets = sums / np.maximum(counts, 1) - (total / np.maximum(count, 1))[bins]
        squares = add(is_in * (self.squares + counts * offsets**2))
        dof = add(is_in * (self.dof + 1)) - (count > 0)
        return np.array([count, total, squares, dof, add(self.counts - counts)])

    @cached_property
    def by_cell(self) -> TallyArrays:
        """The rows summed up by cell."""
        return TallyArrays(*self._summed(self.arms, len(self.names)))

    @property
    def tally(self) -> Tally:
        """The rows summed up by cell, as a public `Tally`."""
        return to_tally(self.names, self.by_cell)

    def periods(self, length: float | None) -> Periods:
        """Cut the rows into periods of this length, which is a day by default.

        Rows without a time fall into blocks, which double as the rows grow. Blank rows that come
        after every result stand apart, since no result has overtaken them.
        """
        length = length or dates.DAY
        size = 2 ** np.ceil(np.log2(max((self.places.max(initial=0) + 1) / _BLOCKS, 1)))
        is_result = (self.counts > 0) & ~self.is_blank
        latest = self.times.max(initial=-np.inf, where=is_result)
        last = self.places.max(initial=-np.inf, where=is_result & (self.times == latest))
        is_after = (self.times > latest) | ((self.times == latest) & (self.places > last))
        day, days = pd.factorize(np.floor(self.times / length), sort=True)
        block = (self.places // size).astype(int) + 1
        of_rows, keys = pd.factorize(2 * (day * (_BLOCKS + 1) + block) + is_after, sort=True)
        which, blocks = np.divmod(keys // 2, _BLOCKS + 1)
        return Periods(of_rows, np.where(blocks == 0, days[which] * length, -np.inf))

    def by_period(self, periods: Periods) -> TallyArrays:
        """The tally of each period, as arrays of periods by cells."""
        count = len(periods.starts)
        if count > _BLOCKS and count * len(self.names) > MAX_CELLS:
            raise InputError(
                f"The log has {count:,} periods, and periods times arms pass the limit of "
                f'{MAX_CELLS:,}. State a longer period in the model, such as period = "7d".'
            )
        return self.by_group(periods.of_rows, max(count, 1))

    def compacted(self, length: float | None, window: float | None, now: float) -> "Statistics":
        """A row of results and one of blanks for each cell and period. Young rows keep their time.

        A blank row with a negative count takes back others.
        """
        young = pd.factorize(np.where(self.is_young(window, now), self.times, np.nan))[0]
        moments = np.where(young < 0, self.periods(length).of_rows, -1 - young)
        size = len(self.names)
        bins, keys = pd.factorize(2 * (moments * size + self.arms) + self.is_blank)
        is_blank = keys % 2 == 1
        counts, sums, squares, dof, pending = self._summed(bins, len(keys))
        # Results keep their latest position and blanks their oldest, so no overtaking is hidden.
        sign, ends = np.where(is_blank, -1, 1), np.full((2, len(keys)), -np.inf)
        for end, positions in zip(ends, (self.times, self.places), strict=True):
            np.maximum.at(end, bins, sign[bins] * positions)
        columns = counts + pending, np.where(is_blank, np.nan, sums), squares, dof, *(sign * ends)
        rows = Statistics(self.names, keys // 2 % size, *columns)  # type: ignore[arg-type]
        return rows.at(rows.counts > 0)

    def weighted_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cell and reward of each finished row, and its weight; those of a cell add up to 1.

        A weight is the inverse of the row's propensity, which undoes a shifting allocation.
        """
        if self.log is None or not self.is_single:
            raise InputError("This needs a row for each reward, and the data hold only totals.")
        is_in = ~self.is_blank
        arms = self.arms[is_in]
        for k in np.flatnonzero(np.bincount(arms, minlength=len(self.names)) == 0).tolist():
            raise InputError(
                f'The data have no reward of arm "{self.names[k]}", so nothing says what it earns. '
                "Gather some, or drop the arm from the model."
            )
        chances = np.asarray(self.log.get("propensity", np.ones(len(self))), float)
        for row in np.flatnonzero(is_in & ~((chances > 0) & (chances <= 1))).tolist():
            raise self.refusal(
                row,
                f"the propensity is {chances[row]:g}. Give the chance, above 0 and at most 1, that "
                "the row's arm had.",
            )
        weights = 1 / chances[is_in]
        return arms, self.sums[is_in], weights / np.bincount(arms, weights)[arms]


def to_tally(names: Sequence[str], arrays: TallyArrays) -> Tally:
    """A tally's arrays as the `Tally` that users see, which is by name."""

    def by_name(values: "Array", where: "Array") -> dict[str, Any]:
        return dict(compress(zip(names, values.tolist(), strict=True), where))

    counts, dof, pending = arrays.counts, arrays.freedom, arrays.pulls - arrays.counts
    return Tally(
        counts=by_name(counts, counts >= 0),
        means=by_name(arrays.means, counts > 0),
        squares=by_name(arrays.squares, (dof > 0) | (counts <= 1)),
        pending=by_name(pending, pending > 0),
        dof=by_name(dof, (dof > 0) & (dof < counts - 1)),
    )

"""Rows in the order of their pulls, summed up by period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.data.records import Records
from symbandit.errors import InputError
from symbandit.problem.problem import Problem

MAX_CELLS = 5_000_000
_BLOCKS = 64
TIMED = -1.0
"""The place of a row that has a time of its own."""


class Rows(NamedTuple):
    """Records with a position each: a time, and for a row that has none, a place among the pulls.

    Such a row has the latest time that was known when it came, or -inf.
    """

    arms: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    dof: np.ndarray
    times: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, records: Records, after: tuple[float, float] = (-np.inf, 0)) -> "Rows":
        """Rows without a time come `after` that time and place."""
        columns = records.arms, records.counts, records.sums, records.squares, records.dof
        if records.times is not None:
            return cls(*columns, records.times, np.full(len(records.arms), TIMED))
        return cls(*columns, np.full(len(records.arms), after[0]), after[1] + records.places)

    @classmethod
    def from_table(cls, table: np.ndarray | Sequence[Sequence[float]]) -> "Rows":
        """From a row of seven numbers for each."""
        arms, *others = np.array(table, float).reshape(-1, len(cls._fields)).T
        return cls(arms.astype(int), *others)

    @property
    def is_blank(self) -> np.ndarray:
        """Marks the rows whose result is not there."""
        return np.asarray(np.isnan(self.sums))

    def where(self, is_kept: np.ndarray) -> "Rows":
        """Some of the rows."""
        return self if is_kept.all() else Rows(*(column[is_kept] for column in self))

    def joined(self, *others: "Rows") -> "Rows":
        """These rows, and then those."""
        return Rows(*map(np.concatenate, zip(self, *others, strict=True)))

    def records(self, names: Sequence[str]) -> Records:
        """Without the positions."""
        return Records(names, *self[:5])

    def is_young(self, problem: Problem, now: float) -> np.ndarray:
        """Marks the rows that the problem's window has not yet closed on."""
        if problem.window is None:
            return np.zeros(len(self.arms), bool)
        return np.asarray((self.places == TIMED) & (self.times > now - problem.window))

    def closed(self, problem: Problem) -> "Rows":
        """With 0 for each blank that has a time, if the problem's window makes it that."""
        if not problem.blanks_become_zero:
            return self
        is_zero = self.is_blank & (self.places == TIMED)
        return self._replace(
            sums=np.where(is_zero, 0, self.sums),
            squares=np.where(is_zero, 0, self.squares),
            dof=np.where(is_zero, np.maximum(self.counts - 1, 0), self.dof),
        )

    def periods(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """The number of each row's period, and each period's start; -inf if it has no time.

        Rows without a time fall into blocks, which double as the rows grow. Blank rows that come
        after every result stand apart, since no result has overtaken them.
        """
        length = problem.period or dates.DAY
        size = 2 ** np.ceil(np.log2(max((self.places.max(initial=0) + 1) / _BLOCKS, 1)))
        is_result = (self.counts > 0) & ~self.is_blank
        latest = self.times.max(initial=-np.inf, where=is_result)
        last = self.places.max(initial=-np.inf, where=is_result & (self.times == latest))
        is_after = (self.times > latest) | ((self.times == latest) & (self.places > last))
        day, days = pd.factorize(np.floor(self.times / length), sort=True)
        block = (self.places // size).astype(int) + 1
        codes, keys = pd.factorize(2 * (day * (_BLOCKS + 1) + block) + is_after, sort=True)
        which, blocks = np.divmod(keys // 2, _BLOCKS + 1)
        return codes, np.where(blocks == 0, days[which] * length, -np.inf)

    def compacted(self, problem: Problem, now: float) -> "Rows":
        """A row of results and one of blanks by arm and period. Young rows keep their time.

        A blank row with a negative count takes back others.
        """
        young, size = np.where(self.is_young(problem, now), self.times, np.nan), len(problem.names)
        young = pd.factorize(young)[0]
        keys = np.where(young < 0, self.periods(problem)[0], -1 - young)
        codes, cells = pd.factorize(2 * (keys * size + self.arms) + self.is_blank)
        is_blank = cells % 2 == 1
        tally = Records([""], np.zeros_like(codes), *self[1:5]).by_group(codes, len(cells))
        counts, sums, squares, dof, pending = np.array(tally[:5])[..., 0]
        # Results keep their latest position and blanks their oldest, so no overtaking is hidden.
        sign, ends = np.where(is_blank, -1, 1), np.full((2, len(cells)), -np.inf)
        for end, own in zip(ends, self[5:], strict=True):
            np.maximum.at(end, codes, sign[codes] * own)
        columns = counts + pending, np.where(is_blank, np.nan, sums), squares, dof, *(sign * ends)
        found = Rows(cells // 2 % size, *columns)
        return found.where(found.counts > 0)


def by_period(rows: Rows, names: Sequence[str], codes: np.ndarray, count: int) -> TallyArrays:
    """The tally of each period, as arrays of periods by arms."""
    if count > _BLOCKS and count * len(names) > MAX_CELLS:
        raise InputError(
            f"The log has {count:,} periods, and periods times arms pass the limit of "
            f'{MAX_CELLS:,}. State a longer period in the model, such as period = "7d".'
        )
    return rows.records(names).by_group(codes, max(count, 1))


def sliced(table: TallyArrays, periods: slice) -> TallyArrays:
    """Some of the periods."""
    return TallyArrays(*(np.asarray(column)[periods] for column in table[:5]))


def merged(table: TallyArrays, firsts: np.ndarray) -> TallyArrays:
    """Longer periods, which start at those of these numbers."""

    def add(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, firsts, axis=0)

    counts, sums, squares, dof, pending = map(np.asarray, table[:5])
    found = TallyArrays(add(counts), add(sums), squares)
    own = np.repeat(np.asarray(found.means), np.diff(firsts, append=len(counts)), axis=0)
    return found._replace(
        squares=add(squares + counts * (table.means - own) ** 2),
        dof=add(dof + (counts > 0)) - (found.counts > 0),
        pending=add(pending),
    )


def summed(table: TallyArrays) -> TallyArrays:
    """One tally of all the periods."""
    if not len(table.counts):
        return TallyArrays(*np.zeros((5, table.counts.shape[1])))
    return TallyArrays(*np.array(merged(table, np.zeros(1, int))[:5])[:, 0])

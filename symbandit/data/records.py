"""Data in any of its forms, checked against a model's arms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.data.cells import Roster
from symbandit.data.log import Log, read_log
from symbandit.data.names import Names, identity, is_summary, loose
from symbandit.data.numerals import CURRENCY
from symbandit.data.order import places
from symbandit.data.tally import MAX_REWARD, Tally
from symbandit.data.totals import whole_sums
from symbandit.errors import InputError

if TYPE_CHECKING:
    from symbandit.calculus.arrays import Array

Data: TypeAlias = Tally | Log | None
"""A tally, a log or its path; or None for no data."""


class Rewards(Protocol):
    """What a reward family says about the values that can occur."""

    @property
    def rule(self) -> str: ...

    @property
    def is_discrete(self) -> bool: ...

    def impossible(self, counts: np.ndarray, sums: np.ndarray) -> "Array | bool": ...
    def check_mean(self, owner: str, mean: float) -> None: ...


@dataclass(frozen=True)
class Records:
    """Rows of totals; a single reward is a total with a count of 1, a pending one has a NaN sum.

    `squares` are a row's squared deviations from its own mean, with `dof` degrees of freedom;
    both are 0 where unknown. `log` is the source, unless that was a Tally.
    """

    names: Sequence[str]
    arms: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    dof: np.ndarray
    log: pd.DataFrame | None = None

    @classmethod
    def of(cls, names: Sequence[str], tally: TallyArrays) -> "Records":
        """A row for each arm."""
        return cls(names, np.arange(len(names)), *map(np.asarray, (*tally[:3], tally.freedom)))

    @property
    def has_rows(self) -> bool:
        """Whether every reward stands on its own."""
        return self.log is not None and "reward" in self.log

    @cached_property
    def times(self) -> np.ndarray | None:
        """Each row's time in seconds, if the log has one."""
        return (
            dates.seconds(self.log["time"]) if self.log is not None and "time" in self.log else None
        )

    @cached_property
    def ids(self) -> list[str] | None:
        """Each row's id as text, if the log has ids."""
        if self.log is None or "id" not in self.log:
            return None
        # A data frame turns the id 7 into 7.0 as soon as its column has held a NaN.
        return [
            identity(int(label) if isinstance(label, float) and label.is_integer() else label)
            for label in self.log["id"].tolist()
        ]

    @property
    def places(self) -> np.ndarray:
        """For each row, the pulls that came before it; 0 where the rows have no order."""
        if self.log is None:
            return np.zeros(len(self.arms))
        return places(self.arms, self.counts, self.sums, self.has_rows)

    def refuse_stray_time(self, window: float) -> None:
        """A few rows far later than all others would close the window on every row."""
        if self.log is None or self.times is None or "now" in self.log.attrs or not len(self.arms):
            return
        is_near = self.times > self.times.max() - max(window, 30 * dates.DAY)
        days = np.unique(self.times[~is_near] // dates.DAY)
        if len(days) > 2 and is_near.mean() < 0.2:
            first = int(np.where(is_near, self.times, np.inf).argmin())
            if self.times[first] / dates.DAY - days[-1] > max(30, 3 * np.diff(days).max()):
                raise InputError(
                    f"{self.log.attrs.get('source', 'The data')}, row {self.log.index[first]}: "
                    f"{dates.label(self.times[first])} is long after the other rows, and the "
                    "window counts to the latest time. Correct it; or if it is right, give now."
                )

    def refuse_guessed_order(self) -> None:
        """A trial's next dose depends on the order, which a column that is a guess must not set."""
        if self.log is None or self.times is None or "guessed_time" not in self.log.attrs:
            return
        if (np.diff(self.times) < 0).any():
            raise InputError(
                f"{self.log.attrs.get('source', 'The data')}: the dates under "
                f'"{self.log.attrs["guessed_time"]}" put the patients in another order than the '
                "rows do. Name the column with the time of treatment (time= or --time), or remove "
                "this one."
            )

    def where(self, is_kept: np.ndarray) -> "Records":
        """Some of the rows."""
        if is_kept.all():
            return self
        columns = self.arms, self.counts, self.sums, self.squares, self.dof
        kept = Records(self.names, *(column[is_kept] for column in columns))
        return kept if self.log is None else replace(kept, log=self.log[is_kept])

    @property
    def _is_finished(self) -> np.ndarray:
        return np.asarray((self.counts > 0) & ~np.isnan(self.sums))

    def finished(self) -> "Records":
        """The rows that hold rewards, without the log."""
        return replace(self, log=None).where(self._is_finished)

    def by_group(self, groups: np.ndarray | int, size: int) -> TallyArrays:
        """The tally of each of so many groups of rows, as arrays of groups by arms."""
        cell = groups * len(self.names) + self.arms

        def add(values: np.ndarray) -> np.ndarray:
            return np.bincount(cell, values, size * len(self.names)).astype(float)

        is_in = self._is_finished
        counts, sums = np.where(is_in, self.counts, 0), np.where(is_in, self.sums, 0)
        count, total = add(counts), add(sums)
        offset = sums / np.maximum(counts, 1) - (total / np.maximum(count, 1))[cell]
        squares = add(is_in * (self.squares + counts * offset**2))
        columns = (
            count,
            total,
            squares,
            add(is_in * (self.dof + 1)) - (count > 0),
            add(self.counts - counts),
        )
        return TallyArrays(*np.reshape(columns, (5, size, len(self.names))))

    @cached_property
    def arrays(self) -> TallyArrays:
        """The records summed up by arm."""
        return TallyArrays(*np.array(self.by_group(0, 1)[:5])[:, 0])

    def weighted_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The arm and reward of each finished row, and its weight; those of an arm add up to 1.

        A weight is the inverse of the row's propensity, which undoes a shifting allocation.
        """
        if self.log is None or not self.has_rows:
            raise InputError("This needs a row for each reward, and the data hold only totals.")
        is_in = ~np.isnan(self.sums)
        arms = self.arms[is_in]
        for k in np.flatnonzero(np.bincount(arms, minlength=len(self.names)) == 0).tolist():
            raise InputError(
                f'The data have no reward of arm "{self.names[k]}", so nothing says what it earns. '
                "Gather some, or drop the arm from the model."
            )
        chance = self.log.get("propensity", pd.Series(1.0, self.log.index))[is_in]
        for row, value in chance[~((chance > 0) & (chance <= 1))].items():
            raise InputError(
                f"{self.log.attrs.get('source', 'The data')}, row {row}: the propensity is "
                f"{value:g}. Give the chance, above 0 and at most 1, that the row's arm had."
            )
        weights = 1 / chance.to_numpy()
        return arms, self.sums[is_in], weights / np.bincount(arms, weights)[arms]

    @property
    def tally(self) -> Tally:
        """The same as a Tally."""
        return to_tally(self.names, self.arrays)


def to_tally(names: Sequence[str], arrays: TallyArrays) -> Tally:
    """The form that users see."""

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


def records(data: Data, roster: Roster, family: Rewards) -> Records:
    """The records of any form of data, which the family must be able to produce."""
    names = roster.names
    if data is None or isinstance(data, Tally):
        return _from_tally(data or Tally(), names, family)
    log = read_log(data)
    if "source" in log.attrs and "user" not in log and len(log) > 1:
        last = log["arm"].iloc[-1]
        if is_summary(last) and loose(last) not in map(loose, roster.arms):
            log = log.iloc[:-1]

    def refuse(wrong: np.ndarray, cause: str, values: np.ndarray | None = None) -> None:
        if wrong.any():
            i = wrong.argmax()
            cause = cause if values is None else cause.format(values[i])
            raise InputError(f"{log.attrs.get('source', 'The data')}, row {log.index[i]}: {cause}")

    arms = _arms(log, roster, refuse)
    is_single = "reward" in log
    sums = log["reward" if is_single else "sum"].to_numpy()
    counts = np.ones(len(log)) if is_single else log["count"].to_numpy()
    if family.is_discrete and "from_means" in log.attrs:
        sums = whole_sums(counts, sums)
    refuse(abs(sums) >= MAX_REWARD, "the reward {:g} is infinite or too large. Correct it.", sums)
    refuse(np.isnan(counts), "the count is blank but the sum is {:g}. Fill it in.", sums)
    is_whole = (counts >= 0) & (counts < 2**53) & (counts == np.floor(counts))
    refuse(~is_whole, "the count is {:g}. Give a whole number, 0 or more.", counts)
    refuse(
        (counts == 0) & (abs(sums) > 0), "the count is 0 but the sum is {:g}. Correct one.", sums
    )
    wrong = np.asarray(family.impossible(counts, sums))
    hint = " If the rows are totals, name their count and sum." * is_single
    hint += " That is what the row adds to the one before." * bool(log.attrs.get("cumulative"))
    refuse(wrong, f"the {'reward' if is_single else 'sum'} is {{:.15g}}. {family.rule}{hint}", sums)
    sd = log["sd"].to_numpy() if "sd" in log else np.full(len(log), np.nan)
    refuse((sd < 0) | (sd >= MAX_REWARD), "the sd is {:g}. Give one that is 0 or more.", sd)
    dof = np.where(np.isnan(sd), 0, np.maximum(counts - 1, 0))
    return Records(names, arms, counts, sums, dof * np.nan_to_num(sd) ** 2, dof, log)


def _arms(log: pd.DataFrame, roster: Roster, refuse: Callable[..., None]) -> np.ndarray:
    """The number of each row's arm, or of its pair of arm and segment."""
    mark, source = log.attrs.get("decimal"), log.attrs.get("source", "The data")
    currencies: dict[int, str] = {}
    is_paired = bool(roster.segments) and "segment" not in log
    if is_paired and not log["arm"].isin(roster.names).all():
        raise InputError(
            f'{source} has no column "segment", and the model has segments. '
            "Name yours with segment= of read_log, or --segment."
        )
    finder = Names(roster.names) if is_paired else roster.finder

    def arm(label: object) -> int:
        try:
            found = finder.index(label, mark)
        except InputError as error:
            hint = " To end an arm, keep it in the model and list it as retired."
            raise InputError(f"{error}{hint * ('is not an arm.' in str(error))}") from None
        for sign in CURRENCY.findall(str(label))[:1]:
            if (first := currencies.setdefault(found, sign)) != sign:
                cause = f'"{label}" is in {sign}, but other rows of its arm are in {first}.'
                raise InputError(f"{cause} Use one currency.")
        return found

    def numbered(role: str, find: Callable[[Any], int]) -> np.ndarray:
        codes, labels = pd.factorize(log[role], use_na_sentinel=False)
        found = np.zeros(len(labels), int)
        for code, label in enumerate(labels):
            try:
                found[code] = find(label)
            except InputError as error:
                refuse(codes == code, str(error))
        return np.asarray(found[codes])

    if "segment" in log and (roster.segments or "segment" in log.attrs.get("roles", ())):
        return np.asarray(
            numbered("arm", arm) + numbered("segment", lambda x: roster.start(x, mark))
        )
    return numbered("arm", arm)


def _from_tally(tally: Tally, names: Sequence[str], family: Rewards) -> Records:
    finder, rows = Names(names), []
    for arm, count in tally.counts.items():
        if count:
            family.check_mean(f'The mean of arm "{arm}"', tally.means[arm])
        dof = tally.dof.get(arm, count - 1) if arm in tally.squares else 0
        total, squares = count * tally.means.get(arm, 0), tally.squares[arm] if dof else 0
        rows.append((finder.index(arm), count, total, squares, dof))
    rows += [(finder.index(arm), count, np.nan, 0, 0) for arm, count in tally.pending.items()]
    arms, *columns = np.array(rows, dtype=float).reshape(-1, 5).T
    return Records(names, arms.astype(int), *columns)

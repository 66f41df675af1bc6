"""Data in any of its forms, checked against a model's arms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from symbandit.data.log import read_log
from symbandit.data.names import Names, is_summary, loose
from symbandit.data.numerals import CURRENCY
from symbandit.data.tally import MAX_REWARD, Tally
from symbandit.errors import InputError


@dataclass(frozen=True)
class Records:
    """Rows of totals; a single reward is a total with a count of 1, a pending one has a NaN sum.

    `squares` is NaN where unknown. `log` is the source, unless that was a Tally.
    """

    names: Sequence[str]
    arms: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    log: pd.DataFrame | None = None

    @property
    def has_rows(self) -> bool:
        """Whether every reward stands on its own."""
        return self.log is not None and "reward" in self.log

    def totals(self, groups: np.ndarray | int = 0, size: int = 1) -> np.ndarray:
        """Counts, sums, squares and pending pulls, each by group and arm."""
        cell = groups * len(self.names) + self.arms

        def add(values: np.ndarray) -> np.ndarray:
            return np.bincount(cell, values, size * len(self.names)).astype(float)

        is_in = ~np.isnan(self.sums)
        counts, sums = np.where(is_in, self.counts, 0), np.where(is_in, self.sums, 0)
        count, total = add(counts), add(sums)
        offset = sums / np.maximum(counts, 1) - (total / np.maximum(count, 1))[cell]
        squares = add(np.where(counts > 0, self.squares + counts * offset**2, 0))
        return np.stack([count, total, squares, add(self.counts - counts)]).reshape(4, size, -1)

    def added_to(self, totals: np.ndarray) -> np.ndarray:
        """The totals of these records together with earlier counts, sums and squares by arm."""
        earlier = np.arange(len(self.names)), *totals
        own = self.arms, self.counts, self.sums, self.squares
        return Records(self.names, *map(np.concatenate, zip(earlier, own, strict=True))).totals()[
            :, 0
        ]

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
        """The records summed up by arm."""
        return to_tally(self.names, self.totals()[:, 0])


def to_tally(names: Sequence[str], totals: np.ndarray) -> Tally:
    """The Tally of an array of counts, sums, squares and pending pulls by arm."""
    rows = list(zip(names, *totals.tolist(), strict=True))
    return Tally(
        counts={name: count for name, count, *_ in rows},
        means={name: total / count for name, count, total, *_ in rows if count},
        squares={name: squares for name, _, _, squares, _ in rows if not np.isnan(squares)},
        pending={name: pending for name, *_, pending in rows if pending},
    )


def records(data: Any, names: Sequence[str], is_bernoulli: bool) -> Records:
    """The records of a Tally, a data frame or a log file. None is no data."""
    if data is None or isinstance(data, Tally):
        return _from_tally(data or Tally(), names, is_bernoulli)
    log = read_log(data)
    if "source" in log.attrs and "user" not in log and len(log) > 1:
        last = log["arm"].iloc[-1]
        if is_summary(last) and loose(last) not in map(loose, names):
            log = log.iloc[:-1]

    def refuse(wrong: np.ndarray, cause: str, values: np.ndarray | None = None) -> None:
        if wrong.any():
            i = wrong.argmax()
            cause = cause if values is None else cause.format(values[i])
            raise InputError(f"{log.attrs.get('source', 'The data')}, row {log.index[i]}: {cause}")

    codes, labels = pd.factorize(log["arm"])
    finder, arms = Names(names), np.zeros(len(labels), int)
    currencies: dict[int, str] = {}
    for code, label in enumerate(labels):
        try:
            arms[code] = arm = finder.index(label, log.attrs.get("decimal"))
        except InputError as error:
            refuse(codes == code, str(error))
        for sign in CURRENCY.findall(str(label))[:1]:
            if (first := currencies.setdefault(arm, sign)) != sign:
                cause = f'"{label}" is in {sign}, but other rows of its arm are in {first}.'
                refuse(codes == code, f"{cause} Use one currency.")
    is_single = "reward" in log
    sums = log["reward" if is_single else "sum"].to_numpy()
    counts = np.ones(len(log)) if is_single else log["count"].to_numpy()
    refuse(abs(sums) >= MAX_REWARD, "the reward {:g} is infinite or too large. Correct it.", sums)
    refuse(np.isnan(counts), "the count is blank but the sum is {:g}. Fill it in.", sums)
    is_whole = (counts >= 0) & (counts < 2**53) & (counts == np.floor(counts))
    refuse(~is_whole, "the count is {:g}. Give a whole number, 0 or more.", counts)
    refuse(
        (counts == 0) & (abs(sums) > 0), "the count is 0 but the sum is {:g}. Correct one.", sums
    )
    if is_bernoulli:
        rule = "A Bernoulli reward is 0 or 1" + ("." if is_single else "; a sum counts the 1s.")
        wrong = (sums < 0) | (sums > counts) | (sums > np.floor(sums))
        refuse(wrong, f"the {'reward' if is_single else 'sum'} is {{:g}}. {rule}", sums)
    return Records(names, arms[codes], counts, sums, np.where(counts > 1, np.nan, 0.0), log)


def _from_tally(tally: Tally, names: Sequence[str], is_bernoulli: bool) -> Records:
    finder, rows = Names(names), []
    for arm, count in tally.counts.items():
        mean = tally.means.get(arm, 0.0)
        if is_bernoulli and not 0 <= mean <= 1:
            raise InputError(
                f'The mean of arm "{arm}" is {mean:g}. A Bernoulli mean lies in [0, 1].'
            )
        squares = tally.squares.get(arm, np.nan if count > 1 else 0.0)
        rows.append((finder.index(arm), count, count * mean, squares))
    rows += [(finder.index(arm), count, np.nan, 0.0) for arm, count in tally.pending.items()]
    arms, counts, sums, squares_ = np.array(rows, dtype=float).reshape(-1, 4).T
    return Records(names, arms.astype(int), counts, sums, squares_)

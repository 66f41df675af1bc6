"""Data in any of its forms, checked against a model's arms."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from symbandit.data import dates
from symbandit.data.cells import Cells
from symbandit.data.log import Log, read_log
from symbandit.data.names import Names, is_summary, loose
from symbandit.data.numerals import CURRENCY
from symbandit.data.order import places
from symbandit.data.statistics import TIMED, Statistics
from symbandit.data.tally import MAX_REWARD, Tally
from symbandit.data.totals import whole_sums
from symbandit.errors import InputError

if TYPE_CHECKING:
    from symbandit.calculus.arrays import Array

Data: TypeAlias = Tally | Log | Statistics | None
"""A tally, a log or its path, or rows that have been read; or None for no data."""


class Rewards(Protocol):
    """What a reward family says about the values that can occur."""

    @property
    def rule(self) -> str: ...

    @property
    def is_discrete(self) -> bool: ...

    def impossible(self, counts: np.ndarray, sums: np.ndarray) -> "Array | bool": ...
    def check_mean(self, owner: str, mean: float) -> None: ...


def read_statistics(data: Data, cells: Cells, family: Rewards) -> Statistics:
    """The statistics of any form of data, which the family must be able to produce."""
    names = cells.names
    if isinstance(data, Statistics):
        return data
    if data is None or isinstance(data, Tally):
        return _from_tally(data or Tally(), names, family)
    log = read_log(data, settings=cells.columns)
    has_users = "user" in getattr(data, "columns", ())  # then each row is somebody's, and no total
    if "source" in log.attrs and not has_users and len(log) > 1:
        last = log["arm"].iloc[-1]
        if is_summary(last) and loose(last) not in map(loose, cells.arms):
            log = log.iloc[:-1]

    def refuse(wrong: np.ndarray, cause: str, values: np.ndarray | None = None) -> None:
        if wrong.any():
            i = wrong.argmax()
            cause = cause if values is None else cause.format(values[i])
            raise InputError(f"{log.attrs.get('source', 'The data')}, row {log.index[i]}: {cause}")

    arms = _arms(log, cells, refuse)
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
    if "time" in log:
        position = dates.seconds(log["time"]), np.full(len(log), TIMED)
    else:
        position = np.full(len(log), -np.inf), places(arms, counts, sums, is_single)
    squares, labels = dof * np.nan_to_num(sd) ** 2, log["id"].array if "id" in log else None
    return Statistics(
        names, arms, counts, sums, squares, dof, *position, labels, is_single, True, log
    )


def refuse_stray_time(rows: Statistics, window: float) -> None:
    """A few rows far later than all others would close the window on every row."""
    if not rows.has_times or "now" in rows.attrs:
        return
    is_near = rows.times > rows.times.max() - max(window, 30 * dates.DAY)
    days = np.unique(rows.times[~is_near] // dates.DAY)
    if len(days) > 2 and is_near.mean() < 0.2:
        first = int(np.where(is_near, rows.times, np.inf).argmin())
        if rows.times[first] / dates.DAY - days[-1] > max(30, 3 * np.diff(days).max()):
            raise rows.refusal(
                first,
                f"{dates.label(rows.times[first])} is long after the other rows, and the window "
                "counts to the latest time. Correct it; or if it is right, give now.",
            )


def refuse_guessed_order(rows: Statistics) -> None:
    """A trial's next dose depends on the order, which a column that is a guess must not set."""
    if rows.has_times and "guessed_time" in rows.attrs and (np.diff(rows.times) < 0).any():
        raise InputError(
            f"{rows.attrs.get('source', 'The data')}: the dates under "
            f'"{rows.attrs["guessed_time"]}" put the patients in another order than the rows do. '
            "Name the column with the time of treatment (time= or --time), or remove this one."
        )


def _arms(log: pd.DataFrame, cells: Cells, refuse: Callable[..., None]) -> np.ndarray:
    """The number of each row's arm, or of its pair of arm and segment."""
    mark, source = log.attrs.get("decimal"), log.attrs.get("source", "The data")
    currencies: dict[int, str] = {}
    is_paired = bool(cells.segments) and "segment" not in log
    if is_paired and not log["arm"].isin(cells.names).all():
        raise InputError(
            f'{source} has no column "segment", and the model has segments. '
            "Name yours with segment= of read_log, or --segment."
        )
    finder = Names(cells.names) if is_paired else cells.finder

    def arm(label: object) -> int:
        try:
            number = finder.index(label, mark)
        except InputError as error:
            hint = " To end an arm, keep it in the model and list it as retired."
            raise InputError(f"{error}{hint * ('is not an arm.' in str(error))}") from None
        for sign in CURRENCY.findall(str(label))[:1]:
            if (first := currencies.setdefault(number, sign)) != sign:
                cause = f'"{label}" is in {sign}, but other rows of its arm are in {first}.'
                raise InputError(f"{cause} Use one currency.")
        return number

    def numbered(role: str, find: Callable[[Any], int]) -> np.ndarray:
        codes, labels = pd.factorize(log[role], use_na_sentinel=False)
        numbers = np.zeros(len(labels), int)
        for code, label in enumerate(labels):
            try:
                numbers[code] = find(label)
            except InputError as error:
                refuse(codes == code, str(error))
        return np.asarray(numbers[codes])

    if "segment" in log and (cells.segments or "segment" in log.attrs.get("roles", ())):
        return np.asarray(
            numbered("arm", arm) + numbered("segment", lambda x: cells.start(x, mark))
        )
    return numbered("arm", arm)


def _from_tally(tally: Tally, names: Sequence[str], family: Rewards) -> Statistics:
    finder, rows = Names(names), []
    for arm, count in tally.counts.items():
        if count:
            family.check_mean(f'The mean of arm "{arm}"', tally.means[arm])
        dof = tally.dof.get(arm, count - 1) if arm in tally.squares else 0
        total, squares = count * tally.means.get(arm, 0), tally.squares[arm] if dof else 0
        rows.append((finder.index(arm), count, total, squares, dof))
    rows += [(finder.index(arm), count, np.nan, 0, 0) for arm, count in tally.pending.items()]
    return Statistics.from_table(names, [(*row, -np.inf, 0) for row in rows])

"""Totals as other programs and papers give them: running ones, and means with their errors."""

import numpy as np
import pandas as pd

from symbandit.data.names import loose
from symbandit.data.sheets import by_value
from symbandit.errors import InputError

_DATES = 6
"""With fewer dates than this, totals that only rise may well be a ramp."""
_MOSTLY = 0.85


def from_means(log: pd.DataFrame) -> pd.DataFrame:
    """The log with a `sum` in place of a `mean`, and an `sd` in place of an `se`."""
    if "mean" in log:
        log = log.assign(mean=log["mean"] * log["count"].fillna(1)).rename(columns={"mean": "sum"})
    if "se" in log:
        log = log.assign(se=log["se"] * log["count"].abs() ** 0.5).rename(columns={"se": "sd"})
    return log


def whole_sums(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Sums from rounded means as whole numbers, where those round to the same means."""
    means, whole = (x / np.maximum(counts, 1) for x in (sums, sums.round()))
    fits = [
        np.isclose(means.round(digits), means, 1e-9, 0) & (abs(whole - means) < 0.501 / 10**digits)
        for digits in range(1, 10)
    ]
    return np.where(np.any(fits, 0) | np.isclose(whole, means), sums.round(), sums)


def _series(log: pd.DataFrame) -> pd.Series:
    """For each row, a number for its arm within its segment and user, however they are spelled."""
    keys = [by_value(log[role], loose) for role in ("arm", "segment") if role in log]
    keys += [log["user"]] if "user" in log else []
    return log.groupby([key.to_numpy() for key in keys], sort=False, dropna=False).ngroup()


def refuse_if_running(source: str, log: pd.DataFrame) -> None:
    """Refuse totals that look like running ones, since adding those up counts them often."""
    if "count" not in log or len(log := log.dropna(subset="sum")) < _DATES:
        return
    series = _series(log).to_numpy()
    dates = (log["time"] if "time" in log else log.groupby(series).cumcount()).to_numpy()
    totals = log.groupby([series, dates])[["count", "sum"]].sum()
    changes = totals.groupby(level=0).diff().dropna()
    rises = changes["count"].groupby(level=1).sum() > 0  # a day may have had no traffic
    is_long = totals.groupby(level=0).size().max() >= _DATES
    if is_long and rises.mean() > _MOSTLY and (changes >= 0).all(axis=None):
        raise InputError(
            f"{source}: no arm's count or sum ever falls from one date to the next, so these could "
            "be running totals. If they are, pass cumulative=True to read_log, or --cumulative. "
            "If each row has only its own date's results, pass cumulative=False or --no-cumulative."
        )


def increments(source: str, log: pd.DataFrame) -> pd.DataFrame:
    """What each row of running totals adds to its arm's row before it. Pending rows are kept."""
    if "count" not in log:
        raise InputError(
            f"{source} has single rewards, and cumulative is for totals. Leave it out."
        )
    log = log.set_axis(pd.RangeIndex(len(log))).assign(row=log.index)
    totals = log.assign(series=_series(log)).dropna(subset="sum")
    if "time" in log:
        totals = totals.sort_values("time", kind="stable")
        for row in totals["row"][totals.duplicated(["series", "time"])]:
            raise InputError(
                f"{source}, row {row}: the arm has two running totals of one time. Remove one, or "
                "name the column of segments that tells them apart."
            )
    # Where only the sum has changed, late results have come in, and the later row has them all.
    is_outdated = totals.groupby("series")["count"].diff(-1) == 0
    log, totals = log.drop(totals.index[is_outdated]), totals[~is_outdated]
    totals = totals.assign(squares=totals.get("sd", np.nan) ** 2 * (totals["count"] - 1).clip(0))
    columns = ["count", "sum", "squares"]
    before = totals.groupby("series")[columns].shift(fill_value=0)
    added = totals[columns] - before
    for row in totals["row"][added["count"] < 0]:
        raise InputError(
            f"{source}, row {row}: the count falls, which a running total cannot. Correct the row."
        )
    log.loc[added.index, ["count", "sum"]] = added[["count", "sum"]]
    if "sd" in log:  # less what the gap between the earlier and the new mean contributes
        gap = (before["sum"] / before["count"] - added["sum"] / added["count"]).fillna(0)
        squares = added["squares"] - before["count"] * added["count"] / totals["count"] * gap**2
        log.loc[added.index, "sd"] = (squares.clip(0) / (added["count"] - 1).clip(1)) ** 0.5
    return log.set_index("row").rename_axis(None)

"""Totals as other programs and papers give them: running ones, and means with their errors."""

import numpy as np
import pandas as pd

from symbandit.errors import InputError

_DATES = 6
"""With fewer dates than this, totals that only rise may well be a ramp."""


def from_means(log: pd.DataFrame) -> pd.DataFrame:
    """With a `sum` in place of a `mean`, and an `sd` in place of an `se`."""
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


def _keys(log: pd.DataFrame) -> list[str]:
    return [role for role in ("arm", "segment", "user") if role in log]


def refuse_if_running(source: str, log: pd.DataFrame) -> None:
    """Refuse dated totals that look like running ones, since adding those up counts them often."""
    if "count" not in log or "time" not in log or log["time"].nunique() < _DATES:
        return
    by_date = log.dropna(subset="sum").groupby([*_keys(log), "time"], sort=False, dropna=False)
    totals = by_date[["count", "sum"]].sum().sort_index(level="time", sort_remaining=False)
    changes = totals.groupby(level=_keys(log), sort=False, dropna=False).diff().dropna()
    overall = totals["count"].groupby(level="time").sum()
    is_rising = len(overall) >= _DATES and (overall.diff().iloc[1:] > 0).all()
    if is_rising and len(changes) and (changes >= 0).all(axis=None):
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
    totals = log.dropna(subset="sum")
    if "time" in log:
        totals = totals.sort_values("time", kind="stable")
        for row in totals["row"][totals.duplicated([*_keys(log), "time"])]:
            raise InputError(
                f"{source}, row {row}: the arm has two running totals of one time. Remove one, or "
                "name the column of segments that tells them apart."
            )
    totals = totals.assign(squares=totals.get("sd", np.nan) ** 2 * (totals["count"] - 1).clip(0))
    columns = ["count", "sum", "squares"]
    before = totals.groupby(_keys(log), sort=False, dropna=False)[columns].shift(fill_value=0)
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

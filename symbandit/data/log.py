"""Logs: rows of (arm, reward), or of totals by arm."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from symbandit.data import dates, formats, numerals, setting_columns, sheets, totals
from symbandit.data.names import TOTALS, identity, is_summary, loose
from symbandit.data.time_column import TimeColumn, time_column
from symbandit.errors import InputError, listing, quoted
from symbandit.progress import working

Log: TypeAlias = pd.DataFrame | str | os.PathLike[str]
"""A data frame, or the path of a file."""

_LABELS = ("arm", "user", "segment", "id")
_NUMBERS = ("reward", "count", "sum", "mean", "sd", "se", "propensity")
# A column with such a role's own name has that role without being named.
_DEFAULTS = ("arm", "reward", "count", "sum", "mean", "sd", "se", "propensity", "segment")
_OF_TOTALS = ("count", "sum", "mean", "sd", "se")


@working("Reading")
def read_log(
    source: Log,
    *,
    arm: str | None = "arm",
    reward: str | None = None,
    count: str | None = None,
    sum: str | None = None,
    mean: str | None = None,
    sd: str | None = None,
    se: str | None = None,
    user: str | None = None,
    propensity: str | None = None,
    time: str | None = None,
    segment: str | None = None,
    id: str | None = None,
    now: Any = None,
    cumulative: bool | None = None,
    settings: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a file or a data frame as a log, which any function that takes `data` accepts.

    Args:
        source: A data frame, or the path of a CSV (plain, .gz, .bz2 or .xz), .xlsx or .parquet.
        arm: The column of arms.
        reward: The column of single rewards; "reward" if none is named.
        count: For totals, the column of their counts; "count" or "n" if none is named.
        sum: For totals, the column of their sums; "sum" if none is named.
        mean: In place of a sum, the column of their means; "mean" if there is no sum.
        sd: For totals, the standard deviation of a row's rewards; "sd" if there is one.
        se: In place of that, the standard error of the row's mean; "se" beside a mean.
        user: The column of users, if each is to be told apart.
        propensity: The column with each row's chance of its arm; "propensity" if there is one.
        time: The column with the time of each pull. By default it is a column of dates that has
            a usual name such as "date", is in order within each arm, or dates rows of totals.
        segment: The column of segments; "segment" if there is one.
        id: A column that names each row. Rows that repeat a name count once.
        now: The time to which a `window` counts a row's age; by default the log's latest.
        cumulative: Whether the rows are running totals, each of which includes its arm's earlier
            ones. It is needed where totals rise from date to date as such ones would.
        settings: The columns that name the arm together, if there is no column "arm". A function
            that is given both a problem and a log looks for that problem's settings by itself.

    Returns:
        A frame with `arm`, either `reward` (NaN while pending) or `count` and `sum`, and the other
            columns that have a role. A file's rows are indexed by their number in the file. A last
            row whose arm is "Total" stays until the log meets a model, which may have such an arm.

    Examples:
        >>> sb.read_log(pd.DataFrame({"dose": [5], "y": ["12.5%"]}), arm="dose", reward="y")
           arm  reward
        0    5   0.125
    """
    given = {"arm": arm, "user": user, "reward": reward, "count": count, "sum": sum}
    given |= {"mean": mean, "sd": sd, "se": se}
    given |= {"propensity": propensity, "time": time, "segment": segment, "id": id}
    if isinstance(source, pd.DataFrame):  # a log that is read again keeps its roles
        given |= {x: x for x in source.attrs.get("roles", ()) if x in source and not given[x]}
    named = {role: name for role, name in given.items() if name not in (None, "")}
    settings = [settings] if isinstance(settings, str) else settings
    taken = set(map(loose, named.values()))
    wanted = {role: role for role in _DEFAULTS if role not in taken} | named
    if isinstance(source, pd.DataFrame):
        frame, sep = source, ""
    elif isinstance(source, str | os.PathLike):
        frame, sep = _read_file(source, wanted, settings)
        frame.attrs = {"source": str(source)}
    else:
        raise InputError(f"The data must be a Tally, a data frame or a path, not {quoted(source)}.")
    name, is_file, attrs = frame.attrs.get("source", "The data"), frame is not source, frame.attrs
    as_given = frame
    if wanted.get("arm") == "arm":
        frame = setting_columns.with_arms(name, frame, settings, sep)
    words = {} if frame is as_given else {"arm": " or the ".join(settings)}
    if frame.shape == (0, 0):
        needed = ("count", "sum") if named.keys() & {*_OF_TOTALS} else ("reward",)
        frame = pd.DataFrame(
            columns=[*({role: role for role in ("arm", *needed)} | named).values()]
        )

    columns = _columns(name, list(frame.columns), wanted, set(named))
    labels = {role: frame.iloc[:, columns[role]] for role in _LABELS if role in columns}
    if is_file:
        labels = {role: _tidied(role, column) for role, column in labels.items()}
        if _ends_in_total(frame, labels):
            frame, labels = frame.iloc[:-1], {role: x.iloc[:-1] for role, x in labels.items()}
    numeric = [role for role in _NUMBERS if role in columns]
    whole = [i for i, role in enumerate(numeric) if role == "count"]
    log, mark = numerals.numbers(name, frame.iloc[:, [columns[x] for x in numeric]], sep, whole)
    log.columns = pd.Index(numeric)
    log = totals.from_means(log)
    for i, (role, column) in enumerate(labels.items()):
        log.insert(i, role, column.to_numpy())
    if is_file:
        taken_up = {i for role, i in columns.items() if role not in ("time", "segment")}
        others = [i for i in range(frame.shape[1]) if i not in taken_up]
        _refuse_subtotals(name, frame.iloc[:, others], log)
    if "count" in log:
        is_filled = (log["count"].notna() | log["sum"].notna()).to_numpy()
        frame, log = frame[is_filled], log[is_filled]
    for role in (role for role in labels if role != "segment" or role in named):
        if (blank := (log[role].isna() | log[role].isin([""])).to_numpy()).any():
            row, what = log.index[blank.argmax()], words.get(role, role)
            raise InputError(f"{name}, row {row}: the {what} is blank. Fill it in.")
    if "time" in columns:
        log["time"] = dates.times(name, frame.iloc[:, columns["time"]]).to_numpy()
    if "id" in log:
        first, counting = _once_each(name, log)
        frame, log = frame.iloc[first], log.iloc[counting].copy()
    column = TimeColumn(None, [], "")
    if "time" not in log:
        if is_file and len(log) > 1 and is_summary(log["arm"].iloc[-1]) and _is_undated(frame):
            frame, log = frame.iloc[:-1], log.iloc[:-1].copy()
        column = time_column(name, frame, columns.values(), log)
        if column.times is not None:
            log["time"] = column.times.to_numpy()
    if cumulative and not attrs.get("cumulative"):  # a log that is read again is differenced once
        log = totals.increments(name, log)
    elif cumulative is None and "cumulative" not in attrs:
        totals.refuse_if_running(name, log)
    log.attrs = dict(attrs) | ({"notes": column.notes} if column.notes else {})
    if time not in (None, ""):
        log.attrs.pop("guessed_time", None)
    log.attrs |= {"guessed_time": column.guessed} if column.guessed else {}
    log.attrs |= (
        {"cumulative": cumulative or bool(attrs.get("cumulative"))}
        if cumulative is not None
        else {}
    )
    log.attrs |= {"from_means": True} if "mean" in columns else {}
    if roles := [x for x in ("time", "id", "segment") if x in (log if x == "time" else named)]:
        log.attrs["roles"] = roles
    if now is not None and not len(log):
        log.attrs["now"] = dates.moment(now)
    elif now is not None:
        if "time" not in log:
            raise InputError(f"{name} has no time, so now has no use. Name the column of times.")
        log.attrs["now"] = dates.moment(now)
        if dates.is_day_number(log.attrs["now"]) == (log["time"].dtype.kind == "M"):
            raise InputError(
                "Of now and the log's times, one is a date and one a number. Write both alike."
            )
    if is_file or mark:
        log.attrs["decimal"] = numerals.mark_of_labels(log["arm"].unique(), mark, sep)
    return log


def _is_undated(frame: pd.DataFrame) -> bool:
    """Whether the last row is blank in a column that has dates above it."""
    blank = (column for _, column in frame.items() if column.iloc[-1] == "")
    return any(dates.holds_dates(column.iloc[:-1], is_expected=True) for column in blank)


def _once_each(source: str, log: pd.DataFrame) -> tuple[np.ndarray | slice, np.ndarray | slice]:
    """For each id its first row, and the row that counts: a result takes the place of a blank."""
    codes, ids = pd.factorize(log["id"])
    if len(ids) == len(log):
        return slice(None), slice(None)
    result = "reward" if "reward" in log else "sum"
    is_blank, rows = log[result].isna().to_numpy(), np.arange(len(log))
    first, counting = np.full((2, len(ids)), 2 * len(log))
    np.minimum.at(first, codes, rows)
    np.minimum.at(counting, codes, rows + len(log) * is_blank)
    counting %= len(log)
    for role in log.columns.drop("id"):
        values = pd.factorize(log[role])[0]
        differs = (values != values[counting[codes]]) & ~(is_blank & (role in (result, "sd")))
        for i in np.flatnonzero(differs)[:1]:
            one, other = log.index[sorted([i, counting[codes[i]]])]
            raise InputError(
                f'{source}: rows {one} and {other} have the id "{ids[codes[i]]}", but differ in '
                f"their {role}. Correct one, or name a column that tells all pulls apart."
            )
    return first, counting


def _columns(
    source: str, header: Sequence[object], wanted: Mapping[str, Any], named: set[str]
) -> dict[str, int]:
    """The position of each role's column. The `named` roles are those that the user gave."""
    positions: dict[str, int] = {}
    for role, name in wanted.items():
        matches = [i for i, column in enumerate(header) if loose(column) == loose(name)]
        if len(matches) > 1:
            raise InputError(f'{source} has the column "{name}" twice. Remove or rename one.')
        for other in (other for other, i in positions.items() if i in matches):
            raise InputError(f'The column "{name}" is named as {other} and as {role}. Give it one.')
        if matches:
            positions[role] = matches[0]
        elif role in named and role != "arm":
            raise InputError(
                f'{source} has no column "{name}" for the {role}. Name one of: {listing(header)}.'
            )
    arm, reward, count, total = (wanted.get(x, x) for x in ("arm", "reward", "count", "sum"))
    if "reward" in named and named & {*_OF_TOTALS}:
        raise InputError("Name a reward for single results, or a count and a sum, but not both.")
    for first, second in (("sum", "mean"), ("sd", "se")):
        if {first, second} <= named:
            raise InputError(f"The {first} and the {second} say the same. Name only one of them.")
        if first in positions and second in positions:
            del positions[first if second in named else second]
    if "mean" not in positions and "se" not in named:
        positions.pop("se", None)  # beside sums, it is more likely a country or a search engine
    if "reward" in positions and not named & {*_OF_TOTALS}:
        positions.pop("mean", None)  # beside single rewards, it is some summary of them
    elif "count" not in positions and positions.keys() & {"sum", "mean"}:
        sizes = [i for i, x in enumerate(header) if loose(x) == "n" and i not in positions.values()]
        positions |= {"count": sizes[0]} if len(sizes) == 1 else {}
    if "sum" in named and loose(total) in ("mean", "average", "avg"):
        raise InputError(
            f'{source}: "{total}" holds means, and a sum is mean × count. '
            "Name it with mean= or --mean-column instead."
        )
    if named & {"sum", "mean"} and "count" not in positions:
        summary = total if "sum" in named else wanted["mean"]
        raise InputError(
            f'{source} has no column "{count}" to say how many results "{summary}" is of. '
            f"Name it with count= or --count; or, if a row is one result, name the reward. "
            f"It has: {listing(header)}."
        )
    has_totals = "count" in positions and bool(positions.keys() & {"sum", "mean"})
    if "arm" not in positions or not ("reward" in positions or has_totals):
        raise InputError(
            f'{source} needs the columns "{arm}" and "{reward}" (or "{count}" and "{total}" for '
            f"totals), but has: {listing(header)}. "
            "Name yours with --arm and --reward; or for totals with --arm, --count and --sum, "
            "where a sum is mean × count. read_log takes arm= and so on."
        )
    if named & {"sd", "se"} and not has_totals:
        raise InputError(f"{source} has single rewards, and an sd is for totals. Leave it out.")
    if "reward" in positions and "count" in positions and not has_totals and loose(reward) != "sum":
        raise InputError(
            f'{source} has both "{reward}" and "{count}", so a row could be one result or many. '
            f'For totals call the rewards "{total}", which must be mean × count; else rename the '
            "count."
        )
    unused = ("reward",) if has_totals and "reward" not in named else _OF_TOTALS
    return {role: i for role, i in positions.items() if role not in unused}


def _read_file(
    path: str | os.PathLike[str], wanted: Mapping[str, Any], settings: Sequence[str]
) -> tuple[pd.DataFrame, str]:
    source, text = str(path), formats.content(path)
    if isinstance(text, pd.DataFrame):
        return text.set_axis(pd.RangeIndex(1, len(text) + 1)), ","
    if not sheets.is_filled(text.replace("\n", "")):
        return pd.DataFrame(), ","
    lines = text.split("\n", 2 * sheets.HEADER_WITHIN)[: 2 * sheets.HEADER_WITHIN]
    best, header, sep = (-1, False), 0, ","
    for start in range(min(len(lines), sheets.HEADER_WITHIN)):
        if sheets.is_filled(lines[start]):
            line_sep = sheets.separator(lines[start : start + sheets.SAMPLE], 0) or ","
            names = set(map(loose, sheets.record(lines[start:], line_sep)[0])) - {""}
            roles = {role for role, name in wanted.items() if loose(name) in names}
            roles |= {"arm"} if settings and names >= {*map(loose, settings)} else set()
            if names and (score := (len(roles), len(names) > 1)) > best:
                best, header, sep = score, start, line_sep
            if (
                roles >= {"arm", "reward"}
                or roles >= {"arm", "count", "sum"}
                or roles >= {"arm", "mean"}
            ):
                header, sep = start, line_sep
                break
    return sheets.cells(source, text, header, sep, is_table=False), sep


def _tidied(role: str, column: pd.Series) -> pd.Series:
    """A file's labels without outer spaces. A user keeps the first of their spellings."""
    first: dict[str, str] = {}

    def tidy(label: Any) -> Any:
        if not isinstance(label, str):
            return label
        if role in ("arm", "segment") or label.isspace():
            return label.strip()
        return first.setdefault(identity(label), label.strip(" \t\n"))

    return sheets.by_value(column, tidy) if column.dtype.kind == "O" else column


def _ends_in_total(frame: pd.DataFrame, labels: Mapping[str, pd.Series]) -> bool:
    """Whether the last row says Total, and could be no result even of an arm called so."""
    if len(frame) < 2 or not any(map(is_summary, frame.iloc[-1])):
        return False
    last = [labels[role].iloc[-1] for role in ("arm", "user") if role in labels]
    is_blank = [pd.isna(label) or label == "" for label in last]
    if any(is_blank):
        return all(blank or is_summary(x) for blank, x in zip(is_blank, last, strict=True))
    return len(last) > 1 and all(map(is_summary, last))


def _refuse_subtotals(source: str, others: pd.DataFrame, log: pd.DataFrame) -> None:
    """A row with an arm, and Total in place of a day, would count the same results twice."""
    if len(log) < 2 or is_summary(log["arm"].iloc[-1]):
        others, log = others.iloc[:-1], log.iloc[:-1]
    if "reward" in log:
        rewards = log["reward"].to_numpy()
        if len(log) < 3 or not rewards[-1] or not np.isclose(np.nansum(rewards[:-1]), rewards[-1]):
            return
        others = others.iloc[[0, -1]]
    for name, column in others.select_dtypes(["object", "string", "category"]).items():
        totals = [label for label in column.unique() if is_summary(label, TOTALS)]
        if totals and not (is_total := column.isin(totals)).all():
            raise InputError(
                f'{source}, row {is_total.idxmax()}: "{totals[0]}" under "{name}" looks like a '
                "summary of other rows, which would count twice. Remove the row, or that column."
            )

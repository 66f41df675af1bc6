"""Tables of means: a row for each value of θ, a column for each arm."""

import os
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from symbandit.data import formats, numerals, sheets
from symbandit.data.log import Log, read_log
from symbandit.data.names import TOTALS, identity, is_summary, loose, respelled, unsettled
from symbandit.errors import InputError, number

MAX_CELLS = 20_000_000


def read_means(source: Any) -> pd.DataFrame:
    """A checked table of floats. Its index is numeric if the rows' names are distinct numbers."""
    if is_file := isinstance(source, str | os.PathLike):
        name, (frame, sep) = str(source), _read_file(source)
    elif isinstance(source, pd.DataFrame | dict) or np.ndim(source) == 2:
        name, frame, sep = "The table", pd.DataFrame(source), ""
    else:
        raise InputError("A table of means must be a data frame, a 2-D array or a file's path.")
    if not 0 < frame.size <= MAX_CELLS:
        raise InputError(f"{name} has {frame.size:,} means; give between 1 and {MAX_CELLS:,}.")
    if isinstance(frame.index, pd.MultiIndex):
        frame = frame.set_axis([", ".join(map(str, row)) for row in frame.index])
    table, mark = numerals.numbers(name, frame, sep)
    if is_file:
        table = _without_totals(name, table, frame.attrs["last row"])
        arms = list(table.columns)
        table.columns = pd.Index(respelled(name, arms, numerals.mark_of_labels(arms, mark, sep)))
    for kind, labels, key in (("arm", table.columns, loose), ("row", table.index, _type_key)):
        first: dict[str, int] = {}
        for i, label in enumerate(labels, 1):
            if first.setdefault(key(label), i) != i:
                places = f"{'columns' if kind == 'arm' else 'rows'} {first[key(label)]} and {i}"
                raise InputError(
                    f'{name} has the {kind} "{label}" twice, as {places} of the means. Remove one.'
                )
    for row, column in np.argwhere(~np.isfinite(table.to_numpy()))[:1]:
        raise InputError(
            f'{name}, row {table.index[row]}, column "{table.columns[column]}": '
            "the mean is missing or not finite. Fill it in."
        )
    if is_file:
        table.index = _row_values(name, table.index, mark, sep)
    return table


def _type_key(label: object) -> str:
    return re.sub(" +", " ", identity(label).casefold()).lstrip("'")


def _row_values(source: str, labels: pd.Index, mark: str, sep: str) -> pd.Index:
    """The rows' names as numbers, if that is what they are and none is lost by it."""
    texts = labels.tolist()
    if doubtful := [i for i, text in enumerate(texts) if numerals.AMBIGUOUS.fullmatch(text)]:
        if not all(map(numerals.readings, texts)):
            return labels
        mark = numerals.mark_of_labels(texts, mark, sep)
        for i in doubtful:
            if mark:
                texts[i] = f"{numerals.readings(texts[i])[mark]:g}"
            elif sep == ";" and "." in texts[i]:
                raise InputError(f"{source}: the row {unsettled(texts[i])}")
    values = pd.to_numeric(pd.Index(map(loose, texts), name=labels.name), errors="coerce")
    return values if np.isfinite(values).all() and values.is_unique else labels


def _without_totals(source: str, table: pd.DataFrame, last_row: int) -> pd.DataFrame:
    """Drops a first or last row or column that is called Total and is the sum of the others."""

    def is_sum(part: pd.DataFrame, i: int, words: Sequence[str] = TOTALS, times: int = 1) -> bool:
        if len(part) < 2 or not is_summary(part.index[i], words):
            return False
        rest, total = np.delete(part.to_numpy(), i, 0), part.to_numpy()[i]
        # A spreadsheet saves what it shows, so each term may be rounded.
        return bool((abs(rest.sum(0) - times * total) <= 0.01 * abs(rest).sum(0)).all())

    for end, rest in ((-1, slice(-1)), (0, slice(1, None))):
        table = table.iloc[:, rest] if table.shape[1] > 2 and is_sum(table.T, end) else table
    if is_sum(table, -1):
        return table.iloc[:-1]
    if is_summary(table.index[-1]) or is_sum(table, -1, ["average"], len(table) - 1):
        raise InputError(
            f'{source}, row {last_row}: "{table.index[-1]}" looks like a summary '
            "row. Remove it, or rename it if it is a value of θ."
        )
    return table.iloc[1:] if len(table) > 2 and is_sum(table, 0) else table


def _read_file(path: str | os.PathLike[str]) -> tuple[pd.DataFrame, str]:
    source, text = str(path), formats.content(path)
    if isinstance(text, pd.DataFrame):
        frame, sep = text.set_axis(pd.RangeIndex(1, len(text) + 1)), ","
    else:
        lines = text.split("\n")
        sample = [line for line in lines if sheets.is_filled(line)][-sheets.SAMPLE :]
        if not (sep := sheets.separator(sample, -1)):
            raise InputError(
                f"{source}: the rows do not split into columns. Separate the cells of every row "
                "in one way (commas, semicolons or tabs), and remove any text below the table."
            )
        header = _header(source, lines[: sheets.HEADER_WITHIN], sep)
        frame = sheets.cells(source, text, header, sep, is_table=True)
    names = frame.iloc[:, 0].astype(object).fillna("").map(lambda name: str(name).strip(" \t\n"))
    for row in (row for row, name in names.items() if not name.strip()):
        raise InputError(f"{source}, row {row}: the first cell must name the row.")
    means = frame.iloc[:, 1:].set_axis(pd.Index(names.tolist(), name=frame.columns[0] or None))
    means.attrs = {"last row": frame.index.max()}
    return means, sep


def _header(source: str, lines: Sequence[str], sep: str) -> int:
    """The line on which the header starts."""
    rows, start = {}, 0
    while start < len(lines):
        cells, height = sheets.record(lines[start:], sep)
        while cells and not cells[-1]:
            cells.pop()
        rows[start], start = cells, start + height
    # A title is narrower than the rows below it; a header is as wide as most of them.
    usual = np.median([len(row) for row in rows.values() if len(row) > 1][-sheets.SAMPLE :] or [2])
    header = next((start for start, row in rows.items() if len(row) >= usual), 0)
    above = max((start for start in rows if start < header), default=header)
    short, (corner, *first) = rows[above], rows[header] or [""]
    is_quoted = lines[above].startswith('"') and lines[header].startswith('"')
    below = [row for start, row in rows.items() if start > header and row]
    is_split = sep == "," and all(cell.lstrip("-").isdecimal() for cell in first)
    if (
        not len(short) <= len(first) <= (2 * len(short) - 2 if is_split else len(short))
        or sum(map(bool, short)) < 2
        or not all(cell in ("", "NA") or numerals.readings(cell) for cell in first)
        or not corner
        or (not numerals.readings(corner) and below and all(numerals.readings(x[0]) for x in below))
        or (not is_quoted and ", " in lines[above] and ", " not in lines[header])
    ):
        return header
    # The line above could name the arms of this one's numbers: R leaves out the corner, and
    # decimal commas split numbers in two.
    stands_out = (
        all(map(str.isdecimal, first))
        and below
        and not any(all(map(str.isdecimal, row[1:])) for row in below)
    )
    is_plain = above == 0 and all(re.fullmatch(r"[^\W\d][\w.]*", name) for name in short)
    if (is_quoted or (is_plain and not stands_out)) and not lines[above].rstrip('"').endswith(sep):
        return above
    raise InputError(
        f"{source}, row {above + 1} could be a title, or a header that is too short. "
        "Put an empty row below a title, or give every column a name, the first one too."
    )


def estimate_table(
    data: Log,
    *,
    type: str = "type",
    arm: str = "arm",
    reward: str | None = None,
    shrink: float = 0,
) -> pd.DataFrame:
    """Estimate a table of means for `Problem.from_table` from records of (type, arm, reward).

    Args:
        data: A data frame or the path of a log, with a row for each reward.
        type: The column of types, such as groups of users. Each becomes a row of the table.
        arm: The column of arms.
        reward: The column of rewards; "reward" if none is named.
        shrink: A number of imagined records at the arm's overall mean to add to every cell. They
            steady thin cells and fill empty ones.

    Returns:
        A data frame of types by arms. Its `attrs["standard_error"]` is the standard error of a
            cell of median size, a guide to the `slack` of `Bands`; NaN if no cell has two records.

    Examples:
        >>> log = pd.DataFrame({"type": "young", "arm": ["drama", "drama"], "reward": [2, 3]})
        >>> float(sb.estimate_table(log).loc["young", "drama"])
        2.5
    """
    shrink = number("shrink", shrink, closed=True)
    log = read_log(data, user=type, arm=arm, reward=reward)
    if "reward" not in log or (log := log.dropna(subset="reward")).empty:
        raise InputError("A table is estimated from single rewards, and the data have none.")
    if "decimal" in log.attrs:
        texts = [label for label in log["arm"].unique() if isinstance(label, str)]
        plain = respelled(log.attrs.get("source", "The data"), texts, log.attrs["decimal"])
        log["arm"] = log["arm"].replace({a: b for a, b in zip(texts, plain, strict=True) if a != b})
    spellings: dict[str, str] = {}
    for label in map(identity, log["user"].unique()):
        if (first := spellings.setdefault(_type_key(label), label)).split() != label.split():
            warnings.warn(
                f'The types "{first}" and "{label}" count as one. Rename one if they differ.',
                stacklevel=2,
            )
    for role, key in (("user", _type_key), ("arm", loose)):
        log[role] = log[role].groupby(sheets.by_value(log[role], key).to_numpy()).transform("first")
    cells = log.groupby(["user", "arm"])["reward"]
    counts, sums = (part.unstack(fill_value=0) for part in (cells.size(), cells.sum()))
    for row, column in np.argwhere(counts.to_numpy() + shrink == 0)[:1]:
        raise InputError(
            f'There is no record of arm "{counts.columns[column]}" for type "{counts.index[row]}". '
            "Pass shrink=1 or more to fill such cells from the arm's overall mean."
        )
    table = (sums + shrink * sums.sum() / counts.sum()) / (counts + shrink)
    table = table.rename_axis(index=type, columns=None)
    squares, dof = ((log["reward"] - cells.transform("mean")) ** 2).sum(), len(log) - cells.ngroups
    spread = np.sqrt(squares / dof) if dof else np.nan
    table.attrs["standard_error"] = float(spread / np.sqrt(np.median(counts + shrink)))
    return table

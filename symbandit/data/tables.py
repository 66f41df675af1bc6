"""Tables of means: a row for each value of θ, a column for each arm."""

import csv
import os
from typing import Any

import numpy as np
import pandas as pd

from symbandit.data import sheets
from symbandit.data.files import read_text
from symbandit.data.log import read_log
from symbandit.data.names import loose
from symbandit.errors import InputError, number

MAX_CELLS = 20_000_000
_FOOTERS = ("total", "totals", "sum", "mean")


def read_means(source: Any) -> pd.DataFrame:
    """A checked table of floats. Its index is numeric if every row's name is a number."""
    if isinstance(source, str | os.PathLike):
        name, (frame, sep) = str(source), _read_file(source)
    elif isinstance(source, pd.DataFrame | dict) or np.ndim(source) == 2:
        name, frame, sep = "The table", pd.DataFrame(source), ""
    else:
        raise InputError("A table of means must be a data frame, a 2-D array or a CSV file's path.")
    if not 0 < frame.size <= MAX_CELLS:
        raise InputError(f"{name} has {frame.size:,} means; give between 1 and {MAX_CELLS:,}.")
    if isinstance(frame.index, pd.MultiIndex):
        frame = frame.set_axis([", ".join(map(str, row)) for row in frame.index])
    for kind, labels in (("arm", frame.columns), ("row", frame.index)):
        first: dict[str, int] = {}
        for i, label in enumerate(labels, 1):
            if first.setdefault(loose(label), i) != i:
                places = f"{'columns' if kind == 'arm' else 'rows'} {first[loose(label)]} and {i}"
                raise InputError(
                    f'{name} has the {kind} "{label}" twice, as {places} of the means. Remove one.'
                )
    table = sheets.numbers(name, frame, sep)
    for row, column in np.argwhere(~np.isfinite(table.to_numpy()))[:1]:
        raise InputError(
            f'{name}, row {table.index[row]}, column "{table.columns[column]}": '
            "the mean is missing or not finite. Fill it in."
        )
    if isinstance(source, str | os.PathLike):
        values = pd.to_numeric(table.index.map(loose), errors="coerce")
        table.index = values if np.isfinite(values).all() else table.index
    return table


def _read_file(path: str | os.PathLike[str]) -> tuple[pd.DataFrame, str]:
    source, lines = str(path), read_text(path).split("\n")
    filled = [line for line in lines if line.strip(sheets.SEPARATORS + " ")]
    sep = sheets.separator(source, filled[-1] if filled else "")
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines[:100], delimiter=sep)]
    widths = [max((i for i, cell in enumerate(row) if cell), default=0) for row in rows]
    # A title is narrower than the rows below it; a header is as wide as most of them.
    usual = np.median([width for width in widths if width][-20:] or [1])
    header = next((i for i, width in enumerate(widths) if width >= usual), 0)
    frame = sheets.cells(source, lines, header, sep)
    names = frame.iloc[:, 0]
    if (names == "").any():
        raise InputError(
            f"{source}, row {(names == '').idxmax()}: the first cell must name the row."
        )
    if len(names) and loose(names.iloc[-1]).removeprefix("grand ") in _FOOTERS:
        raise InputError(
            f'{source}, row {names.index[-1]}: "{names.iloc[-1]}" looks like a summary '
            "row. Remove it, or rename it if it is a value of θ."
        )
    return frame.iloc[:, 1:].set_axis(pd.Index(names, name=frame.columns[0] or None)), sep


def estimate_table(
    data: Any, *, type: str = "type", arm: str = "arm", reward: str = "reward", shrink: float = 0
) -> pd.DataFrame:
    """Estimate a table of means for `Problem.from_table` from records of (type, arm, reward).

    `shrink` adds that many imagined records at the arm's overall mean to every cell, which
    steadies thin cells and fills empty ones. `attrs["standard_error"]` is the median
    standard error of a cell, a guide to the `slack` of `Bands`.
    """
    shrink = number("shrink", shrink, closed=True)
    log = read_log(data, user=type, arm=arm, reward=reward).dropna()
    if "reward" not in log or log.empty:
        raise InputError("A table is estimated from single rewards, and the data have none.")
    for role in ("user", "arm"):
        log[role] = (
            log[role]
            .groupby(sheets.by_value(log[role], lambda x: x.map(loose)).to_numpy())
            .transform("first")
        )
    cells = log.groupby(["user", "arm"])["reward"]
    counts, sums = (part.unstack(fill_value=0) for part in (cells.size(), cells.sum()))
    for row, column in np.argwhere(counts.to_numpy() + shrink == 0)[:1]:
        raise InputError(
            f'There is no record of arm "{counts.columns[column]}" for type "{counts.index[row]}". '
            "Pass shrink=1 or more to fill such cells from the arm's overall mean."
        )
    table = (sums + shrink * sums.sum() / counts.sum()) / (counts + shrink)
    table = table.rename_axis(index=type, columns=None)
    spread = (log["reward"] - cells.transform("mean")).std()
    table.attrs["standard_error"] = float(spread / np.sqrt(np.median(counts + shrink)))
    return table

"""CSV text as spreadsheets and programs save it: the separator, the header and the cells."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from symbandit.data.numerals import CURRENCY
from symbandit.errors import InputError

SEPARATORS = ";\t|,"
HEADER_WITHIN = 100
SAMPLE = 20
_SPARE = 4
_QUOTED = re.compile(rf'(?<![^{SEPARATORS}\n ])"(?:[^"]|"")*+"')
_REMEDY = 'Check the quotes there: a cell that holds one is written as "6"" tall".'


def is_filled(line: str) -> bool:
    """Whether a line holds more than separators and empty cells."""
    return bool(line.strip(SEPARATORS + '" \xa0'))


def separator(sample: Sequence[str], typical: int) -> str:
    """The separator of some lines, of those in the `typical` one, 0 or -1; "" if none fits.

    Spaces, which R's write.table puts between cells, count only where nothing else does.
    """
    import clevercsv

    masked = _QUOTED.sub("x", "\n".join(sample)).split("\n")
    lines = [line[:2000] for line in masked if is_filled(line)] or [""]
    text, pair = "\n".join(lines), lines[:2] if typical == 0 else lines[-2:]
    offered = [sep for sep in SEPARATORS if sep in lines[typical]]
    if firm := [sep for sep in ";\t" if all(sep in line for line in pair)]:
        offered = firm  # Commas and bars beside these are decimal marks or parts of names.
    elif not any(sep in text for sep in SEPARATORS):
        offered = [" "]
    dialect = clevercsv.Detector().detect(text, delimiters=offered, method="consistency")
    return (dialect and dialect.delimiter) or ""


def record(lines: Sequence[str], sep: str) -> tuple[list[str], int]:
    """The cells of the row that starts on the first line, and the number of lines it takes."""
    for is_strict in (True, False):
        # A quote that is never closed well is confined to its line, where it may be a title's.
        ended_lines = (line + "\n" for line in (lines if is_strict else lines[:1]))
        reader = csv.reader(ended_lines, delimiter=sep, skipinitialspace=True, strict=is_strict)
        with suppress(csv.Error):
            return [cell.strip().replace("\n", " ") for cell in next(reader, [])], reader.line_num
    return [], 1


def cells(source: str, text: str, header: int, sep: str, *, is_table: bool) -> pd.DataFrame:
    """The text under the header line, without empty rows, indexed by row number in the file."""
    body = text.split("\n", header)[-1].removesuffix("\n") + "\n"
    head = body.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    names, height = record(head, sep)
    if not any(names):
        raise InputError(f"{source} has no header near its top. Name the columns in the first row.")
    try:
        grid = pd.read_csv(
            io.BytesIO(("\n" * header + body).encode()),
            sep=sep,
            names=range(len(names) + _SPARE),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).to_numpy()[header:]
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        cause = re.sub(
            r"EOF inside string starting at row (\d+)",
            lambda match: f"a quote in row {int(match[1]) + 1} is never closed",
            cause,
        )
        raise InputError(f"{source}: {cause}. Check the quotes and separators there.") from None
    if '"' in body:
        _check_quotes(source, body, grid, header, sep)
    grid, rows = grid[1:], np.arange(header + 2, header + len(grid) + 1)
    is_quoted = all(line.startswith('"') for line in head[: height + 1])
    filled = np.zeros(grid.shape, bool, order="F")
    for i, column in enumerate(grid.T):
        if column.any():
            filled[:, i] = [*map(bool, map(str.strip, column))]
    if not (has_cells := filled.any(axis=1)).all():
        grid, rows, filled = grid[has_cells], rows[has_cells], filled[has_cells]
    is_short = len(grid) and names[-1] and filled[:, len(names)].all()
    if is_short and _has_row_names(grid[:, : len(names) + 1], sep, is_quoted, is_table):
        names = ["", *names]
    names += [""] * (grid.shape[1] - len(names))
    for i in range(next(i for i, name in enumerate(names) if name), len(names)):
        if not names[i] and filled[:, i].any():
            raise InputError(
                f"{source}, row {rows[filled[:, i].argmax()]}: a cell has no header. "
                "Name its column; or, if a decimal comma split a number, save with semicolons."
            )
    used = np.array([*map(bool, names)]) | filled.any(axis=0)
    return pd.DataFrame(grid[:, used], rows, pd.Index(names)[used], dtype=object)


def _has_row_names(grid: np.ndarray, sep: str, is_quoted: bool, is_table: bool) -> bool:
    """Whether the header is one cell short because the first column names the rows, as in R."""
    first = grid[:, 0].tolist()
    if len(set(first)) < len(first):
        return False
    if is_quoted:
        return True
    is_digits = np.array([[cell.lstrip("-").isdigit() for cell in row] for row in grid[:SAMPLE]])
    may_be_split = sep == "," and (is_digits[:, 1:-1] & is_digits[:, 2:]).any(axis=1).all()
    return not may_be_split and (is_table or first == [*map(str, range(1, len(first) + 1))])


def _check_quotes(source: str, body: str, grid: np.ndarray, header: int, sep: str) -> None:
    """Refuse quotes that change the data. Those that only dress a note on one line do no harm."""
    if joined := re.search(rf'"(?<![^{sep}\n]")[-.\d]+"\d', body):
        line = header + body.count("\n", 0, joined.start()) + 1
        raise InputError(f"{source}, line {line}: a number goes on after a quote. {_REMEDY}")
    if body.count("\n") == len(grid):
        return
    breaks = np.zeros(len(grid), int)
    for column in grid.T:
        if column.any() and "\n" in "".join(column):
            breaks += [cell.count("\n") for cell in column]
    lines, ends = body.split("\n"), np.cumsum(breaks + 1)
    width = max(i for i, name in enumerate(grid[0]) if name.strip()) + 1
    is_row = _row_pattern(grid[1:HEADER_WITHIN], width, sep).match
    checked = set()
    for i in np.flatnonzero(breaks).tolist():
        span = tuple(lines[ends[i] - breaks[i] - 1 : ends[i]])
        if span in checked:
            continue
        # Two stray quotes make one valid cell of the rows between them.
        first = is_row(span[0]) if i else span[0].count(sep) + 1 >= width
        rows = bool(first) + sum(map(bool, map(is_row, span[1:])))
        if rows > 1 or record(span, sep)[1] < len(span):
            raise InputError(
                f"{source}, row {header + i + 1}: a quote opens here and closes on a later line, "
                f"so that {len(span)} lines would count as one row. {_REMEDY}"
            )
        checked.add(span)


def _row_pattern(rows: np.ndarray, width: int, sep: str) -> re.Pattern[str]:
    """Matches a line with a number, or a blank, where the given rows have their numbers."""
    number = rf"(?i:(?:[-+− ]|{CURRENCY.pattern})*[.,]?\d[^a-df-z{sep}]*|true|false|yes|no|na)"
    places = {i for row in rows for i, cell in enumerate(row) if re.fullmatch(number, cell)}
    cell = rf'(?>"[^"]*"(?=[{sep}])|[^{sep}]*)[{sep}]'
    last, full = max([1, *places]), f"(?=(?:{cell}){{{max(width - 1, 1)}}})"
    options = [
        rf'(?=(?:{cell}){{{last}}})(?:{cell}){{{i}}} *"?{number}"? *(?:[{sep}]|$)'
        rf'|{full}(?:{cell}){{{i}}}[" ]*(?:[{sep}]|$)'
        for i in places
    ]
    return re.compile("|".join(options) or full)


def by_value(column: pd.Series, convert: Callable[[Any], Any]) -> pd.Series:
    """Convert a column, with one call of `convert` for each distinct value."""
    codes, values = pd.factorize(column.to_numpy(object), use_na_sentinel=False)
    converted = np.fromiter(map(convert, values), object, len(values))
    return pd.Series(converted[codes], index=column.index, dtype=object)


def as_text(name: object) -> str:
    """A name for a CSV cell, marked so that a spreadsheet does not run it as a formula."""
    text = str(name)
    is_risky = text[:1] in tuple("=+-@\t\r") and not re.fullmatch(r"[-+]?\d*\.?\d+", text)
    return "'" + text if is_risky else text

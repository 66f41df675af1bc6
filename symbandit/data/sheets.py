"""CSV files as spreadsheets save them: cells of text, and the numbers in them."""

import csv
import io
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from symbandit.errors import InputError

SEPARATORS = ";\t|,"
_SPARE = 4
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def separator(source: str, sample: str) -> str:
    """The separator of some typical lines. A comma comes last, since it may be a decimal mark."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff(sample, SEPARATORS).delimiter
    except csv.Error:
        raise InputError(
            f"{source}: the rows do not split into columns. "
            "Separate the cells of every row in one way: commas, semicolons or tabs."
        ) from None


def cells(source: str, lines: Sequence[str], header: int, sep: str) -> pd.DataFrame:
    """The text under the header line, without empty rows, indexed by row number in the file."""
    width = lines[header].count(sep) + 1 + _SPARE
    try:
        grid = pd.read_csv(
            io.StringIO("\n" * header + "\n".join(lines[header:])),
            sep=sep,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        raise InputError(f"{source}: {cause}. Check the quotes and separators there.") from None
    grid = grid.apply(lambda column: by_value(column, lambda cell: cell.str.strip()))
    grid.index = pd.RangeIndex(1, len(grid) + 1)
    names, grid = grid.iloc[header].tolist(), grid.iloc[header + 1 :]
    filled = (grid != "").to_numpy()
    first = next(i for i, name in enumerate(names) if name)
    for i in range(first, width):
        if not names[i] and filled[:, i].any():
            raise InputError(
                f"{source}, row {grid.index[filled[:, i].argmax()]}: a cell has no header. "
                "Name its column; or, if a decimal comma split a number, save with semicolons."
            )
    grid.columns = pd.Index(names)
    return grid.loc[filled.any(axis=1), np.array(names).astype(bool) | filled.any(axis=0)]


def by_value(column: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`convert` applied once to each distinct value."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    converted = convert(pd.Series(values, dtype=object)).to_numpy()
    return pd.Series(converted[codes], index=column.index, dtype=converted.dtype)


def numbers(source: str, frame: pd.DataFrame, sep: str) -> pd.DataFrame:
    """The cells as floats, NaN where blank. All of them must share one decimal mark."""
    is_text = [dtype.kind not in "biuf" for dtype in frame.dtypes]
    text = frame.loc[:, is_text].astype(object)
    text = text.where(text.notna(), "").astype(str)
    codes, values = pd.factorize(text.to_numpy().ravel())
    cleaned = pd.Series(values, dtype=object)

    def refuse(which: pd.Series, cause: str) -> None:
        if which.any():
            position = int(which.to_numpy()[codes].argmax())
            row, column = divmod(position, text.shape[1])
            raise InputError(
                f'{source}, row {text.index[row]}, column "{text.columns[column]}": '
                f'"{values[codes[position]]}" {cause}'
            )

    found = pd.to_numeric(cleaned, errors="coerce")
    if sep == ";" or not (found.notna() | (cleaned == "")).all():
        cleaned = cleaned.str.strip().str.lower().replace(_TRUTH).str.replace("−", "-")
        cleaned = cleaned.str.replace(r"(?<=\d)[ '’\xa0\u202f](?=\d{3}(?!\d))", "", regex=True)
        cleaned = _with_decimal_points(cleaned, sep, refuse)
        found = pd.to_numeric(cleaned, errors="coerce")
    is_blank = cleaned == ""
    refuse(~np.isfinite(found) & ~is_blank, "is not a finite number. Correct it, or blank it.")
    exact = np.array(cleaned.where(~is_blank, "nan").tolist(), dtype=float)
    result = np.empty(frame.shape)
    result[:, is_text] = exact[codes].reshape(text.shape)
    is_number = np.logical_not(is_text)
    result[:, is_number] = frame.loc[:, is_number].to_numpy(float, na_value=np.nan)
    return pd.DataFrame(result, index=frame.index, columns=frame.columns)


def _with_decimal_points(
    text: pd.Series, sep: str, refuse: Callable[[pd.Series, str], None]
) -> pd.Series:
    """Settle whether "," or "." is the decimal mark, from the cells that allow one reading."""

    def readable(mark: str, group: str) -> pd.Series:
        whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:{re.escape(group)}\d{{3}})+)"
        return text.str.fullmatch(rf"[-+]?{whole}(?:{re.escape(mark)}\d*)?(?:e[-+]?\d+)?")

    point, comma = readable(".", ","), readable(",", ".")
    has_point, has_comma = (point & ~comma).any(), (comma & ~point).any()
    if has_point:
        refuse(comma & ~point, "has a decimal comma, but other cells have a point. Use one mark.")
    # 5,125 among points is 5125 only if the file shows that it groups thousands.
    shows_groups = text.str.contains(r"[.,].*[.,]").any() or (has_point and sep == ",")
    doubtful = "," if has_point else r"\." if has_comma else "[.,]" if sep == ";" else ","
    if not (shows_groups and (has_point or has_comma)):
        refuse(
            point & comma & text.str.contains(doubtful),
            "could have decimals or a thousands mark. Write thousands without a mark, and "
            "decimals with the file's one mark and a 0 at the end, as in 1,2340 or 1.2340.",
        )
    if has_comma:
        return text.where(~comma, text.str.replace(".", "").str.replace(",", "."))
    return text.where(~point, text.str.replace(",", ""))


def as_text(name: object) -> str:
    """A name for a CSV cell, marked so that a spreadsheet does not run it as a formula."""
    text = str(name)
    is_risky = text[:1] in tuple("=+-@\t\r") and not re.fullmatch(r"[-+]?\d*\.?\d+", text)
    return "'" + text if is_risky else text

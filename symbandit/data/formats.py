"""The kinds of file that hold a log or a table, told by the extension."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from symbandit.data import files
from symbandit.errors import InputError, listing

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


def content(path: str | os.PathLike[str]) -> str | pd.DataFrame:
    """The columns of a Parquet file, or any other as the text of a CSV."""
    suffix = Path(path).suffix.lower()
    if suffix == ".parquet":
        return _parquet(path)
    if suffix in (".xls", ".ods", ".zip", ".zst"):
        raise InputError(f"{path}: {suffix} is not read. Save it as .csv, .csv.gz or .xlsx.")
    if suffix == ".xlsx":
        return _workbook(path)
    text = _unpacked(path, suffix) if suffix in _UNPACKERS else files.read_text(path)
    if "\0" in text.partition("\n")[0]:
        raise InputError(f"{path} {files.NOT_UTF8}")
    # pandas would end a cell at a NUL and drop the rest.
    return text.replace("\0", " ")


@contextmanager
def _reading(path: str | os.PathLike[str], *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} {files.NOT_UTF8}") from None
    except _DAMAGE + errors as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"{path} cannot be read: {cause}. Check the path.") from None
        raise InputError(
            f"{path} is damaged, or is not a {Path(path).suffix} file: {str(error).rstrip('.')}. "
            "Save it again, or correct the extension."
        ) from None


def _check_size(path: str | os.PathLike[str], size: int) -> None:
    if size > files.MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of 2 GB. Give totals by arm.")


def _unpacked(path: str | os.PathLike[str], suffix: str) -> str:
    with _reading(path), _UNPACKERS[suffix](path) as file, io.BytesIO() as data:
        while block := file.read(2**20):
            data.write(block)
            _check_size(path, data.tell())
        data.seek(0)
        return io.TextIOWrapper(data, encoding="utf-8-sig").read()


def _parquet(path: str | os.PathLike[str]) -> pd.DataFrame:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(
            f'{path} is a Parquet file, which needs pyarrow: pip install "symbandit[parquet]".'
        ) from None
    with _reading(path, ArrowException), open(path, "rb") as file:
        table = parquet.ParquetFile(file)
        about = table.metadata
        stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        # A column of repeats is stored in a few bytes, but takes eight a cell in memory.
        _check_size(path, max(stored, 8 * about.num_rows * about.num_columns))
        frame = table.read().to_pandas()
    is_row_number = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    return frame.reset_index(drop=is_row_number, allow_duplicates=True)


def _workbook(path: str | os.PathLike[str]) -> str:
    # openpyxl warns of styles and extensions that it would lose on saving.
    with _reading(path, KeyError, SyntaxError), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
            # A program that writes formulas stores 0 for each, and asks the reader to calculate.
            is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
        if not (sheets := _sheets(path, True)):
            raise InputError(
                f'{path} has no sheet that can be read. If it was saved as "Strict Open XML", save '
                'it again as an ordinary "Excel Workbook", or as CSV.'
            )
        sheets = {name: rows for name, rows in sheets.items() if any(map(any, rows))}
        if len(sheets) > 1:
            raise InputError(
                f"{path} has data on several sheets: {listing(sheets)}. Save the one you mean as "
                "a file of its own, or pass pandas.read_excel(path, sheet_name=...)."
            )
        if not sheets:
            return ""
        ((name, rows),) = sheets.items()
        doubtful = {None, "0"} if is_stale else {None}
        if any(doubtful & {*row} for row in rows):
            # A formula that was never calculated must not pass for a blank, or for a 0.
            rows = [
                [formula if cell in doubtful else cell for cell, formula in zip(*pair, strict=True)]
                for pair in zip(rows, _sheets(path, False)[name], strict=True)
            ]
    text, width = io.StringIO(), max(map(len, rows))
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue()


def _sheets(path: str | os.PathLike[str], data_only: bool) -> dict[str, list[list[str | None]]]:
    """The cells of each visible sheet as text; None where a cell exists but stores nothing."""
    import openpyxl

    def text(cell: Any) -> str | None:
        if cell.value is not None:
            return str(getattr(cell.value, "text", cell.value))  # an array formula has its text
        return None if cell.data_type == "n" and hasattr(cell, "row") else ""

    by_title = {}
    with open(path, "rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=data_only).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some writers state too small a size.
                by_title[sheet.title] = [[text(cell) for cell in row] for row in sheet.iter_rows()]
    return by_title

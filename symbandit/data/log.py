"""Logs: rows of (arm, reward), or of totals by arm."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from symbandit.data import sheets
from symbandit.data.files import read_text
from symbandit.data.names import loose
from symbandit.errors import InputError, listing

_NUMERIC = ("reward", "count", "sum", "propensity")
_HEADER_WITHIN = 100


def read_log(
    source: Any,
    *,
    arm: str = "arm",
    reward: str = "reward",
    count: str = "count",
    sum: str = "sum",
    user: str | None = None,
    propensity: str | None = None,
) -> pd.DataFrame:
    """Read a CSV file or a data frame as a log, which any function that takes `data` accepts.

    The keywords name the source's columns. The result has `arm` and either `reward` (NaN while
    pending) or `count` and `sum`; also `user` if named, and `propensity` if named or present.
    A file's rows are indexed by their number in the file.
    """
    wanted = {"arm": arm, "reward": reward, "count": count, "sum": sum}
    wanted |= {"propensity": propensity or "propensity"} | ({"user": user} if user else {})
    if isinstance(source, pd.DataFrame):
        frame, sep = source, ""
    elif isinstance(source, str | os.PathLike):
        frame, sep = _read_file(source, wanted)
    else:
        raise InputError(f"The data must be a Tally, a data frame or a path, not {source!r:.60}.")
    name = frame.attrs.get("source", "The data")
    if frame.shape == (0, 0):
        frame = pd.DataFrame(columns=[arm, reward, *filter(None, (user, propensity))])

    columns = _columns(name, list(frame.columns), wanted)
    for role, given in (("user", user), ("propensity", propensity)):
        if given and role not in columns:
            raise InputError(f'{name} has no column "{given}". It has: {listing(frame.columns)}.')
    numeric = [role for role in _NUMERIC if role in columns]
    log = sheets.numbers(name, frame.iloc[:, [columns[role] for role in numeric]], sep)
    log.columns = pd.Index(numeric)
    for role in ("user", "arm"):
        if role in columns:
            labels = frame.iloc[:, columns[role]]
            if (blank := (labels.isna() | (labels.astype(object) == "")).to_numpy()).any():
                raise InputError(
                    f"{name}, row {frame.index[blank.argmax()]}: the {role} is blank. Fill it in."
                )
            log.insert(0, role, labels.to_numpy())
    log.attrs = dict(frame.attrs)
    return log


def _columns(source: str, header: Sequence[object], wanted: Mapping[str, str]) -> dict[str, int]:
    """The position of each role's column."""
    found = {}
    for role, name in wanted.items():
        matches = [i for i, column in enumerate(header) if loose(column) == loose(name)]
        if len(matches) > 1:
            raise InputError(f'{source} has the column "{name}" twice. Remove or rename one.')
        if matches:
            found[role] = matches[0]
    has_totals = "count" in found and "sum" in found
    if "arm" not in found or not ("reward" in found or has_totals):
        raise InputError(
            f'{source} needs the columns "{wanted["arm"]}" and "{wanted["reward"]}" (or '
            f'"{wanted["count"]}" and "{wanted["sum"]}" for totals), but has: {listing(header)}. '
            "Name yours with arm= and reward= of read_log, or --arm and --reward."
        )
    if "reward" in found and "count" in found and not has_totals:
        raise InputError(
            f'{source} has both "{wanted["reward"]}" and "{wanted["count"]}", so a row could be '
            f'one result or many. For totals call the rewards "{wanted["sum"]}"; '
            "else rename the count."
        )
    unused = ("reward",) if has_totals else ("count", "sum")
    return {role: i for role, i in found.items() if role not in unused}


def _read_file(path: str | os.PathLike[str], wanted: Mapping[str, str]) -> tuple[pd.DataFrame, str]:
    source, lines = str(path), read_text(path).split("\n")
    if "\0" in lines[0]:
        raise InputError(f'{source} is not UTF-8 text. Save it again as "CSV UTF-8".')
    if not any(line.strip(sheets.SEPARATORS + " ") for line in lines):
        return pd.DataFrame(), ","

    def likeness(line: str) -> tuple[int, bool]:
        words = {
            loose(word.strip().strip('"')) for word in re.split(f"[{sheets.SEPARATORS}]", line)
        }
        return len(words & set(map(loose, wanted.values()))), len(words - {""}) > 1

    scores = [likeness(line) for line in lines[:_HEADER_WITHIN]]
    header = scores.index(max(scores))
    sep = sheets.separator(source, lines[header])
    frame = sheets.cells(source, lines, header, sep)
    frame.attrs["source"] = source
    return frame, sep

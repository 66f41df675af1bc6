"""Times and durations as people write them. Inside the library both are seconds, in UTC."""

import datetime
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from symbandit.errors import InputError

DAY = 86_400.0
WEEK = 7 * DAY
_UNITS = {"week": WEEK, "day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
_MOST_DAYS, _SPREADSHEET, _UNIX = 3650, (30_000, 80_000), (1e9, 1e10)
_DELIMITED = r"^(?:[^\W\d]+,? +)?(\d\d?)([-./]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d),?"
_WHOLE_DATE = r"\d{4}[-./]\d\d?[-./]\d|\d{8}|\d[^:]*\b\d{4}\b|\d[- ][^\W\d]{3,}[- ]\d\d\b"
_REMEDY = "Write dates as 2025-03-04, with the year first."


def times(source: str, column: pd.Series, numbers: bool = True) -> pd.Series:
    """The column as times in UTC. Small `numbers` count days, and stay as they are."""
    if column.dtype.kind == "M" and column.notna().all():
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    codes, values = pd.factorize(
        column.map(str, na_action="ignore") if column.dtype == object else column,
        use_na_sentinel=False,
    )

    def refuse(wrong: Any, cause: str) -> None:
        if np.any(wrong):
            i = int(np.argmax(wrong))
            row = f", row {column.index[(codes == i).argmax()]}" if source != "now" else ""
            raise InputError(f"{source}{row}: {cause.format(values[i])}")

    texts = pd.Series(values).astype(str).str.strip(" \t\xa0'")
    refuse(pd.isna(values) | (texts == ""), "the time is blank. Fill it in.")
    found: Any = None
    if numbers and len(texts) and texts.iloc[0].replace(".", "", 1).isdecimal():
        plain = pd.to_numeric(texts, errors="coerce")
        if plain.between(0, _MOST_DAYS).all():
            found = plain.astype(float)
        elif plain.between(*_SPREADSHEET).all():
            found = pd.to_datetime(plain, unit="D", origin="1899-12-30").dt.round("s")
        elif plain.between(*_UNIX).all():
            found = pd.to_datetime(plain, unit="s")
    if found is None:
        texts = _year_first(texts, refuse)
        refuse(~texts.str.contains(_WHOLE_DATE), f'the time "{{}}" is no whole date. {_REMEDY}')
        # dateutil reads GMT+2 as two hours behind, and warns of a zone that it does not know.
        texts = texts.str.replace(r"(?:GMT|UTC) ?([-+])", r"\1", regex=True)
        with warnings.catch_warnings(action="ignore"):
            found = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
        refuse(found.isna(), f'the time "{{}}" cannot be read. {_REMEDY} A zone is +01:00.')
        refuse(~found.dt.year.between(1900, 2200), f'the time "{{}}" is no date. {_REMEDY}')
        found = found.dt.tz_localize(None)
    return pd.Series(found.to_numpy()[codes], column.index)


def _year_first(texts: pd.Series, refuse: Any) -> pd.Series:
    """Dates such as 4/3/25 in ISO order, which the column as a whole has to settle."""
    is_delimited = texts.str.match(_DELIMITED).to_numpy()
    if not is_delimited.any():
        return texts
    parts = texts.str.extract(_DELIMITED + "(.*)")
    first, second, year = (pd.to_numeric(parts[i]) for i in (0, 2, 3))
    is_day_first, is_month_first = (first > 12).any(), (second > 12).any()
    if is_day_first and is_month_first:
        refuse(second > 12, f'"{{}}" has the month first, and other dates the day. {_REMEDY}')
    if not (is_day_first or is_month_first):
        cause = '"{}" could have the day or the month first, and no other date settles which.'
        refuse(is_delimited & (first != second), f"{cause} {_REMEDY}")
    if year[year < 100].nunique() > min(first.nunique(), 2):
        refuse(year < 100, f'"{{}}" could have the year first or last. {_REMEDY}')
    day, month = (parts[i].str.zfill(2) for i in ((0, 2) if is_day_first else (2, 0)))
    years = parts[3].where(year >= 100, "20" + parts[3])
    return (years + "-" + month + "-" + day + parts[4]).where(is_delimited, texts)


def seconds(column: pd.Series) -> np.ndarray:
    """What `times` returned, as seconds."""
    if column.dtype.kind != "M":
        return np.asarray(column.to_numpy(float) * DAY)
    return column.to_numpy().astype("datetime64[us]").astype(np.int64) / 1e6


def moment(given: Any) -> float:
    """One time in seconds. The word "now" is the clock's."""
    if isinstance(given, str) and given.strip().lower() == "now":
        given = datetime.datetime.now(datetime.UTC)
    return float(seconds(times("now", pd.Series([given])))[0])


def is_day_number(time: float) -> bool:
    """Whether a time is so early that it must count the days of an experiment."""
    return abs(time) <= _MOST_DAYS * DAY


def label(time: float) -> str:
    """A time for a message."""
    if is_day_number(time):
        return f"day {time / DAY:g}"
    return f"{pd.Timestamp(time, unit='s'):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def duration(name: str, given: Any) -> float | None:
    """The seconds in a timedelta, or in a text such as "7d" or "36 hours"."""
    if given is None:
        return None
    found = 0.0
    if isinstance(given, datetime.timedelta):
        found = given.total_seconds()
    elif match := re.fullmatch(r"(\d*\.?\d+) *([a-z]+?)s?", str(given).strip().lower()):
        units = [x for unit, x in _UNITS.items() if unit.startswith(match[2]) and match[2] != "m"]
        found = float(match[1]) * sum(units)
    if found < 1:
        raise InputError(
            f'{name} must be a length of time, such as "7d", "12h", "30min" or "2w", not {given!r}.'
        )
    return found


def in_words(length: float) -> str:
    """A duration as `duration` reads it."""
    fitting = (unit for unit in ("day", "hour", "minute") if length % _UNITS[unit] == 0)
    unit = next(fitting, "second")
    return f"{length / _UNITS[unit]:.15g} {unit}{'s' * (length != _UNITS[unit])}"

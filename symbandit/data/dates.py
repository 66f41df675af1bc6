"""Times and durations as people write them. Inside the library both are seconds, in UTC."""

import datetime
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from symbandit.errors import InputError

DAY = 86_400.0
WEEK = 7 * DAY
_UNITS = {"week": WEEK, "day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
_MOST_DAYS, _SPREADSHEET = 3650, (30_000, 80_000)
_UNIX = {"s": (1e9, 1e10), "ms": (1e12, 1e13)}
_DIGITS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DAYS = "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"
_DAYS_WITH_NAMES = "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y"
_ISO = r"(?:\d{4}-\d\d-\d\d|\d{8})(?:[T ]\d\d(?::?\d\d){0,2}(?:\.\d+)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?"
_ZONE = r" ?(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?$| [-+]\d{4}| ?(?:Z|UTC|GMT)\b"
_HOURS = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AP]\.?M\.?)?|\d\d?\s?[AP]\.?M\b\.?"
_CLOCK = rf"(?i)T?((?:{_HOURS})(?:{_ZONE})?)"
_SPAN_OF_HOURS = r"(?<![T:\d])\d\d?:\d\d ?[-–] ?\d\d?(?::\d\d)?$"
_FILLERS = (
    r"(?i)\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of)\b|^[a-z]{2}\b|(?<=\d)(?:st|nd|rd|th)\b"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WITH_A_YEAR = (
    r"\d{4}[-/]\d\d?[-/]\d\d?|(?:\d\d?[-./] ?){2}\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?\.?[- ]*{_MONTH}\W*(?:\d\d){{1,2}}|{_MONTH}\W+\d\d?\W+\d{{4}}"
)
_LIKE_A_DATE = rf"(?i){_WITH_A_YEAR}|^(?:\d+[-.] ?){{2}}\d+\b|^\d{{8}}[T ]\d|{_MONTH}.*\d.*\d{{4}}"
_REMEDY = "Write dates as 2025-03-04, with the year first."

Refuse = Callable[[Any, str], None]
"""Raises for the first marked value, with a cause in which {} stands for that value."""


def _distinct(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """The number of each row's text, and the distinct texts; "" for a blank."""
    codes, values = pd.factorize(
        column.map(str, na_action="ignore") if column.dtype == object else column,
        use_na_sentinel=False,
    )
    texts = pd.Series(values).astype(str).str.strip(" \t\xa0'")
    return codes, texts.mask(pd.isna(values), "")


def _without_clock(texts: pd.Series) -> pd.Series:
    days = texts.str.replace(_CLOCK, " ", n=1, regex=True)
    return days.str.replace(_FILLERS, "", regex=True).str.strip(" ,")


def holds_dates(column: pd.Series, is_expected: bool) -> bool:
    """Whether every row has a date and nothing else.

    Where that `is_expected`, anything that is meant as a date counts, and so do numbers that stand
    for one. Elsewhere those are more likely versions, amounts or notes.
    """
    if column.dtype.kind == "M":
        return bool(column.notna().all())

    def are_dates(texts: pd.Series) -> bool:
        if not is_expected:
            return bool(_without_clock(texts).str.fullmatch(f"(?i)(?:{_WITH_A_YEAR})").all())
        return _are_like_dates(texts).all() or _from_numbers(texts) is not None

    # Most columns are settled by their first row.
    return all(are_dates(_distinct(rows)[1]) for rows in (column.iloc[:1], column))


def _are_like_dates(texts: pd.Series) -> pd.Series:
    is_like = texts.str.contains(_LIKE_A_DATE)
    return is_like if is_like.all() else is_like | _without_clock(texts).str.contains(_LIKE_A_DATE)


def times(source: str, column: pd.Series, has_rows: bool = True) -> pd.Series:
    """The column as times in UTC, all in one format. Small numbers count days, and stay so."""
    if column.dtype.kind == "M" and column.notna().all():
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    codes, texts = _distinct(column)

    def refuse(wrong: Any, cause: str) -> None:
        if np.any(wrong):
            i = int(np.argmax(wrong))
            row = f", row {column.index[(codes == i).argmax()]}" * has_rows
            raise InputError(f"{source}{row}: {cause.format(texts.iloc[i])}")

    refuse(texts == "", "the time is blank. Fill it in.")
    is_number = len(texts) and texts.iloc[0].replace(".", "", 1).isdecimal()
    if is_number and (days := pd.to_numeric(texts, errors="coerce")).between(0, _MOST_DAYS).all():
        parsed = days.astype(float)
    elif not is_number or (parsed := _from_numbers(texts)) is None:
        parsed = _from_text(texts, refuse).dt.tz_localize(None)
        refuse(~parsed.dt.year.between(1900, 2200), f'the time "{{}}" is no date. {_REMEDY}')
    return pd.Series(parsed.to_numpy()[codes], column.index)


def _from_numbers(texts: pd.Series) -> Any:
    """Digits such as 20250304, a spreadsheet's serials, or Unix times; None for anything else."""
    numbers = pd.to_numeric(texts, errors="coerce")
    if (form := _DIGITS.get(len(texts.iloc[0]))) and texts.str.len().nunique() == 1:
        parsed = pd.to_datetime(texts, format=form, errors="coerce")
        if parsed.dt.year.between(1900, 2200).all():
            return parsed
    if numbers.between(*_SPREADSHEET).all():
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").dt.round("s")
    for unit, span in _UNIX.items():
        if numbers.between(*span).all():
            return pd.to_datetime(numbers, unit=unit)
    return None


def _from_text(texts: pd.Series, refuse: Refuse) -> pd.Series:
    refuse(
        texts.str.contains(_SPAN_OF_HOURS),
        '"{}" could be a span of hours, or a time and its zone. Give only the start; or write a '
        "zone after the seconds, as in 10:00:00-05:00.",
    )
    unreadable = f'the time "{{}}" cannot be read. {_REMEDY} A zone is +01:00.'
    if texts.str.fullmatch(_ISO).all():
        parsed = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        refuse(parsed.isna(), unreadable)
        return parsed
    refuse(~_are_like_dates(texts), f'the time "{{}}" is no whole date. {_REMEDY}')
    # dateutil reads GMT+2 as two hours behind.
    clocks = texts.str.extract(_CLOCK)[0].fillna("00:00")
    clocks = "1970-01-01 " + clocks.str.replace(r"(?i)(?:GMT|UTC)(?=[-+])", "", regex=True)
    clocks = clocks.str.replace(",", ".")
    of_day = pd.to_datetime(clocks, format="mixed", utc=True, errors="coerce")
    refuse(of_day.isna(), unreadable)
    days = _days(_without_clock(texts), refuse, unreadable)
    return of_day + (days - pd.Timestamp(0))


def _days(texts: pd.Series, refuse: Refuse, unreadable: str) -> pd.Series:
    """Dates without a time of day, in the one format that reads them all."""
    words = texts.str.replace(r"([A-Za-z]{3})[A-Za-z]*", r" \1 ", regex=True)
    words = words.str.replace(r"[-./,\s]+", " ", regex=True).str.strip()

    def read(form: str) -> pd.Series:
        return pd.to_datetime(words, format=form, errors="coerce")

    readings = sorted(map(read, _DAYS + _DAYS_WITH_NAMES), key=lambda days: days.isna().sum())
    best, second = readings[:2]
    refuse(
        best.isna() & second.notna(),
        f'"{{}}" is not in the format of the other dates, which a column must share. {_REMEDY}',
    )
    refuse(best.isna(), unreadable)
    if (year_first := read("%y %m %d")).notna().all():
        refuse(
            np.ptp(year_first.to_numpy()) < np.ptp(best.to_numpy()),
            f'"{{}}" could have the year first or last. {_REMEDY}',
        )
    if second.notna().all():
        cause = '"{}" could have the day or the month first, and no other date settles which.'
        refuse(best != second, f"{cause} {_REMEDY}")
    return best


def seconds(column: pd.Series) -> np.ndarray:
    """A column that `times` returned, as seconds."""
    if column.dtype.kind != "M":
        return np.asarray(column.to_numpy(float) * DAY)
    return column.to_numpy().astype("datetime64[us]").astype(np.int64) / 1e6


def moment(given: Any, name: str = "now") -> float:
    """One time in seconds. The word "now" is the clock's."""
    if isinstance(given, str) and given.strip().lower() == "now":
        given = datetime.datetime.now(datetime.UTC)
    return float(seconds(times(name, pd.Series([given]), has_rows=False))[0])


def lacks_zone(given: Any) -> bool:
    """Whether one time has a time of day, and does not say where."""
    text = str(given).strip()
    if re.fullmatch(r"[\d.]+", text):
        return text.isdecimal() and len(text) in (12, 14)
    clock = re.search(_CLOCK, text)
    return clock is not None and not re.search(f"(?i){_ZONE}", clock[1])


def busy_span(times: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The first and the last time of some pulls, less a few at each end whose clock may be off."""
    order, strays = np.argsort(times), min(counts.sum() // 100, 100)
    first, last = np.searchsorted(counts[order].cumsum(), [strays + 0.5, counts.sum() - strays])
    return float(times[order[first]]), float(times[order[last]])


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
    length = 0.0
    if isinstance(given, datetime.timedelta):
        length = given.total_seconds()
    elif match := re.fullmatch(r"(\d*\.?\d+) *([a-z]+?)s?", str(given).strip().lower()):
        units = [x for unit, x in _UNITS.items() if unit.startswith(match[2]) and match[2] != "m"]
        length = float(match[1]) * sum(units)
    if length < 1:
        raise InputError(
            f'{name} must be a length of time, such as "7d", "12h", "30min" or "2w", not {given!r}.'
        )
    return length


def in_words(length: float) -> str:
    """A duration as `duration` reads it."""
    fitting = (unit for unit in ("day", "hour", "minute") if length % _UNITS[unit] == 0)
    unit = next(fitting, "second")
    return f"{length / _UNITS[unit]:.15g} {unit}{'s' * (length != _UNITS[unit])}"

"""The errors for a user's mistake, and the checks and phrases that their messages share."""

import difflib
import math
import numbers
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any


class InputError(ValueError):
    """A mistake in what the user gave. The message names the cause and the remedy.

    Examples:
        >>> try:
        ...     sb.Problem({"low": "tehta"}, {"theta": (0, 1)})
        ... except sb.InputError as error:
        ...     print(error)
        arm "low" uses "tehta", which is not a parameter. Did you mean "theta"?
    """

    def __init__(self, message: object = "") -> None:
        super().__init__(without_password(str(message)))


class DatabaseError(InputError):
    """An experiment's database is missing, newer, or cannot be reached. The call may be repeated.

    Examples:
        >>> try:
        ...     sb.Experiment("sqlite:////no/such/prices.db")
        ... except sb.DatabaseError as error:
        ...     print(str(error)[:20])
        There is no database
    """


class RemovedError(InputError, AttributeError):
    """A name of an earlier release is gone. The message says what took its place."""


NO_GUARD = (
    "The guard has been removed, since it forced pulls of harmful arms. Leave the policy out, or "
    'name "ids": that default allows for wrong formulas, and loses less.'
)


def without_password(text: str) -> str:
    """The text with stars for the password in any URL, even one that was taken for a path."""
    text = re.sub(r"(\w\w:/+[^\s:/]{0,200}:)[^\n]{0,500}@", r"\1***@", text)
    return re.sub(r"(password\s?=\s?)('[^']*'|[^&\s\"]*)", r"\1***", text)


def quoted(given: object) -> str:
    """The start of a value's `repr`. A password is hidden first, since the cut may fall in it."""
    return without_password(repr(given)[:1000])[:60]


def suggest(word: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = [str(name) for name in known]
    folded = {name.casefold(): name for name in names}
    near = difflib.get_close_matches(str(word).casefold(), folded, n=1, cutoff=0.7)
    if near:
        return f'Did you mean "{folded[near[0]]}"?'
    return f"Choose from: {listing(names)}."


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short when they are many."""
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f", … ({len(shown)} in all)" if len(shown) > most else "")


def known_keys(owner: str, given: Mapping[Any, Any], allowed: Collection[str]) -> dict[str, Any]:
    """`given` with its keys in lower case, after checking that each is allowed."""
    lowered = {str(key).strip().lower(): value for key, value in given.items()}
    if len(lowered) < len(given):
        raise InputError(f"{owner} has one key twice, in different letter case. Remove one.")
    for key in lowered.keys() - set(allowed):
        raise InputError(f'{owner} has the unknown key "{key}". {suggest(key, allowed)}')
    return lowered


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int, after checking its range. 1e6 counts as whole."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and least <= value < math.inf and value == int(value)):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if value > most:
        raise InputError(f"{name} is {int(value):,}; the limit is {int(most):,}.")
    return int(value)


def number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, closed: bool = False
) -> float:
    """`value` as a float between `low` and `high`; `closed` admits `low` itself."""
    try:
        as_float = math.nan if isinstance(value, bool | str) else float(value)
    except (TypeError, ValueError, OverflowError):
        as_float = math.nan
    if not (low < as_float < high or (closed and as_float == low)):
        wanted = f"{'at least' if closed else 'above'} {low:g}"
        wanted += f" and below {high:g}" if high < math.inf else ""
        raise InputError(f"{name} must be a number {wanted}, not {value!r}.")
    return as_float

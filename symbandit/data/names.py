"""Matches an arm's name as it was logged to its name in the model."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias

import numpy as np

from symbandit.data.numerals import CURRENCY, is_ambiguous, readings
from symbandit.errors import InputError, listing, suggest

Arm: TypeAlias = str | float
"""An arm's name, or the number that it spells."""

Among: TypeAlias = Arm | Iterable[Arm] | None
"""One arm or several; None for all."""

TOTALS = ("total", "totals", "sum")
SUMMARIES = (*TOTALS, "mean")


def several(given: Among) -> Iterable[Arm | None]:
    """One arm or several, as several."""
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def loose(name: object) -> str:
    """A name without what saving and typing change: case, spaces, and a number's spelling."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split()).lstrip("'")
    text = text.replace("−", "-")
    is_number = re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", text)
    if is_number and not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):  # 1,000 is ambiguous
        return str(Decimal(text.replace(",", ".")).normalize() + 0)
    return text


def identity(name: object) -> str:
    """What tells users and types apart: all but outer spaces and the encoding of accents."""
    return unicodedata.normalize("NFC", str(name).strip(" \t\n"))


def is_summary(label: object, words: Sequence[str] = SUMMARIES) -> bool:
    """Whether a label is one that spreadsheets put on a row of totals."""
    return str(label).casefold().strip().removeprefix("grand ").rstrip(":") in words


def respelled(source: str, labels: Sequence[str], mark: str) -> list[str]:
    """The labels, with one such as 1.000 written plainly where it would pass for another."""
    by_label = [readings(label) for label in labels]
    plain = {value for each in by_label if len(set(each.values())) == 1 for value in each.values()}
    result = list(labels)
    for i, (label, each) in enumerate(zip(labels, by_label, strict=True)):
        if is_ambiguous(label) and plain & set(each.values()):
            if not mark:
                raise InputError(f"{source}: the arm {unsettled(label)}")
            result[i] = f"{each[mark]:.15g}" if each[mark] != each["."] or "," in label else label
    return result


def unsettled(label: str) -> str:
    """The message for a name such as 1.000 in a file that shows no decimal mark."""
    small, large = sorted(readings(label).values(), key=abs)
    return (
        f'"{label}" could be {small:g} or {large:g}, and the other numbers do not settle which. '
        "Write thousands without a mark, and decimals with one more 0 at the end."
    )


def _rounded(name: str, marks: str) -> list[tuple[object, ...]]:
    """The numbers in a name such as "6, 0.5", finely and coarsely rounded; none if it has words."""
    values = []
    for each in map(readings, name.split(", ")):
        if not (usable := [each[mark] for mark in marks if mark in each]):
            return []
        values.append(usable[0] + 0.0)
    single = (float(np.float32(x)) if 1e-37 < abs(x) < 1e38 else x for x in values)
    return [tuple(f"{x:.15g}" for x in values), tuple(single)]


class Names:
    """Finds arms, or segments, by name."""

    def __init__(self, names: Sequence[str], kind: str = "arm") -> None:
        self.names, self._kind = names, kind
        self._one = f"{'an' if kind == 'arm' else 'a'} {kind}"
        self._exact = {name: k for k, name in enumerate(names)}
        self._loose: dict[str, list[int]] = {}
        for k, name in enumerate(names):
            self._loose.setdefault(loose(name), []).append(k)

    def index(self, name: object, mark: str | None = None) -> int:
        """The number of the arm that `name` means.

        `mark` is the decimal mark of the file that the name is from, "" if it shows none.
        """
        text = str(name)
        exact = self._exact.get(text)
        if exact is not None and mark is None:
            return exact
        if isinstance(name, str) and is_ambiguous(text):
            matches = self._by_mark(text, mark)
        elif exact is not None:
            return exact
        else:
            matches = self._loose.get(loose(text)) or self._by_value(text, ".,")
        if len(matches) > 1:
            options = listing(self.names[k] for k in matches)
            raise InputError(
                f'"{name}" could be any of the {self._kind}s {options}. Spell it exactly.'
            )
        if not matches:
            raise InputError(f'"{name}" is not {self._one}. {suggest(name, self.names)}')
        return matches[0]

    def knows(self, name: object, mark: str | None = None) -> bool:
        """Whether `name` could mean one of the arms."""
        text = str(name)
        is_marked = isinstance(name, str) and mark and is_ambiguous(text)
        by_name = not is_marked and (text in self._exact or loose(text) in self._loose)
        return by_name or bool(self._by_value(text, mark if mark and is_marked else ".,"))

    def _by_mark(self, text: str, mark: str | None) -> list[int]:
        """The arms that a name such as 1.000 means. One spelled so wins, unless both marks fit."""
        under = {each: self._by_value(text, each) for each in ".,"}
        fits_both_marks = all(under.values())
        if text in self._exact and (
            not fits_both_marks or self._exact[text] in under.get(mark or "", [])
        ):
            return [self._exact[text]]
        if mark and under[mark]:
            return under[mark]
        if mark and any(under.values()):
            raise InputError(
                f'"{text}" is {readings(text)[mark]:g} by the decimal mark of the other numbers, '
                f"and that is not {self._one}. Write it as the model does: {listing(self.names)}."
            )
        if fits_both_marks:
            raise InputError(unsettled(text))
        return under["."] or under[","] or self._loose.get(loose(text), [])

    def _by_value(self, text: str, marks: str) -> list[int]:
        """The arms with the same settings: to the 15 digits of a name, or else as 32-bit floats."""
        currency = CURRENCY.findall(text)
        for key in _rounded(text, marks):
            matches = [
                k
                for k in self._numeric.get(key, [])
                if not currency or CURRENCY.findall(self.names[k]) in ([], currency)
                # Whole numbers may be identifiers, which rounding would confuse.
                if not (text.isdecimal() and self.names[k].isdecimal())
            ]
            if matches:
                return matches
        return []

    @cached_property
    def _numeric(self) -> dict[tuple[object, ...], list[int]]:
        by_key: dict[tuple[object, ...], list[int]] = {}
        for k, name in enumerate(self.names):
            for key in [] if "," in name and is_ambiguous(name) else _rounded(name, ".,"):
                by_key.setdefault(key, []).append(k)
        return by_key

    def mask(self, names: Among) -> np.ndarray:
        """Marks one arm, or each of several; all for None."""
        if names is None:
            return np.ones(len(self.names), bool)
        is_named = np.isin(np.arange(len(self.names)), [*map(self.index, several(names))])
        if not is_named.any():
            raise InputError("No arm is available. Name at least one in among.")
        return is_named

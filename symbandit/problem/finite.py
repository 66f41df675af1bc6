"""Finite sets of up to a million numbers, on each of which SymPy would spend too long."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, fmpq

from symbandit.calculus import balls
from symbandit.problem.formula import exact_number, written

MANY = 1_000
"""A set with more members than this is written by its runs of integers, where it has few."""

_RATIO = re.compile(r"-?[0-9]{1,18}(/[1-9][0-9]{0,30})?")


def _plain(given: Any) -> Any:
    """The number as an int, a float or a Fraction if that is quick, and else in SymPy."""
    if type(given) is int and abs(given) < 1e15:
        return given
    if isinstance(given, float) and 1e-100 < abs(given) < 1e15:
        return int(given) if given.is_integer() else float(given)
    if isinstance(given, str) and _RATIO.fullmatch(given):
        numerator, _, denominator = given.partition("/")
        ratio = Fraction(int(numerator), int(denominator)) if denominator else int(numerator)
        return ratio.numerator if ratio.denominator == 1 else ratio
    number = exact_number(given)
    return number.p if number.is_Integer else number


class Numbers(Sequence[sp.Expr]):
    """Exact numbers, each of which is made when it is asked for."""

    def __init__(self, given: Sequence[Any]) -> None:
        self._plain = given if isinstance(given, range) else [*map(_plain, given)]
        self.floats = np.array([*map(as_float, self._plain)])

    def __len__(self) -> int:
        return len(self._plain)

    def __getitem__(self, i: Any) -> Any:
        x = self._plain[i]
        if isinstance(x, sp.Expr):
            return x
        ratio = Decimal(repr(x)) if isinstance(x, float) else x
        return sp.Rational.from_coprime_ints(*ratio.as_integer_ratio())

    @cached_property
    def is_whole(self) -> bool:
        """Whether all are integers that floats hold exactly."""
        is_small = abs(self.floats).max() < 2**53
        return bool(is_small) and {*map(type, self._plain)} == {int}

    def to_balls(self) -> np.ndarray:
        """The numbers as an array of balls, at the working precision."""

        def ball(x: Any) -> arb:
            if isinstance(x, int | float):
                return arb(repr(x) if isinstance(x, float) else x)
            if isinstance(x, Fraction | sp.Rational):
                return arb(fmpq(x.numerator, x.denominator))
            return balls.value(x)

        return np.fromiter(map(ball, self._plain), object, len(self))

    def to_dict(self) -> dict[str, Any]:
        """Write the numbers with the keys of a model file."""
        if len(self) <= MANY:
            return {"values": [*map(written, self)]}
        if self.is_whole and (np.diff(self.floats) == 1).all():
            return {"integers": [int(self.floats[0]), int(self.floats[-1])]}
        return {"values": [x if type(x) in (int, float) else _text(x) for x in self._plain]}


def _text(x: Fraction | sp.Expr) -> str:
    return str(x) if isinstance(x, Fraction) else written(x)


def as_float(x: Any) -> float:
    """The nearest float, without SymPy's slow evaluation of a ratio."""
    return float(x.p / x.q if isinstance(x, sp.Rational) else x)


def runs(whole: np.ndarray) -> sp.Set | None:
    """Rising integers as a Range or a Union of them; None if they are scattered."""
    step = int(np.diff(whole).min())
    breaks = np.flatnonzero(np.diff(whole) != step) + 1
    if len(breaks) > MANY:
        return None
    ranges = [sp.Range(int(run[0]), int(run[-1]) + 1, step) for run in np.split(whole, breaks)]
    return sp.Union(*ranges, evaluate=False) if len(ranges) > 1 else ranges[0]


def listed(members: Sequence[sp.Basic]) -> sp.FiniteSet:
    """A FiniteSet of distinct members in rising order, without the constructor's slow sort."""
    finite_set = sp.Basic.__new__(sp.FiniteSet, *members)
    finite_set._args_set = set(members)
    return finite_set


class LongSet(sp.Set):
    """Many scattered numbers. On a FiniteSet, a ConditionSet would test its members one by one."""

    is_finite_set, is_empty, is_iterable = True, False, True

    def __new__(cls, numbers: Numbers) -> "LongSet":
        long_set = super().__new__(cls)
        long_set.numbers, long_set.order = numbers, np.argsort(numbers.floats)
        return long_set

    def __getnewargs__(self) -> tuple[Numbers]:
        return (self.numbers,)

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[sp.Expr]:
        return (self.numbers[i] for i in self.order)

    def _hashable_content(self) -> tuple[bytes]:
        return (self.numbers.floats[self.order].tobytes(),)

    def _contains(self, other: sp.Basic) -> sp.Basic | None:
        if not other.is_number:
            return None
        return sp.S(bool(other.is_real and as_float(other) in self.numbers.floats))

    def _sympystr(self, _: object) -> str:
        return f"{{{', '.join(map(str, islice(self, 8)))}, … ({len(self):,} in all)}}"

    def _latex(self, printer: Any) -> str:
        return rf"\left\{{{', '.join(map(printer._print, islice(self, 8)))}, \ldots\right\}}"

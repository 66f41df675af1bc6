"""The values that one parameter can take."""

import heapq
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symbandit.calculus.cells import Stretch, merged, to_set
from symbandit.calculus.real import Real
from symbandit.errors import InputError, suggest
from symbandit.problem.finite import MANY, LongSet, Numbers, as_float, listed, runs
from symbandit.problem.formula import exact_number, written

MAX_VALUES = 1_000_000
_HOW = "Give a range (low, high), a set of values {a, b, c}, or a SymPy Interval, Union or Range."


class Ranges:
    """A union of intervals and points."""

    def __init__(self, parts: Sequence[Stretch]) -> None:
        self.parts = merged(parts)
        self.cells = [cell for part in self.parts for cell in part.cells()]
        self.starts = np.array([float(part.low) for part in self.parts])
        self.ends = np.array([float(part.high) for part in self.parts])

    @cached_property
    def set(self) -> sp.Set:
        """The domain as a SymPy set."""
        return to_set(self.cells)

    def member(self, given: Any) -> sp.Expr:
        """The exact number, after checking that it is in the domain."""
        number = exact_number(given)
        x = Real.of(number)
        if not any(cell.holds(x) for cell in self.cells):
            raise InputError(f"is {given}, outside its range {describe(self.set)}.")
        return number

    def to_dict(self) -> dict[str, Any]:
        """Write the domain with the keys of a model file."""
        return {
            "range": [
                f"{'(['[part.has_low]}{written(part.low.expr)}, "
                f"{written(part.high.expr)}{')]'[part.has_high]}"
                for part in self.parts
            ]
        }


class Values:
    """A finite set, in the order given. Text labels stand for the numbers 0, 1, 2, ..."""

    def __init__(self, given: Sequence[Any], *, labels: bool = False) -> None:
        if not 0 < len(given) <= MAX_VALUES:
            raise InputError(f"has {len(given):,} values; give between 1 and {MAX_VALUES:,}.")
        self.labels = [str(label) for label in given] if labels else None
        self.numbers = Numbers(range(len(given)) if labels else given)
        self.floats = self.numbers.floats
        self.order = np.argsort(self.floats)
        self.starts = self.ends = self.floats[self.order]
        keys = np.array(self.labels, object) if self.labels else self.floats
        firsts = np.unique(keys, return_index=True)[1]
        for i in np.delete(np.arange(len(keys)), firsts)[:1]:
            raise InputError(f"has the value {given[i]} twice. Remove one.")

    @cached_property
    def shown(self) -> Sequence[sp.Basic]:
        """The values as members of a SymPy set."""
        return [sp.Symbol(label) for label in self.labels] if self.labels else self.numbers

    @cached_property
    def set(self) -> sp.Set:
        """The domain as a SymPy set."""
        if len(self.floats) <= MANY or self.labels:
            return sp.FiniteSet(*self.shown)
        as_runs = runs(self.starts) if self.numbers.is_whole else None
        return LongSet(self.numbers) if as_runs is None else as_runs

    def subset(self, marked: np.ndarray) -> sp.Set:
        """The marked values as a SymPy set."""
        chosen = self.order[marked[self.order]]
        is_long = len(chosen) > MANY and not self.labels
        if is_long and self.numbers.is_whole and (as_runs := runs(self.floats[chosen])) is not None:
            return as_runs
        members = [self.shown[i] for i in chosen.tolist()]
        return listed(members) if is_long else sp.FiniteSet(*members)

    def position(self, given: Any) -> int:
        """Where a value stands in the order given."""
        if self.labels:
            if str(given) not in self.labels:
                raise InputError(f'has no value "{given}". {suggest(given, self.labels)}')
            return self.labels.index(str(given))
        return self.index(exact_number(given))

    def index(self, number: sp.Expr) -> int:
        """Where a number stands in the order given."""
        matches = np.flatnonzero(self.floats == as_float(number))
        if not len(matches):
            nearest = self.numbers[abs(self.floats - as_float(number)).argmin()]
            raise InputError(f"has no value {brief(number)}. The nearest is {brief(nearest)}.")
        return int(matches[0])

    def member(self, given: Any) -> sp.Expr:
        """The exact number, after checking that it is in the domain."""
        return self.numbers[self.position(given)]

    def to_dict(self) -> dict[str, Any]:
        """Write the domain with the keys of a model file."""
        return {"labels": self.labels} if self.labels else self.numbers.to_dict()


Domain = Ranges | Values


def domain(given: Any) -> Domain:
    """The domain from any form that `Problem` takes."""
    if isinstance(given, Ranges | Values):
        return given
    if isinstance(given, sp.Range | range):
        if isinstance(given, sp.Range) and given.is_finite_set:
            given = range(given.start, given.stop, given.step)
        if isinstance(given, sp.Range) or given[MAX_VALUES:]:
            raise InputError(f"has more than the limit of {MAX_VALUES:,} values. Shorten it.")
        return Values(given)
    if isinstance(given, set | frozenset | sp.FiniteSet):
        members = (
            x if isinstance(x, int | float) and abs(x) < 1e15 else exact_number(x) for x in given
        )
        return Values(sorted(members, key=as_float))
    ranges = Ranges(_stretches(given))
    if all(cell.is_point for cell in ranges.cells):
        return Values([cell.low.expr for cell in ranges.cells])
    return ranges


def _stretches(given: Any) -> list[Stretch]:
    if given is sp.EmptySet:
        raise InputError("has an empty range. Put the lower end first.")
    if isinstance(given, sp.Interval):
        return [_stretch(given.start, given.end, not given.left_open, not given.right_open)]
    if isinstance(given, sp.FiniteSet) or (isinstance(given, sp.Range) and given.is_finite_set):
        return [_stretch(x, x, True, True) for x in given]
    if isinstance(given, sp.Union):
        return [part for member in given.args for part in _stretches(member)]
    if isinstance(given, str) and (
        match := re.fullmatch(r"([\[(])(.*),(.*)([\])])", given.strip())
    ):
        return [_stretch(match[2], match[3], match[1] == "[", match[4] == "]")]
    if isinstance(given, list | tuple) and given:
        if all(isinstance(x, list | tuple | sp.Set) or "," in str(x) for x in given):
            return [part for member in given for part in _stretches(member)]
        if len(given) == 2:
            return [_stretch(given[0], given[1], True, True)]
    raise InputError(f"cannot range over {given!r}. {_HOW}")


def _stretch(low: Any, high: Any, has_low: bool, has_high: bool) -> Stretch:
    lower, upper = (Real.of(exact_number(end, infinite=True)) for end in (low, high))
    stretch = Stretch(lower, upper, has_low and lower.is_finite, has_high and upper.is_finite)
    if stretch.high < stretch.low or not stretch.cells():
        raise InputError(f"has an empty range from {low} to {high}. Put the lower end first.")
    return stretch


def check_assumptions(symbol: sp.Symbol, allowed: Domain) -> None:
    """Refuse a domain that a symbol's assumptions rule out: SymPy has simplified with them."""
    broken: Mapping[str, object] = {
        "an integer": symbol.is_integer
        and not (isinstance(allowed, Values) and allowed.numbers.is_whole),
        "not negative": symbol.is_nonnegative and allowed.starts[0] < 0,
        "not positive": symbol.is_nonpositive and allowed.ends[-1] > 0,
    }
    for assumption, is_broken in broken.items():
        if is_broken:
            raise InputError(
                f"is declared to be {assumption}, which its range contradicts. "
                "Drop the assumption or change the range."
            )


def describe(members: sp.Set, longest: int = 24) -> str:
    """A set in the notation of a paper: [0, 1) ∪ {2}. `longest` is as for `brief`."""
    if isinstance(members, sp.Union) and members.has(sp.ProductSet):
        return " ∪ ".join(map(describe, members.args))
    if isinstance(members, sp.Union):
        parts = [p for a in members.args for p in (map(sp.FiniteSet, a) if a.is_FiniteSet else [a])]
        texts = [describe(part, longest) for part in sorted(parts, key=lambda x: float(x.inf))]
        is_cut = len(texts) > 8 and members.has(sp.Range)
        return " ∪ ".join([*texts[:8], f"… ({len(texts):,} runs in all)"] if is_cut else texts)
    if isinstance(members, sp.Interval):
        low, high = brief(members.start, longest), brief(members.end, longest)
        return f"{'[('[bool(members.left_open)]}{low}, {high}{'])'[bool(members.right_open)]}"
    if isinstance(members, sp.Range) and members.size > 3:
        return f"{{{members[0]}, {members[1]}, …, {members[-1]}}}"
    if isinstance(members, sp.FiniteSet | sp.Range):
        shown = heapq.nsmallest(8, members, key=lambda x: as_float(x) if x.is_number else 0)
        more = f", … ({len(members):,} in all)" if len(members) > 8 else ""
        return "{" + ", ".join(brief(x, longest) for x in shown) + more + "}"
    if isinstance(members, sp.ProductSet):
        return " × ".join(f"({describe(s)})" if s.is_Union else describe(s) for s in members.args)
    return "∅" if members is sp.EmptySet else str(members)


def decimal_beside(number: sp.Basic) -> bool:
    """Whether a closed form is hard to read as a number."""
    is_simple = number.is_Rational and number.q <= 100 and len(str(number)) <= 11
    return bool(number.is_number and not (number.is_infinite or is_simple or number.is_Integer))


def brief(number: sp.Basic, longest: int = 24) -> str:
    """A closed form with its decimal value beside it; or that alone, if the form is too long."""
    text = str(number).replace("oo", "∞") if number.is_number else str(number)
    is_long = len(text) > (longest // 2 - 1 if number.is_Rational else longest)
    if number.is_number and (is_long or number.has(sp.Float, sp.ComplexRootOf)):
        return f"≈{float(number):.6g}"
    return f"{text} ≈ {float(number):.5g}" if decimal_beside(number) else text

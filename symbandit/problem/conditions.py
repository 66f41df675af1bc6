"""Conditions on θ, decided exactly at a point; and the SymPy sets that they define."""

import operator
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp
from sympy.logic.boolalg import BooleanFunction

from symbandit.calculus.core import RELATIONS
from symbandit.calculus.real import Real
from symbandit.errors import InputError
from symbandit.problem.formula import about, exact_number
from symbandit.problem.parse import unimodal


class exactly(BooleanFunction):
    """The first argument is the number of the other ones that hold."""


def holds(condition: sp.Basic, point: Mapping[sp.Symbol, sp.Expr], slack: float = 0) -> bool:
    """Whether a condition holds at a point of exact numbers.

    Sides that differ by less than a share of `slack` may count as equal.
    """

    @cache
    def value(expr: sp.Expr) -> Real:
        return Real.at(expr, {symbol: point[symbol] for symbol in expr.free_symbols})

    def signs(left: sp.Expr, right: sp.Expr) -> set[int]:
        a, b = value(left), value(right)
        is_near = slack and abs(float(a) - float(b)) < slack * abs(float(a))
        sign = (b < a) - (a < b)
        return {sign, 0} if is_near else {sign}

    @cache
    def test(node: sp.Basic) -> bool:
        if type(node) in RELATIONS:
            return not signs(*node.args).isdisjoint(RELATIONS[type(node)])
        if isinstance(node, unimodal):
            step_signs = (signs(after, before) for before, after in pairwise(node.args))
            steps = [max(possible) for possible in step_signs if 0 not in possible]
            return steps == sorted(steps, reverse=True)
        if isinstance(node, exactly):
            return bool(sum(map(test, node.args[1:])) == node.args[0])
        if isinstance(node, sp.Not):
            return not test(node.args[0])
        kinds = {sp.And: all, sp.Or: any}
        return kinds[type(node)](map(test, node.args)) if node.args else operator.truth(node)

    return test(condition)


def joined(kind: Any, conditions: Sequence[sp.Basic]) -> sp.Basic:
    """Join conditions by And or Or, without SymPy's simplification, which is slow on many terms."""
    terms = [term for term in dict.fromkeys(conditions) if term is not kind.identity]
    if kind.zero in terms:
        return kind.zero
    if len(terms) < 2:
        return terms[0] if terms else kind.identity
    combined = sp.Basic.__new__(kind, *terms)
    combined._argset = frozenset(terms)
    return combined


def _as_point(given: Any) -> Any:
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return tuple(given) if isinstance(given, list) else given


class _OfPoints(sp.Set):
    """A set whose points may be given as lists or arrays, which SymPy refuses."""

    def contains(self, other: Any) -> sp.Basic:
        return super().contains(_as_point(other))

    def __contains__(self, other: Any) -> bool:
        return bool(super().__contains__(_as_point(other)))


class ProductSet(_OfPoints, sp.ProductSet):
    """The ranges of several parameters. It equals SymPy's own, whose hash needs the same name."""

    __hash__ = sp.ProductSet.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, sp.ProductSet) and self.args == other.args


class ParameterSet(_OfPoints, sp.ConditionSet):
    """The θ of a base set at which a condition holds. A typed number is the decimal typed."""

    def __new__(cls, symbols: Sequence[sp.Symbol], condition: sp.Basic, base: sp.Set) -> Any:
        if condition in (sp.true, sp.false):
            return base if condition else sp.EmptySet
        return sp.Basic.__new__(cls, sp.Tuple(*symbols), condition, base)

    def _contains(self, other: sp.Basic) -> sp.Basic:
        if other.free_symbols:
            return super()._contains(other)
        other = other if isinstance(other, sp.Tuple) else sp.Tuple(other)
        if len(other) != len(self.sym):
            raise InputError(f"A point of this set lists the parameters in this order: {self.sym}.")
        with about("The point"):
            point = sp.Tuple(*map(exact_number, other))
            at = dict(zip(self.sym, point, strict=True))
            is_in = self.base_set.contains(point if len(point) > 1 else point[0])
            return sp.S(is_in == sp.true and holds(self.condition, at))

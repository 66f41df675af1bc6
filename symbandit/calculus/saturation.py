"""Forms of a smooth formula in which less cancels, on a range where its terms saturate.

Far from 0, erf(u) is ±(1 - erfc(±u)), and with the 1 written apart the tail is not rounded away. A
sum of exponentials keeps its sign when it is divided by the largest, and then has tighter bounds.
"""

from functools import lru_cache

import sympy as sp

from symbandit.calculus.balls import value
from symbandit.calculus.core import X, erfc
from symbandit.calculus.enclosures import Span, enclose
from symbandit.calculus.factors import collected


def with_tails(expr: sp.Expr, over: Span) -> sp.Expr:
    """The same formula, with each erf that stays near ±1 written as ±1 less its tail."""
    bounds = {e: enclose(e.args[0], over) for e in _erfs(expr)}
    sides = [(e, u.sign.unit) for e, u in bounds.items() if u.low > 2 or u.high < -2]
    return _tails(expr, tuple(sides)) if sides else expr


@lru_cache(maxsize=4096)
def _erfs(expr: sp.Expr) -> list[sp.Expr]:
    return sorted(expr.atoms(sp.erf), key=sp.default_sort_key)


@lru_cache(maxsize=4096)
def _tails(expr: sp.Expr, sides: tuple[tuple[sp.Expr, int], ...]) -> sp.Expr:
    tails = {e: side - side * erfc(side * e.args[0]) for e, side in sides}
    terms = sp.Add.make_args(expr.xreplace(tails))
    return sp.Add(*(sp.expand_mul(term, deep=False) for term in terms))


def rescaled(expr: sp.Expr, over: Span) -> sp.Expr:
    """A formula of the same sign: the sum divided by its largest exponential on a bounded range."""
    exponents = [_split(term)[0] for term in sp.Add.make_args(expr)]
    middle = ((over.low + over.high) / 2).mid()
    largest = max(exponents, key=lambda exponent: value(exponent, middle).mid())
    return _divided(expr, largest) if largest.has(X) else expr


@lru_cache(maxsize=4096)
def _split(term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The formulas u and g such that the term is exp(u) · g."""
    parts = sp.Mul.make_args(term)
    exponent = sp.Add(*(part.args[0] for part in parts if isinstance(part, sp.exp)))
    return exponent, sp.Mul(*(part for part in parts if not isinstance(part, sp.exp)))


@lru_cache(maxsize=4096)
def _divided(expr: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    terms = map(_split, sp.Add.make_args(expr))
    return sp.Add(*(rest * sp.exp(collected(power - exponent)) for power, rest in terms))

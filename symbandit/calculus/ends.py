"""What a smooth formula does next to a singular or infinite end of its cell."""

from functools import lru_cache

import sympy as sp

from symbandit.calculus import balls
from symbandit.calculus.cells import Cell
from symbandit.calculus.core import TooComplex, X
from symbandit.calculus.enclosures import Span, add, enclose, span
from symbandit.calculus.factors import factors
from symbandit.calculus.polynomials import as_polynomial, polynomial_roots
from symbandit.calculus.real import Real

ENDLESS = "it swings without end, so it has endless cells. Give the parameter a bounded range"


def limit(expr: sp.Expr, end: Real, side: int) -> Real:
    """The limit of `expr` at `end`, from above (`side` 1) or from below (-1)."""
    if end.is_finite or not expr.has(X):
        found = end.image(expr)
        if balls.is_sharp(found.ball) and not any(p.exp.has(X) for p in expr.atoms(sp.Pow)):
            return found
    if end.exact:
        number = _limit(expr, end.expr, "+" if side > 0 else "-")
        if number.has(sp.AccumBounds):
            raise TooComplex(ENDLESS)
        if number.is_extended_real and not number.has(sp.Limit):
            return Real.of(number)
    if end.is_finite and balls.is_sharp(found.ball):
        return found
    raise TooComplex(f"its limit at {end} cannot be found. Keep the range clear of that point")


@lru_cache(maxsize=1024)
def _limit(expr: sp.Expr, end: sp.Expr, direction: str) -> sp.Expr:
    try:
        return sp.limit(expr, X, end, direction)
    except (NotImplementedError, ValueError, sp.PoleError):
        return sp.nan


def swings(expr: sp.Expr, over: Span) -> bool:
    """Whether the formula holds a wave whose phase is unbounded on the range."""
    phases = [enclose(wave.args[0], over) for wave in expr.atoms(sp.sin, sp.cos)]
    return not all(end.is_finite() for phase in phases for end in phase)


def keeps_sign(expr: sp.Expr, end: Real, inner: Real, depth: int = 3) -> bool:
    """Try to prove that `expr` has no zero on the sliver between `inner` and `end`."""
    over = span(end.ball, inner.ball)
    side = 1 if end < inner else -1

    def definite(g: sp.Expr) -> bool:
        if (polynomial := as_polynomial(g)) is not None:
            sliver = Cell(*sorted((end, inner)))
            return not any(map(sliver.holds, polynomial_roots(polynomial)))
        if enclose(g, over).sign:
            return True
        if swings(g, over):
            return False
        terms = sp.Add.make_args(g)
        lead = max(terms, key=lambda term: abs(balls.value(term, inner.ball)).mid())
        has_lead = depth and len(terms) > 1 and keeps_sign(lead, end, inner, depth - 1)
        if has_lead and add(*(bounds(_ratio(term, lead)) for term in terms)).sign:
            return True
        last = monotone_limit(g)
        first = balls.sign(balls.value(g, inner.ball))
        return last is not None and first != 0 and first * balls.sign(last.ball) >= 0

    def monotone_limit(g: sp.Expr) -> Real | None:
        if not (depth and keeps_sign(g.diff(X), end, inner, depth - 1)):
            return None
        try:
            return limit(g, end, side)
        except TooComplex:
            return None

    def bounds(term: sp.Expr) -> Span:
        found = enclose(term, over)
        if not all(abs(e) < 1e6 for e in found) and (last := monotone_limit(term)) is not None:
            return span(last.ball, balls.value(term, inner.ball))
        return found

    return all(n < 0 or not g.has(X) or definite(g) for g, n in factors(expr))


def _ratio(term: sp.Expr, lead: sp.Expr) -> sp.Expr:
    """term / lead with its exponentials merged, so that their growth cancels."""
    parts = sp.Mul.make_args(term / lead)
    exponent = sp.Add(*(part.args[0] for part in parts if isinstance(part, sp.exp)))
    rest = sp.Mul(*(part for part in parts if not isinstance(part, sp.exp)))
    return rest * sp.exp(sp.expand(exponent))

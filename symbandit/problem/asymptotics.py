"""The limit of a formula as T falls to 0, from leading terms whose signs are never assumed.

SymPy's `limit` takes a coefficient that it cannot decide for nonzero, and has no bound on its work.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import sympy as sp

from symbandit.calculus.core import RELATIONS, REWRITES, to_core

T = sp.Dummy("t", positive=True)
_MAX_STEPS = 3_000
_MAX_DERIVATIVES = 6


class NoLimit(ArithmeticError):
    """The limit is not a real number, or cannot be found. The text says which."""

    def __init__(self, cause: str = "its limit there cannot be found") -> None:
        super().__init__(cause)


class Term(NamedTuple):
    """(scale + o(1)) · T^power · log(1/T)^logs.

    The scale is NaN for a wave. The power is infinite for what falls or grows exponentially.
    """

    scale: sp.Expr
    power: sp.Expr = sp.S.Zero
    logs: sp.Expr = sp.S.Zero


_ZERO, _ONE = Term(sp.S.Zero, sp.oo), Term(sp.S.One)
_NOT_REAL = "it has no real value next to that either"


class Asymptotics:
    """Limits of formulas in core functions. `sign` gives the sign of a formula without T."""

    def __init__(self, sign: Callable[[sp.Expr], int]) -> None:
        self._sign = sign
        self._steps = self._derivatives = 0

    def limit(self, expr: sp.Expr) -> sp.Expr:
        """The limit, which may be infinite, or NaN for a wave."""
        term = self._term(expr)
        if self._growth(term, _ONE) > 0:
            ends = [*map(self.limit, expr.args)] if expr.is_Add else [sp.oo]
            if not any(end.is_infinite for end in ends):
                return sp.Add(*ends)
            term = self._leading(expr)
        growth = self._growth(term, _ONE)
        if growth > 0:
            return self._sign(term.scale) * sp.oo
        return sp.S.Zero if growth else term.scale

    def _growth(self, a: Term, b: Term) -> int:
        """1 if a outgrows b, -1 if b outgrows a, and 0 if they are of one order."""
        if a.power.is_infinite or b.power.is_infinite:
            if a.power == b.power:
                raise NoLimit
            return 1 if a.power == -sp.oo or b.power == sp.oo else -1
        return self._sign(b.power - a.power) or self._sign(a.logs - b.logs)

    def _leading(self, expr: sp.Expr) -> Term:
        """The term whose scale is not 0; `_ZERO` if the formula is 0 throughout."""
        for inner in (self._term, self._leading):
            term = self._term(expr, inner)
            if term == _ZERO or self._sign(term.scale):
                return term
        if not expr.has(T):
            return _ZERO
        if self._derivatives == _MAX_DERIVATIVES:
            raise NoLimit
        self._derivatives += 1
        leading = self._cancelled(expr, term)
        self._derivatives -= 1
        return leading

    def _cancelled(self, expr: sp.Expr, term: Term) -> Term:
        """The leading term of a formula whose first terms cancel."""
        numerator, denominator = expr.as_numer_denom()
        if expr.is_Add and denominator.has(T):
            return self._product(
                [self._leading(sp.expand_mul(numerator)), self._leading(1 / denominator)]
            )
        if self._growth(term, _ONE) > 0:
            raise NoLimit
        slope = self._leading(to_core(expr.diff(T)))  # l'Hôpital: the formula tends to 0
        if slope == _ZERO:
            return _ZERO
        if slope.power.is_infinite or self._sign(slope.power + 1) <= 0:
            raise NoLimit
        return Term(slope.scale / (slope.power + 1), slope.power + 1, slope.logs)

    def _term(self, expr: sp.Expr, inner: Callable[[sp.Expr], Term] | None = None) -> Term:
        """A term whose scale may be 0, from the `inner` terms of the arguments."""
        inner = inner or self._term
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise NoLimit
        if not expr.has(T):
            return _ZERO if expr == 0 else Term(expr)
        if expr == T:
            return Term(sp.S.One, sp.S.One)
        u = expr.args[0]
        match expr:
            case sp.Add():
                return reduce(self._sum, map(inner, expr.args))
            case sp.Mul():
                return self._product([*map(inner, expr.args)])
            case sp.Pow() if expr.exp.has(T):
                return self._exp(expr.exp * sp.log(u))
            case sp.Pow():
                is_plain = expr.exp.is_Integer and expr.exp > 0
                return self._power(inner(u) if is_plain else self._leading(u), expr.exp)
            case sp.exp():
                return self._exp(u)
            case sp.log():
                return self._log(self._leading(u))
            case sp.Abs():
                return (term := inner(u))._replace(scale=abs(term.scale))
            case sp.Max() | sp.Min():
                wins = 1 if isinstance(expr, sp.Max) else -1
                return inner(reduce(lambda a, b: a if self._side(a - b) == wins else b, expr.args))
            case sp.Piecewise():
                for branch, test in expr.args:
                    if self._holds(test):
                        return inner(branch)
                raise NoLimit(_NOT_REAL)
            case sp.sin() | sp.cos():
                end = self.limit(u)
                return Term(sp.nan if end.is_infinite else expr.func(end))
            case sp.atan() | sp.erf() | sp.asin():
                return Term(expr.func(self.limit(u)))
            case sp.asinh():
                return inner(REWRITES[sp.asinh](u))
        raise NoLimit

    def _side(self, expr: sp.Expr) -> int:
        """The sign of a formula for all T that are small enough."""
        return self._sign(self._leading(expr).scale)

    def _holds(self, test: sp.Basic) -> bool:
        if type(test) in RELATIONS:
            return self._side(test.lhs - test.rhs) in RELATIONS[type(test)]
        return bool(test.func(*map(self._holds, test.args)) if test.args else test)

    def _sum(self, a: Term, b: Term) -> Term:
        if _ZERO in (a, b):
            return b if a == _ZERO else a
        if growth := self._growth(a, b):
            return a if growth > 0 else b
        return a._replace(scale=a.scale + b.scale)

    def _product(self, terms: list[Term]) -> Term:
        if _ZERO in terms:
            return _ZERO
        scales, powers, logs = zip(*terms, strict=True)
        ends = {power for power in powers if power.is_infinite}
        if len(ends) > 1:
            raise NoLimit
        return Term(sp.Mul(*scales), ends.pop() if ends else sp.Add(*powers), sp.Add(*logs))

    def _power(self, base: Term, exponent: sp.Expr) -> Term:
        if base.power.is_infinite and not self._sign(exponent):
            return _ONE
        if base == _ZERO and self._sign(exponent) > 0:
            return _ZERO
        if base == _ZERO or not (exponent.is_Integer or self._sign(base.scale) > 0):
            raise NoLimit(_NOT_REAL)
        power = base.power * (self._sign(exponent) if base.power.is_infinite else exponent)
        return Term(base.scale**exponent, power, base.logs * exponent)

    def _log(self, u: Term) -> Term:
        if self._sign(u.scale) <= 0:
            raise NoLimit(_NOT_REAL)
        if u.power.is_infinite:
            raise NoLimit
        if self._sign(u.power):
            return Term(-u.power, logs=sp.S.One)
        if self._sign(u.logs):
            raise NoLimit
        return Term(sp.log(u.scale))

    def _exp(self, u: sp.Expr) -> Term:
        def apart(v: sp.Expr) -> sp.Expr:
            power = self._leading(v).power if v.has(T) else sp.oo
            return sp.log(v) if power.is_infinite else power * sp.log(T) + sp.log(v / T**power)

        # exp(k·log T + rest) is T^k · exp(rest), whatever the sign of k.
        terms = sp.Add.make_args(sp.expand_mul(u.replace(sp.log, apart)))
        powers = [t for t in terms if not (t / sp.log(T)).has(T)]
        rest = sp.Add(*(t for t in terms if t not in powers)) if powers else u
        end = self.limit(rest)
        if not end.is_infinite:
            return Term(sp.exp(end), sp.Add(*(t / sp.log(T) for t in powers)))
        if self._growth(self._leading(rest), Term(sp.S.One, logs=sp.S.One)) <= 0:
            raise NoLimit
        return Term(sp.S.One, -end)

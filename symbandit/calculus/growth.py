"""Bounds of a smooth formula next to an end, in a form that keeps its order of growth.

Let t grow without bound towards the end: it is about |x|, or 1/|x - end|. A formula is bounded as
level + scale · exp(rate), where `rate` is a formula in X, log t and log log t. Unlike plain
intervals, this shows that x² outgrows log x, and keeps what is left of 1 - erf(x).
"""

from functools import reduce
from typing import NamedTuple

import sympy as sp
from flint import arb

from symbandit.calculus.balls import INFINITY, Sign, sign, taylor, value
from symbandit.calculus.core import X, erfc
from symbandit.calculus.enclosures import Span, add, enclose, mul, span
from symbandit.calculus.real import Real
from symbandit.calculus.work import spend

_LOG, _LOGLOG = sp.Dummy("log t"), sp.Dummy("log log t")
_ZERO = arb(0)


class Exponential(NamedTuple):
    """The values scale · exp(rate)."""

    scale: Span
    rate: sp.Expr = sp.S.Zero


_NOTHING, _ONE = Exponential(span(_ZERO)), span(arb(1))
Bound = tuple[arb, Exponential]
"""A level, and the term that is added to it."""


class Growth:
    """Bounds of formulas on the sliver from `inner` to `end`."""

    def __init__(self, end: Real, inner: arb) -> None:
        self._end, self._sliver = end, span(end.ball, inner)
        if end.is_finite:
            width = abs(inner - end.ball).upper()
            start, unit = max(arb(4), (1 / width).lower()), max(arb(1), 4 * width)
            x = end.ball, Exponential(span(unit if inner > end.ball else -unit), -_LOG)
        else:
            side = sign(end.ball).unit
            start = max(arb(4), side * inner)
            x = inner - side * start, Exponential(span(arb(side)), _LOG)
        self._loglog = span(start.log().log(), INFINITY)
        share = start.log().log() / start.log() if start > 16 else arb(0.37)  # log u / u ≤ 1/e
        self._known: dict[sp.Expr, Bound] = {
            X: x,
            _LOG: (_ZERO, Exponential(_ONE, _LOGLOG)),
            _LOGLOG: (_ZERO, Exponential(span(_ZERO, share), _LOGLOG)),
        }

    def sign(self, expr: sp.Expr) -> Sign:
        """The strict sign that the formula has all along the sliver, if the bounds show one."""
        return self._whole(self._bound(expr)).scale.sign

    def limit(self, expr: sp.Expr) -> arb:
        """A ball that holds the limit at the end; NaN or wide if the bounds do not show it."""
        level, term = self._bound(expr)
        trend = self._trend(term.rate)
        if trend is Sign.NEGATIVE and term.scale.is_bounded:
            return level
        if trend is Sign.POSITIVE and term.scale.sign.is_strict and level.is_finite():
            return INFINITY if term.scale.low > 0 else -INFINITY
        values = self._values(term)
        return level + arb.union(*values) if values.is_bounded else arb.nan()

    def _trend(self, rate: sp.Expr) -> Sign:
        """A strict sign if the rate tends to the infinity of that sign."""
        if rate.free_symbols <= {_LOGLOG}:
            return sign(value(rate.diff(_LOGLOG)))
        term = self._whole(self._bound(rate))
        return term.scale.sign if self._trend(term.rate) is Sign.POSITIVE else Sign.UNDECIDED

    def _values(self, term: Exponential) -> Span:
        if term.rate.free_symbols <= {_LOGLOG}:
            rate = enclose(term.rate.xreplace({_LOGLOG: X}), self._loglog)
        else:
            rate = self._values(self._whole(self._bound(term.rate)))
        return mul(term.scale, enclose(sp.exp(X), rate))

    def _sum(self, *terms: Exponential) -> Exponential:
        def plus(a: Exponential, b: Exponential) -> Exponential:
            for lead, other in ((a, b), (b, a)):
                ratio = self._values(Exponential(other.scale, other.rate - lead.rate))
                if ratio.is_bounded:
                    break
            return Exponential(add(lead.scale, ratio), lead.rate)

        present = [term for term in terms if not all(end.is_zero() for end in term.scale)]
        return reduce(plus, present or [_NOTHING])

    def _whole(self, bound: Bound) -> Exponential:
        level, term = bound
        return self._sum(Exponential(span(level)), term)

    def _bound(self, expr: sp.Expr) -> Bound:
        if expr not in self._known:
            spend(30)
            level, term = self._find(expr) if expr.free_symbols else (value(expr), _NOTHING)
            has_cancelled = sign(level) is Sign.ZERO and level.rad() < 1e-60
            self._known[expr] = _ZERO if has_cancelled else level, term
        return self._known[expr]

    def _find(self, expr: sp.Expr) -> Bound:
        if expr.is_Pow and expr.exp.free_symbols:
            return self._bound(sp.exp(expr.exp * sp.log(expr.base)))
        if expr.is_Mul:
            return reduce(self._times, map(self._bound, expr.args))
        if not expr.is_Add:
            return self._function(expr, self._bound(expr.args[0]))
        # Logarithms are added before they are bounded, so that equal growth cancels exactly.
        args, constant, rate = [], _NOTHING.scale, sp.S.Zero
        for arg in expr.args:
            factor, rest = arg.as_independent(*arg.free_symbols, as_Add=False)
            if (log := self._logarithm(rest)) is None:
                args.append(self._bound(arg))
            else:
                log_constant, log_rate = log
                constant = add(constant, mul(log_constant, span(value(factor))))
                rate += sp.expand_mul(factor * log_rate)
        level = sum((level for level, _ in args), _ZERO)
        term = self._sum(*(term for _, term in args), self._plus(constant, rate))
        if self._end.is_finite and not term.scale.sign.is_strict and expr.free_symbols == {X}:
            return self._by_taylor(expr) or (level, term)
        return level, term

    def _by_taylor(self, expr: sp.Expr) -> Bound | None:
        """Bound a sum by Taylor's series with Lagrange's remainder, if its poles at 0 cancel."""
        poles = [-term.as_powers_dict()[X] for term in expr.args] if self._end.ball == 0 else []
        m = max([0, *(int(order) for order in poles if order in (1, 2, 3))])
        cleared = sp.Add(*(term * X**m for term in expr.args))
        at_end, over = (taylor(cleared, x, 9) for x in (self._end.ball, arb.union(*self._sliver)))
        present = [n for n in range(8) if n != m and sign(at_end[n]) is not Sign.ZERO]
        n = min(present, default=8)
        if n < m or not all(c.is_finite() for c in (*at_end, *over)):
            return None
        _, step = self._known[X]
        return at_end[m], Exponential(
            mul(span(over[n]), *[step.scale] * (n - m)), (n - m) * step.rate
        )

    def _times(self, first: Bound, second: Bound) -> Bound:
        (a, u), (b, v) = first, second
        return a * b, self._sum(_scaled(v, span(a)), _scaled(u, span(b)), _scaled(u, *v))

    def _function(self, expr: sp.Expr, inner: Bound) -> Bound:
        """Bound a function, or a fixed power, of an argument that has these bounds."""
        u, outer = expr.args[0], expr.func(X, *expr.args[1:])
        level, term = inner
        whole, moves = self._whole(inner), self._values(term)
        values = self._values(whole)
        if moves.is_bounded and term.rate != 0:  # by the mean value theorem
            slope = enclose(outer.diff(X), span(level, *add(span(level), moves)))
            centre = value(outer, level)
            if slope.is_bounded and centre.is_finite() and not (level.is_zero() and expr.is_Pow):
                return centre, _scaled(term, slope)
        if expr.is_Pow:
            return _ZERO, Exponential(
                enclose(outer, whole.scale), sp.expand_mul(whole.rate * expr.exp)
            )
        if (log := self._logarithm(expr)) is not None:
            return _ZERO, self._plus(*log)
        if values.is_bounded or isinstance(expr, sp.log):
            return _ZERO, Exponential(enclose(outer, values))
        if isinstance(expr, sp.exp):
            return _ZERO, Exponential(_ONE, _expanded(u))
        if isinstance(expr, erfc) and values.low > 0:
            return _ZERO, _scaled(self._far_out(expr, whole, values)[1], span(arb(-1)))
        if isinstance(expr, sp.erf | sp.atan) and values.sign.is_strict:
            return self._far_out(expr, whole, values)
        return _ZERO, Exponential(enclose(outer, values))

    def _logarithm(self, expr: sp.Expr) -> tuple[Span, sp.Expr] | None:
        """log(u) or asinh(u) of a u that grows or vanishes, as a constant plus a rate."""
        if not isinstance(expr, sp.log | sp.asinh):
            return None
        u = self._whole(self._bound(expr.args[0]))
        if isinstance(expr, sp.log):
            return None if u.rate == 0 else (enclose(sp.log(X), u.scale), u.rate)
        values = self._values(u)
        if values.is_bounded or not values.sign.is_strict:
            return None
        side = values.sign.unit
        excess = enclose(side * sp.log(1 + sp.sqrt(1 + X**-2)), values)
        return add(enclose(side * sp.log(side * X), u.scale), excess), side * u.rate

    def _plus(self, constant: Span, rate: sp.Expr) -> Exponential:
        return self._sum(Exponential(constant), self._whole(self._bound(rate)))

    def _far_out(self, expr: sp.Expr, u: Exponential, values: Span) -> Bound:
        """Bound erf or atan of an unbounded u of one sign, by their classical inequalities."""
        side = arb(values.sign.unit)
        share = span(enclose(1 / (1 + X**-2), values).low, arb(1))
        rest = Exponential(mul(enclose(-1 / X, u.scale), share), -u.rate)
        if isinstance(expr, sp.atan):
            return side * arb.pi() / 2, rest
        return side, _scaled(rest, span(1 / arb.pi().sqrt()), _expanded(-(expr.args[0] ** 2)))


def _scaled(term: Exponential, scale: Span, rate: sp.Expr = sp.S.Zero) -> Exponential:
    return Exponential(mul(term.scale, scale), term.rate + rate)


def _expanded(rate: sp.Expr) -> sp.Expr:
    """The rate as a sum, so that what two rates share cancels in their difference."""
    is_small = all(abs(p.exp) <= 4 for p in rate.atoms(sp.Pow) if p.exp.is_Rational)
    return sp.expand(rate, power_exp=False, power_base=False, log=False, multinomial=is_small)

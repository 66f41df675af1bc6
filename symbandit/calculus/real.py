"""A real number held as a certified ball, whose closed form is sought only when asked for.

Comparisons use only the balls. A closed form is proposed by the function that came with the
number, and counts only if its ball overlaps the number's.
"""

import math
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property

import sympy as sp
from flint import arb

from symbandit.calculus import balls
from symbandit.calculus.balls import precise
from symbandit.calculus.core import TooComplex, Undecided, Undefined, X, substitute, to_core
from symbandit.calculus.enclosures import enclose, span

TOO_LARGE = "its values are too large to compute with. Narrow the range or rescale the formula"


class Real:
    """A point of the extended real line. Two that 256-bit balls cannot part are equal.

    NaN or a wide ball would equal every number, so it raises Undecided instead.
    """

    def __init__(self, ball: arb, find: Callable[[], sp.Expr | None] = lambda: None) -> None:
        if not (balls.is_sharp(ball) or balls.is_infinite(ball)):
            raise Undecided
        self.ball = ball
        self._find = find

    @classmethod
    def of(cls, number: sp.Expr | int) -> "Real":
        """The Real of a SymPy number."""
        number = sp.S(number)
        with precise():
            return cls(balls.sharpen(lambda: balls.value(number)), lambda: number)

    @classmethod
    def at(cls, expr: sp.Expr, point: Mapping[sp.Symbol, sp.Expr]) -> "Real":
        """The value of a formula at exact numbers."""

        def compute() -> arb:
            return balls.BALLS(to_core(expr), {s: balls.value(x) for s, x in point.items()})

        with precise():
            ball = balls.sharpen(compute)
            if not balls.is_sharp(ball) and len(expr.free_symbols) == 1:
                (symbol,) = expr.free_symbols
                ball = cls.of(point[symbol]).value(to_core(expr.xreplace({symbol: X})))
            return cls(ball, lambda: _written(expr, point))

    @cached_property
    def closed_form(self) -> sp.Expr | None:
        """An exact SymPy number, if one is found that the ball confirms."""
        with precise():
            form = self._find()
            if form is None or not self.is_finite:
                return form
            try:
                check = balls.sharpen(lambda: balls.value(form))
            except KeyError:  # SymPy answered with a function that Arb cannot confirm
                return None
            return form if balls.is_sharp(check) and check.overlaps(self.ball) else None

    @property
    def exact(self) -> bool:
        """Whether `expr` is a closed form."""
        return self.closed_form is not None

    @property
    def expr(self) -> sp.Expr:
        """The closed form, or else a Float that is good to 15 digits."""
        if self.closed_form is not None:
            return self.closed_form
        is_zero = balls.sign(self.ball) is balls.Sign.ZERO
        return sp.Float(0 if is_zero else self.ball.str(20, radius=False), 15)

    @property
    def is_finite(self) -> bool:
        """Whether the number is neither infinity."""
        return self.ball.is_finite()

    def same(self, other: "Real") -> bool:
        """Whether neither is provably below the other."""
        return not (self < other or other < self)

    def tight(self) -> arb:
        """The ball, at the working precision if there is a closed form."""
        return balls.value(self.expr) if not self.ball.is_exact() and self.exact else self.ball

    def value(self, expr: sp.Expr) -> arb:
        """The ball of a formula in X at this point, which is wide or NaN if undecided."""
        ball = balls.value(expr, self.ball)
        if not balls.is_sharp(ball):
            low, high = enclose(expr, span(self.ball))  # holds out where an exponential overflows
            if low > sys.float_info.max or high < -sys.float_info.max:
                raise TooComplex(TOO_LARGE)
            ball = balls.sharpen(lambda: balls.value(expr, self.tight()))
            return ball if balls.is_sharp(ball) else low.union(high)
        return ball

    def image(self, expr: sp.Expr) -> "Real":
        """The value of a formula in X at this point."""

        def find() -> sp.Expr | None:
            if not expr.has(X):
                return expr
            return _written(expr, {X: self.expr}) if self.exact else None

        with precise():
            return Real(self.value(expr), find)

    def distance(self, other: "Real") -> "Real":
        """The distance |self - other|, for a finite self."""
        if self.same(other):
            return Real.of(0)
        if not other.is_finite:
            return Real.of(sp.oo)
        low, high = sorted((self, other))
        with precise():
            return Real(
                high.ball - low.ball,
                lambda: _tidy(high.expr - low.expr) if low.exact and high.exact else None,
            )

    def __deepcopy__(self, _: object) -> "Real":
        return self

    def __lt__(self, other: "Real") -> bool:
        return self.ball < other.ball

    def __float__(self) -> float:
        return balls.to_float(self.ball)

    def __repr__(self) -> str:
        number = float(self)
        return f"{number:.10g}" if math.isfinite(number) else "-∞" if number < 0 else "∞"


def _written(expr: sp.Expr, point: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr | None:
    """A formula at exact numbers, unless it holds a tower of powers, on which SymPy stalls."""
    known = {symbol: balls.value(x) for symbol, x in point.items()}
    for power in to_core(expr).atoms(sp.exp, sp.Pow):
        with suppress(Undefined):  # in a branch that is not taken
            if not abs(balls.BALLS(power.exp, known)) < 1e15:
                return None
    return _tidy(substitute(expr, point))


def _tidy(number: sp.Expr | None) -> sp.Expr | None:
    if number is None or number.is_Atom or sp.count_ops(number) > 40:
        return number
    if any(power.exp.is_Rational and abs(power.exp) > 8 for power in number.atoms(sp.Pow)):
        return number
    return min(number, sp.expand(number, power_exp=False, log=False), key=sp.count_ops)


def is_proved_zero(expr: sp.Expr, at: Real) -> bool:
    """Whether algebra confirms that a formula in X, which balls cannot tell from 0 there, is 0."""
    if not expr.has(X):
        return is_identity(expr)
    if not at.exact:
        return False
    if isinstance(at.expr, sp.ComplexRootOf) and expr.is_rational_function(X):
        return sp.rem(sp.numer(sp.together(expr)), at.expr.poly(X), X) == 0
    with precise():
        number = _written(expr, {X: at.expr})
    return number is not None and is_identity(number)


def is_identity(expr: sp.Expr) -> bool:
    """Whether SymPy reduces a small formula to 0."""
    if expr.is_Atom or expr.has(sp.ComplexRootOf) or sp.count_ops(expr) > 60:
        return expr == 0
    # simplify reads exp(4321/1000) as a polynomial of degree 4321 in exp(1/1000), and stalls.
    inner = [x for f in expr.atoms(sp.exp, sp.sin, sp.cos, sp.log) for x in f.atoms(sp.Rational)]
    is_tame = all(abs(x.p) <= 24 and x.q <= 24 for x in inner)
    return sp.expand(expr) == 0 or (is_tame and sp.simplify(expr) == 0)

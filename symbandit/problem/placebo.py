"""A formula at settings of 0: its value where it has one, and else its limit at each θ.

The limit is taken from each side on which the setting's other values lie, by leading terms
(`asymptotics.py`). Where it depends on the sign of a formula in θ, Θ is split by that sign and the
answer is a Piecewise. Ball arithmetic next to 0 then checks the limit at some θ.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp
from flint import arb

from symbandit.calculus import balls
from symbandit.calculus.core import to_core
from symbandit.calculus.real import Real
from symbandit.errors import InputError
from symbandit.problem import screening
from symbandit.problem.asymptotics import Asymptotics, NoLimit, T
from symbandit.problem.domain import Domain, Values
from symbandit.problem.formula import MEAN, checked, rebuilt

Case = Mapping[sp.Expr, int]
"""A part of Θ, given by the signs of some formulas."""

_MAX_CASES = 100
_JUMPS = (sp.floor, sp.ceiling, sp.sign, sp.Heaviside, sp.core.relational.Relational)
_RELATION = {-1: sp.Lt, 0: sp.Eq, 1: sp.Gt}


class _Split(Exception):
    """The sign of `expr` differs within the case at hand."""

    def __init__(self, expr: sp.Expr, signs: Sequence[int]) -> None:
        self.expr, self.signs = expr, signs


class Placebo:
    """One arm's settings of 0. `sides` maps the symbol of each to where its other values lie."""

    def __init__(
        self,
        sides: Mapping[sp.Symbol, Sequence[int]],
        symbols: Sequence[sp.Symbol],
        domains: Sequence[Domain],
    ) -> None:
        self._sides, self._symbols, self._domains = sides, symbols, domains
        self._zero = dict.fromkeys(sides, sp.S.Zero)
        self._mean_at: dict[sp.Basic, sp.Expr] = {}
        self._mean_near: dict[sp.Basic, sp.Expr] = {}
        self._witnesses: dict[sp.Basic, np.ndarray | None] = {}
        self._cases = 0

    def mean(self, expr: sp.Expr) -> sp.Expr:
        """The arm's mean. It must be asked for before the utility."""
        if not self._zero:
            return expr
        at_zero = self._resolved(expr)
        self._mean_at, self._mean_near = {MEAN: at_zero}, {MEAN: self._stated_cases(expr)}
        return at_zero

    def utility(self, expr: sp.Expr) -> sp.Expr:
        """The arm's utility, as a formula in its mean."""
        return self._resolved(expr)

    def _resolved(self, expr: sp.Expr) -> sp.Expr:
        if not expr.has(*self._zero):
            return expr
        self._cases = 0
        expr = self._stated_cases(expr)
        # d/(ed50 + d) is 0 at d = 0, and the end ed50 = 0 should not give it a jump.
        with suppress(InputError):
            plain = checked(rebuilt(expr, self._zero))
            if not any(self._where(test) is not None for test, _ in screening.faults(plain)):
                powers = (power for power in plain.atoms(sp.Pow) if power.base == 0)
                if next(powers, None) is None:
                    return plain
        try:
            return checked(self._at_zero(expr))
        except NoLimit as error:
            names = [x.name for x in self._singular(expr) or self._zero]
            raise InputError(
                f"has no value at {' = '.join(names)} = 0, and {error}. Narrow the ranges, or "
                f'state the value: "VALUE if {names[0]} == 0 else FORMULA".'
            ) from None

    def _stated_cases(self, expr: sp.Expr) -> sp.Expr:
        """The formula with its tests of the settings alone decided."""
        tests = expr.atoms(sp.core.relational.Relational)
        of_settings = [
            t for t in tests if t.free_symbols <= self._zero.keys() and not self._singular(t)
        ]
        return rebuilt(expr, {test: rebuilt(test, self._zero) for test in of_settings})

    def _where(self, condition: sp.Basic) -> np.ndarray | None:
        """A θ at which the condition holds when the settings are 0."""
        if condition not in self._witnesses:
            whole = rebuilt(condition, self._mean_at)
            is_thin = any(isinstance(part, sp.Eq) for part in sp.And.make_args(whole))
            symbols = [*self._symbols, *self._zero]
            domains = [*self._domains, *[Values([0])] * len(self._zero)]
            self._witnesses[condition] = screening.search(whole, symbols, domains, is_thin)
        return self._witnesses[condition]

    def _singular(self, expr: sp.Basic) -> list[sp.Symbol]:
        """The settings that leave the formula without a value at some θ."""
        tests = [test for test, _ in screening.faults(expr) if test.has(*self._zero)]
        tests = [test for test in tests if self._where(test) is not None]
        return [x for x in self._zero if any(test.has(x) for test in tests)]

    def _at_zero(self, expr: sp.Expr) -> sp.Expr:
        singular = self._singular(expr)
        expr = rebuilt(expr, {x: zero for x, zero in self._zero.items() if x not in singular})
        if not singular:
            powers = [power for power in expr.atoms(sp.Pow) if power.base == 0]
            return rebuilt(expr, {power: self._power_of_zero(power.exp) for power in powers})
        if any(jump.has(*singular) for jump in expr.atoms(*_JUMPS)):
            raise NoLimit("it may jump there")
        if len(singular) > 1:
            return self._by_continuity(expr)
        (x,) = singular
        limits = []
        for side in self._sides[x]:
            approaching = to_core(rebuilt(expr, {x: side * T}))
            limit = self._limit(approaching, {})
            self._confirm(expr, x, side, limit)
            limits.append(limit)
        if self._where(sp.Ne(limits[0] - limits[-1], 0)) is not None:
            raise NoLimit("its limits from above and from below differ")
        return limits[0]

    def _power_of_zero(self, exponent: sp.Expr) -> sp.Expr:
        """0^exponent without the power, whose slope is NaN in floats."""
        is_zero = self._where(sp.Eq(exponent, 0)) is not None
        tests = [(1, sp.Eq(exponent, 0))] * is_zero
        if self._where(exponent < 0) is not None:
            return sp.S.Zero**exponent
        return sp.Piecewise(*tests, (0, True))

    def _by_continuity(self, expr: sp.Expr) -> sp.Expr:
        """The limit in several settings at once, where the limits of the parts settle it."""
        unsettled = NoLimit("its limit may depend on how these settings approach 0")
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self._at_zero(branch), test) for branch, test in expr.args))
        try:
            args = [self._at_zero(arg) for arg in expr.args]
        except NoLimit:
            raise unsettled from None
        if expr.is_Pow or isinstance(expr, sp.log):
            is_whole = expr.is_Pow and expr.exp.is_Integer
            is_safe = expr.is_Pow and self._where(args[1] <= 0) is None
            edge = sp.Eq(args[0], 0) if is_whole else args[0] <= 0
            if not is_safe and self._where(edge) is not None:
                raise unsettled
        return self._at_zero(expr.func(*args))

    def _sign(self, expr: sp.Expr, case: Case) -> int:
        """The sign of a formula throughout a case. Raises `_Split` unless it has just one."""
        if expr.has(sp.nan, sp.zoo, sp.I):
            raise NoLimit
        if expr.is_number:
            return (Real.of(0) < Real.of(expr)) - (Real.of(expr) < Real.of(0))
        expr = sp.factor_terms(expr)
        if expr.is_Mul:
            return int(np.prod([self._sign(factor, case) for factor in expr.args]))
        if isinstance(expr, sp.exp) or (expr.is_Pow and self._sign(expr.base, case) > 0):
            return 1
        if expr.is_Pow and expr.exp.is_Integer:
            return int(self._sign(expr.base, case) ** abs(expr.exp.p))
        if expr in case:
            return case[expr]
        within = sp.And(*(_RELATION[sign](known, 0) for known, sign in case.items()))
        signs = [s for s in (1, -1, 0) if self._where(within & _RELATION[s](expr, 0)) is not None]
        if len(signs) != 1:
            raise _Split(expr, signs)
        return signs[0]

    def _limit(self, expr: sp.Expr, case: Case) -> sp.Expr:
        """The limit throughout a case, which is split until each sign that matters is fixed."""
        self._cases += 1
        if self._cases > _MAX_CASES:
            raise NoLimit("its limit there has too many cases")
        zeros = {known: sp.S.Zero for known, sign in case.items() if not sign}
        try:
            limit = Asymptotics(lambda e: self._sign(e, case)).limit(rebuilt(expr, zeros))
        except _Split as split:
            if not split.signs:
                raise NoLimit from None
            limits = {s: self._limit(expr, {**case, split.expr: s}) for s in split.signs}
            return _joined(split.expr, limits)
        if limit.has(sp.nan, sp.oo, -sp.oo, sp.zoo, sp.I):
            place = " and ".join(f"{known} {'=><'[sign]} 0" for known, sign in case.items())
            cause = "its limit there is infinite" if limit.is_infinite else "it has no limit there"
            raise NoLimit(f"{cause} where {place}" if place else cause)
        return limit

    def _confirm(self, expr: sp.Expr, x: sp.Symbol, side: int, limit: sp.Expr) -> None:
        """Check a limit against the formula next to 0, at random θ and at those from searches."""
        others = {other: zero for other, zero in self._zero.items() if other != x}
        near = to_core(rebuilt(expr, self._mean_near))
        at = to_core(rebuilt(limit, self._mean_at))
        generator = np.random.default_rng(0)
        points = [[_draw(domain, generator) for domain in self._domains] for _ in range(8)]
        points += [point.tolist() for point in self._witnesses.values() if point is not None]
        with balls.precise():
            for point in points:
                known = {
                    s: arb(repr(value)) for s, value in zip(self._symbols, point, strict=False)
                }
                # x^0.001 needs a tiny x, and a difference such as exp(x) - 1 forbids one.
                for depth in (200, 100, 50, 30, 20, *range(16, 4, -1)):
                    small = arb(2) ** -(2**depth)
                    nearby = known | dict.fromkeys(others, small) | {x: side * small}
                    try:
                        end = balls.BALLS(at, dict(known))
                        error = (balls.BALLS(near, nearby) - end) / (1 + abs(end))
                    except ArithmeticError:
                        continue
                    if abs(error) > 1e-6:
                        raise NoLimit("its values next to that do not settle on one limit")
                    if abs(error) < 1e-6:
                        break


def _draw(domain: Domain, generator: np.random.Generator) -> float:
    i = generator.integers(len(domain.starts))
    low, high = domain.starts[i], domain.ends[i]
    low = low if np.isfinite(low) else min(high, 0) - 5
    return float(generator.uniform(low, high if np.isfinite(high) else max(low, 0) + 5))


def _joined(expr: sp.Expr, limits: Mapping[int, sp.Expr]) -> sp.Expr:
    """One formula from its values by the sign of `expr`, with no more cases than it needs."""
    sides = {sign: limit for sign, limit in limits.items() if sign}
    fits = [s for s, limit in sides.items() if limit.subs(expr, 0) == limits.get(0)]
    cases = [(limits[0], sp.Eq(expr, 0))] if 0 in limits and not fits else []
    last = sides.pop(fits[0] if fits else next(iter(sides)))
    cases += [(limit, _RELATION[sign](expr, 0)) for sign, limit in sides.items()]
    return sp.Piecewise(*cases, (last, True))

"""Proposes closed forms for roots and inverses. A known point nearby picks every branch.

SymPy's own solvers try all branches, which is slow and on periodic functions unreliable.
Callers confirm each proposal with ball arithmetic.
"""

import math
from fractions import Fraction

import sympy as sp
from flint import arb

from symbandit.calculus.balls import Sign, sign, value
from symbandit.calculus.core import Undecided, X, erfc
from symbandit.calculus.polynomials import as_polynomial, polynomial_roots
from symbandit.calculus.real import Real, is_proved_zero

_G = sp.Dummy("g", real=True)
_MAX_STEPS = 40


def root_form(expr: sp.Expr, root: arb) -> sp.Expr | None:
    """A closed form for the root of `expr` that lies in the ball."""
    expr = expr.replace(erfc, lambda u: 1 - sp.erf(u))
    for unit in (sp.S.One, sp.pi) if abs(root) < 1e300 else ():
        ratio = root / value(unit)
        guess = Fraction(float(ratio)).limit_denominator(10**6)
        candidate = Real.of(unit * sp.Rational(guess.numerator, guess.denominator))
        if candidate.ball.overlaps(root) and is_proved_zero(expr, candidate):
            return candidate.expr
    return invert(expr, sp.S.Zero, root)


def invert(expr: sp.Expr, target: sp.Expr, near: arb) -> sp.Expr | None:
    """The X with expr = target, on the branch through `near`. `target` may be a symbol."""
    for _ in range(_MAX_STEPS):
        if expr == X:
            return target
        try:
            step = _peel(expr, target, near) or _solve_for_kernel(expr, target, near)
            step = step or _combine_waves(expr, target) or _take_logs(expr, target)
            step = step or _factor_waves(expr, target)
            if step is None:
                return None if target.free_symbols else _lambert(expr - target, near)
        except Undecided:
            return None
        expr, target = step
    return None


_Equation = tuple[sp.Expr, sp.Expr]


def _peel(expr: sp.Expr, target: sp.Expr, near: arb) -> _Equation | None:
    """Undo the outermost operation, if X enters it through one argument."""
    varying = [arg for arg in expr.args if arg.has(X)]
    if expr.is_Mul and target == 0:
        return next(((g, target) for g in varying if sign(value(g, near)) is Sign.ZERO), None)
    if expr.is_Add or expr.is_Mul:
        fixed, rest = expr.as_independent(X, as_Add=expr.is_Add)
        if len(varying) == len(expr.args):
            return None
        return rest, target - fixed if expr.is_Add else target / fixed
    if len(varying) != 1:
        return None
    inner = varying[0]
    at = Real(value(inner, near)).ball
    if expr.is_Pow and inner == expr.exp:
        return inner, sp.log(target) / sp.log(expr.base)
    if expr.is_Pow:
        if expr.exp.is_Rational and max(expr.exp.q, abs(expr.exp.p)) > 1000:
            return None
        size = (sign(value(expr, near)).unit * target) ** (1 / expr.exp)
        return inner, sign(at).unit * size
    if isinstance(expr, sp.sin):
        turn = round(float(at) / math.pi)
        return inner, turn * sp.pi + sp.S.NegativeOne**turn * sp.asin(target)
    if isinstance(expr, sp.cos):
        turn = math.floor(float(at) / math.pi)
        return inner, turn * sp.pi + sp.acos(sp.S.NegativeOne**turn * target)
    inverses = {sp.exp: sp.log, sp.log: sp.exp, sp.asin: sp.sin, sp.atan: sp.tan, sp.erf: sp.erfinv}
    return inner, (inverses | {sp.asinh: sp.sinh})[type(expr)](target)


def _kernels(expr: sp.Expr) -> set[sp.Expr]:
    """The outermost parts in which the formula is not a rational function."""
    if not expr.has(X):
        return set()
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
        return set().union(*map(_kernels, expr.args))
    return {expr}


def _one_kernel(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """A kernel, and the formula as a rational function of it, written in _G."""
    kernels = _kernels(expr)
    if len(kernels) == 1:
        (kernel,) = kernels
        return kernel, expr.xreplace({kernel: _G})
    if all(isinstance(k, sp.exp) and k.args[0].diff(X).is_Rational for k in kernels):
        rates = {k: k.args[0].diff(X) for k in kernels}
        unit = sp.gcd_list(list(rates.values()))
        if max(abs(rate / unit) for rate in rates.values()) <= 24:
            powers = {k: k.xreplace({X: 0}) * _G ** (rate / unit) for k, rate in rates.items()}
            return sp.exp(unit * X), expr.xreplace(powers)
    roots = kernels - {X}
    bases = {k.base if k.is_Pow and k.exp.is_Rational else None for k in roots}
    if len(bases) == 1 and (base := bases.pop()) is not None and not base.diff(X).has(X):
        order = math.lcm(*(k.exp.q for k in roots))
        if order <= 12:
            back = (_G**order - base.xreplace({X: 0})) / base.diff(X)
            powers = {k: _G ** (k.exp * order) for k in roots}
            return sp.root(base, order), expr.xreplace(powers | {X: back})
    return None


def _masked(expr: sp.Expr) -> tuple[sp.Expr, dict[sp.Dummy, sp.Expr]]:
    """The formula with symbols for numbers like exp(4321/1000), and the way back.

    SymPy's polynomials read such a number as a power of exp(1/1000), and stall.
    """
    masks = {x: sp.Dummy(positive=True) for x in expr.atoms(sp.exp) if x.is_number}
    return expr.xreplace(masks), {mask: x for x, mask in masks.items()}


def _solve_for_kernel(expr: sp.Expr, target: sp.Expr, near: arb) -> _Equation | None:
    """Solve for the formula's one kernel, if it is a rational function of that."""
    substitution = _one_kernel(expr)
    if substitution is None:
        return None
    kernel, rational = substitution
    if kernel == expr or sp.count_ops(expr) > 150:
        return None
    at = value(kernel, near)
    above, below = sp.together(rational).as_numer_denom()
    if not target.free_symbols:
        polynomial = as_polynomial((above - target * below).xreplace({_G: X}))
        if polynomial is not None:
            roots = [r.expr for r in polynomial_roots(polynomial) if r.ball.overlaps(at)]
            return (kernel, roots[0]) if roots else None
    if not (above.is_polynomial(_G) and below.is_polynomial(_G)):
        return None
    level = sp.Dummy()
    masked, numbers = _masked(above - level * below)
    general = [c.xreplace(numbers) for c in sp.Poly(masked, _G).all_coeffs()]
    coefficients = [c.xreplace({level: target}) for c in general]
    while len(coefficients) > 2 and coefficients[0] == 0:
        general, coefficients = general[1:], coefficients[1:]
    while len(coefficients) > 2 and coefficients[-1] == 0:
        general, coefficients = general[:-1], coefficients[:-1]
    if len(coefficients) == 2:
        return kernel, -coefficients[1] / coefficients[0]
    if len(coefficients) != 3:
        return None
    a, b, c = coefficients
    slope = (2 * general[0] * kernel + general[1]).xreplace({level: expr})
    return kernel, (-b + sign(value(slope, near)).unit * sp.sqrt(b**2 - 4 * a * c)) / (2 * a)


def _combine_waves(expr: sp.Expr, target: sp.Expr) -> _Equation | None:
    """Write waves of one frequency, a sin(wX) + b cos(wX), as a single sine."""
    waves = _kernels(expr)
    rates = {k.args[0].diff(X) if isinstance(k, sp.sin | sp.cos) else X for k in waves}
    if len(waves) < 2 or len(rates) != 1 or (rate := rates.pop()).has(X):
        return None
    if len(waves) == 2 and expr == sp.sin(u := next(iter(waves)).args[0]) / sp.cos(u):
        expr, target = sp.sin(u) - target * sp.cos(u), sp.S.Zero
    terms = [term.as_independent(X, as_Add=False)[1] for term in sp.Add.make_args(expr)]
    if expr.free_symbols != {X} or not set(terms) <= waves:
        return None
    a, b = expr.diff(X).xreplace({X: 0}) / rate, expr.xreplace({X: 0})
    if sign(value(a)) is Sign.ZERO:
        return sp.cos(rate * X), target / b
    return sp.sin(rate * X + sp.atan(b / a)), target / (sign(value(a)).unit * sp.sqrt(a**2 + b**2))


def _factor_waves(expr: sp.Expr, target: sp.Expr) -> _Equation | None:
    """Expand multiple angles, where that turns a sum of waves into a product."""
    rates = [wave.args[0] / X for wave in expr.atoms(sp.sin, sp.cos)]
    if target != 0 or not (expr.is_Add and rates and all(r in (1, 2, 3) for r in rates)):
        return None
    product = sp.factor_terms(sp.expand_trig(expr))
    return (product, target) if sum(g.has(X) for g in sp.Mul.make_args(product)) > 1 else None


def _take_logs(expr: sp.Expr, target: sp.Expr) -> _Equation | None:
    """Simplify a exp(u) + b exp(v) = 0 by taking logs, or a log(u) ± a log(v) = c by exp."""
    if not (expr.is_Add and len(expr.args) == 2):
        return None
    (a, u), (b, v) = (term.as_independent(X, as_Add=False) for term in expr.args)
    if isinstance(u, sp.exp) and isinstance(v, sp.exp) and target == 0:
        return u.args[0] - v.args[0], sp.log(-b / a)
    if isinstance(u, sp.log) and isinstance(v, sp.log) and abs(a) == abs(b):
        return u.args[0] * v.args[0] ** (b / a), sp.exp(target / a)
    return None


def _lambert(expr: sp.Expr, near: arb) -> sp.Expr | None:
    """Solve c (X - r)**n = exp(aX + b), or the same in log(X), with Lambert's W."""
    kernels = _kernels(expr) - {X}
    if len(kernels) != 1 or sp.count_ops(expr) > 40:
        return None
    (kernel,) = kernels
    if kernel == sp.log(X):
        inner = _lambert(expr.xreplace({kernel: X, X: sp.exp(X)}), near.log())
        return None if inner is None else sp.exp(inner)
    linear = expr.xreplace({kernel: _G})
    if not isinstance(kernel, sp.exp) or (a := kernel.args[0].diff(X)).has(X):
        return None
    if linear.diff(_G).has(_G):
        return None
    masked, numbers = _masked(-linear.xreplace({_G: 0}) / linear.diff(_G))
    scale, shape = sp.factor(masked).xreplace(numbers).as_independent(X)
    if shape.is_Add or scale == 0:
        scale, shape = sp.S.One, masked.xreplace(numbers)
    base, n = shape.as_base_exp()
    if not base.has(X) or (slope := base.diff(X)).has(X):
        return None
    r = -base.xreplace({X: 0}) / slope
    offset = near - value(r)
    size = abs(kernel.xreplace({X: r}) / (scale * slope**n)) ** (1 / n)
    branch = -1 if -value(a / n) * offset < -1 else 0
    return r - n / a * sp.LambertW(-a / n * sign(offset).unit * size, branch)

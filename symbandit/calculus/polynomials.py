"""Polynomials with rational coefficients, whose real roots FLINT isolates exactly.

A polynomial is factored over the rationals, and each real root of a factor gets a certified ball.
Its closed form is written only when it is asked for.
"""

import math
from functools import partial

import sympy as sp
from flint import arb, fmpq, fmpq_poly

from symbandit.calculus.balls import real_roots
from symbandit.calculus.core import TooComplex, X
from symbandit.calculus.real import Real

MAX_DEGREE = 300


def as_polynomial(expr: sp.Expr) -> fmpq_poly | None:
    """`expr` as a polynomial in X over the rationals, if it is one."""
    if expr == X:
        return fmpq_poly([0, 1])
    if expr.is_Rational:
        return fmpq_poly([fmpq(expr.p, expr.q)])
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        base = as_polynomial(expr.base)
        if base is not None and base.degree() * expr.exp.p > MAX_DEGREE:
            raise TooComplex(f"it has a polynomial of degree above the limit of {MAX_DEGREE}")
        return None if base is None else base**expr.exp.p
    if not (expr.is_Add or expr.is_Mul):
        return None
    parts = []
    for arg in expr.args:
        if (part := as_polynomial(arg)) is None:
            return None
        parts.append(part)
    return sum(parts[1:], parts[0]) if expr.is_Add else math.prod(parts[1:], start=parts[0])


def polynomial_roots(polynomial: fmpq_poly) -> list[Real]:
    """The distinct real roots of a polynomial, factor by factor and so not sorted."""
    all_roots = []
    _, factors = polynomial.factor()
    for factor, _ in factors:
        roots = [arb(-factor[0] / factor[1])] if factor.degree() == 1 else real_roots(factor)
        all_roots += [Real(ball, partial(_write, factor, i, ball)) for i, ball in enumerate(roots)]
    return all_roots


def _write(factor: fmpq_poly, index: int, ball: arb) -> sp.Expr:
    """The root of an irreducible polynomial as a rational, a radical or a CRootOf."""
    c = [sp.Integer(int(n)) for n in factor.numer().coeffs()]
    degree = len(c) - 1
    if degree == 2:
        root = sp.sign(c[2]) * sp.sqrt(c[1] ** 2 - 4 * c[0] * c[2])
        return ((root if index else -root) - c[1]) / (2 * c[2])
    if not any(c[1:-1]):
        return (-1 if ball < 0 else 1) * sp.root(abs(c[0] / c[-1]), degree)
    return sp.CRootOf(sp.Poly(c[::-1], sp.Symbol("x")), index)

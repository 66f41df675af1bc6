"""The few functions that every formula is rewritten to, and the walk that evaluates them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy as sp

X = sp.Dummy("x", real=True)
"""The variable of all one-variable work."""

ROUGH = (sp.Abs, sp.Max, sp.Min, sp.floor, sp.Piecewise)
CORE = (sp.exp, sp.log, sp.sin, sp.cos, sp.asin, sp.atan, sp.erf, *ROUGH)

REWRITES: dict[type, Callable[..., sp.Expr]] = {
    sp.tan: lambda u: sp.sin(u) / sp.cos(u),
    sp.cot: lambda u: sp.cos(u) / sp.sin(u),
    sp.sec: lambda u: 1 / sp.cos(u),
    sp.csc: lambda u: 1 / sp.sin(u),
    sp.acos: lambda u: sp.pi / 2 - sp.asin(u),
    sp.sinh: lambda u: (sp.exp(u) - sp.exp(-u)) / 2,
    sp.cosh: lambda u: (sp.exp(u) + sp.exp(-u)) / 2,
    sp.tanh: lambda u: 2 / (1 + sp.exp(-2 * u)) - 1,
    sp.asinh: lambda u: sp.log(u + sp.sqrt(u**2 + 1)),
    sp.acosh: lambda u: sp.log(u + sp.sqrt(u - 1) * sp.sqrt(u + 1)),
    sp.atanh: lambda u: (sp.log(1 + u) - sp.log(1 - u)) / 2,
    sp.erfc: lambda u: 1 - sp.erf(u),
    sp.sign: lambda u: sp.Piecewise((-1, u < 0), (1, u > 0), (0, True)),
    sp.Heaviside: lambda u, tie=sp.S.Half: sp.Piecewise((0, u < 0), (1, u > 0), (tie, True)),
    sp.ceiling: lambda u: -sp.floor(-u),
    sp.frac: lambda u: u - sp.floor(u),
    sp.Mod: lambda u, v: u - v * sp.floor(u / v),
    sp.ITE: lambda test, yes, no: (test & yes) | (~test & no),
    sp.re: lambda u: u,
    sp.im: lambda _: sp.S.Zero,
}

RELATIONS: dict[type, tuple[int, ...]] = {
    sp.StrictLessThan: (-1,),
    sp.LessThan: (-1, 0),
    sp.StrictGreaterThan: (1,),
    sp.GreaterThan: (0, 1),
    sp.Equality: (0,),
    sp.Unequality: (-1, 1),
}
"""The signs of left minus right at which each relation holds."""

# The causes for which a formula is Undefined.
LOG_OF_NEGATIVE = "it takes the logarithm of a number that is not positive"
ASIN_OUTSIDE = "it takes asin or acos of a number outside [-1, 1]"
ROOT_OF_NEGATIVE = "it takes a root of a negative number"
DIVIDES_BY_ZERO = "it divides by zero"
NO_BRANCH = "no condition of its Piecewise holds"


class erfc(sp.Function):
    """1 - erf(u) as one operation, which SymPy leaves as it is and which does not cancel."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -2 * sp.exp(-(self.args[0] ** 2)) / sp.sqrt(sp.pi)


class Undefined(ArithmeticError):
    """A formula has no real value at `place`."""

    def __init__(self, cause: str, place: object = None) -> None:
        super().__init__(cause)
        self.place = place


class TooComplex(ArithmeticError):
    """A formula is past a limit on cells or work."""


class Undecided(TooComplex):
    """Ball arithmetic cannot fix a number that is needed."""

    def __init__(self, what: str = "one of its values") -> None:
        super().__init__(f"{what} cannot be computed. Narrow the range or rescale the formula")


_REWRITTEN = tuple(set(REWRITES) - {sp.asinh})  # its logarithm cancels below 0, so it stays


@lru_cache(maxsize=4096)
def to_core(expr: sp.Expr) -> sp.Expr:
    """The same function, written with arithmetic, asinh and the CORE functions only."""
    for _ in range(2):  # SymPy may answer a rewrite with a function that needs one too
        if expr.has(*_REWRITTEN):
            expr = expr.replace(
                lambda e: type(e) in _REWRITTEN, lambda e: REWRITES[type(e)](*e.args)
            )
    return expr


@dataclass(frozen=True)
class Arithmetic:
    """One meaning of the core functions: on balls, series, intervals or arrays.

    `operations` is keyed by the name of the SymPy class. "Root" takes a value and a
    rational exponent, "Relation" two sides and the signs that make it true, and
    "Piecewise" pairs of thunks, so that a branch not taken need not be defined.
    """

    constant: Callable[[sp.Basic], Any]
    operations: Mapping[str, Callable[..., Any]]

    def __call__(self, expr: sp.Basic, known: dict[sp.Basic, Any]) -> Any:
        """Evaluate `expr`. `known` binds the symbols and collects shared subexpressions."""
        if expr not in known:
            known[expr] = self._evaluate(expr, known)
        return known[expr]

    def _evaluate(self, expr: sp.Basic, known: dict[sp.Basic, Any]) -> Any:
        kind = type(expr)
        if expr.is_Atom or kind is sp.ComplexRootOf:
            return self.constant(expr)
        if kind is sp.Pow and expr.exp.is_Rational:
            return self.operations["Root"](self(expr.base, known), expr.exp)
        if kind in RELATIONS:
            sides = self(expr.lhs, known), self(expr.rhs, known)
            return self.operations["Relation"](*sides, RELATIONS[kind])
        if kind is sp.Piecewise:
            pairs = [
                (lambda e=branch: self(e, known), lambda e=test: self(e, known))
                for branch, test in expr.args
            ]
            return self.operations["Piecewise"](pairs)
        if kind in REWRITES and kind.__name__ not in self.operations:
            return self(REWRITES[kind](*expr.args), known)
        return self.operations[kind.__name__](*(self(arg, known) for arg in expr.args))


def substitute(expr: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr | None:
    """`expr` at exact values; None where SymPy would need giant integers to write it."""
    exponents = [power.exp.xreplace(values) for power in expr.atoms(sp.Pow)]
    if any(e.is_Rational and (e.q > 10**4 or abs(e) > 10**4) for e in exponents):
        return None
    return expr.subs(values) if expr.has(sp.Piecewise) else expr.xreplace(values)

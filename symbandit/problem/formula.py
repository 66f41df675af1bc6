"""A user's formula or number, from text or SymPy, as a checked expression; and back to text."""

import math
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice, product
from typing import Any

import sympy as sp
from sympy.printing.str import StrPrinter

from symbandit.calculus.core import CORE, RELATIONS, REWRITES, TooComplex, Undefined
from symbandit.errors import InputError
from symbandit.problem.parse import (
    BY_FLOOR,
    MAX_DIGITS,
    MAX_EXPONENT,
    MAX_LENGTH,
    PRINTED,
    TOO_MANY_DIGITS,
    decimal,
    parse,
    refuse_name,
    unimodal,
)
from symbandit.problem.spelling import spelled

MAX_NODES = 5_000
MEAN = sp.Symbol("mean", real=True)
"""The variable of a utility."""

_NOT_REAL = "is not a finite real number. Look for 1/0 or the root of a negative."
_ALLOWED = (
    *(*CORE, *REWRITES, *RELATIONS, sp.Add, sp.Mul, sp.Pow, sp.And, sp.Or, sp.Not),
    *(sp.Symbol, sp.Rational, sp.Tuple, type(sp.pi), type(sp.E), type(sp.true), type(sp.false)),
)


@contextmanager
def about(owner: str, variable: str = "") -> Iterator[None]:
    """Start the message of any mistake inside with the thing that it concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{owner} {error}") from None
    except Undefined as error:
        place = f" for {variable} {error.place}" if variable else f" {error.place}"
        place = place if error.place else ""
        raise InputError(
            f"{owner} is undefined{place}: {error}. Narrow the range or change the formula."
        ) from None
    except TooComplex as error:
        raise InputError(f"{owner} cannot be solved: {error}.") from None


def rebuilt(expr: sp.Basic, values: Mapping[sp.Basic, sp.Basic]) -> sp.Basic:
    """`expr` with values put in, and without Mod and frac. A case ruled out is not evaluated."""
    known = dict(values)

    def build(node: sp.Basic) -> sp.Basic:
        if node not in known:
            args = cases(node) if isinstance(node, sp.Piecewise) else [*map(build, node.args)]
            if type(node) in BY_FLOOR:
                known[node] = BY_FLOOR[type(node)](*args)
            else:
                known[node] = node if tuple(args) == node.args else node.func(*args)
        return known[node]

    def cases(node: sp.Piecewise) -> list[Any]:
        branches = []
        for branch, test in node.args:
            if (holds := build(test)) != sp.false:
                branches.append((build(branch), holds))
            if holds == sp.true:
                break
        return branches or [(sp.nan, True)]

    try:
        return build(expr)
    except (TypeError, ValueError):  # SymPy will not compare a number that is not real
        raise InputError(_NOT_REAL) from None


def _check_size(expr: sp.Basic) -> None:
    if next(islice(sp.preorder_traversal(expr), MAX_NODES, None), None) is not None:
        raise InputError(f"has more than the limit of {MAX_NODES:,} terms. Shorten it.")


def _expression(given: Any, names: Mapping[str, sp.Expr]) -> sp.Basic:
    if isinstance(given, str):
        return parse(given, names)
    if isinstance(given, sp.Basic):
        _check_size(given)
        known = {spelled(name): value for name, value in names.items()}
        for symbol in given.free_symbols:
            if spelled(str(symbol)) not in known:
                refuse_name(symbol, names)
        typed = {x: decimal(repr(float(x))) for x in given.atoms(sp.Float)}
        return rebuilt(given, typed | {s: known[spelled(str(s))] for s in given.free_symbols})
    if isinstance(given, bool) or not isinstance(given, numbers.Real | Decimal):
        raise InputError(f"must be a formula or a number, not {given!r}.")
    if isinstance(given, numbers.Rational):
        return sp.Rational(int(given.numerator), int(given.denominator))
    return decimal(str(given)) if math.isfinite(given) else sp.Float(float(given))


def formula(given: Any, names: Mapping[str, sp.Expr]) -> sp.Expr:
    """A real formula in the given names."""
    expr = _expression(given, names)
    if not isinstance(expr, sp.Expr):
        raise InputError(
            "is a condition, not a number. Write Piecewise((1, condition), (0, True))."
        )
    return checked(expr)


def condition(given: Any, names: Mapping[str, sp.Expr]) -> sp.Basic:
    """A condition on the given names."""
    if isinstance(given, bool):
        raise InputError('was worked out by Python. Write it as text, such as "a <= b".')
    test = _expression(given, names).replace(sp.ITE, lambda a, b, c: (a & b) | (~a & c))
    for node in sp.preorder_traversal(test):
        if node.is_Relational and not all(isinstance(x, sp.Expr) for x in node.args):
            raise InputError('compares two conditions. Join them with "and" and "or".')
        is_logic = isinstance(node, sp.And | sp.Or | sp.Not)
        is_bare_formula = isinstance(node, sp.Expr) and node is test
        if is_bare_formula or (is_logic and any(isinstance(x, sp.Expr) for x in node.args)):
            raise InputError('is not a condition. Write one such as "a <= b", or "a < 0 or b < 0".')
    return checked(test, unimodal)


def checked(expr: sp.Expr, *also: type) -> sp.Expr:
    """`expr`, if it is real, within the limits, and short enough to be read back once saved."""
    _check_size(expr)
    length = 0
    for node in sp.preorder_traversal(expr):
        length += 20 + (len(node.name) if node.is_Symbol else 0)
        is_allowed = isinstance(node, _ALLOWED + also)
        if node.is_Atom and not is_allowed:
            raise InputError(_NOT_REAL)
        if not is_allowed:
            raise InputError(f'uses "{type(node).__name__}", which formulas do not support.')
        if node.is_Pow and node.exp.is_Rational and abs(node.exp) > MAX_EXPONENT:
            raise InputError(f"has an exponent above the limit of {MAX_EXPONENT:,}.")
        if node.is_Rational and max(abs(node.p), node.q) > 10 ** (2 * MAX_DIGITS):
            raise InputError(TOO_MANY_DIGITS)
        if node.is_Rational:
            length += (node.p.bit_length() + node.q.bit_length()) // 3
    if length > MAX_LENGTH and len(written(expr)) > MAX_LENGTH:
        raise InputError(
            f"is past the limit of {MAX_LENGTH:,} characters when written out. Shorten it."
        )
    return expr


def exact_number(given: Any, *, infinite: bool = False) -> sp.Expr:
    """A real number, such as 0.1, "1/3" or "pi/2"."""
    number = _expression(given, {})
    if infinite and number in (sp.oo, -sp.oo):
        return number
    if number.is_number and number.has(sp.ComplexRootOf, sp.LambertW, sp.erfinv):
        return number  # an end point from one of symbandit's own sets
    if not (number.is_Rational or formula(number, {}).is_real):
        raise InputError(f"must be a real number, not {given!r}.")
    if number.is_Rational and abs(number.p) >= number.q * 10 ** (MAX_DIGITS + 1):
        raise InputError(TOO_MANY_DIGITS)
    return number


class _Printer(StrPrinter):
    """A printer that avoids the names E and pi, which a parameter may have taken."""

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_Pi(self, _: sp.Expr) -> str:
        return "acos(-1)"

    def _print_Not(self, expr: sp.Not) -> str:
        return f"(not ({self._print(expr.args[0])}))"


def written(expr: sp.Expr, names: Iterable[object] = ()) -> str:
    """Text that `formula` reads back as the same expression, beside parameters of these names."""
    return unshadowed(_Printer().doprint(expr), names)


def unshadowed(text: str, names: Iterable[object]) -> str:
    """Printed text, with another letter case for each function whose name a parameter has."""
    taken = {spelled(str(name)) for name in names}
    for name in taken & PRINTED:
        cases = map("".join, product(*zip(name.upper(), name.lower(), strict=True)))
        text = re.sub(rf"\b{name}(?=\()", next((c for c in cases if c not in taken), name), text)
    return text

"""Builds a SymPy formula from text by walking its syntax tree. Nothing is ever evaluated."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any, NoReturn

import sympy as sp
from sympy.logic.boolalg import BooleanFunction

from symbandit.calculus.core import CORE, REWRITES
from symbandit.errors import InputError, suggest
from symbandit.problem.spelling import (
    KEYWORDS,
    NUMBER,
    OPERATORS,
    Vocabulary,
    is_plain_name,
    spelled,
    tokens,
)

MAX_LENGTH = 10_000
MAX_DIGITS = 300
MAX_EXPONENT = 1_000
TOO_MANY_DIGITS = f"has a number past the limit of {MAX_DIGITS} digits. Rescale it."


class unimodal(BooleanFunction):
    """The condition that the arguments never rise once they have fallen."""


def _expit(u: sp.Expr) -> sp.Expr:
    return 1 / (1 + sp.exp(-u))


def _power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """base**exponent, refused before SymPy starts on a number that would fill the memory."""
    if exponent.is_number and exponent.is_finite:
        scale = base.as_independent(*base.free_symbols, as_Add=False)[0]
        digits = abs(sp.log(abs(scale), 10).evalf(3)) if scale.is_finite and scale != 0 else 0
        if abs(exponent) > MAX_EXPONENT or abs(exponent) * digits > MAX_DIGITS:
            raise InputError(
                f"has a power that is too large. The limits are an exponent of {MAX_EXPONENT:,} "
                f"and a number of {MAX_DIGITS} digits."
            )
        if exponent.is_Rational and exponent.q > 10**6 and digits:
            raise InputError("raises a number to a power with over 6 decimals. Round the power.")
    return base**exponent


def _exp(u: sp.Expr) -> sp.Expr:
    for term in sp.Add.make_args(u):
        scale, rest = term.as_coeff_Mul()
        if isinstance(rest, sp.log):  # SymPy turns exp(n*log(x)) into x**n
            _power(rest.args[0], scale)
    if u.is_number and u.is_finite and u > MAX_DIGITS * math.log(10):
        raise InputError(TOO_MANY_DIGITS)
    return sp.exp(u)


BY_FLOOR = {kind: REWRITES[kind] for kind in (sp.Mod, sp.frac)}
"""Functions that no formula keeps. SymPy takes Mod(-x/2, x) for -x/2, and Min fails on frac."""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__.lower(): f for f in (*CORE, *REWRITES, sp.And, sp.Or, sp.Not)},
    **{name.lower(): getattr(sp, name) for name in ("Eq", "Ne", "Lt", "Le", "Gt", "Ge")},
    **{kind.__name__.lower(): rewrite for kind, rewrite in BY_FLOOR.items()},
    "arcsin": sp.asin,
    "arccos": sp.acos,
    "arctan": sp.atan,
    "ceil": sp.ceiling,
    **dict.fromkeys(("expit", "sigmoid", "logistic"), _expit),
    **dict.fromkeys(("phi", "normcdf"), lambda u: (1 + sp.erf(u / sp.sqrt(2))) / 2),
    "maximum": sp.Max,
    "minimum": sp.Min,
    "ln": sp.log,
    "pow": _power,
    "exp": _exp,
    "sqrt": lambda u: sp.sqrt(u),
    "cbrt": lambda u: sp.sign(u) * sp.cbrt(abs(u)),
    "log2": lambda u: sp.log(u, 2),
    "log10": lambda u: sp.log(u, 10),
    "logit": lambda u: sp.log(u / (1 - u)),
    "clip": lambda u, low, high: sp.Min(sp.Max(u, low), high),
    "unimodal": unimodal,
    "rational": operator.truediv,
}
"""The functions of a formula, by their names in lower case."""

PRINTED = frozenset({"sqrt", "Eq", "Ne", *(f.__name__ for f in (*CORE, *REWRITES))})
"""The functions as SymPy prints them."""

CONSTANTS = {"pi": sp.pi, "E": sp.E, "e": sp.E, "oo": sp.oo, "inf": sp.oo}
CONSTANTS |= {"True": sp.true, "true": sp.true, "False": sp.false, "false": sp.false}

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: BY_FLOOR[sp.Mod],
    ast.Pow: lambda base, exponent: _exp(exponent) if base == sp.E else _power(base, exponent),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: sp.Not,
    ast.Lt: sp.Lt,
    ast.LtE: sp.Le,
    ast.Gt: sp.Gt,
    ast.GtE: sp.Ge,
    ast.Eq: sp.Eq,
    ast.NotEq: sp.Ne,
    ast.And: sp.And,
    ast.Or: sp.Or,
}


def decimal(text: str) -> sp.Rational:
    """The number that was typed: "0.1" is 1/10."""
    number = Decimal(text)
    # A number within the limit is saved as a ratio, whose two parts can be twice as long.
    most = 2 * MAX_DIGITS + 1 if text.isdigit() else MAX_DIGITS
    if len(text) > most or (number and abs(number.adjusted()) > most):
        raise InputError(TOO_MANY_DIGITS)
    return sp.Rational(*Fraction(number).as_integer_ratio())


def refuse_name(word: object, names: Collection[str]) -> NoReturn:
    """Raise the error for a name that a formula uses, and that is none of those known."""
    hint = suggest(word, names) if names else "Write a number."
    raise InputError(f'uses "{word}", which is not a parameter. {hint}')


def parse(text: str, names: Mapping[str, sp.Expr]) -> sp.Basic:
    """The formula in `text`. Error messages continue a sentence about its owner."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"is {len(text):,} characters long; the limit is {MAX_LENGTH:,}.")
    variables = {spelled(name): value for name, value in names.items()}
    plain = text
    for i, name in enumerate(sorted(names, key=len, reverse=True)):
        if name.isidentifier() and not is_plain_name(name):  # such as one with a combining accent
            plain = re.sub(rf"(?<!\w){name}(?!\w)", f"_name{i}", plain)
            variables[f"_name{i}"] = names[name]
    known = CONSTANTS | variables
    words = tokens(plain, Vocabulary(variables, CONSTANTS, FUNCTIONS, PRINTED))
    # Stand-ins keep a name such as lambda, and a number's digits, from Python's parser.
    source = " ".join(w if w in (*OPERATORS, *KEYWORDS) else f"_{i}" for i, w in enumerate(words))

    def leaf(word: str) -> sp.Basic:
        if NUMBER.fullmatch(word):
            return decimal(word)
        if spelled(word) not in known:
            refuse_name(word, names)
        return known[spelled(word)]

    def call(word: str, arguments: list[ast.expr]) -> Any:
        function = FUNCTIONS.get(spelled(word).lower())
        if function is None:
            raise InputError(f'calls "{word}", which is not a function. {suggest(word, FUNCTIONS)}')
        if function is sp.Piecewise and all(isinstance(a, ast.Tuple) for a in arguments):
            return function(*(case(*a.elts) for a in arguments))  # type: ignore[attr-defined]
        values = [build(argument) for argument in arguments]
        try:
            return function(*values)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(f'gives "{word}" arguments that it cannot take.') from None

    def case(value: ast.expr, test: ast.expr) -> tuple[Any, Any]:
        is_last = isinstance(test, ast.Name) and words[int(test.id[1:])] == "True"
        return build(value), is_last or build(test)  # a parameter may be called True

    def build(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return leaf(words[int(name[1:])])
            case ast.Call(ast.Name(name), arguments, []):
                return call(words[int(name[1:])], arguments)
            case ast.BinOp():
                chain = []
                while isinstance(node, ast.BinOp):  # a long sum is a deep tree
                    chain.append(node)
                    node = node.left
                result = build(node)
                for link in reversed(chain):
                    result = _OPERATORS[type(link.op)](result, build(link.right))
                return result
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](build(operand))
            case ast.BoolOp(op, values):
                return _OPERATORS[type(op)](*map(build, values))
            case ast.Compare(first, ops, rest):
                pairs = zip(ops, pairwise(map(build, [first, *rest])), strict=True)
                return sp.And(*(_OPERATORS[type(op)](*sides) for op, sides in pairs))
            case ast.IfExp(test, yes, no):
                return sp.Piecewise((build(yes), build(test)), (build(no), True))
            case ast.Tuple([_, *_]):
                raise InputError("has a comma outside a function. Write decimals with a point.")
        raise SyntaxError

    try:
        return build(ast.parse(source, mode="eval").body)
    except InputError:
        raise
    except (RecursionError, MemoryError):
        raise InputError("is nested too deeply. Write it with fewer brackets.") from None
    except (SyntaxError, KeyError):
        raise InputError(
            f'is not a formula: "{text[:80]}". Check its brackets and signs.'
        ) from None
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            "mixes conditions and numbers. Use Piecewise((value, condition), ...)."
        ) from None
    except ZeroDivisionError:
        raise InputError("divides by zero.") from None

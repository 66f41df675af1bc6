"""Formulas at many points of a finite Θ at once, as arrays of balls.

A ball is a midpoint with a radius that covers all rounding. Each symbol is an object array of balls
with the shape (rows,), one for each point, and a formula is worked out on those entry by entry.
`best` takes the utilities of all arms as (rows, arms).
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from symbandit.calculus import balls
from symbandit.calculus.core import NO_BRANCH, Arithmetic, Undefined, to_core

Columns = Mapping[sp.Basic, np.ndarray]
"""The balls of each symbol, one for each row."""


def _entrywise(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: np.frompyfunc(operation, len(args), 1)(*args)


def _with_last(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Apply an operation entry by entry, but for a last argument that all rows share."""
    return lambda *args: _entrywise(lambda *entries: operation(*entries, args[-1]))(*args[:-1])


_OPERATIONS = balls.BALLS.operations
_COLUMNS = Arithmetic(
    lambda number: np.full(1, balls.constant(number), object),
    {name: _entrywise(operation) for name, operation in _OPERATIONS.items()}
    | {name: _with_last(_OPERATIONS[name]) for name in ("Root", "Relation")}
    | {
        "Add": lambda *terms: reduce(operator.add, terms),
        "Mul": lambda *factors: reduce(operator.mul, factors),
    },
)


def column(expr: sp.Basic, at: Columns) -> np.ndarray:
    """A formula in every row. Raises Undefined if it has no value in one of them."""
    expr, size = to_core(expr), len(next(iter(at.values())))
    known = dict(at)
    nodes = sp.preorder_traversal(expr)
    for node in nodes:
        if isinstance(node, sp.Piecewise):
            known[node] = _cases(node, at, size)
            nodes.skip()
    with np.errstate(all="ignore"):
        return np.broadcast_to(_COLUMNS(expr, known), size)


def _cases(expr: sp.Piecewise, at: Columns, size: int) -> np.ndarray:
    """A Piecewise formula in every row.

    Each branch is worked out only in the rows that take it, since it need not be defined in others.
    """
    values, remaining = np.empty(size, object), np.arange(size)
    for branch, test in expr.args:
        holds = column(test, {s: x[remaining] for s, x in at.items()}).astype(bool)
        rows, remaining = remaining[holds], remaining[~holds]
        if len(rows):
            values[rows] = column(branch, {s: x[rows] for s, x in at.items()})
        if not len(remaining):
            return values
    raise Undefined(NO_BRANCH)


def floats(values: np.ndarray) -> np.ndarray:
    """The nearest floats. Raises Undefined where there is none."""
    rounded = np.fromiter(map(balls.to_float, values), float, len(values))
    if not np.isfinite(rounded).all():
        raise Undefined("its value, or a term in it, is too large to compute with")
    return rounded


def best(payoffs: np.ndarray, rounded: np.ndarray) -> np.ndarray:
    """Which arms are best in each row. The balls decide where their floats are close."""
    is_best = np.isclose(rounded, rounded.max(axis=1, keepdims=True), rtol=1e-12, atol=1e-20)
    for row in np.flatnonzero(is_best.sum(axis=1) > 1):
        top = max(payoffs[row], key=arb.mid)
        is_best[row] = [not payoff < top for payoff in payoffs[row]]
    return is_best

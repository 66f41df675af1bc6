"""Many formulas evaluated as one array. Those that differ only in their numbers share the work."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp

from symbandit.calculus import arrays, balls
from symbandit.calculus.arrays import Array, Backend, Scalar
from symbandit.calculus.intervals import intervals


@lru_cache(maxsize=16_384)
def _shape(expr: sp.Basic) -> tuple[Any, list[float]]:
    """The formula's tree with its numbers taken out, and those numbers."""
    if isinstance(expr, sp.Expr) and not expr.free_symbols:
        with balls.precise():
            return None, [balls.to_float(balls.sharpen(lambda: balls.value(expr)))]
    if expr.is_Atom:
        return expr, []
    if expr.is_Pow and expr.exp.is_Rational:
        base, numbers = _shape(expr.base)
        return (sp.Pow, base, expr.exp), numbers
    args = expr.args
    if expr.is_Add or expr.is_Mul:
        fixed = [arg for arg in args if not arg.free_symbols]
        args = [expr.func(*fixed)] * bool(fixed) + [arg for arg in args if arg.free_symbols]
    parts = [_shape(arg) for arg in args]
    if expr.is_Add or expr.is_Mul or isinstance(expr, sp.Max | sp.Min):
        parts.sort(key=lambda part: str(part[0]))
    return (expr.func, *(tree for tree, _ in parts)), [n for _, numbers in parts for n in numbers]


def _template(tree: Any, slots: Iterator[sp.Dummy]) -> sp.Basic:
    if not isinstance(tree, tuple):
        return next(slots) if tree is None else tree
    args = [_template(child, slots) for child in tree[1:]]
    return tree[0](*args, evaluate=False) if tree[0] in (sp.Max, sp.Min) else tree[0](*args)


class Stack:
    """A list of formulas. Results have the formulas on their first axis."""

    def __init__(self, formulas: Sequence[sp.Expr], symbols: Sequence[sp.Symbol]) -> None:
        self.symbols = tuple(symbols)
        by_tree: dict[Any, list[tuple[int, list[float]]]] = {}
        for row, formula in enumerate(formulas):
            tree, numbers = _shape(arrays.for_arrays(sp.S(formula)))
            by_tree.setdefault(tree, []).append((row, numbers))
        self._groups = []
        for tree, members in by_tree.items():
            columns = np.array([numbers for _, numbers in members]).T
            slots = [sp.Dummy(real=True) for _ in columns]
            rows = np.array([row for row, _ in members])
            numbers_of = dict(zip(slots, columns, strict=True))
            self._groups.append((_template(tree, iter(slots)), numbers_of, rows))
        self._order = np.argsort(np.concatenate([rows for _, _, rows in self._groups]))

    def __call__(self, backend: Backend, point: Array | Sequence[Scalar]) -> Array:
        """Every formula at the same points: one array for each symbol."""
        xp = backend[0]
        shape = np.broadcast_shapes(*map(xp.shape, point))
        results = []
        for template, numbers, rows in self._groups:
            known = self._bind(numbers, len(shape)) | dict(zip(self.symbols, point, strict=True))
            found = arrays.values(backend)(template, known)
            results.append(xp.broadcast_to(found, (len(rows), *shape)))
        return self._gather(xp, results)

    def bounds(self, backend: Backend, low: Array, high: Array) -> tuple[Array, Array]:
        """Lower and upper bounds of every formula on boxes."""
        xp = backend[0]
        box = dict(zip(self.symbols, zip(low, high, strict=True), strict=True))
        results = []
        for template, numbers, rows in self._groups:
            known = {slot: (n, n) for slot, n in self._bind(numbers, low.ndim - 1).items()} | box
            ends = intervals(backend)(template, known)
            results.append([xp.broadcast_to(end, (len(rows), *low.shape[1:])) for end in ends])
        lows, highs = zip(*results, strict=True)
        return self._gather(xp, lows), self._gather(xp, highs)

    def rowwise(self, backend: Backend, x: Array, *shared: Scalar) -> Array:
        """Formula i with its first symbol at x[i], and the others at `shared`."""
        xp = backend[0]
        results = []
        for template, numbers, rows in self._groups:
            own = take(x, rows)
            known = self._bind(numbers, x.ndim - 1) | dict(
                zip(self.symbols, (own, *shared), strict=True)
            )
            results.append(xp.broadcast_to(arrays.values(backend)(template, known), own.shape))
        return self._gather(xp, results)

    @staticmethod
    def _bind(numbers: dict[sp.Dummy, np.ndarray], ndim: int) -> dict[sp.Basic, Any]:
        return {
            slot: float(column[0]) if len(set(column)) == 1 else column.reshape(-1, *[1] * ndim)
            for slot, column in numbers.items()
        }

    def _gather(self, xp: ModuleType, results: Sequence[Array]) -> Array:
        return take(xp.concatenate(results), self._order)


def take(array: Array, rows: np.ndarray) -> Array:
    """array[rows] for rows known in advance; a slice where they are consecutive."""
    if rows.ndim == 1 and len(rows) and (np.diff(rows) == 1).all():
        return array[rows[0] : rows[-1] + 1]
    return array[rows]

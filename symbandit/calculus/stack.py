"""Many formulas evaluated as one array.

Each formula is split into a template, the numbers in its slots, and the symbols in its slots.
Formulas with one template make a group, which is evaluated once for all its rows. So the formula
that a hundred prices share is one group, and the prices are its data.

Points have the symbols on their first axis, and results have the formulas on theirs.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symbandit.calculus import arrays, balls
from symbandit.calculus.arrays import Array, Backend, Scalar
from symbandit.calculus.intervals import intervals

Settings = Mapping[sp.Symbol, sp.Expr]
"""Exact numbers for the symbols of a formula that are no variables."""

Point = Array | Sequence[Scalar]

_NUMBER, _SYMBOL = "number", "symbol"


@lru_cache(maxsize=16_384)
def _split(expr: sp.Basic, settings: frozenset[sp.Symbol]) -> tuple[Any, tuple[sp.Expr, ...]]:
    """A formula's tree with a slot for each symbol and each fixed term, and what fills those."""
    if isinstance(expr, sp.Expr) and expr.free_symbols <= settings:
        return _NUMBER, (expr,)
    if expr.is_Atom:
        return (_SYMBOL, (expr,)) if expr.is_Symbol else (expr, ())
    if expr.is_Pow and expr.exp.is_Rational:
        base, fillings = _split(expr.base, settings)
        return (sp.Pow, base, expr.exp), fillings
    args = expr.args
    if expr.is_Add or expr.is_Mul:
        fixed = [arg for arg in args if arg.free_symbols <= settings]
        args = [expr.func(*fixed)] * bool(fixed) + [arg for arg in args if arg not in fixed]
    branches = [_split(arg, settings) for arg in args]
    if expr.is_Add or expr.is_Mul or isinstance(expr, sp.Max | sp.Min):
        branches.sort(key=lambda branch: str(branch[0]))
    trees, fillings = zip(*branches, strict=True)
    return (expr.func, *trees), sum(fillings, ())


def _template(tree: Any, slots: Iterator[sp.Symbol]) -> sp.Basic:
    if not isinstance(tree, tuple):
        return next(slots) if isinstance(tree, str) else tree
    args = [_template(branch, slots) for branch in tree[1:]]
    return tree[0](*args, evaluate=False) if tree[0] in (sp.Max, sp.Min) else tree[0](*args)


@lru_cache(maxsize=16_384)
def _float(number: sp.Expr) -> float:
    """The nearest float. A slope may hold a term with no value, such as log(0) times 0."""
    if number.has(sp.zoo, sp.nan):
        return np.nan
    with balls.precise():
        return balls.to_float(balls.sharpen(lambda: balls.value(number)))


class Group(NamedTuple):
    """The formulas that share a template.

    Attributes:
        template: The formula, in slots.
        rows: The places of these formulas in the stack.
        constants: The slots that hold one number in all rows, whatever the settings are.
        number_slots: The other slots for numbers, which the stack keeps as its data.
        symbol_slots: The slots for symbols, each with the index of its symbol in every row.
    """

    template: sp.Basic
    rows: np.ndarray
    constants: tuple[tuple[sp.Symbol, float], ...]
    number_slots: tuple[sp.Symbol, ...]
    symbol_slots: tuple[tuple[sp.Symbol, np.ndarray], ...]


def _group(
    tree: Any,
    fillings: Mapping[int, Sequence[sp.Expr]],
    settings: Sequence[Settings],
    indices: Mapping[sp.Symbol, int],
) -> tuple[Group, np.ndarray]:
    """The group of the rows with these fillings, and its numbers by slot and row."""
    slots: list[sp.Symbol] = []
    slot_of: dict[tuple[sp.Expr, ...], sp.Symbol] = {}
    constants, numbers, symbol_slots = [], {}, []
    for column in zip(*fillings.values(), strict=True):
        is_literal = not any(term.free_symbols for term in column)
        if column in slot_of and not is_literal:  # a repeated term is then evaluated once
            slots.append(slot_of[column])
            continue
        slot = slot_of[column] = sp.Symbol(f"slot{len(slots)}", real=True)
        slots.append(slot)
        if column[0] in indices:
            symbol_slots.append((slot, np.array([indices[symbol] for symbol in column])))
        elif is_literal and len(set(column)) == 1:
            constants.append((slot, _float(column[0])))
        else:
            terms = zip(fillings, column, strict=True)
            numbers[slot] = [_float(term.xreplace(settings[row])) for row, term in terms]
    template, rows = _template(tree, iter(slots)), np.array([*fillings])
    group = Group(template, rows, tuple(constants), tuple(numbers), tuple(symbol_slots))
    return group, np.reshape([*numbers.values()], (len(numbers), len(rows)))


class Stack:
    """A list of formulas in some symbols. Each may also use `settings` of its own.

    Attributes:
        groups: The templates, which say nothing of the settings' values or the symbols' names.
        numbers: For each group, the numbers in its slots, by slot and row.
    """

    def __init__(
        self,
        formulas: Sequence[sp.Expr],
        symbols: Sequence[sp.Symbol],
        settings: Sequence[Settings] | None = None,
    ) -> None:
        settings = [{}] * len(formulas) if settings is None else settings
        by_tree: dict[Any, dict[int, Sequence[sp.Expr]]] = {}
        for row, formula in enumerate(formulas):
            tree, fillings = _split(arrays.for_arrays(sp.S(formula)), frozenset(settings[row]))
            by_tree.setdefault(tree, {})[row] = fillings
        indices = {symbol: i for i, symbol in enumerate(symbols)}
        groups = [_group(tree, rows, settings, indices) for tree, rows in by_tree.items()]
        self.groups: tuple[Group, ...] = tuple(group for group, _ in groups)
        self.numbers: tuple[Array, ...] = tuple(numbers for _, numbers in groups)

    def __call__(self, backend: Backend, point: Point) -> Array:
        """Evaluate every formula at the same points, which have one array for each symbol."""
        xp, shape = backend[0], _shape(backend[0], point)
        by_group = [
            self.evaluate(backend, g, self.inputs(xp, g, point), shape)
            for g in range(len(self.groups))
        ]
        return self.joined(xp, by_group)

    def inputs(self, xp: ModuleType, g: int, point: Point) -> list[Array]:
        """The values in the slots for symbols of group `g`."""
        return [_picked(xp, point, indices) for _, indices in self.groups[g].symbol_slots]

    def evaluate(
        self, backend: Backend, g: int, inputs: Sequence[Array], shape: tuple[int, ...]
    ) -> Array:
        """The formulas of group `g` at its `inputs`, for points of this shape."""
        group = self.groups[g]
        known = self._numbers(g, len(shape))
        known |= {slot: x for (slot, _), x in zip(group.symbol_slots, inputs, strict=True)}
        values = arrays.values(backend)(group.template, known)
        return backend[0].broadcast_to(values, (len(group.rows), *shape))

    def joined(self, xp: ModuleType, by_group: Sequence[Array]) -> Array:
        """The groups' results as one array, in the order of the formulas."""
        return joined(xp, by_group, [group.rows for group in self.groups])

    def bounds(self, backend: Backend, low: Array, high: Array) -> tuple[Array, Array]:
        """Lower and upper bounds of every formula on boxes."""
        xp, by_group = backend[0], []
        for g, group in enumerate(self.groups):
            known = {slot: (x, x) for slot, x in self._numbers(g, low.ndim - 1).items()}
            for slot, indices in group.symbol_slots:
                known[slot] = _picked(xp, low, indices), _picked(xp, high, indices)
            ends = intervals(backend)(group.template, known)
            shape = len(group.rows), *low.shape[1:]
            by_group.append([xp.broadcast_to(end, shape) for end in ends])
        lows, highs = zip(*by_group, strict=True)
        return self.joined(xp, lows), self.joined(xp, highs)

    def rowwise(self, backend: Backend, x: Array, shared: Point = ()) -> Array:
        """Evaluate formula i with its first symbol at x[i], and the other symbols at `shared`."""
        xp, by_group = backend[0], []
        for g, group in enumerate(self.groups):
            first, inputs = take(x, group.rows), []
            for _, indices in group.symbol_slots:
                value = _picked(xp, shared, np.maximum(indices - 1, 0)) if indices.any() else first
                if indices.any() and not indices.all():
                    value = xp.where(indices.reshape(-1, *[1] * (x.ndim - 1)) == 0, first, value)
                inputs.append(value)
            by_group.append(self.evaluate(backend, g, inputs, x.shape[1:]))
        return self.joined(xp, by_group)

    def _numbers(self, g: int, ndim: int) -> dict[sp.Basic, Any]:
        """The values in the slots for numbers, shaped to go with points of so many axes."""
        group, numbers = self.groups[g], self.numbers[g]
        columns = (numbers[i].reshape(-1, *[1] * ndim) for i in range(len(numbers)))
        return dict(group.constants) | dict(zip(group.number_slots, columns, strict=True))


def _shape(xp: ModuleType, point: Point) -> tuple[int, ...]:
    if isinstance(point, Sequence):
        return np.broadcast_shapes(*map(xp.shape, point))
    return point.shape[1:]


def _picked(xp: ModuleType, point: Point, indices: np.ndarray) -> Any:
    """The symbol with each of these indices, or a single one if they are all the same."""
    if (indices == indices[0]).all():
        return point[indices[0]]
    return take(
        xp.stack(xp.broadcast_arrays(*point)) if isinstance(point, Sequence) else point, indices
    )


def joined(xp: ModuleType, pieces: Sequence[Array], rows: Sequence[np.ndarray]) -> Array:
    """Put arrays together, each of which holds some `rows` of the whole on its first axis."""
    return take(xp.concatenate(pieces), np.argsort(np.concatenate(rows)))


def take(array: Array, rows: Array) -> Array:
    """Return array[rows], as a slice where the rows are known in advance to be consecutive."""
    if isinstance(rows, np.ndarray) and rows.ndim == 1 and len(rows) and (np.diff(rows) == 1).all():
        return array[rows[0] : rows[-1] + 1]
    return array[rows]

"""Constraints that narrow Θ, as a union of pieces that each are some inequalities.

θ meets the constraints if, for some piece, excess_i(θ) <= 0 for every inequality i of that piece;
a strict one needs < 0. Where all excesses are linear they are a @ θ − b, and each piece is a
polytope.

Points have the shape (parameters, ...), and their excesses (inequalities, ...). The mask of the
pieces is (pieces, inequalities).
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NoReturn

import numpy as np
import sympy as sp
from scipy.optimize import linprog
from sympy.logic.boolalg import Boolean

from symbandit.calculus.arrays import Array, Backend
from symbandit.calculus.cells import Stretch, stretches
from symbandit.calculus.core import RELATIONS, X
from symbandit.calculus.curve import Curve
from symbandit.calculus.real import Real
from symbandit.calculus.stack import Stack
from symbandit.errors import InputError, listing
from symbandit.problem import screening
from symbandit.problem.conditions import joined
from symbandit.problem.domain import Domain, Ranges, Values
from symbandit.problem.formula import about, condition, written
from symbandit.problem.linear import float_rows, is_linear, linear_row
from symbandit.problem.parse import unimodal

MAX_CONSTRAINTS, MAX_PIECES = 5_000, 1_024
_ROUNDING = 1e-14

Inequality = tuple[sp.Expr, bool]
"""A formula that must be at most 0, and whether it must be below."""
Pieces = list[frozenset[Inequality]]


def read(given: Any, names: Sequence[Mapping[str, sp.Expr]]) -> tuple[sp.Basic, ...]:
    """The conditions that must all hold. Each is read once for each segment's `names`."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    stated = [*given] if is_several else [] if given is None else [given]
    if len(stated) > MAX_CONSTRAINTS:
        raise InputError(f"There are more constraints than the limit of {MAX_CONSTRAINTS:,}.")
    conditions: list[sp.Basic] = []
    for text, known in product(stated, names):
        with about(f'the constraint "{text!s:.60}"'):
            parsed = condition(text, known)
            if parsed is sp.false:
                raise InputError("never holds, so it leaves Θ empty. Correct or remove it.")
        if isinstance(parsed, sp.And):
            conditions += parsed.args
        elif parsed is not sp.true:
            conditions.append(parsed)
    return tuple(dict.fromkeys(conditions))


def _all(unions: Iterable[Pieces]) -> Pieces:
    """The intersection of some unions of pieces, as one union."""
    intersection: Pieces = [frozenset()]
    for union in unions:
        if len(intersection) * len(union) > MAX_PIECES:
            raise InputError(
                f"The constraints cut Θ into more than the limit of {MAX_PIECES:,} pieces. "
                'Use fewer "or".'
            )
        intersection = [*dict.fromkeys(a | b for a in intersection for b in union)]
    return intersection


def _any(unions: Iterable[Pieces]) -> Pieces:
    """The union of some unions of pieces, without repeats and within the limit on their number."""
    return _all([[piece for union in unions for piece in union]])


def _below(expr: sp.Expr, is_strict: bool) -> Pieces:
    """The pieces on which a formula is at most 0, or below 0 if `is_strict`.

    Kinks between linear formulas are taken apart, so that each piece is a polytope.
    """
    if expr.is_number:
        return [frozenset()] * bool(expr < 0 if is_strict else expr <= 0)
    for term in sp.Add.make_args(expr):
        factor, kink = term.as_independent(*expr.free_symbols, as_Add=False)
        if isinstance(kink, sp.Abs | sp.Max | sp.Min):
            cases = (kink.args[0], -kink.args[0]) if isinstance(kink, sp.Abs) else kink.args
            by_case = [_below(expr - term + factor * case, is_strict) for case in cases]
            is_convex = bool(factor > 0) != isinstance(kink, sp.Min)
            return _all(by_case) if is_convex else _any(by_case)
    return [frozenset({(expr, is_strict)})]


def _pieces(node: sp.Basic, is_wanted: bool = True) -> Pieces:
    """Where the condition holds; or, unless it `is_wanted`, where it fails."""
    if isinstance(node, sp.Not):
        return _pieces(node.args[0], not is_wanted)
    if isinstance(node, sp.And | sp.Or):
        by_arg = [_pieces(arg, is_wanted) for arg in node.args]
        is_union = isinstance(node, sp.Or) == is_wanted
        return _any(by_arg) if is_union else _all(by_arg)
    if isinstance(node, unimodal):
        if not is_wanted:
            raise InputError('"not unimodal" is not supported. State the dip with inequalities.')
        rises, falls = (
            [_below(side * (a - b), False) for a, b in pairwise(node.args)] for side in (1, -1)
        )
        peaks = range(len(node.args))
        return [piece for peak in peaks for piece in _all(rises[:peak] + falls[peak:])]
    signs, difference = {*RELATIONS[type(node)]}, node.lhs - node.rhs
    signs = signs if is_wanted else {-1, 0, 1} - signs
    if signs == {0}:
        return _all([_below(difference, False), _below(-difference, False)])
    return [
        piece
        for sign in sorted(signs - {0})
        for piece in _below(-sign * difference, 0 not in signs)
    ]


def narrowed(symbol: sp.Symbol, domain: Domain, conditions: Sequence[sp.Basic]) -> Domain:
    """A continuous parameter's range, under those conditions that name it alone."""
    applicable = [x for x in conditions if x.free_symbols == {symbol}]
    if not applicable or isinstance(domain, Values):
        return domain
    with about(f'a constraint on "{symbol}"', symbol.name):
        test = Constraint(applicable, [symbol]).condition.xreplace({symbol: X})
        curve = Curve(sp.Piecewise((1, test), (0, True)), domain.cells)
        cells = curve.preimage(Stretch(Real.of(1), Real.of(1), True, True))
    if not cells:
        raise InputError(_empty(applicable))
    ranges = Ranges(stretches(cells))
    if all(cell.is_point for cell in ranges.cells):
        return Values([cell.low.expr for cell in ranges.cells])
    return ranges


def _empty(conditions: Sequence[sp.Basic]) -> str:
    texts = listing((f'"{written(stated)[:60]}"' for stated in conditions), 6)
    return f"The constraints leave Θ empty: no θ in the ranges meets {texts}. Loosen one of them."


class Constraint:
    """All the conditions on some parameters. Points have those on their first axis.

    Attributes:
        stated: The conditions.
        excesses: Formulas, each of which an inequality holds to at most 0.
        is_strict: Marks those that must be below 0.
        pieces: Marks the inequalities of each piece. Θ is the union of the pieces.
    """

    def __init__(self, stated: Sequence[sp.Basic], symbols: Sequence[sp.Symbol]) -> None:
        self.stated, self.symbols = tuple(stated), tuple(symbols)
        pieces = _all(map(_pieces, stated))
        if not pieces:
            raise InputError(_empty(stated))
        rows = sorted(frozenset({(-sp.S.One, False)}).union(*pieces), key=str)
        self.excesses = [excess for excess, _ in rows]
        self.is_strict = np.array([is_strict for _, is_strict in rows])
        self.pieces = np.array([[row in piece for row in rows] for piece in pieces])

    @cached_property
    def fingerprint(self) -> str:
        """Text that tells these constraints from all others, whatever the parameters' names."""
        places = {symbol: sp.Symbol(f"x{i}") for i, symbol in enumerate(self.symbols)}
        excesses = [sp.srepr(excess.xreplace(places)) for excess in self.excesses]
        return str((excesses, self.is_strict.tolist(), self.pieces.tolist()))

    @cached_property
    def condition(self) -> Boolean:
        """The constraints as one SymPy condition, made of inequalities alone."""
        tests = np.array(
            [x < 0 if s else x <= 0 for x, s in zip(self.excesses, self.is_strict, strict=True)]
        )
        return joined(sp.Or, [joined(sp.And, tests[piece].tolist()) for piece in self.pieces])

    @cached_property
    def exact_rows(self) -> list[list[sp.Expr]] | None:
        """Each excess's slopes, and then its value at 0; None unless all are linear."""
        if not all(x.is_number or is_linear(x) for x in self.excesses):
            return None
        return [linear_row(x, self.symbols) for x in self.excesses]

    @cached_property
    def linear(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The arrays a and b of the inequalities a @ θ <= b; None unless all are linear."""
        if self.exact_rows is None:
            return None
        rows = float_rows(self.exact_rows)
        return rows[:, :-1], -rows[:, -1]

    @cached_property
    def _stack(self) -> Stack:
        return Stack(self.excesses, self.symbols)

    def excess(self, backend: Backend, points: Array) -> Array:
        """The excesses at points."""
        if self.linear is None:
            return self._stack(backend, points)
        xp = backend[0]
        a, b = self.linear
        return xp.moveaxis(xp.moveaxis(points, 0, -1) @ a.T - b, -1, 0)

    @cached_property
    def _terms(self) -> Stack:
        sums = (sp.Add(*map(abs, sp.Add.make_args(excess))) for excess in self.excesses)
        return Stack([*sums], self.symbols)

    def _sizes(self, backend: Backend, points: Array) -> Array:
        """How large the terms of each excess are, with the excesses on the last axis."""
        xp = backend[0]
        if self.linear is None:
            return xp.moveaxis(self._terms(backend, points), 0, -1)
        a, b = self.linear
        return xp.moveaxis(xp.abs(points), 0, -1) @ abs(a.T) + abs(b)

    def _met(self, backend: Backend, excess: Array, size: Array) -> Array:
        """Whether some piece has all its inequalities. Rounding is taken for a tie."""
        xp = backend[0]
        excess, slack = xp.moveaxis(excess, 0, -1), _ROUNDING * xp.minimum(size, 1e100)
        fails = ~xp.where(self.is_strict, excess < -slack, excess <= slack)
        failures_by_piece = fails.astype(np.float32) @ self.pieces.T.astype(np.float32)
        is_met: Array = (failures_by_piece == 0).any(-1)
        return is_met

    def holds(self, backend: Backend, points: Array) -> Array:
        """Marks the points that meet the constraints."""
        return self._met(backend, self.excess(backend, points), self._sizes(backend, points))

    def on_boxes(self, backend: Backend, low: Array, high: Array) -> tuple[Array, Array]:
        """Marks the boxes that lie within the constraints, and those that may meet them."""
        least, most = self._stack.bounds(backend, low, high)
        size = backend[0].where((low == high).all(0)[..., None], self._sizes(backend, low), 0)
        return self._met(backend, most, size), self._met(backend, least, size)

    def check(self, domains: Sequence[Domain]) -> None:
        """Refuse constraints that have no value somewhere, or that no θ meets."""
        is_box = all(isinstance(d, Ranges) and len(d.parts) == 1 for d in domains)
        if self.linear is not None and is_box:
            is_met = any(self._has_point(piece, domains) for piece in self.pieces)
        else:
            for excess in self.excesses:
                with about("a constraint"):
                    screening.check_defined(excess, self.symbols, domains)
            is_met = screening.search(self.condition, self.symbols, domains, False) is not None
        if not is_met:
            self.refuse_as_empty()

    def refuse_as_empty(self) -> NoReturn:
        """Raise the error for constraints that no θ meets.

        A search cannot find a point on a curve, so a nonlinear equality gets a hint.
        """
        is_thin = self.linear is None and any(stated.has(sp.Eq) for stated in self.stated)
        hint = " In place of an equality, write one parameter in terms of the others."
        raise InputError(_empty(self.stated) + hint * is_thin)

    def _has_point(self, piece: np.ndarray, domains: Sequence[Any]) -> bool:
        """Whether a linear piece has a point within the parameters' ranges.

        A linear program maximises the room that the strict inequalities and the open ends leave.
        """
        assert self.linear is not None
        ends = np.array([(-d.starts[0], d.ends[0]) for d in domains]).T.ravel()
        is_open = np.array(
            [(not d.parts[0].has_low, not d.parts[0].has_high) for d in domains]
        ).T.ravel()
        slopes, bounds = self.linear
        a = np.vstack([slopes[piece], -np.eye(len(domains)), np.eye(len(domains))])
        b, is_strict = np.r_[bounds[piece], ends], np.r_[self.is_strict[piece], is_open]
        sizes = abs(a).max(1)
        b = b / sizes
        unit = min(abs(b[np.isfinite(b) & (b != 0)]).max(initial=0) or 1, 1)
        rows = np.c_[a / sizes[:, None], is_strict][np.isfinite(b)]
        free = [(None, None)] * len(domains)
        minus_room = -np.eye(rows.shape[1])[-1]
        solution = linprog(minus_room, rows, b[np.isfinite(b)] / unit, bounds=[*free, (0, 1)])
        return bool(solution.success and solution.x[-1] > 1e-12)

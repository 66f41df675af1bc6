"""A problem split into parts that share no parameter, each checked and of one of four kinds."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb
from scipy.sparse.csgraph import connected_components

from symbandit.calculus import balls
from symbandit.calculus.core import Undefined, X, substitute, to_core
from symbandit.calculus.curve import Curve
from symbandit.calculus.real import Real
from symbandit.errors import InputError
from symbandit.problem import linear, screening
from symbandit.problem.domain import Domain, Ranges, Values
from symbandit.problem.formula import MEAN, about
from symbandit.problem.parse import decimal

MAX_TABULATED = 500_000
"""A finite Θ with more means than this to work out is bounded box by box instead."""

NOT_A_PROBABILITY = "A Bernoulli mean must lie in [0, 1]: narrow the range, or use expit."


@dataclass(eq=False)
class Part:
    """Some of the parameters, with all the arms that depend on them."""

    params: tuple[int, ...]
    arms: tuple[int, ...]
    names: tuple[str, ...]
    symbols: tuple[sp.Symbol, ...]
    domains: tuple[Domain, ...]
    means: tuple[sp.Expr, ...]
    utilities: tuple[sp.Expr, ...]
    is_bernoulli: bool

    @cached_property
    def payoffs(self) -> tuple[sp.Expr, ...]:
        """Each arm's utility as a formula in the parameters."""
        return tuple(u.xreplace({MEAN: m}) for u, m in zip(self.utilities, self.means, strict=True))

    @property
    def is_plain(self) -> bool:
        """Whether the utility is the mean itself."""
        return all(utility == MEAN for utility in self.utilities)


class Line(Part):
    """One continuous parameter."""

    def __init__(self, part: Part) -> None:
        vars(self).update(vars(part))
        (symbol,), (domain,) = self.symbols, self.domains
        assert isinstance(domain, Ranges)
        self.cells = domain.cells
        self.mean_curves: list[Curve] = []
        self.payoff_curves: list[Curve] = []
        for name, mean, payoff in zip(self.names, self.means, self.payoffs, strict=True):
            with about(f'arm "{name}"', symbol.name):
                curve = Curve(mean.xreplace({symbol: X}), self.cells)
                for arc in curve.arcs if self.is_bernoulli else ():
                    for x, y in zip(arc.cell, arc.limits, strict=True):
                        if y < Real.of(0) or Real.of(1) < y:
                            raise InputError(f"has mean {y} at {symbol} = {x}. {NOT_A_PROBABILITY}")
            self.mean_curves.append(curve)
            with about(f'the utility of arm "{name}"', symbol.name):
                same = payoff == mean
                self.payoff_curves.append(
                    curve if same else Curve(payoff.xreplace({symbol: X}), self.cells)
                )


class Table(Part):
    """A finite Θ: a row for each of its points, a column for each arm.

    Each float is the one nearest to the exact value, so equal values stay equal.
    """

    def __init__(self, part: Part, stated: np.ndarray | None) -> None:
        vars(self).update(vars(part))
        self.axes = [domain for domain in self.domains if isinstance(domain, Values)]
        grids = np.meshgrid(*(axis.floats for axis in self.axes), indexing="ij")
        self.points = np.stack([grid.ravel() for grid in grids], axis=1)
        if stated is not None and self.is_plain:
            self.mean_table = self.payoff_table = stated
            self.best = stated == stated.max(axis=1, keepdims=True)
        else:
            with balls.precise():
                axes = [[balls.value(x) for x in axis.numbers] for axis in self.axes]
                rows = [self._row(i, at, stated) for i, at in enumerate(itertools.product(*axes))]
            self.mean_table, self.payoff_table, self.best = map(np.array, zip(*rows, strict=True))
        wrong = (self.mean_table < 0) | (self.mean_table > 1)
        for row, k in np.argwhere(wrong)[:1] if self.is_bernoulli else ():
            raise InputError(
                f'arm "{self.names[k]}" has mean {self.mean_table[row, k]:g} '
                f"{self._place(row)}. {NOT_A_PROBABILITY}"
            )

    def row(self, values: Sequence[sp.Expr]) -> int:
        """The row of a point, given by its exact numbers."""
        positions = [axis.numbers.index(x) for axis, x in zip(self.axes, values, strict=True)]
        return int(np.ravel_multi_index(positions, self._shape))

    def exact(self, row: int, arm: int) -> tuple[sp.Expr, sp.Expr]:
        """An arm's mean and utility in a row, as SymPy numbers."""
        at = dict(zip(self.symbols, self.shown(row), strict=True))
        mean = None if self.means[arm] == MEAN else substitute(self.means[arm], at)
        mean = decimal(str(self.mean_table[row, arm])) if mean is None else mean
        return mean, self.utilities[arm].xreplace(at | {MEAN: mean})

    def numbers(self, row: int) -> list[sp.Expr]:
        """The inverse of `row`."""
        positions = np.unravel_index(row, self._shape)
        return [axis.numbers[i] for axis, i in zip(self.axes, positions, strict=True)]

    def shown(self, row: int) -> tuple[sp.Basic, ...]:
        """A row's point as the user knows it."""
        positions = np.unravel_index(row, self._shape)
        return tuple(axis.shown[i] for axis, i in zip(self.axes, positions, strict=True))

    def to_set(self, rows: np.ndarray) -> sp.Set:
        """The marked rows as a SymPy set."""
        points = [self.shown(row) for row in np.flatnonzero(rows).tolist()]
        return sp.FiniteSet(*(point if len(point) > 1 else point[0] for point in points))

    @property
    def _shape(self) -> list[int]:
        return [len(axis.numbers) for axis in self.axes]

    def _place(self, row: int) -> str:
        pairs = zip(self.symbols, self.shown(row), strict=True)
        return "at " + ", ".join(f"{symbol} = {value}" for symbol, value in pairs)

    def _row(
        self, row: int, at: Sequence[arb], stated: np.ndarray | None
    ) -> tuple[list[float], list[float], list[bool]]:
        known = dict(zip(self.symbols, at, strict=True))
        means, payoffs = [], []
        for k, (formula, utility) in enumerate(zip(self.means, self.utilities, strict=True)):
            try:
                if stated is None:
                    mean = balls.BALLS(to_core(formula), known)
                else:
                    mean = arb(repr(float(stated[row, k])))
                payoff = balls.BALLS(
                    to_core(utility), {s: known[s] for s in self.symbols} | {MEAN: mean}
                )
                if not math.isfinite(float(mean) + float(payoff)):
                    raise Undefined("its value is too large to compute with")
            except Undefined as error:
                with about(f'arm "{self.names[k]}"'):
                    raise Undefined(str(error), self._place(row)) from None
            means.append(mean)
            payoffs.append(payoff)
        top = max(payoffs, key=arb.mid)
        best = [not payoff < top for payoff in payoffs]
        return [*map(balls.to_float, means)], [*map(balls.to_float, payoffs)], best


class Boxes(Part):
    """Several parameters, in formulas that only interval bounds can handle."""

    def __init__(self, part: Part) -> None:
        vars(self).update(vars(part))


class Linear(Boxes):
    """Several parameters on a box, with means link(slopes @ θ + offsets)."""

    def __init__(self, part: Part, form: linear.Form) -> None:
        super().__init__(part)
        self.form = form


def groups(uses: np.ndarray, ties: Sequence[Sequence[int]]) -> list[tuple[list[int], list[int]]]:
    """The parameters and arms of each part. `uses` is arms by parameters; `ties` join them too."""
    linked = (uses.T @ uses).astype(bool)
    for tie in ties:
        linked[np.ix_(tie, tie)] = True
    count, label = connected_components(linked, directed=False)
    home = label[uses.argmax(axis=1)]  # a constant arm joins the first parameter
    return [
        (np.flatnonzero(label == g).tolist(), np.flatnonzero(home == g).tolist())
        for g in range(count)
    ]


def solved(part: Part, stated: np.ndarray | None) -> Part:
    """The part as its own kind. Refuses formulas that have no value somewhere."""
    sizes = [len(d.numbers) if isinstance(d, Values) else math.inf for d in part.domains]
    if stated is not None or math.prod(sizes) * len(part.arms) <= MAX_TABULATED:
        return Table(part, stated)
    if sizes == [math.inf]:
        return Line(part)
    for name, mean, payoff in zip(part.names, part.means, part.payoffs, strict=True):
        with about(f'arm "{name}"'):
            screening.check_defined(mean, part.symbols, part.domains)
            if part.is_bernoulli and (
                place := screening.outside_unit(mean, part.symbols, part.domains)
            ):
                raise InputError(f"has mean {place}. {NOT_A_PROBABILITY}")
        if payoff != mean:
            with about(f'the utility of arm "{name}"'):
                screening.check_defined(payoff, part.symbols, part.domains)
    form = linear.form(part.means, part.symbols, part.domains) if part.is_plain else None
    return Boxes(part) if form is None else Linear(part, form)

"""A problem split into parts that share no parameter, each checked and of one of a few kinds."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np
import sympy as sp
from flint import arb
from scipy.sparse.csgraph import connected_components

from symbandit.calculus import balls
from symbandit.calculus.arrays import NUMPY, Array
from symbandit.calculus.boxes import Axes
from symbandit.calculus.core import Undefined, X, substitute
from symbandit.calculus.curve import Curve
from symbandit.calculus.stack import Settings
from symbandit.errors import InputError
from symbandit.problem import linear, orders, screening, tabulation
from symbandit.problem.constraints import Constraint
from symbandit.problem.domain import Domain, Ranges, Values
from symbandit.problem.families.family import Family
from symbandit.problem.finite import MANY, listed
from symbandit.problem.formula import MEAN, about, rebuilt
from symbandit.problem.parse import decimal
from symbandit.problem.shared import Template

MAX_TABULATED = 500_000
"""A finite Θ with more means than this to work out is bounded box by box instead."""

_MEANS_AT_ONCE = 50_000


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
    templates: tuple[Template, ...]
    family: Family
    constraint: Constraint | None

    @cached_property
    def differences(self) -> orders.Differences | None:
        """The constraint as bounds on the differences between the means, if it is that."""
        if not self.constraint:
            return None
        return orders.differences(self.means, self.constraint, self.domains)

    def refuse_mean(self, mean_and_place: str) -> NoReturn:
        """Refuse a mean that the family cannot have. The message continues one about its arm."""
        link = "expit" if math.isfinite(self.family.link.high) else "exp"
        raise InputError(
            f"has mean {mean_and_place}. {self.family.range_rule}: narrow the range, or use {link}."
        )

    @cached_property
    def payoffs(self) -> tuple[sp.Expr, ...]:
        """Each arm's utility as a formula in the parameters."""
        payoffs = []
        for name, utility, mean in zip(self.names, self.utilities, self.means, strict=True):
            with about(f'the utility of arm "{name}"'):
                payoffs.append(rebuilt(utility, {MEAN: mean}))
        return tuple(payoffs)

    @property
    def box(self) -> Axes:
        """The parameters' domains, as the axes along which boxes are cut."""
        return Axes([(domain.starts, domain.ends) for domain in self.domains])

    @property
    def mean_templates(self) -> list[sp.Expr]:
        """Each arm's mean as a formula in the parameters and its `settings`."""
        return [template.mean for template in self.templates]

    @property
    def payoff_templates(self) -> list[sp.Expr]:
        """Each arm's utility as a formula in the parameters and its `settings`."""
        stated = {(template.mean, template.utility) for template in self.templates}
        joined = {(mean, utility): rebuilt(utility, {MEAN: mean}) for mean, utility in stated}
        return [joined[template.mean, template.utility] for template in self.templates]

    @property
    def settings(self) -> list[Settings]:
        """The numbers that each arm's templates leave open."""
        return [template.settings for template in self.templates]

    @property
    def is_plain(self) -> bool:
        """Whether the utility is the mean itself."""
        return all(utility == MEAN for utility in self.utilities)


class Line(Part):
    """A part with one continuous parameter, whose means and utilities are cut into arcs."""

    def __init__(self, part: Part) -> None:
        vars(self).update(vars(part))
        (symbol,), (domain,) = self.symbols, self.domains
        assert isinstance(domain, Ranges)
        self.cells, allowed = domain.cells, self.family.link.means
        self.mean_curves: list[Curve] = []
        self.payoff_curves: list[Curve] = []
        for name, mean, payoff in zip(self.names, self.means, self.payoffs, strict=True):
            with about(f'arm "{name}"', symbol.name):
                curve = Curve(mean.xreplace({symbol: X}), self.cells)
                for arc in curve.arcs:
                    for end, limit in zip(arc.cell, arc.limits, strict=True):
                        if limit < allowed.low or allowed.high < limit:
                            self.refuse_mean(f"{limit} at {symbol} = {end}")
            self.mean_curves.append(curve)
            with about(f'the utility of arm "{name}"', symbol.name):
                same = payoff == mean
                self.payoff_curves.append(
                    curve if same else Curve(payoff.xreplace({symbol: X}), self.cells)
                )


class Table(Part):
    """A finite Θ: a row for each of its points, a column for each arm.

    Each float is the one nearest to the exact value, so equal values stay equal. `kept` numbers the
    points that meet the constraints, within the product of the parameters' values.
    """

    def __init__(self, part: Part, stated: np.ndarray | None) -> None:
        vars(self).update(vars(part))
        self.axes = [domain for domain in self.domains if isinstance(domain, Values)]
        grids = np.meshgrid(*(axis.floats for axis in self.axes), indexing="ij")
        self.points = np.stack([grid.ravel() for grid in grids], axis=1)
        self.kept = np.arange(len(self.points))
        if self.constraint:
            with np.errstate(all="ignore"):
                self.kept = self.kept[self.constraint.holds(NUMPY, self.points.T)]
            self.points = self.points[self.kept]
            if not len(self.kept):
                self.constraint.refuse_as_empty()
        if stated is not None and self.is_plain:
            self.mean_table = self.payoff_table = stated
            self.best = stated == stated.max(axis=1, keepdims=True)
        else:
            size = len(self.points)
            n_blocks = min(size, 1 + size * len(self.arms) // _MEANS_AT_ONCE)
            blocks = np.array_split(np.arange(size), n_blocks)
            with balls.precise():
                axes = [axis.numbers.to_balls() for axis in self.axes]
                by_block = [self._block(rows, axes, stated) for rows in blocks]
            self.mean_table, self.payoff_table, self.best = map(
                np.vstack, zip(*by_block, strict=True)
            )
        wrong = (self.mean_table < self.family.link.low) | (self.mean_table > self.family.link.high)
        for row, k in np.argwhere(wrong)[:1]:
            with about(f'arm "{self.names[k]}"'):
                self.refuse_mean(f"{self.mean_table[row, k]:g} {self._place(row)}")

    def row(self, values: Sequence[sp.Expr]) -> int:
        """The row of a point, given by its exact numbers."""
        positions = [axis.index(x) for axis, x in zip(self.axes, values, strict=True)]
        return int(np.searchsorted(self.kept, np.ravel_multi_index(positions, self._shape)))

    def exact(self, row: int, arm: int) -> tuple[sp.Expr, sp.Expr]:
        """An arm's mean and utility in a row, as SymPy numbers."""
        at = dict(zip(self.symbols, self.shown(row), strict=True))
        mean = None if self.means[arm] == MEAN else substitute(self.means[arm], at)
        mean = decimal(str(self.mean_table[row, arm])) if mean is None else mean
        return mean, rebuilt(self.utilities[arm], at | {MEAN: mean})

    def numbers(self, row: int) -> list[sp.Expr]:
        """A row's point as exact numbers. This is the inverse of `row`."""
        positions = self._positions(row)
        return [axis.numbers[i] for axis, i in zip(self.axes, positions, strict=True)]

    def shown(self, row: int) -> tuple[sp.Basic, ...]:
        """A row's point as the user knows it."""
        positions = self._positions(row)
        return tuple(axis.shown[int(i)] for axis, i in zip(self.axes, positions, strict=True))

    def to_set(self, rows: np.ndarray) -> sp.Set:
        """The marked rows as a SymPy set."""
        if len(self.axes) == 1:
            return self.axes[0].subset(np.isin(np.arange(self._shape[0]), self.kept[rows]))
        marked = np.flatnonzero(rows)
        positions = self._positions(marked[np.lexsort(self.points[marked].T[::-1])])
        columns = [
            map(cache(axis.shown.__getitem__), along_axis.tolist())
            for axis, along_axis in zip(self.axes, positions, strict=True)
        ]
        points = [sp.Tuple(*point, sympify=False) for point in zip(*columns, strict=True)]
        return listed(points) if len(points) > MANY else sp.FiniteSet(*points)

    @property
    def _shape(self) -> list[int]:
        return [len(axis.numbers) for axis in self.axes]

    def _positions(self, rows: np.ndarray | int) -> tuple[Any, ...]:
        return np.unravel_index(self.kept[rows], self._shape)

    def _place(self, row: int) -> str:
        pairs = zip(self.symbols, self.shown(row), strict=True)
        return "at " + ", ".join(f"{symbol} = {value}" for symbol, value in pairs)

    def _block(
        self, rows: np.ndarray, axes: Sequence[np.ndarray], stated: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means, the utilities and the best arms in some rows."""
        positions = self._positions(rows)
        at = {s: axis[i] for s, axis, i in zip(self.symbols, axes, positions, strict=True)}
        by_arm = []
        for k, (formula, utility) in enumerate(zip(self.means, self.utilities, strict=True)):
            with about(f'arm "{self.names[k]}"'):
                if stated is None:
                    mean_balls, means = self._column(formula, at, rows)
                else:
                    means = stated[rows, k]
                    typed = (arb(repr(mean)) for mean in means.tolist())
                    mean_balls = np.fromiter(typed, object, len(rows))
                if utility == MEAN:
                    payoff_balls, payoffs = mean_balls, means
                else:
                    payoff_balls, payoffs = self._column(utility, at | {MEAN: mean_balls}, rows)
            by_arm.append((means, payoff_balls, payoffs))
        means, exact, payoffs = (np.stack(columns, axis=1) for columns in zip(*by_arm, strict=True))
        return means, payoffs, tabulation.best(exact, payoffs)

    def _column(
        self, formula: sp.Expr, at: tabulation.Columns, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A formula's balls and floats. Halving finds the first row in which it has no value."""
        try:
            values = tabulation.column(formula, at)
            return values, tabulation.floats(values)
        except Undefined as error:
            for half in np.array_split(np.arange(len(rows)), 2) if len(rows) > 1 else ():
                self._column(formula, {s: x[half] for s, x in at.items()}, rows[half])
            raise Undefined(str(error), self._place(rows[0])) from None


class Boxes(Part):
    """Several parameters, in formulas that only interval bounds can handle."""

    def __init__(self, part: Part) -> None:
        vars(self).update(vars(part))


class Linear(Boxes):
    """Several parameters on a box, with means link(slopes @ θ + offsets).

    The `ranking` is that form of the utilities.
    """

    def __init__(self, part: Part, form: linear.Form, ranking: linear.Form) -> None:
        super().__init__(part)
        self.form, self.ranking = form, ranking


class Ordered(Linear):
    """Arms that are each their own parameter, with bounds on the differences between them."""

    differences: orders.Differences


class Layout(NamedTuple):
    """Where each rival's parameters lie among those of the joint problem.

    Attributes:
        rows: By rival, the numbers of its parameters.
        somewhere: A point of the domain, for the parameters of the rivals that are not in force.
    """

    rows: tuple[tuple[int, ...], ...]
    somewhere: tuple[sp.Expr, ...]

    def filled(self, rival: int, first: Any, values: Iterable[Any]) -> list[Any]:
        """A value for every parameter, from the first one's and those of one rival."""
        given = {0: first} | dict(zip(self.rows[rival], values, strict=True))
        return [given.get(i, spare) for i, spare in enumerate(self.somewhere)]

    def embedded(self, xp: ModuleType, rival: int, points: Array) -> Array:
        """Points of one rival as points of the joint problem.

        The parameters are on the first axis. Any further rows stay last.
        """
        size = len(self.rows[rival])
        rows = [*self.filled(rival, float(rival), points[:size]), *points[size:]]
        numbers = (float(x) if isinstance(x, sp.Expr) else x for x in rows)
        return xp.stack([xp.broadcast_to(x, points.shape[1:]) for x in numbers])


class Rivals(Boxes):
    """Rival formulas, each a part. The first parameter is the number of the one in force."""

    def __init__(self, part: Part, rivals: Sequence[Part], somewhere: Sequence[sp.Expr]) -> None:
        super().__init__(part)
        assert isinstance(self.domains[0], Values)
        self.rivals, self.labels = rivals, self.domains[0].shown
        self.layout = Layout(tuple(rival.params for rival in rivals), tuple(somewhere))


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


def solved(part: Part, stated: np.ndarray | None, sound: Collection[int] = ()) -> Part:
    """The part as its own kind. Refuses formulas that have no value somewhere.

    The arms in `sound` are known to have one.
    """
    sizes = [len(d.numbers) if isinstance(d, Values) else math.inf for d in part.domains]
    if stated is not None or math.prod(sizes) * len(part.arms) <= MAX_TABULATED:
        return Table(part, stated)
    if sizes == [math.inf]:
        return Line(part)
    if constraint := part.constraint:
        constraint.check(part.domains)
    where = part.symbols, part.domains, constraint
    link = part.family.link
    for k, name, mean, payoff in zip(part.arms, part.names, part.means, part.payoffs, strict=True):
        if k in sound:
            continue
        with about(f'arm "{name}"'):
            screening.check_defined(mean, *where)
            if place := screening.outside(mean, (link.low, link.high), *where):
                part.refuse_mean(place)
        if payoff != mean:
            with about(f'the utility of arm "{name}"'):
                screening.check_defined(payoff, *where)
    forms = linear.with_ranking(part.means, part.payoffs, part.symbols, part.domains)
    if forms is None or (constraint and constraint.linear is None):
        return Boxes(part)
    kind = Ordered if part.is_plain and part.differences else Linear
    return kind(part, *forms)

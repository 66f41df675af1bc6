"""The formula that the arms share, with its settings left open: a dose-response or demand curve."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.core import to_core
from symbandit.calculus.stack import Settings, Stack
from symbandit.data.cells import Cells, Columns
from symbandit.errors import InputError
from symbandit.problem import screening
from symbandit.problem.arms import Shared
from symbandit.problem.domain import Domain
from symbandit.problem.formula import MEAN, about, exact_number, formula, rebuilt, written


class Template(NamedTuple):
    """One cell's mean and utility as formulas in its `settings`, which compiled code takes as data.

    A cell with a formula of its own has no settings.
    """

    mean: sp.Expr
    utility: sp.Expr
    settings: Settings


def _symbol(name: str) -> sp.Symbol:
    return sp.Symbol(name, real=True)


def _exact(settings: Mapping[str, float]) -> dict[sp.Symbol, sp.Expr]:
    return {_symbol(name): exact_number(value) for name, value in settings.items()}


@dataclass(frozen=True)
class SharedFormula:
    """The curve on which the arms lie. The values of its settings are in the problem's cells.

    Attributes:
        means: The curve in each segment, as a formula in the parameters and the settings.
        utilities: The utility in each segment; empty if the arms do not share one.
    """

    means: tuple[sp.Expr, ...]
    utilities: tuple[sp.Expr, ...]

    @classmethod
    def of(
        cls,
        arms: Sequence[Any],
        by_cell: Sequence[Any],
        utilities: Sequence[Any],
        symbols: Sequence[sp.Symbol],
        cells: Cells,
    ) -> "tuple[tuple[SharedFormula, ...], Cells]":
        """Read the formula that the arms share, if they do, and put its settings in the cells.

        Args:
            arms: The arms as the user stated them.
            by_cell: Each arm in each segment, with that segment's settings and parameters.
            utilities: Each cell's utility as the user stated it.
            symbols: The parameters.
            cells: The cells, with no settings yet.
        """
        members = [k for k, arm in enumerate(arms) if isinstance(arm, Shared)]
        if not members:
            return (), cells
        first = arms[members[0]]
        statements = ((arms[k].mean, [*arms[k].settings]) for k in members)
        first_statement = first.mean, [*first.settings]
        if "mean" in first.settings or any(other != first_statement for other in statements):
            return (), cells
        shares_utility = all(utilities[k] == utilities[members[0]] for k in members)
        by_segment = by_cell[members[0] :: len(arms)]
        known = {name: _symbol(name) for name in by_segment[0].settings}
        known |= {symbol.name: symbol for symbol in symbols}
        names = [known | dict(cell.aliases) for cell in by_segment]
        try:
            means = tuple(formula(first.mean, in_segment) for in_segment in names)
            utility = utilities[members[0]]
            utility_by_segment = (
                formula(utility, in_segment | {"mean": MEAN}) for in_segment in names
            )
            shared = cls(means, tuple(utility_by_segment) if shares_utility else ())
        except InputError:  # with numbers for its settings, it was within the limits
            return (), cells

        def columns(stated: Sequence[Any], wanted: Sequence[str]) -> Columns:
            return {
                name: tuple(
                    float(exact_number(x.settings[name])) if isinstance(x, Shared) else None
                    for x in stated
                )
                for name in wanted
                if name in shared.names
            }

        of_segments = [name for name in by_segment[0].settings if name not in first.settings]
        filled = replace(
            cells,
            settings=columns(arms, [*first.settings]),
            segment_settings=columns(by_segment, of_segments),
        )
        if shares_utility and filled.columns:  # only then has a value between the steps a formula
            filled = replace(filled, ranges=_hulls([arms[k].ranges for k in members]))
        return ((shared,), filled) if shared.axes(filled) else ((), cells)

    @property
    def names(self) -> set[str]:
        """The names of the parameters and settings that it uses."""
        return {s.name for f in (*self.means, *self.utilities) for s in f.free_symbols}

    def axes(self, cells: Cells) -> list[str]:
        """The arms' settings that the mean depends on."""
        used = {symbol.name for mean in self.means for symbol in mean.free_symbols}
        return [name for name in cells.settings if name in used]

    def by_segment(self, cells: Cells) -> "SharedFormula":
        """The shared formula with each segment's own settings put in."""

        def filled(formulas: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
            return tuple(
                rebuilt(f, _exact(cells.settings_of_segment(i))) for i, f in enumerate(formulas)
            )

        return SharedFormula(*map(filled, (self.means, self.utilities)))

    def at(self, cells: Cells, cell: int) -> tuple[sp.Expr, sp.Expr]:
        """The mean and the utility of a cell."""
        segment, settings = cell // len(cells.arms), _exact(cells.settings_of(cell))
        with about(f'arm "{cells.names[cell]}"'):
            return rebuilt(self.means[segment], settings), rebuilt(
                self.utilities[segment], settings
            )

    def of_segment(self, number: int) -> "SharedFormula":
        """The formula of one segment."""
        return SharedFormula(self.means[number : number + 1], self.utilities[number : number + 1])

    def templates(
        self, cells: Cells, expanded: Sequence[Template], symbols: Sequence[sp.Symbol], box: Any
    ) -> tuple[Template, ...]:
        """Each cell's template: this formula wherever floats evaluate it as the `expanded` one.

        That leaves out a cell with a setting of 0, which may be a limit, and one whose settings
        cancel a parameter. `box` holds the lowest and the highest value of each of the `symbols`.
        """
        templates, parameters = [*expanded], {MEAN, *symbols}
        for segment, mean in enumerate(self.means):
            stated = (mean, *self.utilities[segment : segment + 1])
            in_segment = cells.in_segment(segment)
            by_cell = {k: cells.settings_of(k) for k in in_segment}
            settings = {k: _exact(floats) for k, floats in by_cell.items() if all(floats.values())}
            if not all(_is_safe_in_floats(f, symbols, box, [*settings.values()]) for f in stated):
                continue
            for k, numbers in settings.items():
                pairs = zip(stated, (expanded[k].mean, expanded[k].utility), strict=False)
                if all(f.free_symbols & parameters == exact.free_symbols for f, exact in pairs):
                    utility = stated[-1] if self.utilities else expanded[k].utility
                    templates[k] = Template(mean, utility, numbers)
        return tuple(templates)

    def sound(
        self, cells: Cells, symbols: Sequence[sp.Symbol], box: np.ndarray, ends: tuple[float, float]
    ) -> list[int]:
        """The cells that one look at the curve proves to have a utility, and a mean within `ends`.

        Arms with a setting of 0 may be limits, and are left to be searched one by one.
        """
        settings = np.array([*cells.settings.values()], float)
        arms = np.flatnonzero((abs(settings) > 0).all(0))
        if not len(arms) or not self.utilities:
            return []
        hulls = np.nextafter(np.sort(settings[:, arms])[:, [0, -1]], [-np.inf, np.inf])
        names, ranges = [*symbols, *map(_symbol, cells.settings)], np.vstack([box, hulls])
        filled, proven = self.by_segment(cells), []
        for segment, (mean, utility) in enumerate(zip(filled.means, filled.utilities, strict=True)):
            # Where SymPy cannot state a test, each arm is searched.
            with suppress(TypeError, ValueError):
                faults = [
                    *screening.faults(rebuilt(utility, {MEAN: mean})),
                    *screening.faults(mean),
                ]
                tests = {test for test, _ in faults} | {screening.beyond(mean, ends)}
                if all(screening.never(test, names, ranges) for test in tests):
                    proven += (cells.in_segment(segment).start + arms).tolist()
        return proven

    def renamed(self, names: Mapping[sp.Symbol, sp.Symbol]) -> "SharedFormula":
        """The shared formula with other symbols for the parameters."""
        return SharedFormula(
            *(tuple(f.xreplace(names) for f in x) for x in (self.means, self.utilities))
        )

    def to_dict(self, cells: Cells) -> dict[str, Any]:
        """Write the shared formula with the arms' settings, fit for JSON."""
        filled = self.by_segment(cells)
        return {
            "names": sorted(filled.names),
            "settings": {name: [*values] for name, values in cells.settings.items()},
            "means": [written(mean, filled.names) for mean in filled.means],
            "utilities": [written(utility, filled.names) for utility in filled.utilities],
        } | ({"ranges": {k: [*ends] for k, ends in cells.ranges.items()}} if cells.ranges else {})

    @classmethod
    def from_dicts(
        cls, saved: Sequence[Mapping[str, Any]], cells: Cells
    ) -> "tuple[tuple[SharedFormula, ...], Cells]":
        """Read what `to_dict` wrote for each rival, and put the settings in the cells."""

        def read(curve: Mapping[str, Any]) -> SharedFormula:
            known = {name: _symbol(name) for name in curve["names"]}
            return cls(
                *(tuple(formula(x, known) for x in curve[k]) for k in ("means", "utilities"))
            )

        settings = {k: tuple(x) for curve in saved for k, x in curve["settings"].items()}
        ranges = {k: tuple(x) for curve in saved for k, x in curve.get("ranges", {}).items()}
        return tuple(map(read, saved)), replace(cells, settings=settings, ranges=ranges)


def _hulls(ranges: Sequence[Mapping[str, tuple[float, float]]]) -> dict[str, tuple[float, float]]:
    """For each setting that has a range in some arm, the least range that holds all of those."""
    hulls: dict[str, tuple[float, float]] = {}
    for name, ends in (pair for of_arm in ranges for pair in of_arm.items()):
        both = *hulls.get(name, ()), *ends
        hulls[name] = min(both), max(both)
    return hulls


def ranges_of(domains: Sequence[Domain]) -> np.ndarray:
    """The lowest and the highest value of each parameter, a row each."""
    return np.array([(domain.starts[0], domain.ends[-1]) for domain in domains])


def _is_safe_in_floats(
    stated: sp.Expr, symbols: Sequence[sp.Symbol], box: np.ndarray, settings: Sequence[Settings]
) -> bool:
    """Whether a formula has no jump that rounding could move, nor a power that needs an integer."""
    core = to_core(stated)
    if not settings or core.has(sp.Piecewise, sp.floor):
        return False
    parameters = {MEAN, *symbols}
    powers = (x for x in core.atoms(sp.Pow) if x.exp.free_symbols and x.has(*parameters))
    low, high = np.vstack([[-np.inf, np.inf], box]).T
    for base in (power.base for power in powers if not power.exp.has(*parameters)):
        with np.errstate(all="ignore"):
            bases = Stack([base] * len(settings), [MEAN, *symbols], settings)
            least, _ = bases.bounds(NUMPY, low, high)
            if not (least >= 0).all():
                return False
    return True

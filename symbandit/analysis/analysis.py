"""What the formulas say before any data."""

from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symbandit.analysis import piecewise
from symbandit.analysis.competition import Competition
from symbandit.analysis.display import Printable, Rows, Sentence
from symbandit.analysis.levels import Counts, Levels
from symbandit.analysis.line_region import LineRegion
from symbandit.analysis.parametric import Parametric
from symbandit.analysis.point import Point
from symbandit.analysis.product import Product
from symbandit.analysis.region import Region
from symbandit.analysis.rivals_region import RivalsRegion
from symbandit.analysis.table_region import TableRegion
from symbandit.calculus.cells import to_set
from symbandit.data.names import Arm
from symbandit.errors import InputError, listing
from symbandit.notes import Note
from symbandit.problem import latex
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem, checked
from symbandit.progress import working


class Analysis(Printable):
    """Where each arm is best and where it is competitive, as `analyze` returns it.

    An arm is competitive at a true θ* if it wins or ties at some θ that the best arm's mean cannot
    tell from θ*. The sets are SymPy sets, and `contains` tests a point. With several parameters, a
    point is a tuple of them in their stated order. Printing the analysis gives a table.

    Attributes:
        problem: The problem that was analysed: one segment's arms, without those that are retired.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._whole = Product(problem)
        first, *others = self._whole.regions
        self.has_map = not others and isinstance(first, LineRegion | TableRegion)

    @working("Analysing")
    def at(self, theta: Any = None, **params: Any) -> Point:
        """Analyse the problem at one true θ*.

        Args:
            theta: A number, a table's label, a list in the parameters' order, or a mapping by name.
            **params: The parameters by name, in place of `theta`.

        Returns:
            The gaps, the competitive arms and the bounds at that θ*.
        """
        if params and theta is not None:
            params["theta"] = theta
        return Point(self._whole, self.problem.point(params or theta))

    @cached_property
    def competition(self) -> Competition:
        """The places of Θ with their best and competitive arms."""
        if not self.has_map:
            raise InputError(
                "This needs one parameter or one table. Ask about one θ* with .at(...)."
            )
        return Competition(self._whole.regions[0])  # type: ignore[arg-type]

    @cached_property
    def levels(self) -> Levels:
        """For several parameters: the levels of each best arm's mean at which others compete."""
        if isinstance(self.problem, Either):
            raise InputError(
                "Rival formulas have no map over Θ. Ask about one θ* with .at(...), or analyse one "
                "of problem.rivals."
            )
        return Levels(self._whole)

    def _sets(self, masks: np.ndarray) -> dict[str, sp.Set]:
        regions = map(self.competition.region, masks.T)
        return dict(zip(self.problem.names, (region.to_set() for region in regions), strict=True))

    @cached_property
    def optimal(self) -> dict[str, sp.Set]:
        """For each arm, the θ at which it is best or ties for best."""
        if self.has_map:
            return self._sets(self.competition.best)
        if isinstance(self.problem, Either):
            arms = range(len(self.problem.names))
            return self.problem.by_name(self._whole.winning(k).to_set() for k in arms)
        return self.problem.by_name(map(self.levels.where, self.levels.optimal))

    @cached_property
    def competitive(self) -> dict[str, sp.Set]:
        """For each arm, the θ* at which it is competitive."""
        if self.has_map:
            return self._sets(self.competition.competitive)
        return self.problem.by_name(map(self.levels.where, self.levels.competitive))

    @cached_property
    def counts(self) -> dict[int, sp.Set]:
        """For each value of C(θ*), the number of competitive arms, the θ* that have it."""
        if not self.has_map:
            return Counts(self.levels)
        counts = self.competition.competitive.sum(axis=1)
        return {int(c): self.competition.region(counts == c).to_set() for c in np.unique(counts)}

    @cached_property
    def bounded(self) -> sp.Set:
        """The θ* at which regret is bounded: no sub-optimal arm is competitive."""
        if not self.has_map:
            return self.levels.where(self.levels.bounded)
        places = self.competition
        return places.region((places.competitive == places.best).all(axis=1)).to_set()

    @property
    def has_formulas(self) -> bool:
        """Whether there is one continuous parameter, as `epsilon` and `lower_bound` need."""
        return self.has_map and isinstance(self._whole.regions[0], LineRegion)

    @property
    def _line(self) -> LineRegion:
        if not (self.has_map and isinstance(line := self._whole.regions[0], LineRegion)):
            raise InputError(
                "Formulas in θ* need one continuous parameter. Ask about one θ* with .at(...)."
            )
        return line

    @cached_property
    def _epsilons(self) -> list[piecewise.Pieces]:
        return [piecewise.epsilon(self._line, k) for k in range(len(self.problem.names))]

    @cached_property
    def _constant(self) -> piecewise.Pieces:
        unit = 1 if self.problem.noise.is_open else None
        return Parametric(self.problem, self._line.atlas, unit).pieces()

    @cached_property
    def epsilon(self) -> dict[str, sp.Expr]:
        """For each arm, ε_k as a piecewise formula in θ*. It needs one continuous parameter."""
        symbol = self.problem.given_symbols[0]
        return self.problem.by_name(
            piecewise.as_formula(pieces, symbol) for pieces in self._epsilons
        )

    @cached_property
    def lower_bound(self) -> sp.Expr:
        """The Graves–Lai constant as a piecewise formula in θ*. It needs one continuous parameter.

        The formula has no value on the set `unsolved`. If the problem leaves the noise open, it
        holds the symbol `sigma` or `dispersion`.
        """
        noise = self.problem.noise
        constant = piecewise.as_formula(self._constant, self.problem.given_symbols[0])
        name, power = ("sigma", 2) if noise.family.takes_sigma else ("dispersion", 1)
        unit = sp.Symbol(name + "_noise" * (name in self.problem.params)) ** power
        return unit * constant if noise.is_open else constant

    @cached_property
    def unsolved(self) -> sp.Set:
        """The θ* for which `lower_bound` or an `epsilon` has no formula; `at` serves there."""
        all_pieces = (piece for pieces in (self._constant, *self._epsilons) for piece in pieces)
        return to_set(cell for cell, formula in all_pieces if formula is None)

    @property
    def exact(self) -> bool:
        """Whether every end point or constant is a closed form, and nothing is undecided."""
        if isinstance(self.problem, Either):
            return all(region.is_exact() for region in self._whole.regions)
        if not self.has_map:
            return self.levels.is_exact
        masks = np.hstack([self.competition.best, self.competition.competitive])
        return all(self.competition.region(mask).is_exact() for mask in masks.T)

    @property
    def notes(self) -> list[Note]:
        """Sentences that say what could not be decided, and where."""
        region_notes = [note for region in self._whole.regions for note in region.notes()]
        if self.has_map or isinstance(self.problem, Either):
            return region_notes
        return region_notes + self.levels.notes()

    def rows(self) -> Rows:
        names = self.problem.names
        if self.has_map:
            rows = [(name, self.optimal[name], self.competitive[name]) for name in names]
            return [("arm", "best on", "competitive on"), *rows]
        if isinstance(self.problem, Either):
            answers = (_answer(self._whole.winning(k)) for k in range(len(names)))
            return [("arm", "can be best"), *zip(names, answers, strict=True)]
        table: list[tuple[Any, ...]] = [("best arm", "with a mean in", "C", "also competitive")]
        for j in self.levels.winners:
            for means, arms in self.levels.steps(j):
                others = [names[k] for k in arms if k != j]
                shown = "all" if len(others) > 3 and len(arms) == len(names) else listing(others, 8)
                table.append((names[j], to_set(means.cells()), len(arms), shown))
        return table

    def remarks(self) -> list[str]:
        if isinstance(self.problem, Either):
            return ["For the competitive arms, name a θ* with .at(...) or --truth.", *self.notes]
        if not self.has_map:
            never = [
                name for k, name in enumerate(self.problem.names) if k not in self.levels.winners
            ]
            lines = [f"Never best: {listing(never)}."] * bool(never)
            where = "where C = 1" if 1 in self.counts else "nowhere, ties apart"
            return [*lines, f"Regret is bounded {where}.", *self.notes]
        lines = [Sentence("C(θ*) = {} on {}", *pair) for pair in self.counts.items()]
        is_nowhere = self.bounded is sp.EmptySet
        lines.append(
            "Regret is bounded nowhere."
            if is_nowhere
            else Sentence("Regret is bounded on {}.", self.bounded)
        )
        if self.competition.competitive.all() and not self.competition.best.all():
            lines.append("Every arm is competitive everywhere: the formulas bound no arm's pulls.")
        return lines + self.notes

    def formulas(self) -> dict[str, sp.Basic]:
        """The formulas in θ*, each under the words that introduce it."""
        by_title = {f"ε of {name}": formula for name, formula in self.epsilon.items()}
        by_title["The Graves–Lai constant"] = self.lower_bound
        if self.unsolved is not sp.EmptySet:
            by_title["No formula was found on"] = self.unsolved
        return by_title

    def paragraphs(self) -> list[str]:
        formulas = self.formulas().items() if self.has_formulas else ()
        displays = (
            f"{latex.text(words)}:\n\\[ {latex.math(formula)} \\]" for words, formula in formulas
        )
        return [*super().paragraphs(), *displays]


def _answer(winning: Region) -> str:
    if winning.is_empty():
        return "no"
    return f"under {listing(winning.left())}" if isinstance(winning, RivalsRegion) else "yes"


@working("Analysing")
def analyze(problem: Problem, segment: Arm | None = None) -> Analysis:
    """Say exactly where each arm is best, where it is competitive, and where regret is bounded.

    Args:
        problem: The problem. Its retired arms are left out.
        segment: The segment to analyse, if the problem has segments.

    Returns:
        An `Analysis`. Ask it about one true θ* with `at`.

    Examples:
        >>> analysis = sb.analyze(sb.load("three-arm"))
        >>> analysis.optimal["arm3"], analysis.at(1.5).competitive
        (Interval(1, 5/2), ('arm2', 'arm3'))
    """
    return Analysis(checked(problem).only(problem.cells.available(None, segment)))

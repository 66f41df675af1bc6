"""Where each arm is competitive, for any number of parameters.

Arm k is competitive on ∪_j [Opt_j ∩ {μ_j ∈ closure of μ_j(Opt_k)}]. Each image μ_j(Opt_k) is a set
of numbers, so the best arm and the level of its mean settle which arms are competitive.
"""

from functools import cached_property

import numpy as np
import sympy as sp

from symbandit.analysis.box_region import BoxRegion
from symbandit.analysis.product import Product
from symbandit.calculus.cells import Cell, Stretch, merged, stretches
from symbandit.notes import Kind, Note
from symbandit.problem.conditions import ParameterSet, exactly, joined


class Counts(dict[int, sp.Set]):
    """The sets of θ* by number of competitive arms. Counts that need a tie are made on demand."""

    def __init__(self, levels: "Levels") -> None:
        self._levels = levels
        counts = {len(arms) for j in levels.winners for _, arms in levels.steps(j)}
        super().__init__({count: self.__missing__(count) for count in sorted(counts)})

    def __missing__(self, count: int) -> sp.Set:
        return self._levels.where(sp.Basic.__new__(exactly, sp.S(count), *self._levels.competitive))


class Levels:
    """Where each arm is best and where it is competitive, as SymPy conditions by arm number.

    Attributes:
        winners: The arms that may be best somewhere.
    """

    def __init__(self, whole: Product) -> None:
        self._whole, self._problem = whole, whole.problem
        self._winning = [whole.winning(k) for k in range(len(whole.problem.names))]
        self.winners = [k for k, region in enumerate(self._winning) if not region.is_empty()]
        self._excess = 0.0

    @cached_property
    def images(self) -> dict[tuple[int, int], list[Stretch]]:
        """For winners j and k, the closure of μ_j(Opt_k); or, if it is enclosed, a little more."""
        by_pair = {}
        for k in self.winners:
            regions = {
                g: self._whole.where_wins(k, self._winning[k], g)
                for g in {self._whole.homes[j][0] for j in self.winners}
            }
            for j in self.winners:
                home, arm_in_part = self._whole.homes[j]
                by_pair[j, k] = merged(map(Stretch.closure, regions[home].values(arm_in_part)))
                if isinstance(region := regions[home], BoxRegion):
                    self._excess = max(self._excess, region.images[arm_in_part].excess)
        return by_pair

    @property
    def is_exact(self) -> bool:
        """Whether all the constants are closed forms."""
        ends = (
            end for image in self.images.values() for part in image for end in (part.low, part.high)
        )
        return all(end.exact for end in ends) and all(x.is_exact() for x in self._whole.regions)

    def notes(self) -> list[Note]:
        """Notes on what is undecided, and on how far enclosed constants may be from the truth."""
        notes = [note for k in self.winners for note in self._winning[k].notes()]
        if self.images and self._excess:
            within = f", to within {self._excess:.1g}" if self._excess < np.inf else ""
            notes.append(
                Note(
                    Kind.RESOLUTION,
                    f"The levels are enclosed by interval bounds{within}. An arm "
                    "that may be competitive is taken to be so.",
                )
            )
        return [*dict.fromkeys(notes)]

    def where(self, condition: sp.Basic) -> sp.Set:
        """The set of the θ in Θ at which a condition holds."""
        return ParameterSet(self._problem.symbols, condition, self._problem.domain)

    @cached_property
    def optimal(self) -> list[sp.Basic]:
        """For each arm, the condition under which it is best or ties."""
        payoffs = self._problem.payoffs
        return [
            joined(
                sp.And,
                [
                    sp.Ge(payoff, payoffs[j], evaluate=False)
                    for j in self.winners
                    if payoffs[j] != payoff
                ],
            )
            if k in self.winners
            else sp.false
            for k, payoff in enumerate(payoffs)
        ]

    def _reaches(self, j: int, k: int) -> sp.Basic:
        """Where j is best and k can match it. An end that μ_j cannot pass there is left out."""
        mean, levels_when_best, tests = self._problem.means[j], self.images[j, j], []
        for low, high, *_ in self.images[j, k] if levels_when_best else ():
            if any(not (high < x.low or x.high < low) for x in levels_when_best):
                ends = [sp.Ge(mean, low.expr, evaluate=False)] * (levels_when_best[0].low < low)
                ends += [sp.Le(mean, high.expr, evaluate=False)] * (
                    high < levels_when_best[-1].high
                )
                tests.append(joined(sp.And, ends))
        return joined(sp.And, [self.optimal[j], joined(sp.Or, tests)])

    @cached_property
    def competitive(self) -> list[sp.Basic]:
        """For each arm, the condition under which it is competitive."""
        conditions = []
        for k, is_best in enumerate(self.optimal):
            cases = [self._reaches(j, k) for j in self.winners if j != k and k in self.winners]
            is_everywhere = {is_best, *cases} >= {self.optimal[j] for j in self.winners}
            conditions.append(sp.true if is_everywhere else joined(sp.Or, [is_best, *cases]))
        return conditions

    @property
    def bounded(self) -> sp.Basic:
        """The condition under which only the best arms are competitive."""
        pairs = zip(self.optimal, self.competitive, strict=True)
        others = (
            (a, sp.Not(b) if b.is_Atom else sp.Basic.__new__(sp.Not, b)) for a, b in pairs if a != b
        )
        return joined(sp.And, [joined(sp.Or, pair) for pair in others])

    def steps(self, j: int) -> list[tuple[Stretch, tuple[int, ...]]]:
        """The levels of a winner's mean where it is best, with the competitive arms there."""
        levels = (stretch for k in self.winners for stretch in self.images[j, k])
        cuts = [end for stretch in levels for end in (stretch.low, stretch.high)]
        cells = [cell for stretch in self.images[j, j] for cell in stretch.cells()]
        cells = [x for cell in cells for x in cell.cut(cuts)]
        by_arms: dict[tuple[int, ...], list[Cell]] = {}
        for cell in cells:
            x = cell.sample()
            arms = tuple(
                k for k in self.winners if any(stretch.touches(x) for stretch in self.images[j, k])
            )
            by_arms.setdefault(arms, []).append(cell)
        steps = [(stretch, arms) for arms, where in by_arms.items() for stretch in stretches(where)]
        return sorted(steps, key=lambda step: (float(step[0].low), not step[0].has_low))

    def count_range(
        self, j: int, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arms that surely and perhaps compete while winner j's mean is in those bounds."""
        surely, perhaps = np.zeros((2, len(self._winning), len(low)), bool)
        for k in self.winners:
            for a, b in (
                (float(stretch.low), float(stretch.high)) for stretch in self.images[j, k]
            ):
                surely[k] |= (a <= low) & (high <= b)
                perhaps[k] |= (a <= high) & (low <= b)
        surely[j] = perhaps[j] = True
        return surely, perhaps

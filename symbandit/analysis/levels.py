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
    """The keys are the counts where one arm is best. Those of ties are made on demand."""

    def __init__(self, levels: "Levels") -> None:
        self._levels = levels
        found = {len(arms) for j in levels.winners for _, arms in levels.steps(j)}
        super().__init__({count: self.__missing__(count) for count in sorted(found)})

    def __missing__(self, count: int) -> sp.Set:
        return self._levels.where(sp.Basic.__new__(exactly, sp.S(count), *self._levels.competitive))


class Levels:
    """The conditions are SymPy's, by the arms' numbers.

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
        found = {}
        for k in self.winners:
            regions = {
                g: self._whole.where_wins(k, self._winning[k], g)
                for g in {self._whole.homes[j][0] for j in self.winners}
            }
            for j in self.winners:
                home, own = self._whole.homes[j]
                found[j, k] = merged(map(Stretch.closure, regions[home].values(own)))
                if isinstance(region := regions[home], BoxRegion):
                    self._excess = max(self._excess, region.images[own].excess)
        return found

    @property
    def is_exact(self) -> bool:
        """Whether all the constants are closed forms."""
        ends = (end for image in self.images.values() for own in image for end in own[:2])
        return all(end.exact for end in ends) and all(x.is_exact() for x in self._whole.regions)

    def notes(self) -> list[Note]:
        """How far enclosed constants may lie outside the true ones."""
        found = [note for k in self.winners for note in self._winning[k].notes()]
        if self.images and self._excess:
            within = f", to within {self._excess:.1g}" if self._excess < np.inf else ""
            found.append(
                Note(
                    Kind.RESOLUTION,
                    f"The levels are enclosed by interval bounds{within}. An arm "
                    "that may be competitive is taken to be so.",
                )
            )
        return [*dict.fromkeys(found)]

    def where(self, condition: sp.Basic) -> sp.Set:
        """The set of the θ in Θ at which a condition holds."""
        return ParameterSet(self._problem.symbols, condition, self._problem.domain)

    @cached_property
    def optimal(self) -> list[sp.Basic]:
        """Where each arm is best or ties."""
        payoffs = self._problem.payoffs
        return [
            joined(
                sp.And,
                [sp.Ge(own, payoffs[j], evaluate=False) for j in self.winners if payoffs[j] != own],
            )
            if k in self.winners
            else sp.false
            for k, own in enumerate(payoffs)
        ]

    def _reaches(self, j: int, k: int) -> sp.Basic:
        """Where j is best and k can match it. An end that μ_j cannot pass there is left out."""
        mean, own, tests = self._problem.means[j], self.images[j, j], []
        for low, high, *_ in self.images[j, k] if own else ():
            if any(not (high < x.low or x.high < low) for x in own):
                ends = [sp.Ge(mean, low.expr, evaluate=False)] * (own[0].low < low)
                ends += [sp.Le(mean, high.expr, evaluate=False)] * (high < own[-1].high)
                tests.append(joined(sp.And, ends))
        return joined(sp.And, [self.optimal[j], joined(sp.Or, tests)])

    @cached_property
    def competitive(self) -> list[sp.Basic]:
        """Where each arm is competitive."""
        found = []
        for k, own in enumerate(self.optimal):
            cases = [self._reaches(j, k) for j in self.winners if j != k and k in self.winners]
            is_everywhere = {own, *cases} >= {self.optimal[j] for j in self.winners}
            found.append(sp.true if is_everywhere else joined(sp.Or, [own, *cases]))
        return found

    @property
    def bounded(self) -> sp.Basic:
        """Where only the best arms are competitive."""
        pairs = zip(self.optimal, self.competitive, strict=True)
        others = (
            (a, sp.Not(b) if b.is_Atom else sp.Basic.__new__(sp.Not, b)) for a, b in pairs if a != b
        )
        return joined(sp.And, [joined(sp.Or, pair) for pair in others])

    def steps(self, j: int) -> list[tuple[Stretch, tuple[int, ...]]]:
        """The levels of a winner's mean where it is best, with the competitive arms there."""
        cuts = [end for k in self.winners for own in self.images[j, k] for end in own[:2]]
        cells = [cell for own in self.images[j, j] for cell in own.cells()]
        cells = [x for cell in cells for x in cell.cut(cuts)]
        by_arms: dict[tuple[int, ...], list[Cell]] = {}
        for cell in cells:
            x = cell.sample()
            arms = tuple(
                k for k in self.winners if any(own.touches(x) for own in self.images[j, k])
            )
            by_arms.setdefault(arms, []).append(cell)
        found = [(own, arms) for arms, where in by_arms.items() for own in stretches(where)]
        return sorted(found, key=lambda step: (float(step[0].low), not step[0].has_low))

    def count_range(
        self, j: int, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arms that surely and perhaps compete while winner j's mean is in those bounds."""
        surely, perhaps = np.zeros((2, len(self._winning), len(low)), bool)
        for k in self.winners:
            for a, b in ((float(own.low), float(own.high)) for own in self.images[j, k]):
                surely[k] |= (a <= low) & (high <= b)
                perhaps[k] |= (a <= high) & (low <= b)
        surely[j] = perhaps[j] = True
        return surely, perhaps

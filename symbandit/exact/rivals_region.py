"""A region of rival formulas: one region of each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import sympy as sp

from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real
from symbandit.exact.region import Distance, Place, Region
from symbandit.problem.parts import Rivals


@dataclass(frozen=True)
class RivalsRegion(Region):
    """As a set, its members are pairs of a rival's name and a value of that rival's θ."""

    part: Rivals
    regions: list[Region]

    def _each(self, change: Callable[[Region], Region]) -> Self:
        return replace(self, regions=[*map(change, self.regions)])

    def within(self, bands: Mapping[int, Stretch]) -> Self:
        return self._each(lambda region: region.within(bands))

    def where_best(self, arm: int) -> Self:
        return self._each(lambda region: region.where_best(arm))

    def with_top(self, values: Stretch) -> Self:
        return self._each(lambda region: region.with_top(values))

    def left(self) -> dict[sp.Basic, Region]:
        """The rivals' regions that may hold a point, by label."""
        pairs = zip(self.part.labels, self.regions, strict=True)
        return {label: region for label, region in pairs if not region.is_empty()}

    def is_empty(self) -> bool:
        return all(region.is_empty() for region in self.regions)

    def tops(self) -> Stretch:
        tops = [region.tops() for region in self.left().values()]
        return Stretch(min(top.low for top in tops), max(top.high for top in tops), True, True)

    def _placed(self, rival: int, place: Place | None) -> Place | None:
        label = self.part.labels[rival]
        return place and place._replace(values=tuple(self.part.filled(rival, label, place.values)))

    def nearest(self, arm: int, level: Real) -> Distance:
        found = [region.nearest(arm, level) for region in self.regions]
        i = min(range(len(found)), key=lambda i: found[i].high)
        return Distance(min(d.low for d in found), found[i].high, self._placed(i, found[i].place))

    def some_place(self) -> Place | None:
        places = (self._placed(i, region.some_place()) for i, region in enumerate(self.regions))
        return next(filter(None, places), None)

    def to_set(self) -> sp.Set:
        sets = [
            sp.ProductSet(sp.FiniteSet(x), region.to_set()) for x, region in self.left().items()
        ]
        return sp.Union(*sets, evaluate=False) if len(sets) > 1 else sp.Union(*sets)

    def is_exact(self) -> bool:
        return all(region.is_exact() for region in self.regions)

    def notes(self) -> list[str]:
        return [note for region in self.regions for note in region.notes()]

"""A region of rival formulas: one region of each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import sympy as sp

from symbandit.analysis.region import Place, Region
from symbandit.analysis.union_region import Union
from symbandit.calculus.cells import Stretch
from symbandit.problem.parts import Rivals


@dataclass(frozen=True)
class RivalsRegion(Union):
    """A region whose points are pairs of a rival's name and a value of that rival's θ."""

    part: Rivals
    regions: list[Region]

    @property
    def members(self) -> list[Region]:
        return self.regions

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

    def _placed(self, rival: int, place: Place | None) -> Place | None:
        label = self.part.labels[rival]
        return place and place._replace(
            values=tuple(self.part.layout.filled(rival, label, place.values))
        )

    def to_set(self) -> sp.Set:
        sets = [
            sp.ProductSet(sp.FiniteSet(x), region.to_set()) for x, region in self.left().items()
        ]
        return sp.Union(*sets, evaluate=False) if len(sets) > 1 else sp.Union(*sets)

"""A subset of Θ that is a product of regions, one for each independent part.

The parts share no parameter. So an arm can be best overall wherever it is best in its own part, and
its utility reaches the lowest top that each other part can have. A top is a part's best utility.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import sympy as sp

from symbandit.analysis.atlas import atlas
from symbandit.analysis.box_region import BoxRegion
from symbandit.analysis.line_region import LineRegion
from symbandit.analysis.linear_region import LinearRegion, PolytopesRegion
from symbandit.analysis.ordered_region import OrderedRegion
from symbandit.analysis.region import INFINITY, MINUS_INFINITY, Region
from symbandit.analysis.rivals_region import RivalsRegion
from symbandit.analysis.table_region import TableRegion
from symbandit.calculus.cells import Stretch
from symbandit.problem.parts import Boxes, Line, Linear, Ordered, Part, Rivals, Table
from symbandit.problem.problem import Problem


def whole(part: Part, available: np.ndarray) -> Region:
    """The region that is the part's whole domain, with the marked arms in the running."""
    if isinstance(part, Line):
        return LineRegion(atlas(part, np.flatnonzero(available).tolist()), part.cells)
    if isinstance(part, Table):
        return TableRegion(part, available, np.ones(len(part.points), bool))
    if isinstance(part, Rivals):
        return RivalsRegion(part, [whole(rival, available) for rival in part.rivals])
    assert isinstance(part, Boxes)
    if isinstance(part, Ordered):
        return OrderedRegion(part, available)
    if isinstance(part, Linear):
        return (PolytopesRegion if part.constraint else LinearRegion)(part, available)
    return BoxRegion(part, available)


class Product:
    """The θ at which the arms' means lie in their bands. Only `available` arms can be best."""

    def __init__(
        self,
        problem: Problem,
        bands: Mapping[int, Stretch] | None = None,
        available: np.ndarray | None = None,
    ) -> None:
        self.problem = problem
        marks = np.ones(len(problem.names), bool) if available is None else available
        masks = [marks[list(part.arms)] for part in problem.parts]
        self._running = [g for g, mask in enumerate(masks) if mask.any()]
        self.regions: list[Region] = []
        for part, mask in zip(problem.parts, masks, strict=True):
            region = whole(part, mask | ~mask.any())
            part_bands = (
                {i: bands[k] for i, k in enumerate(part.arms) if k in bands} if bands else None
            )
            self.regions.append(region.within(part_bands) if part_bands else region)
        self.homes = {
            k: (g, i) for g, part in enumerate(problem.parts) for i, k in enumerate(part.arms)
        }

    @cached_property
    def is_empty(self) -> bool:
        """True only if the set is surely empty."""
        return any(region.is_empty() for region in self.regions)

    @cached_property
    def _tops(self) -> dict[int, Stretch]:
        return {g: self.regions[g].tops() for g in self._running}

    def winning(self, arm: int) -> Region:
        """Where in its own part an available arm is best overall, for some choice in the others.

        It must reach the lowest top of each of them.
        """
        home, arm_in_part = self.homes[arm]
        region = self.regions[home].where_best(arm_in_part)
        if len(self._running) == 1:
            return region
        others = sorted((t for g, t in self._tops.items() if g != home), key=lambda t: t.has_low)
        floor = max(others, key=lambda top: top.low)
        return region.with_top(Stretch(floor.low, INFINITY, floor.has_low, False))

    def where_wins(self, arm: int, winning: Region, g: int) -> Region:
        """Where part g may be while an arm is best overall, from its `winning`, if not empty."""
        if g == self.homes[arm][0]:
            return winning
        return self.regions[g].with_top(winning.tops()._replace(low=MINUS_INFINITY, has_low=False))

    def to_set(self) -> sp.Set:
        """The set, whose points list the parameters in the problem's order."""
        if self.is_empty:
            return sp.EmptySet
        sets = [region.to_set() for region in self.regions]
        parts = self.problem.parts
        if len(sets) == 1:
            return sets[0]
        if all(len(part.params) == 1 for part in parts):
            return sp.ProductSet(*sets)
        tests = [
            sp.Contains(
                sp.Tuple(*part.symbols) if part.symbols[1:] else part.symbols[0], s, evaluate=False
            )
            for part, s in zip(parts, sets, strict=True)
        ]
        everything = sp.ProductSet(*self.problem.params.values())
        return sp.ConditionSet(self.problem.symbols, sp.And(*tests), everything)

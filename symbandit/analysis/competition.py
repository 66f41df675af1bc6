"""Where each arm is competitive, over all of a line or a table.

Arm k is competitive at θ* in Opt_j when μ_j(θ*) lies in the closure of μ_j(Opt_k).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbandit.analysis.line_region import LineRegion
from symbandit.analysis.region import Region
from symbandit.analysis.table_region import TableRegion
from symbandit.calculus.cells import Cell, overlay, stretches
from symbandit.problem.formula import about


class Competition:
    """The domain cut into places, on each of which the best and the competitive arms are fixed.

    Attributes:
        best: Marks the best arms, with a row for each place.
        competitive: Marks the competitive arms in the same way.
    """

    def __init__(self, whole: LineRegion | TableRegion) -> None:
        self._whole = whole
        if isinstance(whole, TableRegion):
            self.best = whole.part.best
            self.competitive = _on_table(whole.part.mean_table, self.best)
            return
        arms = range(len(whole.atlas.part.arms))
        optimal = [whole.where_best(k) for k in arms]
        competitive_cells = _on_line(optimal)
        parts = (part for cells in competitive_cells for part in stretches(cells))
        cuts = [end for part in parts for end in (part.low, part.high)]
        self.cells = [cell for region, _ in whole.atlas.regions for cell in region.cut(cuts)]
        self.best = np.array([self._mask(region.cells) for region in optimal]).T
        self.competitive = np.array([self._mask(cells) for cells in competitive_cells]).T

    def _mask(self, members: Sequence[Cell]) -> list[bool]:
        merged = [cell for part in stretches(members) for cell in part.cells()]
        numbered = [(cell, i) for i, cell in enumerate(self.cells)]
        met = {i for _, i, _ in overlay(numbered, [(cell, None) for cell in merged])}
        return [i in met for i in range(len(self.cells))]

    def region(self, places: np.ndarray) -> Region:
        """The union of the marked places."""
        if isinstance(self._whole, TableRegion):
            return replace(self._whole, rows=places)
        return replace(self._whole, cells=[self.cells[i] for i in np.flatnonzero(places)])


def _on_table(means: np.ndarray, best: np.ndarray) -> np.ndarray:
    competitive = best.copy()
    rows, winners = np.nonzero(best)
    for j in np.unique(winners):
        levels, level_of = np.unique(means[:, j], return_inverse=True)
        wins_at = np.zeros((len(levels), means.shape[1]), bool)
        wins_at[level_of[rows], winners] = True
        competitive[best[:, j]] |= wins_at[level_of[best[:, j]]]
    return competitive


@about("A mean")
def _on_line(optimal: Sequence[LineRegion]) -> list[list[Cell]]:
    competitive_cells = [list(region.cells) for region in optimal]
    for j, home in enumerate(optimal):
        pairs = home.along(home.atlas.part.mean_curves[j].arcs)
        arcs = [arc.on(cell) for cell, arc in pairs]
        for k, competitor in enumerate(optimal):
            for values in competitor.values(j) if arcs and k != j else ():
                competitive_cells[k] += [
                    cell for arc in arcs for cell in arc.preimage(values.closure())
                ]
    return competitive_cells

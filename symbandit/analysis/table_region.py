"""Regions of a finite Θ: masks over the rows of its table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import sympy as sp

from symbandit.analysis.region import NOWHERE, Distance, Place, Region
from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real
from symbandit.problem.parts import Table


def _inside(column: np.ndarray, values: Stretch) -> np.ndarray:
    above = np.greater_equal if values.has_low else np.greater
    below = np.less_equal if values.has_high else np.less
    return np.asarray(above(column, float(values.low)) & below(column, float(values.high)))


@dataclass(frozen=True)
class TableRegion(Region):
    """The rows of a table that the mask `rows` marks."""

    part: Table
    available: np.ndarray
    rows: np.ndarray

    def _tops(self) -> np.ndarray:
        return np.asarray(self.part.payoff_table.max(axis=1, where=self.available, initial=-np.inf))

    def within(self, bands: Mapping[int, Stretch]) -> Self:
        inside = [_inside(self.part.mean_table[:, arm], band) for arm, band in bands.items()]
        return replace(self, rows=np.all([self.rows, *inside], axis=0))

    def where_best(self, arm: int) -> Self:
        if self.available.all():
            return replace(self, rows=self.rows & self.part.best[:, arm])
        return replace(self, rows=self.rows & (self.part.payoff_table[:, arm] == self._tops()))

    def with_top(self, values: Stretch) -> Self:
        return replace(self, rows=self.rows & _inside(self._tops(), values))

    def is_empty(self) -> bool:
        return not self.rows.any()

    def tops(self) -> Stretch:
        rows = np.flatnonzero(self.rows)
        payoffs = np.where(self.available, self.part.payoff_table[rows], -np.inf)
        tops = payoffs.max(axis=1)
        low, high = (
            Real.of(self.part.exact(int(rows[i]), int(payoffs[i].argmax()))[1])
            for i in (tops.argmin(), tops.argmax())
        )
        return Stretch(low, high, True, True)

    def values(self, arm: int) -> list[Stretch]:
        rows = np.flatnonzero(self.rows)
        rows = rows[np.unique(self.part.mean_table[rows, arm], return_index=True)[1]]
        means = (Real.of(self.part.exact(row, arm)[0]) for row in rows.tolist())
        return [Stretch(mean, mean, True, True) for mean in means]

    def nearest(self, arm: int, level: Real) -> Distance:
        if self.is_empty():
            return NOWHERE
        away = np.where(self.rows, abs(self.part.mean_table[:, arm] - float(level)), np.inf)
        row = int(away.argmin())
        distance = (
            level.distance(Real.of(self.part.exact(row, arm)[0])) if away[row] else Real.of(0)
        )
        return Distance(distance, distance, Place(self.part.shown(row)))

    def some_place(self) -> Place | None:
        return None if self.is_empty() else Place(self.part.shown(int(self.rows.argmax())))

    def to_set(self) -> sp.Set:
        return self.part.to_set(self.rows)

    def is_exact(self) -> bool:
        return True

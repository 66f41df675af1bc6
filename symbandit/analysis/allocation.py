"""The cheapest pulls that tell θ* from all its alternatives, by cutting planes.

    minimise  Σ_k cost_k c_k   subject to   Σ_k c_k KL_k(θ*, θ) >= 1 at every alternative θ

The alternatives may be endless, so the linear program starts with none. Each round adds those that
the current c does not tell from θ*, and solves again. Its table has the shape (alternatives, arms).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy as sp
from scipy.linalg import qr
from scipy.optimize import linprog

from symbandit.analysis.alternatives import alternatives
from symbandit.analysis.gaps import Alternative, Gaps
from symbandit.calculus.real import Real

_ROUNDS = 300
_TOLERANCE = 1e-7


def _cheapest(table: np.ndarray) -> np.ndarray:
    """The x >= 0 of least sum with table @ x >= 1.

    HiGHS has absolute tolerances, and so misses a row that is far cheaper to meet than the dearest.
    What it has missed is met by a further program in its own units.
    """
    amounts, sizes = np.zeros(table.shape[1]), table.max(axis=1)
    for _ in table:
        shortfalls = 1 - table @ amounts
        if not (is_open := shortfalls > _TOLERANCE / 10).any():
            break
        needs = (shortfalls / sizes)[is_open]
        rows, options = (table / sizes[:, None])[is_open], {"primal_feasibility_tolerance": 1e-10}
        solution = linprog(np.ones(len(amounts)), -rows, -needs / needs.max(), options=options)
        amounts += np.maximum(solution.x, 0) * needs.max()
    return amounts


class Allocation:
    """The pulls c_k of least cost that rule out every alternative θ.

    Arms that cost nothing take no part. `floats` are the c_k, infinite if none suffice.
    """

    def __init__(self, at_truth: Gaps, costs: Sequence[Real], *, confusing: bool) -> None:
        self._at_truth, self._costs = at_truth, costs
        prices = np.array(costs, float)
        is_used = prices > 0
        search = alternatives(at_truth, confusing=confusing)
        self._cuts: list[Alternative] = []
        self.floats = np.zeros(len(costs))
        for _ in range(_ROUNDS):
            new = [a for a in search(self.floats) if a.divergences @ self.floats < 1 - _TOLERANCE]
            if not new:
                break
            self._cuts += new
            table = np.array([cut.divergences for cut in self._cuts])[:, is_used] / prices[is_used]
            if table.max(axis=1).min() <= 1e-30 * prices[is_used].min() / prices.max():
                self.floats[is_used] = np.inf
                break
            before, self.floats = self.floats, np.zeros(len(costs))
            self.floats[is_used] = _cheapest(table) / prices[is_used]
            if (before == self.floats).all():
                break

    @cached_property
    def rates(self) -> list[sp.Expr]:
        """The c_k as SymPy numbers; exact where the constraints that bind are at exact points."""
        rates = [sp.Float(c, 7) if c else sp.S.Zero for c in self.floats]
        arms = np.flatnonzero(self.floats > 1e-9 * self.floats.max()).tolist()
        if not 0 < len(arms) <= 12:
            return rates
        binding = [
            (cut.divergences[arms], cut.exact_mean)
            for cut in self._cuts
            if cut.exact_mean and abs(cut.divergences @ self.floats - 1) < 1e-8
        ]
        exact_means = [exact_mean for _, exact_mean in binding]
        table = np.array([row for row, _ in binding])
        if len(binding) < len(arms) or np.linalg.matrix_rank(table) < len(arms):
            return rates
        _, _, pivots = qr(table.T, pivoting=True)
        chosen = pivots[: len(arms)]
        matrix = sp.Matrix(
            [[self._at_truth.divergence(k, exact_means[i](k)) for k in arms] for i in chosen]
        )
        if matrix.has(sp.oo) or (len(arms) > 3 and not all(x.is_Rational for x in matrix)):
            return rates
        exact = dict(zip(arms, matrix.LUsolve(sp.ones(len(arms), 1)), strict=True))
        return [exact.get(k, sp.S.Zero) for k in range(len(rates))]

    @property
    def total(self) -> sp.Expr:
        """The least cost."""
        return sp.Add(
            *(cost.expr * rate for cost, rate in zip(self._costs, self.rates, strict=True))
        )

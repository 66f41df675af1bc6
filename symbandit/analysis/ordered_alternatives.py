"""The alternatives to θ* where the means are bounded by their differences.

In each piece of the constraints, μ_j <= μ_i + reach[i, j]. A case is a piece together with a
challenger that can win in it. The moved means and their KL have the shape (cases, arms). A case
whose moved means are no alternative is solved as a convex program, by SLSQP.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import sympy as sp
from scipy.optimize import LinearConstraint, minimize

from symbandit.analysis.gaps import Alternative, Gaps
from symbandit.problem.parts import Linear

_MOST_SEARCHES = 4


class InOrder:
    """In each piece, an arm that reaches the best mean forces every other mean into an interval.

    Moving each mean just into its interval is the cheapest alternative, whatever the pulls, if the
    moved means meet the constraints. If not, it still bounds the cost, and so spares most searches.
    """

    @staticmethod
    def serves(part: Linear) -> bool:
        """Whether each arm's utility rises with its own mean and no other, as this search needs."""
        signs = np.sign(part.ranking.slopes)
        return part.differences is not None and np.array_equal(signs, part.form.slopes)

    def __init__(self, at_truth: Gaps, part: Linear, confusing: bool) -> None:
        assert part.differences is not None
        self._at_truth, self._form, self._confusing = at_truth, part.differences, confusing
        form, best, means = part.differences, at_truth.best, at_truth.floats
        self._slopes, self._offsets = slopes, offsets = (
            part.ranking.slopes.sum(1),
            part.ranking.offsets,
        )
        self._top, is_plain = means[best[0]], part.is_plain
        self._cases: list[tuple[int, int]] = []
        moved, is_met = [], []
        for piece, reach in enumerate(form.reach):
            low, high = form.low.copy(), form.high.copy()
            if confusing:
                low[best] = high[best] = means[best]
            low, high = (low - reach).max(1), (high[:, None] + reach).min(0)
            needed = ((slopes * low + offsets)[best].max() - offsets) / slopes
            can_win = (high > needed + form.hair) & ~np.isin(np.arange(len(means)), best)
            can_win &= (reach[best] > form.hair).all(0) | (not is_plain)
            for arm in np.flatnonzero(can_win & (low <= high + form.hair).all()).tolist():
                moved_means = np.clip(
                    means,
                    np.maximum(low, needed[arm] - reach[:, arm]) if confusing else means,
                    high if confusing else means,
                )
                self._cases.append((piece, arm))
                moved.append(moved_means)
                is_met.append(
                    confusing
                    and (moved_means - moved_means[:, None] <= reach + 10 * form.hair).all()
                )
        self._moved, self._is_met = np.reshape(moved, (-1, len(means))), np.array(is_met, bool)
        self._table, self._is_allowed = (
            at_truth.divergences(self._moved),
            at_truth.allows(self._moved),
        )

    def _exact(self, case: int, arm: int) -> sp.Expr:
        at_truth, moved = self._at_truth, self._moved[case, arm]
        if abs(moved - at_truth.floats[arm]) <= 2 * self._form.hair:
            return at_truth.means[arm].expr
        step = self._form.exact(moved - self._top)
        return sp.Float(moved) if step is None else at_truth.means[at_truth.best[0]].expr + step

    def __call__(self, pulls: np.ndarray) -> Iterator[Alternative]:
        costs = self._table @ pulls
        cases = [
            i
            for i in np.argsort(costs + 1e-12 * self._table.sum(1))
            if costs[i] < 1 - 1e-7 and self._is_allowed[i]
        ]
        if known := [i for i in cases if self._is_met[i]]:
            yield from (Alternative(self._table[i], partial(self._exact, i)) for i in known)
            return
        violations = 0
        for i in cases:
            divergences = self._searched(pulls, *self._cases[int(i)])
            violations += divergences @ pulls < 1 - 1e-7
            yield Alternative(divergences)
            if violations >= _MOST_SEARCHES:
                return

    def _searched(self, pulls: np.ndarray, piece: int, arm: int) -> np.ndarray:
        """The convex program of one case. A case that fails is left out, which lowers a bound."""
        at_truth, form = self._at_truth, self._form
        best, reach, eye = at_truth.best, form.reach[piece], np.eye(len(pulls))
        i, j = form.links[piece]
        walls = LinearConstraint(
            np.vstack([eye[j] - eye[i], (eye[best] - eye[arm]) * self._slopes]),
            ub=np.r_[reach[i, j], self._offsets[arm] - self._offsets[best]],
        )
        ends = np.array([form.low, form.high]) + np.array([[1e-9], [-1e-9]]) * form.size
        ends[:, best] = at_truth.floats[best] if self._confusing else ends[:, best]
        weights = pulls / (pulls.max() or 1) + 1e-9

        def cost(means: np.ndarray) -> tuple[float, np.ndarray]:
            slopes = (means - at_truth.floats) * at_truth.information(means - at_truth.floats)
            return at_truth.divergences(means) @ weights, slopes * weights

        start, options = np.clip(at_truth.floats, *ends), {"ftol": 1e-14, "maxiter": 200}
        means = minimize(
            cost, start, jac=True, method="SLSQP", bounds=ends.T, constraints=walls, options=options
        ).x
        is_met = (walls.A @ means <= walls.ub + 1e-8 * form.size).all()
        return at_truth.divergences(means) if is_met else np.full(len(pulls), 1e100)

"""How far each parameter moves each cell's mean, from which `even.py` makes its prior.

    E |∂μ/∂θ_j| / √V(μ),   at each knot of θ_j's range

The table has a row for each pair of a parameter and a cell that depends on it. Parameters that
never meet in a cell, such as those of different segments, are of one colour and are varied at once.
"""

import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.forms import Numeric
from symbandit.calculus.arrays import NUMPY, Backend
from symbandit.inference.even import INNER_KNOTS, Densities, heights_of
from symbandit.inference.prior import prior_of
from symbandit.inference.values import values_of
from symbandit.problem.domain import Ranges
from symbandit.problem.parts import Part, Table
from symbandit.problem.problem import Problem

_OTHERS = 16
"""So many points stand for the other parameters."""

_MOST_COLOURS = 12
"""A part with more parameters in one formula keeps its uniform priors."""

_STEP = 1e-3
"""A slope is taken over this share of the way from a knot to the nearer end of the range."""


def _colours(uses: np.ndarray) -> np.ndarray:
    """A number for each parameter, which differs between any two that some cell uses together."""
    meets, colours = uses.T.astype(float) @ uses > 0, np.full(uses.shape[1], -1)
    for param, neighbours in enumerate(meets):
        colours[param] = min({*range(len(colours))} - {*colours[neighbours].tolist()})
    return colours


def _rows(
    problem: Problem, part: Part, is_open: np.ndarray, low: np.ndarray, width: np.ndarray
) -> list[tuple[int, int, np.ndarray]]:
    """One part's parameter, cell and slopes, for each pair in which the parameter `is_open`."""
    uses = np.array([[s in x for s in part.symbols] for x in (m.free_symbols for m in part.means)])
    colours, params = _colours(uses), np.array(part.params)
    if colours.max() >= _MOST_COLOURS:
        return []
    strata = [np.random.default_rng(colour).permutation(_OTHERS) for colour in colours]
    others = prior_of(problem, part.params, stand_ins=True).at((np.array(strata) + 0.5) / _OTHERS)
    steps, rows = _STEP * np.minimum(INNER_KNOTS, 1 - INNER_KNOTS), []
    for colour in np.unique(colours[is_open[params]]):
        is_varied = (colours == colour) & is_open[params]

        def means_at(shares: np.ndarray, is_varied: np.ndarray = is_varied) -> Array:
            varied = (low[params, None] + width[params, None] * shares)[..., None]
            theta = np.where(is_varied[:, None, None], varied, others[:, None])
            return values_of(part)(theta, NUMPY)[0]

        means = means_at(INNER_KNOTS)
        noise = np.sqrt(part.family.variance(NUMPY, part.family.inside(NUMPY, means)))
        changes = np.nan_to_num(abs(means_at(INNER_KNOTS + steps) - means) / noise).clip(0, 1e150)
        slopes = changes.mean(2) / steps
        rows += [(params[j], part.arms[k], slopes[k]) for k, j in np.argwhere(uses & is_varied)]
    return rows


class Movement(Numeric):
    """The table, for the parameters that have one bounded range and no prior or constraint."""

    numeric = "_params", "_cells", "_slopes", "_low", "_width"

    def __init__(self, problem: Problem) -> None:
        stated = {i for key in problem.priors for i in key}
        is_open = np.array(
            [
                i not in stated
                and isinstance(x, Ranges)
                and len(x.starts) == 1
                and 0 < x.ends[0] - x.starts[0] < np.inf
                for i, x in enumerate(problem.domains)
            ]
        )
        self._low = np.where(is_open, [x.starts[0] for x in problem.domains], 0)
        self._width = np.where(is_open, [x.ends[0] for x in problem.domains], 1) - self._low
        rows = []
        for part in problem.separate_models:
            if is_open[[*part.params]].any() and not (part.constraint or isinstance(part, Table)):
                with np.errstate(all="ignore"):
                    rows += _rows(problem, part, is_open, self._low, self._width)
        uneven = {param for param, _, slopes in rows if np.ptp(slopes) > 0.01 * slopes.max()}
        rows = [row for row in rows if row[0] in uneven]
        self.is_even = np.isin(np.arange(len(is_open)), [*uneven])
        self._params, self._cells, self._slopes = (np.array([x[i] for x in rows]) for i in range(3))

    @classmethod
    def of(cls, problem: Problem) -> "Movement | None":
        """The table; None if every parameter keeps its prior."""
        movement = cls(problem)
        return movement if movement.is_even.any() else None

    def densities(self, backend: Backend, is_counted: Array) -> Densities:
        """The priors that are even in the means of the cells that are counted.

        A parameter that no such cell uses is even in the means of those that do use it.
        """
        xp = backend[0]
        is_of_param = self._params == np.arange(len(self.is_even))[:, None]
        counted = is_of_param & is_counted[self._cells]
        weights = xp.where(counted.any(1, keepdims=True), counted, is_of_param)
        heights = heights_of(xp, weights.astype(float) @ self._slopes)
        return Densities(self.is_even, self._low, self._width, heights)

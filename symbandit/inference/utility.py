"""The utility as a function of each arm's mean, for policies that know nothing of θ.

Each utility is cut into monotone arcs, so its extremes on an interval lie at the interval's ends or
at the arcs' ends within it. Those marks, and the utilities there, are arrays of marks by arms.
"""

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit._jax.forms import Numeric
from symbandit.calculus.arrays import Backend
from symbandit.calculus.core import X
from symbandit.calculus.curve import Curve
from symbandit.calculus.stack import Stack
from symbandit.errors import InputError
from symbandit.problem.formula import MEAN, about
from symbandit.problem.problem import Problem


def check_by_arm(name: str, values: Array | None, arms: int) -> None:
    """Refuse an array that does not have one entry for each arm on its first axis."""
    if values is not None and np.shape(values)[:1] != (arms,):
        raise InputError(
            f"{name} has the shape {np.shape(values)}, and the problem {arms} arms. "
            "Give one entry for each arm."
        )


def utilities_of(problem: Problem) -> Stack:
    """Each arm's utility as a formula in its mean and then the parameters."""
    _, utilities, settings = zip(*problem.templates, strict=True)
    return Stack(utilities, [MEAN, *problem.symbols], settings)


class Utility(Numeric):
    """Each arm's utility as a function of its mean.

    A mean at which the utility has no value counts as the nearest one at which it has.
    """

    numeric = "_marks", "_values", "_formulas"

    def __init__(self, problem: Problem) -> None:
        if problem.utility_needs_theta:
            raise InputError(
                "The utility names a parameter, so an arm's mean alone does not say how good it "
                'is. Use a policy that works with θ: "ids", "ts-theta" or "ucb-s".'
            )
        self.is_plain = problem.is_plain
        self._marks: np.ndarray = np.zeros(0)
        self._values: np.ndarray = np.zeros(0)
        self._formulas = None if self.is_plain else utilities_of(problem)
        if self.is_plain:
            return
        marks = []
        for name, utility in zip(problem.names, problem.utilities, strict=True):
            with about(f'the utility of arm "{name}"', "mean"):
                arcs = Curve(utility.xreplace({MEAN: X}), problem.mean_range, partial=True).arcs
            ends_and_values = (zip(arc.cell, arc.limits, strict=True) for arc in arcs)
            marks.append([(float(x), float(y)) for pairs in ends_and_values for x, y in pairs])
        most = max(map(len, marks))
        self._marks, self._values = np.array([m + m[-1:] * (most - len(m)) for m in marks]).T

    @property
    def has_target(self) -> bool:
        """Whether every arm's utility peaks at a mean that is neither the least nor the most."""
        if self.is_plain:
            return False
        return bool((self._values.max(0) > self._values[[0, -1]].max(0)).all())

    @property
    def peaks(self) -> np.ndarray:
        """By arm, the mean at which its utility is highest."""
        return np.take_along_axis(self._marks, self._values.argmax(0)[None], 0)[0]

    @property
    def target(self) -> float | None:
        """The mean at which the utility peaks, if it has a target that all arms share."""
        return float(self.peaks[0]) if self.has_target and np.ptp(self.peaks) == 0 else None

    def __call__(self, means: Array, backend: Backend = JAX) -> Array:
        """The utility of each arm's mean. Any further axes of the means come after the arms'."""
        if self._formulas is None:
            return means
        check_by_arm("means", means, self._marks.shape[1])
        xp, further = backend[0], [1] * (np.ndim(means) - 1)
        low, high = (self._marks[end].reshape(-1, *further) for end in (0, -1))
        utilities = self._formulas.rowwise(backend, xp.clip(means, low, high))
        return xp.where(xp.isnan(utilities), -xp.inf, utilities)

    def extremes(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The lowest and the highest utility of a mean between `low` and `high`."""
        if self.is_plain:
            return low, high
        is_inside = (low <= self._marks) & (self._marks <= high)
        at_low = jnp.where(jnp.isfinite(low), self(low), self._values[0])
        at_high = jnp.where(jnp.isfinite(high), self(high), self._values[-1])
        values = jnp.concatenate(
            [jnp.where(is_inside, self._values, at_low), jnp.stack([at_low, at_high])]
        )
        return values.min(0), values.max(0)

"""The problem as a policy sees it: the paper's K-armed problem, with its confidence sets."""

from collections.abc import Sequence
from functools import cached_property

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.programs import cached, memory_of
from symbandit.calculus.stack import joined, take
from symbandit.errors import InputError
from symbandit.inference.model import Model, model_of
from symbandit.inference.utility import Utility, check_by_arm
from symbandit.inference.values import derived_at
from symbandit.problem.parts import Boxes, Line, Linear, Ordered, Part, Rivals, Table
from symbandit.problem.problem import Problem, checked
from symbandit.sets.boxes import LoweredBoxes
from symbandit.sets.line import LoweredLine
from symbandit.sets.linear import LoweredLinear
from symbandit.sets.ordered import LoweredOrdered
from symbandit.sets.rivals import LoweredRivals
from symbandit.sets.table import LoweredTable
from symbandit.sets.utility_bounds import Lowered, UtilityBounds


def _lower(part: Part) -> Lowered:
    if isinstance(part, Line):
        return LoweredLine(part)
    if isinstance(part, Table):
        return LoweredTable(part)
    if isinstance(part, Rivals):
        return LoweredRivals([*map(_lower, part.rivals)])
    if isinstance(part, Ordered):
        return LoweredOrdered(part)
    assert isinstance(part, Boxes)
    return LoweredLinear(part) if isinstance(part, Linear) else LoweredBoxes(part)


class Engine:
    """Answers questions about a problem for one run, on arrays with one entry for each arm.

    Code that takes an engine is compiled for that very problem, with all its numbers put in.

    Attributes:
        problem: The problem.
        names: The arms' names.
        n_arms: Their number.
        family: The reward family.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.names, self.n_arms = problem, problem.names, len(problem.names)
        self.family, self.fingerprint = problem.noise.family, problem.fingerprint
        self.memory = memory_of(problem)
        self.arms = [np.array(part.arms) for part in problem.parts]

    @cached_property
    def model(self) -> Model:
        """The formulas and the noise."""
        return model_of(self.problem)

    @property
    def sigma(self) -> np.ndarray:
        """Each arm's σ, if it is stated; 1/2 for Bernoulli rewards."""
        return self.problem.sigma

    @property
    def utility(self) -> Utility:
        """The utility of each arm's mean: call it, or ask for its `extremes(low, high)`."""
        return self.model.utility

    @cached_property
    def parts(self) -> list[Lowered]:
        """The independent parts, each in the form that answers questions about bands."""
        return [_lower(part) for part in self.problem.parts]

    def by_arm(self, by_part: Sequence[Array]) -> Array:
        """The parts' arrays as one, in the order of the arms."""
        return joined(jnp, by_part, self.arms)

    def _points(self, theta: Array) -> Array:
        theta, size = jnp.atleast_1d(jnp.asarray(theta, float)), len(self.problem.symbols)
        theta = theta[None] if size == 1 and theta.ndim == 1 and len(theta) != 1 else theta
        if len(theta) != size:
            raise InputError(
                f"θ has {len(theta)} entries on its first axis, and the problem {size} parameters. "
                "Give one entry for each parameter; many values of θ go on a second axis."
            )
        return theta

    def values(self, theta: Array) -> tuple[Array, Array]:
        """Each arm's mean and utility at θ, which has the parameters on its first axis.

        With one parameter, a list of several numbers is so many values of θ.
        """
        return self.model.values(self._points(theta))

    def derived(self, theta: Array) -> dict[str, Array]:
        """Each derived quantity at θ, which has the parameters on its first axis."""
        return derived_at(self.problem, self._points(theta))

    def _bounds(
        self, low: Array, high: Array, available: Array | None = None
    ) -> list[UtilityBounds]:
        for name, values in (("low", low), ("high", high), ("available", available)):
            check_by_arm(name, values, self.n_arms)
        return [
            part.bounds(
                take(low, arms),
                take(high, arms),
                None if available is None else take(available, arms),
            )
            for part, arms in zip(self.parts, self.arms, strict=True)
        ]

    def possible(self, low: Array, high: Array, available: Array | None = None) -> Array:
        """The arms that are best at some θ whose means all lie between `low` and `high`.

        With a mask of `available` arms, best means best among those.
        """
        by_part = self._bounds(low, high, available)
        if len(by_part) == 1:
            return by_part[0].possible
        possible = self.by_arm([bounds.possible for bounds in by_part])
        peak = self.by_arm([bounds.peak for bounds in by_part])
        floor = jnp.stack([bounds.floor for bounds in by_part]).max()
        return possible & (floor < jnp.inf) & (peak >= floor - 1e-14 * abs(floor))

    def highest(self, low: Array, high: Array) -> Array:
        """Each arm's highest utility over the θ whose means all lie between `low` and `high`.

        All are -inf if there is no such θ.
        """
        by_part = [bounds.highest for bounds in self._bounds(low, high)]
        is_alive = jnp.stack([(highest > -jnp.inf).any() for highest in by_part]).all()
        return jnp.where(is_alive, self.by_arm(by_part), -jnp.inf)


_engine = cached(Engine)


def engine_of(problem: Problem) -> Engine:
    """The problem's engine. Problems that are stated alike share one, and its compiled code."""
    return _engine(checked(problem))

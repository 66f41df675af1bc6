"""The problem as a policy sees it."""

from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakValueDictionary

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit.calculus.stack import Stack, take
from symbandit.errors import InputError
from symbandit.inference.utility import Utility, check_by_arm
from symbandit.inference.values import differentiable
from symbandit.problem.formula import MEAN
from symbandit.problem.parts import Boxes, Line, Linear, Ordered, Part, Rivals, Table
from symbandit.problem.problem import Problem, checked
from symbandit.sets.boxes import LoweredBoxes
from symbandit.sets.line import LoweredLine
from symbandit.sets.linear import LoweredLinear
from symbandit.sets.ordered import LoweredOrdered
from symbandit.sets.rivals import LoweredRivals
from symbandit.sets.table import LoweredTable
from symbandit.sets.utility_bounds import Lowered, Reach


def _lower(part: Part) -> Lowered:
    if isinstance(part, Line):
        return LoweredLine(part)
    if isinstance(part, Table):
        return LoweredTable(part)
    if isinstance(part, Rivals):
        return LoweredRivals(part, [*map(_lower, part.rivals)])
    if isinstance(part, Ordered):
        return LoweredOrdered(part)
    assert isinstance(part, Boxes)
    return LoweredLinear(part) if isinstance(part, Linear) else LoweredBoxes(part)


class Engine:
    """Answers questions about a problem for one run, on arrays with one entry for each arm.

    Attributes:
        problem: The problem.
        names: The arms' names.
        n_arms: Their number.
        family: The reward family.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.names, self.n_arms = problem, problem.names, len(problem.names)
        self.family, self.fingerprint = problem.noise.family, problem.fingerprint
        self.kept: dict[Hashable, Any] = {}
        self.arms = [np.array(part.arms) for part in problem.parts]
        self.params = [np.array(part.params) for part in problem.parts]

    @property
    def sigma(self) -> np.ndarray:
        """Each arm's σ, if it is stated; 1/2 for Bernoulli rewards."""
        return self.problem.sigma

    @cached_property
    def utility(self) -> Utility:
        """The utility of each arm's mean: call it, or ask for its `extremes(low, high)`."""
        return Utility(self.problem)

    @cached_property
    def parts(self) -> list[Lowered]:
        """The independent parts."""
        return [_lower(part) for part in self.problem.parts]

    def by_arm(self, by_part: Sequence[Array]) -> Array:
        """The parts' arrays as one, in the order of the arms."""
        return take(jnp.concatenate(list(by_part)), np.argsort(np.concatenate(self.arms)))

    def by_param(self, by_part: Sequence[Array]) -> Array:
        """The parts' arrays as one, in the order of the parameters."""
        return take(jnp.concatenate(list(by_part)), np.argsort(np.concatenate(self.params)))

    def for_arms(self, by_part: Array) -> Array:
        """For each arm, the entry of its part."""
        return self.by_arm([by_part[np.full(len(arms), g)] for g, arms in enumerate(self.arms)])

    def payoffs(self, means: Array, theta: Array) -> Array:
        """Each arm's utility at θ, for means that need not be the formulas' own."""
        problem = self.problem
        if not problem.utility_needs_theta:
            return self.utility(means)
        check_by_arm("means", means, self.n_arms)
        utilities = Stack(problem.utilities, [MEAN, *problem.symbols])
        found = utilities.rowwise(JAX, means, *self._points(theta))
        return jnp.where(jnp.isnan(found), -jnp.inf, found)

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
        theta = self._points(theta)
        found = [
            part.values(take(theta, own)) for part, own in zip(self.parts, self.params, strict=True)
        ]
        means, payoffs = zip(*found, strict=True)
        return self.by_arm(means), self.by_arm(payoffs)

    def derived(self, theta: Array) -> dict[str, Array]:
        """Each derived quantity at θ, which has the parameters on its first axis."""
        stated, symbols, theta = self.problem.derived, self.problem.symbols, self._points(theta)
        return {name: differentiable(Stack([f], symbols))(theta)[0] for name, f in stated.items()}

    def _reach(self, low: Array, high: Array, available: Array | None = None) -> list[Reach]:
        for name, values in (("low", low), ("high", high), ("available", available)):
            check_by_arm(name, values, self.n_arms)
        return [
            part.reach(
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
        found = self._reach(low, high, available)
        if len(found) == 1:
            return found[0].possible
        possible, peak = (
            self.by_arm(field) for field in zip(*((r.possible, r.peak) for r in found), strict=True)
        )
        floor = jnp.stack([reach.floor for reach in found]).max()
        return possible & (floor < jnp.inf) & (peak >= floor - 1e-14 * abs(floor))

    def highest(self, low: Array, high: Array) -> Array:
        """Each arm's highest utility over those θ; all -inf if there is none."""
        found = [reach.highest for reach in self._reach(low, high)]
        is_alive = jnp.stack([(highest > -jnp.inf).any() for highest in found]).all()
        return jnp.where(is_alive, self.by_arm(found), -jnp.inf)


def engine_of(problem: Problem) -> Engine:
    """The problem's engine. Equal problems share one, and so share compiled code."""
    return _recent(checked(problem))


_in_use: WeakValueDictionary[Problem, Engine] = WeakValueDictionary()


@lru_cache(maxsize=16)
def _recent(problem: Problem) -> Engine:
    """Any other engine lasts, with its compiled code, only while an agent or the like holds it."""
    return _in_use.setdefault(problem, Engine(problem))

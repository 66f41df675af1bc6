"""A problem's formulas as compiled code takes them: a form, and the cells' settings as its data."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit._jax.forms import Numeric, form_of
from symbandit._jax.programs import cached
from symbandit.calculus.stack import joined, take
from symbandit.errors import InputError
from symbandit.inference.utility import Utility, check_by_arm, utilities_of
from symbandit.inference.values import Values, values_of
from symbandit.problem.parts import Part
from symbandit.problem.problem import Problem

T = TypeVar("T")


class Indices(NamedTuple):
    """Where a part lies: its own number, and those of its arms, parameters and segments."""

    number: Array
    arms: Array
    params: Array
    segments: Array


class ByPart(Numeric, Generic[T]):
    """One object for each independent part of a problem.

    Objects of one form are stacked on a first axis, so that thirty segments which share no
    parameter are compiled once. A list "by stack" has an entry for each form, with that same axis.
    """

    numeric = ("_stacks",)

    def __init__(self, problem: Problem, make: Callable[[Part], T]) -> None:
        parts = problem.parts
        by_form: dict[Any, list[tuple[T, Indices]]] = {}
        for number, part in enumerate(parts):
            segments = np.unique(np.array(part.arms, int) // len(problem.cells.arms))
            item, at = (
                make(part),
                Indices(*map(np.array, (number, part.arms, part.params, segments))),
            )
            form = len(parts) > 1 and (form_of(item), *(x.size for x in at))
            by_form.setdefault(form, []).append((item, at))
        stacked = [_stacked(members) for members in by_form.values()]
        self._stacks, self._indices = [item for item, _ in stacked], [at for _, at in stacked]
        self.count = len(parts)

    @property
    def first(self) -> T:
        """The first stack. Rival formulas are one part, so for them it is that part's object."""
        return self._stacks[0]

    def map(
        self, function: Callable[..., Any], *by_stack: Sequence[Any], at_once: bool = False
    ) -> list[Any]:
        """Call `function(object, at, ...)` for each part, and return the results by stack.

        The parts of a stack take turns, unless the work is light and is to be done `at_once`.
        """
        results = []
        for args in zip(self._stacks, self._indices, *by_stack, strict=True):
            _, at, *_ = args
            if not at.number.ndim:
                results.append(function(*args))
            elif at_once:
                results.append(jax.vmap(function)(*jax.tree.map(jnp.asarray, args)))
            else:
                results.append(jax.lax.map(lambda one: function(*one), args))
        return results

    def repeated(self, make: Callable[[T, Indices], Any]) -> list[Any]:
        """What `make` gives for the first part of each stack, repeated for all its parts."""
        results = []
        for pair in zip(self._stacks, self._indices, strict=True):
            _, at = pair
            size = at.number.shape
            first = jax.tree.map(lambda x: x[0], pair) if size else pair
            results.append(jax.tree.map(partial(_repeated, size), make(*first)))
        return results

    def _joined(self, by_stack: Sequence[Array], field: str) -> Array:
        indices = [getattr(at, field) for at in self._indices]
        pairs = zip(by_stack, indices, strict=True)
        rows = [jnp.reshape(x, (i.size, *jnp.shape(x)[i.ndim :])) for x, i in pairs]
        return joined(jnp, rows, [i.ravel() for i in indices])

    def by_arm(self, by_stack: Sequence[Array]) -> Array:
        """The parts' arrays as one, in the order of the arms."""
        return self._joined(by_stack, "arms")

    def by_param(self, by_stack: Sequence[Array]) -> Array:
        """The parts' arrays as one, in the order of the parameters."""
        return self._joined(by_stack, "params")

    def by_number(self, by_stack: Sequence[Array]) -> Array:
        """The parts' arrays on a first axis, in the order of the parts."""
        return self._joined(by_stack, "number")

    def for_arms(self, by_number: Array) -> Array:
        """Spread an array by part over the arms, so that each arm gets its part's entry."""
        owners = [np.broadcast_to(x.number[..., None], x.arms.shape) for x in self._indices]
        arms = np.concatenate([at.arms.ravel() for at in self._indices])
        return by_number[np.concatenate([x.ravel() for x in owners])[np.argsort(arms)]]


def _stacked(members: list[tuple[T, Indices]]) -> tuple[T, Indices]:
    return members[0] if len(members) == 1 else jax.tree.map(lambda *x: np.stack(x), *members)


def _repeated(size: tuple[int, ...], array: np.ndarray) -> np.ndarray:
    return np.broadcast_to(array, (*size, *np.shape(array))).copy()


class Model(Numeric):
    """The means and utilities of a problem's cells, and how their rewards scatter.

    It knows no names, and so serves as the key of compiled code for every problem of its form.

    Attributes:
        noise: The family, and what is known of its dispersion.
        family: That family.
        n_arms: The number of cells.
        n_params: The number of parameters.
        is_active: By segment and arm, marks the cells that are not retired.
        parts: The values of each independent part.
        utility_needs_theta: Whether a mean alone does not fix its utility.
    """

    numeric = "parts", "is_active", "_of_mean", "_of_mean_and_theta"

    def __init__(self, problem: Problem) -> None:
        self.noise, self.family = problem.noise, problem.noise.family
        self.n_arms, self.n_params = len(problem.names), len(problem.symbols)
        self.is_active = np.resize(problem.cells.active, problem.cells.shape)
        self.parts: ByPart[Values] = ByPart(problem, values_of)
        self.utility_needs_theta = problem.utility_needs_theta
        self._of_mean, self._of_mean_and_theta, self._refusal = None, None, ""
        try:
            self._of_mean = Utility(problem)
        except InputError as error:  # only those who ask for it are refused
            self._of_mean_and_theta, self._refusal = utilities_of(problem), str(error)

    @property
    def utility(self) -> Utility:
        """The utility as a function of each arm's mean alone."""
        if self._of_mean is None:
            raise InputError(self._refusal)
        return self._of_mean

    @property
    def has_target(self) -> bool:
        """Whether every arm's utility peaks at a mean that is neither the least nor the most."""
        return self._of_mean is not None and self._of_mean.has_target

    def values(self, theta: Array) -> tuple[Array, Array]:
        """Each arm's mean and utility at θ, which has the parameters on its first axis."""
        theta = jnp.asarray(theta)
        by_stack = self.parts.map(lambda values, at: values(take(theta, at.params)), at_once=True)
        means, payoffs = zip(*by_stack, strict=True)
        return self.parts.by_arm(means), self.parts.by_arm(payoffs)

    def payoffs(self, means: Array, theta: Array) -> Array:
        """Each arm's utility at θ, for means that need not be the formulas' own."""
        if self._of_mean_and_theta is None:
            return self.utility(means)
        check_by_arm("means", means, self.n_arms)
        utilities = self._of_mean_and_theta.rowwise(JAX, means, theta)
        return jnp.where(jnp.isnan(utilities), -jnp.inf, utilities)

    def counted(self, has_data: Array) -> Array:
        """Marks the cells that are part of the experiment so far.

        Those are the cells with data, and the active ones of a segment with data. Before there
        are any data, the first segment stands for all.
        """
        by_segment = has_data.reshape(self.is_active.shape)
        is_first = np.arange(len(by_segment)) == 0
        is_begun = by_segment.any(1) | (is_first & ~has_data.any())
        return (by_segment | (self.is_active & is_begun[:, None])).ravel()


@cached
def model_of(problem: Problem) -> Model:
    """The model of a problem."""
    return Model(problem)

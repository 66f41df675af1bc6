"""What a kind of confidence set must provide, and the set that a user gets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import sympy as sp

from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.data.tally import Tally
from symbandit.notes import Note
from symbandit.problem.domain import describe
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem
from symbandit.sets.engine import Engine


@dataclass(frozen=True, repr=False)
class ConfidenceSet:
    """The values of θ that a tally allows.

    Attributes:
        problem: The problem.
        tally: The data that count.
        candidates: The available arms that are best among them somewhere in the set; all the
            available arms, if it is empty.
        is_empty: Whether no θ is left.
        notes: What is undecided or approximate, and at what resolution.
    """

    problem: Problem
    tally: Tally
    candidates: tuple[str, ...]
    is_empty: bool
    notes: Sequence[Note]
    _write: Callable[[], tuple[sp.Set, bool]] = field(compare=False)

    @cached_property
    def _written(self) -> tuple[sp.Set, bool]:
        return self._write()

    @property
    def set(self) -> sp.Set:
        """Θ̂ as a SymPy set."""
        return self._written[0]

    @property
    def exact(self) -> bool:
        """Whether every end point is a closed form and every answer is decided."""
        return self._written[1]

    def __str__(self) -> str:
        if not isinstance(self.problem, Either) or self.set is sp.EmptySet:
            return _described(self.problem, self.set)
        if isinstance(self.set, sp.ConditionSet):
            return "a region of the rivals' parameters; posterior or fit weighs them"
        pairs = (product.args for product in (self.set.args if self.set.is_Union else [self.set]))
        surviving = {str(label.args[0]): members for label, members in pairs}
        return "; ".join(
            f"{name}: {_described(rival, surviving[name]) if name in surviving else 'ruled out'}"
            for name, rival in self.problem.rivals.items()
        )

    def __repr__(self) -> str:
        return "\n".join([str(self), f"candidates: {', '.join(self.candidates)}", *self.notes])

    def _repr_latex_(self) -> str:
        return rf"$\hat\Theta = {sp.latex(self.set)}$"


def _described(problem: Problem, members: sp.Set) -> str:
    names = ", ".join(problem.params)
    if members.has(sp.ConditionSet):
        return f"a region of ({names}), whose ranges posterior or fit gives"
    return f"{f'({names})' if ',' in names else names} in {describe(members)}"


class Sets(ABC):
    """A kind of confidence set."""

    uses_prior: ClassVar[bool] = False

    @abstractmethod
    def init(self, engine: Engine) -> Any:
        """One run's state before any data."""

    @abstractmethod
    def possible(
        self, engine: Engine, state: Any, tally: TallyArrays, available: Array | None = None
    ) -> tuple[Array, Any]:
        """The arms that are best somewhere in the set, none if it is empty; and the new state.

        With a mask of `available` arms, best means best among those.
        """

    @abstractmethod
    def solve(self, problem: Problem, tally: Tally, available: np.ndarray) -> ConfidenceSet:
        """The set itself, for a tally that names every arm."""

"""What a kind of confidence set must provide, and the set that a user gets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import sympy as sp

from symbandit.data.arrays import TallyArrays
from symbandit.data.tally import Tally
from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.problem.domain import describe
from symbandit.problem.problem import Problem


@dataclass(frozen=True, repr=False)
class ConfidenceSet:
    """The values of θ that a tally allows.

    Attributes:
        candidates: The available arms that are best among them somewhere in the set; all the
            available arms, if it is empty.
        is_empty: Whether no θ is left.
        notes: What is undecided or approximate, and at what resolution.
    """

    problem: Problem
    tally: Tally
    candidates: tuple[str, ...]
    is_empty: bool
    notes: Sequence[str]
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
        names = ", ".join(self.problem.params)
        if self.set.has(sp.ConditionSet):
            return f"a region of ({names}); posterior or fit gives their ranges"
        return f"{f'({names})' if ',' in names else names} in {describe(self.set)}"

    def __repr__(self) -> str:
        return "\n".join([str(self), f"candidates: {', '.join(self.candidates)}", *self.notes])

    def _repr_latex_(self) -> str:
        return rf"$\hat\Theta = {sp.latex(self.set)}$"


class Sets(ABC):
    """A kind of confidence set."""

    uses_prior: ClassVar[bool] = False

    @abstractmethod
    def init(self, engine: Engine) -> Any:
        """One run's state."""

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

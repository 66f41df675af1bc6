"""A part's formulas at given values of θ."""

from symbandit.calculus.stack import Stack
from symbandit.engine.backend import JAX, Array
from symbandit.problem.parts import Part


class Values:
    """Each arm's mean and utility at points, which have the parameters on the first axis."""

    def __init__(self, part: Part) -> None:
        self._means = Stack(part.means, part.symbols)
        self._payoffs = None if part.is_plain else Stack(part.payoffs, part.symbols)

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        means = self._means(JAX, theta)
        return means, means if self._payoffs is None else self._payoffs(JAX, theta)

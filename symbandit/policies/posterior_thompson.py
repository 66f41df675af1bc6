"""Thompson sampling on the posterior: the arm that is best in one draw."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit._jax import keys
from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.decision.comparison import leader
from symbandit.errors import number
from symbandit.inference.posterior import (
    SIZE,
    Posterior,
    State,
    stated_posterior,
    working_posterior,
)
from symbandit.policies.drawing import DrawingPolicy
from symbandit.policies.index import highest
from symbandit.policies.policy import Choice, Sampler, View, compiled
from symbandit.problem.problem import Problem
from symbandit.sets.engine import Engine


class PosteriorThompson(DrawingPolicy):
    """Takes the allowed arm with the best utility in a draw. A subclass names the posterior."""

    uses_prior = True

    def _posterior(self, problem: Problem) -> Posterior:
        raise NotImplementedError

    def view(self, engine: View) -> Posterior:
        return self._posterior(engine.problem) if isinstance(engine, Engine) else engine

    def init(self, engine: View) -> State:
        return self.view(engine).init()

    def renewed(
        self, engine: View, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> State:
        return self.view(engine).current(state, tally, rng)

    def sampler(
        self, engine: View, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Sampler, State]:
        posterior, state = self.view(engine), self.renewed(engine, state, tally, allowed, rng)

        def draw(_: TallyArrays, rng: Array) -> Choice:
            return Choice(highest(posterior.draw(state, tally, rng).utility, allowed, rng))

        return draw, state

    @compiled
    def best(self, engine: View, state: State, tally: TallyArrays, among: Array) -> Array:
        utilities = self.view(engine).draws(SIZE, state, tally, keys.key(0)).utility
        return leader(jnp, utilities, among)


@dataclass(frozen=True)
class RobustThompson(PosteriorThompson):
    """Takes the formulas as a prior of the means, and lets the data say how far they are off.

    Each choice draws θ, the size of the misfit and then each arm's true mean, and takes the arm
    with the best utility. It forces no pulls. It is the default of a trial that has no cohorts.

    Args:
        misfit: Fixes the misfit as a share of the spread between the arms; by default it is
            learned. A single arm may always be further off.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.RobustThompson(misfit=0.1)).policy.name
        'ts-robust(misfit=0.1)'
    """

    misfit: float | None = None
    reads_squares = True
    short = "ts-robust"

    def __post_init__(self) -> None:
        if self.misfit is not None:
            vars(self).update(misfit=number("misfit", self.misfit, 0, 1e6, closed=True))

    def _posterior(self, problem: Problem) -> Posterior:
        return working_posterior(problem, self.misfit)


@dataclass(frozen=True)
class ThetaThompson(PosteriorThompson):
    """Draws θ from its posterior and takes the allowed arm that is best there.

    Args:
        beta: The factor on the variance of the rewards. Above 1 it widens the likelihood, and so
            explores more.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.ThetaThompson(beta=2)).policy.name
        'ts-theta(beta=2)'
    """

    beta: float = 1
    short = "ts-theta"

    def __post_init__(self) -> None:
        number("beta", self.beta)

    def _posterior(self, problem: Problem) -> Posterior:
        return stated_posterior(problem, self.beta)

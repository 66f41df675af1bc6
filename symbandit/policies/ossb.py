"""Exploration at the Graves–Lai rates, after OSSB (Combes, Magureanu and Proutière, 2017).

While an alternative θ fits nearly as well as the best fit θ̂, arm k is pulled until it has
rate_k(θ̂) × log t pulls. The rates solve the lower bound's linear program. They are tabulated once,
as an array of stretches of the line, or rows of the table, by arms.
"""

from dataclasses import dataclass
from functools import lru_cache

import jax.numpy as jnp
import numpy as np
import sympy as sp

from symbandit._jax.backend import Array
from symbandit.analysis.analysis import analyze
from symbandit.analysis.gaps import Gaps
from symbandit.analysis.lower_bound import LowerBound
from symbandit.data.arrays import TallyArrays
from symbandit.errors import InputError
from symbandit.inference.dispersion import estimate
from symbandit.policies.alternative import NearestAlternative, nearest_alternative
from symbandit.policies.index import highest
from symbandit.policies.policy import Policy, compiled
from symbandit.problem.parts import Line, Table
from symbandit.problem.problem import Problem
from symbandit.sets.engine import Engine
from symbandit.sets.partition import PartitionState, partitions_of

MAX_PROGRAMS = 5_000
_NODES = 160


@lru_cache(maxsize=32)
def tabulated(problem: Problem) -> tuple[np.ndarray | None, np.ndarray]:
    """Where each stretch of a line starts (None for a table's rows), and the rates there."""
    analysis = analyze(problem)
    competition, part = analysis.competition, problem.parts[0]
    explores = (competition.competitive != competition.best).any(axis=1)
    if explores.sum() > MAX_PROGRAMS:
        raise InputError(
            f'"ossb" would need over the limit of {MAX_PROGRAMS:,} linear programs. Try "ts-theta".'
        )

    unit = 1 if problem.noise.known is None else None  # rates grow in proportion to φ

    def rates(point: list[sp.Expr], is_needed: bool) -> np.ndarray:
        allocation = LowerBound(Gaps(problem, point, unit)).allocation.floats if is_needed else 0
        return np.minimum(allocation + np.zeros(len(problem.names)), 1e30)

    if isinstance(part, Table):
        return None, np.array([rates(part.numbers(row), x) for row, x in enumerate(explores)])
    starts, table = [], []
    spans = [
        (cell, x) for cell, x in zip(competition.cells, explores, strict=True) if not cell.is_point
    ]
    count = max(_NODES // max(sum(x for _, x in spans), 1), 4)
    for cell, is_needed in spans:
        shares = np.linspace(0, 1, 2 * (count if is_needed else 1) + 1)[1:-1]
        if not (cell.low.is_finite or cell.high.is_finite):
            shares = np.tan(np.pi * (shares - 0.5))
        elif not (cell.low.is_finite and cell.high.is_finite):
            shares = shares / (1 - shares)
        x = np.sort([float(cell.inside(float(share))) for share in shares])
        starts += [float(cell.low), *x[1::2]]
        table += [rates([sp.Rational(node)], is_needed) for node in x[::2]]
    return np.array(starts), np.array(table)


@dataclass(frozen=True)
class OSSB(Policy):
    """Explores at the Graves–Lai rates of the best-fitting θ, while an alternative θ survives.

    It may pull an arm that cannot be best, if that arm tells θ cheaply. Where the rates are met
    and an alternative still fits, it takes the arm with the most information for its expected
    cost. With several parameters the rates are not tabulated, and it always chooses in that way.

    Examples:
        >>> sb.Agent(sb.load("informative"), sb.OSSB()).choose(among=["probe"])
        'probe'
    """

    traceable = True
    short = "ossb"

    def init(self, engine: Engine) -> PartitionState:
        if _is_tabulated(engine.problem):
            tabulated(engine.problem)
        return partitions_of(engine.problem, uses_prior=False).init()

    @compiled
    def choose(
        self, engine: Engine, state: PartitionState, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, PartitionState]:
        noise, level = engine.problem.noise, jnp.log(jnp.maximum(tally.t, 2))
        dispersion = estimate(noise, tally).upper(level)
        alternative, state = nearest_alternative(engine, state, tally, dispersion, allowed)
        if not _is_tabulated(engine.problem):
            index = _greedily(alternative, tally)
        else:
            index = _at_the_rates(engine, alternative, tally, allowed, dispersion, level)
        return highest(jnp.where(tally.pulls > 0, index, jnp.inf), allowed, rng), state


def _is_tabulated(problem: Problem) -> bool:
    return len(problem.parts) == 1 and isinstance(problem.parts[0], Line | Table)


def _at_the_rates(
    engine: Engine,
    alternative: NearestAlternative,
    tally: TallyArrays,
    allowed: Array,
    dispersion: Array,
    level: Array,
) -> Array:
    """Each arm's index where the rates are tabulated."""
    starts, table = tabulated(engine.problem)
    row = alternative.cell if starts is None else (starts[1:] <= alternative.theta[0]).sum()
    rates = jnp.asarray(table)[row] * (dispersion if engine.problem.noise.known is None else 1)
    is_behind = allowed & (tally.pulls < rates * level)
    risk = alternative.loss * jnp.exp(-alternative.lead / 2) + 1e-12
    explore = jnp.where(
        is_behind.any(),
        jnp.where(is_behind, -tally.pulls / rates, -jnp.inf),
        alternative.divergences / (alternative.gaps + risk),
    )
    return jnp.where(alternative.lead < 2 * level, explore, -alternative.gaps)


def _greedily(alternative: NearestAlternative, tally: TallyArrays) -> Array:
    """The greedy Graves–Lai step: the most evidence against the alternative for its cost.

    The leader costs a little too, or it would be pulled for ever for the least evidence. Pending
    pulls count as if they had brought their evidence.
    """
    least = jnp.where(alternative.gaps > 0, alternative.gaps, jnp.inf).min()
    worth = alternative.divergences / (
        alternative.gaps + jnp.minimum(least, 1e100) / jnp.log(tally.t + 3)
    )
    lead = alternative.lead + 2 * (tally.pulls - tally.counts) @ alternative.divergences
    level = jnp.log(tally.pulls.sum() / (tally.pulls[worth.argmax()] + 1) + 1)
    return jnp.where(lead < 2 * level, worth, -alternative.gaps)

"""Many draws from the robust posterior, by the code that the default policy has compiled."""

from typing import NamedTuple

import jax
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array, in_float64
from symbandit._jax.programs import jit
from symbandit.data.arrays import TallyArrays
from symbandit.inference.robust import Draw, RobustState, robust_posterior
from symbandit.policies.robust_thompson import RobustThompson
from symbandit.policies.step import Step
from symbandit.problem.problem import Problem
from symbandit.run.planner import Position, planner
from symbandit.sets.engine import Engine, engine_of

_ENSEMBLES, _EACH = 8, 1024


class Sample(NamedTuple):
    """A row for each draw: of θ, the formulas' `means`, the `true` means and their utilities.

    `spread` is the S of the robust model, and `tally` the data.
    """

    theta: np.ndarray
    means: np.ndarray
    true: np.ndarray
    payoffs: np.ndarray
    spread: float
    tally: TallyArrays


@jit("soon", 1)
def _draws(
    engine: Engine, state: RobustState, tally: TallyArrays, seed: Array
) -> tuple[Draw, Array]:
    def one(rng: Array) -> tuple[Draw, Array]:
        draw = robust_posterior(engine, None).draw(state, tally, rng)
        return draw, engine.payoffs(draw.true, draw.theta)

    return jax.vmap(one)(jax.random.split(keys.key(seed), _EACH))


@in_float64
def sample(problem: Problem, tally: TallyArrays) -> Sample:
    """From several ensembles that are built apart, so that the luck of one averages out."""
    engine, policy, found = engine_of(problem), RobustThompson(), []
    default = planner(Step(engine, policy, (0.0,) * len(problem.roster.arms), problem.cohort))
    for seed in range(_ENSEMBLES):
        start = Position(tally, policy.init(engine), jax.device_put(seed), None)
        state = default.plan(
            start, problem.roster.available(None, *problem.roster.segments[:1]), 1
        ).position.state
        draws, payoffs = _draws(engine, state, tally, seed)
        found.append(jax.device_get((*draws, payoffs)))
    theta, means, true, payoffs = map(np.concatenate, zip(*found, strict=True))
    return Sample(theta, means, true, payoffs, float(state.ensemble.value.spread), tally)

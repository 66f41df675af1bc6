"""What a trial's rules make of its results: the arms that are barred, and the one to recommend."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit.bayes.expectations import expectations
from symbandit.bayes.misfit import prior_means
from symbandit.bayes.prior import completed
from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import Array, in_float64
from symbandit.engine.engine import Engine, engine_of
from symbandit.engine.programs import jit
from symbandit.errors import InputError
from symbandit.evidence.verdict import GO_ON, STOP_UNSAFE, Verdict
from symbandit.problem.problem import Problem


class Bar(IntEnum):
    """The rule that bars an arm."""

    NONE = 0
    START = 1
    MAX_STEP = 2
    LIMIT = 3
    STOP = 4


class Ruling(NamedTuple):
    """By arm: its `Bar`, the chance that its mean is above the limit, and its utility.

    That is the utility at the posterior mean, by which an arm is recommended.
    """

    bars: Array
    risks: Array
    payoffs: Array

    @property
    def allowed(self) -> Array:
        """Marks the arms that no rule bars."""
        return self.bars == int(Bar.NONE)

    def recommended(self, available: Array) -> Array:
        """The best available arm that is not barred, or -1."""
        allowed = self.allowed & available
        scores = jnp.where(allowed, jnp.maximum(self.payoffs, -1e300), -jnp.inf)
        return jnp.where(allowed.any(), scores.argmax(), -1)


def _start(problem: Problem) -> int:
    """The number of the arm at which the trial begins."""
    named, roster = problem.rules and problem.rules.start, problem.roster
    return roster.arms.index(str(named)) if named else int(roster.active.argmax())


@jit("soon", 1)
def ruling(engine: Engine, results: TallyArrays) -> Ruling:
    """From every result that has come in. Each segment has a ladder, which omits retired arms."""
    problem, rules, roster = engine.problem, engine.problem.rules, engine.problem.roster
    assert rules is not None
    rungs, first = roster.active.cumsum(), int(roster.active.argmax())
    is_complete = results.counts.reshape(-1, len(rungs)) > rules.cohort - 0.5
    is_complete &= roster.active
    is_stopped = is_risky = jnp.zeros(is_complete.shape, bool)
    if rules.limit is None:  # only a limit needs a prior that the user has stated
        found = expectations(engine_of(completed(problem)), results, np.inf)
    else:
        found = expectations(engine, results, rules.limit)
        risks = found.above.reshape(is_complete.shape)
        is_stopped |= risks[:, first : first + 1] > np.array(rules.stop)
        is_risky |= (risks > np.array(rules.risk)) & (rungs > 1)

    start = rungs[_start(problem)]
    top = jnp.where(is_complete, rungs, 0).max(1, keepdims=True)
    is_too_high = rungs > jnp.maximum(top + (rules.max_step or len(rungs)), start)
    is_starting = ~is_complete.any(1, keepdims=True) & bool(rules.max_step or rules.start)
    # If early results bar the arm at which the trial began, it goes on below that.
    lower = jnp.where(~is_risky & (rungs <= start) & roster.active, rungs, 0).max(1, keepdims=True)
    bars = jnp.select(
        [is_stopped, is_risky, is_starting & (rungs != lower), is_too_high],
        [int(bar) for bar in (Bar.STOP, Bar.LIMIT, Bar.START, Bar.MAX_STEP)],
    )
    payoffs = found.payoffs if problem.utility_needs_theta else engine.utility(found.means)
    return Ruling(bars.ravel(), found.above, payoffs)


@in_float64
def ruled(problem: Problem, results: TallyArrays) -> Ruling:
    """The same outside compiled code."""
    tally = TallyArrays(*(np.asarray(x, float) for x in (*results[:3], results.freedom)))
    return Ruling(*map(np.asarray, ruling(engine_of(problem), tally)))


def barred(problem: Problem, found: Ruling, arms: np.ndarray) -> dict[str, str]:
    """For each of the marked arms that is barred, the rule and its figures."""
    rules = problem.rules
    assert rules is not None

    def why(k: int) -> str:
        chance = (
            f"its mean is above the limit of {rules.limit} with a chance of {found.risks[k]:.1%}"
        )
        return {
            Bar.START: "no cohort is complete yet, and the trial begins at another arm (start)",
            Bar.MAX_STEP: f"it is more than {rules.max_step} above the highest arm with a "
            "completed cohort (max_step)",
            Bar.LIMIT: f"{chance}, and risk allows {100 * (rules.risk or 0):g}% (limit)",
            Bar.STOP: "the first arm is unsafe (stop)",
        }[Bar(int(found.bars[k]))]

    return {problem.names[k]: why(k) for k in np.flatnonzero(arms & ~found.allowed).tolist()}


def unsafe(problem: Problem, found: Ruling, available: np.ndarray) -> Verdict | None:
    """The verdict, if the rules end the trial of the available arms' segment."""
    rules, first = problem.rules, problem.roster.pairs(available)[problem.roster.active.argmax()]
    if rules is None or rules.stop is None or found.bars[first] != Bar.STOP:
        return None
    text = (
        f"Stop, unsafe: the mean of the first arm, {problem.names[first]}, is above the limit of "
        f"{rules.limit:g} with a chance of {found.risks[first]:.1%}, and the rules stop at "
        f"{100 * rules.stop:g}%."
    )
    return Verdict(STOP_UNSAFE, None, (), text)


def upheld(verdict: Verdict, problem: Problem, found: Ruling, available: np.ndarray) -> Verdict:
    """The verdict, unless it names an arm that is barred."""
    if verdict.arm is None:
        return verdict
    name = problem.names[problem.roster.pairs(available)[problem.roster.arms.index(verdict.arm)]]
    if (why := barred(problem, found, available).get(name)) is None:
        return verdict
    text = f"Go on: {name} has the best utility, but {why}. Use among to compare the other arms."
    return Verdict(GO_ON, None, (), text, notes=verdict.notes)


def permitted(problem: Problem, found: Ruling, available: np.ndarray) -> np.ndarray:
    """Marks the available arms that are not barred. Refuses to go on if there is none."""
    if (allowed := np.asarray(available & found.allowed)).any():
        return allowed
    if verdict := unsafe(problem, found, available):
        raise InputError(f"The rules allow no arm. {verdict.text}")
    name, why = next(iter(barred(problem, found, available).items()))
    raise InputError(
        f'The rules allow none of the available arms. "{name}" is barred because {why}. '
        "Make another arm available."
    )


@lru_cache(maxsize=64)
def at_the_start(problem: Problem) -> Ruling:
    """Before any result. Refuses rules that the formulas or the prior contradict."""
    rules, roster = problem.rules, problem.roster
    assert rules is not None
    noise = problem.noise
    has_scale = noise.known is not None or noise.sigma_prior is not None
    if rules.limit is not None and not (has_scale or noise.family.least_dispersion):
        raise InputError(
            "rules: a limit needs sigma, or a prior on it. A first cohort cannot show how results "
            'scatter, and so how near the limit a dose is. State sigma = "LogNormal(0, 0.5)", say.'
        )
    found = ruled(problem, TallyArrays.empty(len(problem.names)))
    if rules.limit is None:
        return found
    rungs = np.arange(len(problem.names)).reshape(-1, len(roster.arms))[:, roster.active]
    means = prior_means(engine_of(problem))[rungs]
    is_always_lower = (means[:, 1:] <= means[:, :-1]).all(-1) & (means[:, 1:] < means[:, :-1]).any(
        -1
    )
    for segment, k in np.argwhere(is_always_lower)[:1]:
        low, high = (problem.names[i] for i in rungs[segment, k : k + 2])
        raise InputError(
            f'rules: the arms are the ladder, but the mean of "{high}" is below that of "{low}" '
            "whatever θ is drawn. List the arms from the lowest mean to the highest."
        )
    starts = np.arange(_start(problem), len(problem.names), len(roster.arms))
    for k in starts[~found.allowed[starts]][:1]:
        k = k if found.bars[k] == Bar.LIMIT else rungs[k // len(roster.arms), 0]
        raise InputError(
            f'rules: the trial cannot begin. By the prior alone, the mean of "{problem.names[k]}" '
            f"is above the limit of {rules.limit:g} with a chance of {found.risks[k]:.1%}. "
            "Change the prior or the limit, or begin at a lower dose."
        )
    return found

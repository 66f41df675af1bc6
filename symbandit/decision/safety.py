"""What a trial's rules make of its results: the doses that are barred, and the one to recommend.

The costly part is the `Assessment`, which only new results change. A `Trial` adds where the trial
stands, and its `ruling` follows from a few comparisons. Arrays are by arm, unless they are said to
be by segment.
"""

from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, in_float64
from symbandit._jax.forms import Numeric
from symbandit._jax.programs import cached, jit
from symbandit.data.arrays import TallyArrays
from symbandit.decision.dose_order import dose_order
from symbandit.errors import InputError
from symbandit.inference.dispersion import estimate
from symbandit.inference.expectations import expectations
from symbandit.inference.posterior import stated_posterior
from symbandit.problem.noise import Noise
from symbandit.problem.problem import Problem
from symbandit.problem.rules import Rules

OWN_RISK, OWN_PATIENTS = 0.95, 3
"""A dose is barred if so many of its own results put it above the limit with this chance."""

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_TAIL = 20
"""The log likelihood falls by so much at the ends of the range that is integrated."""


class Bar(IntEnum):
    """The rule that bars a dose. Those from `LIMIT` on say that the dose itself is unsafe."""

    NONE = 0
    START = 1
    MAX_STEP = 2
    UNPROVEN_STEP = 3
    TOXIC_COHORT = 4
    LIMIT = 5
    ABOVE_UNSAFE = 6
    OWN_RESULTS = 7
    STOP = 8


class Assessment(NamedTuple):
    """What the results say about each dose.

    Attributes:
        counts: The number of its results.
        risks: The chance that its mean is above the limit, under the formula and the prior.
        own_risks: The same chance from its own results alone, under a flat prior.
        utilities: Its utility at its posterior mean.
    """

    counts: Array
    risks: Array
    own_risks: Array
    utilities: Array


class Trial(NamedTuple):
    """Where a trial stands.

    Attributes:
        assessment: What its results say.
        is_current: Marks the dose of each segment's latest patient.
        was_toxic: By segment, whether the latest cohort was too toxic to escalate after.
        has_stopped: By segment, whether earlier results have stopped the trial.
    """

    assessment: Assessment
    is_current: Array
    was_toxic: Array
    has_stopped: Array


class Ruling(NamedTuple):
    """Each dose's `Bar`, with the assessment behind it."""

    bars: Array
    assessment: Assessment

    @property
    def allowed(self) -> Array:
        """Marks the doses that the next cohort may get."""
        return self.bars == int(Bar.NONE)

    def recommended(self, available: Array) -> Array:
        """The best available dose that has been tried and is not unsafe, or -1."""
        is_eligible = available & (self.assessment.counts > 0) & (self.bars < int(Bar.LIMIT))
        xp = self.bars.__array_namespace__()
        scores = xp.where(is_eligible, xp.maximum(self.assessment.utilities, -1e300), -xp.inf)
        return xp.where(is_eligible.any(), scores.argmax(), -1)


class Safety(Numeric):
    """A trial's rules as compiled code takes them. Without rules, it only assesses the arms.

    Attributes:
        posterior: The posterior under the formulas and the prior as they are stated.
        order: The order of the doses; None without rules.
    """

    numeric = "posterior", "order"

    def __init__(self, problem: Problem) -> None:
        rules = problem.rules or Rules()
        self.limit, self.risk, self.stop = rules.limit, rules.risk, rules.stop
        self.max_step, self.has_start = rules.max_step, rules.start is not None
        self.cohort = problem.cohort
        # Only a limit needs a prior that the user has stated.
        self.posterior = stated_posterior(problem, stand_ins=rules.limit is None)
        self.order = dose_order(problem) if problem.rules else None


safety_of = cached(Safety)


def _own_risks(noise: Noise, results: TallyArrays, limit: float) -> Array:
    """The share of each dose's likelihood that lies above the limit, by Gauss's quadrature."""
    family = noise.family
    weights = jnp.maximum(results.counts, 1) / estimate(noise, results).value
    low, high = family.interval(JAX, results.means, _TAIL / weights)

    def mass(start: Array, end: Array) -> Array:
        means = start + (end - start) * (_NODES[:, None] + 1) / 2
        likelihood = jnp.exp(-weights * family.divergence(JAX, results.means, means))
        return (end - start) * (_WEIGHTS @ likelihood)

    cut = jnp.clip(limit, low, high)
    below, above = mass(low, cut), mass(cut, high)
    return jnp.nan_to_num(above / (below + above))


@jit("soon", 1)
def assess(safety: Safety, results: TallyArrays) -> Assessment:
    """Assess the doses from every result that has come in."""
    model, limit = safety.posterior.model, safety.limit
    expected = expectations(safety.posterior, results, np.inf if limit is None else limit)
    own_risks = (
        jnp.zeros(model.n_arms) if limit is None else _own_risks(model.noise, results, limit)
    )
    utilities = expected.payoffs if model.utility_needs_theta else model.utility(expected.means)
    return Assessment(results.counts, expected.above, own_risks, utilities)


@in_float64
def assessed(problem: Problem, results: TallyArrays) -> Assessment:
    """Assess the doses outside compiled code, and return NumPy's arrays."""
    columns = results.counts, results.sums, results.squares, results.freedom
    tally = TallyArrays(*(np.asarray(x, float) for x in columns))
    return Assessment(*jax.device_get(assess(safety_of(problem), tally)))


def _related(is_marked: Array, relation: np.ndarray) -> Array:
    """By segment, marks the doses that some marked dose is related to."""
    return (is_marked[:, :, None] & relation).any(1)


def ruling(rules: Safety, trial: Trial) -> Ruling:
    """Apply the rules. It works on NumPy's arrays and on JAX's."""
    order, is_active = rules.order, rules.posterior.model.is_active[0]
    xp = trial.is_current.__array_namespace__()
    assert order is not None
    doses = np.arange(len(is_active))
    counts, risks, own_risks, _, is_current = (
        x.reshape(-1, len(doses)) for x in (*trial.assessment, trial.is_current)
    )

    is_first = doses == order.first
    is_risky = risks > np.where(is_first, rules.stop or np.inf, rules.risk or np.inf)
    is_proven_unsafe = (counts >= OWN_PATIENTS) & (own_risks > OWN_RISK)
    is_above_unsafe = _related(is_proven_unsafe | (is_risky & is_first), order.is_above)
    is_unsafe = is_risky | is_proven_unsafe | is_above_unsafe
    is_stopped = trial.has_stopped | (is_unsafe | ~is_active).all(1)

    is_complete = (counts > rules.cohort - 0.5) & is_active
    is_up_to_start = order.is_above[:, order.start] | (doses == order.start)
    is_starting = ~is_complete.any(1, keepdims=True) & bool(rules.max_step or rules.has_start)
    # If early results bar the dose at which the trial began, it goes on below that.
    opening = xp.where(is_up_to_start & is_active & ~is_unsafe, doses, -1).max(1, keepdims=True)
    is_too_far = _related(is_current, ~order.is_within_step)
    is_unproven = (
        ~_related(is_complete, order.is_within_step) & ~is_up_to_start & bool(rules.max_step)
    )

    reasons = {
        Bar.STOP: is_stopped[:, None],
        Bar.OWN_RESULTS: is_proven_unsafe,
        Bar.ABOVE_UNSAFE: is_above_unsafe,
        Bar.LIMIT: is_risky,
        Bar.START: is_starting & (doses != opening),
        Bar.MAX_STEP: is_too_far & ~is_starting,
        Bar.UNPROVEN_STEP: is_unproven,
        Bar.TOXIC_COHORT: _related(is_current & trial.was_toxic[:, None], order.is_above),
    }
    bars = xp.select([*reasons.values()], [*map(int, reasons)])
    return Ruling(bars.ravel(), trial.assessment)


def is_too_toxic(rules: Safety, arms: Array, results: Array, sums: Array) -> Array:
    """Whether the results of cohorts on these arms forbid the next one to go higher."""
    assert rules.order is not None
    bounds = rules.order.too_toxic.clip(max=1e200)
    bounds = sums.__array_namespace__().asarray(bounds + 1e-9 * abs(bounds))
    return sums > results * bounds[arms % len(bounds)]


def stops(rules: Safety, trial: Trial) -> Array:
    """By segment, whether the rules end the trial."""
    bars = ruling(rules, trial).bars.reshape(len(trial.has_stopped), -1)
    return bars[:, 0] == int(Bar.STOP)


def untreated(problem: Problem, assessment: Assessment) -> Trial:
    """A trial with this assessment, and no latest cohort or earlier stop."""
    by_segment = np.zeros(len(problem.cells.segments) or 1, bool)
    return Trial(assessment, np.zeros(len(problem.names), bool), by_segment, by_segment)


@cached
@in_float64
def at_the_start(problem: Problem) -> Trial:
    """The trial before its first patient. Rules that contradict the model are refused."""
    rules, noise = problem.rules, problem.noise
    assert rules is not None
    has_scale = noise.known is not None or noise.sigma_prior is not None
    if rules.limit is not None and not (has_scale or noise.family.least_dispersion):
        raise InputError(
            "rules: a limit needs sigma, or a prior on it. A first cohort cannot show how results "
            'scatter, and so how near the limit a dose is. State sigma = "LogNormal(0, 0.5)", say.'
        )
    trial = untreated(problem, assessed(problem, TallyArrays.empty(len(problem.names))))
    order, bars = dose_order(problem), ruling(safety_of(problem), trial).bars
    for offset in range(0, len(problem.names), len(problem.cells.arms)):
        if (bar := bars[offset + order.start]) != Bar.NONE:
            arm = offset + (order.start if bar == Bar.LIMIT else order.first)
            raise InputError(
                "rules: the trial cannot begin. By the prior alone, the mean of "
                f'"{problem.names[arm]}" is above the limit of {rules.limit:g} with a chance of '
                f"{trial.assessment.risks[arm]:.1%}. Change the prior or the limit, or begin at a "
                "lower dose."
            )
    return trial

"""May the experiment stop? Each of the two kinds of stop spends half of δ.

The first kind compares arms by their own rewards (`pairwise.py`). The second trusts the formulas,
and needs every θ in the likelihood set to agree. Both look only at the cells of a `Scope`, so a
segment without data and an unused retired arm cost nothing. Arrays are by the cells of that scope.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar, in_float64, refresh, unless_all
from symbandit._jax.forms import Numeric
from symbandit._jax.programs import cached, jit
from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.decision import pairwise
from symbandit.decision.check import LEVEL, examine, passes
from symbandit.errors import listing, number
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import UNKNOWN, cautious
from symbandit.inference.model import model_of
from symbandit.inference.prior import missing
from symbandit.notes import Note
from symbandit.problem.problem import Problem
from symbandit.sets.best_fit import fitters_of
from symbandit.sets.deviance_bounds import Bounds
from symbandit.sets.partition import Partitions, PartitionState, partitions_of
from symbandit.sets.profile import Profile, evidence_level

STOP, STOP_IF_MODEL_HOLDS, GO_ON = "stop", "stop-if-model-holds", "go-on"
STOP_UNSAFE = "stop-unsafe"
_Z_99 = 2.576
_UNCONFIRMED = {STOP: 1.5, STOP_IF_MODEL_HOLDS: 2.0}
"""A σ that no scatter has confirmed is often a guess, so a verdict allows for so many times it."""

_MOST_PARAMETERS = 3
"""Other segments' data count while no more parameters than these have to be searched together."""


@dataclass(frozen=True, repr=False)
class Verdict:
    """An answer to "may I stop?".

    Attributes:
        answer: "stop", "stop-if-model-holds" or "go-on"; under rules, also "stop-unsafe".
        arm: The best arm, for the first two answers.
        unchecked: For "stop-if-model-holds", the arms with too little data to check their formula.
        text: The verdict in a sentence.
        assumes: For a stop on data that do not show their scatter, what it rests on instead.
        notes: A sentence each on rows that were held back, and on drift.
    """

    answer: str
    arm: str | None
    unchecked: tuple[str, ...]
    text: str
    assumes: str = ""
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        return "\n".join([self.text, *self.notes])


@dataclass(frozen=True)
class Stopping:
    """What a verdict promises: it is wrong by more than `margin` at most `delta` of the time."""

    delta: float
    margin: float

    def __post_init__(self) -> None:
        number("delta", self.delta, 0, 1)
        number("margin", self.margin, closed=True)


class Scope(NamedTuple):
    """The cells that one segment's verdict rests on.

    Attributes:
        problem: The problem of those cells alone.
        cells: Their numbers in the whole problem.
        arms: How many of them are in the segment.
        tests: How many likelihood sets share the error of the second kind of stop. Once other
            segments have data there are two, one with those data and one without.
    """

    problem: Problem
    cells: np.ndarray
    arms: int
    tests: int

    @classmethod
    def of(
        cls, problem: Problem, has_data: np.ndarray, available: np.ndarray, borrows: bool = True
    ) -> "Scope":
        """The segment's cells that are active or have data; and if it `borrows`, others.

        Those are the cells with data that share a parameter with the segment.
        """
        numbers = np.arange(len(available))
        in_segment = np.isin(numbers, problem.cells.beside(available))
        is_local = in_segment & (has_data | np.resize(problem.cells.active, len(available)))
        tied = [k for part in problem.parts if is_local[[*part.arms]].any() for k in part.arms]
        is_wide = is_local | (has_data & np.isin(numbers, tied))
        params = {*problem.params_of(np.flatnonzero(is_wide).tolist())}
        searched = max(len(params.intersection(x.params)) for x in problem.separate_models)
        is_kept = is_wide if borrows and searched <= _MOST_PARAMETERS else is_local
        narrowed = _only(problem, tuple(is_kept.tolist()))
        tests = 1 + bool((is_wide > is_local).any())
        return cls(narrowed, np.flatnonzero(is_kept), int(is_local.sum()), tests)


@cached
def _only(problem: Problem, is_kept: tuple[bool, ...]) -> Problem:
    return problem.only(np.array(is_kept))


class Judge(Numeric):
    """The two stopping rules on the cells of a scope, for simulator and agent alike."""

    numeric = ("model",)

    def __init__(self, stopping: Stopping, problem: Problem, arms: int, tests: int) -> None:
        self.model, self._arms, self._margin = model_of(problem), arms, stopping.margin
        self._delta = {STOP: stopping.delta / 2, STOP_IF_MODEL_HOLDS: stopping.delta / 2 / tests}

    def _dispersion(self, tally: TallyArrays, kind: str) -> Array:
        level = evidence_level(tally, self._delta[STOP] / self._arms)
        dispersion = cautious(self.model.noise, tally).upper(level)
        if self.model.family.dispersion is not None:
            return dispersion
        # A second reward of some arm will soon show the scatter, and is worth waiting for.
        dispersion = jnp.where((tally.counts > 1).any(), dispersion, UNKNOWN)
        return dispersion * jnp.where(tally.freedom.sum() > 0, 1, _UNCONFIRMED[kind] ** 2)

    def deviance(self, tally: TallyArrays) -> Deviance:
        """The deviance that the second kind of stop bounds."""
        return Deviance.of(self.model.family, tally, self._dispersion(tally, STOP_IF_MODEL_HOLDS))

    @jit("soon", 1)
    def without_formulas(self, tally: TallyArrays, available: Array, is_open: Array) -> Array:
        """The arm of the first kind of stop, or -1. It is sought only while it `is_open`."""
        level = np.log(max(self._arms - 1, 1) / self._delta[STOP])
        args = tally, self._dispersion(tally, STOP), level, self._margin, available, is_open
        return pairwise.winner(self.model, *args)

    def by_formulas(
        self, partitions: Partitions, bounds: Sequence[Bounds], available: Array | None
    ) -> Array:
        """The arm of the second kind of stop, or -1. It stands only if the formulas fit."""
        profile = Profile(partitions, bounds, self._delta[STOP_IF_MODEL_HOLDS], available)
        is_safe = profile.beaten(self._margin) > profile.budget
        fits = jnp.where(is_safe, jnp.minimum(profile.wins(), 1e300), jnp.inf)
        return jnp.where(is_safe.any(), fits.argmin(), -1)

    @jit("soon", 2)
    def after_search(
        self, partitions: Partitions, tally: TallyArrays, available: Array | None
    ) -> Array:
        """The arm of the second kind of stop, or -1, from a thorough search at a single look."""
        bounds = partitions.thorough(self.deviance(tally), available)
        return self.by_formulas(partitions, bounds, available)


@cached
def _judge(problem: Problem, stopping: Stopping, arms: int, tests: int) -> Judge:
    return Judge(stopping, problem, arms, tests)


def judge_of(stopping: Stopping, scope: Scope) -> Judge:
    """The judge of a scope."""
    return _judge(scope.problem, stopping, scope.arms, scope.tests)


class Stops(NamedTuple):
    """A run's record of when it could have stopped.

    Attributes:
        earliest: A row for each kind of stop, with the round and the arm of its first; or -1.
        partitions: The state of the partitions of Θ, which the second kind searches.
        next_check: The number of rewards from which the model check may be run again.
    """

    earliest: Array
    partitions: PartitionState
    next_check: Scalar

    @property
    def arms(self) -> np.ndarray:
        """The arm of the first stop of each kind, or -1; for use outside compiled code."""
        return np.asarray(self.earliest)[..., 1]


class Watch(Numeric):
    """Records when a simulated run could first have stopped. The second kind includes the first."""

    numeric = "_judge", "_partitions", "_fitters"

    def __init__(self, stopping: Stopping, problem: Problem, available: np.ndarray) -> None:
        scope = Scope.of(problem, available, available)
        self._judge, self._fitters = judge_of(stopping, scope), fitters_of(scope.problem)
        self._partitions = None if missing(scope.problem) else partitions_of(scope.problem)
        self._cells, self._available = scope.cells, available[scope.cells]

    def init(self) -> Stops:
        """The record before any data."""
        state = self._partitions.init() if self._partitions else ()
        return Stops(-np.ones((2, 2)), state, np.float64(0))

    def scoped(self, tally: TallyArrays) -> TallyArrays:
        """The part of a tally that the record's caches are built from. Runs may come first."""
        return TallyArrays(*tally.columns[..., self._cells])

    @jit("soon", 1)
    def __call__(self, stops: Stops, tally: TallyArrays, allowed: Array | None = None) -> Stops:
        """The record after new rewards. No stop names an arm that the rules have not `allowed`."""
        earliest, state, next_check = stops
        judge, tally = self._judge, tally.at(self._cells)
        first = judge.without_formulas(tally, self._available, earliest[0, 0] < 0)
        second: Array = np.array(-1)
        if self._partitions:
            bounds, state = self._partitions.current(state, tally, judge.deviance(tally))
            second = judge.by_formulas(self._partitions, bounds, unless_all(self._available))
        needs_check = (first < 0) & (second >= 0) & (earliest[1, 0] < 0)
        is_due = needs_check & (tally.t >= next_check)
        unchecked: Array = jnp.array(False)
        model_holds = refresh(
            is_due, lambda _: passes(judge.model, self._fitters, tally, LEVEL), unchecked
        )
        arms = jnp.stack([first, jnp.where(model_holds, second, first)])
        arms = jnp.where(arms < 0, -1, jnp.asarray(self._cells)[arms])
        arms = arms if allowed is None else jnp.where(allowed[arms], arms, -1)
        now = jnp.stack([jnp.full(2, tally.t), arms], axis=1)
        is_first_stop = (earliest[:, 0] < 0) & (arms >= 0)
        next_check = jnp.where(is_due, 1.05 * tally.t, next_check)
        return Stops(jnp.where(is_first_stop[:, None], now, earliest), state, next_check)


@in_float64
def verdict(stopping: Stopping, problem: Problem, whole: TallyArrays, among: np.ndarray) -> Verdict:
    """The answer now, about the cells that `among` marks."""
    scope = Scope.of(problem, np.asarray(whole.counts > 0), among)
    cells, noise = problem.cells, problem.noise
    judge, tally, available = judge_of(stopping, scope), whole.at(scope.cells), among[scope.cells]
    names = [problem.names[k] for k in scope.cells]
    claim = f"within {stopping.margin:g} of the best" if stopping.margin else "best"
    claim += "" if available.sum() == cells.active.sum() else " of the available arms"
    risk, assumes, caveat = f"error at most {stopping.delta:g}", "", ""
    if noise.family.dispersion is None and (tally.counts > 1).any() and not tally.freedom.any():
        assumes = noise.stand_in
        caveat = (
            " One total for each arm does not show how the rewards scatter, so "
            + (f"this rests on {assumes}." if assumes else "no arm can be named.")
            + " Single rewards, several totals for an arm, or an sd column would show it."
        )

    if (arm := int(judge.without_formulas(tally, available, np.True_))) >= 0:
        text = f"Stop: {names[arm]} is {claim}, whether or not the formulas hold ({risk})."
        return Verdict(STOP, cells.arm(scope.cells[arm]), (), text + caveat, assumes)
    if not missing(scope.problem):
        arm = int(judge.after_search(partitions_of(scope.problem), tally, unless_all(available)))
    if arm < 0:
        text = f"Go on: no arm is yet known to be {claim} with {risk}."
        return Verdict(GO_ON, None, (), text + ("" if assumes else caveat))
    _, tests = examine(scope.problem, tally)
    if tests.p_means < LEVEL:
        cause = "the model check fails, so the formulas cannot name the best arm"
        return Verdict(GO_ON, None, (), f"Go on: {cause}.")
    unchecked = (*compress(names, available & _unchecked(judge, tally, arm, stopping.margin)),)
    text = f"Only if the formulas hold: {names[arm]} is {claim} ({risk})."
    if unchecked:
        text += f" Too little data to check the formulas of: {listing(unchecked)}."
    return Verdict(
        STOP_IF_MODEL_HOLDS, cells.arm(scope.cells[arm]), unchecked, text + caveat, assumes
    )


def _unchecked(judge: Judge, tally: TallyArrays, winner: int, margin: float) -> np.ndarray:
    """Marks the arms whose own 99% interval would still let them beat the winner."""
    model, level = judge.model, _Z_99**2 / 2
    if model.utility_needs_theta:
        return np.asarray(tally.counts < 30)
    with np.errstate(all="ignore"):
        dispersion = cautious(model.noise, tally, NUMPY).upper(level, NUMPY)
        budget = level * dispersion / np.maximum(tally.counts, 1)
        low, high = model.family.interval(NUMPY, tally.means, budget)
    lowest, highest = map(np.asarray, model.utility.extremes(low, high))
    floor = lowest[winner] if tally.counts[winner] else -np.inf
    is_contender = (highest > floor + margin) & (np.arange(model.n_arms) != winner)
    return np.asarray((tally.counts == 0) | is_contender)

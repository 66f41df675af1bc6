"""May the experiment stop? Each of the two kinds of stop spends half of δ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.bayes.prior import is_available
from symbandit.data.tally import Tally
from symbandit.engine.backend import Array, in_float64, jit, refresh, unless_all
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.errors import listing, number
from symbandit.evidence import pairwise, survey
from symbandit.evidence.check import LEVEL, check, p_scatter, passes
from symbandit.evidence.profile import Profile
from symbandit.evidence.survey import Surveys, View

STOP, STOP_IF_MODEL_HOLDS, GO_ON = "stop", "stop-if-model-holds", "go-on"
_Z_99 = 2.576


class Winners(NamedTuple):
    """The arm of each kind of stop, or -1. The second still needs the model check to pass."""

    first: Array
    second: Array
    is_noisy: Array


class Stops(NamedTuple):
    """`found` holds the round and the arm of the first stop of each kind, or -1."""

    found: Array
    surveys: Surveys
    next_check: Array


@dataclass(frozen=True)
class Stopping:
    """Records when one run could first have stopped. The second kind includes the first."""

    delta: float
    margin: float

    def __post_init__(self) -> None:
        number("delta", self.delta, 0, 1)
        number("margin", self.margin, closed=True)

    def init(self, engine: Engine) -> Stops:
        """Before any data."""
        return Stops(
            -np.ones((2, 2)),
            survey.blank(engine) if is_available(engine.problem) else (),
            np.float64(0),
        )

    def _winners(
        self, engine: Engine, tally: TallyArrays, views: Sequence[View], available: Array | None
    ) -> Winners:
        """The rule, for simulator and agent alike. Without views the formulas name no arm."""
        everyone = np.ones(engine.n_arms, bool) if available is None else available
        first = pairwise.winner(engine, tally, self.delta / 2, self.margin, everyone)
        is_noisy = refresh(
            first >= 0, lambda _, tally: p_scatter(engine, tally) < LEVEL, jnp.array(False), tally
        )
        second = jnp.array(-1)
        if views:
            profile = Profile(engine, views, self.delta / 2, available)
            is_safe = profile.beaten(self.margin) > profile.budget
            fits = jnp.where(is_safe, jnp.minimum(profile.wins(), 1e300), jnp.inf)
            second = jnp.where(is_safe.any() & (first < 0), fits.argmin(), -1)
        return Winners(jnp.where(is_noisy, -1, first), second, is_noisy)

    @partial(jax.jit, static_argnums=(0, 1), inline=True)
    def watch(self, engine: Engine, stops: Stops, tally: TallyArrays) -> Stops:
        """After new rewards."""
        found, surveys, next_check = stops
        views, surveys = survey.current(engine, surveys, tally) if surveys else ((), ())
        first, arm, _ = self._winners(engine, tally, views, None)
        is_due = (arm >= 0) & (found[1, 0] < 0) & (tally.t >= next_check)
        fits = refresh(
            is_due, lambda _, tally: passes(engine, tally, LEVEL), jnp.array(False), tally
        )
        arms = jnp.stack([first, jnp.where(fits, arm, first)])
        now = jnp.stack([jnp.full(2, tally.t), arms], axis=1)
        return Stops(
            jnp.where(((found[:, 0] < 0) & (arms >= 0))[:, None], now, found),
            surveys,
            jnp.where(is_due, 1.05 * tally.t, next_check),
        )

    @jit("soon", static_argnums=(0, 1))
    def _look(self, engine: Engine, tally: TallyArrays, available: Array | None) -> Winners:
        has_prior = is_available(engine.problem)
        views = survey.thorough(engine, tally, available) if has_prior else ()
        return self._winners(engine, tally, views, available)

    @in_float64
    def verdict(self, engine: Engine, tally: Tally, available: np.ndarray) -> "Verdict":
        """The answer now, about the available arms."""
        names, arrays = engine.names, TallyArrays(*engine.problem.records(tally).totals()[:3, 0])
        first, second, is_noisy = map(int, self._look(engine, arrays, unless_all(available)))
        claim = f"within {self.margin:g} of the best" if self.margin else "best"
        claim += "" if available.all() else " of the available arms"
        risk = f"error at most {self.delta:g}"
        if first >= 0:
            text = f"Stop: {names[first]} is {claim}, whether or not the formulas hold ({risk})."
            return Verdict(STOP, names[first], (), text)
        if is_noisy:
            cause = "the rewards scatter more than sigma says, and every verdict rests on sigma"
            return Verdict(GO_ON, None, (), f"Go on: {cause}. Raise it.")
        if second < 0:
            return Verdict(
                GO_ON, None, (), f"Go on: no arm is yet known to be {claim} with {risk}."
            )
        if not check(engine.problem, tally).ok:
            cause = "the model check fails, so the formulas cannot name the best arm"
            return Verdict(GO_ON, None, (), f"Go on: {cause}.")
        unchecked = tuple(
            names[k] for k in _unchecked(engine, arrays, second, self.margin) if available[k]
        )
        text = f"Only if the formulas hold: {names[second]} is {claim} ({risk})."
        text += (
            f" Too little data to check the formulas of: {listing(unchecked)}." if unchecked else ""
        )
        return Verdict(STOP_IF_MODEL_HOLDS, names[second], unchecked, text)


def _unchecked(engine: Engine, tally: TallyArrays, winner: int, margin: float) -> np.ndarray:
    """The arms whose own 99% interval would still let them beat the winner."""
    is_open = tally.counts == 0
    if engine.problem.utility_needs_theta:
        return np.flatnonzero(tally.counts < 30)
    low, high = engine.family.interval(tally.means, _Z_99**2 / 2 / np.maximum(tally.counts, 1))
    lowest, highest = map(np.asarray, engine.utility.extremes(low, high))
    floor = lowest[winner] if tally.counts[winner] else -np.inf
    return np.flatnonzero(
        is_open | ((highest > floor + margin) & (np.arange(engine.n_arms) != winner))
    )


@dataclass(frozen=True, repr=False)
class Verdict:
    """An answer to "may I stop?".

    Attributes:
        answer: "stop", "stop-if-model-holds" or "go-on".
        arm: The best arm, unless the answer is to go on.
        unchecked: For "stop-if-model-holds", the arms with too little data to check their formula.
        text: The same in a sentence.
    """

    answer: str
    arm: str | None
    unchecked: tuple[str, ...]
    text: str

    def __repr__(self) -> str:
        return self.text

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
from symbandit.engine.backend import Array, in_float64, jit, refresh
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.errors import listing, number
from symbandit.evidence import pairwise, survey
from symbandit.evidence.check import LEVEL, check, passes
from symbandit.evidence.profile import Profile
from symbandit.evidence.survey import Surveys, View

STOP, STOP_IF_MODEL_HOLDS, GO_ON = "stop", "stop-if-model-holds", "go-on"
_Z_99 = 2.576


def _model_winner(engine: Engine, views: Sequence[View], delta: Array, margin: Array) -> Array:
    """The arm that no θ in the likelihood set beats by more than the margin; or -1."""
    profile = Profile(engine, views, delta)
    is_safe = profile.beaten(margin) > profile.budget
    return jnp.where(
        is_safe.any(), jnp.where(is_safe, jnp.minimum(profile.wins(), 1e300), jnp.inf).argmin(), -1
    )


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

    @partial(jax.jit, static_argnums=(0, 1), inline=True)
    def watch(self, engine: Engine, stops: Stops, tally: TallyArrays) -> Stops:
        """After new rewards."""
        found, surveys, next_check = stops
        second = first = pairwise.winner(engine, tally, self.delta / 2, self.margin)
        if surveys:
            views, surveys = survey.current(engine, surveys, tally)
            arm = _model_winner(engine, views, self.delta / 2, self.margin)
            is_due = (arm >= 0) & (found[1, 0] < 0) & (tally.t >= next_check)
            fits = refresh(
                is_due, lambda _, tally: passes(engine, tally, LEVEL), jnp.array(False), tally
            )
            second = jnp.where(fits & (first < 0), arm, first)
            next_check = jnp.where(is_due, 1.05 * tally.t, next_check)
        arms = jnp.stack([first, second])
        now = jnp.stack([jnp.full(2, tally.t), arms], axis=1)
        return Stops(
            jnp.where(((found[:, 0] < 0) & (arms >= 0))[:, None], now, found), surveys, next_check
        )

    @jit("soon", static_argnums=(0, 1))
    def _winners(self, engine: Engine, tally: TallyArrays) -> tuple[Array, Array]:
        first = pairwise.winner(engine, tally, self.delta / 2, self.margin)
        if not is_available(engine.problem):
            return first, -1
        return first, _model_winner(
            engine, survey.thorough(engine, tally), self.delta / 2, self.margin
        )

    @in_float64
    def verdict(self, engine: Engine, tally: Tally) -> "Verdict":
        """The answer now."""
        names, arrays = engine.names, TallyArrays(*engine.problem.records(tally).totals()[:3, 0])
        first, second = map(int, self._winners(engine, arrays))
        claim = f"within {self.margin:g} of the best" if self.margin else "best"
        risk = f"error at most {self.delta:g}"
        if first >= 0:
            text = f"Stop: {names[first]} is {claim}, whether or not the formulas hold ({risk})."
            if "sigma" in check(engine.problem, tally).faults:
                return Verdict(
                    GO_ON,
                    None,
                    (),
                    "Go on: the rewards scatter more than sigma says, and every verdict rests on "
                    "sigma. Raise it.",
                )
            return Verdict(STOP, names[first], (), text)
        if second < 0:
            return Verdict(
                GO_ON, None, (), f"Go on: no arm is yet known to be {claim} with {risk}."
            )
        if not check(engine.problem, tally).ok:
            return Verdict(
                GO_ON,
                None,
                (),
                "Go on: the model check fails, so the formulas cannot name the best arm.",
            )
        unchecked = tuple(names[k] for k in _unchecked(engine, arrays, second, self.margin))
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

"""May the experiment stop? Each of the two kinds of stop spends half of δ."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, Scalar, in_float64, refresh, unless_all
from symbandit._jax.programs import jit
from symbandit.data.arrays import TallyArrays
from symbandit.decision import pairwise
from symbandit.decision.check import LEVEL, examine, passes
from symbandit.errors import listing, number
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import UNKNOWN, cautious
from symbandit.inference.prior import missing
from symbandit.notes import Note
from symbandit.sets import partition
from symbandit.sets.bounds import Bounds
from symbandit.sets.engine import Engine
from symbandit.sets.partition import Partitions
from symbandit.sets.profile import Profile, evidence_level

STOP, STOP_IF_MODEL_HOLDS, GO_ON = "stop", "stop-if-model-holds", "go-on"
STOP_UNSAFE = "stop-unsafe"
_Z_99 = 2.576
_UNCONFIRMED = {STOP: 1.5, STOP_IF_MODEL_HOLDS: 2.0}
"""A σ that no scatter has confirmed is often a guess, so a verdict allows for so many times it."""


class Stops(NamedTuple):
    """`found` holds the round and the arm of the first stop of each kind, or -1."""

    found: Array
    partitions: Partitions
    next_check: Scalar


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
            () if missing(engine.problem) else partition.blank(engine),
            np.float64(0),
        )

    def _dispersion(self, engine: Engine, tally: TallyArrays, kind: str) -> Array:
        level = evidence_level(tally, self.delta / (2 * engine.n_arms))
        found = cautious(engine.problem.noise, tally).upper(level)
        if engine.family.dispersion is not None:
            return found
        # A second reward of some arm will soon show the scatter, and is worth waiting for.
        found = jnp.where((tally.counts > 1).any(), found, UNKNOWN)
        return found * jnp.where(tally.freedom.sum() > 0, 1, _UNCONFIRMED[kind] ** 2)

    def _deviance(self, engine: Engine, tally: TallyArrays) -> Deviance:
        dispersion = self._dispersion(engine, tally, STOP_IF_MODEL_HOLDS)
        return Deviance.of(engine.family, tally, dispersion)

    def winners(
        self,
        engine: Engine,
        tally: TallyArrays,
        bounds: Sequence[Bounds],
        available: Array | None,
        is_open: Array | bool = True,
    ) -> tuple[Array, Array]:
        """The rule, for simulator and agent alike: the arm of each kind of stop, or -1.

        The second needs bounds, and stands only if the formulas fit the means. The first is
        sought only while it `is_open`.
        """
        everyone = np.ones(engine.n_arms, bool) if available is None else available
        dispersion = self._dispersion(engine, tally, STOP)
        first = pairwise.winner(
            engine, tally, dispersion, self.delta / 2, self.margin, everyone, is_open
        )
        if not bounds:
            return first, jnp.array(-1)
        profile = Profile(engine, bounds, self.delta / 2, available)
        is_safe = profile.beaten(self.margin) > profile.budget
        fits = jnp.where(is_safe, jnp.minimum(profile.wins(), 1e300), jnp.inf)
        return first, jnp.where(is_safe.any() & (first < 0), fits.argmin(), -1)

    @jit("soon", 3)
    def watch(
        self,
        engine: Engine,
        available: tuple[bool, ...],
        stops: Stops,
        tally: TallyArrays,
        allowed: Array | None = None,
    ) -> Stops:
        """After new rewards. No stop names an arm that a trial's rules have not `allowed`."""
        found, partitions, next_check = stops
        bounds: Sequence[Bounds] = ()
        if partitions:
            deviance = self._deviance(engine, tally)
            bounds, partitions = partition.current(engine, partitions, tally, deviance)
        first, arm = self.winners(
            engine, tally, bounds, unless_all(np.array(available)), found[0, 0] < 0
        )
        is_due = (arm >= 0) & (found[1, 0] < 0) & (tally.t >= next_check)
        unchecked: Array = jnp.array(False)
        fits = refresh(
            is_due,
            lambda _, tally: passes(engine, tally, LEVEL, means_only=True),
            unchecked,
            tally,
        )
        arms = jnp.stack([first, jnp.where(fits, arm, first)])
        arms = arms if allowed is None else jnp.where(allowed[arms], arms, -1)
        now = jnp.stack([jnp.full(2, tally.t), arms], axis=1)
        return Stops(
            jnp.where(((found[:, 0] < 0) & (arms >= 0))[:, None], now, found),
            partitions,
            jnp.where(is_due, 1.05 * tally.t, next_check),
        )

    @jit("soon", 2)
    def _look(
        self, engine: Engine, tally: TallyArrays, available: Array | None
    ) -> tuple[Array, Array]:
        deviance = self._deviance(engine, tally)
        bounds = () if missing(engine.problem) else partition.thorough(engine, deviance, available)
        return self.winners(engine, tally, bounds, available)

    @in_float64
    def verdict(self, engine: Engine, tally: TallyArrays, available: np.ndarray) -> "Verdict":
        """The answer now, about the available arms."""
        names, noise = engine.names, engine.problem.noise
        first, second = map(int, self._look(engine, tally, unless_all(available)))
        claim = f"within {self.margin:g} of the best" if self.margin else "best"
        roster = engine.problem.roster
        claim += "" if available.sum() == roster.active.sum() else " of the available arms"
        risk, assumes, caveat = f"error at most {self.delta:g}", "", ""
        if noise.family.dispersion is None and (tally.counts > 1).any() and not tally.freedom.any():
            assumes = noise.stand_in
            caveat = (
                " One total for each arm does not show how the rewards scatter, so "
                + (f"this rests on {assumes}." if assumes else "no arm can be named.")
                + " Single rewards, several totals for an arm, or an sd column would show it."
            )
        if first >= 0:
            text = f"Stop: {names[first]} is {claim}, whether or not the formulas hold ({risk})."
            return Verdict(STOP, roster.arm(first), (), text + caveat, assumes)
        if second < 0:
            text = f"Go on: no arm is yet known to be {claim} with {risk}."
            return Verdict(GO_ON, None, (), text + ("" if assumes else caveat))
        if examine(engine, tally)[1].p_means < LEVEL:
            cause = "the model check fails, so the formulas cannot name the best arm"
            return Verdict(GO_ON, None, (), f"Go on: {cause}.")
        is_unchecked = _unchecked(engine, tally, second, self.margin) & available
        unchecked = tuple(compress(names, is_unchecked))
        text = f"Only if the formulas hold: {names[second]} is {claim} ({risk})."
        text += (
            f" Too little data to check the formulas of: {listing(unchecked)}." if unchecked else ""
        )
        return Verdict(STOP_IF_MODEL_HOLDS, roster.arm(second), unchecked, text + caveat, assumes)


def _unchecked(engine: Engine, tally: TallyArrays, winner: int, margin: float) -> np.ndarray:
    """Marks the arms whose own 99% interval would still let them beat the winner."""
    if engine.problem.utility_needs_theta:
        return np.asarray(tally.counts < 30)
    level = _Z_99**2 / 2
    budget = (
        level * cautious(engine.problem.noise, tally).upper(level) / np.maximum(tally.counts, 1)
    )
    low, high = engine.family.interval(JAX, tally.means, budget)
    lowest, highest = map(np.asarray, engine.utility.extremes(low, high))
    floor = lowest[winner] if tally.counts[winner] else -np.inf
    is_rival = (highest > floor + margin) & (np.arange(engine.n_arms) != winner)
    return np.asarray((tally.counts == 0) | is_rival)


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

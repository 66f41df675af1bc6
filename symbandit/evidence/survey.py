"""Sound bounds on the deviance over all of Θ, kept up to date for one run.

They serve the likelihood sets, stopping, and the policies that look for the nearest rival.
The cover is laid anew only now and then, but the bounds always use the current tally.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.bayes.prior import prior_of
from symbandit.engine.backend import Array, constant, refresh
from symbandit.engine.cover import refine
from symbandit.engine.deviance import HUGE, Deviance, Stamp
from symbandit.engine.engine import Engine
from symbandit.engine.fit import coarse_cover
from symbandit.engine.table import LoweredTable
from symbandit.engine.tally import TallyArrays
from symbandit.exact.enclosure import Enclosure

_REACH = 60.0
"""Cells whose deviance is this far above the evidence are not worth refining."""


class Survey(NamedTuple):
    """One part's cover, its cells' log prior masses, and the tally that it was laid for."""

    cells: Enclosure
    log_mass: Array
    stamp: Stamp


class View(NamedTuple):
    """A survey against the current tally: `least` bounds each cell's deviance from below.

    `log_evidence` bounds the log of the prior mean of exp(-deviance / 2) from below.
    """

    cells: Enclosure
    deviance: Deviance
    least: Array
    log_evidence: Array


class Surveyor:
    """For one part. Without `uses_prior` the evidence is that of the best cell."""

    def __init__(self, engine: Engine, g: int, uses_prior: bool) -> None:
        self._engine, self._arms = engine, engine.arms[g]
        self._part: Any = engine.parts[g]
        self._prior = (
            prior_of(engine.problem, engine.problem.parts[g].params) if uses_prior else None
        )
        self._first = (
            self._part.cover(self._prior.knots(24)) if self._prior else coarse_cover(engine, g)
        )
        self._is_fixed = isinstance(self._part, LoweredTable)
        self._start = Survey(
            self._first, constant(lambda: self._mass(self._first)), Stamp.never(len(self._arms))
        )

    def _mass(self, cells: Enclosure) -> Array:
        return (
            self._prior.log_mass(cells.low, cells.high)
            if self._prior
            else jnp.zeros(len(cells.axis))
        )

    def lay(self, tally: TallyArrays, fine: bool = False, available: Array | None = None) -> Survey:
        """A cover that is finest where the evidence lies and where each arm nearly wins."""
        if self._is_fixed:
            return self._start
        deviance = Deviance(self._engine, tally, self._arms)

        own = None if available is None else available[self._arms]

        def measure(cells: Enclosure) -> Array:
            cells = cells.among(jnp, own)
            return jnp.vstack(
                [cells.possible, deviance.least(cells), deviance.most(cells), self._mass(cells)]
            )

        def urgency(measures: Array, _: Array) -> Array:
            possible, (least, most, mass) = measures[:-3] == 1, measures[-3:]
            upper, lower = (
                jnp.where(jnp.isnan(mass), -jnp.inf, mass - x / 2) for x in (least, most)
            )
            nearest = jnp.where(possible, least, HUGE).min(1, keepdims=True)
            behind = jnp.minimum(
                jnp.where(possible, least - nearest, HUGE).min(0), 2 * (upper.max() - upper)
            )
            doubt = jnp.minimum(most - least, 50) + (possible.sum(0) > 1) + 1e-3
            is_near = least < _REACH - 2 * jax.nn.logsumexp(lower)
            return jnp.where(is_near, jnp.log(doubt) - 0.12 * behind, -jnp.inf)

        sizes = ((20, 6), (100, 32)) if len(self._first.low) == 1 else ((28, 24), (160, 256))
        cells, is_real = refine(
            self._part, self._first, deviance.weights, measure, urgency, sizes[fine]
        )
        return Survey(
            cells, jnp.where(is_real, self._mass(cells), -jnp.inf), Stamp(*tally.of(self._arms)[:2])
        )

    def init(self) -> Survey | None:
        """The state before any data."""
        if self._is_fixed:
            return None
        shapes = jax.eval_shape(self.lay, TallyArrays.empty(self._engine.n_arms))
        blank: Survey = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        return blank._replace(stamp=self._start.stamp)

    def view(self, survey: Survey, tally: TallyArrays) -> View:
        """The bounds now."""
        deviance = Deviance(self._engine, tally, self._arms)
        cells = jax.tree.map(jnp.asarray, survey.cells)
        return View(
            cells,
            deviance,
            deviance.least(cells),
            jax.nn.logsumexp(survey.log_mass - deviance.most(cells) / 2),
        )

    def current(self, survey: Survey | None, tally: TallyArrays) -> tuple[View, Survey | None]:
        """The bounds now, and the state for the next round."""
        if survey is not None:
            is_stale = survey.stamp.is_outdated(self._engine, tally, self._arms, 1.7)
            survey = refresh(is_stale, lambda _, tally: self.lay(tally), survey, tally)
        return self.view(self._start if survey is None else survey, tally), survey


Surveys = tuple[Survey | None, ...]


@lru_cache(maxsize=64)
def surveyors(engine: Engine, uses_prior: bool = True) -> list[Surveyor]:
    """One for each part of the problem."""
    return [Surveyor(engine, g, uses_prior) for g in range(len(engine.parts))]


def blank(engine: Engine, uses_prior: bool = True) -> Surveys:
    """The state of all parts before any data."""
    return tuple(surveyor.init() for surveyor in surveyors(engine, uses_prior))


def current(
    engine: Engine, state: Surveys, tally: TallyArrays, uses_prior: bool = True
) -> tuple[tuple[View, ...], Surveys]:
    """The view of every part, and the state for the next round."""
    pairs = zip(surveyors(engine, uses_prior), state, strict=True)
    views, state = zip(
        *(surveyor.current(survey, tally) for surveyor, survey in pairs), strict=True
    )
    return views, state


def thorough(engine: Engine, tally: TallyArrays, available: Array | None) -> tuple[View, ...]:
    """The view of every part from a fine cover, for a single look."""
    return tuple(
        surveyor.view(surveyor.lay(tally, True, available), tally) for surveyor in surveyors(engine)
    )

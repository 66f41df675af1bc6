"""Information-directed sampling: shares that weigh an arm's regret against what it teaches."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import JAX, Array
from symbandit._jax.cache import Cache
from symbandit._jax.draws import Draws
from symbandit._jax.forms import Numeric
from symbandit._jax.programs import cached, jit
from symbandit.data.arrays import TallyArrays
from symbandit.decision.comparison import leader
from symbandit.errors import InputError
from symbandit.inference import posterior
from symbandit.inference.dispersion import estimate, excess_scatter
from symbandit.inference.model import model_of
from symbandit.policies.drawing import DrawingPolicy
from symbandit.policies.information import shares_of
from symbandit.policies.policy import Choice, Sampler, View, compiled
from symbandit.problem.problem import Problem
from symbandit.sets.engine import Engine

DRAWS = 128

AHEAD = 0.15
"""The shares are planned for this many more pulls, as a share of the segment's rewards so far."""


class Planned(NamedTuple):
    """By segment and arm, the running sum of the shares, and the arms that they were made for."""

    cumulative: Array
    allowed: Array


class DirectedState(NamedTuple):
    """The posterior's state, if the formulas are used; and the cache of the shares."""

    posterior: posterior.State | None
    planned: Cache


class Beliefs(Numeric):
    """Draws of the true means: from the working posterior, or from each arm's own data."""

    numeric = "model", "posterior", "places"

    def __init__(self, problem: Problem, formulas: bool) -> None:
        self.model, self.places = model_of(problem), problem.cells.places
        self.posterior = posterior.working_posterior(problem) if formulas else None

    def draws(
        self, state: posterior.State | None, tally: TallyArrays, rng: Array
    ) -> tuple[Array, Array]:
        """The means and their utilities, as arrays of draws by cells."""
        if self.posterior and state:
            drawn = self.posterior.draws(DRAWS, state, tally, rng)
            return drawn.mean, drawn.utility
        dispersion, family = estimate(self.model.noise, tally), self.model.family

        def one(rng: Array) -> Array:
            draws = Draws(rng)
            return family.draw_means(JAX, draws, tally.counts, tally.sums, dispersion.draw(draws))

        means = jax.vmap(one)(jax.random.split(rng, DRAWS))
        return means, self.model.utility(means.T).T

    def shares(
        self, state: posterior.State | None, tally: TallyArrays, allowed: Array, rng: Array
    ) -> Array:
        """Each segment's shares among its allowed arms."""
        noise, family = self.model.noise, self.model.family
        means, utilities = self.draws(state, tally, jax.random.fold_in(rng, 1))
        variance = family.variance(JAX, family.inside(JAX, means)) * jnp.ones_like(means)
        dispersion = estimate(noise, tally).value * excess_scatter(noise, tally)
        counts = tally.counts.reshape(allowed.shape)
        shares = jax.vmap(shares_of, (1, 1, 0, 0, None, 0))(
            utilities.reshape(-1, *allowed.shape),
            means.reshape(-1, *allowed.shape),
            (dispersion * variance.mean(0)).reshape(allowed.shape),
            allowed,
            jnp.asarray(self.places),
            AHEAD * counts.sum(1),
        )
        if self.posterior:
            return shares
        is_untried = allowed & (counts == 0)  # with no formula, only a reward says anything of it
        return jnp.where(is_untried.any(1, keepdims=True), is_untried, shares)

    @jit("soon", 1)
    def planned(
        self, state: DirectedState, tally: TallyArrays, allowed: Array, rng: Array
    ) -> Cache:
        """The cache of the shares, for a posterior that is current. It has that one's origin."""
        cache, allowed = state.planned, allowed.reshape(self.model.is_active.shape)
        allowed = jnp.where(allowed.any(1, keepdims=True), allowed, cache.value.allowed)
        is_changed = (allowed != cache.value.allowed).any()
        cache = cache.replaced(cache.value._replace(allowed=allowed), is_changed)
        if state.posterior is None:
            is_due, rng = (
                posterior.has_grown(cache.tally, tally),
                jax.random.fold_in(rng, 0),
            )
        else:
            ensemble = state.posterior.ensemble
            is_due, tally, rng = cache.differs_from(ensemble), ensemble.tally, ensemble.key

        def build(old: Planned, tally: TallyArrays, rng: Array) -> Planned:
            sums = self.shares(state.posterior, tally, old.allowed, rng).cumsum(1)
            return old._replace(cumulative=sums / sums[:, -1:])

        return cache.current(tally, is_due, build, rng)


_beliefs = cached(Beliefs)


@dataclass(frozen=True)
class InformationDirected(DrawingPolicy):
    """Gives each arm a share, by weighing its regret against what it would teach about the best.

    It takes the formulas as a prior of the means, and lets the data say how far they are off. The
    shares change only as rewards come in, and are the exact propensities. It is the default of
    `Agent`.

    Args:
        formulas: If False, each arm is judged by its own rewards alone.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.InformationDirected(formulas=False)).policy.name
        'ids-free'
    """

    formulas: bool = True
    reads_squares = True
    short = "ids"

    def __post_init__(self) -> None:
        if not isinstance(self.formulas, bool | np.bool_):
            raise InputError(f"formulas must be True or False, not {self.formulas!r}.")
        vars(self).update(formulas=bool(self.formulas), uses_prior=bool(self.formulas))

    @property
    def name(self) -> str:
        if not self.is_built_in:
            return super().name
        return self.short if self.formulas else f"{self.short}-free"

    def view(self, engine: View) -> Beliefs:
        return _beliefs(engine.problem, self.formulas) if isinstance(engine, Engine) else engine

    def init(self, engine: View) -> DirectedState:
        beliefs = self.view(engine)
        is_active = beliefs.model.is_active
        planned = Cache.blank(Planned(np.zeros(is_active.shape), is_active), is_active.size)
        return DirectedState(beliefs.posterior.init() if beliefs.posterior else None, planned)

    def renewed(
        self, engine: View, state: DirectedState, tally: TallyArrays, allowed: Array, rng: Array
    ) -> DirectedState:
        beliefs = self.view(engine)
        if beliefs.posterior and state.posterior:
            current = beliefs.posterior.current(state.posterior, tally, rng)
            state = state._replace(posterior=current)
        return state._replace(planned=beliefs.planned(state, tally, allowed, rng))

    def sampler(
        self, engine: View, state: DirectedState, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Sampler, DirectedState]:
        state = self.renewed(engine, state, tally, allowed, rng)
        segments, arms = state.planned.value.cumulative.shape
        segment = jnp.argmax(allowed) // arms if segments > 1 else 0
        cumulative = state.planned.value.cumulative[segment]

        def draw(_: TallyArrays, rng: Array) -> Choice:
            return Choice(segment * arms + (cumulative <= Draws(rng).random(())).sum())

        return draw, state

    def shares(self, state: DirectedState) -> np.ndarray:
        return np.diff(state.planned.value.cumulative, prepend=0).clip(0).ravel()

    @compiled
    def best(self, engine: View, state: DirectedState, tally: TallyArrays, among: Array) -> Array:
        _, utilities = self.view(engine).draws(state.posterior, tally, keys.key(0))
        is_known = among & (self.formulas | (tally.counts > 0))
        return leader(jnp, utilities, jnp.where(is_known.any(), is_known, among))

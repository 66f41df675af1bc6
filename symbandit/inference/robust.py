"""One run's posterior in the robust model, kept so that a draw each round is cheap."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, refresh, while_loop
from symbandit._jax.cache import Cache, Frozen
from symbandit._jax.draws import Draws
from symbandit._jax.programs import kept
from symbandit.data.arrays import TallyArrays
from symbandit.inference import smc
from symbandit.inference.approximation import Approximation, Grid, approximations
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import estimate
from symbandit.inference.misfit import SHARES, RobustDeviance, Shares, spread
from symbandit.inference.order import in_order
from symbandit.inference.prior import completed
from symbandit.sets.engine import Engine, engine_of

SIZE = 256
_GROWTH, _ARM_GROWTH, _GRID_GROWTH = 1.04, 3, 4
_LEAST_OVERLAP = 1 / 3


class Ensemble(NamedTuple):
    """Equally weighted draws, on the last axis, of θ, the formulas' means and each part's τ."""

    theta: Array
    means: Array
    tau: Array
    spread: Array


class RobustState(NamedTuple):
    """The ensemble is drawn anew from the grids as the data grow, and they are rebuilt rarely."""

    grids: tuple[Cache | None, ...]
    ensemble: Cache


class Draw(NamedTuple):
    """One draw from the posterior. The formulas' `means` and the `true` ones are by arm."""

    theta: Array
    means: Array
    true: Array


class RobustPosterior:
    """A draw of the true means uses the current tally; θ and τ lag by a few percent of it."""

    def __init__(self, engine: Engine, shares: Shares) -> None:
        self.engine, self.shares = engine_of(completed(engine.problem)), shares
        self._parts = approximations(self.engine)

    def init(self) -> RobustState:
        """The state before any data."""
        arms, grids = self.engine.n_arms, [part.blank() for part in self._parts]
        sizes = len(self.engine.problem.symbols), arms, len(grids)
        theta, means, tau = (np.zeros((size, SIZE)) for size in sizes)
        return RobustState(
            tuple(grid and Cache.blank((grid, grid.log_weight), arms) for grid in grids),
            Cache.blank(Ensemble(theta, means, tau, np.zeros(())), arms),
        )

    def current(self, state: RobustState, tally: TallyArrays, rng: Array) -> RobustState:
        """The state for this tally."""
        then = state.ensemble.tally
        is_due = (tally.t > _GROWTH * then.t) | (tally.counts > _ARM_GROWTH * then.counts).any()
        if isinstance(state.ensemble, Frozen):
            return state._replace(ensemble=state.ensemble.current(tally, is_due))
        return refresh(state.ensemble.is_stale(is_due), self._renewed, state, is_due, tally, rng)

    def _deviance(self, tally: TallyArrays) -> RobustDeviance:
        engine = self.engine
        plain = Deviance.of(engine.family, tally, estimate(engine.problem.noise, tally).value)
        return RobustDeviance.around(plain, spread(engine, plain), self.shares)

    def _renewed(
        self, old: RobustState, is_due: Array, tally: TallyArrays, rng: Array
    ) -> RobustState:
        cache = old.ensemble.dated(is_due, tally, rng)
        deviance, found = self._deviance(cache.tally), []
        for g, (part, grid) in enumerate(zip(self._parts, old.grids, strict=True)):
            own, rng = deviance.part(part.arms), jax.random.fold_in(cache.key, g)
            grid, by_tau = self._weighed(part, grid, own, cache.tally, jax.random.fold_in(rng, 0))
            cells = part.first_grid if grid is None else grid.value[0]
            draws = Draws(jax.random.fold_in(rng, 1))
            kept = smc.resample(jax.nn.logsumexp(by_tau, 0), draws.random(()), SIZE)
            kept = kept[np.random.default_rng(g).permutation(SIZE)]  # parts are independent
            theta = part.points(cells.at(kept), draws.random((SIZE,)))
            found.append((grid, theta, own.draw_tau(by_tau[:, kept], draws)))
        grids, thetas, taus = zip(*found, strict=True)
        theta = self.engine.by_param(thetas)
        means = self.engine.values(theta)[0]
        ensemble = Ensemble(theta, means, jnp.stack(taus), deviance.spread)
        return RobustState(grids, cache._replace(value=ensemble))

    def _weighed(
        self,
        part: Approximation,
        cache: Cache | None,
        deviance: RobustDeviance,
        tally: TallyArrays,
        rng: Array,
    ) -> tuple[Cache | None, Array]:
        """A part's grid, rebuilt if the posterior has left it; and its log weights for each τ."""

        def weigh(grid: Grid) -> Array:
            return grid.log_weight + deviance.by_tau(deviance.terms(grid.means))

        if cache is None:
            return None, weigh(part.first_grid)

        def build(_: object, tally: TallyArrays, rng: Array) -> tuple[Grid, Array]:
            then = self._deviance(tally).part(part.arms)
            grid = part.build(then, rng)
            return grid, jax.nn.log_softmax(grid.weighed(then).log_weight)

        def attempt(carry: tuple[Array, Cache, Array]) -> tuple[Array, Cache, Array]:
            tries, cache, _ = carry
            is_old = (tries > 0) | (tally.t > _GRID_GROWTH * cache.tally.t)
            cache = cache.current(tally, is_old, build, rng)
            by_tau, before = weigh(cache.value[0]), cache.value[1]
            now = jax.nn.log_softmax(jax.nn.logsumexp(by_tau, 0))
            overlap = 1 / jnp.where(now > -20, jnp.exp(2 * now - before), 0).sum()
            return jnp.where(overlap < _LEAST_OVERLAP, tries + 1, 2), cache, by_tau

        start = 0, cache, jnp.zeros((len(self.shares), len(cache.value[1])))
        return while_loop(lambda carry: carry[0] < 2, attempt, start)[1:]

    def draw(self, state: RobustState, tally: TallyArrays, rng: Array) -> Draw:
        """One draw, from a state that is current."""
        engine, ensemble = self.engine, state.ensemble.value
        dispersion = estimate(engine.problem.noise, tally)

        def one(rng: Array) -> Draw:
            draws = Draws(rng)
            i = (SIZE * draws.random(())).astype(int)
            theta, means, taus = (jnp.asarray(x)[:, i] for x in ensemble[:3])
            tau = engine.for_arms(taus)
            plain = Deviance.of(engine.family, tally, dispersion.draw(draws))
            deviance = RobustDeviance.around(plain, ensemble.spread)
            return Draw(theta, means, deviance.draw_means(means, tau, draws))

        return in_order(engine, one, lambda draw: draw.true, rng)


@kept
def robust_posterior(engine: Engine, misfit: float | None) -> RobustPosterior:
    """With τ fixed at `misfit` × S, or learned if that is None."""
    return RobustPosterior(engine, SHARES if misfit is None else ((misfit, 1.0),))

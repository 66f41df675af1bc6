"""The posterior of θ, the true means and the utilities. Every door draws from this one.

    stated model:   p(θ | data) ∝ prior(θ) × L(μ(θ))
    working model:  the true means may miss μ(θ), as `misfit.py` says

Each independent part has a `Method` that makes a weighted grid. An `Ensemble` is some equally
weighted members of those grids, and a `Draw` completes one member. A policy keeps grids and an
ensemble as its state, and renews them as the data grow. Ensembles and grids have their members on
the last axis.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import JAX, Array, Scalar, in_float64, refresh, while_loop
from symbandit._jax.cache import Cache, Frozen
from symbandit._jax.draws import Draws
from symbandit._jax.forms import Numeric
from symbandit._jax.programs import cached, jit
from symbandit._jax.threads import started
from symbandit.calculus.arrays import NUMPY, Backend
from symbandit.calculus.stack import take
from symbandit.data.arrays import TallyArrays
from symbandit.inference import smc
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import estimate, excess_scatter
from symbandit.inference.even import Densities
from symbandit.inference.methods import QUICK, Grid, Method, Quality, Rows, method_for
from symbandit.inference.misfit import SHARES, Misfit, Scale
from symbandit.inference.model import ByPart, Indices, model_of
from symbandit.inference.movement import Movement
from symbandit.inference.order import in_order, inversions, ranks_of
from symbandit.inference.rough import Miss, RoughDeviance, Shares
from symbandit.problem.problem import Problem

SIZE = 256
"""The members of an ensemble."""

_GROWTH, _GRID_GROWTH = 1.04, 4
"""The ensemble and the grids are renewed once all the data have grown by these factors."""

_ARM_GROWTH = {"working": 3, "stated": 1.1}
"""The ensemble is also renewed once one arm's data have grown by this factor.

The working model can wait longer, since an arm's data also enter each of its draws.
"""

_LEAST_OVERLAP = 1 / 3
"""A grid is built again once new data leave less than this share of it effective."""

_ENSEMBLES, DRAWS_EACH = 8, 1024


class Member(NamedTuple):
    """θ, with the formulas' means there. The working model adds each part's misfit."""

    theta: Array
    formula: Array
    miss: Miss | None


class Ensemble(NamedTuple):
    """The members; and for the working model its `Scale`, and the excess scatter of rewards."""

    members: Member
    scale: Scale | None = None
    excess: Array | None = None


class State(NamedTuple):
    """A policy's state: grids that are rebuilt rarely, and an ensemble often redrawn from them."""

    grids: tuple[Cache | None, ...]
    ensemble: Cache


class Draw(NamedTuple):
    """One draw. By arm, the `formula`'s mean, the true `mean`, its `utility` and any τ."""

    theta: Array
    formula: Array
    mean: Array
    utility: Array
    misfit: Array | None

    @property
    def by_arm(self) -> dict[str, Array]:
        """The variables by arm that users get, by their names."""
        if self.misfit is None:
            return {"mean": self.mean}
        return {"mean": self.mean, "formula": self.formula, "misfit": self.misfit}


class Sample(NamedTuple):
    """Many `draws`, a row each, with the `tally` behind them and the `spread` S."""

    draws: Draw
    tally: TallyArrays
    spread: float


def has_grown(then: TallyArrays, now: TallyArrays, kind: str = "working") -> Array:
    """Whether all the data have grown enough for new draws, or one arm's have."""
    return (now.t > _GROWTH * then.t) | (now.counts > _ARM_GROWTH[kind] * then.counts).any()


class Posterior(Numeric):
    """The posterior of a problem, as a function of the tally.

    Attributes:
        model: The formulas and the noise.
        methods: Each part's method.
        misfit: The prior of the formulas' errors; None for the model as it was stated.
        movement: What the working model's prior of θ follows from, where it is not the stated one.
        ranks: The order in which the working model keeps the true means, if there is one.
        beta: The factor on the variance of the rewards.
    """

    numeric = "model", "methods", "misfit", "movement", "ranks"

    def __init__(self, problem: Problem, shares: Shares, beta: float, stand_ins: bool) -> None:
        self.model, self.beta = model_of(problem), beta
        self.methods = ByPart(problem, lambda part: method_for(problem, part, stand_ins))
        self.misfit = Misfit(problem, shares) if shares else None
        self.movement = Movement.of(problem) if shares else None
        self.ranks = ranks_of(problem) if shares else None

    def scale(self, plain: Deviance, backend: Backend = JAX) -> Scale | None:
        """The scale of the misfit, for the data of a plain deviance."""
        is_counted = self.model.counted(plain.weights > 0)
        return self.misfit.scale(plain, is_counted, backend) if self.misfit else None

    def densities(self, plain: Deviance, backend: Backend = JAX) -> Densities | None:
        """The priors that are even in the means, for the cells that these data count."""
        is_counted = self.model.counted(plain.weights > 0)
        return self.movement.densities(backend, is_counted) if self.movement else None

    def _built(
        self, method: Method, at: Indices, deviance: Deviance, rng: Array, quality: Quality
    ) -> tuple[Grid, Array]:
        """A part's new grid and its log weights, from the deviance of all the cells."""
        part_deviance, densities = deviance.part(at.arms, at.segments), self.densities(deviance)
        grid = method.build(part_deviance, rng, quality, densities and densities.part(at.params))
        return grid, grid.log_posterior(part_deviance)

    def around(self, plain: Deviance, scale: Scale | None) -> Deviance:
        """This posterior's deviance, for the data of a plain one."""
        deviance = self.misfit.around(plain, scale) if self.misfit and scale else plain
        return deviance if self.beta == 1 else deviance.tempered(1 / self.beta)

    def _plain(self, tally: TallyArrays) -> Deviance:
        """The plain deviance. The working model does not believe a σ that the data refute."""
        dispersion, dof = estimate(self.model.noise, tally)
        if self.misfit:
            dispersion = dispersion * excess_scatter(self.model.noise, tally)
        return Deviance.of(self.model.family, tally, dispersion, dof)

    def deviance(self, tally: TallyArrays) -> Deviance:
        """This posterior's deviance of a tally."""
        plain = self._plain(tally)
        return self.around(plain, self.scale(plain))

    def _members(
        self, grid: Grid, log_weights: Array, deviance: Deviance, rng: Array, size: int
    ) -> tuple[Array, Miss | None]:
        """So many equally weighted values of one part's θ from its grid, and of its misfit."""
        draws = Draws(rng)
        indices = smc.resample(jax.nn.logsumexp(log_weights, 0), draws.random(()), size)
        if self.methods.count > 1:  # parts are independent, so their members must not line up
            indices = indices[draws.random((size,)).argsort()]
        theta = grid.points(indices, draws.random((size,)))
        if not isinstance(deviance, RoughDeviance):
            return theta, None
        return theta, deviance.draw_miss(log_weights[:, indices], draws)

    def points(
        self, deviance: Deviance, rng: Array, quality: Quality, size: int
    ) -> tuple[Array, Array | None]:
        """So many values of θ, from grids built for this one call; and any rivals' log evidence."""

        def of_part(method: Method, at: Indices) -> tuple[Array, Array | None]:
            grid_key, members_key = _keys(rng, at)
            grid, log_weights = self._built(method, at, deviance, grid_key, quality)
            theta, _ = self._members(grid, log_weights, deviance, members_key, size)
            return theta, method.by_rival(grid, jax.nn.logsumexp(log_weights, 0))

        thetas, by_rival = zip(*self.methods.map(of_part), strict=True)
        return self.methods.by_param(thetas), by_rival[0]

    def init(self) -> State:
        """A policy's state before any data."""
        arms = self.model.n_arms

        def blank(method: Method, at: Indices) -> Cache | None:
            if isinstance(method, Rows):
                return None
            size = method.size()
            corners, log_weight = np.zeros((len(at.params), size)), np.zeros(size)
            grid = Grid(corners, corners, np.zeros((len(at.arms), size)), log_weight)
            return Cache.blank((grid, log_weight), arms)

        theta, means, tau = (
            np.zeros((size, SIZE)) for size in (self.model.n_params, arms, self.methods.count)
        )
        ensemble = Ensemble(Member(theta, means, None), None)
        if self.misfit:
            with np.errstate(all="ignore"):
                scale = self.scale(Deviance(self.model.family, *np.zeros((2, arms))), NUMPY)
            members = Member(theta, means, Miss(tau, tau > 0))
            ensemble = Ensemble(members, jax.tree.map(np.zeros_like, scale), np.zeros(()))
        return State(tuple(self.methods.repeated(blank)), Cache.blank(ensemble, arms))

    @jit("soon", 1)
    def current(self, state: State, tally: TallyArrays, rng: Array) -> State:
        """The state for this tally, which is renewed if `has_grown` says so."""
        is_due = has_grown(state.ensemble.tally, tally, "working" if self.misfit else "stated")
        if isinstance(state.ensemble, Frozen):
            return state._replace(ensemble=state.ensemble.current(tally, is_due))
        renew = partial(self._renewed, is_due=is_due, tally=tally, rng=jax.random.fold_in(rng, 0))
        return refresh(state.ensemble.is_stale(is_due), renew, state)

    def _renewed(self, old: State, is_due: Array, tally: TallyArrays, rng: Array) -> State:
        """The state with a new ensemble, and new grids where those are needed."""
        cache, methods = old.ensemble.dated(is_due, tally, rng), self.methods
        plain = self._plain(cache.tally)
        deviance = self.around(plain, scale := self.scale(plain))

        def of_part(
            method: Method, at: Indices, grid_cache: Cache | None
        ) -> tuple[Cache | None, Array, Miss | None]:
            part_deviance = deviance.part(at.arms, at.segments)
            grid_key, members_key = _keys(cache.key, at)
            grid_cache, grid, log_weights = self._weighed(
                method, at, grid_cache, part_deviance, cache.tally, grid_key
            )
            return grid_cache, *self._members(grid, log_weights, part_deviance, members_key, SIZE)

        grids, thetas, misses = zip(*methods.map(of_part, old.grids), strict=True)
        theta = methods.by_param(thetas)
        ensemble = Ensemble(Member(theta, self.model.values(theta)[0], None))
        if scale is not None:
            miss = Miss(*map(methods.by_number, zip(*misses, strict=True)))
            excess = excess_scatter(self.model.noise, cache.tally)
            ensemble = Ensemble(ensemble.members._replace(miss=miss), scale, excess)
        return State(grids, cache._replace(value=ensemble))

    def _weighed(
        self,
        method: Method,
        at: Indices,
        cache: Cache | None,
        deviance: Deviance,
        tally: TallyArrays,
        rng: Array,
    ) -> tuple[Cache | None, Grid, Array]:
        """A part's cache and grid, rebuilt if the posterior has left it; and its log weights."""
        if cache is None:
            grid = method.build(deviance, rng, QUICK)
            return None, grid, grid.log_posterior(deviance)

        def normalised(log_weights: Array) -> Array:
            return jax.nn.log_softmax(jax.nn.logsumexp(log_weights, 0))

        def build(_: object, tally: TallyArrays, rng: Array) -> tuple[Grid, Array]:
            grid, log_weights = self._built(method, at, self.deviance(tally), rng, QUICK)
            return grid, normalised(log_weights)

        def attempt(carry: tuple[Array, Cache, Array]) -> tuple[Array, Cache, Array]:
            tries, cache, _ = carry
            is_old = (tries > 0) | (tally.t > _GRID_GROWTH * cache.tally.t)
            cache = cache.current(tally, is_old, build, rng)
            grid, when_built = cache.value
            log_weights = grid.log_posterior(deviance)
            now = normalised(log_weights)
            overlap = 1 / jnp.where(now > -20, jnp.exp(2 * now - when_built), 0).sum()
            return jnp.where(overlap < _LEAST_OVERLAP, tries + 1, 2), cache, log_weights

        def goes_on(carry: tuple[Array, Cache, Array]) -> Array:
            tries, _, _ = carry
            return tries < 2

        sizes = self.misfit.rows if self.misfit else 1, method.size()
        _, cache, log_weights = while_loop(goes_on, attempt, (0, cache, jnp.zeros(sizes)))
        grid, _ = cache.value
        return cache, grid, log_weights

    def draw(self, state: State, tally: TallyArrays, rng: Array) -> Draw:
        """One draw from a current state. Only each arm's own miss follows the very latest data."""
        (members, scale, excess), model = state.ensemble.value, self.model

        def member(draws: Draws) -> tuple[Member, Deviance | None]:
            i = (SIZE * draws.random(())).astype(int)
            chosen: Member = jax.tree.map(lambda x: jnp.asarray(x)[:, i], members)
            if scale is None:
                return chosen, None
            dispersion = estimate(model.noise, tally)
            deviance = self.around(
                Deviance.of(model.family, tally, excess * dispersion.value), scale
            )
            return chosen, deviance.tempered(dispersion.draw_share(draws))

        return self._completed(member, tally, jax.random.fold_in(rng, 1))

    def draw_at(
        self,
        points: Array,
        deviance_at: Callable[[Array], Deviance],
        tally: TallyArrays,
        rng: Array,
    ) -> Draw:
        """One draw with θ from among these points, which may have a last row for σ."""

        def member(draws: Draws) -> tuple[Member, Deviance | None]:
            point = jnp.asarray(points)[:, (points.shape[1] * draws.random(())).astype(int)]
            means, deviance = self.model.values(point)[0], deviance_at(point)
            if not isinstance(deviance, RoughDeviance):
                return Member(point, means, None), None

            def log_weights(_: object, at: Indices) -> Array:
                part_deviance = deviance.part(at.arms, at.segments)
                terms = part_deviance.terms(take(means, at.arms)[:, None])
                return part_deviance.log_weights(terms)[:, 0]

            parts = self.model.parts
            by_part = parts.by_number(parts.map(log_weights, at_once=True))
            return Member(point, means, deviance.draw_miss(by_part.T, draws)), deviance

        return self._completed(member, tally, rng)

    def _completed(
        self,
        member: Callable[[Draws], tuple[Member, Deviance | None]],
        tally: TallyArrays,
        rng: Array,
    ) -> Draw:
        """Draw a member, and in the working model the true means that go with it."""
        model = self.model

        def true_means(chosen: Member, deviance: Deviance | None, draws: Draws) -> Array:
            assert isinstance(deviance, RoughDeviance) and chosen.miss is not None
            by_arm = Miss(*map(model.parts.for_arms, chosen.miss))
            return deviance.draw_means(chosen.formula, by_arm, draws)

        def attempt(rng: Array) -> tuple[Member, Deviance | None, Array]:
            chosen, deviance = member(draws := Draws(rng))
            return chosen, deviance, true_means(chosen, deviance, draws)

        if not self.misfit:
            (theta, formula, _), _ = member(Draws(rng))
            return Draw(theta, formula, formula, model.values(theta)[1], None)
        if self.ranks is None:
            chosen, _, means = attempt(rng)
        else:
            chosen, means = self._ordered(attempt, true_means, tally, rng)
        assert chosen.miss is not None
        utility, tau = model.payoffs(means, chosen.theta), model.parts.for_arms(chosen.miss.tau)
        return Draw(chosen.theta, chosen.formula, means, utility, tau)

    def _ordered(
        self,
        attempt: Callable[[Array], tuple[Member, Deviance | None, Array]],
        true_means: Callable[[Member, Deviance | None, Draws], Array],
        tally: TallyArrays,
        rng: Array,
    ) -> tuple[Member, Array]:
        """A draw whose true means are in order within each segment.

        θ and τ are held to the order of the segment with the most data. Given those, each other
        segment draws its means again until they are in order too.
        """
        assert self.ranks is not None
        shape, has_data = self.ranks.shape, tally.counts > 0
        ranks = jnp.where(self.model.is_active | has_data.reshape(shape), self.ranks, jnp.nan)
        lead = tally.counts.reshape(shape).sum(1).argmax()

        def faults(means: Array) -> Array:
            return inversions(ranks, means.reshape(shape))

        def lead_faults(attempted: tuple[Member, Deviance | None, Array]) -> Array:
            _, _, means = attempted
            return faults(means)[lead]

        chosen, deviance, means = in_order(attempt, lead_faults, rng)
        if shape[0] == 1:
            return chosen, means
        is_lead = (np.arange(shape[0]) == lead)[:, None]

        def again(rng: Array) -> Array:
            drawn = true_means(chosen, deviance, Draws(rng))
            return jnp.where(is_lead, means.reshape(shape), drawn.reshape(shape))

        rng = jax.random.fold_in(rng, 2**31)
        return chosen, in_order(again, lambda x: faults(x) * ~is_lead[:, 0], rng).ravel()

    @jit("soon", 2)
    def draws(self, count: int, state: State, tally: TallyArrays, rng: Array) -> Draw:
        """So many draws from a current state, a row each."""
        return jax.vmap(partial(self.draw, state, tally))(jax.random.split(rng, count))

    def sample(self, tally: TallyArrays) -> Sample:
        """Many draws, from ensembles that are built apart so that the luck of one averages out."""
        tally = TallyArrays(*tally.columns)

        @in_float64
        def one(seed: int) -> tuple[Draw, Scalar]:
            rng = keys.key(seed)
            state = self.current(self.init(), tally, rng)
            draws = self.draws(DRAWS_EACH, state, tally, rng)
            scale = state.ensemble.value.scale
            return jax.device_get((draws, scale.spread if scale else 0.0))

        with started(partial(one, seed) for seed in range(_ENSEMBLES)) as futures:
            draws, spreads = zip(*(future.result() for future in futures), strict=True)
        joined = jax.tree.map(lambda *x: np.concatenate(x), *draws)
        return Sample(joined, tally, float(spreads[0]))  # all the ensembles have the same S


def _keys(rng: Array, at: Indices) -> Array:
    """One part's keys: for its grid, and for its members."""
    return jax.random.split(jax.random.fold_in(rng, at.number))


_posterior = cached(Posterior)


def stated_posterior(problem: Problem, beta: float = 1, stand_ins: bool = False) -> Posterior:
    """The posterior under the formulas as they stand.

    With `stand_ins`, a parameter with an endless range needs no stated prior.
    """
    return _posterior(problem, (), float(beta), stand_ins)


def working_posterior(problem: Problem, misfit: float | None = None, beta: float = 1) -> Posterior:
    """The posterior that lets the means miss the formulas, by `misfit` × S or by a learned τ."""
    return _posterior(problem, SHARES if misfit is None else ((misfit, 1.0),), float(beta), True)

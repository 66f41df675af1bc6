"""Both kinds of misfit, weighed by their evidence. The smooth kind is a random effect:

    link(m_k) = link(μ_k(θ)) + τ′ × (a curve along the settings + the arm's own noise)

τ′ is τ on the link's scale, and `kernel.py` has the curve. A cell that is not on the curve misses
in the rough way under either kind. The effects' groups are the segments, so arrays by segment and
arm go with the arrays of arms by columns that a `Deviance` has.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, Scalar
from symbandit._jax.draws import Draws
from symbandit.analysis.enclosure import Enclosure
from symbandit.calculus.arrays import Backend
from symbandit.calculus.stack import take
from symbandit.inference.deviance import HUGE, Deviance
from symbandit.inference.effects import Effects, Squares
from symbandit.inference.kernel import Kernel
from symbandit.inference.linearised import Linearised, overall_mean
from symbandit.inference.rough import Miss, RoughDeviance
from symbandit.problem.families.family import IDENTITY

_FULLEST = 12
"""So many cells of a segment have their own noise in the evidence. In a draw, all have it."""


class Curves(NamedTuple):
    """What the data fix of each segment's curve, whatever θ and τ are.

    Attributes:
        is_on: Marks the cells that lie on the curve.
        data: Their rewards, linearised.
        effects: The curve's features and the own noise of the fullest cells.
        loadings: Those of the curve's features.
        own_noise: Each cell's, as a share of τ′.
        link_ratio: τ′/τ.
    """

    is_on: Array
    data: Linearised
    effects: Effects
    loadings: Array
    own_noise: Array
    link_ratio: Array

    @classmethod
    def of(
        cls, backend: Backend, kernel: Kernel, plain: Deviance, is_counted: Array, spread: Array
    ) -> "Curves":
        """The curves for the data of a plain deviance, whose means have this `spread` S."""
        xp, family, is_on = backend[0], plain.family, backend[0].asarray(kernel.is_on)
        weights, observed = (x.reshape(is_on.shape) for x in (plain.weights, plain.observed))
        weights = weights * is_on
        loadings, own_noise = kernel.loadings(backend, is_counted.reshape(is_on.shape))
        loadings, own_noise = loadings * is_on[..., None], own_noise * is_on
        fullest = xp.argsort(-weights * own_noise**2, axis=1, stable=True)[:, None, :_FULLEST]
        is_fullest = np.arange(is_on.shape[1])[:, None] == fullest
        features = xp.concatenate([loadings, own_noise[..., None] * is_fullest], axis=2)
        data = Linearised.of(backend, family, weights, observed, features)
        effects = Effects.of(xp, data.precision[..., None] * features)
        link_ratio = xp.ones(len(is_on))
        if family.link is not IDENTITY:
            slope = family.stretch(backend, overall_mean(backend, family, weights, observed))
            link_ratio *= xp.log1p(spread * slope) / spread
        return cls(is_on, data, effects, loadings, own_noise, link_ratio)


class MixedTerms(NamedTuple):
    """Each arm's term of the plain deviance, and the squared residuals on each segment's curve."""

    by_arm: Array
    on_curves: Squares


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class MixedDeviance(RoughDeviance):
    """−2 log likelihood of one part's formulas, with the misfit's kind integrated out as well.

    Attributes:
        curves: Those of the part's segments.
        smooth: The prior log odds of the smooth kind.
        share: The data's weight, as a multiple of the weight that the curves were made for.
        places: By segment and arm, the cell's place among the part's.
        is_own: Marks the segments whose curve belongs to this part.
        fitted: The part's cells' fitted means.
        is_off_curve: Marks those of its cells that lie on no curve; None if no cell does.
    """

    curves: Curves
    smooth: Array
    share: Scalar
    places: Array
    is_own: Array
    fitted: Array
    is_off_curve: Array | None

    @classmethod
    def of_whole(
        cls, rough: RoughDeviance, curves: Curves, smooth: Array, is_all_on: bool
    ) -> "MixedDeviance":
        """The deviance of all the cells."""
        is_on = curves.is_on
        return cls(
            **vars(rough),
            curves=curves,
            smooth=smooth,
            share=1.0,
            places=np.arange(is_on.size).reshape(is_on.shape),
            is_own=jnp.any(is_on, 1),
            fitted=curves.data.fitted.ravel(),
            is_off_curve=None if is_all_on else ~is_on.ravel(),
        )

    def part(self, arms: Array, segments: Array | None = None) -> Self:
        assert segments is not None
        if len(arms) == len(self.weights):
            return self
        curves: Curves = jax.tree.map(lambda x: take(jnp.asarray(x), segments), self.curves)
        cells = jnp.asarray(self.places)[segments]
        places = jnp.minimum(jnp.searchsorted(arms, cells), len(arms) - 1)
        by_arm = self.fitted, self.is_off_curve
        fitted, is_off_curve = jax.tree.map(lambda x: take(jnp.asarray(x), arms), by_arm)
        return replace(
            super().part(arms),
            curves=curves,
            places=places,
            is_own=jnp.any(curves.is_on & (jnp.asarray(arms)[places] == cells), 1),
            fitted=fitted,
            is_off_curve=is_off_curve,
        )

    def tempered(self, share: Scalar) -> Self:
        return replace(super().tempered(share), share=share * self.share)

    @property
    def _is_on_curve(self) -> Array:
        return np.ones(len(self.weights), bool) if self.is_off_curve is None else ~self.is_off_curve

    def _by_segment(self, by_arm: Array) -> Array:
        if isinstance(self.places, np.ndarray):  # the cells are whole segments, in their order
            return by_arm.reshape(*self.places.shape, *by_arm.shape[1:])
        return by_arm[self.places]

    def divergences(self, means: Array, depth: Array | None = None) -> MixedTerms:
        from_fit = Deviance(self.family, self.weights, self.fitted).divergences(means, depth)
        data = self.curves.data
        residuals = data.residuals(self.family, *map(self._by_segment, (means, from_fit)))
        along, across = self.curves.effects.squares(residuals)
        squares = Squares(along, across + data.offset(self.family)[:, None])
        return MixedTerms(super().divergences(means, depth), squares)

    def weighted(self, divergences: MixedTerms) -> MixedTerms:
        squares = (self.share * x for x in divergences.on_curves)
        bounded = Squares(*(jnp.where(x < HUGE, x, HUGE) for x in squares))
        return MixedTerms(super().weighted(divergences.by_arm), bounded)

    def most(self, cells: Enclosure) -> Array:
        """The deviance with each mean at its worse end. Like `least`, it bounds the rough kind.

        For the smooth kind the two only tell how far the deviance varies in the cell.
        """
        plain = Deviance(self.family, self.weights, self.observed)
        is_low_worse = plain.terms(cells.mean_low) > plain.terms(cells.mean_high)
        return self(jnp.where(is_low_worse, cells.mean_low, cells.mean_high))

    def _curve_factors(self, terms: MixedTerms, tau: Array) -> Array:
        """By segment and column, the log likelihood on the curve. At τ = 0 it is the exact one."""
        curves = self.curves
        variance = self.share * (tau * curves.link_ratio[0]) ** 2
        exact = (self._by_segment(terms.by_arm) * curves.is_on[..., None]).sum(1)
        deviance = jnp.where(
            tau[..., None, :] > 0, curves.effects.deviance(terms.on_curves, variance), exact
        )
        return jnp.where(self.is_own[:, None], -deviance / 2, 0)

    def log_weights(self, terms: MixedTerms) -> Array:
        """The rows of the rough kind, and then those of the smooth kind."""
        log_chances, taus = self.components()
        rough = self.summed(terms.by_arm, np.ones(len(self.weights), bool))
        smooth = self._curve_factors(terms, taus[:, None]).sum(1)
        if self.is_off_curve is not None:
            smooth += self.summed(terms.by_arm, self.is_off_curve)
        by_kind = rough + jax.nn.log_sigmoid(-self.smooth), smooth + jax.nn.log_sigmoid(self.smooth)
        return jnp.concatenate([log_chances[:, None] + rows for rows in by_kind])

    def factors(self, terms: MixedTerms, latent: Miss) -> Array:
        """Each arm's log likelihood, given the misfit. One cell on each curve stands for it."""
        is_bent = latent.is_smooth & self._is_on_curve[:, None]
        by_arm = jnp.where(is_bent, 0, super().factors(terms.by_arm, latent.tau))
        by_curve = jnp.where(latent.is_smooth, self._curve_factors(terms, latent.tau), 0)
        firsts = jnp.take_along_axis(self.places, self.curves.is_on.argmax(1)[:, None], 1)
        return by_arm.at[firsts[:, 0]].add(by_curve)

    def draw_latent(self, terms: MixedTerms, draws: Draws) -> Miss:
        return self.draw_miss(self.log_weights(terms), draws)

    def draw_means(self, means: Array, miss: Miss, draws: Draws) -> Array:
        """Under the smooth kind the curve bends the formula, and each arm's own noise remains."""
        curves, family, formula = self.curves, self.family, self._by_segment(means)
        tau = (self._by_segment(miss.tau) * curves.is_on).max(1) * curves.link_ratio
        residuals = curves.data.link_residuals(family, formula[..., None])[..., 0]
        effects = curves.effects.draw(residuals, tau, self.share, draws)
        bend = jnp.einsum("gcf,gf->gc", curves.loadings, effects[:, : curves.loadings.shape[2]])
        bent = family.unlinked(JAX, family.linked(JAX, formula) + bend)
        own_noise = (tau[:, None] * curves.own_noise / family.stretch(JAX, bent)).ravel()
        is_bent = miss.is_smooth & self._is_on_curve
        centres = jnp.where(is_bent & (miss.tau > 0), bent.ravel(), means)
        taus = jnp.where(is_bent, jnp.maximum(own_noise, 1e-6 * miss.tau), miss.tau)
        return self.draw_around(centres, taus, ~is_bent, draws)

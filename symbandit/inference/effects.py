"""Normal random effects, integrated out.

    r = τ·B c + noise,   c ~ Normal(0, I),   noise ~ Normal(0, I)

The residuals r and the loadings B are in units of each cell's standard error. With the singular
value decomposition B = U diag(g) Vᵀ, the deviance with c integrated out is

    |r − UUᵀr|² + Σ_i (u_i·r)² / (1 + τ²g_i²) + log(1 + τ²g_i²).

So one decomposition serves every scale τ, and every share of the data's weight. The effects fall
into independent groups, which are on the first axis of every array. Residuals are arrays of groups
by cells by columns.
"""

from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp

from symbandit._jax.backend import Array, Scalar
from symbandit._jax.draws import Draws


class Squares(NamedTuple):
    """The squared residuals `along` each direction of the effects, and the rest `across` them."""

    along: Array
    across: Array


class Effects(NamedTuple):
    """The decomposition of the loadings: U, g and Vᵀ."""

    directions: Array
    gains: Array
    features: Array

    @classmethod
    def of(cls, xp: ModuleType, loadings: Array) -> "Effects":
        """The effects with these loadings, which are an array of groups by cells by features."""
        return cls(*xp.linalg.svd(xp.nan_to_num(loadings), full_matrices=False))

    def squares(self, residuals: Array) -> Squares:
        """All that the deviance needs of some residuals."""
        along = jnp.einsum("gcr,gcn->grn", self.directions, residuals) ** 2
        _, cells, rank = self.directions.shape
        rest = jnp.maximum((residuals**2).sum(1) - along.sum(1), 0)
        return Squares(along, rest if rank < cells else jnp.zeros_like(rest))

    def deviance(self, squares: Squares, variance: Array) -> Array:
        """By group and column, the deviance at τ² = `variance`, whose further axes stay first."""
        excess = variance[..., None, None, :] * self.gains[..., None] ** 2
        shrunk = (squares.along * (1 / (1 + excess))).sum(-2)
        return squares.across + shrunk + jnp.log1p(excess).sum(-2)

    def draw(self, residuals: Array, tau: Array, share: Scalar, draws: Draws) -> Array:
        """Draw τ·c for each group, given its τ and one column of residuals.

        The data count with a `share` of the weight that the loadings were made for.
        """
        gains = tau[:, None] * self.gains
        precision = 1 + share * gains**2
        mean = share * gains * jnp.einsum("gcr,gc->gr", self.directions, residuals) / precision
        groups, _, size = self.features.shape
        prior_draw = draws.standard_normal((groups, size))
        in_directions = jnp.einsum("grf,gf->gr", self.features, prior_draw)
        shift = mean + (precision**-0.5 - 1) * in_directions
        return tau[:, None] * (prior_draw + jnp.einsum("grf,gr->gf", self.features, shift))

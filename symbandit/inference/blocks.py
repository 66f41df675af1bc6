"""Metropolis steps for a few shared parameters and many small blocks, such as segments.

    L(θ) = Π_b L_b(shared, block b), given τ or the dispersion

So all blocks take a step at once, each accepted on its own, and thirty segments need no more steps
than two. A step of the shared parameters takes the blocks along, by their regression on those.
Coordinates are arrays of parameters by particles.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar
from symbandit._jax.draws import Draws
from symbandit.data.cells import Cells
from symbandit.inference import smc
from symbandit.inference.deviance import Deviance, Terms
from symbandit.inference.factors import Prior
from symbandit.problem.parts import Part, groups


class Blocks(NamedTuple):
    """The number of each parameter's and each arm's block. Block 0 is that of the shared ones."""

    of_params: np.ndarray
    of_arms: np.ndarray

    @classmethod
    def of(cls, part: Part, prior: Prior, cells: Cells) -> "Blocks | None":
        """The split that leaves the fewest parameters to move together, if it halves them.

        The arms of a segment that have settings stay together, since a smooth misfit ties them.
        """
        size = len(part.symbols)
        uses = np.array(
            [[s in mean.free_symbols for s in part.symbols] for mean in part.means], int
        )
        segments, arms = np.divmod(part.arms, len(cells.arms))
        has_settings = cells.has_place[arms]
        for segment in np.unique(segments[has_settings]):
            is_tied = has_settings & (segments == segment)
            uses[is_tied] = uses[is_tied].max(0)
        ties = [rows.tolist() for _, rows in prior.factors if len(rows) > 1]
        widest_first = np.argsort(-uses.sum(0), kind="stable")
        best, fewest = None, size / 2
        for count in range(1, int(size / 2)):
            shared = {*widest_first[:count].tolist()}
            shared |= {i for tie in ties if shared.intersection(tie) for i in tie}
            is_shared = np.isin(np.arange(size), [*shared])
            local = [x for x, _ in groups(uses * ~is_shared, ties) if shared.isdisjoint(x)]
            if local and (moved := len(shared) + max(map(len, local))) < fewest:
                of_params = np.zeros(size, int)
                for number, params in enumerate(local, 1):
                    of_params[params] = number
                best, fewest = cls(of_params, (uses * of_params).max(1)), moved
            if count + 2 >= fewest:
                break
        return best

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of shared parameters, and that in the largest other block."""
        shared, *others = np.bincount(self.of_params).tolist()
        return shared, max(others)


class _Chains(NamedTuple):
    """The particles' coordinates, and their log density by block."""

    z: Array
    log_density: Array


def _regression(crowd: Array, is_shared: np.ndarray) -> Array:
    """How far each parameter moves with each shared one. A slope that may be noise counts as 0."""
    centred, count = crowd - crowd.mean(1, keepdims=True), crowd.shape[1]
    spreads = jnp.sqrt((centred**2).mean(1)) + 1e-300
    scores = centred / spreads[:, None]
    correlations = scores @ scores[is_shared].T / count
    ridge = 1e-6 * np.eye(is_shared.sum())
    slopes = jnp.linalg.solve(correlations[is_shared] + ridge, correlations.T).T
    is_real = (slopes * correlations).sum(1, keepdims=True) * count > 9 + 2 * is_shared.sum()
    slopes = jnp.nan_to_num(is_real * slopes * spreads[:, None] / spreads[is_shared])
    return slopes.at[is_shared].set(np.eye(is_shared.sum()))


def by_blocks(
    blocks: Blocks,
    prior: Prior,
    deviance: Deviance,
    divergences: Callable[[Array], Terms],
    moves: Array | int,
) -> smc.Mover:
    """Move the particles by so many steps, of the blocks and of the shared parameters in turn."""
    is_shared, count = blocks.of_params == 0, int(blocks.of_params.max()) + 1

    def mover(rng: Array, particles: smc.Particles, share: Scalar) -> smc.Particles:
        crowd = particles.z
        tempered = deviance.tempered(share)
        slopes = _regression(crowd, is_shared)
        latent = tempered.draw_latent(
            tempered.weighted(divergences(crowd)), Draws(jax.random.fold_in(rng, 2**31))
        )

        def log_density(z: Array) -> Array:
            factors = tempered.factors(tempered.weighted(divergences(z)), latent)
            by_block = jax.ops.segment_sum(factors, blocks.of_arms, count)
            return by_block + jax.ops.segment_sum(prior.log_probs(z), blocks.of_params, count)

        def step(i: Array, old: _Chains) -> _Chains:
            difference, factors, log_uniform = smc.leaps(
                jax.random.fold_in(rng, i), crowd, crowd.shape[1], count, max(blocks.sizes)
            )
            shared_move = slopes @ difference[is_shared]
            is_local_turn = i % 2 == 1
            local_move = factors[blocks.of_params] * (difference - shared_move)
            # The first step stays in place, and so works out the particles' own density.
            z = old.z + (i > 0) * jnp.where(is_local_turn, local_move, factors[0] * shared_move)
            proposed_density = log_density(z)
            log_ratios = proposed_density - old.log_density
            is_taken = jnp.where(
                is_local_turn, log_uniform < log_ratios, log_uniform[0] < log_ratios.sum(0)
            )
            return _Chains(
                jnp.where(is_taken[blocks.of_params], z, old.z),
                jnp.where(is_taken, proposed_density, old.log_density),
            )

        start = _Chains(crowd, jnp.full((count, crowd.shape[1]), -jnp.inf))
        moved: _Chains = jax.lax.fori_loop(0, moves + 1, step, start)
        total = tempered.total(tempered.weighted(divergences(moved.z)))
        return smc.Particles(moved.z, smc.hopeful(tempered.log_likelihood(total)))

    return mover

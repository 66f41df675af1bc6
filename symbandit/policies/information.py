"""The shares of variance-based information-directed sampling (Russo and Van Roy, 2018).

    Δ_a = E[max u] − E[u_a]
    v_a = Σ_k P(k best) · (E[m_a | k best] − E[m_a])² / (the variance of one reward of arm a)
    q minimises (q·Δ)² / (q·v), for which two arms are enough

The utilities u and the true means m are posterior draws, in arrays of draws by arms. The shares
serve for a while, so that time is cut into slices. After each, v_a is divided by
(1 + n_a·Var(m_a) / that variance)², for the n_a pulls that are planned so far.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar, while_loop
from symbandit.data.places import distances, in_ranges, spread_out

SLICES = 8

THOMPSON = 0.2
"""This share goes to each arm by its chance of being best, which keeps long runs safe."""

STRETCHES = 12
"""Of more arms with settings, only the stretch in which the best one lies is worth learning."""

_LEAST = 1e-12
"""The least information, as a share of the most, so that no ratio is 0/0."""


class _Pair(NamedTuple):
    """Two arms, the share of the second, and the ratio (q·Δ)²/(q·v) of that mixture."""

    arms: Array
    share: Scalar
    ratio: Scalar


def _best_pair(regret: Array, information: Array, allowed: Array) -> Array:
    """The shares with the least ratio.

    The ratio is convex. So a pair that no change of one of its arms improves is the best of all.
    """
    information = information / (information.max() + 1e-300) + _LEAST

    def improved(pair: _Pair) -> _Pair:
        start_regret, start = regret[pair.arms, None], information[pair.arms, None]
        more_regret, more = regret - start_regret, information - start
        share = jnp.nan_to_num(start_regret / more_regret - 2 * start / more).clip(0, 1)
        ratios = (start_regret + share * more_regret) ** 2 / (start + share * more)
        kept, added = jnp.divmod(jnp.where(allowed, ratios, jnp.inf).argmin(), len(regret))
        return _Pair(jnp.stack([pair.arms[kept], added]), share[kept, added], ratios[kept, added])

    def goes_on(carry: tuple[Scalar, _Pair]) -> Array:
        before, pair = carry
        return jnp.asarray(pair.ratio < (1 - 1e-9) * before)

    def step(carry: tuple[Scalar, _Pair]) -> tuple[Scalar, _Pair]:
        _, pair = carry
        return pair.ratio, improved(pair)

    singles = jnp.where(allowed, regret**2 / information, jnp.inf)
    start = _Pair(jnp.tile(singles.argmin(), 2), 0.0, singles.min())
    _, (arms, share, _) = while_loop(goes_on, step, (np.inf, start))
    first, second = np.arange(len(regret)) == arms[:, None]
    return jnp.where(first, 1 - share, 0) + jnp.where(second, share, 0)


def _stretches(places: Array, p_best: Array, allowed: Array) -> Array:
    """For each arm, the nearest of a few that are spread over those which may be best."""
    shares = in_ranges(jnp, places, allowed)
    centres = spread_out(jnp, shares, p_best > 0, p_best.argmax(), STRETCHES)
    is_centre = np.arange(len(places))[:, None] == centres
    return jnp.where(is_centre, -1, distances(jnp, shares, shares[centres])).argmin(1)


def shares_of(
    utilities: Array, means: Array, noise: Array, allowed: Array, places: Array, pulls: Array
) -> Array:
    """Each arm's share of the pulls to come.

    Args:
        utilities: The draws of the utilities.
        means: The draws of the true means that go with them.
        noise: The variance of one reward of each arm.
        allowed: Marks the arms that may be chosen.
        places: The arms' settings, which may be none.
        pulls: The number of pulls to plan for. With 0 all go to Thompson sampling.
    """
    utilities = jnp.where(allowed, jnp.nan_to_num(utilities).clip(-1e100, 1e100), -jnp.inf)
    top = utilities.max(1, keepdims=True)
    is_best = utilities == top
    p_best = (is_best / is_best.sum(1, keepdims=True)).mean(0)
    regret = jnp.where(allowed, (top - utilities).mean(0), 0)
    regret = regret / (regret.max() + 1e-300)

    best, groups = utilities.argmax(1), len(allowed)
    if places.size and groups > STRETCHES:
        best, groups = _stretches(places, p_best, allowed)[best], STRETCHES
    scores = jnp.nan_to_num((means - means.mean(0)) / jnp.sqrt(noise + 1e-300)).clip(-1e50, 1e50)
    sums, sizes = (jax.ops.segment_sum(x, best, groups) for x in (scores, jnp.ones_like(top)))
    information = allowed * (sums**2 / jnp.maximum(sizes, 1)).sum(0) / len(best)
    doubt = (scores**2).mean(0)

    def add_slice(_: Array, planned: Array) -> Array:
        damped = information / (1 + pulls * planned * doubt) ** 2
        return planned + _best_pair(regret, damped, allowed) / SLICES

    directed = jax.lax.fori_loop(0, SLICES, add_slice, jnp.zeros(len(allowed)))
    return jnp.where(pulls > 0, (1 - THOMPSON) * directed + THOMPSON * p_best, p_best)

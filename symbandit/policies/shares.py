"""Minimum shares: some rounds are set aside for an arm, whatever the policy would choose."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit.data.names import Names
from symbandit.errors import InputError, number

_BLOCK = 100


def read_shares(min_share: Mapping[Any, float] | None, names: Names) -> tuple[float, ...]:
    """Each arm's share, from a user's mapping."""
    if not isinstance(min_share, Mapping | None):
        raise InputError('min_share must map arms to shares, such as {"control": 0.1}.')
    shares = np.zeros(len(names.names))
    for arm, share in (min_share or {}).items():
        shares[names.index(arm)] = number(f'The share of arm "{arm}"', share, 0, 1, closed=True)
    if shares.sum() > 1 + 1e-9:
        raise InputError("The minimum shares add up to more than 1. Lower them.")
    return tuple(shares.tolist())


def reserved(shares: np.ndarray, stream: Array, t: Array | int) -> Array:
    """The arm that round t is set aside for, or -1.

    This is systematic sampling from a random start: every round is an arm's with the chance of
    its share, and its count never strays far. Each block of rounds is rotated at random, so that
    the pattern cannot fall in step with one in the traffic.
    """
    arms = np.flatnonzero(shares)
    # Each arm takes its part of the rounds that the arms before it have left.
    remaining = np.maximum(1 - shares.cumsum()[arms] + shares[arms], 1e-9)
    rates = np.minimum(shares[arms] / remaining, 1)
    block = t // _BLOCK
    turn = jnp.floor(_BLOCK * jax.random.uniform(jax.random.fold_in(stream, block)))

    def offer(carry: tuple[Array, Array], claim: tuple[Array, ...]) -> tuple[Any, None]:
        place, reserved_arm = carry
        arm, rate, start = claim
        taken = jnp.floor(start + place * rate)
        takes_round = (reserved_arm < 0) & (jnp.floor(start + (place + 1) * rate) > taken)
        return (place - taken, jnp.where(takes_round, arm, reserved_arm)), None

    place = block * _BLOCK + (t + turn) % _BLOCK
    starts = jax.random.uniform(stream, arms.shape)
    (_, reserved_arm), _ = jax.lax.scan(offer, (place, jnp.array(-1)), (arms, rates, starts))
    return reserved_arm

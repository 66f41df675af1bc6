"""Random keys that depend only on the seed, the run, the purpose and the round.

They are ordinary JAX keys, on SplitMix64 (Steele, Lea and Flood, 2014): a draw costs two
multiplications, which fuse with the arithmetic around them.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

from symbandit._jax.backend import Array

MAX_ROUNDS = 2**32 - 1
MAX_SEED = 2**63 - 1
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_U = np.uint64


class Purpose(IntEnum):
    """What a stream of keys is for."""

    REWARD = 0
    CHOOSE = 1
    UPDATE = 2
    TRUTH = 3
    SHARE = 4


def _mix(z: jax.Array) -> jax.Array:
    z = (z ^ (z >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> _U(27))) * _U(0x94D049BB133111EB)
    return z ^ (z >> _U(31))


def _pack(state: Array) -> jax.Array:
    return jax.lax.bitcast_convert_type(state, jnp.uint32)


def _state(key: Array) -> jax.Array:
    return jax.lax.bitcast_convert_type(key, jnp.uint64)


def _sequence(state: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    # A few steps are constants: read from a buffer, they can keep a loop from being vectorised.
    xp: Any = np if math.prod(shape) <= 64 else jnp
    steps = xp.arange(1, math.prod(shape) + 1, dtype=_U).reshape(shape)
    return _mix(state + steps * _GOLDEN)


def _seed(seed: Array) -> jax.Array:
    """The key data of a seed, which is mixed twice.

    Folding mixes its number once. Were a seed mixed only once too, the two could be swapped.
    """
    return _pack(_mix(_mix(jnp.uint64(seed) + _GOLDEN) + _GOLDEN))


def _split(key: Array, shape: tuple[int, ...]) -> jax.Array:
    return _pack(_sequence(~_state(key), shape))


def _bits(key: Array, bits: int, shape: tuple[int, ...]) -> jax.Array:
    return (_sequence(_state(key), shape) >> _U(64 - bits)).astype(f"uint{bits}")


def _fold_in(key: Array, data: Array | int) -> jax.Array:
    return _pack(_mix(_state(key) ^ _mix(jnp.uint64(data) + _GOLDEN)))


_SPLITMIX = define_prng_impl(
    key_shape=(2,), seed=_seed, split=_split, random_bits=_bits, fold_in=_fold_in, name="splitmix64"
)


def key(seed: Array | int | np.integer) -> Array:
    """The key of a seed."""
    return jax.random.key(seed, impl=_SPLITMIX)


def stream(seed: Array | int, run: Array | int, purpose: Purpose) -> Array:
    """One run's key for one purpose. Fold the round into it."""
    return jax.random.fold_in(jax.random.fold_in(key(seed), run), purpose + 0)


class Streams(NamedTuple):
    """One run's keys for playing its rounds."""

    reward: Array
    choose: Array
    update: Array
    share: Array

    @classmethod
    def of(cls, seed: Array | int, run: Array | int = 0) -> "Streams":
        """The streams of one run. An agent plays run 0."""
        return cls(*(stream(seed, run, Purpose[name.upper()]) for name in cls._fields))


def generator(seed: int, run: int = 0) -> np.random.Generator:
    """The randomness of one run of a policy that is not traceable."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[run]))


def from_words(words: Array) -> Array:
    """The key whose `key_data` these are."""
    return jax.random.wrap_key_data(jnp.asarray(words, jnp.uint32), impl=_SPLITMIX)


def trial(rng: Array, number: Array) -> Array:
    """The key itself for trial 0, and an independent one for each other trial."""
    moved = _state(jax.random.key_data(rng)) ^ _mix(jnp.uint64(number))
    return from_words(_pack(moved))


def as_key(rng: Any) -> Array:
    """A key, drawn from `rng` if that is a NumPy Generator."""
    return key(rng.integers(MAX_SEED)) if isinstance(rng, np.random.Generator) else rng

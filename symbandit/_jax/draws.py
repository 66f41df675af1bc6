"""The draws that reward families ask for, from one JAX key.

Normal and gamma draws are made from 32 random bits at a time, the gamma ones by the rejection
method of Marsaglia and Tsang (2000). A draw has the `size` that is asked for, or the shape of
its parameters.
"""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, while_loop

_NEARLY_NORMAL = 1e4


class Draws:
    """A source of draws. The first uses the key itself, and each later one a key of its own."""

    def __init__(self, rng: Array) -> None:
        self._rng, self._count = cast(jax.Array, rng), 0

    def _next(self) -> jax.Array:
        self._count += 1
        return self._rng if self._count == 1 else jax.random.fold_in(self._rng, 2**31 + self._count)

    def random(self, size: tuple[int, ...]) -> Array:
        """Uniform draws on [0, 1)."""
        return jax.random.uniform(self._next(), size)

    def standard_normal(self, size: tuple[int, ...]) -> Array:
        """Standard normal draws from 32 bits of noise, which are plenty and much faster."""
        return _normal(_uniform(jax.random.bits(self._next(), size, jnp.uint32))).astype(float)

    def standard_gamma(self, shape: Array) -> Array:
        """Gamma draws for any shape. One below 1 is raised by 1, and the draw scaled back."""
        shape = jnp.asarray(shape)
        is_small = shape < 1
        gamma = _gamma(self._next(), shape + is_small)
        return gamma * jnp.where(is_small, self.random(jnp.shape(shape)) ** (1 / shape), 1)

    def beta(self, a: Array, b: Array) -> Array:
        """Beta draws, for shapes of at least 1."""
        rng = self._next()
        first, second = (_gamma(jax.random.fold_in(rng, i), x) for i, x in enumerate((a, b)))
        return first / (first + second)

    def poisson(self, rate: Array) -> Array:
        """Poisson draws.

        JAX's sampler works in 32 bits, so a large rate takes the Cornish–Fisher expansion.
        """
        rng = jax.random.wrap_key_data(jax.random.key_data(self._next()), impl="threefry2x32")
        few = jax.random.poisson(rng, jnp.where(rate < _NEARLY_NORMAL, rate, 0))
        z = self.standard_normal(jnp.shape(rate))
        return jnp.where(
            rate < _NEARLY_NORMAL, few, jnp.round(rate + jnp.sqrt(rate) * z + (z**2 - 1) / 6)
        )

    def binomial(self, count: Array, chance: Array) -> Array:
        """The successes in so many trials."""
        return jax.random.binomial(self._next(), count.astype(float), chance)


def _gamma(rng: Array, shape: Array) -> Array:
    """Gamma draws for shapes of at least 1 (Marsaglia and Tsang, 2000).

    JAX's sampler, which NumPyro's Beta calls, loops over single elements on a CPU.
    """
    d = shape - 1 / 3
    words = jax.random.bits(rng, (2, *d.shape), jnp.uint32)
    return d * (1 + _accepted(d.astype(jnp.float32), *words).astype(float)) ** 3


@jax.custom_batching.custom_vmap
def _accepted(d: jax.Array, first: Array, second: Array) -> Array:
    """Each draw's cube root over d, less 1. An entry's tries depend on its own two words alone."""
    shape, d, words = d.shape, d.ravel(), (first.ravel(), second.ravel())

    def attempt(carry: tuple[Array, jax.Array]) -> tuple[Array, jax.Array]:
        tries, roots = carry
        u, v = (_uniform(_mix(x + tries * np.uint32(0x9E3779B9))) for x in words)
        w = jax.lax.rsqrt(9 * d) * _normal(u)
        # Their test z²/2 + d(1 - v + log v), in a form that does not cancel in 32 bits.
        series = -(w**4) * (1 / 4 - w * (1 / 5 - w * (1 / 6 - w * (1 / 7))))
        rest = jnp.where(abs(w) < 0.1, series, jnp.log(1 + w) - w * (1 - w * (1 / 2 - w * (1 / 3))))
        is_accepted = jnp.isnan(roots) & (jnp.log(v) < 3 * d * rest)
        return tries + 1, jnp.where(is_accepted, w, roots)

    def goes_on(carry: tuple[Array, jax.Array]) -> Array:
        tries, roots = carry
        return (jnp.isnan(roots) & (d > 0)).any() & (tries < 64)

    start = np.uint32(0), jnp.full_like(d, jnp.nan)
    _, roots = while_loop(goes_on, attempt, start)
    return roots.reshape(shape)


@_accepted.def_vmap
def _(size: int, batched: list[bool], *args: Array) -> tuple[Array, bool]:
    """All runs share one loop over one flat array, which a CPU does in wide vectors."""
    pairs = zip(args, batched, strict=True)
    by_run = (x if has_runs else jnp.broadcast_to(x, (size, *x.shape)) for x, has_runs in pairs)
    return _accepted(*by_run), True


def _mix(word: Array) -> Array:
    """MurmurHash3's finalizer."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16


def _uniform(word: Array) -> Array:
    """A uniform draw strictly between 0 and 1, from a random word."""
    return ((word >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2**-23


def _normal(u: Array) -> Array:
    return 2**0.5 * jax.lax.erf_inv(2 * u - 1)

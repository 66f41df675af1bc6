"""The draws that reward families ask for, from one JAX key."""

from typing import cast

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from symbandit.engine.backend import Array, while_loop

_NEARLY_NORMAL = 1e4


class Draws:
    """The first draw uses the key itself, and each later one a key of its own."""

    def __init__(self, rng: Array) -> None:
        self._rng, self._count = cast(jax.Array, rng), 0

    def _next(self) -> jax.Array:
        self._count += 1
        return self._rng if self._count == 1 else jax.random.fold_in(self._rng, 2**31 + self._count)

    def random(self, size: tuple[int, ...]) -> Array:
        """Uniform on [0, 1)."""
        return jax.random.uniform(self._next(), size)

    def standard_normal(self, size: tuple[int, ...]) -> Array:
        """32 bits of noise are plenty, and much faster."""
        rng = self._next()
        with jax.enable_x64(False):
            noise = dist.Normal(validate_args=False).sample(rng, size)
        return noise.astype(float)

    def standard_gamma(self, shape: Array) -> Array:
        """For any shape from 0 up. One below 1 is raised by 1, and the draw scaled back."""
        shape = jnp.asarray(shape)
        is_small = shape < 1
        found = _gamma(self._next(), shape + is_small)
        return found * jnp.where(is_small, self.random(jnp.shape(shape)) ** (1 / shape), 1)

    def beta(self, a: Array, b: Array) -> Array:
        """For shapes of at least 1."""
        gammas = _gamma(self._next(), jnp.stack([a, b]))
        return gammas[0] / gammas.sum(0)

    def poisson(self, rate: Array) -> Array:
        """JAX's sampler works in 32 bits, so a large rate takes the Cornish–Fisher expansion."""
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
    small = d.astype(jnp.float32)

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        tries, found = carry
        u = jax.random.uniform(jax.random.fold_in(rng, tries), (2, *d.shape), jnp.float32, 2**-25)
        w = jax.scipy.special.erfinv(2 * u[0] - 1) / jnp.sqrt(4.5 * small)
        # Their test z²/2 + d(1 - v + log v), in a form that does not cancel in 32 bits.
        series = -(w**4) * (1 / 4 - w / 5 + w**2 / 6 - w**3 / 7)
        rest = jnp.where(abs(w) < 0.1, series, jnp.log1p(w) - w + w**2 / 2 - w**3 / 3)
        return tries + 1, jnp.where(jnp.isnan(found) & (jnp.log(u[1]) < 3 * small * rest), w, found)

    start = 0, jnp.full_like(small, jnp.nan)
    w = while_loop(lambda c: jnp.isnan(c[1]).any() & (c[0] < 64), attempt, start)[1]
    return d * (1 + w.astype(float)) ** 3

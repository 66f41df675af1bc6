"""The reward families: divergence, confidence intervals, and each arm's own posterior."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from symbandit.engine.backend import JAX, Array
from symbandit.engine.tally import TallyArrays
from symbandit.problem.noise import divergence


@dataclass(frozen=True)
class Gaussian:
    """Sub-Gaussian rewards with a known scale for each arm."""

    sigma: np.ndarray

    def kl(self, p: Array, q: Array) -> Array:
        """KL(p, q), with the arms on the first axis."""
        extra = max(jnp.ndim(p), jnp.ndim(q)) - 1
        return divergence(JAX, p, q, self.sigma.reshape(-1, *[1] * extra))

    def interval(self, means: Array, budget: Array) -> tuple[Array, Array]:
        """The least and the largest q with KL(mean, q) <= budget."""
        width = self.sigma * jnp.sqrt(2 * budget)
        return means - width, means + width

    def draw(self, tally: TallyArrays, beta: Array, rng: Array) -> Array:
        """Each arm's mean drawn from Normal(mean, beta sigma² / n)."""
        with jax.enable_x64(False):  # 32 bits of noise are plenty, and much faster
            noise = dist.Normal(validate_args=False).sample(rng, self.sigma.shape)
        return tally.means + self.sigma * jnp.sqrt(beta / jnp.maximum(tally.counts, 1)) * noise


@dataclass(frozen=True)
class Bernoulli:
    """Rewards of 0 and 1."""

    def kl(self, p: Array, q: Array) -> Array:
        """KL(p, q)."""
        return divergence(JAX, p, q, None)

    def interval(self, means: Array, budget: Array) -> tuple[Array, Array]:
        """The least and the largest q with KL(mean, q) <= budget."""
        return 1 - self._upper(1 - means, budget), self._upper(means, budget)

    def _upper(self, p: Array, budget: Array) -> Array:
        """Newton's method in u = -log(1 - q), where KL is convex: from above it stays above."""
        rest = jnp.maximum(1 - p, 1e-300)
        entropy = jax.scipy.special.entr(p) + jax.scipy.special.entr(1 - p)
        above = jnp.minimum(
            p + budget + jnp.sqrt(budget * (budget + 2 * p)), p + jnp.sqrt(budget / 2)
        )
        u = jnp.minimum((budget + entropy) / rest, -jnp.log1p(-jnp.minimum(above, 1.0)))

        def step(_: int, u: Array) -> Array:
            q = -jnp.expm1(-u)
            new = u - (rest * u - p * jnp.log(q) - entropy - budget) / (1 - p / q)
            return jnp.where((q > p) & (new < u), new, u)

        return jnp.maximum(-jnp.expm1(-jax.lax.fori_loop(0, 7, step, u)), p)

    def draw(self, tally: TallyArrays, beta: Array, rng: Array) -> Array:
        """Each arm's mean drawn from its Beta posterior under a uniform prior."""
        wins, losses = tally.sums / beta, (tally.counts - tally.sums) / beta
        gammas = _gamma(rng, 1 + jnp.stack([wins, losses]))
        return gammas[0] / gammas.sum(0)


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
    w = jax.lax.while_loop(lambda c: jnp.isnan(c[1]).any() & (c[0] < 64), attempt, start)[1]
    return d * (1 + w.astype(float)) ** 3

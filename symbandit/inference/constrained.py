"""The prior of one part, truncated to its constraints.

    p(z) = p_free(z) × [the constraints hold at theta(z)] / P_free(they hold)

The denominator comes from sums along a chain, from a table's rows, or else from subset simulation
(Au and Beck, 2001). Coordinates z are arrays of parameters by points.
"""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import logsumexp

from symbandit._jax.backend import JAX, Array, while_loop
from symbandit._jax.programs import constant
from symbandit.errors import InputError
from symbandit.inference import smc
from symbandit.inference.chain import ChainLaw
from symbandit.inference.truncated import Truncated, bounds
from symbandit.problem.domain import Values
from symbandit.problem.parts import Part, Table

if TYPE_CHECKING:
    from symbandit.inference.factors import Prior

_TABLE, _MOST_LEVELS = 2**15, 100
_SURVIVING_SHARE = 0.2
"""The share of the draws that each level of subset simulation keeps."""


class ConstrainedPrior:
    """A factor of a `Prior`, with the coordinates of the `free` prior that it truncates.

    Draws along a chain are exact. Others come from a table, and then take some Metropolis steps.
    """

    def __init__(self, names: list[str], free: "Prior", part: Part) -> None:
        assert part.constraint is not None
        self.names, self._free, self._constraint = names, free, part.constraint
        ends = [
            (0, len(d.starts)) if isinstance(d, Values) else (d.starts[0], d.ends[-1])
            for d in part.domains
        ]
        self._support = dist.constraints.independent(bounds(*np.array(ends, float).T), 1)
        stated = [getattr(factor, "law", None) for factor, _ in free.factors]
        laws = [law for law in stated if isinstance(law, Truncated)]
        self._log_total: Array | float
        form, self.chain = part.differences, None
        if form and form.chain and len(laws) == len(names):
            self.chain = ChainLaw(form, laws)
            self._log_total = self.chain.log_total
        else:
            self._table, self._log_total = constant(self._by_levels)
        if not float(self._log_total) > -1e100:
            raise InputError(
                "has no mass where the constraints hold. Move it; or, if they force an equality, "
                "write one parameter in terms of the others."
            )
        if isinstance(part, Table):
            self._log_total = logsumexp(
                constant(lambda: free.log_mass(part.points.T, part.points.T))
            )

    def _violation(self, z: Array) -> Array:
        """0 where the constraints hold, and else the excess over those of the nearest piece."""
        theta, constraint = self._free.theta(z), self._constraint
        excess = jnp.maximum(jnp.nan_to_num(constraint.excess(JAX, theta), nan=1e100), 0)
        return jnp.where(
            constraint.holds(JAX, theta), 0, (constraint.pieces @ excess).min(0) + 1e-300
        )

    def _moved(self, rng: Array, z: Array, level: Array | float, crowd: Array, moves: int) -> Array:
        """The coordinates after some Metropolis steps that keep the violation within `level`."""

        def fit(z: Array) -> Array:
            return jnp.where(self._violation(z) <= level, 0.0, -jnp.inf)

        def move(i: Array, old: smc.Particles) -> smc.Particles:
            return smc.move(jax.random.fold_in(rng, i), old, self._free, fit, crowd)

        start = smc.Particles(z, jnp.zeros(z.shape[1]))
        moved: smc.Particles = jax.lax.fori_loop(0, moves, move, start)
        return moved.z

    def _by_levels(self) -> tuple[Array, Array]:
        """Draws and their log share of the free prior, by subset simulation (Au and Beck, 2001)."""

        def lower(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            count, z, _, log_share = carry
            rng, violation = jax.random.fold_in(jax.random.key(1), count), self._violation(z)
            level = jnp.quantile(violation, _SURVIVING_SHARE)
            log_weights = jnp.where(violation <= level, 0.0, -jnp.inf)
            survivors = smc.resample(log_weights, np.array(0.5), _TABLE)
            z = self._moved(rng, z[:, survivors], level, z[:, survivors], 10 + 2 * len(z))
            return count + 1, z, level, log_share + jnp.log((violation <= level).mean(dtype=float))

        def goes_on(carry: tuple[Array, ...]) -> Array:
            count, _, level, _ = carry
            return (level > 0) & (count < _MOST_LEVELS)

        start = 0, self._free.sample(jax.random.key(0), _TABLE), np.inf, 0.0
        _, z, level, log_share = while_loop(goes_on, lower, start)
        is_thin = (level > 0) | (log_share < -20 * (len(z) - 1) - 5)
        return z, jnp.where(is_thin, -jnp.inf, log_share)

    def sample(self, rng: Array, count: int) -> Array:
        """Coordinates drawn from the prior, a column each."""
        if self.chain:
            return self.chain.sample(self.chain.prior, rng, count)
        z = jnp.asarray(self._table)[:, jax.random.randint(rng, (count,), 0, _TABLE)]
        return self._moved(rng, z, 0.0, self._table, 8)

    def at(self, shares: np.ndarray) -> Array:
        """One random draw for each column of `shares`, since this prior has no quantiles."""
        return constant(lambda: self.sample(jax.random.key(0), shares.shape[1]))

    def theta(self, z: Array) -> Array:
        """The parameters at coordinates."""
        return self._free.theta(z)

    def log_prob(self, z: Array) -> Array:
        """The log density of coordinates."""
        is_in = self._constraint.holds(JAX, self.theta(z))
        return jnp.where(is_in, self._free.log_prob(z) - self._log_total, -jnp.inf)

    def log_mass(self, low: Array, high: Array) -> Array:
        """The log mass of boxes. One that is not wholly within the constraints counts as empty."""
        is_in = self._constraint.on_boxes(JAX, low, high)[0]
        return jnp.where(is_in, self._free.log_mass(low, high) - self._log_total, -jnp.inf)

    def site(self) -> Array:
        """Sample the factor inside a NumPyro model, at one site for all its parameters."""
        site = ",".join(self.names) + "_index" * (len(self.names) == 1)
        theta = self.theta(numpyro.sample(site, _Law(self)))
        return jnp.stack(
            [numpyro.deterministic(name, theta[i]) for i, name in enumerate(self.names)]
        )


class _Law(dist.Distribution):
    def __init__(self, factor: ConstrainedPrior) -> None:
        super().__init__(event_shape=(len(factor.names),), validate_args=False)
        self._factor = factor

    @property
    def support(self) -> Any:
        return self._factor._support

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        draws = self._factor.sample(key, int(np.prod(sample_shape)))
        return draws.T.reshape(self.shape(sample_shape))

    def log_prob(self, value: Array) -> Array:
        return self._factor.log_prob(jnp.moveaxis(value, -1, 0))

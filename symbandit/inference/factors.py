"""A prior as independent factors, which a sampler can draw from, weigh and move.

    p(z) = Π_f p_f(z[rows of f]),   θ = theta(z)

Coordinates z and parameters θ are arrays of parameters by points.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from symbandit._jax.backend import Array, in_float64
from symbandit._jax.programs import constant, jit
from symbandit.calculus.stack import take
from symbandit.inference.chain import ChainLaw
from symbandit.inference.constrained import ConstrainedPrior
from symbandit.inference.truncated import Truncated, TruncatedJoint
from symbandit.problem.domain import Values
from symbandit.problem.parts import Rivals

STRATIFIED, _TYPICAL = 256, 4096


class Continuous:
    """A factor on ranges. Its coordinates, which a sampler moves, are the parameters themselves."""

    def __init__(self, names: Sequence[str], law: Truncated | TruncatedJoint) -> None:
        self.names, self.law = names, law

    def _event(self, z: Array) -> Array:
        return jnp.moveaxis(z, 0, -1) if self.law.event_shape else z[0]

    def site(self) -> Array:
        """Sample the factor inside a NumPyro model."""
        drawn = numpyro.sample(",".join(self.names), self.law)
        if not self.law.event_shape:
            return drawn[None]
        return jnp.stack([numpyro.deterministic(n, drawn[i]) for i, n in enumerate(self.names)])

    def sample(self, rng: Array, count: int) -> Array:
        """Coordinates drawn from the prior, a column each."""
        return self.law.sample(rng, (count,)).reshape(count, -1).T

    def at(self, shares: np.ndarray) -> Array:
        """The coordinates at those quantiles. A joint law has none, so it gives random draws."""
        if isinstance(self.law, Truncated):
            return self.law.quantiles(shares)
        return constant(
            lambda: self.sample(jax.random.key(int(shares[0, 0] * 2**30)), shares.shape[1])
        )

    def log_prob(self, z: Array) -> Array:
        """The log density of coordinates."""
        return self.law.log_prob(self._event(z))

    def theta(self, z: Array) -> Array:
        """The parameters at coordinates."""
        return z

    def log_mass(self, low: Array, high: Array) -> Array:
        """The log mass of boxes of parameters."""
        return self.law.log_mass(self._event(low), self._event(high))


class Discrete:
    """A factor on a finite set. A coordinate in [i, i + 1) stands for its i-th lowest value."""

    def __init__(self, name: str, values: Values, weights: np.ndarray) -> None:
        self.names, self._values = [name], values.starts
        self._weights = weights[values.order] / weights.sum()
        self._below = np.r_[0, self._weights.cumsum()]

    def site(self) -> Array:
        index = numpyro.sample(f"{self.names[0]}_index", dist.Categorical(self._weights))
        return numpyro.deterministic(self.names[0], jnp.asarray(self._values)[index])[None]

    def sample(self, rng: Array, count: int) -> Array:
        return jnp.interp(
            jax.random.uniform(rng, (1, count)), self._below, np.arange(len(self._below))
        )

    def at(self, shares: np.ndarray) -> Array:
        return np.asarray(np.interp(shares, self._below, np.arange(len(self._below))))

    def _entry(self, table: np.ndarray, z: Array) -> Array:
        return jnp.asarray(table)[jnp.clip(z, 0, len(table) - 1).astype(int)]

    def log_prob(self, z: Array) -> Array:
        is_in = (z[0] >= 0) & (z[0] < len(self._values))
        return jnp.where(is_in, jnp.log(self._entry(self._weights, z[0])), -jnp.inf)

    def theta(self, z: Array) -> Array:
        return self._entry(self._values, z)

    def log_mass(self, low: Array, high: Array) -> Array:
        first, last = (jnp.searchsorted(self._values, end[0]) for end in (low, high))
        between = jnp.asarray(self._below)[last] - jnp.asarray(self._below)[first]
        return jnp.log(between + self._entry(self._weights, last))


Factor = Continuous | Discrete | ConstrainedPrior


class Prior:
    """Independent factors, each on some rows of an array with a row for each parameter.

    Attributes:
        size: The number of parameters.
        fingerprint: Text that tells it from other priors, whatever the parameters' names are.
    """

    def __init__(self, factors: Sequence[tuple[Factor, list[int]]], fingerprint: str = "") -> None:
        self.factors = [(factor, np.array(rows)) for factor, rows in factors]
        self._order = np.argsort([row for _, rows in factors for row in rows])
        self.size, self.fingerprint = len(self._order), fingerprint
        self.memory: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"memory": {}}

    @property
    def chain(self) -> ChainLaw | None:
        """The whole prior as a chain of constraints, if it is one."""
        return getattr(self.factors[0][0], "chain", None) if len(self.factors) == 1 else None

    def _joined(self, pieces: Sequence[Array]) -> Array:
        return jnp.concatenate(list(pieces))[self._order]

    def site(self) -> Array:
        """Sample the parameters inside a NumPyro model."""
        return self._joined([factor.site() for factor, _ in self.factors])

    def sample(self, rng: Array, count: int) -> Array:
        """Coordinates drawn from the prior, a column each."""
        rngs = jax.random.split(rng, len(self.factors))
        return self._joined(
            [factor.sample(rngs[i], count) for i, (factor, _) in enumerate(self.factors)]
        )

    def at(self, shares: np.ndarray) -> np.ndarray:
        """The parameters at these quantiles. `shares` has a row for each parameter."""
        z = np.concatenate([factor.at(shares[rows]) for factor, rows in self.factors])[self._order]
        with jax.core.eval_context(), jax.enable_x64(True):
            return np.asarray(self.theta(z))

    def evenly(self, count: int) -> np.ndarray:
        """Values of θ that stand for the prior, from Sobol's sequence. `count` is a power of 2."""
        from scipy.stats import qmc  # slow to import, and seldom needed

        return self.at(qmc.Sobol(self.size, seed=0).random(count).T)

    @cached_property
    def typical(self) -> np.ndarray:
        """Many draws of θ. Each run of `STRATIFIED` of them is a Latin hypercube."""
        strata = np.tile(np.arange(STRATIFIED), (self.size, _TYPICAL // STRATIFIED, 1))
        rng = np.random.default_rng(0)
        shares = (rng.permuted(strata, axis=-1) + rng.random(strata.shape)) / STRATIFIED
        return self.at(shares.reshape(self.size, -1))

    def _by_law(self, z: Array) -> Iterator[tuple[list[int], Array]]:
        """Rows, with their log densities. A joint factor's stands in its first row.

        Parameters with one and the same law are evaluated together, which keeps the code short.
        """
        twins: dict[Truncated, list[int]] = {}
        for factor, rows in self.factors:
            if isinstance(law := getattr(factor, "law", None), Truncated):
                twins.setdefault(law, []).append(rows[0])
            else:
                yield [rows[0]], factor.log_prob(z[rows])[None]
        for law, places in twins.items():
            yield places, law.log_prob(take(z, np.array(places)))

    def log_probs(self, z: Array) -> Array:
        """The log density of coordinates, in a term for each row."""
        terms = jnp.zeros(z.shape)
        for rows, log_densities in self._by_law(z):
            terms = terms.at[np.array(rows)].set(log_densities, unique_indices=True)
        return terms

    def log_prob(self, z: Array) -> Array:
        """The log density of coordinates."""
        return cast(Array, sum(log_densities.sum(0) for _, log_densities in self._by_law(z)))

    def theta(self, z: Array) -> Array:
        """The parameters at coordinates."""
        if all(isinstance(factor, Continuous) for factor, _ in self.factors):
            return z
        return self._joined([factor.theta(z[rows]) for factor, rows in self.factors])

    def log_mass(self, low: Array, high: Array) -> Array:
        """The log mass of boxes of parameters."""
        return cast(
            Array, sum(factor.log_mass(low[rows], high[rows]) for factor, rows in self.factors)
        )

    def knots(self, count: int) -> np.ndarray:
        """Quantiles of the first parameter, to start a cover from."""
        law = getattr(self.factors[0][0], "law", None)
        if not isinstance(law, Truncated):
            return np.zeros(0)
        tails = [] if law.base is None else [1e-8, 1e-4, 1 - 1e-4, 1 - 1e-8]
        return law.quantiles(np.r_[np.arange(1, count) / count, tails])


class RivalsPrior(Prior):
    """The prior of rival formulas. A box has its mass from its own rival's parameters alone."""

    def __init__(
        self, factors: Sequence[tuple[Factor, list[int]]], fingerprint: str, part: Rivals
    ) -> None:
        super().__init__(factors, fingerprint)
        self._owner = {row: i for i, rival in enumerate(part.rivals) for row in rival.params}

    def log_mass(self, low: Array, high: Array) -> Array:
        total = jnp.where(low[0] % 1 == 0, 0.0, -jnp.inf)
        for factor, rows in self.factors:
            is_relevant = low[0] == self._owner.get(rows[0], low[0])
            total += jnp.where(is_relevant, factor.log_mass(low[rows], high[rows]), 0)
        return total


@jit("soon", 1)
def _log_masses(prior: Prior, low: Array, high: Array) -> Array:
    return prior.log_mass(low, high)


@in_float64
def log_masses(prior: Prior, low: Array, high: Array) -> np.ndarray:
    """The log mass of boxes, worked out now even if other code is being traced."""
    with jax.core.eval_context():
        return np.asarray(_log_masses(prior, low, high))

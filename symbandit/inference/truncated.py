"""A prior truncated to its parameter's domain, from nothing but its `log_prob`.

NumPyro's own truncation rejects most distributions, and a `factor` leaves prior draws untruncated.
"""

from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from scipy.special import logsumexp

from symbandit._jax.backend import Array
from symbandit._jax.programs import constant
from symbandit.errors import InputError, suggest
from symbandit.problem.domain import Domain, Ranges
from symbandit.problem.prior import Named

_DRAWS = 4096
_NEAREST, _FARTHEST = 1e-280, 1e100
"""The table comes so near to a finite end, and so far toward an infinite one."""


def built(prior: Any, size: int = 1) -> Any:
    """The NumPyro distribution of a stated prior on so many parameters."""
    if isinstance(prior, Named):
        known = [name for name in dist.__all__ if name[0].isupper()]
        if prior.name not in known:
            raise InputError(
                f'names "{prior.name}", which NumPyro lacks. {suggest(prior.name, known)}'
            )
        try:
            args = [np.asarray(value, float) for value in prior.args]
            keywords = {key: np.asarray(value, float) for key, value in prior.keywords}
            prior = getattr(dist, prior.name)(*args, **keywords, validate_args=True)
        except (TypeError, ValueError, AssertionError, AttributeError, IndexError) as error:
            raise InputError(f"is {prior}, which NumPyro refuses: {error}") from None
    if prior.shape() != ((size,) if size > 1 else ()):
        raise InputError(f"draws values of shape {prior.shape()}, for {size} parameter(s).")
    return prior.to_event(1) if prior.batch_shape else prior


def log_density(base: Any, x: Array) -> Array:
    """`base.log_prob`, and -inf outside its support."""
    is_in = base.support(x)
    safe = jnp.where(
        is_in[..., None] if base.event_shape else is_in, x, base.support.feasible_like(x)
    )
    log_prob = base.log_prob(safe)
    return jnp.where(is_in & ~jnp.isnan(log_prob), log_prob, -jnp.inf)


def in_domain(domain: Domain, x: Array) -> Array:
    """Whether points lie in the closure of a domain."""
    return cast(Array, ((domain.starts <= x[..., None]) & (x[..., None] <= domain.ends)).any(-1))


def bounds(low: Any, high: Any) -> constraints.Constraint:
    """The support between those ends, as far as NumPyro has one for it."""
    if np.isfinite(low).all():
        return (
            constraints.interval(low, high)
            if np.isfinite(high).all()
            else constraints.greater_than(low)
        )
    return constraints.less_than(high) if np.isfinite(high).all() else constraints.real


class Truncated(dist.Distribution):
    """A continuous distribution on ranges; uniform if `base` is None.

    Its density is the base's own. Its masses and draws come from a fine table of that density.
    """

    def __init__(self, base: Any, domain: Ranges) -> None:
        super().__init__(validate_args=False)
        self.base, self.domain = base, domain
        low, high = domain.starts[0], domain.ends[-1]
        marks = np.r_[domain.starts, domain.ends]
        if base is not None:
            if base.support.is_discrete:
                raise InputError("is discrete, but the parameter has a continuous range.")
            low = max(low, float(getattr(base.support, "lower_bound", low)))
            high = min(high, float(getattr(base.support, "upper_bound", high)))
            marks = self._marks(np.r_[marks, low, high])
        is_kept = np.isfinite(marks) & (low <= marks) & (marks <= high)
        for end in filter(np.isfinite, (low, high)) if base is not None else ():
            is_kept &= (marks == end) | (abs(marks - end) >= max(_NEAREST, 1e-12 * abs(end)))
        self.knots = np.unique(marks[is_kept])
        nodes, shares = np.polynomial.legendre.leggauss(4)
        widths = np.diff(self.knots)[:, None]
        x = self.knots[:-1, None] + widths * (nodes + 1) / 2
        densities = constant(lambda: self._unscaled(jnp.asarray(x)))
        densities = np.where(densities < np.inf, densities, -np.inf)
        with np.errstate(all="ignore"):
            masses = logsumexp(densities + np.log(widths) + np.log(shares / 2), axis=1)
        if base is not None and len(masses) > 1:
            masses[[0, -1]] = self._end_masses(masses[[0, -1]], np.array([low, high]))
        if not (masses > -np.inf).any():
            raise InputError("has no mass in the parameter's range. Move one of them.")
        self._log_total = logsumexp(masses)
        masses = np.exp(masses - self._log_total)
        self._below, self._above = np.r_[0, masses.cumsum()], np.r_[masses[::-1].cumsum()[::-1], 0]
        self._support = bounds(low, high)

    def _end_masses(self, by_quadrature: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The log masses of the first and the last cell, with what no float can reach.

        Gamma(0.001, 0.001) has half its mass below 1e-300. Toward an end a density is taken to be
        a power of the distance, whose integral is known.
        """
        is_finite = np.isfinite(ends)
        origins = np.where(is_finite, ends, 0)
        offsets = np.where(is_finite, self.knots[[1, -2]], self.knots[[0, -1]]) - origins
        points = origins + offsets * np.array([np.ones(2), np.where(is_finite, 2, 0.5)])
        outer, inner = constant(lambda: self._unscaled(jnp.asarray(points)))
        with np.errstate(all="ignore"):
            # The mass within a distance d of an end goes as d^power; beyond d, as d^-power.
            power = (inner - outer) / np.log(2) + np.where(is_finite, 1, -1)
            tails = outer + np.log(abs(offsets)) - np.log(power)
            masses = np.where(is_finite, tails, np.logaddexp(tails, by_quadrature))
        return np.asarray(np.where(np.isfinite(tails), masses, by_quadrature))

    def _marks(self, ends: np.ndarray) -> np.ndarray:
        """Knots where the base has mass, along its tails, and close to each end."""
        try:
            draws = constant(lambda: self.base.sample(jax.random.key(0), (_DRAWS,)))
        except NotImplementedError:
            raise InputError("cannot be sampled. Give a proper distribution.") from None
        ends, draws = (
            np.unique(ends[np.isfinite(ends)]),
            np.clip(draws, -_FARTHEST, _FARTHEST),
        )
        steps = np.r_[np.geomspace(_NEAREST, 1e-12, 600), np.geomspace(1e-12, 1e15, 600)]
        centre, spread = np.median(draws), np.subtract(*np.percentile(draws, [75, 25]))
        body = centre + spread * np.sinh(np.linspace(-8, 8, 4001))
        around = np.r_[ends, centre][:, None] + np.r_[steps, -steps]
        even = np.linspace(ends[0], ends[-1], 1001) if len(ends) else ends
        return np.r_[ends, draws, body, around.ravel(), even]

    @property
    def support(self) -> constraints.Constraint:
        return self._support

    def _unscaled(self, x: Array) -> Array:
        density = 0.0 if self.base is None else log_density(self.base, x)
        return jnp.where(in_domain(self.domain, x), density, -jnp.inf)

    def log_prob(self, value: Array) -> Array:
        return self._unscaled(jnp.asarray(value)) - self._log_total

    def icdf(self, q: Array) -> Array:
        return jnp.interp(q, self._below, self.knots)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.icdf(jax.random.uniform(key, sample_shape))

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """The quantiles, as NumPy numbers."""
        return np.asarray(np.interp(shares, self._below, self.knots))

    def log_mass(self, low: Array, high: Array) -> Array:
        """The log of the mass between two points."""
        centre = (low + high) / 2
        narrow = jnp.where(
            jnp.isfinite(centre), self.log_prob(centre) + jnp.log(high - low), -jnp.inf
        )
        if self.base is None and len(self.domain.starts) == 1:
            return narrow
        # JAX's interp takes knots that are under 1e-32 apart for one.
        ends, knots = jnp.stack([low, high]), jnp.asarray(self.knots)
        cells = jnp.clip(jnp.searchsorted(knots, ends) - 1, 0, len(knots) - 2)
        shares = jnp.clip((ends - knots[cells]) / (knots[cells + 1] - knots[cells]), 0, 1)
        below, above = (
            table[cells] + shares * (table[cells + 1] - table[cells])
            for table in map(jnp.asarray, (self._below, self._above))
        )
        mass = jnp.where(below[0] < 0.5, below[1] - below[0], above[0] - above[1])
        is_wide = (cells[1] - cells[0] > 1) | (cells[0] == 0) | (cells[1] == len(knots) - 2)
        return jnp.where(
            is_wide & (mass > 0), jnp.log(mass), jnp.where(low < high, narrow, -jnp.inf)
        )


class TruncatedJoint(dist.Distribution):
    """A distribution of several continuous parameters, truncated to their ranges by rejection."""

    def __init__(self, base: Any, domains: list[Domain]) -> None:
        super().__init__(event_shape=(len(domains),), validate_args=False)
        self.base, self.domains = base, domains

        def trial() -> tuple[Array, Array]:
            draws = base.sample(jax.random.key(0), (64 * _DRAWS,))
            return self._holds(draws).mean(), abs(draws).max(0)

        share, self._largest_draws = constant(trial)
        if share < 1e-3:
            raise InputError(
                "has under a thousandth of its mass in Θ. Move it, or widen the ranges."
            )
        self._log_total = np.log(share)
        box = bounds(*np.array([(d.starts[0], d.ends[-1]) for d in domains]).T)
        self._support = (
            base.support
            if share == 1 or base.support is constraints.simplex
            else constraints.independent(box, 1)
        )

    @property
    def support(self) -> constraints.Constraint:
        return self._support

    def _holds(self, x: Array) -> Array:
        return jnp.stack([in_domain(d, x[..., i]) for i, d in enumerate(self.domains)]).all(0)

    def log_prob(self, value: Array) -> Array:
        return jnp.where(
            self._holds(value), log_density(self.base, value) - self._log_total, -jnp.inf
        )

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        def redraw(carry: tuple[Array | int, Array]) -> tuple[Array | int, Array]:
            tries, x = carry
            new = self.base.sample(jax.random.fold_in(key, tries), sample_shape)
            return tries + 1, jnp.where(self._holds(x)[..., None], x, new)

        def any_outside(carry: tuple[Array | int, Array]) -> Array:
            _, x = carry
            return cast(Array, ~self._holds(x).all())

        start = redraw((0, jnp.full((*sample_shape, *self.event_shape), jnp.nan)))
        _, draws = jax.lax.while_loop(any_outside, redraw, start)
        return draws

    def log_mass(self, low: Array, high: Array) -> Array:
        """The log mass of boxes by the midpoint rule. The parameters are on the last axis."""
        low = jnp.where(jnp.isinf(low), jnp.minimum(high, 0) - self._largest_draws, low)
        high = jnp.where(jnp.isinf(high), jnp.maximum(low, 0) + self._largest_draws, high)
        return self.log_prob((low + high) / 2) + jnp.log(high - low).sum(-1)

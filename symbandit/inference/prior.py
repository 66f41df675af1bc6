"""The prior of a group of parameters, as independent factors."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import sympy as sp
from scipy.special import softmax

from symbandit._jax.backend import Array, in_float64
from symbandit._jax.programs import constant
from symbandit.errors import InputError, listing
from symbandit.inference.constrained import Constrained
from symbandit.inference.truncated import Truncated, TruncatedJoint, built, log_density
from symbandit.notes import Kind, Note
from symbandit.problem.domain import Ranges, Values, domain
from symbandit.problem.formula import about
from symbandit.problem.noise import Noise
from symbandit.problem.parts import Part, Rivals
from symbandit.problem.prior import Named
from symbandit.problem.problem import Problem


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


Factor = Continuous | Discrete | Constrained


class Prior:
    """Independent factors, each on some rows of an array with a row for each parameter."""

    def __init__(self, factors: Sequence[tuple[Factor, list[int]]]) -> None:
        self.factors = [(factor, np.array(rows)) for factor, rows in factors]
        self._order = np.argsort([row for _, rows in factors for row in rows])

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

    def evenly(self, count: int) -> np.ndarray:
        """Coordinates that stand for the prior, from Sobol's sequence. `count` is a power of 2."""
        from scipy.stats import qmc  # slow to import, and seldom needed

        shares = qmc.Sobol(len(self._order), seed=0).random(count).T
        return np.concatenate([factor.at(shares[rows]) for factor, rows in self.factors])[
            self._order
        ]

    def log_prob(self, z: Array) -> Array:
        """The log density of coordinates."""
        return cast(Array, sum(factor.log_prob(z[rows]) for factor, rows in self.factors))

    def theta(self, z: Array) -> Array:
        """The parameters at coordinates."""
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


class _OfRivals(Prior):
    """A box lies within one rival, whose parameters alone give it its mass."""

    def __init__(self, factors: Sequence[tuple[Factor, list[int]]], part: Rivals) -> None:
        super().__init__(factors)
        self._owner = {row: i for i, rival in enumerate(part.rivals) for row in rival.params}

    def log_mass(self, low: Array, high: Array) -> Array:
        found = jnp.where(low[0] % 1 == 0, 0.0, -jnp.inf)
        for factor, rows in self.factors:
            counts = low[0] == self._owner.get(rows[0], low[0])
            found += jnp.where(counts, factor.log_mass(low[rows], high[rows]), 0)
        return found


def missing(problem: Problem) -> list[int]:
    """The parameters that have no prior, and no bounded domain to be uniform on."""
    stated = {i for key in problem.priors for i in key}
    domains = enumerate(problem.domains)
    return [i for i, d in domains if i not in stated and np.isinf(d.ends[-1] - d.starts[0])]


def _stand_ins(problem: Problem) -> dict[int, Named]:
    """For each of those, a prior with heavy tails around the point of its range nearest to 0."""
    ends = {
        i: (problem.domains[i].starts[0], problem.domains[i].ends[-1]) for i in missing(problem)
    }
    return {i: Named("Cauchy", (float(np.clip(0, *own)), 10)) for i, own in ends.items()}


def stand_in_notes(problem: Problem) -> list[Note]:
    """A sentence on each stand-in."""
    return [
        Note(
            Kind.ASSUMED,
            f"{problem.symbols[i]} has an endless range and no prior, so {prior} stands in.",
        )
        for i, prior in _stand_ins(problem).items()
    ]


def completed(problem: Problem) -> Problem:
    """The problem with those stand-ins as priors."""
    added = {(i,): prior for i, prior in _stand_ins(problem).items()}
    return problem.changed(priors=problem.priors | added) if added else problem


@lru_cache(maxsize=256)
def prior_of(
    problem: Problem, params: tuple[int, ...] | None = None, with_sigma: bool = False
) -> Prior:
    """The prior of some parameters, or of all; and if asked, then of a σ that is sampled."""
    rows = tuple(range(len(problem.symbols))) if params is None else params
    parts = [own for part in problem.parts for own in getattr(part, "rivals", [part])]
    tied = [part for part in parts if part.constraint and part.params[0] in rows]
    factors = _free(problem, rows, {i for part in tied for i in part.params})
    factors += [(_constrained(problem, x), [*map(rows.index, x.params)]) for x in tied]
    if with_sigma and (noise := problem.noise).samples_sigma:
        name = "sigma over its estimate" if noise.sigma_prior is None else "sigma"
        factors.append((Continuous([name], sigma_law(noise)), [len(rows)]))
    part = problem.parts[0]
    return _OfRivals(factors, part) if isinstance(part, Rivals) and 0 in rows else Prior(factors)


def _free(
    problem: Problem, rows: Sequence[int], skipped: Collection[int]
) -> list[tuple[Factor, list[int]]]:
    """The stated priors of some parameters, each with its places among them."""
    wanted = (i for i in rows if i not in skipped)
    keys = dict.fromkeys(next((key for key in problem.priors if i in key), (i,)) for i in wanted)
    return [(_factor(problem, key), [rows.index(i) for i in key]) for key in keys]


@lru_cache(maxsize=64)
@in_float64
def _constrained(problem: Problem, part: Part) -> Constrained:
    names, free = (
        [problem.symbols[i].name for i in part.params],
        Prior(_free(problem, part.params, ())),
    )
    with about(f'the prior of "{listing(names)}"'), jax.core.eval_context():
        return Constrained(names, free, part)


def rival_weights(problem: Problem) -> np.ndarray:
    """The log of each rival's prior chance."""
    labels = problem.domains[0]
    weights = np.array(problem.priors.get((0,), np.ones(len(labels.starts))))
    return np.asarray(np.log(weights / weights.sum()))


@lru_cache(maxsize=64)
@in_float64
def sigma_law(noise: Noise) -> Truncated:
    """The prior of σ; or, if none is stated, a wide one of σ over the data's own estimate."""
    with about("the prior of sigma"), jax.core.eval_context():
        positive = domain(sp.Interval.open(0, sp.oo))
        assert isinstance(positive, Ranges)
        stated = Named("LogNormal", (0.0, 2.0)) if noise.sigma_prior is None else noise.sigma_prior
        return Truncated(built(stated), positive)


@lru_cache(maxsize=256)
@in_float64
def _factor(problem: Problem, key: tuple[int, ...]) -> Factor:
    names, domains = [problem.symbols[i].name for i in key], [problem.domains[i] for i in key]
    stated: Any = problem.priors.get(key)
    first = domains[0]
    with about(f'the prior of "{listing(names)}"'), jax.core.eval_context():
        base = stated if stated is None or isinstance(stated, tuple) else built(stated, len(key))
        if len(key) > 1:
            if any(isinstance(d, Values) for d in domains):
                raise InputError("is joint, which needs continuous ranges. Give weights for each.")
            return Continuous(names, TruncatedJoint(base, domains))
        if isinstance(first, Ranges):
            if base is None and not np.isfinite(first.ends[-1] - first.starts[0]):
                raise InputError(
                    "is missing, and a range without end has no uniform prior. "
                    'Give one, such as "Normal(0, 10)", or bound the range.'
                )
            # Parameters that are alike share their table, which is slow to make.
            for i, own in enumerate(problem.domains[: key[0]]):
                is_twin = isinstance(own, Ranges) and own.set == first.set
                if (
                    is_twin
                    and next((x for k, x in problem.priors.items() if i in k), None) == stated
                ):
                    return Continuous(names, cast(Continuous, _factor(problem, (i,))).law)
            return Continuous(names, Truncated(base, first))
        if base is None or isinstance(base, tuple):
            return Discrete(
                names[0], first, np.ones(len(first.floats)) if base is None else np.array(base)
            )
        whole = first.floats.astype(int) if base.support.is_discrete else first.floats
        densities = np.where(
            whole == first.floats, constant(lambda: log_density(base, whole)), -np.inf
        )
        if not np.isfinite(densities.max()):
            raise InputError("gives the values no finite weight. Change it, or give weights.")
        return Discrete(names[0], first, softmax(densities))

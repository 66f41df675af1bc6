"""The prior of a group of parameters, as independent factors."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import sympy as sp
from scipy.special import softmax

from symbandit._jax.backend import Array, in_float64
from symbandit._jax.forms import described
from symbandit._jax.programs import constant, jit
from symbandit.calculus.stack import take
from symbandit.errors import InputError, listing
from symbandit.inference.chain import ChainLaw
from symbandit.inference.constrained import Constrained
from symbandit.inference.truncated import Truncated, TruncatedJoint, built, log_density
from symbandit.notes import Kind, Note
from symbandit.problem.domain import Ranges, Values, domain
from symbandit.problem.formula import about
from symbandit.problem.noise import Noise
from symbandit.problem.parts import Rivals, Table
from symbandit.problem.prior import Named
from symbandit.problem.problem import Problem

STRATIFIED, _TYPICAL = 256, 4096

Priors = Mapping[tuple[int, ...], Any]
"""Stated priors, by the numbers of their parameters."""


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
    """Independent factors, each on some rows of an array with a row for each parameter.

    Attributes:
        size: The number of parameters.
        fingerprint: Text that tells it from other priors, whatever the parameters' names are.
    """

    def __init__(self, factors: Sequence[tuple[Factor, list[int]]], fingerprint: str = "") -> None:
        self.factors = [(factor, np.array(rows)) for factor, rows in factors]
        self._order = np.argsort([row for _, rows in factors for row in rows])
        self.size, self.fingerprint = len(self._order), fingerprint
        self.kept: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"kept": {}}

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

    def _at(self, shares: np.ndarray) -> np.ndarray:
        """The parameters at these quantiles, which have a row for each."""
        z = np.concatenate([factor.at(shares[rows]) for factor, rows in self.factors])[self._order]
        with jax.core.eval_context(), jax.enable_x64(True):
            return np.asarray(self.theta(z))

    def evenly(self, count: int) -> np.ndarray:
        """Values of θ that stand for the prior, from Sobol's sequence. `count` is a power of 2."""
        from scipy.stats import qmc  # slow to import, and seldom needed

        return self._at(qmc.Sobol(self.size, seed=0).random(count).T)

    @cached_property
    def typical(self) -> np.ndarray:
        """Many draws of θ. Each run of `STRATIFIED` of them is a Latin hypercube."""
        strata = np.tile(np.arange(STRATIFIED), (self.size, _TYPICAL // STRATIFIED, 1))
        rng = np.random.default_rng(0)
        shares = (rng.permuted(strata, axis=-1) + rng.random(strata.shape)) / STRATIFIED
        return self._at(shares.reshape(self.size, -1))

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


class _OfRivals(Prior):
    """A box lies within one rival, whose parameters alone give it its mass."""

    def __init__(
        self, factors: Sequence[tuple[Factor, list[int]]], fingerprint: str, part: Rivals
    ) -> None:
        super().__init__(factors, fingerprint)
        self._owner = {row: i for i, rival in enumerate(part.rivals) for row in rival.params}

    def log_mass(self, low: Array, high: Array) -> Array:
        found = jnp.where(low[0] % 1 == 0, 0.0, -jnp.inf)
        for factor, rows in self.factors:
            counts = low[0] == self._owner.get(rows[0], low[0])
            found += jnp.where(counts, factor.log_mass(low[rows], high[rows]), 0)
        return found


@jit("soon", 1)
def _log_masses(prior: Prior, low: Array, high: Array) -> Array:
    return prior.log_mass(low, high)


@in_float64
def log_masses(prior: Prior, low: Array, high: Array) -> np.ndarray:
    """The log mass of boxes, worked out now even if other code is being traced."""
    with jax.core.eval_context():
        return np.asarray(_log_masses(prior, low, high))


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


@dataclass(frozen=True)
class _Keyed:
    """Some arguments for a cached function, which tells them apart by their description alone."""

    description: str
    args: tuple[Any, ...] = field(compare=False)


class _Request:
    """Some parameters of a problem with their stated priors. Requests that say the same are equal.

    So a prior is made once for all the problems that differ only in their formulas.
    """

    def __init__(self, problem: Problem, params: Sequence[int], priors: Priors, *more: Any) -> None:
        self.problem, self.params, self.priors = problem, tuple(params), priors
        domains = [problem.domains[i] for i in params]
        self.tied = [
            part for part in problem.separate_models if part.constraint and part.params[0] in params
        ]
        self.form = described(
            [
                [(x.starts, x.ends, getattr(x, "order", None)) for x in domains],
                [(self.places(key), x) for key, x in priors.items() if key[0] in params],
                [(self.places(x.params), x.constraint, x.differences) for x in self.tied],
                [isinstance(part, Table) for part in self.tied],
                more,
            ]
        )
        self._key = self.form, *(problem.symbols[i].name for i in params)

    def places(self, params: Sequence[int]) -> list[int]:
        """The places of some of the parameters among those that are requested."""
        return [self.params.index(i) for i in params if i in self.params]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Request) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def prior_of(
    problem: Problem,
    params: Sequence[int] | None = None,
    stand_ins: bool = False,
    with_sigma: bool = False,
) -> Prior:
    """The prior of some parameters, or of all.

    Args:
        problem: The problem.
        params: The numbers of the parameters.
        stand_ins: Whether a wide prior stands in for one that an endless range lacks.
        with_sigma: Whether a σ that is sampled comes after the parameters.
    """
    params = range(len(problem.symbols)) if params is None else params
    priors = problem.priors | {(i,): x for i, x in _stand_ins(problem).items() if stand_ins}
    part, has_sigma = problem.parts[0], with_sigma and problem.noise.samples_sigma
    layout = part.layout if isinstance(part, Rivals) and 0 in params else None
    sigma = (problem.noise.sigma_prior,) if has_sigma else ()
    return _prior(_Request(problem, params, priors, layout, sigma), has_sigma)


@lru_cache(maxsize=256)
def _prior(request: _Request, has_sigma: bool) -> Prior:
    problem, tied = request.problem, request.tied
    factors = _free(request, {i for part in tied for i in part.params})
    for part in tied:
        factor = _constrained(_Request(problem, part.params, request.priors))
        factors.append((factor, request.places(part.params)))
    if has_sigma:
        name = "sigma over its estimate" if problem.noise.sigma_prior is None else "sigma"
        factors.append((Continuous([name], sigma_law(problem.noise)), [len(request.params)]))
    if isinstance(part := problem.parts[0], Rivals) and 0 in request.params:
        return _OfRivals(factors, request.form, part)
    return Prior(factors, request.form)


def _free(request: _Request, skipped: Collection[int]) -> list[tuple[Factor, list[int]]]:
    """The stated priors of the parameters that are not skipped, each with its places."""
    wanted, priors = (i for i in request.params if i not in skipped), request.priors
    keys = dict.fromkeys(next((key for key in priors if i in key), (i,)) for i in wanted)
    return [(_factor(request.problem, key, priors.get(key)), request.places(key)) for key in keys]


@lru_cache(maxsize=64)
@in_float64
def _constrained(request: _Request) -> Constrained:
    names, (part,) = [request.problem.symbols[i].name for i in request.params], request.tied
    free = Prior(_free(request, ()))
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
        return _truncated(stated, positive)


def _truncated(stated: Any, ranges: Ranges) -> Truncated:
    """A stated prior on ranges. Its table is slow to make, so like parameters share it."""
    return _law(_Keyed(described((stated, ranges.starts, ranges.ends)), (stated, ranges)))


@lru_cache(maxsize=256)
def _law(keyed: _Keyed) -> Truncated:
    stated, ranges = keyed.args
    return Truncated(None if stated is None else built(stated), ranges)


@in_float64
def _factor(problem: Problem, key: tuple[int, ...], stated: Any) -> Factor:
    names, domains = [problem.symbols[i].name for i in key], [problem.domains[i] for i in key]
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
            return Continuous(names, _truncated(stated, first))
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

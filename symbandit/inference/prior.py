"""Builds the prior of some parameters from what the problem states about them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np
import sympy as sp
from scipy.special import softmax

from symbandit._jax.backend import in_float64
from symbandit._jax.forms import described
from symbandit._jax.programs import constant
from symbandit.errors import InputError, listing
from symbandit.inference.constrained import ConstrainedPrior
from symbandit.inference.factors import Continuous, Discrete, Factor, Prior, RivalsPrior
from symbandit.inference.truncated import Truncated, TruncatedJoint, built, log_density
from symbandit.notes import Kind, Note
from symbandit.problem.domain import Ranges, Values, domain
from symbandit.problem.formula import about
from symbandit.problem.noise import Noise
from symbandit.problem.parts import Rivals, Table
from symbandit.problem.prior import Named
from symbandit.problem.problem import Problem

Priors = Mapping[tuple[int, ...], Any]
"""Stated priors, by the numbers of their parameters."""


def missing(problem: Problem) -> list[int]:
    """The parameters that have no prior, and no bounded domain to be uniform on."""
    stated = {i for key in problem.priors for i in key}
    domains = enumerate(problem.domains)
    return [i for i, d in domains if i not in stated and np.isinf(d.ends[-1] - d.starts[0])]


def _stand_ins(problem: Problem) -> dict[int, Named]:
    """A heavy-tailed prior for each parameter that needs one, around its value nearest to 0."""
    ends = {
        i: (problem.domains[i].starts[0], problem.domains[i].ends[-1]) for i in missing(problem)
    }
    return {i: Named("Cauchy", (float(np.clip(0, *limits)), 10)) for i, limits in ends.items()}


def stand_in_notes(problem: Problem) -> list[Note]:
    """A note for each parameter whose missing prior gets a stand-in."""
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
        return RivalsPrior(factors, request.form, part)
    return Prior(factors, request.form)


def _free(request: _Request, skipped: Collection[int]) -> list[tuple[Factor, list[int]]]:
    """The stated priors of the parameters that are not skipped, each with its places."""
    wanted, priors = (i for i in request.params if i not in skipped), request.priors
    keys = dict.fromkeys(next((key for key in priors if i in key), (i,)) for i in wanted)
    return [(_factor(request.problem, key, priors.get(key)), request.places(key)) for key in keys]


@lru_cache(maxsize=64)
@in_float64
def _constrained(request: _Request) -> ConstrainedPrior:
    names, (part,) = [request.problem.symbols[i].name for i in request.params], request.tied
    free = Prior(_free(request, ()))
    with about(f'the prior of "{listing(names)}"'), jax.core.eval_context():
        return ConstrainedPrior(names, free, part)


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

"""Posterior draws, checked and handed to ArviZ."""

import warnings
from typing import Any

import jax
import numpy as np
from numpyro import diagnostics
from scipy import stats

from symbandit.bayes import samplers
from symbandit.bayes.inference_data import Sample, Samples, inference_data
from symbandit.bayes.model import sampled_names
from symbandit.bayes.observed import Observed
from symbandit.bayes.prior import completed
from symbandit.data.records import Data
from symbandit.engine.backend import in_float64
from symbandit.engine.engine import engine_of
from symbandit.engine.keys import MAX_SEED
from symbandit.errors import InputError, number, suggest, whole_number
from symbandit.problem.domain import Values
from symbandit.problem.either import Either
from symbandit.problem.parts import Boxes
from symbandit.problem.problem import Problem, checked
from symbandit.progress import working
from symbandit.timing.logs import counted

METHODS = ("auto", "smc", "nuts")
MANY_PARAMETERS = 15


@in_float64
@working("Sampling")
def posterior(
    problem: Problem,
    data: Data,
    seed: int = 0,
    *,
    draws: int = 1_000,
    chains: int = 4,
    method: str = "auto",
    beta: float = 1,
    sigma: Any = None,
    robust: bool = False,
) -> Any:
    """Draw θ from its posterior, in the form that the installed ArviZ takes.

    Args:
        problem: The problem, with its prior.
        data: A Tally, a data frame, or the path of a log file.
        seed: Fixes the draws.
        draws: The draws in each chain.
        chains: The independent chains.
        method: "auto" integrates over one parameter or a finite Θ, uses tempered SMC for up to
            15 parameters that hang together, and NUTS for more. "smc" and "nuts" force those.
        beta: Above 1 it widens the likelihood.
        sigma: A value or a prior in place of the problem's σ.
        robust: Lets each true `mean` miss its `formula` by about `misfit`, as `RobustThompson`
            does.

    Returns:
        The groups `posterior` and `prior` (the parameters, the derived quantities, and `mean` and
        any `utility` by arm), the predictive
        groups, `log_likelihood` and `observed_data` (`reward` by row), and `constant_data`,
        whose `p_best` is each arm's probability of being best in its segment. For rival formulas
        it also has `p_model`, and a rival's parameters are NaN in the draws of the others. The
        posterior's `attrs["notes"]` tell of rows that were held back, and of drift.

    Example:
        >>> problem = sb.load("three-arm")
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> round(float(sb.posterior(problem, data)["posterior"]["theta"].mean()), 1)
        0.5
    """
    problem = checked(problem) if sigma is None else checked(problem).with_sigma(sigma)
    problem = completed(problem) if robust else problem
    engine, seed = engine_of(problem), whole_number("seed", seed, 0, MAX_SEED)
    shape = whole_number("chains", chains, 1, 64), whole_number("draws", draws, 4, 10**6)
    method, beta = _method(problem, str(method).lower()), number("beta", beta)
    sampled_names(problem, robust)
    (_, records, notes), diverging, chances = counted(problem, data), None, None
    observed = Observed.of(problem, records, robust)
    if method == "nuts":
        points, diverging = samplers.by_nuts(engine, beta, shape, observed, seed)
        if problem.noise.samples_sigma:
            points[..., -1] /= observed.sigma(np.ones(1))
    elif isinstance(problem, Either):
        points, chances = map(np.array, samplers.by_rivals(engine, beta, shape, observed, seed))
    else:
        points = np.array(samplers.by_parts(engine, beta, shape, method == "smc", observed, seed))
    is_integrated = not problem.noise.samples_sigma and not any(
        isinstance(p, Boxes) for p in problem.parts
    )
    method = method if method != "auto" else "integration" if is_integrated else "smc"
    report = {"method": method} | ({} if method == "integration" else _checked(points, diverging))
    report |= {"notes": "\n".join(notes)} if notes else {}

    def sample(points: np.ndarray, data: Observed) -> Sample:
        points, *by_arm = jax.tree.map(np.array, samplers.by_arm(engine, beta, data, points, seed))
        if problem.noise.samples_sigma:
            points[..., -1] = observed.sigma(np.moveaxis(points, -1, 0))
        return Sample(points, *by_arm)

    no_data = observed._replace(tally=jax.tree.map(np.zeros_like, observed.tally))
    prior = sample(np.array(samplers.from_prior(engine, shape[1], seed))[None], no_data)
    found = Samples(prior, sample(points, observed), diverging, chances, report)
    return inference_data(problem, records, observed, found, seed)


def _method(problem: Problem, method: str) -> str:
    if method not in METHODS:
        raise InputError(f'"{method}" is not a method. {suggest(method, METHODS)}')
    is_continuous = not any(isinstance(domain, Values) for domain in problem.domains)
    if method == "nuts" and not is_continuous:
        raise InputError(
            "NUTS cannot move a parameter with a finite set of values, or among rivals. "
            'Use method="auto".'
        )
    is_walled = any(
        own.constraint for part in problem.parts for own in getattr(part, "rivals", [part])
    )
    if method == "nuts" and is_walled:
        raise InputError('NUTS diverges at the edges of constraints. Use method="auto".')
    most = max(len(part.params) for part in problem.parts)
    most = len(problem.symbols) if problem.noise.samples_sigma else most
    return (
        "nuts"
        if method == "auto" and most > MANY_PARAMETERS and is_continuous and not is_walled
        else method
    )


def _checked(points: np.ndarray, diverging: np.ndarray | None) -> dict[str, Any]:
    """R-hat, effective size and divergences, with a warning if they cast doubt on the draws."""
    moving = points[..., np.ptp(points, axis=(0, 1)) > 0]
    pooled = np.concatenate(moving)
    # Distances from the median show chains that agree on the centre but not on the width.
    ranks, folded = (
        stats.rankdata(x, axis=0).reshape(moving.shape)
        for x in (pooled, abs(pooled - np.median(pooled, 0)))
    )
    with np.errstate(all="ignore"):
        r_hat = float(
            np.nanmax(diagnostics.split_gelman_rubin(np.dstack([ranks, folded])), initial=1)
        )
        size = float(np.min(diagnostics.effective_sample_size(ranks), initial=points[..., 0].size))
    divergences = 0 if diverging is None else int(diverging.sum())
    draws = points.shape[1]
    is_mixed = r_hat < 1.01 + 10 / draws and size > min(100, draws / 4) * len(points)
    if divergences or not is_mixed or (np.ptp(points) == 0 and diverging is not None):
        remedy = (
            'Use method="smc", which weighs modes.' if diverging is not None else "Raise draws."
        )
        warnings.warn(
            f"The draws may not be from the posterior: R-hat {r_hat:.3f}, effective size "
            f"{size:.0f}, {divergences} divergences. {remedy}",
            stacklevel=4,
        )
    return {"r_hat": r_hat, "ess": size, "divergences": divergences}

"""Posterior draws, checked and handed to ArviZ."""

import warnings
from typing import Any, NamedTuple

import jax
import numpy as np

from symbandit._jax.backend import in_float64
from symbandit._jax.keys import MAX_SEED
from symbandit.data.records import Data
from symbandit.errors import InputError, number, suggest, whole_number
from symbandit.inference import samplers
from symbandit.inference.factors import Prior
from symbandit.inference.inference_data import Samples, inference_data
from symbandit.inference.logs import counted
from symbandit.inference.mixing import Mixing
from symbandit.inference.numpyro_model import sampled_names
from symbandit.inference.observed import Observed
from symbandit.inference.posterior import Draw, Posterior, stated_posterior, working_posterior
from symbandit.inference.prior import prior_of
from symbandit.problem.between_steps import covered
from symbandit.problem.domain import Values
from symbandit.problem.parts import Boxes, Rivals
from symbandit.problem.problem import Problem
from symbandit.progress import working

METHODS = ("auto", "smc", "nuts")
MANY_PARAMETERS = 15
_EFFORTS, _MOST_WORK = (1, 4, 16, 64), 2_500
"""SMC is run again with more steps, while their factor times the parameters squared allows."""


class _Drawn(NamedTuple):
    """One sampler's draws, the transitions of NUTS that diverged, and the rivals' chances."""

    points: np.ndarray
    diverging: np.ndarray | None = None
    chances: np.ndarray | None = None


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

    A sampler's draws are checked by R-hat, effective size and divergences. If they fail, SMC is
    run again with up to 64 times the steps, and it also takes over from NUTS unless that was
    forced. Draws that still fail are refused; a forced `method` returns them with a warning.

    Args:
        problem: The problem, with its prior.
        data: A Tally, a data frame, or the path of a log file.
        seed: Fixes the draws.
        draws: The number of draws in each chain.
        chains: The number of independent chains.
        method: "auto" integrates over one parameter or a finite Θ, uses tempered SMC for up to
            15 parameters that hang together, and NUTS for more. "smc" and "nuts" force those.
        beta: The factor on the variance of the rewards. Above 1 it widens the likelihood.
        sigma: A value or a prior in place of the problem's σ.
        robust: Lets each true `mean` miss its `formula` by about `misfit`, as `RobustThompson`
            does.

    Returns:
        ArviZ's groups. `posterior` and `prior` hold the parameters, the derived quantities, and
        `mean` and any `utility` by arm. The predictive groups, `log_likelihood` and
        `observed_data` hold `reward` by row. In `constant_data`, `p_best` is each arm's
        probability of being best in its segment. For rival formulas it also has `p_model`, and a
        rival's parameters are NaN in the draws of the others. The posterior's `attrs` give the
        `method` and the figures of its check, and `notes` on rows held back and on drift.

    Examples:
        >>> problem = sb.load("three-arm")
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> round(float(sb.posterior(problem, data)["posterior"]["theta"].mean()), 1)
        0.5
    """
    problem, data = covered(problem, data)
    problem = problem if sigma is None else problem.with_sigma(sigma)
    seed = whole_number("seed", seed, 0, MAX_SEED)
    shape = whole_number("chains", chains, 1, 64), whole_number("draws", draws, 4, 10**6)
    attempts, beta = _attempts(problem, method := str(method).lower()), number("beta", beta)
    sampled_names(problem, robust)
    _, records, notes = counted(problem, data)
    law = working_posterior(problem, None, beta) if robust else stated_posterior(problem, beta)
    observed = Observed.of(law, records.by_cell)
    (points, diverging, chances), report = _checked(
        problem, law, shape, observed, seed, attempts, is_forced=method != "auto"
    )
    report |= {"notes": "\n".join(notes)} if notes else {}

    def completed(points: np.ndarray, data: Observed) -> Draw:
        drawn: Draw = jax.tree.map(np.array, samplers.completed(law, data, points, seed))
        if problem.noise.samples_sigma:
            theta = np.asarray(drawn.theta)
            theta[..., -1] = observed.sigma(np.moveaxis(theta, -1, 0))
        return drawn

    no_data = observed.without_data()
    prior = prior_of(problem, stand_ins=robust, with_sigma=True)
    prior_points = samplers.from_prior(prior, shape[1], seed, observed.densities)
    from_prior = completed(np.array(prior_points)[None], no_data)
    samples = Samples(from_prior, completed(points, observed), diverging, chances, report)
    return inference_data(problem, records, observed, samples, seed)


def _attempts(problem: Problem, method: str) -> list[tuple[str, int]]:
    """The samplers to try in turn, each with its effort."""
    if method not in METHODS:
        raise InputError(f'"{method}" is not a method. {suggest(method, METHODS)}')
    is_continuous = not any(isinstance(domain, Values) for domain in problem.domains)
    if method == "nuts" and not is_continuous:
        raise InputError(
            "NUTS cannot move a parameter with a finite set of values, or among rivals. "
            'Use method="auto".'
        )
    is_walled = any(part.constraint for part in problem.separate_models)
    if method == "nuts" and is_walled:
        raise InputError('NUTS diverges at the edges of constraints. Use method="auto".')
    most = max(len(part.params) for part in problem.parts)
    most = len(problem.symbols) if problem.noise.samples_sigma else most
    if method == "nuts":
        return [(method, 1)]
    efforts = [effort for effort in _EFFORTS if effort * most**2 <= _MOST_WORK]
    if method == "auto" and most > MANY_PARAMETERS and is_continuous and not is_walled:
        return [("nuts", 1), *((method, effort) for effort in efforts)]
    return [(method, effort) for effort in efforts or [1]]


def _joint_priors(problem: Problem, law: Posterior) -> tuple[Prior, ...]:
    """The prior of all the parameters and σ; for rival formulas, that of each rival's."""
    part = problem.parts[0]
    groups = part.layout.rows if isinstance(part, Rivals) else [None]
    return tuple(prior_of(problem, params, bool(law.misfit), with_sigma=True) for params in groups)


def _checked(
    problem: Problem,
    law: Posterior,
    shape: samplers.Shape,
    observed: Observed,
    seed: int,
    attempts: list[tuple[str, int]],
    is_forced: bool,
) -> tuple[_Drawn, dict[str, Any]]:
    """The first draws that pass, and how they went. Only a forced method's may fail."""
    is_joint = problem.noise.samples_sigma  # σ ties all the parts together
    is_integrated = not (is_joint or any(isinstance(part, Boxes) for part in problem.parts))
    for i, (method, effort) in enumerate(attempts):
        args = observed, seed ^ i
        if method == "nuts":
            drawn = _Drawn(*samplers.by_nuts(problem, law.beta, shape, *args))
            if problem.noise.samples_sigma:
                drawn.points[..., -1] /= observed.sigma(np.ones(1))
        else:
            priors = _joint_priors(problem, law) if is_joint or method == "smc" else ()
            points, chances = samplers.by_grids(law, priors, shape, *args, effort)
            drawn = _Drawn(np.array(points), chances=None if chances is None else np.array(chances))
        if method == "auto" and is_integrated:
            return drawn, {"method": "integration"}
        if (mixing := Mixing.of(drawn.points, drawn.diverging)).ok:
            break
    else:
        if not is_forced:
            raise InputError(
                f"The chains do not agree on the posterior ({mixing}). The data may leave some "
                "parameters free along a thin ridge. Give those narrower priors, gather data on "
                f'more arms, or raise draws. The method "{attempts[0][0].replace("auto", "smc")}" '
                "returns such draws with a warning."
            )
        remedy = 'Use method="smc", which weighs modes.' if method == "nuts" else "Raise draws."
        warnings.warn(f"The draws may not be from the posterior: {mixing}. {remedy}", stacklevel=5)
    figures = {"r_hat": mixing.r_hat, "ess": mixing.ess, "divergences": mixing.divergences}
    return drawn, {"method": "smc" if method == "auto" else method} | figures

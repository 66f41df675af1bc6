"""Do the formulas, and σ, fit the data?"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from symbandit.engine.backend import Array, in_float64, jit
from symbandit.engine.deviance import Deviance
from symbandit.engine.engine import Engine, engine_of
from symbandit.engine.fit import Fit, best_fit, coarse_cover
from symbandit.engine.tally import TallyArrays
from symbandit.errors import listing, number
from symbandit.evidence.null_law import binomial_tail, chi2_tail
from symbandit.problem.problem import Problem

LEVEL = 0.01


class Tests(NamedTuple):
    """The deviance test and the scatter test. `p_value` covers both, by Bonferroni's rule."""

    p_value: Array
    p_means: Array
    p_scatter: Array
    terms: Array
    dof: Array
    variance_ratio: Array


def _tail(statistic: Array, dof: Array) -> Array:
    return jnp.where(dof > 0, chi2_tail(statistic, dof), 1.0)


def scatter(engine: Engine, tally: TallyArrays) -> tuple[Array, Array]:
    """By arm, the squared deviations in units of σ², and their degrees of freedom."""
    is_known = ~jnp.isnan(tally.squares) & (tally.counts > 1) & (not engine.problem.is_bernoulli)
    return jnp.where(is_known, tally.squares / engine.sigma**2, 0), jnp.where(
        is_known, tally.counts - 1, 0
    )


def p_scatter(engine: Engine, tally: TallyArrays) -> Array:
    """The chance of rewards that scatter so much, if σ is right."""
    return _tail(*(x.sum() for x in scatter(engine, tally)))


def tests(engine: Engine, tally: TallyArrays, means: Array, rank: Array) -> Tests:
    """Compare fitted means with a free mean for each arm, and the rewards' scatter with σ."""
    terms = Deviance(engine, tally, np.arange(engine.n_arms)).terms(means[:, None])[:, 0]
    dof = (tally.counts > 0).sum() - rank
    squares, spare = (x.sum() for x in scatter(engine, tally))
    p_means = _tail(terms.sum(), dof)
    if engine.problem.is_bernoulli:
        p_means = jnp.where(dof > 0, binomial_tail(terms, tally.counts, means, rank), 1.0)
    p_sigma = _tail(squares, spare)
    count = jnp.where((dof > 0) & (spare > 0), 2, 1)
    p_value = jnp.minimum(count * jnp.minimum(p_means, p_sigma), 1)
    return Tests(p_value, p_means, p_sigma, terms, dof, jnp.where(spare > 0, squares / spare, 1))


def passes(engine: Engine, tally: TallyArrays, level: float) -> Array:
    """The check inside compiled code. A coarse fit that passes in the worst case settles it."""
    coarse = []
    for g, arms in enumerate(engine.arms):
        means = jnp.asarray(coarse_cover(engine, g).means)
        coarse.append(means[:, Deviance(engine, tally, arms)(means).argmin()])
    most = jnp.minimum(len(engine.problem.symbols), (tally.counts > 0).sum() - 1)
    is_clear = tests(engine, tally, engine.by_arm(coarse), most).p_value >= 2 * level
    return jax.lax.cond(
        is_clear,
        lambda: True,
        lambda: tests(engine, tally, *best_fit(engine, tally)[1:]).p_value >= level,
    )


@jit("soon", static_argnums=0)
def _examine(engine: Engine, tally: TallyArrays) -> tuple[Fit, Tests]:
    fit = best_fit(engine, tally, fine=True)
    return fit, tests(engine, tally, fit.means, fit.rank)


@dataclass(frozen=True, repr=False)
class Check:
    """The result of `check`.

    Attributes:
        ok: Whether the data give no reason to doubt the model.
        p_value: For both tests together: the smaller p, doubled if both could be made.
        arms: If not ok, the arms that do not fit.
        deviance, dof: Of the best-fitting θ against a free mean for each arm.
        sigma_ratio: The rewards' standard deviation over σ; 1 where it cannot be measured.
        theta, means: The best fit.
        faults: Which of "means" and "sigma" fail.
        p_values: Of those two tests.
    """

    ok: bool
    p_value: float
    arms: tuple[str, ...]
    deviance: float
    dof: int
    sigma_ratio: float
    theta: dict[str, Any]
    means: dict[str, float]
    faults: tuple[str, ...]
    p_values: dict[str, float]

    def __repr__(self) -> str:
        figures = {
            "means": f"deviance {self.deviance:.3g} on {self.dof} degrees of freedom",
            "sigma": f"the rewards scatter {self.sigma_ratio:.2f} times as much as sigma says",
        }
        found = {key: f"{text}, p = {self.p_values[key]:.2g}" for key, text in figures.items()}
        if self.ok and not self.dof:
            return "Model check: too few arms have data to test the formulas."
        if self.ok:
            return f"Model check: passed ({found['means']})."
        found["means"] = f"the formulas do not fit the means ({found['means']})"
        causes = ", and ".join(found[fault] for fault in self.faults)
        return f"Model check FAILED: {causes}. Arms that do not fit: {listing(self.arms)}."


@in_float64
def check(problem: Problem, data: Any, level: float = LEVEL) -> Check:
    """Test whether some θ explains the arms' means, and σ their scatter.

    A true model fails about `level` of the time, at one look.
    """
    engine, level = engine_of(problem), number("level", level, 0, 1)
    tally = TallyArrays(*problem.records(data).totals()[:3, 0])
    fit, found = jax.device_get(_examine(engine, tally))
    ok = bool(found.p_value >= level)
    p_values = {"means": float(found.p_means), "sigma": float(found.p_scatter)}
    faults = [name for name, p in p_values.items() if not ok and p < level]
    arms = _misfits(engine, tally, found, level) if "means" in faults else set()
    if "sigma" in faults:
        squares, spare = jax.device_get(scatter(engine, tally))
        chances = stats.chi2.sf(squares, np.maximum(spare, 1))
        arms |= {*np.flatnonzero(chances < level), chances.argmin()}
    return Check(
        ok,
        float(found.p_value),
        tuple(problem.names[k] for k in sorted(arms)),
        float(found.terms.sum()),
        max(int(found.dof), 0),
        float(found.variance_ratio**0.5),
        dict(zip(problem.params, problem.readable(fit.theta), strict=True)),
        problem.by_name(fit.means.tolist()),
        tuple(faults),
        p_values,
    )


def _misfits(engine: Engine, tally: TallyArrays, found: Tests, level: float) -> set[int]:
    """Leave out arms, the worst first, until the rest fit.

    Residuals alone would mislead: the fit bends to the arm with the most data.
    """
    named: set[int] = set()
    while found.p_means < level:
        suspects = {*np.argsort(-found.terms)[:6], *np.argsort(-tally.counts)[:2]}
        without = {
            k: TallyArrays(*np.where(np.arange(engine.n_arms) == k, 0, tally[:3]))
            for k in suspects
            if tally.counts[k]
        }
        results = {k: jax.device_get(_examine(engine, rest)[1]) for k, rest in without.items()}
        worst = min(results, key=lambda k: results[k].terms.sum())
        tally, found = without[worst], results[worst]
        named |= {
            k
            for k in results
            if k == worst
            or (results[k].p_means >= level and results[k].terms.sum() < found.terms.sum() + 2)
        }
    return named

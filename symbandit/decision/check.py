"""Do the formulas, and a stated σ, fit the data?

The test of the means takes the deviance of the best-fitting θ against a free mean for each arm.
Its degrees of freedom are the arms with data less the rank of the fit. The test of σ takes the
rewards' scatter over the stated variance. `null_law.py` has the laws of both, and Bonferroni's
rule joins their p-values. Tallies, means and the deviance's terms are by arm.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, in_float64
from symbandit._jax.programs import jit
from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.data.records import Data
from symbandit.decision.null_law import deviance_tail, scatter_tail
from symbandit.errors import listing, number
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import UNKNOWN, cautious, scatter
from symbandit.inference.logs import counted
from symbandit.inference.model import Model
from symbandit.notes import Note
from symbandit.problem.between_steps import covered
from symbandit.problem.noise import Noise
from symbandit.problem.problem import Problem
from symbandit.sets.best_fit import Fit, Fitters, best_fit, coarse_fit, fitters_of

LEVEL = 0.01
_ENOUGH_SCATTER = 3


class Tests(NamedTuple):
    """The deviance test and the scatter test. `p_value` covers both, by Bonferroni's rule."""

    p_value: Array
    p_means: Array
    p_scatter: Array
    terms: Array
    dof: Array


def _deviance(noise: Noise, tally: TallyArrays) -> Deviance:
    return Deviance.of(noise.family, tally, *cautious(noise, tally))


def _tests(noise: Noise, tally: TallyArrays, means: Array, rank: Array | int) -> Tests:
    """Compare fitted means with a free mean for each arm, and the rewards' scatter with σ."""
    deviance = _deviance(noise, tally)
    terms, dof = deviance.terms(means[:, None])[:, 0], (tally.counts > 0).sum() - rank
    p_means = jnp.where(dof > 0, deviance_tail(deviance, terms, tally.counts, means, rank), 1.0)
    if not noise.sigmas:
        return Tests(p_means, p_means, jnp.ones(()), terms, dof)
    ratio, freedom = scatter(noise, tally)
    p_scatter = scatter_tail(ratio, freedom)
    count = jnp.where((dof > 0) & (freedom > 0), 2, 1)
    p_value = jnp.minimum(count * jnp.minimum(p_means, p_scatter), 1)
    return Tests(p_value, p_means, p_scatter, terms, dof)


def passes(model: Model, fitters: Fitters, tally: TallyArrays, level: float) -> Array:
    """Whether the means pass, in compiled code. A coarse fit that passes at worst settles it."""
    deviance = _deviance(model.noise, tally)

    def p_value(means: Array, rank: Array | int) -> Array:
        return _tests(model.noise, tally, means, rank).p_means

    def passes_after_search() -> Array:
        fit = best_fit(fitters, deviance)
        return p_value(fit.means, fit.rank) >= level

    most = jnp.minimum(model.n_params, (tally.counts > 0).sum() - 1)
    is_clear = p_value(coarse_fit(fitters, deviance), most) >= 2 * level
    return jax.lax.cond(is_clear, lambda: True, passes_after_search)


@jit("soon", 2)
def _examined(fitters: Fitters, noise: Noise, tally: TallyArrays) -> tuple[Fit, Tests]:
    fit = best_fit(fitters, _deviance(noise, tally), fine=True)
    return fit, _tests(noise, tally, fit.means, fit.rank)


def examine(problem: Problem, tally: TallyArrays) -> tuple[Fit, Tests]:
    """The best fit, from a long search, and the tests of it."""
    return jax.device_get(_examined(fitters_of(problem), problem.noise, tally))


@dataclass(frozen=True, repr=False)
class Check:
    """The result of `check`. It prints as a sentence, followed by its notes.

    Attributes:
        ok: Whether the data give no reason to doubt the model.
        p_value: The p-value of the tests of the means and of σ together. It is the smaller of the
            two, doubled if both tests could be made.
        arms: If not ok, the arms that do not fit.
        deviance: The deviance of the best-fitting θ, against a free mean for each arm.
        dof: The degrees of freedom of that deviance.
        sigma_ratio: The rewards' standard deviation over the stated σ; 1 if none is stated.
        theta: The parameters that fit best, by name.
        means: Each arm's mean at those parameters.
        faults: Which of "means" and "sigma" fail.
        p_values: The p-value of each test, under "means" and "sigma".
        dispersion: φ as the data show it, pooled over the arms; None if they do not.
        sigma: The root of that dispersion for Gaussian rewards, and otherwise None.
        untested: Why the formulas could not be tested, or "".
        assumes: For data that do not show their scatter, what the test rests on instead.
        notes: A sentence each on rows that were held back, and on drift.
    """

    ok: bool
    p_value: float
    arms: tuple[str, ...]
    deviance: float
    dof: int
    sigma_ratio: float
    theta: dict[str, float | str]
    means: dict[str, float]
    faults: tuple[str, ...]
    p_values: dict[str, float]
    dispersion: float | None
    sigma: float | None
    untested: str
    assumes: str
    notes: tuple[Note, ...]

    def __repr__(self) -> str:
        return "\n".join([self.text, *self.notes])

    @property
    def text(self) -> str:
        """The result in a sentence."""
        degrees = "degree" if self.dof == 1 else "degrees"
        figures = {
            "means": f"deviance {self.deviance:.3g} on {self.dof} {degrees} of freedom",
            "sigma": f"the rewards scatter {self.sigma_ratio:.2f} times as much as sigma says",
        }
        findings = {key: f"{text}, p = {self.p_values[key]:.2g}" for key, text in figures.items()}
        name, value = (
            ("a dispersion of", self.dispersion) if self.sigma is None else ("sigma ≈", self.sigma)
        )
        shown = "" if value is None else f" The rewards show {name} {value:.3g}."
        if self.ok and self.untested:
            return f"Model check: {self.untested}.{shown}"
        if self.ok:
            return f"Model check: passed ({findings['means']}).{shown}"
        findings["means"] = f"the formulas do not fit the means ({findings['means']})"
        if self.assumes:
            shown = (
                f" The data do not show their scatter, so this rests on {self.assumes}: the "
                "rewards may only be noisier than that."
            )
        causes = ", and ".join(findings[fault] for fault in self.faults)
        return f"Model check FAILED: {causes}. Arms that do not fit: {listing(self.arms)}.{shown}"


@in_float64
def check(problem: Problem, data: Data, level: float = LEVEL) -> Check:
    """Test whether some θ explains the arms' means, and a stated σ their scatter.

    A true model fails about `level` of the time, at one look.

    Args:
        problem: The problem.
        data: A Tally, a data frame, or the path of a log file.
        level: The false-alarm rate.

    Returns:
        A `Check`, with `ok`, `p_value`, the `arms` that do not fit, and the estimated `sigma`.

    Examples:
        >>> problem = sb.load("three-arm")
        >>> counts = {"arm1": 300, "arm2": 3000, "arm3": 300}
        >>> found = sb.check(problem, sb.Tally(counts, {"arm1": 4.5, "arm2": 3.5, "arm3": 3}))
        >>> found.ok, found.arms
        (False, ('arm1',))
    """
    problem, data = covered(problem, data)
    noise, level = problem.noise, number("level", level, 0, 1)
    _, rows, notes = counted(problem, data)
    tally = rows.by_cell
    fit, tests = examine(problem, tally)
    ok = bool(tests.p_value >= level)
    p_values = {"means": float(tests.p_means), "sigma": float(tests.p_scatter)}
    faults = [name for name, p in p_values.items() if not ok and p < level]
    arms = _misfits(problem, tally, tests, level) if "means" in faults else set()
    if "sigma" in faults:
        ratios = tally.squares / (noise.known * np.maximum(tally.freedom, 1))
        chances = np.asarray(scatter_tail(ratios, tally.freedom, NUMPY))
        arms |= {*np.flatnonzero(chances < level), int(chances.argmin())}

    shown, freedom = map(float, scatter(noise, tally, NUMPY))
    dispersion = None
    if freedom and noise.family.dispersion is None:
        unit = 1 if noise.known is None else np.average(noise.known, weights=tally.freedom)
        dispersion = float(max(shown * unit, noise.family.least_dispersion))
    is_unseen = noise.family.dispersion is None and not tally.freedom.any()
    assumes = noise.stand_in if is_unseen else ""
    value, support = cautious(noise, tally, NUMPY)
    is_testable = tests.dof > 0 and np.count_nonzero(tally.counts) > 1
    untested = "" if is_testable else "too few arms have data to test the formulas"
    if (
        not untested
        and support is not None
        and (support < _ENOUGH_SCATTER or value.max() >= UNKNOWN)
    ):
        untested = "the data barely show how the rewards scatter, so the formulas are untested"
    return Check(
        ok,
        float(tests.p_value),
        tuple(problem.names[k] for k in sorted(arms)),
        float(tests.terms.sum()),
        max(int(tests.dof), 0),
        shown**0.5 if freedom and noise.sigmas else 1.0,
        problem.readable(np.asarray(fit.theta)),
        problem.by_name(fit.means.tolist()),
        tuple(faults),
        p_values,
        dispersion,
        dispersion**0.5 if dispersion is not None and noise.family.takes_sigma else None,
        untested,
        assumes,
        notes,
    )


def _misfits(problem: Problem, tally: TallyArrays, tests: Tests, level: float) -> set[int]:
    """Leave out arms, the worst first, until the rest fit.

    Residuals alone would mislead: the fit bends to the arm with the most data.
    """
    named: set[int] = set()
    while tests.p_means < level:
        suspects = {*np.argsort(-tests.terms)[:6], *np.argsort(-tally.counts)[:2]}
        without = {
            k: TallyArrays(*np.where(np.arange(len(problem.names)) == k, 0, tally.columns))
            for k in suspects
            if tally.counts[k]
        }
        results = {k: examine(problem, rest)[1] for k, rest in without.items()}
        worst = min(results, key=lambda k: results[k].terms.sum())
        tally, tests = without[worst], results[worst]
        named.add(worst)
        # The data cannot tell the worst arm from one whose removal mends the fit nearly as well.
        named |= {
            k
            for k, rest in results.items()
            if rest.p_means >= level and rest.terms.sum() < tests.terms.sum() + 2
        }
    return named

"""Experiments on rewards as they really come, drawn by NumPy apart from symbandit's own draws."""

import jax
import numpy as np

import symbandit as sb
from symbandit.data.arrays import TallyArrays
from symbandit.decision.check import examine
from symbandit.decision.verdict import Stopping, Watch

X = np.linspace(-1, 1, 7)
BANDIT = np.array([100, 300, 3000, 10_000, 3000, 300, 100])


def normal(rng, mean, size):
    return rng.normal(mean, 2, size)


def negative_binomial(rng, mean, size):
    """The variance is mean + 2·mean², which is not the family's φ·mean."""
    return rng.poisson(rng.gamma(0.5, 2 * mean, size))


def revenue(rng, mean, size):
    """0 for 97% of the visitors at a mean of 1, and else log-normal with a log-sd of 1.2."""
    buys, found = rng.random(size) < 0.03 * mean, np.zeros(size)
    found[buys] = rng.lognormal(-(1.2**2) / 2, 1.2, buys.sum()) / 0.03
    return found


CASES = {
    "Gaussian, σ left out": ({}, normal, False),
    "Gaussian, σ left out, daily totals": ({}, normal, True),
    "σ a quarter of the truth": ({"sigma": 0.5}, normal, False),
    "σ a quarter of the truth, daily totals": ({"sigma": 0.5}, normal, True),
    "negative-binomial counts": ({"family": "poisson"}, negative_binomial, False),
    "negative-binomial counts, daily totals": ({"family": "poisson"}, negative_binomial, True),
    "revenue": ({"family": "tweedie"}, revenue, False),
    "revenue, daily totals": ({"family": "tweedie"}, revenue, True),
}


def problem_of(case, x=X):
    return sb.Problem(
        sb.each("exp(a + b*x)", x=x.round(6)), {"a": (-2, 2), "b": (-2, 2)}, **CASES[case][0]
    )


def daily_tallies(case, rng, means, experiments, days, a_day):
    """The tally after each day, as arrays of experiments by arms."""
    _, draw, is_totals = CASES[case]
    shape = experiments, len(means)
    sums, seconds = np.zeros(shape), np.zeros(shape)
    for day in range(1, days + 1):
        rewards = np.stack([draw(rng, mean, (experiments, a_day)) for mean in means], axis=1)
        sums = sums + rewards.sum(2)
        seconds = seconds + (rewards.sum(2) ** 2 / a_day if is_totals else (rewards**2).sum(2))
        counts = np.full(shape, float(day * a_day))
        dof = np.full(shape, day - 1.0) if is_totals else counts - 1
        yield TallyArrays(counts, sums, np.maximum(seconds - sums**2 / counts, 0) * (dof > 0), dof)


def stops(case, slope, experiments, days, x=X, a_day=300, seed=0):
    """By experiment and kind of verdict, the day of the first stop (NaN if none) and its arm."""
    rule = Watch(Stopping(0.05, 0), problem_of(case, x), np.ones(len(x), bool))
    tallies = daily_tallies(
        case, np.random.default_rng(seed), np.exp(slope * x), experiments, days, a_day
    )
    with jax.enable_x64(True):
        watch = jax.jit(jax.vmap(rule))
        state = jax.tree.map(lambda x: np.repeat(np.array(x)[None], experiments, 0), rule.init())
        for tally in tallies:
            state = watch(state, tally)
    rounds, arms = np.moveaxis(np.asarray(state.earliest), -1, 0)
    return np.where(rounds > 0, rounds / (a_day * len(x)), np.nan), arms


def p_values(case, counts, trials, means=np.exp(0.2 * X), seed=0):
    """Of the check, on single rewards."""
    problem, rng, found = problem_of(case), np.random.default_rng(seed), []
    for _ in range(trials):
        rewards = [CASES[case][1](rng, mean, n) for mean, n in zip(means, counts, strict=True)]
        rows = np.array(
            [(len(x), x.sum(), len(x) * x.var(), len(x) - 1, 0) for x in rewards], float
        )
        with jax.enable_x64(True):
            found.append(float(examine(problem, TallyArrays(*rows.T))[1].p_value))
    return np.array(found)

"""Regret beside plain Thompson sampling, as the formulas go wrong: `python policies.py [STUDY]`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import problems
from report import row, table
from scipy.special import expit

import symbandit as sb
from symbandit._jax.backend import in_float64
from symbandit._jax.threads import cores
from symbandit.problem.catalogue import built_ins
from symbandit.sets.engine import engine_of

CASES = ["right", "off 0.1", "off 0.3", "off 1", "one arm", "shuffled"]
DAILY = {"horizon": 28 * 2000, "batch": 2000}
OWN = {
    "shop, 8 prices": lambda: problems.shop(np.arange(5.99, 20, 2)),
    "bumps, 20 arms": lambda: problems.bumps(20)[0],
    "10 doses": problems.doses,
    "12 hours": problems.hours,
    "linear, 6 × 30": lambda: problems.linear(6, 30)[0],
}
OPTIONS = {"shop, 8 prices": DAILY, "10 doses": {"dispersion": 1}, "revenue": {"dispersion": 20}}
RANGES = {"shop, 8 prices": [(-3.1, -2.7), (0.04, 0.08)]}
"""Where the true θ lies, if not in all of Θ: here conversion is 1 to 5%."""

TUNED_ON = {"three-arm", "ages", "pricing", "jumps", "linear", "emax", "global", "bumps, 20 arms"}
QUIET = {"checkpoints": 1, "progress": False}


@cache
def model(name):
    return OWN[name]() if name in OWN else sb.load(name)


@cache
@in_float64
def truths(name, seed):
    """The means at a uniform draw of θ, in each of the cases."""
    problem = model(name)
    engine, rng = engine_of(problem), np.random.default_rng(seed)
    ranges = RANGES.get(name, [(d.starts[0], d.ends[-1]) for d in problem.domains])
    means, payoffs = map(np.array, engine.values(rng.uniform(*np.transpose(ranges))))
    errors, lifted = rng.normal(0, means.std(), len(means)), means.copy()
    slopes = np.array(engine.utility(np.ones(len(means))) - engine.utility(np.zeros(len(means))))
    arm = rng.integers(len(means))
    lifted[arm] += (payoffs.max() + payoffs.std() / 2 - payoffs[arm]) / slopes[arm]
    found = [*(means + s * errors for s in (0, 0.1, 0.3, 1)), lifted, rng.permutation(means)]
    return [sb.Means(own.clip(*engine.family.link[:2])) for own in found]


def ratio(regret, plain):
    """Of the means over the first axis, and its standard error."""
    found = regret.mean(0) / plain.mean(0)
    return found, (regret - found * plain).std(0) / plain.mean(0) / len(plain) ** 0.5


@cache
def regrets(name, policy, seed):
    """One run in each case, at a θ and with noise that depend on the seed alone."""
    options = {"horizon": 2000, **OPTIONS.get(name, {}), **QUIET}
    result = sb.simulate(model(name), truths(name, seed), policy, runs=1, seed=seed, **options)
    return result["regret"].values.ravel()


def shares(name, policy, most=300, error=0.05):
    """Regret ÷ that of `ts` in each case, with runs added until its standard error is 5%.

    It returns the standard errors too, the same ratio of the 95th percentiles, and the runs.
    """
    regrets(name, policy, 0), regrets(name, "ts", 0)
    with ThreadPoolExecutor(cores()) as pool:
        for runs in range(100, most + 1, 50):
            regret, plain = (
                np.array([*pool.map(regrets, [name] * runs, [player] * runs, range(runs))])
                for player in (policy, "ts")
            )
            share, errors = ratio(regret, plain)
            if (errors <= error * share).all():
                break
    return share, errors, np.percentile(regret, 95, 0) / np.percentile(plain, 95, 0), runs


def default(names=(*(name for name in built_ins() if name != "crm"), *OWN)):
    table("model", *CASES, "runs")
    means, tails = {}, {}
    for name in names:
        means[name], errors, tails[name], runs = shares(name, "ids")
        cells = map("{:.2f} ± {:.2f}".format, means[name], errors)
        row(name + " †" * (name in TUNED_ON), *cells, f"{runs:,}")
    tied = [name for name in names if name != "classic"]
    summaries = {
        "median": np.median([means[name] for name in tied], 0),
        "median, without †": np.median([means[name] for name in {*tied} - TUNED_ON], 0),
        "worst": np.max([means[name] for name in tied], 0),
        "95th percentile, median model": np.median([tails[name] for name in tied], 0),
    }
    for label, figures in summaries.items():
        row(f"**{label}**", *(f"**{x:.2f}**" for x in figures), "")


def others():
    table("policy", *CASES, "runs")
    for policy in ("ids", "ids-free", "ts-robust", "ts-theta", "ts-theta-c", "ts-c", "ucb-c"):
        share, _, _, runs = shares("periodic", policy)
        row(f"`{policy}`", *(f"{x:.2f}" for x in share), f"{runs:,}")


def beside(label, result):
    """A row of mean regrets, each with its share of the last policy's."""
    regret = result["regret"].values[..., -1]
    cells = (
        "{:,.0f} ({:.2f} ± {:.2f})".format(x.mean(), *ratio(x, regret[-1])) for x in regret[:-1]
    )
    row(label, *cells, f"{regret[-1].mean():,.0f}")


def bump():
    policies, prices = ["ids", "ids-free", "ts-robust", "ts-theta", "ts"], np.arange(5.99, 18, 2)
    table("conversion at 9.99", *(f"`{name}`" for name in policies))
    for label, lift in (("on the curve", 1), ("25% higher", 1.25)):
        truth = sb.Means(expit(-2.65 - 0.075 * prices) * [1, 1, lift, 1, 1, 1, 1])
        beside(
            label, sb.simulate(problems.shop(prices), truth, policies, runs=400, **DAILY, **QUIET)
        )


def growth():
    table("model", "formulas", "regret at 10⁴ rounds", "at 10⁶", "ratio")
    for name in ("three-arm", "linear"):
        cases = [truths(name, 0)[i] for i in (3, 4, 5)]
        result = sb.simulate(model(name), cases, "ids", 10**6, 40, checkpoints=[10**4])
        for case, (early, late) in zip(
            CASES[3:], result["regret"][0].mean("run").values, strict=True
        ):
            row(name, case, f"{early:.0f}", f"{late:.0f}", f"{late / early:.2f}")


if __name__ == "__main__":
    for study in (default, others, bump, growth):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()

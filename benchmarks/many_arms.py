"""Regret on ranges of settings, beside `ts` on a coarse grid: `python many_arms.py [STUDY]`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from policies import DAILY, QUIET, ratio
from report import in_peers, row, table

import symbandit as sb
from symbandit._jax.backend import in_float64
from symbandit._jax.threads import cores
from symbandit.calculus.arrays import NUMPY
from symbandit.sets.engine import engine_of

CASES = ["right", "off 0.1", "off 0.3", "off 1", "step", "unrelated"]
SMALL_BATCHES = {"horizon": 4000, "batch": 20}


class Study(NamedTuple):
    """A problem, where its true θ lies, and how it is played."""

    mean: str
    settings: dict[str, Any]
    params: dict[str, Any]
    truths: list[tuple[float, float]]
    stated: dict[str, Any]
    options: dict[str, Any] = SMALL_BATCHES
    runs: int = 40


STUDIES = {
    "101 prices, 1 to 5% †": Study(
        "expit(a - b*price)",
        {"price": sb.between(5, 25, step=0.2)},
        {"a": (-5, 0), "b": (0, 0.4)},
        [(-2.8, -2.5), (0.06, 0.09)],
        {"family": "bernoulli", "utility": "price*mean"},
        DAILY,
    ),
    "101 discounts, revenue": Study(
        "base*(1 - discount)*exp(response*discount)",
        {"discount": sb.between(0.005, 0.705, step=0.007)},
        {"base": (0.2, 5), "response": (0, 3)},
        [(1, 3), (1, 2.5)],
        {"family": "tweedie"},
        DAILY | {"dispersion": 20},
    ),
    "100 doses †": Study(
        "e0 + top*dose/(half + dose)",
        {"dose": sb.between(0.1, 10, step=0.1)},
        {"e0": (-1, 1), "top": (0, 4), "half": (0.1, 10)},
        [(-1, 1), (2, 4), (0.5, 4)],
        {"sigma": 1, "utility": "mean - 0.2*dose"},
    ),
    "96 times of day, counts": Study(
        "exp(a + b*cos(pi*(hour - peak)/12))",
        {"hour": sb.between(0.25, 24, step=0.25)},
        {"a": (-1, 1), "b": (0, 1), "peak": (0, 24)},
        [(-1, 1), (0.2, 1), (0, 24)],
        {"family": "poisson"},
    ),
    "16 × 16, two factors": Study(
        "top - bend*((heat - best_heat)^2 + (time - best_time)^2)",
        {"heat": sb.between(1, 2.5, step=0.1), "time": sb.between(1, 2.5, step=0.1)},
        {"top": (0, 4), "bend": (0, 3), "best_heat": (1, 2.5), "best_time": (1, 2.5)},
        [(0, 4), (0.5, 2), (1, 2.5), (1, 2.5)],
        {"sigma": 1},
        runs=24,
    ),
    "1,000 positions": Study(
        "top*exp(-((position - peak)/3)^2)",
        {"position": sb.between(0.01, 10, step=0.01)},
        {"top": (0, 4), "peak": (0, 10)},
        [(1, 3), (0, 10)],
        {"sigma": 1},
        {"horizon": 4000, "batch": 100},
        runs=24,
    ),
}


@cache
def model(name, is_coarse=False):
    """The problem; or what a user would run instead, on 8 of its values or on 4 × 4."""
    study, settings = STUDIES[name], {}
    for setting, values in study.settings.items():
        kept = np.linspace(0, len(values) - 1, 8 if len(study.settings) == 1 else 4).round()
        settings[setting] = [[*values][int(i)] for i in kept] if is_coarse else values
    return sb.Problem(sb.grid(study.mean, **settings), study.params, **study.stated)


def shares_of_range(name):
    places = model(name).cells.places
    return (places - places.min(0)) / np.ptp(places, axis=0)


@cache
def curve_root(name):
    """A root of the covariance of a Matérn-3/2 curve whose length is 0.2 of the range."""
    shares = shares_of_range(name)
    scaled = 3**0.5 / 0.2 * np.linalg.norm(shares[:, None] - shares, axis=-1)
    return np.linalg.cholesky((1 + scaled) * np.exp(-scaled) + 1e-9 * np.eye(len(shares)))


@cache
@in_float64
def truths(name, seed):
    """The means at a uniform draw of θ, and their utilities, as arrays of cases by arms."""
    engine, rng = engine_of(model(name)), np.random.default_rng(seed)
    means = np.array(engine.values(rng.uniform(*np.transpose(STUDIES[name].truths)))[0])
    spread, (low, high, *_) = means.std(), engine.family.link
    curve = spread * curve_root(name) @ rng.normal(size=len(means))
    step = spread * (shares_of_range(name)[:, 0] < rng.random())
    cases = [*(means + s * curve for s in (0, 0.1, 0.3, 1)), means + step, means.mean() + curve]
    cases = np.clip(cases, low + spread / 100, high)
    return cases, np.array(engine.utility(cases.T)).T


@cache
def regrets(name, policy, seed, is_coarse=False, runs=1):
    """By case, the regret against the best of all the arms, as a mean of so many runs."""
    problem, (means, utilities) = model(name, is_coarse), truths(name, seed)
    arms, options = [*map(model(name).names.index, problem.names)], STUDIES[name].options
    cases = [sb.Means(x[arms]) for x in means]
    result = sb.simulate(problem, cases, policy, runs=runs, seed=seed, **options, **QUIET)
    left_out = options["horizon"] * (utilities.max(1) - utilities[:, arms].max(1))
    return result["regret"].values[0, ..., -1].mean(-1) + left_out


def played(name, policy, count, **options):
    """The regrets by seed and case."""
    regrets(name, policy, 0, **options)
    with ThreadPoolExecutor(cores()) as pool:
        return np.array([*pool.map(lambda x: regrets(name, policy, x, **options), range(count))])


def of_peer(name, count):
    """The regrets of bayesianbandits' IDS, which `peer_ids.py` plays."""
    study, noise = STUDIES[name], model(name).noise
    means, utilities = np.array([truths(name, seed) for seed in range(count)]).swapaxes(0, 1)
    dispersion = study.options.get("dispersion", 1)
    slopes = (utilities[0, 3] - utilities[0, 0]) / (means[0, 3] - means[0, 0])
    variances = dispersion * noise.family.variance(NUMPY, means) * slopes**2 + 0 * means
    job = {"places": shares_of_range(name), "utilities": utilities, "variances": variances}
    job = {key: x.tolist() for key, x in job.items()} | study.options
    return np.array(in_peers("ids", ["bayesianbandits==1.5.0"], "peer_ids.py", json.dumps(job)))


def shares(name, policy, count):
    """Regret ÷ that of `ts` on the coarse grid in each case, and its standard error."""
    if policy == "bayesianbandits":
        regret = of_peer(name, count)
    else:
        regret = played(name, policy.removesuffix(", coarse"), count, is_coarse="coarse" in policy)
    return ratio(regret, played(name, "ts", count, is_coarse=True, runs=8))


def default():
    table("problem", *CASES, "runs")
    by_study = {}
    for name, study in STUDIES.items():
        by_study[name], errors = shares(name, "ids", study.runs)
        row(name, *map("{:.2f} ± {:.2f}".format, by_study[name], errors), study.runs)
    aside = [x for name, x in by_study.items() if "†" not in name]
    for label, rows in (("median", [*by_study.values()]), ("median, without †", aside)):
        row(f"**{label}**", *(f"**{x:.2f}**" for x in np.median(rows, 0)), "")


def others():
    table("median of the six problems", *CASES)
    for policy in ("ids-free", "ids-free, coarse", "bayesianbandits", "ts-theta"):
        by_study = [shares(name, policy, x.runs // 2)[0] for name, x in STUDIES.items()]
        row(policy, *(f"{x:.2f}" for x in np.median(by_study, 0)))


if __name__ == "__main__":
    for study in (default, others):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()

"""Constraints and regions of several parameters: `python structures.py [NAME ...]`; see `ALL`."""

import sys
from pathlib import Path

import numpy as np
from report import row, seconds, table

import symbandit as sb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import regions

ALL = "fifty_arms", "unimodal", "random_regions", "identify"


def fifty_arms():
    means = (0.9 - 0.016 * abs(np.arange(50) - 20)).round(3)
    options = {"means": (0, 1), "family": "bernoulli"}
    structures = {
        "unimodal": lambda: (sb.structures.unimodal(50, **options), means),
        "lipschitz": lambda: (sb.structures.lipschitz(np.arange(50) / 50, 1, **options), means),
        "monotone, with prices": lambda: (
            sb.structures.monotone(
                50, decreasing=True, utility=[f"{k + 1}*mean" for k in range(50)], **options
            ),
            (0.9 - 0.016 * np.arange(50)).round(3),
        ),
    }

    def analysed(state):
        problem, truth = state()
        point = sb.analyze(problem).at(truth)
        return repr(point), repr(point.lower_bound())

    table("structure of 50 arms", "seconds to state it, and to print a point and its bound")
    for name, state in structures.items():
        row(name, f"{seconds(lambda state=state: analysed(state)):.1f}")


def unimodal(runs=16):
    problem = sb.structures.unimodal(20, (0, 1), family="bernoulli")
    means = (0.9 - 0.08 * abs(np.arange(20) - 10)).round(2)
    table("policy", "regret at 100,000 rounds", "÷ ts")
    for policy in (
        "ts",
        "ts-theta",
        "ossb",
        "ts-c",
        "ucb-c",
        "ucb",
        "kl-ucb-c",
        "kl-ucb",
        "ts-robust",
    ):
        regret = sb.simulate(problem, means, policy, 100_000, runs)["regret"].isel(round=-1)
        if policy == "ts":
            plain = float(regret.mean())
        error = float(regret.std(ddof=1)) / runs**0.5
        row(
            policy,
            f"{float(regret.mean()):.0f} ± {error:.0f}",
            f"{float(regret.mean()) / plain:.2f}",
        )


def random_regions(count=200):
    found = sum(regions.faults(regions.random_problem(seed), seed=seed) for seed in range(count))
    table("pairs of θ* and arm", "missed", "unlike `at`", "far from the scan")
    row(*found.tolist())


def identify(runs=32):
    cases = {
        "linear": (sb.load("linear"), [0.9, 0.2]),
        "8 unimodal arms": (
            sb.structures.unimodal(8, (0, 1), family="bernoulli"),
            [0.3, 0.4, 0.5, 0.6, 0.5, 0.45, 0.4, 0.4],
        ),
    }
    table("problem", "policy", "median round of a stop if the model holds")
    for name, (problem, truth) in cases.items():
        for policy in ("uniform", "identify"):
            result = sb.simulate(problem, truth, policy, 12_000, runs, delta=0.05)
            stops = result["stop_round"].sel(verdict="stop-if-model-holds")
            row(name, policy, f"{float(stops.fillna(np.inf).median()):,.0f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ALL:
        globals()[name]()

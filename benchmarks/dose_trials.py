"""Regret on the curves of real dose trials: `python dose_trials.py dose_trials.csv`.

The file has a row for each dose of a trial, with its `n`, `mean` and `sd`. The data are from the R
package clinDR, by Thomas, Wu and Smith. Each trial with a continuous endpoint becomes an Emax
problem with a cost of dose, which is no trial's own aim.
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from policies import QUIET
from report import row, table
from scipy.optimize import least_squares

import symbandit as sb

RANGES = {"e0": (-1, 1), "top": (0, 3), "half": (0.01, 2)}


def curves(trial):
    """The doses as shares of the highest, and the means in sd over placebo: seen, and denoised."""
    doses, counts = trial["dose"].to_numpy() / trial["dose"].max(), trial["n"].to_numpy()
    pooled = np.sqrt(np.average(trial["sd"] ** 2, weights=counts - 1))
    seen = (trial["mean"] - trial["mean"].iloc[doses.argmin()]).to_numpy() / pooled
    seen *= np.sign(seen.sum())

    def residuals(theta):
        e0, top, half = theta
        return np.sqrt(counts) * (seen - e0 - top * doses / (half + doses))

    bounds = np.transpose([*RANGES.values()])
    fits = (least_squares(residuals, [0, 1, half], bounds=bounds) for half in (0.02, 0.2, 1.5))
    scaled = min(fits, key=lambda fit: fit.cost).fun
    kept = np.sqrt(max(0, 1 - (len(doses) - 3) / (scaled**2).sum()))
    return doses, seen, seen - (1 - kept) * scaled / np.sqrt(counts)


@cache
def trials(path):
    rows = pd.read_csv(path).query("endpoint == 'continuous'")
    return {number: curves(trial) for number, trial in rows.groupby("trial")}


def shares(doses, means, policies, runs):
    """Each policy's regret ÷ that of `ts`. A dose costs half the highest mean times its share."""
    costs = means.max() / 2 * doses
    arms = sb.each("e0 + top*d/(half + d)", d=doses.round(6), cost=costs.round(6))
    problem = sb.Problem(arms, RANGES, sigma=1, utility="mean - cost")

    def regret(policy, runs):
        result = sb.simulate(problem, sb.Means(means), policy, 1000, runs, **QUIET)
        return float(result["regret"][..., -1].mean())

    plain = regret("ts", 1000)
    return [regret(policy, runs) / plain for policy in policies]


def study(path, policies=("ids", "ids-free"), runs=64):
    table("means", "policy", "median", "odd trials †", "even trials", "worst")
    is_odd = np.array([*trials(path)]) % 2 == 1
    for i, label in enumerate(("as seen", "without their noise")):
        by_trial = [
            shares(doses, means[i], policies, runs) for doses, *means in trials(path).values()
        ]
        for policy, x in zip(policies, np.transpose(by_trial), strict=True):
            figures = np.median(x), np.median(x[is_odd]), np.median(x[~is_odd]), x.max()
            row(label, f"`{policy}`", *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    study(sys.argv[1])

"""Real records: `python records.py ibs.csv survey.csv`, with the files of the two examples."""

import sys

import numpy as np
from policies import QUIET, beside
from report import row, table
from scipy.special import logsumexp, softmax

import symbandit as sb

POLICIES = ["ids", "ts-robust", "ts-theta", "ts"]
DOSES = range(5)
CURVES = {
    "emax": ("e0 + emax*dose/(ed50 + dose)", {"e0": (-1, 1), "emax": (-1, 2), "ed50": (0.01, 6)}),
    "linear": ("e0 + b*dose", {"e0": (-1, 1), "b": (-0.5, 0.5)}),
    "quadratic": ("e0 + b*dose + c*dose^2", {"e0": (-1, 1), "b": (-1, 1), "c": (-0.25, 0.25)}),
}
FUNCTIONS = {
    "emax": lambda dose, e0, emax, ed50: e0 + emax * dose / (ed50 + dose),
    "linear": lambda dose, e0, b: e0 + b * dose,
    "quadratic": lambda dose, e0, b, c: e0 + b * dose + c * dose**2,
}


def curve(name, **options):
    formula, ranges = CURVES[name]
    return sb.Problem(sb.each(formula, dose=DOSES), ranges, **options)


def regret(trial, survey):
    prices = sb.Problem(
        sb.each("expit(a - b*log(bid))", bid=sorted(survey["arm"].unique(), key=float)),
        {"a": (-5, 15), "b": (0, 3)},
        family="bernoulli",
        utility="bid * mean",
    )
    table("records", *(f"`{name}`" for name in POLICIES))
    for label, problem, data in (("IBS", curve("emax"), trial), ("survey", prices, survey)):
        beside(label, sb.simulate(problem, sb.Resample(data), POLICIES, 2000, 600, **QUIET))


def evidence(name, trial, points=200):
    """By the midpoint rule over θ, and over σ ~ Uniform(0.5, 1)."""
    shares = (np.arange(points) + 0.5) / points
    grid = np.meshgrid(*(a + (b - a) * shares for a, b in CURVES[name][1].values()), sparse=True)
    groups = [trial["reward"][trial["arm"].astype(float) == dose].to_numpy() for dose in DOSES]
    squares = sum(
        len(x) * (x.var() + (x.mean() - FUNCTIONS[name](dose, *grid)) ** 2)
        for dose, x in zip(DOSES, groups, strict=True)
    )
    near = squares[squares < squares.min() + 40]
    fits = [logsumexp(-near / (2 * s**2)) - len(trial) * np.log(s) for s in 0.5 + shares / 2]
    return logsumexp(fits) - np.log(squares.size)


def rivals(trial):
    problem = sb.Problem.either({name: curve(name, sigma="Uniform(0.5, 1)") for name in CURVES})
    table("chance of the curve", *CURVES)
    row("`posterior`", *sb.posterior(problem, trial)["constant_data"]["p_model"].values.round(3))
    row("quadrature", *softmax([evidence(name, trial) for name in CURVES]).round(3))


if __name__ == "__main__":
    ibs = sb.read_log(sys.argv[1], arm="dose", reward="resp")
    rivals(ibs)
    regret(ibs, sb.read_log(sys.argv[2], arm="bid", reward="yes"))

"""The README's picture: what a price test loses, as its demand curve gets more wrong.

Each of 200 shops has its own true logit curve. Each price's true conversion then misses that curve
by a normal error, which is a multiple of the standard deviation of the conversions.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import symbandit as sb

PRICES = np.arange(5.99, 18, 2).round(2)
ERRORS = np.array([0, 0.15, 0.3, 0.6, 1])
POLICIES = {
    "Thompson sampling, with no formula": ("ts", "#000000"),
    "trusting the formula (ts-theta)": ("ts-theta", "#E69F00"),
    "symbandit's default (ids)": ("ids", "#0072B2"),
}


def main(picture="wrong-formula.png", shops=200):
    arms = sb.each("expit(a - b*price)", price=PRICES)
    ranges = {"a": (-5, 0), "b": (0, 0.4)}
    problem = sb.Problem(arms, ranges, family="bernoulli", utility="price*mean")
    policies, rng = {label: own for label, (own, _) in POLICIES.items()}, np.random.default_rng(0)
    regrets = []
    for seed in range(shops):
        curve = expit(rng.uniform(-3, -2) - rng.uniform(0.04, 0.14) * PRICES)
        miss = rng.normal(0, curve.std(), len(PRICES))
        truths = [sb.Means((curve + error * miss).clip(0.001)) for error in ERRORS]
        options = {"batch": 2000, "checkpoints": 1, "progress": False}
        result = sb.simulate(problem, truths, policies, 28 * 2000, 1, seed, **options)
        regrets.append(result["regret"].values[..., 0, 0])

    figure, axes = plt.subplots(figsize=(6.4, 3.1), layout="constrained")
    means, errors = np.mean(regrets, 0), np.std(regrets, 0) / shops**0.5
    for (label, (_, colour)), mean, error in zip(POLICIES.items(), means, errors, strict=True):
        print(label, mean.round(), "±", error.round())
        axes.errorbar(ERRORS, mean, error, color=colour, marker="o", markersize=4, label=label)
    axes.set_xlabel("error of the formula ÷ spread between the prices")
    axes.set(ylabel="regret: revenue lost in 28 days", yscale="log")
    axes.set_yticks(ticks := [500, 1000, 2000, 4000], [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:2])

"""The paper's Figure 5, on a reconstruction of its three-arm model."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import symbandit as sb

ROWS = [["ucb", "ucb-c", "ucb-s"], ["ts", "ts-c"], ["kl-ucb", "kl-ucb-c"]]


def main(picture="figure5.png", horizon=50_000, runs=100):
    policies = [policy for row in ROWS for policy in row]
    result = sb.simulate(sb.load("three-arm"), [0.5, 1.5, 2.6], policies, horizon, runs)
    print(sb.summary(result).round(2))

    figure, grid = plt.subplots(3, 3, figsize=(11, 8), layout="constrained")
    for row, axes in zip(ROWS, grid, strict=True):
        sb.plot.regret(result.sel(policy=row), axes)
    Path(picture).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=100)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:2])

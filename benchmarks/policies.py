"""Regret of every policy on every built-in model: when the model is right, and when it is not."""

import numpy as np
from report import row, table

import symbandit as sb
from symbandit.problem.catalogue import built_ins

HORIZON, TRUTHS, RUNS = 2_000, 16, 2
POLICIES = {
    **{name: name for name in ("ucb", "ucb-c", "kl-ucb-c", "ts", "ts-c")},
    "ts-c, likelihood": sb.Competitive("ts", sets=sb.Likelihood()),
    **{name: name for name in ("ts-theta", "guarded", "ossb")},
}
CASES = ("the model is right", "the model is a little wrong", "σ is half the true one")


def truths(problem):
    """Means at values of θ from the prior; the same moved at random; and with double noise."""
    means = np.asarray(sb.posterior(problem, sb.Tally(), draws=TRUTHS)["prior"]["mean"][0])
    errors = np.random.default_rng(0).normal(0, 0.25, means.shape)
    if problem.family == "bernoulli":
        return [
            *map(sb.Means, means),
            *map(sb.Means, (means + errors * np.sqrt(means * (1 - means))).clip(0, 1)),
        ]
    noisy = [sb.Means(own, sigma=2 * problem.sigma) for own in means]
    return [*map(sb.Means, means), *map(sb.Means, means + errors * problem.sigma), *noisy]


def regrets(name):
    problem = sb.load(name)
    policies = {
        label: p for label, p in POLICIES.items() if label != "ossb" or len(problem.params) == 1
    }
    regret = sb.simulate(problem, truths(problem), policies, HORIZON, RUNS, checkpoints=1)["regret"]
    by_case = regret.values.reshape(len(policies), -1, TRUTHS * RUNS).mean(axis=2)
    return [dict(zip(policies, column, strict=True)) for column in by_case.T]


if __name__ == "__main__":
    found = {name: regrets(name) for name in built_ins()}
    for i, case in enumerate(CASES):
        rows = {name: cases[i] for name, cases in found.items() if i < len(cases)}
        table(case, *(f"`{label}`" for label in POLICIES))
        for name, own in rows.items():
            row(name, *(f"{own[label]:.1f}" if label in own else "" for label in POLICIES))
        ratios = [
            [own[label] / own["ts"] for own in rows.values() if label in own] for label in POLICIES
        ]
        row("**median ÷ `ts`**", *(f"**{np.median(own):.2f}**" for own in ratios))
        row("**worst ÷ `ts`**", *(f"**{max(own):.1f}**" for own in ratios))

"""The statistical figures in the docs, at sample sizes that would be too slow for the tests."""

import sys
from pathlib import Path

import numpy as np
from report import row, table

import symbandit as sb

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import oracles

three_arm, TRUTHS = sb.load("three-arm"), [0.5, 1.5, 2.6]


def regret(result):
    for (truth, policy), own in sb.summary(result).iterrows():
        row(
            truth,
            f"`{policy}`",
            f"{own['regret']:.0f} ± {own['se']:.1f}",
            f"{own['recommend_best']:.1%}",
        )


def structure():
    table("θ*", "policy", "regret ± se", "recommends the best")
    pooled = sb.Competitive("ucb", sets=sb.Likelihood())
    regret(
        sb.simulate(
            three_arm,
            TRUTHS,
            {"ts-c": "ts-c", "ts-theta": "ts-theta", "ucb-c": "ucb-c", "ucb-c, likelihood": pooled},
            5000,
            1000,
        )
    )
    regret(sb.simulate(sb.load("informative"), -0.5, ["ts-c", "ossb"], 100_000, 100))


def errors():
    table(
        "noise", "lost θ*", "wrong stop", "wrong stop of either kind", "wrong stop, wrong formulas"
    )
    for noise in ("gaussian", "uniform", "bernoulli"):
        lost, wrong = oracles.anytime_errors(noise, 2000, 1000, 0.05)
        row(noise, *(f"{share:.2%}" for share in (lost, *wrong)))


def stopping():
    table("policy", "verdict", "mean samples", "stopped", "wrong")
    result = sb.simulate(three_arm, 0.5, ["identify-free", "identify"], 4000, 300, delta=0.05)
    for policy, verdict in zip(result["policy"].values, result["verdict"].values, strict=True):
        own = result.sel(policy=policy, verdict=verdict)
        shares = own["stop_round"].notnull().mean(), own["stop_wrong"].mean()
        row(
            f"`{policy}`",
            verdict,
            f"{float(own['stop_round'].mean()):.0f}",
            *(f"{float(x):.1%}" for x in shares),
        )


def false_alarms():
    table("model", "data", "checks that fail at level 0.01")
    rng = np.random.default_rng(0)
    for name, truth in [("three-arm", 1.5), ("pricing", 0.4), ("logistic", [1, 0.03])]:
        problem, alarms = sb.load(name), []
        means = np.array([*map(float, sb.analyze(problem).at(truth).means.values())])[:, None]
        for _ in range(2000):
            size = len(means), 40
            rewards = (
                rng.binomial(1, means, size)
                if problem.family == "bernoulli"
                else rng.normal(means, problem.sigma[0], size)
            )
            by_arm = np.full(len(means), 40), rewards.mean(1), 40 * rewards.var(1)
            alarms.append(
                sb.check(problem, sb.Tally(*map(problem.by_name, by_arm)), 1e-12).p_value < 0.01
            )
        row(name, "40 rewards an arm", f"{np.mean(alarms):.2%}")


def rare_events():
    table("arms", "trials an arm", "rate", "checks that fail at level 0.01")
    rng = np.random.default_rng(0)
    for arms, count, rate in [(200, 100, 0.02), (50, 1000, 0.002)]:
        x = np.linspace(0.5, 1.5, arms).round(4)
        problem = sb.Problem(sb.each("theta*x", x=x), {"theta": (0, 0.6)}, family="bernoulli")
        tallies = (
            sb.Tally(*map(problem.by_name, (np.full(arms, count), events / count)))
            for events in rng.binomial(count, rate * x, (1000, arms))
        )
        alarms = [sb.check(problem, tally, 1e-12).p_value < 0.01 for tally in tallies]
        row(arms, f"{count:,}", f"{rate:.1%}", f"{np.mean(alarms):.1%}")


def outer_sets():
    table("parameters", "arms dropped", "extra arm: `confidence_set`", "extra arm: simulator")
    for size in (2, 3):
        with oracles.jax.enable_x64(True):
            dropped, extra = zip(
                *(oracles.outer_set_errors(seed, size, 150) for seed in range(4)), strict=True
            )
        row(size, np.sum(dropped), *(f"{share:.1%}" for share in np.mean(extra, axis=0)))


def pull_bounds():
    table("model", "arms over their bound", "non-competitive arms pulled late")
    for model in oracles.TRUTHS:
        row(model, *map(len, oracles.pulls_against_bounds(model)))


if __name__ == "__main__":
    studies = [
        structure,
        errors,
        stopping,
        false_alarms,
        rare_events,
        outer_sets,
        pull_bounds,
    ]
    for study in studies:
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()

"""Regret, verdicts and the check when the noise is not known: `python noise.py [STUDY ...]`."""

import sys
from pathlib import Path

import numpy as np
from report import row, seconds, table

import symbandit as sb
from symbandit.problem.catalogue import built_ins

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import rewards

POLICIES = ["ts", "ts-c", "ts-theta"]


def regret():
    table("regret with σ left out ÷ with the true σ", *(f"`{name}`" for name in POLICIES))
    ratios = []
    for name, stated in ((name, sb.load(name)) for name in built_ins()):
        if stated.noise.sigmas:
            options = {"checkpoints": 1, "dispersion": stated.sigma[0] ** 2}
            known, unknown = (
                sb.simulate(problem, "prior", POLICIES, 2000, 200, **options)["regret"].mean("run")
                for problem in (stated, stated.with_sigma(None))
            )
            ratios.append((unknown / known).values.ravel())
            row(name, *(f"{ratio:.2f}" for ratio in ratios[-1]))
    row("**median**", *(f"**{ratio:.2f}**" for ratio in np.median(ratios, axis=0)))


def verdicts():
    table(
        "rewards",
        "wrong stop",
        "wrong stop of either kind",
        "on the first day",
        "a clear winner is stopped",
        "median day",
    )
    x = np.linspace(-1, 1, 3)
    for case in rewards.CASES:
        days, arms = rewards.stops(case, 0.001, 1000, 28, x)
        is_wrong = (arms >= 0) & (arms != len(x) - 1)
        clear, winners = rewards.stops(case, 1.0 if "revenue" in case else 0.2, 100, 28, x)
        shares = (
            *is_wrong.mean(0),
            (is_wrong & (days == 1))[:, 1].mean(),
            (winners[:, 0] == len(x) - 1).mean(),
        )
        row(case, *(f"{share:.1%}" for share in shares), f"{np.nanmedian(clear[:, 0]):.0f}")


def checks():
    table(
        "rewards", "fails with 2,400 an arm", "with a bandit's counts", "fails with one arm doubled"
    )
    doubled = np.exp(0.2 * rewards.X) * [1, 1, 2, 1, 1, 1, 1]
    for case in ("Gaussian, σ left out", "negative-binomial counts", "revenue"):
        found = [rewards.p_values(case, counts, 1000) for counts in ([2400] * 7, rewards.BANDIT)]
        found.append(rewards.p_values(case, [2400] * 7, 200, doubled))
        row(case, *(f"{(p < 0.01).mean():.1%}" for p in found))


def batches():
    table("model", "policy", "time with `batch=2000` ÷ with none")
    for name, truth, runs in (("three-arm", 1.5, 200), ("logistic", [1, 0.05], 32)):
        for policy in ("uniform", "ucb-c", "ts", "ts-theta", "ids"):
            problem = sb.load(name)

            def study(
                batch, horizon=56_000, problem=problem, truth=truth, policy=policy, runs=runs
            ):
                return lambda: sb.simulate(
                    problem, truth, policy, horizon, runs, batch=batch, checkpoints=1
                )

            study(1, 1)(), study(2000, 2000)()
            row(name, f"`{policy}`", f"{seconds(study(2000)) / seconds(study(1)):.2f}")


if __name__ == "__main__":
    for study in (regret, verdicts, checks, batches):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()

"""A phase I dose-finding trial (Aziz, Kaufmann and Riviere, JMLR 2021).

Its start-up rule is a policy of one's own, which hands over to Thompson sampling on θ.
"""

import jax.numpy as jnp
import pandas as pd

import symbandit as sb

SCENARIOS = [
    [0.30, 0.45, 0.55, 0.60, 0.75, 0.80],
    [0.05, 0.12, 0.15, 0.30, 0.45, 0.50],
    [0.10, 0.25, 0.40, 0.50, 0.65, 0.75],
]

problem = sb.Problem(
    sb.each("expit(b0 + b1*logit(p0))", p0=[0.06, 0.12, 0.2, 0.3, 0.4, 0.5]),
    params={"b0": ("-oo", "oo"), "b1": (0, "oo")},
    family="bernoulli",
    utility="-Abs(mean - 0.3)",
    prior={"b0": "Normal(0, 100)", "b1": "Exponential(1)"},
)


class StartUp:
    """Goes up one dose a cohort until the first toxicity, then samples θ."""

    traceable = True
    thompson = sb.ThetaThompson()

    def init(self, engine):
        return self.thompson.init(engine)

    def choose(self, engine, state, tally, allowed, rng):
        arm, state = self.thompson.choose(engine, state, tally, allowed, rng)
        next_dose = (tally.counts > 0).sum()
        is_starting = (tally.sums.sum() == 0) & (next_dose < engine.n_arms)
        return jnp.where(is_starting, next_dose, arm), state

    def recommend(self, engine, state, tally):
        theta, _ = self.thompson.expectations(engine, state, tally)
        return engine.values(theta)[1].argmax()


def trial(runs=1000, seed=0):
    """Percent of trials that recommend each dose, and of patients given it, by scenario."""
    truths = [sb.Means(toxicities) for toxicities in SCENARIOS]
    result = sb.simulate(problem, truths, StartUp(), 36, runs, seed, cohort=3, checkpoints=1)
    result = result.squeeze(["policy", "round"])
    recommended = (result["recommended"] == result["arm"]).mean("run").transpose("truth", "arm")
    return 100 * recommended.values, 100 * result["pulls"].mean("run").values / 36


if __name__ == "__main__":
    for title, table in zip(("Recommended", "Allocated"), trial(), strict=True):
        print(
            f"{title}, % by dose:", pd.DataFrame(table, [1, 2, 3], range(1, 7)).round(1), sep="\n"
        )

"""A phase I trial on the built-in model `crm`: how it would do, and then one trial step by step.

The scenarios are those of Aziz, Kaufmann and Riviere (JMLR, 2021).
"""

import numpy as np

import symbandit as sb

SCENARIOS = [
    [0.30, 0.45, 0.55, 0.60, 0.75, 0.80],
    [0.05, 0.12, 0.15, 0.30, 0.45, 0.50],
    [0.10, 0.25, 0.40, 0.50, 0.65, 0.75],
]
PATIENTS = 36

problem = sb.load("crm")


def study(runs=1000, seed=0):
    truths = [sb.Means(toxicities) for toxicities in SCENARIOS]
    return sb.simulate(problem, truths, horizon=PATIENTS, runs=runs, seed=seed, checkpoints=1)


def trial(toxicities, seed=0):
    """The recommended dose; None if the trial stops as unsafe."""
    agent, rng = sb.Agent(problem, seed=seed), np.random.default_rng(seed)
    while agent.tally.t < PATIENTS and agent.may_choose():
        cohort = agent.choose(3)
        results = rng.binomial(1, problem.by_name(toxicities)[cohort[0]], 3)
        agent.observe(cohort, results)
        print(f"dose {cohort[0]}: {results.sum()} of 3 had a toxicity")
    return agent.status().recommended


if __name__ == "__main__":
    result = study()
    print(sb.summary(result).round(2).to_string(), sb.summary(result, by="arm").round(2), sep="\n")
    print("Recommended:", trial(SCENARIOS[1]))

"""Candidates, choices and verdicts when only some arms are available."""

import jax
import numpy as np
import oracles
import pytest

import symbandit as sb
from symbandit.sets.engine import engine_of

SHADOWED = sb.Problem({"A": "theta", "B": "theta - 0.1", "C": 0.3}, {"theta": (0, 1)}, sigma=1)
KINDS = {
    "line": (["sin(3*a)", "a^2", "Max(0.2, 1 - 2*a)", "floor(3*a)/3", "0.45"], {"a": (0, 1)}),
    "table": (["a", "1 - a", "a^2 + 0.1", "0.5", "0.9*a"], {"a": {k / 20 for k in range(21)}}),
    "linear": (["a", "b", "a + b - 0.6", "0.9 - a", "0.3*b + 0.2"], dict.fromkeys("ab", (0, 1))),
    "boxes": (["a*b", "a*b - 0.1", "1 - a^2", "sin(3*b)", "a"], dict.fromkeys("ab", (0, 1))),
    "parts": (["a", "a^2 - 0.1", "b", "0.9 - b", "b^2 + 0.2"], dict.fromkeys("ab", (0, 1))),
}


def seen(counts, means):
    return sb.Tally(SHADOWED.by_name(counts), SHADOWED.by_name(means))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("optimised")
def test_candidates_among_some_arms_agree_with_a_scan(kind, x64):
    problem, rng = sb.Problem(*KINDS[kind], sigma=0.1), np.random.default_rng(0)
    side = 21 if kind == "table" else 30_001 if kind == "line" else 600
    axes = [np.arange(side) / (side - 1)] * len(problem.symbols)
    values = oracles.evaluate(problem.means, problem.symbols, [*map(np.ravel, np.meshgrid(*axes))])
    lowered, extra = jax.jit(engine_of(problem).possible), np.zeros(3)
    for _ in range(25):
        tally = oracles.random_tally(rng, problem.names, rng.choice(values.T), 0.1, 30)
        edges = oracles.band_edges(tally, problem.names, 0.1)
        available = rng.permutation(5) < rng.integers(1, 5)
        among = np.array(problem.names)[available]
        best = oracles.best_mask(np.where(available[:, None], values, -np.inf))
        scanned = (best & oracles.inside_bands(values, *edges)).any(1)
        found = sb.confidence_set(problem, tally, among=among)
        exact = np.isin(problem.names, found.candidates) & (not found.is_empty)
        pairs = [(exact, scanned), (lowered(*edges, available), scanned)]

        counts, means = ([x.get(n, 0) for n in problem.names] for x in (tally.counts, tally.means))
        fit = -(np.c_[counts] * (values - np.c_[means]) ** 2).sum(0) / (2 * 0.1**2)
        room = fit - fit.max() - np.log(0.05 * np.exp(fit - fit.max()).mean())
        pooled = sb.confidence_set(problem, tally, sb.Likelihood(0.05), among=among).candidates
        pairs.append((np.isin(problem.names, pooled), (best & (room > 0)).any(1)))
        assert all((truth <= claim).all() and (claim <= available).all() for claim, truth in pairs)
        extra += [(claim != truth).any() for claim, truth in pairs]
    assert (extra <= [1, 1, 4]).all()


@pytest.mark.parametrize(
    "policy", [None, "ucb-c", "ts-c", "ossb", sb.Competitive("uniform", sb.Likelihood())]
)
def test_the_best_available_arm_is_pulled_though_it_is_never_best_of_all(policy):
    agent, rng = sb.Agent(SHADOWED, policy), np.random.default_rng(0)
    arms = []
    for _ in range(600):
        arms.append(agent.choose(among=["B", "C"]))
        agent.observe(arms[-1], rng.normal({"B": 0.85, "C": 0.3}[arms[-1]]))
    assert arms[200:].count("B") > 300


@pytest.mark.parametrize(
    ("counts", "answer"), [([2000] * 3, "stop"), ([2000, 0, 0], "stop-if-model-holds")]
)
def test_a_verdict_names_an_available_arm(counts, answer):
    agent = sb.Agent(SHADOWED, "ts-c")
    agent.observe(seen(counts, [0.95, 0.85, 0.3]))
    verdict, status = agent.verdict(among=["B", "C"]), agent.status(["B", "C"])
    assert (verdict.answer, verdict.arm) == (answer, "B") and "A" not in verdict.unchecked
    assert status.candidates == ("B",) and status.reasons["A"] == "it is not available"

"""Confidence sets that pool the arms."""

import jax
import numpy as np
import oracles
import pytest
from scipy import special

import symbandit as sb
from symbandit.data.arrays import TallyArrays
from symbandit.sets.engine import engine_of


@pytest.mark.parametrize("model", ["periodic", "jumps", "logistic", "classic"])
def test_likelihood_sets_agree_with_a_scan(model, x64):
    problem, rng, sets = sb.load(model), np.random.default_rng(0), sb.Likelihood(0.05)
    side = {1: 100_000, 2: 600, 4: 30}[len(problem.symbols)]
    axes = [
        d.starts[0] + (d.ends[-1] - d.starts[0]) * (np.arange(side) + 0.5) / side
        for d in problem.domains
    ]
    axes = [np.r_[x, 1] if len(axes) == 1 else x for x in axes]  # two arms of jumps tie at 1 alone
    points = [x.ravel() for x in np.meshgrid(*axes)]
    means, payoffs = (
        oracles.evaluate(f, problem.symbols, points) for f in (problem.means, problem.payoffs)
    )
    engine, best = engine_of(problem), oracles.best_mask(payoffs)
    compiled = jax.jit(lambda tally: sets.possible(engine, sets.init(engine), tally)[0])
    for _ in range(8):
        counts, truth = rng.integers(1, 60, len(means)), means[:, rng.integers(means.shape[1])]
        if problem.family == "bernoulli":
            sums = rng.binomial(counts, truth)
            fit = sums @ np.log(means) + (counts - sums) @ np.log1p(-means)
        else:
            sums = rng.normal(counts * truth, counts**0.5)
            fit = sums @ means - counts @ means**2 / 2
        room = fit - (special.logsumexp(fit) - np.log(len(fit)) + np.log(0.05))
        found = sb.confidence_set(
            problem, sb.Tally(problem.by_name(counts), problem.by_name(sums / counts)), sets
        )
        candidates = np.isin(problem.names, found.candidates)
        in_loop = compiled(TallyArrays(counts * 1.0, sums * 1.0, np.zeros(len(sums))))
        for claim, slack in ((candidates, 1), (in_loop, 4)):
            assert ((best & (room > 0.05)).any(1) <= claim).all() and (
                claim <= (best & (room > -slack)).any(1)
            ).all()
        if len(points) == 1:
            claimed, _ = oracles.members(found.set, points[0])
            assert not found.exact and (claimed == (room > 0))[abs(room) > 0.1].all()


@pytest.mark.usefixtures("optimised")
def test_likelihood_sets_cost_less_regret_than_bands(three_arm):
    policies = ["ucb-c", sb.Competitive("ucb", sets=sb.Likelihood())]
    bands, pooled = sb.simulate(three_arm, [0.5, 1.5, 2.6], policies, 5000, 100)["regret"][
        ..., -1
    ].mean("run")
    assert pooled[0] < 0.85 * bands[0] and pooled[1] < bands[1] and pooled[2] < 1.1 * bands[2]

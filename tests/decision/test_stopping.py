import numpy as np
import oracles
import pytest
from scipy import stats

import symbandit as sb
from symbandit.calculus.arrays import NUMPY
from symbandit.problem.families.bernoulli import Bernoulli


@pytest.mark.parametrize("noise", ["gaussian", "bernoulli"])
@pytest.mark.usefixtures("optimised")
def test_sets_and_verdicts_keep_their_error_rate(noise):
    """Fails above 26% of lost θ*, or 15% of wrong stops. A rule that is just at its stated rate
    would fail in 1 seed of a million. benchmarks/guarantees.py has longer runs, and uniform noise.
    """
    runs, delta = 1000, 0.2
    lost, wrong = oracles.anytime_errors(noise, runs, 150, delta)
    assert lost * runs <= stats.binom.isf(1e-6, runs, delta)
    assert max(wrong) * runs <= stats.binom.isf(1e-6, runs, delta / 2)


@pytest.mark.usefixtures("optimised")
def test_wrong_stops_keep_their_rate_where_the_bound_is_nearly_tight():
    """Two close values of θ, and a prior that favours the wrong one, make the rule Wald's
    sequential test. That errs nearly as often as Ville's inequality allows: δ/2 for this kind of
    stop. The test fails above 12.3%, as a rule at that bound would in 1 seed of a million.
    """
    runs, delta, prior = 4000, 0.2, {"theta": {-1: 99, 1: 1}}
    problem = sb.Problem(["theta/20", "-theta/20"], {"theta": {-1, 1}}, 1, prior=prior)
    result = sb.simulate(problem, 1, "uniform", 1600, runs, batch=4, checkpoints=1, delta=delta)
    wrong = result["stop_wrong"].sel(verdict="stop-if-model-holds").sum()
    assert runs * delta / 5 < wrong <= stats.binom.isf(1e-6, runs, delta / 2)


def test_proportions_match_garivier_and_kaufmann():
    bound = sb.analyze(sb.load("classic")).at([0.5, 0.45, 0.43, 0.4]).sample_bound(0.1)
    assert [*bound.proportions.values()] == pytest.approx([0.417, 0.390, 0.136, 0.057], abs=1e-3)


@pytest.mark.usefixtures("optimised")
def test_the_formulas_halve_the_samples(three_arm):
    result = sb.simulate(three_arm, 0.5, ["identify-free", "identify"], 3000, 60, delta=0.05)
    table = sb.summary(result).droplevel("truth")
    least = sb.analyze(three_arm).at(0.5).sample_bound(0.05)
    assert least.characteristic_time == pytest.approx(2 * 4 / 0.5**2)
    assert (
        least.samples
        < table["model_stop_median"]["identify"]
        < table["stop_median"]["identify-free"] / 2
    )


@pytest.mark.parametrize(
    ("counts", "means", "margin", "answer", "arm"),
    [
        ([5, 5, 5], [2, 3.5, 3], 0, "go-on", None),
        ([0, 900, 0], [0, 3.5, 0], 0, "stop-if-model-holds", "arm2"),
        ([500, 2000, 2000], [2, 3.5, 3], 0, "stop", "arm2"),
        ([60, 900, 60], [3.4, 3.5, 3], 0, "go-on", None),
        ([900, 900, 900], [5, 3.5, 3], 0, "stop", "arm1"),
        ([5000] * 3, [2, 3, 3], 0, "go-on", None),
        ([5000] * 3, [2, 3.001, 3], 0.3, "stop", "arm2"),
    ],
)
def test_the_three_answers(three_arm, counts, means, margin, answer, arm):
    agent = sb.Agent(three_arm, "uniform")
    agent.observe(sb.Tally(three_arm.by_name(counts), three_arm.by_name(means)))
    verdict = agent.verdict(0.05, margin)
    assert (verdict.answer, verdict.arm) == (answer, arm)
    assert ("whether or not" in repr(verdict)) == (answer == "stop")
    assert verdict.unchecked == (("arm1", "arm3") if answer == "stop-if-model-holds" else ())


def test_the_simulator_and_the_agent_stop_by_the_scatter_that_they_see(three_arm):
    """The true σ is four times the stated one, so a stop takes about 16 times the samples."""
    truths = [sb.Means([2, 3.5, 3], sigma=sigma) for sigma in (2, 8)]
    result = sb.simulate(three_arm, truths, "uniform", 100_000, 20, batch=100, delta=0.05)
    right, noisy = result["stop_round"].sel(verdict="stop")[0].fillna(np.inf).median("run")
    assert 8 < noisy / right < 40 and not result["stop_wrong"].sel(verdict="stop").any()
    for count, answer in ((1000, "go-on"), (30_000, "stop")):
        agent = sb.Agent(three_arm, "uniform")
        by_arm = [count] * 3, [2, 3.5, 3], [64 * count] * 3
        agent.observe(sb.Tally(*map(three_arm.by_name, by_arm)))
        assert agent.verdict().answer == answer


@pytest.mark.parametrize("rate", [0.002, 0.3, 0.97])
@pytest.mark.parametrize("looks_best", [True, False])
def test_bernoulli_evidence_has_an_expectation_of_at_most_one(rate, looks_best):
    count, sums = 400, np.arange(401.0)
    means, roles = np.full((2, 1, 401), rate), np.full(401, looks_best)
    below, above = np.exp(Bernoulli().evidence(NUMPY, count, sums, 1, means, roles))[:, 0]
    expectation = stats.binom.pmf(sums, count, rate) @ np.where(rate < sums / count, below, above)
    assert 0.05 < expectation <= 1


def test_five_standard_errors_in_rare_conversions_are_a_stop():
    problem = sb.Problem(["a", "b"], {"a": (0, 1), "b": (0, 1)}, family="bernoulli")

    def answer(errors):
        agent = sb.Agent(problem, "uniform")
        rates = 0.03 + np.array([-1, 1]) * errors * (2 * 0.03 * 0.97 / 20_000) ** 0.5 / 2
        agent.observe(sb.Tally(problem.by_name([20_000] * 2), problem.by_name(rates)))
        return agent.verdict().answer

    assert answer(5) == "stop" and answer(3) == "go-on"

import choose_a_price
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symbandit as sb


def test_the_willingness_to_pay_data_reject_a_logit_in_the_bid():
    """Kriström's (1990) survey, as totals by bid."""
    bids = [100, 400, 700, 1000, 1500, 2000, 2500, 3000, 5000, 7000]
    asked, yes = [60, 52, 60, 57, 64, 56, 53, 53, 62, 45], [51, 29, 33, 31, 25, 16, 21, 16, 21, 5]
    problem = sb.Problem(
        sb.each("expit(a + b*bid)", bid=bids),
        dict.fromkeys("ab", ("-oo", "oo")),
        family="bernoulli",
    )
    found = sb.check(problem, pd.DataFrame({"arm": bids, "count": asked, "sum": yes}))
    assert (found.ok, found.dof) == (False, 8) and found.deviance == pytest.approx(30.86, abs=0.005)
    assert found.p_value == pytest.approx(stats.chi2.sf(found.deviance, 8), abs=2e-4)
    assert "100" in found.arms
    assert [*found.theta.values()] == pytest.approx([0.5206817, -0.0003656902], rel=1e-4)


@pytest.mark.parametrize(
    ("model", "truth", "count", "trials"),
    [
        ("three-arm", 0.5, 30, 6000),
        ("three-arm", 2, 30, 2000),
        ("three-arm", 3, 5, 2000),
        ("logistic", [1, 0.03], 4, 1500),
    ],
)
@pytest.mark.usefixtures("optimised")
def test_the_false_alarm_rate(model, truth, count, trials):
    """Fails above 6.4% of 6,000 trials or 7.9% of 1,500, as a check of exactly 5% would in 1 seed
    of a million. The test of the means is held to that alone too, since Bonferroni's rule would
    hide a doubling of its rate.
    """
    problem, rng = sb.load(model), np.random.default_rng(0)
    means = np.repeat([*map(float, sb.analyze(problem).at(truth).means.values())], count)
    alarms = np.zeros(2)
    for _ in range(trials):
        rewards = (
            rng.binomial(1, means) if problem.family == "bernoulli" else rng.normal(means, 2)
        ).reshape(-1, count)
        by_arm = np.full(len(rewards), count), rewards.mean(1), count * rewards.var(1)
        found = sb.check(problem, sb.Tally(*map(problem.by_name, by_arm)), level=1e-9)
        alarms += np.array([found.p_value, found.p_values["means"]]) < 0.05
    assert alarms.max() <= stats.binom.isf(1e-6, trials, 0.05)


def test_formulas_that_fit_any_means_raise_no_alarm():
    problem = sb.load("classic")
    found = sb.check(problem, sb.Tally(*map(problem.by_name, ([9] * 4, [0, 1 / 3, 5 / 9, 1]))))
    assert (found.dof, found.p_value) == (0, 1)


def test_the_arm_that_is_off_is_named_even_if_it_has_most_data():
    problem = sb.load("pricing")
    means = {name: float(mean) for name, mean in sb.analyze(problem).at(0.4).means.items()}
    found = sb.check(
        problem,
        sb.Tally(dict.fromkeys(means, 200) | {"0.7": 10**5}, means | {"0.7": 1.25 * means["0.7"]}),
    )
    assert not found.ok and found.arms == ("0.7",)


def test_too_small_a_sigma_fails(three_arm):
    found = sb.check(
        three_arm,
        sb.Tally(
            {"arm1": 200, "arm2": 200}, {"arm1": 2, "arm2": 3}, {"arm1": 199 * 16, "arm2": 199 * 4}
        ),
    )
    assert (found.ok, found.faults, found.arms) == (False, ("sigma",), ("arm1",))
    assert found.sigma_ratio == pytest.approx(2.5**0.5)


def test_the_price_example_runs_without_a_file():
    assert choose_a_price.main().idxmax() in ("5000", "7000")


@pytest.mark.parametrize(
    ("arms", "count", "rate"), [(50, 100, 0.02), (50, 1000, 0.002), (7, 1, 0.4)]
)
def test_the_level_holds_for_rare_events_and_tiny_counts(arms, count, rate):
    x, rng, trials = np.linspace(0.5, 1.5, arms).round(4), np.random.default_rng(0), 400
    problem = sb.Problem(sb.each("theta*x", x=x), {"theta": (0, 0.6)}, family="bernoulli")

    def p_value(means):
        by_arm = np.full(arms, count), rng.binomial(count, means) / count
        return sb.check(problem, sb.Tally(*map(problem.by_name, by_arm)), level=1e-300).p_value

    assert sum(p_value(rate * x) < 0.05 for _ in range(trials)) <= stats.binom.isf(
        1e-6, trials, 0.05
    )
    assert count == 1 or p_value(rate * x * np.resize([0.1, 3], arms)) < 1e-3


def test_the_p_value_of_few_events_matches_enumeration():
    problem = sb.Problem([0.02, 0.05, "theta"], {"theta": (0, 1)}, family="bernoulli")
    found = sb.check(
        problem, sb.Tally(problem.by_name([100, 60, 1000]), problem.by_name([0, 0.1, 0.5]))
    )
    laws = [(stats.binom(n, p), np.arange(n + 1), n) for n, p in ((100, 0.02), (60, 0.05))]
    terms = [2 * (stats.binom.logpmf(k, n, k / n) - law.logpmf(k)) for law, k, n in laws]
    chances = np.outer(*(law.pmf(k) for law, k, _ in laws))
    deviances = np.add.outer(*terms)
    assert found.deviance == pytest.approx(deviances[0, 6])
    assert chances[deviances >= found.deviance - 1e-6].sum() <= found.p_value
    assert found.p_value <= chances[deviances >= found.deviance - 0.7].sum()


def test_flat_data_leave_no_more_degrees_of_freedom_than_a_constant():
    arms = sb.each("e0 + emax*expit((dose - ed50)/h)", dose=[0, 1, 2, 4, 8, 16])
    problem = sb.Problem(
        arms, {"e0": (-2, 2), "emax": (-2, 2), "ed50": (0.1, 20), "h": (0.5, 8)}, 1
    )
    for seed in range(20):
        means = np.random.default_rng(seed).normal(0.5, 50**-0.5, 6)
        found = sb.check(problem, sb.Tally(problem.by_name([50] * 6), problem.by_name(means)))
        assert 2 <= found.dof <= 4 and found.deviance <= 300 * means.var() + 1e-9

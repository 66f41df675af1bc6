"""Rewards whose level moves."""

import numpy as np
import pandas as pd
import pytest
import shop
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit

import symbandit as sb
from symbandit.data.arrays import TallyArrays
from symbandit.inference.drift import Steady, drift

PROMOTION = np.repeat([1, 2.5], [21, 7])
SHIFT = np.repeat([[1] * 7, [0, 0, 0, 1, 0, 0, 9]], [21, 7], axis=0)


def table_of(counts, sums):
    return TallyArrays(counts, sums, *np.zeros((3, *counts.shape)))


@pytest.mark.parametrize("form", ["rows", "totals", "rows in order", "totals in order"])
def test_a_promotion_does_not_crown_the_arm_that_had_the_traffic(form, tmp_path):
    log = shop.visits(28, lifts=PROMOTION, shares=SHIFT, a_day=10_000)
    log = shop.totals(log) if "totals" in form else log
    log = log.drop(columns="date") if "order" in form else log
    problem = shop.problem()
    agent, blind = shop.agent_on(problem, log, tmp_path), sb.Agent(problem, "ts")
    blind.observe(problem.statistics(log).tally)
    assert blind.verdict().arm == "17.99" and agent.verdict().arm in (None, "11.99")
    status = agent.status()
    assert [note[:6] for note in status.notes] == ["Drift:"]
    found = np.array([*status.adjusted.means.values()])
    assert found == pytest.approx(shop.RATES * PROMOTION.mean(), rel=0.17)
    assert sb.check(problem, log, 1e-6).ok and not sb.check(problem, blind.tally, 1e-6).ok


@pytest.mark.parametrize(
    ("family", "law"), [("bernoulli", sm.families.Binomial), ("poisson", sm.families.Poisson)]
)
def test_strong_drift_agrees_with_a_glm_that_has_a_term_for_each_day(family, law):
    rng = np.random.default_rng(0)
    counts = rng.integers(2000, 40_000, (6, 3)).astype(float)
    rates = expit(rng.normal(-3, 0.7, (6, 1)) + np.array([0, 0.2, -0.3]))
    sums = rng.binomial(counts.astype(int), rates).astype(float)
    problem = sb.Problem(["a"] * 3, {"a": (0, 1)}, family=family)
    found = drift(problem.noise, table_of(counts, sums), 0.01).tally
    design = np.hstack([np.tile(np.eye(3), (6, 1)), np.repeat(np.eye(6), 3, 0)[:, 1:]])
    fit = sm.GLM((sums / counts).ravel(), design, law(), var_weights=counts.ravel()).fit()
    shares, fitted = counts.sum(1) / counts.sum(), fit.fittedvalues.reshape(6, 3)
    assert found.means == pytest.approx(shares @ fitted, rel=0.002)
    variance = law().variance
    slopes = np.einsum("p,pk,pkj->kj", shares, variance(fitted), design.reshape(6, 3, -1))
    errors = np.diag(slopes @ fit.cov_params() @ slopes.T)
    assert variance(found.means) / found.counts == pytest.approx(errors, rel=0.01)


def test_the_test_for_drift_is_a_two_way_analysis_of_variance():
    rng = np.random.default_rng(1)
    day, arm = rng.integers(5, size=400), rng.integers(3, size=400)
    log = pd.DataFrame({"arm": arm, "reward": rng.normal(arm + 0.1 * day, 2)})
    problem = sb.Problem(sb.each("a*x", x=range(3)), {"a": (0, 2)})
    steady = Steady(problem.noise, problem.statistics(log).by_group(day, 5))
    by_arm = sm.OLS(log["reward"], np.eye(3)[arm]).fit()
    both = sm.OLS(log["reward"], np.hstack([np.eye(3)[arm], np.eye(5)[day, 1:]])).fit()
    score = steady.score(np.arange(5))
    assert score.p_value == pytest.approx(both.compare_f_test(by_arm)[1])
    assert score.dispersion == pytest.approx(both.scale)


def test_steady_rewards_are_rarely_taken_for_drift():
    rng, noise = np.random.default_rng(0), shop.problem().noise
    counts = rng.multinomial(500, [0.01, 0.02, 0.3, 0.5, 0.15, 0.02, 0], 30)
    found = [
        drift(noise, table_of(1.0 * counts, 1.0 * rng.binomial(counts, shop.RATES)), 0.05)
        for _ in range(400)
    ]
    assert sum(own is not None for own in found) <= stats.binom.isf(1e-6, 400, 0.05)


def test_daily_totals_do_not_take_drift_for_noise():
    rng, day = np.random.default_rng(0), np.repeat(np.arange(40), 3)
    x = np.tile(np.arange(3), 40)
    sums = rng.normal(100 * (0.5 * x + 3 * np.sin(day)), 2 * 10)
    log = pd.DataFrame({"day": day, "arm": x, "count": 100, "sum": sums})
    problem = sb.Problem(sb.each("a + b*x", x=range(3)), {"a": (-2, 2), "b": (-2, 2)})
    found = sb.check(problem, sb.read_log(log, time="day"))
    assert found.sigma == pytest.approx(2, rel=0.4) and "(day " in found.notes[0]


def test_an_arm_that_was_only_seen_alone_is_worth_little():
    shares = np.repeat([[1, 1, 1, 1, 1, 1, 0], [0] * 6 + [1]], [27, 1], axis=0)
    log = shop.visits(28, lifts=np.resize([0.6, 1.6], 28), shares=shares, a_day=20_000)
    counts = sb.confidence_set(shop.problem(), log).tally.counts
    assert counts["17.99"] < 200 and counts["9.99"] > 10_000


def test_an_arm_with_no_sale_keeps_its_mean():
    log = shop.visits(28, shop.RATES * ([0] + [1] * 6), lifts=PROMOTION)
    tally = sb.confidence_set(shop.problem(), log).tally
    assert tally.means["5.99"] == 0 and tally.counts["5.99"] == pytest.approx(8000, rel=0.3)


def test_choices_after_drift_do_not_repeat_or_change_by_looking(tmp_path):
    log = shop.visits(28, lifts=PROMOTION, shares=SHIFT)
    agent, twin = (shop.agent_on(shop.problem(), log, tmp_path) for _ in range(2))
    twin.status(), twin.verdict(), twin.probabilities()
    first, second = agent.choose(40), agent.choose(40)
    assert first != second and twin.choose(80) == first + second
    assert sum(agent.tally.pending.values()) == 80 and agent.tally.t == len(log)


class Greedy:
    def choose(self, engine, state, tally, allowed, rng):
        return np.where(tally.pulls > 2, tally.means, np.inf).argmax(), state


@pytest.mark.parametrize("policy", ["ts-c", Greedy()])
def test_a_study_with_level_zero_is_the_plain_one(policy, three_arm):
    options = {"batch": 50, "checkpoints": 7, "delta": 0.2}
    plain = sb.simulate(three_arm, 0.5, policy, 420, 6, **options)
    timed = sb.simulate(three_arm, 0.5, policy, 420, 6, drift=[0], **options)
    is_same = (plain["pulls"] == timed["pulls"]).all(["policy", "round", "arm"])
    assert is_same.sum() >= 3  # a run may see drift by chance
    assert timed["stop_round"][:, is_same].equals(plain["stop_round"][:, is_same])


def test_regret_under_drift_follows_each_batch():
    truth = sb.Means(shop.RATES)
    result = sb.simulate(
        shop.problem(), truth, "uniform", 28, 1, batch=7, drift=[0, 1], checkpoints=4
    )
    revenue = shop.PRICES * expit(logit(shop.RATES) + np.array([[0], [1], [0], [1]]))
    pulls = np.diff(result["pulls"][0, 0], axis=0, prepend=0)
    expected = (pulls * (revenue.max(1, keepdims=True) - revenue)).sum(1).cumsum()
    assert result["regret"].values[0, 0] == pytest.approx(expected)


def test_a_simulated_policy_sees_through_a_trend(three_arm):
    trend = np.linspace(0, 20, 20)
    result = sb.simulate(three_arm, 0.5, "ts", 2000, 20, batch=100, drift=trend, delta=0.01)
    assert (result["recommended"] == "arm2").sum() >= 15
    assert result["stop_wrong"].sel(verdict="stop").sum() <= 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drift": [0, 1, 2], "batch": 10_000}, "a level for each of the 2 batches"),
        ({"drift": [0, np.nan], "batch": 100}, "A level of drift"),
        ({"delay": 1}, "Set batch"),
        ({"delay": -1}, "delay must be"),
    ],
)
def test_a_wrong_timing_is_refused(options, cause, three_arm):
    with pytest.raises(sb.InputError, match=cause):
        sb.simulate(three_arm, 0.5, "ts", 20_000, 1, **options)


def test_arms_that_never_met_get_a_note():
    log = shop.visits(14, shares=np.repeat(np.eye(7)[:2], 7, axis=0))
    assert "after the others had ended" in sb.confidence_set(shop.problem(), log).notes[-1]


class AtRandom:
    def choose(self, engine, state, tally, allowed, rng):
        return rng.choice(np.flatnonzero(allowed)), state


@pytest.mark.parametrize("policy", ["uniform", AtRandom()])
def test_verdicts_under_drift_leave_out_retired_arms_and_other_segments(policy):
    arms, sites = sb.each("t*x", x=[1, 2, 3]), {"site": ["US", "DE"]}
    problem = sb.Problem(arms, {"t": (-1, 1)}, 1, retired=[3], segments=sites)
    result = sb.simulate(
        problem, 0.9, policy, 1000, 2, batch=200, drift=[0, 2], delta=0.05, segment="DE"
    )
    assert result["stop_round"].notnull().any() and not result["stop_wrong"].any()


def test_an_empty_log_can_tell_an_agent_the_time():
    problem = sb.Problem({"x": "t", "y": "1 - t"}, {"t": (0, 1)}, family="bernoulli", window="7d")
    log = pd.DataFrame({"time": "2025-01-01", "arm": ["x", "y"], "count": 1000, "sum": [800, 200]})
    agent = sb.Agent(problem, "ts")
    agent.observe(log, now="2025-01-02")
    agent.observe(log.iloc[:0], now="2025-02-01")
    assert agent.verdict().arm == "x"

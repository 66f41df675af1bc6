"""Unknown noise, counts and revenue, through every part of the product."""

import pickle

import gamma_family  # noqa: F401  Importing a family makes it known.
import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import rewards
from scipy import optimize, special, stats

import symbandit as sb
from symbandit.sets.engine import engine_of

OPEN = [
    {},
    {"sigma": "HalfNormal(2)"},
    {"family": "poisson"},
    {"family": "tweedie"},
    {"family": "gamma"},
]


def rising(**options):
    """The third arm is best where θ > 1; at θ = 2 the means are 2, 3 and 4."""
    return sb.Problem(["2", "1 + theta", "2*theta"], {"theta": (0.1, 3)}, **options)


def label(options):
    return next(iter(options.values()), "gaussian")


@pytest.mark.parametrize("options", OPEN[::2] + OPEN[3:4], ids=label)
def test_every_policy_learns_without_a_stated_dispersion(options):
    """Every family draws its means in its own way. The rest of a policy is the same for all."""
    policies = ["ts-c", "ts-theta", "ucb-c", "kl-ucb", "ucb-s", "ossb", "ts-robust"]
    policies = policies[: {"tweedie": 8, "gaussian": 4, "gamma": 2, "poisson": 1}[label(options)]]
    result = sb.simulate(rising(**options), 2, policies, 1000, 16, dispersion=1.5, checkpoints=1)
    assert (result["regret"].median("run") < 350).all()  # even allocation has 1,000


@pytest.mark.parametrize("options", OPEN, ids=label)
def test_an_experiment_from_start_to_verdict(options, tmp_path):
    problem, rng = rising(**options), np.random.default_rng(0)
    arms = rng.integers(3, size=6000)
    log = pd.DataFrame({"arm": np.array(problem.names)[arms], "reward": 1 + rng.poisson(1 + arms)})
    agent = sb.Agent(problem, "ts-c")
    assert agent.verdict().answer == "go-on" and len(agent.status().candidates) == 3
    agent.observe(log)
    agent.save(tmp_path / "a.json")
    agent = sb.Agent.load(tmp_path / "a.json")
    assert agent.problem == problem and set(agent.choose(20)) == {"arm3"}
    assert (agent.verdict().answer, agent.verdict().arm) == ("stop", "arm3")
    assert agent.status().confidence_set.set.contains(2) and sb.check(problem, log, 1e-6).ok
    assert sb.confidence_set(problem, log, sb.Likelihood()).candidates == ("arm3",)
    draws = sb.posterior(problem, log[:600], draws=200)
    assert float(draws["posterior"]["theta"].mean()) == pytest.approx(2, abs=0.25)
    assert float(draws["posterior_predictive"]["reward"].mean()) == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
@pytest.mark.parametrize("mean", [0, 0.03])
def test_bands_come_from_the_familys_kl(family, mean, x64):
    problem = sb.Problem(["theta", 0.06], {"theta": (0, 1)}, family=family)
    tally = sb.Tally({"arm1": 4000}, {"arm1": mean})

    def excess(q):
        rest = special.rel_entr(1 - mean, 1 - q) if family == "bernoulli" else q - mean
        return 4000 * (special.rel_entr(mean, q) + rest) - 3 * np.log(4000)

    ends = [
        optimize.brentq(excess, 1e-9, mean) if mean else 0,
        optimize.brentq(excess, mean + 1e-9, 0.5),
    ]
    paper = sb.confidence_set(problem, tally, sb.Bands(sigma=0.5))
    assert float(paper.set.sup) == pytest.approx(mean + np.sqrt(1.5 * np.log(4000) / 4000))
    confidence = sb.confidence_set(problem, tally)
    edges = sb.Bands().edges(engine_of(problem), problem.statistics(tally).by_cell)
    assert [max(edges[0][0], 0), edges[1][0]] == pytest.approx(
        [float(confidence.set.inf), float(confidence.set.sup)]
    )
    assert confidence.candidates == ("arm2",) and bool(confidence.set.contains(mean))
    assert [float(confidence.set.inf), float(confidence.set.sup)] == pytest.approx(ends)


def test_bands_with_an_estimated_sigma_hold_theta_as_often_as_the_papers(x64):
    engine, rng = engine_of(sb.Problem(["theta"], {"theta": (-9, 9)})), np.random.default_rng(0)
    x, sets = rng.normal(0, 3, (20_000, 5)), sb.Bands(alpha=2)
    tally = rewards.TallyArrays(np.full((len(x), 1), 5.0), x.sum(1)[:, None], 5 * x.var(1)[:, None])
    low, high = jax.vmap(lambda tally: sets.edges(engine, tally))(tally)
    known = 2 * stats.norm.sf(np.sqrt(4 * np.log(5)))
    assert known / 2 < ((low > 0) | (high < 0)).mean() < 2 * 5.0**-2


@pytest.mark.parametrize("case", list(rewards.CASES)[3::3])
def test_verdicts_on_close_arms_are_seldom_wrong(case):
    x = np.linspace(-1, 1, 3)
    _, arms = rewards.stops(case, 0.001, 400, 5, x)
    assert ((arms >= 0) & (arms < 2)).sum(0).max() <= stats.binom.isf(1e-4, 400, 0.05)


@pytest.mark.parametrize("case", ["Gaussian, σ left out", "negative-binomial counts", "revenue"])
def test_the_check_passes_true_formulas_and_fails_wrong_ones(case):
    alarms = (rewards.p_values(case, rewards.BANDIT, 100) < 0.05).sum()
    assert alarms <= stats.binom.isf(1e-5, 100, 0.05)
    assert rewards.p_values(case, [20_000] * 7, 3, [1, 1, 3, 1, 1, 1, 1]).max() < 1e-3


def test_totals_show_their_scatter_by_rows_or_by_an_sd_column():
    days = pd.DataFrame(
        {"arm": ["arm1", "arm3"] * 3, "count": 100, "sum": [200, 400, 210, 420, 190, 380]}
    )
    checked = sb.check(rising(), days)
    assert checked.sigma == pytest.approx(np.sqrt((200 + 800) / 100 / 4))
    assert rising().statistics(days).tally.dof == {"arm1": 2, "arm3": 2}
    one = days[:2].assign(sd=[3, 4])
    assert sb.check(rising(), one).sigma == pytest.approx(12.5**0.5)
    assert "untested" in repr(sb.check(rising(), days[:2]))
    with pytest.raises(sb.InputError, match="sd column"):
        sb.posterior(rising(), days[:2])
    with pytest.raises(sb.InputError, match="row 1: the sd is -4"):
        sb.check(rising(), one.assign(sd=[3, -4]))


def test_a_verdict_says_what_it_rests_on():
    tally = sb.Tally(*map(rising().by_name, ([1000] * 3, [2, 3, 4])))
    stated, left_out = sb.Agent(rising(sigma=1), "uniform"), sb.Agent(rising(), "uniform")
    stated.observe(tally), left_out.observe(tally)
    assert (
        stated.verdict().answer == "stop" and "rests on the stated sigma" in stated.verdict().text
    )
    assert left_out.verdict().answer == "go-on" and "sd column" in left_out.verdict().text


@pytest.mark.parametrize(
    ("family", "reward", "message"),
    [
        ("poisson", 1.5, "row 1: the reward is 1.5. A count is a whole number"),
        ("poisson", -1, "row 1: the reward is -1"),
        ("tweedie", -0.01, "row 1: the reward is -0.01. An amount is 0 or more"),
        ("gamma", 0, "row 1: the reward is 0. A gamma reward"),
    ],
)
def test_a_reward_that_its_family_cannot_produce_is_refused(family, reward, message):
    agent = sb.Agent(rising(family=family), "uniform")
    with pytest.raises(sb.InputError, match=message):
        agent.observe(["arm1", "arm2", "arm3"], [1, reward, 2])
    with pytest.raises(sb.InputError, match="the reward is"):
        agent.observe("arm1", reward)
    assert agent.tally.t == 0


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: rising(family="poisson", sigma=1), "Leave sigma out"),
        (lambda: rising(family="poisson", power=1.5), "has no power"),
        (lambda: rising(family="tweedie", power=2), "power must be a number above 1 and below 2"),
        (lambda: sb.Problem(["a"], {"a": (-1, 1)}, family="poisson"), "must be at least 0"),
        (lambda: sb.Problem(["a*b"], dict.fromkeys("ab", (-1, 1)), family="tweedie"), "at least 0"),
        (lambda: sb.simulate(rising(), 1), "needs a stated sigma"),
        (lambda: sb.simulate(rising(family="tweedie"), 1), "needs the rewards' dispersion"),
        (lambda: sb.simulate(rising(family="poisson"), 1, dispersion=0.5), "at least 1"),
        (lambda: sb.analyze(rising()).at(2).lower_bound(), "needs a stated sigma"),
        (lambda: sb.analyze(rising()).at(2).pull_bound(100), "needs a stated sigma"),
        (lambda: sb.Agent(rising(sigma="Nromal(1)")), "prior of sigma"),
    ],
)
def test_what_cannot_be_done_says_why(attempt, message):
    with pytest.raises(sb.InputError, match=message):
        attempt()


def test_lower_bounds_take_the_familys_kl():
    problem = sb.Problem(["a", "b"], dict.fromkeys("ab", (0.1, 9)), family="poisson")
    point, expected = sb.analyze(problem).at([3, 2]), 1 / (2 * np.log(2 / 3) + 1)
    assert float(point.lower_bound()) == pytest.approx(expected, rel=1e-4)
    assert float(point.lower_bound(dispersion=4).lai_robbins) == pytest.approx(4 * expected)


def test_a_power_and_an_own_prior_of_sigma_are_stored(tmp_path):
    assert pickle.loads(pickle.dumps(rising(family="tweedie", power=1.2))).noise.family.power == 1.2
    prior = dist.Weibull(2.0, 2.0)
    sb.Agent(rising(sigma=prior), "ts").save(tmp_path / "a.json")
    with pytest.raises(sb.InputError, match="Pass it again as prior="):
        sb.Agent.load(tmp_path / "a.json")
    assert sb.Agent.load(tmp_path / "a.json", prior=prior).problem == rising(sigma=prior)


@pytest.mark.parametrize(
    ("name", "truth", "dispersion"), [("clicks", [0.3, 0.08], 2), ("revenue", [1, 2], 30)]
)
def test_the_built_in_models_gain_on_even_allocation(name, truth, dispersion):
    result = sb.simulate(sb.load(name), truth, "ts", 40_000, 16, batch=2000, dispersion=dispersion)
    assert result["regret"][..., -1].median() < 0.8 * 40_000 * result["gap"].mean()


def test_first_rewards_and_rewards_that_are_all_alike_name_no_arm():
    early, alike = (
        sb.Agent(rising(sigma=1), "uniform"),
        sb.Agent(rising(family="tweedie"), "uniform"),
    )
    early.observe(["arm1", "arm2", "arm3"], [-30, -30, 30])
    alike.observe(["arm3"] * 6 + ["arm2"], [0.7] * 7)
    assert early.verdict().answer == alike.verdict().answer == "go-on"
    assert "untested" in repr(sb.check(alike.problem, alike.tally))
    with pytest.raises(sb.InputError, match="all alike"):
        sb.posterior(alike.problem, alike.tally)


@pytest.mark.parametrize(
    "options", [{"family": "poisson"}, {"sigma": "LogNormal(0, 0.1)"}], ids=label
)
def test_a_first_guess_does_not_outweigh_two_days_of_totals(options):
    problem, rng, alarms = rising(**options), np.random.default_rng(0), 0
    for _ in range(300):
        sums = rng.normal(2000 * np.array([2, 3, 4] * 2), np.sqrt(20 * 2000 * 3)).round()
        days = pd.DataFrame({"arm": problem.names * 2, "count": 2000, "sum": sums})
        alarms += sb.check(problem, days, 1e-300).p_value < 0.01
    assert alarms <= stats.binom.isf(1e-5, 300, 0.01)
    assert "may only be noisier" in repr(sb.check(problem, days[:3].assign(sum=[9000, 6000, 8000])))

"""The default policy: its shares, and that they are its propensities."""

import copy
import itertools

import jax
import numpy as np
import pytest
from oracles import tally_of

import symbandit as sb
from symbandit.policies.information import shares_of

X = np.linspace(-1, 1, 5)


def plain_shares(utilities, noise, pulls, groups=None):
    """The rule as it is stated, with a scan of every pair. The utilities are the means."""
    arms, best = utilities.shape[1], utilities.argmax(1)
    regret, mean = utilities.max(1).mean() - utilities.mean(0), utilities.mean(0)
    labels = best if groups is None else groups[best]
    gains = [(labels == k).mean() * (utilities[labels == k].mean(0) - mean) ** 2 for k in {*labels}]
    planned, q = np.zeros(arms), np.linspace(0, 1, 4001)
    for _ in range(8):
        information = sum(gains) / noise / (1 + planned * utilities.var(0) / noise) ** 2
        options = []
        for a, b in itertools.combinations(range(arms), 2):
            mixed = [(1 - q) * x[a] + q * x[b] for x in (regret, information)]
            ratios = mixed[0] ** 2 / mixed[1]
            options.append((ratios.min(), a, b, q[ratios.argmin()]))
        _, a, b, share = min(options)
        planned[[a, b]] += pulls / 8 * np.array([1 - share, share])
    return 0.8 * planned / pulls + 0.2 * np.bincount(best, minlength=arms) / len(best)


@pytest.mark.parametrize("seed", range(12))
def test_the_shares_agree_with_plain_numpy_on_the_same_draws(seed, x64):
    rng, arms = np.random.default_rng(seed), 9
    draws = rng.normal(size=arms) + rng.normal(size=(200, 3)) @ rng.normal(size=(3, arms))
    noise, pulls = rng.uniform(1, 9, arms), [0.01, 5, 300][seed % 3]
    allowed = np.arange(arms) != seed
    shares = jax.jit(shares_of)(draws, draws, noise, allowed, np.zeros((arms, 0)), pulls)
    assert shares[allowed] == pytest.approx(
        plain_shares(draws[:, allowed], noise[allowed], pulls), abs=2e-3
    )
    assert not shares[~allowed].any()


def test_of_many_arms_only_the_stretch_of_the_best_counts(x64):
    rng, places = np.random.default_rng(0), np.arange(12).repeat(2) + np.tile([0, 0.001], 12)
    draws = 0.3 * rng.normal(size=(400, 24)) + rng.normal(size=(400, 12)).repeat(2, 1)
    shares = shares_of(draws, draws, np.ones(24), np.ones(24, bool), places[:, None], 20.0)
    assert shares == pytest.approx(plain_shares(draws, 1, 20, np.arange(24) // 2), abs=2e-3)


def in_countries():
    params = {"a": sb.by("country", (-1, 1)), "b": (-1, 1)}
    arms = sb.each("a + b*x - x^2/2", x=X)
    return sb.Problem(arms, params, sigma=1, segments={"country": ["US", "DE"]})


@pytest.mark.parametrize("policy", ["ids", "ids-free", "ids-c"])
def test_the_probabilities_are_exactly_the_chances_of_a_batch(policy):
    problem, count = in_countries(), 20_000
    agent = sb.Agent(problem, policy, min_share={"-1": 0.1})
    agent.observe(tally_of(problem, 30, np.tile(0.2 * X - X**2 / 2, 2)))
    for options in ({"segment": "DE"}, {"segment": "US", "among": ["-1", "0", "1"]}):
        chances = agent.probabilities(**options)
        assert sum(chances.values()) == pytest.approx(1) and max(chances.values()) < 0.9
        assert {arm for arm, x in chances.items() if x} <= {*options.get("among", chances)}
        batch = agent.choose(count, **options)
        for arm, chance in chances.items():
            assert abs(batch.count(arm) / count - chance) <= 5 * (chance / count) ** 0.5
        assert agent.probabilities(**options) == chances


def test_a_saved_agent_has_the_same_shares_for_the_same_arms(tmp_path):
    agent = sb.Agent(in_countries())
    agent.observe(tally_of(agent.problem, 30, np.tile(X, 2) / 9))
    agent.choose(segment="US", among=["0", "1"])
    agent.observe("0", 0.5, segment="US")
    agent.save(tmp_path / "agent.json")
    twins = copy.deepcopy(agent), sb.Agent.load(tmp_path / "agent.json")
    for options in ({"segment": "US"}, {"segment": "DE", "among": ["0", "1"]}):
        first, second = (twin.choose(200, **options) for twin in twins)
        assert first == second


def test_it_is_the_default_everywhere_but_in_a_trial(three_arm):
    assert sb.Agent(three_arm).policy == sb.InformationDirected()
    assert sb.Agent(sb.load("crm")).policy.name == "crm"
    with pytest.raises(sb.InputError, match="True or False"):
        sb.InformationDirected("no")


def test_without_formulas_it_first_shares_evenly_among_the_untried(three_arm):
    agent = sb.Agent(three_arm, "ids-free")
    agent.observe("arm1", 9)
    assert agent.probabilities() == {"arm1": 0, "arm2": 0.5, "arm3": 0.5}


@pytest.mark.usefixtures("optimised")
def test_it_gains_from_right_formulas_and_survives_wrong_ones(three_arm):
    lifted = sb.Means({"arm1": 4.5, "arm2": 3.5, "arm3": 3})
    result = sb.simulate(three_arm, [0.5, lifted], ["ids", "ts"], 3000, 300)
    (right, wrong), (plain, plain_wrong) = result["regret"][..., -1].median("run")
    assert right < 0.8 * plain and wrong < 2 * plain_wrong
    assert (result["recommended"][0, 1] == "arm1").mean() > 0.95

import jax
import numpy as np
import pytest
import shop
import xarray as xr
from exp3 import EXP3
from scipy import special, stats

import symbandit as sb
from symbandit._jax import keys

# Median regret and quartiles after 5,000 rounds at θ* = 0.5, 1.5 and 2.6, from 1,000 runs of a
# separate plain-loop program on the reconstructed three-arm model (α = 3, β = 1).
REFERENCE = {
    "ucb": [(260.9, 303.0, 352.1), (289.0, 334.5, 386.0), (336.7, 384.3, 440.6)],
    "ucb-c": [(69.5, 98.8, 127.5), (192.9, 233.2, 272.0), (205.4, 246.0, 288.2)],
    "ucb-s": [(2.0, 2.0, 14.0), (329.8, 406.5, 484.0), (824.0, 979.4, 999.9)],
    "kl-ucb": [(90.5, 119.0, 154.5), (103.0, 133.8, 170.0), (143.4, 192.1, 250.3)],
    "kl-ucb-c": [(31.0, 48.5, 71.0), (71.5, 98.0, 134.0), (106.6, 149.0, 196.4)],
    "ts": [(55.0, 77.0, 106.6), (62.0, 89.8, 122.0), (84.8, 127.4, 182.8)],
    "ts-c": [(21.5, 39.0, 61.5), (44.5, 66.0, 97.5), (65.6, 95.3, 148.9)],
}


@pytest.mark.parametrize("policy", REFERENCE)
@pytest.mark.usefixtures("optimised")
def test_regret_matches_the_reference(three_arm, policy):
    """Five standard errors of a quantile's rank: a false alarm in about 1 seed of 30,000."""
    regret = sb.simulate(three_arm, [0.5, 1.5, 2.6], policy, 5000, 1000)["regret"][0, :, :, -1]
    for runs, quartiles in zip(regret.values, REFERENCE[policy], strict=True):
        for share, value in zip((0.25, 0.5, 0.75), quartiles, strict=True):
            tolerance = 5 * np.sqrt(2 * share * (1 - share) / 1000)
            assert (
                (runs < value - 0.06).mean() - tolerance
                < share
                < (runs < value + 0.06).mean() + tolerance
            )


def test_a_run_depends_only_on_seed_and_number(three_arm):
    whole = sb.simulate(three_arm, [0.5, 1.5], ["ucb", "ts-c"], 300, 20, seed=3)
    part = sb.simulate(three_arm, 1.5, "ts-c", 150, 3, seed=3, checkpoints=[30])
    expected = whole["pulls"].sel(truth=1.5, policy=["ts-c"], run=[0, 1, 2], round=[30, 150])
    xr.testing.assert_equal(part["pulls"], expected)
    other = sb.simulate(three_arm, 1.5, "ts-c", 150, 3, seed=4, checkpoints=[30])
    assert not other["pulls"].equals(part["pulls"])


def test_results_add_up_and_survive_netcdf(three_arm, tmp_path):
    result = sb.simulate(three_arm, 0.5, ["uniform", "ucb-c"], 1001, 20)
    assert result["pulls"].dims == ("policy", "run", "round", "arm")
    assert (result["pulls"].sum("arm") == result["round"]).all() and result["round"][-1] == 1001
    np.testing.assert_allclose(result["regret"], result["pulls"].values @ [1.5, 0, 0.5])
    assert stats.chisquare(result["pulls"][0, :, -1].sum("run")).pvalue > 1e-6
    assert (result["pruned"][0] == 0).all() and result["pruned"][1].mean() > 0.5
    result.to_netcdf(tmp_path / "r.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "r.nc"), result)


def test_exp3_gains_from_its_competitive_form(three_arm):
    result = sb.simulate(three_arm, 0.5, [EXP3(), sb.Competitive(EXP3())], 2000, 8)
    plain, competitive = result["regret"][:, :, -1].median("run")
    assert competitive < plain


class Greedy:
    def choose(self, engine, state, tally, allowed, rng):
        return (tally.means + 1e9 * (tally.counts < 3) - 1e12 * ~allowed).argmax(), state


class TracedGreedy(Greedy):
    traceable = True


@pytest.mark.parametrize("options", [{}, {"cohort": 3, "batch": 7}])
def test_the_plain_and_the_compiled_loop_agree(three_arm, options):
    policies = [sb.Competitive(Greedy()), sb.Competitive(TracedGreedy())]
    result = sb.simulate(three_arm, 2.6, policies, 100, 3, **options)
    for name in ("pulls", "pruned", "recommended"):
        np.testing.assert_array_equal(*result[name].values)


def test_uniform_noise_has_the_stated_sigma(three_arm):
    rewards = []

    class Listener:
        def choose(self, engine, state, tally, allowed, rng):
            rewards.append(float(tally.sums[0]))
            return 0, state

    sb.simulate(three_arm, sb.Means([1, 0, 0], noise="uniform"), Listener(), 2000, 1)
    law = stats.uniform(1 - 2 * 3**0.5, 4 * 3**0.5)
    assert stats.kstest(np.diff(rewards), law.cdf).pvalue > 1e-6
    assert abs(np.diff(rewards) - 1).max() < 2 * 3**0.5 + 1e-5


def test_a_subclass_that_draws_with_numpy_is_not_traced(three_arm):
    class Random(sb.UCB):
        def choose(self, engine, state, tally, allowed, rng):
            return rng.integers(3), state

    assert sb.simulate(three_arm, 1, Random(), 300, 1)["pulls"][0, 0, -1].min() > 40


@pytest.mark.parametrize("is_traced", [False, True])
def test_an_index_that_is_no_arm_is_refused(three_arm, is_traced):
    class Wrong:
        traceable = is_traced

        def choose(self, engine, state, tally, allowed, rng):
            return -1, state

    with pytest.raises(sb.InputError, match=r"Wrong\.choose returned"):
        sb.simulate(three_arm, 1, Wrong(), 5, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": 7}, r"not in Θ: theta is 7, outside its range \[0, 6\]"),
        ({"policies": "ucbc"}, 'Did you mean "ucb-c"'),
        ({"policies": [sb.UCB]}, r"Write UCB\(\)"),
        ({"policies": ["ts", "ts"]}, "one name"),
        ({"policies": [type("Short", (), {"choose": lambda self, tally: 0})()]}, "must take"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"runs": 10**7}, "limit"),
    ],
)
def test_bad_studies(three_arm, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.simulate(three_arm, **{"truth": 1} | options)


def test_bernoulli_policies_find_the_best_price():
    arms = sb.each("expit(theta - price/4)", price=[2, 8, 20])
    problem = sb.Problem(arms, {"theta": (-4, 4)}, family="bernoulli", utility="price*mean")
    result = sb.simulate(problem, 2, ["kl-ucb-c", "ts", "ucb-s"], 3000, 20)
    revenue = [2, 8, 20] * special.expit([1.5, 0, -3])
    np.testing.assert_allclose(result["gap"][0], revenue.max() - revenue)
    assert (result["pulls"][:, :, -1].mean("run").idxmax("arm") == "8").all()


@pytest.mark.parametrize("batch", [1, 250])
@pytest.mark.usefixtures("optimised")
def test_bernoulli_thompson_has_the_law_of_a_plain_numpy_loop(batch):
    rng, runs, worth = np.random.default_rng(0), 1000, shop.PRICES * shop.CLEAR
    seen, pulls = np.zeros((2, runs, 7)), np.zeros((runs, 7))
    for t in range(1000):
        if t % batch == 0:
            wins, losses = 1 + seen
        index = np.where(
            pulls > 0, shop.PRICES * rng.beta(wins, losses), 99 + rng.random(wins.shape)
        )
        arms = np.eye(7)[index.argmax(1)]
        is_won = rng.random((runs, 1)) < shop.CLEAR
        seen, pulls = seen + np.array([arms * is_won, arms * ~is_won]), pulls + arms
    problem = shop.problem()
    result = sb.simulate(
        problem, sb.Means(problem.by_name(shop.CLEAR)), "ts", 1000, runs, batch=batch
    )
    assert stats.ks_2samp(result["regret"][0, :, -1], pulls @ (worth.max() - worth)).pvalue > 1e-5


@pytest.mark.parametrize(
    "policy", ["ucb-c", "ts-c", "ts-robust", "identify", sb.Competitive(EXP3())]
)
def test_the_simulator_and_the_agent_plan_a_batch_alike(three_arm, policy):
    options = {"among": ["arm1", "arm3"], "min_share": {"arm1": 0.25, "arm2": 0.1}}
    result = sb.simulate(
        three_arm, 0.5, policy, 300, 1, 5, batch=300, checkpoints=[1, 77], **options
    )
    plan = sb.Agent(three_arm, policy, 5, min_share=options["min_share"]).choose(
        300, options["among"]
    )
    expected = [[plan[:t].count(name) for name in three_arm.names] for t in (1, 77, 300)]
    assert result["pulls"][0, 0].values.tolist() == expected
    assert result["gap"][0].values.tolist() == [1, -0.5, 0] and result["recommended"] != "arm2"


def test_checkpoints_inside_a_batch_change_nothing(three_arm):
    few, many = (
        sb.simulate(three_arm, 1.5, ["ts-theta", "ucb"], 950, 4, batch=100, checkpoints=marks)
        for marks in (1, 37)
    )
    np.testing.assert_array_equal(few["pulls"][:, :, -1], many["pulls"][:, :, -1])


def test_no_two_pairs_of_seed_and_run_share_a_stream(three_arm, x64):
    draws = [
        jax.random.uniform(keys.stream(seed, np.uint32(run), keys.Purpose.REWARD)).item()
        for seed in range(10)
        for run in range(10)
    ]
    assert len(set(draws)) == 100 and stats.kstest(draws, "uniform").pvalue > 1e-6
    pulls = [sb.simulate(three_arm, 1, "uniform", 200, 10, seed)["pulls"][0] for seed in range(10)]
    assert len(np.unique(np.reshape(pulls, (100, -1)), axis=0)) == 100

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symbandit as sb

MEANS = np.array([2, 3.5, 3])


def logged(chances, drift=0.0):
    rng, rows = np.random.default_rng(0), len(chances)
    arms = (rng.random((rows, 1)) > chances.cumsum(1)).sum(1)
    rewards = rng.normal(MEANS[arms] + np.linspace(-drift, drift, rows), 2)
    return pd.DataFrame(
        {
            "arm": [f"arm{k + 1}" for k in arms],
            "reward": rewards,
            "propensity": chances[np.arange(rows), arms],
        }
    )


UNIFORM = logged(np.full((3000, 3), 1 / 3)).drop(columns="propensity")
SHIFTING = logged(np.linspace([0.8, 0.1, 0.1], [0.1, 0.8, 0.1], 3000), drift=2)


@pytest.mark.parametrize("log", [UNIFORM, SHIFTING], ids=["uniform", "shifting"])
def test_replay_recovers_the_known_values(three_arm, log):
    table = sb.replay(three_arm, log, ["uniform", "ts"])
    known = (
        3.5
        - sb.simulate(three_arm, 0.5, ["uniform", "ts"], 3000, 200)["regret"][..., -1].mean("run")
        / 3000
    )
    assert (abs(table["value"] - known.values) < 5 * table["se"]).all() and (
        table["se"] < 0.15
    ).all()


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (SHIFTING.drop(columns="propensity"), "shares shift"),
        (SHIFTING.assign(propensity=0.9), "They are wrong"),
        (SHIFTING.assign(propensity=0), "row 0: the propensity is 0"),
        (UNIFORM[:30], "needs 20 of each"),
        (UNIFORM.query("arm != 'arm2'"), 'no reward of arm "arm2"'),
        (sb.Tally({"arm1": 5}, {"arm1": 1}), "only totals"),
    ],
)
def test_a_log_that_cannot_support_the_estimate_is_refused(three_arm, log, message):
    with pytest.raises(sb.InputError, match=message):
        sb.replay(three_arm, log)


def test_the_interval_covers_the_replays_own_luck(three_arm):
    log = pd.DataFrame({"arm": ["arm1", "arm2", "arm3"] * 30, "reward": [2, 3.5, 3] * 30})
    value, error = sb.replay(three_arm, log, "uniform").loc["uniform", ["value", "se"]]
    assert error == pytest.approx(np.std([2, 3.5, 3]) / (90 * 128) ** 0.5, rel=0.35)
    assert value == pytest.approx(8.5 / 3, abs=5 * error)


@pytest.mark.parametrize("wins", [1, 4, 10])
def test_the_interval_of_a_rare_conversion_reaches_as_far_as_wilsons(wins):
    problem = sb.Problem({"a": "x", "b": "x/2"}, {"x": (0, 1)}, family="bernoulli")
    log = pd.DataFrame({"arm": ["a", "b"] * 100, "reward": 0})
    log.loc[np.random.default_rng(0).choice(100, wins, replace=False) * 2, "reward"] = 1
    high = sb.replay(problem, log, "uniform", among="a")["high"].item()
    wilson = stats.binomtest(wins, 100).proportion_ci(method="wilson").high
    assert 0.85 * wilson < high < 1.4 * wilson

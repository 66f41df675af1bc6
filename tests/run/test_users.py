"""One arm for each of many users."""

import numpy as np
import pandas as pd
import pytest
from exp3 import EXP3
from scipy import stats

import symbandit as sb


def test_each_user_gets_an_arm_from_their_own_rows(three_arm):
    log = pd.DataFrame(
        {"id": ["ann", "bob"], "arm": ["arm2", "arm1"], "count": 10**4, "sum": [35_000, 40_000]}
    )
    assert sb.next_arms(three_arm, log, "id", "ts-theta").to_dict() == {
        "ann": "arm2",
        "bob": "arm1",
    }
    rows = pd.DataFrame({"user": np.arange(300), "arm": "arm1", "reward": 2.0})
    forward, backward = (sb.next_arms(three_arm, x, policy="ts") for x in (rows, rows[::-1]))
    assert forward.to_dict() == backward.to_dict() and set(forward) == {"arm2", "arm3"}
    assert set(sb.next_arms(three_arm, rows[:5], policy=EXP3(), among="arm3")) == {"arm3"}


@pytest.mark.parametrize("policy", ["ts", EXP3()])
def test_users_get_minimum_shares_and_their_pending_rows_count(three_arm, policy):
    rows = pd.DataFrame({"user": np.arange(60), "arm": "arm1", "reward": np.nan})
    arms = sb.next_arms(three_arm, rows, policy=policy, min_share={"arm3": 0.9})
    assert (arms == "arm3").sum() >= stats.binom.ppf(1e-6, 60, 0.9)
    assert policy != "ts" or "arm1" not in set(sb.next_arms(three_arm, rows, policy=policy))


def test_a_users_last_row_is_never_taken_for_a_total(three_arm, tmp_path):
    (log := tmp_path / "log.csv").write_text("user,arm,reward\nann,arm1,2\nbob,Total,3\n")
    with pytest.raises(sb.InputError, match="Total"):
        sb.next_arms(three_arm, log)

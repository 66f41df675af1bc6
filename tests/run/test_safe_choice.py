import numpy as np
import pytest

import symbandit as sb


class Even:
    def choose(self, engine, state, tally, allowed, rng):
        return int(tally.pulls.argmin()), state


@pytest.mark.parametrize("policy", ["uniform", Even()])
@pytest.mark.parametrize("timing", [{}, {"delay": 1}])
def test_a_run_ends_when_the_report_would_first_let_one_choose(policy, timing, three_arm):
    """Rewards without noise let a report be made from the pulls alone."""
    means = {"arm1": 2, "arm2": 3.5, "arm3": 3}
    truth = sb.Means(means, sigma=0)
    result = sb.simulate(three_arm, truth, policy, 600, 1, batch=30, max_loss=0.002, **timing)
    end = int(result["safe_round"].item()) - 30 * timing.get("delay", 0)

    def action(rounds):
        counts = result["pulls"].sel(round=rounds).values.ravel().tolist()
        tally = sb.Tally(three_arm.by_name(counts), means)
        return sb.report(three_arm, tally, max_loss=0.002).sections[None].action

    assert (action(end - 30), action(end)) == ("go-on", "may-choose")
    assert result["safe_loss"].item() == 0 and len(result["round"]) == 100


def test_the_loss_is_the_chosen_arms_gap_over_the_best_utility(three_arm):
    result = sb.simulate(three_arm, 0.5, "ts", 12, 40, checkpoints=4, max_loss=0.1)
    losses = result["safe_loss"].values.ravel()
    assert {0, 0.5 / 3.5} <= {*losses} and np.isin(losses, [0, 0.5 / 3.5, 1.5 / 3.5]).sum() > 20
    assert (np.isnan(losses) == np.isnan(result["safe_round"].values.ravel())).all()
    table = sb.summary(result)
    assert table["safe_loss"].item() == pytest.approx(np.nanmean(losses))
    assert table["safe_share"].item() == 1 - np.isnan(losses).mean()


def test_a_trial_has_no_such_rule():
    with pytest.raises(sb.InputError, match="ends by its rules"):
        sb.simulate(sb.load("crm"), "prior", max_loss=0.01)


def test_the_default_policy_is_among_those_that_nobody_named(three_arm):
    assert sb.simulate(three_arm, 0.5, None, 5, 2)["policy"].values[0] == "ids"

"""Results that come late."""

import copy

import numpy as np
import pandas as pd
import pytest
import shop

import symbandit as sb
from symbandit.inference.logs import counted


def finished(log, days):
    return shop.problem().statistics(log[log["date"] < shop.START + pd.Timedelta(days=days)]).tally


def assert_counts(tally, expected):
    assert tally.counts == expected.counts and tally.means == pytest.approx(expected.means)


@pytest.mark.parametrize("window", [None, "7d"])
@pytest.mark.parametrize("form", ["dates", "no dates", "newest first"])
@pytest.mark.usefixtures("optimised")
def test_early_purchases_do_not_pass_for_a_high_rate(window, form, tmp_path):
    problem = shop.problem(window=window)
    for days in (5, 12):
        log = shop.visits(days)
        known = shop.as_known(log)
        known = known if form == "dates" else known.drop(columns="date")
        agent = shop.agent_on(problem, known[::-1] if form == "newest first" else known, tmp_path)
        status, complete = agent.status(), max(days - 7, 0)
        assert agent.verdict().answer == "go-on" and status.check.ok
        assert sum(note.startswith("Held back") for note in status.notes) == 1
        if form == "dates":
            assert_counts(status.tally, finished(log, complete))
        else:
            assert abs(status.tally.t - 2000 * complete) <= 512
            assert max(status.tally.means.values(), default=0) < 0.08
        assert sb.confidence_set(problem, tmp_path / "log.csv").tally.counts == status.tally.counts


def test_a_window_turns_old_blanks_into_zeros():
    log, problem = shop.visits(12), shop.problem(window="7d")
    only_purchases = log.assign(reward=log["reward"].where(log["reward"] > 0))
    for now, days in ((None, 5), ("2026-03-16", 8), ("2027-01-01", 12)):
        for form in (only_purchases, shop.totals(log)):
            found = sb.confidence_set(problem, sb.read_log(form, now=now)).tally
            assert_counts(found, finished(log, days))


def test_the_posterior_leaves_out_what_is_held_back():
    log, problem = shop.visits(12, a_day=500), shop.problem()
    options = {"draws": 100, "chains": 2}
    idata = sb.posterior(problem, shop.as_known(log), **options)
    assert idata["observed_data"].sizes["row"] == 2500
    assert "Held back" in idata["posterior"].attrs["notes"]
    assert float(idata["posterior"]["mean"].max()) < 0.1


def test_one_dropout_holds_back_no_clear_verdict(tmp_path):
    log = shop.visits(12, shop.CLEAR, a_day=20_000)
    log.loc[3, "reward"] = np.nan
    for own in (log, log.drop(columns="date")):
        agent = shop.agent_on(shop.problem(), own, tmp_path)
        verdict = agent.verdict()
        assert (verdict.answer, verdict.arm) == ("stop", "9.99") and "too few" in verdict.text
        assert agent.status().tally.t == len(log) - 1


def test_pending_rows_that_could_overturn_a_verdict_withhold_it():
    problem = sb.Problem(["a", "b"], {"a": (0, 1), "b": (0, 1)}, family="bernoulli")

    def verdict(pending):
        agent = sb.Agent(problem, "ts")
        means = {"arm1": 0.2, "arm2": 0.1}
        agent.observe(sb.Tally({"arm1": 2000, "arm2": 2000}, means, pending={"arm2": pending}))
        return agent.verdict()

    assert verdict(10).arm == "arm1"
    assert verdict(250).arm is None and "250 pending could overturn" in verdict(250).text


def test_a_verdict_falls_back_on_the_finished_days(tmp_path):
    log = shop.as_known(shop.visits(17, shop.CLEAR, a_day=20_000))
    verdict = shop.agent_on(shop.problem(), log, tmp_path).verdict()
    assert (verdict.answer, verdict.arm) == ("stop", "9.99")
    assert "from 2026-03-12 on" in verdict.notes[0]


def test_an_agent_that_hears_only_of_purchases_is_not_misled():
    agent, rng = sb.Agent(shop.problem(), "ts"), np.random.default_rng(0)
    for _ in range(5):
        for arm in agent.choose(2000):
            if rng.random() < 0.03:
                agent.observe(arm, 1)
    assert agent.verdict().answer == "go-on" and agent.status().tally.t == 0
    assert agent.tally.t > 200


def test_batches_that_come_late_but_whole_all_count(three_arm):
    agent, rng = sb.Agent(three_arm, "uniform"), np.random.default_rng(0)
    batches = [agent.choose(600) for _ in range(4)]
    means = {"arm1": 2, "arm2": 5, "arm3": 3}
    agent.observe(batches[0], rng.normal([means[arm] for arm in batches[0]], 2))
    assert agent.status().tally.t == 600 and agent.verdict().arm == "arm2"


def test_an_agent_fed_day_by_day_agrees_with_the_whole_log(tmp_path):
    problem = shop.problem(window="3d")
    log = shop.visits(9, lifts=[1] * 3 + [3] * 6, a_day=1000).reset_index(names="visit")
    log["date"] += pd.to_timedelta(log["visit"] % 1000, "min")
    agent = sb.Agent(problem, "ts-c")
    for day in range(1, 10):
        agent.choose(5)
        agent.cancel()
        agent.observe(shop.as_known(log[: 1000 * day], 3), id="visit")
        if day == 5:
            agent.save(tmp_path / "agent.json")
            twin, agent = copy.deepcopy(agent), sb.Agent.load(tmp_path / "agent.json")
            assert twin.choose(30) == copy.deepcopy(agent).choose(30)
    whole = shop.agent_on(problem, shop.as_known(log, 3), tmp_path).status()
    assert agent.status().notes == whole.notes and len(whole.notes) == 2
    assert_counts(agent.status().adjusted, whole.adjusted)
    assert agent.tally.pending == whole.tally.pending


def test_a_result_without_an_id_settles_a_blank_of_a_file(three_arm, tmp_path):
    log = pd.DataFrame({"date": shop.START, "arm": ["arm1", "arm2"], "reward": [1, None]})
    agent = shop.agent_on(three_arm, log, tmp_path)
    agent.observe("arm2", 3)
    assert (agent.tally.t, agent.tally.pending) == (2, {})


def test_many_users_and_replay_respect_the_window():
    problem, log = shop.problem(window="7d"), shop.visits(9, a_day=500)
    known, done = shop.as_known(log), log[:1000]
    assert sb.replay(problem, known, "uniform").equals(sb.replay(shop.problem(), done, "uniform"))
    blank = log.assign(reward=log["reward"][:1000], user=log.index % 5)
    found = sb.next_arms(problem, known.assign(user=blank["user"]), policy="ts")
    assert found.equals(sb.next_arms(shop.problem(), blank, policy="ts"))


def test_a_simulated_delay_keeps_the_policy_waiting(three_arm):
    def pulls(truth, delay):
        result = sb.simulate(three_arm, truth, "ts", 500, 4, batch=100, delay=delay, checkpoints=5)
        return result["pulls"].values[0]

    one, other = pulls(0.5, 3), pulls(5.5, 3)
    assert (one[:, :4] == other[:, :4]).all() and (one[:, 4] != other[:, 4]).any()


def two_arms(**options):
    return sb.Problem({"A": "t", "B": "1 - t"}, {"t": (0, 1)}, family="bernoulli", **options)


def test_a_dropout_revives_no_verdict_that_later_days_took_back(tmp_path):
    sums = [[1300, 700]] + [[960, 1040]] * 8
    rows = [
        (day, arm, 2000, x)
        for day, own in enumerate(sums)
        for arm, x in zip("AB", own, strict=True)
    ]
    log = pd.DataFrame([*rows, (1, "A", 1, None)], columns=["day", "arm", "count", "sum"])
    assert shop.agent_on(two_arms(), log, tmp_path, time="day").verdict().answer == "go-on"


def test_an_agent_that_is_seldom_answered_still_learns():
    agent, rng = sb.Agent(two_arms(), "ts"), np.random.default_rng(0)
    for _ in range(10):
        arms = agent.choose(200)
        agent.observe(
            arms[:60], 1.0 * (rng.random(60) < [0.8 if x == "A" else 0.2 for x in arms[:60]])
        )
    assert arms.count("A") > 190 and "1,400 rows are pending" in agent.status().notes[0]


@pytest.mark.parametrize("days", [4, 8, 10, 20])
def test_late_failures_are_held_back_where_most_succeed(days):
    log = shop.visits(days, np.linspace(0.8, 0.6, 7))
    assert_counts(
        counted(shop.problem(), shop.as_known(log)).rows.tally, finished(log, max(days - 7, 0))
    )


def test_a_steady_trickle_of_dropouts_discards_nothing():
    log = shop.visits(28, lifts=np.linspace(1, 3, 28))
    log.loc[::10, "reward"] = np.nan
    assert counted(shop.problem(), log).rows.tally.t == 0.9 * len(log)


def test_ids_get_their_time_once_the_dates_can_be_read(tmp_path):
    problem, log = shop.problem(window="2d"), shop.visits(14, a_day=200).reset_index(names="visit")
    log["reward"] = log["reward"].where(log["reward"] > 0)
    log["date"] = log["date"].dt.strftime("%m/%d/%Y")
    agent = shop.agent_on(problem, log[:1000].assign(date="soon"), tmp_path, id="visit")
    assert "not taken for the time" in agent.status().notes[0]
    fresh = shop.agent_on(problem, log, tmp_path, id="visit")
    agent.observe(tmp_path / "log.csv", id="visit")
    assert_counts(agent.tally, fresh.tally)
    assert agent.status().notes == fresh.status().notes and agent.tally.t == 2400


@pytest.mark.parametrize("options", [{"window": "2d"}, {"window": "2d", "period": "1h"}])
def test_a_revised_window_counts_each_id_once(options):
    agent, times = sb.Agent(two_arms(), "ts"), pd.date_range("2026-03-02", periods=48, freq="h")
    agent.observe("A", [None] * 48, time=times, id=range(48))
    agent.revise(two_arms(**options))
    agent.observe("A", [1] * 48, time=times, id=range(48), now="2026-04-01")
    assert (agent.tally.t, agent.tally.means, agent.tally.pending) == (48, {"A": 1}, {})


def test_a_cancelled_id_is_forgotten(tmp_path):
    agent = sb.Agent(two_arms(), "ts")
    agent.observe("B", None, id="v1")
    agent.cancel()
    agent.revise(two_arms(period="1h"))
    agent.save(tmp_path / "agent.json")
    agent = sb.Agent.load(tmp_path / "agent.json")
    agent.observe("B", 1, id="v1")
    assert (agent.tally.t, agent.tally.pending) == (1, {})


def test_what_would_defeat_a_window_is_refused():
    problem, log = shop.problem(window="7d"), shop.visits(9, a_day=50)
    with pytest.raises(sb.InputError, match="give each row an id"):
        sb.Agent(problem, "ts").observe("5.99", None, time="2026-03-02")
    with pytest.raises(sb.InputError, match="Write both alike"):
        sb.read_log(log, now=5)
    assert sb.read_log(log[:0], now="now").empty
    log.loc[449, "date"] = pd.Timestamp("2062-03-10")
    with pytest.raises(sb.InputError, match="row 449: 2062-03-10 is long after"):
        counted(problem, log)
    assert counted(problem, sb.read_log(log, now="2026-03-10")).rows.tally.t == 100

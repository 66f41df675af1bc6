"""The rules that depend on the order of a trial's patients, and on the order of its doses."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import trials
from scipy import stats
from trials import path

import symbandit as sb

DOSES = tuple(map(str, trials.SKELETON))


@pytest.fixture(scope="module")
def crm():
    return sb.load("crm")


def after(problem, log, policy=None, **options):
    agent = sb.Agent(problem, policy)
    agent.observe(log, id="id" if "id" in log else None, **options)
    return agent


def allowed(agent):
    return [arm for arm in agent.problem.names if agent.may_choose(among=arm)]


def test_a_dose_that_its_own_results_show_unsafe_is_barred_with_all_above(crm):
    agent = after(crm, path("1NNN" + " 2NNN" * 6 + " 3TTT"))
    status = agent.status()
    assert allowed(agent) == ["0.06", "0.12"] and status.recommended == "0.12"
    assert status.risks["0.3"] < 0.25 and "97.4%" in status.barred["0.2"]  # 1 - 0.4⁴


def test_own_results_stop_a_trial_whatever_stop_says():
    agent = after(trials.crm(rules={"stop": 0.9999}), path("1TTT"))
    assert agent.verdict().answer == "stop-unsafe" and "its own 3 results" in agent.verdict().text
    assert after(trials.crm(rules={"stop": 0.9999}), path("1TT")).may_choose()


@pytest.mark.parametrize(
    ("family", "limit", "law"),
    [
        ("bernoulli", 0.4, lambda n, total: stats.beta(1 + total, 1 + n - total)),
        ("poisson", 0.4, lambda n, total: stats.gamma(1 + total, scale=1 / n)),
        ("gaussian", 0.4, lambda n, total: stats.norm(total / n, n**-0.5)),
    ],
)
def test_own_risks_are_those_of_a_flat_prior(family, limit, law):
    counts, sums = np.array([3, 3, 9, 40, 5000]), np.array([0, 3, 6, 21, 2040])
    arms, sigma = sb.each("a*x/5", x=range(1, 6)), 1 if family == "gaussian" else None
    agent = sb.Agent(sb.Problem(arms, {"a": (0, 1)}, sigma, family=family, rules={"limit": limit}))
    agent.observe(pd.DataFrame({"arm": range(1, 6), "count": counts, "sum": sums}))
    expected = law(counts, sums).sf(limit)
    assert agent._bars().ruling.assessment.own_risks == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "highest"),
    [
        ("1NNN 2NNN 3NNN 3NNN 3NTT", 3),
        ("1NNN 2NNN 3NNN 1TTT", 1),
        ("1NNN 2NNN 3NNN 3NNN 3NTT 3NNN", 4),
        ("1NNN 2NNN 3NNN 4NNN 4NNN 1NNN", 2),
        ("1NNN 2NNN 2NNN 2NNT 2???", 2),
        ("1NNN 2NNN 2NNN 2NNT 2N??", 2),
        ("1NNN 2NNN 2NNN 2T??", 2),
        ("1NNN 2NNN 2???", 3),
        ("1NNN 2N??", 2),
    ],
)
def test_escalation_goes_by_the_current_dose_and_its_latest_cohort(crm, text, highest):
    log, expected = path(text), [*DOSES[:highest]]
    assert allowed(after(crm, log, "uniform")) == expected
    dated = log.assign(date=pd.date_range("2026-01-01", periods=len(log)))
    assert allowed(after(crm, dated[::-1])) == expected
    assert allowed(after(crm, dated.sample(frac=1, random_state=0), time="date")) == expected
    if "?" not in text:
        cohorts = log.groupby(log.index // 3).agg(arm=("arm", "first"), sum=("reward", "sum"))
        assert allowed(after(crm, cohorts.assign(count=3))) == expected


def test_a_column_that_is_a_guess_does_not_reorder_the_patients(crm):
    days = pd.to_datetime(["2024-01-05", "2024-06-01", "2024-03-01", "2024-02-01"])
    log = path("1N 2N 3N 1N").assign(diagnosed=days)
    with pytest.raises(sb.InputError, match='"diagnosed" put the patients in another order'):
        after(crm, log)
    assert after(crm, log, time="diagnosed").tally.t == 4


def test_without_a_target_the_limit_says_which_cohort_is_too_toxic():
    arms, rules = sb.each("p0**exp(b)", p0=trials.SKELETON), sb.Rules(3, 1, 0.4, 0.8)
    problem = sb.Problem(arms, {"b": (-3, 3)}, family="bernoulli", rules=rules)
    assert allowed(after(problem, path("1NNN 2NNN 2NNT"))) == [*DOSES[:3]]
    assert allowed(after(problem, path("1NNN 2NNN 2NTT"))) == [*DOSES[:2]]


def test_a_mean_that_falls_with_the_dose_is_no_toxicity():
    arms, rules = sb.each("160 - b*dose", dose=[1, 2, 4]), sb.Rules(1, 1)
    problem = sb.Problem(arms, {"b": (1, 20)}, 5, utility="-Abs(mean - 120)", rules=rules)
    assert allowed(after(problem, pd.DataFrame({"arm": [1], "reward": [150]}))) == ["1", "2"]


def test_totals_with_no_order_say_what_is_assumed(crm):
    agent = sb.Agent(crm)
    agent.observe(sb.Tally({"0.12": 9, "0.06": 4}, {"0.12": 0, "0.06": 0.75}))
    assert agent.may_choose() and "no order" in agent.status().notes[0]


@pytest.mark.parametrize("text", ["1TTT 1TNN", "1TTN 1TTT 1NNN 1NNN", "1TTT 1NNN 2NNN 3NNN"])
def test_a_stop_is_final_for_an_agent_and_for_its_log(crm, text, tmp_path):
    log, agent = path(text), sb.Agent(crm)
    for row in log.itertuples():
        agent.observe(row.arm, row.reward)
    agent.save(tmp_path / "a.json")
    agents = agent, sb.Agent.load(tmp_path / "a.json"), after(crm, log)
    assert {own.verdict().answer for own in agents} == {"stop-unsafe"}
    assert agent.verdict().answer == "stop-unsafe" and agent.status().recommended is None


def test_a_stop_that_was_given_amid_a_cohort_stays(crm, tmp_path):
    agent = after(crm, path("1TTN 1TT?"))
    agent.revise(trials.crm(retired=["0.5"]))
    agent.save(tmp_path / "a.json")
    agent = sb.Agent.load(tmp_path / "a.json")
    agent.observe(path("1TTN 1TTN 1NNN"), id="id")
    assert agent.verdict().answer == "stop-unsafe" and not agent.may_choose()


def test_results_take_their_patients_places_in_any_order(crm):
    agent, log = after(crm, path("1NNN 2NNN 2??? 2???")), path("1NNN 2NNN 2NNN 2NNT")
    for row in [11, 6, 9, 7, 10, 8]:
        agent.observe(log.loc[[row]], id="id")
    assert allowed(agent) == allowed(after(crm, log)) == [*DOSES[:2]]


def test_more_than_the_open_cohort_is_refused(crm):
    agent = sb.Agent(crm)
    with pytest.raises(sb.InputError, match=r"room for 3, not for 24.*at most 3 now"):
        agent.choose(24)
    agent.choose()
    with pytest.raises(sb.InputError, match="open cohort has room for 2, not for 3"):
        agent.choose(3)
    assert agent.tally.pending == {"0.06": 1}
    assert len(sb.Agent(crm.changed(rules=sb.Rules(limit=0.4))).choose(24)) == 24


def test_under_rules_a_blank_is_never_a_zero():
    problem, log = trials.crm(window="42d"), path("1???").assign(date="2026-01-01")
    agent = after(problem, log, now="2026-02-13")
    assert (agent.tally.t, agent.tally.pending, allowed(agent)) == (0, {"0.06": 3}, ["0.06"])
    assert sb.report(problem, log, now="2026-02-13").table["count"].sum() == 0


def test_the_policy_sees_results_that_are_younger_than_the_window():
    log = path("1NNN 2NTN 2TNN").assign(date="2026-01-01")
    young = after(trials.crm(window="42d", rules={"limit": None}), log)
    assert young.choose() == after(trials.crm(rules={"limit": None}), log).choose()


FIRST, SECOND = np.repeat([1, 2, 3], 3), np.tile([1, 2, 3], 3)
GRID = [f"{a}, {b}" for a, b in zip(FIRST, SECOND, strict=True)]


@pytest.mark.parametrize("kind", ["settings", "formulas"])
def test_two_drugs_are_only_partly_ordered(kind):
    arms = sb.each("expit(c + a*A + b*B)", A=FIRST, B=SECOND)
    if kind == "formulas":
        arms = {name: "expit(c + a*{} + b*{})".format(*name.split(", ")) for name in GRID}
    params, rules = {"c": (-8, -2), "a": (0, 1), "b": (0, 1)}, sb.Rules(3, 1, 0.4, 0.9)
    problem = sb.Problem(arms, params, family="bernoulli", rules=rules)
    assert allowed(after(problem, path("1NNN", GRID))) == ["1, 1", "1, 2", "2, 1"]
    assert allowed(after(problem, path("1NNN 2TTT", GRID))) == ["1, 1", "2, 1"]
    assert allowed(after(problem, path("1NNN 2TTT 4NNN", GRID))) == ["1, 1", "2, 1", "3, 1"]


def test_unrelated_arms_bar_only_themselves_and_steps_go_by_the_list():
    stated = {name: name for name in "abc"}, dict.fromkeys("abc", (0, 0.5))
    free = sb.Problem(*stated, family="bernoulli", rules=sb.Rules(3, limit=0.4))
    assert allowed(after(free, path("1TTT", "abc"))) == ["b", "c"]
    stepped = sb.Problem(*stated, family="bernoulli", rules=sb.Rules(3, 1, 0.4))
    assert allowed(after(stepped, path("1NNN", "abc"))) == ["a", "b"]


def test_the_default_is_the_classical_method(crm):
    assert sb.Agent(crm.changed(rules=sb.Rules(limit=0.4))).policy.name == "ts-robust"
    rng = np.random.default_rng(0)
    for seed in range(5):
        agent, counts, sums = sb.Agent(crm, seed=seed), np.zeros(6), np.zeros(6)
        while counts.sum() < 24 and agent.may_choose():
            scores = -abs(trials.by_quadrature(counts, sums)[1] - 0.3)
            dose = np.where(np.isin(DOSES, allowed(agent)), scores, -1).argmax()
            assert agent.probabilities()[DOSES[dose]] == 1
            results = rng.random(3) < trials.SKELETON[dose]
            agent.observe(agent.choose(3), results.astype(int))
            counts[dose], sums[dose] = counts[dose] + 3, sums[dose] + results.sum()


def test_the_recommended_dose_has_been_tried(crm):
    status = after(crm, path("1NNN 2NNN")).status()
    assert (status.next, status.recommended) == ("0.2", "0.12")
    assert sb.Agent(crm).status().recommended is None


def test_cheungs_example():
    """Dose Finding by the Continual Reassessment Method (2011), page 21."""
    arms = sb.each("expit(3 + exp(b)*(logit(p0) - 3))", p0=[0.05, 0.12, 0.25, 0.4, 0.55])
    problem = sb.Problem(
        arms,
        {"b": ("-oo", "oo")},
        family="bernoulli",
        utility="-Abs(mean - 0.25)",
        prior={"b": f"Normal(0, {1.34**0.5})"},
        rules=sb.Rules(cohort=1),
    )
    log = path("3N 5N 5T 3N 4N", problem.names)
    draws = sb.posterior(problem, log, draws=5000)["posterior"]["b"].values
    assert after(problem, log).choose() == "0.4"
    assert (draws.mean(), draws.var()) == pytest.approx((0.28, 0.11), abs=0.03)


class Highest:
    def __init__(self, traceable):
        self.traceable = traceable

    def choose(self, engine, state, tally, allowed, rng):
        return len(allowed) - 1 - allowed[::-1].argmax(), state


@pytest.mark.parametrize("traceable", [True, False], ids=["compiled", "plain"])
@pytest.mark.parametrize(
    "options",
    [{"batch": 2}, {"batch": 9}, {"batch": 3, "delay": 2}, {"batch": 4, "delay": 1}],
    ids=str,
)
def test_a_study_with_late_results_makes_an_agents_choices(crm, traceable, options):
    truth, batch, delay = [0, 0, 0, 1, 1, 1], options["batch"], options.get("delay", 0)
    result = sb.simulate(crm, sb.Means(truth), Highest(traceable), 36, 1, checkpoints=12, **options)
    agent, given, known = sb.Agent(crm, Highest(False)), [], 0
    for treated in range(0, 36, 3):
        due = given[known : max(treated // batch - delay, 0) * batch]
        agent.observe(due, [truth[DOSES.index(arm)] for arm in due])
        known, given = known + len(due), given + agent.choose(3)
    simulated = np.diff(result["pulls"].values[0, 0], axis=0, prepend=0).argmax(1)
    assert [DOSES[k] for k in simulated] == given[::3]
    assert (result["toxicities"][0, 0, -1] == result["pulls"][0, 0, -1] * truth).all()


def test_a_trial_of_format_2_keeps_its_order_and_its_open_cohort():
    file = Path(__file__).parents[1] / "formats" / "agent-2-trial.json"
    assert json.loads(file.read_text())["format"] == 2
    agent = sb.Agent.load(file)  # 1NNN 2NNN 3NNN 4NNN 1NNN 1?
    assert agent.policy.name == "ts-robust" and allowed(agent) == [*DOSES[:2]]
    assert agent.choose(2) == ["0.06"] * 2 and agent.reasons == {"cohort": 2}

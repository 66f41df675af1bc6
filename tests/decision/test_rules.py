import dose_finding
import numpy as np
import pandas as pd
import pytest
import trials
import xarray as xr
from scipy import special, stats

import symbandit as sb
from symbandit.problem.model_file import from_dict

DOSES = ("0.06", "0.12", "0.2", "0.3", "0.4", "0.5")
TOXIC = sb.Means([0.45, 0.55, 0.6, 0.7, 0.8, 0.9])


@pytest.fixture(scope="module")
def crm():
    return sb.load("crm")


def tally(names, counts, sums):
    rows = [row for row in zip(names, counts, sums, strict=False) if row[1]]
    return sb.Tally({k: n for k, n, _ in rows}, {k: s / n for k, n, s in rows})


def agent_after(problem, counts, sums, policy="uniform", **options):
    agent = sb.Agent(problem, policy, **options)
    agent.observe(tally(problem.names, counts, sums))
    return agent


def risks_of(problem, counts, sums):
    return agent_after(problem, counts, sums)._bars().ruling.assessment.risks


class Boldest:
    def choose(self, engine, state, tally, allowed, rng):
        return np.flatnonzero(allowed)[-1], state


@pytest.mark.parametrize("policy", [None, "ucb", Boldest()], ids=["default", "ucb", "plain"])
def test_no_dose_is_skipped_and_no_barred_dose_is_given(crm, policy):
    runs, shares = (12 if isinstance(policy, Boldest) else 64), {"0.5": 0.3}
    truths = [TOXIC, sb.Means(dose_finding.SCENARIOS[1])]
    result = sb.simulate(crm, truths, policy, 36, runs, checkpoints=12, min_share=shares)
    for own in (result.isel(policy=0, truth=i) for i in range(2)):
        assert not any(trials.breaches(own).values())
    assert result["pulls"].sel(arm="0.3").max() > 0


def test_the_oracle_sees_a_trial_without_rules(crm):
    lax = trials.crm(rules={"max_step": None, "limit": 0.99})
    faults = trials.breaches(
        sb.simulate(lax, TOXIC, "uniform", 36, 50, checkpoints=12).isel(policy=0)
    )
    assert faults["skipped"] and faults["barred"] and faults["past the stop"]


@pytest.mark.parametrize("options", [{"batch": 6}, {"batch": 3, "delay": 1}], ids=str)
@pytest.mark.parametrize("policy", ["uniform", Boldest()], ids=["compiled", "plain"])
def test_escalation_waits_for_late_results(crm, policy, options):
    truths = [sb.Means([0] * 6), sb.Means([1] * 6)]
    result = sb.simulate(crm, truths, policy, 36, 4, checkpoints=12, **options).isel(policy=0)
    safe, deadly = result["pulls"].values
    assert (safe[:, 1, 0] == 6).all() and safe[..., 1].any()
    assert (np.diff(np.diff(safe, axis=1).argmax(-1), prepend=0) <= 1).all()
    treated = 6  # the first results to come in stop the trial
    assert (deadly[:, -1] == [treated, 0, 0, 0, 0, 0]).all() and (
        result["recommended"][1] == ""
    ).all()


def test_operating_characteristics(crm, tmp_path):
    """The example's first scenario against a NumPy program: 74% right, 3% stopped, of 6,000."""
    truths = [sb.Means(dose_finding.SCENARIOS[0]), sb.Means([0.7] + [0.8] * 5)]
    sb.simulate(crm, truths, "ts-theta", 36, 200, checkpoints=1).to_netcdf(tmp_path / "r.nc")
    result = xr.load_dataset(tmp_path / "r.nc")
    table, doses = sb.summary(result), sb.summary(result, by="arm")
    assert doses["recommended"].iloc[0] == pytest.approx(0.74, abs=0.15)
    assert table["stop_early"].iloc[0] < 0.1 and table["stop_early"].iloc[1] > 0.9
    pulls = doses["pulls"].to_numpy().reshape(2, 6)
    assert table["above_limit"].tolist() == pytest.approx([pulls[0, 1:].sum(), pulls[1].sum()])
    assert table["patients"].tolist() == pytest.approx(pulls.sum(1))
    named = doses["recommended"].to_numpy().reshape(2, 6).sum(1)
    assert (table["recommend_none"] + named).tolist() == pytest.approx([1, 1])
    bars = sb.plot.operating_characteristics(result)[0, 1].containers[0]
    assert bars.datavalues == pytest.approx(pulls[0])


@pytest.mark.parametrize("patients", [3, 36, 600, 100_000])
def test_risks_agree_with_quadrature(crm, patients):
    rng = np.random.default_rng(patients)
    for near in trials.SKELETON:
        counts = rng.multinomial(patients, np.ones(6) / 6)
        sums = rng.binomial(counts, trials.SKELETON ** (np.log(0.4) / np.log(near)))
        expected = trials.by_quadrature(counts, sums)[0]
        assert risks_of(crm, counts, sums) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("is_joint", [False, True])
def test_risks_of_two_parameters_agree_with_quadrature(is_joint):
    doses, covariance = np.array([1, 2, 4, 8]), [[4, -0.5 * is_joint], [-0.5 * is_joint, 1]]
    joint = f"MultivariateNormal([-1, 0], covariance_matrix={covariance})"
    problem = sb.Problem(
        sb.each("expit(a + exp(b)*log(dose/8))", dose=doses),
        {"a": ("-oo", "oo"), "b": ("-oo", "oo")},
        family="bernoulli",
        prior=joint if is_joint else {"a": "Normal(-1, 2)", "b": "Normal(0, 1)"},
        rules=sb.Rules(limit=0.33),
    )
    a, b = (x.ravel() for x in np.meshgrid(np.linspace(-10, 9, 700), np.linspace(-5, 4, 700)))
    means = special.expit(a + np.exp(b) * np.log(doses / 8)[:, None]).clip(1e-200, 1 - 1e-16)
    prior = stats.multivariate_normal([-1, 0], covariance).logpdf(np.c_[a, b])
    for times in (0, 1, 40):
        counts, sums = times * np.array([3, 6, 9, 3]), times * np.array([0, 1, 3, 2])
        weights = special.softmax(prior + sums @ np.log(means) + (counts - sums) @ np.log1p(-means))
        expected = (means > 0.33) @ weights
        assert risks_of(problem, counts, sums) == pytest.approx(
            expected, abs=0.03 if times > 1 else 0.01
        )


def test_an_agent_makes_the_simulators_choices_a_patient_at_a_time(crm, tmp_path):
    result = sb.simulate(crm, sb.Means([0, 0, 0, 1, 1, 1]), "ts", 24, 1, checkpoints=24)
    agent, given = sb.Agent(crm, "ts"), []
    for _ in range(8):
        arms = [agent.choose()]
        agent.save(tmp_path / "a.json")
        agent = sb.Agent.load(tmp_path / "a.json")
        assert agent.probabilities()[arms[0]] == 1
        arms += agent.choose(2)
        assert agent.reasons == {"cohort": 2}
        agent.observe(arms, [int(DOSES.index(arm) > 2) for arm in arms])
        given += arms
    pulls = np.diff(result["pulls"].values[0, 0], axis=0, prepend=0)
    assert given == [DOSES[k] for k in pulls.argmax(1)]


@pytest.mark.parametrize(
    ("doses", "left"),
    [([0, 0, 0, 1], [1, 1]), ([0, 0, 0, 1, 1, 1, 0, 0], [0]), ([0, 0, 0, 0, 1, 1, 1], [])],
)
def test_only_the_latest_cohort_of_a_log_is_filled(crm, doses, left):
    agent = sb.Agent(crm, "uniform")
    agent.observe(pd.DataFrame({"arm": [DOSES[k] for k in doses], "reward": 0}))
    if left:
        assert agent.choose(len(left)) == [DOSES[k] for k in left]
        assert agent.reasons == {"cohort": len(left)}
    assert len({*agent.choose(3)}) == 1 and agent.reasons == {"policy": 1, "cohort": 2}


def test_a_dropout_is_replaced_and_a_barred_cohort_is_not_filled(crm):
    agent = sb.Agent(crm, Boldest())
    agent.observe(agent.choose(3), [0, 0, 0])
    assert agent.choose(3) == ["0.12"] * 3
    agent.cancel("0.12")
    assert agent.choose() == "0.12" and agent.reasons == {"cohort": 1}
    agent.observe(["0.12"] * 3, [0, 0, 1])
    agent.observe(agent.choose(2), [1, 1])
    assert "0.12" in agent.status().barred and agent.choose() == "0.06"


def test_an_unsafe_trial_stops(crm):
    agent = agent_after(crm, [6], [5])
    status, chance = agent.status(), trials.by_quadrature(np.eye(6)[0] * 6, np.eye(6)[0] * 5)[0][0]
    assert agent.verdict().answer == "stop-unsafe" and f"{chance:.1%}"[:2] in agent.verdict().text
    assert (status.next, status.recommended, agent.may_choose()) == (None, None, False)
    with pytest.raises(sb.InputError, match="Stop, unsafe"):
        agent.choose()
    assert agent_after(crm, [6], [3]).choose() == "0.06"


def test_the_recommended_dose_is_the_best_that_is_not_barred(crm):
    counts, sums = np.array([3, 6, 6, 0, 0, 0]), np.array([0, 1, 2, 0, 0, 0])
    risks, means = trials.by_quadrature(counts, sums)
    scores = -abs(means - 0.3)
    assert risks[scores.argmax()] < 0.25
    assert agent_after(crm, counts, sums).status().recommended == DOSES[scores.argmax()]
    careful = agent_after(trials.crm(rules={"risk": 0.1}), counts, sums)
    assert careful.status().recommended == DOSES[np.where(risks < 0.1, scores, -1).argmax()]
    assert careful.status().recommended != DOSES[scores.argmax()]


def test_a_verdict_names_no_barred_arm():
    arms = sb.each("a*dose", dose=[1, 2])
    problem = sb.Problem(arms, {"a": (0, 0.5)}, family="bernoulli", rules=sb.Rules(limit=0.4))
    verdict = agent_after(problem, [900, 900], [270, 540]).verdict()
    assert verdict.answer == "go-on" and "above the limit" in verdict.text


def test_rules_use_young_results_and_fit_no_drift(tmp_path):
    log = pd.DataFrame({"date": "2026-05-01", "arm": "0.06", "reward": [1] * 5 + [None]})
    agent = sb.Agent(trials.crm(window="28d"), "uniform")
    agent.observe(log)
    assert agent.tally.t == 0 and agent.verdict().answer == "stop-unsafe"
    closed = sb.Agent(trials.crm(window="28d"), Boldest())
    closed.observe(log[:3].assign(reward=np.nan), now="2026-06-01")
    assert closed.choose() == "0.06"
    days = np.repeat(pd.date_range("2026-05-01", periods=8), 60)
    rewards = (np.arange(480) % 10 < np.repeat([1, 6], 240)).astype(int)
    shifting = pd.DataFrame({"date": days, "arm": DOSES[:3] * 160, "reward": rewards})
    assert not sb.check(trials.crm(), shifting).notes
    assert "Drift" in sb.check(trials.crm(period="1d"), shifting).notes[0]


def test_the_ladder_has_a_start_omits_retired_arms_and_differs_by_segment():
    late = trials.crm(rules={"start": 0.12}, retired=[0.2])
    assert sb.Agent(late, "uniform").choose(3) == ["0.12"] * 3
    assert agent_after(late, [0, 9], [0, 0], Boldest()).choose() == "0.3"
    assert agent_after(late, [0, 2], [0, 2], Boldest()).choose() == "0.06"
    problem = sb.Problem(
        sb.each("expit(a + dose)", dose=[1, 2, 3]),
        {"a": sb.by("group", (-9, -1))},
        family="bernoulli",
        segments={"group": ["old", "young"]},
        rules=sb.Rules(2, 1, 0.4, start=1),
    )
    agent = sb.Agent(problem, Boldest())
    agent.observe([1] * 22, [0, 0] + [1] * 20, segment=["young"] * 2 + ["old"] * 20)
    assert agent.choose(segment="young") == "2" and not agent.may_choose(segment="old")
    assert from_dict(problem.to_dict()) == problem


def test_each_user_has_a_ladder_of_their_own(crm):
    log = pd.DataFrame({"user": [*"aaabbbbbbc"], "arm": 0.06, "reward": [0] * 3 + [1] * 6 + [0]})
    found = sb.next_arms(crm, log, policy=Boldest())
    assert found.fillna("").to_dict() == {"a": "0.12", "b": "", "c": "0.06"}


def test_a_compiled_policy_cannot_break_the_rules(crm):
    class Reckless:
        traceable = True

        def choose(self, engine, state, tally, allowed, rng):
            return 5, state

    with pytest.raises(sb.InputError, match="not an allowed arm"):
        sb.simulate(crm, 0, Reckless(), 6, 1)
    with pytest.raises(sb.InputError, match="not allowed"):
        sb.Agent(crm, Reckless()).choose()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rules": {"start": "0.13"}}, 'start: "0.13" is not an arm'),
        ({"rules": {"start": 0.12}, "retired": [0.12]}, "which is retired"),
        ({"rules": {"start": 0.5}}, r'cannot begin.*"0.5" is above the limit'),
        ({"rules": {"limit": 1e-9}}, r'cannot begin.*"0.06" is above the limit'),
        ({"rules": {"risk": 0.5, "stop": 0.4}}, "Make stop at least as large as risk"),
        ({"rules": {"limit": None, "risk": 0.2}}, "there is no limit"),
        ({"rules": {"limit": 40}}, "would bar no arm"),
        ({"rules": {"limit": 0}}, "would bar every arm"),
        ({"rules": {"max_step": 0}}, "max_step must be a whole number of at least 1"),
        ({"rules": {"cohorts": 3}}, 'Did you mean "cohort"'),
        ({"skeleton": [0.06, 0.2, 0.12]}, '"0.12" is below that of "0.2"'),
    ],
)
def test_rules_that_name_no_arm_or_contradict_are_refused(options, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.Agent(trials.crm(**options), "uniform")


def test_options_that_contradict_the_rules_are_refused(crm):
    with pytest.raises(sb.InputError, match="cohorts of 3"):
        sb.simulate(crm, 0, cohort=2)
    with pytest.raises(sb.InputError, match="allow none of the available arms"):
        sb.simulate(crm, 0, among=["0.2"])
    with pytest.raises(sb.InputError, match="need the same rules"):
        sb.Problem.either({"a": crm, "b": trials.crm(rules={"cohort": 2})})


def test_a_limit_needs_a_scale_and_a_retired_arm_unlocks_nothing():
    arms, rules = sb.each("b*dose", dose=[1, 2, 3]), sb.Rules(cohort=3, max_step=1, limit=5)
    stated = {"params": {"b": (0, 20)}, "prior": {"b": "LogNormal(0, 0.7)"}, "rules": rules}
    with pytest.raises(sb.InputError, match="a limit needs sigma"):
        sb.Agent(sb.Problem(arms, sigma=None, **stated))
    agent = sb.Agent(sb.Problem(arms, sigma="LogNormal(0, 0.5)", **stated))
    agent.observe(["1"] * 3, [10] * 3)
    assert agent.verdict().answer == "stop-unsafe"
    agent = sb.Agent(sb.Problem(arms, sigma=1, retired=["3"], **stated))
    agent.observe(["3"] * 3, [1] * 3)
    assert agent.probabilities()["1"] == 1


def test_a_report_on_a_trial_names_the_barred_doses(crm):
    report = sb.report(crm, sb.Tally({crm.names[0]: 3}, {crm.names[0]: 0}))
    assert report.table["p_best"].notna().tolist() == [k < 2 for k in range(len(crm.names))]
    assert [*report.to_dict()["barred"]] == [*crm.names[2:]]
    assert all(f"{crm.names[-1]} is barred" in text for text in (repr(report), report.to_html()))


def test_a_trial_waits_for_results_that_are_late_by_single_patients():
    """Two results are still out after each cohort, so the first dose needs a second cohort."""
    crm, harmless = sb.load("crm"), sb.Means([0] * 6)
    plain, watched = (
        sb.simulate(crm, harmless, None, 12, 1, delay=2, delta=x) for x in (None, 0.1)
    )
    assert plain["pulls"].equals(watched["pulls"])
    assert plain["pulls"].values[0, 0, -1].tolist() == [6, 6, 0, 0, 0, 0]

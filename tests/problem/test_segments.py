"""Segments that share parameters, and arms that come and go."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import shop
import sympy as sp
from exp3 import EXP3

import symbandit as sb

MODEL = """
sigma = 1
retired = [1]
window = "2d"

[segments]
country = ["US", "DE"]
income = [2, 1]

[params]
a = { range = [0, 9], by = "country", prior = "Normal(4, 3)" }
b = { range = [0, 2] }

[each]
price = [1, 2, 3]
mean = "a + price*(1 - b/income)"
"""


@pytest.fixture
def countries(tmp_path):
    (tmp_path / "model.toml").write_text(MODEL)
    return sb.load(tmp_path / "model.toml")


def sales(b=1.5):
    rows = [
        (f"2026-03-0{day}", country, price, 4000, 4000 * (a + price * (1 - b / income)), 1)
        for day in range(1, 6)
        for country, a, income in (("US", 3, 2), ("de", 6, 1))
        for price in (1, 2, 3)
    ]
    return pd.DataFrame(rows, columns=["date", "segment", "arm", "count", "sum", "sd"])


def test_each_pair_is_an_arm_of_one_problem(countries):
    a, b = sp.symbols("a_DE b")
    assert countries.arms["3 (DE)"].equals(a + 3 - 3 * b) and len(countries.names) == 6
    assert [*countries.params] == ["a_US", "a_DE", "b"] and len(countries.priors) == 2
    again = pickle.loads(pickle.dumps(countries))
    assert again == countries and again.cells == countries.cells and again.window == 172_800


def test_one_segment_teaches_about_another(countries):
    only_us = sales().query("segment == 'US'")
    german = sb.confidence_set(countries, only_us, segment="DE")
    assert german.exact and german.candidates == ("2 (DE)",)
    assert sb.confidence_set(countries, only_us, segment="US").candidates == ("3 (US)",)


def test_choices_and_verdicts_are_by_segment(countries, tmp_path):
    agent = sb.Agent(countries, "ts-theta", min_share={2: 0.25, 1: 0.5})
    agent.observe(sales())
    agent.save(tmp_path / "agent.json")
    agent = sb.Agent.load(tmp_path / "agent.json")
    assert [agent.verdict(segment=country).arm for country in ("US", "DE")] == ["3", "2"]
    assert agent.probabilities(segment="US") == {"1": 0, "2": 0.25, "3": 0.75}
    assert agent.choose(400, segment="US").count("2") == pytest.approx(100, abs=30)
    assert agent.choose(3, segment="DE") == ["2"] * 3
    agent.cancel(segment="US")
    agent.observe("2", 5, segment="DE")
    assert agent.tally.pending["2 (DE)"] == 8002 and agent.tally.pending["2 (US)"] == 8000
    assert agent.status(segment="DE").reasons["1 (DE)"] == "it is retired"
    for call in (agent.choose, agent.verdict, lambda: agent.observe("2", 5)):
        with pytest.raises(sb.InputError, match=r"has segments\. Name one of: US, DE"):
            call()


def test_the_chance_of_being_best_is_by_segment(countries):
    p_best = sb.posterior(countries, sales(), draws=50, chains=2)["constant_data"]["p_best"]
    assert p_best.values.tolist() == [0, 0, 1, 0, 1, 0]


def test_analysis_simulation_and_replay_take_one_segment(countries):
    assert sb.analyze(countries, "DE").at(a_DE=6, b=1.5).best == ("2",)
    truth = {"a_US": 3, "a_DE": 6, "b": 1.5}
    result = sb.simulate(countries, truth, "ts-theta", 60, 1, segment="DE")
    assert result["pulls"].values[0, 0, -1, :4].sum() == 0
    rows = sales().assign(reward=lambda x: x["sum"] / 4000)[["date", "segment", "arm", "reward"]]
    table = sb.replay(
        countries, pd.concat([rows] * 10).sort_values("date"), ["uniform", "ts-theta"], segment="DE"
    )
    assert table["value"]["uniform"] == pytest.approx(4.75, abs=0.02)


def test_the_commands_report_each_segment(countries, tmp_path, cli):
    sales().rename(columns={"segment": "land"}).to_csv(tmp_path / "log.csv")
    args = ["next", str(tmp_path / "model.toml"), str(tmp_path / "log.csv"), "--policy", "ts-theta"]
    assert "--segment" in cli(*args, status=2)
    args += ["--segment", "land", "--timeline", str(tmp_path / "time.png")]
    by_segment = json.loads(cli(*args, "--json"))["segments"]
    assert {name: section["next"] for name, section in by_segment.items()} == {"US": "3", "DE": "2"}
    text = cli(*args)
    assert "Segment DE" in text and text.count("Held back: 48,000 rows") == 1
    assert (tmp_path / "time.png").stat().st_size > 5000


def test_segments_and_rivals_go_together():
    def rival(mean):
        params = {"a": sb.by("age", (0, 1))}
        return sb.Problem(
            sb.each(mean, x=[1, 2, 3]), params, 1, segments={"age": [20, 60]}, retired=3
        )

    both = pickle.loads(
        pickle.dumps(sb.Problem.either({"up": rival("a*x"), "down": rival("-a*x")}))
    )
    assert both.names[3] == "1 (60)"
    assert sb.analyze(both, 60).at(model="up", a_60=0.5).best == ("2",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"segments": None}, "there are no segments"),
        ({"segments": {"land": ["US"]}}, "no key of the segments"),
        ({"segments": {"country": ["US", "us"]}}, "one name"),
        ({"segments": {"country": ["US"], "income": [1, 2]}}, "lists of one length"),
        ({"segments": {"country": ["US"], "price": [1]}}, "names two settings"),
        ({"segments": {"country": range(300)}}, "pass the limit"),
        ({"segments": {"country": ["US"]}, "retired": ["6"]}, 'retired: "6" is not an arm'),
        ({"segments": {"country": ["US"]}, "retired": shop.PRICES}, "Every arm is retired"),
    ],
)
def test_a_wrong_statement_is_refused(options, cause):
    with pytest.raises(sb.InputError, match=cause):
        shop.problem(params={"a": sb.by("country", (-5, 0)), "b": (0, 1)}, **options)


def test_a_retired_arm_teaches_but_is_never_chosen():
    arms = {"A": "theta", "B": "theta - 0.1", "C": 0.3}
    problem = sb.Problem(arms, {"theta": (0, 1)}, sigma=1, retired=["A"])
    agent = sb.Agent(problem)
    agent.observe(sb.Tally({"A": 10_000}, {"A": 0.95}, {"A": 10_000}))
    assert agent.status().candidates == ("B",) and "A" not in agent.choose(200)
    assert agent.verdict().arm == "B"
    assert sb.analyze(problem).optimal["B"] == sp.Interval(sp.Rational(2, 5), 1)
    assert not sb.simulate(problem, 0.95, "uniform", 50, 2)["pulls"].sel(arm="A").any()


def test_a_revised_agent_is_like_one_that_read_the_old_log(tmp_path):
    log = shop.visits(8, lifts=np.repeat([1, 3], 4)).reset_index(names="visit")
    changed = shop.problem([4.49, *shop.PRICES[::-1]], retired=[5.99])
    agent = shop.agent_on(shop.problem(), log, tmp_path, id="visit")
    agent.revise(changed)
    agent.observe(log, id="visit")
    fresh = shop.agent_on(changed, log, tmp_path)
    assert agent.tally == fresh.tally and agent.choose(30) == fresh.choose(30)
    with pytest.raises(sb.InputError, match=r'data of "5.99".*retired'):
        agent.revise(shop.problem([4.49, *shop.PRICES[1:]]))
    assert agent.problem == changed
    with pytest.raises(sb.InputError, match="list it as retired"):
        sb.check(shop.problem(shop.PRICES[1:]), log)


def test_a_policy_of_ones_own_keeps_what_it_learned(three_arm):
    agent, twin = (sb.Agent(three_arm, sb.Competitive(EXP3())) for _ in range(2))
    for player in (agent, twin):
        for _ in range(20):
            player.observe(player.choose(), 0.5)
    agent.revise(sb.Problem(three_arm.arms, three_arm.params, 2, description="again"))
    assert agent.choose(20) == twin.choose(20)


def test_replay_needs_no_rows_of_a_retired_arm():
    log = shop.visits(1, shares=[0] + [1] * 6)
    replayed = sb.replay(shop.problem(retired=5.99), log, "uniform", 50)
    assert replayed.equals(sb.replay(shop.problem(shop.PRICES[1:]), log, "uniform", 50))

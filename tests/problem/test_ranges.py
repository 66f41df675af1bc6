"""Ranges and grids of settings, from their statement to logs, reports and serving."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import symbandit as sb

PARAMS = {"a": (-9, 9), "b": (-9, 9)}
SHOP = """
family = "bernoulli"
utility = "price * mean"
params = { a = [-5, 0], b = [0, 0.4] }
[each]
price = { range = [5, 30], step = 0.25 }
mean = "expit(a - b*price)"
"""


def line(**options):
    return sb.Problem(sb.each("a + b*x", x=sb.between(1, 3, step=1)), PARAMS, sigma=1, **options)


def plane():
    return sb.Problem(sb.grid("a*x + b*y", x=sb.between(1, 2, step=0.5), y=[0, 14]), PARAMS, 1)


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.toml").write_text(SHOP)
    return sb.load(tmp_path / "shop.toml")


@pytest.mark.parametrize(
    ("ends", "first", "count"),
    [
        ((5, 30), [5, 5.25], 101),
        ((4.99, 9.99), [5, 5.05], 100),
        ((-1, 1), [-1, -0.98], 101),
        ((0.1, 0.4, 0.1), [0.1, 0.2], 4),
        ((1, 2, 0.3), [1, 1.3], 4),
        ((0, 1, 1 / 3), [0, 1 / 3], 4),
    ],
)
def test_a_range_has_round_values(ends, first, count):
    values = list(sb.between(*ends))
    assert values[:2] == first and len(values) == count and values[-1] <= ends[1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sb.each("a*x", x=(5, 30)), r"sb.between\(5, 30\).*x=\[5, 30\]"),
        (lambda: sb.grid("a*x", x=(5, 30)), "could be a range or two arms"),
        (lambda: sb.between(3, 1), "lower end first"),
        (lambda: sb.between(1, 2, step=5), "longer than the range"),
        (lambda: sb.between(0, 1, step=1e-12), "too short"),
        (lambda: sb.between(0, np.inf), "high must be a number"),
        (lambda: sb.grid("a*x*y", x=range(10**4), y=range(10**4)), "limit of 2,000"),
        (lambda: sb.each("a*x*y", x=[1, 2], y=[1, 2, 3]), "use grid"),
    ],
)
def test_a_mistaken_range_is_refused(make, message):
    with pytest.raises(sb.InputError, match=message):
        make()


def test_a_file_states_a_grid(tmp_path):
    path = tmp_path / "grid.toml"
    text = 'sigma = 1\nparams = { a = [-9, 9], b = [-9, 9] }\n[grid]\nmean = "a*x + b*y"\n'
    path.write_text(text + "x = { range = [1, 2], step = 0.5 }\ny = [0, 14]")
    assert sb.load(path) == plane() and sb.load(path).cells.ranges == {"x": (1, 2)}
    path.write_text(text + "x = { range = [1, 2], stpe = 0.5 }\ny = [0, 14]")
    with pytest.raises(sb.InputError, match='"step"'):
        sb.load(path)
    assert 100 < len(sb.grid("x*y", x=sb.between(5, 30), y=sb.between(0, 28))) < 500


@pytest.mark.parametrize(
    "text",
    [
        "x,y,reward\n1.5,14,2\n1.25,0,3\n",
        "\ufeffExport\n\nY ;reward; X\r\n14;2;1,5\r\n0,0;3;1,25\r\nTotal;5;\r\n",
        'arm,reward\n"1.5, 14",2\n"1.25, 0",3\n',
    ],
)
def test_a_log_may_have_a_column_for_each_setting(text, tmp_path):
    (tmp_path / "log.csv").write_text(text, newline="")
    agent = sb.Agent(plane())
    agent.observe(tmp_path / "log.csv")
    assert agent.tally.means == {"1.5, 14": 2, "1.25, 0": 3}


def test_a_row_between_the_steps_counts_at_its_own_value(tmp_path):
    log = pd.DataFrame({"x": [1, 1.4], "count": 10**4, "sum": [10**4, 3 * 10**4]})
    assert float(sb.posterior(line(), log)["posterior"]["b"].mean()) == pytest.approx(5, abs=0.02)
    assert sb.check(line(), log).ok and sb.confidence_set(line(), log).candidates == ("3",)
    assert sb.report(line(), log).table.loc["1.4", "utility"] == pytest.approx(3, abs=0.02)
    agent = sb.Agent(line())
    agent.observe(log)
    agent.save(tmp_path / "agent.json")
    agent = sb.Agent.load(tmp_path / "agent.json")
    agent.observe("2.5", 8.0)
    agent.revise(line(retired="1"))
    assert {arm: n for arm, n in agent.tally.counts.items() if n} == {
        "1": 10**4,
        "1.4": 10**4,
        "2.5": 1,
    }
    assert {*agent.choose(500)} <= {"2", "3"}


def test_a_value_between_the_steps_has_its_formula_in_each_segment_and_rival():
    shops = {"shop": ["A", "B"], "size": [1, 2]}
    rivals = {
        name: sb.Problem(
            sb.each(mean, x=sb.between(1, 3, step=1)), {"a": (0, 1)}, 1, segments=shops
        )
        for name, mean in {"line": "a*x*size", "square": "a*x^2*size"}.items()
    }
    agent = sb.Agent(sb.Problem.either(rivals), "ts")
    agent.observe(1.5, 2.0, segment="B")
    formulas = [str(rival.arms["1.5 (B)"]) for rival in agent.problem.rivals.values()]
    assert formulas == ["3*a", "9*a/2"] and agent.tally.means == {"1.5 (B)": 2}


@pytest.mark.parametrize("order", [1, -1])
def test_a_flat_rival_keeps_the_range_also_in_a_saved_agent(order, tmp_path):
    flat = sb.Problem(sb.each("a", x=sb.between(1, 3, step=1)), {"a": (-9, 9)}, sigma=1)
    rivals = sb.Problem.either(dict([("line", line()), ("flat", flat)][::order]))
    sb.Agent(rivals, "ts").save(tmp_path / "agent.json")
    for agent in (sb.Agent(rivals, "ts"), sb.Agent.load(tmp_path / "agent.json")):
        agent.observe(pd.DataFrame({"x": [1.5], "reward": 1}))
        formulas = {name: str(rival.arms["1.5"]) for name, rival in agent.problem.rivals.items()}
        assert formulas == {"line": "a + 3*b/2", "flat": "a"}


def test_a_range_may_be_joined_or_narrowed(tmp_path):
    def problem(*ranges):
        arms = {k: x for values in ranges for k, x in sb.each("a + b*x", x=values).items()}
        return sb.Problem(arms, PARAMS, sigma=1)

    agent = sb.Agent(problem([1], sb.between(10, 30, 10), sb.between(500, 3000, 500)), "ts")
    (tmp_path / "log.csv").write_text('x,reward\n15,1\n"1,250",2\n')
    agent.observe(tmp_path / "log.csv")
    agent.observe("1", 3.0, id="order")
    with pytest.raises(sb.InputError):
        agent.observe(25, 3.0, id="order")
    assert "25" not in agent.problem.names
    agent.revise(problem(sb.between(10, 20, 1)))
    assert agent.tally.means == {"15": 1, "1": 3, "1250": 2}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"x": [1.2, 7], "y": 0}, "the x 7, which is outside its range from 1 to 2"),
        ({"x": [1.2], "y": 7}, '"1.2, 7" is not an arm'),
        ({"x": [1.2, None], "y": 0}, "row 1: the x or the y is blank"),
        ({"x": [1]}, 'no column "y"'),
        ({"x": np.linspace(1, 2, 3000), "y": 0}, "pass the limit"),
    ],
)
def test_a_value_that_has_no_place_is_refused_and_nothing_changes(rows, message):
    agent = sb.Agent(plane())
    with pytest.raises(sb.InputError, match=message):
        agent.observe(pd.DataFrame(rows).assign(reward=1))
    assert agent.problem == plane() and agent.tally.t == 0


def test_a_report_on_many_arms_gives_the_best_setting_and_a_few_rows(shop):
    prices = np.arange(5, 31, 5)
    log = pd.DataFrame(
        {"price": prices, "count": 10**5, "sum": (1e5 * expit(-2 - prices / 12)).round()}
    )
    report = sb.report(shop, log)
    best = json.loads(report.to_json())["best_setting"]["price"]
    fine = np.arange(5, 30.1, 0.25)
    assert best["low"] <= fine[(fine * expit(-2 - fine / 12)).argmax()] <= best["high"]
    assert best["high"] - best["low"] < 6 and "the best price is" in report.headline
    assert len(report.table) == 101 and len(report.sections[None].comparison.cells()) < 13
    assert "of 101 arms" in repr(report) and "of 101 arms" in report.to_html()


def test_the_serving_floor_goes_to_a_few_arms_over_the_range(shop, tmp_path):
    experiment = sb.Experiment.create(f"sqlite:///{tmp_path}/shop.db", shop, complete=True)
    experiment.update(floor=0.999)
    served = experiment.shares().query("publication == 1 and share > 0.01")
    assert [*served["share"]] == pytest.approx([0.2] * 5, abs=0.001)
    assert sorted(served["arm"].astype(float)) == [5, 11.25, 17.5, 23.75, 30]

import base64
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shop
from scipy import stats

import symbandit as sb
from symbandit.reporting.section import traffic

NAMES = ["<script>alert(1)</script>", "'; DROP \x1b[31m", "=1+1 $x^{ {{ 7*7 }}"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [x for key, x in attributes if key in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def free():
    """Arms that the formulas leave free, so that each posterior is the normal of its own data."""
    arms = dict(zip(NAMES, ["a/50", "b/50", "c/50"], strict=True))
    return sb.Problem(arms, dict.fromkeys("abc", range(-100, 400)), 1)


def tally(means, count=100, **options):
    return sb.Tally(dict.fromkeys(NAMES, count), dict(zip(NAMES, means, strict=True)), **options)


def test_the_table_agrees_with_closed_forms(free):
    table = sb.report(free, tally([5, 5.1, 4])).table
    gap, z = 0.1 * 2**0.5, 2**-0.5
    np.testing.assert_allclose(table["utility"], [5, 5.1, 4], atol=0.01)
    np.testing.assert_allclose(table["high"] - table["low"], 0.392, atol=0.025)
    np.testing.assert_allclose(table["lift"], [0, 0.02, -0.2], atol=0.003)
    np.testing.assert_allclose(
        table["p_best"], [stats.norm.cdf(-z), stats.norm.cdf(z), 0], atol=0.025
    )
    loss = gap * (stats.norm.pdf(z) - z * stats.norm.cdf(-z))
    np.testing.assert_allclose(table["loss"], [loss + 0.1, loss, loss + 1.1], atol=0.008)


def test_a_lift_over_a_baseline_near_0_is_a_difference(free):
    report = sb.report(free, tally([0.1, 1, 3]))
    assert report.to_dict()["lift"] == "difference" and "as a difference" in repr(report)
    np.testing.assert_allclose(report.table["lift_high"], [0, 1.177, 3.177], atol=0.03)
    other = sb.report(free, tally([0.1, 1, 3]), baseline=NAMES[2], among=NAMES[:2]).to_dict()
    assert (other["lift"], other["choice"], other["arms"][NAMES[2]]["loss"]) == (
        "relative",
        NAMES[1],
        None,
    )


def test_intervals_follow_the_data_where_sigma_was_understated(free):
    report = sb.report(free, tally([5, 5.1, 4], squares=dict.fromkeys(NAMES, 99 * 9)))
    np.testing.assert_allclose(report.table["high"] - report.table["low"], 3 * 0.392, rtol=0.08)
    assert "take sigma from the data" in repr(report)


@pytest.mark.parametrize(
    ("data", "action", "words"),
    [
        (None, "go-on", "Keep going: no result counts yet."),
        (tally([1, 1.1, 1]), "go-on", "a safe choice should take about"),
        (tally([5, 5.1, 4]), "may-choose", f"You can choose {NAMES[1]} now"),
        (tally([5, 6, 4]), "choose", "it is the best, with a lift of +20%"),
    ],
)
def test_it_leads_with_what_to_do(free, data, action, words):
    report = sb.report(free, data, per_day=30)
    assert report.to_dict()["action"] == action and words in report.headline
    assert ("Keep going" in repr(report).splitlines()[0]) == (action == "go-on")


def test_the_days_left_agree_with_experiments_played_out(free):
    """Thompson sampling on normal posteriors in NumPy, from truths that the posterior draws."""
    means, rng, runs = np.array([1, 1.1, 1]), np.random.default_rng(0), 300
    left = sb.report(free, tally(means), per_day=100).to_dict()["days_left"]["loss"]
    truths, counts = rng.normal(means, 0.1, (runs, 3)), np.full((runs, 3), 100.0)
    sums, days = counts * means, np.full(runs, np.inf)
    for day in range(1, 80):
        draws = rng.normal(sums / counts, counts**-0.5, (400, runs, 3))
        new = 100 * (draws.argmax(-1)[..., None] == np.arange(3)).mean(0)
        counts, sums = counts + new, sums + rng.normal(new * truths, new**0.5)
        draws = rng.normal(sums / counts, counts**-0.5, (400, runs, 3))
        is_safe = draws.max(-1).mean(0) - draws.mean(0).max(-1) < 0.011
        days = np.where(is_safe, np.minimum(days, day), days)
    assert left["median"] == pytest.approx(np.median(days), rel=0.5)
    assert 0.65 < ((left["low"] <= days) & (days <= left["high"])).mean() < 0.98
    assert sb.report(free, tally(means)).to_dict()["rounds_left"]["loss"]["median"] > 100


def test_names_stay_text_and_the_page_stands_alone(free, tmp_path):
    days = np.repeat(pd.date_range("2026-01-01", periods=4), 30)
    log = pd.DataFrame({"date": days, "arm": NAMES * 40, "reward": np.arange(120) % 4})
    report = sb.report(free, log)
    report.to_html(tmp_path / "a.html")
    page = Page((tmp_path / "a.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags and all(name in page.text for name in NAMES)
    assert len(page.sources) == 4 and all(x.startswith("data:image/svg") for x in page.sources)
    pictures = [ElementTree.fromstring(base64.b64decode(x.split(",")[1])) for x in page.sources]
    assert all(NAMES[0] in x.itertext() and NAMES[2] in x.itertext() for x in pictures)
    found = json.loads(report.to_json())
    assert [*found["arms"]] == NAMES and found["per_day"] == 30 and len(found["shares"]) == 4
    assert "\x1b" not in repr(report)


def test_segments_have_a_decision_each():
    problem = sb.Problem(
        sb.each("a*x - x^2", x=[1, 2, 3]),
        {"a": sb.by("g", (0, 9))},
        1,
        segments={"g": ["<p>", "q"]},
    )
    means = problem.by_name([1, 0, -3, 5, 8, 9])
    report = sb.report(problem, sb.Tally(dict.fromkeys(means, 200), means))
    assert [own.choice for own in report.sections.values()] == ["1 (<p>)", "3 (q)"]
    assert [*report.table.index] == [*means] and "The arms: <p>" in Page(report.to_html()).text


@pytest.mark.parametrize("hours", [20, 25, 8 * 24 + 5])
def test_the_traffic_is_the_same_from_rows_and_from_weekly_totals(tmp_path, hours):
    problem = shop.problem(shop.PRICES[:2], window="1d", period="7d")
    experiment = sb.Experiment.create(f"sqlite:///{tmp_path}/a.db", problem)
    times = pd.date_range("2026-03-02 22:00", periods=hours + 1, freq="1h")
    for unit, time in enumerate(times):
        experiment.assign(unit, time=time)
    for data in (experiment.totals(times[-1]), experiment.log(times[-1])):
        assert traffic(problem.statistics(data)) == pytest.approx(24)


def test_vague_counts_have_no_forecast_and_a_log_may_have_any_columns():
    arms = sb.each("exp(a + b*dose)", dose=[0, 10, 50, 100])
    problem = sb.Problem(arms, {"a": (-2, 3), "b": (-0.5, 0.5)}, family="poisson")
    log = pd.DataFrame({"arm": "0", "reward": [1, 3, 2, 0, 2, 4], "totals": 1})
    assert sb.report(problem, log).to_dict()["rounds_left"] == {}

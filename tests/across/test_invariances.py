"""What must hold whichever features are combined. Each case is drawn from its own seed."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import symbandit as sb

DOSES, UNUSED, DAYS = [1, 2, 3], 5, 6
FAMILIES = {
    "gaussian": ("{}", lambda rng, u: rng.normal(u)),
    "bernoulli": ("expit({})", lambda rng, u: rng.binomial(1, expit(u))),
    "poisson": ("exp({})", lambda rng, u: rng.poisson(np.exp(u))),
    "tweedie": ("exp({})", lambda rng, u: rng.gamma(rng.poisson(np.exp(u)) * 2 + 0.0, 0.5)),
}


class Case(NamedTuple):
    family: str
    features: str

    def problem(self, segments=(), has_unused_arm=False):
        """Without `segments`, or an unused retired arm, it is the problem to compare with."""
        has = self.features.split().__contains__
        segments = [*["north"] * has("segments"), "home", *segments]
        doses, retired = [*DOSES, *[UNUSED] * has_unused_arm], [3] * has("retired")
        options = {
            "family": self.family,
            "segments": {"site": segments},
            "retired": retired + [UNUSED] * has_unused_arm,
            "window": "2d" if has("window") else None,
            "constraints": ["b >= c"] if has("constraints") else None,
        }
        if has("rules"):
            options |= {"rules": sb.Rules(limit=0.45, max_step=1), "utility": "-Abs(mean - 0.35)"}
        params = {"a": sb.by("site", (-3, 1)), "b": (0, 1)} | (
            {"c": (0, 0.5)} if has("constraints") else {}
        )

        def stated(shape):
            index = f"a + b*{shape}" + " - c" * has("constraints")
            arms = sb.each(FAMILIES[self.family][0].format(index), dose=doses)
            return sb.Problem(arms, params, **options)

        if has("rivals"):
            return sb.Problem.either({"line": stated("dose"), "root": stated("sqrt(dose)")})
        return stated("dose")

    def log(self):
        each = 2 if "rules" in self.features else 8
        rng, rows = np.random.default_rng(CASES.index(self)), []
        for site in ["north", "home"]["segments" not in self.features :]:
            for day in pd.date_range("2026-03-02", periods=DAYS):
                for dose in rng.permutation(DOSES * each):
                    reward = FAMILIES[self.family][1](rng, -1.5 + 0.3 * dose)
                    rows.append((str(dose), site, day, reward))
        return pd.DataFrame(rows, columns=["arm", "segment", "time", "reward"])


CASES = [
    Case("bernoulli", "rules"),
    Case("bernoulli", "segments rules retired"),
    Case("gaussian", "rivals window"),
    Case("poisson", "segments window retired"),
    Case("tweedie", "constraints"),
]
cases = pytest.mark.parametrize("case", CASES, ids=" ".join)


def assert_alike(first, second):
    """Two sections agree, but for the luck of their draws."""
    ours, theirs = (x.comparison.table.iloc[: len(DOSES)] for x in (first, second))
    width = ours["high"] - ours["low"]
    assert (abs(ours["utility"] - theirs["utility"]) < 0.08 * width).all()
    assert (abs((theirs["high"] - theirs["low"]) / width - 1) < 0.25).all()
    assert np.allclose(ours["p_best"], theirs["p_best"], atol=0.08, equal_nan=True)
    assert (first.verdict.answer, first.verdict.arm) == (second.verdict.answer, second.verdict.arm)
    risks = [[*x.status.risks.values()][: len(DOSES)] for x in (first, second)]
    assert risks[0] == pytest.approx(risks[1], abs=0.02)
    assert first.status.recommended == second.status.recommended


@cases
def test_empty_segments_and_an_unused_retired_arm_change_no_answer(case):
    plain, wider = case.problem(), case.problem([f"empty{i}" for i in range(5)], True)
    reports = [sb.report(problem, case.log(), segment="home") for problem in (plain, wider)]
    assert_alike(*(report.sections["home"] for report in reports))
    checks = [report.status.check for report in reports]
    assert checks[0].p_value == pytest.approx(checks[1].p_value, abs=0.02)


@cases
def test_single_rows_agree_with_a_total_for_each_cell_and_day(case):
    problem, log = case.problem(), case.log()
    by_day = log.groupby(["time", "segment", "arm"], as_index=False)["reward"]
    totals = by_day.agg(count="size", sum="sum", sd="std")
    rows, summed = (sb.report(problem, data, segment="home") for data in (log, totals))
    assert rows.status.tally.counts == summed.status.tally.counts
    assert rows.status.tally.squares == pytest.approx(summed.status.tally.squares)
    assert_alike(rows.sections["home"], summed.sections["home"])


@cases
def test_the_default_policy_draws_each_arm_as_often_as_the_report_finds_it_best(case):
    problem, log = case.problem(), case.log()
    best = sb.report(problem, log, segment="home").table["p_best"].fillna(0)
    chances = []
    for seed in range(8):
        agent = sb.Agent(problem, "ts-robust", seed)
        agent.observe(log)
        chances.append([*agent.probabilities(segment="home").values()])
    assert np.mean(chances, 0) == pytest.approx(best.to_numpy(), abs=0.08)


def test_an_empty_segment_leaves_the_doses_in_order():
    """72 patients on the CRM curve."""
    skeleton = [0.06, 0.12, 0.2, 0.3, 0.4, 0.5]
    counts, toxic = [6, 9, 15, 24, 12, 6], [0, 1, 4, 6, 4, 4]
    log = pd.DataFrame({"arm": skeleton, "count": counts, "sum": toxic, "segment": "a"})
    shares = []
    for sites in (["a"], ["a", "b"]):
        problem = sb.Problem(
            sb.each("p^exp(t)", p=skeleton),
            {"t": sb.by("site", (-3, 3))},
            family="bernoulli",
            utility="-Abs(mean - 0.3)",
            segments={"site": sites},
        )
        means = sb.posterior(problem, log, robust=True)["posterior"]["mean"].values[..., :6]
        shares.append((np.diff(means) < 0).any(-1).mean())
    assert max(shares) < 0.2 and abs(shares[0] - shares[1]) < 0.04


def test_empty_segments_do_not_delay_a_verdict():
    def first_stop(sites):
        params = {"x": sb.by("site", (0, 1)), "y": sb.by("site", (0, 1))}
        segments = {"site": [f"s{i}" for i in range(sites)]}
        problem = sb.Problem({"A": "x", "B": "y"}, params, family="bernoulli", segments=segments)
        for visitors in range(6_000, 14_000, 200):
            agent = sb.Agent(problem, "ts")
            rates = {"A (s0)": 0.1, "B (s0)": 0.12}
            agent.observe(sb.Tally(dict.fromkeys(rates, visitors), rates))
            if agent.verdict(segment="s0").answer == "stop":
                return visitors

    assert first_stop(20) == first_stop(1) < 8_000


SHOP = """
family = "bernoulli"
utility = "price * mean"
[params]
a = { range = [-4, 1] }
b = { range = [0, 0.5] }
[each]
price = [6, 9, 12]
mean = "expit(a - b*price)"
"""


@pytest.fixture
def shop(tmp_path):
    """Purchases come early: on the last two days only the sales of the dearest price are in."""
    (tmp_path / "shop.toml").write_text(SHOP)
    rng, days = np.random.default_rng(0), pd.date_range("2026-03-02", periods=8)
    log = pd.DataFrame({"arm": np.resize([6, 9, 12], 4800), "time": days.repeat(600)})
    log["reward"] = rng.binomial(1, expit(-0.2 - 0.17 * log["arm"])).astype(float)
    log.loc[(log["time"] >= days[-2]) & ((log["reward"] == 0) | (log["arm"] != 12)), "reward"] = (
        None
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "shop.toml", tmp_path / "log.csv"


def test_every_door_gives_the_same_table(shop, cli):
    problem, log = sb.load(shop[0]), pd.read_csv(shop[1], parse_dates=["time"])
    report = sb.report(problem, shop[1])
    assert sum(report.status.tally.counts.values()) == 3600  # the last two days are held back
    doors = [json.loads(cli(name, *shop, "--json"))["arms"] for name in ("next", "fit", "report")]

    for table in doors:
        for column in ("p_best", "loss", "lift"):
            assert [row[column] for row in table.values()] == pytest.approx([*report.table[column]])

    users = pd.concat(log.assign(user=f"u{i}") for i in range(150))
    chosen = sb.next_arms(problem, users).value_counts(normalize=True)
    assert np.allclose(
        chosen.reindex(report.table.index).fillna(0), report.table["p_best"], atol=0.2
    )

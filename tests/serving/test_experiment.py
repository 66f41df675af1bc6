import json
import pickle
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import crowd
import numpy as np
import pandas as pd
import postgres
import pytest
import shop
import sqlalchemy as sa
import web_shop
from scipy import stats

import symbandit as sb
from symbandit.inference.logs import counted
from symbandit.serving import shares

NAMES = ["<script>alert(1)</script>", "'; DROP TABLE symbandit_rewards; --", "=1+1", "100%s :x ?"]


def day(number):
    return shop.START + pd.Timedelta(days=number)


def lines(**options):
    options.setdefault("segments", {"country": ["US", "DE"]})
    return sb.Problem(sb.each("a*x", x=options.pop("x", [1, 2, 3])), {"a": (0, 9)}, **options)


def test_workers_lose_nothing_and_count_nothing_twice(url, tmp_path):
    _, updates, repeats, faults = crowd.served(url, 3000, tmp_path)
    assert updates > 1 and repeats == 300 and not faults


def test_units_follow_the_shares_and_keep_their_arm(url):
    experiment = sb.Experiment.create(url, lines(segments=None, sigma=1), complete=True)
    with ThreadPoolExecutor(4) as pool:
        offers = [*pool.map(experiment.assign, range(60))]
    for unit, offer in enumerate(offers):
        experiment.record(str(unit), float(offer.arm))
    assert [offer.propensity for offer in offers] == pytest.approx([1 / 3] * 60)
    found = experiment.update("ts", min_share={1: 0.2}, floor=0.3)
    assert found == pytest.approx({"1": 0.2, "2": 0.1, "3": 0.7})
    again = pickle.loads(pickle.dumps(experiment))
    assert [*map(again.assign, range(60))] == offers
    new = pd.DataFrame(map(again.assign, range(60, 660)))
    assert new["propensity"].tolist() == pytest.approx(new["arm"].map(found).tolist())
    counts = new["arm"].value_counts().sort_index()
    assert stats.chisquare(counts, 600 * np.array([*found.values()])).pvalue > 1e-6
    assert experiment.shares().groupby("publication")["share"].sum().tolist() == pytest.approx(
        [1, 1]
    )
    assert max(experiment.update("ucb").values()) > 0.5


def test_experiments_hash_apart_unless_they_share_a_seed(tmp_path):
    def arms(name, seed):
        found = sb.Experiment.create(
            f"sqlite:///{tmp_path}/{name}", shop.problem(window="1d"), seed=seed
        )
        return [found.assign(unit).arm for unit in range(40)]

    assert arms("a", None) != arms("b", None) and arms("c", 1) == arms("d", 1)


def test_a_window_goes_by_the_clock(url):
    experiment = sb.Experiment.create(url, shop.problem(window="7d"))
    for unit, start, sales in (
        ("none", 0, []),
        ("twice", 0, [1, 7]),
        ("late", 0, [7.1]),
        ("young", 5, [6]),
        ("open", 5, []),
    ):
        experiment.assign(unit, time=day(start))
        for sale in sales:
            assert experiment.record(unit, True, time=day(sale))
    rewards = experiment.log(day(9)).set_index("id")["reward"].fillna(-1).to_dict()
    assert rewards == {"none": 0, "twice": 1, "late": 0, "young": 1, "open": -1}
    for now, expected in ((day(4), [0, 0, 3]), (day(9), [3, 1, 2]), (None, [5, 2, 0])):
        totals = experiment.totals(now)
        pending = totals["count"][totals["sum"].isna()].sum()
        assert [totals["count"].sum() - pending, totals["sum"].sum(), pending] == expected


@pytest.mark.parametrize("window", [None, "2d"])
def test_totals_in_sql_equal_those_of_the_events(url, window):
    problem, rng, level = (
        lines(window=window, period="12h"),
        np.random.default_rng(0),
        0 if window else 1e9,
    )
    experiment, rows = sb.Experiment.create(url, problem, complete=True), []
    for unit, start in enumerate(np.sort(rng.uniform(0, 5, 150)).round(3)):
        offer = experiment.assign(unit, segment=["us", "DE"][unit % 2], time=day(start))
        parts = rng.normal(size=unit % 3) + level / max(unit % 3, 1)
        for part in parts:
            experiment.record(unit, part, time=day(start))
        reward = parts.sum() if len(parts) or window else np.nan
        rows.append(
            (f"{offer.arm} ({offer.segment})", start, np.nan if window and start > 3 else reward)
        )
    expected = pd.DataFrame(rows, columns=["arm", "start", "reward"]).groupby("arm")["reward"]
    tally = problem.statistics(totals := experiment.totals(day(5))).tally
    assert (
        tally.counts == expected.count().to_dict() and tally.t + sum(tally.pending.values()) == 150
    )
    assert tally.means == pytest.approx(expected.mean().to_dict(), abs=1e-5)
    assert tally.squares == pytest.approx(
        (expected.var(ddof=0) * expected.count()).to_dict(), rel=1e-4
    )
    assert totals["time"].dt.floor("12h").nunique() == 10
    both = [counted(problem, x).rows.tally for x in (totals, experiment.log(day(5)))]
    assert both[0].counts == both[1].counts


def test_a_revision_reaches_a_running_worker(url):
    experiment, worker = (
        sb.Experiment.create(url, lines(sigma=1), complete=True),
        sb.Experiment(url),
    )
    old = [worker.assign(unit, segment="US") for unit in range(30)]
    changed = lines(
        x=[0.5, 1, 2, 3], retired=[2], segments={"country": ["FR", "US", "DE"]}, sigma=1
    )
    experiment.revise(changed)
    assert worker.problem == changed and [worker.assign(u, segment="DE") for u in range(30)] == old
    new = {worker.assign(f"{u}{s}", segment=s).arm for u in range(40) for s in ("FR", "US")}
    assert new == {"0.5", "1", "3"}
    found = experiment.update("ts")
    assert found["2 (FR)"] == 0 and sum(found.values()) == pytest.approx(3)
    with pytest.raises(sb.InputError, match="list it as retired"):
        experiment.revise(lines(sigma=1))
    assert experiment.problem == changed


def test_a_new_segment_needs_no_restart(url):
    worker = sb.Experiment.create(url, lines(sigma=1), complete=True)
    sb.Experiment(url).revise(lines(segments={"country": ["US", "DE", "FR"]}, sigma=1))
    assert worker.assign(1, segment="FR").segment == "FR"


def test_mistakes_write_nothing(url):
    with pytest.raises(sb.DatabaseError, match=r"no database at|holds no experiment"):
        sb.Experiment(url)
    for problem, cause in ((shop.problem(), "complete=True"), (sb.load("crm"), "needs cohorts")):
        with pytest.raises(sb.InputError, match=cause):
            sb.Experiment.create(url, problem)
    experiment = sb.Experiment.create(url, shop.problem(), complete=True)
    experiment.assign("a")
    assert experiment.record("a", 1, id=5) and not experiment.record("a", 1.0, id="5")
    before = experiment.log()
    for call, cause in (
        (lambda: experiment.record("b", 1), 'unit "b" has no arm'),
        (lambda: experiment.record("a", 0, id=5), "has been recorded with"),
        (lambda: experiment.record("a", 9.99), "is 0 or 1"),
        (lambda: experiment.record("a", "1"), "must be a number"),
        (lambda: experiment.record("a", np.nan), "finite number"),
        (lambda: experiment.record("a", 10**400), "finite number"),
        (lambda: experiment.assign(None), "must be text"),
        (lambda: experiment.assign("x" * 501), "Give 1 to 500"),
        (lambda: experiment.assign("a\0"), "not valid text"),
        (lambda: experiment.assign("c", segment="US"), "has no segments"),
        (lambda: experiment.assign("c", time=3), "Give a date"),
        (lambda: sb.Experiment.create(url, lines(), complete=True), "already holds an experiment"),
    ):
        with pytest.raises(sb.InputError, match=cause):
            call()
    assert experiment.log().equals(before)
    experiment._database.rows(sa.text("UPDATE symbandit_experiment SET version = 2 RETURNING 1"))
    with pytest.raises(sb.DatabaseError, match="Upgrade symbandit"):
        sb.Experiment(url)


def test_a_failure_halfway_leaves_nothing_behind(url, monkeypatch):
    def twice(*arguments, rows=shares.as_rows):
        return rows(*arguments) * 2

    with monkeypatch.context() as patch, pytest.raises(sb.DatabaseError):
        patch.setattr(shares, "as_rows", twice)
        sb.Experiment.create(url, lines(), complete=True)
    experiment = sb.Experiment.create(url, lines(), complete=True)
    with monkeypatch.context() as patch, pytest.raises(sb.DatabaseError):
        patch.setattr(shares, "as_rows", twice)
        experiment.revise(lines(retired=[1]))
    assert experiment.problem == lines() and experiment.assign(1, segment="US").propensity < 0.34


def test_a_server_that_is_down_and_comes_back(server, cli):
    url = server.database()
    experiment = sb.Experiment.create(url, shop.problem(window="1d"))
    idle, offer = sb.Experiment(url), experiment.assign("a")
    idle.assign("a")
    server.stop()
    try:
        with pytest.raises(sb.DatabaseError, match="server is running") as error:
            experiment.record("a", 1)
        printed = f"{error.value} {experiment} {cli('update', url, status=2)}"
    finally:
        server.start()
    assert idle.assign("a") == offer and experiment.log()["reward"].isna().all()
    printed += cli("start", url, "logistic", status=2) + cli("models", "a", url, status=2)
    printed += cli("update", url.replace("@", "x@"), status=2)
    printed += cli("update", url.replace("shop:", "shop:a@"), status=2)
    printed += cli(
        "update",
        url.replace(f":{postgres.PASSWORD}", "") + f"?password={postgres.PASSWORD}",
        "--policy",
        "uniform",
    )
    with pytest.raises(sb.InputError) as error:
        sb.read_log(url)
    assert postgres.PASSWORD not in printed + str(error.value) + str(experiment.log().attrs)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (path := tmp_path / "log.csv").write_text("arm,reward\n" * 50)
    for call in (sb.Experiment, lambda url: sb.Experiment.create(url, lines(), complete=True)):
        with pytest.raises(sb.DatabaseError, match="not a database"):
            call(f"sqlite:///{path}")
    assert path.read_text() == "arm,reward\n" * 50
    for url in ("prices.db", "sqlite://", "mysql://host/db"):
        with pytest.raises(sb.InputError, match="sqlite:///"):
            sb.Experiment(url)


def test_names_stay_text(url):
    problem = sb.Problem(dict.fromkeys(NAMES, "a"), {"a": (0, 1)}, 1, segments={"group": NAMES})
    experiment = sb.Experiment.create(url, problem, complete=True)
    for name in NAMES:
        assert experiment.assign(name, segment=name).arm in NAMES
        experiment.record(name, 2, id=name)
    log = experiment.log()
    assert log["id"].tolist() == log["segment"].tolist() == NAMES and (log["reward"] == 2).all()


def test_replay_recovers_what_even_shares_would_earn(tmp_path):
    problem, rates = shop.problem(shop.PRICES[:3], window="1h"), np.array([0.45, 0.4, 0.1])
    experiment = sb.Experiment.create(f"sqlite:///{tmp_path}/a.db", problem)
    shop.serve(experiment, 8, rates, policy="ts", floor=0.3)
    row = sb.replay(problem, experiment.log(), "uniform").loc["uniform"]
    assert abs(row["value"] - (rates * shop.PRICES[:3]).mean()) < 5 * row["se"] < 1


def test_a_database_of_version_1_opens(tmp_path):
    script = Path(__file__).parents[1] / "formats/experiment-1.sql"
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript(script.read_text())
    experiment = sb.Experiment(f"sqlite:///{tmp_path}/a.db")
    assert experiment.problem == lines(window="2d", retired=[3], sigma=1)
    log = experiment.log().set_index("id")
    assert log["reward"].to_dict() == {"ann": 3.5, "bo": 0} and not experiment.record(
        "ann", 1.5, id="a"
    )
    assert (
        "".join(experiment.assign(unit, segment="DE").arm for unit in range(12)) == "122111221121"
    )


def test_the_web_shop(tmp_path, cli):
    url = f"sqlite:///{tmp_path}/shop.db"
    assert "14.3%" in cli("start", web_shop.MODEL, url)
    application, headers = web_shop.shop(url), {}

    def visit(method, query="tested"):
        request = {
            "PATH_INFO": "/",
            "REQUEST_METHOD": method,
            "QUERY_STRING": query,
            "HTTP_COOKIE": headers.get("Set-Cookie", ""),
        }
        return b"".join(application(request, lambda _, new: headers.update(new))).decode()

    price = re.search(r"\$(\S+)", visit("GET"))[1]
    assert visit("POST", "") and sb.Experiment(url).log()["reward"].isna().all()  # in an outage
    assert price in visit("GET") and visit("POST") == visit("POST")
    assert sb.Experiment(url).log()[["arm", "reward"]].values.tolist() == [[price, 1]]
    assert len(json.loads(cli("update", url, "--policy", "uniform", "--json"))["shares"]) == 7


def test_a_revision_keeps_a_share_of_0(tmp_path):
    problem, name = sb.Problem({"a": "x", "b": "x + 1"}, {"x": (0, 1)}, 1), "b"
    experiment = sb.Experiment.create(f"sqlite:///{tmp_path}/a.db", problem, complete=True)
    assert experiment.update("ts-theta", floor=0) == {"a": 0, "b": 1}
    experiment.revise(experiment.problem)
    assert experiment.shares().query("publication == 2")["arm"].tolist() == [name]


@pytest.mark.parametrize(
    "text", ["postgresql://shop:SECRET" + "x" * 50 + "@/db", "dbname=shop password=SECRET"]
)
def test_a_password_in_the_wrong_place_is_not_shown(text):
    with pytest.raises(sb.InputError) as error:
        sb.Agent(text)
    assert "SECRET" not in str(error.value)

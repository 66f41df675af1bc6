"""Clocks that differ, and databases as they are really set up."""

import datetime
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psycopg
import pytest

import symbandit as sb
from symbandit.reporting.section import traffic
from symbandit.serving import database, refit

HOUR, DAY = datetime.timedelta(hours=1), datetime.timedelta(days=1)


def started(url, **options):
    problem = sb.Problem(sb.each("a*x", x=[1, 2]), {"a": (0, 9)}, 1, **options)
    return sb.Experiment.create(url, problem, complete=True)


def now():
    return datetime.datetime.now(datetime.UTC)


@pytest.mark.parametrize("window", [None, "2h"])
def test_a_record_from_before_its_assignment_does_not_count(url, window):
    experiment, then = started(url, window=window), now() - DAY
    experiment.assign("a", time=then)
    experiment.record("a", 9, time=then - 9 * DAY)
    experiment.record("a", 2, time=then - datetime.timedelta(seconds=2))  # another server's clock
    assert experiment.log()["reward"].tolist() == experiment.totals()["sum"].tolist() == [2]


def test_a_bare_date_counts_on_the_day_of_the_assignment(url):
    experiment = started(url, window="7d")
    experiment.assign("a", time="2025-03-04T10:00:00Z")
    experiment.record("a", 9, time="2025-03-04"), experiment.record("a", 1, time="2025-03-02")
    assert experiment.log()["reward"].tolist() == [9]


@pytest.fixture(params=["JST-9", "EST5"])
def local_zone(request, monkeypatch):
    monkeypatch.setenv("TZ", request.param)
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_a_time_without_a_zone_is_the_present_or_is_refused(tmp_path, local_zone):
    experiment, local = started(f"sqlite:///{tmp_path}/a.db", window="2h"), datetime.datetime.now()
    experiment.assign("a")
    spellings = local, local.isoformat(), pd.Timestamp.now(), now().replace(tzinfo=None), now()
    for when in (*spellings, time.time(), int(1000 * time.time())):
        experiment.record("a", 1, time=when)
    assert experiment.log(now() + 3 * HOUR)["reward"].tolist() == [7]
    with pytest.raises(sb.InputError, match="has no zone"):
        experiment.record("a", 1, time=local - HOUR)
    with pytest.raises(sb.InputError, match=r"^time: "):
        experiment.record("a", 1, time=10**17)


@pytest.mark.parametrize(("age", "stray"), [(0, 30), (0, -30), (40, 30)])
def test_one_wrong_clock_leaves_the_traffic_as_it_is(tmp_path, age, stray):
    experiment, end = started(f"sqlite:///{tmp_path}/a.db", window="2h"), now() - age * DAY
    for unit in range(400):
        experiment.assign(unit, time=end - unit * DAY / 200)
    experiment.assign("stray", time=end + stray * DAY)
    for data in (experiment.totals(), experiment.log()):
        assert traffic(experiment.problem.statistics(data)) == pytest.approx(200, rel=0.02)


def crowded(experiment):
    """Eight threads that all assign and record the same units."""

    def visit(_):
        for unit in range(50):
            experiment.assign(unit)
            experiment.record(unit, 3 * 1.1, id=unit)

    with ThreadPoolExecutor(8) as pool:
        [*pool.map(visit, range(8))]
    assert experiment.log()["reward"].tolist() == [3 * 1.1] * 50
    assert sum(experiment.update("uniform").values()) == pytest.approx(1)


def test_behind_a_pooler(pooled_url):
    crowded(started(pooled_url))
    with psycopg.connect(pooled_url) as other:
        assert other.execute("SHOW lock_timeout").fetchone() == ("0",)


@pytest.mark.parametrize(
    "setting", ["default_transaction_isolation = 'repeatable read'", "extra_float_digits = 0"]
)
def test_under_other_defaults(server, setting):
    url = server.database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {setting}")
    crowded(started(url))


def test_a_locked_table_is_not_waited_for_without_end(server, monkeypatch):
    experiment = started(url := server.database())
    monkeypatch.setattr(database, "_CONNECT", 0.2)
    with psycopg.connect(url) as other:
        other.execute("LOCK symbandit_assignments")
        with pytest.raises(sb.DatabaseError, match="held a lock"):
            experiment.assign("a")
    assert experiment.assign("a").propensity == 0.5


def test_an_update_outlives_its_idle_connection(server, monkeypatch):
    experiment, refitted = started(url := server.database()), refit.refitted

    def slowly(*arguments):
        with psycopg.connect(url) as other:
            other.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        return refitted(*arguments)

    monkeypatch.setattr(refit, "refitted", slowly)
    experiment.update("uniform")
    assert experiment.shares()["publication"].max() == 1


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_other_encodings(server, encoding):
    experiment = started(server.database(f"TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'"))
    experiment.assign("Zoë")
    if encoding == "LATIN1":
        with pytest.raises(sb.InputError, match="ENCODING 'UTF8'"):
            experiment.assign("東京")
    else:
        assert experiment.assign("東京") == experiment.assign("東京")
    assert experiment.log()["id"].iloc[0] == "Zoë"


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(sb.DatabaseError, match=r"SQLite 3\.31\.1.*needs 3\.35"):
        started(f"sqlite:///{tmp_path}/a.db")
    assert not [*tmp_path.iterdir()]

"""Times, ids and the order of rows in a log."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shop

import symbandit as sb
from symbandit.data import dates


def read(tmp_path, times, header="when", **roles):
    rows = "".join(f'A,1,"{time}"\n' for time in times)
    (tmp_path / "log.csv").write_text(f"arm,reward,{header}\n{rows}")
    return sb.read_log(tmp_path / "log.csv", **roles)


@pytest.mark.parametrize(
    "times",
    [
        ("2025-03-04", "2025-03-14"),
        ("2025/3/4", "2025/3/14"),
        ("20250304", "20250314"),
        ("04.03.2025", "14.03.2025"),
        ("4/3/25", "14/3/25"),
        ("3/4/2025", "3/14/2025"),
        ("3/4/2025 12:00 AM", "3/14/2025 0:00"),
        ("4 March 2025", "Fri, 14 Mar 2025"),
        ("Mar 4, 2025", "March 14th, 2025"),
        ("4-Mar-25", "14-Mar-25"),
        ("0:00 4/3/2025", "0:00 14/3/2025"),
        ("2025-03-04 00:00:00,000", "2025-03-14 00:00:00,000"),
        ("March 4, 2025 at 12 AM", "March 14, 2025 at 12:00 a.m."),
        ("20250304T000000Z", "20250314T000000Z"),
        ("2025-03-04 00", "2025-03-14T00Z"),
        ("4th of March 2025", "14th of March 2025"),
        ("Tue Mar 04 01:00:00 +0100 2025", "Fri Mar 14 00:00:00 +0000 2025"),
        ("Di, 04.03.2025", "Fr, 14.03.2025"),
        ("2025030400", "2025031400"),
        ("1741046400000", "1741910400000"),
        ("2025-03-04T01:00:00+01:00", "2025-03-14T00:00:00Z"),
        ("2025-03-04 02:00 GMT+2", "2025-03-14 00:00 UTC"),
        ("45720", "45730.0"),
        ("1741046400", "1741910400"),
    ],
)
def test_dates_as_people_write_them(times, tmp_path):
    found = read(tmp_path, times, time="when")["time"]
    assert found.tolist() == [pd.Timestamp(2025, 3, 4), pd.Timestamp(2025, 3, 14)]
    assert read(tmp_path, times, "Created At")["time"].tolist() == found.tolist()


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (("3/4/2025", "3/5/2025"), "day or the month first"),
        (("13/4/2025", "4/14/2025"), "not in the format of the other dates"),
        (("25/03/04", "25/03/14", "25/03/15"), "year first or last"),
        (("25-03-04", "25-03-05"), "year first or last"),
        (("Mar 4, 2025", "14-Mar-25"), "not in the format of the other dates"),
        (("Mar 3 - 9, 2025", "Mar 10 - 16, 2025"), "cannot be read"),
        (("2025-03-04 10:00-11:00", "2025-03-04 11:00-12:00"), "span of hours"),
        (("2025-03-04 10:00-11", "2025-03-04 11:00-12"), "span of hours"),
        (("2025-03-04 10:00 EST", "2025-03-04 11:00 EST"), "cannot be read"),
        (("2025-02-28", "2025-02-30"), "row 3.*cannot be read"),
    ],
)
@pytest.mark.parametrize("roles", [{}, {"time": "date"}], ids=["unnamed", "named"])
def test_doubtful_dates_are_refused(times, cause, roles, tmp_path):
    with pytest.raises(sb.InputError, match=cause):
        read(tmp_path, times, "date", **roles)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (("1234.5678", "5345.6789"), "Write dates as"),
        (("2025-03-04", ""), "row 3: the time is blank"),
        (("10:15", "10:30"), "no whole date"),
        (("Mon", "Tue"), "no whole date"),
    ],
)
def test_what_is_no_date_is_refused_if_named_and_else_noted(times, cause, tmp_path):
    with pytest.raises(sb.InputError, match=cause):
        read(tmp_path, times, time="when")
    unnamed = read(tmp_path, times, "date")
    assert "time" not in unnamed and "not taken for the time" in unnamed.attrs["notes"][0]


SHUFFLED = "2025-03-14", "2025-03-04", "2025-03-09"


@pytest.mark.parametrize(
    ("header", "times", "is_time"),
    [
        ("Day", SHUFFLED, True),
        ("created_at", SHUFFLED, True),
        ("shown", sorted(SHUFFLED), True),
        ("shown", SHUFFLED, False),
        ("exported", ["2025-03-14"] * 3, False),
        ("Day", (45730, 45720, 45725), True),
        ("version", ("4.13.20", "4.13.21", "4.14.22"), False),
        ("income", (45720, 45725, 45730), False),
        ("order", (20250304, 20250305, 20250306), False),
        ("date", ("1950-03-04", "1971-01-01", "1999-12-31"), False),
    ],
)
def test_which_column_is_the_time(header, times, is_time, tmp_path):
    assert ("time" in read(tmp_path, times, header)) == is_time


@pytest.mark.parametrize(
    "cells",
    [
        ("checkout 2025-03-01", "checkout 2025-03-02"),
        ("1.2.10", "1.2.11"),
        ("2025.1.0", "2025.1.3"),
        ("logs/2025-03-04.csv", "logs/2025-03-05.csv"),
        ("12-34-56", "12-34-57"),
    ],
)
def test_what_only_resembles_a_date_leaves_totals_alone(cells):
    assert "time" not in sb.read_log(pd.DataFrame({"arm": "A", "count": 9, "sum": 1, "x": cells}))


def test_one_date_for_each_arm_is_no_time_and_a_doubtful_column_yields_to_a_clear_one():
    log = pd.DataFrame({"arm": [*"ABC"], "count": 9, "sum": 1, "last_sale": SHUFFLED})
    assert "time" not in sb.read_log(log)
    assert "time" in sb.read_log(log.assign(date="01/03/2025", timestamp=SHUFFLED))


def test_a_choice_between_columns_of_dates_is_told():
    log = pd.DataFrame({"arm": "A", "reward": 1, "paid": sorted(SHUFFLED), "day": SHUFFLED})
    assert sb.read_log(log).attrs["notes"][0].startswith('The column "day" was taken')


@pytest.mark.parametrize("header", ["day", "Tag"])
def test_a_promotion_is_seen_in_totals_that_are_sorted_in_any_way(header):
    """In this made-up log 8 is best, and 10 had most of its traffic during a promotion."""
    log = pd.read_csv(Path(__file__).with_name("sorted_by_arm.csv")).rename(columns={"day": header})
    problem = shop.problem(sorted(set(log["arm"])))
    for rows in (log, log.sample(frac=1, random_state=0)):
        assert sb.report(problem, rows).to_dict()["choice"] == "8"


@pytest.mark.parametrize(
    ("text", "seconds"), [("7d", 604_800), ("1.5 hours", 5400), ("30min", 1800), ("2W", 1_209_600)]
)
def test_durations(text, seconds):
    assert dates.duration("window", text) == seconds
    assert dates.duration("window", dates.in_words(seconds)) == seconds


@pytest.mark.parametrize("given", [7, "7", "1m", "0d", "a week"])
def test_a_duration_needs_a_clear_unit(given):
    with pytest.raises(sb.InputError, match='window must be a length of time, such as "7d"'):
        shop.problem(window=given)


def test_birth_dates_change_nothing(tmp_path):
    log, problem = shop.visits(5), shop.problem(window="7d")
    born = pd.Timestamp("1950") + pd.to_timedelta(np.random.default_rng(0).permutation(10_000), "D")
    with_them, without = (
        shop.agent_on(problem, own, tmp_path)
        for own in (log.assign(date=born), log.drop(columns="date"))
    )
    assert with_them.tally == without.tally and with_them.tally.t == 10_000
    assert with_them.choose(50) == without.choose(50)


def test_a_log_sent_three_times_counts_once(tmp_path):
    log, problem = shop.as_known(shop.visits(10)).reset_index(names="visit"), shop.problem()
    once = shop.agent_on(problem, log, tmp_path, id="visit")
    in_one_file = shop.agent_on(problem, pd.concat([log] * 3), tmp_path, id="visit")
    again = shop.agent_on(problem, log, tmp_path, id="visit")
    again.observe(log, id="visit")
    again.save(tmp_path / "agent.json")
    again = sb.Agent.load(tmp_path / "agent.json")
    again.observe(tmp_path / "log.csv", id="visit")
    assert once.tally == in_one_file.tally == again.tally
    assert once.choose(50) == in_one_file.choose(50) == again.choose(50)


def test_rows_that_share_an_id_must_agree(three_arm):
    log = pd.DataFrame({"arm": "arm1", "reward": [np.nan, 2, 3], "key": 7})
    assert sb.read_log(log[:2], id="key")["reward"].tolist() == [2]
    with pytest.raises(sb.InputError, match=r'rows 1 and 2 have the id "7", but differ.*reward'):
        sb.read_log(log, id="key")
    agent = sb.Agent(three_arm, "ts")
    agent.observe("arm1", None, id=7)
    assert agent.tally.pending == {"arm1": 1}
    agent.observe("arm1", 2, id="7")
    with pytest.raises(sb.InputError, match="observed with another reward"):
        agent.observe(["arm2", "arm1"], [1, 3], id=[8, 7])
    assert (agent.tally.t, agent.tally.pending) == (1, {})


@pytest.mark.parametrize("keys", [["arm"], ["reward"], ["arm", "reward"]])
def test_a_sorted_log_has_no_order(keys):
    log, problem = shop.visits(4).drop(columns="date"), shop.problem()
    found = sb.check(problem, log.sort_values(keys))
    assert found.notes == () and found.deviance == pytest.approx(sb.check(problem, log).deviance)

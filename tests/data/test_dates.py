"""Times, ids and the order of rows in a log."""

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
        ("Mar 4, 2025", "14-Mar-25"),
        ("2025-03-04T01:00:00+01:00", "2025-03-14T00:00:00Z"),
        ("2025-03-04 02:00 GMT+2", "2025-03-14 00:00 UTC"),
        ("45720", "45730.0"),
        ("1741046400", "1741910400"),
    ],
)
def test_dates_as_people_write_them(times, tmp_path):
    found = read(tmp_path, times, time="when")["time"]
    assert found.tolist() == [pd.Timestamp(2025, 3, 4), pd.Timestamp(2025, 3, 14)]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (("3/4/2025", "3/5/2025"), "day or the month first"),
        (("13/4/2025", "4/14/2025"), "month first, and other dates the day"),
        (("25/03/04", "25/03/14", "25/03/15"), "year first or last"),
        (("25-03-04", "25-03-05"), "year first or last"),
        (("1234.5678", "5345.6789"), "Write dates as"),
        (("2025-03-04", ""), "row 3: the time is blank"),
        (("10:15", "10:30"), "no whole date"),
        (("Mon", "Tue"), "no whole date"),
        (("2025-02-28", "2025-02-30"), "row 3.*cannot be read"),
    ],
)
def test_a_doubtful_date_is_refused_if_named_and_else_noted(times, cause, tmp_path):
    with pytest.raises(sb.InputError, match=cause):
        read(tmp_path, times, time="when")
    unnamed = read(tmp_path, times, "date")
    assert "time" not in unnamed and "not taken for the time" in unnamed.attrs["notes"][0]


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

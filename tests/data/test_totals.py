"""Running totals, published tables, and workbooks that hold less than they seem to."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import shop
import xlsxwriter

import symbandit as sb

DATES = pd.date_range("2026-03-02", periods=14)


def daily(counts, sums):
    days = pd.DataFrame({"date": DATES[: len(counts)], "count": counts, "sum": sums})
    return pd.concat([days.assign(arm=arm) for arm in shop.PRICES[:2]], ignore_index=True)


def test_running_totals_are_refused_until_they_are_declared(cli, tmp_path):
    problem, log = shop.problem(), daily(1000 * np.arange(1, 15), 50 * np.arange(1, 15))
    log.sample(frac=1, random_state=0).to_csv(path := tmp_path / "log.csv", index=False)
    with pytest.raises(sb.InputError, match="cumulative=True"):
        sb.check(problem, path)
    for cumulative, count in ((True, 14_000), (False, 105_000)):
        tally = problem.statistics(sb.read_log(path, cumulative=cumulative)).tally
        assert (tally.t, *set(tally.means.values())) == (2 * count, 0.05)
    log.assign(arm=np.repeat(["arm1", "arm2"], 14)).to_csv(path, index=False)
    assert "--cumulative" in cli("report", "three-arm", path, status=2)
    assert " 14,000 " in cli("report", "three-arm", path, "--cumulative")


UNTIDY = {
    "a missing row": lambda log: log.drop(20),
    "an arm that ends": lambda log: log.drop([11, 12]).iloc[::-1],
    "stamps that differ": lambda log: log.assign(
        date=log["date"] + log.index // 14 * pd.Timedelta("1s")
    ),
    "a quiet day": lambda log: pd.concat(
        [log, log.iloc[[13, 27]].assign(date=DATES[-1] + DATES.freq)]
    ),
    "no dates": lambda log: log.drop(columns="date"),
    "a footer": lambda log: pd.concat(
        [log, pd.DataFrame([{"arm": "Total", "count": 28_000, "sum": 1400}])]
    ),
    "two spellings": lambda log: log.assign(
        arm=[f"{x}{'0' * (i == 6)}" for i, x in enumerate(log["arm"])]
    ),
}


@pytest.mark.parametrize("change", UNTIDY)
def test_untidy_running_totals(change, tmp_path):
    log = UNTIDY[change](daily(1000 * np.arange(1, 15), 50 * np.arange(1, 15)))
    log.to_csv(path := tmp_path / "log.csv", index=False)
    with pytest.raises(sb.InputError, match="running totals"):
        sb.read_log(path)
    twice = sb.read_log(sb.read_log(path, cumulative=True), cumulative=True)
    assert shop.problem().statistics(twice).tally.t == 28_000


def test_a_late_sale_changes_only_a_running_sum():
    log = sb.read_log(daily([9, 9, 20], [1, 3, 4]), cumulative=True)
    assert log[["count", "sum"]].values.tolist() == [[9, 3], [11, 1]] * 2


@pytest.mark.parametrize(
    ("counts", "sums"),
    [
        ([1000] * 14, range(50, 64)),
        (range(1000, 6000, 1000), range(50, 300, 50)),
        (range(1000, 1140, 10), [50, 60] * 7),
    ],
    ids=["equal days", "short ramp", "sums that fall"],
)
def test_other_totals_pass(counts, sums):
    assert sb.read_log(daily([*counts], [*sums]))["count"].sum() == 2 * sum(counts)


def test_an_experiments_own_totals_pass_as_its_traffic_grows(tmp_path):
    problem = sb.Problem({"only": "a"}, {"a": (0, 2)}, 1)
    experiment = sb.Experiment.create(f"sqlite:///{tmp_path}/a.db", problem, complete=True)
    for unit, day in enumerate(np.repeat(DATES[:7], np.arange(1, 8))):
        experiment.assign(unit, time=day), experiment.record(unit, 1, time=day)
    assert problem.statistics(experiment.totals()).tally.t == 28


def test_running_standard_deviations_give_those_of_the_days():
    rewards = np.random.default_rng(0).normal(np.arange(6)[:, None], 2, (6, 30))
    so_far = [rewards[: i + 1] for i in range(6)]
    rows = [("A", DATES[i], x.size, x.mean(), x.std(ddof=1)) for i, x in enumerate(so_far)]
    log = sb.read_log(
        pd.DataFrame(rows, columns=["arm", "date", "n", "mean", "sd"]), cumulative=True
    )
    assert log["sum"].tolist() == pytest.approx(rewards.sum(1))
    assert log["sd"].tolist() == pytest.approx(rewards.std(1, ddof=1))


def test_what_cannot_be_running_totals_is_refused():
    with pytest.raises(sb.InputError, match="row 1: the count falls"):
        sb.read_log(daily([9, 8], [1, 1]), cumulative=True)
    with pytest.raises(sb.InputError, match="two running totals of one time"):
        sb.read_log(daily([9, 9], [1, 1]).assign(date=DATES[0]), cumulative=True)


def test_a_count_that_may_have_a_thousands_mark_is_refused(tmp_path):
    (path := tmp_path / "log.csv").write_text("arm,count,sum\n6,21.000,1.000\n")
    with pytest.raises(sb.InputError, match=r'"21.000" could have decimals or a thousands mark'):
        sb.read_log(path)
    path.write_text("arm,count,sum\n6,21.000,0.500\n")
    assert sb.read_log(path)["count"].tolist() == [21]


@pytest.mark.parametrize(
    ("header", "error", "roles"),
    [
        ("N,Mean,SD", 2, {}),
        ("count,mean,se", 0.4, {}),
        ("size,y,sem", 0.4, {"count": "size", "mean": "y", "se": "sem"}),
    ],
)
def test_a_published_table(header, error, roles, three_arm, tmp_path):
    (path := tmp_path / "t.csv").write_text(f"Table 2\n\narm,{header}\narm1,25,3.5,{error}\n")
    tally = three_arm.statistics(sb.read_log(path, **roles)).tally
    assert (tally.t, tally.means, tally.squares) == (25, {"arm1": 3.5}, {"arm1": 24 * 2**2})


def test_se_beside_sums_is_no_standard_error():
    assert "sd" not in sb.read_log(daily([9], [1]).assign(se="google"))


def test_rounded_rates_give_whole_sums():
    table = pd.DataFrame({"arm": shop.PRICES[:2], "n": [30, 7], "mean": ["33%", "0.429"]})
    assert shop.problem().statistics(table).sums.tolist() == [10, 3]
    with pytest.raises(sb.InputError, match=r"the sum is 3\.5"):
        shop.problem().statistics(table.assign(mean=0.5))


def workbook(path, **formula):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["arm", "A", "A"])
        sheet.write_column("B1", ["reward", 0])
        sheet.write_formula("B3", "=1+1", **formula)
    return path


def test_a_formula_that_was_never_calculated_is_no_zero(tmp_path):
    with pytest.raises(sb.InputError, match=r"row 3.*never calculated"):
        sb.read_log(workbook(tmp_path / "a.xlsx"))
    assert sb.read_log(workbook(tmp_path / "a.xlsx", value=2))["reward"].tolist() == [0, 2]


def test_a_strict_workbook_is_no_empty_log(tmp_path):
    usual, strict = b"http://schemas.openxmlformats.org/", b"http://purl.oclc.org/ooxml/"
    with (
        zipfile.ZipFile(workbook(tmp_path / "a.xlsx")) as old,
        zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as new,
    ):
        for name in old.namelist():
            data = old.read(name)
            for part in (b"spreadsheetml/", b"officeDocument/"):
                data = data.replace(usual + part + b"2006/", strict + part)
            new.writestr(name, data)
    with pytest.raises(sb.InputError, match="Strict Open XML"):
        sb.read_log(tmp_path / "strict.xlsx")

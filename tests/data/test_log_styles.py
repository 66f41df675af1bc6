"""Logs as programs and people write them, each against the value that the writer meant."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import symbandit as sb
from symbandit.data import files
from symbandit.data.cells import Cells
from symbandit.data.records import read_statistics
from symbandit.data.tables import read_means
from symbandit.problem.families.gaussian import Gaussian

MIXED = "arm,resp,count,sum\nA,0.5,3,7\n"


@pytest.fixture
def read(tmp_path):
    """The (arm, count, sum) of each row of a text, by way of a second reading as in a command."""

    def read(text, arms="AB", **columns):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        log = sb.read_log(tmp_path / "log.csv", **columns)
        pd.testing.assert_frame_equal(sb.read_log(log), log)
        return rows(log, arms)

    return read


def rows(data, arms="AB"):
    found = read_statistics(data, Cells(tuple(arms)), Gaussian())
    sums = [None if np.isnan(x) else x for x in found.sums]
    return [(arms[k], n, x) for k, n, x in zip(found.arms, found.counts, sums, strict=True)]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("arm,reward,visitors\nA,1,9\n", {"count": "visitor"}, 'no column "visitor".*visitors'),
        ("arm,reward,clicks\nA,1,9\n", {"sum": "clicks"}, 'no column "count".*"clicks"'),
        (MIXED, {"reward": "response"}, 'no column "response"'),
        (MIXED, {"reward": "reward"}, 'no column "reward"'),
        (MIXED, {"reward": "resp", "sum": "sum"}, "not both"),
        (MIXED, {"count": "resp", "sum": "resp"}, "named as count and as sum"),
    ],
)
def test_a_named_column_is_never_ignored(read, text, columns, message):
    with pytest.raises(sb.InputError, match=message):
        read(text, **columns)


@pytest.mark.parametrize(("name", "right"), [("resp", 0.5), ("count", 3), ("sum", 7)])
def test_the_named_column_is_the_reward(read, name, right):
    assert read(MIXED, reward=name) == [("A", 1, right)]


def test_an_empty_file_is_a_valid_start_whatever_is_named(read):
    assert read("", count="n", sum="s") == read("", arm="dose", reward="y") == []


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ('arm,reward,note\nA,1,"late\nB,0,\nA,0,ok\nB,1,6"\nA,1,\n', 2),
        ('arm,reward,note\nA,1,\nA,,"late\nB,,6"\n', 3),
        ('note;arm;reward\n"late;A;1,5\n6";B;2\n', 2),
        ('reward,arm,note\n1,A,"late\n0,B,6"\n', 2),
        ('arm,reward,"note\nA,1,6"\nB,1,\n', 1),
        ('arm,reward,note\nA,1,"late\nB,0,"ok"\n', 2),
        ('arm,reward,note\nA,1,ok\nB,0,"late\nA,0,\n', 3),
        ('arm,reward\nA,"1"2\n', 2),
    ],
)
def test_stray_quotes_lose_no_row(read, text, row):
    with pytest.raises(sb.InputError, match=rf"(row|line) {row}\b.*quotes"):
        read(text)


@pytest.mark.parametrize(
    "note", ['"Dear Bob,\nthanks, really, truly,\n\nAnn"', '6" tall', '"good" he said', '"a ""b"""']
)
def test_notes_do_no_harm(read, note):
    assert read(f"arm,reward,note\nA,1,{note}\nB,2,\n") == [("A", 1, 1), ("B", 1, 2)]


@pytest.mark.parametrize(
    ("text", "arms", "right"),
    [
        ("arm;reward\n1.000;0,9\n", ["1", "1000"], ["1000"]),
        ("arm;reward\n1,000;0,9\n", ["1", "1000"], ["1"]),
        ("arm;reward\n3,125;1,1\n", ["3.125", "3125"], ["3.125"]),
        ("arm;reward\n3.125;1,1\n", ["3.125", "3125"], ["3125"]),
        ("arm;reward\n3,125;1\n", ["3.125", "5"], ["3.125"]),
        ("arm;reward\n3.125;1,1\n", ["3.125", "5"], ["3.125"]),
        ("arm;reward\n1.000;1\n0,5;0\n", ["0.5", "1", "1000"], ["1000", "0.5"]),
        ("arm;reward\n1.000;1,5\n0.500;0\n", ["0.5", "1", "1000"], ["1", "0.5"]),
        ("arm,reward\n1.000,1\n", ["1", "1000"], ["1"]),
        ('arm,reward\n"1,000",0.5\n"1,000,000",1\n', ["1", "1000", "1e+06"], ["1000", "1e+06"]),
        ("arm,reward\n$9.99,1\n5 €,1\n10%,0\n", ["9.99", "5", "0.1"], ["9.99", "5", "0.1"]),
        ("arm,reward\n9.99,1\n€5,1\n", ["$9.99", "$5", "€5"], ["$9.99", "€5"]),
    ],
)
def test_arms_that_are_numbers(read, text, arms, right):
    assert [arm for arm, _, _ in read(text, arms)] == right


@pytest.mark.parametrize(
    ("text", "arms", "message"),
    [
        ("arm;reward\n1.000;1\n", ["1", "1000"], 'row 2: "1.000" could be 1 or 1000'),
        ('arm,reward\n"1,000",1\n', ["1", "1000"], '"1,000" could be 1 or 1000'),
        ("arm;reward\n1.000;0,9\n", ["1", "2"], '"1.000" is 1000 by the decimal mark'),
        ("arm,reward\n€5,1\n", ["$5"], "not an arm"),
        ("arm,reward\n€5,1\n$5,1\n", ["5"], "row 3.*one currency"),
        ("arm,reward\n16777217,1\n", ["16777216"], "not an arm"),
        ("arm,reward\n0.3333,1\n", ["0.333333333333333"], "not an arm"),
        ("arm,reward\n0.1,1\n", ["0.100000000001", "0.100000000002"], "could be any of"),
        ("arm,reward\nA,$5\nA,€5\n", "A", "row 3.*one currency"),
        ("arm\treward\nA\t1.234 €\n", "A", "decimals or a thousands mark"),
        ("arm,reward\nA,1\nA,1\x005\n", "A", "row 3.*not a finite number"),
        ("arm;count;sum\nA;12.000;5.000\n", "A", "decimals or a thousands mark"),
        ("arm,count,sum\nA,21.456,5\n", "A", "21.456. could have decimals or a thousands mark"),
        ("arm,count,sum\nA,,5\n", "A", "the count is blank"),
        ("arm,reward\nTotal,1\nA,1\n", "A", 'row 2: "Total" is not an arm'),
        ("day,arm,count,sum\nMon,A,5,1\nTue,A,5,2\nTotal,A,10,3\n", "A", "row 4.*count twice"),
        ("day,arm,reward\nMon,1,5\nTue,1,2\nTotal,2,7\n", "12", "row 4.*count twice"),
        ("arm,reward\n1,0,5\n2,1,5\n", "012", "row 2: a cell has no header"),
    ],
)
def test_what_the_file_does_not_settle_is_refused(read, text, arms, message):
    with pytest.raises(sb.InputError, match=message):
        read(text, arms)


@pytest.mark.parametrize(
    ("text", "count", "total"),
    [
        ('arm,count,sum\nA,"21,456",300\n', 21456, 300),
        ('arm,count,sum\nA,"21,456","1,203"\n', 21456, 1203),
        ('arm,count,sum\nA,"10,000",300\n', 10000, 300),
        ("arm;count;sum\nA;21.456;300\n", 21456, 300),
        ("arm;count;sum\nA;21.456;1.203\n", 21456, 1203),
        ("arm;count;sum\nA;21.000;10,5\n", 21000, 10.5),
        ("arm\tcount\tsum\nA\t21.456\t300\n", 21456, 300),
        ("arm,count,sum\nA,12.000,0.125\n", 12, 0.125),
        ("arm;count;sum\nA;12,000;0,125\n", 12, 0.125),
    ],
)
def test_a_count_is_whole(read, text, count, total):
    assert read(text) == [("A", count, total)]


@pytest.mark.parametrize(
    ("cell", "right"),
    [
        ("NA", None),
        ("$12.50", 12.5),
        ("-$1,234.50", -1234.5),
        ("12,50 €", 12.5),
        ("12.5%", 0.125),
        ("0,7 %", 0.007),
    ],
)
def test_rewards_as_people_write_them(read, cell, right):
    assert read(f"arm;reward\nNA;{cell}\n", ["NA"]) == [("NA", 1, right)]


@pytest.mark.parametrize(
    "end", ["Tue,A,,", "Tue,,,", "Tue,A,NA,NA", ",Total,12,5", "Total,,12,5", ",Grand total,12,5"]
)
def test_blank_days_and_a_last_total_are_skipped(read, end):
    text = f"day,arm,count,sum\nMon,A,5,2\nMon,B,7,3\n{end}\n"
    assert read(text) == [("A", 5, 2), ("B", 7, 3)]


def test_an_arm_may_be_called_total(read):
    text = "arm,reward\nA,1\nTotal,1\n"
    assert read(text, ["A", "total"]) == [("A", 1, 1), ("total", 1, 1)]
    assert read(text) == [("A", 1, 1)]


@pytest.mark.parametrize("sep", ",;\t|")
@pytest.mark.parametrize("arm", ["arm", "Dose, mg", "dose\n(mg)"])
def test_headers_and_titles(read, arm, sep):
    titles = ["", "Doses, week 3\n\n", 'Trial; 6" pots\n', '"Draft\n']
    for title, other, size in itertools.product(titles, [[], ["source|medium"]], [0, 1, 3]):
        text, reward = io.StringIO(), "1.5" if sep == "," else "1,5"
        writer = csv.writer(text, delimiter=sep, lineterminator="\n")
        writer.writerow([*other, arm, "reward"])
        writer.writerows([["google|cpc"] * len(other) + ["A", reward]] * size)
        if size or not (other or "," in arm):
            found = read(title + text.getvalue(), arm=arm.replace("\n", " "))
            assert found == [("A", 1, 1.5)] * size, title + text.getvalue()


@pytest.mark.parametrize("sep", " ,;\t")
@pytest.mark.parametrize("quote", ['"', ""])
def test_a_header_one_cell_short_as_r_writes_it(read, sep, quote):
    text = '"arm" "reward"\n"1" "B" 0.5\n"2" "A" NA\n'.replace(" ", sep).replace('"', quote)
    assert read(text) == [("B", 1, 0.5), ("A", 1, None)]


@pytest.mark.parametrize("logged", [np.float64, np.float32])
@pytest.mark.parametrize(
    "doses",
    [
        np.linspace(-0.3, 0.3, 22),
        np.geomspace(1e-3, 1e9, 40),
        np.linspace(0, 1, 7, dtype=np.float32),
    ],
)
def test_computed_arms_match_their_floats(read, doses, logged):
    arms = list(sb.each("theta*x", x=doses))
    frame = pd.DataFrame({"arm": doses.astype(logged), "reward": 1})
    right = [(arm, 1, 1) for arm in arms]
    assert rows(frame, arms) == read(frame.to_csv(index=False), arms) == right
    assert read(frame.to_csv(index=False, sep=";", decimal=","), arms) == right


def test_users_are_told_apart_by_all_but_outer_spaces_and_encoding(tmp_path):
    users = ["a b", "a\xa0b", "a b\xa0", " a b ", "zo\xeb", "zoe\u0308", "3.1", "3.10"]
    text = "who,arm,reward\n" + "".join(f"{user},A,1\n" for user in users) + "Total,,8\n"
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    log = sb.read_log(sb.read_log(tmp_path / "log.csv", user="who"), user="user")
    assert log["user"].tolist() == [*users[:3], "a b", "zo\xeb", "zo\xeb", "3.1", "3.10"]


def save(frame, path):
    name = {".parquet": "to_parquet", ".xlsx": "to_excel"}.get(path.suffix, "to_csv")
    getattr(frame, name)(path, index=frame.index.name is not None)
    return path


EXTENSIONS = ["csv.gz", "csv.bz2", "csv.xz", "parquet", "xlsx"]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_files_are_read_by_their_extension(tmp_path, extension):
    log = pd.DataFrame({"arm": [1.125, 1000, 1.125], "reward": [1.234, -2, None]})
    found = rows(save(log, tmp_path / f"log.{extension}"), ["1.125", "1125", "1000"])
    assert found == [("1.125", 1, 1.234), ("1000", 1, -2), ("1.125", 1, None)]
    table = pd.DataFrame({"a": [1.234, 2], "b": [3, 4]}, pd.Index(["NA", "x"], name="type"))
    found = read_means(save(table, tmp_path / f"table.{extension}"))
    assert found.to_dict() == table.to_dict() and found.index.name == "type"


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_the_size_limit_holds_after_unpacking(tmp_path, monkeypatch, extension):
    log = pd.DataFrame({"arm": ["a long name of an arm"] * 5000, "reward": 1})
    path = save(log, tmp_path / f"log.{extension}")
    monkeypatch.setattr(files, "MAX_BYTES", 70_000)
    assert path.stat().st_size < 70_000
    with pytest.raises(sb.InputError, match="unpacks to more than the limit"):
        sb.read_log(path)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_missing_cut_and_misnamed_files_name_the_cause(tmp_path, extension):
    path = tmp_path / f"log.{extension}"
    with pytest.raises(sb.InputError, match="Check the path"):
        sb.read_log(path)
    whole = save(pd.DataFrame({"arm": "A", "reward": range(99)}), path).read_bytes()
    for data in (whole[:-20], b"arm,reward\nA,1\n"):
        path.write_bytes(data)
        with pytest.raises(sb.InputError, match="is damaged, or is not a"):
            sb.read_log(path)


@pytest.mark.parametrize(("module", "extension"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "XZ")])
def test_packed_text_is_read_as_any_other(tmp_path, module, extension):
    path = tmp_path / f"log.csv.{extension}"
    path.write_bytes(module.compress("\ufeffTitle\r\narm;reward\r\nA;1,5\r\n".encode()))
    assert rows(path) == [("A", 1, 1.5)]
    path.write_bytes(module.compress("arm,reward\né,1\n".encode("cp1252")))
    with pytest.raises(sb.InputError, match="not UTF-8"):
        rows(path)


def test_parquet_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(sb.InputError, match=r"symbandit\[parquet\]"):
        sb.read_log("log.parquet")


def test_a_workbook_hides_nothing(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
    for row in (["Week 3"], [], ["Arm", "Reward"], ["A", True], ["B", None], ["Total", 1]):
        book.active.append(row)
    book.active["B5"].number_format = "0%"
    other = book.create_sheet("Week 4")
    book.save(path)
    assert rows(path) == [("A", 1, 1), ("B", 1, None)]
    for cell in ("#DIV/0!", "=1+1"):
        book.active["B5"] = cell
        book.save(path)
        with pytest.raises(sb.InputError, match=r"row 5.*is not a finite number"):
            rows(path)
    other.append(["arm", "reward"])
    book.save(path)
    with pytest.raises(sb.InputError, match="several sheets: Sheet, Week 4"):
        rows(path)

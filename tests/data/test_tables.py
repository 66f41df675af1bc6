import movielens
import numpy as np
import oracles
import pandas as pd
import pytest
import sympy as sp

import symbandit as sb
from symbandit.data.tables import read_means
from symbandit.sets.engine import engine_of

CLEAN = "type,drama,comedy\nyoung,1.5,4.25\nold,4,2.5\nNA,4,4.5\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return sb.Problem.from_table(tmp_path / "t.csv", sigma=1)


def test_a_table_goes_through_sets_analysis_and_simulation(tmp_path):
    problem = read(tmp_path, CLEAN)
    found = sb.confidence_set(problem, sb.Tally({"comedy": 500}, {"comedy": 2.4}))
    assert (found.set, found.candidates) == (sp.FiniteSet(sp.Symbol("old")), ("drama",))
    point = sb.analyze(problem).at("old")
    assert point.competitive == ("drama", "comedy") and point.witnesses["comedy"].theta == {
        "type": sp.Symbol("NA")
    }
    assert point.lower_bound().constant == sp.Rational(3, 4)  # the gap 3/2 over KL(2.5, 4.5) = 2
    assert sb.analyze(problem).at("young").epsilon["drama"] == sp.Rational(7, 4)
    assert (sb.simulate(problem, "old", "ts-c", 300, 4)["recommended"] == "drama").all()


def test_random_tables_agree_with_the_definitions(x64):
    rng = np.random.default_rng(0)
    means = rng.integers(0, 12, (30, 5)) / 4
    problem, best = sb.Problem.from_table(means, sigma=1), oracles.best_mask(means.T)
    analysis = sb.analyze(problem)
    for i, row in enumerate(means):
        rivals = (best & (means == row)[:, best[:, i]].any(1)).any(1)
        assert [i in analysis.competitive[name] for name in problem.names] == rivals.tolist()
        tally = oracles.random_tally(rng, problem.names, row, 1)
        low, high = oracles.band_edges(tally, problem.names, 1)
        inside = oracles.inside_bands(means.T, low - 0.2, high + 0.2)
        assert sb.confidence_set(problem, tally, sb.Bands(slack=0.2)).set == sp.FiniteSet(
            *np.flatnonzero(inside)
        )
        assert (engine_of(problem).possible(low - 0.2, high + 0.2) == (best & inside).any(1)).all()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Ratings, by group\n\n" + CLEAN.replace("\nold", "\n,,\nold") + "\n\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN + "Total,9.5,11.25\n",
        CLEAN.replace("young", "Total,9.5,11.25\nyoung"),
        "type,drama,comedy,Total\nyoung,1.5,4.25,5.75\nold,4,2.5,6.5\nNA,4,4.5,8.5\n",
        CLEAN.replace("1.5", "$1.50").replace("4.25", "425%"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("4,2.5", "4,"), 'row old, column "comedy": the mean is missing'),
        (
            CLEAN.replace("4,2.5", "four,2.5"),
            'row old, column "drama": "four" is not a finite number',
        ),
        (CLEAN.replace("comedy", "drama"), 'arm "drama" twice, as columns 1 and 2'),
        (CLEAN + "Total,3.2,3.75\n", "row 5: .*summary row"),
        (CLEAN + "Average,3.17,3.75\n", "row 5: .*summary row"),
        (CLEAN.replace("young", '"young').replace("NA", 'NA"'), "row 2: a quote opens here"),
        (CLEAN.replace("4,2.5", "NA,2.5"), 'row old, column "drama": the mean is missing'),
        (CLEAN.replace("comedy", ""), "row 1 could be a title, or a header"),
        ("Exported,2024-01-01\ntype,1,2\nx,3,4\n", "row 1 could be a title, or a header"),
        ("type,a,b\nx,1,2,5\ny,3,4,5\n", "row 2: a cell has no header"),
        ("type,a,b\nx,1,5,2,5\ny,3,5,4,5\n", "row 2: a cell has no header"),
        ("theta;a;b\n1.000;1;2\n2.000;3;4\n", '"1.000" could be 1 or 1000'),
        ("type;1;1.000\nx;1;2\ny;3;4\n", '"1.000" could be 1 or 1000'),
        (CLEAN.replace("NA", "old"), 'row "old" twice'),
        (CLEAN.replace("2.5", "2,5"), "row 3: a cell has no header"),
    ],
)
def test_bad_tables_name_the_row_and_column(tmp_path, text, message):
    with pytest.raises(sb.InputError, match=message):
        read(tmp_path, text)


def means(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return read_means(tmp_path / "t.csv")


@pytest.mark.parametrize("title", ["", "Ratings\n"])
@pytest.mark.parametrize("sep", " ,;\t")
def test_a_header_one_cell_short_as_r_writes_it(tmp_path, sep, title):
    text = title + '"drama" "comedy"\n"young" 1.5 4\n"old" 3 2.5\n'.replace(" ", sep)
    right = {"drama": {"young": 1.5, "old": 3}, "comedy": {"young": 4, "old": 2.5}}
    assert means(tmp_path, text).to_dict() == right
    if not title:
        assert means(tmp_path, text.replace('"', "")).to_dict() == right


@pytest.mark.parametrize(
    ("text", "rows", "arms"),
    [
        ("Ratings, by group\ntype,1,2\nx,3,4\n", ["x"], ["1", "2"]),
        ("Author,Ann\ntheta,1,2\n0.5,3,4\n", [0.5], ["1", "2"]),
        ('Week 3; all\n"type\nof user","A, new",a|b\nx,3,4\n', ["x"], ["A, new", "a|b"]),
        ('type,"new\noffer",old\nx,3,4\n', ["x"], ["new offer", "old"]),
        ("theta;a;b\n1;0,5;2\n1.000;3;4\n3,125;3;4\n", [1, 1000, 3.125], ["a", "b"]),
        ("type;1;1.000\nx;0,5;2\n", ["x"], ["1", "1000"]),
        ("version,a,b\n3.1,1,2\n3.10,3,4\n", ["3.1", "3.10"], ["a", "b"]),
        ("type,a,b\nx,1,2\nx\xa0,3,4\n", ["x", "x\xa0"], ["a", "b"]),
        ("type,a,b,total\nx,1,2,5\n", ["x"], ["a", "b", "total"]),
    ],
)
def test_the_names_of_rows_and_arms(tmp_path, text, rows, arms):
    table = means(tmp_path, text)
    assert (table.index.tolist(), table.columns.tolist()) == (rows, arms)


@pytest.mark.parametrize("types", [("3.1", "3.10"), ("a b", "a\xa0b"), ("a", "a\xa0"), ("01", "1")])
def test_types_that_look_alike_are_kept_apart(tmp_path, types):
    rows = "".join(f"{name},x,{i}\n{name},y,5\n" for i, name in enumerate(types))
    (tmp_path / "r.csv").write_text("type,arm,reward\n" + rows, encoding="utf-8")
    table = sb.estimate_table(tmp_path / "r.csv")
    assert table["x"].to_dict() == {types[0]: 0, types[1]: 1}
    assert sb.Problem.from_table(table, sigma=1).domains[0].labels == list(types)


def test_types_that_differ_in_case_are_merged_aloud():
    records = pd.DataFrame({"type": ["Old", "old"], "arm": "x", "reward": [1, 3]})
    with pytest.warns(UserWarning, match='"Old" and "old" count as one'):
        assert sb.estimate_table(records).to_dict() == {"x": {"Old": 2}}


def test_an_estimate_reads_arms_by_the_decimal_mark_and_needs_no_propensity(tmp_path):
    (tmp_path / "r.csv").write_text(
        "type;arm;reward;propensity\na;1;0,5;\na;1.000;2;1\nTotal;;2,5;"
    )
    assert sb.estimate_table(tmp_path / "r.csv").to_dict() == {"1": {"a": 0.5}, "1000": {"a": 2}}


def test_a_table_is_estimated_from_records():
    records = pd.DataFrame({"type": [*"aaab"], "arm": [*"xxyx"], "reward": [1, 3, 5, 8]})
    with pytest.raises(sb.InputError, match='no record of arm "y" for type "b"'):
        sb.estimate_table(records)
    table = sb.estimate_table(records, shrink=1)
    np.testing.assert_allclose(table, [[(4 + 4) / 3, 5], [(8 + 4) / 2, 5]])


def test_truths_that_do_not_fit_the_model(three_arm):
    records = pd.DataFrame({"arm": ["arm1", "arm1", "arm2", "arm3"], "reward": [0, 10, 1, 2]})
    truths = [sb.Means({"arm1": 1, "arm2": 0, "arm3": 4}), sb.Resample(records)]
    result = sb.simulate(three_arm, truths, "ucb", 2000, 10)
    np.testing.assert_array_equal(result["gap"][:, 0], [[3, 4, 0], [0, 4, 3]])
    assert result["pulls"][0, :, :, -1].median("run").idxmax("arm").values.tolist() == [
        "arm3",
        "arm1",
    ]
    with pytest.raises(sb.InputError, match='no reward of arm "arm3"'):
        sb.simulate(three_arm, sb.Resample(records[:3]))


def test_the_movielens_example_on_made_up_ratings(tmp_path):
    rng = np.random.default_rng(0)
    genres = movielens.GENRES[:4]
    stars = [
        (u, f, 5 if u % 4 == f % 4 else rng.integers(1, 4)) for u in range(8) for f in range(200)
    ]
    (tmp_path / "ratings.dat").write_text("".join(f"{u}::{f}::{r}::0\n" for u, f, r in stars))
    (tmp_path / "users.dat").write_text("".join(f"{u}::F::25::{u % 4}::0\n" for u in range(8)))
    (tmp_path / "movies.dat").write_text(
        "".join(f"{f}::Film::{genres[f % 4]}\n" for f in range(200))
    )
    regret = movielens.study(movielens.read(tmp_path), 500, 10, enough=100)["regret"][..., -1]
    assert (
        regret.sizes["truth"] == 4
        and regret.sel(policy="ucb-c").mean() < regret.sel(policy="ucb").mean()
    )

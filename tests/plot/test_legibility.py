import matplotlib.pyplot as plt
import pandas as pd
import pytest

import symbandit as sb


def test_the_replay_picture_keeps_a_lopsided_interval():
    table = pd.DataFrame({"value": [1.0], "low": [0.9], "high": [1.5]}, ["ts"])
    table.attrs["logged"] = 1
    (bar,) = sb.plot.replay(table).collections[0].get_segments()
    assert bar[:, 0] == pytest.approx([0.9, 1.5])


def test_many_arms_have_a_colour_each_and_the_legend_spans_them():
    problem = sb.Problem({f"a{k}": f"{k} * x" for k in range(40)}, {"x": (1, 2)}, 1)
    ax = sb.plot.means(problem)
    labels = [text.get_text() for text in ax.get_legend().texts]
    assert len({line.get_color() for line in ax.lines}) == 40
    assert (labels[0], labels[-1]) == ("a0", "a39")


def test_the_picture_of_next_has_no_barred_candidate(cli, tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward\n" + "0.06,0\n" * 3)
    text = cli(
        "next", "crm", tmp_path / "log.csv", "--policy", "uniform", "--plot", tmp_path / "a.png"
    )
    labels = [x.get_text() for x in plt.gcf().axes[0].get_legend().texts]
    assert "✓ 0.06" in labels and "✗ 0.5" in labels and "pending" not in text

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shop

import symbandit as sb

NAMES = ["_first", r"$5 or $\frac{", "a very long name that would run over half of the picture"]


@pytest.fixture(scope="module")
def problem():
    return sb.Problem(
        dict(zip(NAMES, ["theta", "1 - theta", 0.6], strict=True)), {"theta": (0, 1)}, 1
    )


@pytest.mark.parametrize("name", ["means", "bands", "lower_bound"])
def test_pictures_use_the_given_axes_and_keep_names_as_text(problem, name):
    ax = plt.subplots()[1]
    data = [sb.Tally({"_first": 500}, {"_first": 0.9})] * (name == "bands")
    assert getattr(sb.plot, name)(problem, *data, ax=ax) is ax
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == "theta" and ax.get_ylabel()
    assert name == "lower_bound" or any(
        "_first" in text.get_text() for text in ax.get_legend().texts
    )


def test_regret_curves_show_the_means(problem):
    result = sb.simulate(problem, [0.9, 0.1], "uniform", 50, 4)
    np.testing.assert_allclose(
        sb.plot.regret(result)[1].lines[0].get_ydata()[1:], result["regret"][0, 1].mean("run")
    )
    final = result["regret"][0, ::-1, :, -1].mean("run")
    np.testing.assert_allclose(
        np.array(sb.plot.regret_by_truth(result).lines[0].get_ydata(), float), final
    )


def test_a_picture_that_does_not_suit_the_problem_names_one_that_does(problem):
    with pytest.raises(sb.InputError, match=r"plot\.regions"):
        sb.plot.means(sb.load("linear"))
    with pytest.raises(sb.InputError, match=r"plot\.means"):
        sb.plot.regions(problem)


@pytest.mark.parametrize("columns", [["date"], []])
def test_the_timeline_shows_shares_and_means_by_period(columns):
    log = shop.visits(10, shares=[1, 1, 1, 1, 2, 2, 0], a_day=1024)
    upper, lower = sb.plot.timeline(shop.problem(), log[[*columns, "arm", "reward"]])
    tops, edges, floors = upper.patches[4].get_data()
    assert np.average(tops - floors, weights=np.diff(edges)) == pytest.approx(
        (log["arm"] == "13.99").mean()
    )
    if columns:
        daily = log[log["arm"] == "5.99"].groupby("date")["reward"].mean()
        assert lower.lines[0].get_ydata() == pytest.approx(daily.to_numpy())
    with pytest.raises(sb.InputError, match="two periods or more"):
        sb.plot.timeline(shop.problem(), log[["arm", "reward"]].sort_values("arm"))

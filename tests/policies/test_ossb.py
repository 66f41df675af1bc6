"""OSSB, which pulls arms at the rates of the lower bound."""

import pytest

import symbandit as sb


@pytest.mark.usefixtures("optimised")
def test_ossb_pays_for_an_informative_arm():
    result = sb.simulate(sb.load("informative"), -0.5, ["ossb", "ts-c"], 50_000, 40)
    ossb, plain = result["regret"][..., -1].median("run")
    assert (
        ossb < 0.6 * plain and result["pulls"].sel(policy="ossb", arm="probe")[:, -1].median() > 1
    )


def test_ossb_on_a_table():
    problem = sb.Problem.from_table(
        {"safe": [1, 1], "risky": [0.9, 1.1], "probe": [0, -5]}, sigma=1
    )
    assert sb.simulate(problem, 0, "ossb", 5000, 20)["regret"][..., -1].median() < 10


def test_ossb_learns_several_parameters():
    result = sb.simulate(sb.load("linear"), [0.9, 0.2], ["uniform", "ossb"], 2000, 8)
    uniform, ossb = result["regret"].isel(round=-1).mean("run").values.ravel()
    assert ossb < 0.25 * uniform

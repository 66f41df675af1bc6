"""What each command prints and writes."""

import json
import subprocess
import sys

import dose_finding
import numpy as np
import pandas as pd
import pytest
import shop
import xarray as xr

import symbandit as sb


def test_analyze(cli, tmp_path):
    assert "[0, 2] ∪ [5/2, 3]" in cli("analyze", "three-arm", "--plot", tmp_path / "a.png")
    found = json.loads(cli("analyze", "three-arm", "--truth", 0.5, "--horizon", 1e12, "--json"))
    assert found["at"]["epsilon"] == {"arm1": "2", "arm2": "0", "arm3": "1/2"}
    assert found["pull_bound"]["t0"]["arm3"] == 23_156
    assert "wins or ties" in cli(
        "analyze", "linear", "--truth", "a=0.8,b=0.3", "--plot", tmp_path / "b.png"
    )


def test_simulate(cli, tmp_path):
    arguments = "simulate", "three-arm", "--truth", 0.5, "--policy", "ucb-c", "--horizon", 200
    assert "pruned" in cli(*arguments, "--plot", tmp_path / "r.png", "--save", tmp_path / "r.nc")
    (row,) = json.loads(cli(*arguments, "--json"))["results"]
    assert row["regret"] == pytest.approx(
        xr.load_dataset(tmp_path / "r.nc")["regret"][..., -1].mean()
    )
    assert (tmp_path / "r.png").stat().st_size > 0
    assert "outside its range" in cli("simulate", "three-arm", "--truth", 9, status=2)
    assert 'Did you mean "three-arm"' in cli("simulate", "threearm", "--truth", 1, status=2)


def test_fit_and_replay_commands(cli, tmp_path):
    rng, log = np.random.default_rng(0), tmp_path / "log.csv"
    arms = rng.integers(3, size=900)
    frame = pd.DataFrame(
        {"pick": [f"arm{k + 1}" for k in arms], "y": rng.normal(np.array([2, 3.5, 3])[arms], 2)}
    )
    frame.to_csv(log, index=False)
    columns = "--arm", "pick", "--reward", "y"
    found = json.loads(
        cli("fit", "three-arm", log, *columns, "--json", "--plot", tmp_path / "f.png")
    )
    assert found["params"]["theta"]["mean"] == pytest.approx(
        4 - frame["y"][arms == 1].mean(), abs=0.05
    )
    assert "Model check" in cli("fit", "three-arm", log, *columns, "--save", tmp_path / "f.nc")
    assert "logged experiment" in cli(
        "replay", "three-arm", log, *columns, "--policy", "ts", "--plot", tmp_path / "r.png"
    )


def test_next_among(cli, tmp_path):
    model, log = tmp_path / "m.toml", tmp_path / "log.csv"
    model.write_text('sigma = 1\n[params]\nt = [0, 1]\n[arms]\nA = "t"\nB = "t - 0.1"\nC = 0.3')
    log.write_text("arm,count,sum\nA,9000,8550\nB,9000,7650\nC,9000,2700")
    found = json.loads(cli("next", model, log, "--among", "B,C", "--policy", "ts-c", "--json"))
    assert (found["next"], found["candidates"], found["verdict"]["arm"]) == ("B", ["B"], "B")


def test_fit_leaves_a_rejected_model_and_next_names_forced_pulls(cli, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("arm,count,sum\narm1,300,1350\narm2,3000,10500\narm3,300,900\n")
    found = json.loads(cli("fit", "three-arm", log, "--json"))
    assert found["arms"]["arm1"]["p_best"] > 0.99 and "arm1" in found["departures"]["arms"]
    trusting = json.loads(cli("fit", "three-arm", log, "--json", "--no-robust"))
    assert trusting["arms"]["arm1"]["p_best"] < 0.01
    assert "arm1 (+2.5)" in cli("next", "three-arm", log)


def test_next_and_simulate_keep_a_trials_rules(cli, tmp_path):
    (log := tmp_path / "log.csv").write_text("arm,reward\n" + "0.06,0\n" * 3)
    found = json.loads(cli("next", "crm", log, "--batch", 3, "--json"))
    assert max(found["batch"]["0.06"], found["batch"]["0.12"]) == 3
    rules = [why.split()[-1] for why in found["barred"].values()]
    assert rules == ["(max_step)", "(max_step)", "(limit)", "(limit)"]
    log.write_text("arm,reward\n" + "0.06,1\n" * 4)
    printed = cli("next", "crm", log, "--batch", 3)
    assert "Stop, unsafe" in printed and "Next: none" in printed
    options = "--policy", "uniform", "--horizon", 36, "--runs", 4, "--plot", tmp_path / "a.png"
    found = json.loads(cli("simulate", "crm", "--means", "1,1,1,1,1,1", "--json", *options))
    assert found["results"][0]["stop_early"] == 1 and found["arms"][0]["pulls"] == 3
    assert dose_finding.trial([1] * 6) is None


DOSES = "e0 + emax*dose/(ed50 + dose)"


def test_sigma_is_found_by_every_command(cli, tmp_path):
    """The counts, means and standard deviations of Biesheuvel and Hothorn's (2002) IBS trial."""
    model, log = tmp_path / "m.toml", tmp_path / "log.csv"
    ranges = "e0 = [-2, 2]\nemax = [-2, 2]\ned50 = [0.01, 10]"
    model.write_text(f'[params]\n{ranges}\n[each]\ndose = [0, 1, 2, 3, 4]\nmean = "{DOSES}"')
    counts, means = np.array([71, 78, 75, 72, 73]), [0.2169, 0.5016, 0.5138, 0.5677, 0.5648]
    sd = [0.6950, 0.8298, 0.6896, 0.7714, 0.8125]
    pd.DataFrame({"arm": range(5), "count": counts, "sum": counts * means, "s": sd}).to_csv(log)
    fit = json.loads(cli("fit", model, log, "--sd", "s", "--json"))
    assert fit["params"]["sigma"]["mean"] == pytest.approx(0.762, abs=0.01)
    assert "sigma ≈ 0.763" in cli("next", model, log, "--sd", "s", "--policy", "ts")
    assert "needs a stated sigma" in cli("analyze", model, "--truth", "e0=0,emax=1,ed50=1")


def test_every_command_takes_a_url(cli, tmp_path):
    url, model = f"sqlite:///{tmp_path}/a.db", tmp_path / "m.toml"
    model.write_text(
        'family = "bernoulli"\nutility = "price * mean"\nwindow = "1h"\n[params]\na = [-2, 3]\n'
        '[each]\nprice = [1, 2, 4]\nmean = "expit(a - price/2)"\n'
    )
    cli("start", model, url)
    shop.serve(sb.Experiment(url), 3, [0.6, 0.5, 0.1], policy="uniform")
    found = json.loads(cli("report", url, "--json", "--baseline", 1, "--html", tmp_path / "a.html"))
    assert found["choice"] == "2" and found["arms"]["2"]["lift"] == pytest.approx(2 / 3, abs=0.6)
    assert found["curve"]["price"][-1] == 4 and found == sb.report(sb.Experiment(url)).to_dict()
    assert json.loads(cli("next", model, url, "--json"))["arms"] == found["arms"]
    assert found["headline"] in cli("next", url)
    fitted = json.loads(cli("fit", url, "--json", "--robust"))["arms"]["2"]
    assert fitted["utility"] == pytest.approx(found["arms"]["2"]["utility"], abs=0.02)
    assert "uniform" in cli("replay", url, "--policy", "uniform")
    assert "already an input" in cli("report", url, "--html", tmp_path / "a.db", status=2)
    assert "window or period differs" in cli("report", "logistic", url, status=2)
    assert "The log is missing" in cli("report", model, status=2)


def test_help_imports_neither_jax_nor_sympy():
    command = [sys.executable, "-X", "importtime", "-m", "symbandit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "simulate" in done.stdout and "typer" in imported
    assert not imported & {"jax", "sympy", "numpy"}


@pytest.mark.parametrize(
    "option",
    ["--for US", "--baseline arm1", "--delta 0.1", "--margin 1", "--per-day 9", "--batch 2"],
)
def test_next_by_user_refuses_the_options_that_it_would_ignore(cli, tmp_path, option):
    (log := tmp_path / "log.csv").write_text("user,arm,reward\nann,arm1,2\n")
    message = cli("next", "three-arm", log, "--by", "user", *option.split(), status=2)
    assert f"{option.split()[0]} has no effect with --by" in message


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("analyze three-arm --truth 1 --alpha 4", "without --horizon"),
        ("analyze three-arm --dispersion 4", "without --truth"),
        ("analyze three-arm --latex --json", "with --json"),
        ("simulate three-arm --truth 1 --margin 1", "Give a delta"),
    ],
)
def test_an_option_is_used_or_refused(cli, command, cause):
    assert cause in cli(*command.split(), status=2)

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy import special

import symbandit as sb

DOSES = np.arange(5)
FILE = """
sigma = 1

[each]
dose = [0, 1, 2, 3, 4]

[models.emax]
mean = "e0 + top*dose/(ed50 + dose)"
params = { e0 = [-1, 1], top = [0, 2], ed50 = [0.1, 4] }
weight = 3

[models.linear]
mean = "e0 + slope*dose"
params = { e0 = { range = [-1, 1], prior = "Normal(0, 0.5)" }, slope = [-0.5, 0.5] }
weight = 1
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rivals.toml").write_text(FILE)
    return tmp_path / "rivals.toml"


@pytest.fixture(scope="module")
def pair():
    line = sb.Problem(sb.each("b*x", x=[1, 2, 3]), {"b": (-1, 1)}, sigma=1)
    bump = sb.Problem(sb.each("c*x*(4 - x)", x=[1, 2, 3]), {"c": (0.1, 1)}, sigma=1)
    return sb.Problem.either({"line": line, "bump": bump})


def tally_of(problem, count, means):
    return sb.Tally(dict.fromkeys(problem.names, count), problem.by_name(means))


def test_sets_and_candidates_are_the_unions(pair):
    rng = np.random.default_rng(0)
    for count in rng.choice([2, 10, 300], 12):
        tally = tally_of(pair, count, rng.choice([[0.5, 1, 1.5], [0.9, 1.2, 0.9]]))
        joint = sb.confidence_set(pair, tally)
        by_rival = {name: sb.confidence_set(rival, tally) for name, rival in pair.rivals.items()}
        left = {name: x for name, x in by_rival.items() if not x.is_empty}
        assert joint.exact and {*joint.candidates} == {
            k for x in left.values() for k in x.candidates
        }
        for name, x in itertools.product(by_rival, [0.15, 0.3, 0.5]):
            is_in = joint.set.contains((sp.Symbol(name), x)) == sp.true
            assert is_in == (by_rival[name].set.contains(x) == sp.true)
        assert ("ruled out" in str(joint)) == (len(left) == 1)
        agent = sb.Agent(pair, "uniform-c")
        agent.observe(tally)
        assert {*agent.choose(60)} == {*joint.candidates}


def test_the_analysis_looks_across_the_rivals(pair):
    # Alone, the bump's best arm is always 2. The line has that mean too, where 3 is best.
    assert sb.analyze(pair.rivals["bump"]).at(0.25).competitive == ("2",)
    point = sb.analyze(pair).at(model="bump", c=0.25)
    assert point.competitive == ("2", "3") and point.epsilon["1"] == 1
    assert point.witnesses["3"].theta == {"model": sp.Symbol("line"), "b": sp.S.Half}
    # Arm 3 tells (3/4, 1, 3/4) from (1/2, 1, 3/2) at a KL of 9/32, for a gap of 1/4.
    assert float(point.lower_bound()) == pytest.approx(8 / 9, rel=1e-3)
    assert sb.analyze(pair).rows()[3] == ("3", "under line")


def test_model_probabilities_match_quadrature(path):
    problem, means = sb.load(path), np.array([0.1, 0.45, 0.5, 0.55, 0.7])

    def grid(*ranges):
        return np.meshgrid(*(a + (b - a) * (np.arange(90) + 0.5) / 90 for a, b in ranges))

    def fit(curve):
        return -30 * sum((curve(dose) - means[dose]) ** 2 for dose in DOSES)

    e0, top, ed50 = grid((-1, 1), (0, 2), (0.1, 4))
    emax = np.exp(fit(lambda dose: e0 + top * dose / (ed50 + dose))).mean()
    base, slope = grid((-1, 1), (-0.5, 0.5))
    linear = (special.softmax(-2 * base**2) * np.exp(fit(lambda dose: base + slope * dose))).sum()
    chance, tally = 3 * emax / (3 * emax + linear), tally_of(problem, 60, means)
    idata = sb.posterior(problem, tally)
    assert idata["constant_data"]["p_model"].sel(model="emax") == pytest.approx(chance, abs=0.02)
    assert idata["posterior"]["ed50"].notnull().mean() == pytest.approx(chance, abs=0.04)
    legend = [text.get_text() for text in sb.plot.fit(idata).get_legend().get_texts()]
    assert sum(text.startswith(("emax (", "linear (")) for text in legend) == 2


@pytest.mark.parametrize("policy", ["ts-robust", "ts-theta", sb.Competitive("ts", sb.Likelihood())])
def test_policies_find_the_best_arm_under_either_rival(pair, policy):
    truths = [{"model": "line", "b": 0.5}, {"model": "bump", "c": 0.5}]
    result = sb.simulate(pair, truths, policy, 1000, 20)
    assert result["truth"].values.tolist() == ["model=line, b=0.5", "model=bump, c=0.5"]
    assert ((result["recommended"][0].T == ["3", "2"]).mean("run") >= 0.9).all()


def test_the_check_and_the_verdict_take_the_rival_that_fits():
    flat = sb.Problem(sb.each("a + x/100", x=[1, 2, 3]), {"a": {0, 1}}, sigma=1)
    bump = sb.Problem(sb.each("a*x*(4 - x)", x=[1, 2, 3]), {"a": {0.25, 0.5}}, sigma=1)
    problem = sb.Problem.either({"flat": flat, "bump": bump})
    checked = sb.check(problem, tally_of(problem, 400, [0.75, 1, 0.75]))
    assert checked.ok and checked.theta == {"model": "bump", "a_bump": 0.25}
    assert not sb.check(problem, tally_of(problem, 400, [2, 0, 2])).ok
    # Four equally likely points: the set holds those with δ/4 of the sum of their likelihoods.
    for count, candidates in [(25, ("2", "3")), (100, ("2",))]:
        tally = tally_of(problem, count, [0.75, 1, 0.75])
        assert sb.confidence_set(problem, tally, sb.Likelihood(0.05)).candidates == candidates


def test_a_file_serves_every_command_and_a_saved_agent(path, cli, tmp_path):
    problem, log = sb.load(path), tmp_path / "log.csv"
    assert [*problem.params] == ["model", "e0_emax", "top", "ed50", "e0_linear", "slope"]
    twin = pickle.loads(pickle.dumps(problem))
    assert twin == problem and twin.rivals == problem.rivals
    pd.DataFrame({"arm": DOSES, "count": 2000, "sum": [0, 2000, 2300, 2400, 2450]}).to_csv(log)
    assert json.loads(cli("fit", path, log, "--json"))["models"]["emax"]["probability"] > 0.99
    assert "linear: ruled out" in cli("next", path, log)
    assert "C = " in cli("analyze", path, "--truth", "model=linear,e0=0,slope=0.1")
    agent = sb.Agent(problem)
    agent.observe(log)
    agent.choose(3)
    agent.save(tmp_path / "agent.json")
    assert sb.Agent.load(tmp_path / "agent.json").choose(30) == agent.choose(30)


def test_pictures_have_a_panel_for_each_rival(pair):
    for axes in sb.plot.means(pair), sb.plot.bands(pair, tally_of(pair, 30, [0.5, 1, 1.5])):
        assert [ax.get_title().split()[0] for ax in axes] == ["line", "bump"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("weight = 1", "", "Give one to each"),
        ("weight = 1", "weight = -1", "not negative"),
        ("weight = 1", "weight = 0", "weight above 0"),
        ("slope*dose", "slop*dose", r"models.linear.*Did you mean \"slope\""),
        ("[each]", "[params]\na = [0, 1]\n[each]", "its own params"),
        ("weight = 1", "weight = 1\narms = { extra = 1 }", "need the same arms"),
        ("weight = 1", "sigma = 2", 'unknown key "sigma"'),
    ],
)
def test_bad_files(path, old, new, message):
    path.write_text(FILE.replace(old, new))
    with pytest.raises(sb.InputError, match=message):
        sb.load(path)


def test_bad_rivals(pair):
    line = pair.rivals["line"]
    for other, message in [(line.with_sigma(2), "same family and sigma"), (pair, "other rivals")]:
        with pytest.raises(sb.InputError, match=message):
            sb.Problem.either({"a": line, "b": other})
    with pytest.raises(sb.InputError, match="model=line, b="):
        sb.analyze(pair).at(0.5)

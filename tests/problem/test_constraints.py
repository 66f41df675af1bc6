"""Constraints and the known structures, against scans and rejection sampling."""

import numpy as np
import pytest
from oracles import kl
from scipy import optimize, special

import symbandit as sb
from symbandit.structures import lipschitz, monotone, unimodal

SQUARE = {"x": (0, 1), "y": (0, 1)}


def is_unimodal(means):
    return (np.diff(np.sign(np.diff(means, axis=0)), axis=0) <= 0).all(0)


CASES = {
    "unimodal": (lambda **options: unimodal(4, (0, 1), **options), is_unimodal),
    "monotone": (
        lambda **options: monotone(4, (0, 1), **options),
        lambda m: (np.diff(m.T) >= 0).all(1),
    ),
    "lipschitz": (
        lambda **options: lipschitz([0, 1, 2, 3], 0.2, (0, 1), **options),
        lambda m: (abs(np.diff(m.T)) <= 0.2).all(1),
    ),
    "either": (
        lambda **options: sb.Problem(
            ["x", "y", "x/2", "y/2"], SQUARE, constraints="x < 0.3 or y < 0.3", **options
        ),
        lambda m: (m[:2] < 0.3).any(0),
    ),
    "disc": (
        lambda **options: sb.Problem(
            ["x", "y", "x/2", "y/2"], SQUARE, constraints="x**2 + y**2 <= 0.3", **options
        ),
        lambda m: m[0] ** 2 + m[1] ** 2 <= 0.3,
    ),
}
OBSERVED = np.array([0.5, 0.3, 0.6, 0.4])


def scan(case, count=400_000):
    """The means at uniform draws that meet the constraints."""
    means = np.random.default_rng(0).random((4, count))
    means[2:] = means[:2] / 2 if case in ("either", "disc") else means[2:]
    return means[:, CASES[case][1](means)]


def tally(problem, count, means=OBSERVED):
    return sb.Tally(dict.fromkeys(problem.names, count), problem.by_name(means))


@pytest.mark.parametrize("count", [0, 10])
@pytest.mark.parametrize("case", CASES)
def test_the_posterior_agrees_with_rejection(case, count):
    problem, means = CASES[case][0](family="bernoulli"), scan(case)
    weights = special.softmax(-count * kl("bernoulli", OBSERVED[:, None], means).sum(0))
    draws = sb.posterior(problem, tally(problem, count) if count else None)["posterior"]["mean"]
    draws = draws.values.reshape(-1, 4).T
    assert CASES[case][1](draws).mean() > 0.999
    np.testing.assert_allclose(draws.mean(1), means @ weights, atol=0.025)
    np.testing.assert_allclose(
        draws.std(1), np.cov(means, aweights=weights).diagonal() ** 0.5, atol=0.02
    )


@pytest.mark.parametrize("case", CASES)
def test_sets_agree_with_a_scan(case):
    problem, means = CASES[case][0](sigma=0.2), scan(case, 2_000_000)
    for truth in means[:, :4].T:
        confidence = sb.confidence_set(problem, tally(problem, 150, truth))
        half = np.sqrt(2 * 3 * 0.2**2 * np.log(600) / 150)
        winners = means[:, (abs(means - truth[:, None]) < half).all(0)].argmax(0)
        scanned = {problem.names[k] for k in winners}  # it sees no ties, as at the square's corner
        assert scanned <= {*confidence.candidates}
        assert confidence.set.contains(tuple(truth[: len(problem.symbols)].tolist()))
        assert case != "lipschitz" or len(confidence.candidates) <= len(scanned) + 1


def test_likelihood_sets_of_many_parameters_use_the_structure():
    means = np.array([0.1, 0.3, 0.7, 0.3, 0.2, 0.1])
    problem = unimodal(6, (0, 1), sigma=1)
    data = sb.Tally(problem.by_name([1, 5000, 5000, 5000, 1, 1]), problem.by_name(means))
    assert sb.confidence_set(problem, data, sb.Likelihood()).candidates == ("arm3",)
    agent = sb.Agent(problem, "ts-theta")
    agent.observe(data)
    assert agent.verdict().answer == "stop-if-model-holds" and agent.verdict().arm == "arm3"
    assert sb.check(problem, tally(problem, 900, means)).ok
    assert not sb.check(problem, tally(problem, 900, 1 - means)).ok


@pytest.mark.parametrize("policy", ["ts-theta", "ossb", "ts-robust", "ucb-c", "identify"])
def test_policies_find_the_mode(policy):
    problem = unimodal(6, (0, 1), family="bernoulli")
    result = sb.simulate(problem, [0.1, 0.3, 0.5, 0.8, 0.5, 0.2], policy, 1000, 4)
    pulls = result["pulls"].isel(round=-1).sum("run").values.ravel()
    assert pulls.argmax() == 3 and pulls[0] < 0.05 * pulls.sum()


@pytest.mark.parametrize("case", ["unimodal", "disc"])
def test_an_agent_with_constraints_is_saved(case, tmp_path):
    agent = sb.Agent(CASES[case][0](family="bernoulli"))
    agent.observe(tally(agent.problem, 10))
    agent.save(tmp_path / "a.json")
    again = sb.Agent.load(tmp_path / "a.json")
    assert again.problem == agent.problem and again.choose(20) == agent.choose(20)
    assert "Next" in repr(again.status())


def test_a_model_file_has_constraints(tmp_path, cli):
    lines = ["sigma = 1", 'constraints = ["x <= y"]', "[params]", "x = [0, 1]", "y = [0, 1]"]
    (path := tmp_path / "m.toml").write_text(
        "\n".join([*lines, "[arms]", 'a = "x"', 'b = "y/2 + 1/4"'])
    )
    assert "(3/4, 1]" in cli("analyze", path)
    assert "breaks the constraint" in cli("analyze", path, "--truth", "0.9,0.2", status=2)


def test_constraints_narrow_a_range_a_table_segments_and_rivals():
    line = sb.Problem(["x", "1 - x"], {"x": (0, 1)}, 1, constraints="x**2 < 1/16")
    assert str(sb.analyze(line).optimal) == "{'arm1': EmptySet, 'arm2': Interval.Ropen(0, 1/4)}"
    steps = {"m": range(4), "n": range(4)}
    table = sb.Problem(["m", "n"], steps, 1, constraints="m < n")
    assert sb.confidence_set(table, None).candidates == ("arm2",)
    draws = sb.posterior(table, None)["posterior"]
    assert float(draws["m"].mean()) == pytest.approx(2 / 3, abs=0.08)
    both = {"x": sb.by("group", (0, 1)), "y": (0, 1)}
    split = sb.Problem(["x", "y"], both, 1, constraints="x < y", segments={"group": ["a", "b"]})
    assert sb.Agent(split, "ucb-c").status(segment="b").candidates == ("arm2 (b)",)
    rising, falling = (monotone(3, (0, 1), 0.1, decreasing=x) for x in (False, True))
    either = sb.Problem.either({"up": rising, "down": falling})
    p_model = sb.posterior(either, tally(either, 20, [0.2, 0.5, 0.8]))["constant_data"]["p_model"]
    assert p_model.sel(model="up") > 0.99


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        (["x < y", "y < x"], "leave Θ empty"),
        ("x + y > 2", "leave Θ empty"),
        ("x**2 + y**2 > 3", "leave Θ empty"),
        ("x > 1", "leave Θ empty"),
        ("1 > 2", "never holds"),
        ("x + y", "is not a condition"),
        ("(x > 0.5) == (y > 0.5)", "condition"),
        ("x < z", '"z"'),
        ([True], "Write it as text"),
        ("log(x - y) < 0", "constraint"),
    ],
)
def test_bad_constraints_are_refused(constraints, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.Problem(["x", "y"], SQUARE, 1, constraints=constraints)


def test_falling_demand_with_prices_is_exact():
    prices, means = np.arange(1, 6), np.array([0.9, 0.6, 0.2, 0.1, 0.05])
    utility = [f"{price}*mean" for price in prices]
    problem = monotone(5, (0, 1), decreasing=True, family="bernoulli", utility=utility)
    # A dearer price wins once its demand, and so that of the prices between, rises to 1.2 / price.
    confusing = np.maximum(means[2:], np.tri(3) * 1.2 / prices[2:, None])
    table = kl("bernoulli", means[2:], confusing)
    wanted = optimize.linprog(1.2 - (prices * means)[2:], -table, -np.ones(3)).fun
    analysis = sb.analyze(problem)
    assert float(analysis.at(means).lower_bound().constant) == pytest.approx(wanted, rel=1e-5)
    assert analysis.exact and analysis.at(means).epsilon["arm1"] == pytest.approx(0.1)
    data = tally(problem, 20_000, means)
    for kind in (sb.Bands(), sb.Likelihood()):
        assert sb.confidence_set(problem, data, kind).candidates == ("arm2",)
    result = sb.simulate(problem, means, ["ucb-c", "ossb"], 1000, 2)
    assert (result["pulls"].isel(round=-1).sum("run").argmax("arm") == 1).all()


def test_the_sizes_of_other_numbers_do_not_matter():
    sizes = {"N": {1e9, 2e9}, "p": {1e-5, 2e-5}}
    for rule in ("p <= 1e-5", "p < 2e-5", "100000*p <= 1", "sqrt(p*N) <= sqrt(N/100000)"):
        problem = sb.Problem(["N*p", "N*(3e-5 - p)"], sizes, 1, constraints=rule)
        assert not sb.analyze(problem).optimal["arm1"]
    wide = sb.analyze(lipschitz([0, 1, 2, 3], 1, (-1e9, 1e9), 1)).at([0, 0.3, 1.2, 2.2])
    assert float(wide.lower_bound().constant) == pytest.approx(26060 / 8153)
    wide = sb.analyze(unimodal(3, (0, 1e6), 1)).at([0.1, 0.7, 0.6995])
    assert float(wide.lower_bound().constant) == pytest.approx(2 / 0.6 + 2 / 0.0005)


def test_the_domain_tests_a_point():
    rule = "ITE(x > 0.5, y > 0.5, y < 0.5)"
    domain = sb.Problem(["x", "y"], SQUARE, 1, constraints=rule).domain
    assert domain.contains((0.7, 0.9)) and not domain.contains((0.2, 0.9))
    for whole in ((0, 1), {0.5, 0.8}):
        domain = sb.Problem(["x", "1 - x"], {"x": whole}, 1, constraints="x < 0.7").domain
        assert domain.contains(0.5) and not domain.contains(0.8)

"""Many segments: sampled block by block if they share a parameter, and as a stack if not."""

import numpy as np
import pytest
from oracles import matern
from scipy import special

import symbandit as sb
from symbandit.inference.misfit import MOST_ROUGH, OUTLIERS, SHARES
from symbandit.inference.posterior import working_posterior
from symbandit.inference.rough import OUTLIER_SHARE

X = np.array([1.0, 2.0, 3.0, 4.0])


def segments(count, slope):
    return sb.Problem(
        sb.each("a + b*x", x=X),
        {"a": sb.by("site", (-50, 50)), "b": slope},
        sigma=1,
        prior={"a": "Normal(0, 2)", "b": "Normal(0, 2)"},
        segments={"site": [f"s{i}" for i in range(count)]},
    )


def data(problem, misfit, count=40):
    rng, sites = np.random.default_rng(0), len(problem.cells.segments)
    means = (rng.normal(size=(sites, 1)) + 0.5 * X).ravel() + misfit * rng.normal(size=4 * sites)
    observed = rng.normal(means, count**-0.5)
    return observed, sb.Tally(dict.fromkeys(problem.names, count), problem.by_name(observed))


def design(sites):
    return np.c_[np.repeat(np.eye(sites), len(X), 0), np.tile(X, sites)]


def test_a_shared_slope_matches_the_closed_form():
    problem = segments(12, (-50, 50))
    (observed, tally), features = data(problem, 0), design(12)
    covariance = np.linalg.inv(40 * features.T @ features + np.eye(13) / 4)
    mean, sd = covariance @ features.T @ observed * 40, np.sqrt(np.diag(covariance))
    draws = sb.posterior(problem, tally)["posterior"]
    theta = np.array([draws[name].values.ravel() for name in problem.params])
    assert draws.attrs["method"] == "smc"
    assert abs((theta.mean(1) - mean) / sd).max() < 0.15 and abs(theta.std(1) / sd - 1).max() < 0.1


def gibbs(observed, features, spread, sweeps=6000):
    """The working model, by Gibbs steps on θ, the misfit and the outliers. It yields θ and τ."""
    rng, (sizes, chances) = np.random.default_rng(1), np.array(SHARES).T
    outlier, precision = OUTLIERS / len(observed) ** 0.5, np.eye(len(observed))
    curves = (sizes[:, None, None] * spread) ** 2 * matern(X) + np.eye(len(X)) / 40
    inverses, sites = np.linalg.inv(curves), len(observed) // len(X)
    log_priors = np.log(np.r_[MOST_ROUGH * chances, (1 - MOST_ROUGH) * chances])
    options = (np.r_[sizes, OUTLIER_SHARE][:, None] * spread) ** 2 + 1 / 40
    for _ in range(sweeps):
        weighted = features.T @ precision
        covariance = np.linalg.inv(weighted @ features + np.eye(features.shape[1]) / 4)
        theta = rng.multivariate_normal(covariance @ weighted @ observed, covariance)
        residuals = observed - features @ theta
        fits = np.exp(-(residuals**2) / options / 2) / np.sqrt(options)
        plain, wild = (1 - outlier) * fits[:-1], outlier * fits[-1]
        by_site = residuals.reshape(sites, -1)
        squares = np.einsum("sa,tab,sb->t", by_site, inverses, by_site)
        smooth = -(squares + sites * np.linalg.slogdet(curves)[1]) / 2
        odds = special.softmax(log_priors + np.r_[np.log(plain + wild).sum(1), smooth])
        is_smooth, i = divmod(rng.choice(len(odds), p=odds), len(sizes))
        is_wild = rng.random(len(wild)) < wild / (wild + plain[i])
        rough = np.diag(1 / np.where(is_wild, options[-1], options[i]))
        precision = np.kron(np.eye(sites), inverses[i]) if is_smooth else rough
        yield *theta, sizes[i] * spread


@pytest.mark.parametrize("misfit", [0, 0.3])
def test_the_reports_draws_for_many_segments_match_a_gibbs_sampler(misfit):
    problem = segments(20, (-50, 50))
    observed, tally = data(problem, misfit)
    sample = working_posterior(problem).sample(problem.statistics(tally).by_cell)
    expected = np.array([*gibbs(observed, design(20), sample.spread)])[500:]
    theta, sd = sample.draws.theta, expected.std(0)
    assert abs((theta.mean(0) - expected.mean(0)[:-1]) / sd[:-1]).max() < 0.35
    assert abs(theta.std(0) / sd[:-1] - 1).max() < 0.3
    assert abs(sample.draws.misfit.mean() - expected[:, -1].mean()) < 0.5 * sd[-1] + 0.01


def test_segments_that_share_nothing_are_compiled_once_and_saved(tmp_path):
    problem = segments(9, sb.by("site", (-50, 50)))
    observed, tally = data(problem, 0, count=4000)
    assert len(working_posterior(problem).init().grids) == 1
    agent = sb.Agent(problem, "ts-theta")
    agent.observe(tally)
    assert set(agent.choose(20, segment="s7")) == {"4"}
    agent.save(tmp_path / "agent.json")
    loaded = sb.Agent.load(tmp_path / "agent.json")
    assert loaded.probabilities(segment="s3") == agent.probabilities(segment="s3")
    fitted = np.array([*sb.check(problem, tally).means.values()])
    lines = [np.polyval(np.polyfit(X, means, 1), X) for means in observed.reshape(-1, len(X))]
    assert fitted == pytest.approx(np.ravel(lines), abs=1e-4)


@pytest.mark.parametrize("policy", ["ts-theta-c", "ts-robust-c", "design"])
def test_stacked_parts_serve_policies_that_take_the_engine(policy):
    problem = sb.Problem([*"abc"], dict.fromkeys("abc", (0, 1)), sigma=0.1)
    result = sb.simulate(problem, [{"a": 0.2, "b": 0.8, "c": 0.3}], policy, 60, 3)
    assert (result["recommended"] == "arm2").all()


def test_the_check_finds_each_segments_own_peak():
    x, sites = np.arange(1, 10), [f"s{i}" for i in range(14)]
    params = {"m": sb.by("site", (0, 10)), "h": (0, 2)}
    problem = sb.Problem(sb.each("h*exp(-(x - m)^2)", x=x), params, 1, segments={"site": sites})
    means = np.exp(-((x - np.resize([1.5, 8.2, 4], len(sites))[:, None]) ** 2)).ravel()
    tally = sb.Tally(dict.fromkeys(problem.names, 200), problem.by_name(means))
    assert sb.check(problem, tally).deviance < 1e-6


@pytest.mark.parametrize("filled", [2, 8])
def test_the_check_finds_discrete_parameters_among_empty_segments(filled):
    params = {"a": sb.by("site", (-5, 5)), "k": sb.by("site", {-1, 0, 1}), "b": (-1, 1)}
    sites = {"site": [f"s{i}" for i in range(8)]}
    problem = sb.Problem(sb.each("a + k*x + b*x^2", x=[1, 2, 3]), params, 1, segments=sites)
    means = {
        f"{x} (s{i})": (i % 3 - 1) * x + 0.05 * x * x for i in range(filled) for x in (1, 2, 3)
    }
    assert sb.check(problem, sb.Tally(dict.fromkeys(means, 200), means)).deviance < 1e-6

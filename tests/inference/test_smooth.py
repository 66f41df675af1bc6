"""The smooth misfit and the even prior, against dense algebra, closed forms and NUTS."""

import itertools

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import infer
from oracles import matern, tally_of
from scipy import special, stats

import symbandit as sb
from symbandit.inference.deviance import Deviance
from symbandit.inference.misfit import SHARES
from symbandit.inference.posterior import working_posterior
from symbandit.inference.rough import OUTLIER_SHARE


def deviance_of(problem, tally, misfit=None):
    with jax.enable_x64(True):
        return working_posterior(problem, misfit).deviance(problem.statistics(tally).by_cell)


def dense_means(features, observed, errors, curves, deviance):
    """The true means' mean and sd for θ ~ N(0, I), summed over every kind, size and outlier.

    `curves` is the covariance of the smooth kind, with zeros for the cells on no curve.
    """
    chance, smooth = special.expit([deviance.outlier, deviance.smooth])
    spread, is_on, rows = float(deviance.spread), np.diag(curves) > 0, []
    for (share, weight), is_smooth in itertools.product(SHARES, [False, True]):
        is_rough = ~is_on | (not is_smooth)
        for strays in itertools.product([0, 1], repeat=is_rough.sum()):
            sizes = np.zeros(len(observed))
            sizes[is_rough] = np.where(strays, OUTLIER_SHARE, share)
            prior = features @ features.T + spread**2 * (
                np.diag(sizes**2) + is_smooth * share**2 * curves
            )
            total = prior + np.diag(errors**2)
            log_prior = np.log(weight * np.where(is_smooth, smooth, 1 - smooth))
            log_prior += stats.bernoulli.logpmf(strays, chance).sum()
            mean = prior @ np.linalg.solve(total, observed)
            variance = np.diag(prior - prior @ np.linalg.solve(total, prior))
            evidence = stats.multivariate_normal(cov=total).logpdf(observed)
            rows.append([log_prior + evidence, *mean, *(variance + mean**2)])
    rows = np.array(rows)
    mean, square = np.split(special.softmax(rows[:, 0]) @ rows[:, 1:], 2)
    return mean, np.sqrt(square - mean**2)


def normal_problem(arms, params, **options):
    prior = dict.fromkeys(params, "Normal(0, 1)")
    return sb.Problem(arms, params, sigma=1, prior=prior, **options)


def bent_line():
    x = np.array([0.1, 0.2, 0.3, 0.5, 0.6, 0.9, 1.1])
    problem = normal_problem(sb.each("b*x", x=x), {"b": (-9, 9)})
    return problem, x[:, None], 0.4 * np.sin(5 * x), matern(x)


def with_a_control():
    x = np.array([0.1, 0.3, 0.4, 0.6, 1.1])
    problem = normal_problem(
        {"control": "a"} | sb.each("a + b*x", x=x), dict.fromkeys("ab", (-9, 9))
    )
    features, curves = np.c_[np.ones(6), np.r_[0, x]], np.pad(matern(x), (1, 0))
    return problem, features, np.r_[0.8, 0.4 * np.sin(5 * x)], curves


def in_segments():
    x = np.array([0.1, 0.2, 1.0])
    params = {"a": sb.by("shop", (-9, 9)), "c": sb.by("shop", (-9, 9)), "b": (-9, 9)}
    problem = normal_problem(sb.each("a + b*x + c*x/9", x=x), params, segments={"shop": [*"ABC"]})
    by_shop = [np.kron(np.eye(3), column[:, None]) for column in (np.ones(3), x / 9)]
    observed = np.array([0, 0.1, 1.5, 0, 0, -0.5, 1, 1, 1])
    return problem, np.c_[*by_shop, np.tile(x, 3)], observed, np.kron(np.eye(3), matern(x))


@pytest.mark.parametrize("case", [bent_line, with_a_control, in_segments])
def test_the_true_means_match_dense_algebra(case):
    problem, features, observed, curves = case()
    counts = np.where(np.arange(len(observed)) == 1, 1, 150)
    tally = tally_of(problem, counts, observed)
    mean, sd = dense_means(features, observed, counts**-0.5, curves, deviance_of(problem, tally))
    draws = sb.report(problem, tally).draws["posterior"]["mean"].values[0]
    assert abs((draws.mean(0) - mean) / sd).max() < 0.25
    assert draws.std(0) == pytest.approx(sd, rel=0.25)


def test_a_control_with_its_own_parameter_leaves_the_curve_alone(x64):
    arms, params = sb.each("b*x", x=[1, 2, 3, 5]), {"b": (-9, 9)}
    alone, both = (
        normal_problem(arms, params),
        normal_problem({"0": "c"} | arms, params | {"c": (-9, 9)}),
    )
    means, fits = np.array([[0.2], [0.4], [0.6], [1.0]]), []
    for problem, observed in ((alone, [0, 1, 1, 0]), (both, [0.5, 0, 1, 1, 0])):
        tally = problem.statistics(tally_of(problem, 50, observed)).by_cell
        posterior, cells = working_posterior(problem), np.arange(len(observed))[-4:]
        plain = Deviance.of(problem.noise.family, tally, 1.0)
        scale = posterior.scale(plain)._replace(spread=1.0, outlier=-2.0)
        fits.append(posterior.around(plain, scale).part(cells, np.array([0]))(means))
    assert fits[0] == pytest.approx(fits[1])


@pytest.mark.usefixtures("optimised")
def test_cells_with_no_sale_or_one_match_nuts(x64):
    x = np.linspace(0.02, 1, 50)
    problem = sb.Problem(
        sb.each("expit(a - x)", x=x),
        {"a": (-9, 3)},
        family="bernoulli",
        prior={"a": "Normal(-3, 1)"},
    )
    sales = np.isin(np.arange(50), [*range(0, 20, 2), *range(21, 50, 3)]).astype(int)
    tally = tally_of(problem, 20, sales / 20)
    deviance, root = deviance_of(problem, tally, 1.0), np.linalg.cholesky(matern(x))
    tau = float(deviance.spread * deviance.curves.link_ratio[0])

    def model():
        level = numpyro.sample("a", dist.Normal(-3, 1))
        curve = root @ numpyro.sample("curve", dist.Normal(np.zeros(50)))
        mean = numpyro.deterministic("mean", jax.nn.sigmoid(level - x + tau * curve))
        numpyro.sample("sales", dist.Binomial(20, mean), obs=sales)

    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=300, num_samples=2000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    exact = mcmc.get_samples()["mean"]
    drawn = working_posterior(problem, 1.0).sample(problem.statistics(tally).by_cell).draws.mean
    assert np.median(drawn, 0).mean() == pytest.approx(0.02, abs=0.003)
    for share in (0.1, 0.5, 0.9):
        assert np.quantile(drawn, share, 0) == pytest.approx(np.quantile(exact, share, 0), rel=0.2)


@pytest.mark.parametrize("door", ["report", "posterior", "numpyro_model"])
def test_a_parameter_with_no_prior_is_even_in_the_means(door):
    doses = np.array([0.1, 1])
    problem = sb.Problem(sb.each("d/(half + d)", d=doses), {"half": (0.01, 2)}, sigma=1)
    if door == "numpyro_model":
        predictive = infer.Predictive(sb.numpyro_model(problem, robust=True), num_samples=4000)
        draws = predictive(jax.random.key(0))["half"]
    else:
        idata = (
            sb.report(problem).draws
            if door == "report"
            else sb.posterior(problem, None, robust=True)
        )
        draws = idata["posterior"]["half"].values.ravel()
    points = np.array([0.01, 0.05, 0.2, 1, 2])
    fall = -(doses / (points[:, None] + doses)).sum(1)
    expected = 0.8 * (fall - fall[0]) / np.ptp(fall) + 0.2 * (points - 0.01) / 1.99
    assert (draws[:, None] <= points).mean(0) == pytest.approx(expected, abs=0.04)
    stated = sb.posterior(problem, None)["posterior"]["half"]
    assert float(stated.median()) == pytest.approx(1, abs=0.1)


def test_several_parameters_are_even_too_and_a_stated_prior_is_kept():
    params, prior = {"p": (0, 1), "q": (0, 1)}, {"q": "Uniform(0, 1)"}
    problem = sb.Problem(["p", "p*q"], params, family="bernoulli", prior=prior)
    draws = sb.report(problem).draws["posterior"]
    assert float((draws["q"] < 0.1).mean()) == pytest.approx(0.1, abs=0.03)
    assert 0.15 < float((draws["p"] < 0.1).mean()) < 0.26  # Jeffreys's prior gives 0.2, and √p 0.32


def test_many_arms_have_a_gradient_in_32_bits():
    problem = sb.Problem(sb.each("a*x", x=np.arange(1, 402) / 40), {"a": (0, 1)}, sigma=1)
    model = sb.numpyro_model(problem, sb.Tally({"1": 9}, {"1": 0.9}), robust=True)

    def density(a):
        return infer.util.log_density(model, (), {}, {"a": a, "seed": 0.0})[0]

    assert 0 < jax.jit(jax.grad(density))(0.5) < 9


def test_an_infinite_integral_keeps_the_uniform_prior():
    problem = sb.Problem(["1/x", "2/x"], {"x": "(0, 1]"}, sigma=1)
    assert float(sb.report(problem).draws["posterior"]["x"].median()) == pytest.approx(
        0.5, abs=0.05
    )

import warnings

import choose_a_dose
import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import sympy as sp
from numpyro import infer
from scipy import stats

import symbandit as sb
from symbandit.data.arrays import TallyArrays
from symbandit.inference import samplers
from symbandit.inference.observed import Observed
from symbandit.inference.posterior import stated_posterior

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz as az

ALARM = 1e-6  # the false-alarm rate of each statistical test


def follows(draws, law):
    return stats.kstest(np.ravel(draws), law.cdf).pvalue > ALARM


@pytest.mark.parametrize("count", [3, 10**6])
def test_normal_conjugate(count):
    problem = sb.Problem(
        {"a": "theta", "b": "2*theta"},
        {"theta": ("-oo", "oo")},
        2,
        prior={"theta": dist.Normal(1, 3)},
    )
    idata = sb.posterior(problem, sb.Tally({"a": count, "b": 1}, {"a": 0.4, "b": -1}))
    precision = 1 / 9 + count / 4 + 1
    law = stats.norm((1 / 9 + 0.1 * count - 0.5) / precision, precision**-0.5)
    assert follows(idata["posterior"]["theta"], law) and follows(
        idata["prior"]["theta"], stats.norm(1, 3)
    )
    assert idata["constant_data"]["p_best"][0] == pytest.approx(law.cdf(0), abs=0.04)


@pytest.mark.parametrize("method", ["auto", "smc", "nuts"])
def test_beta_conjugate(method):
    problem = sb.Problem({"a": "p"}, {"p": (0, 1)}, family="bernoulli", prior={"p": "Beta(0.5, 2)"})
    idata = sb.posterior(problem, sb.Tally({"a": 20}, {"a": 0.15}), method=method)
    assert follows(idata["posterior"]["p"][:, ::8], stats.beta(3.5, 19))


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (dist.Exponential(2.0), stats.expon(0, 0.5)),
        ("LogNormal(0, 1)", stats.lognorm(1)),
        ("Normal(-3, 0.5)", stats.norm(-3, 0.5)),
    ],
)
def test_any_prior_is_cut_to_the_domain(prior, law):
    problem = sb.Problem({"a": "theta"}, {"theta": [(0.5, 1), (2, 3)]}, 1, prior={"theta": prior})
    idata = sb.posterior(problem, sb.Tally())
    for group in ("prior", "posterior"):
        x = np.ravel(idata[group]["theta"])
        assert (((x >= 0.5) & (x <= 1)) | ((x >= 2) & (x <= 3))).all()
        mass = law.sf(0.5) - law.sf(x.clip(0.5, 1)) + law.sf(2) - law.sf(x.clip(2, 3))
        assert follows(mass / (law.sf(0.5) - law.sf(1) + law.sf(2) - law.sf(3)), stats.uniform())


def test_two_modes_get_half_the_draws_each():
    tally = sb.Tally({"a": 10_000}, {"a": 1})
    one = sb.Problem({"a": "theta^2"}, {"theta": (-2, 3)}, 1)
    two = sb.Problem({"a": "theta^2 + b", "b": "b"}, {"theta": (-2, 3), "b": (-0.1, 0.1)}, 1)
    for problem, tolerance in ((one, 0.04), (two, 0.07)):
        assert (sb.posterior(problem, tally)["posterior"]["theta"] > 0).mean() == pytest.approx(
            0.5, abs=tolerance
        )
    with pytest.warns(UserWarning, match="R-hat"):
        sb.posterior(one, tally, method="nuts", chains=32, draws=100)


def test_flat_stretches_jumps_and_spikes():
    stairs = sb.Problem({"a": "floor(theta)"}, {"theta": (0, 4)}, 1)
    assert follows(
        sb.posterior(stairs, sb.Tally({"a": 500}, {"a": 2}))["posterior"]["theta"],
        stats.uniform(2, 1),
    )
    spike = sb.Problem({"a": "exp(-((theta - 0.3)/1e-6)^2)"}, {"theta": (0, 1)}, 1)
    assert (
        abs(sb.posterior(spike, sb.Tally({"a": 500}, {"a": 1}))["posterior"]["theta"] - 0.3).max()
        < 1e-6
    )


def test_weights_on_a_finite_set():
    problem = sb.Problem(
        {"a": "theta"}, {"theta": {0, 1, 2}}, 1, prior={"theta": {2: 5, 0: 1, 1: 2}}
    )
    draws = np.ravel(sb.posterior(problem, sb.Tally({"a": 2}, {"a": 0.5}))["posterior"]["theta"])
    weights = [1, 2, 5] * stats.norm.pdf(0.5, [0, 1, 2], 0.5**0.5)
    assert (
        stats.chisquare(np.bincount(draws.astype(int)), 4000 * weights / weights.sum()).pvalue
        > ALARM
    )


def test_a_joint_prior_gives_the_linear_closed_form():
    covariance, design = np.array([[1, 0.8], [0.8, 2]]), np.array([[1, 0], [1, 1]])
    prior = "MultivariateNormal([0, 0], [[1, 0.8], [0.8, 2]])"
    problem = sb.Problem(["a", "a + b"], dict.fromkeys("ab", ("-oo", "oo")), 1, prior=prior)
    draws = sb.posterior(problem, sb.Tally({"arm1": 4, "arm2": 4}, {"arm1": 1, "arm2": 3}))[
        "posterior"
    ]
    spread = np.linalg.inv(np.linalg.inv(covariance) + 4 * design.T @ design)
    for name, mean, variance in zip(
        "ab", spread @ design.T @ [4, 12], np.diag(spread), strict=True
    ):
        assert follows(draws[name][:, ::4], stats.norm(mean, variance**0.5))


@pytest.mark.parametrize(
    ("arms", "trials"), [(["sin(3*a)", "Abs(a)"], 300), (["a*b", "a^2 - b"], 120)]
)
@pytest.mark.usefixtures("optimised")
def test_simulation_based_calibration(arms, trials, x64):
    symbols = sorted(sp.Add(*map(sp.sympify, arms)).free_symbols, key=str)
    problem = sb.Problem(arms, dict.fromkeys(symbols, (-1, 2)), 0.5, prior={"a": "Normal(0, 1)"})
    rng, means, ranks = np.random.default_rng(0), sp.lambdify(symbols, [*map(sp.sympify, arms)]), []
    for seed in range(trials):
        truth = np.array([stats.truncnorm(-1, 2).rvs(random_state=rng), rng.uniform(-1, 2)])[
            : len(symbols)
        ]
        counts = np.array([30.0, 3.0])
        tally = TallyArrays(
            counts, rng.normal(counts * means(*truth), 0.5 * counts**0.5), np.zeros(2)
        )
        data = Observed(tally, problem.noise.known, np.ones(()))
        (draws,), _ = samplers.by_grids(stated_posterior(problem), (), (1, 99), data, seed)
        ranks.append(((np.asarray(draws) < truth).sum(0) + rng.random()) / 100)
    assert all(follows(column, stats.uniform()) for column in np.transpose(ranks))


def test_the_beetles_give_the_published_posterior():
    """Bliss (1935), with the priors and the posterior of the BUGS example "Beetles"."""
    doses = [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.861, 1.8839]
    data = pd.DataFrame(
        {
            "arm": doses,
            "count": [59, 60, 62, 56, 63, 59, 62, 60],
            "sum": [6, 13, 18, 28, 52, 53, 61, 60],
        }
    )
    problem = sb.Problem(
        sb.each("expit(centre + beta*(dose - 1.793425))", dose=doses),
        dict.fromkeys(["centre", "beta"], ("-oo", "oo")),
        family="bernoulli",
        prior=dict.fromkeys(["centre", "beta"], dist.Normal(0, 1000**0.5)),
    )
    draws = sb.posterior(problem, data)["posterior"]
    alpha = draws["centre"] - 1.793425 * draws["beta"]
    assert (alpha.mean(), alpha.std()) == pytest.approx((-60.78, 5.168), abs=0.45)
    assert (draws["beta"].mean(), draws["beta"].std()) == pytest.approx((34.30, 2.904), abs=0.25)


def test_sigma_can_have_a_prior():
    rewards = np.random.default_rng(0).normal(1, 3, 40)
    problem = sb.Problem({"a": "theta"}, {"theta": (-50, 50)}, sigma=dist.LogUniform(0.1, 100))
    draws = sb.posterior(problem, pd.DataFrame({"arm": "a", "reward": rewards}))["posterior"]
    assert follows(draws["theta"][:, ::4], stats.t(39, rewards.mean(), stats.sem(rewards)))
    assert follows(40 * rewards.var() / draws["sigma"][:, ::4] ** 2, stats.chi2(39))
    with pytest.raises(sb.InputError, match="stated sigma"):
        sb.simulate(problem, 1)


def test_the_model_works_in_a_users_own_mcmc():
    problem = sb.Problem(
        {"a": "theta"}, {"theta": (0, "oo")}, 1, prior={"theta": dist.Exponential(1.0)}
    )
    sb.posterior(problem, sb.Tally())  # in 64 bits, before the user's 32
    mcmc = infer.MCMC(
        infer.NUTS(sb.numpyro_model(problem)), num_warmup=300, num_samples=3000, progress_bar=False
    )
    mcmc.run(jax.random.key(0), sb.Tally({"a": 4}, {"a": 0.5}))
    assert follows(mcmc.get_samples()["theta"][::15], stats.truncnorm(-0.5, np.inf, 0.25, 0.5))


def test_arviz_takes_the_result_and_new_data_compile_nothing(tmp_path):
    problem, rng = sb.load("pricing"), np.random.default_rng(0)

    def data(count):
        return pd.DataFrame({"arm": 0.7, "reward": rng.normal(0.36, 0.1, count)})

    sb.posterior(problem, data(30))
    events, rows = [], data(50)

    def listen(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    idata = sb.posterior(problem, rows, seed=5)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not [event for event in events if "compile" in event]

    assert float(az.summary(idata).loc["theta", "r_hat"]) < 1.02
    expected = stats.norm.logpdf(rows["reward"], float(idata["posterior"]["mean"][0, 0, 2]), 0.1)
    np.testing.assert_allclose(idata["log_likelihood"]["reward"][0, 0], expected)
    loo = az.loo(idata)
    assert 0.2 < (loo.p if hasattr(loo, "elpd") else loo.p_loo) < 3
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # between ArviZ and Matplotlib
        az.plot_trace(idata, var_names=["theta"])
    idata.to_netcdf(str(tmp_path / "fit.nc"))
    assert az.from_netcdf(tmp_path / "fit.nc")["posterior"]["theta"].shape == (4, 1000)


@pytest.mark.parametrize(
    ("domain", "prior", "message"),
    [
        ((0, "oo"), None, "is missing"),
        ((0, 1), "Nromal(0, 1)", 'Did you mean "Normal"'),
        ((0, 1), "Normal(0, -1)", "NumPyro refuses"),
        ((-2, -1), "Exponential(1)", "no mass"),
        ((0, 1), "Poisson(3)", "discrete"),
        ((0, 1), "__import__('os')", "Write a distribution"),
    ],
)
def test_bad_priors(domain, prior, message):
    with pytest.raises(sb.InputError, match=f'prior of "theta" .*{message}'):
        sb.posterior(sb.Problem({"a": "theta"}, {"theta": domain}, 1, prior=prior), sb.Tally())


def test_the_dose_example_runs_without_a_file():
    chances = choose_a_dose.main()
    assert chances.sum() == pytest.approx(1) and chances["0"] < 0.2


@pytest.mark.parametrize("options", [{"sigma": "HalfNormal(2)"}, {"family": "bernoulli"}])
def test_the_model_has_a_reward_for_each_row(options):
    problem = sb.Problem(["theta", "theta/2"], {"theta": (0, 1)}, **options)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"arm": ["arm1", "arm2"] * 40, "reward": rng.binomial(1, [0.6, 0.3] * 40)})
    model = sb.numpyro_model(problem, data)
    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=300, num_samples=1000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    own, ours = az.from_numpyro(mcmc, log_likelihood=True), sb.posterior(problem, data)
    scores = [
        loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo for loo in map(az.loo, (own, ours))
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.5)
    rewards = infer.Predictive(model, mcmc.get_samples())(jax.random.key(1))["reward"]
    assert rewards.shape == (1000, 80) and rewards.std(0).min() > 0.3
    assert rewards[:, ::2].mean() == pytest.approx(
        float(ours["posterior"]["theta"].mean()), abs=0.03
    )


@pytest.mark.parametrize(
    "formula", ["sqrt(reward) if reward > 0 else reward", "reward + sqrt(Max(reward, 0))"]
)
def test_nuts_crosses_a_branch_that_has_no_slope(formula):
    problem = sb.Problem({"a": formula}, {"reward": (-3, 3)}, 1)
    draws = sb.posterior(problem, sb.Tally({"a": 100}, {"a": -1}), method="nuts")["posterior"]
    assert follows(draws["reward"][:, ::8], stats.norm(-1, 0.1))


@pytest.mark.parametrize(("method", "top"), [("smc", 1), ("smc", 0.95), ("nuts", 0.95)])
def test_a_dirichlet_prior_gives_its_conjugate_posterior(method, top):
    params = dict.fromkeys("abc", (0, top))
    problem = sb.Problem(["a", "b", "c"], params, family="bernoulli", prior="Dirichlet([2, 3, 4])")
    draws = sb.posterior(problem, sb.Tally({"arm1": 40}, {"arm1": 0.25}), method=method)[
        "posterior"
    ]
    assert draws.attrs["ess"] > 1000 and follows(draws["a"][:, ::8], stats.beta(12, 37))
    assert follows((draws["b"] / (draws["b"] + draws["c"]))[:, ::8], stats.beta(3, 4))

import itertools
import warnings

import jax
import numpy as np
import pytest
from numpyro import infer
from oracles import tally_of
from scipy import special, stats

import symbandit as sb
from symbandit._jax import keys
from symbandit.inference.misfit import OUTLIERS, SHARES
from symbandit.inference.posterior import working_posterior
from symbandit.inference.rough import OUTLIER_SHARE

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz as az

X = np.linspace(-1, 1, 5)


def spread_of(problem, tally):
    """S, which the oracles take as given."""
    with jax.enable_x64(True):
        return float(working_posterior(problem).deviance(problem.statistics(tally).by_cell).spread)


def linear_posterior(features, observed, errors, spread):
    """Closed form for θ ~ N(0, 1): the mean and sd of θ, and the mean of each true mean."""
    (arms, size), found = features.shape, []
    chance = OUTLIERS / arms**0.5
    for (share, weight), out in itertools.product(SHARES, itertools.product([0, 1], repeat=arms)):
        between = features @ features.T
        between += np.diag((np.where(out, OUTLIER_SHARE, share) * spread) ** 2)
        cover = between + np.diag(errors**2)
        pull = np.linalg.solve(cover, observed)
        log = np.log(weight * np.where(out, chance, 1 - chance).prod())
        log -= (np.linalg.slogdet(cover)[1] + pull @ observed) / 2
        theta = features.T @ pull
        variance = 1 - np.diag(features.T @ np.linalg.solve(cover, features))
        found.append([log, *theta, *(variance + theta**2), *(between @ pull)])
    found = np.array(found)
    theta, seconds, means = np.split(special.softmax(found[:, 0]) @ found[:, 1:], [size, 2 * size])
    return theta, np.sqrt(seconds - theta**2), means


def linear(size, arms):
    features = np.random.default_rng(size).normal(size=(arms, size)).round(2)
    names = [f"w{i}" for i in range(size)]
    formulas = [" + ".join(map("{}*{}".format, row, names)) for row in features]
    ranges, prior = dict.fromkeys(names, (-9, 9)), dict.fromkeys(names, "Normal(0, 1)")
    return sb.Problem(formulas, ranges, sigma=1, prior=prior), features


@pytest.mark.parametrize(("size", "arms"), [(1, 5), (6, 10)])
def test_the_policys_posterior_stays_accurate_as_data_grow(size, arms, x64):
    problem, features = linear(size, arms)
    posterior, rng = working_posterior(problem), np.random.default_rng(0)
    truth = features @ rng.normal(size=size)

    @jax.jit
    def thetas(tally, rngs):
        states = jax.vmap(lambda rng: posterior.current(posterior.init(), tally, rng))(rngs)
        return states.ensemble.value.members.theta

    for count, lift in [(3, 0), (300, 0), (10**7, 0), (10**4, 2)]:
        errors = np.full(arms, count**-0.5)
        observed = truth + errors * rng.normal(size=arms) + lift * (np.arange(arms) == 2)
        tally = tally_of(problem, count, observed)
        mean, sd, _ = linear_posterior(features, observed, errors, spread_of(problem, tally))
        draws = np.hstack(
            thetas(problem.statistics(tally).by_cell, jax.random.split(keys.key(0), 8))
        )
        assert abs((draws.mean(1) - mean) / sd).max() < 0.3
        # The sd is set by rare wide misfits, so the centre is held to the data's own precision.
        narrow = np.sqrt(np.diag(np.linalg.inv(features.T @ features * count + np.eye(size))))
        width = np.subtract(*np.percentile(draws, [84, 16], 1)) / 2
        assert (0.75 * narrow < width).all() and (width < 1.3 * sd).all()
        assert count < 10**7 or (width < 2 * narrow).all()


@pytest.mark.parametrize("method", ["auto", "nuts", "numpyro_model"])
def test_the_robust_posterior_matches_the_closed_form(method):
    problem, features = linear(2, 6)
    observed = features @ [0.5, -1] + [0.1, -0.2, 1.2, 0, 0.1, 0]
    tally = tally_of(problem, 12, observed)
    if method == "numpyro_model":
        model = infer.NUTS(sb.numpyro_model(problem, robust=True))
        mcmc = infer.MCMC(model, num_warmup=500, num_samples=3000, progress_bar=False)
        mcmc.run(jax.random.key(0), tally)
        idata = az.from_numpyro(mcmc, log_likelihood=True)
        assert idata["log_likelihood"]["reward"].shape == (1, 3000, 6)
    else:
        idata = sb.posterior(problem, tally, method=method, robust=True)
    found = idata["posterior"].mean(("chain", "draw"))
    theta, sd, means = linear_posterior(
        features, observed, np.full(6, 12**-0.5), spread_of(problem, tally)
    )
    assert abs(([found["w0"], found["w1"]] - theta) / sd).max() < 0.2
    assert found["mean"].values == pytest.approx(means, abs=0.04)


def test_rare_conversions_match_the_beta_binomial_model():
    problem = sb.Problem(
        sb.each("expit(a - x/2)", x=X), {"a": (-5, -2)}, family="bernoulli", utility="(x + 3)*mean"
    )
    counts, sales = np.array([400, 2000, 5000, 800, 100]), np.array([17, 73, 200, 14, 1])
    tally = tally_of(problem, counts, sales / counts)
    spread, chance = spread_of(problem, tally), OUTLIERS / 5**0.5
    formula = special.expit(np.linspace(-5, -2, 1500)[:, None] - X / 2)

    def arm(mean, sd):
        """The likelihood and the posterior mean under a Beta prior."""
        size = np.maximum(mean * (1 - mean) / max(sd, 1e-5) ** 2, 1)
        a, b = mean * size, (1 - mean) * size
        return stats.betabinom.pmf(sales, counts, a, b), (a + sales) / (size + counts)

    total, sums, (lone, lone_mean) = 0, 0, arm(formula, OUTLIER_SHARE * spread)
    for share, weight in SHARES:
        own, mean = arm(formula, share * spread)
        both = (1 - chance) * own + chance * lone
        means = ((1 - chance) * own * mean + chance * lone * lone_mean) / both
        total, sums = total + weight * both.prod(1).sum(), sums + weight * both.prod(1) @ means
    draws = sb.posterior(problem, tally, robust=True)["posterior"]["mean"]
    over = ("chain", "draw")
    assert abs((draws.mean(over) - sums / total) / draws.std(over)).max() < 0.3


def test_status_says_how_well_the_formulas_hold():
    problem, features = linear(1, 5)

    def departures(count, errors):
        agent = sb.Agent(problem)
        agent.observe(tally_of(problem, count, features[:, 0] + errors))
        assert repr(agent.status().departures) in repr(agent.status())
        return agent.status().departures

    assert sb.Agent(problem).status().departures.holds == "unknown"
    right = departures(5000, 0)
    assert (right.holds, right.arms) == ("well", {})
    lifted = departures(5000, [0, 0, 1, 0, 0])
    assert lifted.holds == "well" and lifted.arms == {problem.names[2]: pytest.approx(1, abs=0.05)}
    assert departures(5000, [1, -1, 1.5, 2, -2]).holds == "poorly"


@pytest.mark.parametrize("count", [10**4, 10**6])
@pytest.mark.usefixtures("optimised")
def test_a_vague_prior_hides_neither_a_right_formula_nor_a_wrong_one(count):
    problem = sb.Problem(sb.each("a + b*x", x=X), dict.fromkeys("ab", (-1000, 1000)), sigma=1)
    right = tally_of(problem, count, 500 + 0.2 * X)
    slopes = sb.posterior(problem, right, robust=True)["posterior"]["b"]
    assert (abs(slopes - 0.2) < 0.05).mean("draw").min() > 0.9
    zigzag = sb.Tally(
        *(dict(zip(problem.names, x, strict=False)) for x in ([count] * 4, [1, 3, 0, 2]))
    )
    for tally, is_well in (right, True), (zigzag, False):
        agent = sb.Agent(problem)
        agent.observe(tally)
        assert (agent.status().departures.holds == "well") == is_well
        assert agent.status().departures.spread < 10


def test_formulas_that_cannot_be_wrong_are_not_blamed():
    problem = sb.Problem(["a", "b"], dict.fromkeys("ab", (0, 1)), family="bernoulli")
    agent = sb.Agent(problem)
    agent.observe(tally_of(problem, 1000, [0.02, 0.03]))
    assert (agent.status().departures.holds, agent.status().departures.arms) == ("unknown", {})
    draws = sb.posterior(problem, agent.tally, robust=True)["posterior"]
    assert draws["a"].median() == pytest.approx(0.02, abs=0.005)


def test_the_model_has_misfits_in_32_bits_too():
    problem = sb.Problem(sb.each("expit(a - x/2)", x=X), {"a": (-5, -2)}, family="bernoulli")
    model = sb.numpyro_model(problem, robust=True)
    found = infer.Predictive(model, num_samples=2000)(jax.random.key(0))
    assert (found["misfit"] == 0).mean() == pytest.approx(SHARES[0][1], abs=0.05)

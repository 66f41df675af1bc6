import jax
import numpy as np
import pytest
import trials
from scipy import stats

import symbandit as sb
from symbandit._jax import keys
from symbandit.data.arrays import TallyArrays
from symbandit.inference.posterior import stated_posterior


@pytest.mark.usefixtures("optimised")
def test_drawing_theta_beats_ts_c(three_arm):
    regret = sb.simulate(three_arm, [0.5, 1.5, 2.6], ["ts-theta", "ts-c"], 5000, 300)["regret"]
    theta, plain = regret[..., -1].median("run")
    assert (theta < 0.9 * plain).all()


@pytest.mark.parametrize("arms", [["a", "0.3"], ["a + b", "a - b"]])
@pytest.mark.parametrize("count", [10, 10**6])
def test_draws_stay_accurate_as_the_posterior_narrows(arms, count, x64):
    """The belief is laid at two thirds of the data, as it would be in the middle of a run."""
    problem = sb.Problem(arms, dict.fromkeys("ab"[: 1 + ("b" in arms[0])], (-5, 5)), 1)
    posterior = stated_posterior(problem)

    def tally(n):
        return TallyArrays(np.full(2, n), n * np.array([0.7, 0.3]), np.zeros(2))

    def draw(run):
        rng = keys.stream(0, run, keys.Purpose.CHOOSE)
        state = posterior.current(posterior.init(), tally(count / 1.5), rng)
        state = posterior.current(state, tally(count / 1), rng := jax.random.fold_in(rng, 99))
        return posterior.draw(state, tally(count / 1), rng).theta.sum()

    draws = jax.jit(jax.vmap(draw))(np.arange(500))
    assert stats.kstest(draws, stats.norm(0.7, count**-0.5).cdf).pvalue > 1e-6


def test_truths_are_drawn_from_the_prior():
    problem = sb.Problem(
        ["theta", "1 - theta"], {"theta": (0, 1)}, 1, prior={"theta": "Beta(2, 5)"}
    )
    result = sb.simulate(problem, "prior", "ts-theta-c", 20, 500)
    theta = result["theta"][:, 0]
    assert stats.kstest(theta, stats.beta(2, 5).cdf).pvalue > 1e-6
    np.testing.assert_allclose(result["gap"].sum("arm"), abs(1 - 2 * theta))
    with pytest.warns(UserWarning, match="prior has no effect"):
        sb.simulate(problem, 0.2, "ucb", 5, 1)


def test_a_utility_that_names_a_parameter():
    problem = sb.Problem(
        sb.each("e0 + dose*e0/4", dose=[0, 1, 2]),
        {"e0": (0.5, 2)},
        0.2,
        utility="-Abs(mean - e0 - 0.3)",
    )
    assert (sb.simulate(problem, 1.2, "ts-theta", 200, 4)["recommended"] == "1").all()
    with pytest.raises(sb.InputError, match="utility names a parameter"):
        sb.simulate(problem, 1.2, "ucb")


def test_cohorts_repeat_a_choice_and_batches_spread(three_arm):
    cohorts = sb.simulate(three_arm, 0.5, "uniform", 60, 4, cohort=5, checkpoints=12)
    assert (cohorts["pulls"] % 5 == 0).all()
    blind = sb.simulate(three_arm, 0.5, "ucb", 300, 4, batch=300)
    assert (blind["pulls"][0, :, -1] == 100).all()


@pytest.mark.usefixtures("optimised")
def test_the_dose_finding_trial_matches_the_published_table():
    """Aziz, Kaufmann and Riviere (2021), within 4 points and four standard errors of 150 runs."""
    recommended = [
        [78.9, 18.9, 2.2, 0, 0, 0],
        [0, 1.2, 17.8, 47.2, 25.9, 8],
        [4.3, 50.7, 39.4, 5.4, 0.1, 0.1],
    ]
    allocated = [
        [67, 18.8, 6.3, 2.3, 1, 4.6],
        [13.6, 14.6, 18.2, 20.3, 12.5, 20.7],
        [26.3, 31.2, 22.3, 8.8, 3.2, 8.2],
    ]
    for found, table in zip(
        trials.published(150), map(np.array, (recommended, allocated)), strict=True
    ):
        assert (abs(found - table) < 4 + 4 * np.sqrt(table * (100 - table) / 150)).all()

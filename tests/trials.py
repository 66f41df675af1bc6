"""Dose trials: their rules by quadrature, and the design behind a published table."""

import jax
import jax.numpy as jnp
import numpy as np
from dose_finding import SCENARIOS
from scipy.special import softmax

import symbandit as sb
from symbandit.engine.keys import Streams

SKELETON = np.array([0.06, 0.12, 0.2, 0.3, 0.4, 0.5])
_B = np.linspace(-7, 5, 12_001)
_TOXICITY = (SKELETON[:, None] ** np.exp(_B)).clip(1e-300, 1 - 1e-16)
_ABOVE = ((np.log(np.log(0.4) / np.log(SKELETON))[:, None] - _B) / 0.001 + 0.5).clip(0, 1)


def crm(**options):
    rules = {"cohort": 3, "max_step": 1, "limit": 0.4} | options.pop("rules", {})
    return sb.Problem(
        sb.each("p0**exp(b)", p0=options.pop("skeleton", SKELETON)),
        {"b": ("-oo", "oo")},
        family="bernoulli",
        utility="-Abs(mean - 0.3)",
        prior={"b": "Normal(0, 1.16)"},
        rules=rules,
        **options,
    )


def by_quadrature(counts, sums):
    """Each dose's chance of a toxicity above 0.4, and its posterior mean."""
    fits = sums @ np.log(_TOXICITY) + (counts - sums) @ np.log1p(-_TOXICITY)
    weights = softmax(fits - (_B / 1.16) ** 2 / 2, axis=-1)
    return weights @ _ABOVE.T, weights @ _TOXICITY.T


def skips(pulls):
    """The cohorts, in pulls by run, cohort and dose, that lie over one above all earlier ones."""
    given = np.diff(pulls, axis=1, prepend=0)
    assert np.isin(given, (0, 3)).all() and (given.sum(-1) <= 3).all()
    doses = np.where(given.any(-1), given.argmax(-1), -1)
    return int((np.diff(np.maximum.accumulate(doses, 1), prepend=-1) > 1).sum())


def breaches(result, tolerance=0.005):
    """Cohorts on a barred dose, trials that went on past the stop, and those that stopped too soon.

    `result` has a checkpoint at each cohort, and seed 0. A patient's reward is rebuilt from the
    round's random number, which is the same for every dose.
    """
    pulls, means = result["pulls"].values, result["mean"].values
    runs, cohorts = np.arange(len(pulls)), pulls.shape[1]

    def luck(run, t):
        return jax.random.uniform(jax.random.fold_in(Streams.of(0, run).reward, t))

    with jax.enable_x64(True):
        u = np.array(jax.vmap(jax.vmap(luck, (None, 0)), (0, None))(runs, np.arange(3 * cohorts)))
    given = np.diff(pulls, axis=1, prepend=0)
    toxic = (u.reshape(len(runs), cohorts, 3, 1) < means[:, None, None]).sum(2) * (given > 0)
    before = np.concatenate([pulls - given, toxic.cumsum(1) - toxic], -1).reshape(-1, 12)
    tallies, which = np.unique(before, axis=0, return_inverse=True)
    blocks = np.array_split(tallies, len(tallies) // 500 + 1)
    risks = np.concatenate([by_quadrature(x[:, :6], x[:, 6:])[0] for x in blocks])
    risks, goes_on = risks[which.ravel()].reshape(given.shape), given.any(-1)
    return (
        int(((given > 0) & (risks > 0.25 + tolerance))[..., 1:].sum()),
        int((goes_on & (risks[..., 0] > 0.9 + tolerance)).sum()),
        int((~goes_on & (risks[..., 0] < 0.9 - tolerance)).sum()),
    )


class StartUp:
    """Goes up one dose a cohort until the first toxicity, and then samples θ."""

    traceable = True
    thompson = sb.ThetaThompson()

    def init(self, engine):
        return self.thompson.init(engine)

    def choose(self, engine, state, tally, allowed, rng):
        arm, state = self.thompson.choose(engine, state, tally, allowed, rng)
        next_dose = (tally.counts > 0).sum()
        is_starting = (tally.sums.sum() == 0) & (next_dose < engine.n_arms)
        return jnp.where(is_starting, next_dose, arm), state

    def recommend(self, engine, state, tally):
        theta, _ = self.thompson.expectations(engine, state, tally)
        return engine.values(theta)[1].argmax()


def published(runs):
    """Aziz, Kaufmann and Riviere's design: percent recommended and allocated, by dose."""
    problem = sb.Problem(
        sb.each("expit(b0 + b1*logit(p0))", p0=SKELETON),
        params={"b0": ("-oo", "oo"), "b1": (0, "oo")},
        family="bernoulli",
        utility="-Abs(mean - 0.3)",
        prior={"b0": "Normal(0, 100)", "b1": "Exponential(1)"},
    )
    result = sb.simulate(problem, [*map(sb.Means, SCENARIOS)], StartUp(), 36, runs, cohort=3)
    doses = sb.summary(result, "arm")
    return (100 * doses[column].to_numpy().reshape(3, 6) for column in ("recommended", "share"))

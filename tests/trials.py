"""Dose trials: their rules by quadrature, and the design behind a published table."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from dose_finding import SCENARIOS
from scipy import stats
from scipy.special import softmax

import symbandit as sb
from symbandit._jax import keys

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


def breaches(result, tolerance=0.005):
    """How often each rule of `crm` was broken, in a study with a checkpoint at each cohort.

    The chances come from quadrature and from SciPy's Beta law, on each trial's own results.
    """
    pulls, toxicities = result["pulls"].values, result["toxicities"].values
    given, toxic = (np.diff(x, axis=1, prepend=0) for x in (pulls, toxicities))
    assert np.isin(given, (0, 3)).all() and (given.sum(-1) <= 3).all()
    goes_on, doses = given.any(-1), np.where(given.any(-1), given.argmax(-1), -1)
    counts, sums = (np.pad(x, ((0, 0), (1, 0), (0, 0))) for x in (pulls, toxicities))
    tallies, which = np.unique(
        np.dstack([counts, sums]).reshape(-1, 12), axis=0, return_inverse=True
    )
    blocks = np.array_split(tallies, len(tallies) // 500 + 1)
    risks = np.concatenate([by_quadrature(x[:, :6], x[:, 6:])[0] for x in blocks])
    risks = risks[which.ravel()].reshape(counts.shape)
    is_shown_unsafe = (counts >= 3) & (stats.beta.sf(0.4, 1 + sums, 1 + counts - sums) > 0.95)
    is_out = is_shown_unsafe.cumsum(-1) > 0
    is_barred = is_out | (risks > np.array([0.9, *[0.25] * 5]) + tolerance)
    may_stop = is_out[..., 0] | (risks[..., 0] > 0.9 - tolerance)
    steps, named = np.diff(doses, prepend=-1), result["recommended"].values[:, None]
    is_named = named == result["arm"].values
    faults = {
        "skipped": steps > 1,
        "escalated after toxicity": (steps[:, 1:] > 0) & (toxic.sum(-1)[:, :-1] > 0.3 * 3),
        "barred": (given > 0) & is_barred[:, :-1],
        "past the stop": goes_on & (is_barred[:, :-1, 0].cumsum(1) > 0),
        "stopped too soon": ~np.c_[goes_on, is_named.any(1)] & (may_stop.cumsum(1) == 0),
        "named untried or barred": is_named & (is_barred[:, -1] | (counts[:, -1] == 0)),
    }
    return {rule: int(is_broken.sum()) for rule, is_broken in faults.items()}


def path(text, names=tuple(map(str, SKELETON))):
    """The log of a path such as "1NNN 2NT?": each cohort's dose, and N, T or a blank a patient."""
    outcomes = {"N": 0, "T": 1, "?": np.nan}
    rows = [(names[int(cohort[0]) - 1], outcomes[x]) for cohort in text.split() for x in cohort[1:]]
    return pd.DataFrame(rows, columns=["arm", "reward"]).assign(id=range(len(rows)))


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
        state = self.thompson.view(engine).current(state, tally, keys.key(0))
        theta = state.ensemble.value.members.theta.mean(1)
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

"""Compiled code takes the cells' settings as data, and evaluates them as the exact formulas do."""

import jax
import numpy as np
import pandas as pd
import pytest
import sympy as sp

import symbandit as sb
from symbandit.sets.engine import engine_of


@pytest.fixture
def compilations(monkeypatch):
    monkeypatch.setenv("SYMBANDIT_CACHE", "off")
    events = []

    def listen(name, *_, **__):
        events.extend([name] * name.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


def shop(prices, income):
    return sb.Problem(
        sb.each("expit(a - b*price/income)", price=prices),
        {"a": sb.by("site", (-3, 1)), "b": (0, 1)},
        family="bernoulli",
        utility="(price - 0.5)*mean",
        segments={"site": ["north", "south"], "income": [income, 3]},
        prior={"b": "Beta(2, 3)"},
    )


def line(prices, rate):
    arms = sb.each("exp(-price*theta)*theta^power", price=prices, power=[rate, 2, 3])
    return sb.Problem(arms, {"theta": (0.1, 2)}, utility="price*mean")


def trial(doses, first):
    arms = sb.each("(dose/20)^exp(t)", dose=[first, *doses[1:]])
    rules = sb.Rules(cohort=3, limit=0.9, max_step=1)
    return sb.Problem(
        arms, {"t": (-2, 2)}, family="bernoulli", utility="-Abs(mean - 0.3)", rules=rules
    )


def cubic(doses, last):
    arms = sb.each("a + b*x + c*x^2 + d*x^3", x=[*doses, 12, 12 + last])
    return sb.Problem(arms, dict.fromkeys("abcd", (-1, 1)), 1, constraints=["a + b <= 0.5"])


@pytest.mark.parametrize("make", [shop, line, trial, cubic])
def test_other_settings_compile_nothing_on_the_default_path(make, compilations):
    def use(problem):
        segment = (problem.cells.segments or [None])[0]
        agent = sb.Agent(problem)
        agent.observe(agent.choose(segment=segment), 0, segment=segment)
        agent.probabilities(segment=segment)
        log = pd.DataFrame({"arm": problem.names * 12, "reward": 0})
        log.loc[np.arange(len(log)) % 5 == 0, "reward"] = 1
        sb.simulate(problem, "prior", agent.policy, 12, 3, segment=segment, dispersion=noise)
        sb.posterior(problem, log, draws=500)
        return repr(sb.report(problem, log))

    noise = 1 if make is line else None
    first = use(make([2.5, 5, 7.5], 1.5))
    assert compilations
    compilations.clear()
    assert use(make([3, 6, 9.99], 1)) != first and not compilations


@pytest.mark.parametrize(
    "mean",
    [
        "a + b*x/(1 + x)",
        "a*x^b",
        "(a - 2)^(2*x)",
        "(a + 1)^x + b",
        "Max(x - 1, 0)*a + b",
        "Piecewise((a, 3*x <= 1.5), (b*log(x - 0.5), True))",
        "floor(10*x)*a - b*(x - 1e-30 - 1)*1e20",
        "a*Abs(b - x) + sqrt(x*a)",
    ],
)
def test_templates_give_the_values_and_slopes_of_the_exact_formulas(mean, x64):
    arms = sb.each(mean, x=[0, 0.5, 1, 2, 3.5]) | {"control": "a*b"}
    params = {"a": sb.by("site", (0.1, 1)), "b": (0.1, 1)}
    problem = sb.Problem(arms, params, 1, utility="mean^2", segments={"site": ["p", "q"]})
    theta, engine = np.random.default_rng(0).uniform(0.1, 1, 3), engine_of(problem)
    at = dict(zip(problem.symbols, map(sp.Rational, theta), strict=True))
    exact = sp.Matrix([problem.means, problem.payoffs])
    assert np.allclose(engine.values(theta), np.array(exact.subs(at), float), rtol=1e-12)
    slopes = sp.Matrix(problem.means).jacobian(problem.symbols).subs(at)
    assert np.allclose(jax.jacrev(lambda x: engine.values(x)[0])(theta), np.array(slopes, float))

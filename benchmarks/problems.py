"""The problems that the benchmarks time, each with a truth."""

import numpy as np
import pandas as pd

import symbandit as sb


def no_inverse(arms):
    """A bump on a slope: no arm's inverse has a closed form."""
    shape = "exp(-(theta - centre)^2/8) + theta/40"
    centres = np.linspace(0.5, 9.5, arms).round(3)
    return sb.Problem(sb.each(shape, centre=centres), {"theta": (0, 10)}, sigma=0.5), 4.3


def prices(arms):
    shape, prices = "price*(1 - theta*price)^2", np.linspace(0.4, 1, arms).round(4)
    return sb.Problem(sb.each(shape, price=prices), {"theta": (0.2, 1)}, sigma=0.1), 0.4


def bumps(arms):
    """Bumps over a hidden age. Their inverses are closed forms."""
    centres = np.linspace(10, 70, arms).round(2)
    shape = "1 + 4*exp(-((age - centre)/15)^2)"
    return sb.Problem(sb.each(shape, centre=centres), {"age": (5, 80)}, sigma=1), 31


def table(types, arms):
    means = np.random.default_rng(0).normal(3.5, 0.5, (types, arms))
    return sb.Problem.from_table(means, sigma=1), 0


def linear(params, arms):
    names = [f"w{i}" for i in range(params)]
    features = np.random.default_rng(0).normal(size=(arms, params)).round(2)
    formulas = [" + ".join(map("{}*{}".format, row, names)) for row in features]
    return sb.Problem(formulas, dict.fromkeys(names, (-1, 1)), sigma=1), np.linspace(
        -0.5, 0.7, params
    )


def two_parameters():
    """The Emax curve less a quadratic side effect, on five doses."""
    arms = sb.each("emax*dose/(ed50 + dose) - dose^2/50", dose=[0.5, 1, 2, 3, 5])
    return sb.Problem(arms, {"emax": (0, 3), "ed50": (0.1, 5)}, sigma=0.5), [1, 1]


def shop(prices):
    """A price test with the wide ranges that a user would write."""
    arms = sb.each("expit(a - b*price)", price=np.round(prices, 2))
    return sb.Problem(arms, {"a": (-5, 0), "b": (0, 0.4)}, family="bernoulli", utility="price*mean")


PRICES = np.arange(5.99, 18, 2).round(2)
SHOP = shop(PRICES), [-2.55, 0.09]


def many_doses(params):
    """A sigmoid Emax curve on 100 doses, and its true means. Two more parameters bend it down."""
    dose, is_bent = np.linspace(0.1, 10, 100).round(3), params == 6
    shape = "e0 + emax*dose^h/(ed50^h + dose^h)" + is_bent * " - c*dose - q*dose^2"
    ranges = {"e0": (-1, 1), "emax": (0, 4), "ed50": (1, 8), "h": (1, 4)}
    ranges |= {"c": (0, 0.3), "q": (0, 0.05)} if is_bent else {}
    means = 3 * dose**2 / (9 + dose**2) - is_bent * (0.1 * dose + 0.01 * dose**2)
    utility = None if is_bent else "mean - 0.2*dose"
    return sb.Problem(sb.each(shape, dose=dose), ranges, 1, utility=utility), means.tolist()


def doses():
    """A sigmoid Emax curve on ten doses, with a cost of dose and no stated σ."""
    arms = sb.each("e0 + emax*dose^h/(ed50^h + dose^h)", dose=range(1, 11))
    ranges = {"e0": (-1, 1), "emax": (0, 4), "ed50": (1, 8), "h": (1, 4)}
    return sb.Problem(arms, ranges, utility="mean - 0.2*dose")


def hours():
    """Counts against the hour at which a message is sent."""
    arms = sb.each("exp(a + b*cos(pi*(hour - peak)/12))", hour=range(0, 24, 2))
    return sb.Problem(arms, {"a": (-1, 1), "b": (0, 1), "peak": (0, 24)}, family="poisson")


def countries(count, a_day=150):
    """Four prices in so many countries, with the daily totals of a week."""
    names, prices = [f"c{i}" for i in range(count)], [6, 9, 12, 15]
    problem = sb.Problem(
        sb.each("expit(a - b*price)", price=prices),
        {"a": sb.by("country", (-5, 0)), "b": (0, 0.5)},
        family="bernoulli",
        utility="price*mean",
        segments={"country": names},
    )
    rng, days = np.random.default_rng(0), pd.date_range("2026-03-01", periods=7)
    log = pd.MultiIndex.from_product([names, days, prices], names=["segment", "date", "arm"])
    log = log.to_frame(index=False).assign(count=a_day)
    levels = rng.uniform(-2.5, -1.5, count).repeat(len(days) * len(prices))
    return problem, log.assign(sum=rng.binomial(a_day, 1 / (1 + np.exp(0.1 * log["arm"] - levels))))

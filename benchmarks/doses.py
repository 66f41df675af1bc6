"""Dose finding: `python doses.py [safety] [characteristics] [precision] [ibs=ibs.csv]`."""

import sys
from pathlib import Path

import numpy as np
from report import row, table
from scipy.special import softmax

import symbandit as sb

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "examples")]
import trials
from dose_finding import PATIENTS, SCENARIOS

TOXIC = [0.7, 0.75, 0.8, 0.85, 0.9, 0.95]
TRUTHS = [sb.Means(means) for means in (*SCENARIOS, TOXIC)]
PLAIN = "ucb", "kl-ucb", "ts", "ts-theta", "ucb-s", "uniform", "ossb", "identify", "identify-free"
POLICIES = (
    "crm",
    "ts-robust",
    *PLAIN,
    "design",
    "ucb-c",
    "kl-ucb-c",
    "ts-c",
    "ts-theta-c",
)
EMAX = "e0 + emax*dose/(ed50 + dose)"


def safety():
    for policy in POLICIES:
        result = sb.simulate(sb.load("crm"), TRUTHS, policy, PATIENTS, 2500, checkpoints=12)
        faults = [trials.breaches(result.isel(policy=0, truth=i)) for i in range(len(TRUTHS))]
        if policy == POLICIES[0]:
            table("policy", "trials", *faults[0])
        totals = (sum(own[rule] for own in faults) for rule in faults[0])
        row(f"`{policy}`", f"{result['recommended'].size:,}", *totals)


def characteristics(runs=5000):
    result = sb.simulate(sb.load("crm"), TRUTHS, horizon=PATIENTS, runs=runs, checkpoints=1)
    doses, overall = sb.summary(result, "arm"), sb.summary(result)
    named, shares = (100 * doses[x].to_numpy().reshape(-1, 6) for x in ("recommended", "share"))
    table("true toxicity", "recommended, %", "above the right dose, %", "stopped early, %")
    for i, truth in enumerate(TRUTHS):
        right = np.argmin(abs(np.array(truth.means) - 0.3))
        lists = " ".join(f"{x:.2f}" for x in truth.means), " ".join(f"{x:.1f}" for x in named[i])
        row(
            *lists,
            f"{shares[i, right + 1 :].sum():.1f}",
            f"{100 * overall['stop_early'].iloc[i]:.1f}",
        )


def on_a_grid(ranges, doses, counts, means, sigma, points):
    """An Emax curve's parameters at the midpoints of a box, and their posterior weights."""
    shares = (np.arange(points) + 0.5) / points
    e0, emax, ed50 = np.meshgrid(*(a + (b - a) * shares for a, b in ranges.values()), sparse=True)
    rows = zip(doses, counts, means, strict=True)
    squares = sum(n * (y - e0 - emax * d / (ed50 + d)) ** 2 for d, n, y in rows)
    return np.broadcast_arrays(emax, ed50, softmax(-squares / (2 * sigma**2)))


def quantiles(values, weights, levels=(0.025, 0.5, 0.975)):
    distinct, which = np.unique(values, return_inverse=True)
    masses = np.bincount(which.ravel(), weights.ravel())
    return np.interp(levels, (masses.cumsum() - masses / 2) / masses.sum(), distinct)


def precision(runs=100, batches=10, batch=30, sigma=0.3):
    doses, ranges = np.arange(0, 151, 25), {"e0": (-0.5, 0.5), "emax": (0.5, 2), "ed50": (2, 120)}
    problem = sb.Problem(sb.each(EMAX, dose=doses), ranges, sigma, derived={"ed90": "9*ed50"})
    widths = {}
    for policy in ("even", "design", "design:ed90"):
        for run in range(runs):
            agent, rng = (
                sb.Agent(problem, policy.replace("even", "uniform"), run),
                np.random.default_rng(run),
            )
            for i in range(batches):
                even = doses[np.arange(i * batch, (i + 1) * batch) % len(doses)]
                given = even if policy == "even" else np.array(agent.choose(batch), int)
                agent.observe(given, rng.normal(given / (25 + given), sigma))
            counts, means = agent.tally.counts, agent.tally.means
            seen = [*map(int, means)], [counts[arm] for arm in means], means.values()
            _, ed50, weights = on_a_grid(ranges, *seen, sigma, 70)
            widths.setdefault(policy, []).append(np.ptp(quantiles(9 * ed50, weights)))
    table("allocation", "width of ED90's 95% interval", "÷ even")
    for policy, found in widths.items():
        mean, error = np.mean(found), np.std(found) / runs**0.5
        row(policy, f"{mean:.0f} ± {error:.0f}", f"{mean / np.mean(widths['even']):.2f}")


def ibs(path, sigma=0.76):
    log, ranges = (
        sb.read_log(path, arm="dose", reward="resp"),
        {"e0": (-1, 1), "emax": (-1, 2), "ed50": (0.01, 6)},
    )
    problem = sb.Problem(sb.each(EMAX, dose=range(5)), ranges, sigma, derived={"ed90": "9*ed50"})
    idata, groups = sb.posterior(problem, log, draws=5000), log.groupby("arm")["reward"]
    emax, ed50, weights = on_a_grid(ranges, range(5), groups.count(), groups.mean(), sigma, 160)
    least = 0.25 * ed50 / (emax - 0.25)
    exists = (emax > 0.25) & (least <= 4)
    table("quantity", "from", "2.5%", "median", "97.5%", "exists")
    for name, draws, values, kept in (
        ("ED90", idata["posterior"]["ed90"], 9 * ed50, weights >= 0),
        ("least dose with an effect of 0.25", sb.target(idata, 0.25), least, exists),
    ):
        found = *draws.quantile([0.025, 0.5, 0.975]).values, draws.notnull().values.mean()
        row(name, "draws", *(f"{x:.3g}" for x in found))
        found = *quantiles(values[kept], weights[kept]), weights[kept].sum()
        row("", "quadrature", *(f"{x:.3g}" for x in found))
    for policy in ("ts-robust", "design", "design:ed90"):
        agent = sb.Agent(problem, policy)
        agent.observe(log)
        print(f"The next twelve under {policy}:", *sorted(agent.choose(12)))


if __name__ == "__main__":
    for name, _, path in (
        x.partition("=") for x in sys.argv[1:] or ("safety", "characteristics", "precision")
    ):
        globals()[name](*filter(None, [path]))

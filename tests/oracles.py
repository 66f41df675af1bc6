"""Random problems, and brute-force answers that share no code with symbandit."""

import jax
import numpy as np
import sympy as sp
from scipy import special

import symbandit as sb
from symbandit.inference.deviance import Deviance
from symbandit.sets.engine import engine_of
from symbandit.sets.partition import partitions_of
from symbandit.sets.profile import Profile

theta = sp.Symbol("theta", real=True)


def random_formula(rng, kind=None):
    """A formula that is defined on [-2, 3]."""

    def number(low=-2, high=2):
        return sp.Rational(int(rng.integers(10 * low, 10 * high + 1)), 10)

    a, b, c, d = number() or 1, number(), number(-1, 2), number(1, 3)
    u = theta - c
    kinds = [
        a * u + b,
        a * u**2 / 2 + b,
        a * theta**3 / 6 + b * theta**2 / 3 - c * theta,
        (a * theta + b) / (theta**2 + d),
        a * sp.sqrt(theta + 2) + b,
        a * sp.exp(-u / d) / 2 + b,
        a * sp.log(theta + 2 + d / 4) + b,
        2 * a / (1 + sp.exp(-d * u)) + b,
        a * sp.erf(d * u) + b,
        a * sp.sin(d * theta + c) + b,
        a * sp.cos(d * theta) + b * theta / 2,
        a * sp.Abs(u) + b,
        sp.Max(b, a * u),
        sp.Min(b, a * u, d - theta**2 / 2),
        sp.Piecewise((a * theta, theta < c), (b, theta <= c + 1), (d - theta, True)),
        a * sp.floor(theta) / 2 + b,
        a * sp.Heaviside(u) + b * sp.sign(theta),
        b + 0 * theta,
        a * sp.exp(-d * u**2) + b * theta / 3,
        a * theta * sp.exp(-theta / 2) / 2 + sp.tanh(u),
        sp.Abs(sp.sin(d * u)) + a * sp.atan(theta),
    ]
    return kinds[int(rng.integers(len(kinds))) if kind is None else kind % len(kinds)]


def random_problem(seed):
    """Three or four arms. Seeds 0 to 20 take the first arm from each kind in turn."""
    rng = np.random.default_rng(seed)
    arms = [random_formula(rng, seed)] + [random_formula(rng) for _ in range(2 + seed % 2)]
    return sb.Problem(arms, {theta: (-2, 3)}, sigma=0.5), arms, rng


def evaluate(formulas, symbols, points):
    """Formulas by points, through SymPy's own lambdify."""
    with np.errstate(all="ignore"):
        return np.array(
            [sp.lambdify(symbols, f, "scipy")(*points) + 0.0 * points[0] for f in formulas]
        )


def kl(family, p, q):
    if family == "gaussian":
        return (p - q) ** 2 / 2
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def tally_of(problem, counts, means):
    return sb.Tally(*(problem.by_name(np.broadcast_to(x, len(means))) for x in (counts, means)))


def matern(x):
    """The covariance of the smooth misfit's curve with each arm's own noise."""
    scaled = 3**0.5 / 0.3 * abs(x[:, None] - x) / np.ptp(x)
    return (1 + scaled) * np.exp(-scaled) + 0.01 * np.eye(len(x))


def random_tally(rng, names, means, sigma, most=3000):
    counts = np.round(np.exp(rng.uniform(0, np.log(most), len(names)))) * (
        rng.random(len(names)) < 0.9
    )
    observed = np.round(means + 2 * sigma * rng.normal(size=len(names)) / np.sqrt(counts + 1), 6)
    return sb.Tally(dict(zip(names, counts, strict=True)), dict(zip(names, observed, strict=True)))


def band_edges(tally, names, sigma, alpha=3):
    counts = np.array([tally.counts.get(name, 0) for name in names], float)
    means = np.array([tally.means.get(name, 0) for name in names], float)
    width = sigma * np.sqrt(2 * alpha * np.log(max(counts.sum(), 1)) / np.maximum(counts, 1))
    width[counts == 0] = np.inf
    return means - width, means + width


def inside_bands(values, low, high):
    return ((low[:, None] < values) & (values < high[:, None])).all(0)


def best_mask(values):
    return values >= values.max(0) - 1e-12


def members(real_set, points):
    """Which float points a SymPy set of reals holds, and the set's end points."""
    inside, ends = np.zeros(len(points), bool), [np.inf]
    for part in real_set.args if real_set.is_Union else [real_set]:
        if part.is_Interval:
            low, high = float(part.start), float(part.end)
            above = points > low if part.left_open else points >= low
            inside |= above & (points < high if part.right_open else points <= high)
            ends += [low, high]
        else:
            inside |= np.isin(points, [float(x) for x in part])
            ends += [float(x) for x in part]
    return inside, np.array(ends)


def away_from(points, ends, distance=1e-9):
    return abs(points[:, None] - ends).min(1) > distance


def outer_set_errors(seed, size, tallies):
    """On a random nonlinear problem: the arms dropped, and the share of tallies with an extra one.

    Each is given for `confidence_set` and for the simulator's search.
    """
    rng = np.random.default_rng(seed)
    symbols = sp.symbols("a b c", real=True)[:size]

    def mix():
        return sum(round(w, 1) * s for w, s in zip(rng.uniform(-2, 2, size), symbols, strict=True))

    shapes = [sp.sin, sp.tanh, lambda u: u**2 / 2, lambda u: sp.exp(-(u**2)), sp.Abs]
    arms = [shape(mix() + round(rng.normal(), 1)) + mix() * symbols[0] / 3 for shape in shapes]
    problem = sb.Problem(arms, dict.fromkeys(symbols, (-1, 1)), sigma=0.3)
    function = sp.lambdify(symbols, arms, "numpy")
    points = rng.uniform(-1, 1, (size, 100_000))
    values = np.array(function(*points))
    best, engine = best_mask(values), engine_of(problem)
    search = jax.jit(lambda tally: sb.Bands().possible(engine, sb.Bands().init(engine), tally)[0])

    def wins_somewhere(k, low, high):
        """Zoom in on the points that come nearest to fitting with arm k best."""
        cloud = points
        for step in range(25):
            own = np.array(function(*cloud))
            miss = np.max([*(low[:, None] - own), *(own - high[:, None]), *(own - own[k])], axis=0)
            if (miss <= 0).any():
                return True
            near = cloud[:, np.argsort(miss)[:100].repeat(20)]
            cloud = np.clip(near + 0.1 * 0.7**step * rng.normal(size=near.shape), -1, 1)
        return False

    dropped, extra = np.zeros(2, int), np.zeros(2)
    for _ in range(tallies):
        tally = random_tally(rng, problem.names, values[:, rng.integers(100_000)], 0.3, 1000)
        low, high = band_edges(tally, problem.names, 0.3)
        found = sb.confidence_set(problem, tally)
        claims = np.array(
            [
                np.isin(problem.names, found.candidates) & (not found.is_empty),
                search(problem.statistics(tally).by_cell),
            ]
        )
        truth = (best & inside_bands(values, low, high)).any(1)
        for k in np.flatnonzero(claims.any(0) & ~truth):
            truth[k] = wins_somewhere(k, low, high)
        dropped += (truth & ~claims).sum(1)
        extra += (claims & ~truth).any(1)
    return dropped.tolist(), extra / tallies


class Watcher:
    """Samples evenly, and recommends arm 1 once the likelihood set has lost θ* (else arm 0)."""

    traceable = True

    def __init__(self, truth, delta):
        self.truth, self.delta = truth, delta

    def init(self, engine):
        return partitions_of(engine.problem).init(), False

    def choose(self, engine, state, tally, allowed, rng):
        whole = Deviance.of(engine.family, tally, engine.problem.noise.known)
        partitions = partitions_of(engine.problem)
        (view,), kept = partitions.current(state[0], tally, whole)
        deviance = view.deviance(engine.values(self.truth)[0][:, None])[0]
        is_lost = deviance > Profile(partitions, [view], self.delta).threshold + 1e-9
        return jax.random.randint(rng, (), 0, engine.n_arms), (kept, state[1] | is_lost)

    def recommend(self, engine, state, tally):
        return state[1].astype(int)


def anytime_errors(noise, runs, horizon, delta):
    """The share of runs that ever lose θ*, and of wrong stops: both kinds, then the first kind
    under wrong formulas. The best arm leads by little, which is the hard case."""
    options = {"family": "bernoulli"} if noise == "bernoulli" else {"sigma": 0.5}
    problem = sb.Problem(["theta", "1 - theta", "theta^2"], {"theta": (0, 1)}, **options)
    shape = "uniform" if noise == "uniform" else "gaussian"
    truths = [sb.Means(means, noise=shape) for means in ([0.51, 0.49, 0.2601], [0.7, 0.3, 0.71])]
    result = sb.simulate(problem, truths, Watcher(0.51, delta), horizon, runs, delta=delta).squeeze(
        "policy"
    )
    wrong = result["stop_wrong"].mean("run").values
    return float((result["recommended"][0] == "arm2").mean()), [*wrong[0], wrong[1, 0]]


TRUTHS = {
    "three-arm": 0.5,
    "global": 0.1,
    "pricing": 0.9,
    "jumps": 3.5,
    "periodic": 1.8,
    "ages": 24,
    "informative": -0.5,
    "linear": [0.9, -0.3],
    "logistic": [2.5, 0.02],
    "regional": [0.1, 0.4, 0.7, 1],
    "classic": [0.7, 0.45, 0.43, 0.4],
    "emax": [0.9, 1.45, 0.1],
}
"""For the built-in models that have the σ which the paper's bounds need, and no rules."""


def pulls_against_bounds(model):
    """The arms that UCB-C pulls more than their bound, and non-competitive ones it pulls late."""
    problem = sb.load(model)
    point = sb.analyze(problem).at(TRUTHS[model])
    pulls = sb.simulate(problem, TRUTHS[model], "ucb-c", 60_000, 8, checkpoints=2)["pulls"][0]
    bound, over, late = point.pull_bound(60_000), [], []
    for arm in problem.names:
        half, whole = pulls.sel(arm=arm).values.T
        if not whole.mean() <= bound[arm]:
            over.append(arm)
        if arm not in point.competitive and (half != whole).any():
            late.append(arm)
    return over, late

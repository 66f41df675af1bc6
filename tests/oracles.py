"""Random problems, and brute-force answers that share no code with symbandit."""

import numpy as np
import sympy as sp

import symbandit as sb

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

"""How far apart two means are under the reward family, for NumPy and JAX alike."""

from typing import Any

from symbandit.calculus.arrays import Backend

TINY = 1e-300
ALMOST_ONE = 1 - 2.0**-53


def divergence(backend: Backend, p: Any, q: Any, sigma: Any | None) -> Any:
    """KL(p, q) between Gaussian rewards of scale `sigma`, or Bernoulli ones if that is None."""
    xp, special = backend
    if sigma is not None:
        return (p - q) ** 2 * (0.5 / sigma**2)
    q = xp.clip(q, TINY, ALMOST_ONE)
    entropy = special.entr(p) + special.entr(1 - p)
    return xp.maximum(-p * xp.log(q) - (1 - p) * xp.log1p(-q) - entropy, 0.0)

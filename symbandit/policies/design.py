"""Allocation for precision: Bayesian optimal design, one pull at a time (Wynn, 1970)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.bayes import smc
from symbandit.bayes.approximation import Grids, approximations, current
from symbandit.bayes.prior import completed
from symbandit.data.arrays import TallyArrays
from symbandit.engine import keys
from symbandit.engine.backend import JAX, Array
from symbandit.engine.engine import Engine, engine_of
from symbandit.errors import InputError, suggest
from symbandit.policies.index import highest
from symbandit.policies.policy import Policy, compiled
from symbandit.problem.domain import Values
from symbandit.problem.parts import Table

MAX_PARAMETERS = 200
_DRAWS = 64
_RIDGE = 1e-4
"""What is taken as known of each parameter at the start, in pulls of an average arm."""


@dataclass(frozen=True)
class Design(Policy):
    """Takes the arm whose pull most improves the precision of θ, or of one quantity.

    That is the gain in the log determinant of the Fisher information (D-optimal), or the fall in
    the log variance of the `target` (c-optimal), averaged over the posterior. It trusts the
    formulas, and takes no notice of the utility.

    Args:
        target: The name of a derived quantity or a parameter; by default all parameters count.

    Example:
        >>> line = sb.Problem(sb.each("a + b*x", x=[0, 1, 2]), {"a": (0, 1), "b": (0, 1)}, 1)
        >>> sorted(sb.Agent(line, sb.Design()).choose(4))
        ['0', '0', '2', '2']
    """

    target: str | None = None
    traceable = True
    uses_prior = True
    short = "design"

    def __post_init__(self) -> None:
        if self.target is not None:
            vars(self).update(target=str(self.target).strip())

    @property
    def name(self) -> str:
        return self.short + ("" if self.target is None else f":{self.target}")

    def init(self, engine: Engine) -> Grids:
        problem, known = engine.problem, [*engine.problem.derived, *_continuous(engine)]
        if any(isinstance(part, Table) for part in problem.parts) or not _continuous(engine):
            raise InputError(
                '"design" follows the slopes of the formulas, and a finite set of θ has none. '
                'Give the parameters ranges, or use "identify".'
            )
        if len(problem.symbols) > MAX_PARAMETERS:
            raise InputError(f'"design" takes up to {MAX_PARAMETERS} parameters. Use "identify".')
        if self.target is not None and self.target not in known:
            raise InputError(
                f'The target "{self.target}" is neither a derived quantity nor a continuous '
                f"parameter. {suggest(self.target, known)}"
            )
        return tuple(part.init() for part in approximations(engine_of(completed(problem))))

    def _gains(self, engine: Engine, theta: Array, pulls: Array) -> Array:
        """By arm, at one θ."""
        problem, columns = engine.problem, np.array([*_continuous(engine).values()])
        known = 1.0 if problem.noise.known is None else problem.noise.known
        variance = known * engine.family.variance(JAX, engine.values(theta)[0])
        slopes = jax.jacfwd(lambda x: engine.values(x)[0])(theta)[:, columns]
        slopes /= jnp.sqrt(jnp.maximum(variance + np.zeros(engine.n_arms), 1e-300))[:, None]
        units = jnp.maximum(jnp.sqrt((slopes**2).mean(0)), 1e-150)
        slopes /= units
        information = slopes.T @ (pulls[:, None] * slopes) + _RIDGE * np.eye(len(columns))
        inverse = jnp.linalg.inv(information)
        leverage = problem.cohort * (slopes @ inverse * slopes).sum(1)
        if self.target is None:
            return jnp.log1p(leverage)

        def quantity(x: Array) -> Array:
            named = {symbol.name: x[i] for i, symbol in enumerate(problem.symbols)}
            return (named | engine.derived(x))[str(self.target)]

        aim = jax.jacfwd(quantity)(theta)[columns] / units
        aim /= abs(aim).max()
        saved = problem.cohort * (slopes @ inverse @ aim) ** 2 / (1 + leverage)
        return -jnp.log1p(-jnp.minimum(saved / (aim @ inverse @ aim), 1 - 1e-12))

    @compiled
    def choose(
        self, engine: Engine, state: Grids, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, Grids]:
        thetas, state = _sample(engine, state, tally, jax.random.fold_in(rng, 0))
        gains = jax.vmap(lambda theta: self._gains(engine, theta, tally.pulls), 1)(thetas)
        return highest(jnp.where(jnp.isfinite(gains), gains, 0).mean(0), allowed, rng), state

    @compiled
    def recommend(self, engine: Engine, state: Grids, tally: TallyArrays) -> Array:
        """The arm with the highest posterior mean of its utility."""
        return engine.values(_sample(engine, state, tally, keys.key(0))[0])[1].mean(1).argmax()


def _continuous(engine: Engine) -> dict[str, int]:
    """The numbers of the parameters that have a range, by name."""
    pairs = enumerate(zip(engine.problem.symbols, engine.problem.domains, strict=True))
    return {symbol.name: i for i, (symbol, domain) in pairs if not isinstance(domain, Values)}


def _sample(engine: Engine, state: Grids, tally: TallyArrays, rng: Array) -> tuple[Array, Grids]:
    """Values of θ, a column each, that stand for the posterior; and the new state."""
    engine = engine_of(completed(engine.problem))
    posterior, state = current(engine, state, tally, 1.0, rng)
    found = []
    for g, (part, (grid, _)) in enumerate(zip(approximations(engine), posterior, strict=True)):
        kept = smc.resample(grid.log_weight, np.array(0.5), _DRAWS)
        found.append(part.points(grid.at(kept[np.random.default_rng(g).permutation(_DRAWS)])))
    return engine.by_param(found), state

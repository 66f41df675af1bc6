"""Allocation for precision: a Bayesian optimal design, followed by a biased coin.

    I(w, θ) = Σ_k w_k g_k g_kᵀ,   g_k = ∇μ_k(θ) / (the standard deviation of arm k's reward)

The shares w make the posterior mean of log det I largest, or that of the target's log variance
least, by Wynn's method (1970). The slopes g are arrays of draws by arms by parameters.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import JAX, Array
from symbandit._jax.cache import Cache
from symbandit.data.arrays import TallyArrays
from symbandit.errors import InputError, suggest
from symbandit.inference.methods import QUICK
from symbandit.inference.posterior import stated_posterior
from symbandit.policies.index import highest
from symbandit.policies.policy import Policy, compiled
from symbandit.problem.domain import Values
from symbandit.problem.parts import Table
from symbandit.sets.engine import Engine

MAX_PARAMETERS = 200
_DRAWS = 64
_RIDGE = 1e-4
"""What is taken as known of each parameter at the start, in pulls of an average arm."""
_STEPS, _WARM_UP = 240, 60
_GROWTH = 1.25


class OptimalShares(NamedTuple):
    """The optimal share of each arm, among those that were `allowed`."""

    shares: Array
    allowed: Array


@dataclass(frozen=True)
class Design(Policy):
    """Draws arms in the shares that estimate θ, or one quantity, most precisely.

    Those shares make the log determinant of the Fisher information largest (D-optimal), or the log
    variance of the `target` least (c-optimal), on average over the posterior. An arm that is behind
    its share gets a higher chance (Hu and Zhang's doubly adaptive biased coin, 2004). The design
    trusts the formulas, and takes no notice of the utility.

    Args:
        target: The name of a derived quantity or a parameter; by default all parameters count.

    Examples:
        >>> line = sb.Problem(sb.each("a + b*x", x=[0, 1, 2]), {"a": (0, 1), "b": (0, 1)}, 1)
        >>> sorted(set(sb.Agent(line, sb.Design()).choose(20)))
        ['0', '2']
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

    def init(self, engine: Engine) -> Cache:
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
        return Cache.blank(
            OptimalShares(np.zeros(engine.n_arms), np.ones(engine.n_arms, bool)), engine.n_arms
        )

    def _slopes(self, engine: Engine, theta: Array) -> tuple[Array, Array]:
        """At one θ: each mean's gradient over a reward's standard deviation, and the target's."""
        problem, columns = engine.problem, np.array([*_continuous(engine).values()])
        known = np.ones(engine.n_arms) if problem.noise.known is None else problem.noise.known
        variance = known * engine.family.variance(JAX, engine.values(theta)[0])
        slopes = jax.jacfwd(lambda x: engine.values(x)[0])(theta)[:, columns]
        slopes /= jnp.sqrt(jnp.maximum(variance, 1e-300))[:, None]
        units = jnp.maximum(jnp.sqrt((slopes**2).mean(0)), 1e-150)

        def quantity(x: Array) -> Array:
            named = {symbol.name: x[i] for i, symbol in enumerate(problem.symbols)}
            return x[0] if self.target is None else (named | engine.derived(x))[self.target]

        aim = jax.jacfwd(quantity)(theta)[columns] / units
        return slopes / units, aim / jnp.abs(aim).max()

    def _plan(
        self, engine: Engine, allowed: Array, tally: TallyArrays, rng: Array
    ) -> OptimalShares:
        """The shares by Wynn's method: imagined pulls go one by one to the arm that gains most.

        The arms that are not allowed keep the information that their data have given.
        """
        thetas = _sample(engine, tally, rng)
        slopes, aims = jax.vmap(lambda theta: self._slopes(engine, theta), 1)(thetas)
        fixed = ~allowed * tally.counts * _STEPS / jnp.maximum(tally.counts @ allowed, _STEPS)
        information = jnp.einsum("dki,k,dkj->dij", slopes, fixed, slopes)

        def pull(inverse: Array, _: None) -> tuple[Array, Array]:
            moves = (slopes[..., None] * inverse[:, None]).sum(2)
            leverage = (moves * slopes).sum(-1)
            gains = jnp.log1p(leverage)
            if self.target is not None:
                saved = (moves * aims[:, None]).sum(-1) ** 2 / (1 + leverage)
                variance = (aims[:, None] * inverse * aims[..., None]).sum((1, 2))
                gains = -jnp.log1p(-jnp.minimum(saved / variance[:, None], 1 - 1e-12))
            arm = jnp.where(allowed, jnp.where(jnp.isfinite(gains), gains, 0).sum(0), -1).argmax()
            move = moves[:, arm] / jnp.sqrt(1 + leverage[:, arm, None])
            return inverse - move[:, None] * move[..., None], arm

        start: Array = jnp.linalg.inv(information + _RIDGE * np.eye(aims.shape[1]))
        _, pulled = jax.lax.scan(pull, start, length=_STEPS)
        arms = pulled[_WARM_UP:]
        return OptimalShares(jnp.bincount(arms, length=engine.n_arms) / len(arms), allowed)

    @compiled
    def choose(
        self, engine: Engine, state: Cache, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, Cache]:
        state = state.replaced(
            state.value._replace(allowed=allowed), (state.value.allowed != allowed).any()
        )
        state = state.current(
            tally,
            tally.t > _GROWTH * state.tally.t,
            lambda old, tally, rng: self._plan(engine, old.allowed, tally, rng),
            jax.random.fold_in(rng, 0),
        )
        odds = 3 * jnp.log(state.value.shares) - 2 * jnp.log(tally.pulls + 1e-9)
        noise = jax.random.gumbel(jax.random.fold_in(rng, 1), odds.shape)
        return highest(odds + noise, allowed, rng), state

    @compiled
    def recommend(self, engine: Engine, state: Cache, tally: TallyArrays) -> Array:
        """The arm with the highest posterior mean of its utility."""
        _, utilities = engine.values(_sample(engine, tally, keys.key(0)))
        return utilities.mean(1).argmax()


def _continuous(engine: Engine) -> dict[str, int]:
    """The numbers of the parameters that have a range, by name."""
    pairs = enumerate(zip(engine.problem.symbols, engine.problem.domains, strict=True))
    return {symbol.name: i for i, (symbol, domain) in pairs if not isinstance(domain, Values)}


def _sample(engine: Engine, tally: TallyArrays, rng: Array) -> Array:
    """Values of θ, a column each, that stand for the posterior."""
    posterior = stated_posterior(engine.problem, stand_ins=True)
    thetas, _ = posterior.points(posterior.deviance(tally), rng, QUICK, _DRAWS)
    return thetas

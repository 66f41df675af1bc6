import jax
import jax.numpy as jnp
import numpy as np
import pytest

from symbandit._jax import keys
from symbandit._jax.unroll import MAX_ENTRIES, NotUnrolled, unrolled_loop

TABLE = np.arange(12.0).reshape(3, 4) - 5

STEPS = {
    "entrywise": lambda t, x, own: jnp.where(x > own, jnp.exp(-abs(x)), jnp.log1p(x**2) + t),
    "broadcasts": lambda t, x, own: (TABLE * x[:, None]).max(1) / 9 - own.sum(),
    "moves": lambda t, x, own: jnp.concatenate([x[::-1], own]).reshape(2, 3).T.sum(1) / 2,
    "fixed gather": lambda t, x, own: x[np.array([2, 0, 0])] + jnp.tile(own[:1], 3),
    "moving gather": lambda t, x, own: x[t % 3] + own[x.argmax()] - x,
    "logic": lambda t, x, own: x + ((x > 0).any() & ~(own < x).all()) - (t > 2),
    "inner jit": lambda t, x, own: jax.jit(lambda y: jax.nn.sigmoid(y) * TABLE[:, 0])(x + own),
    "no rule": lambda t, x, own: jnp.sort(x + own).cumsum() / 3,
    "keys": lambda t, x, own: x + jax.random.normal(jax.random.fold_in(keys.key(3), t), (3,)),
    "unchanged": lambda t, x, own: own,
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_an_unrolled_loop_is_the_same_loop(step, x64):
    starts, owns = np.random.default_rng(0).normal(size=(2, 5, 3))

    def by(loop):
        def one(start, own):
            return loop(1, 6, lambda t, c: (step(t, c[0], own), c[1] + c[0].min()), (start, 0.0))

        return jax.jit(jax.vmap(one))(starts, owns)

    for found, expected in zip(by(unrolled_loop), by(jax.lax.fori_loop), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_no_small_array_is_left_in_the_loop(x64):
    def one(start, own):
        return unrolled_loop(0, start.size, lambda t, x: STEPS["moves"](t, x, own), start)

    traced = jax.make_jaxpr(one)(np.zeros(3), np.ones(3))
    (loop,) = (eqn for eqn in traced.eqns if eqn.primitive.name in ("scan", "while"))
    (body,) = (x for key, x in loop.params.items() if key in ("jaxpr", "body_jaxpr"))
    assert {value.aval.shape for eqn in body.eqns for value in eqn.outvars} == {()}


@pytest.mark.parametrize(
    "step",
    [
        lambda t, x, _: jax.lax.while_loop(lambda y: y < 3, lambda y: y + 1, x),
        lambda t, x, _: (x + jnp.arange(MAX_ENTRIES)).sum(),
        lambda t, x, large: x + large[t],
    ],
    ids=["a loop", "much work", "a large input"],
)
def test_a_step_that_would_not_gain_is_declined(step):
    with pytest.raises(NotUnrolled):
        jax.jit(lambda large: unrolled_loop(0, 2, lambda *a: step(*a, large), 0.0))(np.ones(500))

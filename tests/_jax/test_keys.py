import jax
import numpy as np
import pytest
from scipy import stats

from symbandit._jax import keys
from symbandit._jax.draws import Draws

pytestmark = pytest.mark.usefixtures("x64")


def splitmix(state, count):
    """The generator as Steele, Lea and Flood state it, on Python's integers."""
    for _ in range(count):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


@pytest.mark.parametrize("state", [0, 1234567, 2**64 - 1])
@pytest.mark.parametrize("count", [3, 100])
def test_the_bits_are_those_of_splitmix64(state, count):
    key = keys.from_words(np.array([state % 2**32, state >> 32]))
    expected = [*splitmix(state, count)]
    assert jax.random.bits(key, (count,), "uint64").tolist() == expected
    assert jax.random.bits(key, (count,), "uint32").tolist() == [z >> 32 for z in expected]


def test_seeds_runs_purposes_rounds_trials_and_splits_are_independent():
    def draws(seed, run):
        found = []
        for purpose in keys.Purpose:
            stream = keys.stream(seed, run, purpose)
            own = [jax.random.fold_in(stream, t) for t in (0, 1, keys.MAX_ROUNDS)]
            found += [*own, keys.trial(own[0], np.array(1)), *jax.random.split(stream)]
        return jax.numpy.stack([*map(jax.random.uniform, found)])

    grid = np.indices((60, 60)).reshape(2, -1)
    table = np.asarray(jax.jit(jax.vmap(draws))(*grid))
    assert len(np.unique(table)) == table.size
    assert stats.kstest(table.ravel(), "uniform").pvalue > 1e-6
    beside = np.hstack([table, np.roll(table, 1, 0), np.roll(table, 60, 0)])
    links = np.corrcoef(beside.T)[np.triu_indices(beside.shape[1], 1)]
    assert abs(links).max() < 6.5 / np.sqrt(len(table))


def test_trial_0_and_the_words_of_a_key_give_that_key():
    key = keys.stream(keys.MAX_SEED, 5, keys.Purpose.CHOOSE)
    assert keys.trial(key, np.array(0)) == key
    assert keys.from_words(np.asarray(jax.random.key_data(key), float)) == key


def test_a_gamma_draw_does_not_depend_on_the_runs_beside_it():
    def one(seed):
        return Draws(keys.key(seed)).standard_gamma(np.array([0.3, 1, 1, 2, 5000]))

    together = jax.jit(jax.vmap(one))(np.arange(300))
    np.testing.assert_allclose(together, jax.lax.map(one, np.arange(300)), rtol=1e-5)

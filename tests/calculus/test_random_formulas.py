"""Random one-parameter problems against a dense scan. benchmarks/exactness.py runs many more."""

import formulas
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.internal.conjecture.providers import HypothesisProvider

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)


@pytest.fixture(autouse=True, scope="module")
def same_examples():
    """Hypothesis mixes in numbers from whatever source is loaded, which would undo the seed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None, False)
        yield


@settings(SEEDED, max_examples=80)
@given(formulas.cases())
def test_sets_candidates_and_best_arms_match_a_scan(case):
    formulas.check(case, with_engine=False)


@settings(SEEDED, max_examples=12)
@given(formulas.cases())
def test_the_engine_matches_a_scan(case):
    formulas.check(case, with_engine=True)

"""Simulated pulls against the exact analysis. benchmarks/guarantees.py runs every model."""

import oracles
import pytest


@pytest.mark.parametrize(
    "model", ["three-arm", "informative", "jumps", "periodic", "linear", "logistic", "regional"]
)
@pytest.mark.usefixtures("optimised")
def test_simulation_agrees_with_analysis(model):
    assert oracles.pulls_against_bounds(model) == ([], [])

import numpy as np
import pytest
import sympy as sp

import symbandit as sb

LINEAR = {"a": "x", "b": "(x + y)/2"}, {"x": (0, 1), "y": (0, 1)}, []
TENTHS = {"a": "x/10 + 9*y/10", "b": "y"}, {"x": (0, 1), "y": (0, 1)}, []
ORDERED = {"a": "x", "b": "y"}, {"x": (0, 1), "y": (0, 1)}, ["x <= y"]
LINE = {"a": "x", "b": "1 - x"}, {"x": (0, 1)}, []
TABLE = {"a": "x", "b": "1 - x"}, {"x": {0, 1}}, []


@pytest.mark.parametrize("low", [LINEAR, TENTHS, ORDERED, LINE, TABLE])
@pytest.mark.parametrize(
    "high",
    [({"c": "(u + v)/2", "d": "u"}, []), ({"c": "u", "d": "v"}, ["u <= v"]), ({"c": "u"}, [])],
)
@pytest.mark.parametrize(("ends", "ties"), [("(1, 2]", False), ("[1, 2]", True)])
def test_an_arm_that_ties_only_at_an_excluded_end_is_never_best(low, high, ends, ties):
    params = low[1] | dict.fromkeys("uv"[: len(high[0])], ends)
    problem = sb.Problem(low[0] | high[0], params, 1, constraints=low[2] + high[1])
    analysis = sb.analyze(problem)
    assert [analysis.optimal[arm] is not sp.EmptySet for arm in "ab"] == [ties, ties]
    data = sb.Tally(counts={"a": 20, "c": 20}, means={"a": 0.9, "c": 1.1})
    assert ("a" in sb.confidence_set(problem, data).candidates) == ties


@pytest.mark.parametrize("group", [LINEAR, ORDERED])
@pytest.mark.parametrize(("ends", "rivals"), [("[0, 1)", ("c",)), ("[0, 1]", ("a", "b", "c"))])
def test_an_arm_is_not_competitive_through_an_excluded_end(group, ends, rivals):
    params = {"x": ends, "y": ends, "u": {0, 1}}
    problem = sb.Problem(group[0] | {"c": "u"}, params, 1, constraints=group[2])
    assert sb.analyze(problem).at([0.2, 0.3, 1]).competitive == rivals


def test_a_point_of_a_region_may_be_a_list_or_an_array():
    plane = sb.analyze(sb.load("linear"))
    for region in (*plane.competitive.values(), plane.bounded, plane.problem.domain):
        for point in [(0.9, 0.2), (0.9, 0.9), (5.0, 5.0)]:
            assert region.contains([*point]) == region.contains(point)
            assert (np.array(point) in region) == (point in region)
    assert plane.problem.domain == sp.ProductSet(*plane.problem.params.values())

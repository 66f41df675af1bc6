import numpy as np
import pandas as pd
import pytest

import symbandit as sb


def test_the_standard_error_of_a_table_counts_the_fitted_means():
    log = pd.DataFrame({"type": [*"aabb"], "arm": "x", "reward": [0, 2, 5, 7]})
    assert sb.estimate_table(log).attrs["standard_error"] == pytest.approx(1)  # sem of [0, 2]
    assert np.isnan(sb.estimate_table(log[::2]).attrs["standard_error"])

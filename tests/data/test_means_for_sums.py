import pandas as pd
import pytest

import symbandit as sb


@pytest.mark.parametrize("options", [{"reward": "Mean"}, {"sum": "Mean"}])
def test_a_column_of_means_is_never_taken_for_sums(options):
    with pytest.raises(sb.InputError, match="mean × count"):
        sb.read_log(pd.DataFrame({"arm": ["a"], "count": [9], "Mean": [2.5]}), **options)

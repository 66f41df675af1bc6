import numpy as np
import pandas as pd

import symbandit as sb
from symbandit.timing.logs import counted
from symbandit.timing.timeline import DriftNote


def test_only_the_note_on_drift_is_marked(three_arm):
    days = np.repeat(np.arange(6), 90)
    rewards = 3 * (days > 2) + np.random.default_rng(0).normal(size=540)
    log = pd.DataFrame({"arm": three_arm.names * 180, "reward": rewards, "time": days})
    log.loc[log.index[-85:-5], "reward"] = np.nan
    notes = counted(three_arm, sb.read_log(log, time="time")).notes
    assert [isinstance(note, DriftNote) for note in notes] == [False, True]

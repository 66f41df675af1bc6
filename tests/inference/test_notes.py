import numpy as np
import pandas as pd

import symbandit as sb
from symbandit.inference.logs import counted
from symbandit.notes import Kind, Note, merged


def test_only_the_note_on_drift_is_marked(three_arm):
    days = np.repeat(np.arange(6), 90)
    rewards = 3 * (days > 2) + np.random.default_rng(0).normal(size=540)
    log = pd.DataFrame({"arm": three_arm.names * 180, "reward": rewards, "time": days})
    log.loc[log.index[-85:-5], "reward"] = np.nan
    notes = counted(three_arm, sb.read_log(log, time="time")).notes
    assert [note.kind for note in notes] == [Kind.HELD_BACK, Kind.DRIFT]


def test_notes_that_say_the_same_of_several_arms_share_a_sentence():
    notes = [Note(Kind.UNDECIDED, "Whether {arms} wins.", (arm,)) for arm in "ab"]
    notes.append(Note(Kind.UNDECIDED, "Another."))
    assert merged(notes) == ['Whether "a", "b" wins.', "Another."]

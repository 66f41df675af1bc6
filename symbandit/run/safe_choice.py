"""When the report's own rule would have ended a simulated run, and with which arm."""

import numpy as np

from symbandit._jax import keys
from symbandit.data.arrays import TallyArrays
from symbandit.decision.comparison import Lead
from symbandit.inference.posterior import DRAWS_EACH, working_posterior
from symbandit.policies.revision import revised
from symbandit.run.job import Job, Progress

_NEARLY = 1.25
"""A loss from few draws that is under so many times the limit is worked out in full."""


def first_safe_choice(job: Job, tallies: TallyArrays, progress: Progress) -> np.ndarray:
    """The round and the arm of one run's first safe choice, or -1; from its tally at each look."""
    assert job.max_loss is not None
    posterior, available = working_posterior(job.setup.problem), np.array(job.setup.available)
    state, seen = posterior.init(), 0.0
    for look, columns in zip(job.checkpoints.tolist(), tallies.columns.swapaxes(0, 1), strict=True):
        tally, rng = TallyArrays(*columns), keys.key(look)
        progress(0)  # which lets Ctrl-C end the work
        if tally.t in (0, seen):
            continue
        state = revised(state, tally, job.timing is not None)
        state = posterior.current(state, tally, rng)
        utilities, seen = posterior.draws(DRAWS_EACH, state, tally, rng).utility, float(tally.t)
        if Lead.of(np.asarray(utilities), available).is_safe(_NEARLY * job.max_loss):
            lead = Lead.of(np.asarray(posterior.sample(tally).draws.utility), available)
            if lead.is_safe(job.max_loss):
                return np.array([look, lead.arm])
    return -np.ones(2, int)

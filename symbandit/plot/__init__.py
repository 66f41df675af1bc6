"""Pictures. Each function takes optional Matplotlib axes as `ax`, and returns the axes."""

from symbandit.plot.maps import regions
from symbandit.plot.posterior import fit
from symbandit.plot.results import regret, regret_by_truth, replay
from symbandit.plot.structure import bands, lower_bound, means
from symbandit.plot.timeline import timeline
from symbandit.plot.trials import operating_characteristics

__all__ = [
    "bands",
    "fit",
    "lower_bound",
    "means",
    "operating_characteristics",
    "regions",
    "regret",
    "regret_by_truth",
    "replay",
    "timeline",
]

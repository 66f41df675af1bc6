"""What likelihood sets, verdicts and the search for an alternative θ know of one part."""

from typing import NamedTuple

from symbandit._jax.backend import Array
from symbandit.analysis.enclosure import Enclosure
from symbandit.inference.deviance import Deviance


class Bounds(NamedTuple):
    """One part's cells against a tally: `least` bounds each cell's deviance from below.

    `log_evidence` bounds the log of the prior mean of exp(-deviance / 2) from below.
    """

    cells: Enclosure
    deviance: Deviance
    least: Array
    log_evidence: Array

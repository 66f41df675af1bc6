"""Whether a sampler's chains agree.

Split R-hat is taken on the ranks of the draws, and on the ranks of their distances from the median.
The effective size is that of the ranks. Draws are arrays of chains by draws by parameters.
"""

from typing import NamedTuple

import numpy as np
from numpyro import diagnostics
from scipy import stats


class Mixing(NamedTuple):
    """The worst R-hat and effective size of any parameter, and whether the draws pass."""

    r_hat: float
    ess: float
    divergences: int
    ok: bool

    @classmethod
    def of(cls, points: np.ndarray, diverging: np.ndarray | None) -> "Mixing":
        """Check the draws. For NUTS, `diverging` marks the transitions that diverged."""
        moving = points[..., np.ptp(points, axis=(0, 1)) > 0]
        pooled = np.concatenate(moving)
        # Distances from the median show chains that agree on the centre but not on the width.
        ranks, folded = (
            stats.rankdata(x, axis=0).reshape(moving.shape)
            for x in (pooled, abs(pooled - np.median(pooled, 0)))
        )
        with np.errstate(all="ignore"):
            r_hat = np.nanmax(diagnostics.split_gelman_rubin(np.dstack([ranks, folded])), initial=1)
            size = np.min(diagnostics.effective_sample_size(ranks), initial=points[..., 0].size)
        divergences = 0 if diverging is None else int(diverging.sum())
        draws = points.shape[1]
        is_mixed = r_hat < 1.01 + 10 / draws and size > min(100, draws / 4) * len(points)
        is_stuck = diverging is not None and np.ptp(points) == 0
        ok = bool(is_mixed and not (divergences or is_stuck))
        return cls(float(r_hat), float(size), divergences, ok)

    def __str__(self) -> str:
        return (
            f"R-hat {self.r_hat:.3f}, effective size {self.ess:.0f}, {self.divergences} divergences"
        )

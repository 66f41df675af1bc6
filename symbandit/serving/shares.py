"""The shares of the traffic: how a policy's chances become them, and how a unit falls into one."""

import hashlib
from typing import Any

import numpy as np

from symbandit.data.cells import Cells

HASHES = 2**48


def hashed(salt: bytes, unit: str) -> int:
    """A number below `HASHES`, which is as good as random and the same in every process."""
    return int.from_bytes(hashlib.blake2b(unit.encode(), digest_size=6, key=salt).digest())


def floored(chances: np.ndarray, owed: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """The chances, raised to the floors as far as the shares that are `owed` leave room."""
    lifts = np.maximum(floors - owed, 0)
    least = owed + lifts * min(1, max(1 - owed.sum(), 0) / max(lifts.sum(), 1e-300))
    extra = np.maximum(chances - least, 0)
    return np.asarray(least + extra * max(1 - least.sum(), 0) / max(extra.sum(), 1e-300))


def carried(cells: Cells, old: np.ndarray) -> np.ndarray:
    """Shares by segment and arm after a revision. An arm that had none (NaN) gets an even one."""
    is_new = np.isnan(old) & cells.active
    even, continuing = (
        1 / cells.active.sum(),
        (np.nan_to_num(old) + 1e-300) * (cells.active & ~is_new),
    )
    left = 1 - even * is_new.sum(1, keepdims=True)
    return np.asarray(
        even * is_new + left * continuing / np.maximum(continuing.sum(1, keepdims=True), 1e-300)
    )


def as_rows(cells: Cells, shares: np.ndarray, publication: int, time: int) -> list[dict[str, Any]]:
    """The rows of the table of shares. Each share is a whole number of hashes, and so exact."""
    rows = []
    for segment, by_arm in zip(cells.segments or ("",), shares, strict=True):
        highs = (by_arm.cumsum() / by_arm.cumsum()[-1] * HASHES).round().astype(np.int64)
        for arm, high, size in zip(cells.arms, highs, np.diff(highs, prepend=0), strict=True):
            row = {"segment": segment, "arm": arm, "high": int(high), "share": float(size / HASHES)}
            rows += [row | {"publication": publication, "time": time}] * bool(size)
    return rows

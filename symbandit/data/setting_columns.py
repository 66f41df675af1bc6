"""A log that has a column for each setting, in place of a column of arms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from symbandit.data import numerals
from symbandit.data.names import is_summary, loose
from symbandit.errors import InputError, listing


def with_arms(source: str, frame: pd.DataFrame, settings: Sequence[str], sep: str) -> pd.DataFrame:
    """The frame with the settings' columns joined as "arm"; as it is, if it has none of them."""
    header = [*map(loose, frame.columns)]
    missing = [setting for setting in settings if loose(setting) not in header]
    if "arm" in header or len(missing) == len(settings):
        return frame
    for setting in missing:
        raise InputError(
            f'{source} has no column "{setting}". Give one for each of the settings '
            f'{listing(settings)}; or a column "arm" with the arms\' names.'
        )
    for setting in (x for x in settings if header.count(loose(x)) > 1):
        raise InputError(f'{source} has the column "{setting}" twice. Remove or rename one.')
    positions = [header.index(loose(setting)) for setting in settings]
    columns = frame.iloc[:, positions]
    arms = columns.iloc[:, 0].to_numpy() if len(settings) == 1 else _names(source, columns, sep)
    joined = frame.iloc[:, [i for i in range(len(header)) if i not in positions]].copy()
    joined.insert(0, "arm", arms)
    return joined


def _names(source: str, columns: pd.DataFrame, sep: str) -> np.ndarray:
    """Each row's settings as the name of an arm. It is blank if one of them is."""
    totals = [cell for cell in columns.iloc[-1:].to_numpy(object).ravel() if is_summary(cell)][:1]
    numbers, _ = numerals.numbers(source, columns.iloc[: len(columns) - len(totals)], sep)
    places, codes = np.unique(numbers.fillna(np.inf).to_numpy(), axis=0, return_inverse=True)
    names = [", ".join(f"{x:.15g}" for x in row) * bool(np.isfinite(row).all()) for row in places]
    return np.r_[np.array(names, object)[codes.ravel()], np.array(totals, object)]

"""One picture for each of several rival formulas."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from symbandit.errors import InputError
from symbandit.plot import style
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem


def for_each(
    problem: Either, params: int, draw: Callable[[Problem, Any], object], ax: Any
) -> np.ndarray:
    """A row of axes for each rival that has so many parameters, and as many axes in a row."""
    rivals = {name: rival for name, rival in problem.rivals.items() if len(rival.symbols) == params}
    if not rivals or ax is not None:
        raise InputError(
            f"This picture makes its own axes, for each rival with {params} parameter(s). Draw one "
            f'rival with problem.rivals["{next(iter(problem.rivals))}"], or all with plot.fit.'
        )
    size = 4.5 + 3.5 * params, 4 * len(rivals)
    figure, rows = plt.subplots(
        len(rivals), params, figsize=size, layout="constrained", squeeze=False
    )
    for (name, rival), row in zip(rivals.items(), rows, strict=True):
        draw(rival, row if params > 1 else row[0])
        row[0].set_title(f"{style.text(name)} alone\n{row[0].get_title()}", fontsize="medium")
    if left := [style.text(name) for name in problem.rivals if name not in rivals]:
        figure.suptitle(f"Not drawn, for their number of parameters: {', '.join(left)}")
    return np.asarray(rows if params > 1 else rows[:, 0])

"""What all pictures share: colours, labels that stay text, axes and legends."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from symbandit.data.files import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart, less the pale yellow.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")
MANY = 2 * len(COLOURS)
"""More arms than this cannot be told apart by colour, so their colours follow their order."""
_LEGEND_MOST = 28
_NAME_MOST = 32


def _graded(number: int, count: int) -> str:
    return to_hex(plt.get_cmap("viridis")(0.92 * number / (count - 1)))


def line(number: int, count: int = 0) -> dict[str, Any]:
    """The colour and dashes of the n-th of so many curves."""
    if count > MANY:
        return {"color": _graded(number, count), "linestyle": "-"}
    turn, colour = divmod(number, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)]}


def marker(number: int) -> str:
    """The marker of the n-th series."""
    return "os^Dv"[number % 5]


def fill(number: int, count: int = 0) -> str:
    """The colour of the n-th of so many areas: paler on each turn through the colours."""
    if count > MANY:
        return _graded(number, count)
    turn, colour = divmod(number, len(COLOURS))
    red, green, blue = (1 - (1 - x) * 0.5**turn for x in to_rgb(COLOURS[colour]))
    return to_hex((red, green, blue))


def text(name: object) -> str:
    """A user's name for a label: shortened in the middle, and never read as mathematics."""
    plain = " ".join(printable(name).split())
    if len(plain) > _NAME_MOST:
        plain = f"{plain[: _NAME_MOST - 11]}…{plain[-10:]}"
    return plain.replace("$", r"\$")


def truth(label: object) -> str:
    """A title for one truth of a study."""
    return f"θ* = {label:g}" if isinstance(label, float) else f"truth: {text(label)}"


def axes(ax: Axes | None, size: tuple[float, float] = (8, 4.5)) -> Axes:
    """The given axes, or new ones."""
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def legend(ax: Axes, entries: Mapping[Any, Any]) -> None:
    """A legend beside the axes. Of too many entries it has some, evenly from first to last."""
    shown, title = dict(entries), None
    if len(entries) > _LEGEND_MOST:
        names, places = [*entries], np.linspace(0, len(entries) - 1, MANY).round().astype(int)
        shown = {names[i]: entries[names[i]] for i in places}
        title = f"{len(shown)} of {len(entries)}, in order"
    ax.legend(
        list(shown.values()),
        [text(name) for name in shown],
        title=title,
        title_fontsize="small",
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        fontsize="small" if len(shown) <= 16 else "x-small",
        labelspacing=0.5 if len(shown) <= 16 else 0.25,
    )


def legend_below(figure: Figure) -> None:
    """Move the legend under a figure that is too narrow to have it at the side."""
    for old in filter(None, (ax.get_legend() for ax in figure.axes)):
        labels = [label.get_text() for label in old.get_texts()]
        columns = max(1, 56 // (7 + max(map(len, labels))))
        look: dict[str, Any] = {"frameon": False, "fontsize": "x-small", "ncols": columns}
        title = old.get_title().get_text() or None
        figure.legend(
            [*filter(None, old.legend_handles)],
            labels,
            title=title,
            loc="outside lower left",
            **look,
        )
        figure.set_figheight(figure.get_figheight() + 0.17 * len(labels) / columns)
        old.remove()

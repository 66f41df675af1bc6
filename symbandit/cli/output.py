"""What commands print and write. Users' text stays text in all of it."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from symbandit.data.files import printable, replacing, strict_json
from symbandit.errors import InputError

_SENTENCE = 26
"""The narrowest column that sentences are wrapped into."""
_FIGURE = re.compile(r"[<>+-]?[\d∞]|baseline$|$")


def say(*lines: object) -> None:
    """Print lines as they are."""
    for line in lines:
        print(printable(line))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], keys: int = 1) -> None:
    """Print a table, whose first `keys` columns name the rows. Figures stand to the right.

    A figure is never broken. Columns that the terminal has no room for follow in a second table.
    """
    console, header = Console(), [*map(printable, header)]
    room = console.width if console.is_terminal else 200
    texts = [[*map(_cell, row)] for row in rows]
    columns = [[row[i] for row in texts] for i in range(len(header))]
    has_figures = [i >= keys and all(map(_FIGURE.match, x)) for i, x in enumerate(columns)]
    full = [
        max(map(cell_len, [title, *column])) for title, column in zip(header, columns, strict=True)
    ]
    least = []
    for i, (title, column) in enumerate(zip(header, columns, strict=True)):
        width = max(map(cell_len, ["", *title.split(), *column]))
        least.append(width if has_figures[i] else min(width, _SENTENCE))

    gap = next((x for x in (3, 2, 1) if sum(least) + x * (len(least) - 1) <= room), 3)

    def spare(widths: Iterable[int]) -> int:
        return room + gap - sum(width + gap for width in widths)

    parts = [[*range(keys)]]
    for i in range(keys, len(header)):
        if len(parts[-1]) > keys and spare(least[k] for k in (*parts[-1], i)) < 0:
            parts.append([*range(keys)])
        parts[-1].append(i)
    for part in parts:
        widths = {i: least[i] for i in part}
        for i in sorted(part, key=lambda i: full[i] - least[i]):
            widths[i] = min(full[i], least[i] + max(spare(widths.values()), 0))
        padding = 0, int(gap > 1), 0, int(gap > 2)  # the box takes one more space
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding)
        for i in part:
            justify: Any = "right" if has_figures[i] else "left"
            grid.add_column(Text(header[i]), justify=justify, overflow="fold", width=widths[i])
        for row in texts:
            grid.add_row(*(Text(row[i]) for i in part))
        console.width = room - min(spare(widths.values()), 0)
        with console.capture() as capture:
            console.print(grid)
        lines = [line.rstrip() for line in capture.get().splitlines()]
        print(*[""] * (part is not parts[0]), *lines, sep="\n")


def cells(rows: Mapping[str, Mapping[str, str]], without: Sequence[str] = ()) -> None:
    """Print a table of text by arm and heading."""
    headings = [key for key in next(iter(rows.values())) if key not in without]
    table(["arm", *headings], [(name, *map(row.get, headings)) for name, row in rows.items()])


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}".replace("inf", "∞")
    return f"{value:,}" if isinstance(value, int) else printable(value)


def as_json(report: Any) -> None:
    """Print strict JSON: NaN is null, and infinity the text "inf"."""
    print(json.dumps(strict_json(report), indent=2))


def check_targets(outputs: Iterable[Path | None], inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    files = (re.sub(r"^sqlite.*?:///|\?.*", "", x) if "://" in x else x for x in map(str, inputs))
    sources = {Path(file).resolve() for file in files}
    for path in filter(None, outputs):
        if not path.parent.is_dir() or path.is_dir():
            raise InputError(f"{path} cannot be written. Name a file in a folder that exists.")
        if path.resolve() in sources:
            raise InputError(f"{path} is already an input or output here. Choose another name.")
        sources.add(path.resolve())


def picture(path: Path | None, draw: Callable[[ModuleType], Any]) -> None:
    """If there is a path, write to it the figure that `draw(symbandit.plot)` makes."""
    if path is None:
        return
    import matplotlib
    import numpy as np

    matplotlib.use("Agg")
    from symbandit import plot

    figure = np.ravel(draw(plot))[0].figure
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{path} is not a picture's name. End it in .png, .svg or .pdf.")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150)

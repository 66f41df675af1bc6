"""What commands print and write. Users' text stays text in all of it."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from symbandit.data.files import printable, replacing, strict_json
from symbandit.errors import InputError


def say(*lines: object) -> None:
    """Print lines as they are."""
    for line in lines:
        print(printable(line))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Numbers stand to the right."""
    rows = list(rows)
    found = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, title in enumerate(header):
        is_number = any(isinstance(row[i], int | float) for row in rows)
        found.add_column(
            Text(printable(title)), justify="right" if is_number else "left", overflow="fold"
        )
    for row in rows:
        found.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    with console.capture() as capture:
        console.print(found)
    print(*(line.rstrip() for line in capture.get().splitlines()), sep="\n")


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

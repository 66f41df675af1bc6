"""Results as a table for a terminal, and as LaTeX for a notebook or a paper."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import sympy as sp

from symbandit.problem import latex
from symbandit.problem.domain import brief, describe
from symbandit.progress import working

Rows = Sequence[Sequence[Any]]


def plain(value: Any) -> str:
    """A set, a number or a name as short text."""
    if isinstance(value, sp.Set):
        return describe(value, 60)
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= value < 1e15 else f"{value:.5g}".replace("inf", "∞")
    if isinstance(value, int):
        return f"{value:,}"
    return brief(value, 200) if isinstance(value, sp.Basic) else "" if value is None else str(value)


def _latex(value: Any) -> str:
    if isinstance(value, sp.Basic) and len(str(value)) < 200:
        return str(sp.latex(value))
    # Inside \text only a few signs are special, and MathJax and LaTeX differ on escaping them.
    pieces = re.split(r"([\\{}$&#%_^~])", plain(value))
    signs = {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim "}
    return "".join(
        signs.get(piece, "\\" + piece) if i % 2 else rf"\text{{{piece}}}"
        for i, piece in enumerate(pieces)
        if piece
    )


class Sentence(str):
    """Text with numbers or sets in its braces, which LaTeX then sets as mathematics."""

    form: str
    values: tuple[Any, ...]

    def __new__(cls, form: str, *values: Any) -> "Sentence":
        sentence = super().__new__(cls, form.format(*map(plain, values)))
        sentence.form, sentence.values = form, values
        return sentence


def _for_paper(value: Any) -> str:
    if isinstance(value, Sentence):
        texts = (latex.text(x, is_trimmed=False) for x in value.form.split("{}"))
        return "".join(
            x + y for x, y in zip(texts, [*map(_for_paper, value.values), ""], strict=True)
        )
    is_short = isinstance(value, sp.Basic) and (value.is_number or len(str(value)) < 2000)
    return f"${latex.math(value)}$" if is_short else latex.text(plain(value))


class Printable(ABC):
    """A result that prints as a table with some sentences under it."""

    @abstractmethod
    def rows(self) -> Rows:
        """The header and the rows of the table."""

    @abstractmethod
    def remarks(self) -> list[str]:
        """The sentences under the table."""

    @working("Analysing")
    def __repr__(self) -> str:
        rows = [[plain(value) for value in row] for row in self.rows()]
        widths = [min(max(map(len, column)), 44) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *self.remarks()])

    def paragraphs(self) -> list[str]:
        """The table and the sentences as LaTeX."""
        table = latex.tabular([[*map(_for_paper, row)] for row in self.rows()])
        remarks = "\n\n".join(map(_for_paper, self.remarks()))
        return [table, f"\\begin{{flushleft}}\n{remarks}\n\\end{{flushleft}}" * bool(remarks)]

    def to_latex(self, standalone: bool = False) -> str:
        """Write the result as LaTeX, for a paper.

        Args:
            standalone: Whether to make it a whole file for pdflatex.

        Returns:
            The LaTeX source, which needs the packages amsmath and amssymb.
        """
        return latex.document(self.paragraphs(), standalone)

    def _repr_latex_(self) -> str:
        header, *rows = [" & ".join(map(_latex, row)) for row in self.rows()]
        table = rf"\begin{{array}}{{{'l' * len(self.rows()[0])}}}{header} \\ \hline "
        table += r" \\ ".join(rows) + r"\end{array}"
        lines = r" \\ ".join([table, *map(_latex, self.remarks())])
        return rf"$\displaystyle \begin{{array}}{{l}}{lines}\end{{array}}$"

"""Formulas, sets and text for pdflatex, with the packages amsmath and amssymb."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import sympy as sp
from sympy.printing.latex import LatexPrinter, greek_letters_set, tex_greek_dictionary

from symbandit.problem.domain import decimal_beside
from symbandit.problem.prior import stated_prior

if TYPE_CHECKING:
    from symbandit.problem.problem import Problem

_LONGEST = 300
_MOST_ROWS = 60
_SIGNS = {
    **{sign: "\\" + sign for sign in "$&#%_{}"},
    "\\": r"$\backslash$",
    "^": r"\^{}",
    "~": r"$\sim$",
    '"': "''",
    "`": r"\`{}",
    "–": "--",
    **{sign: f"${sign}$" for sign in "<>|"},
    "∞": r"$\infty$",
    "×": r"$\times$",
    "≈": r"$\approx$",
    "→": r"$\to$",
    "∪": r"$\cup$",
    "∅": r"$\emptyset$",
    "…": r"\dots{}",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "ε": r"$\varepsilon$",
    "µ": r"$\mu$",
    "€": r"\texteuro{}",
    "£": r"\pounds{}",
}
_LATIN = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿČčŁłŃńŘřŚśŠšŹźŻżŽžŐőŰűĞğŞş"


def _character(c: str) -> str:
    if c in _SIGNS or c in _LATIN or " " <= c <= "~":
        return _SIGNS.get(c, c)
    if match := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(c, "")):
        name = match[2].lower().replace("lamda", "lambda")
        if name in greek_letters_set:
            name = name.title() if match[1] == "CAPITAL" else name
            return "$" + tex_greek_dictionary.get(name, "\\" + name) + "$"
    return f"[U+{ord(c):04X}]"


def text(words: object, is_trimmed: bool = True) -> str:
    """A user's text, which stays text. A character that pdflatex lacks is named by its code."""
    plain = unicodedata.normalize("NFC", re.sub(r"\s+", " ", str(words)))
    plain = plain.strip() if is_trimmed else plain
    escaped = "".join(map(_character, plain)).replace(r"$\theta$*", r"$\theta^*$")
    return re.sub(r"(?<!\\)\$\$", "${}$", escaped)


class _LatexPrinter(LatexPrinter):
    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        if re.fullmatch(r"[A-Za-z]+\d*(_[A-Za-z0-9]+)?", symbol.name):
            printed = str(super()._print_Symbol(symbol, style))
            return re.sub(r"^[A-Za-z]{2,}", lambda word: rf"\mathit{{{word[0]}}}", printed)
        return rf"\text{{{text(symbol.name)}}}"

    def _print_Rational(self, number: sp.Rational) -> str:
        """Print a fraction as a decimal if it looks as if it was typed as one."""
        is_decimal = number.q > 4 and 10**6 % number.q == 0 and abs(number) < 1e9
        return (
            f"{float(number):.6f}".rstrip("0")
            if is_decimal
            else str(super()._print_Rational(number))
        )

    def _print_Float(self, number: sp.Float) -> str:
        return str(super()._print_Float(sp.Float(number, 7)))

    def _print_Interval(self, interval: sp.Interval) -> str:
        opening, closing = "[("[bool(interval.left_open)], "])"[bool(interval.right_open)]
        return rf"\left{opening}{math(interval.start)},\ {math(interval.end)}\right{closing}"

    def _print_Piecewise(self, cases: sp.Piecewise) -> str:
        rows = (f"{{{math(value)}}} & {_when(test)}" for value, test in cases.args)
        return r"\begin{cases} " + " \\\\\n".join(rows) + r" \end{cases}"

    def _print_unimodal(self, condition: sp.Basic) -> str:
        return ", ".join(map(self._print, condition.args)) + r"\ \text{unimodal}"


def _when(test: sp.Basic) -> str:
    """The condition of one case, with two bounds on one symbol chained as a < θ < b."""
    if test is sp.true:
        return r"\text{otherwise}"
    is_range = len(test.free_symbols) == 1 and all(
        bound.lts.is_Symbol or bound.gts.is_Symbol for bound in test.args if hasattr(bound, "lts")
    )
    has_two_bounds = len(test.args) == 2 and all(hasattr(bound, "lts") for bound in test.args)
    if isinstance(test, sp.And) and is_range and has_two_bounds:
        below, above = sorted(test.args, key=lambda bound: bound.lts.is_Symbol)
        if below.gts == above.lts:
            first, second = ("<" if len(bound.rel_op) == 1 else r"\le" for bound in (below, above))
            return f"{math(below.lts)} {first} {math(below.gts)} {second} {math(above.gts)}"
    return math(test)


def math(value: sp.Basic) -> str:
    """A formula or set for math mode. A number that is hard to read has its decimal beside it."""
    if not (isinstance(value, sp.Expr) and value.is_number and value.is_finite):
        return str(_LatexPrinter().doprint(value))
    if value.has(sp.Float, sp.ComplexRootOf) or len(str(value)) > _LONGEST:
        return r"{\approx}" + str(_LatexPrinter().doprint(sp.Float(float(value))))
    printed = str(_LatexPrinter().doprint(value))
    if decimal_beside(value) and not re.fullmatch(r"[-\d.]+", printed):
        printed += r" \approx " + sp.latex(sp.Float(float(value), 5))
    return printed


def tabular(rows: Sequence[Sequence[str]]) -> str:
    """A centred table, from a header and rows that are LaTeX already."""
    header, *body = (" & ".join(f"{{{cell}}}" for cell in row) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", r"\hline", header, r"\hline", *body]
    return "\n".join(
        [
            r"\begin{center}\renewcommand{\arraystretch}{1.3}",
            *lines,
            r"\hline",
            r"\end{tabular}",
            r"\end{center}",
        ]
    )


def document(paragraphs: Iterable[str], standalone: bool) -> str:
    """The paragraphs as one text; if `standalone`, as a whole file for pdflatex."""
    body = "\n\n".join(filter(None, paragraphs)) + "\n"
    start = "\\documentclass{article}\n\\usepackage{amsmath,amssymb}\n"
    start += "\\usepackage[margin=2cm]{geometry}\n"
    return f"{start}\\begin{{document}}\n{body}\\end{{document}}\n" if standalone else body


def statement(problem: "Problem") -> list[str]:
    """The paragraphs that state a problem's arms, domain, constraints and priors."""
    if hasattr(problem, "rivals"):
        pairs = problem.rivals.items()
        return [
            paragraph
            for name, rival in pairs
            for paragraph in (rf"\paragraph{{{text(name)}}}", *statement(rival))
        ]
    columns: dict[str, Iterable[Any]] = {"mean": problem.means} if problem.table is None else {}
    columns |= {} if problem.is_plain else {"utility": problem.utilities}
    columns |= {"σ": problem.noise.sigmas} if problem.noise.sigmas else {}
    rows = [
        [text(name), *(f"${math(x)}$" for x in entries)]
        for name, *entries in zip(problem.names, *columns.values(), strict=True)
    ]
    facts = [
        rf"${math(s)} \in {math(d.set)}$"
        for s, d in zip(problem.symbols, problem.domains, strict=True)
    ]
    facts += [f"${math(constraint)}$" for constraint in problem.constraints]
    for key, prior in problem.priors.items():
        names = ", ".join(math(problem.symbols[i]) for i in key)
        facts.append(rf"${names} \sim$ {text(stated_prior(prior))}")
    paragraphs = [text(problem.description), tabular([["arm", *map(text, columns)], *rows])]
    if problem.table is not None and len(problem.table) <= _MOST_ROWS:
        labels = (f"${math(label)}$" for label in problem.domains[0].shown)  # type: ignore[union-attr]
        table = [
            [label, *(f"${mean:g}$" for mean in means)]
            for label, means in zip(labels, problem.table, strict=True)
        ]
        paragraphs.append(
            tabular([[f"${math(problem.symbols[0])}$", *map(text, problem.names)], *table])
        )
    return [*paragraphs, f"The rewards are {problem.family.title()}, and {'; '.join(facts)}."]

"""One table, set as text, Markdown or LaTeX."""

import re
import textwrap
from collections.abc import Callable
from typing import NamedTuple
from unicodedata import east_asian_width

_TEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
}


class Cell(NamedTuple):
    value: str = ""
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} ({self.interval})" if self.interval else self.value


class Table(NamedTuple):
    caption: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


def as_text(table: Table) -> str:
    """An interval stands under its value, which keeps the table narrow."""
    lines = [["", *table.columns]]
    for name, cells in table.rows:
        lines.append([name, *(cell.value for cell in cells)])
        if any(cell.interval for cell in cells):
            lines.append(["", *(f"[{cell.interval}]" if cell.interval else "" for cell in cells)])
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    body = []
    for line in lines:
        gaps = [" " * (width - _width(text)) for text, width in zip(line, widths, strict=True)]
        body.append("  ".join([line[0] + gaps[0], *map(str.__add__, gaps[1:], line[1:])]).rstrip())
    return "\n".join([textwrap.fill(table.caption, 110), *body])


def as_markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(map(markdown_text, line))} |" for line in _lines(table))
    return "\n".join([markdown_text(table.caption), "", header, "|---|" + "--:|" * len(table.columns), *rows])


def as_latex(table: Table) -> str:
    header, *rows = (" & ".join(map(_latex_text, line)) + r" \\" for line in _lines(table))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_latex_text(table.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines)


FORMATS: dict[str, Callable[[Table], str]] = {"text": as_text, "markdown": as_markdown, "latex": as_latex}


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<|&$]|\b_|_\b)", r"\\\1", text)


def _latex_text(text: str) -> str:
    return "".join(_TEX.get(letter, letter) for letter in text).replace("--", "-{}-")


def _lines(table: Table) -> list[list[str]]:
    return [["System", *table.columns], *([name, *map(str, cells)] for name, cells in table.rows)]


def _width(text: str) -> int:
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)

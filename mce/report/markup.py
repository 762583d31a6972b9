"""Tables as Markdown and LaTeX. Whatever is in a cell stays text."""

import re
from collections import Counter
from collections.abc import Sequence

from mce.report.table import Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "×": r"$\times$",
    "\r": " ",
    "–": "--",
    "\n": " ",
}


def markdown(title: str, paragraphs: Sequence[str], tables: Sequence[Table]) -> str:
    blocks = [f"# {_markdown_text(title)}", *map(_markdown_text, paragraphs)]
    for table in tables:
        rule = ["---" if i < table.labels else "---:" for i in range(len(table.header))]
        header, *rows = [list(map(_markdown_text, row)) for row in (table.header, *table.rows)]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        blocks += [f"## {_markdown_text(table.title)}", "\n".join(lines)]
        blocks += map(_markdown_text, table.notes)
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Table]) -> str:
    """Floats to `\\input`. A table that is wider than the text is scaled to fit."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    labels = Counter[str]()
    for table in tables:
        columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
        header, *rows = [" & ".join(row) + r" \\" for row in _latex_cells(table)]
        label = "-".join(re.findall(r"[a-z0-9]+", table.title.lower()))
        labels[label] += 1
        label += f"-{labels[label]}" * (labels[label] > 1)
        caption = _latex_text(" ".join([f"{table.title}.", *table.notes]))
        lines += [
            r"\begin{table*}[htbp]",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{label}}}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def _latex_cells(table: Table) -> list[list[str]]:
    """Give the header and the rows, with the best in bold and a p-value for each sentence."""
    rows = [[_latex_text("p" if name in table.terse else name) for name in table.header]]
    for number, row in enumerate(table.rows):
        rows.append([])
        for name, cell in zip(table.header, row, strict=True):
            cell = _latex_text(table.terse[name][number] if name in table.terse else cell)
            cell = re.sub(r"(?<![\w-])-(?=\d)", "$-$", cell)
            rows[-1].append(rf"\textbf{{{cell}}}" if number in table.best.get(name, ()) else cell)
    return rows


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text.replace("\n", " "))


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)

"""A table for other programs. Whatever its cells hold stays text."""

import csv
import io
import re

Rows = list[list[str]]

_LATEX = {character: f"\\{character}" for character in "#$%&_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX |= {"[": "{[}", "*": "{*}"}  # after a row's \\, they would be its options


def each(rows: Rows) -> dict[str, str]:
    """By file extension. The first row is the header, and the first column names the rows."""
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    return {".md": _markdown(rows), ".csv": as_csv(rows), ".tex": _latex(rows)}


def _markdown(rows: Rows) -> str:
    header, *body = ([re.sub(r"[\\`*_\[\]<>|&~$!:@#]", r"\\\g<0>", c) for c in row] for row in rows)
    rule = [":--", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def as_csv(rows: Rows) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    file = io.StringIO()
    safe = ([re.sub(r"^(?=[-=+@])", "'", cell) for cell in row] for row in rows)
    csv.writer(file, lineterminator="\n").writerows(safe)
    return file.getvalue()


def _latex(rows: Rows) -> str:
    table = str.maketrans(_LATEX)
    header, *body = (" & ".join(cell.translate(table) for cell in row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])

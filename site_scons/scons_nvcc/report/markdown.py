"""The report as GitHub-flavoured Markdown, for a pull request or a CI summary."""

from __future__ import annotations

import re
from collections.abc import Iterable

from . import tables
from .model import Report
from .tables import Table

# An underscore inside a word starts no emphasis, and names read better without the backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def as_markdown(report: Report) -> str:
    legend = "; ".join(f"**{word}** {meaning}" for word, meaning in tables.VERDICTS.values())
    parts = [
        "# CUDA build report",
        "\n".join(f"- {label}: {value}" for label, value in tables.summary(report)),
        markdown_table(tables.coverage(report), f" {legend}."),
        markdown_table(tables.resources(report)),
        markdown_table(tables.costs(report)),
    ]
    if advice := tables.slow_files(report):
        parts.append(markdown_table(advice))
    return "\n\n".join(parts) + "\n"


def markdown_table(table: Table, legend: str = "") -> str:
    heading = f"## {table.title}\n\n{table.note}{legend}\n\n"
    if not table.rows:
        return heading + "Nothing to show."
    titles = (f"{c.title} ({', '.join(c.remarks)})" if c.remarks else c.title for c in table.columns)
    rules = ({"number": "--:", "gpu": ":-:"}.get(column.style, "---") for column in table.columns)
    rows = [*table.rows, table.total] if table.total else table.rows
    body = (_row(escaped(cell.text) for cell in row) for row in rows)
    return heading + "\n".join([_row(titles), _row(rules), *body])


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"

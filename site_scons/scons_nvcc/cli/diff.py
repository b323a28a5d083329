"""`scons-nvcc diff`: compare two JSON reports. It exits as `diff` does."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ..base.errors import CudaError
from ..report.diff import as_table, changes, read_report, without_figures
from ..report.markdown import markdown_table
from ..report.tables import Table, printable

_WIDEST_CELL = 70


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD.json")
    parser.add_argument("new", metavar="NEW.json")
    parser.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")


def run(arguments: argparse.Namespace) -> int:
    try:
        old, new = (read_report(path, Path(path).read_bytes()) for path in (arguments.old, arguments.new))
    except (CudaError, OSError) as error:
        print(f"scons-nvcc: {error}", file=sys.stderr)
        return 2
    if found := changes(old, new):
        print((markdown_table if arguments.markdown else _for_a_terminal)(as_table(found)))
    elif arguments.markdown:
        print("No change to CUDA kernels.")
    if unknown := without_figures(old, new):
        names = printable(", ".join(unknown))
        print(f"scons-nvcc: the kernels of {names} were not compared, for want of figures.", file=sys.stderr)
    return 1 if found else 0


def _for_a_terminal(table: Table) -> str:
    rows = [
        [column.title for column in table.columns],
        *([_short(cell.text) for cell in row] for row in table.rows),
    ]
    widths = [max(map(len, texts)) for texts in zip(*rows)]
    pads = [str.rjust if column.style == "number" else str.ljust for column in table.columns]
    return "\n".join(
        "  ".join(pad(text, width) for pad, text, width in zip(pads, row, widths)).rstrip() for row in rows
    )


def _short(text: str) -> str:
    """Instances of a template may differ at either end."""
    half = _WIDEST_CELL // 2
    return (
        text if len(text) <= _WIDEST_CELL or text.startswith("sm_") else f"{text[:half]}...{text[3 - half :]}"
    )

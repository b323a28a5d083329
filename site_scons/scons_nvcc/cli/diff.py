"""`scons-nvcc diff`: compare two JSON reports. It exits as `diff` does."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ..base.errors import CudaError
from ..report.diff import as_table, changes, read_report, with_titles, without_figures
from ..report.markdown import escaped, markdown_table
from ..report.tables import Table, printable

_WIDEST_CELL = 70


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD.json")
    parser.add_argument("new", metavar="NEW.json")
    parser.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")


def run(arguments: argparse.Namespace) -> int:
    try:
        return _compare(arguments.old, arguments.new, arguments.markdown)
    except BrokenPipeError:
        raise
    except (CudaError, OSError) as error:
        print(f"scons-nvcc: {error}", file=sys.stderr)
        return 2


def _compare(old_path: str, new_path: str, as_markdown: bool) -> int:
    old, new = with_titles(*(read_report(path, Path(path).read_bytes()) for path in (old_path, new_path)))
    found, unknown = changes(old, new), without_figures(old, new)
    parts = [(markdown_table if as_markdown else _for_a_terminal)(as_table(found))] if found else []
    if unknown:
        names = printable(", ".join(unknown))
        parts.append(
            f"A report has no figures for the kernels of {escaped(names) if as_markdown else names}."
        )
    if parts or as_markdown:
        print("\n\n".join(parts) or "No change to CUDA kernels.", flush=True)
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

"""The report as one HTML file that loads nothing. Without scripts it only loses sorting and the filter."""

from __future__ import annotations

import os
from html import escape
from pathlib import Path

from . import tables
from .model import Report, phase_seconds
from .tables import Cell, Column, Table, printable, seconds_text
from .timeline import Bar, lay_out

_CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
_PHASE_COLOURS = 6


def as_html(report: Report) -> str:
    summary = "".join(
        f"<div><dt>{label}</dt><dd>{escape(value)}</dd></div>" for label, value in tables.summary(report)
    )
    legend = "".join(
        f'<span><b class="{runs.value}">{word}</b> {meaning}</span>'
        for runs, (word, meaning) in tables.VERDICTS.items()
    )
    advice = tables.slow_files(report)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>CUDA build report</title>
<style>
{_asset("page.css")}</style>
<header><h1>CUDA build report</h1>
<input type="search" placeholder="Filter by file, kernel or architecture" aria-label="Filter" hidden></header>
<dl>{summary}</dl>
{_table(tables.coverage(report), legend)}
{_timeline(report)}
{_table(advice) if advice else ""}
{_table(tables.resources(report))}
{_table(tables.costs(report))}
<script>
{_asset("page.js")}</script>
</html>
"""


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _section(title: str, note: str, legend: str, content: str) -> str:
    return (
        f'<section id="{title.lower()}"><h2>{title}</h2><p><span>{note}</span>{legend}</p>\n'
        f"{content or '<p>Nothing to show.</p>'}</section>"
    )


def _table(table: Table, legend: str = "") -> str:
    head = "".join(map(_heading, table.columns))
    body = "\n".join(_row(row, table.columns) for row in table.rows)
    foot = f"<tfoot>{_row(table.total, table.columns)}</tfoot>" if table.total else ""
    content = (
        f'<div class="scroll" tabindex="0"><table><thead><tr>{head}</tr></thead>\n'
        f"<tbody>{body}</tbody>{foot}</table></div>"
    )
    return _section(table.title, table.note, legend, content if table.rows else "")


def _heading(column: Column) -> str:
    remarks = "".join(f"<small>{escape(remark)}</small>" for remark in column.remarks)
    return f'<th scope="col" class="{column.style}"><button>{escape(column.title)}</button>{remarks}</th>'


def _row(cells: list[Cell], columns: list[Column]) -> str:
    return f"<tr>{''.join(map(_cell, cells, columns))}</tr>"


def _cell(cell: Cell, column: Column) -> str:
    style = f"{column.style} {cell.style}".strip()
    attributes = f' class="{style}"' if style else ""
    if cell.order is not None:
        attributes += f' data-order="{cell.order}"'
    # A template's name can run to pages: its box shows three lines until it is clicked.
    text = f"<div>{escape(cell.text)}</div>" if cell.style == "name" else escape(cell.text)
    return f"<td{attributes}>{text}</td>"


def _timeline(report: Report) -> str:
    timeline = lay_out((output.path, output.cost) for _, output in report.outputs if output.cost)
    if not timeline.seconds:
        return _section("Timeline", "Nothing here was compiled in this folder.", "", "")
    colours = {name: index % _PHASE_COLOURS for index, name in enumerate(tables.phase_names(report))}
    legend = "".join(
        f'<span><i class="p{index}"></i> {escape(name)}</span>' for name, index in colours.items()
    )
    bars = "\n".join(_bar(bar, timeline.seconds, colours) for bar in timeline.bars)
    cuts = "".join(f'<hr style="left:{cut / timeline.seconds:.3%}">' for cut in timeline.cuts)
    axis = "".join(f"<span>{seconds_text(timeline.seconds * step / 4)}</span>" for step in range(5))
    note = "The last compile of each output." + (" A dashed line stands for a pause." if cuts else "")
    lanes = (
        f'<div class="scroll"><div class="lanes" style="--lanes:{timeline.lanes}">{bars}{cuts}</div></div>'
    )
    return _section("Timeline", note, legend, f'{lanes}<div class="axis">{axis}</div>')


def _bar(bar: Bar, total_seconds: float, colours: dict[str, int]) -> str:
    phases = phase_seconds(bar.cost)
    path = printable(bar.path)
    lines = [f"{name}: {seconds_text(time)}" for name, time in {path: bar.cost.seconds, **phases}.items()]
    title = escape("\n".join(lines))
    parts = "".join(
        f'<i class="p{colours[name]}" style="flex:{time * 1000:.0f}"></i>' for name, time in phases.items()
    )
    position = (
        f"--lane:{bar.lane};left:{bar.start / total_seconds:.3%};width:{bar.cost.seconds / total_seconds:.3%}"
    )
    label = escape(os.path.basename(path)) if bar.cost.seconds / total_seconds > 0.05 else ""
    return f'<div class="bar" style="{position}" title="{title}">{parts}<span>{label}</span></div>'

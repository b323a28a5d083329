"""Asking nvcc for the plan of a command, in a place where no other build can touch its files."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import BinaryIO

from ...base.files import remove
from ...base.process import run
from ...toolchain.flags import FLAG_VARIABLES
from ...toolchain.wrappers import behind_exec
from ..beside_output import locked
from .host import plain_gcc
from .options import LINE_TABLES, flag_outside_plan
from .plan import CICC, HOST, PTXAS, Declined, Plan, parse_plan


class NoPlan(Declined):
    """nvcc refuses the command, and will say why."""


@contextlib.contextmanager
def planned(argv: Sequence[str], environ: Mapping[str, str]) -> Iterator[tuple[Plan, BinaryIO | None, str]]:
    """A plan whose files no other build can touch, the lock that it needs for that, and the output's path.

    -objtemp puts them beside the output, so the output moves to a private folder. It keeps its name, which is
    all that reaches its bytes, except in debug information and the like.
    """
    index = next((index + 1 for index, word in enumerate(argv[:-1]) if word == "-o"), None)
    if index is None:
        raise Declined("The command does not name its output with -o.")
    if not environ.get("TMPDIR"):
        raise Declined("TMPDIR is not set.")
    output, moved = argv[index], os.path.join(environ["TMPDIR"], os.path.basename(argv[index]))
    plan = _ask_for_plan([*argv[:index], moved, *argv[index + 1 :]], environ, moved)
    host = plan.first(HOST)
    gcc = plain_gcc(host, {**environ, **plan.settings}) if host else None
    device_flags = (each.flags for each in plan.phases if each.name in (CICC, PTXAS))
    has_line_tables = not all(map(LINE_TABLES.isdisjoint, device_flags))
    if not has_line_tables and (gcc or not host):
        yield replace(plan, plain_gcc=gcc), None, output
        return
    with locked(output) as lock:
        try:
            yield replace(_ask_for_plan(argv, environ, output), plain_gcc=gcc), lock, output
        finally:
            remove(output)  # the caller writes it again, if it is whole


def _ask_for_plan(argv: Sequence[str], environ: Mapping[str, str], output: str) -> Plan:
    added = " ".join(environ.get(name, "") for name in FLAG_VARIABLES)
    if flag := flag_outside_plan([*argv, *added.replace('"', "").split()]):
        raise Declined(f"The flag {flag} makes nvcc do more than its plan shows.")
    program = behind_exec(shutil.which(argv[0], path=environ.get("PATH")) or argv[0])
    printed = run([argv[0], "--dryrun", *argv[1:]], environ)
    if printed.status:
        last_line = printed.text.strip().rpartition("\n")[2]
        raise NoPlan(f"nvcc --dryrun failed: {last_line.rstrip('.') or printed.status}.")
    plan = parse_plan(printed.output, output, environ["TMPDIR"])
    if not os.path.samefile(program, os.path.join(plan.settings.get("_HERE_", ""), "nvcc")):
        raise Declined(f"{program} wraps nvcc, and may do more than nvcc's plan shows.")
    return plan

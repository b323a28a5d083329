"""`scons-nvcc doctor`: what a build would find on this machine, and whether it works."""

from __future__ import annotations

import argparse
import json
import os
import textwrap
from collections.abc import Iterator
from dataclasses import asdict

from ..cuda.archs import Arch
from ..cuda.hardware import DriverNeed, dotted, driver_for_toolkit_ptx
from ..toolchain.toolkit import Toolkit
from .checkup import gpu_text
from .examination import Examination, examine

VERSION = 1
"""Of the JSON format, which docs/reference.md describes."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--arch", default="", help="the architectures to check, as a build's arch= takes them"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(arguments: argparse.Namespace) -> int:
    findings = examine(os.environ, arguments.arch)
    text = json.dumps(_document(findings), indent=1) if arguments.json else "\n".join(_lines(findings))
    print(text.encode(errors="backslashreplace").decode())  # a path need not be UTF-8
    return 1 if findings.errors else 0


def _document(findings: Examination) -> object:
    toolkit, request, default = findings.toolkit, findings.request, findings.default_host
    return {
        "version": VERSION,
        "ok": not findings.errors,
        "toolkit": toolkit
        and {
            "nvcc": toolkit.nvcc,
            "found_by": toolkit.found_by,
            "version": dotted(toolkit.version),
            "root": toolkit.root,
            "archs": [str(arch) for arch in toolkit.archs],
            "ptx_driver": {"cuda": dotted(_ptx_driver(toolkit).cuda), "branch": _ptx_driver(toolkit).branch},
        },
        "other_toolkits": [asdict(other) for other in findings.others],
        "host_compiler": toolkit and {"path": toolkit.host.path, "version": toolkit.host.version},
        "default_host_compiler": default and {"path": default.path, "version": default.version},
        "gpus": [str(Arch(*gpu)) for gpu in findings.gpus],
        "driver": findings.driver and asdict(findings.driver),
        "request": request and {"archs": [arch.spelling for arch in request.archs], "origin": request.origin},
        "cache": asdict(findings.cache),
        "trial": findings.trial and asdict(findings.trial),
        "reuse": findings.reuse and asdict(findings.reuse),
        "errors": findings.errors,
        "warnings": findings.warnings,
    }


def _ptx_driver(toolkit: Toolkit) -> DriverNeed:
    return driver_for_toolkit_ptx((toolkit.version[0], toolkit.version[1]))


def _lines(findings: Examination) -> Iterator[str]:
    for title, facts in _facts(findings):
        for index, fact in enumerate(facts or ["none"]):
            yield f"{'' if index else title:15}{fact}"
    if findings.trial and not findings.trial.passed:
        yield "\n" + textwrap.indent(findings.trial.output.rstrip(), "    ")
    yield from (f"\nWarning: {warning}" for warning in findings.warnings)
    yield from (f"\nError: {error}" for error in findings.errors)
    yield "\nA build cannot work here." if findings.errors else "\nBuilds work here."


def _facts(findings: Examination) -> Iterator[tuple[str, list[str]]]:
    toolkit, driver, request, trial = findings.toolkit, findings.driver, findings.request, findings.trial
    if toolkit:
        knows = textwrap.wrap(f"compiles for {' '.join(map(str, toolkit.archs))}", 80)
        place = [f"{toolkit.name} at {toolkit.root}", f"{toolkit.nvcc}, from {toolkit.found_by}"]
        yield "Toolkit", [*place, *knows, f"its PTX needs {_ptx_driver(toolkit)}"]
    else:
        yield "Toolkit", []
    yield (
        "Also found",
        [f"{o.nvcc} ({o.version or 'gives no version'}), from {o.found_by}" for o in findings.others],
    )
    hosts = [f"{toolkit.host.path}, {toolkit.host.version}"] if toolkit else []
    if default := findings.default_host:
        hosts = [f"{host}, with the shell's PATH, as in the SConstruct of `init`" for host in hosts]
        hosts.append(f"{default.path}, {default.version}, in an Environment with SCons's own PATH")
    if hosts:
        yield "Host compiler", hosts
    yield "GPUs", [gpu_text(gpu) for gpu in findings.gpus]
    yield "Driver", [f"{driver.version}, for {', '.join(dict.fromkeys(driver.cards))}"] if driver else []
    asked = [f"{' '.join(arch.spelling for arch in request.archs)}, from {request.origin}"] if request else []
    yield "Architectures", asked
    parts = [f"{name}: {size / (1 << 20):.1f} MiB" for name, size in findings.cache.parts.items()]
    yield "Cache", [findings.cache.root, *parts]
    if trial:
        outcome = "compiled and linked a kernel" if trial.passed else "failed"
        yield "Trial build", [f"{outcome} for {' '.join(trial.archs)}"]
    if findings.reuse:
        yield "Phase reuse", findings.reuse.lines()

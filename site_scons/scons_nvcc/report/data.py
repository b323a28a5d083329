"""The report as JSON. docs/reports.md describes the format; raise VERSION when a key changes or goes."""

from __future__ import annotations

import json
from dataclasses import asdict

from ..cuda.archs import Arch
from ..cuda.hardware import DriverNeed, dotted, products
from ..cuda.measures import KernelResources
from ..cuda.resources import is_device_function
from .advice import advice_on
from .model import File, Output, Report

VERSION = 1


def as_json(report: Report) -> str:
    document = {
        "version": VERSION,
        "toolkits": report.toolkits,
        "gpus": [{"arch": str(Arch(*gpu)), "products": products(gpu)} for gpu in report.gpus],
        "ptx_driver": _driver(report.ptx_driver),
        "files": [_file(report, file) for file in report.files],
    }
    return json.dumps(document, indent=1) + "\n"


def _driver(need: DriverNeed | None) -> object:
    return need and {"cuda": dotted(need.cuda), "branch": need.branch}


def _file(report: Report, file: File) -> object:
    return {
        "source": file.source,
        "kind": file.kind,
        "coverage": {str(Arch(*gpu)): file.runs_on(gpu).value for gpu in report.gpus},
        "outputs": [_output(report, file, output) for output in file.outputs],
    }


def _output(report: Report, file: File, output: Output) -> object:
    return {
        "path": output.path,
        "archs": [arch.spelling for arch in output.archs],
        "size": output.size,
        "ptx_driver": _driver(output.ptx_driver),
        "cost": output.cost and asdict(output.cost),
        "reuse_declined": output.reuse_declined or None,
        "advice": advice_on(file, output) or None,
        "kernels": output.kernels and [_kernel(report, kernel) for kernel in output.kernels],
    }


def _kernel(report: Report, kernel: KernelResources) -> object:
    return {
        **asdict(kernel),
        "name": report.readable(kernel),
        "symbol": kernel.name,
        "registers": None if is_device_function(kernel) else kernel.registers,
    }

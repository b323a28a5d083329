"""The GPUs that tests may use, and the variables that put a test on one of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..cuda.archs import Gpu

VISIBLE, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"


@dataclass(frozen=True)
class Device:
    gpu: Gpu
    variables: tuple[tuple[str, str], ...]


def visible_devices(
    gpus: Sequence[Gpu], environ: Mapping[str, str], ask: Callable[[Mapping[str, str]], Sequence[Gpu]]
) -> list[Device]:
    """`gpus` are in nvidia-smi's order. `ask` tells which of them CUDA sees under some variables."""
    if VISIBLE in environ:
        # The names are passed on as they are, so they mean what they did. CUDA stops at the first wrong one.
        given = (name.strip() for name in environ[VISIBLE].split(","))
        names = list(dict.fromkeys(itertools.takewhile(lambda name: _is_name(name, len(gpus)), given)))
        order = environ.get(ORDER, "FASTEST_FIRST")
    else:
        names, order = [str(index) for index in range(len(gpus))], "PCI_BUS_ID"
    devices = []
    for name in names if gpus else ():
        variables = {VISIBLE: name, ORDER: order}
        is_certain = len(set(gpus)) == 1 or (name.isdigit() and order == "PCI_BUS_ID")
        seen = () if is_certain else ask(variables)
        gpu = seen[0] if seen else gpus[int(name) if name.isdigit() else 0]
        devices.append(Device(gpu, tuple(variables.items())))
    return devices


def _is_name(name: str, count: int) -> bool:
    return name.startswith(("GPU-", "MIG-")) or (name.isascii() and name.isdigit() and int(name) < count)

"""The GPUs in this machine."""

from __future__ import annotations

import os
import re
import shutil
import threading
from collections.abc import Callable, Mapping

from ..base.errors import CudaError
from ..base.process import ask
from .archs import Gpu

# Without persistence mode, nvidia-smi first starts the driver on each GPU.
TIMEOUT = 30
_PATIENCE = 2


def detect_gpus(
    environ: Mapping[str, str],
    toolkit_bin: str | None = None,
    tell: Callable[[str], None] = lambda text: None,
) -> tuple[Gpu, ...]:
    """Their distinct compute capabilities."""
    return tuple(sorted(set(each_gpu(environ, toolkit_bin, tell))))


def each_gpu(environ: Mapping[str, str], toolkit_bin: str | None, tell: Callable[[str], None]) -> list[Gpu]:
    """A probe that fails finds none; one that hangs is an error."""
    smi = shutil.which("nvidia-smi", path=environ.get("PATH", os.defpath))
    query = toolkit_bin and shutil.which("__nvcc_device_query", path=toolkit_bin)
    probes = [(smi, ["--query-gpu=compute_cap", "--format=csv,noheader"]), (query, [])]
    # nvidia-smi ignores this variable, and both probes must give the same answer.
    unmasked = {name: value for name, value in environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    for program, arguments in probes:
        if not program:
            continue
        text = (
            f"Waiting up to {TIMEOUT} seconds for {os.path.basename(program)}. CUDA_ARCHS (arch=) skips this."
        )
        when_slow = threading.Timer(_PATIENCE, tell, [text])
        when_slow.start()
        try:
            finished = ask([program, *arguments], unmasked, TIMEOUT)
        except CudaError as error:
            raise CudaError(
                f"Cannot detect the GPUs: {error} Set CUDA_ARCHS (arch=), or CUDA_DETECT_ARCHS=False."
            ) from None
        finally:
            when_slow.cancel()
        if finished.status == 0 and (gpus := parse_gpus(finished.text)):
            return gpus
    return []


def gpus_seen_by_cuda(environ: Mapping[str, str], toolkit_bin: str | None) -> list[Gpu]:
    """Under these variables, and in CUDA's own order."""
    query = toolkit_bin and shutil.which("__nvcc_device_query", path=toolkit_bin)
    return parse_gpus(ask([query], environ, TIMEOUT).text) if query else []


def parse_gpus(text: str) -> list[Gpu]:
    """Lines of `9.0` or `80,90`. nvidia-smi also prints its errors there, which are skipped."""
    found = []
    for line in text.splitlines():
        matches = [re.fullmatch(r"([1-9][0-9]?)\.?([0-9])", word.strip()) for word in line.split(",")]
        if all(matches):
            found += [(int(match[1]), int(match[2])) for match in matches if match]
    return found

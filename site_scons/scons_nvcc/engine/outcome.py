"""What one run of nvcc, or of its phases, has made."""

from __future__ import annotations

from dataclasses import dataclass

from ..base.process import Finished
from ..cuda.measures import PhaseCost


@dataclass(frozen=True)
class DeviceText:
    """What one run of cicc wrote."""

    stub: bytes
    ptx: bytes


@dataclass(frozen=True)
class Outcome:
    finished: Finished
    output: bytes | None
    depfile: bytes | None
    phases: tuple[PhaseCost, ...] = ()
    """Empty for plain nvcc, which has written the output's file itself."""
    disk_was_full: bool = False
    device_texts: tuple[DeviceText, ...] = ()
    """Only if they were asked for, and the phases wrote them."""

"""The cores and the memory that this process may use."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator

from .values import count


def usable_cores(root: str = "/") -> int:
    """By CPU affinity and container quota. `root` is where /proc and /sys are."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups(root, "cpu"):
        quota = (
            _read(f"{group}/cpu.max")
            or f"{_read(f'{group}/cpu.cfs_quota_us')} {_read(f'{group}/cpu.cfs_period_us')}"
        )
        if match := re.fullmatch(r"(\d+) ([1-9]\d*)", quota):
            cores = min(cores, math.ceil(int(match[1]) / int(match[2])))
    return max(1, cores)


def job_count(fraction: float = 1.0, limit: int | None = None) -> int:
    limits = [int(usable_cores() * fraction), *([] if limit is None else [limit])]
    if text := os.environ.get("MAX_JOBS", "").strip():
        limits.append(count("MAX_JOBS", text))
    return max(1, min(limits))


def usable_memory(root: str = "/") -> int | None:
    """Bytes that are free, within the container's limit. None where the platform does not tell."""
    free = re.search(r"MemAvailable:\s*(\d+) kB", _read(os.path.join(root, "proc/meminfo")))
    limits = [int(free[1]) * 1024] if free else []
    for group in _control_groups(root, "memory"):
        limit = _read(f"{group}/memory.max") or _read(f"{group}/memory.limit_in_bytes")
        if limit.isdigit():
            limits.append(int(limit))
    return min(limits, default=None)


def child_count() -> int | None:
    """How many processes this one is running. None where the platform does not tell."""
    with contextlib.suppress(OSError):
        states = (_read(f"/proc/{name}/stat") for name in os.listdir("/proc") if name.isdigit())
        return sum(state.rpartition(")")[2].split()[1:2] == [str(os.getpid())] for state in states)
    return None


def processes_with(variable: str) -> list[int]:
    """Those that were started with this `NAME=value`. Empty where the platform does not tell."""
    names = filter(str.isdigit, os.listdir("/proc")) if os.path.isdir("/proc") else ()
    return [int(name) for name in names if variable in _read(f"/proc/{name}/environ").split("\0")]


def _control_groups(root: str, controller: str) -> Iterator[str]:
    """The folders of our control group and its parents, of either version: each may set a limit."""
    for line in _read(os.path.join(root, "proc/self/cgroup")).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts) + 1):
                yield os.path.join(root, "sys/fs/cgroup", controller if controllers else "", *parts[:depth])


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""

"""CudaEmbed's arguments, checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..base.errors import CudaError, did_you_mean
from .model import KINDS
from .names import check_pattern, is_identifier


@dataclass(frozen=True)
class Options:
    kinds: tuple[str, ...]
    mode: str
    directory: str | None
    symbol: str | None
    getter: str | None
    fallback: str | None
    enabled: bool
    available_name: str | None
    message_name: str | None
    launch: bool

    def __post_init__(self) -> None:
        for kind in self.kinds or [""]:
            _check_choice("kinds", kind, KINDS)
        _check_choice("mode", self.mode, ("embed", "disk"))
        if self.fallback is not None:
            _check_choice("fallback", self.fallback, ("missing-toolkit", "any-error"))
        if self.directory is not None and not self.disk:
            raise CudaError("CudaEmbed: directory= says where mode='disk' reads. Give both, or neither.")
        for argument, pattern in (("symbol", self.symbol), ("getter", self.getter)):
            if pattern is not None:
                check_pattern(argument, pattern)
                if self.disk:
                    raise CudaError(f"CudaEmbed: mode='disk' has no constants. Leave out {argument}=.")
        for argument, name in (("available_name", self.available_name), ("message_name", self.message_name)):
            if name is not None and not is_identifier(name):
                raise CudaError(
                    f"CudaEmbed: {argument}={name!r} must be an identifier, such as 'HAS_KERNELS'."
                )

    @property
    def disk(self) -> bool:
        return self.mode == "disk"


def _check_choice(argument: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        listed = " or ".join(map(repr, choices))
        raise CudaError(
            f"CudaEmbed: {argument}= takes {listed}, not {value!r}.{did_you_mean(str(value), choices)}"
        )

"""An image that holds an error message in place of code, for CudaEmbed's fallback='any-error'."""

from __future__ import annotations

from ..base.errors import CudaError

_MARK = b"scons-nvcc 1: this image could not be built\n"


def failed_image(error: CudaError) -> bytes:
    return _MARK + f"{getattr(error, 'messages', '')}{error}".encode(errors="replace")


def failure_in(image: bytes) -> str | None:
    """The message of a failed image, or None for a real one."""
    return image[len(_MARK) :].decode(errors="replace") if image.startswith(_MARK) else None

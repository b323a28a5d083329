"""GPU arrays as a kernel's pointers. Their libraries are never imported: an array shows that its own is."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .scalars import _type_of

_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}


class _Place(NamedTuple):
    """Where an array is. One that does not tell its device has an address to ask the driver about."""

    device: int | None
    current_stream: Callable[[int], int] | None = None
    address: int = 0
    named_stream: int | None = None


class _Pointer:
    """Converts the arguments for one parameter. With no `dtypes` it takes any."""

    def __init__(self, dtypes: tuple[str, ...], alignment: int, is_const: bool) -> None:
        self._dtypes, self._alignment, self._is_const = dtypes, alignment, is_const
        self._checked_dtypes: set[object] = set()
        self._readers: dict[type, Callable[[Any, list[_Place]], int]] = {}

    def address(self, value: object, places: list[_Place]) -> int:
        read = self._readers.get(type(value)) or self._readers.setdefault(type(value), self._reader(value))
        address = read(value, places)
        if address % self._alignment:
            raise ValueError(f"must be aligned to {self._alignment} bytes, not at {address:#x}")
        return address

    def _reader(self, value: object) -> Callable[[Any, list[_Place]], int]:
        if value is None:
            return lambda value, places: 0
        if isinstance(value, ctypes.c_void_p):
            return lambda value, places: value.value or 0
        if library := _library_of(value):
            return self._of_torch if library == "torch" else self._of_cupy
        return self._of_jax if hasattr(type(value), "unsafe_buffer_pointer") else self._of_interface

    def _of_torch(self, tensor: Any, places: list[_Place]) -> int:
        """Its __cuda_array_interface__ is slow, lacks bfloat16, and refuses a tensor that requires grad."""
        if not tensor.is_cuda:
            raise ValueError(f"must be on a GPU, not in host memory (its device is {tensor.device})")
        dtype = tensor.dtype
        if dtype not in self._checked_dtypes:
            self._check_dtype(str(dtype).removeprefix("torch."))
            if not dtype.is_complex:
                self._checked_dtypes.add(dtype)
            elif tensor.is_conj():
                raise ValueError("must hold its values, not be a lazy conjugate. Call .resolve_conj()")
        address: int
        try:
            is_contiguous, address = tensor.is_contiguous(), tensor.data_ptr()
        except RuntimeError:  # it is sparse, or wraps other tensors
            is_contiguous, address = False, 0
        if not is_contiguous or (not address and tensor.numel()):
            raise ValueError(
                f"must be contiguous, not a strided or sparse view of shape {tuple(tensor.shape)}"
            )
        places.append(_on_torch_device(tensor.get_device()))
        return address

    def _of_cupy(self, array: Any, places: list[_Place]) -> int:
        if array.dtype not in self._checked_dtypes:
            self._check_dtype(str(array.dtype))
            self._checked_dtypes.add(array.dtype)
        if not array.flags.c_contiguous:
            raise ValueError(f"must be contiguous, not have the strides {array.strides}")
        memory = array.data
        if memory.ptr:
            places.append(_on_cupy_device(memory.device_id))
        return int(memory.ptr)

    def _of_jax(self, array: Any, places: list[_Place]) -> int:
        """Its __cuda_array_interface__ lacks bfloat16 and fp8, and names no stream."""
        devices = list(array.devices())
        if any(device.platform not in ("gpu", "cuda") for device in devices):
            raise ValueError(f"must be on a GPU, not in host memory (its device is {devices[0]})")
        if len(devices) > 1:
            raise ValueError(f"must be on one GPU, not on {len(devices)}")
        self._check_dtype(str(array.dtype))
        self._check_may_be_read_only()
        return _placed(array.block_until_ready().unsafe_buffer_pointer(), None, places)

    def _of_interface(self, array: Any, places: list[_Place]) -> int:
        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None and hasattr(array, "__array_interface__"):
            raise ValueError(f"must be on a GPU, not a {_type_of(array)} in host memory")
        if interface is None:
            raise TypeError(f"must be a GPU array, None or a ctypes.c_void_p, not {_type_of(array)}")
        text, (address, is_read_only) = interface["typestr"], interface["data"]
        size = int(text[2:])
        if text[1] in _KINDS and text[0] != ">":
            self._check_dtype(f"{_KINDS[text[1]]}{8 * size}")
        else:
            self._check_dtype("bool" if text[1] == "b" else str(getattr(array, "dtype", text)))
        shape, strides = interface["shape"], interface.get("strides") or ()
        for length, stride in zip(reversed(shape), reversed(strides)):
            if length > 1 and stride != size and all(shape):
                raise ValueError(f"must be contiguous, not have the strides {strides}")
            size *= length
        if interface.get("mask") is not None:
            raise ValueError("must be a plain array, not a masked one")
        if is_read_only:
            self._check_may_be_read_only()
        return _placed(address or 0, interface.get("stream"), places)

    def _check_dtype(self, dtype: str) -> None:
        if self._dtypes and dtype not in self._dtypes:
            raise TypeError(f"must have the dtype {' or '.join(self._dtypes)}, not {dtype}")

    def _check_may_be_read_only(self) -> None:
        if not self._is_const:
            raise ValueError("must be writable, not a read-only array. If it is only read, declare it const")


def _library_of(value: object) -> str:
    """`torch`, `cupy` or nothing."""
    classes = {(base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__}
    return "torch" if ("torch", "Tensor") in classes else "cupy" if ("cupy", "ndarray") in classes else ""


def _stream_in_use(device: int) -> int:
    """For a launch without arrays: the current stream of torch or CuPy, if the program uses one of them."""
    is_initialised = getattr(getattr(sys.modules.get("torch"), "cuda", None), "is_initialized", None)
    places = [_on_torch_device(device)] if is_initialised and is_initialised() else []
    places += [_on_cupy_device(device)] if "cupy" in sys.modules else []
    return next(filter(None, (each.current_stream(device) for each in places if each.current_stream)), 0)


def _placed(address: int, stream: int | None, places: list[_Place]) -> int:
    if address:  # an empty array is on no device
        places.append(_Place(None, None, address, stream))
    return address


@functools.cache
def _on_torch_device(device: int) -> _Place:
    torch = sys.modules["torch"]
    quick = getattr(getattr(torch, "_C", None), "_cuda_getCurrentRawStream", None)
    return _Place(device, quick or (lambda device: torch.cuda.current_stream(device).cuda_stream))


@functools.cache
def _on_cupy_device(device: int) -> _Place:
    current = sys.modules["cupy"].cuda.get_current_stream
    return _Place(device, lambda device: current(device).ptr)

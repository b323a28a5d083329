"""The CUDA driver, through ctypes."""

from __future__ import annotations

import ctypes
import functools

_NO_IMAGE, _COMPUTE_CAPABILITY, _POINTER_DEVICE, _MOST_DYNAMIC_SHARED_BYTES = 209, (75, 76), 9, 8


class DriverError(RuntimeError):
    """`name` is the driver's own, such as CUDA_ERROR_INVALID_VALUE."""

    def __init__(self, text: str, name: str = "", status: int = 0) -> None:
        super().__init__(text)
        self.name, self.status = name, status


class _Driver:
    def __init__(self) -> None:
        is_windows = hasattr(ctypes, "WinDLL")
        try:
            self.library = ctypes.CDLL("nvcuda.dll" if is_windows else "libcuda.so.1")
            self.launch, self.load = self.library.cuLaunchKernel, self.library.cuLibraryLoadData
            # It never waits, and keeping the GIL saves time in every launch.
            self.current_device = ctypes.PyDLL(self.library._name).cuCtxGetDevice
        except (OSError, AttributeError) as error:
            raise DriverError(f"A launch needs NVIDIA's driver for CUDA 12 or later: {error}") from None
        # ctypes takes longer for each argument, and this has four.
        self.launch_configured = getattr(self.library, "cuLaunchKernelEx", None)
        self._contexts: dict[int, ctypes.c_void_p] = {}
        self.call("cuInit", 0)

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.library, function)(*arguments):
            raise self.error(status, f"{function} failed")

    def error(self, status: int, what: str) -> DriverError:
        text = ctypes.c_char_p()
        self.library.cuGetErrorName(status, ctypes.byref(text))
        name = (text.value or b"error %d" % status).decode()
        return DriverError(f"{name}: {what}.", name, status)

    def enter(self, device: int) -> None:
        """Make the device's primary context current, which is the one that torch and the runtime use."""
        if device not in self._contexts:
            context = ctypes.c_void_p()
            self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
            self._contexts[device] = context
        self.call("cuCtxPushCurrent_v2", self._contexts[device])

    def leave(self) -> None:
        self.call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def compute_capability(self, device: int) -> tuple[int, int]:
        major, minor = ctypes.c_int(), ctypes.c_int()
        for number, attribute in zip((major, minor), _COMPUTE_CAPABILITY):
            self.call("cuDeviceGetAttribute", ctypes.byref(number), attribute, device)
        return major.value, minor.value

    def device_of(self, address: int) -> int:
        device = ctypes.c_int()
        self.call("cuPointerGetAttribute", ctypes.byref(device), _POINTER_DEVICE, ctypes.c_uint64(address))
        return device.value


@functools.cache
def _driver() -> _Driver:
    return _Driver()

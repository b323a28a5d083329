"""A kernel that can be launched, and the loading of its image."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

from .arguments import _configuration, _converter, _Parameter
from .arrays import _Place, _stream_in_use
from .driver import _MOST_DYNAMIC_SHARED_BYTES, _NO_IMAGE, _Driver, _driver
from .repeat import _CONFIGURATION, _Buffer, _repeater


class _Images:
    """Those of one module. A loaded library serves every device that its image runs on."""

    def __init__(self, module: Any, select: Callable[[str, int, int], Any], message: str) -> None:
        self.name, self.message, self.lock = module.name, message, threading.Lock()
        self._built = ", ".join(f"{image.kind} for {image.arch or 'no known GPU'}" for image in module.images)
        self._select = select
        self._libraries: dict[tuple[str, str], tuple[ctypes.c_void_p, bytes]] = {}

    def find(self, driver: _Driver, entry: str, device: int) -> ctypes.c_void_p:
        major, minor = driver.compute_capability(device)
        gpu, image = f"GPU {device} is sm_{major}{minor}", self._select(self.name, major, minor)
        if image is None:
            raise driver.error(_NO_IMAGE, f"{gpu}, and {self.name} was built as {self._built}")
        key, library, kernel = (image.kind, image.arch), ctypes.c_void_p(), ctypes.c_void_p()
        what = f"the {image.kind} of {self.name} for {image.arch}"
        if key not in self._libraries:
            if status := driver.load(ctypes.byref(library), image.data, None, None, 0, None, None, 0):
                raise driver.error(status, f"{what} cannot be loaded. {gpu}")
            self._libraries[key] = library, image.data
        library = self._libraries[key][0]
        if status := driver.library.cuLibraryGetKernel(ctypes.byref(kernel), library, entry.encode()):
            raise driver.error(status, f"{entry} cannot be had from {what}. {gpu}")
        return kernel


class Kernel:
    """Launch it as `kernel[grid, block, shared_bytes, stream](*arguments)`. The last two are optional."""

    def __init__(self, images: _Images, entry: str, name: str, *parameters: _Parameter) -> None:
        self._images, self._entry, self._name, self._parameters = images, entry, name, parameters
        self._signature = f"{name}({', '.join(each.type for each in parameters)})"
        self._converters: list[Callable[[Any, list[_Place]], object]] = []
        self._offsets, layout = [], _CONFIGURATION.format
        for parameter in parameters:
            code, converter = _converter(parameter)
            self._converters.append(converter)
            self._offsets.append(struct.calcsize(layout))
            layout += f"{code}{-parameter.size % 8}x"
        self._layout, self._spare_buffers = struct.Struct(layout), list[_Buffer]()
        self._repeat: Callable[..., int | None] = lambda *_: None
        self._launchers: dict[object, Callable[..., None]] = {}
        self._on_device: dict[int, tuple[ctypes.c_void_p, int]] = {}  # with the shared bytes that it may use

    def __repr__(self) -> str:
        return f"<kernel {self._signature}>"

    def __call__(self, *arguments: object) -> None:
        raise TypeError(f"Give {self._name} its grid and block first, as in kernel[blocks, 256](...).")

    def __getitem__(self, given: object) -> Callable[..., None]:
        if self._images.message:
            raise RuntimeError(f"{self._name} cannot be launched. {self._images.message}")
        try:
            return self._launchers[given]
        except (KeyError, TypeError) as error:
            is_hashable = isinstance(error, KeyError)
        sizes, stream = _configuration(self._name, given)
        packed_sizes = struct.pack("<7I", *sizes)

        def launcher(*arguments: object) -> None:
            status = self._repeat(sizes, packed_sizes, stream, arguments)
            if status is None:
                status = self._check_and_launch(sizes, stream, arguments)
            if status:
                what = f"{self._name}[{sizes[:3]}, {sizes[3:6]}, {sizes[6]}] was not launched"
                raise _driver().error(status, what)

        if is_hashable and stream is None and len(self._launchers) < 1000:
            self._launchers[given] = launcher
        return launcher

    def _check_and_launch(
        self, sizes: tuple[int, ...], stream: int | None, arguments: Sequence[object]
    ) -> int:
        values, places = self._converted(arguments)
        device, stream, to_wait_for = self._common_place(places, stream)
        driver = _driver()
        try:
            buffer = self._spare_buffers.pop()
        except IndexError:
            buffer = _Buffer(self._layout.size, self._offsets)
        self._layout.pack_into(buffer.memory, 0, b"", 0, *values)
        current = None if driver.current_device(buffer.device_pointer) else buffer.device.value
        device = (current or 0) if device is None else device
        if device != current:
            driver.enter(device)
        try:
            for other in to_wait_for:
                driver.call("cuStreamSynchronize", ctypes.c_void_p(other))
            kernel, allowed = self._prepare(driver, device, sizes[6])
            handle = ctypes.c_void_p(_stream_in_use(device) if stream is None else stream)
            status: int = driver.launch(kernel, *sizes, handle, buffer.pointers, None)
        finally:
            self._spare_buffers.append(buffer)
            if device != current:
                driver.leave()
        if len(set(places)) == 1 and places[0].current_stream and driver.launch_configured:
            repeat = _repeater(
                self._parameters,
                arguments,
                kernel=kernel,
                device=device,
                allowed=allowed,
                current_stream=places[0].current_stream,
                current_device=driver.current_device,
                launch=driver.launch_configured,
                pack_into=self._layout.pack_into,
                spare_buffers=self._spare_buffers,
            )
            self._repeat = repeat or self._repeat
        return status

    def _converted(self, arguments: Sequence[object]) -> tuple[list[object], list[_Place]]:
        if len(arguments) != len(self._converters):
            raise TypeError(
                f"{self._signature} takes {len(self._converters)} arguments, not {len(arguments)}."
            )
        places: list[_Place] = []
        values: list[object] = []
        try:
            for convert, argument in zip(self._converters, arguments):
                values.append(convert(argument, places))
        except (TypeError, ValueError) as error:
            parameter = f"argument {len(values) + 1} ({self._parameters[len(values)].type})"
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self._name}: {parameter} {error}.") from None
        return values, places

    def _common_place(
        self, places: list[_Place], stream: int | None
    ) -> tuple[int | None, int | None, list[int]]:
        """The device, the stream, and the other streams on which arrays may still be written."""
        devices = [
            _driver().device_of(each.address) if each.device is None else each.device for each in places
        ]
        if len(set(devices)) > 1:
            listed = " and ".join(f"GPU {device}" for device in sorted(set(devices)))
            raise ValueError(f"{self._name}: its arrays must be on one device, not on {listed}.")
        named = [each.named_stream for each in places if each.named_stream]
        if stream is None and places:
            current = [each.current_stream(devices[0]) for each in places if each.current_stream]
            named = [*current, *named]
            stream = named[0] if named else 0
        # 0 and 1 both stand for the default stream.
        others = dict.fromkeys(each for each in named if (each or 1) != (stream or 1))
        return (devices[0] if devices else None), stream, list(others)

    def _prepare(self, driver: _Driver, device: int, shared_bytes: int) -> tuple[ctypes.c_void_p, int]:
        with self._images.lock:
            known = self._on_device.get(device)
            kernel, allowed = known or (self._images.find(driver, self._entry, device), 0)
            # Not only past 48 KiB, since the kernel's static shared memory counts towards that.
            if shared_bytes > allowed:
                allow = driver.library.cuKernelSetAttribute
                if status := allow(_MOST_DYNAMIC_SHARED_BYTES, shared_bytes, kernel, device):
                    raise driver.error(status, f"{self._name} cannot have {shared_bytes} shared bytes")
            self._on_device[device] = kernel, max(allowed, shared_bytes)
            return self._on_device[device]

"""LinkNeeds: what an object or a library asks of every link that reaches it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from .host_options import LinkOption

File = TypeVar("File")


@dataclass(frozen=True)
class LinkNeeds(Generic[File]):
    objects: tuple[File, ...] = ()
    """The CUDA objects that end up in the output. They need the runtime."""
    relocatable: tuple[File, ...] = ()
    """Those of them that need a device link."""
    undecided: tuple[File, ...] = ()
    """Those of them whose options files are yet to be generated, so that their flags may change."""
    link_options: tuple[LinkOption, ...] = ()
    """What their nvcc flags say about the host's link, such as -cudart=shared."""
    nvlink_flags: tuple[tuple[str, ...], ...] = ()
    """The -Xnvlink flags of each, without repeats."""
    foreign: tuple[File, ...] = ()
    """Archives and objects that were built elsewhere. They may hold relocatable code."""
    device_link_outputs: tuple[File, ...] = ()
    """The objects that CudaDeviceLink made."""
    device_link_inputs: tuple[File, ...] = ()
    """The files that those cover."""
    libraries: tuple[str, ...] = ()
    """The toolkit libraries in the link's LIBS that its LIBPATH does not have."""
    with_cuda_libs: tuple[File, ...] = ()
    """The objects, archives and links whose environment's CUDA_LIBS is needed. So is the runtime."""
    launchers: tuple[File, ...] = ()
    """The objects with generated launchers, which call dlopen."""
    objects_in_shared: tuple[File, ...] = ()
    libraries_of_shared: tuple[str, ...] = ()
    with_cuda_libs_in_shared: tuple[File, ...] = ()
    """These three are the same for the shared libraries that the link uses."""

    @staticmethod
    def merged(parts: Iterable[LinkNeeds[File]]) -> LinkNeeds[File]:
        columns = zip(*(vars(part).values() for part in parts))
        return LinkNeeds(
            *(tuple(dict.fromkeys(item for each in column for item in each)) for column in columns)
        )

    def through_shared_library(self) -> LinkNeeds[File]:
        """A shared library has its own device link."""
        return LinkNeeds(
            objects_in_shared=self.objects + self.objects_in_shared,
            libraries_of_shared=self.libraries + self.libraries_of_shared,
            with_cuda_libs_in_shared=self.with_cuda_libs + self.with_cuda_libs_in_shared,
        )

    @property
    def cuda_code(self) -> tuple[File, ...]:
        return (*self.objects, *self.device_link_outputs, *self.objects_in_shared, *self.with_cuda_libs)

    @property
    def has_libraries(self) -> bool:
        return bool(self.libraries or self.libraries_of_shared or self.with_cuda_libs_in_shared)

    def not_device_linked(self, files: Iterable[File]) -> list[File]:
        covered = set(self.device_link_inputs)
        return [file for file in files if file not in covered]

"""One device link, without SCons: its command, and the steps around that."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..base.errors import CudaError
from ..base.files import digest, write_atomically
from ..base.process import run
from ..base.system import join_command, with_temporary_folder
from ..cuda.archs import Arch, gencode_flags
from ..cuda.formats.host_objects import with_private_registration
from ..engine.compile import temporary_folder
from ..engine.job import Console, Job, JobContext
from ..engine.record import Record
from ..engine.stamp import Stamp
from ..toolchain.diagnosis import explain_failure
from ..toolchain.flags import NOT_FOR_DEVICE_LINK, read_user_flags, without_option
from ..toolchain.quoting import list_item
from ..toolchain.toolkit import Toolkit
from .images import Part, choose_images, missing_images, without_expected_warnings
from .nvlink import Relocatable, copies_of, run_device_link, unlinked_objects

_SET_BY_THE_LINK = ("-dlto", *NOT_FOR_DEVICE_LINK)


@dataclass(frozen=True)
class DeviceLink(Job):
    """What is known of a device link before its objects are built."""

    sources: tuple[str, ...]
    environ: Mapping[str, str]
    host_arguments: tuple[str, ...]
    """Those that are part of CXX."""
    toolkit: Toolkit
    requested: tuple[Arch, ...]
    parts: dict[str, Part]
    """This tool's objects, by path."""
    is_lto: bool
    flags: tuple[str, ...]
    library_dirs: tuple[str, ...]
    """From LIBPATH. They come before the toolkit's."""
    custom_command: Callable[[Sequence[str]], Sequence[str]] | None
    """From the paths of the objects to the shell with the project's own NVCCDLINKCOM."""

    def part(self, found: Relocatable) -> Part:
        return self.parts.get(found.path) or Part(found.name, found.code.archs)

    def options(self, objects: Sequence[Relocatable], console: Console) -> list[str]:
        # Under -n this tool's objects may be missing or old.
        foreign = [self.part(each) for each in objects if each.path not in self.parts]
        images = choose_images(self.requested, [*self.parts.values(), *foreign])
        for text in images.notices:
            console.notice(text)
        compiled = [arch for part in self.parts.values() if not part.by_rule for arch in part.archs]
        if images.archs and (lost := missing_images([*self.requested, *compiled], images.archs)):
            console.notice(
                f"A device link has no image for {', '.join(arch.spelling for arch in lost)}. "
                "Give the link and its files the same CUDA_ARCHS."
            )
        lto = ["-dlto"] if self.is_lto or any(each.code.is_lto for each in objects) else []
        # In NVIDIA's wheels nvcc looks for the device runtime in a lib64 that does not exist.
        folders = [
            f"-L{list_item(folder)}"
            for folder in dict.fromkeys([*self.library_dirs, *self.toolkit.library_dirs])
        ]
        return ["-dlink", *gencode_flags(images.archs), *lto, *self.flags, *folders, *self.toolkit.ccbin]

    def command_line(self, console: Console) -> str:
        if self.custom_command:
            return self.custom_command(self.sources)[-1]
        return self.line_for(unlinked_objects(self.sources), console)

    def line_for(self, objects: Sequence[Relocatable], console: Console) -> str:
        return join_command(
            [self.toolkit.nvcc, *self.options(objects, console), "-o", self.output, *self.sources]
        )

    def run(self, context: JobContext) -> Record:
        objects, suffix = unlinked_objects(self.sources), self.toolkit.host.object_suffix
        with (
            temporary_folder(self.environ) as folder,
            copies_of(objects, self.output, suffix, folder) as copies,
        ):
            linked = with_private_registration(
                _link(self, dict(zip(copies, objects)), folder, context.console)
            )
        write_atomically(os.path.abspath(self.output), linked)
        return Record(Stamp(digest(linked)))


def _link(link: DeviceLink, copies: dict[str, Relocatable], folder: str, console: Console) -> bytes:
    toolkit, host, objects = link.toolkit, link.toolkit.host, list(copies.values())
    output = os.path.join(folder, f"linked{host.object_suffix}")
    environ = with_temporary_folder(without_option(link.environ, *_SET_BY_THE_LINK), folder)
    if not objects:  # nvcc refuses to link nothing
        write_atomically(os.path.join(folder, "nothing.cpp"), b"")
        flags = [*host.flags, *host.target_flags(link.host_arguments)]
        finished = run([host.path, *flags, *host.compile_nothing("nothing.cpp", output)], environ, folder)
    elif link.custom_command:
        output = link.output
        finished = run(link.custom_command(list(copies)), environ)
    else:
        # Under -G the names of nvcc's temporary files end up in the image.
        keeps = read_user_flags(link.flags).keep_dir is not None
        fixed_names = [] if keeps else ["--keep", f"--keep-dir={folder}"]
        argv = [toolkit.nvcc, *link.options(objects, console), *fixed_names, "-o", output, *copies]
        finished = run_device_link(argv, environ, toolkit, folder)
    parts = {path: link.part(each) for path, each in copies.items()}
    messages = without_expected_warnings(finished.text, parts)
    # nvcc.exe echoes the name of each input.
    messages = "".join(
        line for line in messages.splitlines(True) if line.strip() not in map(os.path.basename, parts)
    )
    for path, part in parts.items():
        messages = messages.replace(path, part.name).replace(path.replace(os.sep, "/"), part.name)
    console.print(messages)
    if finished.status or not os.path.isfile(output):
        advice = explain_failure(messages, finished.status, host) or ""
        if "Undefined reference" in messages:
            advice = "Link the file that defines it, built with CUDA_RDC for the same architectures."
        raise CudaError(f"The device link failed (exit status {finished.status}). {advice}".strip())
    with open(output, "rb") as file:
        return file.read()

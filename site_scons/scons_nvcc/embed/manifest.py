"""The JSON manifest: what was built and from what, for other build systems."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..base.files import digest
from ..cuda.kernels import Kernel
from .model import Bundle, Module
from .names import check_distinct

VERSION = 1


def source(bundle: Bundle) -> Iterator[str]:
    check_distinct((), bundle, lambda module: [module.name])
    content = {
        "version": VERSION,
        "available": bundle.available,
        "message": bundle.message,
        "toolkit": bundle.provenance.toolkit,
        "modules": [_module(bundle, module) for module in bundle.modules],
        "libraries": [
            {
                "path": library.path,
                "needs": [{"name": name, "path": path} for name, path in library.needs],
                "run_path": library.run_path,
            }
            for library in bundle.provenance.libraries
        ],
        "files": bundle.provenance.files,
        "variables": bundle.provenance.variables,
    }
    yield json.dumps(content, indent=2) + "\n"


def _module(bundle: Bundle, module: Module) -> dict[str, object]:
    kernels = {kernel.entry: kernel for kernel in module.kernels}
    return {
        "name": module.name,
        "source": module.source,
        "entries": [
            _entry(bundle, entry, kernels.get(entry)) for entry in sorted({*module.entries, *kernels})
        ],
        "images": [
            {
                "path": image.disk_path or image.path,
                "arch": image.arch,
                "kind": image.kind,
                "size": len(image.data),
                "sha256": digest(image.data),
            }
            for image in module.images
        ],
    }


def _entry(bundle: Bundle, name: str, kernel: Kernel | None) -> dict[str, object]:
    entry: dict[str, object] = {"name": name, "demangled": bundle.provenance.demangled.get(name, name)}
    if kernel:
        entry["parameters"] = [
            {"type": each.type or None, "size": each.size, "alignment": each.alignment}
            for each in kernel.parameters
        ]
    return entry

"""The benchmarks. With no argument, all of them run; each has a --help of its own.

./dev bench edits [OPTIONS]   edit one file of ggml or a torch operator, against plain nvcc
./dev bench library [OPTIONS] edit headers of a library, against CMake with Ninja and with sccache
./dev bench noop [OPTIONS]    builds with nothing to do, against stock SCons
./dev bench embed [OPTIONS]   embedding large images, against bin2c
./dev bench torch             builds with nothing to do that use torch's headers
./dev bench launch            load and launch a kernel, against torch, tvm-ffi and CuPy; needs a GPU and those
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence

MODULES = {
    "edits": ".edits",
    "library": ".library",
    "noop": ".noop",
    "embed": ".embed_size",
    "torch": ".torch_noop",
    "launch": ".launch",
}


def main(argv: Sequence[str]) -> int:
    if argv and argv[0] not in MODULES:
        print(__doc__)
        return 0 if argv[0] in ("-h", "--help") else 2
    names = argv[:1] or list(MODULES)
    return max(importlib.import_module(MODULES[name], __package__).main(argv[1:]) or 0 for name in names)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)

"""`scons-nvcc run`: build a program in the user cache, and become it."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys

from ..base.errors import CudaError, did_you_mean
from ..base.system import PROGRAM_SUFFIX, become
from ..standalone.folder import built, messages_of
from ..standalone.request import Request, source_paths

_SHORT_NAMES = {
    "arch": "CUDA_ARCHS",
    "cuda_home": "CUDA_HOME",
    "debug": "CUDA_DEBUG",
    "lineinfo": "CUDA_LINEINFO",
    "cutlass": "cutlass",
}
_LISTS = re.compile(r".*(FLAGS|PATH)|CPPDEFINES|LIBS|CUDA_DEPS|CUDA_WATCH")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "scons-nvcc run FILE... [NAME=VALUE...] [-- ARGS]"
    parser.add_argument(
        "words", nargs="+", metavar="FILE", help="sources; arch=, debug=, or a construction variable"
    )


def run(arguments: argparse.Namespace) -> int:
    settings = [word for word in arguments.words if re.match(r"\w+=", word) and not os.path.isfile(word)]
    sources = source_paths(word for word in arguments.words if word not in settings)
    if not sources:
        raise CudaError("run needs the .cu or .cpp files of a program.")
    variables = dict(sorted(dict(map(_variable, settings)).items()))
    with built(Request("run", sources, variables, {}, f"run: {', '.join(sources)}")) as (folder, finished):
        sys.stderr.write(messages_of(finished))
        if finished.status:
            return 1
        # The folder's lock lasts until the program has been loaded.
        return become([str(folder / f"program{PROGRAM_SUFFIX}"), *arguments.after_dashes])


def _variable(word: str) -> tuple[str, object]:
    name, _, value = word.partition("=")
    if not name.isupper() and name not in _SHORT_NAMES:
        raise CudaError(
            f"There is no variable {name}=.{did_you_mean(name, _SHORT_NAMES)} "
            "The program's own arguments go after --."
        )
    try:
        return _SHORT_NAMES.get(name, name), shlex.split(value) if _LISTS.fullmatch(name) else value
    except ValueError as error:
        raise CudaError(f"{name}= cannot be read: {str(error).lower()}.") from None

"""`scons-nvcc` and its commands."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from ..base.errors import CudaError
from . import cache, diff, doctor, init, run, sass


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="scons-nvcc", description="The SCons tool for CUDA.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module, text in (
        ("init", init, "let a project load the tool as 'nvcc', and start a SConstruct where there is none"),
        ("doctor", doctor, "show what a build would use, and whether it could work"),
        ("run", run, "build sources that have a main, with no SConstruct, and run the program"),
        ("sass", sass, "print the machine code of kernels"),
        ("diff", diff, "compare two JSON reports"),
        ("cache", cache, "list or prune the user-level cache"),
    ):
        command = commands.add_parser(name, help=text, description=text)
        module.configure(command)
        command.set_defaults(run=module.run)
    words = list(sys.argv[1:] if argv is None else argv)
    end = words.index("--") if words[:1] == ["run"] and "--" in words else len(words)
    arguments = parser.parse_args(words[:end], argparse.Namespace(after_dashes=words[end + 1 :]))
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:  # as after `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (CudaError, OSError) as error:
        print(f"scons-nvcc: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())

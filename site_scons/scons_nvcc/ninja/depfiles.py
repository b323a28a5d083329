"""ninja's dependency files, also for files that must stay absent, and for odd names such as `R&D`.

Both kinds take a phony rule, in a file that build.ninja includes. A phony target that is a file has its own
time, and one that is not has the time of its inputs. So an absent file with an old input is old until it
appears, and a plain name with an odd one as its input stands for that.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..base.files import digest, read_if_there, write_atomically
from ..base.locks import lock_file
from ..base.system import lock

# ninja 1.11 ends a name in a dependency file at any other character.
_PLAIN_NAME = re.compile(r"[\w+,/.~=@%!(){}\[\] #$\x80-\U0010ffff-]+")
_NO_NAME_FOR_NINJA = re.compile(r"[|\n\r]")
# With these prefixes a path names the same file, but ninja sees a separate target, so no rules clash.
_ABSENT, _PRESENT = "/..", "/../.."


def rules_file(folder: str) -> str:
    return os.path.join(folder, "inputs.ninja")


def write_depfile(
    folder: str, path: str, output: str, inputs: Iterable[str], absent: Iterable[str] = ()
) -> None:
    """An input that does not exist makes ninja run the step again. `folder` is that of the export."""
    old_file, names, rules = os.path.join(folder, "long-ago"), [], []
    # ninja drops `folder/..` without asking whether the folder is a link.
    for name in (os.path.realpath(each) if os.pardir in each.split(os.sep)[1:] else each for each in inputs):
        if not _PLAIN_NAME.fullmatch(name):
            name = _PRESENT + os.path.abspath(name)
            rules.append((name, ""))
        names.append(name)
    for name in absent:
        names.append(_ABSENT + os.path.abspath(name))
        rules.append((names[-1], old_file))
    aliases = {
        name: f"_cuda_{digest(os.fsencode(name))[:16]}" for name in names if not _PLAIN_NAME.fullmatch(name)
    }
    rules += [(alias, name) for name, alias in aliases.items()]
    # A name without its rule does not exist, so its step runs every time.
    lines = [
        f"build {in_build_file(target)}: phony {in_build_file(source)}"
        for target, source in rules
        if not _NO_NAME_FOR_NINJA.search(target + source)
    ]
    _add_rules(folder, ["ninja_required_version = 1.11", *lines] if aliases else lines)
    if not os.path.exists(old_file):
        Path(old_file).touch()
        os.utime(old_file, (1, 1))
    listed = [aliases.get(name, name) for name in dict.fromkeys(names)]
    target = output if _PLAIN_NAME.fullmatch(output) else "output"
    text = " \\\n ".join([f"{_in_depfile(target)}:", *map(_in_depfile, listed)])
    write_atomically(path, os.fsencode(text + "\n"))


def in_build_file(path: str) -> str:
    return re.sub(r"[$ :]", r"$\g<0>", path)


def _add_rules(folder: str, lines: list[str]) -> None:
    """ninja refuses a second rule for one target."""
    path = rules_file(folder)
    with lock_file(f"{path}.lock", lock):
        known = os.fsdecode(read_if_there(path) or b"").split("\n")[:-1]
        every = list(dict.fromkeys([*known, *lines]))
        if every != known or not os.path.exists(path):
            write_atomically(path, os.fsencode("".join(f"{line}\n" for line in every)))


def _in_depfile(path: str) -> str:
    return re.sub(r"[ #]", r"\\\g<0>", path).replace("$", "$$")

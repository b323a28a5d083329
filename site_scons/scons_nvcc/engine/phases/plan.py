"""nvcc's plan: the commands that `--dryrun` prints, as phases with the files they read and write."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...toolchain.quoting import shell_words
from . import options

PREPROCESS, CUDAFE, CICC, PTXAS = "preprocess", "cudafe++", "cicc", "ptxas"
FATBINARY, HOST = "fatbinary", "host compile"
OPTIMISER = "cicc's optimiser"
"""The second half of cicc, where it runs in two."""

# The options that name a phase's files. A file that is no option's value is its INPUT.
INPUT, OUTPUT, MODULE_ID = "", "-o", "--module_id_file_name"
GENERATED, STUB, DEVICE_TEXT = "--gen_c_file_name", "--stub_file_name", "--gen_device_file_name"
FATBIN_NAME = "--include_file_name"
MAKES_MODULE_ID = "--gen_module_id_file"

_TESTED_MAJOR_VERSIONS = {"-D__CUDACC_VER_MAJOR__=12", "-D__CUDACC_VER_MAJOR__=13"}
_DEPFILE = "-- Filter Dependencies -- > "
_SETTING = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)")
_QUOTED = re.compile(r"""'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"|\\.""")
_WORD = re.compile(rf"(?:{_QUOTED.pattern}|[^ ])+")
_SHELL_SYNTAX = re.compile(r"[;&|<>(){}*?\[#\r\f\v]")


class Declined(Exception):
    """Plain nvcc must do this compile. The text is one sentence that tells the user why."""


@dataclass(frozen=True)
class Phase:
    name: str
    arch: str
    """Such as `sm_90a`; empty in the host pass."""
    argv: tuple[str, ...]
    flags: tuple[str, ...]
    """The arguments that name none of the plan's files."""
    files: Mapping[str, str]
    """By the option that names them."""
    writes: tuple[str, ...]
    after: frozenset[int] = frozenset()
    """The indexes in the plan of the phases that must end first."""

    def read(self, option: str) -> bytes:
        return Path(self.files[option]).read_bytes()

    def with_files(self, files: Mapping[str, str]) -> Phase:
        """The same command on other files, by the option that names them."""
        new = {self.files[option]: path for option, path in files.items()}
        argv, writes = (tuple(new.get(word, word) for word in words) for words in (self.argv, self.writes))
        return replace(self, argv=argv, files={**self.files, **files}, writes=writes)

    def reads(self, option: str) -> bool:
        return option in self.files and self.files[option] not in self.writes

    def value_of(self, option: str) -> str:
        """The word after the last such flag, or nothing."""
        return dict(zip(self.flags, self.flags[1:])).get(option, "")

    def quoted(self, option: str) -> bytes:
        """The file's name as generated code spells it."""
        return b'"%s"' % os.fsencode(self.files.get(option, ""))


@dataclass(frozen=True)
class Plan:
    settings: Mapping[str, str]
    """What nvcc adds to the environment of its phases."""
    messages: bytes
    """nvcc's own warnings."""
    phases: tuple[Phase, ...]
    output: str
    depfile: str
    """Empty when none is asked for."""
    plain_gcc: tuple[str, ...] | None = None
    """The flags for the host compile's key. None if that compile must run as nvcc planned it."""

    def first(self, name: str) -> Phase | None:
        return next((phase for phase in self.phases if phase.name == name), None)

    @property
    def release(self) -> str:
        """Of CUDA, such as `13.0`."""
        defines = dict(flag.partition("=")[::2] for flag in self.phases[0].flags)
        return f"{defines.get('-D__CUDACC_VER_MAJOR__')}.{defines.get('-D__CUDACC_VER_MINOR__')}"

    @property
    def intermediates(self) -> list[str]:
        return [path for phase in self.phases for path in phase.writes if path != self.output]


def parse_plan(printed: bytes, output: str, temporary_folder: str) -> Plan:
    """Read the plan of a command that compiles one source to `output`. Raises Declined."""
    settings: dict[str, str] = {}
    phases: list[Phase] = []
    removed = set()
    messages = depfile = ""
    for line in filter(None, os.fsdecode(printed).split("\n")):
        step = line[3:]
        if line.startswith("nvcc warning"):
            messages += line + "\n"
        elif not line.startswith("#$ "):
            raise Declined(f"nvcc --dryrun printed {line[:200]!r}, which is not part of a plan.")
        elif not phases and (setting := _SETTING.fullmatch(step)):
            settings[setting[1]] = setting[2]
        elif step.startswith(_DEPFILE) and not depfile:
            depfile = step[len(_DEPFILE) :]
        elif step.startswith("rm "):
            removed.add(step[3:])
        else:
            phases.append(_phase(_command(step, settings)))
    plan = Plan(settings, os.fsencode(messages), _with_dependencies(phases), output, depfile)
    if not any(output in phase.writes for phase in phases):
        raise Declined(f"No phase of nvcc's plan writes {output}.")
    for path in plan.intermediates:  # A reused phase does not write all its files, so none may be kept.
        if path not in removed and os.path.dirname(path) != temporary_folder.rstrip("/"):
            raise Declined(f"nvcc would keep the intermediate file {path}.")
    return plan


def _command(step: str, settings: Mapping[str, str]) -> tuple[str, ...]:
    """The words of a step. Raises Declined for anything that `sh` would expand, redirect or run."""
    cicc = '"$CICC_PATH/cicc" '
    if step.startswith(cicc) and "CICC_PATH" in settings:
        step = f"{shlex.quote(settings['CICC_PATH'] + '/cicc')} {step[len(cicc) :]}"
    words = _literal_words(step)
    if words is None:
        at_fault = next((word for word in _WORD.findall(step) if _literal_words(word) is None), step)
        if at_fault == ">":
            raise Declined("nvcc's plan redirects the output of a phase, as the flag --threads makes it do.")
        raise Declined(f"nvcc's plan has {at_fault[:200]!r}, which needs a shell.")
    return tuple(words)


def _literal_words(text: str) -> Sequence[str] | None:
    return None if "\0" in text or _SHELL_SYNTAX.search(_QUOTED.sub("", text)) else shell_words(text)


def _phase(argv: tuple[str, ...]) -> Phase:
    program = os.path.basename(argv[0]) if argv else ""
    if program in (CUDAFE, CICC):
        return _front_end(program, argv)
    if program == PTXAS:
        flags, files = _split(argv, [OUTPUT])
        _require_known(program, flags, options.PTXAS)
        arch = next((flag.partition("=")[2] for flag in flags if flag.startswith("-arch=")), "")
        return Phase(PTXAS, _real_arch(arch), argv, flags, files, _paths(files, OUTPUT))
    if program == FATBINARY:  # It is quick and always runs, so any option will do.
        pairs = (word.partition("=") for word in argv)
        writes = tuple(path for option, _, path in pairs if option in ("--create", "--embedded-fatbin"))
        return Phase(FATBINARY, "", argv, argv[1:], {}, writes)
    if argv[-2:-1] != (OUTPUT,) or ("-E" in argv) == ("-c" in argv) or len(argv) < 5:
        raise Declined(f"nvcc runs {program} in a way that phase reuse does not know.")
    if "-E" in argv and _TESTED_MAJOR_VERSIONS.isdisjoint(argv):
        raise Declined("Phase reuse supports only the nvcc of CUDA 12 and 13.")
    files = {INPUT: argv[-3], OUTPUT: argv[-1]}
    return Phase(PREPROCESS if "-E" in argv else HOST, "", argv, argv[1:-3], files, argv[-1:])


def _front_end(program: str, argv: tuple[str, ...]) -> Phase:
    flags, files = _split(argv, [OUTPUT, MODULE_ID, GENERATED, STUB, DEVICE_TEXT, FATBIN_NAME])
    flags = _without_overridden_path(flags)
    _require_known(program, flags, options.CUDAFE_AND_CICC)
    needed = {MODULE_ID, GENERATED, STUB} if program == CUDAFE else {MODULE_ID, FATBIN_NAME, OUTPUT}
    if missing := needed - files.keys():
        raise Declined(f"{program} lacks the option {min(missing)}, which phase reuse needs.")
    made = [MODULE_ID] if MAKES_MODULE_ID in flags else []
    if program == CUDAFE:
        return Phase(CUDAFE, "", argv, flags, files, _paths(files, GENERATED, *made))
    arch = dict(zip(flags, flags[1:])).get("-arch", "")
    writes = _paths(files, OUTPUT, GENERATED, STUB, DEVICE_TEXT, *made)
    return Phase(CICC, _real_arch(arch), argv, flags, files, writes)


def _require_known(program: str, flags: Sequence[str], known: options.KnownOptions) -> None:
    if unknown := known.unknown_in(flags):
        option = next((word for word in unknown if word.startswith("-")), unknown[0])
        raise Declined(f"{program} has the option {option}, which phase reuse does not know.")


def _split(argv: Sequence[str], file_options: Sequence[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The flags and the files of a command whose input is its last word that is no option."""
    flags: list[str] = []
    files: dict[str, str] = {}
    rest = iter(argv[1:])
    for word in rest:
        if word in files:
            raise Declined(f"{os.path.basename(argv[0])} has the option {word} twice.")
        if word in file_options:
            files[word] = next(rest, "")
        else:
            flags.append(word)
    last = max((index for index, word in enumerate(flags) if not word.startswith("-")), default=None)
    files[INPUT] = "" if last is None else flags.pop(last)
    for path in files.values():
        if not path or '"' in path or "\\" in path:  # Generated code would escape these.
            raise Declined(f"The file name {path!r} is empty, or has a double quote or a backslash.")
    return tuple(flags), files


def _without_overridden_path(flags: tuple[str, ...]) -> tuple[str, ...]:
    """Spell the source's path once. With a seed, a relative one lets two checkouts share results."""
    option = "--orig_src_path_name"
    kept: list[str] = []
    for flag in flags:
        kept += flag.split("=", 1) if flag.startswith(option + "=") else [flag]
    if kept.count(option) > 1 and "--frandom-seed" in kept:
        first = kept.index(option)
        del kept[first : first + 2]
    return tuple(kept)


def _with_dependencies(phases: Sequence[Phase]) -> tuple[Phase, ...]:
    """Fill in `after`. Declines a plan whose files do not come from the expected phases."""
    names = [phase.name for phase in phases]
    host_passes = 1 if names[-1:] == [HOST] else 0  # an object has one, and an image has none
    if names.count(HOST) != host_passes or names.count(CUDAFE) != host_passes or names.count(FATBINARY) > 1:
        raise Declined("nvcc's plan is not the compile of one CUDA source.")
    linked = list(phases)
    writers: dict[str, int] = {}

    def writer(path: str, *expected: str) -> int:
        if path not in writers or names[writers[path]] not in expected:
            raise Declined(f"nvcc's plan reads {path}, which {' or '.join(expected)} did not write.")
        return writers[path]

    for index, phase in enumerate(phases):
        after: set[int] = set()
        if phase.name in (CUDAFE, CICC):
            source = writer(phase.files[INPUT], PREPROCESS)
            linked[source] = replace(linked[source], arch=phase.arch)
            after = {source}
            if MAKES_MODULE_ID not in phase.flags:
                after.add(writer(phase.files[MODULE_ID], CUDAFE, CICC))
        elif phase.name == PTXAS:
            after = {writer(phase.files[INPUT], CICC)}
        elif phase.name == HOST:
            writer(phase.files[INPUT], CUDAFE)
        if phase.name in (FATBINARY, HOST):
            after = set(range(index))
        if rewritten := writers.keys() & phase.writes:
            raise Declined(f"nvcc's plan writes {min(rewritten)} twice.")
        writers.update(dict.fromkeys(phase.writes, index))
        linked[index] = replace(phase, after=frozenset(after))
    return tuple(linked)


def _paths(files: Mapping[str, str], *wanted: str) -> tuple[str, ...]:
    return tuple(files[option] for option in wanted if option in files)


def _real_arch(arch: str) -> str:
    return arch.replace("compute_", "sm_")

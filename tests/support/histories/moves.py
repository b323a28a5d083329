"""The moves of a history. Each takes the History and a seeded `random.Random`."""

import os
import re
import time
from pathlib import Path

from support.histories.state import DIRECTIVES, HEADERS, NAMES, SETTINGS, SOURCES, header_text, source_text

MOVES = []
COMPILER = r"^subprocess(?!.*dryrun).*\.cu"
ARCHIVER = r"^subprocess.*\bar rc"


def move(function):
    MOVES.append(function)
    return function


def some_includes(chance, least=1):
    return [(chance.choice(DIRECTIVES), chance.choice(NAMES)) for _ in range(chance.randint(least, 2))]


def change(history, chance, *names):
    name, settings = chance.choice(names), history.state.settings
    settings[name] = chance.choice([value for value in SETTINGS[name] if value != settings[name]])


def change_or_turn_on(history, chance, switch, *names):
    """What is behind a switch matters only while it is on."""
    change(
        history, chance, *(names if history.state.settings[switch] and chance.random() < 0.8 else [switch])
    )


def replace_in_files(history, pattern, replacement):
    files = history.state.files
    files.update({name: re.sub(pattern, replacement, text, count=1) for name, text in files.items()})


@move
def write_source(history, chance):
    name = chance.choice(SOURCES)
    history.state.files[name] = source_text(name, chance.randint(1, 4), some_includes(chance))


@move
def edit_host_code(history, chance):
    replace_in_files(history, r"int on_the_host_\w+ = ", rf"\g<0>{chance.randint(1, 4)}+")


@move
def write_or_shadow_header(history, chance):
    name = chance.choice(HEADERS)
    value = chance.randint(1, 4) + 10 * len(name)
    history.state.files[name] = header_text(name, value, some_includes(chance, least=0))


@move
def edit_every_header(history, chance):
    replace_in_files(history, r"#define (X|Y|PINNED) ", rf"\g<0>{chance.randint(1, 4)}+")


@move
def remove(history, chance):
    """Never the last source, since a build of nothing shows nothing."""
    files = history.state.files
    if names := [name for name in sorted(files) if (files.keys() - {name}) & set(SOURCES)]:
        del files[chance.choice(names)]


@move
def rename(history, chance):
    files = history.state.files
    name = chance.choice(sorted(files))
    files[chance.choice(SOURCES if name in SOURCES else HEADERS)] = files.pop(name)


@move
def change_flags(history, chance):
    change(history, chance, "CPPDEFINES", "NVCCFLAGS", "CUDA_LINEINFO")


@move
def change_archs_paths_rules_or_pins(history, chance):
    change(history, chance, "CUDA_ARCHS", "paths", "RULE", "pin")


@move
def go_back(history, chance):
    if history.past:
        history.state = chance.choice(history.past[-5:]).copy()


@move
def switch_launcher(history, chance):
    change(history, chance, "NVCC_LAUNCHER")


@move
def change_options_files(history, chance):
    change_or_turn_on(history, chance, "options files", "nvcc option", "ptxas option", "paths")


@move
def replace_host_compiler(history, chance):
    change_or_turn_on(history, chance, "wrapped g++", "g++ behind", "g++ flags")


@move
def replace_nvcc(history, chance):
    change(history, chance, "toolkit", "toolkit", "wrapped nvcc")


@move
def change_system_header(history, chance):
    change(history, chance, "system header")


def damage(paths, chance):
    """All of them, since their names hold hashes, and a choice among them would not repeat."""
    harm = chance.choice(
        [
            Path.unlink,
            lambda path: os.truncate(path, path.stat().st_size // 2),
            lambda path: path.write_bytes(path.read_bytes().swapcase()),
        ]
    )
    for path in list(filter(Path.is_file, paths)):
        harm(path)


@move
def damage_cache_entries(history, chance):
    suffix = chance.choice(["", "", ".nvcc"])
    damage((path for path in history.root.glob("cachedir/*/*") if path.suffix == suffix), chance)
    if chance.random() < 0.7:
        history.start("-c")


@move
def damage_records(history, chance):
    damage(history.project.folder.rglob(chance.choice(["*.nvcc", "*.o.nvcc", "*.ptx.nvcc"])), chance)


@move
def damage_user_cache(history, chance):
    kind = chance.choice(["probes", *["phases"] * 3 * history.workshop.has_phases])
    damage(Path(history.project.environ["SCONS_NVCC_CACHE"]).glob(f"{kind}*/**/*"), chance)


@move
def edit_during_a_compile(history, chance):
    """The edit comes after the scan. It may be undone while the build still runs, or after it."""
    edit_host_code(history, chance)
    build = history.start(stepped=True)
    build.advance_to(COMPILER)
    build.advance(chance.choice([0, 0, 1, chance.randrange(20)]))
    before = history.state.copy()
    chance.choice(
        [edit_every_header, write_or_shadow_header, shadow_every_header, remove, change_system_header]
    )(history, chance)
    history.save()
    build.advance(chance.choice([1, 1, chance.randrange(20), 1000]))
    if chance.random() < 0.6:
        history.state = before
        history.save()
    build.finish()
    history.expect("Traceback" not in build.output, "a traceback")


def shadow_every_header(history, chance):
    for name in NAMES[:2]:
        history.state.files[f"first/{name}"] = header_text(name, chance.randint(50, 54))


@move
def kill_a_build(history, chance):
    """SCons's signatures still describe the state before the edit, so that is the one to return to."""
    before = history.state.copy()
    chance.choice([edit_every_header, edit_host_code, change_flags])(history, chance)
    were_there = beside_outputs(history)
    build = history.start(stepped=True)
    build.advance(chance.randrange(30))
    delay = history.workshop.kill_delay * chance.random()
    if delay and not build.has_ended:  # into the middle of a process
        build.resume()
        time.sleep(delay)
    build.kill()
    (history.root / "cachedir/config.lock").unlink(missing_ok=True)  # SCons's own, which it never breaks
    if chance.random() < 0.4:
        cleaning = history.start("-c")
        left = sorted(beside_outputs(history) - were_there)
        history.expect(cleaning.status or not left, f"scons -c leaves {left}")
    if chance.random() < 0.6:
        history.state = before


def beside_outputs(history):
    return {path for path in history.project.folder.rglob("*") if re.search(r"\.(cu\.o|ptx)", path.name)}


@move
def build_twice_at_once(history, chance):
    """In one tree, with different defines. The two take turns, and either state stays."""
    edit_host_code(history, chance)
    builds, states = [], []
    for _ in range(2):
        change(history, chance, "CPPDEFINES")
        states.append(history.state.copy())
        builds.append(history.start(stepped=True))
    history.state = chance.choice([states[0], *states])
    if chance.random() < 0.7:  # the second overtakes the first, unless that holds a lock
        builds[0].advance_to(COMPILER)
        builds[0].advance_to(chance.choice([COMPILER, "^ended", "^os.rename", "^shutil", ARCHIVER, ARCHIVER]))
        builds[1].advance(200)
    while not all(build.has_ended for build in builds):
        chance.choice(builds).advance(chance.choice([1, 2, 5, 20]))
    # Without the lock, SCons itself may fail below the patch of its last write.
    ours = [build for build in builds if re.search(r"/scons_nvcc/(?!scons/patches)", build.output)]
    history.expect(not ours, "a traceback")


# Those that start a build cost most, and come half as often.
DECK = MOVES + [
    each for each in MOVES if each not in (edit_during_a_compile, kill_a_build, build_twice_at_once)
]

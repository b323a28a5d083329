"""Trying cicc's halves on a small file, with the flags of a real compile.

The answer is stored for that cicc and those flags, so it takes a quarter of a second once.
"""

from __future__ import annotations

import os
import signal
import tempfile
from dataclasses import replace
from pathlib import Path

from ...base.files import read_if_there, remove
from .halves import front_end_command, optimiser_command
from .plan import FATBIN_NAME, INPUT, MAKES_MODULE_ID, OUTPUT, STUB, Phase
from .runner import Runner, has_room

# Preprocessed already. Each option about maths changes its PTX, -rdc keeps `exported`, and `unused` warns.
_SOURCE = """# 1 "self-test.cu"
extern "C" __attribute__((device)) float sinf(float), sqrtf(float);
static __attribute__((device)) inline float shared(float x) { int unused; return sinf(x) / sqrtf(x) + x * x; }
__attribute__((device)) float exported(float x) { return shared(x); }
template <int N> __attribute__((global)) void loop(float* x, int n) {
    for (int i = 0; i < n; ++i) x[i] = shared(x[i + N]);
}
template __attribute__((global)) void loop<1>(float*, int);
__attribute__((global)) void plain(float* x) { x[0] = shared(x[1]) * 3; }
"""
_DIFFER_FOR_EACH_FILE = ("--orig_src_file_name", "--orig_src_path_name", "--frandom-seed")
_INTERRUPTED = (-signal.SIGINT, -signal.SIGTERM, -9)  # SIGKILL has no name on Windows


def halves_pass_self_test(runner: Runner, cicc: Phase) -> bool:
    flags = [
        word
        for before, word in zip(["", *cicc.flags], cicc.flags)
        if before not in _DIFFER_FOR_EACH_FILE and word != MAKES_MODULE_ID
    ]
    key = runner.key("self-test", _SOURCE, flags, STUB in cicc.files)
    with runner.store.locked(key):
        if entry := runner.store.get(key):
            return bool(entry["passed"])
        with tempfile.TemporaryDirectory(dir=runner.environ["TMPDIR"]) as folder:
            passed = _run(runner, _on_test_file(cicc, folder), os.path.join(folder, "self-test.bc"))
            if passed is not None and has_room([folder]):
                runner.store.put(key, {"passed": b"yes" if passed else b""})
        return bool(passed)


def _on_test_file(cicc: Phase, folder: str) -> Phase:
    names = {option: os.path.basename(path) for option, path in cicc.files.items() if option != FATBIN_NAME}
    test = cicc.with_files({option: os.path.join(folder, name) for option, name in names.items()})
    Path(test.files[INPUT]).write_text(_SOURCE)
    # It makes its own module id, and its warning must not be an error.
    words = [word for word in test.argv[1:] if word not in (MAKES_MODULE_ID, "--promote_warnings")]
    return replace(test, argv=(test.argv[0], MAKES_MODULE_ID, *words))


def _run(runner: Runner, test: Phase, bitcode: str) -> bool | None:
    """Whether both ways give the same PTX, stub and messages. None if a signal ended it."""
    paths = [test.files[option] for option in (OUTPUT, STUB) if option in test.files]
    results = []
    for commands in ([test.argv], [front_end_command(test, bitcode), optimiser_command(test, bitcode)]):
        for path in paths:
            remove(path)
        finished = [runner.run(command) for command in commands]
        if any(each.status in _INTERRUPTED for each in finished):
            return None
        files = [read_if_there(path) for path in paths]
        if any(each.status for each in finished) or not all(files):
            return False
        results.append((files, b"".join(each.output for each in finished)))
    return results[0] == results[1]

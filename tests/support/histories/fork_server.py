"""Runs SCons in forks of one process, since importing it takes most of a small build's time.

Each line of input is a build to start or a process to wait for, and gets one line of answer. A build with a
`moments` file stops itself before and after each process, and before it renames, removes, copies or locks.
"""

import contextlib
import fcntl
import gc
import importlib
import json
import os
import pkgutil
import signal
import sys
import threading

import SCons.Script

import scons_nvcc

EVENTS = {"subprocess.Popen", "os.rename", "os.remove", "shutil.copyfile", "fcntl.flock"}


class Moments:
    """An audit hook, so that the product needs no hook of its own."""

    def __init__(self, path):
        self.file, self.has_begun = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), False
        self.thread = threading.local()

    def __call__(self, event, arguments):
        is_on_disk = event in EVENTS or (event == "open" and not isinstance(arguments[0], int))
        if is_on_disk and vars(self.thread).pop("ran_a_process", False):
            self.stop("ended")
        # What comes before the first output is probing, which varies with the user cache.
        self.has_begun = (
            self.has_begun or event == "fcntl.flock" or (event in EVENTS and ".nvcc" in str(arguments))
        )
        if event not in EVENTS or not self.has_begun:
            return
        if event == "fcntl.flock":
            self.lock(*arguments)
        else:
            self.stop(f"{event} {arguments[:2]!a}")
            self.thread.ran_a_process = event == "subprocess.Popen"

    def lock(self, descriptor, operation):
        """The build that holds it may be stopped, so waiting has to be a moment too."""
        self.stop("lock")
        while not operation & fcntl.LOCK_NB:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, operation | fcntl.LOCK_NB)  # which comes back here, and stops
                break

    def stop(self, what):
        os.write(self.file, f"{what}\n".encode())
        signal.raise_signal(signal.SIGSTOP)


def build(folder, environ, arguments, output, moments):
    os.setsid()
    signal.alarm(900)  # a deadlock ends as a failure
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environ)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.dup2(1, 2)
    if moments:
        sys.addaudithook(Moments(moments))
    sys.argv = ["scons", *arguments]
    SCons.Script.main()  # exits


def serve():
    for line in sys.stdin:
        request = json.loads(line)
        if isinstance(request, int):
            status = os.waitpid(request, os.WUNTRACED)[1]
            answer = None if os.WIFSTOPPED(status) else os.waitstatus_to_exitcode(status)
        elif not (answer := os.fork()):
            build(*request)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    importlib.import_module("pathspec")
    for module in pkgutil.walk_packages(scons_nvcc.__path__, "scons_nvcc."):
        if not module.name.endswith(("__main__", ".hatch")):  # the hook needs hatchling, which SCons does not
            importlib.import_module(module.name)
    gc.freeze()
    serve()

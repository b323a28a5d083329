"""Builds that run beside the test."""

import shutil
import signal
import subprocess
import time

from .project import Project, scons_command


def start(project, *arguments):
    command = [*scons_command(), "-Q", *arguments]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        command,
        cwd=project.folder,
        env=project.environ,
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **output,
    )


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)


def second_checkout(project, tmp_path):
    other = Project(tmp_path / "other", "unused")
    other.environ = project.environ
    shutil.copytree(project.folder, other.folder, dirs_exist_ok=True)
    other.scons("-c")
    return other

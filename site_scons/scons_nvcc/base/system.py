"""Every difference between operating systems. Those between host compilers are in toolchain/host/."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

WINDOWS = os.name == "nt"
PROGRAM_SUFFIX = ".exe" if WINDOWS else ""
SHELL_OPTION = "/c" if WINDOWS else "-c"
TEMPORARY_VARIABLES = ("TMP", "TEMP") if WINDOWS else ("TMPDIR",)
NOT_IN_TEMPORARY_FOLDERS = ',"%' if WINDOWS else ',"$`'
"""nvcc passes the folder's name through lists and a shell."""
BACKSLASH_ESCAPES = not WINDOWS
"""In nvcc's lists and files of options. nvcc.exe takes it for a part of a path, except in -D."""
ESCAPE_IN_NAMES = b"@" if WINDOWS else b"%"
"""A character that the shell leaves alone, to write others as hex digits."""
CACHE_VARIABLE = "LOCALAPPDATA" if WINDOWS else "XDG_CACHE_HOME"
CONDA_PROGRAMS = os.path.join("Library", "bin") if WINDOWS else "bin"
HOST_COMPILERS = ("cl",) if WINDOWS else ("g++", "gcc", "clang++")
INSTALL_A_COMPILER = "Install Visual Studio's C++ build tools" if WINDOWS else "Install g++"
TOOLS_THAT_SET_PATH = ("msvc",) if WINDOWS else ()
"""SCons's tools that find a compiler which is not on PATH."""
SCONS_DEFAULT_PATH = () if WINDOWS else ("/usr/local/bin", "/opt/bin", "/bin", "/usr/bin", "/snap/bin")
NOT_IN_FILE_NAMES = "\\:" if WINDOWS else "\0"
# The Windows console wraps as soon as a line is full.
CAN_REDRAW_A_LINE = not WINDOWS

_FAR_PAST_THE_END = 1 << 30
_WINDOWS_TIME_OF_1970 = 116444736 * 10**9
_WINDOWS_PIECE = re.compile(r'(\\*)("+)|([ \t\r\n]+)|\\+|[^\\" \t\r\n]+')

# Python ignores the two signals, and a program that it executes would inherit that.
_LEAVE_THE_TERMINAL = """\
import fcntl, os, signal, sys, termios
fcntl.ioctl(os.open("/dev/tty", os.O_RDONLY), termios.TIOCNOTTY)
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""


def platform_name() -> str:
    """Such as `linux x86_64`."""
    return sys.platform if sys.platform == "win32" else f"{sys.platform} {os.uname().machine}"


def split_command(text: str) -> list[str]:
    """The words of a command that a compiler printed."""
    try:
        return windows_words(text) if WINDOWS else shlex.split(text)
    except ValueError:
        return text.split()


def windows_words(line: str) -> list[str]:
    """A program's arguments, by Microsoft's page "Parsing C command-line arguments"."""
    words: list[str] = []
    in_word = in_quotes = False
    for piece in _WINDOWS_PIECE.finditer(line):
        if piece[3] and not in_quotes:
            in_word = False
            continue
        text = piece[0]
        if piece[2]:
            pairs, escaped = divmod(len(piece[1]), 2)
            text, quotes = "\\" * pairs + '"' * escaped, len(piece[2]) - escaped
            while quotes:
                if in_quotes and quotes > 1:
                    text, quotes = text + '"', quotes - 2
                else:
                    in_quotes, quotes = not in_quotes, quotes - 1
        words.append((words.pop() if in_word else "") + text)
        in_word = True
    return words


def words_through_cmd(line: str, environ: Mapping[str, str]) -> list[str]:
    """The same behind cmd.exe, which expands the variables that are set, and drops ^ outside quotes."""
    values = {name.upper(): value for name, value in environ.items()}
    if "%" in line and values:
        names = "|".join(map(re.escape, values))
        line = re.sub(f"%({names})%", lambda found: values[found[1].upper()], line, flags=re.IGNORECASE)
    return windows_words(re.sub(r'("[^"]*"?)|\^(.)', r"\1\2", line))


def shell_quote(word: str) -> str:
    """SCons's own escaping leaves backticks alive in sh, and quotes in cmd.exe."""
    if not WINDOWS:
        return shlex.quote(word)
    if re.fullmatch(r"[\w@+=:,./\\-]+", word):
        return word
    quoted = (
        '"' + re.sub(r'(\\*)("|$)', lambda found: found[1] * 2 + "\\" * len(found[2]) + found[2], word) + '"'
    )
    # cmd.exe takes an escaped quote for a real one, and expands variables even between quotes.
    is_exposed = word.count('"') % 2 or re.search(r'".*[\^&|<>]|%.*%', word)
    return re.sub(r'[\^"%&|<>]', r"^\g<0>", quoted) if is_exposed else quoted


def join_command(argv: Sequence[str]) -> str:
    """As a user would type it."""
    return " ".join(map(shell_quote, argv))


def for_popen(argv: Sequence[str]) -> Sequence[str] | str:
    """cmd.exe takes its line as it is, where subprocess would escape the quotes in it."""
    if WINDOWS and len(argv) == 3 and argv[1] == SHELL_OPTION:
        return f'"{argv[0]}" /s /c "{argv[2]}"'
    return argv


def with_temporary_folder(environ: Mapping[str, str], folder: str) -> dict[str, str]:
    return {**environ, **dict.fromkeys(TEMPORARY_VARIABLES, folder)}


def decode_names(data: bytes) -> str:
    """File names that a compiler wrote. On Windows they are UTF-8 or in the ANSI code page."""
    try:
        return data.decode() if WINDOWS else os.fsdecode(data)
    except UnicodeDecodeError:
        return data.decode("mbcs", errors="replace")


def change_time_ns(path: str, status: os.stat_result) -> int:
    """When the file last changed in any way. Unlike the time of modification, tools do not set it back."""
    if sys.platform == "win32":
        import ctypes

        read_attributes, share_all, open_existing, open_folders_too = 0x80, 7, 3, 0x02000000
        kernel, times = _kernel32(), (ctypes.c_int64 * 5)()  # FILE_BASIC_INFO, whose fourth is ChangeTime
        opened = kernel.CreateFileW(
            path, read_attributes, share_all, None, open_existing, open_folders_too, None
        )
        is_known = kernel.GetFileInformationByHandleEx(
            ctypes.c_void_p(opened), 0, times, ctypes.sizeof(times)
        )
        kernel.CloseHandle(ctypes.c_void_p(opened))
        return (times[3] - _WINDOWS_TIME_OF_1970) * 100 if is_known and times[3] else status.st_mtime_ns
    return status.st_ctime_ns


if sys.platform == "win32":

    @functools.cache
    def _kernel32() -> Any:
        """Our own instance, since the types that are set on `ctypes.windll` would reach build scripts."""
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateFileW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
        return kernel


def without_terminal(argv: Sequence[str]) -> list[str]:
    """The command, changed so that it cannot open /dev/tty to ask for a password.

    A new session would do that too, but Ctrl-C would no longer reach it.
    """
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return list(argv)
    return [sys.executable, "-I", "-S", "-c", _LEAVE_THE_TERMINAL, *argv]


def wait_for_peak_bytes(process: subprocess.Popen[bytes]) -> int:
    """Wait for its end. Returns the memory of its largest process, or 0 where the system does not tell."""
    if sys.platform != "linux":
        process.wait()
        return 0
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * 1024


def become(argv: Sequence[str]) -> int:
    """Replace this process by a program. Where that cannot be done, returns the program's status."""
    sys.stdout.flush()
    sys.stderr.flush()
    if sys.platform == "win32":
        return subprocess.call(argv)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
        signal.signal(number, signal.SIG_DFL)
    return os.execv(argv[0], list(argv))


def kill_with_children(process: subprocess.Popen[bytes]) -> None:
    """For a process that was started in a session of its own."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


def lock(file: BinaryIO, shared: bool = False, wait: bool = True) -> bool | None:
    """Lock a file until it is closed. False: another process holds it. None: there are no locks here."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def try_lock(file: BinaryIO) -> bool | None:
    """As `lock` without waiting, and on Windows too. Others can still read the file."""
    if sys.platform == "win32":
        import msvcrt

        file.seek(_FAR_PAST_THE_END)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except OSError:
            return False
        return True
    return lock(file, wait=False)


def process_and_ancestors() -> list[str]:
    """A name for this process, then for its parent, and so on."""
    names: list[str] = []
    number = os.getpid()
    while (found := _name_and_parent(number)) and found[0] not in names:
        names.append(found[0])
        number = found[1]
    return names or [str(os.getpid())]


def _name_and_parent(number: int) -> tuple[str, int] | None:
    """Ids are used again, and are the same in two containers. So the name has the time of the start too."""
    if sys.platform == "win32":
        import ctypes

        query_limited_information = 0x1000
        basics, times = (ctypes.c_size_t * 6)(), (ctypes.c_uint64 * 4)()  # the parent is the sixth
        process = ctypes.c_void_p(_kernel32().OpenProcess(query_limited_information, False, number))
        failed = ctypes.WinDLL("ntdll").NtQueryInformationProcess(
            process, 0, basics, ctypes.sizeof(basics), None
        )
        _kernel32().GetProcessTimes(process, *(ctypes.byref(times, 8 * index) for index in range(4)))
        _kernel32().CloseHandle(process)
        return None if failed else (f"{number} {times[0]}", basics[5])
    with contextlib.suppress(OSError, IndexError, ValueError):
        if sys.platform == "linux":
            with open(f"/proc/{number}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
            return f"{number} {int(fields[19])}", int(fields[1])
        answer = subprocess.run(
            ["ps", "-o", "ppid=,lstart=", "-p", str(number)], capture_output=True, text=True
        )
        parent, started = answer.stdout.split(None, 1)
        return f"{number} {started.strip()}", int(parent)
    return None

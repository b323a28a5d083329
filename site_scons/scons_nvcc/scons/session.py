"""The state of one run of SCons: what scripts have declared, what was printed, and remembered answers."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from ..base.errors import CudaError
from . import compat

if TYPE_CHECKING:
    from ..engine.jobserver import Jobserver
    from .protocols import Environment, Folder, Node

Function = TypeVar("Function", bound=Callable[..., object])
_UNKNOWN = object()
_MOST_GROWTH_LINES = 5


class Skipped(NamedTuple):
    """A source that `supports=` left without an architecture."""

    source: Node
    supports: str
    kind: str
    env: Environment
    script_folder: Folder


class Package(NamedTuple):
    """The wheel that the build hook is making."""

    folders: tuple[str, ...]
    """Its packages, among the sources."""
    is_editable: bool


class Session:
    def __init__(self) -> None:
        self.outputs: list[Node] = []
        """Objects and images, in the order of their declaration."""
        self.skipped: list[Skipped] = []
        self.skipped_before_last_link = 0
        self.sources_taken: dict[int, tuple[Environment, list[Node]]] = {}
        """By `identity_of` the environment whose builders have taken them. Holding it keeps that valid."""
        self.searched_folders: set[Folder] = set()
        """Those in which CudaSources has looked."""
        self.device_links: dict[Node, Node] = {}
        """For each, the program or shared library that it is for, or else itself."""
        self.launched_images: set[Node] = set()
        """Those that a CudaEmbed writes launchers for."""
        self.launcher_sources: set[Node] = set()
        """The C and C++ files that hold launchers."""
        self.extensions: dict[Node, Any] = {}
        """With what each asks of a wheel."""
        self.read_at_run_time: set[Node] = set()
        """The Python files that CudaEmbed writes, and the images that those read from the disk."""
        self.package: Package | None = None
        self.jobserver: Jobserver | None = None
        self.expects_cuda_links = False
        """Every link is examined, although the build may compile no CUDA."""
        self.last_env_without_cuda: Environment | None = None
        self.exports_to_ninja = False
        self.has_one_job = False
        """Nothing can run beside its one compile, so that may use every slot at once."""
        self.rebuild_next_time: set[Node] = set()
        self.listeners: list[Callable[[Node, bool], None]] = []
        """Called from a worker thread with an output, and whether its compile starts or ends."""
        self.around_printing: Callable[[], AbstractContextManager[object]] = nullcontext
        """Lets the status line make room."""
        self.answers: dict[tuple[object, tuple[object, ...]], object] = {}
        """By the function and its arguments: see `once`."""
        self.answers_of_call: dict[object, tuple[Environment, object]] | None = None
        """Set while a library or a program declares its objects. No script can change a setting meanwhile."""
        self.warnings: list[str] = []
        """What was printed so far, less routine notices. CudaCargo passes it on."""
        self._printed_notices: set[str] = set()
        self._growth: dict[str, int] = {}
        self._printing = threading.Lock()

    @functools.cached_property
    def cache_root(self) -> str:
        from ..base.cache import cache_root  # a build without CUDA never imports it

        return cache_root(os.environ)

    def notice(self, text: str, is_routine: bool = False) -> None:
        """Print a line once in this run."""
        if text not in self._printed_notices:
            self._printed_notices.add(text)
            self.print(f"scons-nvcc: {text}\n", is_routine)

    def warn_of_growth(self, text: str) -> None:
        """One flag can make every kernel spill."""
        with self._printing:
            self._growth.setdefault(text, len(self._growth))
        if self._growth[text] < _MOST_GROWTH_LINES:
            self.notice(text)

    def forget_growth(self) -> None:
        """Each build of --interactive has its own lines."""
        self._printed_notices -= set(self._growth)
        self._growth.clear()

    def print(self, text: str, is_routine: bool = False) -> None:
        """In one piece, so that the messages of parallel jobs do not mix."""
        encoding = getattr(sys.stderr, "encoding", None) or "utf-8"
        with self._printing, self.around_printing():
            self.warnings += [] if is_routine else [text]
            sys.stderr.write(text.encode(encoding, "backslashreplace").decode(encoding))
            sys.stderr.flush()


@functools.cache
def session() -> Session:
    run = Session()
    atexit.register(run.answers.clear)  # Python would search it all for cycles, several times, as it ends
    return run


def once(function: Function) -> Function:
    """Like functools.cache, for one run of SCons. A CudaError is remembered too."""

    @functools.wraps(function)
    def remembered(*arguments: Any) -> object:
        answers, key = session().answers, (function, arguments)
        if (answer := answers.get(key, _UNKNOWN)) is _UNKNOWN:
            try:
                answer = answers.setdefault(key, function(*arguments))
            except CudaError as error:
                answer = answers[key] = error
        if isinstance(answer, CudaError):
            raise answer.with_traceback(None)
        return answer

    return cast(Function, remembered)


def once_final(function: Function) -> Function:
    """For answers that depend on settings or files. They are remembered only once those cannot change."""
    remembered = once(function)

    @functools.wraps(function)
    def choose(*arguments: Any) -> object:
        return remembered(*arguments) if inputs_are_final() else function(*arguments)

    return cast(Function, choose)


def inputs_are_final() -> bool:
    """False while build scripts are read, and under --interactive, where files are edited between builds."""
    return not compat.is_reading() and not compat.is_interactive()


def identity_of(env: Environment) -> int:
    """The same for an environment and a builder call's overrides of it, and another for a Clone."""
    return id(env["BUILDERS"])

"""A silent action that runs a Python function."""

from __future__ import annotations

from collections.abc import Callable

from SCons.Action import FunctionAction

from ..scons.protocols import Node
from .action import action_status


class FunctionStep(FunctionAction):  # type: ignore[misc]
    """It is signed by its name. SCons would sign the function's bytecode and all that its closure holds."""

    def __init__(self, name: str, owner: Node, run: Callable[[], None]) -> None:
        """A CudaError of `run` is reported as a failure of `owner`."""
        self._name = name
        super().__init__(lambda target, source, env: action_status(owner, run), {"cmdstr": None})

    def get_presig(self, *_: object, **__: object) -> bytes:
        return self._name.encode()

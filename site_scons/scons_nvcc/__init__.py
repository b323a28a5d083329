"""The SCons tool for CUDA. Importing it does not import SCons."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .scons.protocols import Environment

__all__ = ["add_variables", "checks", "exists", "generate", "jobs", "load", "progress", "wheel_toolkit"]

# Python names a subpackage here when it is first imported. Later, that would replace the function below.
import_module(".progress", __name__)


def generate(env: Environment) -> None:
    """Load the tool into an environment. This starts no process and needs no toolkit."""
    from .tool import install

    install(env)


def exists(env: Environment) -> bool:
    """Whether there is an nvcc for this environment. Loading the tool works without one."""
    from .settings.environment import nvcc_exists

    return nvcc_exists(env)


def add_variables(options: Any, prefix: str = "") -> None:
    """Add `arch=`, `cuda_home=`, `debug=` and `lineinfo=` to a `Variables` object."""
    # The first name is the construction variable, and the others are what users type.
    home = ["cuda_home"] if prefix == "cuda_" else []
    for names, text in (
        (["CUDA_ARCHS", f"{prefix}arch"], "GPU architectures, such as sm_90a, 8.0+PTX, native or all-major"),
        (["CUDA_HOME", *home, f"{prefix}cuda_home"], "the root of the CUDA toolkit"),
        (["CUDA_DEBUG", f"{prefix}debug"], "1 compiles kernels for the debugger (-g -G)"),
        (["CUDA_LINEINFO", f"{prefix}lineinfo"], "1 keeps line numbers for profilers (-lineinfo)"),
    ):
        options.AddVariables((names, f"{text}; type {names[1]}="))


def jobs(fraction: float = 1.0, limit: int | None = None) -> int:
    """A job count: that share of the cores that CPU affinity and container quotas allow, at least 1.

    The variable MAX_JOBS is a limit too.
    """
    from .base.errors import CudaError
    from .base.machine import job_count

    try:
        return job_count(float(fraction), None if limit is None else int(limit))
    except CudaError as error:
        raise _script_error(error) from None


def checks() -> dict[str, Callable[..., bool]]:
    """CheckNVCC, CheckCudaHeader and CheckCudaFlag, for `Configure(env, custom_tests=...)`."""
    from .builders.checks import CHECKS

    return dict(CHECKS)


def load(*sources: object, text: str | None = None, instantiate: object = (), **variables: object) -> Any:
    """Build CUDA sources for this machine's GPU, and return their kernels, ready to be launched."""
    from .standalone.load import load

    return load(sources, text, instantiate, variables)


def wheel_toolkit() -> str:
    """The root of the toolkit in NVIDIA's wheels on `sys.path`, for `CUDA_HOME=`."""
    from .base.errors import CudaError
    from .toolchain.locate import wheel_root

    try:
        return wheel_root()
    except CudaError as error:
        raise _script_error(error) from None


def progress(env: Environment) -> None:
    """Print a short line a step instead of whole commands, and on a terminal what is running."""
    from .progress.scons_progress import progress

    progress(env)


def _script_error(error: Exception) -> Exception:
    """SCons shows it without a traceback."""
    from SCons.Errors import UserError

    shown: Exception = UserError(str(error))
    return shown

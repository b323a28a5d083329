"""The build hook for hatchling: `[tool.hatch.build.hooks.scons-nvcc]`."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilder
from hatchling.plugin import hookimpl

from ..base.errors import CudaError, did_you_mean
from ..base.files import is_within
from ..base.fingerprint import walk
from ..base.machine import job_count
from ..base.sconstruct import sconstruct_in
from .wheel_contents import (
    Contents,
    Module,
    Wanted,
    is_left_by_a_build,
    is_machine_code,
    wheel_tag,
)

_OPTIONS = ("arguments", "dependencies", "enable-by-default")
_SCRIPT = """\
from scons_nvcc.python.scons_package import Wanted, serve
serve({wanted!a})
"""


@hookimpl
def hatch_register_build_hook() -> type[SConsHook]:
    return SConsHook


class SConsHook(BuildHookInterface):  # type: ignore[type-arg]
    PLUGIN_NAME = "scons-nvcc"

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        try:
            if self.target_name == "sdist":
                self._check_sdist(build_data)
            elif self.target_name == "wheel":
                self._fill_wheel(version, build_data)
        except CudaError as error:
            sys.exit(f"scons-nvcc: {error}")

    def _fill_wheel(self, version: str, build_data: dict[str, Any]) -> None:
        config, packages = self.build_config, self._packages()
        contents = self._run_scons(version, packages)
        for path in contents.shipped:
            self._check_place(path, packages)
        if not packages:  # as in a project of one module, where hatchling would find nothing to ship
            config.target_config.setdefault("bypass-selection", bool(contents.shipped))
            config.target_config.setdefault("dev-mode-dirs", ["."])
        self._leave_out_build_files(contents)
        # Not force_include: an editable install would get copies, which hide the next build's modules.
        patterns = (re.sub(r"([][*?\\ ])", r"\\\1", self._name(path)) for path in contents.shipped)
        build_data["artifacts"] += [f"/{pattern}" for pattern in patterns]
        if version != "editable":
            build_data["force_include"].update({path: self._name(path) for path in contents.shipped})
        requirements = {module.requirement for module in contents.modules.values()}
        build_data["dependencies"] += sorted(filter(None, requirements))
        if any(map(is_machine_code, contents.shipped)):
            own = config.builder.get_best_matching_tag(), sysconfig.get_config_var("EXT_SUFFIX")
            build_data.update(pure_python=False, tag=wheel_tag(contents.modules, *own))
        elif not build_data["infer_tag"]:
            build_data.setdefault("tag", "py3-none-any")  # hatchling would say py2 too

    def _check_sdist(self, build_data: dict[str, Any]) -> None:
        config, contents = self.build_config, self._run_scons("sdist", self._packages())
        files = self._leave_out_build_files(contents)
        forced = [os.path.join(self.root, path) for path in build_data["force_include"]]
        held = {*map(os.path.realpath, (*files, *forced))}
        if missing := [path for path in contents.inputs if os.path.realpath(path) not in held]:
            listed = "".join(f"\n  {self._name(path)}" for path in missing)
            raise CudaError(
                f"The sdist would lack files that the build reads:{listed}\nTake them out of .gitignore, or "
                f"add them to include, artifacts or force-include in [tool.hatch.build.targets."
                f"{config.plugin_name}]."
            )

    def _packages(self) -> list[str]:
        """The folders that become the wheel's top packages, or that its settings name."""
        builder = WheelBuilder(self.root, metadata=self.metadata)
        try:
            files = list(builder.recurse_selected_project_files())
        except ValueError:  # it finds no package
            return []
        below = ((file.path, file.distribution_path.partition(os.sep)[2]) for file in files)
        tops = {os.path.dirname(path[: -len(rest)]) if rest else path for path, rest in below}
        return sorted({*tops, *builder.config.only_include})

    def _check_place(self, path: str, packages: list[str]) -> None:
        name = os.path.relpath(path, self.root)
        in_wheel = self.build_config.get_distribution_path(name) if packages else name
        if os.path.dirname(in_wheel) and not is_within(path, *packages):
            example = os.path.join(self._name(packages[0]) if packages else "PACKAGE", os.path.basename(path))
            raise CudaError(
                f"{self._name(path)} is in no package of the wheel. Make its target a place among the "
                f"package's sources, such as {example}, or add its folder to packages in "
                "[tool.hatch.build.targets.wheel]."
            )

    def _leave_out_build_files(self, contents: Contents) -> list[str]:
        """Returns the files that stay. hatchling takes what is on the disk, unless .gitignore has it."""
        config, generated, kept = self.build_config, set(contents.generated), []
        shipped = set(contents.shipped if self.target_name == "wheel" else ())
        folders = list(filter(os.path.isdir, generated))
        for file in list(config.builder.recurse_included_files()):
            path = file.path
            is_built = path in generated or is_within(path, *folders) or is_left_by_a_build(path, self.root)
            if is_built and path not in shipped:
                config.build_reserved_paths.add(file.distribution_path)
            else:
                kept.append(path)
        return kept

    def _run_scons(self, kind: str, packages: list[str]) -> Contents:
        arguments = self._arguments()
        names_script = any(re.match(r"-f|--(file|makefile|sconstruct)\b", word) for word in arguments)
        script = [] if names_script else ["-f", sconstruct_in(Path(self.root)).name]
        command = [sys.executable, "-m", "SCons", "-Q", f"-j{job_count()}", *arguments, *script, "-f", "-"]
        with tempfile.TemporaryDirectory() as folder:
            wanted = Wanted(kind, packages, os.path.join(folder, "contents.json"))
            done = subprocess.run(command, cwd=self.root, input=_SCRIPT.format(wanted=wanted).encode())
            if done.returncode or not os.path.exists(wanted.answer_file):
                raise CudaError("SCons failed, or stopped before it had read the SConstruct. See above.")
            with open(wanted.answer_file, "rb") as file:
                answer = json.load(file)
        modules = {path: Module(**fields) for path, fields in answer.pop("modules").items()}
        shipped = [
            file for path in answer.pop("shipped") for file in (walk(path) if os.path.isdir(path) else [path])
        ]
        return Contents([path for path in shipped if "__pycache__" not in path], modules, **answer)

    def _arguments(self) -> list[str]:
        for name in self.config:
            if name not in _OPTIONS and not name.startswith("require-runtime-"):
                hint = did_you_mean(name, _OPTIONS)
                raise CudaError(f"The build hook has no option '{name}'.{hint} It takes arguments.")
        arguments = self.config.get("arguments", [])
        if not isinstance(arguments, list) or not all(isinstance(word, str) for word in arguments):
            raise CudaError('The build hook\'s arguments must be a list of words, such as ["arch=sm_90a"].')
        return arguments

    def _name(self, path: str) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

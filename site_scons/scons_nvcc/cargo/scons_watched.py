"""What cargo must watch beyond the files that were read. It goes by file times, and by variables."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..base import version
from ..base.files import is_within
from ..builders import last_record
from ..engine.disk import lines
from ..scons import compat
from ..scons.protocols import Folder, Node
from ..scons.script_modules import project_modules
from ..scons.session import session
from ..settings.compile_settings import settings_of
from ..settings.unit import Unit
from .scripts import mentions_in


def watched(
    work: Folder, out: Folder, sources: Sequence[Node], units: Sequence[Unit], read: Iterable[str]
) -> tuple[list[str], list[str]]:
    """Absolute paths, and variables. cargo watches all that is below a folder."""
    top, output = compat.top_folder().get_abspath(), out.get_abspath()
    named, variables, searched, lists_folders = _read_by_scripts(top)
    searched += [folder.srcnode().get_abspath() for folder in session().searched_folders]
    # A source that no script names may have been found by looking into its folder.
    originals = (node.srcnode().get_abspath() for node in sources if not node.has_builder())
    searched += [os.path.dirname(path) for path in originals if lists_folders and path not in named]
    if is_within(output, *searched):
        session().notice(
            "Sources are searched for in a folder that holds cargo's own output, so cargo builds this crate "
            "every time. Move them into a folder such as kernels/, or name each one."
        )
    # When an older file is moved over an input, only the folder's time changes.
    likely = {os.path.dirname(os.path.normpath(os.path.join(top, name))) for name in read}
    apart = (path for path in {*likely, *_include_dirs(units)} if not is_within(output, path))
    own = (
        path for path in apart if is_within(path, top) and path != top and not any(Path(path).glob("*.rs"))
    )
    folders = {*searched, *own, *_editable_trees(units)}
    folders = {path for path in folders if os.path.isdir(path) and not is_within(path, output)}
    absent = [path for path in _absent_headers(top, units) if not is_within(path, *folders, output)]
    absent += [path for path in searched if not os.path.exists(path)]
    compilers = {unit.toolkit.host.path for unit in units if unit.toolkit}
    links = _links_to(os.path.join(work.get_abspath(), "absent"), absent)
    files = (path for path in named if not is_within(path, output))
    return sorted({*folders, *files, *compilers, *links}), variables


def _read_by_scripts(top: str) -> tuple[set[str], list[str], list[str], bool]:
    """Files, variables, the folders that they search, and whether they may search others."""
    own = project_modules()
    files, variables, folders, lists_folders = {*own, version.__file__}, [], [], False
    scripts = (*own, *(node.srcnode().get_abspath() for node in compat.build_scripts()))
    for script in filter(os.path.isfile, scripts):
        found, here = mentions_in(Path(script).read_bytes()), os.path.dirname(script)
        paths = (_path(text, here, top) for text in found.texts if not os.path.isabs(text))
        files.update(filter(os.path.isfile, paths))
        variables += found.variables
        folders += [_path(re.sub(r"[^/]*[*?[].*|[^/]*$", "", text), here, top) for text in found.patterns]
        lists_folders |= found.lists_folders
    return files, variables, folders, lists_folders


def _path(text: str, here: str, top: str) -> str:
    return os.path.normpath(
        os.path.join(top, text[1:].lstrip("/")) if text[:1] == "#" else os.path.join(here, text)
    )


def _include_dirs(units: Sequence[Unit]) -> Iterator[str]:
    top = compat.top_folder()
    for settings in {settings_of(unit) for unit in units if unit.toolkit}:
        yield from (top.Dir(path).srcnode().get_abspath() for path in settings.include_path.folders)


def _editable_trees(units: Sequence[Unit]) -> Iterator[str]:
    trees = {each for unit in units if unit.toolkit for each in settings_of(unit).dependencies}
    return (path for each in trees if each.tree.editable_files() for path in each.include_dirs)


def _absent_headers(top: str, units: Sequence[Unit]) -> set[str]:
    """Where a new file would shadow a header, or change the answer of `__has_include`."""
    records = filter(None, (last_record(unit.target) for unit in units))
    paths: set[str] = set()
    for lookup in {lookup for record in records for lookup in record.stamp.lookups}:
        for folder in (os.path.normpath(os.path.join(top, name)) for name in lines(lookup.folders)):
            names = lines(lookup.names) if os.path.isdir(folder) else [os.curdir]
            paths.update(os.path.normpath(os.path.join(folder, name)) for name in names)
    return {path for path in paths if not os.path.exists(path)}


def _links_to(folder: str, absent: Sequence[str]) -> list[str]:
    """cargo takes an absent file for a changed one. In a folder, it passes over a link that leads nowhere."""
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    with contextlib.suppress(OSError, NotImplementedError):  # links take a privilege on Windows
        for number, path in enumerate(absent):
            os.symlink(path, link := os.path.join(folder, str(number)))
            os.utime(link, (0, 0), follow_symlinks=False)
    os.utime(folder, (0, 0))  # it must be older than the start of this build
    return [folder] if absent else []

"""The proof that histories can fail. Each entry takes out one safeguard, and names the moves that show it."""

from dataclasses import dataclass

from support.histories import moves
from support.histories.state import BY_MACRO, SCANNED


@dataclass(frozen=True)
class Sabotage:
    patches: dict
    """Python expressions, by the name below `scons_nvcc` that each replaces. `whole` is what was there."""
    moves: list
    includes: tuple = SCANNED
    cached: bool = False
    fault: str = "the incremental build differs"
    seed: int = 0
    """Any will do. These find their fault early."""

    @property
    def prologue(self):
        """Lines for the SConstruct. A name that has gone is an error."""
        lines = []
        for path, value in self.patches.items():
            module, _, name = path.rpartition(".")
            lines += [f"import scons_nvcc.{module} as m", f"m.{name} = (lambda whole: {value})(m.{name})"]
        return "\n".join(lines)


NO_SYSTEM_DIGEST = {f"engine.{name}.system_digest": "lambda *a: ''" for name in ("inputs", "stamp")}
SABOTAGES = {
    "the files that were read are not stamped": Sabotage(
        {"engine.inputs.Stamp": "lambda **given: whole(**{**given, 'files': {}})"},
        [moves.edit_every_header],
        BY_MACRO,
    ),
    "shadows are not looked for": Sabotage(
        {"engine.inputs.Stamp": "lambda **given: whole(**{**given, 'lookups': ()})"},
        [moves.shadow_every_header],
        BY_MACRO,
    ),
    "flags are not signed": Sabotage(
        {
            "builders.nvcc.CompileJob": "lambda **given: "
            "whole(**{**given, 'signature': {**given['signature'], 'flags': []}})"
        },
        [moves.change_flags],
    ),
    "two builds run at once": Sabotage(
        {"scons.build_lock.try_lock": "lambda file: None"}, [moves.build_twice_at_once], cached=True, seed=1
    ),
    "a killed build's output is trusted": Sabotage(
        {"builders.outputs._is_stale": "lambda target: False"}, [moves.kill_a_build]
    ),
    "a killed build's files are not cleaned": Sabotage(
        {"builders.cleaning.is_leftover": "lambda *a: False"}, [moves.kill_a_build], fault="scons -c leaves"
    ),
    "edits during a compile are not seen": Sabotage(
        {"engine.inputs.was_edited": "lambda *a: False"},
        [moves.edit_during_a_compile],
        BY_MACRO,
        seed=5,
    ),
    "a header that vanishes is not seen": Sabotage(
        {"engine.inputs.vanished": "lambda *a: []"}, [moves.edit_during_a_compile], seed=25
    ),
    "cache entries are not hashed": Sabotage(
        {
            "builders.cache_dir.read_record": "lambda entry, m=m: (found := whole(entry)) and "
            "m.replace(found, stamp=m.replace(found.stamp, output_digest=m.file_digest(entry)))"
        },
        [moves.damage_cache_entries],
        cached=True,
    ),
    "a lost record is not missed": Sabotage(
        {"builders.outputs.is_done": "lambda node, record, out: not record or whole(node, record, out)"},
        [moves.damage_records, moves.change_system_header],
    ),
    "ccache keeps its own key": Sabotage(
        {"engine.compile.launcher_environ": "lambda environ, *more: environ"},
        [moves.switch_launcher, moves.edit_host_code, moves.edit_host_code],
    ),
    "include folders in an options file are not known": Sabotage(
        {"settings.include_flags.file_text": "lambda *a: ''"},
        [moves.change_options_files, moves.write_or_shadow_header],
        seed=4,
    ),
    "the options file of ptxas is no dependency": Sabotage(
        {"toolchain.header_flags._TOOLS": "()"}, [moves.change_options_files], seed=7
    ),
    "only the wrapper of g++ is signed": Sabotage(
        {
            "toolchain.host.gcc.digest": "lambda data: ''",
            "toolchain.host.gcc.programs_behind": "lambda *a: []",
        },
        [moves.replace_host_compiler],
    ),
    "system headers are not recorded": Sabotage(NO_SYSTEM_DIGEST, [moves.change_system_header]),
}

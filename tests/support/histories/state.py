"""Everything that a history changes, and the files that stand for it."""

import copy
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

SOURCES = ["a.cu", "b.cu", "sub/a.cu"]
NAMES = ["x.h", "y.inl", "pinned.h"]
HEADERS = [f"{folder}{name}" for folder in ("", "first/", "second/") for name in NAMES]
DIRECTIVES = [
    '#include "{name}"',
    "#include <{name}>",
    "#undef NAME\n#define NAME <{name}>\n#include NAME",
    '#undef NAME\n#define NAME "{name}"\n#include NAME',
    "#if __CUDA_ARCH__ == 800\n#include <{name}>\n#endif",
    '#if __has_include("first/{name}")\n#define PROBED 1\n#endif',
]
BY_MACRO, SCANNED = ((DIRECTIVES[2], "y.inl"),), ((DIRECTIVES[1], "y.inl"),)
MACROS = ("X", "Y", "PINNED", "PROBED", "FLAG", "RULED", "OPTION", "BEHIND", "HOSTED", "SYSTEM")
SETTINGS = {
    "CUDA_ARCHS": ["80", "90a", "80 90"],
    "CPPDEFINES": [[], ["FLAG=1"], ["FLAG=2"]],
    "NVCCFLAGS": ["", "--use_fast_math", "--pre-include x.h"],
    "CUDA_LINEINFO": [False, True],
    "RULE": [{}, {"flags": "-DRULED=1"}, {"archs": "86"}, {"supports": "sm_90a"}],
    "NVCC_LAUNCHER": ["", "ccache"],
    "paths": [["first", "second"], ["second", "first"], ["second"]],
    "pin": [0, 1],
    "toolkit": [0, 1],
    "wrapped nvcc": [False, True],
    "wrapped g++": [False, True],
    "g++ behind": [1, 2],
    "g++ flags": ["", "-DHOSTED=3"],
    "options files": [False, True],
    "nvcc option": [1, 2, 3],
    "ptxas option": ["-O3", "-O0"],
    "system header": [1, 2, 3, 4],
}
SCONSCRIPT = """
Import('env')
env.CudaRule('b.cu', **env['RULE'])
sources = env.CudaSources('.')
objects, ptx = env.Object(sources), env.PTX(sources)
made = [objects, env.StaticLibrary('kernels', objects), ptx, env.CudaEmbed('gpu.c', ptx)]
print('outputs', *(node.path for node in Flatten(made)))
Default(made)
"""


def directives(includes):
    return "".join(form.format(name=name) + "\n" for form, name in includes)


def header_text(name, value, includes=()):
    macro = Path(name).stem.upper()
    return f"#ifndef {macro}\n#define {macro} {value}\n{directives(includes)}#endif\n"


def source_text(name, value, includes):
    stores = "".join(f"#ifdef {name}\nout[{index}] = {name};\n#endif\n" for index, name in enumerate(MACROS))
    entry = name.replace("/", "_").removesuffix(".cu")
    return (
        f"#include <outer.h>\n{directives(includes)}"
        f"__global__ void {entry}(int* out) {{\nout[20] = {value};\n{stores}}}\n"
        f"#ifndef __CUDA_ARCH__\nint on_the_host_{entry} = 1;\n#endif\n"
    )


@dataclass
class State:
    files: dict
    """The sources and headers, by their path below src/."""
    settings: dict

    @classmethod
    def first(cls, includes):
        files = {f"second/{name}": header_text(name, 1) for name in NAMES[:2]}
        files["a.cu"] = source_text("a.cu", 1, includes)
        return cls(files, {name: values[0] for name, values in SETTINGS.items()})

    def copy(self):
        return copy.deepcopy(self)

    def project_files(self):
        settings = self.settings
        sources = {**self.files, "SConscript": SCONSCRIPT}
        paths = " ".join(f"-Isrc/{path}" for path in settings["paths"])
        return {
            **{f"src/{name}": text for name, text in sources.items()},
            "nvcc.txt": f"{paths} -DOPTION={settings['nvcc option']}\n",
            "ptxas.txt": f"{settings['ptxas option']}\n",
        }

    def machine_files(self, compilers):
        """The wrappers never change. What is behind them does."""
        settings = self.settings
        return {
            "bin/nvcc": '#!/bin/sh\nexec $(cat "$(dirname "$0")/choice") "$@"\n',
            "bin/choice": self._nvcc(compilers),
            "bin/g++": '#!/bin/sh\nexec "$(dirname "$0")/real" $(cat "$(dirname "$0")/flags") "$@"\n',
            "bin/real": f'#!/bin/sh\nexec g++ -DBEHIND={settings["g++ behind"]} "$@"\n',
            "bin/flags": settings["g++ flags"],
            "sysroot/usr/local/include/outer.h": "#include <inner.h>\n",
            "sysroot/usr/local/include/inner.h": f"#define SYSTEM {settings['system header']}\n",
        }

    def variables(self, machine, compilers):
        settings = self.settings
        variables = {name: value for name, value in settings.items() if name.isupper()}
        variables["NVCC"] = f"{machine}/bin/nvcc" if settings["wrapped nvcc"] else self._nvcc(compilers)
        variables["CCFLAGS"] = [f"--sysroot={machine}/sysroot"]
        if settings["wrapped g++"]:
            variables["NVCC_CCBIN"] = f"{machine}/bin/g++"
        if settings["options files"]:
            variables["NVCCFLAGS"] += " --options-file nvcc.txt -Xptxas=--options-file=ptxas.txt"
        else:
            variables["CPPPATH"] = settings["paths"]
        return variables

    def _nvcc(self, compilers):
        return compilers[self.settings["toolkit"] % len(compilers)]


def update_files(folder, before, after):
    """Equal text gets equal times, since ptxas writes them into line tables."""
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) == after.get(name):
            continue
        path = folder / name
        path.unlink(missing_ok=True)
        if name in after:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(after[name])
            path.chmod(0o755 if after[name].startswith("#!") else 0o644)
            time = 10**9 + zlib.crc32(after[name].encode()) % 10**8
            os.utime(path, (time, time))

"""Properties of the parsers of architectures, include text, dependency files, flags and GPU probes."""

import contextlib
import os
import re
import shlex
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scons_nvcc.base.errors import CudaError
from scons_nvcc.cuda.archs import Arch
from scons_nvcc.cuda.gpus import parse_gpus
from scons_nvcc.cuda.request import ArchSettings, Available, resolve
from scons_nvcc.cuda.rules import parse_support
from scons_nvcc.cuda.spellings import parse_arch
from scons_nvcc.engine.depfile import listed_files
from scons_nvcc.engine.includes import defines_kernel, directives
from scons_nvcc.toolchain.flags import read_user_flags
from scons_nvcc.toolchain.header_flags import read_header_flags
from scons_nvcc.toolchain.host.gcc import Gcc
from scons_nvcc.toolchain.host_flags import translate
from scons_nvcc.toolchain.quoting import list_item, list_items, shell_words

EXAMPLES = settings(max_examples=int(os.environ.get("SCONS_NVCC_FUZZ", 100)))
TOKENS = [
    *(
        "#",
        "include",
        "define X ",
        "__has_include(",
        "__global__",
        "<",
        ">",
        '"',
        "'",
        "\\",
        "/*",
        "*/",
        "//",
        'R"(',
        ')"',
    ),
    *(
        "\n",
        "\r",
        " ",
        ",",
        ";",
        ":",
        " : ",
        "=",
        ">=",
        "sm_",
        "compute_",
        "9",
        "0",
        ".",
        "a",
        "+PTX",
        "all",
        "{",
        "$",
        "\0",
    ),
    *("-I", "-D", "-gencode", "-arch", "-Xcompiler", "arch=", "code=", "-std=c++", "-t", "é"),
]
SOUP = st.lists(st.sampled_from(TOKENS) | st.text(max_size=3), max_size=40).map("".join)
ARCHS = st.builds(
    lambda major, minor, suffix, kind: Arch(major, minor, suffix, *kind),
    st.integers(1, 99),
    st.integers(0, 9),
    st.sampled_from(["", "a", "f"]),
    st.sampled_from([(True, False), (False, True), (True, True)]),
)


def archs_of(text):
    return resolve(ArchSettings(text, detect=False), Available(None, "", list)).archs


PARSERS = {
    "architectures": archs_of,
    "supports": parse_support,
    "includes": lambda text: directives(text.encode()),
    "kernels": lambda text: defines_kernel(text.encode()),
    "depfile": listed_files,
    "gpus": parse_gpus,
    "shell": shell_words,
    "nvcc flags": lambda text: read_user_flags(text.split(" ")),
    "header flags": lambda text: read_header_flags(text.split(" ")),
    "host flags": lambda text: translate(text.split(" "), ("17",), Gcc()),
}


# Closes the comment, string or raw string that the text before it left open.
CLOSING = '\n\n*/ )"\n\n;'
# What is put after any other text, and whether an answer shows that it was read. -O3 feeds a dangling flag.
ENDINGS = {
    "architectures": (" sm_121a", lambda archs: Arch(12, 1, "a") in archs),
    "supports": (" ,>=sm_10,", lambda support: support.at_least == (1, 0)),
    "includes": (CLOSING + '\n#include "last.h"', lambda found: (b"last.h", True, False) in found.includes),
    "kernels": (CLOSING + "__global__ void last() {}", lambda defines: defines is True),
    "depfile": (" : first.cu \\\n    last.h\n", lambda files: files[-1] == "last.h"),
    "gpus": ("\n12.1\n", lambda gpus: (12, 1) in gpus),
    "shell": ("x last", lambda words: words[-1] == "last"),
    "nvcc flags": (" -O3 -ccbin last", lambda flags: flags.host_compiler == "last"),
    "header flags": (" -O3 -I last", lambda flags: "last" in flags.folders),
    "host flags": (" -O3 -D LAST", lambda result: result.flags[-1] == "-DLAST"),
}


def check_reads_past(name, text):
    """The parser finds what follows `text`, or refuses for a reason that is in `text`."""
    if name == "depfile":
        text = text.replace("\n", "")  # a line break ends the rule
    ending, shows_ending = ENDINGS[name]
    try:
        answer = PARSERS[name](text + ending)
    except CudaError as error:
        message = str(error)
        if name == "nvcc flags":
            refused_flag = "-t" if "--threads is" in message else "code"
            assert refused_flag in text
        else:
            assert name in ("architectures", "supports")
            words = re.findall(r"""[^\s,;'"\[\]]+""", text.lower())
            assert any(word[:20] in message or repr(word[:20])[1:-1] in message for word in words)
        return
    if name == "shell" and answer is None:
        assert re.search("[$`~'\"]", text)
    else:
        assert shows_ending(answer)


@pytest.mark.long
@pytest.mark.parametrize("name", PARSERS)
@EXAMPLES
@given(text=SOUP)
@example(text="-t")  # takes the next flag for its number, which nvcc refuses too
def test_any_text_is_read_past_or_refused_by_name(name, text):
    try:
        assert PARSERS[name](text) == PARSERS[name](text)
    except CudaError as error:
        assert len(str(error)) < 1000
    if "R" not in text.replace('R"(', ""):  # CLOSING cannot close a raw string that has a delimiter
        check_reads_past(name, text)


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_no_repeated_token_is_quadratic(name):
    """At these sizes a quadratic case would keep the test from ending. No command has more flags."""
    answers = []
    for token in [*TOKENS, "#include <", '#include "', "# ", "\\ ", "#define X", "__global__ ", "'a", '"\\']:
        text = token * (20_000 if "flags" in name else 100_000)
        with contextlib.suppress(CudaError):
            answers.append(PARSERS[name](text))
        check_reads_past(name, text)
    assert answers or name in ("architectures", "supports")


@EXAMPLES
@given(SOUP)
def test_a_declaration_alone_defines_no_kernel(text):
    assert not defines_kernel(b"__global__ void declared();" + text.replace("__global__", " ").encode())


@EXAMPLES
@given(st.lists(ARCHS, min_size=1), st.randoms(), st.sampled_from([",", ";", " ", " , "]))
def test_order_case_and_repeats_change_nothing(archs, random, separator):
    assert all(parse_arch(arch.spelling) == arch for arch in archs)
    spellings = [arch.spelling for arch in archs]
    shuffled = random.sample(spellings * 2, 2 * len(spellings))
    assert archs_of(separator.join(shuffled).upper() + separator) == archs_of(" ".join(spellings))
    images = {image for arch in archs_of(" ".join(spellings)) for image in arch.images()}
    assert images == {image for arch in archs for image in arch.images()}


NAMES = st.text("abc./-_ é#$:", min_size=1).filter(lambda name: name == name.strip() and "//" not in name)
GAPS = st.lists(st.sampled_from([" ", "\t", "\\\n", "/* #include <no.h> */"]), max_size=3).map("".join)
NOISE = st.sampled_from(
    [
        "// #include <no.h>",
        "/*\n#include <no.h>\n*/",
        'R"x(\n#include <no.h>\n)x";',
        'puts("/*");',
        "c = '\"';",
        "n = 1'000;",
    ]
)


@EXAMPLES
@given(st.lists(st.tuples(NOISE, GAPS, NAMES, st.booleans())), st.sampled_from(["\n", "\r\n"]))
def test_every_directive_is_found_and_no_other(lines, newline):
    text = "".join(
        f"{noise}\n{gap}#{gap}include{gap}" + (f'"{name}"' if quoted else f"<{name}>") + "\n"
        for noise, gap, name, quoted in lines
    )
    found = directives(text.replace("\n", newline).encode()).includes
    assert {(each.name.decode(), each.quoted) for each in found} == {line[2:] for line in lines}


@EXAMPLES
@given(st.lists(NAMES, min_size=1, unique=True), st.sampled_from(["", "\n\nh.h:\n"]))
def test_depfiles_read_back(names, phony_rules):
    listing = " \\\n    ".join(name.replace(" ", "\\ ") for name in names)
    assert listed_files(f"an output.o : {listing}\n{phony_rules}") == names


@EXAMPLES
@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 9))))
def test_gpus_are_read_past_error_text(gpus):
    lines = [
        f"{major}.{minor}\r\n[N/A]\nUnable to determine the device handle for GPU 1.0"
        for major, minor in gpus
    ]
    assert parse_gpus("\n".join(lines)) == list(gpus)


@EXAMPLES
@given(st.lists(st.text(min_size=1)))
def test_quoting_is_undone(words):
    assert shell_words(shlex.join(words)) == words
    assert list_items(",".join(map(list_item, words))) == words


@given(st.text("ab '\"\\$,=", max_size=12))
def test_words_are_split_as_the_shell_splits_them(line):
    words = shell_words(line)
    printed = subprocess.run(["sh", "-c", f"printf '%s\\0' first {line}"], capture_output=True, text=True)
    if words is None:
        assert "$" in line or line.endswith("\\") or printed.returncode != 0
    else:
        assert printed.stdout.split("\0")[1:-1] == words

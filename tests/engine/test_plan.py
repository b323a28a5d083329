"""Reading nvcc's plan and preprocessed text."""

import contextlib
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scons_nvcc.engine.depfile import listed_files
from scons_nvcc.engine.phases.line_markers import depfile_text, files_named
from scons_nvcc.engine.phases.plan import Declined, parse_plan

PLAN = """\
#$ CICC_PATH=/cuda/nvvm/bin
#$ g++ -E -D__CUDACC_VER_MAJOR__=13 WORD "k.cu" -o "/t/device.ii"
#$ g++ -E -D__CUDACC_VER_MAJOR__=13 "k.cu" -o "/t/host.ii"
#$ -- Filter Dependencies -- > k.d
#$ cudafe++ --c++17 --gen_c_file_name "/t/k.cpp" --stub_file_name "k.stub.c" --gen_module_id_file \
--module_id_file_name "/t/id" "/t/host.ii"
#$ "$CICC_PATH/cicc" -arch compute_90a --include_file_name "k.fatbin.c" --module_id_file_name "/t/id" \
--stub_file_name "/t/k.stub.c" "/t/device.ii" -o "/t/k.ptx"
#$ ptxas -arch=sm_90a "/t/k.ptx" -o "k.cubin"
#$ fatbinary "--image3=kind=elf,sm=90a,file=k.cubin" --embedded-fatbin="/t/k.fatbin.c"
#$ g++ -c -x c++ "/t/k.cpp" -o "k.o"
#$ rm k.cubin
"""
LINES = PLAN.splitlines()


def parse(text):
    return parse_plan(text if isinstance(text, bytes) else text.encode(), "k.o", "/t")


def test_phases_know_their_architecture_and_what_they_wait_for():
    plan = parse("nvcc warning : old\n" + PLAN)
    assert [(phase.name, phase.arch, sorted(phase.after)) for phase in plan.phases] == [
        ("preprocess", "sm_90a", []),
        ("preprocess", "", []),
        ("cudafe++", "", [1]),
        ("cicc", "sm_90a", [0, 2]),
        ("ptxas", "sm_90a", [3]),
        ("fatbinary", "", [0, 1, 2, 3, 4]),
        ("host compile", "", [0, 1, 2, 3, 4, 5]),
    ]
    assert plan.phases[3].argv[0] == "/cuda/nvvm/bin/cicc"
    assert (plan.depfile, plan.messages) == ("k.d", b"nvcc warning : old\n")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("WORD", word) for word in ("$X", '"$X"', "`id`", "a;b", "> f", "*.h", "~", "'open", "a\nb", "#")),
        ("MAJOR__=13", "MAJOR__=14"),
        ("--c++17", "--c++17 --of_a_later_release"),
        ("#$ rm k.cubin", ""),
        ("#$ rm k.cubin", "#$ nvlink k.cubin -o linked"),
        ('"/t/k.ptx" -o', '"other.ptx" -o'),
        ('-o "k.o"', '-o "/t/other.o"'),
        ('"/t/host.ii"', '"/t/device.ii"'),
    ],
)
def test_anything_unknown_is_refused(old, new):
    with pytest.raises(Declined):
        parse(PLAN.replace(old, new))


@given(st.text(st.characters(codec="utf-8", exclude_characters="\n\0")))
def test_a_quoted_word_arrives_as_it_is(text):
    assert "-D" + text in parse(PLAN.replace("WORD", shlex.quote("-D" + text))).phases[0].argv


WORDS = st.lists(st.sampled_from(PLAN.split()), max_size=8).map(lambda words: "#$ " + " ".join(words))


@given(
    st.lists(st.tuples(st.integers(0, len(LINES)), st.sampled_from(LINES) | WORDS | st.text()), max_size=3)
)
def test_a_changed_plan_is_refused_or_can_be_run_in_order(changes):
    lines = list(LINES)
    for index, line in changes:
        lines[index : index + 1] = [line]
    with contextlib.suppress(Declined):
        plan = parse("\n".join(lines))
        assert all(earlier < index for index, phase in enumerate(plan.phases) for earlier in phase.after)
        assert any("k.o" in phase.writes for phase in plan.phases)


@given(st.binary())
def test_garbage_is_refused(garbage):
    with pytest.raises(Declined):
        parse(b"#$ " + garbage)


@pytest.mark.long
@pytest.mark.parametrize(
    "piece", ['"', "'", "\\", "a ", '"a"', "-o ", "--orig_src_path_name=a ", "\n#$ rm a"]
)
def test_a_huge_plan_is_read_in_linear_time(piece):  # A quadratic reader would take hours.
    with pytest.raises(Declined):
        parse("#$ cicc " + piece * 200_000)


@pytest.mark.parametrize("piece", [b"\n", b" ", b"\n ", b'\n# 1 "', b'" 1', b"1", b'\n# 1 "a" 3\nx'])
def test_huge_text_is_read_in_linear_time(piece):
    assert b"k.cu" in files_named(b'# 1 "k.cu"\n# 1 "' + piece * 200_000 + b')"\n')


@given(st.lists(st.sampled_from([b'# 1 "', b'"', b"\n", b"\\", b"777", b'R"(', b')"']) | st.binary()))
def test_any_text_gives_a_depfile(pieces):
    assert depfile_text(b"k.o", [files_named(b"".join(pieces))]).startswith(b"k.o : ")


def test_the_depfile_lists_files_only():
    text = b'# 0 "k.cu"\n# 1 "/cwd//"\n# 0 "<built-in>"\n# 1 "a b\\303\\251.h" 1\n# 2 "k.cu" 2\n'
    assert listed_files(depfile_text(b"k.o", [files_named(text)]).decode()) == [
        "k.cu",
        "a bé.h",
    ]

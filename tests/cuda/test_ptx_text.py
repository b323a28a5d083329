"""Reading PTX text, cubins and fatbins."""

import codecs
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scons_nvcc.cuda.archs import Arch
from scons_nvcc.cuda.formats import cubin, fatbin, ptx
from scons_nvcc.cuda.formats.decompress import unpacked
from scons_nvcc.cuda.formats.demangle import demangle
from scons_nvcc.embed.model import read_image

NAMES = st.from_regex(r"[A-Za-z_$%][A-Za-z0-9_$]{0,12}", fullmatch=True)
FRAGMENTS = [b".entry", b".extern", b".target", b".version", b" ", b"\n", b"/*", b"*/", b"//", b'"', b"\\"]
SOUP = st.lists(st.sampled_from([*FRAGMENTS, b"sm_90a", b"8.0", b"k"]) | st.binary(max_size=4)).map(b"".join)
DECOYS = st.sampled_from(
    [
        b"// .entry no( .target sm_10 /*\n",
        b'/* .entry no(\n " // .version 1.0 */',
        b'.file 1 "a \\" .entry no /*.cu"\n',
        b".extern .entry elsewhere(.param .u64 p);\n",
        b".func helper() { ret; }\r\n",
        b"// \xff\xfe\x00\n",
        b".entrypoint no\n",
    ]
)
KERNELS = """
extern "C" __global__ void scale(float* x) { x[0] *= 2; }
__device__ __noinline__ int helper(int x) { return 3 * x; }
template <class T> __global__ void add(T* x) { x[0] = helper(x[1]); } // .entry quoted("??/
template __global__ void add<int>(int*);
"""
ENTRIES = ("_Z3addIiEvPT_", "scale")


@given(
    st.lists(st.tuples(DECOYS, st.sampled_from(["", ".visible ", ".weak "]), NAMES)),
    st.sampled_from([" ", "\t", "\r\n", " /* c */ ", " // c\n"]),
    DECOYS,
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
)
def test_entries_are_found_among_comments_and_strings(kernels, gap, first, line_end):
    text = first + b".version 8.4\n.target sm_100f, debug\n"
    for decoy, linkage, name in kernels:
        text += decoy + f"{linkage}.entry{gap}{name}(.param .u64 p) {{ ret; }}\n".encode()
    text = text.replace(b"\n", line_end)
    assert ptx.entries(text) == tuple(dict.fromkeys(name for _, _, name in kernels))
    assert ptx.target(text) == Arch(10, 0, "f").as_ptx()
    assert ptx.isa_version(text) == (8, 4)


def test_among_other_line_ends_a_lone_cr_stays_in_its_comment():
    assert ptx.entries(b"// a\r.entry no /*\n.entry k\n") == ("k",)


@given(SOUP)
def test_any_text_gives_only_what_it_holds(text):
    assert all(name and name.encode() in text for name in ptx.entries(text))
    arch, version = ptx.target(text), ptx.isa_version(text)
    assert arch is None or arch.number.encode() in text
    assert version is None or b".version" in text
    assert ptx.is_cut_short(text) or (arch and version)


@pytest.mark.long
@pytest.mark.parametrize(
    "unit", [b"/* ", b'"', b'"\\', b"\\", b".entry /*", b".entry //", b".extern ", b" ", b"/", b"/**/", b"9"]
)
@pytest.mark.parametrize("start", [b".entry ", b".extern ", b".target sm_"])
def test_long_repeats_end(start, unit):
    """At this length a quadratic scan would run for hours."""
    text = start + unit * (500_000 // len(unit))
    assert ptx.target(text) is None and ptx.isa_version(text) is None
    assert len(ptx.entries(text)) <= 1
    assert ptx.is_cut_short(b".version 8.0\n.target sm_80\n.entry k() {" + text)


WHOLE = b"""\
// { " /* caf\xe9 \xff\x00
.version 8.0
.target sm_80, debug
.address_size 64
.global .b8 table[2] = {1, 2};
/* } // \xfe */
.visible .entry k(.param .u64 p)
.maxntid 32, 1, 1
{
  { ret; } // }
}
.section .debug_loc { }
.file 1 "C:\\\\{a}//k.cu", 1700000000, 12
"""


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_whole_ptx_is_told_from_a_part_however_it_is_saved(start, line_end):
    text = start + WHOLE.replace(b"\n", line_end)
    for whole in (text, text.rstrip(), text + b"\0", text + b"// {", text[: text.index(b".global")]):
        assert not ptx.is_cut_short(whole), whole
    in_the_header = [b"caf", b"8.", b"sm_8", b"sm_80", b"size 6", b"size 64"]
    for last in [*in_the_header, b"= {1", b"2}", b"/* }", b".visi", b"p)", b"ret; }", b"loc {", b"k.cu"]:
        part = text[: text.index(last) + len(last)]
        assert ptx.is_cut_short(part), part


def test_demangling_leaves_plain_names_alone():
    names = ["_Z3addIiEvPT_", "f", "_Zbroken", "é"]
    assert demangle(names) == {**{name: name for name in names}, "_Z3addIiEvPT_": "void add<int>(int*)"}


@pytest.fixture(scope="module")
def compiled(nvcc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    (folder / "k.cu").write_text(KERNELS)

    def compile_to(kind, *flags):
        subprocess.run([nvcc, f"-{kind}", *flags, "k.cu", "-o", f"k.{kind}"], cwd=folder, check=True)
        return (folder / f"k.{kind}").read_bytes()

    return compile_to


@pytest.mark.core
@pytest.mark.parametrize(
    ("kind", "flags", "spellings"),
    [
        ("ptx", "-arch=compute_90a -lineinfo -src-in-ptx", ["compute_90a"]),
        ("cubin", "-arch=sm_80", ["sm_80"]),
        ("cubin", "-gencode=arch=compute_90a,code=sm_90a", ["sm_90a"]),
        ("fatbin", "-gencode=arch=compute_80,code=compute_80", ["compute_80"]),
        ("fatbin", "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]", ["compute_90a", "sm_90a"]),
        ("fatbin", "-gencode=arch=compute_80,code=sm_86 -Xfatbin=-compress-all", ["sm_86"]),
    ],
)
def test_what_nvcc_writes_is_understood(compiled, kind, flags, spellings):
    image = read_image(f"k.{kind}", compiled(kind, *flags.split()), unpacked)
    assert [arch.spelling for arch in image.archs] == spellings
    assert image.entries == ENTRIES and not image.unread


@pytest.mark.core
def test_nvccs_ptx_is_cut_short_wherever_a_kernel_is_cut(compiled):
    whole = compiled("ptx", "-arch=compute_80", "-G", "-src-in-ptx")
    kernel = re.search(rb"\.visible \.entry scale.*?\n}", whole, re.DOTALL)
    assert not ptx.is_cut_short(whole)
    assert all(ptx.is_cut_short(whole[:end]) for end in range(kernel.start() + 1, kernel.end(), 7))


def test_demangling_sees_through_nvccs_decorations():
    static, clone = "__nv_static_22__a41cc3ea_4_s_cu__Z1fv__Z3hidPi", "_Z3bigPf$1"
    assert demangle([static, clone]) == {static: "hid(int*)", clone: "big(float*)"}


@pytest.mark.long
@pytest.mark.toolkit(since="12.9")
def test_family_images_and_lz4(compiled):
    family = "-gencode=arch=compute_100f,code=sm_100f"
    assert cubin.target(compiled("cubin", family)) == Arch(10, 0, "f")
    data = compiled("fatbin", family, "--compress-mode=speed", "-Xfatbin=-compress-all")
    assert [member.codec for member in fatbin.members(data)] == ["lz4"]
    image = read_image("k.fatbin", data, unpacked)
    assert (image.arch, image.entries) == ("sm_100f", ENTRIES)
    assert read_image("k.fatbin", data, lambda member: None).unread


@pytest.mark.long
@pytest.mark.parametrize("kind", ["cubin", "fatbin"])
def test_damaged_binaries_are_read_as_far_as_they_go(compiled, kind):
    whole = compiled(kind, "-arch=sm_80")
    near_a_table = st.integers(0, 200) | st.integers(len(whole) - 2000, len(whole) - 1)
    changes = st.dictionaries(near_a_table, st.sampled_from([0, 1, 2, 127, 255]), max_size=12)

    @settings(max_examples=300, deadline=None)
    @given(changes, st.just(len(whole)) | st.integers(0, len(whole)))
    def check(changed, length):
        data = bytearray(whole)
        for position, byte in changed.items():
            data[position] = byte
        image = read_image(f"k.{kind}", bytes(data[:length]), unpacked)
        assert image.data == data[:length] and all(image.entries) and len(image.archs) <= 2

    check()

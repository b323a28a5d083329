"""The choice of images, and the readers of objects and archives."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scons_nvcc.base.errors import CudaError
from scons_nvcc.cuda.archs import Arch, best_image, check_one_binary_can_hold, merged
from scons_nvcc.cuda.formats import archive
from scons_nvcc.cuda.formats.host_objects import (
    DeviceCode,
    device_code,
    machine_of,
    may_hold_modules,
    with_private_registration,
)
from scons_nvcc.cuda.spellings import parse_arch
from scons_nvcc.link.images import Part, choose_images, link_flags, without_expected_warnings
from scons_nvcc.link.nvlink import unlinked_objects
from scons_nvcc.toolchain.host.gcc import Gcc

MODULE = """
int __fatbinwrap_m;
void __cudaRegisterLinkedBinary_m(void);
void start(void) { __cudaRegisterLinkedBinary_m(); }
__attribute__((section("__nv_relfatbin"))) char code[] = CODE;
"""


def archs(text):
    return merged(parse_arch(word) for word in text.split())


def part(text, **rule):
    return Part(text, archs(text), **rule)


@pytest.mark.parametrize(
    ("requested", "parts", "images"),
    [
        ("sm_80 sm_90", [part("sm_80 sm_90")], "sm_80 sm_90"),
        ("sm_80", [part("sm_80 sm_90"), part("sm_80")], "sm_80"),
        ("sm_80 sm_90", [part("sm_80")], "sm_80"),
        ("sm_86", [part("sm_80"), part("sm_86")], "sm_86"),
        ("sm_90", [part("sm_90"), part("sm_90a")], "sm_90a"),
        ("sm_90 sm_90a", [part("sm_90 sm_90a")], "sm_90a"),
        ("sm_100f", [part("sm_100f"), part("sm_100a", by_rule=True)], "sm_100a sm_100f"),
        ("sm_80", [part("sm_80"), part("sm_86", by_rule=True, adds_gpus=True)], "sm_80 sm_86"),
        ("compute_80", [part("compute_80")], "compute_80"),
        ("compute_80", [part("compute_80"), part("sm_80")], "sm_80+PTX"),
        ("", [part("sm_80"), part("sm_80")], "sm_80"),
        ("sm_75", [part("sm_90")], "sm_90"),
    ],
)
def test_the_images(requested, parts, images):
    assert " ".join(arch.spelling for arch in choose_images(archs(requested), parts).archs) == images


SOME_ARCHS = st.lists(
    st.sampled_from(["sm_80", "sm_86", "compute_80", "sm_90", "sm_90a", "sm_100", "sm_100f", "sm_103"]),
    min_size=1,
).map(lambda words: archs(" ".join(words)))


@given(SOME_ARCHS, st.lists(st.builds(Part, st.just("k"), SOME_ARCHS, st.booleans()), min_size=1))
def test_no_file_is_left_out_in_silence(requested, parts):
    try:
        images = choose_images(requested, parts)
    except CudaError as error:
        assert "would lose the kernels" in str(error)
        return
    check_one_binary_can_hold(images.archs)
    for arch in requested:
        assert best_image(images.archs, arch.gpu) or not any(
            best_image(each.archs, arch.gpu) for each in parts
        )
    for image in images.archs:
        absent = [each for each in parts if not best_image(each.archs, image.gpu)]
        assert all(each.by_rule for each in absent)
        assert not absent or any(f"{Arch(*image.gpu)} leaves out" in text for text in images.notices)


def test_a_warning_that_was_not_foreseen_is_an_error():
    said = "nvlink warning : SM Arch ('sm_90') not found in 'p.o' (target: sm_90)\nother\n"
    assert without_expected_warnings(said, {"p.o": part("sm_80")}) == "other\n"
    with pytest.raises(CudaError, match="would lose"):
        without_expected_warnings(said, {"p.o": part("sm_90")})


def test_only_flags_of_the_target_reach_the_host_compiler():
    host = ["-Wall", "--sysroot", "/r", "-flto", "-mcpu=x", "-g"]
    assert link_flags(["-I", "x", "-O3"], Gcc(), host) == [
        "-O3",
        *(f"-Xcompiler={each}" for each in ("--sysroot", "/r", "-mcpu=x")),
    ]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    (folder / "m.c").write_text(MODULE)
    (folder / "link.c").write_text(
        "extern int __fatbinwrap_m; int __cudaRegisterLinkedBinary_m(void) { return __fatbinwrap_m; }"
    )
    script = """gcc -c m.c -DCODE='"a"' -o one_with_a_long_name.o && gcc -c m.c -DCODE='"b"' -o two.o
                gcc -c link.c && ar rc one.a one_with_a_long_name.o && ar rcS linked.a link.o two.o"""
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return folder


def test_a_module_is_linked_once(files):
    def names(*given):
        return [each.member for each in unlinked_objects(str(files / name) for name in given)]

    assert names("one.a", "one_with_a_long_name.o", "absent.a") == ["one_with_a_long_name.o"]
    assert names("linked.a") == []
    with pytest.raises(CudaError, match="different builds of one source"):
        names("one.a", "two.o")


@given(st.sampled_from(["two.o", "one.a", "linked.a"]), st.data())
def test_damaged_files_raise_nothing(files, name, data):
    damaged = bytearray((files / name).read_bytes())
    for position, byte in data.draw(
        st.lists(st.tuples(st.integers(0, len(damaged) - 1), st.integers(0, 255)))
    ):
        damaged[position] = byte
    damaged = bytes(damaged[: data.draw(st.sampled_from([len(damaged), len(damaged) // 2, 70, 9]))])
    code = device_code(damaged)
    assert not code.archs and not code.is_lto
    assert may_hold_modules(damaged) or not code.modules
    assert machine_of(damaged) in (None, *range(1 << 16))
    assert len(list(archive.members(damaged))) <= len(damaged) // 60
    assert len(with_private_registration(damaged)) == len(damaged)


@given(st.binary(max_size=400))
def test_any_fatbin_is_read_to_its_end(rest):
    code = DeviceCode(fatbin=b"\x50\xed\x55\xba\1\0\x10\0" + b"\xff" * 8 + rest)
    assert len(code.archs) <= len(rest) // 48

"""Generated source, compiled by each language's real compiler, run, and compared with the files."""

import sys

import pytest

from support.consumers import GPUS, LANGUAGES, consume, rustc_command, succeed, zig_command

WRITERS = ["h", "rs", "zig", "py"]
NASTY = {
    "all_bytes": bytes(range(256)) * 40,
    "empty": b"",
    "marked": b"scons-nvcc 1: this image could not be built\nwhy",
    "text": b'"""\' \\ \\\\n ??/ ??= */ /* r#"x"# $p {x} %s \r\n\r\t\\\n\x001\x0178\\',
    "latin": b"// caf\xe9\n\x00",
    "utf8": '// é \u202e 核\r\n"'.encode(),
}
FILE_NAMES = {
    "ops-cast": "ops_cast",
    "v1.2 final": "v1_2_final",
    "2d": "_2d",
    "fn": "fn",
    "self": "self",
    "class": "class",
    "u8": "u8",
    "data": "data",
    "name": "name",
    "größe": "grou00dfe",
    "核": "u6838",
}
# What each module gives the GPUs in `GPUS`, worked out from NVIDIA's compatibility rules.
#                                         7.5 8.0 8.6 8.7 8.9 9.0 10.0 10.1 10.3 11.0 12.0 12.1
SELECTION = {
    "cubins": ("80.cubin 86.cubin 100.cubin", "- 0 1 1 1 - 2 2 2 - - -"),
    "plain": ("80.ptx 90.ptx 120.ptx", "- 0 0 0 0 1 1 1 1 1 2 2"),
    "specific": ("90a.ptx 100a.cubin 120a.ptx", "- - - - - 0 1 - - - 2 -"),
    "family": ("100f.ptx 103f.ptx 120f.cubin", "- - - - - - 0 0 1 - 2 2"),
    "cubin_first": ("75.ptx 86.ptx 80.cubin", "0 2 2 1 2 1 1 1 1 1 1 1"),
    "desktop_on_tegra": ("80.cubin 80.ptx 100.cubin", "- 0 0 1 0 1 2 1 2 1 1 1"),
    "suffix_order": ("100.ptx 100f.ptx 100a.ptx 103.ptx", "- - - - - - 2 1 3 3 3 3"),
    "tegra": ("86.cubin 87.cubin 101.cubin", "- - 0 1 0 - - 2 - - - -"),
    "tegra_ptx": ("87.cubin 87.ptx", "- - - 0 1 1 1 1 1 1 1 1"),
}


def ptx(arch, *entries):
    return f".version 8.0\n.target sm_{arch}\n" + "".join(f".visible .entry {e}() {{}}\n" for e in entries)


def constant(language, module):
    return {
        "rs": module.upper(),
        "py": f"gpu.{module.upper()}",
        "zig": f'gpu.@"{module}".data',
    }.get(language, f"gpu_{module}_data, gpu_{module}_size")


def embed(project, language, arguments=""):
    """Files that were not built here need no toolkit."""
    project.sconstruct(f"env.CudaEmbed('gpu.{language}', Glob('in/*'), {arguments})", NVCC="/no/nvcc")
    return project.scons().output


@pytest.mark.parametrize("language", LANGUAGES)
def test_any_bytes_and_any_names(project, language):
    files = {**NASTY, **{stem: ptx(80, "fn", "a$b", "a_b", "__x", "_").encode() for stem in FILE_NAMES}}
    for stem, data in files.items():
        project.write(f"in/{stem}.ptx", data)
    project.write("in/binary.cubin", NASTY["all_bytes"])
    output = embed(project, language)
    expected = {FILE_NAMES.get(stem, stem): data for stem, data in files.items()}
    expected["binary"] = NASTY["all_bytes"]
    seen = consume(project, language, [constant(language, name) for name in expected])
    assert (seen.available, seen.message) == (True, "")
    assert {name: module.images[0][2] for name, module in seen.modules.items()} == expected
    assert seen.constants == list(expected.values())
    assert seen.modules["_2d"].entries == ["_", "__x", "a$b", "a_b", "fn"]
    assert "in/empty.ptx" in output and "select" in output
    assert (project / f"gpu.{language}").read_bytes().isascii()


@pytest.mark.parametrize("mode", ["embed", "disk"])
@pytest.mark.parametrize("language", WRITERS)
def test_select_gives_the_best_image(project, language, mode):
    expected = {}
    for name, (files, picks) in SELECTION.items():
        images = []
        for arch, kind in (file.split(".") for file in files.split()):
            path = project.write(f"in/{name}.sm_{arch}.{kind}", ptx(arch) + f"// {name} {kind}")
            images.append((f"sm_{arch}", kind, path.read_bytes()))
        by_gpu = zip(GPUS, picks.split())
        expected[name] = {
            f"{major}.{minor}": images[int(pick)] for (major, minor), pick in by_gpu if pick != "-"
        }
    embed(project, language, f"mode={mode!r}")
    assert {name: module.selected for name, module in consume(project, language).modules.items()} == expected


@pytest.mark.parametrize("language", WRITERS)
def test_disk_mode_reads_from_the_directory_and_reports_a_missing_file(project, language):
    for name in ("found", "lost"):
        project.write(f"in/{name}.ptx", ptx(80))
    embed(project, language, "mode='disk', directory='my \"lib\"'")
    project.write('my "lib"/found.ptx', NASTY["text"])
    if language == "py":
        code = "import gpu; print(gpu.select('found', 8, 0).data.hex()); gpu.select('lost', 8, 0)"
        output = project.run(sys.executable, "-c", code).output
        assert NASTY["text"].hex() in output and "FileNotFoundError" in output
        return
    seen = consume(project, language)
    assert seen.modules["found"].selected["8.0"][2] == NASTY["text"]
    assert seen.modules["lost"].selected == {}
    assert 'my "lib"/lost.ptx' in seen.other_lines[0]


def test_the_constant_is_the_image_that_runs_most_widely(project):
    cases = {
        "a": ["100.ptx", "120.ptx", "90a.ptx", "80.cubin"],
        "b": ["90a.ptx", "100f.ptx", "80.fatbin"],
        "c": ["90.fatbin", "80.cubin"],
        "d": ["86.cubin", "100.cubin"],
    }
    for name, files in cases.items():
        for file in files:
            project.write(f"in/{name}.sm_{file}", file)
    embed(project, "py")
    seen = consume(project, "py", [constant("py", name) for name in cases])
    assert seen.constants == [files[0].encode() for files in cases.values()]


USES = {
    "c": ["OPS_PTX, OPS_PTX_size", "get_ops()", "gpu_ops_entry_scale"],
    "rs": ["{ let text: &str = OPS_PTX; text }", "get_ops()", "entries::ops::scale"],
    "zig": ["gpu.OPS_PTX", "gpu.get_ops()", "@tagName(gpu.ops.Function.scale)"],
    "py": ["gpu.OPS_PTX", "gpu.get_ops()", "gpu.entries.ops.scale.encode()"],
}


@pytest.mark.parametrize("language", USES)
def test_symbols_getters_and_entry_names(project, language):
    data = project.write("in/ops.ptx", ptx(80, "scale")).read_bytes()
    embed(project, language, "symbol='{NAME}_PTX', getter='get_{name}'")
    assert consume(project, language, USES[language]).constants == [data, data, b"scale"]
    with pytest.raises(AssertionError, match="sclae"):
        consume(project, language, [USES[language][2].replace("scale", "sclae")])


@pytest.mark.parametrize("language", USES)
def test_the_same_code_compiles_against_a_stub(project, language):
    project.write("in/ops.cu", "")
    project.sconstruct(
        f"""env.CudaEmbed('gpu.{language}', 'in/ops.cu', symbol='{{NAME}}_PTX', getter='get_{{name}}',
                          fallback='missing-toolkit')""",
        NVCC='/no/"??/ */ \\ é/nvcc',
    )
    project.scons()
    seen = consume(project, language, USES[language][:2])
    assert not seen.available and '/no/"??/ */ \\ é/nvcc' in seen.message
    assert seen.constants == [b"", b""]
    assert [(name, m.entries, m.images, m.selected) for name, m in seen.modules.items()] == [
        ("ops", [], [], {})
    ]


@pytest.mark.parametrize("language", WRITERS)
def test_no_inputs_give_no_modules(project, language):
    embed(project, language)
    seen = consume(project, language)
    assert seen.available and seen.modules == {}


def test_rust_constants_are_text_only_where_they_can_be(project):
    for name in ("latin", "utf8"):
        project.write(f"in/{name}.ptx", NASTY[name])
    project.write("in/code.cubin", b"text")
    embed(project, "rs")
    project.write(
        "lib.rs", 'include!("gpu.rs");\npub const ALL: (&[u8], &str, &[u8]) = (LATIN, UTF8, CODE);\n'
    )
    succeed(project, *rustc_command(), "--crate-type=lib", "--emit=metadata", "lib.rs")


def test_a_rust_stub_has_the_type_of_the_real_constant(graph):
    for name in ("k.cu", "k.sm_90.cubin", "alone.cubin"):
        graph.write(name, "")
    graph.sconstruct("env.CudaEmbed('gpu.rs', ['k.cu', 'k.sm_90.cubin', 'alone.cubin'], **ARGUMENTS)")
    for enabled in ("yes", "no"):
        graph.scons(f"enabled={enabled}")
        text = (graph / "gpu.rs").read_text()
        assert "pub const K: &str" in text and "pub const ALONE: &[u8]" in text


@pytest.mark.slow
def test_python_passes_mypy(project):
    for stem in FILE_NAMES:
        project.write(f"in/{stem}.ptx", ptx(80, "class", "__x", "scale"))
    project.sconstruct("""
        env.CudaEmbed('gpu.py', Glob('in/*'), getter='get_{name}')
        env.CudaEmbed('disk.py', Glob('in/*'), mode='disk')
        env.CudaEmbed('stub.py', 'k.cu', enabled=False)
        """)
    project.write("k.cu", "")
    project.scons()
    project.write("user.py", "import gpu, disk, stub\nprint(gpu.entries.fn.scale, gpu.entries.fn.sclae)\n")
    errors = project.run(sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "user.py").output
    assert len(errors.splitlines()) == 1 and "sclae" in errors


# Answers as a driver with an sm_86 GPU would; a module is its text, and a function its place there.
DRIVER = r"""
const std = @import("std");
export fn cuCtxGetDevice(device: *c_int) c_int { device.* = 3; return 0; }
export fn cuDeviceGetAttribute(value: *c_int, which: c_int, device: c_int) c_int {
    value.* = switch (which) { 75 => 8, 76 => 6, else => return 1 };
    return if (device == 3) 0 else 101;
}
export fn cuModuleLoadData(module: *[*:0]const u8, image: [*:0]const u8) c_int {
    module.* = image;
    return if (image[0] == '.') 0 else 218;
}
export fn cuModuleGetFunction(function: *[*:0]const u8, module: [*:0]const u8, name: [*:0]const u8) c_int {
    function.* = module + (std.mem.indexOf(u8, std.mem.span(module), std.mem.span(name)) orelse return 500);
    return 0;
}
export fn cuModuleUnload(_: *anyopaque) c_int { std.debug.print("unloaded\n", .{}); return 0; }
"""
BRIDGE_USER = r"""
const gpu = @import("gpu.zig");
fn show(pointer: *anyopaque) void { std.debug.print("{s}\n", .{@as([*:0]u8, @ptrCast(pointer))}); }
pub fn main() !void {
    std.debug.print("{s} {s} {s}\n", .{ gpu.load.name, gpu.load.source_path, gpu.load.ptx_path });
    const loaded = gpu.load.load() catch |err| return std.debug.print("{}\n", .{err});
    defer loaded.unload();
    show(loaded.handle);
    if (gpu.available) show(try loaded.getFunction(.scale));
    std.debug.print("{any}\n", .{loaded.getFunctionByName("absent")});
    if (gpu.load.loadFromPtx("junk")) |_| {} else |err| std.debug.print("{}\n", .{err});
    if (gpu.hopper.load()) |_| {} else |err| std.debug.print("{}\n", .{err});
}
"""


def run_bridge_user(project):
    project.write("main.zig", DRIVER + BRIDGE_USER)
    succeed(project, *zig_command(), "build-exe", "main.zig")
    return succeed(project, "./main")


@pytest.mark.parametrize("mode", ["embed", "disk"])
def test_the_zig_bridge_loads_the_image_for_the_current_gpu(project, mode):
    for arch in (80, 86, 90):
        project.write(f"in/load.sm_{arch}.ptx", ptx(arch, "scale"))
    project.write("in/hopper.ptx", ptx("90a"))
    embed(project, "zig", "mode='disk', directory='in'" if mode == "disk" else "")
    assert run_bridge_user(project) == (
        f"load in/load.sm_80.ptx in/load.sm_80.ptx\n{ptx(86, 'scale')}\nscale() {{}}\n\n"
        "error.FunctionNotFound\nerror.InvalidImage\nerror.NoImageForGpu\nunloaded\n"
    )


def test_the_zig_bridge_of_a_stub_says_so(project):
    project.sconstruct("env.CudaEmbed('gpu.zig', ['load.cu', 'hopper.cu'], enabled=False)")
    project.write("load.cu", "")
    project.write("hopper.cu", "")
    project.scons()
    assert run_bridge_user(project) == "load load.cu \nerror.Unavailable\n"

"""Zig: the data, and for each module a bridge to the CUDA driver API."""

from __future__ import annotations

import re
from collections.abc import Iterator
from string import Template

from .launch import zig as launch
from .literals import NOTICE, ONE_LINE
from .model import Bundle, Module
from .names import check_distinct, from_pattern, is_identifier, status_names

# Zig forbids a local that shadows a declaration of the file, and modules are named by users.
# Hence the underscore after every name that is not public.
_RUNTIME = """
const std_ = @import("std");

pub const Image = struct {
    /// "sm_90a"; a fatbin's are joined by commas.
    arch: [:0]const u8,
    /// "ptx", "cubin", "fatbin" or "optixir".
    kind: [:0]const u8,
    data: [:0]const u8,
    /// The file that `select` reads, or null when it is embedded.
    path: ?[:0]const u8,
};

pub const Module = struct {
    name: [:0]const u8,
    images: []const Image,
    entries: []const [:0]const u8,
    /// Best first. GPUs are major * 1000 + minor.
    choices: []const struct { first: i64, last: i64, image: usize },
};

pub const CUmodule = *anyopaque;
pub const CUfunction = *anyopaque;
pub const Error = error{
    /// The kernels were not built; `message` says why.
    Unavailable,
    NoCurrentContext,
    NoImageForGpu,
    CannotReadImage,
    /// The PTX is newer than the driver.
    DriverTooOld,
    InvalidImage,
    FunctionNotFound,
    OutOfMemory,
    DriverError,
};

/// The best image of a module that runs on a GPU of this compute capability, or null.
pub fn select(name_: []const u8, major_: i64, minor_: i64) ?Image {
    for (modules, 0..) |module_, index_| {
        if (std_.mem.eql(u8, module_.name, name_)) return best_(index_, major_, minor_) catch null;
    }
    return null;
}

fn best_(index_: usize, major_: i64, minor_: i64) Error!Image {
    const gpu_ = major_ * 1000 + minor_;
    for (modules[index_].choices) |choice_| {
        if (choice_.first <= gpu_ and gpu_ <= choice_.last) return read_(index_, choice_.image);
    }
    return error.NoImageForGpu;
}

// Zig links only what is used: a program that loads no module needs no driver.
const driver_ = struct {
    extern fn cuCtxGetDevice(*c_int) c_int;
    extern fn cuDeviceGetAttribute(*c_int, c_int, c_int) c_int;
    extern fn cuModuleLoadData(*CUmodule, *const anyopaque) c_int;
    extern fn cuModuleGetFunction(*CUfunction, CUmodule, [*:0]const u8) c_int;
    extern fn cuModuleUnload(CUmodule) c_int;
};

fn check_(result_: c_int) Error!void {
    return switch (result_) {
        0 => {},
        2 => error.OutOfMemory,
        3, 201 => error.NoCurrentContext,
        200, 218 => error.InvalidImage,
        209 => error.NoImageForGpu,
        222 => error.DriverTooOld,
        500 => error.FunctionNotFound,
        else => error.DriverError,
    };
}

fn Bridge_(comptime index_: usize, comptime facts_: type$loaded_parameter) type {
    return struct {
        handle: CUmodule,

        pub const name = modules[index_].name;
        pub const images = modules[index_].images;
        pub const entries = modules[index_].entries;
        pub const source_path: [:0]const u8 = facts_.source_path;
        pub const ptx_path: [:0]const u8 = facts_.ptx_path;
        pub const data: [:0]const u8 = facts_.data;
        pub const Function = facts_.Function;

        /// Loads the best image for the GPU of the current context.
        pub fn load() Error!$loaded {
            if (!available_) return error.Unavailable;
            var device_: c_int = 0;
            var major_: c_int = 0;
            var minor_: c_int = 0;
            try check_(driver_.cuCtxGetDevice(&device_));
            try check_(driver_.cuDeviceGetAttribute(&major_, 75, device_));
            try check_(driver_.cuDeviceGetAttribute(&minor_, 76, device_));
            return @This().loadFromPtx((try best_(index_, major_, minor_)).data);
        }

        /// Loads other PTX, or a cubin or fatbin, that has this module's functions.
        pub fn loadFromPtx(ptx_: [:0]const u8) Error!$loaded {
            if (!available_) return error.Unavailable;
            var handle_: CUmodule = undefined;
            try check_(driver_.cuModuleLoadData(&handle_, ptx_.ptr));
            return .{ .handle = handle_ };
        }

        pub fn getFunction(self_: @This(), comptime function_: facts_.Function) Error!CUfunction {
            return self_.getFunctionByName(@tagName(function_));
        }

        pub fn getFunctionByName(self_: @This(), name_: [:0]const u8) Error!CUfunction {
            if (!available_) return error.Unavailable;
            var function_: CUfunction = undefined;
            try check_(driver_.cuModuleGetFunction(&function_, self_.handle, name_.ptr));
            return function_;
        }

        pub fn unload(self_: @This()) void {
            if (available_) _ = driver_.cuModuleUnload(self_.handle);
        }
$launch    };
}
"""

_EMBEDDED = """
fn read_(index_: usize, image_: usize) Error!Image {
    return modules[index_].images[image_];
}
"""

_ON_DISK = """
/// Reads the file on first use and keeps it. That first use is not thread-safe.
fn read_(index_: usize, image_: usize) Error!Image {
    var found_ = modules[index_].images[image_];
    const path_ = found_.path orelse return found_;
    const slot_ = &kept_[index_ * most_images_ + image_];
    if (slot_.* == null) slot_.* = file_(path_) catch |error_| {
        std_.debug.print("{s}: {s}\\n", .{ path_, @errorName(error_) });
        return error.CannotReadImage;
    };
    found_.data = slot_.*.?;
    return found_;
}

var kept_ = std_.mem.zeroes([@max(1, modules.len * most_images_)]?[:0]const u8);

fn file_(path_: []const u8) ![:0]const u8 {
    const pages_ = std_.heap.page_allocator;
    const bytes_ = if (comptime @hasDecl(std_.fs, "cwd"))
        try std_.fs.cwd().readFileAlloc(pages_, path_, std_.math.maxInt(usize))
    else since_zig_0_16: {
        const io_ = std_.Io.Threaded.global_single_threaded.io();
        break :since_zig_0_16 try std_.Io.Dir.cwd().readFileAlloc(io_, path_, pages_, .unlimited);
    };
    defer pages_.free(bytes_);
    const copy_ = try pages_.allocSentinel(u8, bytes_.len, 0);
    @memcpy(copy_, bytes_);
    return copy_;
}
"""

_RESERVED = frozenset(
    ["modules", "select", "Image", "Module", "Error", "CUmodule", "CUfunction"]
    + re.findall(r"\b[A-Za-z]\w*_\b", _RUNTIME + _ON_DISK)
)
_KEYWORDS = frozenset(
    """addrspace align allowzero and anyerror anyframe anyopaque anytype asm async await bool break callconv
    catch comptime const continue defer else enum errdefer error export extern false fn for if inline
    linksection noalias noinline noreturn nosuspend null opaque or orelse packed pub resume return struct
    suspend switch test threadlocal true try type undefined union unreachable usingnamespace var void
    volatile while _""".split()
)
_PRIMITIVE = re.compile(r"[iuf]\d+|[iu]size|c_\w+|comptime_\w+")


def source(bundle: Bundle) -> Iterator[str]:
    arrays = [f"bytes{m}_{i}_" for m, module in enumerate(bundle.modules) for i in range(len(module.images))]
    reserved = _RESERVED.union(arrays, launch.reserved_names() if bundle.launch else ())
    available, message = status_names(bundle, ("available", "message"), reserved, ())
    check_distinct({*reserved, available, message}, bundle, lambda module: _names(bundle, module))
    yield f"//! {NOTICE}\n\n"
    yield f"const available_ = {str(bundle.available).lower()};\n"
    yield f"pub const {_identifier(available)} = available_;\n"
    yield f"pub const {_identifier(message)}: [:0]const u8 = {ONE_LINE.quoted(bundle.message)};\n"
    for index, module in enumerate(bundle.modules):
        yield from _bridge(bundle, module, index)
    yield "\npub const modules: []const Module = &.{\n"
    for index, module in enumerate(bundle.modules):
        yield from _table(module, index)
    yield "};\n" + _runtime(bundle)
    if bundle.disk:
        most = max((len(module.images) for module in bundle.modules), default=0)
        yield f"{_ON_DISK}\nconst most_images_ = {most};\n"
    else:
        yield _EMBEDDED
    for index, module in enumerate(bundle.modules):
        for number, image in enumerate(module.images):
            yield f'\nconst bytes{index}_{number}_: [{len(image.embedded)}:0]u8 align(16) = "'
            yield from ONE_LINE.pieces(image.embedded)
            yield '".*;\n'


def _runtime(bundle: Bundle) -> str:
    if not bundle.launch:
        return Template(_RUNTIME).substitute(loaded_parameter="", loaded="@This()", launch="")
    # Zig has no overloads, so `launch` on the module and on what `load` gives need a type each.
    loaded = {"loaded_parameter": ", comptime is_loaded_: bool", "loaded": "Bridge_(index_, facts_, true)"}
    return Template(_RUNTIME).substitute(loaded, launch=launch.members()) + launch.runtime()


def _names(bundle: Bundle, module: Module) -> list[str]:
    patterns = filter(None, ["{name}", _alias(bundle, module), bundle.getter])
    return [from_pattern(pattern, module, ()) for pattern in patterns]


def _alias(bundle: Bundle, module: Module) -> str | None:
    """The bridge keeps the module's name, so `symbol=` adds a constant beside it."""
    return None if bundle.symbol in ("{name}", module.name) else bundle.symbol


def _bridge(bundle: Bundle, module: Module, index: int) -> Iterator[str]:
    constant, name = module.constant, _identifier(module.name)
    if bundle.disk:
        data = "@compileError(\"mode='disk' has no constants: use select or load\")"
    else:
        data = f"&bytes{index}_{module.constant_index}_" if module.images else '""'
    ptx_path = (constant.disk_path or constant.path) if constant.kind == "ptx" else ""
    yield f"\npub const {name} = Bridge_({index}, struct {{\n"
    yield f"    const source_path = {ONE_LINE.quoted(module.source)};\n"
    yield f"    const ptx_path = {ONE_LINE.quoted(ptx_path)};\n"
    yield f"    const data = {data};\n"
    functions = [_identifier(entry) for entry in module.entries]
    yield f"    const Function = enum {{{_spaced(functions)}}};\n"
    if bundle.launch:
        yield from launch.facts(module, _identifier)
    yield "}, false);\n" if bundle.launch else "});\n"
    if alias := _alias(bundle, module):
        yield f"pub const {_identifier(from_pattern(alias, module, ()))} = {name}.data;\n"
    if bundle.getter:
        getter = _identifier(from_pattern(bundle.getter, module, ()))
        yield f"pub fn {getter}() [:0]const u8 {{\n    return {name}.data;\n}}\n"


def _table(module: Module, index: int) -> Iterator[str]:
    yield f'    .{{\n        .name = "{module.name}",\n        .images = &.{{\n'
    for number, image in enumerate(module.images):
        path = "null" if image.disk_path is None else ONE_LINE.quoted(image.disk_path)
        fields = f'.arch = "{image.arch}", .kind = "{image.kind}", .data = &bytes{index}_{number}_'
        yield f"            .{{ {fields}, .path = {path} }},\n"
    yield f"        }},\n        .entries = &.{{{_spaced([ONE_LINE.quoted(e) for e in module.entries])}}},\n"
    yield "        .choices = &.{\n"
    for choice in module.choices:
        first, last = choice.numbers
        yield f"            .{{ .first = {first}, .last = {last}, .image = {choice.image} }},\n"
    yield "        },\n    },\n"


def _spaced(items: list[str]) -> str:
    return f" {', '.join(items)} " if items else ""


def _identifier(name: str) -> str:
    plain = is_identifier(name) and name not in _KEYWORDS and not _PRIMITIVE.fullmatch(name)
    return name if plain else f"@{ONE_LINE.quoted(name)}"

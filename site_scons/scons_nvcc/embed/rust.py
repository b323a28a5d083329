"""Rust, for `include!` or as a module file. Embedded data needs no `std`."""

from __future__ import annotations

from collections.abc import Iterator

from .launch import rust as launch
from .literals import MANY_LINES, NOTICE
from .model import Bundle, Image, Module
from .names import check_distinct, entry_identifiers, status_names, symbol_and_getter, unreserved

_KEYWORDS = frozenset(
    """Self _ abstract as async await become box break const continue crate do dyn else enum extern false
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static
    struct super trait true try type typeof unsafe unsized use virtual where while yield""".split()
)
_RESERVED = ("MODULES", "select")
# An included file cannot have inner attributes, so each item carries its own.
_ALLOW = "#[allow(dead_code, missing_docs, nonstandard_style, unsafe_code, unused_imports, clippy::all)]\n"

_RUNTIME = """\
    #[derive(Clone, Copy)]
    pub struct Image {
        /// "sm_90a"; a fatbin's are joined by commas.
        pub arch: &'static str,
        /// "ptx", "cubin", "fatbin" or "optixir".
        pub kind: &'static str,
        pub data: &'static [u8],
        /// The file that `select` reads, or `None` when it is embedded.
        pub path: Option<&'static str>,
        with_nul: &'static [u8],
    }

    impl Image {
        /// The data and the NUL after it, which the driver needs after PTX.
        pub const fn data_with_nul(&self) -> &'static [u8] {
            self.with_nul
        }

        const fn new(
            arch: &'static str,
            kind: &'static str,
            with_nul: &'static [u8],
            path: Option<&'static str>,
        ) -> Self {
            Image { arch, kind, data: without_nul(with_nul), path, with_nul }
        }
    }

    impl ::core::fmt::Debug for Image {
        fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
            write!(f, "{} for {} ({} bytes)", self.kind, self.arch, self.data.len())
        }
    }

    #[derive(Clone, Copy, Debug)]
    pub struct Module {
        pub name: &'static str,
        pub images: &'static [Image],
        pub entries: &'static [&'static str],
        /// Best first: the first GPU, the last GPU, the image.
        choices: &'static [((u32, u32), (u32, u32), usize)],
    }

    /// The best image of a module that runs on a GPU of this compute capability.
    pub fn select(name: &str, major: u32, minor: u32) -> Option<&'static Image> {
        let module = MODULES.iter().find(|module| module.name == name)?;
        let choice = module.choices.iter().find(|choice| (choice.0..=choice.1).contains(&(major, minor)))?;
        read(&module.images[choice.2])
    }

    #[repr(C, align(16))]
    pub(super) struct Aligned<Bytes: ?Sized>(pub(super) Bytes);

    pub(super) const fn without_nul(bytes: &'static [u8]) -> &'static [u8] {
        match bytes {
            [data @ .., _] => data,
            [] => bytes,
        }
    }
"""

_EMBEDDED = """
    fn read(image: &'static Image) -> Option<&'static Image> {
        Some(image)
    }
"""

_ON_DISK = """
    /// Reads the file on first use and keeps it.
    fn read(image: &'static Image) -> Option<&'static Image> {
        extern crate std;
        use std::{boxed::Box, collections::BTreeMap, sync::Mutex};
        static KEPT: Mutex<BTreeMap<&str, &Image>> = Mutex::new(BTreeMap::new());

        let Some(path) = image.path else { return Some(image) };
        let mut kept = KEPT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if !kept.contains_key(path) {
            let bytes = std::fs::read(path).map_err(|error| std::eprintln!("{}: {}", path, error)).ok()?;
            let room = std::vec![0; bytes.len() + 16].leak();
            let start = room.as_ptr().align_offset(16);
            let with_nul = &mut room[start..=start + bytes.len()];
            with_nul[..bytes.len()].copy_from_slice(&bytes);
            kept.insert(path, Box::leak(Box::new(Image::new(image.arch, image.kind, with_nul, image.path))));
        }
        kept.get(path).copied()
    }
"""


def source(bundle: Bundle) -> Iterator[str]:
    available, message = status_names(bundle, ("AVAILABLE", "MESSAGE"), _RESERVED, _KEYWORDS)
    reserved = (*_RESERVED, available, message)
    check_distinct(reserved, bundle, lambda module: symbol_and_getter(bundle, module, _KEYWORDS))
    check_distinct(
        launch.RESERVED if bundle.launch else (), bundle, lambda module: [unreserved(module.name, _KEYWORDS)]
    )
    yield f"// {NOTICE}\n\n{_ALLOW}pub use self::embedded::{{select, Image, Module, MODULES}};\n"
    yield f"{_ALLOW}pub const {available}: bool = {str(bundle.available).lower()};\n"
    yield f"{_ALLOW}pub const {message}: &str = {_quoted(bundle.message)};\n"
    for index, module in enumerate(() if bundle.disk else bundle.modules):
        yield from _constant(bundle, module, index)
    yield f"\n{_ALLOW}pub mod entries {{\n"
    for module in bundle.modules:
        yield f"    pub mod {unreserved(module.name, _KEYWORDS)} {{\n"
        for name, entry in entry_identifiers(module, _KEYWORDS).items():
            yield f"        pub const {name}: &str = {_quoted(entry)};\n"
        yield "    }\n"
    yield f"}}\n\n{_ALLOW}mod embedded {{\n{_RUNTIME}{_ON_DISK if bundle.disk else _EMBEDDED}"
    yield "\n    pub const MODULES: &[Module] = &[\n"
    for index, module in enumerate(bundle.modules):
        yield from _table(module, index)
    yield "    ];\n"
    for index, module in enumerate(bundle.modules):
        for number, image in enumerate(module.images or [module.constant]):
            name, size = f"BYTES_{index}_{number}", len(image.embedded) + 1
            if bundle.for_old_rust:
                yield f'\n    pub(super) const {name}: &Aligned<[u8]> = &Aligned(*b"'
            else:  # each crate that uses a constant gets its own copy
                yield f'\n    pub(super) static {name}: Aligned<[u8; {size}]> = Aligned(*b"'
            yield from MANY_LINES.pieces(image.embedded)
            yield '\\0");\n'
    yield "}\n"
    if bundle.launch:
        yield f"\n{_ALLOW}"
        yield from launch.launchers(bundle, message, _KEYWORDS, _quoted)


def _constant(bundle: Bundle, module: Module, index: int) -> Iterator[str]:
    kind, value = "[u8]", f"embedded::without_nul(&embedded::BYTES_{index}_{module.constant_index}.0)"
    if _is_text(module.constant):
        # Checked here: the compiler's own check gives up on a long constant.
        kind, value = "str", f"unsafe {{ ::core::str::from_utf8_unchecked({value}) }}"
    symbol, *getters = symbol_and_getter(bundle, module, _KEYWORDS)
    yield f"\n{_ALLOW}pub const {symbol}: &{kind} = {value};\n"
    for getter in getters:
        yield f"{_ALLOW}pub const fn {getter}() -> &'static {kind} {{\n    {symbol}\n}}\n"


def _table(module: Module, index: int) -> Iterator[str]:
    yield f'        Module {{\n            name: "{module.name}",\n            images: &[\n'
    for number, image in enumerate(module.images):
        path = "None" if image.disk_path is None else f"Some({_quoted(image.disk_path)})"
        arguments = f'"{image.arch}", "{image.kind}", &BYTES_{index}_{number}.0, {path}'
        yield f"                Image::new({arguments}),\n"
    yield f"            ],\n            entries: &[{', '.join(map(_quoted, module.entries))}],\n"
    yield f"            choices: &{[tuple(choice) for choice in module.choices]},\n        }},\n"


def _is_text(image: Image) -> bool:
    try:
        return image.kind == "ptx" and (image.data.isascii() or bool(image.data.decode()))
    except UnicodeDecodeError:
        return False


def _quoted(text: str) -> str:
    valid = text.encode(errors="replace").decode()
    escaped = "".join(c if " " <= c <= "~" and c not in '"\\' else f"\\u{{{ord(c):x}}}" for c in valid)
    return f'"{escaped}"'

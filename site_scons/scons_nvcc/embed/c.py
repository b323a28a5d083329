"""C and C++: a header alone, or a header and a source file. The code is valid in both languages."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from string import Template

from .launch.c import Launchers
from .literals import NOTICE, C
from .model import Bundle, Module
from .names import check_distinct, entry_identifiers, from_pattern, identifier, status_names

_BYTES_PER_LITERAL = 4000  # MSVC takes 16,380 characters per literal, and a byte can need four
_SHORT_STRING = 65535  # with its NUL
_CHARACTERS = [f"'\\{byte:o}'," for byte in range(256)]
_KEYWORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    constexpr continue decltype default delete do double else enum explicit export extern false float for
    friend goto if inline int long main mutable namespace new noexcept not not_eq nullptr operator or or_eq
    private protected public register requires restrict return short signed sizeof static struct switch
    template this throw true try typedef typeid typename typeof union unsigned using virtual void volatile
    while xor xor_eq NULL""".split()
)
_RESERVED = "image module choice modules module_count select read"
# A macro of one of these names would change the generated code.
_PLAIN_NAMES = """arch kind data size path first last image name images image_count entries entry_count
    choices choice_count cc_major cc_minor gpu module i listed file""".split()

_TYPES = """\
#include <stddef.h>

#define $available_name $available
#define $message_name $message

#ifdef __GNUC__
#define ${P}_LOCAL static __attribute__((unused))
#else
#define ${P}_LOCAL static
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ${p}_image {
    const char *arch; /* "sm_90a"; a fatbin's are joined by commas */
    const char *kind; /* "ptx", "cubin", "fatbin" or "optixir" */
    const char *data; /* followed by a NUL that size does not count */
    size_t size;
    const char *path; /* the file that ${p}_select reads, or NULL when it is embedded */
} ${p}_image;

typedef struct ${p}_choice {
    long first, last; /* GPUs, as major * 1000 + minor */
    size_t image;
} ${p}_choice;

typedef struct ${p}_module {
    const char *name;
    const ${p}_image *images;
    size_t image_count;
    const char *const *entries;
    size_t entry_count;
    const ${p}_choice *choices; /* best first */
    size_t choice_count;
} ${p}_module;

"""
_END_OF_C = "\n#ifdef __cplusplus\n}\n#endif\n"
_SELECT_COMMENT = "/* The best image of a module that runs on a GPU of this compute capability, or NULL. */\n"
_SELECT_SIGNATURE = "const ${p}_image *${p}_select(const char *name, int cc_major, int cc_minor)"

_PREAMBLE = """\
#include <string.h>

#ifdef _MSC_VER
#define ${P}_ALIGNED __declspec(align(16))
#else
#define ${P}_ALIGNED __attribute__((aligned(16)))
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"
#endif
"""
_POSTAMBLE = "\n#ifndef _MSC_VER\n#pragma GCC diagnostic pop\n#endif\n"

_READ = """
#include <stdio.h>
#include <stdlib.h>

/* Reads the file on first use and keeps it. That first use is not thread-safe. */
static const ${p}_image *${p}_read(const ${p}_image *listed)
{
    ${p}_image *image = (${p}_image *)listed;
    if (image->path && !image->data) {
        FILE *file = fopen(image->path, "rb");
        long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
        char *data = size < 0 ? NULL : (char *)calloc((size_t)size + 1, 1);
        if (data && fseek(file, 0, SEEK_SET) == 0 && fread(data, 1, (size_t)size, file) == (size_t)size) {
            image->size = (size_t)size;
            image->data = data;
        } else {
            perror(image->path);
            free(data);
        }
        if (file)
            fclose(file);
    }
    return image->data ? image : NULL;
}
"""

_SELECT = """
{
    const long gpu = cc_major * 1000L + cc_minor;
    const ${p}_module *module;
    size_t i;
    for (module = ${p}_modules; module->name; ++module)
        if (strcmp(module->name, name) == 0)
            for (i = 0; i < module->choice_count; ++i)
                if (module->choices[i].first <= gpu && gpu <= module->choices[i].last)
                    return $found;
    return NULL;
}
"""


def header_alone(bundle: Bundle) -> Iterator[str]:
    writer = _Writer(bundle)
    linkage = writer.fill("${P}_LOCAL ")
    return writer.header(chain(writer.launcher_declarations(linkage), writer.definitions(linkage)))


def header(bundle: Bundle) -> Iterator[str]:
    """It holds no data or sizes, so that a kernel edit recompiles none of its users."""
    writer = _Writer(bundle)
    return writer.header(chain(writer.declarations(), writer.launcher_declarations("")))


def source(bundle: Bundle) -> Iterator[str]:
    yield f'/* {NOTICE} */\n#include "{bundle.stem}.h"\n\n'
    yield from _Writer(bundle).definitions("")


class _Writer:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.prefix = identifier(bundle.stem)
        reserved = [f"{self.prefix}_{name}" for name in _RESERVED.split()]
        reserved += self.fill("${P}_LOCAL ${P}_ALIGNED ${P}_EMBEDDED_H").split()
        reserved += ["strcmp", "size_t"]
        self.launchers = Launchers(bundle) if bundle.launch else None
        reserved += self.launchers.words() if self.launchers else ()
        defaults = self.fill("${P}_AVAILABLE"), self.fill("${P}_MESSAGE")
        self.status = status_names(bundle, defaults, [*reserved, *_PLAIN_NAMES], _KEYWORDS)
        check_distinct([*reserved, *self.status], bundle, self._names)

    def fill(self, template: str, **more: object) -> str:
        return Template(template).substitute(p=self.prefix, P=self.prefix.upper(), **more)

    def header(self, body: Iterator[str]) -> Iterator[str]:
        yield self.fill(f"/* {NOTICE} */\n#ifndef ${{P}}_EMBEDDED_H\n#define ${{P}}_EMBEDDED_H\n\n")
        yield self.fill(
            _TYPES,
            available_name=self.status[0],
            message_name=self.status[1],
            available=int(self.bundle.available),
            message=C.quoted(self.bundle.message),
        )
        for module in self.bundle.modules:
            for name, entry in self._entries(module).items():
                yield f"#define {name} {C.quoted(entry)}\n"
        yield _END_OF_C + "\n"
        yield from body
        yield "\n#endif\n"

    def declarations(self) -> Iterator[str]:
        yield '#ifdef __cplusplus\nextern "C" {\n#endif\n\n'
        for module in () if self.bundle.disk else self.bundle.modules:
            data, size = self._constants(module)
            yield f"extern const char {data}[];\nextern const size_t {size};\n"
            yield from (f"const char *{getter}(void);\n" for getter in self._getters(module))
        yield self.fill(
            "\nextern const ${p}_module ${p}_modules[];\nextern const size_t ${p}_module_count;\n\n"
        )
        yield self.fill(f"{_SELECT_COMMENT}{_SELECT_SIGNATURE};\n{_END_OF_C}")

    def definitions(self, linkage: str) -> Iterator[str]:
        yield self.fill(_PREAMBLE)
        rows = []
        for number, module in enumerate(self.bundle.modules):
            yield f"\n/* {module.name} */\n"
            table = f"{self.prefix}_{number}"
            yield from self._data(module, table, linkage)
            columns = [C.quoted(module.name)]
            for name, (kind, items) in self._tables(module, table).items():
                if items:
                    body = "".join(f"    {item},\n" for item in items)
                    yield f"static {kind} {name}[] = {{\n{body}}};\n"
                columns += [name if items else "NULL", str(len(items))]
            rows.append(f"    {{{', '.join(columns)}}},\n")
        yield self.fill(f"\n{linkage}const ${{p}}_module ${{p}}_modules[] = {{\n")
        yield from rows
        yield "    {NULL, NULL, 0, NULL, 0, NULL, 0},\n};\n"
        yield f"{linkage}const size_t {self.prefix}_module_count = {len(rows)};\n"
        found = "&module->images[module->choices[i].image]"
        if self.bundle.disk:
            yield self.fill(_READ)
            found = f"{self.prefix}_read({found})"
        yield self.fill(f"\n{_SELECT_COMMENT}{linkage}{_SELECT_SIGNATURE}{_SELECT}{_POSTAMBLE}", found=found)
        if self.launchers:
            yield from self.launchers.definitions(linkage, *self.status)

    def launcher_declarations(self, linkage: str) -> Iterator[str]:
        if self.launchers:
            yield from self.launchers.declarations(linkage)

    def _data(self, module: Module, table: str, linkage: str) -> Iterator[str]:
        if not self.bundle.disk:
            (data, size), constant = self._constants(module), module.constant
            yield from self._array(linkage, data, constant.data)
            yield f"{linkage}const size_t {size} = {len(constant.data)};\n"
            for getter in self._getters(module):
                yield f"{linkage}const char *{getter}(void) {{ return {data}; }}\n"
        for image, name in zip(module.images, self._arrays(module, table)):
            if name.startswith(f"{table}_bytes"):
                yield from self._array("static ", name, image.data)

    def _array(self, linkage: str, name: str, data: bytes) -> Iterator[str]:
        if self.bundle.short_strings and len(data) >= _SHORT_STRING:
            yield self.fill(f"{linkage}${{P}}_ALIGNED const char {name}[] = {{")
            for start in range(0, len(data), 64):
                yield "\n" + "".join(map(_CHARACTERS.__getitem__, data[start : start + 64]))
            yield "0};\n"
            return
        yield self.fill(f'{linkage}${{P}}_ALIGNED const char {name}[] = ""')
        yield from (f'\n"{piece}"' for piece in C.pieces(data, _BYTES_PER_LITERAL))
        yield ";\n"

    def _arrays(self, module: Module, table: str) -> Iterator[str]:
        """The name of each image's array. The constant's are not stored twice."""
        constant = None if self.bundle.disk else module.constant
        for index, image in enumerate(module.images):
            if image is constant:
                yield self._constants(module)[0]
            else:
                yield f"{table}_bytes{index}" if image.disk_path is None else "NULL"

    def _tables(self, module: Module, table: str) -> dict[str, tuple[str, list[str]]]:
        images = [
            f'{{"{image.arch}", "{image.kind}", {array}, {len(image.embedded)}, '
            f"{'NULL' if image.disk_path is None else C.quoted(image.disk_path)}}}"
            for image, array in zip(module.images, self._arrays(module, table))
        ]
        choices = ["{{{}, {}, {}}}".format(*choice.numbers, choice.image) for choice in module.choices]
        return {
            f"{table}_images": (f"{'' if self.bundle.disk else 'const '}{self.prefix}_image", images),
            f"{table}_entries": ("const char *const", [C.quoted(entry) for entry in module.entries]),
            f"{table}_choices": (f"const {self.prefix}_choice", choices),
        }

    def _constants(self, module: Module) -> tuple[str, str]:
        if self.bundle.symbol:
            data = from_pattern(self.bundle.symbol, module, _KEYWORDS)
            return data, f"{data}_size"
        return f"{self.prefix}_{module.name}_data", f"{self.prefix}_{module.name}_size"

    def _getters(self, module: Module) -> list[str]:
        return [from_pattern(self.bundle.getter, module, _KEYWORDS)] if self.bundle.getter else []

    def _entries(self, module: Module) -> dict[str, str]:
        start = f"{self.prefix}_{module.name}_entry_"
        return {start + name: entry for name, entry in entry_identifiers(module).items()}

    def _names(self, module: Module) -> list[str]:
        launchers = self.launchers.named(module) if self.launchers else ()
        return [*self._constants(module), *self._getters(module), *self._entries(module), *launchers]

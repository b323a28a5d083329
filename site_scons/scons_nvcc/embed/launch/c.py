"""The launchers of C and C++. They open the driver at the first launch, so a link needs no stub of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from string import Template

from ...cuda.kernels import Element, Kernel, Kind, Parameter
from ..literals import C
from ..model import Bundle, Module
from ..names import identifier
from .names import launcher_names
from .runtime import text_of

# The header may be included inside `extern "C"`, where no template can be.
_AS_CPP = '#ifdef __cplusplus\nextern "C++" {\n#endif\n%s#ifdef __cplusplus\n}\n#endif\n'
_UNSIGNED = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}
_BUILT_IN = re.compile(
    r"((const|volatile|unsigned|signed|char|short|int|long|float|double|bool|void)\b|[ *])+"
)
_WORD_MEMBERS = {
    1: "unsigned char as_unsigned;",
    2: "unsigned short as_unsigned;",
    4: "unsigned as_unsigned; float as_float;",
    8: "unsigned long long as_unsigned; double as_float; const void *as_pointer;",
}


class Launchers:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._prefix = bundle, identifier(bundle.stem)
        self._all = [(module, *pair) for module in bundle.modules for pair in self.named(module).items()]
        self._definitions: dict[str, None] = {}
        """Of the types that the parameters need."""
        self._types = {kernel: list(map(self._type, kernel.parameters)) for _, _, kernel in self._all}

    def named(self, module: Module) -> dict[str, Kernel]:
        start = f"{self._prefix}_{module.name}_launch_"
        return {start + name: kernel for name, kernel in launcher_names(module.kernels).items()}

    def words(self) -> set[str]:
        """All that the code needs for itself. A macro of such a name would change it."""
        code = self._fill(text_of("types.h") + text_of("driver.c"), available="", message="") + "".join(
            self._definitions
        )
        return set(re.findall(r"[A-Za-z_]\w*", re.sub(r'/\*.*?\*/|".*?"', "", code)))

    def declarations(self, linkage: str) -> Iterator[str]:
        yield "\n" + self._fill(text_of("types.h")) + _AS_CPP % "".join(self._definitions)
        yield '\n#ifdef __cplusplus\nextern "C" {\n#endif\n' if not linkage else ""
        yield "\n/* Each returns the driver's status, which is 0 for success. */\n"
        for _, name, kernel in self._all:
            comment = re.sub(r"\*/|/\*|\?\?|[^ -~]", " ", kernel.signature)
            yield f"/* {comment} */\n{linkage}int {self._heading(name, self._types[kernel])};\n"
        yield "\n#ifdef __cplusplus\n}\n#endif\n" if not linkage else ""
        yield self._fill('\n#ifdef ${P}_CHECKS\nextern "C++" {\n')
        yield from (self._refusal(name, kernel) for _, name, kernel in self._all)
        yield "}\n#endif\n"

    def definitions(self, linkage: str, available: str, message: str) -> Iterator[str]:
        if self._all:
            yield "\n" + self._fill(text_of("driver.c"), available=available, message=message)
        for module, name, kernel in self._all:
            count = len(kernel.parameters)
            yield f"\n{linkage}int {self._heading(name, self._types[kernel])}\n{{\n"
            yield f"    static {self._prefix}_loaded *on_devices;\n"
            yield f"    void *arguments[{count + 1}] = {{NULL}};\n"
            yield from (f"    arguments[{index}] = &a{index + 1};\n" for index in range(count))
            names = f"{C.quoted(module.name)}, {C.quoted(kernel.entry)}"
            yield f"    return {self._prefix}_run(&on_devices, {names}, on, arguments);\n}}\n"

    def _fill(self, template: str, **more: str) -> str:
        return Template(template).substitute(p=self._prefix, P=self._prefix.upper(), **more)

    def _heading(self, name: str, types: list[str]) -> str:
        declared = (f"{type} a{index}".replace("* a", "*a") for index, type in enumerate(types, 1))
        return f"{name}({', '.join([f'{self._prefix}_launch on', *declared])})"

    def _refusal(self, name: str, kernel: Kernel) -> str:
        """A deleted overload, which fits better where C++ would convert a wrong argument without a word."""
        types, conditions = list(self._types[kernel]), {}
        for index, (type, parameter) in enumerate(zip(types, kernel.parameters)):
            given = f"T{index}"
            if re.search(r"\b(char|short|int|long|unsigned|bool)$", type):
                conditions[given] = f"!(std::is_integral<{given}>::value || std::is_enum<{given}>::value)"
            elif type.endswith("void *") and parameter.element and "(" not in parameter.type:
                pointee = f"typename std::remove_pointer<{given}>::type"
                number = (
                    f"typename std::conditional<std::is_arithmetic<{pointee}>::value, {pointee}, char>::type"
                )
                is_number = f"std::is_pointer<{given}>::value && std::is_arithmetic<{pointee}>::value"
                conditions[given] = f"({is_number} && sizeof({number}) != {parameter.element.size})"
            types[index] = given if given in conditions else type
        if not conditions:
            return ""
        result = f"typename std::enable_if<({' || '.join(conditions.values())}), int>::type"
        template = f"template <class {', class '.join(conditions)}>"
        return f"{template} {result}\n{self._heading(name, types)} = delete;\n"

    def _type(self, parameter: Parameter) -> str:
        element, size = parameter.element, parameter.size
        if parameter.kind is Kind.POINTER:
            if parameter.type.count("*") > 1 and _BUILT_IN.fullmatch(parameter.type):
                return parameter.type
            volatile = "volatile " if re.search(r"volatile[ *]*$", parameter.type) else ""
            pointee = self._element_type(element) if element and "(" not in parameter.type else None
            return f"{'const ' if parameter.points_to_const else ''}{volatile}{pointee or 'void'} *"
        if element and (own := self._element_type(element)):
            if not own.startswith("struct "):
                return own
            return self._value(f"value_{element.name.strip('_')}", size, f"(std::is_same<T, {own}>::value)")
        if parameter.kind is Kind.INTEGER and size < 8:
            return _UNSIGNED[size]
        if parameter.kind is Kind.INTEGER:
            members = "unsigned long long as_unsigned; const void *as_pointer;"
            return self._value("integer8", size, "!std::is_floating_point<T>::value", members)
        if parameter.kind is Kind.UNKNOWN:
            return self._value(f"word{size}", size, "true", _WORD_MEMBERS[size])
        is_struct = parameter.kind is Kind.STRUCT or (element and "::" in element.name)
        if is_struct:
            return self._value(
                f"bytes{size}", size, "!std::is_scalar<T>::value && std::is_trivially_destructible<T>::value"
            )
        return self._value(f"number{size}", size, "true")

    def _element_type(self, element: Element) -> str | None:
        """The types of NVIDIA's headers are declared here as they are there, so that those are not needed."""
        name = element.name
        if _BUILT_IN.fullmatch(name):
            return name
        if element.lanes > 1 or re.fullmatch(r"__half|__nv_\w+|[a-z]+1", name):
            self._definitions[f"struct {name};\n"] = None
            return f"struct {name}"
        if re.fullmatch(r"u?int(8|16|32|64)", element.dtype) and "::" not in name:
            unsigned = _UNSIGNED[element.size].replace("long long", "long")
            return unsigned if element.dtype[0] == "u" else unsigned.replace("unsigned", "signed")
        return None

    def _value(self, name: str, size: int, condition: str, members: str = "") -> str:
        name, keyword = f"{self._prefix}_{name}", "union" if members else "struct"
        check = f"{self._prefix.upper()}_FROM({name}, {condition})"
        body = " ".join(filter(None, [f"unsigned char bytes[{size}];", members, check]))
        self._definitions[f"typedef {keyword} {name} {{ {body} }} {name};\n"] = None
        return name

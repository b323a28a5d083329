"""A kernel and its parameters: the one model that every launcher and the manifest are written from."""

from __future__ import annotations

import enum
from dataclasses import dataclass


@dataclass(frozen=True)
class Slot:
    """What an image tells of one parameter."""

    size: int
    alignment: int | None = None
    """A cubin does not tell."""
    form: str = ""
    """`float`, `integer`, `pointer` or `struct`, if it tells. An `integer` may be a pointer too."""


@dataclass(frozen=True)
class Declaration:
    """What the compiler said of one kernel, before any name is demangled."""

    entry: str
    slots: tuple[Slot, ...]
    mangled: str = ""
    """Its name with its parameters' types, which the entry of an `extern "C"` kernel lacks."""
    c_types: tuple[str, ...] = ()
    """The types in nvcc's stub. Only these resolve what depends on a template, such as `T::value_type`."""


class Kind(enum.Enum):
    POINTER = enum.auto()
    NUMBER = enum.auto()
    STRUCT = enum.auto()
    INTEGER = enum.auto()
    """Of unknown sign, as an enum is. With 8 bytes it may be an address."""
    UNKNOWN = enum.auto()
    """Only its size is known."""


@dataclass(frozen=True)
class Element:
    """The type of a number, or of what a pointer points to."""

    name: str
    """In C++, such as `unsigned int` or `float4`."""
    dtype: str
    """As NumPy and torch call it, such as `float32`. For a vector, that of one of its lanes."""
    alignment: int
    size: int
    lanes: int = 1


@dataclass(frozen=True)
class Parameter:
    type: str
    """As demangled. Empty where the image does not tell."""
    size: int
    alignment: int | None
    kind: Kind
    element: Element | None = None
    points_to_const: bool = False


@dataclass(frozen=True)
class Kernel:
    entry: str
    """The name that the driver knows."""
    name: str
    """Such as `ops::fill<float, 32>`."""
    parameters: tuple[Parameter, ...]

    @property
    def signature(self) -> str:
        types = (each.type or f"{each.size} bytes" for each in self.parameters)
        return f"{self.name}({', '.join(types)})"

    @property
    def has_vague_types(self) -> bool:
        """Whether a float may be taken for an integer, or an address for a number."""
        return any(
            each.kind is Kind.UNKNOWN or (each.kind is Kind.INTEGER and each.size == 8 and ">::" in each.type)
            for each in self.parameters
        )

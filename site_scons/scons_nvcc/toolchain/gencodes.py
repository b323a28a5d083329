"""The images that `-arch`, `-code` and `-gencode` ask for, and the `-gencode` flags that give them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ..base.errors import CudaError
from ..cuda.archs import Arch
from ..cuda.spellings import parse_arch
from .options import Option

ARCH_OPTIONS = ("-arch", "-code", "-gencode")
_KEYWORD = re.compile(r"""(arch|code)=(\[[^\]]*\]|"[^"]*"|[\w,]+?(?=,\w+=|$))(?:,|$)""")


@dataclass(frozen=True)
class Gencode:
    """One image: `code=<form>_<number>`, built from the PTX of `compute_<source>`."""

    source: str
    form: str
    """`sm`, `compute` or `lto`."""
    number: str

    @staticmethod
    def of(image: Arch) -> Gencode:
        return Gencode(image.number, "sm" if image.real else "compute", image.number)

    @property
    def spelling(self) -> str:
        """As in CUDA_ARCHS. Machine code from a family's PTX is for that family."""
        family = "f" if self.source.endswith("f") and self.number.isdigit() else ""
        return f"{'compute' if self.form == 'compute' else 'sm'}_{self.number}{family}"

    @property
    def flag(self) -> str:
        return f"-gencode=arch=compute_{self.source},code={self.form}_{self.number}"

    def with_form(self, old: str, new: str) -> Gencode:
        return replace(self, form=new) if self.form == old else self


@dataclass(frozen=True)
class ArchFlags:
    gencodes: tuple[Gencode, ...] = ()
    keyword: str = ""
    """The value of an `-arch` that names no single architecture, such as `native` or `all`."""
    implied: str = ""
    """`90` for `-arch=sm_90a`, to which nvcc adds the plain PTX of compute_90, except with -ptx."""

    def text(self, for_ptx: bool = False) -> str:
        """Spelt as in CUDA_ARCHS. The PTX of `arch=compute_80,code=sm_86` is that of compute_80."""
        codes = (replace(each, number=each.source) if for_ptx else each for each in self.gencodes)
        implied = f"compute_{self.implied}" if self.implied and not for_ptx else ""
        return " ".join(filter(None, [self.keyword, *(each.spelling for each in codes), implied]))


def read_arch_flags(given: Sequence[Option], lto: bool = False) -> ArchFlags:
    """The last `-arch` counts, and every `-code` and `-gencode`. `lto` is nvcc's -dlto."""
    arch = next((option.value for option in reversed(given) if option.name == "-arch"), "")
    codes = ",".join(option.value for option in given if option.name == "-code")
    form, _, number = arch.partition("_")
    gencodes, keyword, plain = [], "", ""
    if codes:
        gencodes = _gencodes(arch, codes)
    elif form in ("sm", "compute", "lto"):
        virtual = ["lto", "compute"] if lto else ["compute"]
        forms = {"sm": ["sm", "compute"], "compute": virtual, "lto": ["lto"]}[form]
        gencodes = [Gencode(number, each, number) for each in forms]
        plain = number[:-1] if number.endswith(("a", "f")) else ""
    else:
        keyword = arch
    for option in given:
        if option.name == "-gencode":
            gencodes += _gencodes(*_keywords(option.value))
    return ArchFlags(tuple(dict.fromkeys(gencodes)), keyword, plain)


def gencodes_for(
    archs: Iterable[Arch], written: Sequence[Gencode], outside_gencode: Collection[Arch] = ()
) -> list[Gencode]:
    """Each image in the way that the flags ask for it, else from its own PTX.

    `outside_gencode` are the images that something beside the flags asks for.
    """
    is_lto = any(each.form == "lto" for each in written)
    result = []
    for image in (image for arch in archs for image in arch.images()):
        matching = [each for each in written if parse_arch(each.spelling) == image]
        if image in outside_gencode:
            matching.append(Gencode.of(image))
        result += matching or [Gencode.of(image).with_form("sm", "lto" if is_lto else "sm")]
    return list(dict.fromkeys(result))


def _keywords(value: str) -> tuple[str, str]:
    text = value.replace("\\", "").strip("'")
    text = text[1:-1] if text.startswith('"') else text
    found = _KEYWORD.findall(text)
    if sorted(name for name, _ in found) != ["arch", "code"] or _KEYWORD.sub("", text):
        raise CudaError(
            f"Cannot read the flag -gencode={value}. Write it like -gencode=arch=compute_80,code=sm_80, "
            "or set CUDA_ARCHS instead."
        )
    return dict(found)["arch"].strip('"[]'), dict(found)["code"]


def _gencodes(arch: str, codes: str) -> list[Gencode]:
    result = []
    for code in re.findall(r"\w+", codes):
        form, _, number = code.partition("_")
        source = arch.partition("_")[2] or number
        if form not in ("sm", "compute", "lto") or (form == "compute" and source != number):
            raise CudaError(
                f"nvcc cannot build {code} from {arch or 'no -arch'}. Correct the flags, or set CUDA_ARCHS."
            )
        result.append(Gencode(source, form, number))
    return result

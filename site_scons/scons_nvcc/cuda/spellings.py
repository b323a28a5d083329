"""The ways in which people write a GPU architecture."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from ..base.errors import CudaError, did_you_mean
from .archs import Arch, Gpu
from .hardware import dotted, product_patterns

_SPELLING = re.compile(
    r"(?P<prefix>sm|compute)?_?(?P<major>[1-9][0-9]?)\.?(?P<minor>[0-9])(?P<suffix>[af]?)"
    r"(?P<ending>-real|-virtual|\+ptx)?"
)
# From torch's cpp_extension.py.
_TORCH_NAMES = {
    "kepler+tesla": "3.7",
    "kepler": "3.5+PTX",
    "maxwell+tegra": "5.3",
    "maxwell": "5.0 5.2+PTX",
    "pascal": "6.0 6.1+PTX",
    "volta+tegra": "7.2",
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere+tegra": "8.7",
    "ampere": "8.0 8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell+tegra": "11.0",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
    "rubin": "10.7+PTX",
}
# As nvidia-smi prints them: NVIDIA GeForce RTX 3090 Ti, Tesla V100-SXM2-16GB, NVIDIA H100 80GB HBM3.
_BEFORE_PRODUCT = r"(?:(?:nvidia|geforce|tesla) ){0,2}"
_AFTER_PRODUCT = r"(?:[ -]?(?:ti|super|laptop gpu|sxm\d?|pcie|nvl|hbm\de?)|[ -]\d+ ?gb){0,4}"


def words(text: str) -> list[str]:
    return re.findall(r"""[^\s,;'"\[\]]+""", text.lower())


def arch_words(text: str, known: Sequence[Arch] | None = None) -> list[str]:
    """One word for each architecture, with names such as Ampere or H100 replaced."""
    text = re.sub(r" ?\+ ?ptx", "+ptx", " ".join(words(text)))
    text = re.sub(r"\( ?(\d+) (\d) ?\)", r"\1.\2", text)  # as torch.cuda.get_device_capability() prints
    text = re.sub(r"\b(ada[ _-]?)?lovelace\b", "ada", text)
    if not all(map(parse_arch, text.split())):
        text = _without_products(text, {arch.gpu for arch in known or ()})
    return words(" ".join(_TORCH_NAMES.get(word, word) for word in text.split()))


def parse_arch(word: str) -> Arch | None:
    match = _SPELLING.fullmatch(word.lower())
    if not match:
        return None
    ending = match["ending"]
    ptx_only = ending == "-virtual" or (match["prefix"] == "compute" and ending != "-real")
    return Arch(
        int(match["major"]), int(match["minor"]), match["suffix"], not ptx_only, ptx_only or ending == "+ptx"
    )


def unreadable(word: str, origin: str, known: Sequence[Arch] | None) -> CudaError:
    # H101 is not a misspelt sm_101, so only a word such as sm-90 gets a number as its hint.
    digits = re.sub(r"\D", "", word) if word.startswith("s") else None
    same_gpu = [str(arch) for arch in known or () if f"{arch.major}{arch.minor}" == digits]
    hint = did_you_mean(word, [*same_gpu, "native", "all", "all-major"])
    valid = f" The toolkit knows {', '.join(map(str, known))}." if known else ""
    return CudaError(
        f"Unknown GPU architecture '{word[:80]}' (from {origin}).{hint} "
        f"Write it like sm_90, sm_90a, 9.0+PTX, compute_90 or H100.{valid}"
    )


def _without_products(text: str, known: set[Gpu]) -> str:
    def number(match: re.Match[str]) -> str:
        gpus = [gpu for gpu, pattern in product_patterns().items() if re.fullmatch(pattern, match["name"])]
        # Thor has two numbers: the toolkit's comes first, or else the newer one.
        return dotted(max(gpus, key=lambda gpu: (gpu in known, gpu)))

    return _any_product().sub(number, text)


@functools.cache
def _any_product() -> re.Pattern[str]:
    names = "|".join(product_patterns().values())
    return re.compile(rf"(?<![^ =]){_BEFORE_PRODUCT}(?P<name>{names}){_AFTER_PRODUCT}(?![^ +])")

"""The files that are built, and the edits that follow one another in each. No two have the same shape."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Edit:
    title: str
    target: float | None = None
    """As a share of the peer's time."""
    old: str = ""
    """Its first occurrence is replaced."""
    new: str = ""
    header: str = ""
    """The file that is edited instead of the source, relative to that."""
    arguments: tuple[str, ...] = ()
    """For the SConstruct."""

    def make(self, source: Path) -> None:
        path = source.parent / self.header if self.header else source
        text = path.read_text()
        assert self.old in text, f"{path.name} lacks {self.old}"
        path.write_text(text.replace(self.old, self.new, 1))


@dataclass(frozen=True)
class Case:
    name: str
    package: str
    edits: tuple[Edit, ...]


_ELSEWHERE = Edit("Another output folder", arguments=("out=release",))
_SYNC = "ggml_cuda_pdl_sync();\n"
_GATE = "float x = gate[index];\n"
CASES = (
    Case(
        "norm.cu",
        "ggml",
        (
            Edit("A number in a kernel", 0.45, "make_float2(0.0f, 0.0f)", "make_float2(0.0f, 1e-6f)"),
            Edit("A new line in a kernel", 0.6, _SYNC, _SYNC + "    if (ncols == 0) return;\n"),
            Edit("A launcher's block size", 0.6, "block_dims(256", "block_dims(128"),
            _ELSEWHERE,
        ),
    ),
    Case(
        "mmvq.cu",
        "ggml",
        (
            Edit(
                "A dot product in vecdotq.cuh", 0.65, "- (8*vdr/QI4_0) *", "+ (8*vdr/QI4_0) *", "vecdotq.cuh"
            ),
            Edit(
                "A launcher's block size",
                0.25,
                "block_dims(warp_size, nwarps",
                "block_dims(warp_size, 2*nwarps",
            ),
        ),
    ),
    Case(
        "operator.cu",
        "torch",
        (
            Edit("A number in the kernel", 0.4, "1.0f + expf", "1.5f + expf"),
            Edit("A new line in the kernel", 0.68, _GATE, _GATE + "        x = fminf(x, 30.0f);\n"),
        ),
    ),
    Case("tiny.cu", "", (Edit("An index", None, "x[1]", "x[2]"), _ELSEWHERE)),
)

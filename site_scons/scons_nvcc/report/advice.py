"""Why an output takes long to compile, where the cure is known."""

from __future__ import annotations

from ..cuda.measures import Cost
from .model import File, Output, phase_seconds


def advice_on(file: File, output: Output) -> str:
    headers = _headers_advice(output)
    # CUB puts this kernel into every file that includes it.
    kernels = [each for each in output.kernels or () if "EmptyKernel" not in each.name]
    if output.could_be_host_code and output.kernels is not None and not kernels:
        return (
            "It has no device code that a kernel uses. Unless it launches kernels with <<<>>> or defines "
            f"__device__ variables, make it a .cpp file, which the host compiler alone reads. {headers}"
        ).strip()
    if headers and file.kind.endswith("object"):
        return f"{headers} If only host code needs them, move that to a .cpp file. Or else include less."
    return headers and f"{headers} Include less."


def _headers_advice(output: Output) -> str:
    if not output.includes or not output.cost or _reading_share(output.cost) < 0.5:
        return ""
    listed = ", ".join(f"{name} ({size / (1 << 20):.1f} MiB)" for name, size in output.includes)
    return f"Most of its time goes into headers, and the costliest bring in this much text: {listed}."


def _reading_share(cost: Cost) -> float:
    """Of the phases that read C++. Where cicc runs whole, its front end takes about as long as cudafe++."""
    seconds = phase_seconds(cost)
    generating = seconds.get("ptxas", 0) + seconds.get("cicc's optimiser", 0)
    if "cicc's optimiser" not in seconds:
        runs = sum(phase.name == "cicc" for phase in cost.phases)
        generating += max(0, seconds.get("cicc", 0) - runs * seconds.get("cudafe++", 0))
    return 1 - generating / sum(seconds.values()) if any(seconds.values()) else 0

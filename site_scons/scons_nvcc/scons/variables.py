"""The construction variables that the tool sets when it is loaded."""

RULES = "_CUDA_RULES"
"""An environment's CudaRules. An environment has the tool if it has this variable."""
OTHER_COMPILERS = "_CUDA_OTHER_COMPILERS"
"""By suffix, for sources that nvcc does not compile: a function that loads their OtherCompiler."""
DISCOVERED_NVCC = "$_NVCC"
COMMAND_NAMES = {
    "object": "NVCCCOM",
    "shared": "SHNVCCCOM",
    "ptx": "PTXCOM",
    "cubin": "CUBINCOM",
    "fatbin": "FATBINCOM",
    "optixir": "OPTIXIRCOM",
}
COMMAND = "$( $NVCC_LAUNCHER $) $_NVCC $_NVCCOPTIONS -o $TARGET $SOURCE"
DEVICE_LINK_COMMAND = "$_NVCC $_NVCCDLINKOPTIONS -o $TARGET $SOURCES"
SITES = "_CUDA_SITES"
"""Where NVIDIA's wheels are looked for first: the `sys.path` of the Python that an extension is for."""
HEADERS_OF_LIBRARIES = "_CUDA_HEADERS_OF"
"""NVIDIA libraries whose headers a compile gets if they are installed. They are not linked."""
TORCH_RUNTIME = "_CUDA_TORCH_RUNTIME"
"""The file of the shared runtime that torch loads, or empty if it was not found."""


class _Default(str):
    """Equal to its text, but not the same object as a script's."""


DEFAULT_RUNTIME = _Default("static")
"""nvcc's -cudart may replace this value, but not one that a script has set."""

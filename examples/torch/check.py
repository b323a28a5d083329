"""Compares the operator with torch's own result, on the CPU and on the GPU if there is one."""

import torch
from torch_saxpy import saxpy

for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
    for shape in [(0, 3), (1, 1), (1000, 257)]:
        x, y = torch.randn(shape, device=device).T, torch.randn(shape, device=device).T
        torch.testing.assert_close(saxpy(2.5, x, y), 2.5 * x + y)
    print(f"saxpy matches torch {torch.__version__} on {device}")

"""Importing it registers torch.ops.example.saxpy."""

from importlib.util import find_spec

import torch

torch.ops.load_library(find_spec(".saxpy", __name__).origin)
saxpy = torch.ops.example.saxpy

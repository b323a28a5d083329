"""Launchers with checked arguments, for `CudaEmbed(launch=True)`: one writer per language."""

"""The version of scons-nvcc. pyproject.toml reads it from here."""

VERSION = "0.3.0"

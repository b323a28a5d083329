"""Kernels in a Rust crate."""

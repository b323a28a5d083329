"""Builds that have no SConstruct: `scons_nvcc.load` and `scons-nvcc run`. They run in the user cache."""

"""Installing a library for CMake and pkg-config."""

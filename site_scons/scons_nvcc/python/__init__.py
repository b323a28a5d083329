"""Python extension modules, and operators for torch."""

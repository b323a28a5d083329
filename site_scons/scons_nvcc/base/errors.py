"""Errors that a user can fix. They are shown as their message, never as a traceback."""

from __future__ import annotations

from collections.abc import Iterable


class CudaError(Exception):
    """Its message says what is wrong, with the value, and then what to do."""


class MissingToolkit(CudaError):
    """No compiler was found, or the one that was named is not there."""

    def __init__(self, message: str, was_named: bool = False) -> None:
        super().__init__(message)
        self.was_named = was_named


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    import difflib  # only a failing build pays for the import

    close = difflib.get_close_matches(word[:100], list(known), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]}?" if close else ""

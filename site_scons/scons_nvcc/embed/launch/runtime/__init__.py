"""The code that is copied into generated files. Its Python needs only the standard library."""

import pkgutil


def text_of(name: str) -> str:
    return (pkgutil.get_data(__name__, name) or b"").decode().replace("\r\n", "\n")

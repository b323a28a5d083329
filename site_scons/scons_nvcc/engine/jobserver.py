"""A client of make's jobserver, through which cargo keeps all its crates within one `-j`."""

from __future__ import annotations

import contextlib
import os
import re
import select
import stat
import threading
from collections.abc import Iterator

from .slots import Spare

_POLL_SECONDS = 0.05


class Jobserver:
    """A job needs a byte from the pipe, and puts it back. One job runs without."""

    def __init__(self, pipe: int) -> None:
        self._pipe, self._own_slot = pipe, threading.Lock()

    @staticmethod
    def of(flags: str) -> Jobserver | None:
        """From a text such as `-j --jobserver-auth=3,4`. None if this process was not given that pipe."""
        found = re.findall(r"--jobserver-(?:auth|fds)=(?:fifo:(\S+)|(\d+),\d+)", flags)
        # Opened anew, since a read that does not wait would otherwise change the pipe for every process.
        path = found and (found[-1][0] or f"/proc/self/fd/{found[-1][1]}")
        with contextlib.suppress(OSError):
            if path and stat.S_ISFIFO(os.stat(path).st_mode):
                return Jobserver(os.open(path, os.O_RDWR | os.O_NONBLOCK))
        return None

    def take(self) -> bytes:
        """Empty if no slot is free."""
        try:
            return os.read(self._pipe, 1)
        except BlockingIOError:
            return b""

    def put_back(self, tokens: bytes) -> None:
        os.write(self._pipe, tokens)

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        token = b""
        while not self._own_slot.acquire(blocking=False) and not (token := self.take()):
            select.select([self._pipe], [], [], _POLL_SECONDS)
        try:
            yield
        finally:
            self.put_back(token) if token else self._own_slot.release()

    @contextlib.contextmanager
    def limited(self, spare: Spare) -> Iterator[Spare]:
        """Lends only the slots that are idle both in SCons and in cargo."""
        tokens: list[bytes] = []
        try:
            yield _Loan(self, spare, tokens)
        finally:
            self.put_back(b"".join(tokens))


class _Loan(Spare):
    def __init__(self, server: Jobserver, spare: Spare, tokens: list[bytes]) -> None:
        self._server, self._spare, self._tokens = server, spare, tokens

    def borrow(self) -> bool:
        return self._spare.borrow() and self._add_token()

    def give_back(self) -> None:
        self._spare.give_back()
        self._server.put_back(self._tokens.pop())

    def borrow_for_good(self, wanted: int) -> int:
        return sum(self._add_token() for _ in range(self._spare.borrow_for_good(wanted)))

    def _add_token(self) -> bool:
        if token := self._server.take():
            self._tokens.append(token)
        else:
            self._spare.give_back()
        return bool(token)

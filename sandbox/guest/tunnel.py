"""A connection carried over the stream. Both ends use this module.

Each direction has a credit window, so the stream's reader never waits for a slow socket.
"""

from __future__ import annotations

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from .frames import TYPE_CHECKING, FrameError

if TYPE_CHECKING:
    from .frames import Header, Send

WINDOW = 2 << 20
CHUNK = 512 << 10
MAX_TUNNELS = 128  # above the 100 that common connection pools keep
LINGER_SECONDS = 10


def hang_up(peer: socket.socket) -> None:
    """Unlike closing the socket, this wakes the threads that wait on it."""
    with suppress(OSError):
        peer.shutdown(socket.SHUT_RDWR)


class Tunnel:
    def __init__(self, number: int, send: Send) -> None:
        self.number = number
        self._send = send
        self._changed = threading.Condition()
        self._inbox: deque[bytes] = deque()
        self._credit = WINDOW
        self._unacknowledged = 0
        self._ended = False
        self.closed = threading.Event()
        self.on_close: Callable[[], None] = lambda: None  # must not block
        self.last_moved = time.monotonic()
        self.lingering = False  # all that the other end had is written

    def deliver(self, header: Header, body: bytes) -> None:
        """Take a frame from the other end. Never blocks."""
        with self._changed:
            if header["op"] == "data" and body:
                self._unacknowledged += len(body)
                if self._unacknowledged > WINDOW:
                    raise FrameError("a tunnel overran its window")
                self._inbox.append(body)
            elif header["op"] == "credit" and isinstance(header.get("bytes"), int):
                self._credit += header["bytes"]
            elif header["op"] in ("end", "close"):
                self._ended = True
                if header["op"] == "close":
                    self.closed.set()
                    self.on_close()
            else:
                raise FrameError("unknown tunnel frame")
            self._changed.notify_all()

    def receive(self, seconds: float | None = None) -> bytes:
        """The next bytes, or none at the end. Raises TimeoutError."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._inbox or self._ended, seconds):
                raise TimeoutError("nothing arrived")
            self.last_moved = time.monotonic()
            data = b"".join(self._inbox)
            self._inbox.clear()
            self._unacknowledged -= len(data)
        if data:
            self._send({"op": "credit", "tunnel": self.number, "bytes": len(data)}, b"")
        return data

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            self._send_chunk(data[start : start + CHUNK])

    def _send_chunk(self, chunk: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._credit >= len(chunk) or self.closed.is_set())
            if self.closed.is_set():
                raise BrokenPipeError("the tunnel is closed")
            self._credit -= len(chunk)
            self.last_moved = time.monotonic()
        self._send({"op": "data", "tunnel": self.number}, chunk)

    def end(self) -> None:
        """This end has no more to send."""
        with suppress(OSError):
            self._send({"op": "end", "tunnel": self.number}, b"")

    def close(self) -> None:
        with suppress(OSError):
            self._send({"op": "close", "tunnel": self.number}, b"")

    def send_from(self, peer: socket.socket) -> None:
        """Forward what the socket sends until it ends."""
        while data := peer.recv(CHUNK):
            self.send(data)

    def write_to(self, peer: socket.socket) -> None:
        """Forward what the other end sends until it ends."""
        while data := self.receive():
            peer.sendall(data)

    def splice(
        self,
        peer: socket.socket,
        read: Callable[[socket.socket], None] | None = None,
        write: Callable[[socket.socket], None] | None = None,
    ) -> None:
        """Copy both ways until both have ended. Once the other end has, the socket may idle for LINGER_SECONDS.

        `read` and `write` take the places of `send_from` and `write_to`.
        """

        def read_to_end() -> None:
            try:
                with suppress(OSError):
                    (read or self.send_from)(peer)
            finally:
                self.end()

        reader = threading.Thread(target=read_to_end, daemon=True)
        reader.start()
        try:
            with suppress(OSError):
                (write or self.write_to)(peer)
                peer.shutdown(socket.SHUT_WR)
            self.lingering, moved = True, None
            while reader.is_alive() and moved != self.last_moved and not self.closed.is_set():
                moved = self.last_moved
                reader.join(LINGER_SECONDS)
        finally:
            hang_up(peer)

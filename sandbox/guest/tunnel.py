"""A connection carried over the stream. Both ends use this module.

Each direction has a credit window, so the stream's reader never waits for a slow socket.
"""

from __future__ import annotations

import socket
import threading
from collections import deque
from contextlib import suppress

from .frames import TYPE_CHECKING, FrameError

if TYPE_CHECKING:
    from .frames import Header, Send

WINDOW = 2 << 20
CHUNK = 512 << 10
MAX_TUNNELS = 96
LINGER_SECONDS = 10


class Tunnel:
    def __init__(self, number: int, send: Send) -> None:
        self.number = number
        self._send = send
        self._changed = threading.Condition()
        self._inbox: deque[bytes] = deque()
        self._credit = WINDOW
        self._unacknowledged = 0
        self._sent = 0
        self._ended = False
        self.closed = threading.Event()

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
            else:
                raise FrameError("unknown tunnel frame")
            self._changed.notify_all()

    def receive(self) -> bytes:
        """The next bytes, or none at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._inbox or self._ended)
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
            self._sent += len(chunk)
        self._send({"op": "data", "tunnel": self.number}, chunk)

    def close(self) -> None:
        with suppress(OSError):
            self._send({"op": "close", "tunnel": self.number}, b"")

    def send_from(self, peer: socket.socket) -> None:
        """Forward what the socket sends until it ends."""
        with suppress(OSError):
            while data := peer.recv(CHUNK):
                self.send(data)
        with suppress(OSError):
            self._send({"op": "end", "tunnel": self.number}, b"")

    def write_to(self, peer: socket.socket) -> None:
        """Forward what the other end sends until it ends."""
        with suppress(OSError):
            while data := self.receive():
                peer.sendall(data)
            peer.shutdown(socket.SHUT_WR)

    def splice(self, peer: socket.socket, discard: bool = False) -> None:
        """Copy both ways until both have ended. Once one has, the other may idle for LINGER_SECONDS.

        With `discard`, what the other end sends is dropped.
        """
        reader = threading.Thread(target=self.send_from, args=(peer,), daemon=True)
        reader.start()
        while discard and self.receive():
            pass
        self.write_to(peer)
        sent = -1
        while reader.is_alive() and sent != self._sent and not self.closed.is_set():
            sent = self._sent
            reader.join(LINGER_SECONDS)
        with suppress(OSError):
            peer.shutdown(socket.SHUT_RDWR)

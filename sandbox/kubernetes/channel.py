"""Carries a guest's stream over an exec session, which unlike attached output is kept in no log."""

import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from websocket import ABNF, WebSocket, WebSocketException

from sandbox.guest.pod import SILENCE_SECONDS
from sandbox.stream import ENGINE_PREFIX, STDOUT, Stream, TunnelHandler

HEARTBEAT_SECONDS = SILENCE_SECONDS / 6
STDIN = b"\0"
STDERR = 2


class PodStream(Stream):
    def __init__(
        self, session: WebSocket, ports: Mapping[int, TunnelHandler], on_close: Callable[[], None] = lambda: None
    ) -> None:
        self._on_close = [on_close]
        self._closing = threading.Lock()
        near, far = socket.socketpair()
        threading.Thread(target=_carry, args=(session, far), daemon=True).start()
        super().__init__(near, ports)
        threading.Thread(target=self._beat, daemon=True).start()

    def close(self, reason: str = "it was closed") -> None:
        super().close(reason)
        with self._closing:
            if self._on_close:
                self._on_close.pop()()

    def _beat(self) -> None:
        with suppress(OSError):
            while True:
                time.sleep(HEARTBEAT_SECONDS)
                self.send_heartbeat()


def output_of(session: WebSocket) -> str:
    """What a short program printed."""
    output = b""
    with closing(session):
        while data := session.recv_data()[1]:
            if data[0] == STDOUT:
                output += data[1:]
            elif data[0] > STDERR:  # its exit status, or the session's end
                break
    return output.decode(errors="replace").strip()


def _carry(session: WebSocket, host: socket.socket) -> None:
    """One thread does both directions, as TLS requires. Heartbeats pass even while the host reads nothing."""
    remote, unread = session.sock, b""
    assert remote
    host.setblocking(False)
    with host, remote, suppress(OSError, WebSocketException):
        while True:
            decrypted = not unread and isinstance(remote, ssl.SSLSocket) and remote.pending()
            readers, writers = ([host], [host]) if unread else ([host, remote], [])
            readable, writable, _ = select.select(readers, writers, [], 0 if decrypted else None)
            if host in readable:
                if not (data := host.recv(1 << 16)):
                    return
                session.send_binary(STDIN + data)
            if writable:
                unread = unread[host.send(unread) :]
            elif decrypted or remote in readable:
                kind, data = session.recv_data(control_frame=True)
                if kind == ABNF.OPCODE_CLOSE:
                    return
                if kind == ABNF.OPCODE_BINARY and len(data) > 1:
                    unread = ENGINE_PREFIX.pack(data[0], len(data) - 1) + data[1:]

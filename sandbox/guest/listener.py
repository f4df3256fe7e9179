"""Accepts connections on the container's loopback and hands each to the host, which decides and dials."""

from __future__ import annotations

import itertools
import socket
import threading
from contextlib import suppress

from .frames import TYPE_CHECKING
from .tunnel import MAX_TUNNELS, Tunnel

if TYPE_CHECKING:
    from .frames import Send


class Listeners:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._numbers = itertools.count()
        self._slots = threading.Semaphore(MAX_TUNNELS)
        self.tunnels: dict[int, Tunnel] = {}

    def listen(self, port: int) -> None:
        server = socket.create_server(("127.0.0.1", port), backlog=512)
        threading.Thread(target=self._accept, args=(server, port), daemon=True).start()

    def _accept(self, server: socket.socket, port: int) -> None:
        while True:
            client, _ = server.accept()
            self._slots.acquire()
            try:
                threading.Thread(target=self._carry, args=(client, port), daemon=True).start()
            except RuntimeError:  # the process limit is reached
                client.close()
                self._slots.release()

    def _carry(self, client: socket.socket, port: int) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tunnel = Tunnel(next(self._numbers), self._send)
        self.tunnels[tunnel.number] = tunnel
        self._send({"op": "open", "tunnel": tunnel.number, "port": port}, b"")
        with client, suppress(RuntimeError):
            tunnel.splice(client)
        tunnel.close()
        # The slot is held until the host has let go too, which bounds the host's threads.
        tunnel.closed.wait()
        del self.tunnels[tunnel.number]
        self._slots.release()

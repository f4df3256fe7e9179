"""Tells whose sockets are whose, where a sandbox and its services share one loopback."""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress

from .listener import Listeners

LISTENING = "0A"


def tcp_sockets() -> Iterator[tuple[str, str, str, str]]:
    """Local address, remote address, state and inode, as the kernel prints them."""
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as rows:
            for row in list(rows)[1:]:
                fields = row.split()
                yield fields[1], fields[2], fields[3], fields[9]


def listening_ports() -> set[int]:
    return {int(local.partition(":")[2], 16) for local, _, state, _ in tcp_sockets() if state == LISTENING}


def _printed(address: tuple[str, int]) -> str:
    """An IPv4 address, which is also how its IPv6 form ends."""
    return f"{int.from_bytes(socket.inet_aton(address[0]), sys.byteorder):08X}:{address[1]:04X}"


def _open_files() -> Iterator[str]:
    """Those of this container's processes: /proc shows no others."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    yield os.readlink(f"/proc/{pid}/fd/{number}")


def comes_from_this_container(client: socket.socket) -> bool:
    with suppress(OSError):
        theirs, ours = _printed(client.getpeername()), _printed(client.getsockname())
        for local, remote, _, inode in tcp_sockets():
            if local.endswith(theirs) and remote.endswith(ours):
                return f"socket:[{inode}]" in _open_files()
    return False


class PrivateListeners(Listeners):
    """What the host grants is for the sandbox's own commands, and not for a service on the same loopback."""

    shared = False

    def _carry(self, client: socket.socket, port: int) -> None:
        if not self.shared or comes_from_this_container(client):
            super()._carry(client, port)
        else:
            client.close()
            self._slots.release()

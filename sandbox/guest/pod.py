"""The small programs of a pod, where the stream comes through an exec session and not through PID 1's own pipes."""

from __future__ import annotations

import os
import select
import socket
import sys
import threading
import time

GUEST = "guest"
KEEPER = "keeper"
CANARY_PORT = 41127
ARRIVAL_SECONDS = 120
SILENCE_SECONDS = 30
CANARY_SECONDS = 900
PROBE_SECONDS = 1.5
REACHED, UNREACHED = "reached", "unreached"


def _address(name: str) -> str:
    return f"\0coder-{name}"


def await_relay(name: str) -> socket.socket:
    """Accepts once, before any command runs, so no command finds anything to connect to."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_address(name))
        listener.listen(0)
        listener.settimeout(ARRIVAL_SECONDS)
        return listener.accept()[0]


def _connect(name: str) -> socket.socket:
    deadline = time.monotonic() + SILENCE_SECONDS
    connection = socket.socket(socket.AF_UNIX)
    while connection.connect_ex(_address(name)):
        if time.monotonic() > deadline:
            sys.exit(f"The {name} never listened.")
        time.sleep(0.02)
    return connection


def keep() -> None:
    """PID 1 of the relay's container, which lasts as long as the relay."""
    await_relay(KEEPER).recv(1)


def relay(*names: str) -> None:
    """Carries the stream to the first of `names`. When it ends, they all do."""
    guest, *_held = map(_connect, names)

    def carry_output() -> None:
        try:
            while data := guest.recv(1 << 16):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
        finally:
            os._exit(0)

    threading.Thread(target=carry_output, daemon=True).start()
    try:
        while select.select([0], [], [], SILENCE_SECONDS)[0] and (data := os.read(0, 1 << 16)):
            guest.sendall(data)
    finally:
        os._exit(0)


def canary() -> None:
    with socket.socket(socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET) as listener:
        listener.bind(("", CANARY_PORT))
        listener.listen(socket.SOMAXCONN)
        time.sleep(CANARY_SECONDS)


def probe(address: str) -> None:
    try:
        socket.create_connection((address, CANARY_PORT), PROBE_SECONDS).close()
    except OSError:
        print(UNREACHED)
    else:
        print(REACHED)

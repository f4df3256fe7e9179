"""The decoder and the host's end of the stream, against a guest that is broken."""

import io
import random
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from sandbox.errors import FileProblem, SandboxLost
from sandbox.guest.frames import LENGTHS, MAX_BODY, FrameError, decode, encode
from sandbox.guest.tunnel import MAX_TUNNELS, WINDOW
from sandbox.session import Completed, Sandbox
from sandbox.stream import ENGINE_PREFIX, Stream

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")

PORT = 4001
VALUES = [None, True, -1, 0, 1, PORT, 0o100644, 1 << 80, 1.5, float("nan"), "", "a", "\ud800", "a\0", "timeout", {}]
VALUES += [[], *([value] for value in VALUES)]
FIELDS = ["code", "stopped", "stream", "mode", "size", "paths", "count", "stashes", "message", "port", "bytes"]
OPS = ["reply", "reply", "reply", "output", "error", "open", "data", "credit", "end", "close", "other"]


def random_frame(chance):
    header = {name: chance.choice(VALUES) for name in FIELDS if chance.random() < 0.8}
    header |= {name: chance.choice(VALUES) for name in ("tunnel", "folders") if chance.random() < 0.2}
    return {**header, "op": chance.choice(OPS)}, chance.randbytes(chance.choice([0, 1, 300]))


def damaged(chance, data):
    cut = chance.randrange(len(data))
    noise = chance.randbytes(chance.randint(1, 12))
    return chance.choice([data[:cut], data[:cut] + noise + data[cut:], data[:cut] + noise + data[cut + len(noise) :]])


def from_engine(data, source=1):
    return ENGINE_PREFIX.pack(source, len(data)) + data


def frames(*headers, body=b""):
    return from_engine(b"".join(encode(header, body) for header in headers))


@contextmanager
def guest_that_sends(data, *, then_ends=False):
    """A sandbox whose guest answers the first request with these bytes, and reads no more."""
    ours, theirs = socket.socketpair()

    def answer():
        with suppress(OSError):
            theirs.recv(1)
            theirs.sendall(data)
            if then_ends:
                theirs.shutdown(socket.SHUT_WR)

    guest = threading.Thread(target=answer)
    guest.start()
    with theirs:
        with Sandbox(Stream(ours, {PORT: lambda tunnel: tunnel.closed.wait()}), "fake") as sandbox:
            yield sandbox
        guest.join()


@pytest.mark.parametrize("seed", range(3))
def test_the_decoder_returns_what_was_encoded_or_says_that_it_cannot(seed):
    chance = random.Random(seed)
    for _ in range(1000):
        data = encode(*random_frame(chance))
        assert encode(*decode(io.BytesIO(data).read)) == data
        with suppress(FrameError, EOFError):
            header, body = decode(io.BytesIO(damaged(chance, data)).read)
            assert isinstance(header["op"], str) and isinstance(body, bytes)


@pytest.mark.parametrize("text", [b"", b"[]", b'{"op": 1}', b"\xff", b"[" * 100_000, b"9" * 5000], ids=range(6))
def test_the_decoder_refuses_a_header_that_names_no_operation(text):
    with pytest.raises(FrameError):
        decode(io.BytesIO(LENGTHS.pack(len(text), 0) + text).read)


def usable_path(path):
    return b"\0" not in path.encode(errors="surrogateescape")


def use(chance, sandbox):
    """One operation. Whatever it returns must be safe to work with."""
    match chance.randrange(4):
        case 0:
            done = sandbox.run("true", 30)
            assert type(done.code) is int and done.stopped in (None, "timeout")
        case 1:
            record, size = sandbox.export("a")
            assert type(record.mode) is type(size) is int and size >= len(record.data)
        case 2:
            scan = sandbox.scan(usable_path, 10)
            assert all(map(usable_path, scan.paths)) and scan.count >= len(scan.paths)
        case 3:
            assert isinstance(sandbox.read("a"), bytes)


@pytest.mark.parametrize("seed", range(3))
def test_garbage_always_ends_in_a_lost_sandbox(seed):
    chance = random.Random(seed)
    for _ in range(400):
        data = b"".join(encode(*random_frame(chance)) for _ in range(chance.randint(1, 8)))
        data = chance.choice([from_engine(data)] * 2 + [from_engine(damaged(chance, data)), damaged(chance, data)])
        with guest_that_sends(data, then_ends=True) as sandbox:
            with pytest.raises(SandboxLost) as lost:
                while True:
                    try:
                        use(chance, sandbox)
                    except FileProblem as problem:
                        assert "\ud800" not in str(problem)
            assert "None" not in str(lost.value)
            with pytest.raises(SandboxLost):
                sandbox.read("a")


def test_frames_survive_any_splitting_by_the_engine():
    data = encode({"op": "output"}, b"text") + encode({"op": "reply", "code": 3})
    pieces = (from_engine(bytes([byte])) + from_engine(b"noise", 2) + from_engine(b"") for byte in data)
    with guest_that_sends(b"".join(pieces)) as sandbox:
        assert sandbox.run("true", 30) == Completed(3, "text", None)


OPEN = {"op": "open", "tunnel": 0, "port": PORT}
BREACHES = {
    "size limit": from_engine(LENGTHS.pack(2, MAX_BODY + 1)),
    "tunnel that it may not": frames({**OPEN, "port": PORT + 1}),
    "that it may not": frames(*({**OPEN, "tunnel": number} for number in range(MAX_TUNNELS + 1))),
    "overran its window": frames(OPEN, *[{"op": "data", "tunnel": 0}] * 2, body=bytes(WINDOW)),
    "more output": frames(*[{"op": "output"}] * 20, body=bytes(1 << 20)),
    "out of turn": frames({"op": "other"}),
    "malformed": frames({"op": "reply", "code": "0"}, {"op": "reply", "code": 0}),
}


@pytest.mark.parametrize("reason", BREACHES)
def test_a_breach_of_the_protocol_is_named_and_final(reason):
    with guest_that_sends(BREACHES[reason]) as sandbox:
        for _ in range(2):
            with pytest.raises(SandboxLost, match=reason):
                sandbox.run("true", 5, max_output=1000)


@pytest.mark.parametrize("body", [b"", bytes(8 << 20)], ids=["silent", "deaf"])
def test_the_host_keeps_its_own_deadline(body):
    with guest_that_sends(b"") as sandbox, pytest.raises(SandboxLost, match="did not answer"):
        sandbox.stream.request("write", 0.1, body)


def test_a_dying_guests_last_words_are_reported():
    with (
        guest_that_sends(from_engine(b"MemoryError\n", 2), then_ends=True) as sandbox,
        pytest.raises(SandboxLost, match="MemoryError"),
    ):
        sandbox.read("a")
